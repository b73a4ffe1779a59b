//! Jobs whose method is `adaptive`.

use std::io;
use std::time::Instant;

use blastema_adaptive::{Backend, Batch, Cause, Failure, Observer, Outcome, Rows, Settings, Single};
use blastema_compiler::continuous::System;
use blastema_device::{DeviceError, DeviceInfo};
use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Purpose, Study};
use blastema_kernel::Kernel;
use blastema_model::Probe;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::devices::{Attempt, Demand};
use crate::estimate::{Work, statements};
use crate::finals::Tally;
use crate::run::{announce, summarise_failures};
use crate::{DeviceChoice, DeviceRequest, Error, Event, Faults, Job, Listener, Spread, Summary};

/// Progress is told in this many parts of the run, since the number of steps is not known.
const PARTS: u64 = 1000;

/// A guess, for choosing a device.
const USUAL_STEPS: f64 = 500.0;

pub(crate) struct Adaptive {
    system: System,
    solver: Solver,
    /// Which of the system's outputs each recorded variable of cell 0 is.
    outputs: FxHashMap<Probe, usize>,
}

enum Solver {
    /// With the reason, for a population, why it is not a batch.
    Single(Single, Option<&'static str>),
    Batch(Batch),
}

impl Adaptive {
    pub fn compile(study: &Study) -> Result<Self, Problems> {
        let (mut probes, mut outputs) = (Vec::new(), FxHashMap::default());
        for &probe in study.recorded.iter().flat_map(|recorded| &recorded.probes) {
            outputs.entry(probe).or_insert_with(|| {
                probes.push(probe);
                probes.len() - 1
            });
        }
        let system = System::new(&study.model, study.cells, &probes)?;
        let (unknowns, most) = (system.unknowns(), Single::MOST_UNKNOWNS_WITH_IMPLICIT);
        if unknowns > system.states.max(most) {
            let message = format!("a system with implicit equations may have {most} unknowns, not {unknowns}");
            return Err(Problem::new(message).into());
        }
        let solver = match (study.cells > 1).then(|| Batch::new(&system, study.cells)) {
            Some(Ok(batch)) => Solver::Batch(batch),
            refusal => Solver::Single(Single::new(&system), refusal.and_then(Result::err)),
        };
        Ok(Self { system, solver, outputs })
    }

    pub fn kernels(&self) -> &[Kernel] {
        match &self.solver {
            Solver::Single(single, _) => single.kernels(),
            Solver::Batch(batch) => batch.kernels(),
        }
    }

    /// What the buffers of a batch take. The host solver needs next to nothing.
    pub fn bytes(&self) -> u64 {
        if let Solver::Batch(batch) = &self.solver { batch.bytes() } else { 0 }
    }
}

/// Names the solver and counts what the compiler found.
impl std::fmt::Display for Adaptive {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let system = &self.system;
        let solver = match &self.solver {
            Solver::Single(_, None) => "on the host".to_owned(),
            Solver::Single(_, Some(reason)) => format!("on the host, cell by cell, because of {reason}"),
            Solver::Batch(_) => "in one kernel".to_owned(),
        };
        let facts = [
            ("states", system.states),
            ("implicit unknowns", system.unknowns() - system.states),
            ("entries in the Jacobian", system.jacobian.len()),
            ("switches", system.switches.len()),
            ("events", system.events.len()),
            ("delayed values", system.queries.len()),
        ];
        let facts: String = facts.iter().map(|(what, count)| format!("{what}: {count}\n")).collect();
        write!(f, "solved {solver}\n{facts}")
    }
}

