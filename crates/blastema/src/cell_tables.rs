//! Results with a row for each cell: the measures, and the saved state.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};

use blastema_engine::{RunError, Simulation};
use blastema_experiment::{Entry, Label, STATE_FORMAT, Study};
use blastema_model::{ClassId, Probe, VariableId};
use blastema_results::{Column, Heading, Table, csv_field};
use rustc_hash::FxHashSet;

use crate::Job;

/// The final values that the study's [measures](Study::measures) and [saved states](Study::saved) ask for.
#[derive(Clone, Debug, Default)]
pub struct CellValues {
    by_instance: BTreeMap<(ClassId, VariableId), Vec<f64>>,
    failed: FxHashSet<u64>,
}

/// What the plan must be able to read out.
pub(crate) fn variables(study: &Study) -> BTreeSet<(ClassId, VariableId)> {
    let measured = study.measures.iter().flat_map(|measure| &measure.probes);
    measured.chain(study.saved.iter().map(|state| &state.probe)).map(|probe| (probe.class, probe.variable)).collect()
}

impl CellValues {
    pub(crate) fn read(study: &Study, simulation: &mut Simulation, failed: &FxHashSet<u64>) -> Result<Self, RunError> {
        let mut by_instance = BTreeMap::new();
        for (class, variable) in variables(study) {
            let all: &mut Vec<f64> = by_instance.entry((class, variable)).or_default();
            simulation.values(class, variable, |_, values| all.extend_from_slice(values))?;
        }
        Ok(Self { by_instance, failed: failed.clone() })
    }

    /// `of_probe` takes a probe in cell 0, and gives its value in each cell.
    pub(crate) fn of_cells<'a>(study: &Study, failed: &FxHashSet<u64>, of_probe: impl Fn(Probe) -> &'a [f64]) -> Self {
        let mut by_instance = BTreeMap::<_, Vec<f64>>::new();
        let measured = study.measures.iter().flat_map(|measure| &measure.probes);
        for &probe in measured.chain(study.saved.iter().map(|state| &state.probe)) {
            let (values, per_cell) = (of_probe(probe), study.instances_per_cell(probe.class) as usize);
            let all = by_instance.entry((probe.class, probe.variable)).or_default();
            all.resize(values.len() * per_cell, f64::NAN);
            all.iter_mut().skip(probe.instance as usize).step_by(per_cell).zip(values).for_each(|(to, x)| *to = *x);
        }
        Self { by_instance, failed: failed.clone() }
    }

    /// `probe` is in cell 0. There is no value in a cell that failed or never qualified.
    pub fn get(&self, study: &Study, probe: Probe, cell: u64) -> Option<f64> {
        let instance = cell * study.instances_per_cell(probe.class) + probe.instance;
        let value = *self.by_instance.get(&(probe.class, probe.variable))?.get(instance as usize)?;
        (!value.is_nan() && !self.failed.contains(&cell)).then_some(value)
    }

    /// The indices of the cells that failed. They rise.
    pub fn failed(&self) -> Vec<u64> {
        let mut failed: Vec<u64> = self.failed.iter().copied().collect();
        failed.sort_unstable();
        failed
    }

    /// The measures and a population's labels, with a row for each cell, or for each of its beats.
    pub fn table(&self, job: &Job) -> Table {
        let study = job.study();
        let beats = study.measures.iter().filter(|measure| measure.per_beat).map(|measure| measure.probes.len()).max();
        let rows = || (0..study.cells).flat_map(|cell| (0..beats.unwrap_or(1)).map(move |beat| (cell, beat)));
        let mut columns = Table::keys(study.cells, beats);
        for measure in &study.measures {
            let value = |(cell, beat)| {
                let probe = measure.probes.get(if measure.per_beat { beat } else { 0 });
                probe.and_then(|probe| self.get(study, *probe, cell)).unwrap_or(f64::NAN)
            };
            let heading = measure.probes.first().map_or(plain(&measure.title), |&it| job.heading(&measure.title, it));
            columns.push(Column::new(heading, rows().map(value).collect()));
        }
        for label in &study.labels {
            columns.push(label_column(label, rows().map(|(cell, _)| cell)));
        }
        if !self.failed.is_empty() {
            let status = rows().map(|(cell, _)| if self.failed.contains(&cell) { "failed" } else { "ok" });
            columns.push(Column::of_texts(plain("status"), status));
        }
        let mut about = job.about().clone();
        about.run.insert("measures".into(), study.measures.iter().map(|measure| measure.title.as_str()).collect());
        let axes: Vec<&str> = study.labels.iter().filter(|it| it.is_axis).map(|it| it.title.as_str()).collect();
        about.run.extend((!axes.is_empty()).then(|| ("axes".into(), axes.into())));
        Table { columns, about }
    }

    pub(crate) fn write_state(&self, study: &Study, output: &mut dyn Write) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        output.write_all(STATE_FORMAT.as_bytes())?;
        study.saved.iter().try_for_each(|state| write!(output, ",{}", csv_field(&state.title)))?;
        for cell in 0..study.cells {
            write!(output, "\n{cell}")?;
            study.saved.iter().try_for_each(|state| write_number(&mut output, self.get(study, state.probe, cell)))?;
        }
        writeln!(output).and_then(|()| output.flush())
    }
}

fn plain(name: &str) -> Heading {
    Heading { name: name.into(), unit: String::new() }
}

/// With a row for each of these cells.
pub(crate) fn label_column(label: &Label, cells: impl Iterator<Item = u64>) -> Column {
    let (heading, entries) = (plain(&label.title), cells.map(|cell| label.of(cell)));
    let text = |entry| if let Entry::Text(text) = entry { Some(text) } else { None };
    let number = |entry| if let Entry::Number(number) = entry { Some(number) } else { None };
    match label.of(0) {
        Entry::Text(_) => Column::of_texts(heading, entries.map_while(text)),
        Entry::Number(_) => Column::new(heading, entries.map_while(number).collect()),
    }
}

fn write_number(output: &mut impl Write, number: Option<f64>) -> io::Result<()> {
    output.write_all(b",")?;
    number.map_or(Ok(()), |number| output.write_all(ryu::Buffer::new().format(number).as_bytes()))
}
