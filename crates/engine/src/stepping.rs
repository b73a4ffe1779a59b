//! The main loop: batches of steps, with recorded rows collected on the device and delivered between batches.
//!
//! Ranks meet after each batch. The leader gets the rows and failures, and decides for all what comes next.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blastema_compiler::Window;
use blastema_device::Queue;
use blastema_model::NonFinite;

use crate::clock::Position;
use crate::results::Found;
use crate::{Failure, RunError, Simulation};

/// Batches soon grow to take about this long, and later in a run the longer time: the device idles for a moment
/// after each, and for milliseconds if it is remote. Their size changes no result.
const BATCH_TIME: Duration = Duration::from_millis(50);
const LONGEST_BATCH_TIME: Duration = Duration::from_millis(250);

/// A looping kernel that meets a rare case runs its steps again, slowly, so it should not take too many at once.
const MOST_STEPS_PER_LAUNCH: u64 = 1024;

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The step count at which to stop.
    pub steps: u64,
    /// Rows are recorded after this many steps and then after every `row_every`; not at all without that.
    pub first_row: u64,
    pub row_every: Option<u64>,
    /// Rising steps that get a row, in the place of those.
    pub listed_rows: Option<Arc<[u64]>>,
    /// Whether to carry on when instances fail, which makes sense only if they are independent.
    pub survive_failures: bool,
}

/// Of several ranks, only the leader's is called, except for [`Self::queued`].
pub trait Observer {
    /// Receives the plan's probes at one time.
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()>;

    /// Called several times a second, and at the end, once all rows up to `step` are delivered.
    fn progress(&mut self, step: u64) -> io::Result<()>;

    /// Asked between batches. If so, the run returns early, at a step from which it can be continued.
    fn wants_pause(&mut self) -> bool {
        false
    }

    /// Called on every rank when a batch is queued and before it is awaited, so that a copy can overlap it.
    fn queued(&mut self, _simulation: &mut Simulation) -> Result<(), RunError> {
        Ok(())
    }
}

impl Schedule {
    /// The first row that is due at or after a step.
    pub fn next_row(&self, step: u64) -> Option<u64> {
        if let Some(listed) = &self.listed_rows {
            return listed.get(listed.partition_point(|&row| row < step)).copied();
        }
        let every = self.row_every?.max(1);
        self.first_row.checked_add(step.saturating_sub(self.first_row).div_ceil(every).checked_mul(every)?)
    }
}

