//! Rows at times that the caller lists, in any order.

use std::sync::Arc;

use blastema_diagnostics::Problem;
use blastema_model::Method;

use crate::job::step_count;
use crate::{Job, Table};

/// A time within this part of a step from one counts as on it.
const ON_STEP: f64 = 1e-6;
/// A time that passes the end of the run by no more than this part counts as the end, as 3 · 0.1 does for 0.3.
const AT_END: f64 = 1e-12;

/// The rows that a run makes. They rise.
#[derive(Clone, Debug)]
pub(crate) enum Listed {
    Times(Arc<[f64]>),
    Steps(Arc<[u64]>),
}

/// How the rows that were asked for follow from those.
pub(crate) struct Sampling {
    times: Vec<f64>,
    /// For each time, a row and how far the time lies towards the next.
    sources: Vec<(usize, f64)>,
}

/// The latest of some times, if all are valid.
pub(crate) fn latest(times: &[f64]) -> Result<f64, Problem> {
    if let Some(position) = times.iter().position(|time| !(0.0..f64::INFINITY).contains(time)) {
        let problem = Problem::new(format!("`times`: entry {position} is {:?}", times[position]));
        return Err(problem.help("a run starts at 0, so each time must be finite and at least 0"));
    }
    times.iter().map(|time| time.abs()).reduce(f64::max).ok_or_else(|| Problem::new("`times`: the list is empty"))
}

/// The last step before a time or on it, and how far the time lies towards the next.
fn place(time: f64, step: f64) -> (u64, f64) {
    let steps = time / step;
    if (steps - steps.round()).abs() <= ON_STEP { (steps.round() as u64, 0.0) } else { (steps as u64, steps.fract()) }
}

impl Job {
    pub(crate) fn listed_steps(&self) -> Option<Arc<[u64]>> {
        if let Some(Listed::Steps(steps)) = &self.listed { Some(steps.clone()) } else { None }
    }

    /// Gives the run rows at these times. Unless it `keeps_length`, it ends with the latest.
    pub(crate) fn list_rows(&mut self, times: Vec<f64>, keeps_length: bool) -> Result<Sampling, Problem> {
        let (end, timing) = (latest(&times)?, &mut self.study.timing);
        let length = match timing.length.filter(|_| keeps_length) {
            Some(length) if end > length * (1.0 + AT_END) => {
                return Err(Problem::new(format!("`times`: {end:?} is after the end of the run, {length:?}")));
            }
            Some(length) => length,
            None => *timing.length.insert(end),
        };
        // This makes 0 of -0.
        let within = || times.iter().map(|time| time.abs().min(length));
        self.steps = step_count(&self.study)?;
        let sources = if self.request.method == Method::Adaptive {
            let mut rows: Vec<f64> = within().collect();
            rows.sort_by(f64::total_cmp);
            rows.dedup();
            let sources = within().map(|time| (rows.partition_point(|&row| row < time), 0.0)).collect();
            self.listed = Some(Listed::Times(rows.into()));
            sources
        } else {
            let places: Vec<_> = within().map(|time| place(time, self.request.step)).collect();
            let mut rows: Vec<u64> =
                places.iter().flat_map(|&(step, part)| [step, step + u64::from(part > 0.0)]).collect();
            rows.sort();
            rows.dedup();
            self.steps = rows.last().map_or(self.steps, |last| self.steps.max(*last));
            let sources = places.iter().map(|(step, part)| (rows.partition_point(|row| row < step), *part)).collect();
            self.listed = Some(Listed::Steps(rows.into()));
            sources
        };
        Ok(Sampling { times, sources })
    }
}

impl Sampling {
    /// How many rows it needs room for, beside those of the run.
    pub fn added_rows(&self) -> u64 {
        let is_as_run = self.sources.iter().enumerate().all(|(position, source)| *source == (position, 0.0));
        if is_as_run { 0 } else { self.times.len() as u64 }
    }

    pub fn apply_to(self, rows: Table) -> Table {
        if self.added_rows() == 0 || rows.values.is_empty() {
            return Table { times: self.times, ..rows };
        }
        let width = rows.values.len() / rows.times.len();
        let mut values = Vec::with_capacity(width * self.times.len());
        for (row, part) in self.sources {
            let (before, rest) = rows.values[row * width..].split_at(width);
            // An infinity that stays one is not made a NaN.
            let between = |(a, b): (&f64, &f64)| if a == b { *a } else { a + part * (b - a) };
            if part == 0.0 {
                values.extend_from_slice(before)
            } else {
                values.extend(before.iter().zip(rest).map(between))
            }
        }
        Table { times: self.times, values }
    }
}
