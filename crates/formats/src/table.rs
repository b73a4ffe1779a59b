//! The one reader for tables, as people and programs save them.
//!
//! [`Text`] finds the encoding, the separator and the header, and keeps the cells as text. [`Numbers`] is a table of
//! numbers, from such text or from ISD. Whatever could be read in two ways is refused, with its line.

mod layout;
mod notation;

use std::path::Path;

use blastema_diagnostics::{Location, Problem, Problems};
pub use notation::Notation;

/// A table with more faulty cells than this has one cause for them.
const MOST_PROBLEMS: usize = 10;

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
}

#[derive(Debug)]
pub struct Numbers {
    /// At least one.
    pub headings: Vec<Heading>,
    /// Row by row.
    pub values: Vec<f64>,
    /// The line of each row; empty for a binary file.
    pub lines: Vec<u32>,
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

/// ISD or text, told by the content.
pub(crate) enum Parsed {
    Isd(Numbers),
    Text(Text),
}

impl Parsed {
    pub fn of(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        if !crate::isd::recognises(bytes) {
            return Text::parse(path, bytes).map(Self::Text);
        }
        crate::isd::parse(bytes).map(Self::Isd).map_err(|cause| Problem::new(cause).at(Location::whole_file(path)))
    }

    pub fn headings(&self) -> &[Heading] {
        match self {
            Self::Isd(numbers) => &numbers.headings,
            Self::Text(text) => &text.headings,
        }
    }

    /// A table of only these columns. The others may hold anything.
    pub fn numbers(&self, columns: &[usize]) -> Result<Numbers, Problems> {
        let headings = columns.iter().map(|&column| self.headings()[column].clone()).collect();
        let (mut values, mut lines, mut problems) = (Vec::new(), Vec::new(), Problems::default());
        match self {
            Self::Isd(all) => values.extend(all.rows().flat_map(|row| columns.iter().map(|&column| row[column]))),
            Self::Text(text) => {
                for row in &text.rows {
                    values.extend(columns.iter().filter_map(|&column| problems.note(text.number(row, column))));
                    lines.push(row.line);
                    if problems.0.len() >= MOST_PROBLEMS {
                        break;
                    }
                }
            }
        }
        problems.tidied().or(Numbers { headings, values, lines })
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

impl Numbers {
    pub fn read(path: &Path) -> Result<Self, Problems> {
        Self::parse(path, &crate::file::read_bytes(path)?)
    }

    /// ISD or text, told by the content.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problems> {
        match Parsed::of(path, bytes)? {
            Parsed::Isd(numbers) => Ok(numbers),
            text => text.numbers(&(0..text.headings().len()).collect::<Vec<_>>()),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.headings.len())
    }

    pub fn column(&self, column: usize) -> Vec<f64> {
        self.rows().map(|row| row[column]).collect()
    }

    /// The times, which must be finite and never fall. `path` is for messages.
    pub fn times(&self, path: &Path) -> Result<Vec<f64>, Problem> {
        let times = self.finite_column(path, time_column(&self.headings))?;
        match times.windows(2).position(|pair| pair[1] < pair[0]) {
            Some(row) => {
                let message = format!("the time falls from {} to {}", times[row], times[row + 1]);
                Err(self.problem(path, row + 1, message).help("sort the rows by time, and put that column first"))
            }
            None if times.is_empty() => Err(Problem::new("the table has no rows").at(Location::whole_file(path))),
            None => Ok(times),
        }
    }

    pub fn finite_column(&self, path: &Path, column: usize) -> Result<Vec<f64>, Problem> {
        let values = self.column(column);
        match values.iter().position(|value| !value.is_finite()) {
            Some(row) => Err(self.problem(path, row, format!("`{}` is {}", self.headings[column].name, values[row]))),
            None => Ok(values),
        }
    }

    fn problem(&self, path: &Path, row: usize, message: String) -> Problem {
        match self.lines.get(row) {
            Some(&line) => Problem::new(message).at(Location { file: path.into(), line }),
            None => Problem::new(format!("row {}: {message}", row + 1)).at(Location::whole_file(path)),
        }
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
