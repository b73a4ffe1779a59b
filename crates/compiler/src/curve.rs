//! A lone expression and its derivative, for kernels that are not a model's.

use blastema_kernel::{BinaryOp, Builder, Elementary, Term, UnaryOp};
use blastema_model::{Expr, Operator, VariableId};

use crate::deep;
use crate::equations::graph::{Graph, Id, Leaf, Op};
use crate::equations::translate::{apply, as_number};

/// Whole powers up to this one become products.
const LARGEST_EXPANDED_POWER: f64 = 64.0;

/// A function of variable 0, in which the other variables are parameters. Jumps add nothing to its slope.
#[derive(Clone)]
pub struct Curve {
    graph: Graph,
    /// The value and the slope.
    results: [Id; 2],
}

impl Curve {
    /// `None` if the expression has more than numbers, variables and operators.
    pub fn new(expression: &Expr) -> Option<Self> {
        let mut graph = Graph::default();
        let value = translate(&mut graph, expression)?;
        let value = as_number(&mut graph, value);
        let mut slopes = Vec::new();
        for id in graph.ids() {
            let slope = differentiate(&mut graph, id, &slopes);
            slopes.push(slope);
        }
        let slope = slopes[value.index()].unwrap_or_else(|| graph.number(0.0));
        Some(Self { graph, results: [value, slope] })
    }

    /// The value and the slope, with the bits that [`Curve::write`] gives.
    pub fn evaluate(&self, variables: &[f64]) -> [f64; 2] {
        self.fold(|op, operands| match op {
            Op::Literal(scalar) => scalar.to_f64(),
            Op::Leaf(Leaf::Constant(variable)) => variables[variable.index()],
            _ => op.evaluate(operands).unwrap_or(f64::NAN),
        })
    }

    /// The value and the slope as kernel code.
    pub fn write<'b>(&self, b: &'b Builder, variables: &[Term<'b>]) -> [Term<'b>; 2] {
        self.fold(|op, x: &[Term<'b>]| match op {
            Op::Leaf(Leaf::Constant(variable)) => variables[variable.index()],
            _ => op.write(b, x).expect("a curve has only arithmetic"),
        })
    }

    fn fold<T: Copy>(&self, visit: impl Fn(Op, &[T]) -> T) -> [T; 2] {
        let needed = self.graph.reachable(self.results);
        let mut values: Vec<Option<T>> = vec![None; self.graph.size()];
        for id in self.graph.ids().filter(|id| needed[id.index()]) {
            let operands: Vec<T> = self.graph.operands(id).iter().filter_map(|a| values[a.index()]).collect();
            values[id.index()] = Some(visit(self.graph.op(id), &operands));
        }
        self.results.map(|id| values[id.index()].expect("the results are needed"))
    }
}

fn translate(g: &mut Graph, expression: &Expr) -> Option<Id> {
    let (operator, operands) = match expression {
        Expr::Number(number) => return Some(g.number(*number)),
        Expr::Variable(variable) => return Some(g.leaf(Leaf::Constant(*variable))),
        Expr::Apply(operator, operands) => (*operator, operands),
        _ => return None,
    };
    let operands: Vec<Id> = deep(|| operands.iter().map(|operand| translate(g, operand)).collect::<Option<_>>())?;
    let exponent = operands.get(1).filter(|_| operator == Operator::Power).and_then(|&id| g.literal(id));
    let Some(exponent) = exponent.filter(|power| power.fract() == 0.0 && power.abs() <= LARGEST_EXPANDED_POWER) else {
        return Some(apply(g, operator, &operands));
    };
    let (one, base) = (g.number(1.0), as_number(g, operands[0]));
    let (mut square, mut product) = (if exponent < 0.0 { g.divide(one, base) } else { base }, one);
    for bit in 0..=LARGEST_EXPANDED_POWER.log2() as u32 {
        if exponent.abs() as u32 >> bit & 1 == 1 {
            product = g.multiply(product, square);
        }
        square = g.multiply(square, square);
    }
    Some(product)
}

/// `None` stands for zero.
fn differentiate(g: &mut Graph, id: Id, slopes: &[Option<Id>]) -> Option<Id> {
    let (op, x) = (g.op(id), g.operands(id).to_vec());
    if op == Op::Leaf(Leaf::Constant(VariableId(0))) {
        return Some(g.number(1.0));
    }
    if g.is_condition(id) || x.iter().all(|operand| slopes[operand.index()].is_none()) {
        return None;
    }
    let zero = g.number(0.0);
    let slope = |k: usize| slopes[x[k].index()].unwrap_or(zero);
    let choice = match op {
        Op::Select | Op::Guarded => Some((x[0], 1, 2)),
        Op::Binary(BinaryOp::Min) => Some((g.less(x[0], x[1]), 0, 1)),
        Op::Binary(BinaryOp::Max) => Some((g.less(x[1], x[0]), 0, 1)),
        _ => None,
    };
    if let Some((condition, then, otherwise)) = choice {
        return Some(g.select(condition, slope(then), slope(otherwise)));
    }
    let mut sum = None;
    for k in (0..x.len()).filter(|&k| slopes[x[k].index()].is_some()) {
        let partial = partial(g, id, k)?;
        sum = Some(match sum {
            Some(sum) => g.fma(partial, slope(k), sum),
            None => g.multiply(partial, slope(k)),
        });
    }
    sum
}

