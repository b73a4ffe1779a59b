//! Compiles physiological models for CPU vectors and GPUs, with the same bits on every device.
//!
//! A [`Job`] is a model or an experiment file, loaded and compiled. It runs on any device and hands its rows to a
//! [`Listener`]. [`run_to_files`] does all of `blastema run`.
//!
//! ```
//! use blastema::{DeviceRequest, Given, Job, Options, Purpose, Table};
//!
//! let options = Options { length: Some(Given::option("length", "1 ms".parse()?)), ..Options::default() };
//! let job = Job::load("../../examples/action_potential.toml".as_ref(), options, Purpose::Traces)?;
//! let mut table = Table::default();
//! let summary = job.run(DeviceRequest::default(), &mut table)?;
//! assert_eq!(job.study().columns[0].title, "membrane.V");
//! assert_eq!((summary.steps, table.times.last()), (100, Some(&1.0)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Expressions are walked recursively, so call this library from a thread with [`STACK_BYTES`] of stack.

mod about;
mod adaptive;
mod background;
mod cell_tables;
pub mod cli;
mod convert;
mod devices;
mod durable;
mod estimate;
mod fields;
mod files;
mod finals;
mod flint;
mod job;
mod listing;
mod outputs;
mod pictures;
mod previews;
mod projection;
mod protection;
mod ranks;
mod recorder;
mod remd;
mod rows;
mod run;
mod sedml;
mod serving;
mod sharing;
mod stepping;
mod summary;
mod survey;

pub use blastema_cluster::Communicator;
pub use blastema_diagnostics::{Problem, Problems};
pub use blastema_experiment::{
    Amount, Column, Content, Equation, Formula, Given, Interval, Options, Purpose, Record, Recording, Study,
    method_named, precision_named,
};
pub use blastema_model::{Method, Precision};
pub use blastema_results as results;
pub use cell_tables::CellValues;
pub use convert::convert;
pub use devices::{DeviceChoice, DeviceRequest};
pub use durable::Checkpoints;
pub use flint::{BestJob, Headless, Sweep, SweepOutcome};
pub use job::{Job, Stage};
pub use outputs::{Output, Outputs, run_to_files};
pub use pictures::{Plot, PlotKind};
pub use projection::{ImaginedCluster, Network, Projected, Projection};
pub use protection::{Protection, TestFault};
pub use ranks::{Cluster, ExchangeMethod, Seat, conclude, join_ranks};
pub use remd::{RemdSummary, inspect_remd, remd_to_files};
pub use run::{Error, Event, Listener, Table};
pub use sedml::{Simulations, SimulationsSummary};
pub use serving::{credentials_folder, run_worker};
pub use sharing::Exchanged;
pub use summary::{Faults, Spread, Summary};
pub use survey::{Finding, Survey};

/// Enough for the deepest expressions that the readers accept.
pub const STACK_BYTES: usize = 256 << 20;
