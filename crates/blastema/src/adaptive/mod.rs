//! Jobs whose method is `adaptive`.

mod batch;
mod host;
mod report;

use std::io;
use std::ops::Range;
use std::time::Instant;

use blastema_adaptive::{Batch, Observer, Outcome, PARTS, Rows, Settings, Single};
use blastema_checkpoint::Identity;
use blastema_compiler::continuous::System;
use blastema_device::DeviceInfo;
use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Purpose, Study};
use blastema_kernel::Kernel;
use blastema_model::{Model, Probe};
use rustc_hash::FxHashMap;

use crate::durable::{Keeper, row_record};
use crate::ranks::require_agreement;
use crate::times::Listed;
use crate::{DeviceRequest, Error, Event, Faults, Job, Listener, Summary};

const FIXED_STEP: &str = "choose a fixed-step method, such as `--method rush-larsen` with a `--step`";

pub(crate) struct Adaptive {
    system: System,
    solver: Solver,
    cells: u64,
    /// Which of an outcome's results each recorded, saved or measured variable of cell 0 is.
    results: FxHashMap<Probe, usize>,
}

enum Solver {
    /// With the reason, for a population, why it is not a batch.
    Single(Box<Single>, Option<&'static str>),
    Batch(Batch),
}

/// What a solver is given to do, on one rank.
struct Task<'a> {
    job: &'a Job,
    system: &'a System,
    settings: Settings,
    request: &'a DeviceRequest,
}

/// What came of it.
struct Ran {
    outcome: Outcome,
    device: DeviceInfo,
    stepping: Range<Instant>,
    faults: Faults,
    resumed_from: u64,
}

impl Adaptive {
    pub fn compile(study: &Study) -> Result<Self, Problems> {
        let (mut probes, mut results) = (Vec::new(), FxHashMap::default());
        let recorded = study.recorded.iter().flat_map(|recorded| &recorded.probes);
        for &probe in recorded.chain(study.saved.iter().map(|state| &state.probe)) {
            results.entry(probe).or_insert_with(|| {
                probes.push(probe);
                probes.len() - 1
            });
        }
        results.extend(study.measures.iter().flat_map(|measure| measure.probes.iter().copied()).zip(probes.len()..));
        let gauges: Vec<_> = study.measures.iter().filter_map(|measure| measure.gauge).collect();
        if study.coupled {
            let problem = Problem::new("the method `adaptive` cannot run a tissue or a network");
            return Err(problem.help(FIXED_STEP).into());
        }
        let system = System::new(&study.model, study.cells, &probes, &gauges)?;
        let (unknowns, most) = (system.unknowns(), Single::MOST_UNKNOWNS_WITH_IMPLICIT);
        if unknowns > system.states.max(most) {
            let message = format!("a system with implicit equations may have {most} unknowns, not {unknowns}");
            return Err(Problem::new(message).into());
        }
        let solver = match (study.cells > 1).then(|| Batch::new(&system)) {
            Some(Ok(batch)) => Solver::Batch(batch),
            refusal => Solver::Single(Single::new(&system).into(), refusal.and_then(Result::err)),
        };
        Ok(Self { system, solver, cells: study.cells, results })
    }

    pub fn refill(&mut self, model: &Model) {
        self.system.refill(model);
    }

    pub fn kernels(&self) -> &[Kernel] {
        match &self.solver {
            Solver::Single(single, _) => single.kernels(),
            Solver::Batch(batch) => batch.kernels(),
        }
    }

    /// What the buffers of a batch take. The host solver needs next to nothing.
    pub fn bytes(&self) -> u64 {
        if let Solver::Batch(batch) = &self.solver { batch.bytes(self.cells) } else { 0 }
    }

    pub fn run(&self, job: &Job, request: &DeviceRequest, listener: &mut dyn Listener) -> Result<Summary, Error> {
        self.refuse_options(request)?;
        let (began, ranks) = (Instant::now(), &request.cluster.ranks);
        let task = Task { job, system: &self.system, settings: self.settings(job), request };
        if !ranks.is_alone() {
            require_agreement(ranks, identity(job, &task.settings)?)?;
        }
        let mut keeper = Keeper::among(ranks, request.checkpoints.as_ref(), || identity(job, &task.settings))?;
        let ran = match &self.solver {
            Solver::Single(single, None) => task.solve_cell(single, &mut keeper, listener)?,
            Solver::Single(single, Some(reason)) => task.solve_cells(single, reason, &mut keeper, listener)?,
            Solver::Batch(batch) => task.run_batch(batch, &mut keeper, listener)?,
        };
        self.summarise(job, &request.cluster, began, ran, listener)
    }

