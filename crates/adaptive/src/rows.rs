//! The times that get a row.

/// The multiples of `every` from `from` to the end of the run, and the end itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rows {
    pub from: f64,
    pub every: f64,
}

/// The relative error that is forgiven in a ratio of times.
const ROUNDING: f64 = 1e-12;

impl Rows {
    pub fn times(self, length: f64) -> impl Iterator<Item = f64> + Clone {
        let number = move |time: f64| (time / self.every * (1.0 - ROUNDING)).ceil() as u64;
        (number(self.from)..number(length)).map(move |row| tidy(row as f64 * self.every)).chain([length])
    }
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
        let times = |from, every, length| Rows { from, every }.times(length).collect::<Vec<_>>();
        assert_eq!(times(0.0, 0.1, 0.4), [0.0, 0.1, 0.2, 0.3, 0.4]);
        assert_eq!(times(0.3, 0.3, 1.0), [0.3, 0.6, 0.9, 1.0]);
        assert_eq!(times(0.0, 1.0 / 3.0, 1.0), [0.0, 1.0 / 3.0, 2.0 / 3.0, 1.0]);
        assert_eq!(times(0.0, 1.0, 0.0), [0.0]);
    }
}
