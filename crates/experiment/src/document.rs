//! TOML values that know their lines, and tables that know which of their keys were asked for.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::file;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Given, Origin};

/// A parsed document takes some fifty times the memory of its text. Long lists belong in a table.
const MOST_BYTES: u64 = 32 << 20;

pub fn read_toml(path: &Path) -> Result<String, Problem> {
    let text = file::read_up_to(path, MOST_BYTES).and_then(|bytes| file::decode(&bytes));
    text.map_err(|error| file::unreadable(path, error))
}

/// A path that a file in `folder` gives. Windows' backslashes divide it on every system, unless a file has that name.
pub(crate) fn beside(folder: &Path, path: &str) -> PathBuf {
    let literal = folder.join(path);
    if literal.exists() { literal } else { folder.join(path.replace('\\', "/")) }
}

/// Collects the problems of one file.
pub struct Document {
    file: Arc<Path>,
    line_starts: Vec<usize>,
    problems: RefCell<Problems>,
}

impl Document {
    pub fn new(file: &Path, text: &str) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { file: file.into(), line_starts, problems: RefCell::default() }
    }

    /// The top-level table, unless the text is not TOML.
    pub fn parse<'a>(&self, text: &'a str) -> Option<DeTable<'a>> {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut lines = rustc_hash::FxHashSet::default();
        for error in &errors {
            let location = error.span().map_or_else(|| Location::whole_file(&self.file), |span| self.locate(span));
            // After the first error of a line the parser only guesses.
            if lines.insert(location.line) {
                let start = (location.line as usize).checked_sub(1).map_or(text.len(), |line| self.line_starts[line]);
                let help = text[start..].lines().next().and_then(likely_slip);
                self.report(
                    Problem { help, ..Problem::new(format!("not valid TOML: {}", error.message())) }.at(location),
                );
            }
        }
        errors.is_empty().then(|| table.into_inner())
    }

    pub fn root<'a>(&'a self, entries: &'a DeTable<'a>) -> Table<'a> {
        let origin = Origin { location: Some(Location::whole_file(&self.file)), label: "the experiment".into() };
        Table { document: self, entries, origin, known: Vec::new() }
    }

    pub fn report(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    pub fn into_problems(self) -> Problems {
        self.problems.into_inner().tidied()
    }

    fn locate(&self, span: Range<usize>) -> Location {
        Location {
            file: self.file.clone(),
            line: self.line_starts.partition_point(|start| *start <= span.start) as u32,
        }
    }

    fn item<'a>(&'a self, key: &str, value: &'a Spanned<DeValue<'a>>) -> Item<'a> {
        let origin = Origin { location: Some(self.locate(value.span())), label: format!("`{key}`") };
        Item { document: self, key: key.to_owned(), value: value.get_ref(), origin }
    }
}

/// What is probably wrong with a line that is not TOML.
fn likely_slip(line: &str) -> Option<String> {
    let code = line.split('#').next()?;
    if let Some(odd) = code.chars().find(|c| "“”„‘’".contains(*c) || c.is_whitespace() && !c.is_ascii()) {
        return Some(format!("the line has U+{:04X}; use plain spaces and straight quotes", u32::from(odd)));
    }
    let (key, value) = code.split_once('=')?;
    let help = if key.contains([':', '@', '[']) && !key.contains(['"', '\'']) {
        "put the name in quotes"
    } else if value.contains('\\') {
        "write a path with `/`, or put it in single quotes"
    } else if !value.contains(['"', '\'']) && value.contains(char::is_alphabetic) {
        "put text, expressions and quantities with units in quotes"
    } else {
        return None;
    };
    Some(help.to_owned())
}

pub struct Table<'a> {
    document: &'a Document,
    entries: &'a DeTable<'a>,
    origin: Origin,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn optional(&mut self, key: &'static str) -> Option<Item<'a>> {
        self.known.push(key);
        self.entries.get(key).map(|value| self.document.item(key, value))
    }

    pub fn required(&mut self, key: &'static str) -> Option<Item<'a>> {
        let item = self.optional(key);
        if item.is_none() {
            self.report(format!("`{key}` is missing"));
        }
        item
    }

    pub fn report(&self, message: impl Into<String>) {
        self.document.report(self.origin.problem(message));
    }

    /// Reports every key that was not asked for.
    pub fn finish(self) {
        for key in self.entries.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref())) {
            let problem = Problem::new(format!("unknown key `{}` in {}", key.get_ref(), self.origin.label))
                .help(format!("the keys here are {}", self.known.join(", ")))
                .suggest(key.get_ref(), &self.known);
            self.document.report(problem.at(self.document.locate(key.span())));
        }
    }

    /// The table's own values, in the order of the file.
    pub fn entries(self) -> Vec<Item<'a>> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        entries.into_iter().map(|(key, value)| self.document.item(key.get_ref(), value)).collect()
    }

    /// All values in the order of the file. A name with dots may go unquoted, which TOML reads as nested tables.
    pub fn leaves(self) -> Vec<Item<'a>> {
        let (mut leaves, mut tables) = (Vec::new(), vec![(String::new(), self.entries)]);
        while let Some((prefix, table)) = tables.pop() {
            for (key, value) in table {
                let name = format!("{prefix}{}", key.get_ref());
                match value.get_ref() {
                    DeValue::Table(inner) if !inner.is_empty() => tables.push((name + ".", inner)),
                    _ => leaves.push((value.span().start, self.document.item(&name, value))),
                }
            }
        }
        leaves.sort_by_key(|(start, _)| *start);
        leaves.into_iter().map(|(_, item)| item).collect()
    }
}

