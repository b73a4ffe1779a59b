//! MathML's operators in terms of the model's.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Function, Operator};

use super::Dialect;
use super::number::CONSTANTS;

/// A chain of relations repeats its inner operands, so nested chains would double in size at each level.
const MAX_REPEATED_TERMS: usize = 2000;

#[derive(Clone, Copy)]
pub enum Form {
    Unary(Operator),
    Binary(Operator),
    /// Any number of operands, with the value for none where there is one.
    Fold(Operator, Option<f64>),
    /// Holds if it holds for each pair of neighbours.
    Chain(Operator),
    Call(Function),
    /// `1 / f(x)`
    ReciprocalOf(Function),
    /// `f(1 / x)`
    OfReciprocal(Function),
    Minus,
    Root,
    Log,
    Quotient,
    Implies,
    Mean,
}

const OPERATORS: &[(&str, Form)] = &[
    ("times", Form::Fold(Operator::Multiply, Some(1.0))),
    ("plus", Form::Fold(Operator::Add, Some(0.0))),
    ("minus", Form::Minus),
    ("divide", Form::Binary(Operator::Divide)),
    ("power", Form::Binary(Operator::Power)),
    ("exp", Form::Call(Function::Exp)),
    ("ln", Form::Call(Function::Ln)),
    ("log", Form::Log),
    ("root", Form::Root),
    ("abs", Form::Unary(Operator::Abs)),
    ("floor", Form::Unary(Operator::Floor)),
    ("ceiling", Form::Unary(Operator::Ceiling)),
    ("rem", Form::Binary(Operator::Remainder)),
    ("quotient", Form::Quotient),
    ("factorial", Form::Call(Function::Factorial)),
    ("min", Form::Fold(Operator::Min, None)),
    ("max", Form::Fold(Operator::Max, None)),
    ("mean", Form::Mean),
    ("eq", Form::Chain(Operator::Equal)),
    ("neq", Form::Binary(Operator::NotEqual)),
    ("lt", Form::Chain(Operator::Less)),
    ("leq", Form::Chain(Operator::LessOrEqual)),
    ("gt", Form::Chain(Operator::Greater)),
    ("geq", Form::Chain(Operator::GreaterOrEqual)),
    ("and", Form::Fold(Operator::And, Some(1.0))),
    ("or", Form::Fold(Operator::Or, Some(0.0))),
    ("xor", Form::Fold(Operator::Xor, Some(0.0))),
    ("not", Form::Unary(Operator::Not)),
    ("implies", Form::Implies),
    ("sin", Form::Call(Function::Sin)),
    ("cos", Form::Call(Function::Cos)),
    ("tan", Form::Call(Function::Tan)),
    ("csc", Form::ReciprocalOf(Function::Sin)),
    ("sec", Form::ReciprocalOf(Function::Cos)),
    ("cot", Form::ReciprocalOf(Function::Tan)),
    ("sinh", Form::Call(Function::Sinh)),
    ("cosh", Form::Call(Function::Cosh)),
    ("tanh", Form::Call(Function::Tanh)),
    ("csch", Form::ReciprocalOf(Function::Sinh)),
    ("sech", Form::ReciprocalOf(Function::Cosh)),
    ("coth", Form::ReciprocalOf(Function::Tanh)),
    ("arcsin", Form::Call(Function::Asin)),
    ("arccos", Form::Call(Function::Acos)),
    ("arctan", Form::Call(Function::Atan)),
    ("arccsc", Form::OfReciprocal(Function::Asin)),
    ("arcsec", Form::OfReciprocal(Function::Acos)),
    ("arccot", Form::OfReciprocal(Function::Atan)),
    ("arcsinh", Form::Call(Function::Asinh)),
    ("arccosh", Form::Call(Function::Acosh)),
    ("arctanh", Form::Call(Function::Atanh)),
    ("arccsch", Form::OfReciprocal(Function::Asinh)),
    ("arcsech", Form::OfReciprocal(Function::Acosh)),
    ("arccoth", Form::OfReciprocal(Function::Atanh)),
];

fn lookup(name: &str) -> Option<Form> {
    OPERATORS.iter().find(|(known, _)| *known == name).map(|&(_, form)| form)
}

pub fn form(name: &str) -> Result<Form, Problem> {
    lookup(name).ok_or_else(|| {
        Problem::new(format!("the MathML operator `<{name}>` is not supported"))
            .suggest(name, OPERATORS.iter().map(|(known, _)| known))
    })
}

