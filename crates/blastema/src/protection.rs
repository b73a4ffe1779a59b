//! Running on a virtual device: from what the user asks for to a list of workers.

mod programs;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;

use blastema_device::{DeviceError, Place};
use blastema_diagnostics::Problem;
use blastema_remote::{ClientCredentials, Fault, Log, WorkerCommand};
use blastema_virtual::{Endpoint, Injection, MAX_REDUNDANCY, Options, VirtualDevice};

use crate::{DeviceChoice, DeviceRequest, credentials_folder};

/// Redundancy, spares and servers. See `docs/fault-tolerance.md`.
#[derive(Clone)]
pub struct Protection {
    /// By default, as many as the first group of `servers` lists, or one.
    pub redundancy: Option<NonZeroUsize>,
    /// The least number of spares. Those that are not listed are started where the workers are.
    pub spares: usize,
    /// A group for each virtual device. Without any, the workers are child processes.
    pub servers: Vec<Vec<Endpoint>>,
    /// Where spares run.
    pub spare_servers: Vec<Endpoint>,
    /// Whether to look for a server on the local network when no spare is left.
    pub discover: bool,
    /// By default, [`credentials_folder`].
    pub credentials: Option<PathBuf>,
    /// The steps between checkpoints in memory. By default, their measured cost decides.
    pub checkpoint_every: Option<NonZeroU64>,
    /// Whether to go on with fewer workers when no spare is left.
    pub allow_degraded: bool,
    /// To be caused on purpose.
    pub faults: Vec<TestFault>,
    /// A program that calls [`crate::run_worker`].
    pub worker: WorkerCommand,
    /// Gets a line for each fault and each step of recovery, as it happens.
    pub log: Log,
}

impl std::fmt::Debug for Protection {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Protection").field("layout", &self.layout()).finish_non_exhaustive()
    }
}

/// `KIND@STEP`. A flipped or stuck bit is in the first state of the first cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestFault {
    fault: Fault,
    /// How many steps are complete when it strikes.
    pub step: u64,
}

impl FromStr for TestFault {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let kinds = [
            ("flip", Fault::Flip(vec![])),
            ("stuck", Fault::Stuck(vec![])),
            ("kill", Fault::Kill),
            ("stall", Fault::Stall),
        ];
        let parts = text.split_once('@').and_then(|(kind, step)| Some((kind, step.parse().ok()?)));
        let (kind, step) = parts.ok_or_else(|| Problem::new("write it as KIND@STEP, such as flip@400"))?;
        let unknown = || {
            Problem::new("the faults are flip, stuck, kill and stall").suggest(kind, kinds.iter().map(|known| known.0))
        };
        kinds
            .iter()
            .find(|known| known.0 == kind)
            .map(|(_, fault)| Self { fault: fault.clone(), step })
            .ok_or_else(unknown)
    }
}

