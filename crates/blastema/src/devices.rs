//! Choosing and opening a device.

use std::num::NonZeroUsize;
use std::str::FromStr;

use blastema_cpu::Cpu;
use blastema_cuda::Gpu;
use blastema_device::{Device, DeviceError};
use blastema_diagnostics::Problem;
use blastema_interpreter::Interpreter;

use crate::Job;
use crate::estimate::Work;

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

/// Where to run. It never changes the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceRequest {
    pub choice: DeviceChoice,
    /// All cores if absent.
    pub threads: Option<NonZeroUsize>,
}

impl DeviceRequest {
    fn thread_count(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// The devices to try, the best first. A device is not touched unless it might be the best.
    pub(crate) fn candidates(&self, job: &Job) -> Vec<DeviceChoice> {
        if self.choice != DeviceChoice::Auto {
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
    pub(crate) fn open(&self, candidate: DeviceChoice) -> Result<Option<Box<dyn Device>>, DeviceError> {
        Ok(Some(match candidate {
            DeviceChoice::Auto | DeviceChoice::Interpreter => Box::new(Interpreter::with_threads(self.thread_count())),
            DeviceChoice::Cpu => Box::new(self.cpu()?),
            DeviceChoice::Gpu(_) if self.choice == DeviceChoice::Auto && !Gpu::is_present() => return Ok(None),
            DeviceChoice::Gpu(number) => Box::new(Gpu::new(number)?),
        }))
    }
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