impl Adaptive {
    pub fn run(&self, job: &Job, request: &DeviceRequest, listener: &mut dyn Listener) -> Result<Summary, Error> {
        refuse_options(request)?;
        let (began, study, settings) = (Instant::now(), &job.study, self.settings(job));
        let (outcome, started) = match &self.solver {
            Solver::Single(single, reason) => {
                let backend = host_backend(request, *reason, listener)?;
                let mut relay = Relay::new(listener, &Problems::default());
                let outcome = single.run(&self.system, &settings, backend, request.thread_count(), &mut relay);
                (outcome.map_err(explain)?, relay.started)
            }
            Solver::Batch(batch) => request.on_first_fit(&demand(batch, &settings), |mut opened, refusals| {
                let mut relay = Relay::new(listener, refusals);
                match batch.run(&self.system, &settings, opened.device.as_mut(), &mut relay) {
                    Err(blastema_adaptive::Error::Device(error))
                        if relay.started.is_none() && !matches!(error, DeviceError::Invalid(_)) =>
                    {
                        Ok(Attempt::Unfit(Problem::new(error.to_string())))
                    }
                    outcome => Ok(Attempt::Done((outcome.map_err(explain)?, relay.started))),
                }
            })?,
        };
        let started = started.unwrap_or(began);
        let stepping_s = started.elapsed().as_secs_f64();
        if outcome.chattered {
            let message = "a condition on the states keeps turning itself back; it was held for up to 1e-5 of the \
                           run's length at a time, which limits the accuracy";
            listener.event(Event::Warning(&Problem::new(message))).map_err(Error::Listener)?;
        }
        let failures = outcome.failures.iter().map(|failure| (failure.cell, || self.describe(study, failure)));
        let failed = summarise_failures(study.cells, failures, listener)?;
        Ok(Summary {
            format: Summary::FORMAT,
            device: outcome.device.to_string(),
            ranks: 1,
            method: study.timing.method.name(),
            step: settings.length * study.cells as f64 / outcome.steps as f64,
            steps: outcome.steps,
            setup_s: job.loading_seconds + (started - began).as_secs_f64(),
            stepping_s,
            digest: outcome.digest.to_string(),
            faults: Faults::default(),
            resumed_from: 0,
            cells: study.cells,
            failed_cells: failed.len() as u64,
            states: study.model.state_count(),
            finals: self.finals(study, &outcome, &failed),
            exchange: None,
            timelines: vec![],
            cell_values: crate::CellValues::default(),
        })
    }

    fn settings(&self, job: &Job) -> Settings {
        let (study, timing) = (&job.study, &job.study.timing);
        let column = |probe: Probe| {
            let in_cell = Probe { instance: probe.instance % study.instances_per_cell(probe.class), ..probe };
            (study.cell_of(probe), self.outputs[&in_cell])
        };
        Settings {
            cells: study.cells,
            length: timing.length.unwrap_or(0.0),
            relative_tolerance: timing.adaptive.relative_tolerance,
            absolute_tolerance: timing.adaptive.absolute_tolerance,
            seed: study.model.settings.seed.unwrap_or(0),
            rows: (job.purpose == Purpose::Traces)
                .then_some(Rows { from: timing.adaptive.rows_from, every: timing.adaptive.rows_every }),
            columns: study.columns.iter().map(|own| column(own.probe)).collect(),
        }
    }

    fn finals(&self, study: &Study, outcome: &Outcome, failed: &FxHashSet<u64>) -> Vec<(String, Spread)> {
        let mut names = FxHashSet::default();
        let spread = |probes: &[Probe]| {
            let mut tally = Tally::EMPTY;
            for probe in probes {
                let values = &outcome.finals[self.outputs[probe] * study.cells as usize..];
                (0..study.cells)
                    .zip(values)
                    .filter(|(cell, _)| !failed.contains(cell))
                    .for_each(|(_, x)| tally.add(*x));
            }
            tally.spread()
        };
        let distinct = study.recorded.iter().filter(|recorded| names.insert(&recorded.name));
        distinct.map(|recorded| (recorded.name.clone(), spread(&recorded.probes))).collect()
    }

    fn describe(&self, study: &Study, failure: &Failure) -> Problem {
        let title = |value: usize| study.title_of(self.system.values[value].probe);
        let (what, help) = match failure.cause {
            Cause::NotFinite(value) => {
                (format!("`{}` or its rate is not finite", title(value)), "check the initial values and the constants")
            }
            Cause::StepTooSmall(value) => (
                format!("`{}` changes too abruptly for any step", title(value)),
                "the solution may grow without bound there; if not, try a larger --atol or --rtol",
            ),
            Cause::Unsolved(value) => (
                format!("the implicit equations cannot be solved for `{}`", title(value)),
                "they must have a solution, and determine their unknowns from the states (index 1)",
            ),
            Cause::Endless => (
                "events or switches follow each other without end".to_owned(),
                "look for events that trigger each other, or that come ever closer together",
            ),
            Cause::BadDelay(event) => (
                format!("the delay of the event `{}` is negative or undefined", self.system.events[event].name),
                "a delay is at least 0",
            ),
            Cause::NegativeLag(value) => (format!("`{}` has a negative delay", title(value)), "a delay is at least 0"),
            Cause::Retriggered => (
                "an event is triggered again while it waits for its turn".to_owned(),
                "give any event a priority, which makes the run keep a queue for each cell",
            ),
        };
        let location = match failure.cause {
            Cause::NotFinite(value) | Cause::StepTooSmall(value) | Cause::Unsolved(value) => {
                let probe = self.system.values[value].probe;
                study.model.class(probe.class).variable(probe.variable).location.clone()
            }
            _ => None,
        };
        let cell = if study.cells > 1 { format!(" in cell {}", failure.cell) } else { String::new() };
        let time = format!("{:?} {}", failure.time, study.model.time_unit.name);
        Problem::new(format!("{what}{cell} at time {}", time.trim_end())).help(help).at(location)
    }
}

