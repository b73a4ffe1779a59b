//! Numbers that differ from cell to cell and come from outside the equations: `row.NAME` and `field.NAME`.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::{Row, Text};
use blastema_model::{ClassId, ColumnId, Expr, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::draft::Draft;
use crate::{Amount, Given, Origin};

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
    /// The names that formulas have asked for.
    read: FxHashSet<String>,
    pub has_units: bool,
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

    pub fn find(&self, name: &str) -> Result<&Datum, Problem> {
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
        self.data.read.insert(name.to_owned());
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

    /// A population's column that bears a model variable's name looks as if it set that variable.
    pub fn warn_of_idle_columns(&mut self, origin: &Origin) {
        for datum in self.data.all.iter().rev().filter(|it| it.values.is_ok() && !self.data.read.contains(&it.name)) {
            if let Some(name) = datum.name.strip_prefix("row.").filter(|name| self.index.get(name).is_some()) {
                let problem = Problem::new(format!("`{name}` labels the cells, but does not set the model's `{name}`"));
                let help = format!("to set it, write \"{name}\" = \"`row.{name}`\" under [set]");
                self.warnings.push(origin.blame(problem.help(help)));
            }
        }
    }

    /// `values` are for the instances of one cell, or for those of all. Equal ones still make a column, so that
    /// no rounding depends on them.
    pub fn column(&mut self, class: ClassId, values: Vec<f64>) -> Expr {
        let columns = &mut self.classes[class.index()].columns;
        columns.push(values);
        Expr::Column(ColumnId(columns.len() as u32 - 1))
    }

    /// The value at time 0 in an instance, counted through all cells.
    pub fn by_instance(&self, class: ClassId, expr: &Expr) -> impl FnMut(u64) -> Option<f64> {
        let class = &self.classes[class.index()];
        let (columns, mut value) = (&class.columns, class.start_values(expr));
        move |instance| {
            value(&|leaf| match *leaf {
                Expr::Instance => Some(instance as f64),
                Expr::Column(column) => Some(&columns[column.index()]).map(|all| all[instance as usize % all.len()]),
                _ => None,
            })
        }
    }

    /// The value at time 0 in every cell, for a class with one instance in each.
    pub fn in_each_cell(&self, class: ClassId, expr: &Expr) -> Result<Vec<f64>, Problem> {
        if let Some(value) = self.classes[class.index()].at_start(expr) {
            return Ok(vec![value; self.cells.count as usize]);
        }
        let values = (0..self.cells.count).map(self.by_instance(class, expr));
        values.collect::<Option<_>>().ok_or_else(|| {
            Problem::new("this cannot be computed before the run").help("use positions, fields and plain constants")
        })
    }
}
