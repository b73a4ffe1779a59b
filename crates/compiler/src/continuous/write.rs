//! A system's nodes as kernel operations, one for one.

use blastema_kernel::{Builder, Term};
use rustc_hash::FxHashMap;

use super::{Input, Node, System};
use crate::deep;
use crate::equations::graph::{Leaf, Op};

impl System {
    /// Computes nodes in the builder's open block. `read` is asked only for the inputs that they need.
    pub fn write<'b>(&self, b: &'b Builder, nodes: &[Node], read: &dyn Fn(Input) -> Term<'b>) -> Vec<Term<'b>> {
        nodes.iter().copied().map(self.writer(b, read)).collect()
    }

    /// The same for one node at a time. They share their common parts, so the block must stay open.
    pub fn writer<'a, 'b>(
        &'a self,
        b: &'b Builder,
        read: &'a dyn Fn(Input) -> Term<'b>,
    ) -> impl FnMut(Node) -> Term<'b> + use<'a, 'b> {
        let mut writer = Writer { system: self, b, read, at_start: false, known: FxHashMap::default(), learnt: vec![] };
        move |node| writer.value(node)
    }

    /// Like [`Self::write`], for starts and invariants. Their numbers become parameters, so new ones need no
    /// recompiling.
    pub fn write_start<'b>(&self, b: &'b Builder, nodes: &[Node], read: &dyn Fn(Input) -> Term<'b>) -> Vec<Term<'b>> {
        Writer { system: self, b, read, at_start: true, known: FxHashMap::default(), learnt: vec![] }.all(nodes)
    }
}

struct Writer<'a, 'b> {
    system: &'a System,
    b: &'b Builder,
    read: &'a dyn Fn(Input) -> Term<'b>,
    at_start: bool,
    known: FxHashMap<Node, Term<'b>>,
    /// The keys of `known` in order, so that those of a closed block can be forgotten.
    learnt: Vec<Node>,
}

impl<'b> Writer<'_, 'b> {
    fn all(&mut self, nodes: &[Node]) -> Vec<Term<'b>> {
        nodes.iter().map(|&node| self.value(node)).collect()
    }

    fn value(&mut self, node: Node) -> Term<'b> {
        self.known.get(&node).copied().unwrap_or_else(|| {
            let term = deep(|| self.compute(node));
            self.known.insert(node, term);
            self.learnt.push(node);
            term
        })
    }

    fn compute(&mut self, node: Node) -> Term<'b> {
        let (b, system) = (self.b, self.system);
        let (op, operands) = (system.graph.op(node), system.graph.operands(node));
        if let Some(&position) = system.hoisted.get(&node).filter(|_| !self.at_start) {
            let value = (self.read)(Input::Invariant(position));
            return if system.graph.is_condition(node) { value.differs(0.0) } else { value };
        }
        if op == Op::Guarded {
            let (condition, result) = (self.value(operands[0]), b.local_from(self.value(operands[1])));
            let outside = self.learnt.len();
            b.rarely(!condition, || b.set(result, self.value(operands[2])));
            self.learnt.drain(outside..).for_each(|inside| _ = self.known.remove(&inside));
            return b.get(result);
        }
        let x = self.all(operands);
        match op {
            Op::Literal(value) if self.at_start && value.ty.is_float() => b.parameter(value),
            Op::Leaf(Leaf::Instance) => (self.read)(Input::Cell),
            Op::Leaf(Leaf::Data(column)) => (self.read)(Input::Data(column.index())),
            Op::Leaf(_) => (self.read)(system.inputs.by_leaf[&node]),
            _ => op.write(b, &x).expect("the rest is resolved, refused or only for fixed steps"),
        }
    }
}
