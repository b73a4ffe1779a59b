//! What a node of the graph can be, and what each operation means.

use blastema_kernel::{BinaryOp, Builder, Comparison, Elementary, Scalar, Term, Type, UnaryOp};
use blastema_model::{ColumnId, Distribution, LinkId, SeriesId, VariableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A float or a `Bool`.
    Literal(Scalar),
    Leaf(Leaf),
    /// `[lag]`
    Delay(VariableId),
    /// `[time]`
    Series(SeriesId),
    /// `[stream, first parameter, second parameter]`
    Random(Distribution),
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(Comparison),
    Fma,
    /// `[condition, then, otherwise]`
    Select,
    /// A select whose condition almost always holds.
    Guarded,
    /// 1 or 0 from a condition.
    Indicator,
    Call(Elementary),
    /// `[abscissa, first switch, second switch]`
    Lookup(Lookup),
    /// Between the widths of float.
    Convert(Type),
    /// `[old, change]`: a [dithered](crate::single::accumulate) sum in float32.
    Accumulate,
}

/// A function in one of its class's [tables](crate::tables::Table).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub table: u32,
    pub function: u32,
    /// Of the result. The abscissa is always float64.
    pub width: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    Time,
    /// The step as the model sees it, which is 0 at initialisation.
    Elapsed,
    Step,
    Stage(StageFact),
    Instance,
    Data(ColumnId),
    HasNeighbour(Side),
    /// A variable that never changes.
    Constant(VariableId),
    /// The same in the next cell, or in this one at the border.
    NeighbourConstant(VariableId, Side),
    Stored(Column),
    /// A state of the next cell; anything at the border.
    NeighbourState(VariableId, Side),
    /// An algebraic variable that is stale between steps, so read from memory then and recomputed within a step.
    Held(VariableId),
    /// What a held variable was before this evaluation.
    Earlier(VariableId),
    Link(LinkId),
}

/// What distinguishes the four stages of RK4, which share their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageFact {
    IsFirst,
    IsLast,
    /// The weight of this stage's slope in the step, times 6.
    Weight,
    /// How far into the step the next stage lies.
    NextFraction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Side {
    pub axis: u8,
    pub forward: bool,
}

/// A changing value that each instance keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Column {
    Value(VariableId),
    /// A state as the RK4 step found it.
    StepStart(VariableId),
    /// The weighted sum of a state's RK4 slopes so far.
    Slopes(VariableId),
    /// A variable computed in an earlier phase for other instances to read.
    Published(VariableId),
}

/// What a value changes with. It says nothing of whether instances differ, on which no rewrite may depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    Never,
    WithTime,
    WithState,
}

impl Op {
    /// The variable, of this instance or a neighbour, whose initial value this is at time 0.
    pub fn variable_read(self) -> Option<VariableId> {
        match self {
            Self::Leaf(Leaf::Constant(variable) | Leaf::Held(variable) | Leaf::Stored(Column::Value(variable)))
            | Self::Leaf(Leaf::NeighbourConstant(variable, _) | Leaf::NeighbourState(variable, _))
            | Self::Delay(variable) => Some(variable),
            _ => None,
        }
    }

    pub(super) fn arity(self) -> usize {
        match self {
            Self::Literal(_) | Self::Leaf(_) => 0,
            Self::Delay(_) | Self::Series(_) | Self::Unary(_) | Self::Indicator | Self::Convert(_) => 1,
            Self::Binary(_) | Self::Compare(_) | Self::Accumulate => 2,
            Self::Fma | Self::Select | Self::Guarded | Self::Random(_) | Self::Lookup(_) => 3,
            Self::Call(function) => function.definition().operands,
        }
    }

    pub(super) fn takes_conditions(self) -> bool {
        use BinaryOp::{And, Or, Xor};
        matches!(self, Self::Unary(UnaryOp::Not) | Self::Binary(And | Or | Xor) | Self::Indicator)
    }

