//! Rewrites that change rounding.
//!
//! They are made once, here, for every back end. They may depend on the equations as written and on what varies in
//! time, but never on a constant's value, on whether instances differ, or on what is recorded. So every decision
//! rests on the *dynamics*, the nodes that the next state is computed from, and links and constants are opaque.
//!
//! Time arithmetic, lags, and everything that feeds a rounding to integers, a remainder or a test of equality keep
//! their operations as written: `49 · (1/49)` is below 1.

mod exponentials;
mod scaled;

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};
use exponentials::Exponentials;
use rustc_hash::{FxHashMap, FxHashSet};
use scaled::Scaled;

use crate::equations::forms::{Line, Product, Sum};
use crate::equations::graph::{Graph, Id, Leaf, Op, Varies};
use crate::equations::{ClassEquations, Equations};

/// Beyond this a chain of products would lose more than a few bits to `pow`.
const LARGEST_EXPANDED_POWER: f64 = 16.0;

/// 2¹⁰⁰⁰. A larger reciprocal may have overflowed where the quotient would not.
const LARGEST_SHARED_RECIPROCAL: f64 = f64::from_bits((1023 + 1000) << 52);

pub fn optimise(equations: &mut Equations) {
    let dynamic = equations.closure(equations.written(), true);
    let sensitive: Vec<Vec<bool>> = equations.classes.iter().map(|class| sensitive_nodes(&class.graph)).collect();
    let pins = equations.model.class_ids().flat_map(|class| {
        let (dynamic, sensitive) = (&dynamic[class.index()], &sensitive[class.index()]);
        let ids = equations.class(class).graph.ids();
        ids.filter(|id| dynamic[id.index()] && sensitive[id.index()]).map(move |id| (class, id))
    });
    let pinned = equations.closure(pins, true);
    for (k, class) in equations.classes.iter_mut().enumerate() {
        let as_written: Vec<bool> = pinned[k].iter().zip(&sensitive[k]).map(|(a, b)| a | b).collect();
        optimise_class(class, &dynamic[k], &as_written);
    }
}

/// The nodes whose results jump when an operand moves by one rounding, at values that users aim for exactly.
fn sensitive_nodes(g: &Graph) -> Vec<bool> {
    let mut is_clock: Vec<bool> = Vec::with_capacity(g.size());
    let sensitive = |id: Id| {
        let reads_clock = g.operands(id).iter().any(|operand| is_clock[operand.index()]);
        let op = g.op(id);
        is_clock.push(op == Op::Leaf(Leaf::Time) || reads_clock && matches!(op, Op::Unary(_) | Op::Binary(_)));
        match op {
            Op::Unary(op) => matches!(op, UnaryOp::Floor | UnaryOp::Ceiling | UnaryOp::Truncate),
            Op::Compare(comparison) => reads_clock || matches!(comparison, Comparison::Equal | Comparison::NotEqual),
            Op::Call(Elementary::Fmod | Elementary::Factorial) | Op::Delay(_) => true,
            _ => false,
        }
    };
    g.ids().map(sensitive).collect()
}

fn optimise_class(class: &mut ClassEquations, dynamic: &[bool], as_written: &[bool]) {
    let live = class.graph.reachable(class.roots());
    let g = &mut class.graph;
    let rewritten: Vec<Id> = g
        .ids()
        .filter(|&id| live[id.index()] && !as_written[id.index()] && g.varies(id) == Varies::WithState)
        .collect();
    let deciding = || rewritten.iter().copied().filter(|id| dynamic[id.index()]);

    let mut uses = vec![0_u32; g.size()];
    for user in g.ids().filter(|id| live[id.index()]) {
        let counted = g.operands(user).iter().filter(|operand| dynamic[operand.index()] == dynamic[user.index()]);
        counted.for_each(|operand| uses[operand.index()] += 1);
    }
    let mut quotients = FxHashMap::default();
    for (_, divisor) in deciding().filter_map(|id| g.as_binary(id, BinaryOp::Divide)) {
        *quotients.entry(divisor).or_default() += 1;
    }
    let cancelling = cancelling_exponentials(g, &live, dynamic);
    let exponentials = Exponentials::group(g, deciding().filter(|id| !cancelling.contains(id)));

    let mut rewriter = Rewriter { g, dynamic, uses, quotients, cancelling, exponentials, done: FxHashMap::default() };
    for &id in &rewritten {
        let scaled = rewriter.rewrite(id);
        rewriter.done.insert(id, scaled);
    }
    let done = rewriter.done;
    class.replace_roots(|g, root| done.get(&root).map_or(root, |scaled| scaled.value(g)));
}

/// The exponentials in a divisor `exp(u) − 1` that was not repaired. Their exponents stay as written, so that a pole
/// or a 0/0 shows where the author put it and does not turn into a plausible number.
fn cancelling_exponentials(g: &Graph, live: &[bool], dynamic: &[bool]) -> FxHashSet<Id> {
    let mut cancelling = FxHashSet::default();
    for id in g.ids().filter(|id| live[id.index()] && g.op(*id) == Op::Binary(BinaryOp::Divide)) {
        let factors = Product::of(g, id).below.into_iter();
        let differences = factors.filter_map(|factor| Sum::of(g, factor).difference_of_exponentials(g));
        let exponentials = differences.flat_map(|(a, b, _)| [Some(a), b]).flatten();
        cancelling.extend(exponentials.filter(|exponential| dynamic[exponential.index()] == dynamic[id.index()]));
    }
    cancelling
}

struct Rewriter<'a> {
    g: &'a mut Graph,
    dynamic: &'a [bool],
    uses: Vec<u32>,
    /// How many divisions of the dynamics have each divisor.
    quotients: FxHashMap<Id, u32>,
    cancelling: FxHashSet<Id>,
    exponentials: Exponentials,
    done: FxHashMap<Id, Scaled>,
}

impl Rewriter<'_> {
    fn value(&mut self, id: Id) -> Id {
        self.done.get(&id).map_or(id, |scaled| scaled.value(self.g))
    }

    /// An operand as `user` may take it apart. One with several users has a single rounded value for all of them,
    /// so that `y + |y|` is still exactly 0 for a negative product `y`.
    fn operand(&mut self, id: Id, user: Id) -> Scaled {
        let Some(&scaled) = self.done.get(&id) else { return Scaled::whole(self.g, id) };
        let shared = self.uses[id.index()] > 1 || self.dynamic[id.index()] != self.dynamic[user.index()];
        if shared { scaled.rounded(self.g) } else { scaled }
    }

    fn rewrite(&mut self, id: Id) -> Scaled {
        let node = self.g.node(id);
        match (node.op, node.operands()) {
            (Op::Unary(UnaryOp::Negate), &[a]) => self.operand(a, id).negated(),
            (
                Op::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide)),
                &[a, b],
            ) => {
                let (left, right) = (self.operand(a, id), self.operand(b, id));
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
            (Op::Call(Elementary::Exp), &[exponent]) if !self.cancelling.contains(&id) => {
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
