//! Finds the nodes that are needed only when some conditions fall one way.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Id, Op};

/// What lies deeper counts as part of the arm around it. An arm may become a block, and a kernel's nest only so deep.
const DEEPEST: usize = blastema_kernel::MAX_NESTING / 2;

/// A set of nodes that are needed under the same conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arm(usize);

/// A tree of arms, whose root holds what is always needed. Selects on one condition share their two arms.
pub struct Arms {
    /// By node, if it is needed at all outside the rare side of a guard.
    homes: Vec<Option<Arm>>,
    /// By arm. A parent comes before its children.
    parents: Vec<Arm>,
    children: FxHashMap<(Arm, Id, bool), Arm>,
}

impl Arm {
    const ROOT: Self = Self(0);
}

impl Arms {
    /// `known` gives the conditions that are settled, whose selects need one side only.
    pub fn of(g: &Graph, roots: impl IntoIterator<Item = Id>, known: impl Fn(Id) -> Option<bool>) -> Self {
        let mut arms = Self { homes: vec![None; g.size()], parents: vec![Arm::ROOT], children: FxHashMap::default() };
        roots.into_iter().for_each(|root| arms.need(root, Arm::ROOT));
        for id in g.ids().rev() {
            let Some(home) = arms.home(id).filter(|_| !g.is_invariant(id)) else { continue };
            match (g.op(id), g.operands(id)) {
                (Op::Select, &[condition, then, otherwise]) => match known(condition) {
                    Some(holds) => arms.need(if holds { then } else { otherwise }, home),
                    None => {
                        arms.need(condition, home);
                        for (side, holds) in [(then, true), (otherwise, false)] {
                            let arm = arms.child(home, condition, holds);
                            arms.need(side, arm);
                        }
                    }
                },
                _ => usual_operands(g, id).iter().for_each(|&operand| arms.need(operand, home)),
            }
        }
        arms
    }

    /// The smallest arm that holds all uses of a node.
    pub fn home(&self, id: Id) -> Option<Arm> {
        self.homes[id.index()]
    }

    /// Whether a node is needed only inside the arms that branch off from `arm`.
    pub fn is_below(&self, id: Id, arm: Arm) -> bool {
        self.home(id).is_some_and(|home| home != arm && self.common(home, arm) == arm)
    }

    fn child(&mut self, parent: Arm, condition: Id, holds: bool) -> Arm {
        let mut lineage = std::iter::successors(Some(parent), |&arm| (arm != Arm::ROOT).then(|| self.parents[arm.0]));
        if lineage.nth(DEEPEST).is_some() {
            return parent;
        }
        *self.children.entry((parent, condition, holds)).or_insert_with(|| {
            self.parents.push(parent);
            Arm(self.parents.len() - 1)
        })
    }

    fn need(&mut self, id: Id, arm: Arm) {
        self.homes[id.index()] = Some(self.home(id).map_or(arm, |home| self.common(home, arm)));
    }

    fn common(&self, mut a: Arm, mut b: Arm) -> Arm {
        while a != b && a.min(b) != Arm::ROOT {
            (a, b) = (a.min(b), self.parents[a.max(b).0]);
        }
        a.min(b)
    }
}

/// All but the rare side of a guard.
pub fn usual_operands(g: &Graph, id: Id) -> &[Id] {
    if g.op(id) == Op::Guarded { &g.operands(id)[..2] } else { g.operands(id) }
}
