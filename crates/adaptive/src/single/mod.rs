//! The host solver, which takes any system. The cells of a population are solved one by one, on all threads.

mod cell;
mod equations;
mod events;
mod formulas;
mod functions;
mod history;
mod implicit;
mod linear;
mod watch;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;

use blastema_compiler::continuous::System;
use blastema_device::DeviceError;
use blastema_device::hash::Digest;
use blastema_kernel::Kernel;
use cell::{Cell, Sink};
use equations::Equations;
pub use functions::Backend;
use functions::{Functions, Machine};

use crate::sparse::Elimination;
use crate::{Cause, Error, Failure, Observer, Outcome, Settings, digest_of};

/// Why a cell ends early.
enum Halt {
    Failed(Cause),
    Run(Error),
}

impl From<Cause> for Halt {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

pub struct Single {
    functions: Functions,
    /// Absent if there are implicit equations.
    elimination: Option<Elimination>,
}

/// How one cell ended.
struct End {
    cell: u64,
    steps: u64,
    failure: Option<Failure>,
    chattered: bool,
    digest: Digest,
    outputs: Vec<f64>,
}

impl Single {
    /// With implicit equations the matrix is dense, which bounds the number of unknowns.
    pub const MOST_UNKNOWNS_WITH_IMPLICIT: usize = 4000;

    pub fn new(system: &System) -> Self {
        let elimination = (system.unknowns() == system.states).then(|| Elimination::of(system));
        Self { functions: Functions::of(system), elimination }
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.functions.kernels
    }

