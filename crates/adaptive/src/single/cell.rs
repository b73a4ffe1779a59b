//! One cell from time 0 to the end.

use std::iter::Peekable;

use blastema_model::NonFinite;

use super::equations::Equations;
use super::events::Agenda;
use super::formulas::{Stepper, Tolerance};
use super::functions::Function;
use super::implicit::Implicit;
use super::meter::Meter;
use super::watch::Watch;
use super::{Halt, Single};
use crate::control::*;
use crate::{Cause, Error, Settings};

/// Initial values that read implicit unknowns, and those unknowns, are computed in turn at most this often.
const MOST_STARTS: usize = 200;

const STEPS_PER_REPORT: u64 = 64;

/// What a cell tells of while it runs.
pub trait Sink {
    fn row(&mut self, time: f64, outputs: &[f64]) -> Result<(), Error>;

    /// Takes the part of this cell's run that is done, and returns that of all the work on this thread.
    fn progress(&mut self, fraction: f64) -> Result<f64, Error>;
}

pub struct Cell<'a> {
    pub equations: Equations<'a>,
    pub watch: Watch,
    pub steps: u64,
    /// How far the run has come.
    pub time: f64,
    pub outputs: Vec<f64>,
    /// Present from time 0 on, if there are signals.
    pub meter: Option<Meter>,
    solver: &'a Single,
    settings: &'a Settings,
    stepper: Stepper<'a>,
    implicit: Implicit,
    agenda: Agenda,
    /// The time when the run was last seen to advance.
    milestone: f64,
}

impl<'a> Cell<'a> {
    pub fn new(solver: &'a Single, equations: Equations<'a>, settings: &'a Settings, index: u64) -> Self {
        let system = equations.system;
        let tolerance = Tolerance { relative: settings.relative_tolerance, absolute: vec![] };
        Self {
            watch: Watch::new(system.switches.len(), settings.length),
            steps: 0,
            time: 0.0,
            outputs: vec![f64::NAN; system.outputs.len()],
            meter: None,
            solver,
            settings,
            stepper: Stepper::new(&equations, solver.elimination.as_ref(), tolerance),
            implicit: Implicit::new(&equations),
            agenda: Agenda::new(system, settings.seed, index),
            milestone: 0.0,
            equations,
        }
    }

    /// Leaves the final outputs in `outputs`.
    pub fn run(&mut self, rows: impl Iterator<Item = f64>, sink: &mut dyn Sink) -> Result<(), Halt> {
        let (mut rows, length) = (rows.peekable(), self.settings.length);
        self.start()?;
        if !self.solver.gauges.is_empty() {
            self.meter = Some(Meter::start(&self.solver.gauges, &mut self.equations, length)?);
        }
        let mut passed = Vec::new();
        loop {
            self.stop(&passed)?;
            if rows.next_if_eq(&self.time).is_some() {
                self.observe()?;
                sink.row(self.time, &self.outputs)?;
            }
            if self.time >= length {
                return self.observe();
            }
            self.set_aside_lost_states()?;
            self.stepper.restart(&mut self.equations, FIRST_STEP * length)?;
            self.watch.restart(self.time);
            self.flow(self.agenda.next_time().min(length), &mut rows, sink)?;
            self.stepper.place(&mut self.equations, self.time);
            passed = self.watch.cross(&mut self.equations)?;
        }
    }

    fn start(&mut self) -> Result<(), Halt> {
        let system = self.equations.system;
        self.equations.start(true)?;
        // The first pass has computed the other values from unknowns that were still 0.
        self.equations.start(false)?;
        let [fixed, per_scale] = self.settings.absolute_terms();
        self.stepper.tolerance.absolute = self.equations.scales().map(|scale| fixed + per_scale * scale).collect();
        for _ in 0..MOST_STARTS {
            self.settle(&[])?;
            if system.unknowns() == system.states || !self.equations.start(false)? {
                let values = self.equations.values().to_vec();
                self.equations.history.stop(0.0, &values, |_| false);
                return Ok(());
            }
        }
        Err(Cause::Unsolved(system.states).into())
    }

    /// Makes the modes and the implicit unknowns agree with each other.
    fn settle(&mut self, pinned: &[usize]) -> Result<(), Halt> {
        let system = self.equations.system;
        self.watch.settle(&mut self.equations, pinned)?;
        if system.unknowns() == system.states {
            return Ok(());
        }
        for _ in 0..2 * system.switches.len() + 2 {
            self.implicit.solve(&mut self.equations, &self.stepper.tolerance)?;
            if !self.watch.settle(&mut self.equations, pinned)? {
                return Ok(());
            }
        }
        Err(Cause::Endless.into())
    }

