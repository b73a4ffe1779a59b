//! Compiles physiological models for CPU vectors and GPUs, with the same bits on every device.
//!
//! The `blastema` command and the Python package are both thin shells over this library.
//!
//! ```
//! use blastema::{Model, Run, Values};
//!
//! let model = Model::load("../../examples/models/luo_rudy_1991.cellml")?;
//! let run = Run::at([0.0, 5.0]).record("membrane.V").set(Values::by_cell("membrane.V", vec![-84.0, -40.0]));
//! let outcome = model.run(run)?;
//! assert_eq!(outcome.rows.values[..2], [-84.0, -40.0]);
//! assert!(outcome.rows.values[2] < -80.0 && outcome.rows.values[3] > 0.0, "only the second cell fires");
//! # Ok::<(), blastema::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run a model or an experiment many times, with the results in memory | [`Model`], [`Run`], [`Outcome`] |
//! | Take the rows as they come, or look at the generated code | [`Job`], [`Listener`] |
//! | Write result files, as `blastema run` does | [`run_to_files`]; [`Simulations`] for SED-ML, [`Sweep`] for Flint's sweeps |
//! | Run replica-exchange molecular dynamics | [`run_remd`], [`remd_to_files`] |
//! | Choose devices, redundancy and checkpoints | [`DeviceRequest`], [`Devices`], [`Safeguards`], [`Survey`] |
//! | Run under MPI | [`join_ranks`], [`Cluster`], [`conclude`] |
//! | Read, convert and draw results | [`results`], [`convert()`], [`Plot`] |
//! | Be the command | [`cli::main`] |
//!
//! Later releases may add fields to the structs of settings, such as [`Run`] and [`Options`], so build them with their
//! methods or end them with `..Default::default()`.
//!
//! Faults in the input come back as [`Problems`], each with its file, its line and advice where those are known.
//!
//! Expressions are walked recursively, so give a thread that loads other people's files [`STACK_BYTES`] of stack.

#![warn(missing_docs)]

mod about;
mod adaptive;
mod background;
mod cell_tables;
pub mod cli;
mod collector;
mod convert;
mod devices;
mod durable;
mod estimate;
mod fields;
mod files;
mod finals;
mod flint;
mod job;
mod kept;
mod listing;
mod model;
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
mod safeguards;
mod sedml;
mod serving;
mod sharing;
mod source;
mod stepping;
mod summary;
mod survey;
mod times;

pub use blastema_cluster::Communicator;
pub use blastema_cuda::look_for_nvrtc_in;
pub use blastema_device::{DeviceInfo, DeviceKind};
pub use blastema_diagnostics::{Location, Problem, Problems};
pub use blastema_experiment::{
    Amount, Attachments, Column, Content, Equation, Formula, Given, Interval, Options, Origin, Purpose, Record,
    Recording, Site, Study, Timing, Values, method_named, precision_named,
};
pub use blastema_model::{Method, Precision};
pub use blastema_remd::Report as RemdReport;
pub use blastema_remote::{Log, WorkerCommand};
pub use blastema_results as results;
pub use blastema_virtual::Endpoint;
pub use cell_tables::CellValues;
pub use collector::Watcher;
pub use convert::convert;
pub use devices::{DeviceChoice, DeviceRequest};
pub use durable::Checkpoints;
pub use flint::{BestJob, Headless, Sweep, SweepOutcome};
pub use job::{Job, Stage};
pub use listing::VariableInfo;
pub use model::{Arrangement, CellResult, Model, Outcome, Run, Trace};
pub use outputs::{Output, Outputs, run_to_files};
pub use pictures::{Plot, PlotKind};
pub use projection::{ImaginedCluster, Network, Projected, Projection};
pub use protection::{Protection, TestFault};
pub use ranks::{Cluster, Devices, ExchangeMethod, Seat, conclude, join_ranks};
pub use remd::{RemdOutcome, RemdSummary, inspect_remd, remd_to_files, run_remd};
pub use run::{Error, Event, Listener, Table};
pub use safeguards::{Safeguards, Servers};
pub use sedml::{Simulations, SimulationsSummary};
pub use serving::{credentials_folder, run_worker};
pub use sharing::Exchanged;
pub use source::Description;
pub use summary::{Faults, Spread, Summary};
pub use survey::{Finding, Survey};

/// Enough for the deepest expressions that the readers accept.
pub const STACK_BYTES: usize = 256 << 20;
