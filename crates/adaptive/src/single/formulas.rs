//! The numerical differentiation formulas of Klopfenstein and Shampine, of orders 1 to 5.
//!
//! The solution is a polynomial, kept as its backward differences ∇ʲy at equal steps h. A step of order k predicts
//! the polynomial's next value and solves for the correction d, which is also ∇ᵏ⁺¹y:
//!
//! ```text
//! M·((1 − κₖ)·γₖ·d + Σ γⱼ·∇ʲy) = h·f(t + h, predicted + d),    γⱼ = 1 + 1/2 + … + 1/j
//! ```
//!
//! Its error is (κₖ·γₖ + 1/(k + 1))·d. M is 1 for a state and 0 for an implicit unknown.

use super::equations::Equations;
use super::linear::{Iteration, Pivoted};
use super::{Halt, implicit};
use crate::Cause;
use crate::control::{SMALLEST_STEP, rough_inverse_root};
use crate::sparse::Elimination;

pub const MOST_ORDER: usize = 5;

const KAPPA: [f64; MOST_ORDER + 1] = [0.0, -0.185, -1.0 / 9.0, -0.0823, -0.0415, 0.0];
const GAMMA: [f64; MOST_ORDER + 1] = [0.0, 1.0, 1.5, 11.0 / 6.0, 25.0 / 12.0, 137.0 / 60.0];

/// Steps aim at an error this many times smaller than the tolerance.
const CAUTION: f64 = 6.0;
const MOST_GROWTH: f64 = 10.0;

/// A change of step costs a factorisation, so one by a factor in this range is not made.
const NOT_WORTH_CHANGING: std::ops::Range<f64> = 0.9..1.25;

/// By this factor a step may be shorter than one that advances the clock.
const BELOW_THE_CLOCK: f64 = 1e-9;

const MOST_ITERATIONS: usize = 4;

/// The part of the tolerance that Newton's method may leave.
const ITERATION_ERROR: f64 = 0.1;

/// In steps: how long a Jacobian is used, and how long a measured rate of convergence is believed.
const JACOBIAN_LIFE: u32 = 60;
const CONVERGENCE_LIFE: u32 = 20;

/// An implicit unknown is often a small difference of large terms, so its error counts against this part of the
/// largest value that it has had.
const PART_OF_PEAK: f64 = 1e-2;

pub struct Tolerance {
    pub relative: f64,
    /// For each unknown, and then for the system as a whole.
    pub absolute: Vec<f64>,
}

impl Tolerance {
    pub fn at(&self, unknown: usize, value: f64) -> f64 {
        self.absolute[unknown] + self.relative * value.abs()
    }
}

/// The weight of each backward difference in the value `steps` after the last.
pub fn basis(steps: f64) -> [f64; MOST_ORDER + 1] {
    let mut weights = [1.0; MOST_ORDER + 1];
    for j in 1..=MOST_ORDER {
        weights[j] = weights[j - 1] * ((steps + (j - 1) as f64) / j as f64);
    }
    weights
}

fn error_constant(order: usize) -> f64 {
    KAPPA[order] * GAMMA[order] + 1.0 / (order + 1) as f64
}

/// The root mean square of weighted entries. Four sums run side by side, in a fixed order.
fn norm(entries: &[f64], weights: &[f64]) -> f64 {
    let ((entries, last_entries), (weights, last_weights)) = (entries.as_chunks::<4>(), weights.as_chunks::<4>());
    let mut sums = [0.0; 4];
    let mut add = |entries: &[f64], weights: &[f64]| {
        sums.iter_mut().zip(entries.iter().zip(weights)).for_each(|(sum, (x, w))| *sum += (x * w) * (x * w));
    };
    entries.iter().zip(weights).for_each(|(entries, weights)| add(entries, weights));
    add(last_entries, last_weights);
    (sums.iter().sum::<f64>() / (4 * entries.len() + last_entries.len()).max(1) as f64).sqrt()
}

