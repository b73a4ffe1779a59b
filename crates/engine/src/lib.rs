//! Steps a compiled plan on any device.
//!
//! The engine knows only [`blastema_device::Device`]. It queues launches without waiting, marks every point between
//! steps, and looks at the device a few times a second, for recorded rows and for failures.
//!
//! Each of several ranks has a simulation of its own share. All of them make the same calls in the same order, and
//! the leader gets the rows and the values.

mod clock;
mod exact_sum;
mod exchange;
mod frames;
mod results;
mod simulation;
mod stepping;
mod timeline;

use std::io;

use blastema_device::DeviceError;
use blastema_model::Probe;
pub use clock::step_count;
pub use exchange::{Cooperation, Traffic, Transfer};
pub use frames::Shelf;
pub use results::Statistics;
pub use simulation::Simulation;
pub use stepping::{Observer, Schedule};
pub use timeline::{Activity, Interval};

/// An instance's first NaN or infinity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub probe: Probe,
    /// The step that produced it, counting from 1; 0 for an initial value.
    pub step: u64,
    /// The time at the end of that step.
    pub time: f64,
    /// Whether a delay that reached beyond its history may be the cause.
    pub delayed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error(transparent)]
    Output(#[from] io::Error),
    #[error(transparent)]
    Ranks(#[from] blastema_cluster::Error),
    #[error("a value of instance {} is not finite at time {}", .0.probe.instance, .0.time)]
    NonFinite(Failure),
}
