//! One rank's cells of a batch, on a device.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::Range;

use blastema_cluster::{Communicator, share_start};
use blastema_compiler::continuous::System;
use blastema_device::{
    BufferId, BufferRole, BufferSpec, Device, DeviceError, KernelId, Launch, Place, Portion, Queue, Span,
};
use blastema_kernel::{Scalar, Type};

use super::Batch;
use super::fields::{Field, Status};
use crate::gauge::{SLOTS, Slot};
use crate::outcome::digest_of;
use crate::{Cause, Error, Failure, Observer, Outcome, PARTS, Settings};

/// Every kernel takes these buffers, in this order.
const MEMORY: BufferId = BufferId(0);
const OUTPUTS: BufferId = BufferId(1);
/// The bits of the earliest time that a living cell has not finished with.
const EARLIEST: BufferId = BufferId(2);
/// For each of this rank's values of a row, its place in `OUTPUTS`.
const PLACES: BufferId = BufferId(3);
const ROW: BufferId = BufferId(4);

const START: KernelId = KernelId(0);
const ADVANCE: KernelId = KernelId(1);
const OBSERVE: KernelId = KernelId(2);
const GATHER: KernelId = KernelId(3);

/// The cells of a rank. The leader has cell 0.
fn share(cells: u64, rank: usize, ranks: usize) -> Range<u64> {
    share_start(cells, rank, ranks)..share_start(cells, rank + 1, ranks)
}

impl Batch {
    pub fn own_cells(cells: u64, ranks: &Communicator) -> u64 {
        let own = share(cells, ranks.rank(), ranks.size());
        own.end - own.start
    }

    /// Where the first value of a rank's first cell is, if there is any value.
    pub fn first_value(&self, system: &System, own_cells: u64) -> Option<Place> {
        (!system.values.is_empty()).then(|| MEMORY.at(self.fields.position(Field::Value(0)) * own_cells))
    }
}

/// All ranks make the same calls. Only the leader gets the rows and the outcome.
pub struct BatchRun<'a> {
    batch: &'a Batch,
    system: &'a System,
    settings: &'a Settings,
    ranks: &'a Communicator,
    device: &'a mut dyn Device,
    own: Outcome,
    /// The leader's, if there are several ranks.
    whole: Option<Outcome>,
    /// The rank that has each value of a row.
    owners: Vec<usize>,
    own_row: Vec<f64>,
    rows: Peekable<Box<dyn Iterator<Item = f64> + 'a>>,
    /// How many of the run's [`PARTS`] all cells are done with.
    part: u64,
    /// Every living cell, on any rank, is done with all times up to this. It is infinite if none lives.
    earliest: f64,
}

impl<'a> BatchRun<'a> {
    /// Puts the cells at time 0, without a word to other ranks. `system` is the one that the batch was made for.
    pub fn start(
        batch: &'a Batch,
        system: &'a System,
        settings: &'a Settings,
        ranks: &'a Communicator,
        device: &'a mut dyn Device,
    ) -> Result<Self, DeviceError> {
        let shares: Vec<_> = (0..ranks.size()).map(|rank| share(settings.cells, rank, ranks.size())).collect();
        let (own, count) = (shares[ranks.rank()].clone(), Batch::own_cells(settings.cells, ranks));
        if device.info().free_bytes.is_some_and(|free| batch.bytes(count) > free) {
            return Err(DeviceError::OutOfMemory { bytes: batch.bytes(count) });
        }
        let columns = settings.columns.iter().filter(|(cell, _)| own.contains(cell));
        let places: Vec<u64> = columns.map(|&(cell, output)| output as u64 * count + cell - own.start).collect();
        let buffers = [
            (MEMORY, Type::F64, batch.fields.count() * count, BufferRole::State),
            (OUTPUTS, Type::F64, batch.outputs * count, BufferRole::Scratch),
            (EARLIEST, Type::I64, 1, BufferRole::Scratch),
            (PLACES, Type::I64, places.len() as u64, BufferRole::Constant),
            (ROW, Type::F64, places.len() as u64, BufferRole::Scratch),
        ];
        for (id, element, length, role) in buffers {
            device.allocate(id, BufferSpec { element, length: length.max(1), role })?;
        }
        device.load(START, &batch.kernels)?;
        device.write(Queue::MAIN, PLACES.at(0), bytemuck::cast_slice(&places))?;
        for (k, column) in system.data.iter().enumerate() {
            let place = MEMORY.at(batch.fields.position(Field::Data(k)) * count);
            device.write(Queue::MAIN, place, bytemuck::cast_slice(&column[own.start as usize..own.end as usize]))?;
        }

        let length = settings.length;
        let rows: Box<dyn Iterator<Item = f64>> =
            Box::new(settings.rows.iter().flat_map(move |rows| rows.times(length)));
        let gathers = ranks.leads() && !ranks.is_alone();
        let mut run = Self {
            batch,
            system,
            settings,
            ranks,
            device,
            own: Outcome::awaited(system, own)?,
            whole: gathers.then(|| Outcome::awaited(system, 0..settings.cells)).transpose()?,
            owners: settings.columns.iter().map(|(cell, _)| shares.partition_point(|own| own.end <= *cell)).collect(),
            own_row: vec![0.0; places.len()],
            rows: rows.peekable(),
            part: 0,
            earliest: -1.0,
        };
        run.launch(START, count, &[run.own.cells.start as f64, length])?;
        // A GPU sets aside a kernel's local memory on its first launch. If there is no room, another device can still
        // take over now. No cell has yet to pass a negative time, so this does nothing else.
        run.launch(ADVANCE, count.min(1), &[-1.0, length, 0.0, 0.0, 0.0])?;
        run.device.read(Queue::MAIN, EARLIEST.at(0), &mut [0; 8])?;
        Ok(run)
    }

