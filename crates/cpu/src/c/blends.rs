//! Finds the assignments that must leave a local as it is in the lanes that sit out.
//!
//! Those lanes go on after the branch or loop that they skipped. If they will set the local before they read it, it may
//! be overwritten in them too. That saves a blend, and the old value need not be kept until then.

use blastema_kernel::{Body, Op, Statement};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::shape::Shapes;

pub struct Blends(FxHashSet<*const Statement>);

impl Blends {
    pub fn of(body: &Body, shapes: &Shapes) -> Self {
        let none = FixedBitSet::with_capacity(body.locals.len());
        let mut search = Search { shapes, found: FxHashSet::default() };
        search.block(&body.block, &mut none.clone(), Some(&none));
        Self(search.found)
    }

    /// `set` is in the very body that was searched, not in a copy.
    pub fn is_needed(&self, set: &Statement) -> bool {
        self.0.contains(&std::ptr::from_ref(set))
    }
}

struct Search<'a> {
    shapes: &'a Shapes,
    found: FxHashSet<*const Statement>,
}

impl Search<'_> {
    /// Goes backwards. `live` has the locals that the active lanes may read before setting them, and `awaited` the same
    /// for the other lanes. Without `awaited`, this only updates `live`, in one pass.
    fn block(&mut self, block: &[Statement], live: &mut FixedBitSet, awaited: Option<&FixedBitSet>) {
        for statement in block.iter().rev() {
            let diverges = self.shapes.diverges(statement);
            let with =
                |skipping: &FixedBitSet| awaited.map(|outer| if diverges { outer | skipping } else { outer.clone() });
            match statement {
                Statement::Let(_, Op::Get(local)) => live.insert(local.index()),
                Statement::Set(local, _) => {
                    live.remove(local.index());
                    if awaited.is_some_and(|awaited| awaited.contains(local.index())) {
                        self.found.insert(statement);
                    }
                }
                Statement::Attempt(inner) => self.block(inner, live, awaited),
                Statement::If { .. } | Statement::Rarely { .. } => {
                    let (sides, mut otherwise) = (statement.blocks(), live.clone());
                    if let Some(second) = sides.get(1) {
                        self.block(second, &mut otherwise, with(live).as_ref());
                    }
                    self.block(sides[0], live, with(&otherwise).as_ref());
                    live.union_with(&otherwise);
                }
                Statement::For { .. } | Statement::While { .. } => {
                    let awaited = with(live);
                    for inner in statement.blocks() {
                        let mut read_first = FixedBitSet::with_capacity(live.len());
                        self.block(inner, &mut read_first, None);
                        live.union_with(&read_first);
                    }
                    for inner in statement.blocks().into_iter().filter(|_| awaited.is_some()) {
                        self.block(inner, &mut live.clone(), awaited.as_ref());
                    }
                }
                Statement::Let(..) | Statement::Store { .. } | Statement::Atomic { .. } | Statement::Barrier => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use blastema_kernel::{Builder, Local, Type, walk};

    use super::super::shape::Shape;
    use super::*;

    /// For each assignment in order, whether it blends.
    fn blends(write: impl FnOnce(&Builder, Local)) -> Vec<bool> {
        let b = Builder::new("blends");
        write(&b, b.local(Type::I64));
        let (body, mut needed) = (b.finish().body, Vec::new());
        let blends = Blends::of(&body, &Shapes::of(&body, Shape::Uniform));
        walk(&body.block, &mut |it| needed.extend(matches!(it, Statement::Set(..)).then(|| blends.is_needed(it))));
        needed
    }

    #[test]
    fn a_local_is_kept_for_lanes_that_read_it_later() {
        let set_and_read = |b: &Builder, local| {
            b.set(local, b.item());
            b.get(local);
        };
        assert_eq!(blends(|b, local| b.when(b.item().lt(3), || set_and_read(b, local))), [false]);
        assert_eq!(blends(|b, local| b.count(0, b.item(), |_| set_and_read(b, local))), [false]);
        let after = |b: &Builder, local| {
            b.when(b.item().lt(3), || b.count(0, 2, |_| b.set(local, 1)));
            b.get(local);
        };
        assert_eq!(blends(after), [true]);
        let on_the_other_side = |b: &Builder, local| b.branch(b.item().lt(3), || b.set(local, 1), || _ = b.get(local));
        assert_eq!(blends(on_the_other_side), [true]);
        let next_time_round = |b: &Builder, local| {
            b.count(0, 2, |_| {
                b.get(local);
                b.when(b.item().lt(3), || b.set(local, 1));
            });
        };
        assert_eq!(blends(next_time_round), [true]);
    }

    #[test]
    fn the_second_side_of_a_branch_keeps_what_the_first_has_set() {
        let both = |b: &Builder, local| {
            b.branch(b.item().lt(3), || b.set(local, 1), || b.set(local, 2));
            b.get(local);
        };
        assert_eq!(blends(both), [false, true]);
    }
}
