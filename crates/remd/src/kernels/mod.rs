//! The kernels, and what they share.
//!
//! Every kernel takes the same three arguments. Sizes and physical constants are parameters, so that one compiled
//! kernel serves many runs.

mod cells;
mod exchange;
mod fire;
mod forces;
mod lists;
mod motion;
mod pairs;
mod space;
mod sums;

use std::cell::RefCell;

use blastema_device::DeviceKind;
use blastema_kernel::{AtomicOp, Builder, Kernel, Memory, Operand, Term, Type, random};

pub(crate) use self::motion::{CLOSE, OPEN};
pub(crate) use self::pairs::PairTable;
use self::space::{Frame, Triple};
use crate::grid::{SLOTS_PER_GROUP, TEAM};
use crate::layout::{Buffer, CLUSTER, Layout, MOST_ON_CHIP, Property, Status, Thermal};
use crate::setup::Setup;

/// A failure's code is the low bits of its step, then its atom's number over all replicas, then its cause.
pub(crate) const STEP_SHIFT: i64 = 34;
pub(crate) const STEP_MASK: i64 = (1 << 28) - 1;

/// Keeps apart the random numbers of different uses. It is the top byte of the counter.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Noise,
    Velocities,
    Exchange,
    Packing,
    Species,
}

impl Purpose {
    pub fn tag(self) -> i64 {
        (self as i64) << 24
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// A pair's force or energy is out of range.
    Pair,
    Move,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    DrawVelocities,
    StopDrift,
    /// Many whole steps of a small replica.
    OnChip,
    Move,
    Forces,
    /// Forces, and each atom's share of the energies and the virial.
    Measure,
    /// Partial sums over the atoms.
    Sum(Sums),
    Total,
    Tally,
    Exchange,
    Rescale,
    FireControl,
    FireMove,
    KeepLowest,
    LowerEnergy,
    Sort,
    Adopt,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sums {
    /// The energy, the sampled energy, the virial, Σmv² and the velocity of the centre of mass.
    Sample,
    Centre,
    /// f·v, v·v and f·f.
    Fire,
}

impl Sums {
    pub fn count(self) -> u64 {
        if self == Self::Sample { 7 } else { 3 }
    }
}

pub(crate) struct Program {
    pub kernel: Kernel,
    pub buffers: Vec<Buffer>,
    pub items: u64,
}

pub(crate) struct Generator<'a> {
    pub setup: &'a Setup,
    pub layout: &'a Layout,
    pub table: &'a PairTable,
    /// It affects speed only.
    pub device: DeviceKind,
}

impl Generator<'_> {
    pub fn stages(&self) -> Vec<Stage> {
        use Stage::*;
        let (setup, layout) = (self.setup, self.layout);
        let on_chip = layout.atoms <= MOST_ON_CHIP;
        let needs: [(bool, &[Stage]); 8] = [
            (true, &[DrawVelocities, StopDrift, Measure, Sum(Sums::Sample), Tally]),
            (setup.total_steps() > 0, if on_chip { &[OnChip] } else { &[Move] }),
            (!on_chip || layout.minimises, &[Forces]),
            (setup.exchange.enabled && layout.rungs > 1, &[Exchange, Rescale]),
            (setup.system.wall.is_some(), &[Sum(Sums::Centre)]),
            (layout.chunks > 1, &[Total]),
            (layout.minimises, &[Sum(Sums::Fire), FireControl, FireMove, KeepLowest, LowerEnergy]),
            (layout.grid.is_some(), &[Sort, Adopt, List]),
        ];
        needs.into_iter().filter(|(needed, _)| *needed).flat_map(|(_, stages)| stages.to_vec()).collect()
    }

