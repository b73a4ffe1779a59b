//! Logarithms, powers and the inverse hyperbolic functions.
//!
//! x = 2^k·z with z near 1, and the top four bits of z choose a short reciprocal c for which r = z·c - 1 is small and
//! exact. Then ln x = k·ln 2 - ln c + ln(1 + r), with no division. Around 1, c is 1, so nothing cancels there.

use super::constants::{LN_2, LOG, LOG_HEADS, LOG_PRECISE, LOG_START, LOG_TAILS, LOG10_E, RECIPROCALS};
use super::exponential::{ORDINARY, Steps};
use super::parts::{Pair, ROUNDER, two_to};
use crate::Term;

const EXPONENT_UNIT: i64 = 1 << 52;

/// Below this, asinh x and atanh x round to x.
const TINY: f64 = two_to(-27);

/// Above this, asinh x and acosh x round to ln 2x.
const HUGE: f64 = two_to(60);

/// Gives k·ln 2 - ln c, whose high part is exact, and r.
fn reduce(bits: Term) -> (Pair, Term) {
    const BIAS: i64 = 2048;
    let b = bits.builder;
    let offset = bits + (BIAS << 52).wrapping_sub(LOG_START);
    let k = ((offset >> 52) | two_to(52).to_bits() as i64).float() - (two_to(52) + BIAS as f64);
    let z = ((offset & (EXPONENT_UNIT - 1)) + LOG_START).float();
    let entry = |table: &[f64]| b.lookup(table, offset >> 48);
    let coarse = Pair { high: k.fma(LN_2[0], entry(&LOG_HEADS)), low: k.fma(LN_2[1], entry(&LOG_TAILS)) };
    (coarse, z.fma(entry(&RECIPROCALS), -1.0))
}

/// The logarithm to about 64 bits. The low part may reach a thousandth of the high one.
fn precise_log(bits: Term) -> Pair {
    let (coarse, r) = reduce(bits);
    let linear = Pair::ordered_sum(coarse.high, r);
    let half = r * -0.5;
    let high = half.fma(r, linear.high);
    let lost = half.fma(r, linear.high - high);
    Pair { high, low: (half * r * r).fma(r.polynomial(&LOG_PRECISE), coarse.low + linear.low + lost) }
}

/// In one comparison: the addition carries infinities and NaNs out of the range.
fn is_positive_and_normal(x: Term) -> Term {
    (x.bits() + EXPONENT_UNIT).ge(2 * EXPONENT_UNIT)
}

/// The bits that a positive `x` would have if the exponent field went below zero.
fn normalised_bits(x: Term) -> Term {
    x.lt(f64::MIN_POSITIVE).select((x * two_to(52)).bits() - 52 * EXPONENT_UNIT, x.bits())
}

/// `finite`, unless the logarithm of `x` is infinite or NaN.
fn with_special_cases<'b>(x: Term<'b>, finite: Term<'b>) -> Term<'b> {
    let outside = x.equals(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN);
    x.gt(0.0).select(x.lt(f64::INFINITY).select(finite, x), outside)
}

fn logarithm<'b>(x: Term<'b>, of_bits: impl Fn(Term<'b>) -> Term<'b>) -> Term<'b> {
    of_bits(x.bits()).unless_rarely(!is_positive_and_normal(x), || with_special_cases(x, of_bits(normalised_bits(x))))
}

pub fn log(x: Term) -> Term {
    logarithm(x, |bits| {
        let (coarse, r) = reduce(bits);
        coarse.high + (r + (r * r).fma(r.polynomial(&LOG), coarse.low))
    })
}

pub fn log10(x: Term) -> Term {
    logarithm(x, |bits| (precise_log(bits) * Pair::constant(x, &LOG10_E)).rounded())
}

/// A base of zero, and a negative one with a whole exponent, are common in models and so stay on the fast path.
pub fn pow<'b>(x: Term<'b>, y: Term<'b>) -> Term<'b> {
    let log = precise_log(x.abs().bits());
    let exponent = y * log.rounded();
    let steps = Steps::nearest(exponent);
    let vanishes = x.equals(0.0) & y.gt(0.0);
    let size = vanishes.select(x.like(0.0), steps.scale(steps.precise_fraction(y, log)));
    let size_is_right = vanishes | (is_positive_and_normal(x.abs()) & exponent.abs().lt(ORDINARY));

    let shifted = y + ROUNDER;
    let sign_is_right = x.bits().ge(0) | ((shifted - ROUNDER).equals(y) & y.abs().lt(two_to(51)));
    let result = size.flipped_by(x.bits() & (shifted.bits() << 63));
    result.unless_rarely(!(size_is_right & sign_is_right), || any_pow(x, y))
}

fn any_pow<'b>(x: Term<'b>, y: Term<'b>) -> Term<'b> {
    let log = precise_log(normalised_bits(x.abs()));
    let exponent = y * with_special_cases(x.abs(), log.rounded());
    let steps = Steps::nearest(exponent);
    let size = steps.scale_widely(steps.precise_fraction(y, log), exponent, 1.0);

    let is_whole = |value: Term<'b>| value.floor().equals(value);
    let signed = (is_whole(y) & !is_whole(y * 0.5)).select(size.negative_with(x), size);
    let is_undefined = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole(y);
    let is_one = y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & y.abs().equals(f64::INFINITY));
    is_one.select(x.like(1.0), is_undefined.select(x.like(f64::NAN), signed))
}

/// For a positive and normal `x`.
fn log_of_pair(x: Pair) -> Term {
    let log = precise_log(x.high.bits());
    log.high + (log.low + x.low / x.high)
}

/// ln(x + √(x² + `offset`)), or NaN unless x is at least `least`.
fn area(x: Term, offset: f64, least: f64) -> Term {
    log_of_pair((Pair::product(x, x) + offset).sqrt() + x).unless_rarely(!(x.ge(least) & x.lt(HUGE)), || {
        let doubled = precise_log(x.bits() + EXPONENT_UNIT).rounded();
        x.ge(least).select(with_special_cases(x, doubled), f64::NAN)
    })
}

pub fn asinh(x: Term) -> Term {
    x.abs().lt(TINY).select(x, area(x.abs(), 1.0, 0.0).negative_with(x))
}

pub fn acosh(x: Term) -> Term {
    area(x, -1.0, 1.0)
}

pub fn atanh(x: Term) -> Term {
    let size = x.abs();
    let inside = log_of_pair(Pair::sum(size, 1.0) / Pair::sum(-size, 1.0)) * 0.5;
    let result = inside.unless_rarely(!size.lt(1.0), || size.equals(1.0).select(x.like(f64::INFINITY), f64::NAN));
    size.lt(TINY).select(x, result.negative_with(x))
}