    /// `system` is the one that this solver was made for.
    pub fn run(
        &self,
        system: &System,
        settings: &Settings,
        backend: Backend,
        threads: usize,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, Error> {
        let finals = room_for(system.outputs.len() as u64, settings.cells)?;
        let mut machine = Machine::new(&self.functions, backend)?;
        let device = machine.device();
        observer.started(&device)?;
        let mut outcome =
            Outcome { device, steps: 0, failures: vec![], chattered: false, digest: Digest::default(), finals };
        if settings.cells == 1 {
            let mut sink = Direct { observer, columns: &settings.columns, row: vec![] };
            outcome.include(self.solve(system, settings, &mut machine, 0, &mut sink)?, 1);
            outcome.device = machine.device();
        } else {
            self.run_population(system, settings, backend, threads, observer, &mut outcome)?;
        }
        Ok(outcome)
    }

    fn solve(
        &self,
        system: &System,
        settings: &Settings,
        machine: &mut Machine,
        index: u64,
        sink: &mut dyn Sink,
    ) -> Result<End, Error> {
        let equations = Equations::new(system, self.functions.layout, machine, index)?;
        let mut cell = Cell::new(self, equations, settings, index);
        let rows = settings.rows.filter(|_| settings.cells == 1 || settings.columns.iter().any(|c| c.0 == index));
        let failure = match cell.run(rows.iter().flat_map(|rows| rows.times(settings.length)), sink) {
            Ok(()) => None,
            Err(Halt::Failed(cause)) => Some(Failure { cell: index, time: cell.time, cause }),
            Err(Halt::Run(error)) => return Err(error),
        };
        if failure.is_some() {
            cell.outputs.fill(f64::NAN);
        }
        let values = cell.equations.values().iter().enumerate();
        let digest = values.map(|(k, &value)| digest_of(k, index, settings.cells, value)).sum();
        Ok(End {
            cell: index,
            steps: cell.steps,
            failure,
            chattered: cell.watch.chattered,
            digest,
            outputs: cell.outputs,
        })
    }

    /// A row needs every cell, so the rows wait in memory until the end.
    fn run_population(
        &self,
        system: &System,
        settings: &Settings,
        backend: Backend,
        threads: usize,
        observer: &mut dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let (cells, width) = (settings.cells, settings.columns.len());
        let row_count = settings.rows.map_or(0, |rows| (settings.length / rows.every) as u64).saturating_add(2);
        let mut table = room_for(row_count, width as u64)?;
        let (taken, abandoned) = (AtomicU64::new(0), AtomicBool::new(false));
        let (sender, ends) = mpsc::channel();
        let work = |sender: mpsc::Sender<_>| -> Result<(), Error> {
            let mut machine = Machine::new(&self.functions, backend)?;
            for cell in std::iter::repeat_with(|| taken.fetch_add(1, Relaxed)).take_while(|&cell| cell < cells) {
                let mut sink = Kept { rows: vec![], done: cell as f64 / cells as f64, abandoned: &abandoned };
                let end = self.solve(system, settings, &mut machine, cell, &mut sink)?;
                machine.consider_compiling(sink.done)?;
                if sender.send((end, sink.rows, machine.device())).is_err() {
                    break;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let start = |sender| std::thread::Builder::new().spawn_scoped(scope, || work(sender));
            let workers = std::iter::repeat_n(sender, threads.clamp(1, cells as usize)).map(start);
            let workers = workers.collect::<Result<Vec<_>, _>>();
            let workers = workers.map_err(|error| DeviceError::Failed(format!("a thread did not start: {error}")))?;
            for ((end, rows, device), done) in ends.into_iter().zip(1..) {
                for (column, &(_, output)) in settings.columns.iter().enumerate().filter(|(_, c)| c.0 == end.cell) {
                    let values = rows.iter().skip(output).step_by(system.outputs.len());
                    table.iter_mut().skip(column).step_by(width).zip(values).for_each(|(entry, value)| *entry = *value);
                }
                outcome.include(end, cells);
                outcome.device = device;
                observer.progress(f64::from(done) / cells as f64).inspect_err(|_| abandoned.store(true, Relaxed))?;
            }
            workers.into_iter().try_for_each(|w| w.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        outcome.failures.sort_by_key(|failure| failure.cell);
        let times = settings.rows.iter().flat_map(|rows| rows.times(settings.length));
        Ok(times.enumerate().try_for_each(|(row, time)| observer.row(time, &table[row * width..][..width]))?)
    }
}

impl Outcome {
    fn include(&mut self, end: End, cells: u64) {
        self.steps += end.steps;
        self.failures.extend(end.failure);
        self.chattered |= end.chattered;
        self.digest += end.digest;
        let places = self.finals.iter_mut().skip(end.cell as usize).step_by(cells as usize);
        places.zip(end.outputs).for_each(|(place, output)| *place = output);
    }
}

/// A table of NaNs.
pub(crate) fn room_for(rows: u64, columns: u64) -> Result<Vec<f64>, DeviceError> {
    let (count, mut table) = (rows.saturating_mul(columns), Vec::new());
    let bytes = count.saturating_mul(8);
    let fits = bytes < 1 << 24 || blastema_device::host_free_bytes().is_none_or(|free| bytes <= free);
    if !fits || table.try_reserve_exact(count as usize).is_err() {
        return Err(DeviceError::OutOfMemory { bytes });
    }
    table.resize(count as usize, f64::NAN);
    Ok(table)
}

/// Passes the rows of the only cell straight on.
struct Direct<'a> {
    observer: &'a mut dyn Observer,
    columns: &'a [(u64, usize)],
    row: Vec<f64>,
}

impl Sink for Direct<'_> {
    fn row(&mut self, time: f64, outputs: &[f64]) -> Result<(), Error> {
        self.row.clear();
        self.row.extend(self.columns.iter().map(|&(_, output)| outputs[output]));
        Ok(self.observer.row(time, &self.row)?)
    }

    fn progress(&mut self, fraction: f64) -> Result<f64, Error> {
        Ok(self.observer.progress(fraction).map(|()| fraction)?)
    }
}

struct Kept<'a> {
    rows: Vec<f64>,
    done: f64,
    abandoned: &'a AtomicBool,
}

impl Sink for Kept<'_> {
    fn row(&mut self, _: f64, outputs: &[f64]) -> Result<(), Error> {
        self.rows.extend_from_slice(outputs);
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
