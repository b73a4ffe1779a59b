//! Located problems in a user's input. Readers collect them all rather than stop at the first.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A place in an input file. Lines count from 1; line 0 means the file as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: u32,
}

impl Location {
    pub fn whole_file(file: &Path) -> Self {
        Self { file: file.into(), line: 0 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file.display()),
            line => write!(f, "{}:{line}", self.file.display()),
        }
    }
}

/// One thing that is wrong, with what to do about it where that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub location: Option<Location>,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { location: None, message: message.into(), help: None }
    }

    #[must_use]
    pub fn at(self, location: impl Into<Option<Location>>) -> Self {
        Self { location: location.into(), ..self }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the known name nearest to a misspelt one, if any is near.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, misspelt: &str, known: impl IntoIterator<Item = S>) -> Self {
        match nearest(misspelt, known) {
            Some(name) => self.help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

/// Every problem found in one pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps the error of `result`, if any, and lets the caller carry on.
    pub fn note<T>(&mut self, result: Result<T, impl Into<Problems>>) -> Option<T> {
        result.map_err(|error| self.0.extend(error.into().0)).ok()
    }

    /// `value` if nothing is wrong.
    pub fn or<T>(self, value: T) -> Result<T, Problems> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problem {}
impl std::error::Error for Problems {}

/// The known name that takes the fewest edits to reach, unless that would rewrite over a third of it.
pub fn nearest<S: AsRef<str>>(misspelt: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let wanted = misspelt.to_lowercase();
    let allowed = wanted.chars().count().div_ceil(3);
    known
        .into_iter()
        .filter(|name| name.as_ref().len().abs_diff(wanted.len()) <= 4 * allowed)
        .map(|name| (strsim::osa_distance(&wanted, &name.as_ref().to_lowercase()), name))
        .filter(|(edits, _)| *edits <= allowed)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_a_near_name() {
        assert_eq!(nearest("lenght", ["step", "length"]), Some("length"));
        assert_eq!(nearest("membrane.v", ["membrane.C", "membrane.V"]), Some("membrane.V"));
        assert_eq!(nearest("colour", ["step", "length"]), None);
    }

    #[test]
    fn prints_file_line_cause_and_help() {
        let at = Location { file: Path::new("a.toml").into(), line: 3 };
        let problem = Problem::new("unknown key `stp`").at(at).suggest("stp", ["step"]);
        assert_eq!(problem.to_string(), "a.toml:3: unknown key `stp`\n  help: did you mean `step`?");
    }
}
