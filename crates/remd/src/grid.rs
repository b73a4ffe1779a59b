//! The shape of the grid that large systems are sorted into.
//!
//! A cell is a piece of a thin column along z, with a fixed number of slots. Its atoms are sorted by z, so eight
//! consecutive ones make a compact *cluster*. Neighbours are looked for cluster by cluster.

use std::array::from_fn;
use std::iter::successors;

use blastema_device::DeviceKind;
use rustc_hash::FxHashMap;

use crate::cell::{Cell, Vector, power};
use crate::layout::{CLUSTER, MOST_ON_CHIP};
use crate::setup::Setup;

/// A cell is indexed by so many slices along z, and sorted by `1 << LEVEL_BITS` finer ones.
pub(crate) const BINS: u64 = 32;
pub(crate) const LEVEL_BITS: i64 = 13;
/// Where each atom has its own list, so many items share it out, and so many such teams make a group.
pub(crate) const TEAM: u64 = 4;
pub(crate) const SLOTS_PER_GROUP: u64 = 32;
/// What fits in a group's memory while it is sorted.
const LARGEST_CAPACITY: u64 = 4096;
const CLUSTERS_PER_CELL: f64 = 12.0;
/// Below this, trying all pairs is as fast.
const FEWEST_ATOMS: usize = 400;
/// In units of the smallest atom's size.
const SKIN: f64 = 0.45;
/// A frame is folded if an atom's surroundings are so much denser than the whole, and until that makes them
/// `MOST_CROWDING` times denser still.
const UNEVEN: f64 = 3.0;
const MOST_CROWDING: f64 = 1.3;
/// Along each edge. Many more would leave wrapped positions with too few digits.
const MOST_FOLDS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Grid {
    /// The periodic cell, or a part that tiles it. A cluster of atoms gets a made-up one. Atoms that only seem close
    /// in it cost time, and change nothing.
    pub frame: Cell,
    pub shape: [u64; 3],
    pub capacity: u64,
    pub list_capacity: u64,
    /// Whether there is a list for each cluster, rather than for each atom.
    pub shares_lists: bool,
    pub skin: f64,
    /// The longest cut-off and the skin.
    pub reach: f64,
    /// The furthest that an atom can be from where it was last sorted.
    pub margin: f64,
}

impl Grid {
    /// `None` if lists would not pay, or if the box is so small that a search could meet an atom twice.
    pub fn plan(setup: &Setup, positions: &[Vector], device: DeviceKind) -> Option<Self> {
        let skin = SKIN * setup.potential.length_scale();
        let (reach, margin) = (setup.potential.longest_cutoff() + skin, skin / 2.0 + 1.01 * setup.longest_move());
        if setup.atoms() < FEWEST_ATOMS || !reach.is_finite() {
            return None;
        }
        let extent = |axis: usize| {
            let along = || positions.iter().map(move |position| position[axis]);
            along().fold(f64::MIN, f64::max) - along().fold(f64::MAX, f64::min)
        };
        let frame = setup.system.cell.unwrap_or_else(|| Cell::rectangular(from_fn(|axis| extent(axis) + reach)));
        let frame = folded(frame, positions, reach);
        let (sides, density) = (frame.sides(), setup.atoms() as f64 / frame.volume());
        let width = power(CLUSTER as f64 / density, 1.0 / 3.0);
        let mut shape = [0; 3];
        for (axis, wanted) in [width, width, width * CLUSTERS_PER_CELL].into_iter().enumerate() {
            // A search spans one cell and a margin each way, and whole cells or bins beyond that.
            let spill = if axis == 2 { 1.0 + 2.0 / BINS as f64 } else { 3.0 };
            let fits = |size: f64| sides[axis] > (size + 2.01 * reach).max(size * spill + 2.01 * margin);
            let least = (sides[axis] / wanted).round().clamp(1.0, setup.atoms() as f64) as u64;
            shape[axis] = (least..least + 6).find(|&count| fits(sides[axis] / count as f64))?;
        }
        let room = |span: f64| (density * span * span * span).min(setup.atoms() as f64) as u64 + 32;
        let (shared_room, shares_lists) = (room(width + 2.0 * reach), device != DeviceKind::Gpu);
        // This cube holds two fifths more than the sphere within reach.
        let list_capacity = if shares_lists { shared_room } else { room(1.8 * reach) };
        // A small box needs small cells, whose clusters are half empty.
        let occupancy = setup.atoms() as f64 / shape.iter().product::<u64>() as f64;
        let lanes_per_atom = (occupancy + CLUSTER as f64 / 2.0).max(CLUSTER as f64) / occupancy;
        let pays = (shared_room as f64) * lanes_per_atom < setup.atoms() as f64;
        pays.then_some(Self { frame, shape, capacity: 0, list_capacity, shares_lists, skin, reach, margin })
    }

