//! Saying why a run blew up, and what may help.

use blastema_diagnostics::{Location, Problem};

use super::Simulation;
use crate::cell::distance_squared;
use crate::kernels::{Cause, STEP_MASK, STEP_SHIFT};
use crate::machine::Result;

/// A run that fails so soon, with atoms that started so close in units of their size, is put down to the start.
const EARLY_STEPS: u64 = 100;
const OVERLAP: f64 = 0.75;

impl Simulation<'_> {
    /// `code` is what a kernel noted during work that began at `first_step`.
    pub(super) fn explain(&self, code: i64, first_step: u64) -> Result<Problem> {
        let (setup, layout) = (self.machine.setup, &self.machine.layout);
        let step = first_step + (((code >> STEP_SHIFT) - first_step as i64) & STEP_MASK) as u64;
        let (site, was_move) = ((code & ((1 << STEP_SHIFT) - 1)) as u64 / 2, code % 2 == Cause::Move as i64);
        let (replica, atom) = (site / layout.atoms, (site % layout.atoms) as usize);

        let start = setup.starting_positions(replica)?;
        let distance = |other: usize| distance_squared(setup.system.cell.as_ref(), start[atom], start[other]).sqrt();
        let others = (0..start.len()).filter(|&other| other != atom);
        let nearest = others.min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(atom);
        let [kind, other_kind] = [atom, nearest].map(|atom| setup.system.kinds[atom]);
        let size = setup.potential.pairs[kind * setup.potential.species() + other_kind].parameters[1];
        let is_unbearable = step == 0 && !was_move;
        if step < EARLY_STEPS && (is_unbearable || !setup.minimise.start) && distance(nearest) < OVERLAP * size {
            let [first, second] = [atom.min(nearest) + 1, atom.max(nearest) + 1];
            let message = format!("atoms {first} and {second} overlap: they start {:.4} apart", distance(nearest));
            let place = setup.system.source.as_ref().map(|source| Location {
                file: source.file.as_path().into(),
                line: source.first_line + second as u32 - 1,
            });
            let help = match (is_unbearable, setup.system.cell) {
                (false, _) => "relax them first, with `start = true` in [minimise]",
                (true, Some(_)) => "check the positions, the size of the box and the units",
                (true, None) => "check the positions and the units",
            };
            return Ok(Problem::new(message).help(help).at(place));
        }
        let which =
            format!("atom {} of walker {} in ladder {}", atom + 1, replica % layout.rungs, replica / layout.rungs);
        let cause = if was_move {
            format!("{which} moved more than {:.3} at once", setup.longest_move())
        } else {
            format!("a force or an energy on {which} is too large or not a number")
        };
        Ok(if is_unbearable {
            Problem::new(format!("at the start, {cause}"))
                .help("check the potential; `epsilon` and `sigma` set its scale")
        } else {
            Problem::new(format!("the run blew up at step {}: {cause}", step + u64::from(was_move)))
                .help(format!("try a `step` smaller than {}", setup.dynamics.step))
        })
    }
}
