//! `row.NAME`: numbers that are given for each cell.

use blastema_diagnostics::Problem;
use blastema_model::{ClassId, Expr};

use crate::draft::Draft;

/// One value for each cell of a population.
#[derive(Clone, Debug)]
pub struct RowValues {
    pub name: String,
    pub values: Vec<f64>,
}

impl Draft<'_> {
    /// A constant that [`Self::fill_rows`] gives its values, once the cells exist.
    pub fn row_value(&mut self, class: ClassId, name: &str) -> Result<Expr, Problem> {
        let known = || self.rows.iter().map(|column| format!("row.{}", column.name));
        if self.rows.is_empty() {
            return Err(Problem::new("tables, and so `row.`, are not supported yet"));
        } else if !known().any(|known| known == name) {
            return Err(Problem::new(format!("there is no `{name}`")).suggest(name, known()));
        }
        Ok(self.shared(class, name, f64::NAN.into()))
    }

    pub fn fill_rows(&mut self) {
        for RowValues { name, values } in self.rows {
            for (id, class) in (0..).map(ClassId).zip(self.classes.iter_mut()) {
                if let Some(variable) = self.geometry.get(&(id, format!("row.{name}"))) {
                    let per_cell = class.instances as usize / values.len();
                    let column = values.iter().flat_map(|&value| std::iter::repeat_n(value, per_cell)).collect();
                    class.variables[variable.index()].value = class.add_column(column);
                }
            }
        }
    }
}
