//! The past of the values that delays look into: the interpolant of every step since time 0.
//!
//! An *epoch* is a stretch of the past without a jump. Each query is held to one epoch, as a switch is held to its
//! mode, so the solver also stops where a jump comes round again.

use blastema_compiler::continuous::System;

use super::formulas::{MOST_ORDER, basis};

/// A polynomial for each kept value, as backward differences at `end`, valid from `start` to the next piece.
struct Piece {
    start: f64,
    end: f64,
    step: f64,
}

type Differences = [f64; MOST_ORDER + 1];

#[derive(Default)]
pub struct History {
    /// The values that queries name, in order.
    kept: Vec<usize>,
    pieces: Vec<Piece>,
    /// By piece, then by kept value.
    differences: Vec<Differences>,
    /// The first piece of each epoch.
    epochs: Vec<usize>,
    /// How far the last piece is valid.
    known_until: f64,
}

impl History {
    pub fn new(system: &System) -> Self {
        let mut kept: Vec<usize> = system.queries.iter().map(|query| query.value).collect();
        kept.sort_unstable();
        kept.dedup();
        Self { kept, ..Self::default() }
    }

    pub fn push(&mut self, start: f64, end: f64, step: f64, of_value: impl Fn(usize) -> Differences) {
        if !self.kept.is_empty() {
            self.pieces.push(Piece { start, end, step });
            self.differences.extend(self.kept.iter().map(|&value| of_value(value)));
            self.known_until = end;
        }
    }

    /// Cuts the past off at `time` and goes on from these values, in a new epoch if one that is kept has `jumped`.
    pub fn stop(&mut self, time: f64, values: &[f64], jumped: impl Fn(usize) -> bool) {
        if self.epochs.is_empty() || self.kept.iter().any(|&value| jumped(value)) {
            self.epochs.push(self.pieces.len());
        }
        self.push(time, time, 1.0, |value| std::array::from_fn(|k| if k == 0 { values[value] } else { 0.0 }));
    }

    pub fn epoch_at(&self, time: f64) -> usize {
        self.epochs.partition_point(|&first| self.pieces[first].start <= time).saturating_sub(1)
    }

    /// A value at `time`, or at the nearest time within the epoch. `present` is what it is `now`.
    pub fn value(&self, value: usize, time: f64, epoch: usize, now: f64, present: f64) -> f64 {
        let Some(&first) = self.epochs.get(epoch).filter(|_| time != now) else { return present };
        let next = self.epochs.get(epoch + 1).copied();
        let pieces = &self.pieces[first..next.unwrap_or(self.pieces.len())];
        let time = time.min(next.map_or(now, |next| self.pieces[next].start)).max(pieces[0].start);
        let index = first + pieces.partition_point(|piece| piece.start <= time) - 1;
        let (piece, position) = (&self.pieces[index], self.kept.partition_point(|&other| other < value));
        let at = |time: f64| {
            let terms = self.differences[index * self.kept.len() + position].iter();
            terms.zip(basis((time - piece.end) / piece.step)).rev().map(|(term, weight)| term * weight).sum::<f64>()
        };
        if time <= self.known_until {
            return at(time);
        }
        // The lag is shorter than the step under way. The last piece is carried on and bent to meet the present.
        at(time) + (present - at(now)) * (time - self.known_until) / (now - self.known_until)
    }
}
