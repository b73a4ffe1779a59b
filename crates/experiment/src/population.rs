//! `[population]`: the rows of a table, crossed with a grid, crossed with `size` members that may be drawn at random.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::{Text, is_gap, title_with_unit};
use blastema_model::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amount::scale_of;
use crate::data::{Data, Datum, read_table};
use crate::document::{Item, Table};
use crate::sampling::{Law, shares};
use crate::{Amount, Given, Origin};

/// The values along one axis are held on the host.
const LONGEST_AXIS: u64 = 100_000_000;
/// Of cells that differ in data, whose links and columns have indices of 32 bits.
pub(crate) const MOST_VARIED_CELLS: u64 = i32::MAX as u64;
/// Over all axes and laws.
const MOST_VALUES: u64 = 1 << 28;

#[derive(Clone, Debug)]
pub struct Population {
    pub origin: Origin,
    pub size: u64,
    pub table: Option<Given<PathBuf>>,
    /// What stands in for a missing value in the named column or, without a name, in any.
    pub missing: Vec<(Option<Given<String>>, f64)>,
    pub grid: Vec<(Given<String>, Numbers)>,
    /// Each law has two numbers.
    pub random: Vec<(Given<String>, Law, Numbers)>,
    pub latin: bool,
    pub seed: Option<u64>,
}

/// Numbers in one unit.
#[derive(Clone, Debug)]
pub struct Numbers {
    pub values: Vec<f64>,
    /// Empty if they are bare.
    pub unit: String,
}

impl Numbers {
    fn bare(values: Vec<f64>) -> Self {
        Self { values, unit: String::new() }
    }

    /// In the unit of the first that has one. Among quantities, only 0 may go without.
    fn read(items: &[Item]) -> Option<Self> {
        let read = |item: &Item| {
            if item.as_text().is_some() { Some(item.numeric()?.value) } else { item.real().map(Amount::from) }
        };
        let amounts: Vec<Option<Amount>> = items.iter().map(read).collect();
        let amounts: Vec<Amount> = amounts.into_iter().collect::<Option<_>>()?;
        let name = amounts.iter().find_map(|amount| amount.unit.clone()).unwrap_or_default();
        let unit = Unit { scale: scale_of(&name).ok(), name };
        let convert = |(item, amount): (&Item, &Amount)| {
            let is_odd = amount.unit.is_none() && amount.number != 0.0 && !unit.name.is_empty();
            let odd = || Err(Problem::new(format!("{} needs a unit, like the numbers beside it", amount.number)));
            Some(item.checked(if is_odd { odd() } else { amount.in_unit(&unit) })?.value)
        };
        Some(Self { values: items.iter().zip(&amounts).map(convert).collect::<Option<_>>()?, unit: unit.name })
    }
}

/// A column that says which member of a population a cell is.
#[derive(Clone, Debug)]
pub struct Label {
    pub title: String,
    /// Whether it is an axis of the grid.
    pub is_axis: bool,
    entries: Entries,
    stride: u64,
}

#[derive(Clone, Debug)]
enum Entries {
    Texts(Vec<String>),
    Numbers(Vec<f64>),
}

#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Text(&'a str),
    Number(f64),
}

impl Label {
    /// The columns that every table of measures may have.
    pub(crate) const RESERVED: [&'static str; 3] = ["index", "beat", "status"];

    pub fn of(&self, cell: u64) -> Entry<'_> {
        let position = (cell / self.stride) as usize;
        match &self.entries {
            Entries::Texts(texts) => Entry::Text(&texts[position % texts.len()]),
            Entries::Numbers(numbers) => Entry::Number(numbers[position % numbers.len()]),
        }
    }
}

/// A population with its table read and its draws made.
#[derive(Default)]
pub(crate) struct Members {
    pub count: u64,
    pub data: Data,
    pub labels: Vec<Label>,
}

impl From<Given<u64>> for Population {
    /// So many plain copies.
    fn from(Given { value: size, origin }: Given<u64>) -> Self {
        Self { origin, size, table: None, missing: vec![], grid: vec![], random: vec![], latin: false, seed: None }
    }
}

