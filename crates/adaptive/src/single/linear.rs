//! The linear systems of Newton's method.

use blastema_compiler::continuous::System;

use crate::sparse::Elimination;

/// Elimination with row exchanges, which implicit equations need: no step makes their diagonal dominant.
pub struct Pivoted {
    size: usize,
    /// Row by row.
    entries: Vec<f64>,
    exchanges: Vec<usize>,
    scales: Vec<f64>,
}

impl Pivoted {
    pub fn new(size: usize) -> Self {
        Self { size, entries: vec![0.0; size * size], exchanges: vec![0; size], scales: vec![1.0; size] }
    }

    /// Factors the sum of these entries, or names a column that has no pivot.
    pub fn factor(&mut self, entries: impl Iterator<Item = (usize, usize, f64)>) -> Result<(), usize> {
        let n = self.size;
        self.entries.fill(0.0);
        entries.for_each(|(row, column, entry)| self.entries[row * n + column] += entry);
        // Equations come in any units, so rows are brought to one size before they compete.
        for (row, scale) in self.entries.chunks_mut(n.max(1)).zip(&mut self.scales) {
            *scale = 1.0 / row.iter().fold(f64::MIN_POSITIVE, |largest, entry| largest.max(entry.abs()));
            row.iter_mut().for_each(|entry| *entry *= *scale);
        }
        for k in 0..n {
            let size = |row: &usize| self.entries[row * n + k].abs();
            let best =
                (k..n).rev().max_by(|a, b| size(a).total_cmp(&size(b))).filter(|row| size(row) > 0.0).ok_or(k)?;
            self.exchanges[k] = best;
            (0..n).for_each(|column| self.entries.swap(k * n + column, best * n + column));
            let (above, below) = self.entries.split_at_mut((k + 1) * n);
            let pivot = &above[k * n..];
            for row in below.chunks_mut(n).filter(|row| row[k] != 0.0) {
                let multiplier = row[k] / pivot[k];
                row[k] = multiplier;
                row[k + 1..].iter_mut().zip(&pivot[k + 1..]).for_each(|(entry, upper)| *entry -= multiplier * upper);
            }
        }
        Ok(())
    }

    pub fn solve(&self, b: &mut [f64]) {
        let n = self.size;
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        b.iter_mut().zip(&self.scales).for_each(|(entry, scale)| *entry *= scale);
        self.exchanges.iter().enumerate().for_each(|(k, &other)| b.swap(k, other));
        for k in 0..n {
            b[k] -= dot(&self.entries[k * n..][..k], b);
        }
        for k in (0..n).rev() {
            let row = &self.entries[k * n..][..n];
            b[k] = (b[k] - dot(&row[k + 1..], &b[k + 1..])) / row[k];
        }
    }
}

/// `shift·M − J`, where M is 1 for each state and 0 for each implicit unknown.
pub enum Iteration<'a> {
    Sparse { elimination: &'a Elimination, factors: Vec<f64>, work: Vec<f64> },
    Pivoted(Pivoted),
}

impl<'a> Iteration<'a> {
    pub fn new(size: usize, elimination: Option<&'a Elimination>) -> Self {
        match elimination {
            Some(elimination) => {
                Self::Sparse { elimination, factors: vec![0.0; elimination.stored()], work: vec![0.0; size] }
            }
            None => Self::Pivoted(Pivoted::new(size)),
        }
    }

    /// A singular matrix gives solutions that are not finite.
    pub fn factor(&mut self, system: &System, jacobian: &[f64], shift: f64) {
        match self {
            Self::Sparse { elimination, factors, work } => {
                elimination.factor(|k| jacobian[k], shift, 0.0, factors, work)
            }
            Self::Pivoted(matrix) => {
                let entries = system.jacobian.iter().zip(jacobian).map(|(at, entry)| (at.row, at.column, -entry));
                let entries = entries.filter(|&(_, column, _)| column < system.unknowns());
                _ = matrix.factor(entries.chain((0..system.states).map(|k| (k, k, shift))));
            }
        }
    }

    pub fn solve(&self, b: &mut [f64]) {
        match self {
            Self::Sparse { elimination, factors, .. } => elimination.solve(factors, 0.0, b),
            Self::Pivoted(matrix) => matrix.solve(b),
        }
    }
}