impl TestFault {
    fn aimed_at(&self, first_state: &[Place]) -> Result<Injection, DeviceError> {
        let mut fault = self.fault.clone();
        if let Fault::Flip(places) | Fault::Stuck(places) = &mut fault {
            if first_state.is_empty() {
                return Err(DeviceError::Unavailable("the model has no state to inject a fault into".into()));
            }
            *places = first_state.to_vec();
        }
        Ok(Injection::new(fault, self.step))
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Layout {
    workers: Vec<Endpoint>,
    spares: Vec<Endpoint>,
    unused: Vec<Endpoint>,
}

impl Protection {
    fn layout(&self) -> Layout {
        let local = vec![Endpoint::LOCAL];
        let (group, other_groups) = self.servers.split_first().unwrap_or((&local, &[]));
        let redundancy = self.redundancy.map_or(group.len().min(MAX_REDUNDANCY), NonZeroUsize::get);
        let (mut in_turn, mut others) = (group.iter().cycle().cloned(), other_groups.iter().flatten().cloned());
        let workers = in_turn.by_ref().take(redundancy).collect();
        let mut spares: Vec<_> = group.iter().skip(redundancy).chain(&self.spare_servers).cloned().collect();
        spares.extend(others.by_ref().chain(in_turn).take(self.spares.saturating_sub(spares.len())));
        Layout { workers, spares, unused: others.collect() }
    }

    /// Whether any worker runs on this machine and on whichever device the run chooses.
    pub(crate) fn leaves_a_choice(&self) -> bool {
        self.layout().workers.contains(&Endpoint::LOCAL)
    }

    pub(crate) fn open(
        &self,
        request: &DeviceRequest,
        candidate: DeviceChoice,
        first_state: Option<&[Place]>,
    ) -> Result<VirtualDevice, DeviceError> {
        let Layout { mut workers, mut spares, unused } = self.layout();
        for endpoint in unused {
            (self.log)(&format!(
                "{endpoint} is not used: this run needs one virtual device, and commas join its workers"
            ));
        }
        for endpoint in workers.iter_mut().chain(&mut spares).filter(|endpoint| **endpoint == Endpoint::LOCAL) {
            endpoint.device = Some(candidate.to_string());
        }
        let needs_credentials =
            self.discover || workers.iter().chain(&spares).any(|endpoint| endpoint.server.is_some());
        let credentials = needs_credentials.then(|| self.load_credentials()).transpose();

        // Workers that each took all cores would only get in each other's way.
        let is_on_gpu = |endpoint: &Endpoint| endpoint.device.as_ref().is_some_and(|device| device.starts_with("gpu"));
        let sharing = workers.iter().filter(|endpoint| endpoint.server.is_none() && !is_on_gpu(endpoint)).count();
        let threads = request.threads.map(NonZeroUsize::get);
        VirtualDevice::open(&Options {
            workers,
            spares,
            discover: self.discover,
            local_threads: threads.or(Some((request.thread_count() / sharing.max(1)).max(1))),
            remote_threads: threads,
            credentials: credentials.map_err(|problem| DeviceError::Unavailable(problem.message))?,
            checkpoint_every: self.checkpoint_every,
            allow_degraded: self.allow_degraded,
            injections: (self.faults.iter().filter_map(|fault| Some(fault.aimed_at(first_state?))))
                .collect::<Result<_, _>>()?,
            ..Options::local(self.worker.clone(), &request.choice.to_string(), 0, 0, self.log.clone())
        })
    }

    fn load_credentials(&self) -> Result<ClientCredentials, Problem> {
        let folder = self.credentials.clone().map_or_else(credentials_folder, Ok)?;
        ClientCredentials::load(&folder).map_err(|error| Problem::new(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts of the workers, the spares and what is unused.
    fn layout(servers: &str, redundancy: usize, spares: usize, spare_servers: &str) -> [String; 3] {
        let parse = |list| Endpoint::parse_groups(list).unwrap_or_default();
        let protection = Protection {
            redundancy: NonZeroUsize::new(redundancy),
            spares,
            servers: parse(servers),
            spare_servers: parse(spare_servers).concat(),
            discover: false,
            credentials: None,
            checkpoint_every: None,
            allow_degraded: false,
            faults: vec![],
            worker: WorkerCommand { program: PathBuf::new(), arguments: vec![] },
            log: std::sync::Arc::new(|_| ()),
        };
        let Layout { workers, spares, unused } = protection.layout();
        let host = |endpoint: Endpoint| endpoint.server.map_or("-".into(), |server| server.0);
        [workers, spares, unused].map(|endpoints| endpoints.into_iter().map(host).collect())
    }

    #[test]
    fn listed_servers_are_used_before_any_is_used_twice() {
        assert_eq!(layout("", 0, 0, ""), ["-", "", ""]);
        assert_eq!(layout("", 2, 2, "s"), ["--", "s-", ""]);
        assert_eq!(layout("a,b", 0, 0, "s t"), ["ab", "st", ""]);
        assert_eq!(layout("a,b", 3, 2, ""), ["aba", "ba", ""]);
        assert_eq!(layout("a,b,c", 2, 1, ""), ["ab", "c", ""]);
        assert_eq!(layout("a,b,c,d,e", 0, 0, ""), ["abcd", "e", ""]);
        assert_eq!(layout("a,b c,d", 0, 1, ""), ["ab", "c", "d"]);
    }
}
