//! What lies in device memory.
//!
//! The state is laid out replica by replica and alike on every device, so a range of replicas is a range of each
//! buffer. A replica is a *walker*: it keeps its place, and exchanges move it among the *rungs* of its ladder.

use blastema_device::{BufferId, BufferRole, BufferSpec};
use blastema_kernel::Type;

use crate::grid::{BINS, Grid};
use crate::setup::Setup;
use crate::share::Share;

/// So many consecutive items lie in one CPU vector or in several whole ones, so what they share stays scalar.
pub(crate) const CLUSTER: u64 = 8;
/// A replica of no more atoms can be stepped by one group, and is summed in plain order.
pub(crate) const MOST_ON_CHIP: u64 = 256;
/// The most sums over a replica's atoms that are taken at once.
const MOST_SUMS: u64 = 7;
/// Each temperature's histogram is a ring, followed by the least and the greatest bin that were hit.
pub(crate) const HISTOGRAM_BINS: u64 = 4096;
pub(crate) const HISTOGRAM_LENGTH: u64 = HISTOGRAM_BINS + 2;
/// Spare elements at the end of the buffers that kernels read beyond what they use.
pub(crate) const READ_AHEAD: u64 = 256;
const WANTED_BLOCKS: u64 = 32;
const RECORD_VALUES: u64 = 1 << 20;
const MOST_RECORDS: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Buffer {
    /// By replica, axis and atom, as are the other vectors.
    Positions,
    Velocities,
    /// By replica and [`Counter`].
    Counters,
    /// By ladder and rung: the sums of the kinetic energy and of the virial, then of the energy in each block.
    Moments,
    /// By replica: the lowest minimum's energy, then its positions.
    Lowest,
    Histograms,
    /// The energy and the virial of the starting configuration.
    Initial,
    Forces,
    /// By [`Status`].
    Status,
    /// By [`Property`] and atom.
    Atoms,
    Kinds,
    /// By [`Thermal`] and rung.
    Rungs,
    /// By column and pair of species.
    PairTable,
    /// Each atom's share of the energy, of the sampled energy and of the virial, laid out as a vector.
    Shares,
    Partials,
    /// By replica and sum.
    Totals,
    /// By ladder and rung.
    Walkers,
    Rescales,
    /// Samples that wait to be read.
    Records,
    FireVelocities,
    FireControls,
    /// The positions that a quench started from.
    Unquenched,
    /// The atom in each slot of the grid.
    Order,
    NewOrder,
    /// By cell: how many of its atoms lie below each bin, then how many it has.
    Starts,
    NewStarts,
    SlotOf,
    /// Present positions, by axis and slot.
    Sorted,
    SortedKinds,
    /// Positions at the last sorting, wrapped into the grid, by axis and slot.
    Binned,
    /// Positions at the last sorting, as a vector.
    Anchors,
    /// By cluster. Those of its atoms are interleaved, unless they share one.
    Lists,
    /// By list: twice its length, plus 1 if its cluster is far from every face of the box.
    ListHeads,
}

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Rung,
    /// 0 until the walker first visits the lowest rung, 1 on its way up and 2 on its way down.
    Heading,
    RoundTrips,
    /// These two belong to the rung that has the replica's number, and the one above it.
    Attempted,
    Accepted,
}

pub(crate) const COUNTERS: u64 = 5;

#[derive(Clone, Copy)]
pub(crate) enum Status {
    /// The least code of any failure.
    Failure,
    /// The room that a cell needed, or 0 if all had enough.
    CellOverflow,
    ListOverflow,
    /// The last tick at which an atom had moved too far for the lists.
    Due,
    /// The last tick at which a replica was still being minimised.
    Descending,
}

pub(crate) const STATUS_WORDS: u64 = 5;

#[derive(Clone, Copy)]
pub(crate) enum Property {
    Mass,
    MassFraction,
    HalfStepOverMass,
    InverseRootMass,
}

#[derive(Clone, Copy)]
pub(crate) enum Thermal {
    Beta,
    /// √(kT)
    Speed,
    BinsPerEnergy,
}

/// The columns of a sample, for each rung.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observable {
    /// The potential energy, without the tail.
    Energy,
    /// The energy that the dynamics samples: shifted, if the potential is simply cut.
    Sampled,
    Virial,
    /// About the centre of mass.
    Kinetic,
    Walker,
}

pub(crate) const OBSERVABLES: u64 = 5;
pub(crate) const FIRE_CONTROLS: u64 = 5;

impl Buffer {
    /// All that a run needs in order to go on.
    pub const SAVED: [Self; 7] = [
        Self::Positions,
        Self::Velocities,
        Self::Counters,
        Self::Moments,
        Self::Lowest,
        Self::Histograms,
        Self::Initial,
    ];
    pub const WORKING: [Self; 15] = {
        use Buffer::*;
        [
            Forces,
            Status,
            Atoms,
            Kinds,
            Rungs,
            PairTable,
            Shares,
            Partials,
            Totals,
            Walkers,
            Rescales,
            Records,
            FireVelocities,
            FireControls,
            Unquenched,
        ]
    };
    pub const GRID: [Self; 11] = {
        use Buffer::*;
        [Order, NewOrder, Starts, NewStarts, SlotOf, Sorted, SortedKinds, Binned, Anchors, Lists, ListHeads]
    };