fn refuse_options(request: &DeviceRequest) -> Result<(), Problems> {
    let options = [
        (request.checkpoints.is_some(), "checkpoints (--checkpoint, --checkpoint-every, --resume)"),
        (request.protection.is_some(), "worker processes (--redundancy, --spares, --servers, --inject)"),
        (!request.cluster.ranks.is_alone(), "MPI"),
        (!request.cluster.more_devices.is_empty(), "several devices"),
        (request.cluster.traced, "timelines"),
    ];
    let refuse = |(_, what): &(bool, &str)| {
        Problem::new(format!("the method `adaptive` does not work with {what}"))
            .help("choose a fixed-step method, such as `--method rush-larsen` with a `--step`")
    };
    Problems(options.iter().filter(|(asked, _)| *asked).map(refuse).collect()).or(())
}

fn host_backend(request: &DeviceRequest, reason: Option<&str>, listener: &mut dyn Listener) -> Result<Backend, Error> {
    match request.choice {
        DeviceChoice::Interpreter => return Ok(Backend::Interpreter),
        DeviceChoice::Cpu => return Ok(Backend::Compiled),
        DeviceChoice::Auto => {}
        gpu @ DeviceChoice::Gpu(_) => {
            request.open(gpu).map_err(|error| Problem::new(error.to_string()))?;
            let what = reason.map_or("a single cell".to_owned(), |reason| format!("cells with {reason}"));
            let warning = Problem::new(format!("the GPU is not used: the method `adaptive` solves {what} on the host"));
            listener.event(Event::Warning(&warning)).map_err(Error::Listener)?;
        }
    }
    Ok(Backend::WhicheverPays)
}

fn demand<'a>(batch: &'a Batch, settings: &Settings) -> Demand<'a> {
    let (statements, width) = (statements(batch.kernels()), settings.cells as f64);
    let work = Work {
        steps: USUAL_STEPS,
        // The code of a stage runs seven times.
        operations_per_step: 3.0 * statements * width,
        launches_per_step: 0.0,
        rows: settings.rows.map_or(0.0, |rows| settings.length / rows.every),
        width,
        statements,
    };
    Demand { work, kernels: batch.kernels(), first_state: None, loops_until: 0 }
}

fn explain(error: blastema_adaptive::Error) -> Error {
    match error {
        blastema_adaptive::Error::Device(error) => Problem::new(error.to_string()).into(),
        blastema_adaptive::Error::Output(error) => Error::Listener(error),
    }
}

struct Relay<'a> {
    listener: &'a mut dyn Listener,
    refusals: Problems,
    started: Option<Instant>,
    last_news: Instant,
}

impl<'a> Relay<'a> {
    fn new(listener: &'a mut dyn Listener, refusals: &Problems) -> Self {
        Self { listener, refusals: refusals.clone(), started: None, last_news: Instant::now() }
    }
}

impl Observer for Relay<'_> {
    fn started(&mut self, device: &DeviceInfo) -> io::Result<()> {
        self.started = Some(Instant::now());
        announce(device, PARTS, &self.refusals, self.listener).map_err(|error| match error {
            Error::Listener(error) => error,
            other => io::Error::other(other.to_string()),
        })
    }

    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.listener.row(time, values)
    }

    fn progress(&mut self, fraction: f64) -> io::Result<()> {
        if self.last_news.elapsed().as_millis() < 100 {
            return Ok(());
        }
        self.last_news = Instant::now();
        self.listener.event(Event::Progress { step: (fraction * PARTS as f64) as u64 })
    }
}
