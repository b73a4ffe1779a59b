//! The times that get a row.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Rows {
    /// The multiples of `every` from `from` to the end of the run, and the end itself.
    Regular { from: f64, every: f64 },
    /// They rise, and none is after the end of the run.
    Listed(Arc<[f64]>),
}

/// The relative error that is forgiven in a ratio of times.
const ROUNDING: f64 = 1e-12;

impl Rows {
    pub fn count(&self, length: f64) -> u64 {
        match *self {
            Self::Regular { from, every } => multiple(length, every).saturating_sub(multiple(from, every)) + 1,
            Self::Listed(ref times) => times.len() as u64,
        }
    }

    pub fn times(&self, length: f64) -> impl Iterator<Item = f64> {
        let count = self.count(length);
        (0..count).map(move |row| match *self {
            Self::Regular { .. } if row + 1 == count => length,
            Self::Regular { from, every } => tidy((multiple(from, every) + row) as f64 * every),
            Self::Listed(ref times) => times[row as usize],
        })
    }
}

/// Which multiple of `every` is the first from `time` on.
fn multiple(time: f64, every: f64) -> u64 {
    (time / every * (1.0 - ROUNDING)).ceil() as u64
}

/// A short decimal number if one is within rounding, so that the row for 3 · 0.1 meets an event at 0.3.
fn tidy(time: f64) -> f64 {
    if time.fract() == 0.0 {
        return time;
    }
    let short: f64 = format!("{time:.11e}").parse().unwrap_or(time);
    if (short - time).abs() <= 2.0 * f64::EPSILON * time { short } else { time }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fall_on_decimal_times_and_on_the_end() {
        let times = |from, every, length| Rows::Regular { from, every }.times(length).collect::<Vec<_>>();
        assert_eq!(times(0.0, 0.1, 0.4), [0.0, 0.1, 0.2, 0.3, 0.4]);
        assert_eq!(times(0.3, 0.3, 1.0), [0.3, 0.6, 0.9, 1.0]);
        assert_eq!(times(0.0, 1.0 / 3.0, 1.0), [0.0, 1.0 / 3.0, 2.0 / 3.0, 1.0]);
        assert_eq!(times(0.0, 1.0, 0.0), [0.0]);
    }
}
