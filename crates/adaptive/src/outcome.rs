//! How the cells of a run ended.

use std::collections::BTreeSet;
use std::ops::Range;

use blastema_compiler::continuous::System;
use blastema_device::DeviceError;
use blastema_device::hash::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub cells: Range<u64>,
    /// Accepted steps, over all cells.
    pub steps: u64,
    /// In the order of cells.
    pub failures: Vec<Failure>,
    /// Whether a condition on states kept turning itself back, so that it had to be held for short times.
    pub chattered: bool,
    /// The signals that were too rough to measure in some cell.
    pub given_up: BTreeSet<usize>,
    /// Of the cells' final values.
    pub digest: Digest,
    /// Each output at the end and then each window of each signal, cell by cell within it.
    pub finals: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cell: u64,
    pub time: f64,
    pub cause: Cause,
}

/// Numbers are positions among the system's values or events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl Outcome {
    /// Before any of these cells has ended.
    pub(crate) fn awaited(system: &System, cells: Range<u64>) -> Result<Self, DeviceError> {
        let results = system.outputs.len() + system.signals.iter().map(|signal| signal.windows).sum::<usize>();
        Ok(Self { finals: room_for(results as u64, cells.end - cells.start)?, cells, ..Self::default() })
    }

    fn count(&self) -> usize {
        (self.cells.end - self.cells.start) as usize
    }

    /// One of the finals, in each cell.
    pub fn result(&self, number: usize) -> &[f64] {
        &self.finals[number * self.count()..][..self.count()]
    }

    /// Takes in the outcome of some of its cells. The failures are left in the order of arrival.
    pub(crate) fn include(&mut self, part: &Self) {
        self.steps += part.steps;
        self.failures.extend(&part.failures);
        self.chattered |= part.chattered;
        self.given_up.extend(&part.given_up);
        self.digest += part.digest;
        let (first, count) = ((part.cells.start - self.cells.start) as usize, self.count());
        for (all, own) in self.finals.chunks_mut(count).zip(part.finals.chunks(part.count().max(1))) {
            all[first..][..own.len()].copy_from_slice(own);
        }
    }
}

pub(crate) fn digest_of(value: usize, cell: u64, cells: u64, number: f64) -> Digest {
    Digest::of(value as u64 * cells + cell, number.into())
}

/// A table of NaNs.
pub(crate) fn room_for(rows: u64, columns: u64) -> Result<Vec<f64>, DeviceError> {
    let (count, mut table) = (rows.saturating_mul(columns), Vec::new());
    let bytes = count.saturating_mul(8);
    let fits = bytes < 1 << 24 || blastema_device::host_free_bytes().is_none_or(|free| bytes <= free);
    if !fits || table.try_reserve_exact(count as usize).is_err() {
        return Err(DeviceError::OutOfMemory { bytes });
    }
    table.resize(count as usize, f64::NAN);
    Ok(table)
}
