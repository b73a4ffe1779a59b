//! Populations in which each cell takes its own steps, as kernels for any device.
//!
//! | Kernel | Does, for each cell |
//! |---|---|
//! | `start` | computes the invariants and the values at time 0 |
//! | `advance` | steps until the cell has passed a given time, and keeps the interpolant of the step that did |
//! | `observe` | computes the outputs at that time |
//!
//! The given times only interrupt a cell; they never shorten a step.

mod fields;
mod kernels;
mod rosenbrock;
mod stops;
mod watch;

use blastema_compiler::continuous::System;
use blastema_device::hash::Digest;
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, DeviceError, KernelId, Launch, Queue};
use blastema_kernel::{Kernel, Scalar, Type};
use fields::{Field, Fields, Status};

use crate::control::ABSOLUTE_PER_RELATIVE;
use crate::single::room_for;
use crate::sparse::Elimination;
use crate::{Error, Failure, Observer, Outcome, Settings, digest_of};

/// Straight code for more multiplications than this takes too long to compile.
const MOST_OPERATIONS: usize = 20_000;

/// Every kernel takes these buffers, in this order.
const MEMORY: BufferId = BufferId(0);
const OUTPUTS: BufferId = BufferId(1);
/// The bits of the earliest time that a living cell has not finished with.
const EARLIEST: BufferId = BufferId(2);
/// For each value of a row, its place in `OUTPUTS`.
const PLACES: BufferId = BufferId(3);
const ROW: BufferId = BufferId(4);

const START: KernelId = KernelId(0);
const ADVANCE: KernelId = KernelId(1);
const OBSERVE: KernelId = KernelId(2);
const GATHER: KernelId = KernelId(3);

pub struct Batch {
    fields: Fields,
    kernels: Vec<Kernel>,
    cells: u64,
    outputs: u64,
}

impl Batch {
    /// The error names what a batch cannot do. Each would need memory or loops without a bound known beforehand.
    pub fn new(system: &System, cells: u64) -> Result<Self, &'static str> {
        let obstacles = [
            (system.unknowns() > system.states, "implicit equations"),
            (!system.queries.is_empty(), "delays"),
            (system.events.iter().any(|event| event.delay.is_some()), "delayed events"),
            (system.events.iter().any(|event| event.priority.is_some()), "events with priorities"),
            (system.switches.iter().any(|switch| switch.partner.is_some()), "an equality in a trigger"),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(is_there, _)| *is_there) {
            return Err(obstacle);
        }
        let elimination = Elimination::of(system);
        if elimination.operations + elimination.stored() > MOST_OPERATIONS {
            return Err("a large Jacobian");
        }
        let fields = Fields::of(system);
        let kernels = kernels::all(system, &fields, &elimination, cells);
        Ok(Self { fields, kernels, cells, outputs: system.outputs.len() as u64 })
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn bytes(&self) -> u64 {
        (self.fields.count() + self.outputs).saturating_mul(self.cells).saturating_mul(8)
    }

    /// `system` is the one that this solver was made for.
    pub fn run(
        &self,
        system: &System,
        settings: &Settings,
        device: &mut dyn Device,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, Error> {
        let info = device.info();
        if info.free_bytes.is_some_and(|free| self.bytes() > free) {
            return Err(DeviceError::OutOfMemory { bytes: self.bytes() }.into());
        }
        let mut finals = room_for(self.outputs, self.cells)?;
        let mut run = Run { batch: self, settings, device, earliest: -1.0 };
        run.start(system)?;
        observer.started(&info)?;

        let mut row = vec![0.0; settings.columns.len()];
        for time in settings.rows.iter().flat_map(|rows| rows.times(settings.length)) {
            run.reach(time, observer)?;
            run.launch(GATHER, row.len() as u64, &[])?;
            run.device.read(Queue::MAIN, ROW.at(0), bytemuck::cast_slice_mut(&mut row))?;
            if run.earliest == f64::INFINITY {
                break;
            }
            observer.row(time, &row)?;
        }
        run.reach(settings.length, observer)?;
        run.device.read(Queue::MAIN, OUTPUTS.at(0), bytemuck::cast_slice_mut(&mut finals))?;

        let mut digest = Digest::default();
        for value in 0..system.values.len() {
            let numbers = run.field(Field::Value(value))?.into_iter().zip(0..);
            digest += numbers.map(|(number, cell)| digest_of(value, cell, self.cells, number)).sum();
        }
        let ends = run.field(Field::Status)?.into_iter().zip(run.field(Field::Culprit)?).zip(run.field(Field::Time)?);
        let failure = |(((status, culprit), time), cell)| {
            Some(Failure { cell, time, cause: Status::cause(status, culprit as usize)? })
        };
        Ok(Outcome {
            failures: ends.zip(0..).filter_map(failure).collect(),
            steps: run.field(Field::Steps)?.iter().map(|&steps| steps as u64).sum(),
            chattered: run.field(Field::Chattered)?.contains(&1.0),
            device: info,
            digest,
            finals,
        })
    }
}

struct Run<'a> {
    batch: &'a Batch,
    settings: &'a Settings,
    device: &'a mut dyn Device,
    /// Every living cell is done with all times up to this. It is infinite if none lives.
    earliest: f64,
}