impl Simulation<'_> {
    /// Runs from the present step until the device has finished the last. A row that is due at the present step
    /// is recorded only at step 0, since an earlier call has delivered any other.
    pub fn run(&mut self, schedule: &Schedule, observer: &mut dyn Observer) -> Result<(), RunError> {
        let plan = self.plan;
        let capacity = (plan.buffer(plan.outputs).spec.length / plan.row_length.max(1)) as usize;
        // Enough to be worth a launch, and little enough to take no time worth noticing on any device.
        let batch = ((2e9 / plan.operations_per_step()) as u64).clamp(4, 256);
        let least =
            |all: Vec<(usize, u64)>| all.into_iter().fold((capacity, batch), |a, b| (a.0.min(b.0), a.1.min(b.1)));
        let (capacity, mut batch) = self.ranks().combine((capacity, batch), least)?;
        let own_columns = (0..).zip(&plan.probes).filter_map(|(column, (_, offset))| offset.map(|_| column));
        let columns: Vec<Vec<usize>> = self.ranks().gather(own_columns.collect())?;
        let mut waiting = Vec::new();
        if self.step() == 0 && schedule.next_row(0) == Some(0) {
            self.record(&mut waiting)?;
        }
        let (started, mut reported) = (Instant::now(), Instant::now());
        loop {
            let (began, first) = (Instant::now(), self.step());
            let end = schedule.steps.min(first.saturating_add(batch));
            while self.step() < end && waiting.len() < capacity {
                let row = schedule.next_row(self.step() + 1);
                let most = if self.loops() { MOST_STEPS_PER_LAUNCH } else { 1 };
                self.advance((end.min(row.unwrap_or(end)) - self.step()).min(most))?;
                if row == Some(self.step()) {
                    self.record(&mut waiting)?;
                }
            }
            observer.queued(self)?;
            self.deliver(std::mem::take(&mut waiting), &columns, schedule, observer)?;

            let leads = self.ranks().leads();
            let done = self.step() >= schedule.steps || leads && observer.wants_pause();
            if leads && (done || reported.elapsed() >= BATCH_TIME / 2) {
                observer.progress(self.step())?;
                reported = Instant::now();
            }
            let aim = (started.elapsed() / 8).clamp(BATCH_TIME, LONGEST_BATCH_TIME);
            let growth = (aim.as_secs_f64() / began.elapsed().as_secs_f64()).min(16.0);
            let least = if self.loops() { 16 } else { 1 };
            let next = (((self.step() - first) as f64 * growth) as u64).max(least);
            match self.ranks().broadcast(|| (!done).then_some(next))? {
                Some(next) => batch = next,
                None => return Ok(self.device.finish()?),
            }
        }
    }

    /// Queues the present row, behind those that are waiting.
    fn record(&mut self, waiting: &mut Vec<Position>) -> Result<(), RunError> {
        let mut offset = waiting.len() as u64 * self.plan.row_length;
        self.perform(&self.plan.publish, 0)?;
        for readout in self.plan.readouts.iter().filter(|readout| readout.call.items > 0) {
            let items = readout.call.items;
            self.launch(Queue::MAIN, &readout.call, items, 0, Window { first: None, offset, stride: items })?;
            offset += items * readout.variables.len() as u64;
        }
        waiting.push(self.position);
        Ok(())
    }

    /// Waits for the device and hands over the rows from before any failure. `columns` are each rank's.
    /// Only the leader reports a failure; the others find that it has stopped.
    fn deliver(
        &mut self,
        rows: Vec<Position>,
        columns: &[Vec<usize>],
        schedule: &Schedule,
        observer: &mut dyn Observer,
    ) -> Result<(), RunError> {
        let plan = self.plan;
        let failed = self.own_failure_count()? > 0 && !schedule.survive_failures;
        let own_failure = if failed { self.own_first_failure()? } else { None };
        let count = rows.len() as u64 * plan.row_length;
        let written: Vec<f64> = if count > 0 { self.read(plan.outputs.at(0), 0, count)? } else { vec![] };
        let offsets = || plan.probes.iter().filter_map(|&(_, offset)| offset);
        let positions = (0..rows.len() as u64).flat_map(|row| offsets().map(move |at| row * plan.row_length + at));
        let own_values: Vec<f64> = positions.map(|position| written[position as usize]).collect();
        let parts = self.ranks().gather((own_failure, own_values))?;
        if !self.ranks().leads() {
            return Ok(());
        }

        let first: Option<Found> = parts.iter().filter_map(|&(failure, _)| failure).min();
        let mut failure = self.describe(first.into_iter().collect()).pop();
        let strict = plan.non_finite == NonFinite::Fails && !schedule.survive_failures;
        let mut row = vec![0.0; plan.probes.len()];
        for (number, position) in rows.into_iter().enumerate() {
            if failure.is_some_and(|failure| failure.step <= position.step) {
                break;
            }
            for (columns, (_, values)) in columns.iter().zip(&parts) {
                columns.iter().zip(&values[number * columns.len()..]).for_each(|(&column, &value)| row[column] = value);
            }
            if let Some(column) = row.iter().position(|value| strict && !value.is_finite()) {
                let probe = plan.probes[column].0;
                failure = Some(Failure { probe, step: position.step, time: position.time(), delayed: false });
                break;
            }
            observer.row(position.time(), &row)?;
        }
        failure.map_or(Ok(()), |failure| Err(RunError::NonFinite(failure)))
    }
}
