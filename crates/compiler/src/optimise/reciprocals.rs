//! Merges divisions: from `r = 1/(a·b)`, `1/a` is `r·b` and `1/b` is `r·a`.
//!
//! Three products cost less than a division on a GPU. A CPU with a fast divider can lose, but must round alike. A guard
//! for each cell falls back on the divisions as they were if a product leaves the middle of the range of floats.

use blastema_kernel::BinaryOp;
use blastema_model::Class;
use rustc_hash::{FxHashMap, FxHashSet};

use super::LARGEST_SHARED_RECIPROCAL;
use crate::deep;
use crate::equations::arms::{Arms, usual_operands};
use crate::equations::graph::{Column, Graph, Id, Leaf, Op, Varies};
use crate::equations::pressure::thrifty_order;
use crate::equations::{ClassEquations, Equations, Pass};

/// More would save little, and would hold more values in registers.
const MOST_MERGED: usize = 3;

/// In nodes. A group computes all its divisors at once, and holds them until each division's turn.
const FARTHEST_APART: usize = 60;

/// `delicate` are, by class, the nodes whose rounding must stay as it is.
pub fn merge_divisions(equations: &mut Equations, delicate: &[FxHashSet<Id>]) {
    // What other instances read must stay cheap to recompute, and must not wait for anything new.
    let links = equations.model.classes.iter().flat_map(|class| &class.links);
    let fed = links.flat_map(|link| &link.feeds).map(|feed| (feed.class, equations.value(feed.class, feed.variable)));
    let linked = equations.closure(fed, true);
    for (k, class) in equations.classes.iter_mut().enumerate() {
        let groups =
            group(class, &equations.model.classes[k], |id| !linked[k][id.index()] && !delicate[k].contains(&id));
        let places = groups.iter().enumerate().flat_map(|(group, members)| members.iter().map(move |&id| (id, group)));
        let mut merger = Merger { group_of: places.collect(), groups: &groups, done: FxHashMap::default() };
        class.approximate_roots(|g, root| merger.rewrite(g, root));
    }
}

/// Divisions that are needed together and follow one another. Those of a group lie above equally many others, so
/// that none waits for its own group.
fn group(class: &ClassEquations, described: &Class, is_free: impl Fn(Id) -> bool) -> Vec<Vec<Id>> {
    let g = &class.graph;
    let roots = thrifty_order(g, class.writes_in(Pass::Integrate).map(|write| write.value));
    let arms = Arms::of(g, roots.iter().copied(), |_| None);
    // By node, how many divisions lie on the way from the cell's own values, or `None` if it reads anything else.
    let mut depths: Vec<Option<u32>> = Vec::with_capacity(g.size());
    // Where regions have different cell models, a cell holds only its own states.
    let mut regions = Vec::with_capacity(g.size());
    for id in g.ids() {
        let own = g.op(id).variable_read().and_then(|variable| described.variable(variable).only_in);
        regions.push(g.operands(id).iter().map(|a| regions[a.index()]).fold(own, Option::max));
        let deepest = g.operands(id).iter().try_fold(0, |deepest, a| Some(depths[a.index()]?.max(deepest)));
        depths.push(match g.op(id) {
            _ if g.varies(id) != Varies::WithState => Some(0),
            Op::Leaf(Leaf::Stored(Column::Value(_))) => Some(0),
            Op::Leaf(_) | Op::Delay(_) | Op::Random(_) => None,
            op => deepest.map(|depth| depth + u32::from(op == Op::Binary(BinaryOp::Divide))),
        });
    }

    let (mut groups, mut open) = (Vec::<Vec<Id>>::new(), FxHashMap::default());
    for (turn, id) in evaluation_order(g, roots).into_iter().enumerate() {
        let Some((_, divisor)) = g.as_binary(id, BinaryOp::Divide) else { continue };
        if g.varies(divisor) != Varies::WithState || !is_free(id) || depths[divisor.index()].is_none() {
            continue;
        }
        let kind = (arms.home(id), regions[divisor.index()], depths[divisor.index()]);
        let (last, opened) = open.entry(kind).or_insert((groups.len(), turn));
        if groups.get(*last).is_none_or(|group| group.len() == MOST_MERGED) || turn - *opened > FARTHEST_APART {
            (*last, *opened) = (groups.len(), turn);
            groups.push(vec![]);
        }
        groups[*last].push(id);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

/// The nodes in the order in which a kernel comes to them.
fn evaluation_order(g: &Graph, roots: Vec<Id>) -> Vec<Id> {
    let (mut order, mut seen) = (Vec::new(), vec![false; g.size()]);
    let mut pending: Vec<(Id, bool)> = roots.into_iter().rev().map(|root| (root, false)).collect();
    while let Some((id, is_ready)) = pending.pop() {
        if is_ready {
            order.push(id);
        } else if !std::mem::replace(&mut seen[id.index()], true) {
            pending.push((id, true));
            pending.extend(usual_operands(g, id).iter().rev().map(|&operand| (operand, false)));
        }
    }
    order
}

struct Merger<'a> {
    groups: &'a [Vec<Id>],
    group_of: FxHashMap<Id, usize>,
    done: FxHashMap<Id, Id>,
}

impl Merger<'_> {
    fn rewrite(&mut self, g: &mut Graph, id: Id) -> Id {
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let node = g.node(id);
        let operands: Vec<Id> = node.operands().iter().map(|&operand| deep(|| self.rewrite(g, operand))).collect();
        let mut done = g.apply(node.op, &operands);
        if let Some(&group) = self.group_of.get(&id) {
            let members = &self.groups[group];
            let divisors: Vec<Id> = members.iter().map(|&it| deep(|| self.rewrite(g, g.operands(it)[1]))).collect();
            let position = members.iter().take_while(|&&member| member != id).count();
            let (reciprocal, safe) = one_reciprocal(g, &divisors, position);
            let mut quotient = g.multiply(operands[0], reciprocal);
            if g.literal(operands[0]) != Some(1.0) {
                let is_finite = g.smaller_than(reciprocal, LARGEST_SHARED_RECIPROCAL);
                quotient = g.apply(Op::Guarded, &[is_finite, quotient, done]);
            }
            done = g.apply(Op::Guarded, &[safe, quotient, done]);
        }
        self.done.insert(id, done);
        done
    }
}

/// The reciprocal of one of the divisors, and the condition that every product on the way is a normal number.
fn one_reciprocal(g: &mut Graph, divisors: &[Id], position: usize) -> (Id, Id) {
    let mut products = vec![divisors[0]];
    for &divisor in &divisors[1..] {
        products.push(g.multiply(products[products.len() - 1], divisor));
    }
    let (one, all) = (g.number(1.0), products[products.len() - 1]);
    let (mut inverse, mut safe) = (g.divide(one, all), g.smaller_than(all, LARGEST_SHARED_RECIPROCAL));
    let mut reciprocals = Vec::new();
    for (&divisor, &earlier) in divisors[1..].iter().zip(&products).rev() {
        let is_modest = g.smaller_than(inverse, LARGEST_SHARED_RECIPROCAL);
        safe = g.and(safe, is_modest);
        reciprocals.push(g.multiply(inverse, earlier));
        inverse = g.multiply(inverse, divisor);
    }
    reciprocals.push(inverse);
    (reciprocals[divisors.len() - 1 - position], safe)
}
