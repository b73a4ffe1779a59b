//! Shares exponentials: `exp(k·a·x + b)` is `exp(b) · exp(a·x)ᵏ`.
//!
//! Cell models have dozens of exponentials of the voltage, and many of their slopes are small multiples of one
//! another. Two guards, both acting per cell, fall back on the exponential as written: one for an offset so large
//! that it would cancel against the slope's term, and one for an `x` at which a part could overflow or vanish when
//! the whole does not.

use std::collections::hash_map::Entry;

use blastema_kernel::Elementary;
use blastema_model::Precision;
use rustc_hash::FxHashMap;

use super::whole_power;
use crate::equations::forms::{Abscissa, Line, Product, nearly_same};
use crate::equations::graph::{Graph, Id, Op};

/// Each factor adds about one rounding error.
const LARGEST_MULTIPLE: f64 = 20.0;
/// How many times smaller than one of its multiples a common slope may be.
const LARGEST_SUBDIVISION: u32 = 6;

/// Together they keep every intermediate a normal number.
#[derive(Clone, Copy)]
struct Largest {
    offset: f64,
    exponent: f64,
}

impl Largest {
    fn of(precision: Precision) -> Self {
        match precision {
            Precision::Double => Self { offset: 64.0, exponent: 640.0 },
            Precision::Single => Self { offset: 24.0, exponent: 62.0 },
        }
    }
}

/// Exponents that are literal multiples of one another, apart from their offsets.
type Family = (Abscissa, [Vec<Id>; 2]);

pub struct Exponentials {
    /// By family and the bits of the slope's literal.
    shared: FxHashMap<(Family, u64), Multiple>,
    largest: Largest,
}

#[derive(Clone, Copy)]
struct Multiple {
    common_slope: Id,
    times: i32,
    /// The largest `|times|` with this common slope.
    largest: u32,
}

impl Exponentials {
    /// Decides which of the exponentials among `nodes` share.
    pub fn group(g: &mut Graph, nodes: impl Iterator<Item = Id>, precision: Precision) -> Self {
        let (mut positions, mut families) = (FxHashMap::default(), Vec::<(Family, Product, Vec<f64>)>::new());
        for id in nodes {
            if g.op(id) != Op::Call(Elementary::Exp) {
                continue;
            }
            let line = Line::of(g, g.operands(id)[0]);
            match positions.entry(family(&line)) {
                Entry::Occupied(known) => families[*known.get() as usize].2.push(line.slope.literal),
                Entry::Vacant(unknown) => {
                    unknown.insert(families.len() as u32);
                    families.push((family(&line), line.slope.clone(), vec![line.slope.literal]));
                }
            }
        }
        let mut shared = FxHashMap::default();
        for (family, slope, literals) in families {
            for (common, members) in common_slopes(literals) {
                let common_slope = Product { literal: common, ..slope.clone() }.build(g);
                let largest = members.iter().map(|(_, times)| times.unsigned_abs()).max().unwrap_or(1);
                for (literal, times) in members {
                    shared.insert((family.clone(), literal.to_bits()), Multiple { common_slope, times, largest });
                }
            }
        }
        Self { shared, largest: Largest::of(precision) }
    }

    /// The exponential of `line` at `x`, whose exponent as written is `written`.
    pub fn evaluate(&self, g: &mut Graph, line: &Line, x: Id, written: Id) -> Id {
        let (modest_offset, has_offset) =
            (g.smaller_than(line.offset, self.largest.offset), g.literal(line.offset) != Some(0.0));
        let Some(multiple) = self.shared.get(&(family(line), line.slope.literal.to_bits())) else {
            let slope = line.slope.build(g);
            let fused = if has_offset { g.fma(slope, x, line.offset) } else { g.multiply(slope, x) };
            let exponent = g.select(modest_offset, fused, written);
            return g.exp(exponent);
        };
        let common_exponent = g.multiply(multiple.common_slope, x);
        let mut common = g.exp(common_exponent);
        if multiple.times < 0 {
            let one = g.number(1.0);
            common = g.divide(one, common);
        }
        let (factor, power) = (g.exp(line.offset), whole_power(g, common, multiple.times.unsigned_abs()));
        let in_range = g.smaller_than(common_exponent, (self.largest.exponent / f64::from(multiple.largest)).floor());
        let (product, as_written) = (g.multiply(factor, power), g.exp(written));
        let guarded = g.apply(Op::Guarded, &[in_range, product, as_written]);
        g.select(modest_offset, guarded, as_written)
    }
}

fn family(line: &Line) -> Family {
    (line.abscissa, line.slope.key())
}

/// Covers the slopes greedily with common slopes that serve two or more, the most rewarding first.
fn common_slopes(mut slopes: Vec<f64>) -> Vec<(f64, Vec<(f64, i32)>)> {
    // The search is quadratic, and no published cell has nearly this many.
    const MOST_CANDIDATES: usize = 256;
    let multiples = |common: f64, slopes: &[f64]| -> Vec<(f64, i32)> {
        let whole = |&slope: &f64| {
            let times = (slope / common).round();
            (times.abs() <= LARGEST_MULTIPLE && nearly_same(slope, times * common)).then_some((slope, times as i32))
        };
        slopes.iter().filter_map(whole).collect()
    };
    // In sixteenths of an exponential: a reciprocal costs about six, and each bit of a power about one and a half.
    let saving = |members: &[(f64, i32)]| {
        let products: u32 = members.iter().map(|(_, times)| 1 + 3 * times.unsigned_abs().ilog2() / 2).sum();
        let reciprocal = if members.iter().any(|&(_, times)| times < 0) { 6 } else { 0 };
        16 * (members.len() as i64 - 1) - i64::from(products + reciprocal)
    };
    let seeds = slopes.iter().take(MOST_CANDIDATES);
    let mut candidates: Vec<f64> =
        seeds.flat_map(|&s| (1..=LARGEST_SUBDIVISION).map(move |n| s / f64::from(n))).collect();
    candidates.sort_by_cached_key(|&common| -saving(&multiples(common, &slopes)));

    let mut chosen = Vec::new();
    for common in candidates {
        let members = multiples(common, &slopes);
        if saving(&members) > 0 {
            slopes.retain(|slope| members.iter().all(|(member, _)| member != slope));
            chosen.push((common, members));
        }
    }
    chosen
}
