//! A run from an input file to output files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Options, Purpose};
use blastema_formats::table::Heading;
use serde::Serialize;

use crate::files::{Destination, cannot_write};
use crate::rows::{Format, RowWriter};
use crate::sharing::write_trace;
use crate::{DeviceRequest, Error, Event, Job, Listener, Summary};

#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub traces: Option<Output>,
    pub summary: Option<Output>,
    /// For the timelines of a run that is [traced](crate::Cluster::traced).
    pub timelines: Option<PathBuf>,
    pub measures: Option<Output>,
    /// For the final state, from which another experiment can start.
    pub state: Option<Output>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    Standard,
    /// It grows as `FILE.partial`, and keeps that name if the run fails.
    File(PathBuf),
}

impl Output {
    fn path(&self) -> Option<&Path> {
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
    let mut problems = Problems::default();
    let purpose = if outputs.traces.is_some() { Purpose::Traces } else { Purpose::Summary };
    let options = Options { keep_measures: outputs.measures.is_some(), keep_state: outputs.state.is_some(), ..options };
    let outputs = if device.cluster.ranks.leads() { outputs } else { &Outputs::default() };
    let mut targets = Targets::new(outputs, &mut problems);
    let timelines = outputs.timelines.as_ref().and_then(|path| problems.note(Destination::new(path)));
    let [measures, state] = [&outputs.measures, &outputs.state].map(|output| {
        let path = output.as_ref()?.path()?;
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("csv")) {
            problems.push(Problem::new(format!("`{}` can be written only as `.csv`", path.display())));
        }
        problems.note(Destination::new(path))
    });
    let Some(job) = problems.note(Job::load(input, options, purpose)) else { return Err(problems.into()) };
    targets.units = job.units();
    targets.check_distinct(job.inputs(), timelines.iter().chain(&measures).chain(&state), &mut problems);
    problems.or(())?;
    job.study().warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));

    let titles = || job.study().columns.iter().map(|column| column.title.clone()).collect();
    let summary =
        targets.fill(outputs.traces.is_some().then(titles), on_event, |listener| job.run(device, listener))?;
    if outputs.measures.is_some() {
        write_whole(measures.as_ref(), |output| summary.cell_values.write_measures(job.study(), output))?;
    }
    if outputs.state.is_some() {
        write_whole(state.as_ref(), |output| summary.cell_values.write_state(job.study(), output))?;
    }
    if let Some(destination) = timelines {
        let written = destination.create().and_then(|file| write_trace(&summary.timelines, file));
        written.and_then(|()| destination.finish()).map_err(|error| cannot_write(&destination.shown, &error))?;
    }
    Ok(summary)
}

/// To standard output if there is no destination.
fn write_whole(
    destination: Option<&Destination>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let Some(destination) = destination else { return write(&mut io::stdout().lock()).map_err(Error::Listener) };
    let written = destination.create().and_then(|mut file| write(&mut file)).and_then(|()| destination.finish());
    Ok(written.map_err(|error| cannot_write(&destination.shown, &error))?)
}

/// The outputs that every kind of run has, with their files checked.
pub(crate) struct Targets<'a> {
    outputs: &'a Outputs,
    traces: Option<Destination>,
    summary: Option<Destination>,
    format: Format,
    /// Of the time and then of each column, where they are known.
    pub units: Vec<String>,
}

impl<'a> Targets<'a> {
    pub fn new(outputs: &'a Outputs, problems: &mut Problems) -> Self {
        Self::in_format(outputs, None, problems)
    }

    /// Without a format, the traces have that of their file's extension.
    pub fn in_format(outputs: &'a Outputs, format: Option<Format>, problems: &mut Problems) -> Self {
        let traces = outputs.traces.as_ref().and_then(Output::path);
        let format = format.or_else(|| problems.note(Format::of(traces?)));
        let traces = traces.filter(|_| format.is_some()).and_then(|path| problems.note(Destination::new(path)));
        let summary = outputs.summary.as_ref().and_then(Output::path);
        let summary = summary.and_then(|path| problems.note(Destination::new(path)));
        Self { outputs, traces, summary, format: format.unwrap_or_default(), units: Vec::new() }
    }

    pub fn check_distinct(
        &'a self,
        inputs: &[PathBuf],
        others: impl IntoIterator<Item = &'a Destination>,
        problems: &mut Problems,
    ) {
        check_distinct(inputs, self.traces.iter().chain(&self.summary).chain(others), problems);
    }

