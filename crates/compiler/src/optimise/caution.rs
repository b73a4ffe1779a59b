//! Where one rounding decides the outcome, at values that modellers hit exactly: `49 · (1/49)` is below 1.

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};
use blastema_model::Precision;

use crate::equations::forms::{Product, Sum};
use crate::equations::graph::{Graph, Id, Leaf, Op};
use crate::equations::{Equations, Marks};

pub struct Caution {
    /// Left as written, with everything that it is computed from.
    pub pinned: Marks,
    /// Arithmetic left as written, down to the nearest functions, whose values are inexact anyway.
    pub literal: Marks,
}

impl Caution {
    pub fn of(equations: &Equations, dynamic: &Marks) -> Self {
        let (mut jumps, mut edges) = (Vec::new(), Vec::new());
        for class in equations.model.class_ids() {
            let (g, mut is_clock) = (&equations.class(class).graph, Vec::new());
            for id in g.ids() {
                let (op, reads_clock) = (g.op(id), g.operands(id).iter().any(|operand| is_clock[operand.index()]));
                is_clock.push(op == Op::Leaf(Leaf::Time) || reads_clock && matches!(op, Op::Unary(_) | Op::Binary(_)));
                if !dynamic[class.index()][id.index()] {
                    continue;
                }
                if always_jumps(op) || reads_clock && matches!(op, Op::Compare(_)) {
                    jumps.push((class, id));
                } else if has_edge(g, id) {
                    edges.extend(g.operands(id).iter().map(|&operand| (class, operand)));
                }
                if matches!(op, Op::Binary(BinaryOp::Divide) | Op::Call(Elementary::Pow)) {
                    let divisors = Product::of(g, id).below.into_iter();
                    let delicate = divisors.filter(|&divisor| may_cancel(g, divisor, equations.precision));
                    jumps.extend(delicate.map(|divisor| (class, divisor)));
                }
            }
        }
        let literal = equations.closure_through(edges, |op| !matches!(op, Op::Call(_)));
        Self { pinned: equations.closure(jumps, true), literal }
    }
}

fn always_jumps(op: Op) -> bool {
    matches!(
        op,
        Op::Unary(UnaryOp::Floor | UnaryOp::Ceiling | UnaryOp::Truncate)
            | Op::Compare(Comparison::Equal | Comparison::NotEqual)
            | Op::Call(Elementary::Fmod | Elementary::Factorial)
            | Op::Delay(_)
    )
}

/// Whether the node has a threshold, or an end to its domain: `√(1 − N/K)` must not be NaN at `N = K`.
fn has_edge(g: &Graph, id: Id) -> bool {
    use Elementary::{Acos, Acosh, Asin, Atanh, Log, Log10, Pow};
    match (g.op(id), g.operands(id)) {
        // A test for being small only chooses between two ways to the same value.
        (Op::Compare(Comparison::Less), &[size, bound]) if g.op(size) == Op::Unary(UnaryOp::Abs) => {
            g.literal(bound).is_none_or(|bound| bound > 0.1)
        }
        (Op::Call(Pow), &[_, exponent]) => g.literal(exponent).is_none_or(|exponent| exponent.fract() != 0.0),
        (op, _) => {
            matches!(
                op,
                Op::Compare(_) | Op::Unary(UnaryOp::Sqrt) | Op::Call(Acos | Acosh | Asin | Atanh | Log | Log10)
            )
        }
    }
}

/// Whether a divisor is a sum with an exponential that could come to 0. If it was not repaired, its pole or 0/0 must
/// show where the author put it, and not turn into a plausible number. In float32 a sigmoid reaches 1 at ordinary
/// voltages, so its complement counts too.
fn may_cancel(g: &Graph, divisor: Id, precision: Precision) -> bool {
    let divisor = if g.op(divisor) == Op::Unary(UnaryOp::Abs) { g.operands(divisor)[0] } else { divisor };
    let terms = Sum::of(g, divisor).products(g);
    let has_exponential = |term: &Product| term.factors().any(|factor| g.op(factor) == Op::Call(Elementary::Exp));
    // A named constant that stands alone may well be −1.
    let is_named = |term: &Product| term.factors().next().is_some() && term.factors().all(|id| g.is_invariant(id));
    let signs_differ = terms.iter().any(|term| term.literal < 0.0) && terms.iter().any(|term| term.literal > 0.0);
    let is_sigmoid =
        |term: &Product| term.below.iter().any(|&sum| Sum::of(g, sum).products(g).iter().any(has_exponential));
    terms.iter().any(has_exponential) && (signs_differ || terms.iter().any(is_named))
        || precision == Precision::Single && signs_differ && terms.iter().any(is_sigmoid)
}
