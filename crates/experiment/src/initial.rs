//! `initial`: starting from the states that an earlier run saved.

use std::collections::BTreeMap;
use std::path::PathBuf;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Expr, Operator, Role};

use crate::data::read_table;
use crate::draft::{Draft, Slot};
use crate::{Amount, Column, Given};

/// The title of a saved state's first column, which holds the cells' indices.
pub const STATE_FORMAT: &str = "blastema-state-1";

impl Draft<'_> {
    /// The named states of cell 0.
    pub fn states(&self) -> Vec<Column> {
        let states = self.listed(&[Role::State]);
        let places = states.iter().flat_map(|(title, subject)| subject.places.iter().map(move |place| (title, place)));
        places.map(|(title, place)| Column { title: place.member.qualify(title), probe: place.probe }).collect()
    }

    pub fn start_from(&mut self, path: &Given<PathBuf>) -> Result<(), Problems> {
        let (table, cells) = (read_table(path)?, self.cells.count);
        let refuse = |cause: String| Err(path.origin.problem(format!("`{}` {cause}", path.value.display())).into());
        if table.headings[0].name != STATE_FORMAT {
            return refuse(format!("is not a saved state, which begins with `{STATE_FORMAT}`"));
        }
        let rows = table.rows.len();
        if rows != 1 && rows as u64 != cells {
            return refuse(format!("holds {rows} cells; this experiment needs 1 or {cells}"));
        }

        // By instance, and NaN for one that keeps the model's own value.
        let mut loaded = BTreeMap::<Slot, Vec<f64>>::new();
        let mut absent: BTreeMap<_, _> = self.states().into_iter().map(|state| (state.probe, state.title)).collect();
        let mut unknown = Vec::new();
        for (column, heading) in table.headings.iter().enumerate().skip(1) {
            let probe = self.in_model(&heading.name).map(|subject| subject.places[0].probe);
            let Some(probe) = probe.filter(|probe| absent.remove(probe).is_some()) else {
                unknown.push(heading.name.clone());
                continue;
            };
            let per_cell = self.classes[probe.class.index()].instances as usize;
            let values = loaded.entry((probe.class, probe.variable)).or_insert_with(|| vec![f64::NAN; rows * per_cell]);
            let variable = self.variable((probe.class, probe.variable));
            let stated = Some(heading.unit.clone()).filter(|unit| !unit.is_empty());
            for (cell, row) in table.rows.iter().enumerate() {
                if variable.only_in.is_some() && row.cells[column].is_empty() {
                    continue;
                }
                let value = table.number(row, column)?;
                if !value.is_finite() {
                    return refuse(format!("has no finite `{}` on line {}", heading.name, row.line));
                }
                let converted = Amount { number: value, unit: stated.clone() }.in_unit(&variable.unit);
                values[cell * per_cell + probe.instance as usize] =
                    converted.map_err(|problem| path.origin.blame(problem))?;
            }
        }
        if loaded.is_empty() {
            return refuse("names no state of this model".into());
        }
        let absent: Vec<String> = absent.into_values().collect();
        for (names, what) in [(unknown, "saved but not in the model"), (absent, "not saved, so left as in the model")] {
            if let Some(first) = names.first() {
                let more = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
                self.warnings.push(path.origin.blame(Problem::new(format!("{what}: `{first}`{more}"))));
            }
        }
        for (slot, values) in loaded {
            let partial = values.iter().any(|value| value.is_nan());
            let mut value = if let [only] = values[..] { only.into() } else { self.column(slot.0, values) };
            if partial {
                let is_saved = Operator::Equal.of([value.clone(), value.clone()]);
                value = Expr::select(is_saved, value, self.variable(slot).at_start().clone());
            }
            self.variable_mut(slot).initial = Some(value);
        }
        Ok(())
    }
}
