//! One cell's equations, as the solver calls them.

use blastema_compiler::continuous::System;
use blastema_device::Result;

use super::functions::{Function, Layout};
use super::history::History;
use super::machine::Machine;

pub struct Equations<'a> {
    pub system: &'a System,
    pub machine: &'a mut Machine,
    pub history: History,
    /// The epoch that each query is held to.
    pub epochs: Vec<usize>,
    /// States that the model has made NaN or infinite. The solver sees them as a constant 0.
    pub lost: Vec<(usize, f64)>,
    layout: Layout,
    query_times: Vec<f64>,
}

impl<'a> Equations<'a> {
    pub fn new(system: &'a System, layout: Layout, machine: &'a mut Machine, cell: u64) -> Result<Self> {
        machine.inputs.fill(0.0);
        let data = system.data.iter().map(|column| column[cell as usize]);
        machine.inputs.splice(layout.cell.., std::iter::once(cell as f64).chain(data));
        machine.publish()?;
        let (history, queries) = (History::new(system), system.queries.len());
        Ok(Self {
            system,
            machine,
            history,
            epochs: vec![0; queries],
            lost: vec![],
            layout,
            query_times: vec![0.0; queries],
        })
    }

    /// Computes the invariants and the values at time 0. Returns whether any has changed.
    pub fn start(&mut self, guess_unknowns: bool) -> Result<bool> {
        let (system, layout, before) = (self.system, self.layout, self.machine.inputs.clone());
        let mut results = vec![0.0; system.values.len() + system.invariants.len()];
        self.machine.call(Function::Start, &mut results)?;
        let (values, invariants) = results.split_at_mut(system.values.len());
        if !guess_unknowns {
            let implicit = system.states..system.unknowns();
            values[implicit.clone()].copy_from_slice(&self.values()[implicit]);
        }
        self.values_mut().copy_from_slice(values);
        self.machine.inputs[layout.invariants..layout.cell].copy_from_slice(invariants);
        self.machine.publish()?;
        let differs = |(old, new): (&f64, &f64)| (old - new).abs() > 1e-13 * new.abs() || old.is_nan() != new.is_nan();
        Ok(before.iter().zip(&self.machine.inputs).any(differs))
    }

    pub fn time(&self) -> f64 {
        self.machine.inputs[Layout::TIME]
    }

    pub fn values(&self) -> &[f64] {
        &self.machine.inputs[Layout::VALUES..self.layout.answers]
    }

    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.machine.inputs[Layout::VALUES..self.layout.answers]
    }

    pub fn scales(&self) -> impl Iterator<Item = f64> {
        self.system.scales.iter().map(|k| self.machine.inputs[self.layout.invariants + k])
    }

    pub fn modes(&mut self) -> &mut [f64] {
        &mut self.machine.inputs[self.layout.modes..self.layout.invariants]
    }

    /// Sets the point at which functions are evaluated. `fill` writes the unknowns.
    pub fn move_to(&mut self, time: f64, fill: impl FnOnce(&mut [f64])) {
        self.machine.inputs[Layout::TIME] = time;
        let unknowns = &mut self.machine.inputs[Layout::VALUES..][..self.system.unknowns()];
        fill(unknowns);
        self.lost.iter().for_each(|&(state, value)| unknowns[state] = value);
    }

    pub fn evaluate(&mut self, function: Function, results: &mut [f64]) -> Result<()> {
        self.answer_queries()?;
        self.machine.call(function, results)
    }

    /// A held branch may have no value beyond its switch, as `sqrt(x)` has none once `x > 0` fails. The switches then
    /// follow their operands, so that a step can cross over and the crossing be found.
    pub fn rates(&mut self, rates: &mut [f64]) -> Result<()> {
        self.evaluate(Function::Rates, rates)?;
        self.lost.iter().for_each(|&(state, _)| rates[state] = 0.0);
        if !self.system.switches.is_empty() && !rates.iter().fold(true, |all, rate| all & rate.is_finite()) {
            self.machine.inputs[Layout::RELEASED] = 1.0;
            self.evaluate(Function::Rates, rates)?;
            self.machine.inputs[Layout::RELEASED] = 0.0;
            self.lost.iter().for_each(|&(state, _)| rates[state] = 0.0);
        }
        Ok(())
    }

    /// A slope that is not finite, such as that of `sqrt` at 0, counts as 0. Newton's method can do without it.
    pub fn jacobian(&mut self, entries: &mut [f64]) -> Result<()> {
        self.evaluate(Function::Jacobian, entries)?;
        for (entry, partial) in entries.iter_mut().zip(&self.system.jacobian) {
            if !entry.is_finite() || self.lost.iter().any(|&(state, _)| state == partial.row) {
                *entry = 0.0;
            }
        }
        Ok(())
    }

    /// A query's time may depend on earlier answers, so this goes round until the times stand still.
    fn answer_queries(&mut self) -> Result<()> {
        let (now, mut asked) = (self.time(), Vec::new());
        for _ in 0..self.query_times.len() {
            self.machine.call(Function::QueryTimes, &mut self.query_times)?;
            if asked == self.query_times {
                break;
            }
            for (k, query) in self.system.queries.iter().enumerate() {
                let present = self.values()[query.value];
                self.machine.inputs[self.layout.answers + k] =
                    self.history.value(query.value, self.query_times[k], self.epochs[k], now, present);
            }
            asked.clone_from(&self.query_times);
        }
        Ok(())
    }

    /// The epochs that the last evaluation's queries fall in.
    pub fn true_epochs(&self) -> impl Iterator<Item = usize> {
        self.query_times.iter().map(|&time| self.history.epoch_at(time))
    }

    /// A value that the last evaluation wanted from the future.
    pub fn foreseen(&self) -> Option<usize> {
        let latest = self.time() * (1.0 + 1e-9);
        self.query_times.iter().position(|&time| time > latest).map(|query| self.system.queries[query].value)
    }
}
