//! A class's expressions as one graph in which equal subexpressions are one node.
//!
//! Operands precede their users, so most passes are a loop over ids. Building a node folds literals and nothing
//! else that could change a bit.

use blastema_kernel::{BinaryOp, Comparison, Elementary, Scalar, Type, UnaryOp};
use blastema_model::{ColumnId, Distribution, LinkId, SeriesId, VariableId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    arity: u8,
    operands: [Id; 3],
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        &self.operands[..self.arity.into()]
    }
}

#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    varies: Vec<Varies>,
    types: Vec<Type>,
    known: FxHashMap<Node, Id>,
}

macro_rules! binary_builders {
    ($($name:ident $op:expr),* $(,)?) => {$(
        pub fn $name(&mut self, a: Id, b: Id) -> Id {
            self.apply($op, &[a, b])
        }
    )*};
}

impl Graph {
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }

    pub fn node(&self, id: Id) -> Node {
        self.nodes[id.index()]
    }

    pub fn op(&self, id: Id) -> Op {
        self.nodes[id.index()].op
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        self.nodes[id.index()].operands()
    }

    pub fn varies(&self, id: Id) -> Varies {
        self.varies[id.index()]
    }

    pub fn is_invariant(&self, id: Id) -> bool {
        self.varies(id) == Varies::Never
    }

    pub fn is_condition(&self, id: Id) -> bool {
        self.type_of(id) == Type::Bool
    }

    pub fn type_of(&self, id: Id) -> Type {
        self.types[id.index()]
    }

    /// The value of a literal; 1 or 0 for a condition.
    pub fn literal(&self, id: Id) -> Option<f64> {
        match self.op(id) {
            Op::Literal(scalar) => Some(scalar.to_f64()),
            _ => None,
        }
    }

    /// The operands of `id` if it applies `op`.
    pub fn as_binary(&self, id: Id, op: BinaryOp) -> Option<(Id, Id)> {
        (self.op(id) == Op::Binary(op)).then(|| (self.operands(id)[0], self.operands(id)[1]))
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.apply(Op::Literal(value.into()), &[])
    }

    pub fn leaf(&mut self, leaf: Leaf) -> Id {
        self.apply(Op::Leaf(leaf), &[])
    }

    pub fn unary(&mut self, op: UnaryOp, a: Id) -> Id {
        self.apply(Op::Unary(op), &[a])
    }

    pub fn negate(&mut self, a: Id) -> Id {
        self.unary(UnaryOp::Negate, a)
    }

    pub fn abs(&mut self, a: Id) -> Id {
        self.unary(UnaryOp::Abs, a)
    }

    pub fn exp(&mut self, a: Id) -> Id {
        self.apply(Op::Call(Elementary::Exp), &[a])
    }

    binary_builders! {
        add Op::Binary(BinaryOp::Add),
        subtract Op::Binary(BinaryOp::Subtract),
        multiply Op::Binary(BinaryOp::Multiply),
        divide Op::Binary(BinaryOp::Divide),
        and Op::Binary(BinaryOp::And),
        or Op::Binary(BinaryOp::Or),
        less Op::Compare(Comparison::Less),
        at_most Op::Compare(Comparison::LessOrEqual),
        equal Op::Compare(Comparison::Equal),
    }

    pub fn fma(&mut self, a: Id, b: Id, c: Id) -> Id {
        self.apply(Op::Fma, &[a, b, c])
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.apply(Op::Select, &[condition, then, otherwise])
    }

    /// A float in the given width; a condition as it is.
    pub fn convert(&mut self, a: Id, width: Type) -> Id {
        if self.is_condition(a) || self.type_of(a) == width { a } else { self.apply(Op::Convert(width), &[a]) }
    }

    /// `|a| < bound`, which a NaN fails.
    pub fn smaller_than(&mut self, a: Id, bound: f64) -> Id {
        let (size, bound) = (self.abs(a), self.number(bound));
        self.less(size, bound)
    }

    /// `id`'s operation on other operands.
    pub fn rebuild(&mut self, id: Id, replace: impl FnMut(Id) -> Id) -> Id {
        let operands: Vec<Id> = self.operands(id).iter().copied().map(replace).collect();
        self.apply(self.op(id), &operands)
    }

    pub fn apply(&mut self, op: Op, operands: &[Id]) -> Id {
        if let Some(simpler) = self.simplify(op, operands) {
            return simpler;
        }
        let mut node = Node { op, arity: operands.len() as u8, operands: [Id(0); 3] };
        node.operands[..operands.len()].copy_from_slice(operands);
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let id = Id(self.nodes.len() as u32);
        self.varies.push(operands.iter().map(|&a| self.varies(a)).fold(op.varies(), Varies::max));
        self.types.push(self.result_type(op, operands));
        self.nodes.push(node);
        self.known.insert(node, id);
        id
    }

    fn result_type(&self, op: Op, operands: &[Id]) -> Type {
        match op {
            Op::Literal(Scalar { ty, .. }) | Op::Convert(ty) | Op::Lookup(Lookup { width: ty, .. }) => ty,
            Op::Leaf(Leaf::HasNeighbour(_) | Leaf::Stage(StageFact::IsFirst | StageFact::IsLast)) => Type::Bool,
            Op::Compare(_) => Type::Bool,
            Op::Leaf(_) | Op::Indicator => Type::F64,
            Op::Select | Op::Guarded => self.type_of(operands[1]),
            _ if op.takes_conditions() => Type::Bool,
            _ if self.type_of(operands[0]) == Type::F32 => Type::F32,
            _ => Type::F64,
        }
    }

    /// Only identities that hold for every operand, zeros' signs included.
    fn simplify(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        let literals: Option<Vec<f64>> = operands.iter().map(|&a| self.literal(a)).collect();
        // A literal that float32 cannot hold stays visible, to be reported.
        let is_lost = |x: &[f64]| op == Op::Convert(Type::F32) && x[0].is_normal() && !(x[0] as f32).is_normal();
        if let Some(value) = literals.filter(|x| !is_lost(x)).and_then(|literals| op.evaluate(&literals)) {
            let scalar = match self.result_type(op, operands) {
                Type::Bool => (value != 0.0).into(),
                Type::F32 => (value as f32).into(),
                _ => value.into(),
            };
            return Some(self.apply(Op::Literal(scalar), &[]));
        }
        let is_one = |a: Id| self.literal(a) == Some(1.0);
        match (op, operands) {
            (Op::Binary(BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::And), &[a, b]) if is_one(b) => Some(a),
            (Op::Binary(BinaryOp::Multiply | BinaryOp::And), &[a, b]) if is_one(a) => Some(b),
            (Op::Unary(UnaryOp::Negate), &[a]) if self.op(a) == op => Some(self.operands(a)[0]),
            (Op::Convert(Type::F32), &[a]) if self.op(a) == Op::Convert(Type::F64) => Some(self.operands(a)[0]),
            (Op::Select | Op::Guarded, &[_, a, b]) if a == b => Some(a),
            (Op::Select | Op::Guarded, &[condition, a, b]) => {
                self.literal(condition).map(|holds| if holds != 0.0 { a } else { b })
            }
            _ => None,
        }
    }

    /// Marks everything that the roots are computed from within this graph.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Id>) -> Vec<bool> {
        let mut reached = vec![false; self.size()];
        roots.into_iter().for_each(|root| reached[root.index()] = true);
        for id in self.ids().rev() {
            if reached[id.index()] {
                self.operands(id).iter().for_each(|operand| reached[operand.index()] = true);
            }
        }
        reached
    }

    /// By node, how many of the marked nodes have it as an operand.
    pub fn uses(&self, marked: &[bool]) -> Vec<u32> {
        let mut uses = vec![0; self.size()];
        let operands = self.ids().filter(|id| marked[id.index()]).flat_map(|id| self.operands(id));
        operands.for_each(|operand| uses[operand.index()] += 1);
        uses
    }

    /// Checks that every node has the right number and kinds of operands, all defined before it.
    pub fn verify(&self) -> Result<(), String> {
        let sound = |id: Id| {
            let (op, operands) = (self.op(id), self.operands(id));
            let wants_condition = |position: usize| match op {
                Op::Select | Op::Guarded => position == 0 || self.is_condition(id),
                Op::Lookup(_) => position > 0,
                _ => op.takes_conditions(),
            };
            let mut widths = operands.iter().map(|&a| self.type_of(a)).filter(|ty| ty.is_float());
            let first_width = widths.next();
            operands.len() == op.arity()
                && widths.all(|width| Some(width) == first_width)
                && operands.iter().enumerate().all(|(k, &a)| a < id && self.is_condition(a) == wants_condition(k))
        };
        self.ids().find(|&id| !sound(id)).map_or(Ok(()), |id| Err(format!("malformed node {:?}", self.node(id))))
    }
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

    fn arity(self) -> usize {
        match self {
            Self::Literal(_) | Self::Leaf(_) => 0,
            Self::Delay(_) | Self::Series(_) | Self::Unary(_) | Self::Indicator | Self::Convert(_) => 1,
            Self::Binary(_) | Self::Compare(_) => 2,
            Self::Fma | Self::Select | Self::Guarded | Self::Random(_) | Self::Lookup(_) => 3,
            Self::Call(function) => function.definition().operands,
        }
    }

    fn takes_conditions(self) -> bool {
        use BinaryOp::{And, Or, Xor};
        matches!(self, Self::Unary(UnaryOp::Not) | Self::Binary(And | Or | Xor) | Self::Indicator)
    }

    fn varies(self) -> Varies {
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

    /// What a kernel would compute from float64 operands, with conditions as 1 and 0. `None` unless the operands decide it.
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
