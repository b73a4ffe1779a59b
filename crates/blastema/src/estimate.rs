//! How long each kind of device would take, start-up and compiling included.
//!
//! The figures need only be right within a small factor: near a tie, either choice is about as good. Those of
//! the host come from Luo-Rudy and O'Hara-Rudy runs on one AVX-512 core; the GPU's are rough estimates.

use blastema_kernel::{Kernel, walk};

pub(crate) fn statements(kernels: &[Kernel]) -> f64 {
    let mut statements = 0.0;
    kernels.iter().for_each(|kernel| walk(&kernel.body.block, &mut |_| statements += 1.0));
    statements
}

/// The size of a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub steps: f64,
    /// Over all instances.
    pub operations_per_step: f64,
    pub launches_per_step: f64,
    pub rows: f64,
    /// The instances of the largest class, which can run side by side.
    pub width: f64,
    /// The statements of all kernels.
    pub statements: f64,
}

impl Work {
    pub fn on_interpreter(&self, threads: usize) -> f64 {
        // Several instances take at least a block of 16 lanes.
        let operation = if self.width > 1.0 { 7e-10 * (16.0 / self.width).max(1.0) } else { 3e-9 };
        self.steps * (self.operations_per_step * operation / self.busy_threads(threads) + self.launches_per_step * 1e-6)
    }

    pub fn on_cpu(&self, threads: usize, cached: bool) -> f64 {
        let start = if cached { 0.005 } else { 0.2 + self.statements * 5e-4 };
        let lanes = self.width.min(4.0) * self.busy_threads(threads);
        start + self.steps * (self.operations_per_step * 3e-10 / lanes + self.launches_per_step * 1e-6)
    }

    pub fn on_gpu(&self) -> f64 {
        let start = 0.7 + self.statements * 5e-4;
        // One GPU thread is slow, and it takes many to hide that.
        let step = self.operations_per_step * 4e-9 / self.width.min(20_000.0) + self.launches_per_step * 4e-6;
        start + self.steps * step + self.rows * 2e-5
    }

    fn busy_threads(&self, threads: usize) -> f64 {
        (self.width / 64.0).clamp(1.0, threads as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fastest(cells: f64, steps: f64, cached: bool) -> usize {
        let operations_per_step = 800.0 * cells;
        let work =
            Work { steps, operations_per_step, launches_per_step: 0.0, rows: 100.0, width: cells, statements: 2e3 };
        let times = [work.on_interpreter(8), work.on_cpu(8, cached), work.on_gpu()];
        (0..3).min_by(|a, b| times[*a].total_cmp(&times[*b])).unwrap()
    }

    #[test]
    fn short_runs_are_interpreted_and_only_wide_ones_go_to_the_gpu() {
        assert_eq!(fastest(1.0, 5e4, false), 0);
        assert_eq!(fastest(1.0, 5e4, true), 1);
        assert_eq!(fastest(1.0, 1e9, false), 1);
        assert_eq!(fastest(500.0, 1e5, false), 1);
        assert_eq!(fastest(1e6, 1e4, true), 2);
    }
}
