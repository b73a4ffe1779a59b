//! What the user is told of an adaptive run.

use std::time::Instant;

use blastema_adaptive::{Cause, Failure, Outcome};
use blastema_diagnostics::Problem;
use blastema_experiment::Study;
use blastema_model::Probe;
use rustc_hash::FxHashSet;

use super::{Adaptive, Ran, Solver};
use crate::finals::Tally;
use crate::run::summarise_failures;
use crate::{CellValues, Cluster, Error, Event, Job, Listener, Spread, Summary};

/// Names the solver and counts what the compiler found.
impl std::fmt::Display for Adaptive {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let system = &self.system;
        let solver = match &self.solver {
            Solver::Single(_, None) => "on the host".to_owned(),
            Solver::Single(_, Some(reason)) => format!("on the host, cell by cell, because of {reason}"),
            Solver::Batch(_) => "in one kernel".to_owned(),
        };
        let facts = [
            ("states", system.states),
            ("implicit unknowns", system.unknowns() - system.states),
            ("entries in the Jacobian", system.jacobian.len()),
            ("switches", system.switches.len()),
            ("events", system.events.len()),
            ("delayed values", system.queries.len()),
        ];
        let facts: String = facts.iter().map(|(what, count)| format!("{what}: {count}\n")).collect();
        write!(f, "solved {solver}\n{facts}")
    }
}

impl Adaptive {
    pub(super) fn summarise(
        &self,
        job: &Job,
        cluster: &Cluster,
        began: Instant,
        Ran { outcome, device, stepping, faults, resumed_from }: Ran,
        listener: &mut dyn Listener,
    ) -> Result<Summary, Error> {
        let (study, stepping_s) = (&job.study, (stepping.end - stepping.start).as_secs_f64());
        for warning in warnings(study, &outcome) {
            listener.event(Event::Warning(&warning)).map_err(Error::Listener)?;
        }
        let failures = outcome.failures.iter().map(|failure| (failure.cell, || self.describe(study, failure)));
        let failed = summarise_failures(study.cells, failures, listener)?;
        Ok(Summary {
            format: Summary::FORMAT,
            device: device.to_string(),
            ranks: cluster.ranks.size() as u32,
            method: study.timing.method.name(),
            step: study.timing.length.unwrap_or(0.0) * study.cells as f64 / outcome.steps as f64,
            steps: outcome.steps,
            setup_s: job.loading_seconds + (stepping.start - began).as_secs_f64(),
            stepping_s,
            digest: outcome.digest.to_string(),
            faults,
            resumed_from,
            cells: study.cells,
            failed_cells: failed.len() as u64,
            states: study.model.state_count(),
            finals: self.finals(study, &outcome, &failed),
            exchange: None,
            timelines: vec![],
            cell_values: CellValues::of_cells(study, &failed, |probe| outcome.result(self.results[&probe])),
        })
    }

    fn finals(&self, study: &Study, outcome: &Outcome, failed: &FxHashSet<u64>) -> Vec<(String, Spread)> {
        let mut names = FxHashSet::default();
        let spread = |probes: &[Probe]| {
            let mut tally = Tally::EMPTY;
            for probe in probes {
                let values = outcome.result(self.results[probe]);
                (0..study.cells)
                    .zip(values)
                    .filter(|(cell, _)| !failed.contains(cell))
                    .for_each(|(_, x)| tally.add(*x));
            }
            tally.spread()
        };
        let distinct = study.recorded.iter().filter(|recorded| names.insert(&recorded.name));
        distinct.map(|recorded| (recorded.name.clone(), spread(&recorded.probes))).collect()
    }

    fn describe(&self, study: &Study, failure: &Failure) -> Problem {
        let title = |value: usize| study.title_of(self.system.values[value].probe);
        let (what, help) = match failure.cause {
            Cause::NotFinite(value) => {
                (format!("`{}` or its rate is not finite", title(value)), "check the initial values and the constants")
            }
            Cause::StepTooSmall(value) => (
                format!("`{}` changes too abruptly for any step", title(value)),
                "the solution may grow without bound there; if not, try a larger --atol or --rtol",
            ),
            Cause::Unsolved(value) => (
                format!("the implicit equations cannot be solved for `{}`", title(value)),
                "they must have a solution, and determine their unknowns from the states (index 1)",
            ),
            Cause::Endless => (
                "events or switches follow each other without end".to_owned(),
                "look for events that trigger each other, or that come ever closer together",
            ),
            Cause::BadDelay(event) => (
                format!("the delay of the event `{}` is negative or undefined", self.system.events[event].name),
                "a delay is at least 0",
            ),
            Cause::NegativeLag(value) => (format!("`{}` has a negative delay", title(value)), "a delay is at least 0"),
            Cause::Retriggered => (
                "an event is triggered again while it waits for its turn".to_owned(),
                "give any event a priority, which makes the run keep a queue for each cell",
            ),
        };
        let location = match failure.cause {
            Cause::NotFinite(value) | Cause::StepTooSmall(value) | Cause::Unsolved(value) => {
                let probe = self.system.values[value].probe;
                study.model.class(probe.class).variable(probe.variable).location.clone()
            }
            _ => None,
        };
        let cell = if study.cells > 1 { format!(" in cell {}", failure.cell) } else { String::new() };
        let time = format!("{:?} {}", failure.time, study.model.time_unit.name);
        Problem::new(format!("{what}{cell} at time {}", time.trim_end())).help(help).at(location)
    }
}

fn warnings(study: &Study, outcome: &Outcome) -> impl Iterator<Item = Problem> {
    let chatter = "a condition on the states keeps turning itself back; it was held for up to 1e-5 of the run's \
                   length at a time, which limits the accuracy";
    let given_up = |&measure: &usize| {
        let title = &study.measures[measure].title;
        Problem::new(format!("`{title}` is left empty in some cells, where its variable is too rough to follow"))
            .help("if that is rounding noise, give a larger --atol")
    };
    outcome.chattered.then(|| Problem::new(chatter)).into_iter().chain(outcome.given_up.iter().map(given_up))
}
