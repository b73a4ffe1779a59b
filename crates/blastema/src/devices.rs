//! Choosing and opening a device.

use std::num::NonZeroUsize;
use std::str::FromStr;

use blastema_compiler::Plan;
use blastema_cpu::Cpu;
use blastema_cuda::Gpu;
use blastema_device::{Device, DeviceError, Place};
use blastema_diagnostics::{Problem, Problems};
use blastema_interpreter::Interpreter;
use blastema_kernel::Kernel;
use blastema_virtual::Monitor;

use crate::estimate::{Work, statements};
use crate::{Checkpoints, Cluster, Error, Job, Protection};

/// A kind of device, as `--device` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// Whichever is there and is expected to finish first.
    #[default]
    Auto,
    /// Needs no compiler, and starts at once.
    Interpreter,
    /// Vectorised C, which needs a C compiler.
    Cpu,
    /// By CUDA's number.
    Gpu(usize),
}

impl FromStr for DeviceChoice {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        match name {
            "auto" => Ok(Self::Auto),
            "interpreter" => Ok(Self::Interpreter),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu(0)),
            _ => name.strip_prefix("gpu:").and_then(|number| number.parse().ok()).map(Self::Gpu).ok_or_else(|| {
                Problem::new("the devices are auto, interpreter, cpu, gpu and gpu:N")
                    .suggest(name, ["auto", "interpreter", "cpu", "gpu"])
            }),
        }
    }
}

impl std::fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Auto => write!(f, "auto"),
            Self::Interpreter => write!(f, "interpreter"),
            Self::Cpu => write!(f, "cpu"),
            Self::Gpu(0) => write!(f, "gpu"),
            Self::Gpu(number) => write!(f, "gpu:{number}"),
        }
    }
}

/// Where to run. It never changes the result.
#[derive(Clone, Debug, Default)]
pub struct DeviceRequest {
    /// The device; with several ranks, the first one's.
    pub choice: DeviceChoice,
    /// All cores if absent.
    pub threads: Option<NonZeroUsize>,
    /// If present, the run computes in worker processes.
    pub protection: Option<Protection>,
    /// If present, the run saves its state in a folder, from which it can resume.
    pub checkpoints: Option<Checkpoints>,
    /// The other ranks, if the run is shared.
    pub cluster: Cluster,
}

impl DeviceRequest {
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// Makes an attempt on each device in turn, the best first, until one will have the run. An attempt is told why
    /// the earlier ones were unfit.
    pub(crate) fn on_first_fit<T>(
        &self,
        demand: &Demand,
        mut attempt: impl FnMut(Opened, &Problems) -> Result<Attempt<T>, Error>,
    ) -> Result<T, Error> {
        let mut refusals = Problems::default();
        for candidate in self.candidates(demand) {
            let outcome = match self.open_for(demand, self.cluster.own_device(candidate)) {
                Ok(Some(opened)) => attempt(opened, &refusals)?,
                Ok(None) => continue,
                Err(error) => Attempt::Unfit(Problem::new(error.to_string())),
            };
            match outcome {
                Attempt::Done(result) => return Ok(result),
                Attempt::Unfit(problem) if self.choice != DeviceChoice::Auto => return Err(problem.into()),
                Attempt::Unfit(problem) if refusals.0.iter().any(|seen| seen.message == problem.message) => {}
                Attempt::Unfit(problem) => refusals.push(problem),
            }
        }
        Err(refusals.into())
    }

    /// The devices to try, the best first. A device is not touched unless it might be the best.
    fn candidates(&self, demand: &Demand) -> Vec<DeviceChoice> {
        if self.choice != DeviceChoice::Auto || self.protection.as_ref().is_some_and(|asked| !asked.leaves_a_choice()) {
            return vec![self.choice];
        }
        let (work, threads) = (demand.work, self.thread_count());
        let interpreted = work.on_interpreter(threads);
        let cached =
            interpreted > work.on_cpu(threads, true) && self.cpu().is_ok_and(|cpu| cpu.is_cached(demand.kernels));
        let mut times = [
            (DeviceChoice::Interpreter, interpreted),
            (DeviceChoice::Cpu, work.on_cpu(threads, cached)),
            (DeviceChoice::Gpu(0), work.on_gpu()),
        ];
        times.sort_by(|a, b| a.1.total_cmp(&b.1));
        times.map(|(choice, _)| choice).into()
    }

    fn cpu(&self) -> Result<Cpu, DeviceError> {
        Cpu::new(self.threads.map(NonZeroUsize::get))
    }

    /// `None` if `auto` has no GPU to consider, which is not worth a remark.
    fn open_for(&self, demand: &Demand, candidate: DeviceChoice) -> Result<Option<Opened>, DeviceError> {
        if matches!(candidate, DeviceChoice::Gpu(_)) && self.choice == DeviceChoice::Auto && !Gpu::is_present() {
            return Ok(None);
        }
        let Some(protection) = &self.protection else {
            return Ok(Some(Opened { device: self.open(candidate)?, monitor: Monitor::default(), stops: vec![] }));
        };
        let device = protection.open(self, candidate, demand.first_state)?;
        let mut stops: Vec<_> = protection.faults.iter().map(|fault| fault.step).collect();
        stops.retain(|step| (1..demand.loops_until).contains(step));
        stops.sort_unstable();
        Ok(Some(Opened { monitor: device.monitor(), device: Box::new(device), stops }))
    }

    /// Opens a device in this process.
    pub(crate) fn open(&self, candidate: DeviceChoice) -> Result<Box<dyn Device>, DeviceError> {
        Ok(match candidate {
            DeviceChoice::Auto | DeviceChoice::Interpreter => Box::new(Interpreter::with_threads(self.thread_count())),
            DeviceChoice::Cpu => Box::new(self.cpu()?),
            DeviceChoice::Gpu(number) => Box::new(Gpu::new(number)?),
        })
    }
}

pub(crate) struct Opened {
    pub device: Box<dyn Device>,
    pub monitor: Monitor,
    /// Steps at which a launch of many steps must end, so that a fault is injected where it was asked for.
    pub stops: Vec<u64>,
}

/// What a run asks of a device.
pub(crate) struct Demand<'a> {
    pub work: Work,
    pub kernels: &'a [Kernel],
    /// Where an injected fault strikes; `None` if that is on another rank.
    pub first_state: Option<&'a [Place]>,
    /// The last step of a run whose launches may take many steps; otherwise 0.
    pub loops_until: u64,
}

pub(crate) enum Attempt<T> {
    Done(T),
    /// Nothing has been output, so another device can take over.
    Unfit(Problem),
}

impl Job {
    /// `plan` is this rank's share of `whole`.
    pub(crate) fn demand<'a>(&self, whole: &Plan, plan: &'a Plan) -> Demand<'a> {
        let loops_until = if plan.loops || plan.resident.is_some() { self.steps } else { 0 };
        let first_state = Some(&plan.first_state[..]).filter(|own| !own.is_empty() || whole.first_state.is_empty());
        Demand { work: work(self, plan), kernels: &plan.kernels, first_state, loops_until }
    }
}

fn work(job: &Job, plan: &Plan) -> Work {
    Work {
        steps: job.steps as f64,
        operations_per_step: plan.operations_per_step(),
        launches_per_step: plan.launches_per_step(),
        rows: job.schedule().row_every.map_or(0, |every| job.steps / every) as f64,
        width: plan.classes.iter().map(|class| class.slots.owned_count().max(1)).max().unwrap_or(1) as f64,
        statements: statements(&plan.kernels),
    }
}
