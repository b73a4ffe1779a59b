//! What a virtual device is made of.

use std::num::NonZeroU64;
use std::time::Duration;

use blastema_remote::{ClientCredentials, Fault, Log, Moment, WorkerCommand};

use crate::Endpoint;

pub const MAX_REDUNDANCY: usize = 4;

#[derive(Clone)]
pub struct Options {
    /// One to four workers that all run every call.
    pub workers: Vec<Endpoint>,
    /// Started at once and kept ready, to be called in in this order.
    pub spares: Vec<Endpoint>,
    /// Whether to look on the local network when no spare is left.
    pub discover: bool,
    /// The device of a worker whose endpoint names none.
    pub device: String,
    /// Whether the workers run a foreign program, which need not be deterministic. [`crate::ForeignGroup`] sets it.
    pub foreign: bool,
    /// For each child process, and for each worker on a server. `None` is all cores.
    pub local_threads: Option<usize>,
    pub remote_threads: Option<usize>,
    /// Starts local workers.
    pub command: WorkerCommand,
    /// Needed for servers and for discovery.
    pub credentials: Option<ClientCredentials>,
    /// In steps. By default the interval follows what checkpoints are measured to cost.
    pub checkpoint_every: Option<NonZeroU64>,
    /// A checkpoint is forced when the calls since the last one take more bytes than this.
    pub log_limit: usize,
    /// How long a worker may go without a heartbeat.
    pub silence: Duration,
    /// Whether to go on with fewer workers when no spare is left.
    pub allow_degraded: bool,
    pub injections: Vec<Injection>,
    /// Gets one line for each fault and each step of recovery.
    pub log: Log,
}

impl Options {
    /// Child processes, all on the same kind of device.
    pub fn local(command: WorkerCommand, device: &str, redundancy: usize, spares: usize, log: Log) -> Self {
        Self {
            workers: vec![Endpoint::LOCAL; redundancy],
            spares: vec![Endpoint::LOCAL; spares],
            discover: false,
            device: device.to_owned(),
            foreign: false,
            local_threads: None,
            remote_threads: None,
            command,
            credentials: None,
            checkpoint_every: None,
            log_limit: 64 << 20,
            silence: Duration::from_secs(10),
            allow_degraded: false,
            injections: vec![],
            log,
        }
    }

    pub(crate) fn injections_latest_first(&self) -> Vec<Injection> {
        let mut injections = self.injections.clone();
        injections.sort_by_key(|injection| injection.step);
        injections.reverse();
        injections
    }
}

/// A fault that a worker is told of at the first mark or launch at or after `step`. The device then forgets it, and
/// has to find it like any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Injection {
    pub fault: Fault,
    pub step: u64,
    pub moment: Moment,
    /// Counts through the workers that are active at the time, then through the spares, and wraps around.
    pub worker: usize,
}

impl Injection {
    /// At once, on the worker whose bytes would be delivered.
    pub fn new(fault: Fault, step: u64) -> Self {
        Self { fault, step, moment: Moment::Now, worker: 0 }
    }
}
