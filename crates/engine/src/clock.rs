//! Time on the host, advanced by the same operations as in the kernels.

use blastema_compiler::FailureCode;
use blastema_model::Clock;

/// How many steps a run takes. `None` if it could never finish.
pub fn step_count(clock: Clock, length: f64, step: f64) -> Option<u64> {
    let estimate = (length / step).round();
    if !(step > 0.0 && (0.0..FailureCode::MOST_STEPS as f64 / 2.0).contains(&estimate)) {
        return None;
    }
    if clock == Clock::Counted {
        return Some(estimate as u64);
    }
    let mut position = Position::start(clock, step);
    position.advance(1);
    while position.time() < length {
        // Rounding drifts by far less than half of what is left.
        position.advance((((length - position.time()) / step / 2.0) as u64).max(1));
    }
    Some(position.step)
}

/// A point between two steps.
#[derive(Clone, Copy)]
pub struct Position {
    clock: Clock,
    step_size: f64,
    /// How many steps are complete.
    pub step: u64,
    /// See [`blastema_compiler::Arguments::reading`].
    pub reading: f64,
}

impl Position {
    pub fn start(clock: Clock, step_size: f64) -> Self {
        Self { clock, step_size, step: 0, reading: 0.0 }
    }

    pub fn time(&self) -> f64 {
        if self.clock == Clock::Counted { self.reading * self.step_size } else { self.reading }
    }

    pub fn advance(&mut self, steps: u64) {
        self.step += steps;
        self.reading = match self.clock {
            Clock::Counted => self.step as f64,
            Clock::Accumulated => add_repeatedly(self.reading, self.step_size, steps),
        };
    }
}

/// The result of `times` rounded additions, without doing them all.
///
/// Between two powers of two every sum is rounded to the same grid, so after a first addition has settled any tie
/// towards even, each further one moves the sum by the same amount, and exactly.
fn add_repeatedly(mut sum: f64, term: f64, mut times: u64) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    while times > 2 {
        let (before, first) = (sum, sum + term);
        sum = first + term;
        times -= 2;
        if before.to_bits() & EXPONENT == sum.to_bits() & EXPONENT {
            let (stride, ceiling) = (sum - first, 2.0 * f64::from_bits(sum.to_bits() & EXPONENT));
            let safe = (((ceiling - sum) / stride) as u64).saturating_sub(2).min(times);
            sum += safe as f64 * stride;
            times -= safe;
        }
    }
    (0..times).fold(sum, |sum, _| sum + term)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_ahead_equals_adding_one_by_one() {
        // The last two make ties.
        for term in [0.01, 0.1, 1e-5, 0.25, 1.0 / 3.0, 7.3e11, 1.0 + 2f64.powi(-40), 1.0 + 3.0 * 2f64.powi(-38)] {
            for times in [0, 1, 2, 3, 5, 1000, 123_457] {
                let expected = (0..times).fold(0.0, |sum, _| sum + term);
                assert_eq!(add_repeatedly(0.0, term, times), expected, "{times} times {term}");
            }
        }
    }

    #[test]
    fn an_accumulated_clock_may_take_an_extra_step() {
        assert_eq!(step_count(Clock::Accumulated, 50.0, 0.01), Some(5001));
        assert_eq!(step_count(Clock::Accumulated, 0.0, 0.01), Some(1));
        assert_eq!(step_count(Clock::Counted, 50.0, 0.01), Some(5000));
    }

    #[test]
    fn a_run_without_end_has_no_count() {
        for (length, step) in [(1e30, 1.0), (1.0, 0.0), (f64::NAN, 1.0), (-5.0, 1.0), (f64::INFINITY, 1.0)] {
            assert_eq!(step_count(Clock::Accumulated, length, step), None);
        }
    }
}
