//! Running a job on the first device that will have it.

use std::io;
use std::time::Instant;

use blastema_compiler::Plan;
use blastema_device::{DeviceError, DeviceInfo, DeviceKind};
use blastema_diagnostics::{Problem, Problems};
use blastema_engine::{Failure, RunError, Schedule, Simulation};
use blastema_experiment::Purpose;
use indicatif::DecimalBytes;
use rustc_hash::FxHashSet;

use crate::devices::{Attempt, Opened};
use crate::durable::Keeper;
use crate::fields::{FieldOutput, Fields};
use crate::job::Compiled;
use crate::{Cluster, DeviceRequest, Exchanged, Faults, Job, Summary, finals};

/// How many failed cells are described one by one.
const FAILURES_SHOWN: usize = 5;

/// Why a run did not end well.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input, the device or the run failed.
    #[error("{0}")]
    Failed(#[from] Problems),
    /// The listener's own error.
    #[error("cannot write the output: {0}")]
    Listener(io::Error),
    /// Another rank failed. [`crate::conclude`] puts its error in the place of this one.
    #[error("rank {0} has stopped")]
    Stopped(usize),
    /// The caller asked the run to stop.
    #[error("the run was interrupted")]
    Interrupted,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem.into())
    }
}

/// News of a run.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Something that may not be what the user meant. The run goes on.
    Warning(&'a Problem),
    /// The first step is about to be taken.
    Started {
        /// Where it runs.
        device: &'a DeviceInfo,
        /// What [`Event::Progress`] counts up to.
        steps: u64,
    },
    /// About ten times a second.
    Progress {
        /// How many steps are complete.
        step: u64,
    },
}

/// Receives a run's rows and news. An error from either method stops the run.
pub trait Listener {
    /// One value for each of the study's columns.
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()>;

    /// By default, news is ignored.
    fn event(&mut self, _event: Event) -> io::Result<()> {
        Ok(())
    }
}

/// A listener that keeps the rows in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// One for each row.
    pub times: Vec<f64>,
    /// Row by row.
    pub values: Vec<f64>,
}

impl Listener for Table {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.times.push(time);
        self.values.extend_from_slice(values);
        Ok(())
    }
}

/// Says that stepping starts, and why not on a faster device.
pub(crate) fn announce(
    device: &DeviceInfo,
    steps: u64,
    refusals: &Problems,
    listener: &mut dyn Listener,
) -> Result<(), Error> {
    for refusal in &refusals.0 {
        let warning = Problem::new(format!("a faster device could not be used: {}", refusal.message));
        listener.event(Event::Warning(&warning)).map_err(Error::Listener)?;
    }
    listener.event(Event::Started { device, steps }).map_err(Error::Listener)
}

/// What one rank runs.
struct Part<'a> {
    plan: &'a Plan,
    cluster: &'a Cluster,
    fields: &'a [FieldOutput<'a>],
    began: Instant,
}

impl Job {
    /// A population in which only some cells fail runs to its end; see [`Summary::failed_cells`]. Of several ranks,
    /// only the leader gets the rows and the whole summary.
    pub fn run(&self, request: DeviceRequest, listener: &mut dyn Listener) -> Result<Summary, Error> {
        self.run_with_fields(request, &[], listener)
    }

    pub(crate) fn run_with_fields(
        &self,
        request: DeviceRequest,
        fields: &[FieldOutput],
        listener: &mut dyn Listener,
    ) -> Result<Summary, Error> {
        if self.purpose == Purpose::Inspection {
            return Err(Problem::new("a job that was loaded for inspection cannot run").into());
        }
        let began = Instant::now();
        request.on_each_rank(listener, |request, listener| {
            let whole = match &self.compiled {
                Compiled::Fixed(plan) => plan,
                Compiled::Adaptive(adaptive) => return adaptive.run(self, request, listener),
            };
            let cluster = &request.cluster;
            let mut keeper = Keeper::among(&cluster.ranks, request.checkpoints.as_ref(), || self.identity())?;
            let share = self.own_share(whole, cluster)?;
            let part = Part { plan: share.as_ref().unwrap_or(whole), cluster, fields, began };
            self.on_device(request, &self.demand(whole, part.plan), |opened, refusals| {
                self.run_on(opened, &part, refusals, &mut keeper, listener)
            })
        })
    }

    pub(crate) fn schedule(&self) -> Schedule {
        let (study, timing, has_rows) = (&self.study, &self.study.timing, self.purpose == Purpose::Traces);
        Schedule {
            steps: self.steps,
            first_row: timing.first_row,
            row_every: has_rows.then_some(timing.row_every),
            listed_rows: self.listed_steps().filter(|_| has_rows),
            survive_failures: study.cells > 1 && !study.coupled,
        }
    }

