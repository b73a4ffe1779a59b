//! The Jacobian, by carrying each node's nonzero derivatives forward through the graph.

use blastema_diagnostics::Problem;
use blastema_kernel::{BinaryOp, Elementary, UnaryOp};

use super::{Input, Node, Partial, System};
use crate::equations::graph::{Graph, Op};

const MOST_NODES: usize = 20_000_000;

/// Derivatives by column, in order. Those left out are 0.
type Gradient = Vec<(usize, Node)>;

pub fn jacobian(system: &System, g: &mut Graph) -> Result<Vec<Partial>, Problem> {
    let (unknowns, reached) = (system.unknowns(), g.reachable(system.rates.iter().copied()));
    let needed: Vec<Node> = g.ids().filter(|id| reached[id.index()]).collect();
    // A long sum has gradients of quadratic total size, so each is dropped after its last use.
    let mut uses = vec![0_u32; g.size()];
    needed.iter().flat_map(|&id| g.operands(id)).chain(&system.rates).for_each(|used| uses[used.index()] += 1);

    let mut gradients = vec![Gradient::new(); g.size()];
    for id in needed {
        let node = g.node(id);
        gradients[id.index()] = match system.inputs.by_leaf.get(&id) {
            Some(Input::Time) => vec![(unknowns, g.number(1.0))],
            Some(&Input::Value(value)) if value < unknowns => vec![(value, g.number(1.0))],
            _ if g.is_condition(id) => vec![],
            _ => gradient(g, id, &gradients),
        };
        for operand in node.operands() {
            uses[operand.index()] -= 1;
            if uses[operand.index()] == 0 {
                gradients[operand.index()] = vec![];
            }
        }
        if g.size() > MOST_NODES {
            return Err(Problem::new("the system's Jacobian is too large").help("choose a fixed-step method"));
        }
    }
    let row = |(row, rate): (usize, &Node)| {
        gradients[rate.index()].iter().map(move |&(column, value)| Partial { row, column, value })
    };
    Ok(system.rates.iter().enumerate().flat_map(row).collect())
}

fn gradient(g: &mut Graph, id: Node, gradients: &[Gradient]) -> Gradient {
    let node = g.node(id);
    let (x, of) = (node.operands(), |operand: Node| &gradients[operand.index()]);
    let choice = match node.op {
        Op::Select | Op::Guarded => Some((x[0], x[1], x[2])),
        Op::Binary(BinaryOp::Min) => Some((g.less(x[0], x[1]), x[0], x[1])),
        Op::Binary(BinaryOp::Max) => Some((g.less(x[1], x[0]), x[0], x[1])),
        _ => None,
    };
    // Selecting, unlike multiplying by 0, keeps a NaN in the branch not taken out of the result.
    if let Some((condition, then, otherwise)) = choice {
        let zero = g.number(0.0);
        return merge(of(then), of(otherwise), |a, b| g.select(condition, a.unwrap_or(zero), b.unwrap_or(zero)));
    }
    let mut total = Gradient::new();
    for (position, &operand) in x.iter().enumerate().filter(|&(_, &operand)| !of(operand).is_empty()) {
        let Some(slope) = slope(g, id, position) else { continue };
        total = merge(&total, of(operand), |sum, inner| match (sum, inner) {
            (Some(sum), Some(inner)) if [slope, inner].iter().any(|&factor| g.literal(factor) == Some(1.0)) => {
                let term = g.multiply(slope, inner);
                g.add(sum, term)
            }
            (Some(sum), Some(inner)) => g.fma(slope, inner, sum),
            (None, Some(inner)) => g.multiply(slope, inner),
            (sum, None) => sum.expect("one side has the column"),
        });
    }
    total
}

