//! Rewrites that change rounding.
//!
//! They are made once, here, for every back end. They may depend on the equations as written and on what varies in
//! time, but never on a constant's value, on whether instances differ, or on what is recorded. So every decision
//! rests on the *dynamics*, the nodes that the next state is computed from; links and constants are opaque; and what
//! only an output needs stays as written. So does whatever `caution` marks.

mod caution;
mod exponentials;
mod reciprocals;
mod scaled;

use blastema_kernel::{BinaryOp, Elementary, UnaryOp};
use blastema_model::Precision;
pub use caution::Caution;
use exponentials::Exponentials;
pub use reciprocals::merge_divisions;
use rustc_hash::{FxHashMap, FxHashSet};
use scaled::Scaled;

use crate::equations::forms::Line;
use crate::equations::graph::{Graph, Id, Op, Varies};
use crate::equations::{ClassEquations, Equations};

/// Beyond this a chain of products would lose more than a few bits to `pow`.
pub const LARGEST_EXPANDED_POWER: f64 = 16.0;

/// 2¹⁰⁰⁰. A larger reciprocal may have overflowed where the quotient would not.
const LARGEST_SHARED_RECIPROCAL: f64 = f64::from_bits((1023 + 1000) << 52);

/// Returns, by class, the nodes that it had to leave as written.
pub fn optimise(equations: &mut Equations) -> Vec<FxHashSet<Id>> {
    let (dynamic, precision) = (equations.closure(equations.written(), true), equations.precision);
    let caution = Caution::of(equations, &dynamic);
    let classes = equations.classes.iter_mut().enumerate();
    classes
        .map(|(k, class)| optimise_class(class, &dynamic[k], &caution.pinned[k], &caution.literal[k], precision))
        .collect()
}

fn optimise_class(
    class: &mut ClassEquations,
    dynamic: &[bool],
    pinned: &[bool],
    literal: &[bool],
    precision: Precision,
) -> FxHashSet<Id> {
    let g = &mut class.graph;
    let uses = g.uses(dynamic);
    let is_open = |&id: &Id| dynamic[id.index()] && !pinned[id.index()] && g.varies(id) == Varies::WithState;
    let open: Vec<Id> = g.ids().filter(is_open).collect();

    let mut quotients = FxHashMap::default();
    // Narrowing shares every reciprocal, without a guard.
    let may_share = |id: &&Id| !literal[id.index()] && precision == Precision::Double;
    for (_, divisor) in open.iter().filter(may_share).filter_map(|&id| g.as_binary(id, BinaryOp::Divide)) {
        *quotients.entry(divisor).or_default() += 1;
    }
    let exponentials = Exponentials::group(g, open.iter().copied(), precision);

    let mut delicate: FxHashSet<Id> = g.ids().take(pinned.len()).filter(|id| pinned[id.index()]).collect();
    let mut rewriter = Rewriter { g, uses, quotients, exponentials, done: FxHashMap::default() };
    for id in open {
        let stays = literal[id.index()] && !matches!(rewriter.g.op(id), Op::Call(_));
        let scaled = if stays { rewriter.unchanged(id) } else { rewriter.rewrite(id) };
        delicate.extend(stays.then(|| scaled.value(rewriter.g)));
        rewriter.done.insert(id, scaled);
    }
    let done = rewriter.done;
    class.replace_roots(|g, root| done.get(&root).map_or(root, |scaled| scaled.value(g)));
    delicate
}

struct Rewriter<'a> {
    g: &'a mut Graph,
    uses: Vec<u32>,
    /// How many divisions of the dynamics have each divisor.
    quotients: FxHashMap<Id, u32>,
    exponentials: Exponentials,
    done: FxHashMap<Id, Scaled>,
}

impl Rewriter<'_> {
    fn value(&mut self, id: Id) -> Id {
        self.done.get(&id).map_or(id, |scaled| scaled.value(self.g))
    }

    /// An operand as its user may take it apart. One with several users has a single rounded value for all of them,
    /// so that `y + |y|` is still exactly 0 for a negative product `y`.
    fn operand(&mut self, id: Id) -> Scaled {
        let Some(&scaled) = self.done.get(&id) else { return Scaled::whole(self.g, id) };
        if self.uses[id.index()] > 1 { scaled.rounded(self.g) } else { scaled }
    }

    fn rewrite(&mut self, id: Id) -> Scaled {
        let node = self.g.node(id);
        match (node.op, node.operands()) {
            (Op::Unary(UnaryOp::Negate), &[a]) => self.operand(a).negated(),
            (
                Op::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide)),
                &[a, b],
            ) => {
                let (left, right) = (self.operand(a), self.operand(b));
                match op {
                    BinaryOp::Add => left.plus(self.g, right),
                    BinaryOp::Subtract => left.plus(self.g, right.negated()),
                    BinaryOp::Multiply => left.times(self.g, right),
                    _ => self.divide(left, right, b),
                }
            }
            (Op::Call(Elementary::Pow), &[base, exponent]) => match self.g.literal(exponent) {
                Some(exponent) if (2.0 * exponent).fract() == 0.0 && exponent.abs() <= LARGEST_EXPANDED_POWER => {
                    let base = self.value(base);
                    expand_power(self.g, base, exponent)
                }
                _ => self.unchanged(id),
            },
            (Op::Call(Elementary::Exp), &[exponent]) => {
                let line = Line::of(self.g, exponent);
                let mut abscissa = self.value(line.abscissa.first);
                if let Some((op, second)) = line.abscissa.second {
                    let second = self.value(second);
                    abscissa = self.g.apply(Op::Binary(op), &[abscissa, second]);
                }
                let written = self.value(exponent);
                let value = self.exponentials.evaluate(self.g, &line, abscissa, written);
                Scaled::whole(self.g, value)
            }
            _ => self.unchanged(id),
        }
    }

    fn unchanged(&mut self, id: Id) -> Scaled {
        let node = self.g.node(id);
        let operands: Vec<Id> = node.operands().iter().map(|&operand| self.value(operand)).collect();
        let value = self.g.apply(node.op, &operands);
        Scaled::whole(self.g, value)
    }

    fn divide(&mut self, dividend: Scaled, divisor: Scaled, written_divisor: Id) -> Scaled {
        let shared = self.quotients.get(&written_divisor).is_some_and(|&count| count > 1);
        dividend.over(self.g, divisor, |g, a, b| {
            let quotient = g.divide(a, b);
            if !shared {
                return quotient;
            }
            let one = g.number(1.0);
            let reciprocal = g.divide(one, b);
            let (safe, product) = (g.smaller_than(reciprocal, LARGEST_SHARED_RECIPROCAL), g.multiply(a, reciprocal));
            g.apply(Op::Guarded, &[safe, product, quotient])
        })
    }
}

/// `exponent` is a multiple of ½.
fn expand_power(g: &mut Graph, base: Id, exponent: f64) -> Scaled {
    let mut power = whole_power(g, base, exponent.abs() as u32);
    if exponent.fract() != 0.0 {
        let root = g.unary(UnaryOp::Sqrt, base);
        power = g.multiply(power, root);
    }
    if exponent < 0.0 {
        let one = g.number(1.0);
        power = g.divide(one, power);
    }
    Scaled::whole(g, power)
}

fn whole_power(g: &mut Graph, base: Id, exponent: u32) -> Id {
    match exponent {
        0 => g.number(1.0),
        1 => base,
        _ => {
            let (low, high) = (whole_power(g, base, exponent / 2), whole_power(g, base, exponent.div_ceil(2)));
            g.multiply(low, high)
        }
    }
}
