//! What the numbers of a result stand for.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Heading;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    /// One to three sizes, x first and fastest.
    pub shape: Vec<u64>,
    /// In millimetres. Cell i lies at (i + ½)·spacing.
    pub spacing: f64,
}

/// What a file says about the run that wrote it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct About {
    /// The tissue, even if only some of its cells are recorded.
    pub grid: Option<Grid>,
    /// The model's hash, the settings and the like. See `docs/results.md`.
    pub run: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cells {
    /// Each variable is one column, titled with its name alone.
    Single,
    /// Those from 0 up to this.
    All(u64),
    Listed(Vec<u64>),
}

/// A row has a time, and then each variable's value in each cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub time: Heading,
    pub variables: Vec<Heading>,
    pub cells: Cells,
    pub about: About,
}

impl Cells {
    pub fn count(&self) -> u64 {
        match self {
            Self::Single => 1,
            Self::All(count) => *count,
            Self::Listed(ids) => ids.len() as u64,
        }
    }

    /// The index that the cell at this position of a row has in the run.
    pub fn id(&self, position: usize) -> u64 {
        if let Self::Listed(ids) = self { ids[position] } else { position as u64 }
    }
}

impl Layout {
    /// The first heading is the time's. The others are grouped if they are titled `name#cell`, with the same cells
    /// for every name.
    pub fn of_columns(mut headings: Vec<Heading>, about: About) -> Self {
        let time = if headings.is_empty() { Heading::default() } else { headings.remove(0) };
        let (variables, cells) = group(&headings).unwrap_or((headings, Cells::Single));
        Self { time, variables, cells, about }
    }

    /// The grid, if every cell of one is recorded.
    pub fn field(&self) -> Option<&Grid> {
        let is_filled = |grid: &&Grid| {
            let count = grid.shape.iter().try_fold(1, |count: u64, &size| count.checked_mul(size));
            (1..=3).contains(&grid.shape.len()) && count.map(Cells::All).as_ref() == Some(&self.cells)
        };
        self.about.grid.as_ref().filter(is_filled)
    }

    /// How many values a row has besides its time.
    pub fn width(&self) -> u64 {
        self.cells.count().saturating_mul(self.variables.len() as u64)
    }

    /// The time and the variables.
    pub fn headings(&self) -> Vec<Heading> {
        [&self.time].into_iter().chain(&self.variables).cloned().collect()
    }

    /// The reverse of [`Self::of_columns`].
    pub fn columns(&self) -> Vec<Heading> {
        let mut columns = vec![self.time.clone()];
        for Heading { name, unit } in &self.variables {
            columns.extend((0..self.cells.count() as usize).map(|position| Heading {
                name: if self.cells == Cells::Single {
                    name.clone()
                } else {
                    format!("{name}#{}", self.cells.id(position))
                },
                unit: unit.clone(),
            }));
        }
        columns
    }
}

/// A title's variable, and its cell if it names one.
pub(crate) fn split(title: &str) -> (&str, Option<u64>) {
    let parts = title.rsplit_once('#').and_then(|(name, digits)| {
        let is_plain = digits == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
        Some((name, Some(digits.parse().ok().filter(|_| is_plain)?)))
    });
    parts.unwrap_or((title, None))
}

fn group(headings: &[Heading]) -> Option<(Vec<Heading>, Cells)> {
    let first = split(&headings.first()?.name).0;
    let ids = headings.iter().map(|heading| split(&heading.name)).take_while(|(name, _)| *name == first);
    let ids: Vec<u64> = ids.map(|(_, id)| id).collect::<Option<_>>()?;
    let variable = |run: &[Heading]| {
        let (name, unit) = (split(&run[0].name).0, &run[0].unit);
        let fits = |(heading, &id): (&Heading, &u64)| split(&heading.name) == (name, Some(id)) && heading.unit == *unit;
        (run.len() == ids.len() && run.iter().zip(&ids).all(fits))
            .then(|| Heading { name: name.into(), unit: unit.clone() })
    };
    let variables = headings.chunks(ids.len()).map(variable).collect::<Option<_>>()?;
    let are_all = ids.iter().copied().eq(0..ids.len() as u64);
    Some((variables, if are_all { Cells::All(ids.len() as u64) } else { Cells::Listed(ids) }))
}

/// Numbers any name that came before it or is `taken`.
pub(crate) fn distinct(names: impl Iterator<Item = String>, taken: &[&str]) -> Vec<String> {
    let mut seen: FxHashSet<String> = taken.iter().map(|&name| name.into()).collect();
    let mut last_numbers = FxHashMap::default();
    let claim = |name: String| {
        let (mut candidate, number) = (name.clone(), last_numbers.entry(name.clone()).or_insert(1));
        while !seen.insert(candidate.clone()) {
            *number += 1;
            candidate = format!("{name}_{number}");
        }
        candidate
    };
    names.map(claim).collect()
}
