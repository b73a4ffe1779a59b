//! A run from an input file to output files.

mod targets;

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Content, Options, Purpose, Recording};
use blastema_model::Method;
use blastema_results::Format;

use crate::fields::FieldOutput;
use crate::files::Destination;
use crate::job::Files;
use crate::pictures::Report;
use crate::previews::Previews;
use crate::recorder::{Selection, Tap};
use crate::rows::TableOutput;
use crate::sharing::write_trace;
use crate::{DeviceRequest, Error, Event, Job, Summary};
pub(crate) use targets::Targets;
use targets::write_whole;

/// Where a run writes.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// For the main record: the one without a file, or else the first. The others go to their own files.
    pub traces: Option<Output>,
    /// Whether `traces` gives way to a file that the main record names.
    pub traces_by_default: bool,
    /// For the summary, as JSON.
    pub summary: Option<Output>,
    /// For the timelines of a run that is [traced](crate::Cluster::traced).
    pub timelines: Option<PathBuf>,
    /// For the table of measures.
    pub measures: Option<Output>,
    /// For the final state, from which another experiment can start.
    pub state: Option<Output>,
    /// For a page of HTML about the run.
    pub report: Option<PathBuf>,
}

/// The place of one output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Standard output.
    Standard,
    /// It grows as `FILE.partial`, and keeps that name if the run fails.
    File(PathBuf),
}

impl Outputs {
    /// For a kind of run that has only traces and a summary.
    pub fn refuse_extras(&self, kind: &str) -> Result<(), Problem> {
        if self.measures.is_some() || self.state.is_some() || self.report.is_some() || self.timelines.is_some() {
            return Err(Problem::new(format!(
                "measures, saved states, reports and traces of ranks are not supported in {kind}"
            )));
        }
        Ok(())
    }
}

impl Output {
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Standard => None,
            Self::File(path) => Some(path),
        }
    }
}

/// Loads, checks that the outputs can be written, and runs.
pub fn run_to_files(
    input: &Path,
    options: Options,
    device: DeviceRequest,
    outputs: &Outputs,
    on_event: &mut dyn FnMut(Event),
) -> Result<Summary, Error> {
    let (mut problems, leads) = (Problems::default(), device.cluster.ranks.leads());
    let purpose = if outputs.traces.is_some() { Purpose::Traces } else { Purpose::Summary };
    let options = Options { keep_measures: outputs.measures.is_some(), keep_state: outputs.state.is_some(), ..options };
    let files = Files::Written {
        main: outputs.traces.as_ref().filter(|_| !outputs.traces_by_default),
        for_report: outputs.report.is_some(),
    };
    let main_format = outputs.traces.as_ref().and_then(Output::path).and_then(|path| Format::of(path).ok());
    let outputs = if leads { outputs } else { &Outputs::default() };
    let targets = Targets::new(outputs, &mut problems);
    let [timelines, report] =
        [&outputs.timelines, &outputs.report].map(|path| problems.note(Destination::new(path.as_ref()?)));
    let measures = outputs.measures.as_ref().and_then(|output| problems.note(TableOutput::new(output)));
    let state = outputs.state.as_ref().and_then(Output::path).and_then(|path| {
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("csv")) {
            problems.push(Problem::new(format!("`{}` can be written only as `.csv`", path.display())));
        }
        problems.note(Destination::new(path))
    });
    let Some(job) = problems.note(Job::load_for(input, options, purpose, files)) else { return Err(problems.into()) };
    if measures.is_some() || report.is_some() {
        // By the end of the run, the inputs may have been edited for the next one.
        let about = job.about();
        measures.iter().for_each(|output| _ = problems.note(output.check_sidecar(about)));
    }

    let recordings = &job.study().recordings;
    let mut own_output = |recording: &Recording| {
        let file = recording.file.as_ref().filter(|_| leads)?;
        problems.note(TableOutput::new(&Output::File(file.value.clone())).map_err(|it| file.origin.blame(it)))
    };
    let own_outputs: Vec<Option<TableOutput>> = recordings.iter().map(&mut own_output).collect();
    let (mut taps, mut fields) = (Vec::new(), Vec::new());
    for (recording, own) in recordings.iter().zip(&own_outputs) {
        let output = if recording.file.is_some() { own } else { &targets.traces }.as_ref();
        match (&recording.content, output) {
            (&Content::Fields { fields: ref variables, first, stride }, output) => {
                let format = recording.file.as_ref().map_or(main_format, |file| Format::of(&file.value).ok());
                let (format, layout) = (format.unwrap_or(Format::Zarr), job.layout(recording));
                fields.push(FieldOutput { output, format, layout, variables, first, stride });
            }
            (Content::Columns { .. }, Some(output)) => {
                taps.push(Tap { output, layout: job.layout(recording), selection: job.selection(recording) });
            }
            (Content::Columns { .. }, None) => {}
        }
    }
    let folders: Vec<_> = fields.iter().filter_map(|field| Some((field.output?, &field.layout))).collect();
    for (output, layout) in taps.iter().map(|tap| (tap.output, &tap.layout)).chain(folders.iter().copied()) {
        problems.note(output.check_room(layout));
    }
    let tables = own_outputs.iter().flatten().chain(&measures).filter_map(|table| table.destination.as_ref());
    targets.check_distinct(job.inputs(), &device, tables.chain(&timelines).chain(&state).chain(&report), &mut problems);
    problems.or(())?;
    let mut warnings = Problems::default();
    let mut on_event = |event: Event| {
        if let Event::Warning(warning) = event {
            warnings.push(warning.clone());
        }
        on_event(event);
    };
    job.study().warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));

    let mut previews = if report.is_some() { Previews::of(&job) } else { Previews::default() };
    let summary = targets.record(&taps, &folders, &mut on_event, |listener| {
        job.run_with_fields(device, &fields, &mut previews.beside(listener))
    })?;
    let needs_table = measures.is_some() || report.is_some() && !job.study().measures.is_empty();
    let mut table = needs_table.then(|| summary.cell_values.table(&job));
    if let Some((output, table)) = measures.zip(table.as_mut()) {
        // CSV repeats a population's table as it was written.
        table.columns.iter_mut().filter(|_| output.format != Format::Csv).for_each(|it| it.read_texts_as_numbers());
        output.write_table(table)?;
    }
    if outputs.state.is_some() {
        write_whole(state.as_ref(), |output| summary.cell_values.write_state(job.study(), output))?;
    }
    timelines.map_or(Ok(()), |destination| destination.write_whole(|file| write_trace(&summary.timelines, file)))?;
    targets.write_summary(&summary)?;
    if let Some(destination) = report {
        let traces = &previews.with_fields(folders.iter().filter_map(|(output, _)| output.destination.as_ref()))?;
        table.iter_mut().flat_map(|table| &mut table.columns).for_each(|it| it.read_texts_as_numbers());
        let (summary, warnings, measures) = (&summary, &warnings, table.as_ref());
        destination.write_whole(|mut file| {
            Report { input, job: &job, summary, warnings, traces, measures }.write(&mut file)
        })?;
    }
    Ok(summary)
}

impl Job {
    /// Where among the rows of a run an output's own are. Whole fields have none.
    pub(crate) fn selection(&self, recording: &Recording) -> Selection {
        let timing = &self.study.timing;
        match recording.content.clone() {
            Content::Columns { columns, first, stride } => {
                Selection { columns, first, stride, end: timing.length.filter(|_| timing.method == Method::Adaptive) }
            }
            Content::Fields { .. } => Selection { columns: 0..0, first: u64::MAX, stride: 1, end: None },
        }
    }
}
