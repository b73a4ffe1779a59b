//! The values of a one-instance model with its states at their initial values.

use blastema_model::{Expr, Function, Model, Operator, Role, VariableId};

pub struct Evaluator<'a> {
    pub model: &'a Model,
    pub time: f64,
}

impl Evaluator<'_> {
    pub fn id(&self, title: &str) -> VariableId {
        let group = &self.model.names.groups[0];
        let index = group.quantities.iter().position(|quantity| quantity.title == title).expect(title);
        group.placements[0].variables[index]
    }

    pub fn value(&self, title: &str) -> f64 {
        self.evaluate(&Expr::Variable(self.id(title)))
    }

    pub fn rate(&self, title: &str) -> f64 {
        self.evaluate(&Expr::Rate(self.id(title)))
    }

    fn evaluate(&self, expression: &Expr) -> f64 {
        let class = &self.model.classes[0];
        match expression {
            Expr::Number(number) => *number,
            Expr::Time => self.time,
            Expr::Variable(id) => self.evaluate(class.variable(*id).at_start()),
            Expr::Rate(id) => {
                assert_eq!(class.variable(*id).role, Role::State);
                self.evaluate(&class.variable(*id).value)
            }
            Expr::Apply(operator, operands) => {
                apply(*operator, &operands.iter().map(|operand| self.evaluate(operand)).collect::<Vec<_>>())
            }
            other => panic!("CellML has no {other:?}"),
        }
    }
}

fn apply(operator: Operator, x: &[f64]) -> f64 {
    let fold = |combine: fn(f64, f64) -> f64| x.iter().copied().reduce(combine).unwrap();
    let holding = x.iter().filter(|&&value| value != 0.0).count();
    match (operator, x) {
        (Operator::Add, _) => fold(|a, b| a + b),
        (Operator::Multiply, _) => fold(|a, b| a * b),
        (Operator::Min, _) => fold(f64::min),
        (Operator::Max, _) => fold(f64::max),
        (Operator::And, _) => (holding == x.len()).into(),
        (Operator::Or, _) => (holding > 0).into(),
        (Operator::Xor, _) => (holding % 2 == 1).into(),
        (Operator::Subtract, [a, b]) => a - b,
        (Operator::Divide, [a, b]) => a / b,
        (Operator::Power, [a, b]) => a.powf(*b),
        (Operator::Root, [a, b]) => a.abs().powf(1.0 / b).copysign(*a),
        (Operator::Remainder, [a, b]) => a % b,
        (Operator::Less, [a, b]) => (a < b).into(),
        (Operator::LessOrEqual, [a, b]) => (a <= b).into(),
        (Operator::Greater, [a, b]) => (a > b).into(),
        (Operator::GreaterOrEqual, [a, b]) => (a >= b).into(),
        (Operator::Equal, [a, b]) => (a == b).into(),
        (Operator::NotEqual, [a, b]) => (a != b).into(),
        (Operator::Negate, [a]) => -a,
        (Operator::Not, [a]) => (*a == 0.0).into(),
        (Operator::Abs, [a]) => a.abs(),
        (Operator::Sqrt, [a]) => a.sqrt(),
        (Operator::Floor, [a]) => a.floor(),
        (Operator::Ceiling, [a]) => a.ceil(),
        (Operator::Truncate, [a]) => a.trunc(),
        (Operator::Call(function), [a]) => call(function, *a),
        (Operator::Piecewise, [pieces @ .., otherwise]) => {
            pieces.chunks(2).find(|piece| piece[0] != 0.0).map_or(*otherwise, |piece| piece[1])
        }
        _ => panic!("CellML has no {operator:?} of {x:?}"),
    }
}

fn call(function: Function, x: f64) -> f64 {
    match function {
        Function::Exp => x.exp(),
        Function::Ln => x.ln(),
        Function::Log10 => x.log10(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
        Function::Tan => x.tan(),
        Function::Asin => x.asin(),
        Function::Acos => x.acos(),
        Function::Atan => x.atan(),
        Function::Sinh => x.sinh(),
        Function::Cosh => x.cosh(),
        Function::Tanh => x.tanh(),
        Function::Asinh => x.asinh(),
        Function::Acosh => x.acosh(),
        Function::Atanh => x.atanh(),
        Function::Factorial => (1..=x as u32).map(f64::from).product(),
    }
}
