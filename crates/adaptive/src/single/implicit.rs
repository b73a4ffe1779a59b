//! Solves the implicit equations while time and the states stand still.

use super::Halt;
use super::equations::Equations;
use super::formulas::Tolerance;
use super::linear::Pivoted;
use crate::Cause;

const MOST_ITERATIONS: usize = 200;
const MOST_HALVINGS: usize = 40;

/// Added to the unknowns in turn when Newton's method finds nothing from where they are, as on `x² = 4` from 0.
const NUDGES: [f64; 7] = [0.0, 1.0, 1e-3, -1.0, 1e3, 1e-9, -1e3];

pub struct Implicit {
    matrix: Pivoted,
    rates: Vec<f64>,
    jacobian: Vec<f64>,
}

impl Implicit {
    pub fn new(equations: &Equations) -> Self {
        let system = equations.system;
        let matrix = Pivoted::new(system.unknowns() - system.states);
        Self { matrix, rates: vec![0.0; system.unknowns()], jacobian: vec![0.0; system.jacobian.len()] }
    }

    /// Moves the unknowns to a solution near them.
    pub fn solve(&mut self, equations: &mut Equations, tolerance: &Tolerance) -> Result<(), Halt> {
        let unknowns = equations.system.states..equations.system.unknowns();
        let (guess, mut culprit) = (equations.values()[unknowns.clone()].to_vec(), 0);
        if guess.is_empty() {
            return Ok(());
        }
        for nudge in NUDGES {
            for (k, (value, guess)) in equations.values_mut()[unknowns.clone()].iter_mut().zip(&guess).enumerate() {
                // Unequal, because a symmetric system is often singular where its unknowns are equal.
                *value = if guess.is_finite() { *guess } else { 0.0 } + nudge * (1.0 + k as f64 / 8.0);
            }
            match self.newton(equations, tolerance)? {
                Ok(()) => return Ok(()),
                Err(unknown) => culprit = unknown,
            }
        }
        Err(Cause::Unsolved(unknowns.start + culprit).into())
    }

    /// A step is halved until the correction after it, by the same matrix, is smaller. Unlike the size of the
    /// residuals, that does not depend on the equations' units.
    fn newton(&mut self, equations: &mut Equations, tolerance: &Tolerance) -> Result<Result<(), usize>, Halt> {
        let unknowns = equations.system.states..equations.system.unknowns();
        for _ in 0..MOST_ITERATIONS {
            equations.jacobian(&mut self.jacobian)?;
            if let Err(unknown) = factor(&mut self.matrix, equations, &self.jacobian) {
                return Ok(Err(unknown));
            }
            let (from, step) = (equations.values()[unknowns.clone()].to_vec(), self.correction(equations)?);
            let allowed: Vec<f64> = unknowns.clone().zip(&from).map(|(k, &x)| tolerance.at(k, x)).collect();
            let size = |step: &[f64]| step.iter().zip(&allowed).map(|(s, allowed)| (s / allowed).abs()).sum::<f64>();
            let (full, mut fraction) = (size(&step), 1.0);
            for halvings in 0.. {
                let moved = from.iter().zip(&step).map(|(x, s)| x - fraction * s);
                equations.values_mut()[unknowns.clone()].iter_mut().zip(moved).for_each(|(value, x)| *value = x);
                if full <= 0.1 {
                    return Ok(Ok(()));
                } else if size(&self.correction(equations)?) < full {
                    break;
                } else if halvings == MOST_HALVINGS {
                    // Rounding keeps the residuals from getting any smaller.
                    return Ok(if full <= 100.0 { Ok(()) } else { Err(0) });
                }
                fraction /= 2.0;
            }
        }
        Ok(Err(0))
    }

    fn correction(&mut self, equations: &mut Equations) -> Result<Vec<f64>, Halt> {
        equations.rates(&mut self.rates)?;
        let mut correction = self.rates[equations.system.states..].to_vec();
        self.matrix.solve(&mut correction);
        Ok(correction)
    }
}

/// Factors the derivatives of the residuals by the implicit unknowns.
pub fn factor(matrix: &mut Pivoted, equations: &Equations, jacobian: &[f64]) -> Result<(), usize> {
    let (system, first) = (equations.system, equations.system.states);
    let entries = system.jacobian.iter().zip(jacobian);
    let entries = entries.filter(|(at, _)| at.row >= first && (first..system.unknowns()).contains(&at.column));
    matrix.factor(entries.map(|(at, &entry)| (at.row - first, at.column - first, entry)))
}
