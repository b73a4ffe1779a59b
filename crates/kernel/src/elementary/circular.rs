//! The trigonometric functions and their inverses.

use super::constants::{ANGLE_HEADS, ANGLE_TAILS, ATAN, COS, HALF_PI, SIN, TWO_OVER_PI_WORDS};
use super::parts::{Pair, ROUNDER, two_to};
use crate::{Term, Type};

/// Below this, three parts of π/2 leave enough bits even when the operand is nearly a multiple of it.
const ORDINARY: f64 = two_to(30);

/// The angle |x| as whole quarter turns and a rest within π/4.
struct Angle<'b> {
    /// An integer with the number of quarter turns in its low bits.
    quarters: Term<'b>,
    sine_of_rest: Pair<'b>,
    cosine_of_rest: Pair<'b>,
}

impl<'b> Angle<'b> {
    fn new(x: Term<'b>) -> Self {
        let (b, size) = (x.builder, x.abs());
        let shifted = size.fma(std::f64::consts::FRAC_2_PI, ROUNDER);
        let count = shifted - ROUNDER;
        // The first difference is below 1 and a multiple of 2^-53, and so exact.
        let rest = Pair::product(count, -HALF_PI[1]) + count.fma(-HALF_PI[0], size);
        let locals = [shifted, rest.high, count.fma(-HALF_PI[2], rest.low)].map(|value| b.local_from(value));
        b.rarely(!size.lt(ORDINARY), || {
            let (count, rest) = reduce_huge(size);
            locals.into_iter().zip([count + ROUNDER, rest.high, rest.low]).for_each(|(to, value)| b.set(to, value));
        });
        let [shifted, r, low] = locals.map(|local| b.get(local));

        let (square, half) = (r * r, r * -0.5);
        let parabola = half.fma(r, 1.0);
        let lost = half.fma(r, r.like(1.0) - parabola);
        let sine = Pair { high: r, low: (square * r).fma(square.polynomial(&SIN), low * parabola) };
        let cosine = Pair { high: parabola, low: (square * square).fma(square.polynomial(&COS), (-r).fma(low, lost)) };
        Self { quarters: shifted.bits(), sine_of_rest: sine, cosine_of_rest: cosine }
    }

    /// The sine of the angle plus `ahead` quarter turns, and an integer whose top bit says to negate it.
    fn sine(&self, ahead: i64) -> (Pair<'b>, Term<'b>) {
        let quarters = self.quarters + ahead;
        let Pair { high, low } = Pair::select((quarters & 1).equals(0), self.sine_of_rest, self.cosine_of_rest);
        (Pair::ordered_sum(high, low), quarters << 62)
    }
}

/// Payne and Hanek's reduction, for any size from 2^30 up; infinity gives NaN.
///
/// Early digits of 2/π add only whole turns to size·2/π and are skipped. The products with the next seven are exact,
/// and so is their sum modulo 1 until the terms are too small to cancel much more. No double comes nearer than 2^-62
/// to a multiple of π/2.
fn reduce_huge(size: Term) -> (Term, Pair) {
    let b = size.builder;
    let mut words = TWO_OVER_PI_WORDS.to_vec();
    words.resize(words.len().next_power_of_two(), 0.0);
    let last_place = (size.bits() >> 52) - 1075;
    let skipped = (last_place - 2).max(0) >> 5;
    let scaled = b.local_from(size * ((skipped * -32 + 1023) << 52).float());
    let [count, high, low] = [(); 3].map(|()| b.local(Type::F64));
    b.count(skipped, skipped + 7, |word| {
        b.set(scaled, b.get(scaled) * two_to(-32));
        let product = Pair::product(b.get(scaled), b.lookup(&words, word));
        for part in [product.high, product.low] {
            let sum = Pair::sum(b.get(high), (part * 0.25).round().fma(-4.0, part));
            let whole = sum.high.round();
            let fraction = Pair::sum(sum.high - whole, sum.low + b.get(low));
            b.set(count, b.get(count) + whole);
            b.set(high, fraction.high);
            b.set(low, fraction.low);
        }
    });
    (b.get(count), Pair { high: b.get(high), low: b.get(low) } * Pair::constant(size, &HALF_PI))
}

pub fn sin(x: Term) -> Term {
    let (value, sign) = Angle::new(x).sine(0);
    value.high.flipped_by(sign ^ x.bits())
}

pub fn cos(x: Term) -> Term {
    let (value, sign) = Angle::new(x).sine(1);
    value.high.flipped_by(sign)
}

pub fn tan(x: Term) -> Term {
    let angle = Angle::new(x);
    let ((sine, sine_sign), (cosine, cosine_sign)) = (angle.sine(0), angle.sine(1));
    (sine / cosine).rounded().flipped_by(sine_sign ^ cosine_sign ^ x.bits())
}

/// The direction of a point in the first quadrant, whose larger coordinate is neither tiny nor huge.
///
/// The point is mirrored into the first octant and turned back by the nearest angle whose tangent is j/15.
fn direction<'b>(y: Pair<'b>, x: Pair<'b>) -> Pair<'b> {
    let b = x.high.builder;
    let steep = y.high.gt(x.high);
    let (y, x) = (Pair::select(steep, x, y), Pair::select(steep, y, x));
    let shifted = (y.high / x.high).fma(15.0, ROUNDER);
    let j = shifted - ROUNDER;
    let u = (y * 15.0 - x * j) / (x * 15.0 + y * j);
    let square = u.high * u.high;
    let coarse = Pair { high: b.lookup(&ANGLE_HEADS, shifted.bits()), low: b.lookup(&ANGLE_TAILS, shifted.bits()) };
    let angle = (coarse + u).plus_small(square * u.high * square.polynomial(&ATAN));
    Pair::select(steep, Pair::constant(j, &HALF_PI) - angle, angle)
}

/// √(1 - x²).
fn other_leg(x: Term) -> Pair {
    (Pair::product(-x, x) + 1.0).sqrt()
}

/// Gives `x` itself where an odd function with slope 1 rounds to it, so that no error term of `size` may underflow.
fn odd<'b>(x: Term<'b>, size: Pair<'b>) -> Term<'b> {
    x.abs().lt(two_to(-27)).select(x, size.high.negative_with(x))
}

pub fn atan(x: Term) -> Term {
    odd(x, direction(Pair::exactly(x.abs().at_most(two_to(60))), Pair::exactly(x.like(1.0))))
}

pub fn asin(x: Term) -> Term {
    odd(x, direction(Pair::exactly(x.abs()), other_leg(x)))
}

pub fn acos(x: Term) -> Term {
    let acute = direction(other_leg(x), Pair::exactly(x.abs()));
    x.lt(0.0).select((Pair::constant(x, &HALF_PI.map(|part| 2.0 * part)) - acute).high, acute.high)
}
