//! A run from an input file to output files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Content, Options, Purpose, Recording};
use blastema_model::Method;
use blastema_results::{About, Format, Heading, Layout};
use serde::Serialize;

use crate::fields::FieldOutput;
use crate::files::{Destination, Taken, output_error};
use crate::job::Files;
use crate::pictures::Report;
use crate::previews::Previews;
use crate::recorder::{Recorder, Selection, Tap};
use crate::rows::TableOutput;
use crate::sharing::write_trace;
use crate::{DeviceRequest, Error, Event, Job, Listener, Summary};

#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// For the main record: the one without a file, or else the first. The others go to their own files.
    pub traces: Option<Output>,
    /// Whether `traces` gives way to a file that the main record names.
    pub traces_by_default: bool,
    pub summary: Option<Output>,
    /// For the timelines of a run that is [traced](crate::Cluster::traced).
    pub timelines: Option<PathBuf>,
    pub measures: Option<Output>,
    /// For the final state, from which another experiment can start.
    pub state: Option<Output>,
    /// For a page of HTML about the run.
    pub report: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    Standard,
    /// It grows as `FILE.partial`, and keeps that name if the run fails.
    File(PathBuf),
}

impl Outputs {
    /// For a kind of run that has only traces and a summary.
    pub fn refuse_extras(&self, kind: &str) -> Result<(), Problem> {
        if self.measures.is_some() || self.state.is_some() || self.report.is_some() {
            return Err(Problem::new(format!("measures, saved states and reports are not supported in {kind}")));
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

/// To standard output if there is no destination.
fn write_whole(
    destination: Option<&Destination>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let Some(destination) = destination else { return write(&mut io::stdout().lock()).map_err(Error::Listener) };
    Ok(destination.write_whole(|mut file| write(&mut file))?)
}

/// The outputs that every kind of run has, with their files checked.
pub(crate) struct Targets<'a> {
    outputs: &'a Outputs,
    traces: Option<TableOutput>,
    summary: Option<Destination>,
    /// Of the time and then of each column, where they are known.
    pub units: Vec<String>,
}

impl<'a> Targets<'a> {
    pub fn new(outputs: &'a Outputs, problems: &mut Problems) -> Self {
        Self::in_format(outputs, None, problems)
    }

    /// Without a format, the traces have that of their file's extension.
    pub fn in_format(outputs: &'a Outputs, format: Option<Format>, problems: &mut Problems) -> Self {
        let traces = outputs.traces.as_ref().and_then(|output| {
            problems.note(format.map_or_else(|| TableOutput::new(output), |it| TableOutput::in_format(output, it)))
        });
        let summary = outputs.summary.as_ref().and_then(Output::path);
        let summary = summary.and_then(|path| problems.note(Destination::new(path)));
        Self { outputs, traces, summary, units: Vec::new() }
    }

    pub fn check_distinct(
        &'a self,
        inputs: &[PathBuf],
        device: &DeviceRequest,
        others: impl IntoIterator<Item = &'a Destination>,
        problems: &mut Problems,
    ) -> Taken {
        let checkpoints = device.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.as_path());
        let mut taken = Taken::by_inputs(inputs).with_checkpoints(checkpoints);
        let traces = self.traces.iter().flat_map(|traces| &traces.destination);
        problems.0.extend(traces.chain(&self.summary).chain(others).filter_map(|output| taken.add(output).err()));
        taken
    }

    /// Writes the rows of a run under `titles`, if there are any, and then its summary.
    pub fn fill<S: Serialize>(
        &self,
        titles: Option<Vec<String>>,
        on_event: &mut dyn FnMut(Event),
        run: impl FnOnce(&mut dyn Listener) -> Result<S, Error>,
    ) -> Result<S, Error> {
        let mut taps = Vec::new();
        if let Some((output, titles)) = self.traces.as_ref().zip(titles) {
            let selection = Selection { columns: 0..titles.len(), first: 0, stride: 1, end: None };
            let mut units = self.units.iter().cloned();
            let heading = |name| Heading { name, unit: units.next().unwrap_or_default() };
            let headings = std::iter::once("time".into()).chain(titles).map(heading).collect();
            let layout = Layout::of_columns(headings, About::default());
            output.check_room(&layout)?;
            taps.push(Tap { output, layout, selection });
        }
        let summary = self.record(&taps, &[], on_event, run)?;
        self.write_summary(&summary).map(|()| summary)
    }

    /// Runs, and then gives the outputs their names. The run itself fills the `folders`.
    fn record<S>(
        &self,
        taps: &[Tap],
        folders: &[(&TableOutput, &Layout)],
        on_event: &mut dyn FnMut(Event),
        run: impl FnOnce(&mut dyn Listener) -> Result<S, Error>,
    ) -> Result<S, Error> {
        let mut recorder = Recorder::new(taps, on_event);
        let result = run(&mut recorder);
        let (has_started, closed) = (recorder.has_started(), recorder.close());
        let all = || taps.iter().map(|tap| (tap.output, &tap.layout)).chain(folders.iter().copied());
        let result = result.and_then(|summary| {
            closed?;
            all().try_for_each(|(output, layout)| output.finish(&layout.headings(), &layout.about)).map(|()| summary)
        });

        let files = || all().filter_map(|(output, _)| output.destination.as_ref());
        let Outputs { summary, measures, state, report, .. } = self.outputs;
        let mut problems =
            match result.map_err(|error| if let Error::Listener(it) = error { output_error(it) } else { error }) {
                Err(Error::Failed(problems)) => problems,
                // A closed pipe is no longer harmless when it costs a file that was asked for.
                Err(error @ Error::Listener(_))
                    if files().count() > 0
                        || summary.iter().any(|it| it.path().is_some())
                        || measures.is_some()
                        || state.is_some()
                        || report.is_some() =>
                {
                    Problem::new(error.to_string()).into()
                }
                result => return result,
            };
        let kept = files().filter_map(|file| file.partial.as_ref()).filter(|partial| has_started && partial.exists());
        let kept: Vec<String> = kept.map(|partial| format!("`{}`", partial.display())).collect();
        if let Some(last) = problems.0.last_mut().filter(|_| !kept.is_empty()) {
            let kept = format!("the rows so far are in {}", kept.join(" and "));
            last.help = Some(last.help.take().map_or(kept.clone(), |help| format!("{help}; {kept}")));
        }
        Err(problems.into())
    }

    fn write_summary(&self, summary: &impl Serialize) -> Result<(), Error> {
        if self.outputs.summary.is_none() {
            return Ok(());
        }
        write_whole(self.summary.as_ref(), |output| {
            output.write_all((serde_json::to_string_pretty(summary)? + "\n").as_bytes()).and_then(|()| output.flush())
        })
    }
}
