//! Variables that only [observe](blastema_model::Variable::observes).
//!
//! They join the graph when every rounding has been decided, so they cannot change one. Their assignments go into the
//! first pass that changes anything, which still sees what a row would show. Mostly that is the integrator's, where
//! whatever they watch is being computed anyway.
//!
//! An assignment after the step goes there too, and differs only in that the states it names have their new values.
//! That needs a method of one stage, and a model that has no assignments of its own.

use blastema_kernel::Type;
use blastema_model::{Class, ClassId, Expr, Method, Moment, Role, VariableId};
use rustc_hash::FxHashSet;

use super::graph::{Column, Id, Leaf, StageFact};
use super::{ClassEquations, Equations, Pass, Write};

impl Equations<'_> {
    /// The nodes that observers are given.
    pub fn observed(&self, class: ClassId) -> FxHashSet<Id> {
        let observes = |column| matches!(column, Column::Value(id) if self.model.class(class).variable(id).observes);
        self.class(class).writes.iter().filter(|write| observes(write.column)).map(|write| write.value).collect()
    }

    pub fn add_observers(&mut self, method: Method) {
        let assigns = self.classes.iter().any(|class| class.writes_in(Pass::AssignBefore).next().is_some());
        let pass = if assigns { Pass::AssignBefore } else { Pass::Integrate };
        for (equations, class) in self.classes.iter_mut().zip(&self.model.classes) {
            for id in class.variable_ids().filter(|&id| class.variable(id).observes) {
                let variable = class.variable(id);
                equations.define(class, id);
                equations.starts[id.index()] = equations.translate(variable.at_start(), id);
                for assignment in &variable.assignments {
                    let mut value = match assignment.moment {
                        Moment::BeforeStep => equations.translate(&assignment.value, id),
                        Moment::AfterStep => equations.translate_with_new_states(class, &assignment.value, id),
                    };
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

impl ClassEquations {
    fn translate_with_new_states(&mut self, class: &Class, expression: &Expr, owner: VariableId) -> Id {
        let old = self.values.clone();
        for write in self.writes.iter().filter(|write| write.pass == Pass::Integrate) {
            if let Column::Value(state) = write.column
                && class.variable(state).role == Role::State
            {
                self.values[state.index()] = self.graph.convert(write.value, Type::F64);
            }
        }
        let value = self.translate(expression, owner);
        self.values = old;
        value
    }
}
