//! What a run of a [`crate::Model`] gives back.

use std::ops::Range;

use blastema_experiment::{Column, Study};
use blastema_model::Probe;
use blastema_results::Heading;

use crate::{Job, Summary, Table};

/// The results of a run, in the model's units.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The cells of the run.
    pub arrangement: Arrangement,
    /// The recorded times and values.
    pub rows: Table,
    /// What each row holds.
    pub traces: Vec<Trace>,
    /// The indices of the recorded cells, unless those are all of them in order.
    pub recorded_cells: Option<Vec<u64>>,
    /// One for each of the experiment's measures.
    pub measures: Vec<CellResult>,
    /// Which member of a population each cell is: its table's columns, its grid and its draws.
    pub labels: Vec<crate::results::Column>,
    /// The final states, if the options ask to [keep](crate::Options::keep_state) them.
    pub state: Vec<CellResult>,
    /// The indices of the independent cells that stopped being finite. They rise.
    pub failed: Vec<u64>,
    /// The device, the timings, the digest and the faults.
    pub summary: Summary,
}

/// How many copies of the model there are.
#[derive(Clone, Debug, PartialEq)]
pub enum Arrangement {
    /// One.
    Single,
    /// So many, which may form a network.
    Population(u64),
    /// A grid, in which x runs fastest.
    Tissue {
        /// One to three sizes, along x first.
        shape: Vec<u64>,
        /// In millimetres.
        spacing: f64,
    },
}

/// A recorded variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Its name as the caller wrote it, with `@instance` added if that stands for several.
    pub heading: Heading,
    /// Its places in a row.
    pub columns: Range<usize>,
    /// Whether it has a value in each recorded cell, or else one for the whole tissue.
    pub is_by_cell: bool,
}

/// A number for each cell, or for each of its beats.
#[derive(Clone, Debug, PartialEq)]
pub struct CellResult {
    /// Its name and unit.
    pub heading: Heading,
    /// How many values a cell has, if it is measured beat by beat.
    pub beats: Option<usize>,
    /// Cell by cell. NaN where there is none.
    pub values: Vec<f64>,
}

impl Outcome {
    pub(super) fn of(job: &Job, is_population: bool, rows: Table, mut summary: Summary) -> Self {
        let (study, finals) = (&job.study, std::mem::take(&mut summary.cell_values));
        let result = |title: &str, probes: &[Probe], per_beat: bool| {
            let of_cell = |cell| probes.iter().map(move |&probe| (probe, cell));
            let values = (0..study.cells).flat_map(of_cell).map(|(probe, cell)| finals.get(study, probe, cell));
            CellResult {
                heading: probes.first().map_or_else(Heading::default, |&probe| job.heading(title, probe)),
                beats: per_beat.then_some(probes.len()),
                values: values.map(|value| value.unwrap_or(f64::NAN)).collect(),
            }
        };
        let (traces, recorded_cells) = traces(job);
        let mut labels: Vec<_> =
            study.labels.iter().map(|label| crate::cell_tables::label_column(label, 0..study.cells)).collect();
        labels.iter_mut().for_each(|label| label.read_texts_as_numbers());
        Self {
            arrangement: match study.lattice.clone() {
                Some((shape, spacing)) => Arrangement::Tissue { shape, spacing },
                None if is_population => Arrangement::Population(study.cells),
                None => Arrangement::Single,
            },
            rows,
            traces,
            recorded_cells,
            measures: study.measures.iter().map(|it| result(&it.title, &it.probes, it.per_beat)).collect(),
            labels,
            state: study.saved.iter().map(|state| result(&state.title, &[state.probe], false)).collect(),
            failed: finals.failed(),
            summary,
        }
    }
}

/// With the recorded cells, unless those are all.
fn traces(job: &Job) -> (Vec<Trace>, Option<Vec<u64>>) {
    let (study, fields) = (&job.study, job.fields_as_rows().map(|(fields, _)| fields));
    let is_by_cell = |probe: Probe| study.model.class(probe.class).instances >= study.cells;
    let variables = || study.recorded.iter().flat_map(|it| it.probes.iter().map(move |probe| (it, *probe)));
    let by_cell = variables().filter(|(_, probe)| is_by_cell(*probe)).count();
    let columns = fields.unwrap_or(&study.columns);
    if columns.is_empty() {
        return (vec![], None);
    }
    // A field is one entry among the columns, and has every cell.
    let entries = (columns.len() + by_cell - variables().count()) / by_cell.max(1);
    let cells = if fields.is_some() { study.cells as usize } else { entries };

    let (mut traces, mut rest, mut first, mut recorded) = (Vec::new(), columns, 0, None);
    for (variable, probe) in variables() {
        let (own_entries, width) = if is_by_cell(probe) { (entries, cells) } else { (1, 1) };
        let own;
        (own, rest) = rest.split_at(own_entries);
        if is_by_cell(probe) && fields.is_none() {
            recorded.get_or_insert_with(|| own.iter().map(|column| study.cell_of(column.probe)).collect::<Vec<_>>());
        }
        let name =
            if variable.probes.len() == 1 { &variable.name } else { title_in_cell(study, &own[0], fields.is_some()) };
        traces.push(Trace {
            heading: job.heading(name, probe),
            columns: first..first + width,
            is_by_cell: is_by_cell(probe),
        });
        first += width;
    }
    (traces, recorded.filter(|cells| !cells.iter().copied().eq(0..study.cells)))
}

fn title_in_cell<'a>(study: &Study, column: &'a Column, is_field: bool) -> &'a str {
    let without_cell = column.title.rsplit_once('#').filter(|_| study.cells > 1 && !is_field);
    without_cell.map_or(&column.title, |(title, _)| title)
}