    pub fn part(&self) -> u64 {
        self.part
    }

    /// All that a checkpoint needs of a rank that is alone.
    pub fn state(&mut self) -> (&mut dyn Device, Vec<Span>) {
        let length = self.batch.fields.count() * self.count();
        (self.device, vec![Span { from: MEMORY.at(0), element: Type::F64, length }])
    }

    /// The same for one of several.
    pub fn portions(&mut self) -> (&mut dyn Device, Vec<Portion>) {
        let (rows, stride, width) = (self.batch.fields.count(), self.count(), self.settings.cells);
        let ids = std::iter::once(self.own.cells.clone()).collect();
        (self.device, vec![Portion { from: MEMORY.at(0), element: Type::F64, rows, stride, width, ids }])
    }

    /// Goes on from a state that was saved at this part, and has been restored.
    pub fn skip_to(&mut self, part: u64) {
        let time = self.time_of(part);
        while self.rows.next_if(|&row| row <= time).is_some() {}
        self.part = part;
    }

    /// Runs until all cells are done with `stop` parts, or with fewer if the leader's observer wants a pause.
    pub fn run_to(&mut self, mut stop: u64, observer: &mut dyn Observer) -> Result<(), Error> {
        loop {
            self.device.mark(self.part)?;
            let end = self.time_of(stop);
            let row = self.rows.peek().copied().filter(|&time| time <= end && self.earliest < f64::INFINITY);
            let target = row.unwrap_or(end);
            if self.earliest < target {
                if self.advance(target, observer)? {
                    stop = stop.min(self.parts_until(self.earliest.min(target)).max(self.part) + 1);
                }
            } else if row.is_some() {
                self.rows.next();
                self.deliver(target, observer)?;
            } else {
                self.part = stop;
                return Ok(self.device.mark(stop)?);
            }
            self.part = self.parts_until(self.earliest.min(target)).min(stop - 1).max(self.part);
        }
    }

    fn time_of(&self, part: u64) -> f64 {
        self.settings.length * (part as f64 / PARTS as f64)
    }

    /// How many parts end at or before a time.
    fn parts_until(&self, time: f64) -> u64 {
        let beyond = (time / self.settings.length * PARTS as f64) as u64 + 1;
        (1..=beyond.min(PARTS)).rfind(|&part| self.time_of(part) <= time).unwrap_or(0)
    }

    /// One launch. Returns whether a pause is wanted.
    fn advance(&mut self, target: f64, observer: &mut dyn Observer) -> Result<bool, Error> {
        let (settings, mut own, [fixed, per_scale]) = (self.settings, f64::INFINITY, self.settings.absolute_terms());
        self.device.write(Queue::MAIN, EARLIEST.at(0), &own.to_le_bytes())?;
        self.launch(ADVANCE, self.count(), &[target, settings.length, settings.relative_tolerance, fixed, per_scale])?;
        // Every cell has now passed its stop at time 0, so these are the bits of a time.
        self.device.read(Queue::MAIN, EARLIEST.at(0), bytemuck::bytes_of_mut(&mut own))?;
        let agreed = |all: Vec<(f64, bool)>| (all.iter().map(|word| word.0).fold(f64::INFINITY, f64::min), all[0].1);
        let pause;
        (self.earliest, pause) = self.ranks.combine((own, observer.wants_pause()), agreed)?;
        observer.progress((self.earliest / settings.length).min(1.0))?;
        Ok(pause)
    }

