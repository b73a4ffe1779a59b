//! Running someone else's CUDA program on virtual GPUs.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use blastema_diagnostics::Problem;
use blastema_exec::MAX_GPUS;
use blastema_virtual::{Endpoint, Injection, Mode, Options};

use super::{Layout, Protection};
use crate::DeviceChoice;

impl Protection {
    /// Runs a program with a virtual GPU for each group of `servers`, and gives its exit status. Faults are injected
    /// into the first. See `docs/exec.md`.
    pub fn exec(&self, program: &OsStr, arguments: &[OsString], mode: Mode, verbose: bool) -> Result<u8, Problem> {
        let groups = if self.servers.is_empty() { &[vec![Endpoint::LOCAL]][..] } else { &self.servers };
        if groups.len() > MAX_GPUS {
            return Err(Problem::new(format!("a program can have at most {MAX_GPUS} virtual GPUs")));
        }
        let mut gpus = groups.iter().map(|group| self.virtual_gpu(group, mode)).collect::<Result<Vec<_>, _>>()?;
        gpus[0].injections = self.faults.iter().map(|fault| Injection::new(fault.fault.clone(), fault.step)).collect();
        for (number, gpu) in gpus.iter_mut().enumerate().filter(|_| groups.len() > 1) {
            let log = self.log.clone();
            gpu.log = Arc::new(move |line| log(&format!("GPU {number}: {line}")));
        }
        blastema_exec::run(program, arguments, blastema_exec::Plan { gpus, mode, verbose }).map_err(Problem::new)
    }

    fn virtual_gpu(&self, group: &[Endpoint], mode: Mode) -> Result<Options, Problem> {
        let redundancy = self.redundancy.or((mode == Mode::Failover).then_some(std::num::NonZeroUsize::MIN));
        let Layout { workers, spares, .. } =
            Self { servers: vec![group.to_vec()], redundancy, ..self.clone() }.layout();
        if mode == Mode::Failover && workers.len() > 1 {
            return Err(Problem::new("--mode failover compares nothing, so it takes --spares and no --redundancy"));
        }
        let endpoints = || workers.iter().chain(&spares);
        let is_gpu = |device: &String| matches!(device.parse(), Ok(DeviceChoice::Auto | DeviceChoice::Gpu(_)));
        if let Some(endpoint) = endpoints().find(|endpoint| !endpoint.device.iter().all(is_gpu)) {
            return Err(Problem::new(format!("{endpoint} is not a GPU, and a CUDA program needs one")));
        }
        let needs_credentials = self.discover || endpoints().any(|endpoint| endpoint.server.is_some());
        Ok(Options {
            workers,
            spares,
            discover: self.discover,
            credentials: needs_credentials.then(|| self.load_credentials()).transpose()?,
            checkpoint_every: self.checkpoint_every,
            allow_degraded: self.allow_degraded,
            ..Options::local(self.worker.clone(), "gpu", 0, 0, self.log.clone())
        })
    }
}
