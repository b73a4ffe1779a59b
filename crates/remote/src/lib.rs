//! Devices in other processes: the wire protocol, workers and servers.
//!
//! A [`Link`] leads to one [`worker`] process, which is either a child or was started by a [`Server`]. This crate
//! knows no real device: the program that calls [`worker::run`] opens one. Nor does it recover from anything; it only
//! reports that a link is lost.

pub mod credentials;
mod discovery;
mod fault;
pub mod foreign;
mod link;
mod outlet;
mod process;
pub mod protocol;
mod server;
mod tls;
mod watch;
pub mod wire;
pub mod worker;

pub use credentials::{ClientCredentials, CredentialsError, ServerCredentials};
pub use discovery::{Browser, Sighting};
pub use fault::{Fault, Moment};
pub use link::{Answer, Chunk, Link, Loss};
pub use process::WorkerCommand;
pub use server::{DEFAULT_PORT, Server, ServerOptions};

/// Takes lines for people to read.
pub type Log = std::sync::Arc<dyn Fn(&str) + Send + Sync>;
