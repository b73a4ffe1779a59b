//! From a model's expressions to graph nodes, operation for operation.

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};
use blastema_model::{Expr, Function, Operator, VariableId};

use super::ClassEquations;
use super::graph::{Graph, Id, Leaf, Op, Side};
use super::lifetime::Lifetime;
use crate::deep;

impl ClassEquations {
    /// `owner` is the variable being defined. Whatever transient variables it reads are translated already.
    pub(super) fn translate(&mut self, expression: &Expr, owner: VariableId) -> Id {
        let id = self.translate_any(expression, owner);
        let value = as_number(&mut self.graph, id);
        let Some(overreached) = self.overreaches(expression, owner) else { return value };
        // A delay that reaches too far gives a NaN, which a comparison or a maximum must not swallow.
        let failed = self.graph.number(f64::NAN);
        self.graph.select(overreached, failed, value)
    }

    /// Whether a delay on the branches taken reaches beyond its history. `None` if there is no delay.
    fn overreaches(&mut self, expression: &Expr, owner: VariableId) -> Option<Id> {
        if let Expr::Delay { .. } = expression {
            let delayed = self.translate_any(expression, owner);
            return Some(self.graph.apply(Op::Compare(Comparison::NotEqual), &[delayed, delayed]));
        }
        let parts: Vec<_> = deep(|| expression.operands().iter().map(|part| self.overreaches(part, owner)).collect());
        let Expr::Apply(Operator::Piecewise, pieces) = expression else {
            return parts.into_iter().flatten().reduce(|a, b| self.graph.or(a, b));
        };
        parts.iter().find_map(|part| *part)?;
        let never = self.graph.apply(Op::Literal(false.into()), &[]);
        let part = |k: usize| parts[k].unwrap_or(never);
        Some((0..pieces.len() / 2).rev().fold(part(pieces.len() - 1), |rest, k| {
            let test = self.translate_any(&pieces[2 * k], owner);
            let test = as_condition(&mut self.graph, test);
            let taken = self.graph.select(test, part(2 * k + 1), rest);
            self.graph.or(part(2 * k), taken)
        }))
    }

    fn translate_any(&mut self, expression: &Expr, owner: VariableId) -> Id {
        let leaf = match *expression {
            Expr::Number(number) => return self.graph.number(number),
            Expr::Variable(variable) => return self.values[variable.index()],
            Expr::Rate(state) => return self.definitions[state.index()],
            Expr::Time => Leaf::Time,
            Expr::Step => Leaf::Elapsed,
            Expr::Instance => Leaf::Instance,
            Expr::Held => Leaf::Earlier(owner),
            Expr::Column(column) => Leaf::Data(column),
            Expr::Link(link) => Leaf::Link(link),
            Expr::Neighbour { variable, axis, forward } => return self.neighbour(variable, Side { axis, forward }),
            Expr::Delay { variable, ref lag } => {
                let lag = self.translate(lag, owner);
                return self.graph.apply(Op::Delay(variable), &[lag]);
            }
            Expr::Apply(operator, ref operands) => {
                let operands: Vec<Id> = deep(|| operands.iter().map(|a| self.translate_any(a, owner)).collect());
                return apply(&mut self.graph, operator, &operands);
            }
        };
        self.graph.leaf(leaf)
    }

    fn neighbour(&mut self, variable: VariableId, side: Side) -> Id {
        if self.lifetimes[variable.index()] == Lifetime::Constant {
            return self.graph.leaf(Leaf::NeighbourConstant(variable, side));
        }
        let exists = self.graph.leaf(Leaf::HasNeighbour(side));
        let theirs = self.graph.leaf(Leaf::NeighbourState(variable, side));
        self.graph.select(exists, theirs, self.values[variable.index()])
    }
}

pub fn as_number(g: &mut Graph, id: Id) -> Id {
    if g.is_condition(id) { g.apply(Op::Indicator, &[id]) } else { id }
}

fn as_condition(g: &mut Graph, id: Id) -> Id {
    if g.is_condition(id) {
        return id;
    }
    if g.op(id) == Op::Indicator {
        return g.operands(id)[0];
    }
    let zero = g.number(0.0);
    g.apply(Op::Compare(Comparison::NotEqual), &[id, zero])
}