    pub fn settings(&self, job: &Job) -> Settings {
        let (study, timing) = (&job.study, &job.study.timing);
        let column = |probe: Probe| {
            let in_cell = Probe { instance: probe.instance % study.instances_per_cell(probe.class), ..probe };
            (study.cell_of(probe), self.results[&in_cell])
        };
        Settings {
            cells: study.cells,
            length: timing.length.unwrap_or(0.0),
            relative_tolerance: timing.adaptive.relative_tolerance,
            absolute_tolerance: timing.adaptive.absolute_tolerance,
            seed: study.model.settings.seed.unwrap_or(0),
            rows: (job.purpose == Purpose::Traces).then(|| match &job.listed {
                Some(Listed::Times(times)) => Rows::Listed(times.clone()),
                _ => Rows::Regular { from: timing.adaptive.rows_from, every: timing.adaptive.rows_every },
            }),
            columns: study.columns.iter().map(|own| column(own.probe)).collect(),
        }
    }

    fn refuse_options(&self, request: &DeviceRequest) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let mut refuse = |message: String| problems.push(Problem::new(message).help(FIXED_STEP));
        if let Solver::Single(_, reason) = self.solver {
            let solved = format!("the method `adaptive` solves {} on the host", host::subject(reason));
            if request.protection.is_some() {
                refuse(format!("{solved}, without worker processes (--redundancy, --spares, --servers, --inject)"));
            }
            if request.checkpoints.is_some() && reason.is_none() {
                refuse(format!("{solved}, without checkpoints (--checkpoint, --checkpoint-every, --resume)"));
            }
        }
        if request.cluster.traced {
            refuse("the method `adaptive` has no exchanges to draw timelines of".into());
        }
        problems.or(())
    }
}

fn identity(job: &Job, settings: &Settings) -> blastema_checkpoint::Result<Identity> {
    let (mut identity, study) = (job.identity()?, &job.study);
    identity.set("the length", settings.length);
    identity.set("the relative tolerance", settings.relative_tolerance);
    identity.set("the absolute tolerance", settings.absolute_tolerance.map_or("its default".into(), |x| x.to_string()));
    let rows = match settings.rows {
        Some(Rows::Regular { from, every }) => format!("every {every} from {from}"),
        Some(Rows::Listed(_)) => "at the times given".into(),
        None => "none".into(),
    };
    identity.set("the rows", rows);
    let summarised = study.recorded.iter().map(|recorded| recorded.name.as_str());
    identity.set("the summarised variables", summarised.collect::<Vec<_>>().join(" "));
    identity.set("the number of measures written", study.measures.len());
    identity.set("the number of states saved", study.saved.len());
    Ok(identity)
}

impl From<blastema_adaptive::Error> for Error {
    fn from(error: blastema_adaptive::Error) -> Self {
        match error {
            blastema_adaptive::Error::Device(error) => Problem::new(error.to_string()).into(),
            blastema_adaptive::Error::Output(error) => crate::files::output_error(error),
            blastema_adaptive::Error::Ranks(error) => error.into(),
        }
    }
}

struct Relay<'a> {
    listener: &'a mut dyn Listener,
    keeper: &'a mut Keeper,
    /// Whether the checkpoints keep the rows.
    journals: bool,
    /// The solvers pass on only errors of input and output, so a fuller one waits here.
    failure: Option<Error>,
    last_news: Instant,
}

impl<'a> Relay<'a> {
    fn new(listener: &'a mut dyn Listener, keeper: &'a mut Keeper, journals: bool) -> Self {
        Self { listener, keeper, journals, failure: None, last_news: Instant::now() }
    }
}

impl Observer for Relay<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        if self.journals {
            self.failure = self.keeper.record(|| row_record(time, values)).err();
        }
        if self.failure.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        self.keeper.excuse(self.listener.row(time, values))
    }

    fn progress(&mut self, fraction: f64) -> io::Result<()> {
        if self.last_news.elapsed().as_millis() < 100 {
            return Ok(());
        }
        self.last_news = Instant::now();
        self.keeper.excuse(self.listener.event(Event::Progress { step: (fraction * PARTS as f64) as u64 }))
    }

    fn wants_pause(&mut self) -> bool {
        self.keeper.is_due()
    }
}
