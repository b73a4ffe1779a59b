//! Moves the dynamics to float32, but for what needs float64.
//!
//! | Stays float64 | Because |
//! |---|---|
//! | States, but for coupled cells' [gates], and the sums that advance them | A step's change is often below a float32's last place |
//! | Time, and arithmetic on it | So is a step, late in a run |
//! | Invariants, until a rate uses them | They cost nothing, and their parts may be beyond float32's range |
//! | Sums, differences and comparisons of such values | Neighbouring voltages nearly cancel |
//! | Whatever rewrites leave as written | One rounding decides it |
//! | Functions other than `exp` and `log` | They have no float32 form |

mod gates;
mod saturation;

use blastema_kernel::{BinaryOp, Type};
pub use gates::accumulate;
use rustc_hash::FxHashMap;

use crate::equations::graph::{Graph, Id, Leaf, Op, Varies};
use crate::equations::{ClassEquations, Equations};
use crate::optimise::Caution;

pub fn narrow(equations: &mut Equations) {
    let dynamic = equations.closure(equations.written(), true);
    let Caution { pinned, literal } = Caution::of(equations, &dynamic);
    let exposed = gates::exposed(equations);
    for (k, class) in equations.classes.iter_mut().enumerate() {
        let saturates = saturation::saturating(class, &equations.model.classes[k], &dynamic[k]);
        narrow_class(class, &dynamic[k], &pinned[k], &literal[k], &saturates);
        gates::narrow(class, &equations.model.classes[k], &exposed[k]);
    }
}

fn narrow_class(class: &mut ClassEquations, dynamic: &[bool], pinned: &[bool], literal: &[bool], saturates: &[bool]) {
    let (accumulates, g) = (accumulating(class), &mut class.graph);
    let (mut done, mut is_clock) = (FxHashMap::default(), Vec::new());
    for id in g.ids() {
        let node = g.node(id);
        let is_arithmetic = matches!(node.op, Op::Unary(_) | Op::Binary(_) | Op::Fma);
        let reads_clock = is_arithmetic && node.operands().iter().any(|operand| is_clock[operand.index()]);
        is_clock.push(node.op == Op::Leaf(Leaf::Time) || reads_clock);
        if !dynamic[id.index()] || pinned[id.index()] || g.varies(id) != Varies::WithState {
            continue;
        }
        let operands: Vec<Id> = node.operands().iter().map(|old| *done.get(old).unwrap_or(old)).collect();
        if node.op == Op::Convert(Type::F64) {
            done.insert(id, operands[0]);
            continue;
        }
        let stays_wide = accumulates[id.index()] || reads_clock || needs_width(g, node.op, &operands);
        let width = if stays_wide { Type::F64 } else { Type::F32 };
        let operands: Vec<Id> = operands.into_iter().map(|operand| g.convert(operand, width)).collect();
        let narrowed = match (node.op, &operands[..]) {
            // A rounded reciprocal is quick on a GPU, and quotients by one value share it.
            (Op::Binary(BinaryOp::Divide), &[a, b]) if !stays_wide && !literal[id.index()] && !g.is_invariant(b) => {
                let one = g.apply(Op::Literal(1_f32.into()), &[]);
                let reciprocal = g.divide(one, b);
                g.multiply(a, reciprocal)
            }
            (op, &[exponent]) if saturates[id.index()] && !stays_wide => {
                let limited = saturation::limit(g, exponent);
                g.apply(op, &[limited])
            }
            (op, operands) => g.apply(op, operands),
        };
        done.insert(id, narrowed);
    }
    class.approximate_roots(|g, root| done.get(&root).map_or(root, |&narrowed| g.convert(narrowed, Type::F64)));
}

/// `operands` have their final widths.
fn needs_width(g: &Graph, op: Op, operands: &[Id]) -> bool {
    let all_wide = operands.iter().all(|&operand| g.type_of(operand) != Type::F32);
    match op {
        Op::Leaf(_) | Op::Delay(_) | Op::Series(_) | Op::Random(_) | Op::Lookup(_) => true,
        Op::Call(function) => !function.has_single_form(),
        Op::Compare(_) => all_wide,
        // A state plus a constant starts most rates, and is not worth a conversion of its own.
        Op::Binary(BinaryOp::Add | BinaryOp::Subtract) => {
            let is_sum = |&id: &Id| !g.is_invariant(id) && matches!(g.op(id), Op::Binary(_));
            all_wide && (operands.iter().all(|&id| !g.is_invariant(id)) || operands.iter().any(is_sum))
        }
        _ => false,
    }
}

/// Marks the sums and choices by which a stored value reaches a write.
fn accumulating(class: &ClassEquations) -> Vec<bool> {
    let g = &class.graph;
    let passed_on = |id: Id| match g.op(id) {
        Op::Binary(BinaryOp::Add | BinaryOp::Subtract) => g.operands(id),
        Op::Fma => &g.operands(id)[2..],
        Op::Select | Op::Guarded => &g.operands(id)[1..],
        _ => &[],
    };
    let mut carries = Vec::new();
    for id in g.ids() {
        let is_stored = matches!(g.op(id), Op::Leaf(Leaf::Stored(_) | Leaf::Held(_) | Leaf::Earlier(_)));
        carries.push(is_stored || passed_on(id).iter().any(|operand| carries[operand.index()]));
    }
    let mut marks = vec![false; g.size()];
    class.writes.iter().for_each(|write| marks[write.value.index()] = true);
    for id in g.ids().rev() {
        marks[id.index()] &= carries[id.index()];
        if marks[id.index()] {
            passed_on(id).iter().for_each(|operand| marks[operand.index()] = true);
        }
    }
    marks
}