    pub(super) fn varies(self) -> Varies {
        match self {
            Self::Leaf(Leaf::Time | Leaf::Elapsed | Leaf::Stage(_)) => Varies::WithTime,
            Self::Leaf(
                Leaf::Stored(_) | Leaf::NeighbourState(..) | Leaf::Held(_) | Leaf::Earlier(_) | Leaf::Link(_),
            )
            | Self::Delay(_)
            | Self::Random(_) => Varies::WithState,
            _ => Varies::Never,
        }
    }

    /// In multiplications, roughly.
    pub fn cost(self) -> u32 {
        match self {
            Self::Call(_) | Self::Random(_) | Self::Series(_) | Self::Delay(_) => 16,
            Self::Binary(BinaryOp::Divide) | Self::Unary(UnaryOp::Sqrt) => 8,
            Self::Leaf(_) | Self::Guarded => 0,
            _ => 1,
        }
    }

    /// The same operation in a kernel. `None` unless the operands decide it. A guard becomes a plain choice.
    pub fn write<'b>(self, b: &'b Builder, x: &[Term<'b>]) -> Option<Term<'b>> {
        Some(match self {
            Self::Literal(value) => b.constant(value),
            Self::Unary(op) => x[0].unary(op),
            Self::Binary(op) => x[0].binary(op, x[1]),
            Self::Compare(comparison) => x[0].compare(comparison, x[1]),
            Self::Fma => x[0].fma(x[1], x[2]),
            Self::Select | Self::Guarded => x[0].select(x[1], x[2]),
            Self::Indicator => x[0].convert(Type::F64),
            Self::Convert(width) => x[0].convert(width),
            Self::Call(function) if x[0].ty == Type::F32 => function.on_single(x[0]),
            Self::Call(function) => b.call(function, x),
            Self::Leaf(_) | Self::Delay(_) | Self::Series(_) | Self::Random(_) | Self::Lookup(_) | Self::Accumulate => {
                return None;
            }
        })
    }

    /// What a kernel would compute from float64 operands, with conditions as 1 and 0. `None` unless the operands decide
    /// it.
    pub fn evaluate(self, operands: &[f64]) -> Option<f64> {
        use BinaryOp as B;
        Some(match (self, operands) {
            (Self::Unary(op), &[a]) => match op {
                UnaryOp::Negate => -a,
                UnaryOp::Not => (a == 0.0).into(),
                UnaryOp::Abs => a.abs(),
                UnaryOp::Sqrt => a.sqrt(),
                UnaryOp::Floor => a.floor(),
                UnaryOp::Ceiling => a.ceil(),
                UnaryOp::Truncate => a.trunc(),
                UnaryOp::Round => a.round_ties_even(),
            },
            (Self::Binary(B::Add), &[a, b]) => a + b,
            (Self::Binary(B::Subtract), &[a, b]) => a - b,
            (Self::Binary(B::Multiply | B::And), &[a, b]) => a * b,
            (Self::Binary(B::Divide), &[a, b]) => a / b,
            (Self::Binary(B::Min), &[a, b]) => {
                if a < b {
                    a
                } else {
                    b
                }
            }
            (Self::Binary(B::Max | B::Or), &[a, b]) => {
                if a > b {
                    a
                } else {
                    b
                }
            }
            (Self::Binary(B::Xor) | Self::Compare(Comparison::NotEqual), &[a, b]) => (a != b).into(),
            (Self::Compare(Comparison::Less), &[a, b]) => (a < b).into(),
            (Self::Compare(Comparison::LessOrEqual), &[a, b]) => (a <= b).into(),
            (Self::Compare(Comparison::Equal), &[a, b]) => (a == b).into(),
            (Self::Fma, &[a, b, c]) => a.mul_add(b, c),
            (Self::Select | Self::Guarded, &[condition, a, b]) => {
                if condition != 0.0 {
                    a
                } else {
                    b
                }
            }
            (Self::Convert(Type::F32), &[a]) => (a as f32).into(),
            (Self::Indicator | Self::Convert(_), &[a]) => a,
            (Self::Call(function), operands) => function.evaluate(operands),
            _ => return None,
        })
    }
}
