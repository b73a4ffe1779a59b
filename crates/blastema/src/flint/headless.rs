//! `-headless MODEL OUT.isd`: the model as it is, with Flint's columns.

use std::io::Write;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Instant;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::{Experiment, Given, Interval, Purpose};
use blastema_formats::table::read_text;
use blastema_formats::{Catalogue, Loaded};
use blastema_model::{Method, Settings};
use rustc_hash::FxHashSet;

use super::columns::{FlintColumn, Wanted, columns};
use crate::files::{Destination, Taken, file_name};
use crate::outputs::Targets;
use crate::rows::Format;
use crate::{DeviceRequest, Error, Event, Job, Output, Outputs, Summary};

/// A run as Flint's `-headless` makes it.
pub struct Headless {
    /// The model's file.
    pub model: PathBuf,
    /// ISD, whatever its name.
    pub output: PathBuf,
    /// The steps between rows.
    pub granularity: Option<NonZeroU64>,
    /// A file that lists the columns.
    pub columns: Option<PathBuf>,
    /// A file for the error, which is left empty if there is none.
    pub errors: Option<PathBuf>,
}

impl Headless {
    /// Runs the model, and writes its rows and any error.
    pub fn run(&self, device: DeviceRequest, on_event: &mut dyn FnMut(Event)) -> Result<Summary, Error> {
        let (began, loaded) = (Instant::now(), blastema_formats::load(&self.model));
        let errors = self.errors.as_ref().filter(|_| device.cluster.ranks.leads());
        let errors = errors.map(|path| self.error_file(path, loaded.as_ref().ok())).transpose()?;
        let result = loaded.map_err(Error::from).and_then(|loaded| self.simulate(loaded, began, device, on_event));
        let message = result.as_ref().err().map_or(String::new(), |error| format!("{error}\n"));
        let noted = errors.map_or(Ok(()), |errors| errors.write_whole(|mut file| file.write_all(message.as_bytes())));
        result.and_then(|summary| Ok(noted.map(|()| summary)?))
    }

    fn error_file(&self, path: &Path, loaded: Option<&Loaded>) -> Result<Destination, Problem> {
        let mut inputs: Vec<PathBuf> = [&self.model].into_iter().chain(&self.columns).cloned().collect();
        match loaded {
            Some(loaded) => inputs.extend_from_slice(&loaded.files),
            None => inputs.extend(mentions(&self.model, &file_name(path)).then(|| path.to_owned())),
        }
        let (mut taken, errors) = (Taken::by_inputs(&inputs), Destination::new(path)?);
        // What is wrong with the output belongs in this file.
        _ = Destination::new(&self.output).and_then(|output| taken.add(&output));
        taken.add(&errors).map(|()| errors)
    }

    fn simulate(
        &self,
        mut loaded: Loaded,
        began: Instant,
        device: DeviceRequest,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<Summary, Error> {
        let catalogue = Catalogue::read(&self.model)?;
        let fixed = |length| Settings { method: Some(Method::Rk4), step: Some(0.01), length: Some(length), seed: None };
        match catalogue {
            Catalogue::Cellml => loaded.model.settings = fixed(2000.0),
            Catalogue::Sbml => loaded.model.settings = fixed(100.0),
            Catalogue::Phml(_) => {}
        }
        let chosen = self.choose(columns(&loaded.model, &catalogue), &mut loaded.warnings)?;
        loaded.warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));

        let mut experiment = Experiment::default();
        let record = &mut experiment.options.record;
        record.variables = chosen.iter().map(|column| Given::option("column", column.name.clone())).collect();
        record.interval = self.granularity.map(Interval::Steps);
        let study = experiment.apply(loaded.model, Purpose::Traces, blastema_device::host_free_bytes())?;
        loaded.files.extend(self.columns.clone());
        let job = Job::of_study(study, Purpose::Traces)?.loaded_from(loaded.files, String::new(), began);

        let mut problems = Problems::default();
        let traces = device.cluster.ranks.leads().then(|| Output::File(self.output.clone()));
        let outputs = Outputs { traces, ..Outputs::default() };
        let mut targets = Targets::in_format(&outputs, Some(Format::Isd), &mut problems);
        targets.units = job.units();
        targets.check_distinct(job.inputs(), &device, [], &mut problems);
        problems.or(())?;
        let titles = chosen.into_iter().map(|column| column.title).collect();
        targets.fill(Some(titles), on_event, |listener| job.run(device, listener))
    }

    fn choose(&self, mut columns: Vec<FlintColumn>, warnings: &mut Problems) -> Result<Vec<FlintColumn>, Problem> {
        let none = |path, message: &str| Problem::new(message).at(Location::whole_file(path));
        let Some(path) = &self.columns else {
            columns.retain(|column| column.is_default);
            return if columns.is_empty() {
                Err(none(&self.model, "nothing in the model changes"))
            } else {
                Ok(columns)
            };
        };
        let text = read_text(path)?;
        let lines: Vec<(u32, &str)> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
        let (chosen, unknown) = Wanted::new(lines.iter().map(|(_, name)| *name)).choose(&columns);
        for (line, name) in unknown.into_iter().map(|place| lines[place]) {
            let problem = Problem::new(format!("ignored: the model has no column `{name}`"));
            warnings.push(problem.at(Location { file: path.as_path().into(), line }));
        }
        if chosen.is_empty() { Err(none(path, "no line names a column of the model")) } else { Ok(chosen) }
    }
}

/// A model that does not load cannot list the files that it draws on, but it and its imports name them in quotes.
fn mentions(model: &Path, name: &str) -> bool {
    let (mut waiting, mut seen) = (vec![model.to_owned()], FxHashSet::default());
    while let Some(file) = waiting.pop() {
        let is_new = file.is_file() && file.canonicalize().is_ok_and(|file| seen.insert(file));
        let text = is_new.then(|| read_text(&file).ok()).flatten().unwrap_or_default();
        let pieces = text.split(['"', '\'']);
        for (before, quoted) in pieces.clone().zip(pieces.skip(1)) {
            if quoted.rsplit(['/', '\\']).next() == Some(name) {
                return true;
            }
            let attribute = before.trim_end_matches(|c: char| c == '=' || c.is_whitespace());
            if attribute.ends_with("ref") || attribute.ends_with("source") {
                waiting.push(file.with_file_name(quoted));
            }
        }
    }
    false
}
