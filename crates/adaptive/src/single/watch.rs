//! Looks along each step for the first change of a switch.
//!
//! A step can be far longer than a window in which a condition holds, so the switches are sampled with a stride of
//! their own. It is kept so short that no guard bends by much, measured against its distance from 0. A change is then
//! narrowed down to the very floating-point time at which it happens.

use super::Halt;
use super::equations::Equations;
use super::formulas::Stepper;
use super::functions::Function;
use crate::Cause;
use crate::control::*;

#[derive(Clone, Copy)]
struct Track {
    guard: f64,
    slope: f64,
    last_change: f64,
    hold: f64,
    held_until: f64,
}

pub struct Watch {
    pub chattered: bool,
    length: f64,
    /// Nothing changes up to here.
    time: f64,
    stride: f64,
    samples_in_hand: f64,
    tracks: Vec<Track>,
    /// What [`Function::Switches`] last gave.
    sample: Vec<f64>,
}

fn differ(a: f64, b: f64) -> bool {
    a != b && !(a.is_nan() && b.is_nan())
}

impl Watch {
    pub fn new(switches: usize, length: f64) -> Self {
        let track = Track { guard: 0.0, slope: 0.0, last_change: f64::MIN, hold: CHATTER * length, held_until: 0.0 };
        let (tracks, sample) = (vec![track; switches], vec![0.0; 2 * switches]);
        Self { chattered: false, length, time: 0.0, stride: 0.0, samples_in_hand: MOST_SAMPLES, tracks, sample }
    }

    /// Sets every mode but the `pinned`, and every epoch, for the present point. Returns whether any changed.
    pub fn settle(&mut self, equations: &mut Equations, pinned: &[usize]) -> Result<bool, Halt> {
        // Each round settles at least one more of those that read each other.
        for round in 0..self.tracks.len() + equations.epochs.len() + 2 {
            equations.evaluate(Function::Switches, &mut self.sample)?;
            let epochs: Vec<usize> = equations.true_epochs().collect();
            let mut changed = epochs != equations.epochs;
            equations.epochs = epochs;
            for (k, (mode, &result)) in equations.modes().iter_mut().zip(&self.sample).enumerate() {
                if differ(*mode, result) && !pinned.contains(&k) {
                    (*mode, changed) = (result, true);
                }
            }
            if !changed {
                return Ok(round > 0);
            }
        }
        Err(Cause::Endless.into())
    }

    /// Starts from the point at which the modes were last settled.
    pub fn restart(&mut self, time: f64) {
        (self.time, self.stride) = (time, FINEST_STRIDE * self.length);
        self.samples_in_hand = (self.samples_in_hand + SAMPLES_PER_STOP).min(MOST_SAMPLES);
        let guards = &self.sample[self.tracks.len()..];
        self.tracks.iter_mut().zip(guards).for_each(|(track, &guard)| (track.guard, track.slope) = (guard, 0.0));
    }

    /// The first time in the last step at which a mode or an epoch is out of date.
    pub fn first_change(&mut self, equations: &mut Equations, stepper: &Stepper) -> Result<Option<f64>, Halt> {
        if self.tracks.is_empty() && equations.epochs.is_empty() {
            return Ok(None);
        }
        let finest = FINEST_STRIDE * self.length;
        self.samples_in_hand = (self.samples_in_hand + SAMPLES_PER_STEP).min(MOST_SAMPLES);
        while self.time < stepper.time {
            let time = (self.time + self.stride).min(stepper.time);
            let (changed, taken) = (self.has_changed(equations, stepper, time)?, time - self.time);
            if self.stride > finest && self.bends(equations, taken) {
                self.stride = (taken / 2.0).max(finest);
            } else if changed {
                return self.narrow_down(equations, stepper, time).map(Some);
            } else {
                let guards = &self.sample[self.tracks.len()..];
                for (track, &guard) in self.tracks.iter_mut().zip(guards) {
                    (track.slope, track.guard) = ((guard - track.guard) / taken, guard);
                }
                (self.time, self.stride) = (time, self.stride.max(STRIDE_GROWTH * taken));
            }
        }
        Ok(None)
    }

    fn has_changed(&mut self, equations: &mut Equations, stepper: &Stepper, time: f64) -> Result<bool, Halt> {
        stepper.place(equations, time);
        equations.evaluate(Function::Switches, &mut self.sample)?;
        if let Some(value) = equations.foreseen() {
            return Err(Cause::NegativeLag(value).into());
        }
        let new_epoch = !equations.true_epochs().eq(equations.epochs.iter().copied());
        let mut switches = equations.modes().iter().zip(&self.sample).zip(&self.tracks);
        Ok(new_epoch || switches.any(|((&mode, &result), track)| differ(mode, result) && time >= track.held_until))
    }

    fn bends(&mut self, equations: &Equations, taken: f64) -> bool {
        let (guards, mut with_states) = (&self.sample[self.tracks.len()..], false);
        for ((track, guard), switch) in self.tracks.iter().zip(guards).zip(&equations.system.switches) {
            if (guard - (track.guard + track.slope * taken)).abs() > ALLOWED_BEND * guard.abs() {
                if !switch.reads_states {
                    return true;
                }
                with_states = true;
            }
        }
        let affordable = with_states && self.samples_in_hand >= 1.0;
        self.samples_in_hand -= f64::from(affordable);
        affordable
    }

    fn narrow_down(&mut self, equations: &mut Equations, stepper: &Stepper, mut after: f64) -> Result<f64, Halt> {
        let mut before = self.time;
        while before.next_up() < after {
            let middle = halfway(before, after);
            *(if self.has_changed(equations, stepper, middle)? { &mut after } else { &mut before }) = middle;
        }
        Ok(after)
    }

    /// Takes note of the switches that change at the present point. Returns the halves of equalities that are being
    /// passed: two sides that cross are equal for an instant, even if no floating-point time shows it.
    pub fn cross(&mut self, equations: &mut Equations) -> Result<Vec<usize>, Halt> {
        equations.evaluate(Function::Switches, &mut self.sample)?;
        let (time, switches, mut passed) = (equations.time(), &equations.system.switches, Vec::new());
        for (k, &mode) in equations.modes().iter().enumerate().filter(|&(k, &mode)| differ(mode, self.sample[k])) {
            let (switch, track) = (&switches[k], &mut self.tracks[k]);
            passed.extend(switch.partner.filter(|&partner| mode == 0.0 && self.sample[partner] == 0.0));
            if switch.reads_states && !switch.feeds_trigger && time - track.last_change <= CHATTER * self.length {
                track.hold = (HOLD_GROWTH * track.hold).min(LONGEST_HOLD * self.length);
                track.held_until = time + track.hold;
                self.chattered |= track.hold == LONGEST_HOLD * self.length;
            }
            track.last_change = time;
        }
        passed.retain(|&half| equations.modes()[half] != 0.0);
        Ok(passed)
    }
}
