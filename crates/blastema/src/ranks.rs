//! What any kind of run needs on several ranks: starting them, giving each its device, and ending them together.

use std::num::{NonZeroU32, NonZeroUsize};
use std::str::FromStr;
use std::sync::Arc;

use blastema_cluster::Communicator;
use blastema_compiler::Ahead;
use blastema_cuda::Gpu;
use blastema_diagnostics::Problem;
use blastema_engine::{Cooperation, Transfer};
use serde::{Deserialize, Serialize};

use crate::{DeviceChoice, DeviceRequest, Error, Faults, Listener, STACK_BYTES};

/// Each is a thread, with a channel to every other.
pub(crate) const MOST_DEVICES: usize = 256;

/// One device, or a list such as `cpu,gpu:0,1` with one for each of several ranks. After a GPU, a number alone names
/// another.
#[derive(Clone, Debug)]
pub struct Devices(Vec<DeviceChoice>);

impl FromStr for Devices {
    type Err = Problem;

    fn from_str(list: &str) -> Result<Self, Problem> {
        let mut devices = Vec::new();
        for name in list.split(',').map(str::trim) {
            devices.push(match (devices.last(), name.parse()) {
                (Some(DeviceChoice::Gpu(_)), Ok(number)) => DeviceChoice::Gpu(number),
                _ => name.parse()?,
            });
        }
        if devices.len() > MOST_DEVICES {
            return Err(Problem::new(format!("one process drives at most {MOST_DEVICES} devices")));
        }
        Ok(Self(devices))
    }
}

impl Devices {
    /// A request for these devices, with all else at its default. `ranks` are those that a launcher started.
    pub fn request(&self, ranks: Communicator) -> DeviceRequest {
        let cluster = Cluster { ranks, more_devices: self.0[1..].to_vec(), ..Cluster::default() };
        DeviceRequest { choice: self.0[0], cluster, ..DeviceRequest::default() }
    }
}

/// How a run is spread over ranks. It never changes the result. See `docs/cluster.md`.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// From [`join_ranks`].
    pub ranks: Communicator,
    /// The devices of further ranks, which are threads of this process.
    pub more_devices: Vec<DeviceChoice>,
    /// How values cross between ranks.
    pub exchange: ExchangeMethod,
    /// The steps between a tissue's exchanges.
    pub halo_steps: NonZeroU32,
    /// Whether MPI is given the devices' own memory. For a GPU it must be CUDA-aware.
    pub direct: bool,
    /// Whether to fill [`crate::Summary::timelines`].
    pub traced: bool,
    /// A run fills it in.
    pub seat: Seat,
}

/// What a rank finds out about its place among the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat {
    /// How many ranks before this one take a GPU of its machine.
    gpu_turn: usize,
    /// How many use its GPU, itself included; 0 unless it was asked to use one in this process.
    gpu_users: usize,
    /// The others are only a tape, so it has the machine to itself whatever they say.
    is_replayed: bool,
}

impl Seat {
    pub(crate) const REPLAYED: Self = Self { gpu_turn: 0, gpu_users: 0, is_replayed: true };
}

impl Default for Cluster {
    fn default() -> Self {
        let (ranks, more_devices, exchange, seat) = Default::default();
        Self { ranks, more_devices, exchange, halo_steps: NonZeroU32::MIN, direct: false, traced: false, seat }
    }
}

/// Each improves on the one before. All but the last are there to be measured against it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ExchangeMethod {
    /// Each phase copies all changing values to the host and back
    Everything,
    /// Each phase copies all values that any phase communicates
    Communicated,
    /// Each phase moves only its own, through pinned memory
    Phase,
    /// And cheap equations are computed on both sides of a cut
    Recompute,
    /// And the interior is computed during the exchange
    Overlap,
    /// Or the equations that need no neighbour are, for all cells
    Ahead,
    /// Whichever of the last three suits the device and the number of cells
    #[default]
    Auto,
}

impl ExchangeMethod {
    pub(crate) fn recomputes(self) -> bool {
        !matches!(self, Self::Everything | Self::Communicated | Self::Phase)
    }
}

/// Connects to the other ranks, if `mpirun` or `srun` started any. Every rank then makes the same calls, and at last
/// [`conclude`]. Only the leader writes files.
pub fn join_ranks() -> Result<Communicator, Error> {
    Ok(blastema_cluster::join_launched_ranks()?)
}

