//! The variables that measures follow between the solver's steps.

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};
use blastema_model::MeasureKind;

use super::{Input, Inputs, Node};
use crate::equations::graph::{Graph, Op};
use crate::equations::translate::as_number;

/// See [`blastema_model::Gauge`]. Like an output, it reads no modes and has no say in the steps.
pub struct Signal {
    pub kind: MeasureKind,
    pub value: Node,
    /// Present if the value may have features that the steps do not resolve: it reads the time, or is no polynomial
    /// in the states. It changes whenever a condition on time alone does, which gives away a pulse that lies between
    /// two samples.
    pub branch: Option<Node>,
    pub frame: [Node; 4],
    pub windows: usize,
}

/// For [`Signal::branch`].
pub(super) fn branch(g: &mut Graph, inputs: &Inputs, unknowns: usize, value: Node) -> Option<Node> {
    let reached = g.reachable([value]);
    // Whether each node reads the time, and whether it reads states.
    let mut reads = vec![(false, false); g.size()];
    let (mut sum, mut count) = (g.number(0.0), 0.0);
    let mut is_polynomial = true;
    for id in g.ids().filter(|id| reached.get(id.index()) == Some(&true)) {
        let either = |(time, states), x: &Node| (time || reads[x.index()].0, states || reads[x.index()].1);
        reads[id.index()] = match inputs.by_leaf.get(&id) {
            Some(Input::Time) => (true, false),
            Some(&Input::Value(value)) => (false, value < unknowns),
            Some(_) => (false, true),
            None => g.operands(id).iter().fold((false, false), either),
        };
        is_polynomial &= match (g.op(id), g.operands(id)) {
            (Op::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply), _) => true,
            (Op::Unary(UnaryOp::Negate) | Op::Fma | Op::Leaf(_), _) => true,
            (Op::Binary(BinaryOp::Divide), &[_, divisor]) => !reads[divisor.index()].1,
            _ => !reads[id.index()].1,
        };
        if let Some(choice) = (reads[id.index()] == (true, false)).then(|| choice(g, id)).flatten() {
            // No few whole multiples of these weights cancel.
            count += 1.0;
            let weight = g.number(1.0 / (count + std::f64::consts::PI));
            sum = g.fma(choice, weight, sum);
        }
    }
    (reads[value.index()].0 || !is_polynomial).then_some(sum)
}

/// A whole number that says which smooth piece of a node applies.
fn choice(g: &mut Graph, id: Node) -> Option<Node> {
    let node = g.node(id);
    let x = node.operands();
    let condition = match node.op {
        Op::Compare(Comparison::Less | Comparison::LessOrEqual) => id,
        Op::Binary(BinaryOp::Min | BinaryOp::Max) => g.less(x[0], x[1]),
        Op::Unary(UnaryOp::Abs) => {
            let zero = g.number(0.0);
            g.less(x[0], zero)
        }
        Op::Unary(UnaryOp::Floor | UnaryOp::Ceiling | UnaryOp::Truncate) => return Some(id),
        Op::Call(Elementary::Fmod) => {
            let multiple = g.subtract(x[0], id);
            let quotient = g.divide(multiple, x[1]);
            return Some(g.unary(UnaryOp::Round, quotient));
        }
        _ => return None,
    };
    Some(as_number(g, condition))
}
