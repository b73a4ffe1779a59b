//! The executions that events have waiting, by the rules of [`blastema_model::Event`].

use blastema_compiler::continuous::System;
use blastema_kernel::random::philox_on_host;

use super::Halt;
use super::equations::Equations;
use super::functions::Function;
use crate::Cause;

/// Positions among an event's results.
const TRIGGER: usize = 0;
const DELAY: usize = 1;
const PRIORITY: usize = 2;
const ASSIGNMENTS: usize = 3;

struct Execution {
    event: usize,
    time: f64,
    /// The event's results when it was triggered.
    results: Vec<f64>,
}

pub struct Agenda {
    was_true: Vec<bool>,
    /// In the order of triggering.
    waiting: Vec<Execution>,
    /// What [`Function::Events`] last gave, and where each event's part of that starts.
    results: Vec<f64>,
    starts: Vec<usize>,
    seed: u64,
    cell: u64,
    draws: u64,
}

impl Agenda {
    pub fn new(system: &System, seed: u64, cell: u64) -> Self {
        let mut starts = vec![0];
        system
            .events
            .iter()
            .for_each(|e| starts.push(starts[starts.len() - 1] + ASSIGNMENTS + 2 * e.assignments.len()));
        let was_true = system.events.iter().map(|event| event.initially_true).collect();
        Self {
            was_true,
            waiting: vec![],
            results: vec![0.0; starts[system.events.len()]],
            starts,
            seed,
            cell,
            draws: 0,
        }
    }

    pub fn next_time(&self) -> f64 {
        self.waiting.iter().map(|execution| execution.time).fold(f64::INFINITY, f64::min)
    }

    fn results(&self, event: usize) -> &[f64] {
        &self.results[self.starts[event]..self.starts[event + 1]]
    }

    /// Looks at the triggers, and then makes one execution that is due. Returns whether there was one.
    pub fn execute_next(&mut self, equations: &mut Equations) -> Result<bool, Halt> {
        let (system, now) = (equations.system, equations.time());
        equations.evaluate(Function::Events, &mut self.results)?;
        for (k, event) in system.events.iter().enumerate() {
            let is_true = self.results(k)[TRIGGER] != 0.0;
            match (std::mem::replace(&mut self.was_true[k], is_true), is_true) {
                (false, true) => {
                    let delay = event.delay.map_or(0.0, |_| self.results(k)[DELAY]);
                    if delay < 0.0 || delay.is_nan() {
                        return Err(Cause::BadDelay(k).into());
                    }
                    self.waiting.push(Execution { event: k, time: now + delay, results: self.results(k).to_vec() });
                }
                (true, false) if !event.persistent => self.waiting.retain(|execution| execution.event != k),
                _ => {}
            }
        }
        let Some(next) = self.choose(system, now) else { return Ok(false) };
        let execution = self.waiting.remove(next);
        let (event, present) = (&system.events[execution.event], self.results(execution.event));
        let values = if event.values_from_trigger_time { &execution.results } else { present };
        for (assignment, place) in event.assignments.iter().zip((ASSIGNMENTS..).step_by(2)) {
            equations.values_mut()[assignment.target] = values[place] * present[place + 1];
        }
        Ok(true)
    }

    fn choose(&mut self, system: &System, now: f64) -> Option<usize> {
        let due = || self.waiting.iter().enumerate().filter(|(_, execution)| execution.time <= now);
        let priority = |event: usize| system.events[event].priority.map_or(f64::NAN, |_| self.results(event)[PRIORITY]);
        let highest = due().map(|(_, execution)| priority(execution.event)).fold(f64::NAN, f64::max);
        let tied: Vec<_> = due().filter(|(_, execution)| priority(execution.event) == highest).collect();
        if tied.len() < 2 {
            return tied.first().copied().or(due().next()).map(|(position, _)| position);
        }
        let counter = [self.draws, self.draws >> 32, self.cell, self.cell >> 32].map(|word| word as u32);
        let word = u64::from(philox_on_host(counter, self.seed)[0]);
        let drawn = tied[((word * tied.len() as u64) >> 32) as usize].1.event;
        // The executions of one event keep their order.
        let chosen = tied.iter().find(|(_, execution)| execution.event == drawn).map(|(position, _)| *position);
        self.draws += 1;
        chosen
    }
}
