//! The exponential and the hyperbolic functions.
//!
//! With k the whole number nearest to 16x / ln 2, x = k·ln 2 / 16 + r, where |r| ≤ ln 2 / 32, and
//! exp x = 2^(k/16)·(1 + p(r)). The power comes from a table of 16, which fits in two AVX-512 registers and spreads
//! over a GPU's memory banks without conflict. `exp` takes 11 floating-point operations.

use super::constants::{EXP, EXPM1, LN_2, POWER_TAILS, POWERS_OF_TWO, SIXTEEN_OVER_LN_2};
use super::parts::{Pair, ROUNDER, two_to};
use crate::Term;

/// Within this, 2^(k/16) and the result are normal. Its low word is zero, so a GPU need test only the high one.
pub const ORDINARY: f64 = 704.0;

/// Beyond this every result is zero or infinite.
const SATURATED: f64 = 750.0;

/// -ln 2 / 16. The product of the first part and any k is exact.
const STEP: [f64; 2] = [LN_2[0] / -16.0, LN_2[1] / -16.0];

/// The k of an exponent.
#[derive(Clone, Copy)]
pub struct Steps<'b> {
    count: Term<'b>,
    /// An integer with k in its low bits.
    bits: Term<'b>,
}

impl<'b> Steps<'b> {
    pub fn nearest(x: Term<'b>) -> Self {
        let shifted = x.fma(SIXTEEN_OVER_LN_2, ROUNDER);
        Self { count: shifted - ROUNDER, bits: shifted.bits() }
    }

    /// The bits of 2^(k/16), whose exponent field wraps if it is out of range. Shifting k puts k / 16 in that field,
    /// and k mod 16 below it, where the table has it subtracted already.
    fn power_bits(self) -> Term<'b> {
        let table: Vec<_> =
            POWERS_OF_TWO.iter().zip(0..).map(|(power, j)| f64::from_bits(power.to_bits() - (j << 48))).collect();
        self.bits.builder.lookup(&table, self.bits).bits() + (self.bits << 48)
    }

    fn tail(self) -> Term<'b> {
        self.bits.builder.lookup(&POWER_TAILS, self.bits)
    }

    /// The p for the exponent `factor`·`log`, good enough to give every exact power exactly.
    pub fn precise_fraction(self, factor: Term<'b>, log: Pair<'b>) -> Term<'b> {
        let r = self.count.fma(STEP[1], factor.fma(log.low, factor.fma(log.high, self.count * STEP[0])));
        r.polynomial(&EXP).fma(r, 1.0).fma(r, self.tail())
    }

    fn fraction(self, x: Term<'b>) -> Term<'b> {
        let r = self.count.fma(STEP[1], self.count.fma(STEP[0], x));
        r.polynomial(&EXP).fma(r, 1.0) * r
    }

    /// The p for `x` as an exact part and a small rest, which stays accurate when the leading 1 cancels.
    fn split_fraction(self, x: Term<'b>) -> (Term<'b>, Term<'b>) {
        let exact = self.count.fma(STEP[0], x);
        let r = self.count.fma(STEP[1], exact);
        let corrections = self.count.fma(STEP[1], self.tail().fma(r, self.tail()));
        (exact, (r * r).fma(r.polynomial(&EXPM1), corrections))
    }

    /// 2^(k/16)·(1 + p) for an ordinary exponent.
    pub fn scale(self, p: Term<'b>) -> Term<'b> {
        let power = self.power_bits().float();
        power.fma(p, power)
    }

    /// `factor`·2^(k/16)·(1 + p) for any exponent `x`, where `factor` is a small power of two.
    pub fn scale_widely(self, p: Term<'b>, x: Term<'b>, factor: f64) -> Term<'b> {
        let negative = x.lt(0.0);
        let excess = negative.select(self.bits.like(-512 << 52), 512 << 52);
        let power = (self.power_bits() - excess).float();
        let scaled = power.fma(p, power) * (excess + factor.to_bits() as i64).float();
        x.abs().lt(SATURATED).select(scaled, negative.select(x.like(0.0), x + f64::INFINITY))
    }
}

pub fn exp(x: Term) -> Term {
    let steps = Steps::nearest(x);
    let p = steps.fraction(x);
    steps.scale(p).unless_rarely(!x.abs().lt(ORDINARY), || steps.scale_widely(p, x, 1.0))
}

pub fn expm1(x: Term) -> Term {
    // The result has long been -1 there, and fast gates do give such operands.
    let x = x.like(-64.0).max(x);
    let steps = Steps::nearest(x);
    let ((exact, rest), power) = (steps.split_fraction(x), steps.power_bits().float());
    let p = exact + rest;
    power.fma(p, power - 1.0).negative_with(x).unless_rarely(!x.lt(ORDINARY), || steps.scale_widely(p, x, 1.0))
}

/// For ordinary `x` from zero up.
fn precise_expm1(x: Term) -> Pair {
    let steps = Steps::nearest(x);
    let ((exact, rest), power) = (steps.split_fraction(x), steps.power_bits().float());
    let (whole, linear) = (Pair::ordered_sum(power, x.like(-1.0)), Pair::product(power, exact));
    Pair::ordered_sum(whole.high, linear.high).plus_small(power.fma(rest, whole.low + linear.low))
}

/// Half of `twice`, which is the sum or difference of exp(±`size`).
fn halved<'b>(twice: Pair<'b>, size: Term<'b>) -> Term<'b> {
    (twice.high * 0.5).unless_rarely(!size.lt(ORDINARY), || {
        let steps = Steps::nearest(size);
        let (exact, rest) = steps.split_fraction(size);
        steps.scale_widely(exact + rest, size, two_to(-1))
    })
}

pub fn sinh(x: Term) -> Term {
    let grown = precise_expm1(x.abs());
    halved(grown + grown / (grown + 1.0), x.abs()).negative_with(x)
}

pub fn cosh(x: Term) -> Term {
    let exp = precise_expm1(x.abs()) + 1.0;
    halved(exp + Pair::exactly(x.like(1.0)) / exp, x.abs())
}

pub fn tanh(x: Term) -> Term {
    let grown = precise_expm1(x.abs().at_most(20.0) * 2.0);
    (grown / (grown + 2.0)).rounded().negative_with(x)
}
