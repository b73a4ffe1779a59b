//! Populations in which each cell takes its own steps, as kernels for any device.
//!
//! | Kernel | Does, for each cell |
//! |---|---|
//! | `start` | computes the invariants and the values at time 0 |
//! | `advance` | steps until the cell has passed a given time, and keeps the interpolant of the step that did |
//! | `observe` | computes the outputs at that time |
//!
//! The given times only interrupt a cell; they never shorten a step.

mod fields;
mod kernels;
mod meter;
mod rosenbrock;
mod run;
mod stops;
mod watch;

use blastema_compiler::continuous::System;
use blastema_kernel::Kernel;
use fields::Fields;
pub use run::BatchRun;

use crate::sparse::Elimination;

/// Straight code for more multiplications than this takes too long to compile.
const MOST_OPERATIONS: usize = 20_000;

pub struct Batch {
    fields: Fields,
    kernels: Vec<Kernel>,
    outputs: u64,
}

impl Batch {
    /// The error names what a batch cannot do. Each would need memory or loops without a bound known beforehand.
    pub fn new(system: &System) -> Result<Self, &'static str> {
        let obstacles = [
            (system.unknowns() > system.states, "implicit equations"),
            (!system.queries.is_empty(), "delays"),
            (system.events.iter().any(|event| event.delay.is_some()), "delayed events"),
            (system.events.iter().any(|event| event.priority.is_some()), "events with priorities"),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(is_there, _)| *is_there) {
            return Err(obstacle);
        }
        let elimination = Elimination::of(system);
        if elimination.operations + elimination.stored() > MOST_OPERATIONS {
            return Err("a large Jacobian");
        }
        let fields = Fields::of(system);
        let kernels = kernels::all(system, &fields, &elimination);
        Ok(Self { fields, kernels, outputs: system.outputs.len() as u64 })
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// What the buffers take for so many cells.
    pub fn bytes(&self, cells: u64) -> u64 {
        (self.fields.count() + self.outputs).saturating_mul(cells).saturating_mul(8)
    }
}