    /// Does all that happens at the present instant. The `passed` modes stay true for a first round of events.
    fn stop(&mut self, mut passed: &[usize]) -> Result<(), Halt> {
        let (before, system) = (self.equations.values().to_vec(), self.equations.system);
        for _ in 0..MOST_ROUNDS {
            self.settle(passed)?;
            let executed = self.agenda.execute_next(&mut self.equations)?;
            if executed || !std::mem::take(&mut passed).is_empty() {
                continue;
            }
            let (after, tolerance) = (self.equations.values().to_vec(), &self.stepper.tolerance);
            self.equations.history.stop(self.time, &after, |k| {
                let is_implicit = (system.states..system.unknowns()).contains(&k);
                let noise = if is_implicit { 100.0 * tolerance.at(k, after[k]) } else { 0.0 };
                before[k].to_bits() != after[k].to_bits() && (before[k] - after[k]).abs().total_cmp(&noise).is_gt()
            });
            if !system.queries.is_empty() {
                self.watch.settle(&mut self.equations, &[])?;
            }
            let fails = system.non_finite != NonFinite::Output;
            return match after[..system.states].iter().position(|value| fails && !value.is_finite()) {
                Some(state) => Err(Cause::NotFinite(state).into()),
                None => Ok(()),
            };
        }
        Err(Cause::Endless.into())
    }

    /// A state that is not finite stays so, and one whose rate is not finite becomes so at once.
    fn set_aside_lost_states(&mut self) -> Result<(), Halt> {
        let system = self.equations.system;
        if system.non_finite != NonFinite::Output {
            return Ok(());
        }
        let mut rates = vec![0.0; system.unknowns()];
        self.equations.lost.clear();
        loop {
            self.equations.evaluate(Function::Rates, &mut rates)?;
            let (values, known) = (&self.equations.values()[..system.states], &self.equations.lost);
            // An infinite state keeps its value: its own rate, such as −∞ for a decay, would only make it NaN.
            let next =
                values.iter().zip(&rates).map(|(&value, rate)| if value.is_finite() { value + rate } else { value });
            let lost: Vec<_> = next.enumerate().filter(|(_, next)| !next.is_finite()).collect();
            if lost.len() == known.len() {
                return Ok(());
            }
            self.equations.lost = lost;
            self.equations.move_to(self.time, |_| ());
        }
    }

    /// Steps until `limit` or the first change of a switch, with the rows before that time.
    fn flow(
        &mut self,
        limit: f64,
        rows: &mut Peekable<impl Iterator<Item = f64>>,
        sink: &mut dyn Sink,
    ) -> Result<(), Halt> {
        loop {
            self.stepper.advance(&mut self.equations, limit)?;
            self.stepper.remember(&mut self.equations, self.time);
            let change = self.watch.first_change(&mut self.equations, &self.stepper)?;
            self.time = change.unwrap_or(self.stepper.time);
            while let Some(time) = rows.next_if(|&time| time < self.time) {
                self.stepper.place(&mut self.equations, time);
                self.observe()?;
                sink.row(time, &self.outputs)?;
            }
            if let Some(meter) = &mut self.meter {
                meter.follow(&mut self.equations, &self.stepper, self.time, self.steps)?;
            }
            self.count_step(change.is_some(), sink)?;
            if change.is_some() || self.time == limit {
                return Ok(());
            }
        }
    }

    fn count_step(&mut self, was_cut: bool, sink: &mut dyn Sink) -> Result<(), Halt> {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_REPORT) {
            let done = sink.progress(self.time / self.settings.length)?;
            self.equations.machine.consider_compiling(done)?;
        }
        if self.steps.is_multiple_of(STALLED_STEPS) {
            if self.time - self.milestone < STALLED_ADVANCE * self.settings.length {
                return Err(if was_cut { Cause::Endless } else { self.stepper.stalled() }.into());
            }
            self.milestone = self.time;
        }
        Ok(())
    }

    fn observe(&mut self) -> Result<(), Halt> {
        self.equations.evaluate(Function::Outputs, &mut self.outputs)?;
        self.equations.foreseen().map_or(Ok(()), |value| Err(Cause::NegativeLag(value).into()))
    }
}
