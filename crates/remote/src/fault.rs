//! Faults that a worker can be told to suffer, for tests and demonstrations.

use blastema_device::Place;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// Inverts the top mantissa bit of these elements, or the lowest bit of an integer. A foreign device's memory
    /// is taken to hold doubles.
    Flip(Vec<Place>),
    /// Inverts the same bit, and forces it to that value again after every later step.
    Stuck(Vec<Place>),
    /// The process dies of SIGKILL.
    Kill,
    /// The process stops, as by SIGSTOP.
    Stall,
    /// The device never returns, while the process still sends heartbeats.
    Hang,
    /// The process dies halfway through sending a frame.
    Truncate,
}

/// When a worker that was told of a fault suffers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    Now,
    /// At its next checkpoint, between hashing its memory and copying it.
    Snapshot,
    /// When it has sent one chunk of a checkpoint.
    Drain,
    /// At the first launch after it is next rolled back or called in.
    Replay,
}
