//! Division, which back ends may build from a reciprocal estimate and so may get wrong in rare cases only.

use blastema_kernel::{Scalar, Type};
use fastrand::Rng;

use crate::Case;
use crate::table::{Table, pairs};
use crate::values::{arbitrary, format, number, ordinary, specials};

pub fn division_cases(effort: u32) -> Vec<Case> {
    let rng = &mut Rng::with_seed(3);
    let mut cases = vec![];
    for ty in [Type::F64, Type::F32] {
        cases.extend(by_varying_divisors(ty, effort, rng).cases(rng));
        cases.extend(by_uniform_divisors(ty, rng).cases(rng));
    }
    cases
}

fn by_varying_divisors(ty: Type, effort: u32, rng: &mut Rng) -> Table<2> {
    let mut table = Table::new(format!("division of {ty}"));
    table.add("a / b", |x| x[0] / x[1]);
    table.add("1 / b", |x| x[1].like(1.0) / x[1]);
    table.add("0.3 / b", |x| x[1].like(0.3) / x[1]);

    let ((precision, top), easy) = (format(ty), [number(ty, 3.0), number(ty, 7.0)]);
    let hard = |rng: &mut Rng, exponent: &dyn Fn(&mut Rng) -> i32| {
        let divisor = odd_significand(precision, rng);
        [hard_dividend(divisor, precision, rng), divisor].map(|significand| float(ty, significand, exponent(rng), rng))
    };
    table.try_on((0..8000 * effort).map(|_| hard(rng, &|rng| rng.i32(-20..20))));
    table.try_alone((0..1000 * effort).map(|_| hard(rng, &|rng| rng.i32(-top - 20..=top))), easy);
    // Where a reciprocal, a quotient or a remainder is about to leave the normal numbers.
    let near_an_end = |rng: &mut Rng| [-top, precision as i32 - top, 0, top - 3][rng.usize(..4)] + rng.i32(-3..=3);
    table.try_alone((0..1000 * effort).map(|_| hard(rng, &near_an_end)), easy);
    table.try_alone(pairs(&specials(ty)), easy);
    table.try_on((0..1000 * effort).map(|_| [(); 2].map(|()| arbitrary(ty, rng))));
    // Significands of nearly all ones or all zeros, whose reciprocals lie next to a tie.
    let extreme =
        |n: u64| if n.is_multiple_of(2) { (1 << precision) - 1 - n / 2 } else { (1 << (precision - 1)) + n / 2 };
    table.try_on((0..4096).map(|n| [n / 64, n % 64].map(|n| float(ty, extreme(n), rng.i32(-9..9), rng))));
    table
}

fn by_uniform_divisors(ty: Type, rng: &mut Rng) -> Table<1> {
    let mut table = Table::new(format!("division of {ty} by one divisor"));
    let (precision, _) = format(ty);
    let significands =
        [(1 << precision) - 1, (1 << (precision - 1)) + 1, rng.u64(1 << (precision - 1)..1 << precision) | 1];
    let divisors = significands.map(|significand| float(ty, significand, 2, rng));
    for significand in significands {
        table.try_on((0..64).map(|_| [float(ty, hard_dividend(significand, precision, rng), rng.i32(-9..9), rng)]));
    }
    table.try_on((0..64).map(|_| [ordinary(ty, rng)]));
    table.try_alone(specials(ty).into_iter().map(|special| [special]), [number(ty, 3.0)]);

    table.add("a / argument", |x| x[0] / x[1]);
    table.add("argument / a", |x| x[1] / x[0]);
    let awkward = [0.0, 4.0, f64::INFINITY].map(|value| number(ty, value));
    for divisor in divisors.into_iter().chain(awkward).chain([Scalar { ty, bits: 3 }]) {
        table.add(format!("a / constant {divisor}"), move |x| x[0] / x[0].builder.constant(divisor));
        table.add(format!("a / parameter {divisor}"), move |x| x[0] / x[0].builder.parameter(divisor));
    }
    table.arguments = divisors.into_iter().chain(specials(ty).into_iter().step_by(3)).collect();
    table
}

fn odd_significand(precision: u32, rng: &mut Rng) -> u64 {
    let slack = 1 << if rng.bool() { precision - 1 } else { rng.u32(1..precision) };
    ((1 << precision) - 1 - rng.u64(..slack)) | 1
}

/// A significand whose quotient by the odd `divisor` all but lies halfway between two floats.
///
/// For an odd `tie` of one bit more than the precision, divisor·tie + miss = dividend·2^shift fixes the tie modulo
/// 2^shift, given a small odd miss. The quotient is then off the tie by miss / (2·divisor) of a last place.
fn hard_dividend(divisor: u64, precision: u32, rng: &mut Rng) -> u64 {
    // Each Newton step doubles the correct low bits of the inverse modulo 2^64.
    let inverse = (0..5).fold(divisor, |x, _| x.wrapping_mul(2_u64.wrapping_sub(divisor.wrapping_mul(x))));
    let mut reach = 1;
    loop {
        let (miss, shift) = (rng.i64(-reach..reach) * 2 + 1, precision + rng.u32(..2));
        let tie = inverse.wrapping_mul(-miss as u64) & ((1 << shift) - 1) | 1 << precision;
        let product = i128::from(divisor) * i128::from(tie) + i128::from(miss);
        if product.trailing_zeros() >= shift && product >> shift < 1 << precision {
            return (product >> shift) as u64;
        }
        reach += 1;
    }
}

/// About ±2^`exponent`, with the given significand unless that is subnormal.
fn float(ty: Type, significand: u64, exponent: i32, rng: &mut Rng) -> Scalar {
    let size = significand as f64 * 2_f64.powi(1 - format(ty).0 as i32);
    number(
        ty,
        size * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2) * if rng.bool() { 1.0 } else { -1.0 },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hard_quotients_lie_next_to_ties() {
        let rng = &mut Rng::with_seed(0);
        for _ in 0..1000 {
            let divisor = odd_significand(53, rng);
            let (a, b) = (hard_dividend(divisor, 53, rng) as f64, divisor as f64);
            let quotient = a / b;
            let last_places = (-quotient).mul_add(b, a) / b / (quotient - quotient.next_down());
            assert!((last_places.abs() - 0.5).abs() < 1e-7, "{a} / {b}: {last_places}");
        }
    }
}
