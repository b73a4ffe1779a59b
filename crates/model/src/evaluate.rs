//! Plain evaluation on the host, for the few numbers that are needed before or after a run. A simulation never uses
//! it, and its elementary functions may differ from a simulation's in the last bit.

use blastema_diagnostics::Problem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Class, Expr, Function, Model, NameIndex, Operator, Role, VariableId};

impl Expr {
    /// `leaf` gives the value of everything but numbers and operators. `None` if it has none, or for a past value.
    pub fn evaluate(&self, leaf: &mut impl FnMut(&Expr) -> Option<f64>) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Apply(operator, operands) => {
                apply(*operator, &operands.iter().map(|operand| operand.evaluate(leaf)).collect::<Option<Vec<_>>>()?)
            }
            other => leaf(other),
        }
    }
}

impl Model {
    /// The value at time 0 of the variable that has this name.
    pub fn start_of(&self, name: &str) -> Result<f64, Problem> {
        let selection = NameIndex::new(&self.names).find(name)?;
        let probe = selection.probe(&selection.members[0]);
        (self.class(probe.class).at_start(&probe.variable.into()))
            .ok_or_else(|| Problem::new(format!("the value of `{name}` is not known before a simulation")))
    }
}

/// Gives the leaves that differ between instances.
type InstanceValues<'a> = dyn Fn(&Expr) -> Option<f64> + 'a;

impl Class {
    /// The value at time 0, if it is the same in all instances and follows from explicit equations.
    pub fn at_start(&self, expr: &Expr) -> Option<f64> {
        self.start_values(expr)(&|_| None)
    }

    /// The same for every variable.
    pub fn starts(&self) -> Vec<Option<f64>> {
        let mut starts = vec![None; self.variables.len()];
        for id in self.needed_at_start(&Operator::Add.of(Vec::from_iter(self.variable_ids().map(Expr::Variable)))) {
            let mut leaf = |leaf: &Expr| match leaf {
                Expr::Time => Some(0.0),
                Expr::Variable(read) => starts[read.index()],
                _ => None,
            };
            let explicit = Some(self.variable(id)).filter(|variable| variable.role != Role::Implicit);
            starts[id.index()] = explicit.and_then(|variable| variable.at_start().evaluate(&mut leaf));
        }
        starts
    }

    /// The same as a function of what differs between instances, such as [`Expr::Column`].
    pub fn start_values(&self, expr: &Expr) -> impl FnMut(&InstanceValues) -> Option<f64> {
        let (order, mut known) = (self.needed_at_start(expr), FxHashMap::default());
        move |of_instance| {
            let value = |expr: &Expr, known: &FxHashMap<VariableId, f64>| {
                expr.evaluate(&mut |leaf| match leaf {
                    Expr::Time => Some(0.0),
                    Expr::Variable(id) => known.get(id).copied(),
                    other => of_instance(other),
                })
            };
            known.clear();
            for &id in &order {
                let variable = Some(self.variable(id)).filter(|variable| variable.role != Role::Implicit)?;
                known.insert(id, value(variable.at_start(), &known)?);
            }
            value(expr, &known)
        }
    }

    /// Each after those that it reads, unless they form a loop. It keeps a stack of its own, since chains may be long.
    fn needed_at_start(&self, expr: &Expr) -> Vec<VariableId> {
        let (mut order, mut pending, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        pending.extend(expr.variables().map(|id| (id, false)));
        while let Some((id, is_ready)) = pending.pop() {
            if is_ready {
                order.push(id);
            } else if seen.insert(id) {
                pending.push((id, true));
                pending.extend(self.variable(id).at_start().variables().map(|read| (read, false)));
            }
        }
        order
    }
}

fn apply(operator: Operator, x: &[f64]) -> Option<f64> {
    use Operator as O;
    let fold = |combine: fn(f64, f64) -> f64| x.iter().copied().reduce(combine);
    let holding = x.iter().filter(|&&value| value != 0.0).count();
    Some(match (operator, x) {
        (O::Add, _) => fold(|a, b| a + b)?,
        (O::Multiply, _) => fold(|a, b| a * b)?,
        (O::Min, _) => fold(f64::min)?,
        (O::Max, _) => fold(f64::max)?,
        (O::And, _) => (holding == x.len()).into(),
        (O::Or, _) => (holding > 0).into(),
        (O::Xor, _) => (holding % 2 == 1).into(),
        (O::Subtract, [a, b]) => a - b,
        (O::Divide, [a, b]) => a / b,
        (O::Power, &[a, b]) => libm::pow(a, b),
        (O::Root, &[a, b]) if b.rem_euclid(2.0) == 1.0 => libm::pow(a.abs(), 1.0 / b).copysign(a),
        (O::Root, &[a, b]) => libm::pow(a, 1.0 / b),
        (O::Remainder, [a, b]) => a % b,
        (O::Modulo, &[a, b]) => a.rem_euclid(b),
        (O::Less, [a, b]) => (a < b).into(),
        (O::LessOrEqual, [a, b]) => (a <= b).into(),
        (O::Greater, [a, b]) => (a > b).into(),
        (O::GreaterOrEqual, [a, b]) => (a >= b).into(),
        (O::Equal, [a, b]) => (a == b).into(),
        (O::NotEqual, [a, b]) => (a != b).into(),
        (O::Negate, [a]) => -a,
        (O::Not, [a]) => (*a == 0.0).into(),
        (O::Abs, [a]) => a.abs(),
        (O::Sqrt, [a]) => a.sqrt(),
        (O::Floor, [a]) => a.floor(),
        (O::Ceiling, [a]) => a.ceil(),
        (O::Truncate, [a]) => a.trunc(),
        (O::Call(function), &[a]) => call(function, a),
        (O::Piecewise, [pieces @ .., otherwise]) => {
            pieces.chunks(2).find(|piece| piece[0] != 0.0).map_or(*otherwise, |piece| piece[1])
        }
        _ => return None,
    })
}

fn call(function: Function, x: f64) -> f64 {
    match function {
        Function::Exp => libm::exp(x),
        Function::Ln => libm::log(x),
        Function::Log10 => libm::log10(x),
        Function::Sin => libm::sin(x),
        Function::Cos => libm::cos(x),
        Function::Tan => libm::tan(x),
        Function::Asin => libm::asin(x),
        Function::Acos => libm::acos(x),
        Function::Atan => libm::atan(x),
        Function::Sinh => libm::sinh(x),
        Function::Cosh => libm::cosh(x),
        Function::Tanh => libm::tanh(x),
        Function::Asinh => libm::asinh(x),
        Function::Acosh => libm::acosh(x),
        Function::Atanh => libm::atanh(x),
        Function::Factorial if x >= 0.0 && x.fract() == 0.0 => libm::tgamma(x + 1.0).round(),
        Function::Factorial => f64::NAN,
    }
}

#[cfg(test)]
mod tests {
    use crate::{Class, Expr, Role, Variable, VariableId};

    #[test]
    fn a_long_chain_needs_no_stack_and_a_loop_has_no_value() {
        let mut class = Class::default();
        let first = class.add(Variable::new("", Role::Constant, Expr::Instance));
        let last = (0..100_000).fold(first, |id, _| class.add(Variable::new("", Role::Constant, Expr::from(id) + 1.0)));
        assert_eq!(class.start_values(&last.into())(&|_| Some(7.0)), Some(100_007.0));
        assert_eq!(class.at_start(&last.into()), None);
        class.variables[0].value = VariableId(5).into();
        assert_eq!(class.start_values(&last.into())(&|_| Some(7.0)), None);
    }
}
