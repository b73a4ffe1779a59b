//! Numbers that differ from cell to cell and come from outside the equations: `row.NAME` and `field.NAME`.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_formats::table::Text;
use blastema_model::{ClassId, ColumnId, Expr, Unit, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amount::scale_of;
use crate::draft::{Draft, Place, Slot};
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
    std::fs::read(&path.value).map_err(|error| {
        let problem = path.origin.problem(format!("cannot read `{}`: {error}", path.value.display()));
        problem.help(RELATIVE_PATHS)
    })
}

pub(crate) fn read_table(path: &Given<PathBuf>) -> Result<Text, Problems> {
    let table = Text::parse(&path.value, &read_bytes(path)?)?;
    if table.rows.is_empty() {
        return Err(path.origin.problem(format!("`{}` has no rows", path.value.display())).into());
    }
    Ok(table)
}

impl Draft<'_> {
    /// A datum with a unit is converted to `unit`, if that is known.
    pub fn datum(&mut self, class: ClassId, name: &str, unit: Option<&Unit>) -> Result<Expr, Problem> {
        let mut named = self.data.iter().filter(|datum| datum.name == name);
        let datum = named.next().ok_or_else(|| {
            let help = "`row.` names a column of the [population], and `field.` an array in [fields]";
            Problem::new(format!("there is no `{name}`")).help(help).suggest(name, self.data.iter().map(|d| &d.name))
        })?;
        if named.next().is_some() {
            return Err(Problem::new(format!("several columns are called `{name}`")));
        }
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
        if self.data.iter().all(|datum| datum.unit.is_empty()) {
            return Ok(());
        }
        let defined: FxHashSet<Slot> = self.defined.values().flat_map(|it| &it.places).map(Place::slot).collect();
        let (mut pending, mut reads) = (self.reads(class, expr), FxHashSet::default());
        while let Some(slot) = pending.pop() {
            if reads.insert(slot) && defined.contains(&slot) {
                pending.extend(self.reads(slot.0, &self.variable(slot).value));
            }
        }
        let is_read = |datum: &&Datum| {
            self.geometry.get(&(class, datum.name.clone())).is_some_and(|&variable| reads.contains(&(class, variable)))
        };
        let stated = self.data.iter().filter(|datum| !datum.unit.is_empty()).filter(is_read);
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
        if let Some(value) = self.classes[class.index()].at_start(expr) {
            return Ok(vec![value; self.cells.count as usize]);
        }
        let mut known = FxHashMap::default();
        let values = (0..self.cells.count as usize).map(|cell| {
            known.clear();
            self.in_cell(class, expr, cell, &mut known)
        });
        values.collect::<Option<_>>().ok_or_else(|| {
            Problem::new("this cannot be computed before the run").help("use positions, fields and plain constants")
        })
    }

    fn in_cell(&self, id: ClassId, expr: &Expr, cell: usize, known: &mut Known) -> Option<f64> {
        let class = &self.classes[id.index()];
        expr.evaluate(&mut |leaf| match *leaf {
            Expr::Time => Some(0.0),
            Expr::Instance => Some(cell as f64),
            Expr::Column(column) => Some(&class.columns[column.index()]).map(|values| values[cell % values.len()]),
            Expr::Variable(variable) => {
                if !known.contains_key(&variable) {
                    // A loop finds this.
                    known.insert(variable, None);
                    let value = self.in_cell(id, class.variable(variable).at_start(), cell, known);
                    known.insert(variable, value);
                }
                known[&variable]
            }
            _ => None,
        })
    }
}

type Known = FxHashMap<VariableId, Option<f64>>;
