//! How large each unknown can be expected to be, from which its default absolute tolerance follows.
//!
//! One scale for all would not do for SBML: the amounts in a femtolitre are far below any tolerance that suits a
//! voltage beside them. No scale is above 1.

use blastema_kernel::BinaryOp;
use blastema_model::{Expr, Operator, VariableId};
use rustc_hash::FxHashMap;

use super::Node;
use super::flatten::Cell;
use crate::equations::graph::{Graph, Op};

/// One for each unknown, and then that of the whole system. `starts` are by variable.
pub fn scales(cell: &Cell, g: &mut Graph, starts: &[Node]) -> Vec<Node> {
    let [zero, one] = [0.0, 1.0].map(|number| g.number(number));
    let volumes = species(cell, starts, one);
    // These pass over a NaN in `x`.
    let most = |g: &mut Graph, x, so_far| g.apply(Op::Binary(BinaryOp::Max), &[x, so_far]);
    let least = |g: &mut Graph, x, so_far| g.apply(Op::Binary(BinaryOp::Min), &[x, so_far]);
    let or = |g: &mut Graph, x, otherwise| {
        let is_known = g.less(zero, x);
        g.select(is_known, x, otherwise)
    };

    let (mut sizes, mut amount, mut density, mut other) = (Vec::new(), zero, zero, zero);
    for (variable, _) in &cell.carried[..cell.states] {
        let size = g.abs(starts[variable.index()]);
        sizes.push(size);
        let Some(&volume) = volumes.get(variable) else {
            other = most(g, size, other);
            continue;
        };
        let own = g.divide(size, volume);
        (amount, density) = (most(g, size, amount), most(g, own, density));
    }
    let largest = most(g, amount, other);
    let [whole, amount, density] = [largest, amount, density].map(|x| or(g, x, one));
    let other = or(g, other, whole);

    let of_unknown = |(k, (variable, _)): (usize, &(VariableId, _))| {
        let Some(&volume) = volumes.get(variable) else { return if k < cell.states { other } else { whole } };
        let if_full = g.multiply(volume, density);
        let if_full = or(g, if_full, amount);
        let if_empty = least(g, if_full, amount);
        sizes.get(k).map_or(if_empty, |&size| or(g, size, if_empty))
    };
    let scales: Vec<Node> = cell.carried[..cell.unknowns].iter().enumerate().map(of_unknown).collect();
    scales.into_iter().chain([whole]).map(|scale| least(g, scale, one)).collect()
}

/// The variables that are species, each with what turns a concentration into it.
fn species(cell: &Cell, starts: &[Node], one: Node) -> FxHashMap<VariableId, Node> {
    let restating = cell.model.classes[0].variables.iter().filter(|variable| variable.restates);
    let found = restating.filter_map(|variable| match &variable.value {
        Expr::Apply(how, operands) => match (how, &operands[..]) {
            (Operator::Divide, [Expr::Variable(amount), Expr::Variable(size)]) => Some((*amount, starts[size.index()])),
            (Operator::Multiply, [Expr::Variable(concentration), _]) => Some((*concentration, one)),
            _ => None,
        },
        _ => None,
    });
    found.collect()
}