fn add_multiple(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

pub struct Stepper<'a> {
    pub time: f64,
    /// What rounding has left out of `time`. It lets steps be shorter than the clock can show.
    carry: f64,
    /// The spacing of the differences.
    pub step: f64,
    pub tolerance: Tolerance,
    order: usize,
    differences: [Vec<f64>; MOST_ORDER + 3],
    /// Steps since the spacing or the order changed.
    equal_steps: usize,
    last_error: f64,
    weights: Vec<f64>,
    /// The largest size so far of each implicit unknown.
    peaks: Vec<f64>,
    jacobian: Vec<f64>,
    jacobian_age: u32,
    matrix: Iteration<'a>,
    /// The shift that `matrix` was factored for.
    shift: f64,
    /// By how much an iteration shrinks the error.
    convergence: f64,
    predicted: Vec<f64>,
    /// Σ γⱼ·∇ʲy
    slope: Vec<f64>,
    correction: Vec<f64>,
    work: Vec<f64>,
}

impl<'a> Stepper<'a> {
    pub fn new(equations: &Equations, elimination: Option<&'a Elimination>, tolerance: Tolerance) -> Self {
        let (system, size) = (equations.system, equations.system.unknowns());
        let zeros = || vec![0.0; size];
        Self {
            time: 0.0,
            carry: 0.0,
            step: 0.0,
            tolerance,
            order: 1,
            differences: std::array::from_fn(|_| zeros()),
            equal_steps: 0,
            last_error: 0.0,
            weights: zeros(),
            peaks: vec![0.0; size - system.states],
            jacobian: vec![0.0; system.jacobian.len()],
            jacobian_age: 0,
            matrix: Iteration::new(size, elimination),
            shift: f64::NAN,
            convergence: 1.0,
            predicted: zeros(),
            slope: zeros(),
            correction: zeros(),
            work: zeros(),
        }
    }

    /// Forgets the past and starts from the equations' present point, where the implicit equations must hold.
    pub fn restart(&mut self, equations: &mut Equations, longest_step: f64) -> Result<(), Halt> {
        let (system, size) = (equations.system, self.work.len());
        self.differences.iter_mut().for_each(|difference| difference.fill(0.0));
        let [values, slopes, ..] = &mut self.differences;
        values.copy_from_slice(&equations.values()[..size]);
        equations.lost.iter().for_each(|&(state, _)| values[state] = 0.0);
        equations.rates(slopes)?;
        if let Some(unknown) = (0..size).find(|&k| !(values[k].is_finite() && slopes[k].is_finite())) {
            return Err(Cause::NotFinite(unknown).into());
        }
        equations.jacobian(&mut self.jacobian)?;

        // How the rates and the residuals change along a direction, with time running too.
        let change = |direction: &[f64], change: &mut [f64]| {
            change.fill(0.0);
            for (at, entry) in system.jacobian.iter().zip(&self.jacobian) {
                change[at.row] += entry * direction.get(at.column).unwrap_or(&1.0);
            }
        };
        if size > system.states {
            let mut matrix = Pivoted::new(size - system.states);
            implicit::factor(&mut matrix, equations, &self.jacobian).map_err(|k| Cause::Unsolved(system.states + k))?;
            slopes[system.states..].fill(0.0);
            change(slopes, &mut self.work);
            matrix.solve(&mut self.work[system.states..]);
            add_multiple(&mut slopes[system.states..], -1.0, &self.work[system.states..]);
        }
        change(slopes, &mut self.work);

        self.weigh();
        (self.time, self.carry) = (equations.time(), 0.0);
        self.step = (0.25 / norm(&self.work, &self.weights)).sqrt().min(longest_step).max(16.0 * self.smallest_step());
        self.differences[1].iter_mut().for_each(|slope| *slope *= self.step);
        (self.order, self.equal_steps, self.jacobian_age, self.shift, self.convergence) = (1, 0, 0, f64::NAN, 1.0);
        Ok(())
    }

    fn smallest_step(&self) -> f64 {
        (BELOW_THE_CLOCK * SMALLEST_STEP * self.time).max(1e-280)
    }