fn merge(a: &Gradient, b: &Gradient, mut combine: impl FnMut(Option<Node>, Option<Node>) -> Node) -> Gradient {
    let (mut a, mut b, mut merged) = (a.iter().peekable(), b.iter().peekable(), Gradient::new());
    while let Some(column) = a.peek().into_iter().chain(b.peek()).map(|entry| entry.0).min() {
        let [left, right] = [&mut a, &mut b].map(|side| side.next_if(|entry| entry.0 == column).map(|entry| entry.1));
        merged.push((column, combine(left, right)));
    }
    merged
}

/// The derivative of a node by one of its operands, unless that is 0.
fn slope(g: &mut Graph, id: Node, position: usize) -> Option<Node> {
    let node = g.node(id);
    let (x, [zero, one, minus_one]) = (node.operands(), [0.0, 1.0, -1.0].map(|number| g.number(number)));
    Some(match (node.op, position) {
        (Op::Binary(BinaryOp::Add), _) | (Op::Binary(BinaryOp::Subtract) | Op::Call(Elementary::Fmod), 0) => one,
        (Op::Fma, 2) => one,
        (Op::Unary(UnaryOp::Negate) | Op::Binary(BinaryOp::Subtract), _) => minus_one,
        (Op::Binary(BinaryOp::Multiply) | Op::Fma, _) => x[1 - position],
        (Op::Binary(BinaryOp::Divide), 0) => g.divide(one, x[1]),
        (Op::Binary(BinaryOp::Divide), _) => {
            let (reciprocal, negated) = (g.divide(one, x[1]), g.negate(id));
            g.multiply(negated, reciprocal)
        }
        (Op::Unary(UnaryOp::Abs), _) => {
            let negative = g.less(x[0], zero);
            g.select(negative, minus_one, one)
        }
        (Op::Unary(UnaryOp::Sqrt), _) => {
            let half = g.number(0.5);
            g.divide(half, id)
        }
        (Op::Call(Elementary::Pow), 0) => {
            let lower = g.subtract(x[1], one);
            let power = g.apply(node.op, &[x[0], lower]);
            g.multiply(x[1], power)
        }
        (Op::Call(Elementary::Pow), _) => {
            let logarithm = g.apply(Op::Call(Elementary::Log), &x[..1]);
            g.multiply(id, logarithm)
        }
        (Op::Call(Elementary::Fmod), _) => {
            let multiple = g.subtract(id, x[0]);
            g.divide(multiple, x[1])
        }
        (Op::Call(function), _) => return elementary_slope(g, function, x[0], id),
        _ => return None,
    })
}

/// For `y = function(x)`.
fn elementary_slope(g: &mut Graph, function: Elementary, x: Node, y: Node) -> Option<Node> {
    use Elementary as E;
    let [one, minus_one] = [1.0, -1.0].map(|number| g.number(number));
    let call = |g: &mut Graph, function| g.apply(Op::Call(function), &[x]);
    let one_less_square = |g: &mut Graph, a: Node| {
        let negated = g.negate(a);
        g.fma(negated, a, one)
    };
    let (numerator, denominator) = match function {
        E::Exp => (y, one),
        E::Expm1 => (g.add(y, one), one),
        E::Log => (one, x),
        E::Log10 => (g.number(std::f64::consts::LOG10_E), x),
        E::Sin => (call(g, E::Cos), one),
        E::Cos => (call(g, E::Sin), minus_one),
        E::Tan => (g.fma(y, y, one), one),
        E::Sinh => (call(g, E::Cosh), one),
        E::Cosh => (call(g, E::Sinh), one),
        E::Tanh => (one_less_square(g, y), one),
        E::Atan | E::Asinh => (one, g.fma(x, x, one)),
        E::Atanh | E::Asin => (one, one_less_square(g, x)),
        E::Acos => (minus_one, one_less_square(g, x)),
        E::Acosh => (one, g.fma(x, x, minus_one)),
        E::Factorial | E::Pow | E::Fmod => return None,
    };
    let is_root = matches!(function, E::Asin | E::Acos | E::Asinh | E::Acosh);
    let denominator = if is_root { g.unary(UnaryOp::Sqrt, denominator) } else { denominator };
    Some(g.divide(numerator, denominator))
}