    fn run_on(
        &self,
        Opened { mut device, monitor, stops }: Opened,
        &Part { plan, cluster, fields, began }: &Part,
        refusals: &Problems,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Attempt<Summary>, Error> {
        let info = device.info();
        if let Some(free) = info.free_bytes.filter(|free| plan.bytes() > *free) {
            return Ok(Attempt::Unfit(self.too_large(plan, &info, free)));
        }
        let ranks = &cluster.ranks;
        let mut simulation = match Simulation::among(plan, device.as_mut(), cluster.cooperation()) {
            Ok(simulation) => simulation,
            Err(error) if monitor.counts().detected > 0 => return Err(self.explain(error)),
            // A rank that may have spoken to the others cannot start again.
            Err(RunError::Device(error)) if ranks.is_alone() && !matches!(error, DeviceError::Invalid(_)) => {
                return Ok(Attempt::Unfit(Problem::new(error.to_string())));
            }
            Err(error) => return Err(self.explain(error)),
        };
        let resumed_from = keeper.restore(self.state(&mut simulation)?, listener)?;
        resumed_from.map_or(Ok(()), |step| simulation.skip_to(step)).map_err(|error| self.explain(error))?;
        let mut fields = Fields::begin(self, fields, &mut simulation)?;
        announce(&info, self.steps, refusals, listener)?;

        let setup_s = self.loading_seconds + began.elapsed().as_secs_f64();
        let stepping = Instant::now();
        self.take_steps(&mut simulation, &stops, keeper, &mut fields, listener)?;
        let stepping_s = stepping.elapsed().as_secs_f64();
        fields.finish(&mut simulation).map_err(|error| self.explain(error))?;

        let timelines = simulation.timelines().map_err(|error| self.explain(error))?;
        let failures = simulation.failures().map_err(|error| self.explain(error))?;
        let failed_cells = self.report_failures(&failures, listener)?;
        let finals =
            finals::measure(&self.study, &mut simulation, &failed_cells).map_err(|error| self.explain(error))?;
        Ok(Attempt::Done(Summary {
            format: Summary::FORMAT,
            device: info.to_string(),
            ranks: ranks.size() as u32,
            method: self.request.method.name(),
            step: self.request.step,
            steps: self.steps,
            setup_s,
            stepping_s,
            digest: simulation.digest().map_err(|error| self.explain(error))?,
            faults: Faults::from(monitor.counts()).over(ranks)?,
            resumed_from: resumed_from.unwrap_or(0),
            cells: self.study.cells,
            failed_cells: failed_cells.len() as u64,
            states: self.study.model.state_count(),
            finals,
            exchange: Exchanged::measure(plan, &simulation)?,
            timelines,
            cell_values: crate::CellValues::read(&self.study, &mut simulation, &failed_cells)
                .map_err(|error| self.explain(error))?,
        }))
    }

    fn too_large(&self, plan: &Plan, device: &DeviceInfo, free: u64) -> Problem {
        let (needed, cells) = (plan.bytes(), self.study.cells);
        let memory = if device.kind == DeviceKind::Gpu { "the GPU" } else { "this machine" };
        let problem =
            Problem::new(format!("the run needs {} of memory, more than {memory} has free", DecimalBytes(needed)));
        // A little is left over, since free memory changes from one moment to the next.
        match (0.95 * cells as f64 * free as f64 / needed as f64) as u64 {
            0 => problem.help(format!("{} is free", DecimalBytes(free))),
            fitting => problem.help(format!("about {fitting} cells would fit in its {}", DecimalBytes(free))),
        }
    }

    fn report_failures(&self, failures: &[Failure], listener: &mut dyn Listener) -> Result<FxHashSet<u64>, Error> {
        let failures = failures.iter().map(|failure| (self.study.cell_of(failure.probe), || self.describe(failure)));
        summarise_failures(self.study.cells, failures, listener)
    }

    pub(crate) fn explain(&self, error: RunError) -> Error {
        match error {
            RunError::Device(error) => Problem::new(error.to_string()).into(),
            RunError::Output(error) => crate::files::output_error(error),
            RunError::Ranks(error) => error.into(),
            RunError::NonFinite(failure) => self.describe(&failure).into(),
        }
    }

    fn describe(&self, failure: &Failure) -> Problem {
        let (study, probe) = (&self.study, failure.probe);
        let cell = if study.cells > 1 { format!(" of cell {}", study.cell_of(probe)) } else { String::new() };
        let time = format!("{:?} {}", failure.time, study.model.time_unit.name);
        let message = format!(
            "`{}`{cell} is not finite at time {} (step {})",
            study.title_of(probe),
            time.trim_end(),
            failure.step
        );
        let help = match (failure.delayed, failure.step) {
            (true, _) => "a Delay may reach back further than its max-delay; if not, try a smaller step",
            (false, 0) => "check the initial values and the constants",
            (false, _) => "a smaller step or another method may keep it stable",
        };
        Problem::new(message).help(help).at(study.model.class(probe.class).variable(probe.variable).location.clone())
    }
}

/// Tells of failures, each with its cell. Returns the cells that failed, unless all did.
pub(crate) fn summarise_failures(
    all: u64,
    failures: impl Iterator<Item = (u64, impl FnOnce() -> Problem)>,
    listener: &mut dyn Listener,
) -> Result<FxHashSet<u64>, Error> {
    let (mut cells, mut shown) = (FxHashSet::default(), Problems::default());
    for (cell, describe) in failures {
        if cells.insert(cell) && cells.len() <= FAILURES_SHOWN {
            shown.push(describe());
        }
    }
    match cells.len() as u64 {
        0 => return Ok(cells),
        _ if all == 1 => return Err(shown.into()),
        count if count == all => {
            shown.push(Problem::new(format!("all {count} cells failed")));
            return Err(shown.into());
        }
        count => shown.push(Problem::new(format!("{count} of {all} cells failed"))),
    }
    for problem in shown.0 {
        listener.event(Event::Warning(&Problem { help: None, ..problem })).map_err(Error::Listener)?;
    }
    Ok(cells)
}
