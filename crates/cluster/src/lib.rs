//! Messages between the ranks of a run, and the division of a model among them.
//!
//! A rank is a process that an MPI launcher started, or a thread of this one. Both sit behind [`Communicator`], so
//! one process can drive several devices, and tests need no MPI.

mod communicator;
mod direct;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod partition;
mod replay;
mod threads;

pub use communicator::{Communicator, Error, Result};
pub use direct::{Memory, Parcel};
pub use launcher::join_launched_ranks;
pub use partition::{Owners, Partition, share_start};
pub use replay::{Network, Tape};
