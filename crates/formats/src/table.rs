//! The one reader for tables, as people and programs save them.
//!
//! [`Text`] finds the encoding, the separator and the header, and keeps the cells as text. [`Numbers`] is a table of
//! numbers, from such text or from ISD. Whatever could be read in two ways is refused, with its line.

mod layout;
mod notation;
mod numbers;

use std::path::Path;

use blastema_diagnostics::{Location, Problem};
pub use notation::{Notation, is_gap};
pub use numbers::Numbers;
pub(crate) use numbers::Parsed;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heading {
    pub name: String,
    /// Empty if none is given.
    pub unit: String,
}

/// `name (unit)`, or the name alone if there is no unit.
pub fn title_with_unit(name: &str, unit: &str) -> String {
    if unit.is_empty() { name.to_owned() } else { format!("{name} ({unit})") }
}

pub struct Text {
    pub headings: Vec<Heading>,
    pub rows: Vec<Row>,
    file: Location,
    notation: Notation,
}

pub struct Row {
    pub line: u32,
    /// Trimmed; one for each heading.
    pub cells: Vec<String>,
    /// Later than `line` if a quoted cell has line ends.
    last_line: u32,
}

/// A text file that is no table, such as a list of names, in any of a table's encodings and with LF for line ends.
pub fn read_text(path: &Path) -> Result<String, Problem> {
    layout::decode(&crate::file::read_bytes(path)?).map_err(|(_, problem)| problem.at(Location::whole_file(path)))
}

impl Text {
    /// `path` is for messages.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let file = Location::whole_file(path);
        let place = |(line, problem): (u32, Problem)| problem.at(Location { line, ..file.clone() });
        let (headings, rows, separator) = layout::split(bytes).map_err(place)?;
        let cells = rows.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell.as_str())));
        let notation = Notation::of(cells, separator).map_err(place)?;
        Ok(Self { headings, rows, file, notation })
    }

    /// A cell as a number, in the notation of the whole table.
    pub fn number(&self, row: &Row, column: usize) -> Result<f64, Problem> {
        self.notation.read(&row.cells[column]).map_err(|problem| {
            let message = format!("column `{}`: {}", self.headings[column].name, problem.message);
            Problem { message, ..problem }.at(Location { line: row.line, ..self.file.clone() })
        })
    }
}

impl Heading {
    /// Splits `name (unit)` and `name [unit]`, but not `v[2]` or `[S]`.
    fn parse(title: &str) -> Self {
        let split = |open: char, close: char| {
            let (name, unit) = title.strip_suffix(close)?.split_once(open)?;
            let is_index = !name.ends_with(char::is_whitespace) && unit.bytes().all(|byte| byte.is_ascii_digit());
            let is_name = name.ends_with([':', '.']) || name.trim().is_empty();
            (!is_index && !is_name).then(|| Self { name: name.trim().into(), unit: unit.trim().into() })
        };
        split('(', ')').or_else(|| split('[', ']')).unwrap_or_else(|| Self { name: title.into(), unit: String::new() })
    }

    /// Whether `name` is this one's in any case, with or without the unit.
    fn answers_to(&self, name: &str) -> bool {
        let other = Self::parse(name);
        self.name.to_lowercase() == other.name.to_lowercase() && (other.unit.is_empty() || other.unit == self.unit)
    }
}

/// The column named `time`, or else the first.
pub fn time_column(headings: &[Heading]) -> usize {
    headings.iter().position(|heading| heading.name.eq_ignore_ascii_case("time")).unwrap_or(0)
}

/// The column with this name; failing that, with this name in another case.
pub fn find_column(headings: &[Heading], name: &str) -> Result<usize, Problem> {
    let those = |test: &dyn Fn(&Heading) -> bool| -> Vec<usize> {
        (0..headings.len()).filter(|&column| test(&headings[column])).collect()
    };
    let exact = those(&|heading| heading.name == name);
    match (if exact.is_empty() { those(&|heading| heading.answers_to(name)) } else { exact })[..] {
        [column] => Ok(column),
        [] => {
            let names: Vec<&str> = headings.iter().map(|heading| heading.name.as_str()).collect();
            let listed = format!("its columns begin `{}`", names[..names.len().min(8)].join("`, `"));
            Err(Problem::new(format!("the table has no column `{name}`")).help(listed).suggest(name, names))
        }
        _ => Err(Problem::new(format!("the table has several columns named `{name}`"))),
    }
}
