//! The outputs that every kind of run has: checked before it, filled during it, and named after it.

use std::io::{self, Write};
use std::path::PathBuf;

use blastema_diagnostics::{Problem, Problems};
use blastema_results::{About, Format, Heading, Layout};
use serde::Serialize;

use super::{Output, Outputs};
use crate::files::{Destination, Taken, output_error};
use crate::recorder::{Recorder, Selection, Tap};
use crate::rows::TableOutput;
use crate::{DeviceRequest, Error, Event, Listener};

/// To standard output if there is no destination.
pub fn write_whole(
    destination: Option<&Destination>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let Some(destination) = destination else { return write(&mut io::stdout().lock()).map_err(Error::Listener) };
    Ok(destination.write_whole(|mut file| write(&mut file))?)
}

/// The traces and the summary, with their files checked.
pub(crate) struct Targets<'a> {
    outputs: &'a Outputs,
    pub(super) traces: Option<TableOutput>,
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
    pub(super) fn record<S>(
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

    pub(super) fn write_summary(&self, summary: &impl Serialize) -> Result<(), Error> {
        if self.outputs.summary.is_none() {
            return Ok(());
        }
        write_whole(self.summary.as_ref(), |output| {
            output.write_all((serde_json::to_string_pretty(summary)? + "\n").as_bytes()).and_then(|()| output.flush())
        })
    }
}
