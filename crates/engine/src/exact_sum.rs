//! A sum of floats without rounding, so that their order cannot show.

use serde::{Deserialize, Serialize};

/// One integer for each exponent, which is the sum of the significands that have it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExactSum {
    bins: Vec<i128>,
    /// The sum of any NaNs and infinities.
    special: f64,
}

/// The exponents of floats, and room above them for carries.
const BINS: usize = 2048 + 128;

impl Default for ExactSum {
    fn default() -> Self {
        Self { bins: vec![0; BINS], special: 0.0 }
    }
}

impl ExactSum {
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.special += value;
            return;
        }
        let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as usize, value.to_bits() % (1 << 52));
        let significand = i128::from(if exponent == 0 { fraction } else { fraction | 1 << 52 });
        self.bins[exponent.max(1)] += if value < 0.0 { -significand } else { significand };
    }

    pub fn absorb(&mut self, other: &Self) {
        self.bins.iter_mut().zip(&other.bins).for_each(|(ours, theirs)| *ours += theirs);
        self.special += other.special;
    }

    /// The sum divided by `count`, to the nearest float unless that is subnormal.
    pub fn mean(&self, count: u64) -> f64 {
        if self.special != 0.0 || count == 0 {
            return self.special / count as f64;
        }
        let (sign, digits) = match self.digits(1) {
            Some(digits) => (1.0, digits),
            None => (-1.0, self.digits(-1).unwrap_or_default()),
        };
        // Long division, until the quotient has more bits than a float keeps.
        let (mut quotient, mut remainder, mut position) = (0_u64, 0_u128, digits.len() as i32);
        while quotient >> 62 == 0 && position > -128 {
            position -= 1;
            remainder = 2 * remainder + u128::from(position >= 0 && digits[position as usize]);
            quotient = 2 * quotient + (remainder / u128::from(count)) as u64;
            remainder %= u128::from(count);
        }
        let inexact = remainder != 0 || digits[..position.max(0) as usize].contains(&true);
        let scale = position - 1075;
        sign * (quotient | u64::from(inexact)) as f64 * 2f64.powi(scale / 2) * 2f64.powi(scale - scale / 2)
    }

    /// The binary digits of `sign` times the sum, lowest first. `None` if that is negative.
    fn digits(&self, sign: i128) -> Option<Vec<bool>> {
        let mut carry = 0;
        let digit = |bin: &i128| {
            let total = sign * bin + carry;
            carry = total >> 1;
            total & 1 == 1
        };
        let digits = self.bins.iter().map(digit).collect();
        (carry == 0).then_some(digits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean(values: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum.mean(values.len() as u64)
    }

    #[test]
    fn the_mean_of_equal_values_is_that_value() {
        for value in [0.1, -84.43, f64::MAX, 5e-324, 0.0] {
            assert_eq!(mean(&[value; 49]), value);
        }
    }

    #[test]
    fn nothing_is_lost_to_cancellation() {
        assert_eq!(mean(&[1e300, -1.0, -1e300]), -1.0 / 3.0);
    }

    #[test]
    fn special_values_carry_through() {
        assert_eq!(mean(&[1.0, f64::INFINITY]), f64::INFINITY);
        assert!(mean(&[f64::NEG_INFINITY, f64::INFINITY]).is_nan());
        assert!(mean(&[]).is_nan());
    }
}
