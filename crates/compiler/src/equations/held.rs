//! Held variables are all computed anew together, so within one the others are just their definitions.

use blastema_model::Class;

use super::graph::{Id, Leaf, Op};
use super::{ClassEquations, Lifetime};
use crate::deep;

impl ClassEquations {
    /// Substitutes those definitions, so that a held variable hides no structure from another.
    pub(super) fn open_held(&mut self, class: &Class) {
        let mut opened = vec![None; self.graph.size()];
        for (k, variable) in class.variables.iter().enumerate() {
            if self.lifetimes[k] == Lifetime::Held {
                let definition = self.opened(self.definitions[k], class, &mut opened);
                self.definitions[k] = definition;
                if variable.initial.is_none() {
                    self.starts[k] = definition;
                }
            }
        }
    }

    fn opened(&mut self, id: Id, class: &Class, known: &mut Vec<Option<Id>>) -> Id {
        if let Some(&Some(opened)) = known.get(id.index()) {
            return opened;
        }
        let node = self.graph.node(id);
        let opened = deep(|| match node.op {
            // One with an initial value of its own is not its definition at time 0.
            Op::Leaf(Leaf::Held(held)) if class.variable(held).initial.is_none() => {
                self.opened(self.definitions[held.index()], class, known)
            }
            op => {
                let operands: Vec<Id> =
                    node.operands().iter().map(|&operand| self.opened(operand, class, known)).collect();
                self.graph.apply(op, &operands)
            }
        });
        known.resize(self.graph.size(), None);
        known[id.index()] = Some(opened);
        opened
    }
}
