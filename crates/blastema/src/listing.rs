//! A model's variables, and what `blastema check` prints about a sound one.

use std::fmt;

use blastema_model::{Class, Expr, Model, Probe, Role};
use indicatif::DecimalBytes;

use crate::Job;

/// A variable that users can name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VariableInfo {
    /// What to call it, to set or record it.
    pub name: String,
    /// `constant`, `state`, `algebraic`, `input` or `implicit`.
    pub kind: &'static str,
    /// Empty if the model states none.
    pub unit: String,
    /// At time 0, if all instances and cells share it and it is known before a run. One that the model computes may
    /// differ from a run's in the last bits.
    pub value: Option<f64>,
    /// What may follow its name after `@`, if it has several instances in a cell.
    pub instances: Vec<String>,
    /// Another name that is accepted.
    pub alias: Option<String>,
}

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
        let rows: Vec<[String; 6]> = variables(model, plain_number).into_iter().map(VariableInfo::cells).collect();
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

/// With the values that can be computed before a run.
pub(crate) fn variables_at_start(model: &Model, cells: u64) -> Vec<VariableInfo> {
    let starts: Vec<_> = model.classes.iter().map(Class::starts).collect();
    variables(model, |class, probe, is_only| {
        plain_number(class, probe, is_only && cells == 1).or(starts[probe.class.index()][probe.variable.index()])
    })
}

fn plain_number(class: &Class, probe: Probe, is_only: bool) -> Option<f64> {
    match class.variable(probe.variable).at_start() {
        Expr::Number(number) => Some(*number),
        Expr::Column(column) if is_only => Some(class.columns[column.index()][probe.instance as usize]),
        _ => None,
    }
}

/// `value` is given a variable's first instance, and whether that is the only one.
fn variables(model: &Model, value: impl Fn(&Class, Probe, bool) -> Option<f64>) -> Vec<VariableInfo> {
    let described = model.names.listed().map(|selection| {
        let (quantity, members) = (selection.quantity(), selection.members);
        let probe = selection.probe(&members[0]);
        let class = model.class(probe.class);
        let variable = class.variable(probe.variable);
        let kind = match variable.role {
            Role::Constant => "constant",
            Role::State => "state",
            Role::Algebraic => "algebraic",
            Role::Input => "input",
            Role::Implicit => "implicit",
        };
        let value = value(class, probe, members.len() == 1);
        let instances = members.iter().filter(|_| members.len() > 1).map(|member| member.title.clone()).collect();
        let (name, unit, alias) = (quantity.title.clone(), quantity.unit.name.clone(), quantity.key.clone());
        VariableInfo { name, kind, unit, value, instances, alias }
    });
    described.collect()
}

impl VariableInfo {
    fn cells(self) -> [String; 6] {
        let value = self.value.map(|value| format!("{value:?}")).unwrap_or_default();
        let instances = self.instances.first().map(|first| format!("{}, such as @{first}", self.instances.len()));
        [
            self.name,
            self.kind.to_owned(),
            self.unit,
            value,
            instances.unwrap_or_default(),
            self.alias.unwrap_or_default(),
        ]
    }
}
