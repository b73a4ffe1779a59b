//! Repairs the removable 0/0 of rate equations and Goldman-Hodgkin-Katz currents.
//!
//! They all have the shape `w / z` or its inverse, somewhere in a product, where `z`, such as `exp(u) − 1`, vanishes
//! with `u`, and `w` is proportional to `u`. At `u = 0` that is NaN, and nearby it has lost most of its digits. It
//! becomes `(w/u) · (u/z)`, where the first factor is cancelled symbolically and the second is a series near 0.

use blastema_kernel::{BinaryOp, Elementary, UnaryOp};
use blastema_model::{Class, Role};
use rustc_hash::FxHashMap;

use super::forms::{LITERAL_TOLERANCE, Line, Product, Sum};
use super::graph::{Graph, Id, Op};
use super::{ClassEquations, Lifetime};

/// Below this the series' first missing term, u⁸/1209600, is under 2⁻⁶⁰; above it `exp(u) − 1` loses at most 5 bits.
const SERIES_RANGE: f64 = 1.0 / 32.0;

/// The definitions of constants that have equations, by their leaves.
type Computed = FxHashMap<Id, Id>;

pub fn repair(equations: &mut ClassEquations, class: &Class) {
    let is_computed =
        |&k: &usize| class.variables[k].role != Role::Constant && equations.lifetimes[k] == Lifetime::Constant;
    let computed = (0..class.variables.len()).filter(is_computed);
    let mut computed: Computed = computed.map(|k| (equations.values[k], equations.definitions[k])).collect();
    // One with a singularity of its own is repaired where it is defined.
    computed.retain(|_, &mut definition| {
        Product::of(&equations.graph, definition)
            .factors()
            .all(|factor| Zero::of(&mut equations.graph, factor).is_none())
    });
    let g = &mut equations.graph;
    let mut repaired: Vec<Id> = Vec::with_capacity(g.size());
    for id in g.ids() {
        let mut id = g.rebuild(id, |operand| repaired[operand.index()]);
        while let Some(better) = repair_product(g, id, &computed) {
            id = better;
        }
        repaired.push(id);
    }
    equations.replace_roots(|_, root| repaired[root.index()]);
}

/// A numerator and a denominator of `u / z`, neither of which is 0, where `z` is `multiplier · (exp(u) − 1)`.
pub fn bernoulli(g: &mut Graph, u: Id, multiplier: Id, z: Id) -> [Id; 2] {
    let [one, first, second, fourth, sixth] = [1.0, -0.5, 1.0 / 12.0, -1.0 / 720.0, 1.0 / 30240.0].map(|c| g.number(c));
    let (square, odd) = (g.multiply(u, u), g.fma(u, first, one));
    let series = [fourth, second, odd].into_iter().fold(sixth, |higher, lower| g.fma(higher, square, lower));
    let near = g.smaller_than(u, SERIES_RANGE);
    [g.select(near, series, u), g.select(near, multiplier, z)]
}

/// A factor that vanishes with `u`.
struct Zero {
    u: Id,
    /// Whether `u` has gained a term that was a factor as written, as in `1 − k·exp(v)`, and so is known only roughly.
    shifted: bool,
    /// A numerator and a denominator of `u` over the factor.
    fraction: [Id; 2],
}

impl Zero {
    fn of(g: &mut Graph, id: Id) -> Option<Self> {
        use Elementary::{Sin, Sinh, Tan, Tanh};
        if let (Op::Call(Sin | Sinh | Tan | Tanh), &[u]) = (g.op(id), g.operands(id)) {
            // These lose no digits, and equal u as far as floats can tell long before u is 0.
            let (near, one) = (g.smaller_than(u, 1e-9), g.number(1.0));
            return Some(Self { u, shifted: false, fraction: [g.select(near, one, u), g.select(near, one, id)] });
        }
        // Otherwise c·exp(a) − d·exp(b), which is d·exp(b)·(exp(a − b + ln(c/d)) − 1).
        let [second, first] = <[Product; 2]>::try_from(Sum::of(g, id).products(g)).ok()?;
        let second = Product { literal: -second.literal, ..second };
        let (mut first, mut second) = (split_exponential(g, first)?, split_exponential(g, second)?);
        if first.1.is_none() {
            (first, second) = (second, first);
            [first.0.literal, second.0.literal] = [-first.0.literal, -second.0.literal];
        }
        let ((c, a), (d, b)) = (first, second);
        let (mut u, mut multiplier) = (a?, d.build(g));
        let shifted = c.literal != d.literal || c.key() != d.key();
        if shifted {
            let c = c.build(g);
            let ratio = g.divide(c, multiplier);
            let shift = g.apply(Op::Call(Elementary::Log), &[ratio]);
            u = g.literal(shift).is_none_or(f64::is_finite).then(|| g.add(u, shift))?;
        }
        if let Some(b) = b {
            let exponential = g.exp(b);
            (u, multiplier) = (g.subtract(u, b), g.multiply(multiplier, exponential));
        }
        Some(Self { u, shifted, fraction: bernoulli(g, u, multiplier, id) })
    }
}

/// A product as constants times the exponential of something, or of nothing.
fn split_exponential(g: &mut Graph, mut product: Product) -> Option<(Product, Option<Id>)> {
    let mut exponent = None;
    for below in [false, true] {
        for factor in std::mem::take(product.side(below)) {
            if g.op(factor) == Op::Call(Elementary::Exp) {
                let own = g.operands(factor)[0];
                let term = if below { g.negate(own) } else { own };
                exponent = Some(exponent.map_or(term, |others| g.add(others, term)));
            } else if g.is_invariant(factor) {
                product.side(below).push(factor);
            } else {
                return None;
            }
        }
    }
    Some((product, exponent))
}

