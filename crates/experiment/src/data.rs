//! Numbers that differ from cell to cell and come from outside the equations: `row.NAME` and `field.NAME`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::{Row, Text};
use blastema_model::{ClassId, ColumnId, Expr, Unit, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amount::scale_of;
use crate::draft::Draft;
use crate::{Amount, Given};

const RELATIVE_PATHS: &str = "the path is relative to the experiment file";

pub(crate) struct Datum {
    /// With its prefix.
    pub name: String,
    /// Empty if none is stated.
    pub unit: String,
    /// A column of text is a problem only where a formula uses it.
    pub values: Result<Vec<f64>, Problem>,
    /// How many cells in a row have the same value. The values repeat when they run out.
    pub stride: u64,
}

/// In the order in which they were added.
#[derive(Default)]
pub(crate) struct Data {
    all: Vec<Datum>,
    /// `None` for a name that several have.
    by_name: FxHashMap<String, Option<usize>>,
    has_units: bool,
}

impl Data {
    pub fn push(&mut self, datum: Datum) {
        self.by_name.entry(datum.name.clone()).and_modify(|place| *place = None).or_insert(Some(self.all.len()));
        self.has_units |= !datum.unit.is_empty();
        self.all.push(datum);
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    fn find(&self, name: &str) -> Result<&Datum, Problem> {
        match self.by_name.get(name) {
            Some(&Some(place)) => Ok(&self.all[place]),
            Some(None) => Err(Problem::new(format!("several columns are called `{name}`"))),
            None => Err(Problem::new(format!("there is no `{name}`"))
                .help("`row.` names a column of the [population], and `field.` an array in [fields]")
                .suggest(name, self.by_name.keys())),
        }
    }
}

impl Extend<Datum> for Data {
    fn extend<I: IntoIterator<Item = Datum>>(&mut self, data: I) {
        data.into_iter().for_each(|datum| self.push(datum));
    }
}

/// A `row.NAME` that a caller gives: one value for each cell of a population.
#[derive(Clone, Debug)]
pub struct RowValues {
    pub name: String,
    pub values: Vec<f64>,
}

impl From<&RowValues> for Datum {
    fn from(RowValues { name, values }: &RowValues) -> Self {
        Self { name: format!("row.{name}"), unit: String::new(), values: Ok(values.clone()), stride: 1 }
    }
}

/// For a model that an experiment names. The problem has no place yet.
pub fn require_model_file(path: &Path) -> Result<(), Problem> {
    if path.exists() {
        return Ok(());
    }
    Err(Problem::new(format!("there is no model file `{}`", path.display())).help(RELATIVE_PATHS))
}

pub(crate) fn read_bytes(path: &Given<PathBuf>) -> Result<Vec<u8>, Problem> {
    crate::read_data(&path.value).map_err(|error| {
        let problem = path.origin.problem(format!("cannot read `{}`: {error}", path.value.display()));
        problem.help(RELATIVE_PATHS)
    })
}

pub(crate) fn read_table(path: &Given<PathBuf>) -> Result<Text, Problems> {
    let table = Text::parse(&path.value, &read_bytes(path)?)?;
    if table.rows.is_empty() {
        return Err(path.origin.problem(format!("`{}` has no rows", path.value.display())).into());
    }
    match total_row(&table) {
        Some(row) => Err(Problem::new("the last row is the total of the others, and would be taken for one of them")
            .help("delete it")
            .at(Location { file: path.value.as_path().into(), line: row.line })
            .into()),
        None => Ok(table),
    }
}

/// A spreadsheet's sums, which say so and add up.
fn total_row(table: &Text) -> Option<&Row> {
    let (last, others) = table.rows.split_last().filter(|(_, others)| others.len() > 1)?;
    let says_so = |cell: &String| ["total", "sum"].iter().any(|word| cell.to_lowercase().contains(word));
    let adds_up = |column: usize| {
        let sum: f64 = others.iter().filter_map(|row| table.number(row, column).ok()).sum();
        table.number(last, column).is_ok_and(|total| (total - sum).abs() < 1e-6 * sum.abs())
    };
    (last.cells.iter().any(says_so) && (0..last.cells.len()).any(adds_up)).then_some(last)
}

impl Draft<'_> {
    /// A datum with a unit is converted to `unit`, if that is known.
    pub fn datum(&mut self, class: ClassId, name: &str, unit: Option<&Unit>) -> Result<Expr, Problem> {
        let datum = self.data.find(name)?;
        let unit = unit.filter(|_| !datum.unit.is_empty());
        let key = unit.map_or(name.to_owned(), |unit| format!("{name} in {}", unit.name));
        if let Some(&variable) = self.geometry.get(&(class, key.clone())) {
            return Ok(variable.into());
        }
        let convert = |&number: &f64| match unit.filter(|_| number.is_finite()) {
            Some(unit) => Amount { number, unit: Some(datum.unit.clone()) }.in_unit(unit),
            None => Ok(number),
        };
        let values: Vec<f64> =
            datum.values.as_ref().map_err(Clone::clone)?.iter().map(convert).collect::<Result<_, _>>()?;
        let per_cell = self.classes[class.index()].instances;
        let of_instance = |id| values[(id / per_cell / datum.stride) as usize % values.len()];
        let values = (0..self.cells.count * per_cell).map(of_instance).collect();
        let column = self.column(class, values);
        Ok(self.shared(class, &key, column))
    }

    /// Columns that are used as written, as in a ratio, must not state one kind of quantity in different units.
    pub fn check_written_units(&self, class: ClassId, expr: &Expr) -> Result<(), Problem> {
        if !self.data.has_units {
            return Ok(());
        }
        let (mut pending, mut seen, mut read) = (self.reads(class, expr), FxHashSet::default(), BTreeSet::new());
        while let Some(slot) = pending.pop() {
            let Variable { name, value, .. } = self.variable(slot);
            if !seen.insert(slot) {
                continue;
            } else if self.defined.get(name).is_some_and(|it| it.places.iter().any(|place| place.slot() == slot)) {
                pending.extend(self.reads(slot.0, value));
            } else if slot.0 == class && self.geometry.get(&(class, name.clone())) == Some(&slot.1) {
                read.extend(self.data.by_name.get(name).copied().flatten());
            }
        }
        // One column stands for all that have its unit.
        let mut units = FxHashSet::default();
        let stated = read
            .into_iter()
            .map(|place| &self.data.all[place])
            .filter(|it| !it.unit.is_empty() && units.insert(&it.unit));
        let scaled: Vec<_> = stated.filter_map(|datum| Some((datum, scale_of(&datum.unit).ok()?))).collect();
        for ((a, unit_a), (b, unit_b)) in scaled.iter().flat_map(|a| scaled.iter().map(move |b| (a, b))) {
            if unit_a.convert(1.0, unit_b).is_some_and(|ratio| (ratio - 1.0).abs() > 1e-12) {
                let message = format!(
                    "`{}` is in {} and `{}` in {}, and here neither is converted",
                    a.name, a.unit, b.name, b.unit
                );
                return Err(Problem::new(message).help("give both columns in one unit"));
            }
        }
        Ok(())
    }

    /// `values` are for the instances of one cell, or for those of all. Equal ones still make a column, so that
    /// no rounding depends on them.
    pub fn column(&mut self, class: ClassId, values: Vec<f64>) -> Expr {
        let columns = &mut self.classes[class.index()].columns;
        columns.push(values);
        Expr::Column(ColumnId(columns.len() as u32 - 1))
    }

    /// The value at time 0 in every cell, for a class with one instance in each.
    pub fn in_each_cell(&self, class: ClassId, expr: &Expr) -> Result<Vec<f64>, Problem> {
        let class = &self.classes[class.index()];
        if let Some(value) = class.at_start(expr) {
            return Ok(vec![value; self.cells.count as usize]);
        }
        let (columns, mut value) = (&class.columns, class.start_values(expr));
        let values = (0..self.cells.count as usize).map(|cell| {
            value(&|leaf| match *leaf {
                Expr::Instance => Some(cell as f64),
                Expr::Column(column) => Some(&columns[column.index()]).map(|values| values[cell % values.len()]),
                _ => None,
            })
        });
        values.collect::<Option<_>>().ok_or_else(|| {
            Problem::new("this cannot be computed before the run").help("use positions, fields and plain constants")
        })
    }
}
