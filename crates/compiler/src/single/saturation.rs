//! Finds the exponentials of steep sigmoids, which leave float32's range on most steps and so would make the rare
//! path the usual one. Their exponents are limited instead: that moves the quotient by 10⁻³⁴ of its numerator.

use blastema_kernel::{BinaryOp, Elementary};
use blastema_model::Class;

use crate::equations::ClassEquations;
use crate::equations::graph::{Graph, Id, Op};
use crate::tables::Axis;

/// Near the end of float32's range, but with room for a sum and its reciprocal.
const LARGEST_EXPONENT: f64 = 80.0;

/// Where all the uses of a node lead. Each kind allows more than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leads {
    Elsewhere,
    ToDivisor,
    ToSumInDivisor,
}

/// Marks the exponentials that are only ever a term of a divisor, and that may be steep.
pub fn saturating(class: &ClassEquations, described: &Class, dynamic: &[bool]) -> Vec<bool> {
    let (g, uses) = (&class.graph, class.graph.uses(dynamic));
    let mut leads: Vec<Leads> =
        uses.iter().map(|&n| if n > 0 { Leads::ToSumInDivisor } else { Leads::Elsewhere }).collect();
    for id in g.ids().rev().filter(|id| dynamic[id.index()]) {
        let (own, operands) = (leads[id.index()], g.operands(id));
        // A large factor or numerator would bring the limit back into view.
        let is_moderate = |&factor: &Id| g.literal(factor).is_some_and(|factor| (1e-6..1e6).contains(&factor.abs()));
        let is_scaled = operands.iter().take(2).any(is_moderate);
        for (position, operand) in operands.iter().enumerate() {
            let this_use = match (g.op(id), position) {
                (Op::Binary(BinaryOp::Divide), 1) if is_moderate(&operands[0]) => Leads::ToDivisor,
                _ if own == Leads::Elsewhere => own,
                (Op::Binary(BinaryOp::Add), _) | (Op::Fma, 2) => Leads::ToSumInDivisor,
                (Op::Fma, _) if is_scaled => Leads::ToSumInDivisor,
                (Op::Select | Op::Guarded, 1 | 2) => own,
                (Op::Binary(BinaryOp::Multiply), _) if is_scaled => own,
                (Op::Binary(BinaryOp::Multiply), _) => Leads::ToDivisor,
                _ => Leads::Elsewhere,
            };
            leads[operand.index()] = leads[operand.index()].min(this_use);
        }
    }
    let saturates = |id: Id| {
        let is_term = g.op(id) == Op::Call(Elementary::Exp) && leads[id.index()] == Leads::ToSumInDivisor;
        is_term && !is_gentle(class, described, g.operands(id)[0])
    };
    g.ids().map(saturates).collect()
}

/// Whether an exponent is a literal line in a voltage that stays within the limit at any usual one.
fn is_gentle(class: &ClassEquations, described: &Class, exponent: Id) -> bool {
    let g = &class.graph;
    let (Op::Fma | Op::Binary(BinaryOp::Multiply), [slope, x, offset @ ..]) = (g.op(exponent), g.operands(exponent))
    else {
        return false;
    };
    let largest = || {
        let axis = Axis::for_voltage(&described.variable(g.op(*x).variable_read()?).unit)?;
        let offset = offset.first().map_or(Some(0.0), |&offset| g.literal(offset))?;
        Some((g.literal(*slope)? * axis.abscissa(0, 0.0)).abs() + offset.abs())
    };
    largest().is_some_and(|largest| largest < LARGEST_EXPONENT)
}

/// A float32 exponent within the limits. A NaN stays one.
pub fn limit(g: &mut Graph, exponent: Id) -> Id {
    [(BinaryOp::Min, LARGEST_EXPONENT), (BinaryOp::Max, -LARGEST_EXPONENT)].into_iter().fold(
        exponent,
        |x, (op, bound)| {
            let bound = g.apply(Op::Literal((bound as f32).into()), &[]);
            g.apply(Op::Binary(op), &[bound, x])
        },
    )
}