    fn deliver(&mut self, time: f64, observer: &mut dyn Observer) -> Result<(), Error> {
        if !self.own_row.is_empty() {
            self.launch(OBSERVE, self.count(), &[time])?;
            self.launch(GATHER, self.own_row.len() as u64, &[])?;
            self.device.read(Queue::MAIN, ROW.at(0), bytemuck::cast_slice_mut(&mut self.own_row))?;
        }
        if self.ranks.is_alone() {
            return Ok(observer.row(time, &self.own_row)?);
        }
        let mut parts: Vec<_> = self.ranks.gather(self.own_row.clone())?.into_iter().map(Vec::into_iter).collect();
        if self.ranks.leads() {
            observer.row(time, &self.owners.iter().filter_map(|&rank| parts[rank].next()).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// After the last part. Ranks other than the leader get the outcome of no cells.
    pub fn finish(mut self) -> Result<Outcome, Error> {
        self.launch(OBSERVE, self.count(), &[self.settings.length])?;
        let (system, count) = (self.system, self.count() as usize);
        let (outputs, mut results) = self.own.finals.split_at_mut(system.outputs.len() * count);
        self.device.read(Queue::MAIN, OUTPUTS.at(0), bytemuck::cast_slice_mut(outputs))?;
        for (k, signal) in system.signals.iter().enumerate() {
            let windows;
            (windows, results) = results.split_at_mut(signal.windows * count);
            let place = MEMORY.at(self.batch.fields.position(Field::Gauge(k, SLOTS)) * count as u64);
            self.device.read(Queue::MAIN, place, bytemuck::cast_slice_mut(windows))?;
        }
        for k in 0..system.signals.len() {
            if self.field(Field::Gauge(k, Slot::Pieces as usize))?.contains(&f64::INFINITY) {
                self.own.given_up.insert(k);
            }
        }
        let cells = self.own.cells.clone();
        // A step's error can be finite although its result overflows, so the kernel may not have noticed.
        let mut overflows = BTreeMap::new();
        for value in 0..system.values.len() {
            let numbers = self.field(Field::Value(value))?;
            let numbers = numbers.iter().copied().zip(cells.clone());
            for (_, cell) in numbers.clone().filter(|(number, _)| value < system.states && !number.is_finite()) {
                overflows.entry(cell).or_insert(Cause::NotFinite(value));
            }
            self.own.digest += numbers.map(|(number, cell)| digest_of(value, cell, self.settings.cells, number)).sum();
        }
        let ends =
            self.field(Field::Status)?.into_iter().zip(self.field(Field::Culprit)?).zip(self.field(Field::Time)?);
        let failure = |(((status, culprit), time), cell)| {
            Some(Failure {
                cell,
                time,
                cause: Status::cause(status, culprit as usize).or(overflows.get(&cell).copied())?,
            })
        };
        self.own.failures = ends.zip(cells).filter_map(failure).collect();
        self.own.steps = self.field(Field::Steps)?.iter().map(|&steps| steps as u64).sum();
        self.own.chattered = self.field(Field::Chattered)?.contains(&1.0);
        self.device.finish()?;

        if self.ranks.is_alone() {
            return Ok(self.own);
        }
        let mut whole = self.whole.unwrap_or_default();
        self.ranks.gather(self.own)?.iter().for_each(|part| whole.include(part));
        Ok(whole)
    }

    fn count(&self) -> u64 {
        self.own.cells.end - self.own.cells.start
    }

    fn launch(&mut self, kernel: KernelId, items: u64, arguments: &[f64]) -> Result<(), DeviceError> {
        let buffers = vec![MEMORY, OUTPUTS, EARLIEST, PLACES, ROW];
        let count = Scalar::from(self.count() as i64);
        let arguments = std::iter::once(count).chain(arguments.iter().copied().map(Scalar::from)).collect();
        let steps = self.part..self.part + u64::from(kernel == ADVANCE);
        self.device.launch(Queue::MAIN, &Launch { kernel, items, buffers, arguments, steps })
    }

    fn field(&mut self, field: Field) -> Result<Vec<f64>, DeviceError> {
        let mut values = vec![0.0; self.count() as usize];
        let place = MEMORY.at(self.batch.fields.position(field) * self.count());
        self.device.read(Queue::MAIN, place, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }
}