/// A value of any type. Each reader returns `None` after reporting why the value does not suit it.
#[derive(Clone)]
pub struct Item<'a> {
    document: &'a Document,
    pub key: String,
    value: &'a DeValue<'a>,
    origin: Origin,
}

impl<'a> Item<'a> {
    pub fn given<T>(&self, value: T) -> Given<T> {
        Given { value, origin: self.origin.clone() }
    }

    pub fn report(&self, message: impl Into<String>) {
        self.document.report(self.origin.problem(message));
    }

    pub fn checked<T>(&self, result: Result<T, Problem>) -> Option<Given<T>> {
        result.map(|value| self.given(value)).map_err(|problem| self.document.report(self.origin.blame(problem))).ok()
    }

    fn mismatch<T>(&self, wanted: &str) -> Option<T> {
        let article = if self.value.type_str().starts_with(['a', 'i']) { "an" } else { "a" };
        self.report(format!("expected {wanted}, not {article} {}", self.value.type_str()));
        None
    }

    pub fn is_list(&self) -> bool {
        self.value.is_array()
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    /// The elements of an array; any other value stands for an array of itself.
    pub fn list(&self) -> Vec<Item<'a>> {
        match self.value {
            DeValue::Array(values) => values.iter().map(|value| self.document.item(&self.key, value)).collect(),
            _ => vec![self.clone()],
        }
    }

    /// Reads every element of a list that may not be empty.
    pub fn each<T>(&self, read: impl Fn(&Item<'a>) -> Option<T>) -> Option<Vec<T>> {
        // Collected twice, so that one wrong element does not hide the next.
        let results: Vec<Option<T>> = self.list().iter().map(read).collect();
        if results.is_empty() {
            self.report("the list is empty");
            return None;
        }
        results.into_iter().collect()
    }

    pub fn table(&self) -> Option<Table<'a>> {
        let DeValue::Table(entries) = self.value else { return self.mismatch("a table") };
        let origin = Origin { label: format!("[{}]", self.key), ..self.origin.clone() };
        Some(Table { document: self.document, entries, origin, known: Vec::new() })
    }

    pub fn text(&self) -> Option<Given<String>> {
        self.value.as_str().map(|text| self.given(text.to_owned())).or_else(|| self.mismatch("text in quotes"))
    }

    pub fn entries(&self) -> Vec<Item<'a>> {
        self.table().map(Table::entries).unwrap_or_default()
    }

    pub fn path(&self, folder: &Path) -> Option<Given<PathBuf>> {
        Some(self.text()?.map(|path| beside(folder, &path)))
    }

    /// The value, if it is text. Nothing is reported.
    pub fn as_text(&self) -> Option<&str> {
        self.value.as_str()
    }

    /// A bare number, which may be infinite.
    pub fn real(&self) -> Option<f64> {
        self.number().filter(|number| !number.is_nan()).or_else(|| self.mismatch("a number, without a unit"))
    }

    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.mismatch("true or false"))
    }

    fn number(&self) -> Option<f64> {
        match self.value {
            DeValue::Integer(whole) if whole.radix() == 10 => whole.as_str().parse().ok(),
            DeValue::Integer(whole) => u64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n as f64),
            DeValue::Float(real) => real.as_str().parse().ok(),
            _ => None,
        }
    }

    /// A whole number, also when it is written like `1e6`. One beyond `u64` becomes the largest.
    pub fn whole(&self, least: u64) -> Option<Given<u64>> {
        let number = self.number().or_else(|| self.mismatch("a whole number"))?;
        let suits = number.fract() == 0.0 && number >= least as f64;
        let problem = || Problem::new(format!("expected a whole number of at least {least}, not {number}"));
        // Above 2⁵³ a float would round it, and two seeds would be one.
        let exact = self.value.as_integer().and_then(|whole| u64::from_str_radix(whole.as_str(), whole.radix()).ok());
        self.checked(suits.then(|| exact.unwrap_or(number as u64)).ok_or_else(problem))
    }

    /// A number, or text that stands for one.
    pub fn numeric<T: From<f64> + FromStr<Err = Problem>>(&self) -> Option<Given<T>> {
        self.checked(match (self.value.as_str(), self.number()) {
            (Some(text), _) => text.parse(),
            (_, Some(number)) if number.is_finite() => Ok(number.into()),
            (_, Some(_)) => Err(Problem::new("the number is not finite")),
            (None, None) => return self.mismatch("a number or text in quotes"),
        })
    }
}