    /// Takes one step, which ends no later than `limit`.
    pub fn advance(&mut self, equations: &mut Equations, limit: f64) -> Result<(), Halt> {
        self.weigh();
        if self.equal_steps > self.order {
            self.choose_order_and_step();
        }
        let mut refusals = 0;
        loop {
            let mut time = self.time + (self.step + self.carry);
            if time >= limit {
                self.rescale((limit - self.time - self.carry) / self.step);
                time = limit;
            }
            self.predict();
            let was_fresh = self.jacobian_age == 0;
            if self.jacobian_age >= JACOBIAN_LIFE {
                equations.move_to(time, |unknowns| unknowns.copy_from_slice(&self.predicted));
                equations.jacobian(&mut self.jacobian)?;
                (self.jacobian_age, self.shift) = (0, f64::NAN);
            }
            let factor = if self.correct(equations, time)? {
                self.last_error = error_constant(self.order) * norm(&self.correction, &self.weights);
                if self.last_error <= 1.0 {
                    self.accept(time);
                    return Ok(());
                }
                refusals += 1;
                self.retreat(refusals)
            } else {
                let may_be_stale = !was_fresh && self.jacobian_age > 0;
                self.jacobian_age = JACOBIAN_LIFE;
                if may_be_stale {
                    continue;
                }
                0.25
            };
            if self.step * factor < self.smallest_step() {
                return Err(self.blame(equations, time)?.into());
            }
            self.rescale(factor);
        }
    }

    /// The factor for the step after its error was too large. Repeated failure means that the past is no guide.
    fn retreat(&mut self, refusals: u32) -> f64 {
        let factor = rough_inverse_root(CAUTION * self.last_error, self.order + 1).clamp(0.1, 0.9);
        if refusals == 1 {
            return factor;
        }
        self.order = (self.order - 1).max(1);
        factor.min(0.5)
    }

    fn blame(&mut self, equations: &mut Equations, time: f64) -> Result<Cause, Halt> {
        equations.move_to(time, |unknowns| unknowns.copy_from_slice(&self.predicted));
        equations.rates(&mut self.work)?;
        Ok(self.work.iter().position(|rate| !rate.is_finite()).map_or(self.stalled(), Cause::NotFinite))
    }

    /// Names the unknown with the largest error in the last attempt.
    pub fn stalled(&self) -> Cause {
        let error = |k: &usize| (self.correction[*k] * self.weights[*k]).abs();
        (0..self.work.len()).max_by(|a, b| error(a).total_cmp(&error(b))).map_or(Cause::Endless, Cause::StepTooSmall)
    }

    fn weigh(&mut self) {
        let (values, tolerance) = (&self.differences[0], &self.tolerance);
        for ((weight, value), absolute) in self.weights.iter_mut().zip(values).zip(&tolerance.absolute) {
            *weight = 1.0 / (absolute + tolerance.relative * value.abs());
        }
        for (peak, k) in self.peaks.iter_mut().rev().zip((0..values.len()).rev()) {
            *peak = peak.max(values[k].abs());
            self.weights[k] = 1.0 / tolerance.at(k, values[k].abs().max(PART_OF_PEAK * *peak));
        }
    }

    fn predict(&mut self) {
        self.predicted.fill(0.0);
        self.slope.fill(0.0);
        for j in (0..=self.order).rev() {
            add_multiple(&mut self.predicted, 1.0, &self.differences[j]);
            add_multiple(&mut self.slope, GAMMA[j], &self.differences[j]);
        }
    }

    /// Newton's method with an old Jacobian. Returns whether it converged.
    fn correct(&mut self, equations: &mut Equations, time: f64) -> Result<bool, Halt> {
        let (states, per_time) = (equations.system.states, 1.0 / self.step);
        let shift = (1.0 - KAPPA[self.order]) * GAMMA[self.order] * per_time;
        if shift != self.shift {
            self.matrix.factor(equations.system, &self.jacobian, shift);
            // A longer step converges more slowly, and of a new Jacobian nothing is known.
            self.convergence = (self.convergence * (self.shift / shift).max(1.0)).min(1.0);
            if self.shift.is_nan() {
                self.convergence = 1.0;
            }
            self.shift = shift;
        }
        if self.jacobian_age.is_multiple_of(CONVERGENCE_LIFE) {
            self.convergence = 1.0;
        }
        self.correction.fill(0.0);
        let mut previous = f64::INFINITY;
        for iteration in 0..MOST_ITERATIONS {
            let guess = self.predicted.iter().zip(&self.correction);
            equations.move_to(time, |unknowns| unknowns.iter_mut().zip(guess).for_each(|(y, (p, d))| *y = p + d));
            equations.rates(&mut self.work)?;
            for ((rate, slope), correction) in self.work[..states].iter_mut().zip(&self.slope).zip(&self.correction) {
                *rate -= slope * per_time + shift * correction;
            }
            self.matrix.solve(&mut self.work);
            let size = norm(&self.work, &self.weights);
            if !size.is_finite() || size > 2.0 * previous {
                break;
            }
            add_multiple(&mut self.correction, 1.0, &self.work);
            if iteration > 0 {
                self.convergence = (0.3 * self.convergence).max(size / previous);
            }
            if size * self.convergence.min(1.0) * error_constant(self.order) <= ITERATION_ERROR {
                return Ok(true);
            }
            previous = size;
        }
        Ok(false)
    }

