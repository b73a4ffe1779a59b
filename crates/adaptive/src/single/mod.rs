//! The host solver, which takes any system.

mod cell;
mod equations;
mod events;
mod formulas;
mod functions;
mod history;
mod implicit;
mod linear;
mod machine;
mod meter;
mod population;
mod watch;

use blastema_compiler::continuous::System;
use blastema_device::DeviceInfo;
use blastema_kernel::Kernel;
use cell::{Cell, Sink};
use equations::Equations;
use functions::Functions;
pub use machine::Backend;
use machine::{Idle, Machine};
pub use population::{Collection, Crew, Solved};

use crate::outcome::digest_of;
use crate::sparse::Elimination;
use crate::{Cause, Error, Failure, Observer, Outcome, Rows, Settings};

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
    gauges: Vec<Kernel>,
    idle: Idle,
}

impl Single {
    /// With implicit equations the matrix is dense, which bounds the number of unknowns.
    pub const MOST_UNKNOWNS_WITH_IMPLICIT: usize = 4000;

    pub fn new(system: &System) -> Self {
        let elimination = (system.unknowns() == system.states).then(|| Elimination::of(system));
        Self { functions: Functions::of(system), elimination, gauges: meter::kernels(system), idle: Idle::default() }
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.functions.kernels
    }

    /// Solves the only cell, and tells what computed the rates at the end. `system` is the one that this solver was
    /// made for. `started` is called before the first step.
    pub fn run<O: Observer, E: From<Error>>(
        &self,
        system: &System,
        settings: &Settings,
        backend: Backend,
        observer: &mut O,
        started: impl FnOnce(&mut O, &DeviceInfo) -> Result<(), E>,
    ) -> Result<(Outcome, DeviceInfo), E> {
        let mut machine = self.idle.take(&self.functions, backend).map_err(Error::from)?;
        started(observer, &machine.device())?;
        let mut sink = Direct { observer, columns: &settings.columns, row: vec![] };
        let outcome = self.solve(system, settings, &mut machine, 0, settings.rows.as_ref(), &mut sink)?;
        let device = machine.device();
        self.idle.put_back(machine);
        Ok((outcome, device))
    }

    fn solve(
        &self,
        system: &System,
        settings: &Settings,
        machine: &mut Machine,
        index: u64,
        rows: Option<&Rows>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Error> {
        let equations = Equations::new(system, self.functions.layout, machine, index)?;
        let mut cell = Cell::new(self, equations, settings, index);
        let mut outcome = Outcome::awaited(system, index..index + 1)?;
        match cell.run(rows.iter().flat_map(|rows| rows.times(settings.length)), sink) {
            Ok(()) => {
                outcome.finals = cell.outputs;
                if let Some(meter) = &mut cell.meter {
                    outcome.given_up.extend(meter.read(system, &mut outcome.finals)?);
                }
            }
            Err(Halt::Failed(cause)) => outcome.failures.push(Failure { cell: index, time: cell.time, cause }),
            Err(Halt::Run(error)) => return Err(error),
        }
        let values = cell.equations.values().iter().enumerate();
        let digest = values.map(|(k, &value)| digest_of(k, index, settings.cells, value)).sum();
        Ok(Outcome { steps: cell.steps, chattered: cell.watch.chattered, digest, ..outcome })
    }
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