    pub fn cells(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Cells per length along x and y, and levels per length along z.
    pub fn resolution(&self) -> Vector {
        from_fn(|axis| self.divisions()[axis] / self.frame.sides()[axis])
    }

    pub fn divisions(&self) -> Vector {
        from_fn(|axis| (self.shape[axis] << if axis == 2 { LEVEL_BITS } else { 0 }) as f64)
    }

    /// Each atom as its cell, its level and its number, in the order of the slots.
    pub fn sort(&self, positions: &[Vector]) -> Vec<(u64, u64, i32)> {
        let (resolution, divisions) = (self.resolution(), self.divisions());
        let locate = |(&position, atom)| {
            let wrapped = self.frame.wrap(position);
            let [x, y, z] = from_fn(|axis| (wrapped[axis] * resolution[axis]).min(divisions[axis] - 1.0) as u64);
            ((x * self.shape[1] + y) * self.shape[2] + (z >> LEVEL_BITS), z % (1 << LEVEL_BITS), atom)
        };
        let mut sorted: Vec<_> = positions.iter().zip(0..).map(locate).collect();
        sorted.sort_unstable();
        sorted
    }

    /// With room for replicas as [`Grid::sort`] gives them.
    pub fn fitted(&self, sorted: &[Vec<(u64, u64, i32)>]) -> Option<Self> {
        let cells = sorted.iter().flat_map(|replica| replica.chunk_by(|a, b| a.0 == b.0));
        let fullest = cells.map(|members| members.len() as u64).max().unwrap_or(0);
        self.clone().grown(if fullest > self.capacity { fullest } else { 0 }, 0)
    }

    /// Makes room for cells and lists of these sizes, and some more. `None` if a cell would be too large to sort.
    pub fn grown(mut self, cell: u64, list: u64) -> Option<Self> {
        self.capacity = self.capacity.max((cell + cell / 4 + 8).next_multiple_of(SLOTS_PER_GROUP).max(2 * BINS));
        self.list_capacity = self.list_capacity.max(list + list / 4).next_multiple_of(TEAM);
        (self.capacity <= LARGEST_CAPACITY).then_some(self)
    }
}

/// Halves a frame that is mostly empty, as around a drop or a film, so that the work follows the atoms and not the
/// volume.
fn folded(mut frame: Cell, positions: &[Vector], reach: f64) -> Cell {
    let density = local_density(&frame, positions, reach);
    if density * frame.volume() < UNEVEN * positions.len() as f64 {
        return frame;
    }
    for edge in 0..3 {
        let is_roomy = |half: &Cell| {
            half.sides()[edge] > 4.0 * reach && local_density(half, positions, reach) < MOST_CROWDING * density
        };
        let halves = successors(Some(frame), |frame| Some(frame.halved(edge)).filter(is_roomy));
        frame = halves.take(1 + MOST_FOLDS).last().unwrap_or(frame);
    }
    frame
}

/// The mean density of other atoms in the cube that an atom is in.
fn local_density(frame: &Cell, positions: &[Vector], side: f64) -> f64 {
    let cube = |&position: &Vector| frame.wrap(position).map(|along| (along / side) as i64);
    let mut counts: FxHashMap<[i64; 3], u64> = FxHashMap::default();
    positions.iter().for_each(|position| *counts.entry(cube(position)).or_default() += 1);
    counts.values().map(|count| count * (count - 1)).sum::<u64>() as f64 / positions.len() as f64 / power(side, 3.0)
}

impl Setup {
    /// Roughly how many atoms each one is tried against in a step.
    pub fn partners(&self) -> usize {
        let is_listed = self.atoms() >= FEWEST_ATOMS && self.potential.longest_cutoff().is_finite();
        if is_listed { FEWEST_ATOMS } else { self.atoms() }
    }

    /// Roughly.
    pub fn launches_per_step(&self) -> f64 {
        if self.atoms() as u64 <= MOST_ON_CHIP { 0.0 } else { 5.0 }
    }

    /// An atom that goes further in one step has blown up.
    pub(crate) fn longest_move(&self) -> f64 {
        self.potential.length_scale() / 2.0
    }
}