impl From<blastema_cluster::Error> for Error {
    fn from(error: blastema_cluster::Error) -> Self {
        match error {
            blastema_cluster::Error::Stopped(rank) => Self::Stopped(rank),
            error => Problem::new(error.to_string()).into(),
        }
    }
}

/// Waits for all ranks to end. A rank's own error stands; otherwise that of the first rank that failed takes the
/// place of its result, so the leader has the one message to show.
pub fn conclude<T>(ranks: &Communicator, result: Result<T, Error>) -> Result<T, Error> {
    settle(result, |cause| ranks.close(cause))
}

/// Why a rank failed, unless it did not or only followed another.
type Cause = Option<String>;

fn settle<T>(result: Result<T, Error>, confer: impl FnOnce(Cause) -> Vec<Option<Cause>>) -> Result<T, Error> {
    let cause = result.as_ref().err().filter(|error| !matches!(error, Error::Stopped(_))).map(Error::to_string);
    let is_cause = cause.is_some();
    let failed = |(rank, word): (usize, Option<Cause>)| {
        let cause = word.unwrap_or_else(|| Some("it crashed, which is a bug in Blastema".into()))?;
        Some(Problem::new(format!("rank {rank}: {cause}")))
    };
    match confer(cause).into_iter().enumerate().find_map(failed) {
        Some(problem) if !is_cause => Err(problem.into()),
        _ => result,
    }
}

/// Refuses a rank whose release or whose description of the run is not the leader's.
pub(crate) fn require_agreement<T>(ranks: &Communicator, run: T) -> Result<(), Error>
where
    T: Clone + PartialEq + Serialize + serde::de::DeserializeOwned,
{
    let run = (env!("CARGO_PKG_VERSION").to_owned(), run);
    if ranks.broadcast(|| run.clone())? != run {
        let problem = Problem::new("its input files, options or release of Blastema are not those of rank 0");
        return Err(problem.help("start all ranks with one command, on files that all of them see").into());
    }
    Ok(())
}

pub(crate) struct Deaf;

impl Listener for Deaf {
    fn row(&mut self, _: f64, _: &[f64]) -> std::io::Result<()> {
        Ok(())
    }
}

/// Does `work` for the first request here, and for each other on a thread.
pub(crate) fn with_followers<T>(
    requests: Vec<DeviceRequest>,
    listener: &mut dyn Listener,
    work: impl Fn(DeviceRequest, &mut dyn Listener) -> Result<T, Error> + Sync,
) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let mut requests = requests.into_iter();
        let leader = requests.next().expect("there are several");
        for request in requests {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let started = thread.spawn_scoped(scope, || drop(work(request, &mut Deaf)));
            started.map_err(|error| Problem::new(format!("cannot start a thread: {error}")))?;
        }
        work(leader, listener)
    })
}

impl DeviceRequest {
    /// Does `work` as each rank of this process, with a request for that rank's own device. It ends on
    /// all ranks together, as in [`conclude`], but they stay connected for further work.
    pub(crate) fn on_each_rank<T>(
        mut self,
        listener: &mut dyn Listener,
        work: impl Fn(&Self, &mut dyn Listener) -> Result<T, Error> + Sync,
    ) -> Result<T, Error> {
        let is_threaded = !self.cluster.more_devices.is_empty();
        let as_rank = |mut request: Self, listener: &mut dyn Listener| {
            let shared = if is_threaded { Ok(()) } else { request.share_machine() };
            let seated = shared.and_then(|()| request.count_gpu_users()).and_then(|()| request.take_own_part());
            let result = seated.and_then(|()| work(&request, listener));
            settle(result, |cause| request.cluster.ranks.regroup(cause))
        };
        if !is_threaded {
            return as_rank(self, listener);
        }
        if !self.cluster.ranks.is_alone() {
            let help = "give --device one name, and start a rank for each device";
            return Err(Problem::new("under MPI each rank has one device").help(help).into());
        }
        let devices: Vec<_> = [self.choice].into_iter().chain(std::mem::take(&mut self.cluster.more_devices)).collect();
        self.share_cores(devices.iter().filter(|device| !matches!(device, DeviceChoice::Gpu(_))).count());
        let ends = Communicator::for_threads(devices.len()).into_iter().zip(devices);
        let request =
            |(ranks, choice)| Self { choice, cluster: Cluster { ranks, ..self.cluster.clone() }, ..self.clone() };
        with_followers(ends.map(request).collect(), listener, as_rank)
    }

