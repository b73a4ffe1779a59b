//! What the functions are built from: bit tricks, polynomials, and numbers of twice the precision.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::{Operand, Term, Type};

/// Adding 1.5·2^52 rounds a number below 2^51 to a whole one, and leaves that in the low bits. Conversions between
/// floats and 64-bit integers are slow on GPUs and missing from AVX2.
pub const ROUNDER: f64 = 1.5 * two_to(52);

const SIGN: i64 = i64::MIN;

pub const fn two_to(power: i64) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}

impl Term<'_> {
    pub(super) fn bits(self) -> Self {
        self.bitcast(Type::I64)
    }

    pub(super) fn float(self) -> Self {
        self.bitcast(Type::F64)
    }

    /// Negated where the top bit of the integer `sign` is set.
    pub(super) fn flipped_by(self, sign: Self) -> Self {
        (self.bits() ^ (sign & SIGN)).float()
    }

    /// Negative, even if zero, where `other` is.
    pub(super) fn negative_with(self, other: Self) -> Self {
        (self.bits() | (other.bits() & SIGN)).float()
    }

    /// Keeps a NaN.
    pub(super) fn at_most(self, limit: f64) -> Self {
        self.like(limit).min(self)
    }

    /// By Horner's rule. The constant term comes first.
    pub(super) fn polynomial(self, coefficients: &[f64]) -> Self {
        let (&highest, lower) = coefficients.split_last().expect("a polynomial has a term");
        lower.iter().rev().fold(self.like(highest), |sum, &coefficient| sum.fma(self, coefficient))
    }

    /// This value, or in the rare case the other.
    pub(super) fn unless_rarely(self, condition: Self, other: impl FnOnce() -> Self) -> Self {
        let b = self.builder;
        let result = b.local_from(self);
        b.rarely(condition, || b.set(result, other()));
        b.get(result)
    }
}

/// The unevaluated sum of a number and a much smaller one. Operators keep about 100 bits of their operands.
#[derive(Clone, Copy)]
pub struct Pair<'b> {
    pub high: Term<'b>,
    pub low: Term<'b>,
}

impl<'b> Pair<'b> {
    pub fn exactly(high: Term<'b>) -> Self {
        Self { high, low: high.like(0.0) }
    }

    /// The exact sum, by Knuth's method.
    pub fn sum(a: Term<'b>, b: impl Operand<'b>) -> Self {
        let b = a.like(b);
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// The exact sum, by Dekker's method, if `large` is a multiple of `small`'s last place.
    pub fn ordered_sum(large: Term<'b>, small: Term<'b>) -> Self {
        let high = large + small;
        Self { high, low: (large - high) + small }
    }

    /// The exact product.
    pub fn product(a: Term<'b>, b: impl Operand<'b>) -> Self {
        let b = a.like(b);
        let high = a * b;
        Self { high, low: a.fma(b, -high) }
    }

    /// A constant, for the kernel that `like` belongs to.
    pub fn constant(like: Term<'b>, parts: &[f64]) -> Self {
        Self { high: like.like(parts[0]), low: like.like(parts[1]) }
    }

    pub fn select(condition: Term<'b>, then: Self, otherwise: Self) -> Self {
        Self { high: condition.select(then.high, otherwise.high), low: condition.select(then.low, otherwise.low) }
    }

    pub fn rounded(self) -> Term<'b> {
        self.high + self.low
    }

    /// Adds what is too small to need an exact sum.
    pub fn plus_small(self, small: Term<'b>) -> Self {
        Self::ordered_sum(self.high, self.low + small)
    }

    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        // The bound keeps the root of zero from dividing zero by zero.
        Self { high, low: ((-high).fma(high, self.high) + self.low) / (high + high).max(two_to(-100)) }
    }
}

impl<'b> Add for Pair<'b> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::sum(self.high, other.high).plus_small(self.low + other.low)
    }
}

impl<'b, T: Operand<'b>> Add<T> for Pair<'b> {
    type Output = Self;

    fn add(self, other: T) -> Self {
        Self::sum(self.high, other).plus_small(self.low)
    }
}

impl Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Sub for Pair<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: self.low.fma(other.high, self.high.fma(other.low, low)) }
    }
}

impl<'b, T: Operand<'b>> Mul<T> for Pair<'b> {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = self.high.like(other);
        let Self { high, low } = Self::product(self.high, other);
        Self { high, low: self.low.fma(other, low) }
    }
}

impl Div for Pair<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let reciprocal = self.high.like(1.0) / other.high;
        let high = self.high * reciprocal;
        let remainder = (-high).fma(other.high, self.high) + (-high).fma(other.low, self.low);
        Self { high, low: remainder * reciprocal }
    }
}
