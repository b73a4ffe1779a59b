//! Finds the states that Rush-Larsen may advance exponentially.
//!
//! A gate's derivative is linear in the gate. So are those of Markov states, buffers and compartments, but what
//! leaves one of those enters another, and only one rule for all of them keeps their sum. So a linear state is a
//! gate unless it exchanges a flux with another state; and if it is linear in others too, it must be written as
//! gates are, `(x∞ − x)/τ` or `α(1 − x) − βx`, which tells it from a membrane voltage or a concentration.

use std::collections::{BTreeMap, BTreeSet};

use blastema_kernel::{BinaryOp, UnaryOp};
use blastema_model::VariableId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ClassEquations;
use super::forms::{Product, Sum};
use super::graph::{Column, Graph, Id, Leaf, Op};
use crate::deep;

pub struct Gate {
    /// The derivative of the rate by the gate: −1/τ.
    pub slope: Id,
    /// `x∞ − x`, where the rate has that as a factor.
    pub gap: Option<Id>,
}

pub fn find(
    equations: &mut ClassEquations,
    states: &[VariableId],
    published: &[VariableId],
) -> BTreeMap<VariableId, Gate> {
    let leaves: Vec<Id> = states.iter().map(|state| equations.values[state.index()]).collect();
    let rates: BTreeMap<Id, Id> =
        states.iter().zip(&leaves).map(|(s, &x)| (x, equations.definitions[s.index()])).collect();
    let published: Vec<Id> = published.iter().map(|variable| equations.values[variable.index()]).collect();
    let mut analysis = Linearity { equations, inputs: FxHashMap::default(), slopes: FxHashMap::default() };
    rates.values().chain(&published).for_each(|&value| analysis.study(value));
    let exchanging = analysis.exchanging(&rates, &published);

    let mut gates = BTreeMap::new();
    for (&state, x) in states.iter().zip(leaves) {
        let rate = rates[&x];
        if !analysis.is_linear(rate, x) || exchanging.contains(&x) {
            continue;
        }
        let written = analysis.unheld(rate);
        let is_written_as_gate = analysis.gap(written, x).is_some() || analysis.has_complement(written, x);
        let mut linear_in = analysis.inputs[&rate].iter().filter(|&(&input, &linear)| linear && input != x);
        // Whether a link brings a flux cannot be seen from here.
        if linear_in.all(|(other, _)| is_written_as_gate && rates.contains_key(other)) {
            let gap = analysis.gap(rate, x);
            gates.insert(state, Gate { slope: analysis.slope(rate, x), gap });
        }
    }
    gates
}

struct Linearity<'e> {
    equations: &'e mut ClassEquations,
    /// The states and links that each node depends on, and whether it is linear in each.
    inputs: FxHashMap<Id, BTreeMap<Id, bool>>,
    slopes: FxHashMap<(Id, Id), Id>,
}

