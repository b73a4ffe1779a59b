//! Pair potentials and their truncation.

use std::f64::consts::PI;

use blastema_compiler::Curve;
use blastema_model::{Expr, Function, Operator, VariableId};

use crate::cell::power;

const TAIL_PANELS: usize = 1000;

#[derive(Clone)]
pub struct Potential {
    /// Of the distance, then of a pair's parameters.
    pub(crate) curve: Curve,
    /// Whether kernels may use the closed form that needs no square root.
    pub(crate) is_lennard_jones: bool,
    pub truncation: Truncation,
    /// Row by row, for each ordered pair of species.
    pub pairs: Vec<Pair>,
}

#[derive(Clone, Debug)]
pub struct Pair {
    /// An energy, a length, then any others.
    pub parameters: Vec<f64>,
    /// Infinite without truncation.
    pub cutoff: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truncation {
    None,
    Cut,
    Shift,
    ForceShift,
    Tail,
}

impl Truncation {
    /// Whether the energy jumps at the cut-off. Forces know nothing of the jump, so dynamics samples the shifted
    /// energy, and exchanges and reweighting must use that.
    pub fn jumps(self) -> bool {
        matches!(self, Self::Cut | Self::Tail)
    }
}

fn variable(index: u32) -> Expr {
    VariableId(index).into()
}

/// With ε and σ as parameters.
pub(crate) fn mie(repulsion: f64, attraction: f64) -> Expr {
    let gap = repulsion - attraction;
    let scale = repulsion / gap * power(repulsion / attraction, attraction / gap);
    let term = |exponent: f64| Operator::Power.of([variable(2) / variable(0), exponent.into()]);
    variable(1) * scale * (term(repulsion) - term(attraction))
}

/// With ε, r₀ and α as parameters.
pub(crate) fn morse() -> Expr {
    let decay = Operator::Call(Function::Exp).of([variable(3) * (variable(2) - variable(0))]);
    variable(1) * decay.clone() * (decay - 2.0)
}

impl Potential {
    pub(crate) fn species(&self) -> usize {
        self.pairs.len().isqrt()
    }

    pub fn longest_cutoff(&self) -> f64 {
        self.pairs.iter().map(|pair| pair.cutoff).fold(0.0, f64::max)
    }

    pub(crate) fn energy_scale(&self) -> f64 {
        self.pairs.iter().map(|pair| pair.parameters[0].abs()).fold(0.0, f64::max)
    }

    /// About the size of the smallest atom.
    pub(crate) fn length_scale(&self) -> f64 {
        self.pairs.iter().map(|pair| pair.parameters[1]).fold(f64::INFINITY, f64::min)
    }

    /// The untruncated energy and its slope.
    pub(crate) fn at(&self, pair: &Pair, distance: f64) -> [f64; 2] {
        self.curve.evaluate(&[&[distance], pair.parameters.as_slice()].concat())
    }

    /// Whether the energy falls off fast enough for the tail to be finite.
    pub(crate) fn has_finite_tail(&self) -> bool {
        let moment = |pair, distance: f64| (self.at(pair, distance)[0] * distance * distance * distance).abs();
        self.pairs.iter().all(|pair| moment(pair, 1e4 * pair.cutoff) <= 0.11 * moment(pair, 1e3 * pair.cutoff))
    }

    /// The energy and the virial of the pairs beyond the cut-off, taken as evenly spread.
    pub(crate) fn tail(&self, kinds: &[usize], volume: f64) -> [f64; 2] {
        let mut sums = [0.0; 2];
        if self.truncation != Truncation::Tail {
            return sums;
        }
        let mut counts = vec![0.0; self.species()];
        kinds.iter().for_each(|&kind| counts[kind] += 1.0);
        for (index, pair) in self.pairs.iter().enumerate() {
            let factor = 2.0 * PI * counts[index / counts.len()] * counts[index % counts.len()] / volume;
            // Two-point Gauss panels in t = cutoff/r, in which inverse powers are polynomials.
            for node in 0..2 * TAIL_PANELS {
                let offset = if node % 2 == 0 { -0.5 } else { 0.5 } / 3_f64.sqrt();
                let t = ((node / 2) as f64 + 0.5 + offset) / TAIL_PANELS as f64;
                let distance = pair.cutoff / t;
                let weight = factor * distance * distance * distance / t / (2 * TAIL_PANELS) as f64;
                let [energy, slope] = self.at(pair, distance);
                sums = [sums[0] + weight * energy, sums[1] - weight * distance * slope];
            }
        }
        sums
    }
}
