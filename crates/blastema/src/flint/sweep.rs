//! A sweep's task as one population, with a cell for each job.

use std::io;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Instant;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::{Experiment, Layout, Origin, RowValues};
use blastema_formats::Catalogue;
use blastema_formats::sweep::{self, Address, Task};
use blastema_formats::table::Heading;
use blastema_kernel::random::philox_on_host;
use blastema_model::{Clock, Expr, Model, NameIndex};

use super::columns::{FlintColumn, Wanted, columns};
use super::comparison::Comparison;
use super::jobs::{Results, check_folders, job_folder};
use super::spool::Spool;
use crate::files::cannot_write;
use crate::outputs::Targets;
use crate::rows::TableOutput;
use crate::{
    Amount, DeviceRequest, Equation, Error, Event, Formula, Given, Interval, Job, Listener, Method, Options, Outputs,
    Purpose, Record, Summary,
};

/// A parameter sweep in the files of Flint.
pub struct Sweep {
    /// The parameters and their targets.
    pub phsp: PathBuf,
    /// The tasks.
    pub sedml: PathBuf,
    /// Only this task, from 1.
    pub task: Option<usize>,
    /// Where to write a folder for each job.
    pub folder: Option<PathBuf>,
    /// They override the files.
    pub options: Options,
}

/// What came of one task.
pub struct SweepOutcome {
    /// From 1.
    pub task: usize,
    /// Of all its jobs together.
    pub summary: Summary,
    /// If there is target data.
    pub best: Option<BestJob>,
}

/// The job that comes nearest to the target data.
pub struct BestJob {
    /// From 1.
    pub number: usize,
    /// Of its differences from the target data.
    pub sum_of_squares: f64,
    /// With their names.
    pub parameters: Vec<(String, f64)>,
}