pub fn apply(g: &mut Graph, operator: Operator, operands: &[Id]) -> Id {
    use Operator as O;
    let logical = matches!(operator, O::And | O::Or | O::Xor | O::Not);
    let is_test = |k: usize| operator == O::Piecewise && k.is_multiple_of(2) && k + 1 < operands.len();
    let coerce = |(k, &id)| if logical || is_test(k) { as_condition(g, id) } else { as_number(g, id) };
    let x: Vec<Id> = operands.iter().enumerate().map(coerce).collect();

    let mut fold = |op| x[1..].iter().fold(x[0], |total, &next| g.apply(Op::Binary(op), &[total, next]));
    match operator {
        O::Add => fold(BinaryOp::Add),
        O::Subtract => fold(BinaryOp::Subtract),
        O::Multiply => fold(BinaryOp::Multiply),
        O::Divide => fold(BinaryOp::Divide),
        O::Min => fold(BinaryOp::Min),
        O::Max => fold(BinaryOp::Max),
        O::And => fold(BinaryOp::And),
        O::Or => fold(BinaryOp::Or),
        O::Xor => fold(BinaryOp::Xor),
        O::Power => power(g, x[0], x[1]),
        O::Root => root(g, x[0], x[1]),
        O::Remainder => g.apply(Op::Call(Elementary::Fmod), &x),
        O::Modulo => modulo(g, x[0], x[1]),
        O::Less => g.less(x[0], x[1]),
        O::LessOrEqual => g.at_most(x[0], x[1]),
        O::Greater => g.less(x[1], x[0]),
        O::GreaterOrEqual => g.at_most(x[1], x[0]),
        O::Equal => g.equal(x[0], x[1]),
        O::NotEqual => g.apply(Op::Compare(Comparison::NotEqual), &x),
        O::NearlyEqual => nearly_equal(g, x[0], x[1]),
        O::Past => unreachable!("the past is refused or expanded before translation"),
        O::Negate => g.negate(x[0]),
        O::Not => g.unary(UnaryOp::Not, x[0]),
        O::Abs => g.abs(x[0]),
        O::Sqrt => g.unary(UnaryOp::Sqrt, x[0]),
        O::Floor => g.unary(UnaryOp::Floor, x[0]),
        O::Ceiling => g.unary(UnaryOp::Ceiling, x[0]),
        O::Truncate => g.unary(UnaryOp::Truncate, x[0]),
        O::Call(function) => g.apply(Op::Call(elementary(function)), &x),
        O::Series(series) => g.apply(Op::Series(series), &x),
        O::Random(law) => g.apply(Op::Random(law), &x),
        O::Piecewise => x.chunks_exact(2).rev().fold(x[x.len() - 1], |rest, piece| g.select(piece[0], piece[1], rest)),
    }
}

fn power(g: &mut Graph, base: Id, exponent: Id) -> Id {
    if g.literal(base) == Some(std::f64::consts::E) {
        g.exp(exponent)
    } else if g.literal(exponent) == Some(2.0) {
        g.multiply(base, base)
    } else {
        g.apply(Op::Call(Elementary::Pow), &[base, exponent])
    }
}

fn root(g: &mut Graph, radicand: Id, degree: Id) -> Id {
    if g.literal(degree) == Some(2.0) {
        return g.unary(UnaryOp::Sqrt, radicand);
    }
    let (zero, one, two) = (g.number(0.0), g.number(1.0), g.number(2.0));
    let parity = modulo(g, degree, two);
    let (odd, negative) = (g.equal(parity, one), g.less(radicand, zero));
    let mirrored = g.and(odd, negative);
    let mirror = |g: &mut Graph, id: Id| {
        let negated = g.negate(id);
        g.select(mirrored, negated, id)
    };
    let (base, exponent) = (mirror(g, radicand), g.divide(one, degree));
    let estimate = g.apply(Op::Call(Elementary::Pow), &[base, exponent]);
    // 1/degree is rounded, which would leave the cube root of 1000 just below 10.
    let whole = g.unary(UnaryOp::Round, estimate);
    let raised = g.apply(Op::Call(Elementary::Pow), &[whole, degree]);
    let is_whole = g.equal(raised, base);
    let magnitude = g.select(is_whole, whole, estimate);
    mirror(g, magnitude)
}

fn modulo(g: &mut Graph, dividend: Id, divisor: Id) -> Id {
    let remainder = g.apply(Op::Call(Elementary::Fmod), &[dividend, divisor]);
    let (zero, size) = (g.number(0.0), g.abs(divisor));
    let (negative, wrapped) = (g.less(remainder, zero), g.add(remainder, size));
    g.select(negative, wrapped, remainder)
}

fn nearly_equal(g: &mut Graph, a: Id, b: Id) -> Id {
    let (zero, epsilon) = (g.number(0.0), g.number(f64::EPSILON));
    let (size_a, size_b, difference) = (g.abs(a), g.abs(b), g.subtract(a, b));
    let larger = g.apply(Op::Binary(BinaryOp::Max), &[size_a, size_b]);
    let (a_zero, b_zero) = (g.equal(a, zero), g.equal(b, zero));
    let (either_zero, relative) = (g.or(a_zero, b_zero), g.multiply(epsilon, larger));
    let (distance, allowed) = (g.abs(difference), g.select(either_zero, epsilon, relative));
    let (near, same) = (g.less(distance, allowed), g.equal(a, b));
    g.or(same, near)
}

fn elementary(function: Function) -> Elementary {
    match function {
        Function::Exp => Elementary::Exp,
        Function::Ln => Elementary::Log,
        Function::Log10 => Elementary::Log10,
        Function::Sin => Elementary::Sin,
        Function::Cos => Elementary::Cos,
        Function::Tan => Elementary::Tan,
        Function::Asin => Elementary::Asin,
        Function::Acos => Elementary::Acos,
        Function::Atan => Elementary::Atan,
        Function::Sinh => Elementary::Sinh,
        Function::Cosh => Elementary::Cosh,
        Function::Tanh => Elementary::Tanh,
        Function::Asinh => Elementary::Asinh,
        Function::Acosh => Elementary::Acosh,
        Function::Atanh => Elementary::Atanh,
        Function::Factorial => Elementary::Factorial,
    }
}
