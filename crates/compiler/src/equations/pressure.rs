//! An order of evaluation that keeps few values in registers.

use std::cmp::Reverse;

use super::graph::{Graph, Id, Leaf, Op};

/// A gate reads itself, a voltage and perhaps an ion.
const FEW_STATES: u32 = 3;

/// Puts first the updates that read many states. They share the currents, which are then done with before the gates'
/// long chains begin.
pub fn thrifty_order(g: &Graph, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
    // By node, the states that it reads. They share bits if there are many, which only blurs the order.
    let (mut reads, mut next) = (Vec::<u128>::with_capacity(g.size()), 1_u128);
    for id in g.ids() {
        reads.push(match g.op(id) {
            Op::Leaf(Leaf::Stored(_)) => {
                next = next.rotate_left(1);
                next
            }
            _ => g.operands(id).iter().fold(0, |all, operand| all | reads[operand.index()]),
        });
    }
    let mut roots: Vec<Id> = roots.into_iter().collect();
    roots.sort_by_key(|root| Reverse(reads[root.index()].count_ones().max(FEW_STATES)));
    roots
}
