//! Located problems in a user's input. Readers collect them all rather than stop at the first.

mod suggestion;

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use suggestion::{SuggestionBudget, candidates, nearest};

/// More than these have a common cause, and would scroll the first out of sight.
const MOST_PROBLEMS: usize = 100;
/// In bytes. A message may quote its input, which may be a whole file on one line.
const LONGEST_MESSAGE: usize = 2000;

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
        write_abridged(f, &self.message)?;
        self.help.iter().try_for_each(|help| f.write_str("\n  help: ").and_then(|()| write_abridged(f, help)))
    }
}

fn write_abridged(f: &mut fmt::Formatter, text: &str) -> fmt::Result {
    if text.len() <= LONGEST_MESSAGE {
        return f.write_str(text);
    }
    let [head, tail] = [LONGEST_MESSAGE / 2, text.len() - LONGEST_MESSAGE / 2].map(|at| text.floor_char_boundary(at));
    write!(f, "{}…{}", &text[..head], &text[tail..])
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

    /// Without the repeats that come of using a part of a file twice, and with only a count of those beyond a hundred.
    #[must_use]
    pub fn tidied(mut self) -> Self {
        let mut seen = HashSet::new();
        self.0.retain(|problem| seen.insert(problem.clone()));
        if self.0.len() > MOST_PROBLEMS + 1 {
            let more = self.0.drain(MOST_PROBLEMS..).count();
            self.push(Problem::new(format!("{more} more are not shown")));
        }
        self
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short() {
        let many = Problems((0..300).map(|k| Problem::new(format!("fault {}", k / 2))).collect()).tidied();
        assert_eq!((many.0.len(), &*many.0[1].message), (101, "fault 1"));
        assert_eq!(many.0[100].message, "50 more are not shown");
        assert_eq!(many.clone().tidied(), many);
        let shown = Problem::new(format!("`{}` is no number", "é".repeat(100_000))).to_string();
        assert!(shown.len() < 2100 && shown.ends_with("é` is no number"));
    }

    #[test]
    fn prints_file_line_cause_and_help() {
        let at = Location { file: Path::new("a.toml").into(), line: 3 };
        let problem = Problem::new("unknown key `stp`").at(at).suggest("stp", ["step"]);
        assert_eq!(problem.to_string(), "a.toml:3: unknown key `stp`\n  help: did you mean `step`?");
    }
}
