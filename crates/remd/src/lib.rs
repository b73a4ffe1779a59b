//! Replica-exchange molecular dynamics of atoms with pair potentials, with the same bits on every device.
//!
//! A [`Setup`] is a checked run file. A [`Simulation`] runs it on a device, alone or as one of several ranks, one
//! [`Batch`] of samples at a time. Its final [`Tallies`] make a [`Report`].
//!
//! | Atoms | Forces | A launch is |
//! |---|---|---|
//! | up to 256 | all pairs, in group memory | all steps up to the next exchange |
//! | more, in a small box or without a cut-off | all pairs | part of a step |
//! | more | lists of neighbours on a grid | part of a step |
//!
//! None of this can change a result: pair sums are in fixed point, and random numbers are keyed by what they are for.

mod cell;
mod formats;
mod grid;
mod input;
mod kernels;
mod layout;
mod machine;
mod potential;
mod report;
mod reweight;
mod setup;
mod share;
mod simulation;
mod start;
mod units;
mod xyz;

pub use cell::{Cell, Vector};
pub use formats::{Encoder, Piece, Stream};
pub use layout::Observable;
pub use machine::{Error, kernels};
pub use potential::{Pair, Potential, Truncation};
pub use report::{Initial, Minimum, Report, Rung, Tallies};
pub use reweight::HeatCapacity;
pub use setup::{Dynamics, Exchange, Minimise, Output, Setup, Source, Species, Start, System, Wall};
pub use simulation::{Batch, Simulation};
pub use units::Units;
