//! Flint's ways of running a model: its `-headless` command and its sweeps.

mod columns;
mod comparison;
mod headless;
mod jobs;
mod spool;
mod sweep;

pub use headless::Headless;
pub use sweep::{BestJob, Sweep, SweepOutcome};
