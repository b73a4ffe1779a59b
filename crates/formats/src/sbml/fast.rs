//! Fast reactions, which are always at equilibrium.
//!
//! Each has its extent as an implicit unknown, which makes its rate 0. The amount of a species is a state that only
//! slow reactions change, plus its share of the extents. Every event moves the extents into those states, since it
//! may change what an extent means, or switch a reaction off.

use std::collections::BTreeMap;

use blastema_model::{Class, EventAssignment, Expr, Operator, Role, Variable, VariableId};

use super::document::Kind;
use super::hierarchy::{Hierarchy, PartId};
use super::lower::times;
use super::substitute::Substitution;

/// A rate of return towards an extent of 0, per unit of time. It settles the extent of a reaction whose rate is 0
/// whatever the extent, and moves that of any other by about this much over the reaction's rate constant.
const RETURN_RATE: f64 = 1e-12;

/// A rate such as k·A·B is 0 at two extents. The first guess lies this far along the way to the end at which the
/// reaction's own direction uses a species up, so that the solver finds the zero that the reaction would reach.
const GUESSED_SHARE: f64 = 0.9;

pub fn is_in_fast_reaction(hierarchy: &Hierarchy, participant: PartId) -> bool {
    let reaction = hierarchy.parent(participant).map(|reaction| &hierarchy.element(reaction).kind);
    matches!(reaction, Some(Kind::Reaction { fast: true }))
}

/// For the rate of each reaction, the amounts that it changes and by how much for each unit of extent.
#[derive(Default)]
pub struct Equilibria(BTreeMap<VariableId, BTreeMap<VariableId, Expr>>);

impl Equilibria {
    pub fn add(&mut self, rate: VariableId, amount: VariableId, change: Expr) {
        let changes = self.0.entry(rate).or_default();
        let total = changes.remove(&amount).into_iter().fold(change, |change, earlier| earlier + change);
        changes.insert(amount, total);
    }

    pub fn impose(self, class: &mut Class) {
        if self.0.is_empty() {
            return;
        }
        let mut slow = BTreeMap::new();
        for &amount in self.0.values().flat_map(BTreeMap::keys) {
            slow.entry(amount).or_insert_with(|| class.add(class.variable(amount).clone()));
        }
        // Initial values are computed before anything reacts.
        let unreacted = slow.iter().map(|(&amount, &state)| (amount, state.into()));
        let mut unreacted = Substitution::new(unreacted, |role| role == Role::Algebraic);
        for id in class.variable_ids() {
            if class.variable(id).role != Role::Algebraic && !slow.contains_key(&id) {
                unreacted.apply_to_start(class, id);
            }
        }

        // A delay that reaches back before time 0 sees the amounts before they reacted.
        let looks_back = class.expressions().any(|expr| expr.applies(|operator| operator == Operator::Past));
        let has_begun = looks_back.then(|| Operator::GreaterOrEqual.of([Expr::Time, 0.0.into()]));
        let mut shares = BTreeMap::<VariableId, Vec<Expr>>::new();
        for (&rate, changes) in &self.0 {
            let guess = unreacted.apply(class, first_guess(rate, changes));
            let Variable { name, location, .. } = class.variable(rate).clone();
            let extent = VariableId(class.variables.len() as u32);
            let residual = Expr::from(rate) - Expr::from(extent) * RETURN_RATE;
            class.add(Variable { location, ..Variable::implicit(format!("the extent of {name}"), guess, residual) });
            for (&amount, change) in changes {
                shares.entry(amount).or_default().push(times(change.clone() * extent, has_begun.clone()));
            }
        }
        for (amount, shares) in shares {
            let variable = &mut class.variables[amount.index()];
            variable.value = Expr::from(slow[&amount]) + Operator::Add.of(shares);
            (variable.role, variable.initial, variable.restates) = (Role::Algebraic, None, true);
        }

        for event in &mut class.events {
            for (&amount, &state) in &slow {
                match event.assignments.iter_mut().find(|assignment| assignment.variable == amount) {
                    Some(assignment) => assignment.variable = state,
                    None => {
                        let factor = Some(amount.into());
                        event.assignments.push(EventAssignment { variable: state, value: 1.0.into(), factor });
                    }
                }
            }
        }
    }
}

fn first_guess(rate: VariableId, changes: &BTreeMap<VariableId, Expr>) -> Expr {
    let less = |a: Expr, b: Expr| Operator::Less.of([a, b]);
    let direction = less(0.0.into(), rate.into()) - less(rate.into(), 0.0.into());
    let supplies = changes.iter().map(|(&amount, change)| {
        let is_used_up = less(change.clone() * direction.clone(), 0.0.into());
        Expr::select(is_used_up, Expr::from(amount) / Operator::Abs.of([change.clone()]), f64::INFINITY.into())
    });
    let end = Operator::Min.of(supplies.collect::<Vec<_>>());
    Expr::select(less(end.clone(), f64::INFINITY.into()), direction * end * GUESSED_SHARE, 0.0.into())
}
