//! Stiff solvers with variable steps.
//!
//! | Solver | Method | Runs | Takes |
//! |---|---|---|---|
//! | [`Single`] | numerical differentiation formulas of orders 1 to 5 | on the host, a cell at a time | every system |
//! | [`Batch`] | the Rosenbrock method Rodas4 | in one kernel, on any device | see [`Batch::new`] |
//!
//! Both hold the system's modes during a step, search the step's interpolant for the first change of a switch, and
//! start afresh there. Rows and measures come from the interpolant too, so they never affect a step. Neither uses a
//! library function whose last bit could differ between machines.

mod batch;
mod control;
mod gauge;
mod outcome;
mod rows;
mod single;
mod sparse;

use std::io;

pub use batch::{Batch, BatchRun};
use blastema_device::DeviceError;
pub use outcome::{Cause, Failure, Outcome};
pub use rows::Rows;
pub use single::{Backend, Collection, Crew, Single, Solved};

/// Cells have no steps in common, so a run is counted in this many equal parts of its length instead.
pub const PARTS: u64 = 1000;

#[derive(Clone, Debug)]
pub struct Settings {
    pub cells: u64,
    pub length: f64,
    pub relative_tolerance: f64,
    /// If absent, it follows from the relative tolerance and each cell's initial state.
    pub absolute_tolerance: Option<f64>,
    /// Breaks ties between events.
    pub seed: u64,
    pub rows: Option<Rows>,
    /// The cell and the system's output for each value in a row.
    pub columns: Vec<(u64, usize)>,
}

impl Settings {
    /// An absolute tolerance is the first of these, plus the second times a scale.
    fn absolute_terms(&self) -> [f64; 2] {
        let default = [0.0, control::ABSOLUTE_PER_RELATIVE * self.relative_tolerance];
        self.absolute_tolerance.map_or(default, |given| [given, 0.0])
    }
}

/// Receives a run's rows and news. An error stops the run.
pub trait Observer {
    /// A cell that has failed gives NaN.
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()>;

    /// Now and then, with the part of the run that is done.
    fn progress(&mut self, fraction: f64) -> io::Result<()>;

    /// Whether a batch should return at the end of the present part.
    fn wants_pause(&mut self) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Error {
    Device(DeviceError),
    /// The observer's own.
    Output(io::Error),
    Ranks(blastema_cluster::Error),
}

impl From<blastema_cluster::Error> for Error {
    fn from(error: blastema_cluster::Error) -> Self {
        Self::Ranks(error)
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        Self::Device(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
