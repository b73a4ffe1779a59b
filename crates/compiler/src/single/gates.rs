//! Keeps the gates of coupled cells in float32 between steps, which spares a third of their memory traffic.
//! Independent cells stay in registers, and have no such need.
//!
//! A slow gate changes by less than its last place in a step, so plain rounding would hold it still. Its sum is
//! [dithered](accumulate) instead. A gate forgets its past, so the roundings that remain do not pile up.

use blastema_kernel::{BinaryOp, Term, Type};
use blastema_model::{Class, VariableId};

use crate::equations::graph::{Column, Graph, Id, Leaf, Op};
use crate::equations::{ClassEquations, Equations, Marks, Pass};

/// By class, the nodes that other instances can read. Those stay float64 whatever the schedule makes of them.
pub fn exposed(equations: &Equations) -> Marks {
    let feeds = equations.model.classes.iter().flat_map(|class| &class.links).flat_map(|link| &link.feeds);
    let mut marks = equations.closure(feeds.map(|feed| (feed.class, equations.value(feed.class, feed.variable))), true);
    for (class, marks) in equations.classes.iter().zip(&mut marks) {
        for id in class.graph.ids() {
            if let Op::Leaf(Leaf::NeighbourState(state, _)) = class.graph.op(id) {
                marks[class.values[state.index()].index()] = true;
            }
        }
    }
    marks
}

/// Gives a float32 update to each gate that nothing but the integrator writes or remembers.
pub fn narrow(class: &mut ClassEquations, described: &Class, exposed: &[bool]) {
    if described.grid.is_none() && described.links.is_empty() {
        return;
    }
    for gate in class.gates.clone() {
        let stored = class.values[gate.index()];
        let is_remembered = class.writes_in(Pass::Remember).any(|write| write.column == Column::Value(gate));
        if exposed[stored.index()] || is_remembered || !described.variable(gate).assignments.is_empty() {
            continue;
        }
        let write = class.writes.iter_mut().find(|write| write.column == Column::Value(gate));
        let (write, g) = (write.expect("every state is integrated"), &mut class.graph);
        if let Some(change) = change_of(g, write.value, stored) {
            let old = g.convert(stored, Type::F32);
            write.value = g.apply(Op::Accumulate, &[old, change]);
        }
    }
}

/// In float32, what a node adds to a stored value.
fn change_of(g: &mut Graph, sum: Id, stored: Id) -> Option<Id> {
    let node = g.node(sum);
    let mut narrow = |id| g.convert(id, Type::F32);
    match (node.op, node.operands()) {
        (Op::Binary(BinaryOp::Add), &[old, change]) if old == stored => Some(narrow(change)),
        (Op::Binary(BinaryOp::Add), &[change, old]) if old == stored => Some(narrow(change)),
        (Op::Binary(BinaryOp::Subtract), &[old, loss]) if old == stored => Some(narrow(loss)).map(|it| g.negate(it)),
        (Op::Fma, &[a, b, old]) if old == stored => Some([a, b].map(narrow)).map(|[a, b]| g.multiply(a, b)),
        _ => None,
    }
}

impl ClassEquations {
    /// The states that are kept in float32.
    pub fn narrow_states(&self) -> impl Iterator<Item = VariableId> {
        self.writes.iter().filter_map(|write| match write.column {
            Column::Value(state) if self.graph.type_of(write.value) == Type::F32 => Some(state),
            _ => None,
        })
    }
}

/// `old + change`, with the change rounded to whole last places of `old` at a threshold that moves from step to step.
/// Multiples of the golden ratio spread the thresholds so evenly that a steady change is off by only a few last
/// places after any number of steps. A change of zero changes nothing.
pub fn accumulate<'b>(old: Term<'b>, change: Term<'b>, step: Term<'b>) -> Term<'b> {
    const GOLDEN_FRACTION: i64 = 0x9e37_79b9;
    const SIGN_AND_EXPONENT: i64 = 0xff80_0000;
    const HALF: i64 = 1 << 22;
    // This has the last place of `old`, and lies in the middle of its octave.
    let rounder = ((old.bitcast(Type::I32) & SIGN_AND_EXPONENT) | HALF).bitcast(Type::F32);
    // From −½ to ½ of a last place, as a share of the rounder.
    let dither = (step.convert(Type::I32) * GOLDEN_FRACTION).convert(Type::F32) * (1.0 / (1.5 * (1_u64 << 55) as f64));
    old + ((rounder + rounder.fma(dither, change)) - rounder)
}
