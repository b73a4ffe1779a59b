//! `[[stimulus]]`: pulses that drive a variable or add to a rate.

use std::collections::BTreeSet;

use blastema_diagnostics::Problem;
use blastema_model::{ClassId, Clock, Expr, Method, Operator, Role, Unit, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amount::per;
use crate::draft::{Draft, Part, Slot, Subject, first_choice};
use crate::lower::Scope;
use crate::timing::Timing;
use crate::{Effect, Formula, Given, Stimulus};

/// What every stimulus of an experiment needs to know.
pub(crate) struct Pacing<'s> {
    pub timing: &'s Timing,
    pub clock: Clock,
    pub voltage: Option<Subject<'s>>,
    /// How many variables each class had before the experiment added its own.
    pub own_variables: &'s [usize],
}

impl Draft<'_> {
    pub fn stimulate(&mut self, number: usize, stimulus: &Stimulus, pacing: &Pacing) {
        let origin = stimulus.variable.as_ref().map_or(&stimulus.strength.origin, |name| &name.origin);
        let subject = match (&stimulus.variable, &pacing.voltage) {
            (Some(name), _) => self.target(&name.value),
            (None, Some(voltage)) => Ok(voltage.clone()),
            // The tissue's voltage has been reported.
            (None, None) if self.cells.lattice.is_some() => return,
            (None, None) => Err(Problem::new("without a [tissue] there is no voltage to add to")
                .help("name a state with `variable`, or drive the model's own current with `variable` and `value`")),
        };
        let Some(subject) = self.note(origin, subject) else { return };
        let name = format!("stimulus{number}");
        for part in subject.parts() {
            let role = self.variable(part.slot).role;
            // It grows with each stimulus, so it is copied only if it is needed.
            let uses_default = stimulus.strength.value.names().contains(&("default", false));
            let own = uses_default.then(|| self.variable(part.slot).value.clone());
            let (unit, default) = match (stimulus.effect, role == Role::State) {
                (Effect::Value, false) => (subject.unit.clone(), own.as_ref()),
                (Effect::Rate, true) => (per(&subject.unit, self.time_unit), None),
                (Effect::Value, true) => match self.check_clamp(part.slot, &subject.title) {
                    Ok(()) => (subject.unit.clone(), None),
                    Err(problem) => return self.problems.push(origin.blame(problem)),
                },
                (Effect::Rate, false) => {
                    let problem = Problem::new(format!("`{}` is not a state, so it has no rate", subject.title));
                    return self.problems.push(origin.blame(problem.help("use `value`")));
                }
            };
            let acts = self.acts(&name, stimulus, &part, pacing);
            let strength =
                self.lower(&stimulus.strength, Scope { part: &part, unit: Some(&unit), default, in_time: true });
            let (Some(acts), Some(mut strength)) = (acts, strength) else { return };
            if !self.varies_in_time(part.slot.0, &strength) && !reads_held(&strength) {
                strength = self.constant(part.slot.0, format!("{name}.strength"), strength);
            }
            let acts = self.within(&part, acts, 0.0.into());
            if stimulus.effect == Effect::Rate {
                self.add_to_rate(part.slot, Expr::select(acts, strength, 0.0.into()));
                continue;
            }
            if role == Role::State {
                self.clamps.entry(part.slot).or_default().push((acts, strength));
                continue;
            }
            let variable = self.variable_mut(part.slot);
            if let Some(initial) = variable.initial.take_if(|_| role == Role::Constant) {
                variable.value = initial;
            }
            for value in std::iter::once(&mut variable.value).chain(&mut variable.initial) {
                *value = first_choice(acts.clone(), strength.clone(), std::mem::replace(value, Expr::Held));
            }
            if role == Role::Constant {
                self.let_vary(part.slot, pacing.own_variables);
            }
        }
    }

    pub fn add_to_rate(&mut self, slot: Slot, term: Expr) {
        match &mut self.variable_mut(slot).value {
            Expr::Apply(Operator::Add, terms) => terms.push(term),
            rate => *rate = rate.clone() + term,
        }
    }

    /// The condition under which the stimulus acts.
    fn acts(&mut self, name: &str, stimulus: &Stimulus, part: &Part, pacing: &Pacing) -> Option<Expr> {
        let (class, time_unit) = (part.slot.0, self.time_unit);
        let mut once = |formula: &Given<Formula>, unit: Option<&Unit>| {
            self.lower(formula, Scope { part, unit, default: None, in_time: false })
        };
        let start = once(&stimulus.start, Some(time_unit));
        let duration = once(&stimulus.duration, Some(time_unit));
        let period = stimulus.period.as_ref().map(|period| once(period, Some(time_unit)));
        let region = stimulus.region.as_ref().map(|region| once(region, None));
        let step = pacing.timing.step.filter(|_| pacing.timing.method != Method::Adaptive).unwrap_or(0.0);
        if matches!(duration, Some(Expr::Number(length)) if length > 0.0 && length < step * (1.0 - 1e-9)) {
            let message = "the pulse is shorter than a step, so it may be lengthened or missed";
            self.warnings.push(stimulus.duration.origin.problem(message));
        }
        let receives = region.clone().unwrap_or(Some(1.0.into()));
        let mut require = |given: &Given<Formula>, value: &Option<Expr>, rule: &str, holds: fn(f64) -> bool| {
            let fault = value.as_ref().zip(receives.as_ref()).and_then(|(it, by)| self.fault(part, it, by, holds));
            self.problems.0.extend(fault.map(|fault| given.origin.problem(format!("{rule}; it is {fault}"))));
        };
        require(&stimulus.duration, &duration, "it cannot be negative", |length| length >= 0.0);
        if let Some((given, period)) = stimulus.period.as_ref().zip(period.as_ref()) {
            require(given, period, "it must be greater than 0, and finite", |time| time > 0.0 && time.is_finite());
        }

        // The clock and the edges are both rounded, so an edge that is meant to lie on a step may lie just after it.
        // Moving the edges back by a sliver of a step settles that. Adding up steps drifts more than counting them.
        let sliver = step / if pacing.clock == Clock::Counted { 1_048_576.0 } else { 1024.0 };
        let since = Expr::Time - self.constant(class, format!("{name}.start"), start? - sliver);
        let mut phase = since.clone();
        if let Some(period) = period {
            let period = self.constant(class, format!("{name}.period"), period?);
            let frequency = self.constant(class, format!("{name}.frequency"), Expr::Number(1.0) / period.clone());
            let mut pulse = Operator::Floor.of([since.clone() * frequency]);
            if let Some(count) = stimulus.count {
                pulse = Operator::Min.of([pulse, self.constant(class, format!("{name}.last"), count as f64 - 1.0)]);
            }
            phase = phase - pulse * period;
        }
        let duration = self.constant(class, format!("{name}.duration"), duration?);
        let mut conditions =
            vec![Operator::GreaterOrEqual.of([since, 0.0.into()]), Operator::Less.of([phase, duration])];
        if let Some(region) = region {
            conditions.push(self.constant(class, format!("{name}.where"), region?));
        }
        Some(Operator::And.of(conditions))
    }

    /// The first value that breaks a rule in a cell that `receives` it, as far as that can be told before the run.
    fn fault(&mut self, part: &Part, value: &Expr, receives: &Expr, holds: fn(f64) -> bool) -> Option<String> {
        let class = part.slot.0;
        let for_all = self.classes[class.index()].at_start(value);
        if for_all.is_some_and(holds) {
            return None;
        } else if let Expr::Number(number) = value {
            return Some(number.to_string());
        }
        let mut conditions = vec![self.within(part, receives.clone(), 0.0.into())];
        conditions.extend(self.inside(class).into_iter().chain(self.variable(part.slot).only_in.map(Expr::from)));
        let receives = Operator::And.of(conditions);
        let (per_cell, cells) = (self.classes[class.index()].instances, self.cells.count);
        let (mut value, mut receives) = (self.by_instance(class, value), self.by_instance(class, &receives));
        let values = (0..cells.saturating_mul(per_cell)).map_while(|instance| Some((instance, value(instance)?)));
        let mut faults =
            values.filter(|&(instance, value)| !holds(value) && receives(instance).is_some_and(|it| it != 0.0));
        let (instance, value) = faults.next()?;
        Some(if for_all.is_some() { value.to_string() } else { format!("{value} in cell {}", instance / per_cell) })
    }

    /// Makes a driven constant algebraic, and with it the model's constants that are computed from it.
    fn let_vary(&mut self, driven: Slot, own_variables: &[usize]) {
        let mut readers = FxHashMap::<Slot, Vec<Slot>>::default();
        for (class, &count) in (0..).map(ClassId).zip(own_variables) {
            for slot in (0..count as u32).map(|id| (class, VariableId(id))) {
                let variable = Some(self.variable(slot)).filter(|variable| variable.role == Role::Constant);
                for read in variable.map_or(vec![], |variable| self.reads(class, variable.at_start())) {
                    readers.entry(read).or_default().push(slot);
                }
            }
        }
        let mut varying = FxHashSet::default();
        let mut found = BTreeSet::from([driven]);
        while !found.is_empty() {
            for &slot in &found {
                self.variable_mut(slot).role = Role::Algebraic;
                varying.insert(slot);
            }
            // One that reads a state means that state's initial value, and has to stay as it is.
            let allows = |read: &Slot| varying.contains(read) || !self.varies_in_time(read.0, &read.1.into());
            let follows = |slot: &Slot| {
                !varying.contains(slot) && self.reads(slot.0, self.variable(*slot).at_start()).iter().all(allows)
            };
            let affected: BTreeSet<Slot> =
                found.iter().filter_map(|slot| readers.get(slot)).flatten().copied().collect();
            found = affected.into_iter().filter(follows).collect();
        }
    }
}

fn reads_held(expr: &Expr) -> bool {
    *expr == Expr::Held || expr.operands().iter().any(reads_held)
}
