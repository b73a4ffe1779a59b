//! `[pacing]` and `stimulus_off`: regular beats in the place of the model's own.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator, Role};
use rustc_hash::FxHashSet;

use crate::document::Table;
use crate::draft::{Draft, Slot, Subject};
use crate::{Amount, Effect, Experiment, Formula, Given, Origin, Stimulus};

/// The rhythm from which the length, the first row and the measures' windows follow.
pub(crate) struct Beats {
    period: Given<Amount>,
    /// How many come before anything is recorded or measured.
    pub before: u64,
}

impl Beats {
    pub fn time(&self, beats: u64) -> Given<Amount> {
        self.period.clone().map(|period| Amount { number: period.number * beats as f64, ..period })
    }

    /// Reads `[pacing]`, and fills in what the experiment leaves open.
    pub fn read(mut table: Table, experiment: &mut Experiment) -> Option<Self> {
        let period = table.required("period").and_then(|item| item.numeric::<Amount>());
        let mut whole = |key, least| table.optional(key).and_then(|item| item.whole(least)).map(|given| given.value);
        let (before, after) = (whole("prepace", 0).unwrap_or(0), whole("beats", 1).unwrap_or(1));
        let variable = table.required("variable").and_then(|item| item.text());
        let strength = table.required("value").and_then(|item| item.numeric());
        let duration = table.required("duration").and_then(|item| item.numeric());
        let start = table.optional("start").and_then(|item| item.numeric());
        let region = table.optional("where").and_then(|item| item.numeric());
        table.finish();

        let beats = Self { period: period?, before };
        experiment.options.length.get_or_insert_with(|| beats.time(before.saturating_add(after)));
        for record in experiment.options.records_mut() {
            record.from.get_or_insert_with(|| beats.time(before));
        }
        let variable = variable?;
        experiment.stimuli_off.push(variable.clone().map(Some));
        let stimulus = Stimulus {
            start: start.unwrap_or_else(|| beats.time(0).map(Formula::Amount)),
            duration: duration?,
            period: Some(beats.time(1).map(Formula::Amount)),
            count: None,
            region,
            variable: Some(variable),
            effect: Effect::Value,
            strength: strength?,
        };
        experiment.stimuli.insert(0, stimulus);
        Some(beats)
    }
}

impl<'a> Draft<'a> {
    /// Makes the named variable 0, or else each model's own stimulus.
    pub fn switch_off(&mut self, Given { value: name, origin }: &Given<Option<String>>) {
        let subjects = name.as_ref().map_or_else(|| self.own_stimuli(), |name| Ok(vec![self.target(name)?]));
        for subject in self.note(origin, subjects).into_iter().flatten() {
            if name.is_none() && !is_called_stimulus(&subject) {
                let message = format!("`{}` is taken for the stimulus, as it follows time alone", subject.title);
                self.warnings.push(origin.blame(Problem::new(message).help("name it here to confirm that")));
            }
            self.make_zero(&subject, origin);
        }
    }

    fn make_zero(&mut self, subject: &Subject, origin: &Origin) {
        for part in subject.parts() {
            let variable = self.variable(part.slot).clone();
            if matches!(variable.role, Role::State | Role::Implicit) {
                let message = format!("`{}` is solved for, so it is no stimulus current", subject.title);
                return self.problems.push(origin.problem(message));
            }
            let value = self.within(&part, 0.0.into(), variable.value);
            let initial = variable.initial.map(|initial| self.within(&part, 0.0.into(), initial));
            let variable = self.variable_mut(part.slot);
            (variable.value, variable.initial) = (value, initial);
        }
    }

    fn own_stimuli(&self) -> Result<Vec<Subject<'a>>, Problem> {
        let each = (0..self.models.count().max(1)).filter_map(|model| self.own_stimulus(model).transpose());
        let found: Vec<_> = each.collect::<Result<_, _>>()?;
        if found.is_empty() {
            return Err(Problem::new("the model has no variable that follows time alone, as a stimulus does")
                .help("if it has a stimulus current, give its name here"));
        }
        Ok(found)
    }

    /// The end of the chain of variables that follow time but no state. Of several, the one with a telling name.
    fn own_stimulus(&self, model: usize) -> Result<Option<Subject<'a>>, Problem> {
        let slot = |subject: &Subject| subject.places[0].slot();
        let mut found: Vec<Subject> = self.names.listed().map(Subject::from).collect();
        found.retain(|it| self.model_of(slot(it)).unwrap_or(0) == model && self.follows_time_alone(slot(it)));
        let reads = |subject| self.reads(slot(subject).0, &self.variable(slot(subject)).value);
        let inner: FxHashSet<Slot> = found.iter().flat_map(reads).collect();
        found.retain(|subject| !inner.contains(&slot(subject)));
        if found.iter().any(is_called_stimulus) {
            found.retain(is_called_stimulus);
        }
        match &found[..] {
            [] | [_] => Ok(found.pop()),
            [first, second, ..] => {
                Err(Problem::new(format!("both `{}` and `{}` may be the stimulus", first.title, second.title))
                    .help("give its name here, or a list of names"))
            }
        }
    }

    fn follows_time_alone(&self, slot: Slot) -> bool {
        let (mut pending, mut seen, mut timed) = (vec![slot], FxHashSet::default(), false);
        while let Some(slot) = pending.pop() {
            let variable = self.variable(slot);
            match variable.role {
                Role::State | Role::Implicit => return false,
                // Time itself may have a name.
                _ if seen.is_empty() && is_clock(&variable.value) => return false,
                Role::Constant => continue,
                Role::Algebraic | Role::Input => variable.value.visit(&mut |part| timed |= *part == Expr::Time),
            }
            pending.extend(self.reads(slot.0, &variable.value).into_iter().filter(|read| seen.insert(*read)));
        }
        timed
    }
}

/// Time, in any unit.
fn is_clock(expr: &Expr) -> bool {
    match expr {
        Expr::Apply(Operator::Multiply | Operator::Divide, operands) => {
            matches!(&operands[..], [time, Expr::Number(_)] if is_clock(time))
        }
        _ => *expr == Expr::Time,
    }
}

fn is_called_stimulus(subject: &Subject) -> bool {
    subject.title.to_lowercase().contains("stim")
}