/// Why an element cannot stand where a value is expected.
pub fn not_a_value(name: &str) -> Problem {
    match name {
        _ if lookup(name).is_some() => Problem::new(format!("the operator `<{name}>` must come first in an `<apply>`")),
        "bvar" | "degree" | "logbase" | "piece" | "otherwise" | "sep" => {
            Problem::new(format!("`<{name}>` does not belong here"))
        }
        "semantics" => Problem::new("`<semantics>` holds no expression"),
        _ => Problem::new(format!("the MathML element `<{name}>` is not supported"))
            .suggest(name, ["apply", "piecewise"].into_iter().chain(CONSTANTS.map(|(known, _)| known))),
    }
}

impl Form {
    /// `qualifier` is the degree of a root or the base of a logarithm.
    pub fn build(
        self,
        name: &str,
        mut operands: Vec<Expr>,
        qualifier: Option<Expr>,
        dialect: Dialect,
    ) -> Result<Expr, Problem> {
        let count = operands.len();
        let (fits, wanted) = match self {
            Self::Fold(_, Some(_)) => (true, ""),
            Self::Fold(_, None) | Self::Mean => (count >= 1, "at least 1 operand"),
            Self::Chain(_) => (count >= 2, "at least 2 operands"),
            Self::Minus => (count == 1 || count == 2, "1 or 2 operands"),
            Self::Binary(_) | Self::Quotient | Self::Implies => (count == 2, "2 operands"),
            _ => (count == 1, "1 operand"),
        };
        if !fits {
            return Err(Problem::new(format!("`{name}` takes {wanted}, not {count}")));
        }
        let call = |function, operand| Operator::Call(function).of([operand]);
        Ok(match self {
            Self::Fold(_, Some(identity)) if count == 0 => Expr::Number(identity),
            Self::Fold(Operator::Add | Operator::Multiply, _) if count == 1 => operands.remove(0),
            Self::Fold(operator @ (Operator::Add | Operator::Multiply), _) if dialect == Dialect::Phml && count > 2 => {
                // Both commute, so a + (b + c) is the left fold of c, b, a.
                operands.reverse();
                operator.of(operands)
            }
            Self::Unary(operator) | Self::Binary(operator) | Self::Fold(operator, _) => operator.of(operands),
            Self::Chain(Operator::Equal) if dialect == Dialect::Phml => chain(Operator::NearlyEqual, operands)?,
            Self::Chain(relation) => chain(relation, operands)?,
            Self::Call(function) => Operator::Call(function).of(operands),
            Self::ReciprocalOf(function) => Expr::Number(1.0) / Operator::Call(function).of(operands),
            Self::OfReciprocal(function) => call(function, Expr::Number(1.0) / operands.remove(0)),
            Self::Minus if count == 1 => Operator::Negate.of(operands),
            Self::Minus => Operator::Subtract.of(operands),
            Self::Root => match qualifier {
                None | Some(Expr::Number(2.0)) => Operator::Sqrt.of(operands),
                Some(degree) => Operator::Root.of([operands.remove(0), degree]),
            },
            Self::Log => match qualifier {
                None | Some(Expr::Number(10.0)) => Operator::Call(Function::Log10).of(operands),
                Some(base) => Operator::Call(Function::Ln).of(operands) / call(Function::Ln, base),
            },
            Self::Quotient => Operator::Truncate.of([Operator::Divide.of(operands)]),
            Self::Implies => Operator::Or.of([Operator::Not.of([operands.remove(0)]), operands.remove(0)]),
            Self::Mean => Operator::Add.of(operands) / count as f64,
        })
    }
}

fn chain(relation: Operator, operands: Vec<Expr>) -> Result<Expr, Problem> {
    if operands.len() == 2 {
        return Ok(relation.of(operands));
    }
    for repeated in &operands[1..operands.len() - 1] {
        if repeated.terms() > MAX_REPEATED_TERMS {
            let message = format!("an inner operand of a chain of relations has over {MAX_REPEATED_TERMS} terms");
            return Err(Problem::new(message).help("give it a variable of its own"));
        }
    }
    Ok(Operator::And.of(operands.windows(2).map(|pair| relation.of(pair)).collect::<Vec<_>>()))
}