    /// Processes on one machine take its GPUs in turn, and those that may use the same cores divide them.
    fn share_machine(&mut self) -> Result<(), Error> {
        let ranks = self.cluster.ranks.clone();
        if ranks.is_alone() {
            return Ok(());
        }
        // Where there is no `/proc`, as on macOS, processes are not bound to cores either.
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let machine = rustix::system::uname().nodename().to_bytes().to_vec();
        let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap_or_default().to_owned();
        let places = ranks.combine((machine, cores), |all| all)?;
        if !self.cluster.seat.is_replayed {
            let own = &places[ranks.rank()];
            self.cluster.seat.gpu_turn = places[..ranks.rank()].iter().filter(|place| place.0 == own.0).count();
            self.share_cores(places.iter().filter(|&place| place == own).count());
        }
        Ok(())
    }

    fn count_gpu_users(&mut self) -> Result<(), Error> {
        let Cluster { ranks, seat, .. } = &self.cluster;
        if ranks.is_alone() {
            return Ok(());
        }
        let own = match self.cluster.own_device(self.choice) {
            DeviceChoice::Gpu(number) if self.protection.is_none() => Gpu::identity(number),
            _ => None,
        };
        let users = ranks.combine(own, |all| all)?.into_iter().filter(|card| card.is_some() && *card == own).count();
        self.cluster.seat.gpu_users = if seat.is_replayed { own.is_some().into() } else { users };
        Ok(())
    }

    fn share_cores(&mut self, ranks: usize) {
        self.threads = self.threads.or(NonZeroUsize::new((self.thread_count() / ranks.max(1)).max(1)));
    }

    /// Each rank's virtual device has a group of servers of its own.
    fn take_own_part(&mut self) -> Result<(), Error> {
        let (rank, size) = (self.cluster.ranks.rank(), self.cluster.ranks.size());
        let Some(protection) = self.protection.as_mut().filter(|_| size > 1) else { return Ok(()) };
        let groups = protection.servers.len();
        if (1..size).contains(&groups) {
            let problem =
                Problem::new(format!("{size} ranks need as many virtual devices, but --servers lists {groups}"));
            return Err(problem.help("spaces separate virtual devices, and commas join the workers of one").into());
        }
        protection.servers = protection.servers.iter().skip(rank).step_by(size).cloned().collect();
        let log = protection.log.clone();
        protection.log = Arc::new(move |line| log(&format!("rank {rank}: {line}")));
        Ok(())
    }
}

impl Cluster {
    /// The device that this rank opens when all are given `choice`.
    pub(crate) fn own_device(&self, choice: DeviceChoice) -> DeviceChoice {
        match choice {
            DeviceChoice::Gpu(first) if self.seat.gpu_turn > 0 && first < Gpu::count() => {
                DeviceChoice::Gpu((first + self.seat.gpu_turn) % Gpu::count())
            }
            choice => choice,
        }
    }

    pub(crate) fn cooperation(&self) -> Cooperation {
        let transfer = match self.exchange {
            ExchangeMethod::Everything => Transfer::Everything,
            ExchangeMethod::Communicated => Transfer::Communicated,
            ExchangeMethod::Phase | ExchangeMethod::Recompute => Transfer::Phase,
            ExchangeMethod::Overlap | ExchangeMethod::Ahead => Transfer::Overlapped,
            // The other users' kernels already fill the wait.
            ExchangeMethod::Auto if self.seat.gpu_users > 1 => Transfer::Phase,
            ExchangeMethod::Auto => Transfer::Best,
        };
        Cooperation { ranks: self.ranks.clone(), transfer, direct: self.direct, traced: self.traced }
    }

    pub(crate) fn ahead(&self) -> Ahead {
        match self.exchange {
            ExchangeMethod::Ahead => Ahead::Always,
            ExchangeMethod::Auto if self.seat.gpu_users == 1 => Ahead::IfSmall,
            _ => Ahead::Never,
        }
    }
}

impl Faults {
    /// The sums over all ranks.
    pub(crate) fn over(self, ranks: &Communicator) -> Result<Self, Error> {
        let add = |a: Self, b: Self| Self {
            detected: a.detected + b.detected,
            rollbacks: a.rollbacks + b.rollbacks,
            migrations: a.migrations + b.migrations,
        };
        Ok(ranks.combine(self, |all| all.into_iter().fold(Self::default(), add))?)
    }
}