impl Run<'_> {
    fn start(&mut self, system: &System) -> Result<(), DeviceError> {
        let (Batch { fields, cells, outputs, kernels }, settings) = (self.batch, self.settings);
        let places: Vec<u64> = settings.columns.iter().map(|&(cell, output)| output as u64 * cells + cell).collect();
        let buffers = [
            (MEMORY, Type::F64, fields.count() * cells),
            (OUTPUTS, Type::F64, outputs * cells),
            (EARLIEST, Type::I64, 1),
            (PLACES, Type::I64, places.len() as u64),
            (ROW, Type::F64, places.len() as u64),
        ];
        for (id, element, length) in buffers {
            self.device.allocate(id, BufferSpec { element, length: length.max(1), role: BufferRole::State })?;
        }
        self.device.load(START, kernels)?;
        self.device.write(Queue::MAIN, PLACES.at(0), bytemuck::cast_slice(&places))?;
        for (k, column) in system.data.iter().enumerate() {
            let place = MEMORY.at(fields.position(Field::Data(k)) * cells);
            self.device.write(Queue::MAIN, place, bytemuck::cast_slice(column))?;
        }
        let (fixed, per_scale) = match settings.absolute_tolerance {
            Some(given) => (given, 0.0),
            None => (0.0, ABSOLUTE_PER_RELATIVE * settings.relative_tolerance),
        };
        self.launch(START, *cells, &[settings.length, fixed, per_scale])
    }

    /// Leaves the outputs at `time` in their buffer.
    fn reach(&mut self, time: f64, observer: &mut dyn Observer) -> Result<(), Error> {
        let (settings, cells) = (self.settings, self.batch.cells);
        while self.earliest < time {
            self.device.write(Queue::MAIN, EARLIEST.at(0), &f64::INFINITY.to_le_bytes())?;
            self.launch(ADVANCE, cells, &[time, settings.length, settings.relative_tolerance])?;
            // Every cell has now passed its stop at time 0, so these are the bits of a time.
            self.device.read(Queue::MAIN, EARLIEST.at(0), bytemuck::bytes_of_mut(&mut self.earliest))?;
            observer.progress((self.earliest / settings.length).min(1.0))?;
        }
        Ok(self.launch(OBSERVE, cells, &[time])?)
    }

    fn launch(&mut self, kernel: KernelId, items: u64, arguments: &[f64]) -> Result<(), DeviceError> {
        let buffers = vec![MEMORY, OUTPUTS, EARLIEST, PLACES, ROW];
        let arguments = arguments.iter().copied().map(Scalar::from).collect();
        self.device.launch(Queue::MAIN, &Launch { kernel, items, buffers, arguments, steps: 0..0 })
    }

    fn field(&mut self, field: Field) -> Result<Vec<f64>, DeviceError> {
        let mut values = vec![0.0; self.batch.cells as usize];
        let place = MEMORY.at(self.batch.fields.position(field) * self.batch.cells);
        self.device.read(Queue::MAIN, place, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }
}
