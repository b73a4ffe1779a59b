//! Results as Python's own types. NumPy takes the numbers over without a copy.

use blastema::results::Column;
use blastema::{Arrangement, CellResult, Outcome, RemdOutcome, Table, Trace, VariableInfo};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;

#[derive(IntoPyObject)]
pub struct Variable(String, &'static str, String, Option<f64>, Vec<String>, Option<String>);

impl From<VariableInfo> for Variable {
    fn from(VariableInfo { name, kind, unit, value, instances, alias, .. }: VariableInfo) -> Self {
        Self(name, kind, unit, value, instances, alias)
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

fn with_rows<'py>(py: Python<'py>, rows: Table, summary: String) -> PyResult<Bound<'py, PyDict>> {
    let answer = PyDict::new(py);
    answer.set_item("times", rows.times.into_pyarray(py))?;
    answer.set_item("values", rows.values.into_pyarray(py))?;
    answer.set_item("summary", summary).map(|()| answer)
}

pub fn of_run(py: Python, outcome: Outcome) -> PyResult<Bound<PyDict>> {
    let answer = with_rows(py, outcome.rows, json(&outcome.summary))?;
    let (shape, spacing) = match outcome.arrangement {
        Arrangement::Single => (vec![], None),
        Arrangement::Population(cells) => (vec![cells], None),
        Arrangement::Tissue { shape, spacing } => (shape.into_iter().rev().collect(), Some(spacing)),
    };
    let trace =
        |Trace { heading, columns, is_by_cell }| (heading.name, heading.unit, columns.start, columns.end, is_by_cell);
    let by_cell = |CellResult { heading, beats, values }| (heading.name, heading.unit, beats, values.into_pyarray(py));
    let label = |Column { heading, values, texts }| (heading.name, texts, values.into_pyarray(py));
    answer.set_item("shape", shape)?;
    answer.set_item("spacing", spacing)?;
    answer.set_item("traces", Vec::from_iter(outcome.traces.into_iter().map(trace)))?;
    answer.set_item("cells", outcome.recorded_cells)?;
    answer.set_item("measures", Vec::from_iter(outcome.measures.into_iter().map(by_cell)))?;
    answer.set_item("labels", Vec::from_iter(outcome.labels.into_iter().map(label)))?;
    answer.set_item("state", Vec::from_iter(outcome.state.into_iter().map(by_cell)))?;
    answer.set_item("failed", outcome.failed).map(|()| answer)
}

pub fn of_remd(py: Python, outcome: RemdOutcome) -> PyResult<Bound<PyDict>> {
    let answer = with_rows(py, outcome.rows, json(&outcome.summary))?;
    answer.set_item("observables", outcome.observables).map(|()| answer)
}
