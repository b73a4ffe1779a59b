//! A table of numbers, from text or from ISD.

use std::path::Path;

use blastema_diagnostics::{Location, Problem, Problems};

use super::{Heading, Text, time_column};

/// A table with more faulty cells than this has one cause for them.
const MOST_PROBLEMS: usize = 10;

#[derive(Debug)]
pub struct Numbers {
    /// At least one.
    pub headings: Vec<Heading>,
    /// Row by row.
    pub values: Vec<f64>,
    /// The line of each row; empty for a binary file.
    pub lines: Vec<u32>,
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