impl Linearity<'_> {
    fn graph(&mut self) -> &mut Graph {
        &mut self.equations.graph
    }

    fn study(&mut self, id: Id) {
        if self.inputs.contains_key(&id) {
            return;
        }
        let node = self.graph().node(id);
        let operands = match node.op {
            Op::Leaf(Leaf::Held(held)) => vec![self.equations.definitions[held.index()]],
            Op::Leaf(Leaf::NeighbourState(state, _)) => vec![self.equations.values[state.index()]],
            _ => node.operands().to_vec(),
        };
        let mut inputs = BTreeMap::new();
        if matches!(node.op, Op::Leaf(Leaf::Stored(Column::Value(_)) | Leaf::Link(_))) {
            inputs.insert(id, true);
        }
        for (position, operand) in operands.into_iter().enumerate() {
            deep(|| self.study(operand));
            let (keeps_linear, adds) = match node.op {
                Op::Leaf(Leaf::Held(_)) => (true, true),
                Op::Unary(UnaryOp::Negate) | Op::Binary(BinaryOp::Add | BinaryOp::Subtract) => (true, true),
                Op::Binary(BinaryOp::Multiply) => (true, false),
                Op::Binary(BinaryOp::Divide) => (position == 0, false),
                Op::Select => (position > 0, true),
                _ => (false, false),
            };
            for (&input, &linear) in &self.inputs[&operand] {
                let linear = linear && keeps_linear;
                inputs.entry(input).and_modify(|so_far| *so_far &= linear && adds).or_insert(linear);
            }
        }
        self.inputs.insert(id, inputs);
    }

    /// A held variable's definition, or else the node itself.
    fn unheld(&self, id: Id) -> Id {
        match self.equations.graph.op(id) {
            Op::Leaf(Leaf::Held(held)) => self.equations.definitions[held.index()],
            _ => id,
        }
    }

    fn depends(&self, id: Id, x: Id) -> bool {
        self.inputs[&id].contains_key(&x)
    }

    fn is_linear(&self, id: Id, x: Id) -> bool {
        self.inputs[&id].get(&x) == Some(&true)
    }

    /// The derivative by `x` of a node that is linear in it or does not depend on it.
    fn slope(&mut self, id: Id, x: Id) -> Id {
        if id == x || !self.depends(id, x) {
            return self.graph().number((id == x).into());
        }
        if let Some(&known) = self.slopes.get(&(id, x)) {
            return known;
        }
        let node = self.graph().node(id);
        let slope = deep(|| match (node.op, node.operands()) {
            (Op::Leaf(Leaf::Held(_)), _) => self.slope(self.unheld(id), x),
            (Op::Binary(BinaryOp::Add | BinaryOp::Subtract), &[a, b]) if !self.depends(b, x) => self.slope(a, x),
            (Op::Binary(BinaryOp::Add), &[a, b]) if !self.depends(a, x) => self.slope(b, x),
            (Op::Binary(BinaryOp::Subtract), &[a, b]) if !self.depends(a, x) => {
                let slope = self.slope(b, x);
                self.graph().negate(slope)
            }
            (op, operands) => {
                let differentiate = |(position, &operand): (usize, &Id)| {
                    let in_branch = op == Op::Select && position > 0;
                    if in_branch || self.depends(operand, x) { self.slope(operand, x) } else { operand }
                };
                let operands: Vec<Id> = operands.iter().enumerate().map(differentiate).collect();
                self.graph().apply(op, &operands)
            }
        });
        self.slopes.insert((id, x), slope);
        slope
    }

    /// The states that pass something to or from another, or to whoever reads a published value.
    fn exchanging(&mut self, rates: &BTreeMap<Id, Id>, published: &[Id]) -> BTreeSet<Id> {
        let mut exchanging = BTreeSet::new();
        let receivers = rates.iter().map(|(&y, &rate)| (Some(y), rate)).chain(published.iter().map(|&id| (None, id)));
        for (y, gain) in receivers {
            let parts = self.parts(gain);
            for (x, _) in self.inputs[&gain].clone().into_iter().filter(|&(x, linear)| linear && Some(x) != y) {
                let Some(&rate) = rates.get(&x).filter(|&&rate| self.is_linear(rate, x)) else { continue };
                if rate != x && parts.contains(&rate) || y.is_some_and(|y| self.is_linear(rate, y)) {
                    exchanging.insert(x);
                } else if gain != x && self.gains_what_decays(gain, y, rate, x) {
                    exchanging.extend(y.into_iter().chain([x]));
                }
            }
        }
        exchanging
    }

    /// Whether `y` gains from `x` a constant multiple of a term of its decay, or at a rate made only of what it decays
    /// by. A current through a gate differs: it brings a conductance and a driving force of its own.
    fn gains_what_decays(&mut self, rate_y: Id, y: Option<Id>, rate_x: Id, x: Id) -> bool {
        let (gain, decay) = (self.slope(rate_y, x), self.slope(rate_x, x));
        let g = &self.equations.graph;
        let terms = |id| [Sum::of(g, id).products(g), vec![Product::of(g, id)]].concat();
        let is_multiple = |gain: &Product, decay: &Product| {
            [(&gain.above, &decay.above), (&gain.below, &decay.below)].into_iter().all(|(gain, decay)| {
                decay.iter().all(|factor| gain.contains(factor))
                    && gain.iter().all(|factor| decay.contains(factor) || g.is_invariant(*factor))
            })
        };
        let (decay_terms, decay_parts) = (terms(decay), self.parts(decay));
        let mut leaves = self.parts(gain).into_iter().filter(|&id| matches!(g.op(id), Op::Leaf(_)));
        terms(gain).iter().any(|gain| decay_terms.iter().any(|decay| is_multiple(gain, decay)))
            || leaves.all(|leaf| Some(leaf) != y && decay_parts.contains(&leaf))
    }

    fn parts(&self, root: Id) -> FxHashSet<Id> {
        let (mut parts, mut pending) = (FxHashSet::default(), vec![root]);
        while let Some(id) = pending.pop() {
            if parts.insert(id) {
                pending.extend(self.equations.graph.operands(id));
                pending.push(self.unheld(id));
            }
        }
        parts
    }

    fn gap(&mut self, rate: Id, x: Id) -> Option<Id> {
        let factor = Product::of(self.graph(), rate).above.into_iter().find(|&factor| self.depends(factor, x))?;
        match self.graph().as_binary(factor, BinaryOp::Subtract) {
            Some((target, own)) if own == x && !self.depends(target, x) => Some(factor),
            Some((own, target)) if own == x && !self.depends(target, x) => Some(self.graph().negate(factor)),
            _ => None,
        }
    }

    /// Whether `1 − x` occurs in the rate.
    fn has_complement(&self, rate: Id, x: Id) -> bool {
        let g = &self.equations.graph;
        let differences = self.parts(rate).into_iter().filter_map(|part| g.as_binary(part, BinaryOp::Subtract));
        differences.into_iter().any(|(one, own)| own == x && g.literal(one) == Some(1.0))
    }
}
