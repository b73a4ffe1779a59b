//! `[set]`, `--set` and a region's `set`: other values for constants and initial states.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator, Probe, Role, Variable};
use rustc_hash::FxHashMap;

use crate::draft::{Draft, Place, Slot, Subject, first_choice};
use crate::lower::Scope;
use crate::{Equation, Formula, Given, Region};

impl<'a> Draft<'a> {
    /// Options win over regions, and those over the rest of the file, where one instance wins over all of them.
    /// Otherwise the later wins.
    pub fn set(&mut self, equations: &[Equation], regions: &[Region]) {
        let mut targets = Vec::new();
        for (equations, region) in
            [(equations, None)].into_iter().chain(regions.iter().map(|it| (&it.set[..], Some(it))))
        {
            targets.extend(self.targets(equations).into_iter().map(|(equation, subject)| (equation, subject, region)));
        }
        targets.sort_by_key(|(equation, subject, region)| {
            (
                equation.formula.origin.location.is_none(),
                region.is_some(),
                region.is_none() && subject.places.len() == 1,
            )
        });

        let mut defaults = FxHashMap::<Slot, Expr>::default();
        for (equation, subject, region) in &targets {
            for part in subject.parts() {
                let (slot, conversions) = self.restated(part.slot);
                let own = defaults.entry(slot).or_insert_with(|| {
                    // There is no earlier value at the start.
                    let start = self.variable_mut(slot).at_start_mut();
                    start.edit(&mut |expr| {
                        if *expr == Expr::Held {
                            *expr = f64::NAN.into();
                        }
                    });
                    start.clone()
                });
                let default = own.clone();
                let default = conversions.iter().rev().fold(default, |value, (how, by)| how.of([value, by.clone()]));
                let scope = Scope { part: &part, unit: Some(&subject.unit), default: Some(&default), in_time: false };
                let Some(value) = self.lower(&equation.formula, scope) else { break };
                let undo = |value, (how, by): (_, Expr)| if how == Operator::Divide { value * by } else { value / by };
                let value = conversions.into_iter().fold(value, undo);
                let condition = region.and_then(|region| self.condition(region, slot));
                let holds = condition.map(|condition| self.lower(&condition, Scope { unit: None, ..scope }));
                // It grows with each region and each instance that is set, so it is not copied without need.
                let current = std::mem::replace(self.variable_mut(slot).at_start_mut(), f64::NAN.into());
                let value = match holds.flatten() {
                    Some(holds) if part.places.len() as u64 == self.classes[slot.0.index()].instances => {
                        first_choice(holds, value, current)
                    }
                    Some(holds) => self.within(&part, first_choice(holds, value, current.clone()), current),
                    None => self.within(&part, value, current),
                };
                let variable = self.variable_mut(slot);
                variable.location = equation.formula.origin.location.clone().or(variable.location.take());
                if variable.role == Role::State {
                    variable.initial = Some(value);
                } else {
                    (variable.role, variable.value, variable.initial) = (Role::Constant, value, None);
                }
            }
        }
    }

    /// Where a region's value for a variable holds, unless that is wherever the variable exists.
    fn condition(&self, region: &Region, slot: Slot) -> Option<Given<Formula>> {
        let Some(model) = &region.model else { return Some(region.condition.clone()) };
        let is_shared = self.variable(slot).only_in.is_none();
        is_shared.then(|| model.name.clone().map(|name| Formula::Name { text: format!("region.{name}"), quoted: true }))
    }

    fn targets<'e>(&mut self, equations: &'e [Equation]) -> Vec<(&'e Equation, Subject<'a>)> {
        let mut targets = Vec::new();
        let mut in_file = FxHashMap::<Vec<Probe>, &str>::default();
        for equation in equations {
            let origin = &equation.formula.origin;
            let subject = self.target(&equation.name).and_then(|subject| self.check_settable(subject));
            let Some(subject) = self.note(origin, subject) else { continue };
            let stored = |place: &Place| Probe { variable: self.restated(place.slot()).0.1, ..place.probe };
            let probes = subject.places.iter().map(stored).collect();
            if origin.location.is_some()
                && let Some(other) = in_file.insert(probes, &equation.name)
            {
                self.problems.push(origin.problem(format!("this is the same variable as `{other}`, which is set too")));
            }
            targets.push((equation, subject));
        }
        targets
    }

    /// The variable that is changed when this one is set, and what it is multiplied or divided by, outermost first.
    fn restated(&self, mut slot: Slot) -> (Slot, Vec<(Operator, Expr)>) {
        let mut conversions = Vec::new();
        while let Variable { restates: true, value: Expr::Apply(how, operands), .. } = self.variable(slot)
            && let [Expr::Variable(other), by] = &operands[..]
        {
            conversions.extend((*how != Operator::Add).then(|| (*how, by.clone())));
            slot.1 = *other;
        }
        (slot, conversions)
    }

    fn check_settable<'s>(&self, subject: Subject<'s>) -> Result<Subject<'s>, Problem> {
        for (slot, _) in subject.parts().iter().map(|part| self.restated(part.slot)) {
            let reason = match self.variable(slot).role {
                Role::Constant | Role::State => continue,
                Role::Algebraic if !self.varies_in_time(slot.0, &slot.1.into()) => continue,
                Role::Algebraic => "it is computed from values that change in time",
                Role::Implicit => "implicit equations determine it",
                Role::Input => "it receives its value from another part of the model",
            };
            return Err(Problem::new(format!("`{}` cannot be set: {reason}", subject.title))
                .help("set the constants or states that it comes from, or drive it with a [[stimulus]]"));
        }
        Ok(subject)
    }
}
