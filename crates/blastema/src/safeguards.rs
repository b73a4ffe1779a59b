//! The options for fault tolerance as a user states them, and what they ask of a run.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use blastema_diagnostics::{Problem, Problems};
use blastema_remote::{Log, WorkerCommand};
use blastema_virtual::{Endpoint, MAX_REDUNDANCY};
use clap::{Args, value_parser};

use crate::{Checkpoints, DeviceChoice, Protection, TestFault};

const MOST_SPARES: u8 = 64;

/// The options for workers and checkpoints, from which a [`crate::DeviceRequest`] gets its own.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Fault tolerance", about = None, long_about = None)]
pub struct Safeguards {
    /// Compute on N workers, 1 to 4, and compare their results
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=MAX_REDUNDANCY as i64))]
    pub redundancy: Option<u8>,
    /// Keep at least N spare workers ready to take over
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=i64::from(MOST_SPARES)))]
    pub spares: Option<u8>,
    /// Where the workers run, such as "node1:0,node2:0" or "local/gpu,local/cpu" [default: child processes]
    #[arg(long, value_name = "LIST")]
    pub servers: Option<Servers>,
    /// Where spares run, such as "node3 local/cpu"
    #[arg(long, value_name = "LIST")]
    pub spare_servers: Option<Servers>,
    /// When no spare is left, look for a server on the local network
    #[arg(long)]
    pub discover: bool,
    /// When no spare is left, go on with fewer workers instead of stopping
    #[arg(long)]
    pub allow_degraded: bool,
    /// The folder that `blastema credentials` made
    #[arg(long, value_name = "DIR")]
    pub credentials: Option<PathBuf>,
    /// A folder for checkpoints that outlast the process; Ctrl-C then saves one before it ends the run
    #[arg(long, value_name = "DIR")]
    pub checkpoint: Option<PathBuf>,
    /// Continue from the folder's last checkpoint, or start afresh if it has none yet
    #[arg(long, requires = "checkpoint")]
    pub resume: bool,
    /// Steps between checkpoints: in the folder if there is one, else in memory [default: by their measured cost]
    #[arg(long, value_name = "STEPS")]
    pub checkpoint_every: Option<NonZeroU64>,
    /// Cause a fault on one worker: flip, stuck, kill or stall; repeat for more. It may change in any release
    #[arg(long, value_name = "KIND@STEP")]
    pub inject: Vec<TestFault>,
}

/// Where workers run. In its text, spaces separate virtual devices, and commas join the workers of one.
#[derive(Clone, Debug)]
pub struct Servers(Vec<Vec<Endpoint>>);

impl FromStr for Servers {
    type Err = Problem;

    fn from_str(list: &str) -> Result<Self, Problem> {
        let groups = Endpoint::parse_groups(list).map_err(Problem::new)?;
        let mut devices = groups.iter().flatten().flat_map(|endpoint| &endpoint.device);
        devices.try_for_each(|name| name.parse::<DeviceChoice>().map(drop))?;
        Ok(Self(groups))
    }
}

impl Safeguards {
    fn asks_for_workers(&self) -> bool {
        let has_counts = self.redundancy.is_some() || self.spares.is_some();
        let has_places = self.servers.is_some() || self.spare_servers.is_some() || self.discover;
        has_counts || has_places || !self.inject.is_empty()
    }

    /// Refuses what cannot be done, and returns a warning for each option that has no effect.
    pub fn check(&self) -> Result<Problems, Problem> {
        if self.redundancy.is_some_and(|count| !(1..=MAX_REDUNDANCY).contains(&count.into())) {
            return Err(Problem::new(format!("--redundancy: expected a number from 1 to {MAX_REDUNDANCY}")));
        }
        if self.spares > Some(MOST_SPARES) {
            return Err(Problem::new(format!("--spares: expected a number from 0 to {MOST_SPARES}")));
        }
        if self.resume && self.checkpoint.is_none() {
            return Err(Problem::new("--resume: it needs the folder that --checkpoint names"));
        }
        let idle = [
            (
                self.checkpoint.is_none() && self.checkpoint_every.is_some(),
                "without --checkpoint, --redundancy, --spares or --servers, nothing is saved for recovery",
            ),
            (self.allow_degraded, "without --redundancy, --spares or --servers, --allow-degraded has no effect"),
        ];
        let idle = idle.into_iter().filter(|(is_given, _)| *is_given && !self.asks_for_workers());
        Ok(Problems(idle.map(|(_, message)| Problem::new(message)).collect()))
    }

    /// `None` without a folder. Setting `interrupted` makes the run save a checkpoint and stop.
    pub fn checkpoints(&self, interrupted: Arc<AtomicBool>) -> Option<Checkpoints> {
        let folder = self.checkpoint.clone()?;
        Some(Checkpoints { folder, every: self.checkpoint_every, resume: self.resume, interrupted })
    }

    /// `None` for a run in this process.
    pub fn protection(&self, worker: WorkerCommand, log: Log) -> Option<Protection> {
        let groups = |list: &Option<Servers>| list.clone().map_or(vec![], |servers| servers.0);
        self.asks_for_workers().then(|| Protection {
            redundancy: self.redundancy.and_then(|count| NonZeroUsize::new(count.into())),
            spares: self.spares.unwrap_or(0).into(),
            servers: groups(&self.servers),
            spare_servers: groups(&self.spare_servers).concat(),
            discover: self.discover,
            credentials: self.credentials.clone(),
            checkpoint_every: self.checkpoint_every.filter(|_| self.checkpoint.is_none()),
            allow_degraded: self.allow_degraded,
            faults: self.inject.clone(),
            worker,
            log,
        })
    }
}
