//! The commonest functions on `F32`, within 3 ulp. They are written in place, where the others are called.

use super::Elementary;
use super::constants::{SINGLE_EXP, SINGLE_EXPM1, SINGLE_LN_2, SINGLE_LOG};
use super::parts::two_to;
use crate::{Term, Type};

/// Adding it rounds a number below 2^22 to a whole one, and leaves that in the low bits.
const ROUNDER: f64 = 1.5 * two_to(23);
const EXPONENT_UNIT: i64 = 1 << 23;

impl Elementary {
    /// Up to this size of exponent, the `F32` exponential takes no rare branch.
    const ORDINARY_SINGLE_EXPONENT: f64 = 86.0;

    /// Whether [`Self::on_single`] is quicker than the function on `F64`.
    pub fn has_single_form(self) -> bool {
        matches!(self, Self::Exp | Self::Expm1 | Self::Log)
    }

    /// A function of one operand, from `F32` to `F32`.
    pub fn on_single(self, x: Term) -> Term {
        let widely = || x.builder.call(self, &[x.convert(Type::F64)]).convert(Type::F32);
        match self {
            Self::Exp => exp(x).unless_rarely(!x.abs().lt(Self::ORDINARY_SINGLE_EXPONENT), widely),
            Self::Expm1 => expm1(x).unless_rarely(!x.lt(Self::ORDINARY_SINGLE_EXPONENT), widely),
            // The addition carries infinities and NaNs out of the range.
            Self::Log => log(x).unless_rarely((x.bitcast(Type::I32) + EXPONENT_UNIT).lt(2 * EXPONENT_UNIT), widely),
            _ => widely(),
        }
    }
}

/// For x = k·ln 2 + r, gives k in the place of a float's exponent, and r.
fn reduce(x: Term) -> (Term, Term) {
    let shifted = x.fma(std::f64::consts::LOG2_E, ROUNDER);
    let count = shifted - ROUNDER;
    (shifted.bitcast(Type::I32) << 23, count.fma(-SINGLE_LN_2[1], count.fma(-SINGLE_LN_2[0], x)))
}

fn exp(x: Term) -> Term {
    let (exponent, r) = reduce(x);
    (r.polynomial(&SINGLE_EXP).fma(r, 1.0).fma(r, 1.0).bitcast(Type::I32) + exponent).bitcast(Type::F32)
}

fn expm1(x: Term) -> Term {
    let (exponent, r) = reduce(x.like(-32.0).max(x));
    let power = (exponent + i64::from(1_f32.to_bits())).bitcast(Type::F32);
    power.fma((r * r).fma(r.polynomial(&SINGLE_EXPM1), r), power - 1.0)
}

/// From x = 2^k·(1 + r), with 1 + r between √½ and √2.
fn log(x: Term) -> Term {
    let start = i64::from(std::f32::consts::FRAC_1_SQRT_2.to_bits());
    let offset = x.bitcast(Type::I32) - start;
    let k = offset.shift_right_signed(23).convert(Type::F32);
    let r = ((offset & (EXPONENT_UNIT - 1)) + start).bitcast(Type::F32) - 1.0;
    k.fma(std::f64::consts::LN_2, (r * r).fma(r.polynomial(&SINGLE_LOG), r))
}