fn repair_product(g: &mut Graph, id: Id, computed: &Computed) -> Option<Id> {
    if !matches!(g.op(id), Op::Binary(BinaryOp::Multiply | BinaryOp::Divide)) {
        return None;
    }
    let whole = Product::of(g, id);
    if whole.below.is_empty() || !whole.literal.is_normal() {
        return None;
    }
    let places = (0..whole.below.len()).map(|k| (true, k)).chain((0..whole.above.len()).map(|k| (false, k)));
    places.into_iter().find_map(|(below, position)| {
        let mut rest = whole.clone();
        let zero = Zero::of(g, rest.side(below).remove(position))?;
        let mut factors = Product::of(g, zero.u);
        if g.is_invariant(zero.u) {
            [&mut rest, &mut factors].into_iter().for_each(|product| spell_out(g, product, computed));
        }
        // What is left to cancel after this is a factor u on the same side.
        rest.side(!below).push(zero.fraction[0]);
        rest.side(below).push(zero.fraction[1]);
        cancel_factors(g, rest.clone(), factors, below).or_else(|| cancel_if_roots_agree(g, rest, &zero, below, id))
    })
}

/// Replaces computed constants by their factors. Under a voltage clamp `V·F/(R·T)` is such a constant.
fn spell_out(g: &Graph, product: &mut Product, computed: &Computed) {
    const MOST_REPLACEMENTS: usize = 16;
    for below in [false, true].into_iter().cycle().take(2 * MOST_REPLACEMENTS) {
        let factors = product.side(below);
        if let Some(position) = factors.iter().position(|factor| computed.contains_key(factor)) {
            let definition = computed[&factors.remove(position)];
            product.include(g, definition, below);
        }
    }
}

/// Multiplies or divides by `u`, if each of its varying factors cancels against one of the product's.
fn cancel_factors(g: &mut Graph, mut product: Product, u: Product, below: bool) -> Option<Id> {
    let (mut left, mut cancelled) = (u, false);
    for factor in std::mem::take(&mut left.above) {
        let (own, opposite) = (Sum::of(g, factor), product.side(!below));
        match opposite.iter().enumerate().find_map(|(k, &other)| Some((k, divide_out(g, other, &own, 6)?))) {
            Some((position, quotient)) => {
                opposite.remove(position);
                product.include(g, quotient, !below);
                cancelled = true;
            }
            None if g.is_invariant(factor) => left.above.push(factor),
            None => return None,
        }
    }
    (cancelled && left.literal.is_normal()).then(|| {
        let left = left.build(g);
        product.include(g, left, below);
        product.build(g)
    })
}

/// The node over `divisor`, if that is a factor of it or of each of its terms, no more than `depth` levels down.
fn divide_out(g: &mut Graph, id: Id, divisor: &Sum, depth: u32) -> Option<Id> {
    if let Some(ratio) = Sum::of(g, id).ratio(divisor) {
        return Some(g.number(ratio));
    }
    let (node, depth) = (g.node(id), depth.checked_sub(1)?);
    let mut part = |part: Id| divide_out(g, part, divisor, depth);
    let operands = match (node.op, node.operands()) {
        (Op::Unary(UnaryOp::Negate), &[a]) => vec![part(a)?],
        (Op::Binary(BinaryOp::Add | BinaryOp::Subtract), &[a, b]) => vec![part(a)?, part(b)?],
        (Op::Binary(BinaryOp::Divide), &[a, b]) => vec![part(a)?, b],
        (Op::Binary(BinaryOp::Multiply), &[a, b]) => part(a).map(|a| vec![a, b]).or_else(|| Some(vec![a, part(b)?]))?,
        _ => return None,
    };
    Some(g.apply(node.op, &operands))
}

/// For `(V + a) / (exp((V + b)/k) − 1)` with named constants. Whether `a` equals `b` is decided for each cell when
/// the run starts, since no rewrite may depend on their values.
fn cancel_if_roots_agree(g: &mut Graph, mut product: Product, zero: &Zero, below: bool, written: Id) -> Option<Id> {
    if g.is_invariant(zero.u) {
        return None;
    }
    let exponent = Line::of(g, zero.u);
    let mut result = written;
    for (position, factor) in product.side(!below).clone().into_iter().enumerate() {
        if g.is_invariant(factor) {
            continue;
        }
        let line = Line::of(g, factor);
        if line.abscissa != exponent.abscissa {
            continue;
        }
        let (exponent_slope, slope) = (exponent.slope.build(g), line.slope.build(g));
        let ratio = g.divide(exponent_slope, slope);
        let scaled_offset = g.multiply(line.offset, ratio);
        let (difference, tolerance) = (g.subtract(scaled_offset, exponent.offset), g.number(LITERAL_TOLERANCE));
        let (size, slack) = (g.abs(exponent.offset), g.number(if zero.shifted { 4.0 } else { 0.0 }));
        let (distance, scale) = (g.abs(difference), g.add(size, slack));
        let allowed = g.multiply(tolerance, scale);
        let agree = g.at_most(distance, allowed);

        let mut cancelled = product.clone();
        cancelled.side(!below).remove(position);
        cancelled.include(g, ratio, below);
        let cancelled = cancelled.build(g);
        result = g.select(agree, cancelled, result);
    }
    (result != written).then_some(result)
}
