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
use super::forms::Product;
use super::graph::{Column, Graph, Id, Leaf, Op};
use crate::deep;

pub struct Gate {
    /// The derivative of the rate by the gate: −1/τ.
    pub slope: Id,
    /// `x∞ − x`, where the rate has that as a factor.
    pub gap: Option<Id>,
}

pub fn find(equations: &mut ClassEquations, states: &[VariableId]) -> BTreeMap<VariableId, Gate> {
    let leaves: Vec<Id> = states.iter().map(|state| equations.values[state.index()]).collect();
    let rates: BTreeMap<Id, Id> =
        states.iter().zip(&leaves).map(|(s, &x)| (x, equations.definitions[s.index()])).collect();
    let mut analysis = Linearity { equations, inputs: FxHashMap::default(), slopes: FxHashMap::default() };
    rates.values().for_each(|&rate| analysis.study(rate));
    let exchanging = analysis.exchanging(&rates);

    let mut gates = BTreeMap::new();
    for (&state, x) in states.iter().zip(leaves) {
        let rate = rates[&x];
        if !analysis.is_linear(rate, x) || exchanging.contains(&x) {
            continue;
        }
        let gap = analysis.gap(rate, x);
        let linear_in_others = analysis.inputs[&rate].iter().any(|(&input, &linear)| linear && input != x);
        if !linear_in_others || gap.is_some() || analysis.has_complement(rate, x) {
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
        // A delay's lag may mention the variable that it is held in, which must not send this round in circles.
        self.inputs.insert(id, BTreeMap::new());
        for (position, operand) in operands.into_iter().enumerate() {
            deep(|| self.study(operand));
            let (keeps_linear, adds) = match node.op {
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

    /// The states that pass something to or from another.
    fn exchanging(&mut self, rates: &BTreeMap<Id, Id>) -> BTreeSet<Id> {
        let mut exchanging = BTreeSet::new();
        for (&y, &rate_y) in rates {
            let parts = self.parts(rate_y);
            for (x, linear) in self.inputs[&rate_y].clone() {
                let Some(&rate_x) = rates.get(&x).filter(|&&rate_x| x != y && self.is_linear(rate_x, x)) else {
                    continue;
                };
                if rate_x != x && parts.contains(&rate_x) && linear || linear && self.is_linear(rate_x, y) {
                    exchanging.insert(x);
                } else if linear && self.gains_what_decays(rate_y, y, rate_x, x) {
                    exchanging.extend([x, y]);
                }
            }
        }
        exchanging
    }

    /// Whether `y` gains from `x` at a rate made only of what `x` decays by. A current through a gate differs: it
    /// brings a conductance or a driving force of its own.
    fn gains_what_decays(&mut self, rate_y: Id, y: Id, rate_x: Id, x: Id) -> bool {
        let (gain, decay) = (self.slope(rate_y, x), self.slope(rate_x, x));
        let decay = self.parts(decay);
        let is_leaf = |id: &Id| matches!(self.equations.graph.op(*id), Op::Leaf(_));
        self.parts(gain).into_iter().filter(is_leaf).all(|leaf| leaf != y && decay.contains(&leaf))
    }

    fn parts(&self, root: Id) -> FxHashSet<Id> {
        let (mut parts, mut pending) = (FxHashSet::default(), vec![root]);
        while let Some(id) = pending.pop() {
            if parts.insert(id) {
                pending.extend(self.equations.graph.operands(id));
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