impl Population {
    pub(crate) fn read(mut table: Table, origin: Origin, folder: &Path) -> Option<Self> {
        let file = table.optional("table");
        let (grid, laws) = (table.optional("grid"), table.optional("random"));
        let sized = laws.is_some() || file.is_none() && grid.is_none();
        let size = if sized { table.required("size") } else { table.optional("size") };
        let size = size.map(|item| {
            let size = item.whole(1)?.value;
            let problem = || Problem::new(format!("at most {LONGEST_AXIS} members can be drawn"));
            item.checked((laws.is_none() || size <= LONGEST_AXIS).then_some(size).ok_or_else(problem))
        });
        let name = |item: &Item| item.given(item.key.clone());
        let missing = match table.optional("missing") {
            Some(item) if item.is_table() => {
                item.entries().iter().filter_map(|item| Some((Some(name(item)), item.real()?))).collect()
            }
            item => item.and_then(|item| Some((None, item.real()?))).into_iter().collect(),
        };
        let axes: Vec<_> = grid.iter().flat_map(Item::entries).map(|item| (name(&item), Axis::read(&item))).collect();
        let random = laws.iter().flat_map(Item::entries).map(|item| {
            let (law, parameters) = law(&item).unwrap_or((Law::Uniform, Numbers::bare(vec![0.0; 2])));
            (name(&item), law, parameters)
        });
        let random: Vec<_> = random.collect();
        let latin = table.optional("latin_hypercube").and_then(|item| item.flag()).unwrap_or(false);
        let seed = table.optional("seed").and_then(|item| item.whole(0)).map(|seed| seed.value);
        table.finish();
        let size = size.map_or((!sized).then_some(1), |size| size.map(|size| size.value))?;
        let lengths = || axes.iter().filter_map(|(_, axis)| Some(axis.as_ref()?.len()));
        let (members, values) = (
            lengths().fold(size, u64::saturating_mul),
            lengths().sum::<u64>() + size.saturating_mul(random.len() as u64),
        );
        if let Some(item) =
            grid.iter().chain(&laws).next().filter(|_| members > MOST_VARIED_CELLS || values > MOST_VALUES)
        {
            item.report(format!(
                "there would be over {MOST_VARIED_CELLS} members, or over {MOST_VALUES} values to vary"
            ));
            return None;
        }
        let grid =
            axes.into_iter().map(|(name, axis)| (name, axis.map_or(Numbers::bare(vec![0.0]), Axis::numbers))).collect();
        Some(Self { origin, size, table: file.and_then(|item| item.path(folder)), missing, grid, random, latin, seed })
    }

    /// The names that the grid and the draws give values to.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Given<String>> {
        self.grid.iter().map(|(name, _)| name).chain(self.random.iter().map(|(name, ..)| name))
    }

    pub(crate) fn members(&self, seed: Option<u64>, problems: &mut Problems) -> Members {
        let mut members = Members { count: self.size, ..Members::default() };
        for (name, law, Numbers { values, unit }) in self.random.iter().rev() {
            let shares = shares(seed.or(self.seed).unwrap_or(0), &name.value, self.size as u32, self.latin);
            let drawn = shares.into_iter().map(|p| law.quantile([values[0], values[1]], p)).collect();
            members.add_numbers(&name.value, Numbers { values: drawn, unit: unit.clone() }, 1, false);
        }
        for (name, numbers) in self.grid.iter().rev() {
            members.add_numbers(&name.value, numbers.clone(), members.count, true);
            members.count = members.count.saturating_mul(numbers.values.len() as u64);
        }
        if let Some((path, table)) = self.table.as_ref().and_then(|path| Some((path, problems.note(read_table(path))?)))
        {
            let names: FxHashSet<&String> = table.headings.iter().map(|heading| &heading.name).collect();
            // A rule without a name is the only one.
            let rules: FxHashMap<_, _> =
                self.missing.iter().map(|(name, value)| (name.as_ref().map(|it| &it.value), *value)).collect();
            for name in self.missing.iter().filter_map(|(name, _)| name.as_ref()) {
                if !names.contains(&name.value) {
                    problems.push(name.origin.problem("the table has no such column").suggest(&name.value, &names));
                }
            }
            for (column, heading) in table.headings.iter().enumerate().rev() {
                let (name, unit, stride) = (&heading.name, heading.unit.clone(), members.count);
                let title = title_with_unit(name, &unit);
                let text = |row: &blastema_formats::table::Row| match table.number(row, column) {
                    // A decimal comma would make it text in the measures.
                    Ok(number) if row.cells[column].contains(',') => number.to_string(),
                    _ => row.cells[column].clone(),
                };
                members.labels.push(Label {
                    title,
                    is_axis: false,
                    entries: Entries::Texts(table.rows.iter().map(text).collect()),
                    stride,
                });
                let stand_in = rules.get(&Some(name)).or(rules.get(&None)).copied();
                let values = Self::numbers(&table, column, stand_in, &path.value);
                members.data.push(Datum { name: format!("row.{name}"), unit, values, stride });
            }
            members.count = members.count.saturating_mul(table.rows.len() as u64);
        }
        members.labels.reverse();
        members
    }

    fn numbers(table: &Text, column: usize, stand_in: Option<f64>, path: &Path) -> Result<Vec<f64>, Problem> {
        let name = &table.headings[column].name;
        let numbers = table.rows.iter().map(|row| {
            if !is_gap(&row.cells[column]) {
                return table.number(row, column);
            }
            stand_in.ok_or_else(|| {
                let help = format!("say under [population] what stands in for it, as in `missing = {{ {name} = 0 }}`");
                let location = Location { file: path.into(), line: row.line };
                Problem::new(format!("a value of `{name}` is missing")).help(help).at(location)
            })
        });
        numbers.collect()
    }
}

