//! The options for running on several ranks.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::DONE;
use super::arguments::{Input, thread_count};
use crate::ranks::MOST_DEVICES;
use crate::{
    Cluster, Communicator, DeviceChoice, DeviceRequest, Error, ExchangeMethod, ImaginedCluster, Job, Network,
    Projection, Purpose,
};

#[derive(Args)]
#[command(next_help_heading = "Several ranks")]
pub struct Sharing {
    /// Let a tissue's ranks step each other's edges, and exchange only every K steps
    #[arg(long, value_name = "K", default_value = "1", value_parser = halo_steps)]
    halo: NonZeroU32,
    /// How ranks exchange values; the slower ways are for comparison
    #[arg(long, value_name = "HOW", value_enum, default_value = "auto")]
    exchange: ExchangeMethod,
    /// Give MPI the devices' own memory, so that nothing is copied; for GPUs it must be CUDA-aware
    #[arg(long)]
    direct: bool,
    /// A JSON file for each rank's timeline, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

fn halo_steps(text: &str) -> Result<NonZeroU32, &'static str> {
    text.parse().ok().filter(|steps: &NonZeroU32| steps.get() <= 256).ok_or("expected a number from 1 to 256")
}

impl Sharing {
    pub fn apply_to(&self, cluster: &mut Cluster) {
        (cluster.halo_steps, cluster.exchange, cluster.traced) = (self.halo, self.exchange, self.trace.is_some());
        cluster.direct = self.direct;
    }
}

#[derive(Args)]
pub struct Projecting {
    #[command(flatten)]
    input: Box<Input>,
    /// How many ranks the cluster has, each with a device like this one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=MOST_DEVICES as i64))]
    ranks: u16,
    /// interpreter, cpu, gpu or gpu:N
    #[arg(long, value_name = "D", default_value = "gpu")]
    device: DeviceChoice,
    /// Threads on the CPU [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    threads: Option<NonZeroUsize>,
    /// The most steps to time
    #[arg(long, value_name = "N", default_value = "2000")]
    steps: NonZeroU64,
    /// Of a message between two ranks, in microseconds
    #[arg(long, value_name = "US", default_value = "3", value_parser = |text: &str| number_from(0.0, text))]
    latency: f64,
    /// Into one rank, in GB/s
    #[arg(long, value_name = "GBS", default_value = "12.5", value_parser = |text: &str| number_from(0.001, text))]
    bandwidth: f64,
    /// As for run
    #[arg(long, value_name = "K", default_value = "1", value_parser = halo_steps)]
    halo: NonZeroU32,
    /// As for run; list several to compare them
    #[arg(long, value_name = "HOW", value_enum, value_delimiter = ',', default_value = "auto")]
    exchange: Vec<ExchangeMethod>,
}

fn number_from(least: f64, text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (least..=100_000.0).contains(number));
    number.ok_or_else(|| format!("expected a number from {least} to 100000"))
}

impl Projecting {
    pub fn project(self) -> Result<Projection, Error> {
        let job = Job::load(&self.input.file, self.input.options(), Purpose::Summary)?;
        let network =
            Network { latency: Duration::from_secs_f64(self.latency * 1e-6), bytes_per_second: self.bandwidth * 1e9 };
        let imagined = ImaginedCluster { ranks: self.ranks.into(), network, methods: self.exchange };
        let cluster = Cluster { halo_steps: self.halo, ..Cluster::default() };
        let device = DeviceRequest { choice: self.device, threads: self.threads, cluster, ..DeviceRequest::default() };
        job.project(&device, &imagined, self.steps.get())
    }
}

/// Runs a command as one of the ranks that a launcher started. The leader's status and message are the whole job's,
/// so the others end quietly: a launcher that saw one of them fail could stop the leader before it had said why.
pub fn as_rank(command: impl FnOnce(&Communicator) -> Result<u8, Error>) -> Result<u8, Error> {
    let ranks = crate::join_ranks()?;
    let result = crate::conclude(&ranks, command(&ranks));
    if ranks.leads() { result } else { Ok(DONE) }
}
