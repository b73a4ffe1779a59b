//! A run's buffers and kernels on one device, and the launches that find forces.

use std::ops::Range;

use blastema_cluster::Communicator;
use blastema_device::{BufferRole, BufferSpec, Device, DeviceError, DeviceKind, KernelId, Launch, Queue};
use blastema_diagnostics::Problem;
use blastema_kernel::Kernel;
use bytemuck::Pod;

use crate::cell::Vector;
use crate::grid::{BINS, Grid, LEVEL_BITS};
use crate::kernels::{Generator, PairTable, Stage, Sums};
use crate::layout::{Buffer, COUNTERS, HISTOGRAM_BINS, HISTOGRAM_LENGTH, Layout, STATUS_WORDS, Status};
use crate::setup::Setup;
use crate::share::Share;

const STEPS_PER_MARK: u64 = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ranks(#[from] blastema_cluster::Error),
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The physics went wrong, as it would on any device.
    #[error(transparent)]
    Failed(#[from] Problem),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// The kernels of a whole run, for people and for estimates.
pub fn kernels(setup: &Setup, device: DeviceKind) -> std::result::Result<Vec<Kernel>, Problem> {
    let table = PairTable::new(setup);
    let mut layout = Layout::new(setup, &Share::of(setup, 0, 1), table.values().len());
    let positions = setup.starting_positions(0)?;
    layout.grid = Grid::plan(setup, &positions, device).and_then(|grid| grid.fitted(&[grid.sort(&positions)]));
    let generator = Generator { setup, layout: &layout, table: &table, device };
    Ok(generator.stages().into_iter().map(|stage| generator.write(stage).kernel).collect())
}

pub(crate) struct Machine<'a> {
    pub setup: &'a Setup,
    pub device: &'a mut dyn Device,
    pub ranks: Communicator,
    pub share: Share,
    pub layout: Layout,
    table: PairTable,
    launches: Vec<(Stage, Launch)>,
    /// The step that launches are told of.
    pub step: u64,
    tick: i64,
    /// Lists are scratch, so they do not outlast a mark.
    lists_are_lost: bool,
    marked: u64,
    /// Whether the run began with a grid, on this rank and so on all.
    can_undo: bool,
}

impl<'a> Machine<'a> {
    /// With the atoms at their starting positions, at rest.
    pub fn new(setup: &'a Setup, device: &'a mut dyn Device, ranks: Communicator) -> Result<Self> {
        let share = Share::of(setup, ranks.rank(), ranks.size());
        let table = PairTable::new(setup);
        let mut layout = Layout::new(setup, &share, table.values().len());
        layout.grid = Grid::plan(setup, &setup.starting_positions(0)?, device.info().kind);
        let mut machine = Self {
            setup,
            device,
            ranks,
            share,
            can_undo: layout.grid.is_some(),
            layout,
            table,
            launches: vec![],
            step: 0,
            tick: 0,
            lists_are_lost: false,
            marked: 0,
        };
        machine.allocate(&[&Buffer::SAVED[..], &Buffer::WORKING].concat())?;
        for buffer in Self::undoable().filter(|_| machine.can_undo) {
            let spec = BufferSpec { role: BufferRole::Scratch, ..machine.layout.spec(buffer) };
            machine.device.allocate(buffer.backup(), spec)?;
        }
        machine.write_constants()?;
        machine.write_start()?;
        machine.take_positions()?;
        Ok(machine)
    }

    fn allocate(&mut self, buffers: &[Buffer]) -> Result {
        let bytes = buffers.iter().map(|&buffer| self.layout.spec(buffer).bytes()).sum();
        if self.device.info().free_bytes.is_some_and(|free| bytes > free) {
            return Err(DeviceError::OutOfMemory { bytes }.into());
        }
        Ok(buffers.iter().try_for_each(|&buffer| self.device.allocate(buffer.id(), self.layout.spec(buffer)))?)
    }

    fn write_constants(&mut self) -> Result {
        let (setup, stride) = (self.setup, self.layout.stride);
        let masses: Vec<f64> = setup.system.kinds.iter().map(|&kind| setup.system.species[kind].mass).collect();
        let (total, half_step) = (masses.iter().sum::<f64>(), setup.dynamics.step / 2.0);
        for property in 0..4 {
            let value = |&mass: &f64| [mass, mass / total, half_step / mass, 1.0 / mass.sqrt()][property];
            self.write(Buffer::Atoms, property as u64 * stride, &masses.iter().map(value).collect::<Vec<_>>())?;
        }
        self.write(Buffer::Kinds, 0, &setup.system.kinds.iter().map(|&kind| kind as i32).collect::<Vec<_>>())?;
        let thermal = |row: usize| {
            let value = move |&t| [setup.beta(t), (1.0 / setup.beta(t)).sqrt(), setup.bins_per_energy(t)][row];
            setup.exchange.temperatures.iter().map(value)
        };
        self.write(Buffer::Rungs, 0, &(0..3).flat_map(thermal).collect::<Vec<_>>())?;
        self.write(Buffer::PairTable, 0, &self.table.values())
    }

    fn write_start(&mut self) -> Result {
        let Layout { replicas, booked, rungs, stride, first_replica, .. } = self.layout;
        let mut positions = Vec::with_capacity((3 * stride * replicas) as usize);
        for replica in 0..replicas {
            let start = self.setup.starting_positions(first_replica + replica)?;
            for axis in 0..3 {
                positions.extend(start.iter().map(|position| position[axis]));
                positions.resize(positions.len().next_multiple_of(stride as usize), 0.0);
            }
        }
        self.write(Buffer::Positions, 0, &positions)?;
        let counter = |index: u64| if index.is_multiple_of(COUNTERS) { index / COUNTERS % rungs } else { 0 };
        self.write(Buffer::Counters, 0, &(0..booked * COUNTERS).map(counter).collect::<Vec<_>>())?;
        let lowest = self.layout.spec(Buffer::Lowest).length;
        self.write(Buffer::Lowest, 0, &vec![f64::INFINITY; lowest as usize])?;
        self.clear_histograms()
    }

    pub fn clear_histograms(&mut self) -> Result {
        let empty = [vec![0; HISTOGRAM_BINS as usize], vec![i64::MAX, i64::MIN]].concat();
        (0..self.layout.rungs).try_for_each(|rung| self.write(Buffer::Histograms, rung * HISTOGRAM_LENGTH, &empty))
    }

    pub fn write<T: Pod>(&mut self, buffer: Buffer, first: u64, values: &[T]) -> Result {
        Ok(self.device.write(Queue::MAIN, buffer.id().at(first), bytemuck::cast_slice(values))?)
    }

    pub fn read<T: Pod>(&mut self, buffer: Buffer, range: Range<u64>) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); (range.end - range.start) as usize];
        if !values.is_empty() {
            self.device.read(Queue::MAIN, buffer.id().at(range.start), bytemuck::cast_slice_mut(&mut values))?;
        }
        Ok(values)
    }

    pub fn read_all<T: Pod>(&mut self, buffer: Buffer) -> Result<Vec<T>> {
        self.read(buffer, 0..self.layout.spec(buffer).length)
    }

    /// Vectors of consecutive replicas, atom by atom.
    pub fn read_vectors(&mut self, buffer: Buffer, first: u64, replicas: u64) -> Result<Vec<Vector>> {
        let (atoms, stride) = (self.layout.atoms as usize, self.layout.stride as usize);
        let values: Vec<f64> = self.read(buffer, first..first + replicas * 3 * stride as u64)?;
        let vector = |rows: &[f64], atom| [0, 1, 2].map(|axis| rows[axis * stride + atom]);
        Ok(values.chunks(3 * stride).flat_map(|rows| (0..atoms).map(move |atom| vector(rows, atom))).collect())
    }

    pub fn copy(&mut self, from: Buffer, to: Buffer) -> Result {
        Ok(self.device.copy(Queue::MAIN, from.id().at(0), to.id().at(0), self.layout.spec(to).length)?)
    }

    /// A mark costs the lists, so with a grid not every batch gets one unless it is `needed`.
    pub fn mark(&mut self, needed: bool) -> Result {
        if self.layout.grid.is_some() && !needed && self.step < self.marked + STEPS_PER_MARK {
            return Ok(());
        }
        (self.marked, self.lists_are_lost) = (self.step, true);
        Ok(self.device.mark(self.step)?)
    }

    /// Takes whatever positions the state holds now: clears the status, and sorts them into the grid.
    pub fn take_positions(&mut self) -> Result {
        self.refill(self.layout.grid.clone())
    }

    fn refill(&mut self, grid: Option<Grid>) -> Result {
        self.tick = 0;
        self.write(Buffer::Status, 0, &[i64::MAX, 0, 0, -1, -1])?;
        let Some(grid) = grid else { return self.reshape(None) };
        let positions = self.read_vectors(Buffer::Positions, 0, self.layout.replicas)?;
        let sorted: Vec<_> = positions.chunks(self.setup.atoms()).map(|replica| grid.sort(replica)).collect();
        self.reshape(grid.fitted(&sorted))?;
        let Some(grid) = &self.layout.grid else { return Ok(()) };

        let mut order = vec![0_i32; self.layout.slots() as usize];
        let mut starts = vec![0_i32; (self.layout.cells() * (BINS + 1)) as usize];
        for (replica, sorted) in (0..).zip(&sorted) {
            for members in sorted.chunk_by(|a, b| a.0 == b.0) {
                let cell = (replica * grid.cells() + members[0].0) as usize;
                (cell * grid.capacity as usize..).zip(members).for_each(|(slot, member)| order[slot] = member.2);
                for bin in 0..=BINS {
                    let below = members.partition_point(|member| member.1 < (bin << LEVEL_BITS) / BINS);
                    starts[cell * (BINS as usize + 1) + bin as usize] = below as i32;
                }
            }
        }
        self.write(Buffer::NewOrder, 0, &order)?;
        self.write(Buffer::NewStarts, 0, &starts)?;
        self.lists_are_lost = false;
        [Stage::Adopt, Stage::List].into_iter().try_for_each(|stage| self.launch(stage, 1))
    }

    /// Makes the buffers and the kernels for a grid, unless they are there.
    fn reshape(&mut self, grid: Option<Grid>) -> Result {
        let room = |grid: &Option<Grid>| grid.as_ref().map(|grid| (grid.capacity, grid.list_capacity));
        let is_first = self.launches.is_empty();
        if !is_first && room(&grid) == room(&self.layout.grid) {
            return Ok(());
        }
        if !is_first {
            Buffer::GRID.iter().try_for_each(|buffer| self.device.free(buffer.id()))?;
        }
        self.layout.grid = grid;
        if self.layout.grid.is_some() {
            self.allocate(&Buffer::GRID)?;
        }
        let device = self.device.info().kind;
        let generator = Generator { setup: self.setup, layout: &self.layout, table: &self.table, device };
        let program = |(stage, id)| {
            let program = generator.write(stage);
            let buffers = program.buffers.into_iter().map(Buffer::id).collect();
            let launch = Launch { kernel: KernelId(id), items: program.items, buffers, arguments: vec![], steps: 0..0 };
            ((stage, launch), program.kernel)
        };
        let kernels: Vec<Kernel>;
        (self.launches, kernels) = generator.stages().into_iter().zip(0..).map(program).unzip();
        Ok(self.device.load(KernelId(0), &kernels)?)
    }

    pub fn has_outgrown_grid(&self) -> bool {
        self.can_undo && self.layout.grid.is_none()
    }

    fn undoable() -> impl Iterator<Item = Buffer> {
        Buffer::SAVED.into_iter().chain([Buffer::Forces])
    }

    /// Does some work, and again from the start with a roomier grid as long as that overflows. Gives the code of the
    /// first failure, if there was one.
    pub fn with_room<T>(&mut self, work: impl Fn(&mut Self) -> Result<T>) -> Result<(T, Option<i64>)> {
        let step = self.step;
        loop {
            if self.can_undo {
                self.back_up(true)?;
            }
            let result = work(self)?;
            let status = self.status()?;
            let [cell, list] = [Status::CellOverflow, Status::ListOverflow].map(|word| status[word as usize] as u64);
            let mut overflowed = cell + list > 0;
            if self.can_undo && self.share.splits_ladders {
                overflowed = self.ranks.combine(overflowed, |all| all.contains(&true))?;
            }
            if !overflowed {
                return Ok((result, Some(status[Status::Failure as usize]).filter(|&code| code != i64::MAX)));
            }
            self.step = step;
            self.back_up(false)?;
            self.refill(self.layout.grid.clone().and_then(|grid| grid.grown(cell, list)))?;
        }
    }

    fn back_up(&mut self, saves: bool) -> Result {
        Ok(Self::undoable().try_for_each(|buffer| {
            let [from, to] = if saves { [buffer.id(), buffer.backup()] } else { [buffer.backup(), buffer.id()] };
            self.device.copy(Queue::MAIN, from.at(0), to.at(0), self.layout.spec(buffer).length)
        })?)
    }

    fn status(&mut self) -> Result<Vec<i64>> {
        self.read(Buffer::Status, 0..STATUS_WORDS)
    }

    /// Whether any replica was still going downhill at this tick, and could move.
    pub fn is_descending(&mut self) -> Result<bool> {
        let status = self.status()?;
        let is_sound = status[..3] == [i64::MAX, 0, 0];
        Ok(is_sound && status[Status::Descending as usize] == self.tick)
    }

    pub fn launch(&mut self, stage: Stage, detail: i64) -> Result {
        let step = self.step;
        let (_, launch) = self.launches.iter_mut().find(|(own, _)| *own == stage).expect("the stage is loaded");
        launch.arguments.clear();
        launch.arguments.extend([step as i64, detail, self.tick].map(Into::<blastema_kernel::Scalar>::into));
        launch.steps = match stage {
            Stage::OnChip => step..step + detail as u64,
            Stage::Move => step..step + 1,
            _ => 0..0,
        };
        Ok(self.device.launch(Queue::MAIN, launch)?)
    }

    /// Launches a kernel that moves the atoms, and keeps the lists valid.
    pub fn move_atoms(&mut self, stage: Stage, detail: i64) -> Result {
        self.tick += 1;
        self.launch(stage, detail)?;
        self.refresh_lists(true)
    }

    pub fn refresh_lists(&mut self, have_moved: bool) -> Result {
        if self.layout.grid.is_none() || !(have_moved || self.lists_are_lost) {
            return Ok(());
        }
        let forced = std::mem::take(&mut self.lists_are_lost).into();
        [Stage::Sort, Stage::Adopt, Stage::List].into_iter().try_for_each(|stage| self.launch(stage, forced))
    }

    pub fn sum(&mut self, sums: Sums) -> Result {
        self.launch(Stage::Sum(sums), 0)?;
        if self.layout.chunks > 1 { self.launch(Stage::Total, sums.count() as i64) } else { Ok(()) }
    }

    /// Sums the measurements, and enters them in the books as record number `record`.
    pub fn tally(&mut self, record: usize) -> Result {
        self.sum(Sums::Sample)?;
        if self.share.splits_ladders {
            let owned = if self.share.owns_replicas { self.layout.replicas } else { 0 };
            let totals: Vec<f64> = self.read(Buffer::Totals, 0..owned * Sums::Sample.count())?;
            let pooled = self.ranks.combine(totals, |all| all.concat())?;
            self.write(Buffer::Totals, 0, &pooled)?;
        }
        self.launch(Stage::Tally, record as i64)
    }

    /// `stage` is [`Stage::Forces`] or [`Stage::Measure`]. The wall's force is included.
    pub fn find_forces(&mut self, stage: Stage) -> Result {
        if self.setup.system.wall.is_some() {
            self.sum(Sums::Centre)?;
        }
        self.launch(stage, 1)
    }
}
