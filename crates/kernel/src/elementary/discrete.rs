//! The remainder and the factorial.

use super::parts::{ROUNDER, two_to};
use crate::Term;

/// Exact for positive finite operands whose quotient is below 2^53. Rounding can make that one too large.
fn remainder<'b>(size: Term<'b>, divisor: Term<'b>) -> Term<'b> {
    let rest = (-(size / divisor).floor()).fma(divisor, size);
    rest.lt(0.0).select(rest + divisor, rest)
}

pub fn fmod<'b>(x: Term<'b>, y: Term<'b>) -> Term<'b> {
    const DIGIT: f64 = two_to(48);
    let (b, size, divisor) = (x.builder, x.abs(), y.abs());
    let ordinary = (size / divisor).lt(DIGIT) & divisor.lt(f64::INFINITY);
    let result = remainder(size, divisor).unless_rarely(!ordinary, || {
        let defined = size.lt(f64::INFINITY) & divisor.gt(0.0);
        let (rest, multiple) = (b.local_from(defined.select(size, f64::NAN)), b.local_from(divisor));
        // Long division, 48 bits at a time.
        b.when(defined & divisor.lt(f64::INFINITY), || {
            b.repeat_while(|| (b.get(multiple) * DIGIT).lt(size), || b.set(multiple, b.get(multiple) * DIGIT));
            b.repeat_while(
                || b.get(multiple).ge(divisor),
                || {
                    b.set(rest, remainder(b.get(rest), b.get(multiple)));
                    b.set(multiple, b.get(multiple) * (1.0 / DIGIT));
                },
            );
        });
        b.get(rest)
    });
    result.negative_with(x)
}

pub fn factorial(x: Term) -> Term {
    const LAST_FINITE: usize = 170;
    let mut table = [f64::INFINITY; 256];
    // Twice the precision, so that every entry is correctly rounded.
    let (mut high, mut low) = (1.0_f64, 0.0_f64);
    for (n, entry) in table[..=LAST_FINITE].iter_mut().enumerate() {
        let factor = n.max(1) as f64;
        (high, low) = (high * factor, low.mul_add(factor, high.mul_add(factor, -(high * factor))));
        *entry = high + low;
    }
    let value = x.builder.lookup(&table, (x.at_most(255.0) + ROUNDER).bits());
    (x.ge(0.0) & x.floor().equals(x)).select(value, f64::NAN)
}
