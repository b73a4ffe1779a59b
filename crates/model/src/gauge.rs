//! Measures, as a solver that chooses its own steps is asked for them.

use crate::Probe;

/// What a measure makes of a variable's course within a window of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MeasureKind {
    Crossing {
        upward: bool,
    },
    /// Until this fraction of the amplitude is gone or, without one, until the threshold is crossed again.
    Duration {
        fraction: Option<f64>,
    },
    Peak,
    Minimum,
    Mean,
    MaxSlope,
    Integral,
    Spikes,
    Final,
}

/// One measure of one variable. The probes are in cell 0.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub kind: MeasureKind,
    pub signal: Probe,
    /// Constants: the threshold, the start and the end of the first window, and the length of each further one.
    pub frame: [Probe; 4],
    pub windows: usize,
}
