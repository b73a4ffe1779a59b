//! Choosing and opening a device.

use std::num::NonZeroUsize;
use std::str::FromStr;

use blastema_cpu::Cpu;
use blastema_cuda::Gpu;
use blastema_device::{Device, DeviceError};
use blastema_diagnostics::Problem;
use blastema_interpreter::Interpreter;
use blastema_virtual::Monitor;

use crate::estimate::Work;
use crate::{Job, Protection};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// Whichever is there and is expected to finish first.
    #[default]
    Auto,
    Interpreter,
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
    pub choice: DeviceChoice,
    /// All cores if absent.
    pub threads: Option<NonZeroUsize>,
    /// If present, the run computes in worker processes.
    pub protection: Option<Protection>,
}

impl DeviceRequest {
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// The devices to try, the best first. A device is not touched unless it might be the best.
    pub(crate) fn candidates(&self, job: &Job) -> Vec<DeviceChoice> {
        if self.choice != DeviceChoice::Auto || self.protection.as_ref().is_some_and(|asked| !asked.leaves_a_choice()) {
            return vec![self.choice];
        }
        let (work, threads) = (work(job), self.thread_count());
        let interpreted = work.on_interpreter(threads);
        let cached =
            interpreted > work.on_cpu(threads, true) && self.cpu().is_ok_and(|cpu| cpu.is_cached(&job.plan.kernels));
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
    pub(crate) fn open_for(&self, job: &Job, candidate: DeviceChoice) -> Result<Option<Opened>, DeviceError> {
        if matches!(candidate, DeviceChoice::Gpu(_)) && self.choice == DeviceChoice::Auto && !Gpu::is_present() {
            return Ok(None);
        }
        let Some(protection) = &self.protection else {
            return Ok(Some(Opened { device: self.open(candidate)?, monitor: Monitor::default(), stops: vec![] }));
        };
        let device = protection.open(self, candidate, &job.plan.first_state)?;
        let mut stops: Vec<_> = protection.faults.iter().map(|fault| fault.step).collect();
        stops.retain(|step| job.plan.loops && (1..job.steps).contains(step));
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

fn work(job: &Job) -> Work {
    let mut statements = 0.0;
    for kernel in &job.plan.kernels {
        blastema_kernel::walk(&kernel.body.block, &mut |_| statements += 1.0);
    }
    Work {
        steps: job.steps as f64,
        operations_per_step: job.plan.operations_per_step(),
        launches_per_step: job.plan.launches_per_step(),
        rows: job.schedule().row_every.map_or(0, |every| job.steps / every) as f64,
        width: job.study.model.classes.iter().map(|class| class.instances).max().unwrap_or(1) as f64,
        statements,
    }
}
