//! Variables that only [observe](blastema_model::Variable::observes).
//!
//! They join the graph when every rounding has been decided, so they cannot change one. Their assignments go into the
//! first pass that changes anything, which still sees what a row would show. Mostly that is the integrator's, where
//! whatever they watch is being computed anyway.

use blastema_model::Method;

use super::graph::{Column, Leaf, StageFact};
use super::{Equations, Pass, Write};

impl Equations<'_> {
    pub fn add_observers(&mut self, method: Method) {
        let assigns = self.classes.iter().any(|class| class.writes_in(Pass::AssignBefore).next().is_some());
        let pass = if assigns { Pass::AssignBefore } else { Pass::Integrate };
        for (equations, class) in self.classes.iter_mut().zip(&self.model.classes) {
            for id in class.variable_ids().filter(|&id| class.variable(id).observes) {
                let variable = class.variable(id);
                equations.define(class, id);
                equations.starts[id.index()] = equations.translate(variable.at_start(), id);
                for assignment in &variable.assignments {
                    let mut value = equations.translate(&assignment.value, id);
                    if pass == Pass::Integrate && method == Method::Rk4 {
                        let first = equations.graph.leaf(Leaf::Stage(StageFact::IsFirst));
                        value = equations.graph.select(first, value, equations.values[id.index()]);
                    }
                    equations.writes.push(Write { pass, column: Column::Value(id), value });
                }
            }
        }
    }
}
