//! The order of launches: for steps with their exchanges, and for a descent to a minimum.

use crate::kernels::{CLOSE, OPEN, Stage, Sums};
use crate::layout::{Buffer, MOST_ON_CHIP};
use crate::machine::{Machine, Result};

const MOST_STEPS_PER_LAUNCH: u64 = 1024;
/// How often the minimiser asks whether all replicas have converged. It changes no result.
const ITERATIONS_PER_CHECK: u64 = 25;

impl Machine<'_> {
    pub(super) fn first_sample(&mut self) -> Result<Vec<u64>> {
        self.refresh_lists(false)?;
        self.find_forces(Stage::Measure)?;
        self.tally(0)?;
        Ok(vec![0])
    }

    /// Gives the steps of the samples that now wait in the records.
    pub(super) fn run_to(&mut self, end: u64) -> Result<Vec<u64>> {
        let (setup, mut recorded) = (self.setup, Vec::new());
        while self.step < end {
            let sample = setup.next_multiple(self.step + 1, setup.exchange.every);
            let stop = end.min(sample).min(self.step + MOST_STEPS_PER_LAUNCH);
            self.take_steps(stop, stop == sample)?;
            if stop == sample {
                self.tally(recorded.len())?;
                if setup.exchange.enabled && setup.rungs() > 1 {
                    self.launch(Stage::Exchange, 0)?;
                    self.launch(Stage::Rescale, 0)?;
                }
                recorded.extend((stop >= setup.dynamics.equilibration).then_some(stop));
            }
        }
        Ok(recorded)
    }

    fn take_steps(&mut self, stop: u64, measures: bool) -> Result {
        let first = self.step;
        if self.layout.atoms <= MOST_ON_CHIP {
            self.launch(Stage::OnChip, (stop - first) as i64)?;
            self.step = stop;
            return if measures { self.find_forces(Stage::Measure) } else { Ok(()) };
        }
        while self.step < stop {
            self.move_atoms(Stage::Move, if self.step == first { OPEN } else { CLOSE | OPEN })?;
            self.step += 1;
            self.find_forces(if measures && self.step == stop { Stage::Measure } else { Stage::Forces })?;
        }
        self.launch(Stage::Move, CLOSE)
    }

    /// Takes every replica down to a minimum of the pair energy, without the wall, and keeps the lowest so far.
    pub(super) fn minimise(&mut self) -> Result {
        for buffer in [Buffer::FireVelocities, Buffer::FireControls] {
            self.write(buffer, 0, &vec![0.0; self.layout.spec(buffer).length as usize])?;
        }
        for iteration in 0..self.setup.minimise.iterations {
            self.launch(Stage::Forces, 0)?;
            self.sum(Sums::Fire)?;
            self.launch(Stage::FireControl, iteration as i64)?;
            if iteration % ITERATIONS_PER_CHECK == 0 && !self.is_descending()? {
                break;
            }
            self.move_atoms(Stage::FireMove, 0)?;
        }
        self.launch(Stage::Measure, 0)?;
        self.sum(Sums::Sample)?;
        self.launch(Stage::KeepLowest, 0)?;
        self.launch(Stage::LowerEnergy, 0)
    }
}
