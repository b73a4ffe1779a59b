//! Repairs the removable 0/0 of rate equations and Goldman-Hodgkin-Katz currents.
//!
//! They all have the shape `w / (exp(u) − 1)` or its inverse, somewhere in a product, with `w` proportional to `u`.
//! At `u = 0` that is NaN, and nearby it has lost most of its digits. It becomes `(w/u) · u/(exp(u) − 1)`, where the
//! first factor is cancelled symbolically and the second is a series near 0.

use blastema_kernel::BinaryOp;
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
        let Product { above, below, .. } = Product::of(&equations.graph, definition);
        let vanishes = |&factor: &Id| Sum::of(&equations.graph, factor).difference_of_exponentials(&equations.graph);
        !above.iter().chain(&below).any(|factor| vanishes(factor).is_some())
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

/// A numerator and a denominator of `u / (exp(u) − 1)`, neither of which is 0.
pub fn bernoulli(g: &mut Graph, u: Id) -> [Id; 2] {
    let [one, first, second, fourth, sixth] = [1.0, -0.5, 1.0 / 12.0, -1.0 / 720.0, 1.0 / 30240.0].map(|c| g.number(c));
    let (square, odd) = (g.multiply(u, u), g.fma(u, first, one));
    let series = [fourth, second, odd].into_iter().fold(sixth, |higher, lower| g.fma(higher, square, lower));
    let (near, exponential) = (g.smaller_than(u, SERIES_RANGE), g.exp(u));
    let difference = g.subtract(exponential, one);
    [g.select(near, series, u), g.select(near, one, difference)]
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
        let (u, multiplier) = vanishing_exponential(g, rest.side(below).remove(position))?;
        // What is left to cancel after this is a factor u on the same side.
        rest.include(g, multiplier, below);
        let [numerator, denominator] = bernoulli(g, u);
        rest.side(!below).push(numerator);
        rest.side(below).push(denominator);
        let mut factors = Product::of(g, u);
        if g.is_invariant(u) {
            [&mut rest, &mut factors].into_iter().for_each(|product| spell_out(g, product, computed));
        }
        cancel_factors(g, rest.clone(), factors, below).or_else(|| cancel_if_roots_agree(g, rest, u, below, id))
    })
}

/// `(u, m)` if the node is `m · (exp(u) − 1)`.
fn vanishing_exponential(g: &mut Graph, id: Id) -> Option<(Id, Id)> {
    let (exponential, other, weight) = Sum::of(g, id).difference_of_exponentials(g)?;
    let (u, weight) = (g.operands(exponential)[0], g.number(weight));
    let Some(other) = other else { return Some((u, weight)) };
    Some((g.subtract(u, g.operands(other)[0]), g.multiply(weight, other)))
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
        match opposite.iter().enumerate().find_map(|(k, &other)| Some((k, own.ratio(&Sum::of(g, other))?))) {
            Some((position, ratio)) => {
                opposite.remove(position);
                left.literal *= ratio;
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

/// For `(V + a) / (exp((V + b)/k) − 1)` with named constants. Whether `a` equals `b` is decided for each cell when
/// the run starts, since no rewrite may depend on their values.
fn cancel_if_roots_agree(g: &mut Graph, mut product: Product, u: Id, below: bool, written: Id) -> Option<Id> {
    if g.is_invariant(u) {
        return None;
    }
    let exponent = Line::of(g, u);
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
        let allowed = g.multiply(tolerance, exponent.offset);
        let (distance, allowed) = (g.abs(difference), g.abs(allowed));
        let agree = g.at_most(distance, allowed);

        let mut cancelled = product.clone();
        cancelled.side(!below).remove(position);
        cancelled.include(g, ratio, below);
        let cancelled = cancelled.build(g);
        result = g.select(agree, cancelled, result);
    }
    (result != written).then_some(result)
}
