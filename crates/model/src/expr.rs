//! Expressions as a model's author wrote them.

use crate::{ColumnId, Distribution, LinkId, SeriesId, VariableId};

/// Every value is a real number. A relation gives 1 or 0, and a condition holds unless it is 0.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Number(f64),
    Time,
    /// The fixed time step; 0 at initialisation.
    Step,
    /// The instance's global id.
    Instance,
    Variable(VariableId),
    /// A state's derivative.
    Rate(VariableId),
    /// What the algebraic variable being defined was before this evaluation; NaN at initialisation.
    Held,
    Column(ColumnId),
    Link(LinkId),
    /// A state or constant of the next cell along a grid axis; at the border, the cell's own.
    Neighbour {
        variable: VariableId,
        axis: u8,
        forward: bool,
    },
    /// The recorded sample of a variable nearest to `time - lag`; at initialisation, its initial value.
    Delay {
        variable: VariableId,
        lag: Box<Expr>,
    },
    Apply(Operator, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    // One or more operands, folded from the left.
    Add,
    Multiply,
    Min,
    Max,
    And,
    Or,
    Xor,

    // Two operands.
    Subtract,
    Divide,
    Power,
    /// `[radicand, degree]`. An odd root of a negative number is negative.
    Root,
    /// C's `fmod`: it has the sign of the dividend.
    Remainder,
    /// The remainder in `[0, |divisor|)`.
    Modulo,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    /// Equal, or |a − b| < 2⁻⁵²·max(|a|, |b|), or one is 0 and the other is smaller than 2⁻⁵².
    NearlyEqual,
    /// `[value, lag]`: what any expression was at `time - lag`, interpolated in an unbounded history. Before time 0
    /// each variable is what its [initial expression](crate::Variable::at_start) gives at that time. Only the
    /// adaptive method runs it.
    Past,

    // One operand.
    Negate,
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceiling,
    Truncate,
    Call(Function),
    /// One of the model's time series, at the time that the operand gives.
    Series(SeriesId),

    /// `[stream, first parameter, second parameter]`: a draw that is fresh at each evaluation of the model. Draws with
    /// one stream, a whole number below 2³², share their random bits where instances have the same id; so a reader
    /// gives each use in each of its instances a stream of its own. Only the fixed-step methods run it.
    Random(Distribution),

    /// `[condition, value, condition, value, …, otherwise]`. The first condition that holds wins.
    Piecewise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Exp,
    Ln,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Factorial,
}

impl Operator {
    pub fn of(self, operands: impl Into<Vec<Expr>>) -> Expr {
        Expr::Apply(self, operands.into())
    }
}

impl Expr {
    pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Operator::Piecewise.of([condition, then, otherwise])
    }

    pub fn operands(&self) -> &[Expr] {
        match self {
            Self::Apply(_, operands) => operands,
            Self::Delay { lag, .. } => std::slice::from_ref(lag),
            _ => &[],
        }
    }

    /// Whether any subexpression applies an operator that passes `test`.
    pub fn applies(&self, test: impl Fn(Operator) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |part| found |= matches!(*part, Self::Apply(operator, _) if test(operator)));
        found
    }

    /// Each [`Expr::Variable`] in it, from left to right.
    pub fn variables(&self) -> impl Iterator<Item = VariableId> + use<> {
        let mut ids = Vec::new();
        self.visit(&mut |part| {
            if let Self::Variable(id) = part {
                ids.push(*id);
            }
        });
        ids.into_iter()
    }

    /// The number of subexpressions, this one included.
    pub fn terms(&self) -> usize {
        1 + self.operands().iter().map(Self::terms).sum::<usize>()
    }

    /// Calls `visit` on every subexpression, operands first.
    pub fn visit(&self, visit: &mut impl FnMut(&Expr)) {
        self.operands().iter().for_each(|operand| operand.visit(visit));
        visit(self);
    }

    /// Lets `edit` change every subexpression, operands first.
    pub fn edit(&mut self, edit: &mut impl FnMut(&mut Expr)) {
        match self {
            Self::Apply(_, operands) => operands.iter_mut().for_each(|operand| operand.edit(edit)),
            Self::Delay { lag, .. } => lag.edit(edit),
            _ => {}
        }
        edit(self);
    }
}

impl From<f64> for Expr {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<VariableId> for Expr {
    fn from(variable: VariableId) -> Self {
        Self::Variable(variable)
    }
}

macro_rules! infix {
    ($($trait:ident $method:ident $operator:ident),*) => {$(
        impl<T: Into<Expr>> std::ops::$trait<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Operator::$operator.of([self, other.into()])
            }
        }
    )*};
}

infix!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl std::ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Operator::Negate.of([self])
    }
}