    pub fn write(&self, stage: Stage) -> Program {
        let (layout, name) = (self.layout, format!("{stage:?}"));
        let (replicas, atoms) = (layout.replicas, layout.replicas * layout.stride);
        let together = self.replicas_per_group();
        let group = (together * layout.stride).next_multiple_of(32);
        let shares_lists = layout.grid.as_ref().map(|grid| grid.shares_lists);
        let b = match stage {
            Stage::Forces | Stage::Measure if shares_lists == Some(false) => {
                Builder::with_groups(name, (TEAM * SLOTS_PER_GROUP) as u32)
            }
            Stage::OnChip => Builder::with_groups(name, group as u32),
            Stage::Sort => Builder::with_groups(name, cells::SORTERS as u32),
            _ => Builder::new(name),
        };
        let w = Writer::new(self, &b);
        let ((), items) = match stage {
            Stage::DrawVelocities => (w.draw_velocities(), atoms),
            Stage::StopDrift => (w.stop_drift(), atoms),
            Stage::OnChip => (w.on_chip(together, group), replicas.div_ceil(together) * group),
            Stage::Move => (w.move_atoms(), atoms),
            Stage::Forces | Stage::Measure => match shares_lists {
                Some(true) => (w.forces_from_shared_lists(stage == Stage::Measure), layout.slots()),
                Some(false) => (w.forces_from_own_lists(stage == Stage::Measure), layout.slots() * TEAM),
                None => (w.all_forces(stage == Stage::Measure), atoms),
            },
            Stage::Sum(sums) => (w.partial_sums(sums), replicas * layout.chunks),
            Stage::Total => (w.totals(), replicas * Sums::Sample.count()),
            Stage::Tally => (w.tally(), layout.booked),
            Stage::Exchange => (w.exchange(), layout.booked),
            Stage::Rescale => (w.rescale(), atoms),
            Stage::FireControl => (w.fire_control(), replicas),
            Stage::FireMove => (w.fire_move(), atoms),
            Stage::KeepLowest => (w.keep_lowest(), atoms),
            Stage::LowerEnergy => (w.lower_energy(), replicas),
            Stage::Sort => (w.sort(), layout.cells() * cells::SORTERS as u64),
            Stage::Adopt => (w.adopt(), layout.slots()),
            Stage::List => (w.list(), layout.slots()),
        };
        Program { kernel: b.finish(), buffers: w.slots.take().into_iter().map(|(buffer, _)| buffer).collect(), items }
    }

    /// On a GPU, replicas share a group to fill its warps, once there are enough to fill the GPU.
    fn replicas_per_group(&self) -> u64 {
        let stride = self.layout.stride;
        let fills = |count: &u64| (count * stride).is_multiple_of(32) && count * stride <= 512;
        let is_worthwhile = self.device == DeviceKind::Gpu && self.layout.replicas >= 512;
        [1, 2, 4].into_iter().find(fills).filter(|_| is_worthwhile).unwrap_or(1)
    }
}

/// One kernel under construction.
struct Writer<'b> {
    b: &'b Builder,
    setup: &'b Setup,
    layout: &'b Layout,
    table: &'b PairTable,
    device: DeviceKind,
    slots: RefCell<Vec<(Buffer, Memory)>>,
    /// The steps completed before the launch.
    step: Term<'b>,
    /// Its meaning is the kernel's own.
    detail: Term<'b>,
    /// Counts the moves of the atoms since the grid was filled.
    tick: Term<'b>,
    atoms: Term<'b>,
    stride: Term<'b>,
    rungs: Term<'b>,
    cell: Option<Frame<'b>>,
}

/// An atom of a replica. Rows are padded, so there may be no such atom.
#[derive(Clone, Copy)]
struct Site<'b> {
    replica: Term<'b>,
    atom: Term<'b>,
}

impl<'b> Writer<'b> {
    fn new(generator: &Generator<'b>, b: &'b Builder) -> Self {
        let Generator { setup, layout, table, device } = *generator;
        let [step, detail, tick] = [Type::I64; 3].map(|ty| b.argument(ty));
        let [atoms, stride, rungs] = [layout.atoms, layout.stride, layout.rungs].map(|size| b.parameter(size as i64));
        let (slots, cell) = (RefCell::default(), setup.system.cell.map(|cell| Frame::new(b, &cell)));
        Self { b, setup, layout, table, device, slots, step, detail, tick, atoms, stride, rungs, cell }
    }