/// The derivative of a node by one operand; `None` for a node that only jumps.
fn partial(g: &mut Graph, id: Id, operand: usize) -> Option<Id> {
    use Elementary as E;
    let x = g.operands(id).to_vec();
    let [zero, one, minus_one, half] = [0.0, 1.0, -1.0, 0.5].map(|number| g.number(number));
    let call = |g: &mut Graph, function| g.apply(Op::Call(function), &x[..1]);
    // sign·a² + constant
    let quadratic = |g: &mut Graph, sign, a, constant| {
        let signed = g.multiply(sign, a);
        g.fma(signed, a, constant)
    };
    let over_root = |g: &mut Graph, numerator, sign, constant| {
        let square = quadratic(g, sign, x[0], constant);
        let root = g.unary(UnaryOp::Sqrt, square);
        g.divide(numerator, root)
    };
    Some(match (g.op(id), operand) {
        (Op::Binary(BinaryOp::Add), _) | (Op::Binary(BinaryOp::Subtract) | Op::Call(E::Fmod), 0) => one,
        (Op::Binary(BinaryOp::Subtract) | Op::Unary(UnaryOp::Negate), _) => minus_one,
        (Op::Binary(BinaryOp::Multiply), _) => x[1 - operand],
        (Op::Binary(BinaryOp::Divide), 0) => g.divide(one, x[1]),
        (Op::Binary(BinaryOp::Divide), _) => {
            let (negated, inverse) = (g.negate(id), g.divide(one, x[1]));
            g.multiply(negated, inverse)
        }
        (Op::Unary(UnaryOp::Abs), _) => {
            let negative = g.less(x[0], zero);
            g.select(negative, minus_one, one)
        }
        (Op::Unary(UnaryOp::Sqrt), _) => g.divide(half, id),
        (Op::Call(E::Exp), _) => id,
        (Op::Call(E::Expm1), _) => g.add(id, one),
        (Op::Call(E::Log), _) => g.divide(one, x[0]),
        (Op::Call(E::Log10), _) => {
            let scale = g.number(std::f64::consts::LOG10_E);
            g.divide(scale, x[0])
        }
        (Op::Call(E::Pow), 0) => {
            let lower = g.subtract(x[1], one);
            let power = g.apply(Op::Call(E::Pow), &[x[0], lower]);
            g.multiply(x[1], power)
        }
        (Op::Call(E::Pow), _) => {
            let logarithm = call(g, E::Log);
            g.multiply(id, logarithm)
        }
        (Op::Call(E::Fmod), _) => {
            let taken = g.subtract(id, x[0]);
            g.divide(taken, x[1])
        }
        (Op::Call(E::Sin), _) => call(g, E::Cos),
        (Op::Call(E::Cos), _) => {
            let sine = call(g, E::Sin);
            g.negate(sine)
        }
        (Op::Call(E::Tan), _) => quadratic(g, one, id, one),
        (Op::Call(E::Tanh), _) => quadratic(g, minus_one, id, one),
        (Op::Call(E::Sinh), _) => call(g, E::Cosh),
        (Op::Call(E::Cosh), _) => call(g, E::Sinh),
        (Op::Call(E::Asin), _) => over_root(g, one, minus_one, one),
        (Op::Call(E::Acos), _) => over_root(g, minus_one, minus_one, one),
        (Op::Call(E::Asinh), _) => over_root(g, one, one, one),
        (Op::Call(E::Acosh), _) => over_root(g, one, one, minus_one),
        (Op::Call(function @ (E::Atan | E::Atanh)), _) => {
            let below = quadratic(g, if function == E::Atan { one } else { minus_one }, x[0], one);
            g.divide(one, below)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use blastema_model::Function as F;

    use super::*;

    #[test]
    fn slopes_match_differences() {
        use Operator as O;
        let x = || Expr::from(VariableId(0)) * VariableId(1);
        let functions = [F::Exp, F::Ln, F::Log10, F::Sin, F::Cos, F::Tan, F::Asin, F::Acos, F::Atan, F::Sinh, F::Cosh];
        let unary = functions.into_iter().chain([F::Tanh, F::Asinh, F::Atanh]).map(O::Call);
        let mut cases: Vec<Expr> = unary.chain([O::Abs, O::Sqrt, O::Negate, O::Floor]).map(|o| o.of([x()])).collect();
        for operator in [O::Add, O::Subtract, O::Multiply, O::Divide, O::Power, O::Min, O::Max, O::Modulo] {
            cases.push(operator.of([x() + 1.0, x() * x()]));
        }
        cases.extend([-12.0, 0.0, 7.0, 2.5].map(|power| O::Power.of([x(), power.into()])));
        cases.extend([O::Call(F::Acosh).of([x() + 1.0]), O::Abs.of([-x()]), O::Less.of([x(), 1.0.into()]) * x()]);
        for case in cases {
            let at = |x| Curve::new(&case).unwrap().evaluate(&[x, 0.9]);
            let (slope, difference) = (at(0.7)[1], (at(0.7 + 1e-6)[0] - at(0.7 - 1e-6)[0]) / 2e-6);
            assert!((slope - difference).abs() < 1e-7 * (1.0 + slope.abs()), "{case:?}: {slope}, not {difference}");
        }
        let power = Curve::new(&O::Power.of([x(), (-5.0).into()])).unwrap();
        assert_eq!(power.evaluate(&[0.5, 1.0]), [32.0, -320.0]);
    }
}
