//! The method, the step, the length and the steps that get a row.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Arithmetic, Method, Model, Precision, Unit};

use crate::adaptive::{AdaptiveTiming, needs_adaptive};
use crate::{Amount, Given, Interval, Options, Origin};

pub(crate) const AVAILABLE_METHODS: &str =
    "choose adaptive, euler, rk4, rush-larsen or euler-maruyama, with --method or with `method` under [time]";

/// In the model's unit of time.
#[derive(Clone, Debug)]
pub struct Timing {
    pub method: Method,
    pub arithmetic: Arithmetic,
    /// Absent only in a study that is not to be run, and so is the length.
    pub step: Option<f64>,
    pub length: Option<f64>,
    pub first_row: u64,
    pub row_every: u64,
    pub adaptive: AdaptiveTiming,
    pub(crate) step_origin: Option<Origin>,
}

impl Given<Amount> {
    pub(crate) fn not_negative(&self, unit: &Unit) -> Result<f64, Problem> {
        match self.value.in_unit(unit).map_err(|problem| self.origin.blame(problem))? {
            ..0.0 => Err(self.origin.problem("it cannot be negative")),
            value => Ok(value),
        }
    }

    pub(crate) fn positive(&self, unit: &Unit) -> Result<f64, Problem> {
        match self.not_negative(unit)? {
            0.0 => Err(self.origin.problem("it must be greater than 0")),
            value => Ok(value),
        }
    }
}

impl Timing {
    /// Unless it is `to_run`, what is left open stays so, and Euler stands in for a method that nothing states.
    pub(crate) fn of(model: &Model, options: &Options, coupled: bool, to_run: bool, problems: &mut Problems) -> Self {
        let (unit, own) = (&model.time_unit, &model.settings);
        let step = options.step.as_ref().map_or(own.step, |step| problems.note(step.positive(unit)));
        let length = options.length.as_ref().map_or(own.length, |length| problems.note(length.not_negative(unit)));
        let default = match (to_run, coupled) {
            (true, true) => Method::RushLarsen,
            (false, _) if !needs_adaptive(model) => Method::Euler,
            _ => Method::Adaptive,
        };
        let stated = options.method.as_ref().map(|given| given.value).or(own.method);
        let method = stated.unwrap_or(default);
        let is_adaptive = method == Method::Adaptive;
        for (key, given, own) in [("step", &options.step, own.step), ("length", &options.length, own.length)] {
            if to_run && given.is_none() && own.is_none() && !(is_adaptive && key == "step") {
                let unit = if unit.name.is_empty() { "the model's unit of time" } else { &unit.name };
                let help = format!("give --{key}, or `{key}` under [time]; a bare number is in {unit}");
                problems.push(Problem::new(format!("the run needs a {key}, and the model has none")).help(help));
            }
        }

        let row_every = match &options.record.interval {
            _ if is_adaptive => None,
            // A run would be adaptive, with rows at any times.
            Some(Interval::Time(every)) if stated.is_none() && !coupled => {
                problems.note(every.positive(unit)).and_then(|_| whole_steps(every, unit, step).ok())
            }
            Some(Interval::Time(every)) => problems.note(whole_steps(every, unit, step)),
            Some(Interval::Steps(steps)) => Some(steps.get()),
            None => None,
        };
        let first_row = options.record.from.as_ref().and_then(|given| {
            let from = problems.note(given.not_negative(unit))?;
            if let Some(length) = length.filter(|length| from > *length) {
                problems.push(given.origin.problem(format!("{from:?} is after the end of the run, {length:?}")));
            }
            Some((from / step? * (1.0 - ROUNDING)).ceil() as u64)
        });
        Self {
            method,
            arithmetic: arithmetic(options, is_adaptive, problems),
            adaptive: AdaptiveTiming::of(options, unit, [step, length], is_adaptive, problems),
            step,
            length,
            first_row: first_row.unwrap_or(0),
            row_every: row_every.unwrap_or(1),
            step_origin: options.step.as_ref().map(|step| step.origin.clone()),
        }
    }
}

fn arithmetic(options: &Options, is_adaptive: bool, problems: &mut Problems) -> Arithmetic {
    let tables = options.tables.as_ref().filter(|given| given.value).map(|given| &given.origin);
    let single = options.precision.as_ref().filter(|given| given.value != Precision::Double);
    for origin in tables.into_iter().chain(single.map(|given| &given.origin)).filter(|_| is_adaptive) {
        let problem = origin.problem("it needs fixed steps: an adaptive solver would chase its errors");
        problems.push(problem.help("add --method rush-larsen, or another fixed-step method, and --step"));
    }
    Arithmetic { tables: tables.is_some(), precision: single.map(|given| given.value).unwrap_or_default() }
}

/// The relative error that is forgiven in a ratio of times.
pub(crate) const ROUNDING: f64 = 1e-12;

fn whole_steps(given: &Given<Amount>, unit: &Unit, step: Option<f64>) -> Result<u64, Problem> {
    let every = given.positive(unit)?;
    let Some(step) = step else { return Ok(1) };
    let steps = every / step;
    if steps >= 0.5 && (steps - steps.round()).abs() <= steps * ROUNDING {
        return Ok(steps.round() as u64);
    }
    // Fourteen digits hide the rounding of the product and stay within what is forgiven.
    let time = |steps: f64| format!("{:.13e}", steps * step).parse().unwrap_or(steps * step);
    let below = steps.floor().max(1.0);
    let problem = given.origin.problem(format!("{every:?} is not a whole number of steps of {step:?}"));
    Err(problem.help(format!("{:?} or {:?} would work", time(below), time(below + 1.0))))
}