    fn accept(&mut self, time: f64) {
        let (lower, higher) = self.differences.split_at_mut(self.order + 2);
        let changes = self.correction.iter().zip(&lower[self.order + 1]);
        higher[0].iter_mut().zip(changes).for_each(|(next, (new, old))| *next = new - old);
        lower[self.order + 1].copy_from_slice(&self.correction);
        for j in (0..=self.order).rev() {
            let (own, above) = lower[j..].split_at_mut(1);
            add_multiple(&mut own[0], 1.0, &above[0]);
        }
        self.carry += self.step - (time - self.time);
        self.time = time;
        self.equal_steps += 1;
        self.jacobian_age += 1;
    }

    fn choose_order_and_step(&mut self) {
        let growth = |order: usize, caution: f64| {
            let error = error_constant(order) * norm(&self.differences[order + 1], &self.weights);
            rough_inverse_root(caution * error, order + 1)
        };
        let mut best = (self.order, rough_inverse_root(CAUTION * self.last_error, self.order + 1));
        for (order, caution) in [(self.order - 1, CAUTION), (self.order + 1, 1.5 * CAUTION)] {
            let factor = if (1..=MOST_ORDER).contains(&order) { growth(order, caution) } else { 0.0 };
            if factor > best.1 {
                best = (order, factor);
            }
        }
        if !NOT_WORTH_CHANGING.contains(&best.1) && self.step * best.1 >= self.smallest_step() {
            self.order = best.0;
            self.rescale(best.1.min(MOST_GROWTH));
        }
    }

    /// Takes the differences of the same polynomial at another spacing.
    fn rescale(&mut self, factor: f64) {
        // Differencing the basis at the new points again and again leaves, in `table[0]`, what each old difference
        // gives to the new one of each order. Those of lower orders give nothing.
        let mut table: [_; MOST_ORDER + 1] = std::array::from_fn(|back| basis(-(back as f64) * factor));
        for j in 1..=self.order {
            for back in 0..=self.order - j {
                table[back] = std::array::from_fn(|m| table[back][m] - table[back + 1][m]);
            }
            let (own, higher) = self.differences[j..=self.order].split_at_mut(1);
            own[0].iter_mut().for_each(|entry| *entry *= table[0][j]);
            higher.iter().zip(&table[0][j + 1..]).for_each(|(old, &weight)| add_multiple(&mut own[0], weight, old));
        }
        self.step *= factor;
        self.equal_steps = 0;
    }

    /// Moves the equations to a time within the last step.
    pub fn place(&self, equations: &mut Equations, time: f64) {
        equations.move_to(time, |unknowns| {
            if time == self.time {
                return unknowns.copy_from_slice(&self.differences[0]);
            }
            let weights = basis(((time - self.time) / self.step).max(-1.0));
            unknowns.fill(0.0);
            (0..=self.order).rev().for_each(|j| add_multiple(unknowns, weights[j], &self.differences[j]));
        });
    }

    /// Adds the last step, which began at `start`, to the history.
    pub fn remember(&self, equations: &mut Equations, start: f64) {
        if equations.system.queries.is_empty() {
            return;
        }
        self.place(equations, self.time);
        let values = equations.values().to_vec();
        equations.history.push(start, self.time, self.step, |value| {
            std::array::from_fn(|j| match self.differences[j].get(value) {
                _ if j == 0 => values[value],
                Some(&difference) if j <= self.order => difference,
                _ => 0.0,
            })
        });
    }
}
