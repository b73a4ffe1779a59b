//! What `blastema check` prints about a sound model.

use std::fmt;

use blastema_model::{Expr, Role, Selection};
use indicatif::DecimalBytes;

use crate::Job;

/// The job's size and settings, then a table of its variables.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (study, model) = (&self.study, &self.study.model);
        let or_none = |value: Option<f64>| value.map_or("not given".to_owned(), |value| format!("{value:?}"));
        let facts = [
            ("model", model.name.clone()),
            ("cells", study.cells.to_string()),
            ("states", model.state_count().to_string()),
            ("classes", model.classes.len().to_string()),
            ("kernels", self.kernels().len().to_string()),
            ("memory", DecimalBytes(self.bytes()).to_string()),
            ("time unit", model.time_unit.name.clone()),
            ("step", or_none(study.timing.step)),
            ("length", or_none(study.timing.length)),
        ];
        facts
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .try_for_each(|(key, value)| writeln!(f, "{key:<11}{value}"))?;

        let heading = ["variable", "kind", "unit", "value", "instances", "also called"].map(str::to_owned);
        let rows: Vec<[String; 6]> = model.names.listed().map(|selection| self.describe_variable(selection)).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80);
        let used = (0..heading.len()).map(|column| (column, width(column))).filter(|(_, width)| *width > 0);
        let used: Vec<(usize, usize)> =
            used.map(|(column, width)| (column, width.max(heading[column].len()))).collect();
        writeln!(f)?;
        for row in std::iter::once(&heading).chain(&rows) {
            let line: String = used.iter().map(|&(column, width)| format!("{:<width$}  ", row[column])).collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

impl Job {
    fn describe_variable(&self, selection: Selection) -> [String; 6] {
        let (quantity, members) = (selection.quantity(), selection.members);
        let probe = selection.probe(&members[0]);
        let class = self.study.model.class(probe.class);
        let variable = class.variable(probe.variable);
        let kind = match variable.role {
            Role::Constant => "constant",
            Role::State => "state",
            Role::Algebraic => "algebraic",
            Role::Input => "input",
            Role::Implicit => "implicit",
        };
        let value = match variable.at_start() {
            Expr::Number(number) => format!("{number:?}"),
            Expr::Column(column) if members.len() == 1 => {
                format!("{:?}", class.columns[column.index()][probe.instance as usize])
            }
            _ => String::new(),
        };
        let instances = match members {
            [_] => String::new(),
            _ => format!("{}, such as @{}", members.len(), members[0].title),
        };
        let (title, unit) = (quantity.title.clone(), quantity.unit.name.clone());
        [title, kind.to_owned(), unit, value, instances, quantity.key.clone().unwrap_or_default()]
    }
}
