//! Turns selects with costly sides into branches, which changes no bit. Neighbouring cells mostly take the same side,
//! and then the other costs nothing.

use std::collections::BTreeMap;
use std::rc::Rc;

use blastema_kernel::{Term, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::writer::{Site, Writer};
use crate::equations::arms::{Arms, usual_operands};
use crate::equations::graph::{Graph, Id, Op};
use crate::equations::pressure::thrifty_order;

/// In multiplications. A branch keeps other work from overlapping, so it must skip about two exponentials.
const LEAST_SKIPPED: u32 = 32;
/// A measure's events are rare, and come when there is no other work left.
const LEAST_SKIPPED_BY_MEASURE: u32 = 12;

/// By select, the branch that computes it.
pub type Branches = FxHashMap<Id, Rc<Branch>>;

/// Selects on one condition, none of which needs another.
pub struct Branch {
    selects: Vec<Id>,
    /// What their sides share with the rest of the kernel.
    inputs: Vec<Id>,
}

impl<'b> Writer<'_, 'b> {
    /// Computes these nodes in a good order and with branches.
    pub fn compute_all(&mut self, site: &mut Site<'b>, nodes: impl Iterator<Item = Id>) {
        let roots = thrifty_order(&self.generator.equations.class(site.class).graph, nodes);
        site.branches = self.find_branches(site, roots.iter().copied());
        for root in roots {
            self.value(site, root);
        }
    }

    fn find_branches(&self, site: &Site<'b>, roots: impl IntoIterator<Item = Id>) -> Branches {
        let g = &self.generator.equations.class(site.class).graph;
        let arms = Arms::of(g, roots, |condition| self.settled(site, condition));
        let (mut groups, mut depths) = (BTreeMap::<_, Vec<Id>>::new(), Vec::<u32>::with_capacity(g.size()));
        for id in g.ids() {
            let deepest = g.operands(id).iter().map(|operand| depths[operand.index()]).max().unwrap_or(0);
            let is_choice = g.op(id) == Op::Select && !g.is_invariant(id) && is_threshold(g, g.operands(id)[0]);
            let is_open = is_choice && self.settled(site, g.operands(id)[0]).is_none();
            depths.push(deepest + u32::from(is_open));
            if let Some(home) = arms.home(id).filter(|_| is_open) {
                groups.entry((home, g.operands(id)[0], deepest)).or_default().push(id);
            }
        }
        let observed = self.generator.equations.observed(site.class);
        let mut branches = Branches::default();
        for ((home, ..), selects) in groups {
            let (mut inputs, mut seen, mut skipped) = (Vec::new(), FxHashSet::default(), 0);
            let mut pending: Vec<Id> = selects.iter().flat_map(|&select| &g.operands(select)[1..]).copied().collect();
            while let Some(id) = pending.pop() {
                if arms.home(id).is_none() || !seen.insert(id) {
                    continue;
                }
                if arms.is_below(id, home) && !g.is_invariant(id) {
                    skipped += g.op(id).cost();
                    pending.extend(usual_operands(g, id));
                } else {
                    inputs.push(id);
                }
            }
            let is_measure = selects.iter().all(|select| observed.contains(select));
            if skipped >= if is_measure { LEAST_SKIPPED_BY_MEASURE } else { LEAST_SKIPPED } {
                inputs.sort_unstable();
                let branch = Rc::new(Branch { selects, inputs });
                branches.extend(branch.selects.iter().map(|&select| (select, branch.clone())));
            }
        }
        branches
    }

    /// Computes a select, and with it the others of its branch.
    pub fn branch(&mut self, site: &mut Site<'b>, select: Id, branch: &Branch) -> Term<'b> {
        let (b, g) = (self.b, &self.generator.equations.class(site.class).graph);
        // Through a held variable's definition, one of them may be needed on the way to another.
        branch.selects.iter().for_each(|member| drop(site.branches.remove(member)));
        let condition = self.value(site, g.operands(select)[0]);
        for &input in &branch.inputs {
            self.value(site, input);
        }
        let selects: Vec<Id> = branch.selects.iter().copied().filter(|&id| site.known(id).is_none()).collect();
        let results: Vec<_> = selects.iter().map(|&id| b.local(g.type_of(id))).collect();
        let context = std::cell::RefCell::new((self, &mut *site));
        let side = |position: usize| {
            let (w, site) = &mut *context.borrow_mut();
            site.scoped(|site| {
                let values: Vec<_> = selects.iter().map(|&id| w.value(site, g.operands(id)[position])).collect();
                results.iter().zip(values).for_each(|(&result, value)| b.set(result, value));
            });
        };
        b.branch(condition, || side(1), || side(2));
        selects.iter().zip(results).for_each(|(&id, result)| site.learn(id, b.get(result)));
        site.known(select).expect("it is one of its branch's")
    }
}

/// False for the test of size that steps round a 0/0, whose costly side is almost always needed.
fn is_threshold(g: &Graph, condition: Id) -> bool {
    let is_size = |&operand: &Id| g.op(operand) == Op::Unary(UnaryOp::Abs);
    !(matches!(g.op(condition), Op::Compare(_)) && g.operands(condition).iter().any(is_size))
}
