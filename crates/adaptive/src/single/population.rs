//! A population on the host: cell by cell, on all threads of all ranks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use blastema_cluster::Communicator;
use blastema_compiler::continuous::System;
use blastema_device::{DeviceError, DeviceInfo};
use serde::{Deserialize, Serialize};

use super::cell::Sink;
use super::machine::Machine;
use super::{Backend, Single};
use crate::outcome::room_for;
use crate::{Error, Observer, Outcome, Settings};

/// How long the caller is left without news while no cell ends.
const SILENCE: Duration = Duration::from_millis(100);

/// All that is needed of a cell that has been solved.
#[derive(Serialize, Deserialize)]
pub struct Solved {
    outcome: Outcome,
    /// Row by row, its own columns.
    rows: Vec<f64>,
}

/// For each recorded cell, its places in a row and the outputs that go there.
type Columns = BTreeMap<u64, Vec<(usize, usize)>>;

/// Solves cells. All ranks make the same calls.
pub struct Crew<'a> {
    solver: &'a Single,
    system: &'a System,
    settings: &'a Settings,
    columns: Columns,
    /// One for each thread.
    machines: Vec<Machine>,
}

/// Collects solved cells, in any order. A row needs every cell, so the rows wait in memory until the end.
pub struct Collection<'a> {
    settings: &'a Settings,
    columns: Columns,
    table: Vec<f64>,
    outcome: Outcome,
}

fn columns(settings: &Settings) -> Columns {
    let mut columns = Columns::new();
    for (place, &(cell, output)) in settings.columns.iter().enumerate() {
        columns.entry(cell).or_default().push((place, output));
    }
    columns
}

impl<'a> Crew<'a> {
    /// `system` is the one that the solver was made for.
    pub fn new(
        solver: &'a Single,
        system: &'a System,
        settings: &'a Settings,
        backend: Backend,
        threads: usize,
    ) -> Result<Self, DeviceError> {
        let machines =
            (0..(threads as u64).clamp(1, settings.cells)).map(|_| solver.idle.take(&solver.functions, backend));
        Ok(Self { solver, system, settings, columns: columns(settings), machines: machines.collect::<Result<_, _>>()? })
    }

    /// What computes the rates at present.
    pub fn device(&self) -> DeviceInfo {
        self.machines[0].device()
    }

    /// Only the leader receives the cells, and `None` now and then while it waits. An error from `receive` abandons
    /// the others.
    pub fn solve<E: From<Error>>(
        &mut self,
        cells: Range<u64>,
        ranks: &Communicator,
        mut receive: impl FnMut(Option<Solved>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (first, turn) = (cells.start + ranks.rank() as u64, ranks.size() as u64);
        let (next, abandoned, mut for_leader) = (AtomicU64::new(first), AtomicBool::new(false), Vec::new());
        let Self { solver, system, settings, columns, machines } = self;
        let work = |machine: &mut Machine, sender: mpsc::Sender<Solved>| -> Result<(), Error> {
            for cell in std::iter::repeat_with(|| next.fetch_add(turn, Relaxed)).take_while(|&cell| cell < cells.end) {
                let (columns, done) = (columns.get(&cell), cell as f64 / settings.cells as f64);
                let rows = settings.rows.as_ref().filter(|_| columns.is_some());
                let mut sink =
                    Kept { columns: columns.map_or(&[], Vec::as_slice), rows: vec![], done, abandoned: &abandoned };
                let outcome = solver.solve(system, settings, machine, cell, rows, &mut sink)?;
                machine.consider_compiling(done)?;
                if sender.send(Solved { outcome, rows: sink.rows }).is_err() {
                    break;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| -> Result<(), E> {
            let (sender, solved) = mpsc::channel();
            let senders = std::iter::repeat_n(sender, machines.len());
            let start = |(machine, sender)| std::thread::Builder::new().spawn_scoped(scope, || work(machine, sender));
            let workers = machines.iter_mut().zip(senders).map(start).collect::<Result<Vec<_>, _>>();
            let failed = |error| Error::from(DeviceError::Failed(format!("a thread did not start: {error}")));
            let workers = workers.map_err(failed)?;
            while let news @ (Ok(_) | Err(RecvTimeoutError::Timeout)) = solved.recv_timeout(SILENCE) {
                let cell = news.ok();
                if ranks.leads() {
                    receive(cell).inspect_err(|_| abandoned.store(true, Relaxed))?;
                } else {
                    for_leader.extend(cell);
                }
            }
            let mut ends =
                workers.into_iter().map(|w| w.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(ends.try_for_each(|end| end)?)
        })?;
        ranks.gather(for_leader).map_err(Error::from)?.into_iter().flatten().map(Some).try_for_each(receive)
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        self.machines.drain(..).for_each(|machine| self.solver.idle.put_back(machine));
    }
}

impl<'a> Collection<'a> {
    pub fn new(system: &System, settings: &'a Settings) -> Result<Self, DeviceError> {
        let rows = settings.rows.as_ref().map_or(0, |rows| rows.count(settings.length));
        let table = room_for(rows, settings.columns.len() as u64)?;
        Ok(Self { settings, columns: columns(settings), table, outcome: Outcome::awaited(system, 0..settings.cells)? })
    }

    pub fn add(&mut self, cell: &Solved) {
        if let Some(columns) = self.columns.get(&cell.outcome.cells.start) {
            for (row, own) in self.table.chunks_mut(self.settings.columns.len()).zip(cell.rows.chunks(columns.len())) {
                columns.iter().zip(own).for_each(|(&(place, _), &value)| row[place] = value);
            }
        }
        self.outcome.include(&cell.outcome);
    }

    /// Delivers the rows.
    pub fn finish(mut self, observer: &mut dyn Observer) -> Result<Outcome, Error> {
        let (settings, width) = (self.settings, self.settings.columns.len());
        for (row, time) in settings.rows.iter().flat_map(|rows| rows.times(settings.length)).enumerate() {
            observer.row(time, &self.table[row * width..][..width])?;
        }
        self.outcome.failures.sort_by_key(|failure| failure.cell);
        Ok(self.outcome)
    }
}

struct Kept<'a> {
    columns: &'a [(usize, usize)],
    rows: Vec<f64>,
    done: f64,
    abandoned: &'a AtomicBool,
}

impl Sink for Kept<'_> {
    fn row(&mut self, _: f64, outputs: &[f64]) -> Result<(), Error> {
        self.rows.extend(self.columns.iter().map(|&(_, output)| outputs[output]));
        Ok(())
    }

    fn progress(&mut self, _: f64) -> Result<f64, Error> {
        if self.abandoned.load(Relaxed) {
            Err(Error::Output(std::io::ErrorKind::Interrupted.into()))
        } else {
            Ok(self.done)
        }
    }
}
