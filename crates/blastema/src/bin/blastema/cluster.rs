//! The options for running on several ranks.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use blastema::{Cluster, Communicator, DeviceChoice, Error, ExchangeMethod, Problem};
use clap::Args;

/// Each is a thread, with a channel to every other.
const MOST_DEVICES: usize = 256;

/// One device, or one for each of several ranks. After a GPU, a number alone names another.
#[derive(Clone)]
pub struct Devices(pub Vec<DeviceChoice>);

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

#[derive(Args)]
#[command(next_help_heading = "Several ranks")]
pub struct Sharing {
    /// Let a tissue's ranks step each other's edges, and exchange only every K steps
    #[arg(long, value_name = "K", default_value = "1", value_parser = halo_steps)]
    halo: NonZeroU32,
    /// How ranks exchange values; the slower ways are for comparison
    #[arg(long, value_name = "HOW", value_enum, default_value = "auto")]
    exchange: ExchangeMethod,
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
    }
}

/// Runs a command as one of the ranks that a launcher started. The leader's status and message are the whole job's,
/// so the others end quietly: a launcher that saw one of them fail could stop the leader before it had said why.
pub fn as_rank(command: impl FnOnce(&Communicator) -> Result<ExitCode, Error>) -> Result<ExitCode, Error> {
    let ranks = blastema::join_ranks()?;
    let result = blastema::conclude(&ranks, command(&ranks));
    if ranks.leads() { result } else { Ok(ExitCode::SUCCESS) }
}