impl Sweep {
    /// Runs the tasks one after another.
    pub fn run(
        &self,
        device: &DeviceRequest,
        outputs: &Outputs,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<Vec<SweepOutcome>, Error> {
        let mut draws = 0;
        let mut draw = || {
            draws += 1;
            // No counter of a model's own draws ends in this word.
            let [high, low, ..] = philox_on_host([draws, 0, 0, u32::MAX], self.options.seed.unwrap_or(0));
            ((u64::from(high) << 20 | u64::from(low) >> 12) as f64 + 0.5) * f64::EPSILON
        };
        let (mut tasks, warnings) = sweep::read(&self.phsp, &self.sedml, &mut draw)?;
        warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));
        let numbers: Vec<String> = tasks.iter().map(|task| task.number.to_string()).collect();
        let inputs: Vec<_> =
            tasks.iter().flat_map(|task| task.course.data.iter().chain([&task.model])).cloned().collect();
        tasks.retain(|task| self.task.is_none_or(|wanted| wanted == task.number));
        if tasks.is_empty() {
            return Err(Problem::new(format!("--task: the sweep's tasks are {}", numbers.join(", "))).into());
        }
        if tasks.len() > 1 && (outputs.traces.is_some() || outputs.summary.is_some() || device.checkpoints.is_some()) {
            let message = format!("the sweep has {} tasks, but a table, summary or checkpoint holds one", tasks.len());
            return Err(Problem::new(message)
                .help("choose one with --task, or write them all with --jobs alone")
                .into());
        }
        tasks.iter().map(|task| self.run_task(task, &inputs, device.clone(), outputs, on_event)).collect()
    }

    fn run_task(
        &self,
        task: &Task,
        all_inputs: &[PathBuf],
        device: DeviceRequest,
        outputs: &Outputs,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<SweepOutcome, Error> {
        let wants_rows = outputs.traces.is_some() || self.folder.is_some();
        let Prepared { job, headings, mut comparison } = self.prepare(task, wants_rows)?;
        let leads = device.cluster.ranks.leads();
        let mut problems = Problems::default();
        let summary_only = Outputs { summary: outputs.summary.clone().filter(|_| leads), ..Outputs::default() };
        let targets = Targets::new(&summary_only, &mut problems);
        let table =
            outputs.traces.as_ref().filter(|_| leads).and_then(|output| problems.note(TableOutput::new(output)));
        let inputs = [job.inputs(), all_inputs].concat();
        let taken =
            targets.check_distinct(&inputs, &device, table.iter().flat_map(|table| &table.destination), &mut problems);
        let folder = self.folder.as_ref().filter(|_| leads).map(|folder| folder.join(task.number.to_string()));
        if let Some(folder) = folder.as_ref().filter(|_| problems.is_empty()) {
            check_folders(folder, task.jobs, &taken)?;
            std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
        }
        problems.or(())?;
        job.study().warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));
        if let Some(left) = folder.as_ref().map(|folder| job_folder(folder, task.jobs)).filter(|next| next.exists()) {
            let message = format!("`{}` and any later jobs are left from an earlier, larger sweep", left.display());
            on_event(Event::Warning(&Problem::new(message)));
        }

        let width = job.study().columns.len() / task.jobs;
        let (mut spool, mut best) = (Spool::new(task.jobs, width), None);
        let summary = targets.fill(None, on_event, |listener| {
            let summary = job.run(device, &mut Collector { spool: &mut spool, listener })?;
            let mut sums = Vec::new();
            if let Some(comparison) = comparison.as_mut().filter(|_| leads) {
                if let Some(warning) = comparison.confine(&spool.times)? {
                    listener.event(Event::Warning(&warning)).map_err(Error::Listener)?;
                }
                let first = width - comparison.columns.len();
                for job in 0..task.jobs {
                    let values = spool.job(job).map_err(Error::Listener)?;
                    sums.push(
                        comparison.sum_of_squares(&spool.times, |row, column| values[row * width + first + column]),
                    );
                }
            }
            let results = Results { task, headings: &headings, spool: &spool, width, sums };
            table.iter().try_for_each(|table| results.write_table(table))?;
            folder.iter().try_for_each(|folder| (0..task.jobs).try_for_each(|job| results.write_job(folder, job)))?;
            best = results.best();
            Ok(summary)
        })?;
        Ok(SweepOutcome { task: task.number, summary, best })
    }

    fn prepare(&self, task: &Task, wants_rows: bool) -> Result<Prepared, Problems> {
        let began = Instant::now();
        let mut loaded = blastema_formats::load(&task.model)?;
        let catalogue = Catalogue::read(&task.model)?;
        let (known, warnings) = (columns(&loaded.model, &catalogue), &mut loaded.warnings);
        let comparison = task.course.data.as_ref().map(|path| Comparison::read(path, &known, warnings)).transpose()?;
        let shown = if self.options.record.variables.is_empty() { choose(task, known, warnings)? } else { Vec::new() };

        let mut own = options(task);
        own.set = equations(task, &loaded.model, &catalogue, warnings);
        own.record.variables = shown.iter().map(|column| Given::option("column", column.name.clone())).collect();
        let mut options = own.overridden_by(self.options.clone());
        let compared = comparison.iter().flat_map(|comparison| &comparison.columns);
        options.record.variables.extend(compared.clone().map(|(name, _)| Given::option("target data", name.clone())));
        let rows = task.parameters.iter().map(|it| RowValues { name: it.name.clone(), values: it.values.clone() });
        let experiment = Experiment {
            layout: Layout::Population(Box::new(Given::option("the number of jobs", task.jobs as u64).into())),
            rows: rows.collect(),
            options,
            ..Experiment::default()
        };
        let purpose = if wants_rows || comparison.is_some() { Purpose::Traces } else { Purpose::Summary };
        let mut study = experiment.apply(loaded.model, purpose, blastema_device::host_free_bytes())?;
        study.warnings.0.splice(0..0, loaded.warnings.0);
        // The first row is the first whose time, as rounding has left it, has reached the start.
        if let (Clock::Accumulated, Some(step)) = (study.model.clock, study.timing.step)
            && task.course.start > 0.0
            && study.timing.method != Method::Adaptive
        {
            let first_row = blastema_engine::step_count(Clock::Accumulated, task.course.start, step);
            study.timing.first_row = first_row.unwrap_or(study.timing.first_row);
        }

        loaded.files.extend([&self.phsp, &self.sedml].into_iter().chain(&task.course.data).cloned());
        let overrides = format!("{} task {}", crate::job::overrides(&self.options), task.number);
        let job = Job::of_study(study, purpose)?.loaded_from(loaded.files, overrides, began);
        let units = job.units();
        let mut headings = vec![Heading { name: "time".into(), unit: units[0].clone() }];
        let first_job = job.study().columns.iter().zip(&units[1..]).step_by(task.jobs);
        for (place, (column, unit)) in first_job.enumerate() {
            let own = || column.title.strip_suffix("#0").unwrap_or(&column.title).to_owned();
            let name = shown.get(place).map_or_else(own, |column| column.title.clone() + &column.element);
            headings.push(Heading { name, unit: unit.clone() });
        }
        headings.truncate(headings.len() - compared.count());
        Ok(Prepared { job, headings, comparison })
    }
}

