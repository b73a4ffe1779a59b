//! Counter-based random numbers: the same counter and key always give the same words, in any order and anywhere.
//!
//! The generator is Philox-4×32-10, the one of Random123. A 32-bit word is held in an `I64`, so that one
//! multiplication gives both halves of a product.

use std::f64::consts::FRAC_PI_2;

use crate::{Elementary, Term, Type};

const WORD: i64 = 0xffff_ffff;
const MULTIPLIERS: [i64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [i64; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: i64 = 10;

macro_rules! rounds {
    ($counter:expr, $key:expr, $times:expr) => {{
        let (mut words, key) = ($counter.map(|word| word & WORD), [$key & WORD, ($key >> 32) & WORD]);
        for round in 0..ROUNDS {
            let [first, second] = [0, 1].map(|half| (key[half] + round * KEY_STEPS[half]) & WORD);
            let (low, high) = ($times(words[0], MULTIPLIERS[0]), $times(words[2], MULTIPLIERS[1]));
            words = [
                ((high >> 32) & WORD) ^ words[1] ^ first,
                high & WORD,
                ((low >> 32) & WORD) ^ words[3] ^ second,
                low & WORD,
            ];
        }
        words
    }};
}

/// Four random words. All terms are `I64`s: the whole of `key` counts, and the low 32 bits of each counter.
pub fn philox<'b>(counter: [Term<'b>; 4], key: Term<'b>) -> [Term<'b>; 4] {
    rounds!(counter, key, |word: Term<'b>, multiplier: i64| word * multiplier)
}

/// What [`philox`] gives, for use outside kernels.
pub fn philox_on_host(counter: [u32; 4], key: u64) -> [u32; 4] {
    rounds!(counter.map(i64::from), key as i64, i64::wrapping_mul).map(|word| word as u32)
}

/// The middle of the word's share of (0, 1), so never 0 or 1.
pub fn uniform(word: Term) -> Term {
    // Planting the word in the mantissa of 1 is quicker than converting it.
    ((word << 20) | 0x3ff0_0000_0008_0000).bitcast(Type::F64) - 1.0
}

/// Two independent standard normal deviates from two words, by the Box-Muller transform. None exceeds 6.8 in size.
pub fn normals<'b>(radial: Term<'b>, angular: Term<'b>) -> [Term<'b>; 2] {
    let radius = (radial.builder.call(Elementary::Log, &[uniform(radial)]) * -2.0).sqrt();
    // The top two bits pick a quarter of the circle, so that Taylor series need only reach π/4.
    let angle = (uniform(((angular << 2) & WORD) | 2) - 0.5) * FRAC_PI_2;
    let (sine, cosine) = (taylor(angle * angle, 1) * angle, taylor(angle * angle, 0));
    let radius = (angular & 1 << 31).equals(0).select(radius, -radius);
    let mirrored = (angular & 1 << 30).differs(0);
    [mirrored.select(sine, cosine) * radius, mirrored.select(cosine, sine) * radius]
}

/// Σ (−1)ⁿ·squareⁿ / (2n + offset)!
fn taylor(square: Term, offset: i32) -> Term {
    let coefficient = |n: i32| f64::from(1 - n % 2 * 2) / (1..=2 * n + offset).map(f64::from).product::<f64>();
    (0..7).rev().fold(square.like(coefficient(7)), |sum, n| sum.fma(square, coefficient(n)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Op, Scalar, Statement};

    /// Runs straight code.
    fn evaluate<const N: usize>(write: impl Fn(&Builder) -> [Term; N]) -> [Scalar; N] {
        let b = Builder::new("");
        let results = write(&b).map(|term| term.value);
        let body = b.finish().body;
        let mut values = vec![Scalar::from(false); body.values.len()];
        for statement in &body.block {
            let Statement::Let(value, op) = statement else { panic!("not straight code") };
            values[value.index()] = match op {
                Op::Call(function, operands) => function.evaluate(&[values[operands[0].index()].to_f64()]).into(),
                _ => op.evaluate(|operand| values[operand.index()]).unwrap(),
            };
        }
        results.map(|value| values[value.index()])
    }

    #[test]
    fn philox_gives_the_known_answers_of_random123() {
        let digits_of_pi = [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344];
        for (counter, key, expected) in [
            ([0; 4], 0, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
            ([u32::MAX; 4], u64::MAX, [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
            (digits_of_pi, 0x299f31d0_a4093822, [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]),
        ] {
            assert_eq!(philox_on_host(counter, key), expected);
            let words = evaluate(|b| philox(counter.map(|word| b.constant(i64::from(word))), b.constant(key as i64)));
            assert_eq!(words.map(Scalar::to_i64), expected.map(i64::from));
        }
    }

    #[test]
    fn uniform_stays_inside_the_interval() {
        let ends = evaluate(|b| [0, WORD].map(|word| uniform(b.constant(word)))).map(Scalar::to_f64);
        assert_eq!(ends, [0.5_f64.powi(33), 1.0 - 0.5_f64.powi(33)]);
    }

    #[test]
    fn normals_cover_the_circle_evenly() {
        let mut sectors = [0; 16];
        for index in 0..64_i64 {
            let words = [1 << 30, (index << 26) + (1 << 25)];
            let [x, y] = evaluate(|b| normals(b.constant(words[0]), b.constant(words[1]))).map(Scalar::to_f64);
            assert!((x * x + y * y + 2.0 * (0.25 + 0.5_f64.powi(33)).ln()).abs() < 2e-14);
            sectors[(y.atan2(x) / std::f64::consts::TAU * 16.0 + 8.0) as usize] += 1;
        }
        assert_eq!(sectors, [4; 16]);
    }
}
