//! `-headless MODEL OUT.isd`: the model as it is, with Flint's columns.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Instant;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::{Experiment, Given, Interval, Purpose};
use blastema_formats::Catalogue;
use blastema_model::{Method, Settings};

use super::columns::{FlintColumn, Wanted, columns};
use crate::outputs::Targets;
use crate::rows::Format;
use crate::{DeviceRequest, Error, Event, Job, Output, Outputs, Summary};

pub struct Headless {
    pub model: PathBuf,
    /// ISD, whatever its name.
    pub output: PathBuf,
    pub granularity: Option<NonZeroU64>,
    /// A file that lists the columns.
    pub columns: Option<PathBuf>,
}

impl Headless {
    pub fn run(&self, device: DeviceRequest, on_event: &mut dyn FnMut(Event)) -> Result<Summary, Error> {
        let began = Instant::now();
        let mut loaded = blastema_formats::load(&self.model)?;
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
        targets.check_distinct(job.inputs(), [], &mut problems);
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
        let text = blastema_formats::table::read_text(path)?;
        let lines: Vec<(u32, &str)> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
        let (chosen, unknown) = Wanted::new(lines.iter().map(|(_, name)| *name)).choose(&columns);
        for (line, name) in unknown.into_iter().map(|place| lines[place]) {
            let problem = Problem::new(format!("ignored: the model has no column `{name}`"));
            warnings.push(problem.at(Location { file: path.as_path().into(), line }));
        }
        if chosen.is_empty() { Err(none(path, "no line names a column of the model")) } else { Ok(chosen) }
    }
}