struct Prepared {
    job: Job,
    /// Of one job, from its time on. The columns that are only compared follow them in the run's rows.
    headings: Vec<Heading>,
    comparison: Option<Comparison>,
}

fn given<T>(label: &str, location: &Location, value: T) -> Given<T> {
    Given { value, origin: Origin { location: Some(location.clone()), label: label.into() } }
}

fn options(Task { course, .. }: &Task) -> Options {
    let amount = |label, number| Some(given(label, &course.location, Amount { number, unit: None }));
    Options {
        length: amount("outputEndTime", course.length),
        step: amount("numberOfPoints", course.step),
        method: Some(given("algorithm", &course.location, course.method)),
        record: Record {
            interval: NonZeroU64::new(course.granularity).map(Interval::Steps),
            from: amount("outputStartTime", course.start),
            ..Record::default()
        },
        ..Options::default()
    }
}

fn choose(task: &Task, mut known: Vec<FlintColumn>, warnings: &mut Problems) -> Result<Vec<FlintColumn>, Problem> {
    if task.columns.is_empty() {
        known.retain(|column| column.is_default);
        return Ok(known);
    }
    let (chosen, unknown) = Wanted::new(task.columns.iter().map(|(name, _)| name.as_str())).choose(&known);
    for (name, location) in unknown.into_iter().map(|place| &task.columns[place]) {
        let problem = Problem::new(format!("the model has no column `{name}`")).at(location.clone());
        if chosen.is_empty() {
            return Err(problem.suggest(name, known.iter().map(|column| &column.title)));
        }
        warnings.push(problem.help("it is left out"));
    }
    Ok(chosen)
}

/// What each target is set to.
fn equations(task: &Task, model: &Model, catalogue: &Catalogue, warnings: &mut Problems) -> Vec<Equation> {
    let index = NameIndex::new(&model.names);
    let entries = if let Catalogue::Phml(entries) = catalogue { &entries[..] } else { &[] };
    let mut equations = Vec::new();
    for target in &task.targets {
        let names = match &target.address {
            Address::PhysicalQuantity { module, id } => {
                let entry = entries.iter().find(|entry| (&entry.module, &entry.id) == (module, id));
                entry.map(|entry| format!("{module}:{}", entry.name)).into_iter().collect()
            }
            Address::Species(id) => vec![format!("[{id}]"), id.clone()],
            Address::Name(name) => vec![name.clone()],
        };
        match names.into_iter().find(|name| index.get(name).is_some()) {
            Some(name) => {
                let formula = given("target", &target.location, formula(&target.value, task));
                equations.push(Equation { name, formula });
            }
            None => {
                warnings.push(Problem::new("ignored: the model has no such scalar to set").at(target.location.clone()))
            }
        }
    }
    equations
}

fn formula(value: &Expr, task: &Task) -> Formula {
    match value {
        Expr::Apply(operator, operands) => {
            Formula::Apply(*operator, operands.iter().map(|it| formula(it, task)).collect())
        }
        Expr::Column(column) => {
            Formula::Name { text: format!("row.{}", task.parameters[column.index()].name), quoted: false }
        }
        &Expr::Number(number) => Formula::Amount(Amount { number, unit: None }),
        _ => unreachable!("a target's value has only numbers and parameters"),
    }
}

struct Collector<'a> {
    spool: &'a mut Spool,
    listener: &'a mut dyn Listener,
}

impl Listener for Collector<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.spool.push(time, values)
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        self.listener.event(event)
    }
}
