//! A class's expressions as one graph in which equal subexpressions are one node.
//!
//! Operands precede their users, so most passes are a loop over ids. Building a node folds literals and nothing
//! else that could change a bit.

mod operations;

use blastema_kernel::{BinaryOp, Comparison, Elementary, Scalar, Type, UnaryOp};
pub use operations::{Column, Leaf, Lookup, Op, Side, StageFact, Varies};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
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