    /// Writes the rows of a run under `titles`, if there are any, and then its summary.
    pub fn fill<S: Serialize>(
        &self,
        titles: Option<Vec<String>>,
        on_event: &mut dyn FnMut(Event),
        run: impl FnOnce(&mut dyn Listener) -> Result<S, Error>,
    ) -> Result<S, Error> {
        let mut units = self.units.iter().cloned();
        let heading = |name| Heading { name, unit: units.next().unwrap_or_default() };
        let headings = titles.map(|titles| std::iter::once("time".into()).chain(titles).map(heading).collect());
        let mut recorder =
            Recorder { destination: self.traces.as_ref(), format: self.format, headings, writer: None, on_event };
        let result = run(&mut recorder);
        let summary = recorder.finish(result).map_err(|error| match error {
            // A closed pipe is no longer harmless when it costs a file that was asked for.
            Error::Listener(_)
                if self.summary.is_some() || self.outputs.measures.is_some() || self.outputs.state.is_some() =>
            {
                Problem::new(error.to_string()).into()
            }
            error => error,
        })?;
        if let Some(destination) = &self.summary {
            let written = destination.create().and_then(|mut file| write_json(&summary, &mut file));
            written.and_then(|()| destination.finish()).map_err(|error| cannot_write(&destination.shown, &error))?;
        } else if self.outputs.summary.is_some() {
            write_json(&summary, &mut io::stdout()).map_err(Error::Listener)?;
        }
        Ok(summary)
    }
}

fn write_json(summary: &impl Serialize, output: &mut dyn Write) -> io::Result<()> {
    output.write_all((serde_json::to_string_pretty(summary)? + "\n").as_bytes())?;
    output.flush()
}

pub(crate) fn check_distinct<'a>(
    inputs: &[PathBuf],
    outputs: impl Iterator<Item = &'a Destination>,
    problems: &mut Problems,
) {
    let mut taken: Vec<_> = inputs.iter().filter_map(|path| Some((path.canonicalize().ok()?, "an input"))).collect();
    for output in outputs {
        if let Some((_, owner)) = taken.iter().find(|(path, _)| output.replaces().any(|own| own == path)) {
            problems.push(Problem::new(format!("writing `{}` would overwrite {owner}", output.shown.display())));
        }
        taken.extend(output.replaces().map(|path| (path.clone(), "another output")));
    }
}

/// Opens its file only when stepping starts, so that a refused run leaves an earlier one's files alone.
struct Recorder<'a> {
    /// Standard output if absent.
    destination: Option<&'a Destination>,
    format: Format,
    /// No traces if absent.
    headings: Option<Vec<Heading>>,
    writer: Option<RowWriter>,
    on_event: &'a mut dyn FnMut(Event),
}

impl Listener for Recorder<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.row(time, values))
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        (self.on_event)(event);
        if let (Event::Started { .. }, Some(headings)) = (event, &self.headings) {
            let output: Box<dyn Write> = match self.destination {
                Some(destination) => Box::new(destination.create()?),
                None => Box::new(io::stdout().lock()),
            };
            self.writer = Some(RowWriter::new(self.format, output, headings)?);
        }
        self.flush()
    }
}

impl Recorder<'_> {
    fn flush(&mut self) -> io::Result<()> {
        self.writer.as_mut().map_or(Ok(()), RowWriter::flush)
    }

    fn finish<S>(mut self, result: Result<S, Error>) -> Result<S, Error> {
        let flushed = self.flush().map_err(Error::Listener);
        let started = self.writer.take().is_some();
        let result = result.and_then(|summary| flushed.map(|()| summary));
        let Some(destination) = self.destination else { return result };
        let mut problems =
            match result.and_then(|summary| destination.finish().map(|()| summary).map_err(Error::Listener)) {
                Ok(summary) => return Ok(summary),
                Err(Error::Failed(problems)) => problems,
                Err(Error::Listener(error)) => cannot_write(&destination.shown, &error).into(),
                Err(stopped @ Error::Stopped(_)) => return Err(stopped),
            };
        if let (true, Some(partial), Some(last)) = (started, &destination.partial, problems.0.last_mut()) {
            let kept = format!("the rows so far are in `{}`", partial.display());
            last.help = Some(last.help.take().map_or(kept.clone(), |help| format!("{help}; {kept}")));
        }
        Err(problems.into())
    }
}
