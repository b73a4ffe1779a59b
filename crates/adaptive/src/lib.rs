//! Stiff solvers with variable steps.
//!
//! | Solver | Method | Runs | Takes |
//! |---|---|---|---|
//! | [`Single`] | numerical differentiation formulas of orders 1 to 5 | on the host, a cell at a time | every system |
//! | [`Batch`] | the Rosenbrock method Rodas4 | in one kernel, on any device | see [`Batch::new`] |
//!
//! Both hold the system's modes during a step, search the step's interpolant for the first change of a switch, and
//! start afresh there. Rows come from the interpolant too, so they never affect a step. Neither uses a library
//! function whose last bit could differ between machines.

mod batch;
mod control;
mod rows;
mod single;
mod sparse;

use std::io;

pub use batch::Batch;
use blastema_device::hash::Digest;
use blastema_device::{DeviceError, DeviceInfo};
pub use rows::Rows;
pub use single::{Backend, Single};

#[derive(Clone, Debug)]
pub struct Settings {
    pub cells: u64,
    pub length: f64,
    pub relative_tolerance: f64,
    /// If absent, it follows from the relative tolerance and the size of each cell's initial state.
    pub absolute_tolerance: Option<f64>,
    /// Breaks ties between events.
    pub seed: u64,
    pub rows: Option<Rows>,
    /// The cell and the system's output for each value in a row.
    pub columns: Vec<(u64, usize)>,
}

/// Receives a run's rows and news. An error stops the run.
pub trait Observer {
    /// The first step is about to be taken.
    fn started(&mut self, device: &DeviceInfo) -> io::Result<()>;

    /// A cell that has failed gives NaN.
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()>;

    /// Now and then, with the part of the run that is done.
    fn progress(&mut self, fraction: f64) -> io::Result<()>;
}

#[derive(Debug)]
pub enum Error {
    Device(DeviceError),
    /// The observer's own.
    Output(io::Error),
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

#[derive(Clone, Debug)]
pub struct Outcome {
    /// What computed the rates at the end.
    pub device: DeviceInfo,
    /// Accepted steps, over all cells.
    pub steps: u64,
    /// In the order of cells.
    pub failures: Vec<Failure>,
    /// Whether a condition on states kept turning itself back, so that it had to be held for short times.
    pub chattered: bool,
    /// Of the cells' final values.
    pub digest: Digest,
    /// Each output at the end, cell by cell within it.
    pub finals: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub cell: u64,
    pub time: f64,
    pub cause: Cause,
}

/// Numbers are positions among the system's values or events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This value or its rate.
    NotFinite(usize),
    /// No useful step meets the tolerance, mostly because of this value.
    StepTooSmall(usize),
    /// The implicit equations have no solution that could be found, or do not determine this unknown.
    Unsolved(usize),
    /// Events or switches follow each other without end while time stands still.
    Endless,
    /// This event's delay is negative or NaN.
    BadDelay(usize),
    /// This value is wanted at a time in the future.
    NegativeLag(usize),
    /// In a batch, an event was triggered again at the instant at which it was waiting to be executed.
    Retriggered,
}

fn digest_of(value: usize, cell: u64, cells: u64, number: f64) -> Digest {
    Digest::of(value as u64 * cells + cell, number.into())
}