    pub fn id(self) -> BufferId {
        BufferId(self as u32)
    }

    pub fn backup(self) -> BufferId {
        BufferId(self as u32 + Self::ListHeads as u32 + 1)
    }

    pub fn element(self) -> Type {
        use Buffer::*;
        match self {
            Counters | Histograms | Status | Walkers => Type::I64,
            Kinds | Order | NewOrder | Starts | NewStarts | SlotOf | SortedKinds | Lists | ListHeads => Type::I32,
            _ => Type::F64,
        }
    }

    fn role(self) -> BufferRole {
        use Buffer::*;
        match self {
            Atoms | Kinds | Rungs | PairTable => BufferRole::Constant,
            Forces | Status | Order | Starts | SlotOf | Sorted | Anchors => BufferRole::State,
            _ if Self::SAVED.contains(&self) => BufferRole::State,
            _ => BufferRole::Scratch,
        }
    }
}

/// The sizes of one device's share of a run.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub atoms: u64,
    /// `atoms`, rounded up to whole clusters.
    pub stride: u64,
    pub rungs: u64,
    pub first_replica: u64,
    pub replicas: u64,
    /// The same for the replicas whose books are kept here.
    pub first_booked: u64,
    pub booked: u64,
    /// Of each ladder's samples, for the errors.
    pub blocks: u64,
    /// A sum over a replica's atoms is the sum of so many partial ones.
    pub chunks: u64,
    pub records: u64,
    pub pair_values: u64,
    pub minimises: bool,
    pub grid: Option<Grid>,
}

impl Layout {
    pub fn new(setup: &Setup, share: &Share, pair_values: usize) -> Self {
        let (atoms, rungs) = (setup.atoms() as u64, setup.rungs() as u64);
        Self {
            atoms,
            stride: atoms.next_multiple_of(CLUSTER),
            rungs,
            first_replica: share.replicas.start,
            replicas: share.replicas.end - share.replicas.start,
            first_booked: share.booked.start,
            booked: share.booked.end - share.booked.start,
            blocks: WANTED_BLOCKS.div_ceil(setup.exchange.ladders).min(setup.samples()).max(1),
            chunks: if atoms <= MOST_ON_CHIP { 1 } else { atoms.isqrt().next_multiple_of(CLUSTER) },
            records: (RECORD_VALUES / (setup.exchange.ladders * rungs * OBSERVABLES)).clamp(2, MOST_RECORDS),
            pair_values: pair_values as u64,
            minimises: setup.minimise.is_used(),
            grid: None,
        }
    }

    pub fn cells(&self) -> u64 {
        self.grid.as_ref().map_or(0, |grid| grid.cells() * self.replicas)
    }

    pub fn slots(&self) -> u64 {
        self.grid.as_ref().map_or(0, |grid| grid.capacity * self.cells())
    }

    pub fn spec(&self, buffer: Buffer) -> BufferSpec {
        use Buffer::*;
        let (replicas, booked, vector) = (self.replicas, self.booked, 3 * self.stride);
        let if_minimising = |length| if self.minimises { length } else { 1 };
        let shares_lists = self.grid.as_ref().is_some_and(|grid| grid.shares_lists);
        let lists = if shares_lists { self.slots() / CLUSTER } else { self.slots() };
        let length = match buffer {
            Positions | Velocities | Forces | Shares | Anchors => replicas * vector,
            Counters => booked * COUNTERS,
            Moments => booked * (2 + self.blocks),
            Lowest => replicas * if_minimising(1 + vector),
            Histograms => self.rungs * HISTOGRAM_LENGTH,
            Initial => 2,
            Status => STATUS_WORDS,
            Atoms => 4 * self.stride,
            Kinds => self.stride,
            Rungs => 3 * self.rungs,
            PairTable => self.pair_values,
            Partials => replicas * MOST_SUMS * self.chunks,
            Totals => booked * MOST_SUMS,
            Walkers | Rescales => booked,
            Records => self.records * booked * OBSERVABLES,
            FireVelocities | Unquenched => if_minimising(replicas * vector),
            FireControls => replicas * FIRE_CONTROLS,
            Order | NewOrder | SortedKinds => self.slots(),
            Starts | NewStarts => self.cells() * (BINS + 1),
            SlotOf => replicas * self.stride,
            Sorted => 3 * self.slots(),
            Binned => 3 * self.slots() + READ_AHEAD,
            Lists => lists * self.grid.as_ref().map_or(0, |grid| grid.list_capacity) + READ_AHEAD,
            ListHeads => lists,
        };
        BufferSpec { element: buffer.element(), length, role: buffer.role() }
    }
}
