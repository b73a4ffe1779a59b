//! Classes in which variables [exist only in some instances](blastema_model::Variable::only_in).
//!
//! A step's kernel then has a branch for each condition and one for the remaining instances. A branch advances only
//! what exists in it, and knows how every choice by one of the conditions falls. So a cell pays for its own model
//! alone.

use std::collections::BTreeSet;

use blastema_kernel::{Comparison, Term};
use blastema_model::{ClassId, VariableId};

use super::writer::{Site, Writer};
use crate::equations::graph::{Column, Id, Leaf, Op};
use crate::equations::{Pass, Write};
use crate::schedule::View;

/// What is known of an instance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Any,
    /// The condition that holds, if one does.
    Only(Option<VariableId>),
}

impl<'b> Writer<'_, 'b> {
    /// Lets `write` make each branch. It must return the same for all.
    pub fn in_each_case<T>(&mut self, class: ClassId, mut write: impl FnMut(&mut Self, Case) -> T) -> T {
        let conditions = self.conditions(class);
        if conditions.is_empty() {
            return write(self, Case::Any);
        }
        let (b, given, mut site) = (self.b, self.arguments, self.own_site(class));
        self.enter(View::Stored, None, given.step, given.reading, given.stage);
        let tests: Vec<_> = conditions.iter().map(|&condition| self.holds(&mut site, condition)).collect();
        for (&condition, &holds) in conditions.iter().zip(&tests) {
            b.when(holds, || drop(write(self, Case::Only(Some(condition)))));
        }
        let (any, mut result) = (tests[1..].iter().fold(tests[0], |any, &holds| any | holds), None);
        b.when(!any, || result = Some(write(self, Case::Only(None))));
        result.expect("a builder fills a block at once")
    }

    /// Those of a pass that concern the instances of a case. Histories are kept in all.
    pub fn writes(&self, class: ClassId, case: Case, pass: Pass) -> Vec<Write> {
        let equations = self.generator.equations;
        let concerns = |write: &&Write| {
            let (Column::Value(id) | Column::StepStart(id) | Column::Slopes(id) | Column::Published(id)) = write.column;
            let only_in = equations.model.class(class).variable(id).only_in;
            pass == Pass::Remember || only_in.is_none() || [Case::Any, Case::Only(only_in)].contains(&case)
        };
        equations.class(class).writes_in(pass).filter(concerns).copied().collect()
    }

    /// 1 or 0, if the site's case settles the node.
    pub fn assumed(&self, site: &Site<'b>, node: Id) -> Option<f64> {
        let Case::Only(holding) = site.case else { return None };
        let tested = self.tested(site.class, node).filter(|tested| self.conditions(site.class).contains(tested))?;
        Some((holding == Some(tested)).into())
    }

    /// `value`, or NaN in an instance that does not have the variable.
    pub fn where_it_exists(&mut self, site: &mut Site<'b>, variable: VariableId, value: Term<'b>) -> Term<'b> {
        let only_in = self.generator.equations.model.class(site.class).variable(variable).only_in;
        only_in.map_or(value, |condition| self.holds(site, condition).select(value, f64::NAN))
    }

    fn conditions(&self, class: ClassId) -> BTreeSet<VariableId> {
        self.generator.equations.model.class(class).variables.iter().filter_map(|variable| variable.only_in).collect()
    }

    /// A test that the equations make anyway is stored as a bit, and the constant itself as a number.
    fn holds(&mut self, site: &mut Site<'b>, condition: VariableId) -> Term<'b> {
        let mut nodes = self.generator.equations.class(site.class).graph.ids();
        match nodes.find(|&node| self.tested(site.class, node) == Some(condition)) {
            Some(test) => self.value(site, test),
            None => self.variable(site, condition).differs(0.0),
        }
    }

    /// The constant, if the node says that one is not 0.
    fn tested(&self, class: ClassId, node: Id) -> Option<VariableId> {
        let graph = &self.generator.equations.class(class).graph;
        let (Op::Compare(Comparison::NotEqual), &[a, b]) = (graph.op(node), graph.operands(node)) else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(constant, zero)| match graph.op(constant) {
            Op::Leaf(Leaf::Constant(constant)) if graph.literal(zero) == Some(0.0) => Some(constant),
            _ => None,
        })
    }
}