impl Members {
    fn add_numbers(&mut self, name: &str, Numbers { values, unit }: Numbers, stride: u64, is_axis: bool) {
        self.labels.push(Label {
            title: title_with_unit(name, &unit),
            is_axis,
            entries: Entries::Numbers(values.clone()),
            stride,
        });
        self.data.push(Datum { name: format!("row.{name}"), unit, values: Ok(values), stride });
    }
}

/// The values of one name in a grid. Evenly spaced ones are made only when the whole grid is known to fit.
enum Axis {
    Listed(Numbers),
    Spaced { ends: Numbers, law: Law, count: u64 },
}

impl Axis {
    fn read(item: &Item) -> Option<Self> {
        if !item.is_table() {
            return Numbers::read(&item.each(|value| Some(value.clone()))?).map(Self::Listed);
        }
        let mut table = item.table()?;
        let [from, to] = ["from", "to"].map(|key| table.required(key));
        let count = table.required("count").and_then(|item| item.whole(2));
        let law = if table.optional("log").and_then(|item| item.flag()) == Some(true) {
            Law::LogUniform
        } else {
            Law::Uniform
        };
        table.finish();
        let ends = Numbers::read(&[from?, to?])?;
        let (from, to, count) = (ends.values[0], ends.values[1], count?.value);
        let too_long = (count > LONGEST_AXIS).then_some("the `count` is too large");
        if let Some(objection) = law.objection([from.min(to), from.max(to)]).or(too_long) {
            item.report(objection);
            return None;
        }
        Some(Self::Spaced { ends, law, count })
    }

    fn len(&self) -> u64 {
        match self {
            Self::Listed(numbers) => numbers.values.len() as u64,
            Self::Spaced { count, .. } => *count,
        }
    }

    fn numbers(self) -> Numbers {
        match self {
            Self::Listed(numbers) => numbers,
            Self::Spaced { ends: Numbers { values, unit }, law, count } => {
                let (from, to, last) = (values[0], values[1], count - 1);
                let values = (0..last).map(|k| law.quantile([from, to], k as f64 / last as f64)).chain([to]).collect();
                Numbers { values, unit }
            }
        }
    }
}

fn law(item: &Item) -> Option<(Law, Numbers)> {
    let mut table = item.table()?;
    let named: Vec<_> = Law::ALL.iter().filter_map(|&(key, law)| Some((table.optional(key)?, law))).collect();
    table.finish();
    let [(parameters, law)] = &named[..] else {
        item.report(format!("give exactly one of {}", Law::ALL.map(|(key, _)| key).join(", ")));
        return None;
    };
    let numbers = Numbers::read(&parameters.list())?;
    let objection = match numbers.values[..] {
        _ if *law == Law::LogNormal && !numbers.unit.is_empty() => Some("a logarithm has no unit"),
        [a, b] => law.objection([a, b]),
        _ => Some("expected two numbers"),
    };
    Some((*law, parameters.checked(objection.map_or(Ok(numbers), |why| Err(Problem::new(why))))?.value))
}
