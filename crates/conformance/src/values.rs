//! Operands worth trying.

use blastema_kernel::{BinaryOp, Scalar, Term, Type, UnaryOp};
use fastrand::Rng;

pub const NUMBERS: [Type; 4] = [Type::I32, Type::I64, Type::F32, Type::F64];

pub fn unary_ops(ty: Type) -> Vec<UnaryOp> {
    use UnaryOp::*;
    [Negate, Not, Abs, Sqrt, Floor, Ceiling, Truncate, Round].into_iter().filter(|op| op.accepts(ty)).collect()
}

pub fn binary_ops(ty: Type) -> Vec<BinaryOp> {
    use BinaryOp::*;
    [Add, Subtract, Multiply, Divide, Remainder, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight, ShiftRightSigned]
        .into_iter()
        .filter(|op| op.accepts(ty))
        .collect()
}

/// The bits of a float's significand, and its largest exponent.
pub fn format(ty: Type) -> (u32, i32) {
    if ty == Type::F32 { (24, 127) } else { (53, 1023) }
}

pub fn number(ty: Type, value: f64) -> Scalar {
    Scalar::from(value).convert(ty)
}

/// The edges of a number type, with both signs.
pub fn specials(ty: Type) -> Vec<Scalar> {
    let positive: Vec<_> = if ty.is_float() {
        let (precision, top) = format(ty);
        let (unit, infinity) = (1 << (precision - 1), number(ty, f64::INFINITY).bits);
        let edges = [0, 1, 3, unit / 2, unit - 1, unit, unit + 1, infinity - 2 * unit, infinity - 1, infinity];
        let nans = [infinity + 1, infinity + unit / 2];
        let powers = [-top / 2, -1, 0, 1, precision as i32 - 1, 31, 63, top / 2 + 1, top];
        let around_powers = powers.map(|power| number(ty, 2_f64.powi(power)).bits).map(|bits| [bits - 1, bits]);
        let plain = [0.1, 1.5, 2.5, 3.0, 10.0].map(|value| number(ty, value).bits);
        [&edges[..], &nans, around_powers.as_flattened(), &plain]
            .concat()
            .into_iter()
            .map(|bits| Scalar { ty, bits })
            .collect()
    } else {
        let small = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, (1 << 24) + 1, (1 << 31) - 1, 1 << 31];
        let large = [1 << 32, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1, i64::MAX, i64::MIN];
        small.into_iter().chain(large).map(|value| Scalar::from(value).convert(ty)).collect()
    };
    positive.into_iter().flat_map(|value| [value, UnaryOp::Negate.evaluate(value)]).collect()
}

/// A value of moderate size, on which every fast path holds.
pub fn ordinary(ty: Type, rng: &mut Rng) -> Scalar {
    let size = if ty.is_float() { (rng.f64() + 0.5) * f64::from(1 << rng.u8(..10)) / 32.0 } else { rng.f64() * 99.0 };
    number(ty, if rng.bool() { size } else { -size })
}

/// Any bits at all, of an integer often only a few.
pub fn arbitrary(ty: Type, rng: &mut Rng) -> Scalar {
    let bits = if ty.is_float() { rng.u64(..) } else { (rng.i64(..) >> rng.u8(..64)) as u64 };
    Scalar { ty, bits: bits & if ty == Type::Bool { 1 } else { u64::MAX >> (64 - 8 * ty.bytes()) } }
}

/// Mostly ordinary values, with some of the other kinds.
pub fn mixed(ty: Type, count: usize, rng: &mut Rng) -> Vec<u64> {
    let specials = specials(ty);
    let mut next = || match rng.u8(..40) {
        0 => specials[rng.usize(..specials.len())],
        1 => arbitrary(ty, rng),
        _ => ordinary(ty, rng),
    };
    (0..count).map(|_| next().bits).collect()
}

/// Converts, and gives zero where the language leaves the result open.
pub fn defined_conversion(value: Term, to: Type) -> Term {
    if value.ty.is_float() && to.is_integer() {
        let limit = 2_f64.powi(8 * to.bytes() as i32 - 1);
        (value.ge(-limit) & value.lt(limit)).select(value.convert(to), 0)
    } else {
        value.convert(to)
    }
}

/// A number's bits as the other kind of its width, without inspecting a NaN.
pub fn defined_bitcast(value: Term) -> Term {
    match value.ty {
        Type::F32 => value.equals(value).select(value.bitcast(Type::I32), -1),
        Type::F64 => value.equals(value).select(value.bitcast(Type::I64), -1),
        Type::I32 => value.bitcast(Type::F32),
        Type::I64 | Type::Bool => value.bitcast(Type::F64),
    }
}