    fn size(&self, size: u64) -> Term<'b> {
        self.b.parameter(size as i64)
    }

    fn memory(&self, buffer: Buffer) -> Memory {
        let mut slots = self.slots.borrow_mut();
        slots.iter().find(|(bound, _)| *bound == buffer).map(|&(_, memory)| memory).unwrap_or_else(|| {
            slots.push((buffer, self.b.buffer(buffer.element())));
            slots[slots.len() - 1].1
        })
    }

    /// Integers come widened, ready to be indices.
    fn load(&self, buffer: Buffer, index: impl Operand<'b>) -> Term<'b> {
        let value = self.b.load(self.memory(buffer), index);
        if value.ty == Type::I32 { value.convert(Type::I64) } else { value }
    }

    fn store(&self, buffer: Buffer, index: impl Operand<'b>, value: Term<'b>) {
        self.b.store(self.memory(buffer), index, value.convert(buffer.element()));
    }

    fn add_to(&self, buffer: Buffer, index: Term<'b>, value: Term<'b>) {
        self.store(buffer, index, self.load(buffer, index) + value);
    }

    /// The first item of the cluster that an item is in, which a CPU knows to be the same in all lanes.
    fn cluster_start(&self, item: Term<'b>) -> Term<'b> {
        (item >> i64::from(CLUSTER.ilog2())) * CLUSTER as i64
    }

    /// For a launch with an item for each padded atom.
    fn site(&self) -> Site<'b> {
        let replica = self.cluster_start(self.b.item()) / self.stride;
        Site { replica, atom: self.b.item() - replica * self.stride }
    }

    fn for_atom(&self, body: impl FnOnce(Site<'b>)) {
        let site = self.site();
        self.b.when(site.atom.lt(self.atoms), || body(site));
    }

    fn index(&self, site: Site<'b>, axis: usize) -> Term<'b> {
        (site.replica * 3 + axis as i64) * self.stride + site.atom
    }

    fn vector(&self, buffer: Buffer, site: Site<'b>) -> Triple<'b> {
        [0, 1, 2].map(|axis| self.load(buffer, self.index(site, axis)))
    }

    fn set_vector(&self, buffer: Buffer, site: Site<'b>, vector: Triple<'b>) {
        (0..3).for_each(|axis| self.store(buffer, self.index(site, axis), vector[axis]));
    }

    fn property(&self, property: Property, atom: Term<'b>) -> Term<'b> {
        self.load(Buffer::Atoms, self.stride * property as i64 + atom)
    }

    fn thermal(&self, thermal: Thermal, rung: Term<'b>) -> Term<'b> {
        self.load(Buffer::Rungs, self.rungs * thermal as i64 + rung)
    }

    fn raise(&self, status: Status, value: Term<'b>) {
        self.b.atomic(AtomicOp::Max, self.memory(Buffer::Status), status as i64, value);
    }

    fn fail_if(&self, condition: Term<'b>, cause: Cause, step: Term<'b>, site: Site<'b>) {
        self.b.rarely(condition, || {
            let code = ((step & STEP_MASK) << STEP_SHIFT) + (site.replica * self.atoms + site.atom) * 2 + cause as i64;
            self.b.atomic(AtomicOp::Min, self.memory(Buffer::Status), Status::Failure as i64, code);
        });
    }

    /// A replica's place in the books.
    fn booked(&self, replica: Term<'b>) -> Term<'b> {
        replica + self.size(self.layout.first_replica - self.layout.first_booked)
    }

    fn random_words(&self, purpose: Purpose, step: Term<'b>, site: Site<'b>) -> [Term<'b>; 4] {
        let replica = site.replica + self.size(self.layout.first_replica);
        let seed = self.b.parameter(self.setup.dynamics.seed as i64);
        random::philox([site.atom, replica, step, (step >> 32) | purpose.tag()], seed)
    }

    /// Results that are worked out in an attempt, where divisions and elementary functions are fast.
    fn attempted<const N: usize>(&self, compute: impl FnOnce() -> [Term<'b>; N]) -> [Term<'b>; N] {
        let mut locals = None;
        self.b.attempt(|| locals = Some(compute().map(|result| self.b.local_from(result))));
        locals.expect("the block is written at once").map(|local| self.b.get(local))
    }
}
