//! Runs of SED-ML files and COMBINE archives: every task that an output needs, then a CSV file for each output.

mod reports;
mod tasks;

use std::io::{self, Write};
use std::path::Path;

use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::Options;
use blastema_formats::sedml::{self, Description};
use serde::Serialize;

use crate::files::{Destination, cannot_write};
use crate::outputs::Targets;
use crate::{DeviceRequest, Error, Event, Output, Outputs, Summary};
use tasks::Runner;

/// The simulations of a SED-ML file or an archive, with their models loaded.
pub struct Simulations {
    description: Description,
    options: Options,
}

/// What `--summary` writes.
#[derive(Debug, Serialize)]
pub struct SimulationsSummary {
    /// The version of this layout.
    pub format: u32,
    /// In the order in which they ran.
    pub runs: Vec<Summary>,
}

impl Simulations {
    /// `None` if the file is not SED-ML or an archive that holds some. `options` may set values in every model, and
    /// override every algorithm.
    pub fn load(path: &Path, mut options: Options) -> Result<Option<Self>, Problems> {
        let Some(mut description) = sedml::load(path)? else { return Ok(None) };
        let record = &options.record;
        if options.length.is_some() || record.interval.is_some() || !record.variables.is_empty() {
            let problem = Problem::new("SED-ML states its own length, rows and columns");
            return Err(problem.help("leave out --length, --every, --granularity and --record").into());
        }
        let set = std::mem::take(&mut options.set);
        for model in &mut description.models {
            *model = tasks::with_values(std::mem::take(model), set.clone())?;
        }
        Ok(Some(Self { description, options }))
    }

    /// What was tolerated in the files.
    pub fn warnings(&self) -> &Problems {
        &self.description.warnings
    }

    /// Compiles each simulation once, and lists the tasks and outputs.
    pub fn inspect(&self) -> Result<String, Problems> {
        let (mut text, mut problems) = (String::new(), Problems::default());
        for task in &self.description.tasks {
            problems.note(tasks::compile(&self.description, task, &self.options));
            text += &format!("task    {}: {} simulation(s)\n", task.id, task.runs);
        }
        for output in &self.description.outputs {
            let titles: Vec<&str> = output.columns.iter().map(|(title, _)| title.as_str()).collect();
            let kind = if output.is_report { "report" } else { "plot" };
            text += &format!("{kind:<8}{}: {}\n", output.name, titles.join(", "));
        }
        problems.or(text)
    }

    /// The traces are a folder for all outputs; or a CSV file, or standard output, for the only report.
    pub fn run_to_files(
        &self,
        device: DeviceRequest,
        outputs: &Outputs,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<SimulationsSummary, Error> {
        outputs.refuse_extras("SED-ML")?;
        if device.checkpoints.is_some() {
            return Err(Problem::new("checkpoints are not supported for SED-ML").into());
        }
        let outputs = if device.cluster.ranks.leads() { outputs } else { &Outputs::default() };
        let tables = outputs.traces.as_ref().map(|traces| self.destinations(traces)).transpose()?.unwrap_or_default();
        let (only_summary, mut problems) = (Outputs { traces: None, ..outputs.clone() }, Problems::default());
        let targets = Targets::new(&only_summary, &mut problems);
        targets.check_distinct(
            &self.description.files,
            &device,
            tables.iter().flat_map(|(_, file)| file),
            &mut problems,
        );
        problems.or(())?;
        self.warnings().0.iter().for_each(|warning| on_event(Event::Warning(warning)));

        targets.fill(None, on_event, |listener| {
            let mut runner = Runner::new(&self.description, &self.options, device, listener);
            let results = runner.run_all()?;
            for (output, destination) in &tables {
                let write = |sink: Box<dyn Write>| reports::write(output, &results, sink);
                match destination {
                    Some(file) => file.write_whole(|sink| write(Box::new(sink)))?,
                    None => write(Box::new(io::stdout().lock())).map_err(Error::Listener)?,
                }
            }
            Ok(SimulationsSummary { format: Summary::FORMAT, runs: runner.summaries })
        })
    }

    /// `None` stands for standard output.
    fn destinations(&self, traces: &Output) -> Result<Vec<(&sedml::Output, Option<Destination>)>, Problem> {
        let all = &self.description.outputs;
        let is_csv = |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let file = match traces {
            Output::File(folder) if !is_csv(folder) && (folder.is_dir() || !folder.exists()) => {
                std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
                let file = |output: &sedml::Output| Destination::new(&folder.join(format!("{}.csv", output.name)));
                return all.iter().map(|output| Ok((output, Some(file(output)?)))).collect();
            }
            Output::File(path) => Some(Destination::new(path)?),
            Output::Standard => None,
        };
        match all.iter().filter(|output| output.is_report || all.len() == 1).collect::<Vec<_>>()[..] {
            [only] => Ok(vec![(only, file)]),
            _ => Err(Problem::new(format!("there are {} outputs, which need a file each", all.len()))
                .help("name a folder for them, as in `-o results`")),
        }
    }
}
