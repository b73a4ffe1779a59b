//! The kernels that compute time 0: stored variables, and the invariants that differ between instances.

use std::collections::BTreeSet;

use blastema_kernel::Type;
use blastema_model::ClassId;

use super::Generator;
use super::writer::Writer;
use crate::equations::graph::Column;
use crate::layout::{FLAGS_PER_WORD, Field};
use crate::plan::Action;
use crate::schedule::View;

impl Generator<'_> {
    pub fn start(&mut self) -> Vec<Action> {
        let (mut published, mut classes) = (BTreeSet::new(), Vec::new());
        for class in self.equations.model.class_ids() {
            let mut roots = [&self.layout.invariants[class.index()][..], &self.layout.flags[class.index()]].concat();
            roots
                .extend(self.stored_variables(class).into_iter().map(|variable| self.equations.value(class, variable)));
            classes.extend((!roots.is_empty()).then_some(class));
            published.extend(self.scheduler.needs(View::Start, class, roots).published);
        }
        let mut actions = self.publish(View::Start, None, &self.scheduler.phases(View::Start, published));
        actions
            .extend(classes.into_iter().map(|class| Action::Run(self.kernel(class, "start", |w| w.initialise(class)))));
        actions
    }
}

impl Writer<'_, '_> {
    fn initialise(&mut self, class: ClassId) {
        let (b, mut site) = (self.b, self.own_site(class));
        for id in self.generator.layout.invariants[class.index()].clone() {
            let value = self.value(&mut site, id);
            self.store(&site, Field::Invariant(id), value);
        }
        for (position, flags) in self.generator.layout.flags[class.index()].clone().chunks(FLAGS_PER_WORD).enumerate() {
            let bits = (0_i64..).zip(flags).map(|(bit, &flag)| self.value(&mut site, flag).convert(Type::I32) << bit);
            let word = bits.fold(b.constant(0_i32), |word, bit| word | bit);
            self.store(&site, Field::Flags(position), word);
        }
        let mut stored = Vec::new();
        for variable in self.generator.stored_variables(class) {
            let column = Column::Value(variable);
            let value = self.variable(&mut site, variable).convert(self.generator.layout.width(class, column));
            self.store(&site, Field::Column(column), value);
            stored.push((variable, value));
        }
        if !stored.is_empty() {
            let failure = b.local(Type::I64);
            self.watch(&site, failure, b.constant(0_i64), &stored);
            self.report(&site, failure);
        }
    }
}
