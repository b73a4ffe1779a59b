//! The cells of a [`Grid`], kept sorted by the device alone.
//!
//! An atom that strays half a skin from its anchor marks the tick as due. The three kernels that rebuild are launched
//! after every move and return at once unless it is, or unless `detail` forces them:
//!
//! 1. `sort`: each cell collects its atoms from the old cells around it, and ranks them by z. No atom has gone far,
//!    so this takes linear time and no atomic counter.
//! 2. `adopt`: the new order replaces the old.
//! 3. `list`: the [lists of neighbours](super::lists) are written afresh.
//!
//! A cell or a list that runs out of room stops all motion. The host then makes more room and goes back.

use std::array::from_fn;

use blastema_kernel::{Term, Type};

use super::space::{Frame, Triple, dot, minus};
use super::{Site, Writer};
use crate::grid::{BINS, Grid, LEVEL_BITS};
use crate::layout::{Buffer, CLUSTER, Status};

/// The items that sort one cell. Each also counts one bin.
pub const SORTERS: i64 = BINS as i64;
const BIN_SHIFT: i64 = LEVEL_BITS - BINS.ilog2() as i64;

/// A [`Grid`] as parameters.
pub(super) struct Cells<'w, 'b> {
    pub w: &'w Writer<'b>,
    pub grid: &'b Grid,
    frame: Frame<'b>,
    shape: Triple<'b>,
    per_replica: Term<'b>,
    capacity: Term<'b>,
    slots: Term<'b>,
}

/// Eight consecutive slots.
pub(super) struct Cluster<'b> {
    pub number: Term<'b>,
    pub replica: Term<'b>,
    cell: Term<'b>,
    pub first: Term<'b>,
    /// Just after the last one that is occupied, so `first` or less if none is.
    pub end: Term<'b>,
}

impl<'b> Cells<'_, 'b> {
    pub fn position(&self, buffer: Buffer, slot: Term<'b>) -> Triple<'b> {
        [0, 1, 2].map(|axis| self.w.load(buffer, self.slots * axis + slot))
    }

    fn set_position(&self, buffer: Buffer, slot: Term<'b>, position: Triple<'b>) {
        (0..3).for_each(|axis| self.w.store(buffer, self.slots * axis as i64 + slot, position[axis]));
    }

    pub fn cluster(&self, starts: Buffer, slot: Term<'b>) -> Cluster<'b> {
        let first = self.w.cluster_start(slot);
        let cell = first / self.capacity;
        let end = cell * self.capacity + self.w.load(starts, cell * (SORTERS + 1) + SORTERS);
        let (number, replica) = (first / CLUSTER as i64, cell / self.per_replica);
        Cluster { number, replica, cell, first, end: end.min(first + CLUSTER as i64) }
    }

    fn number(&self, replica: Term<'b>, [x, y, z]: Triple<'b>) -> Term<'b> {
        replica * self.per_replica + (x * self.shape[1] + y) * self.shape[2] + z
    }

    /// The cell that a position belongs in, and its level there.
    fn locate(&self, replica: Term<'b>, position: Triple<'b>) -> (Term<'b>, Term<'b>) {
        let (b, wrapped) = (self.w.b, self.frame.wrap(position));
        let [x, y, z] = from_fn(|axis| {
            let scaled = wrapped[axis] * b.parameter(self.grid.resolution()[axis]);
            scaled.max(0.0).min(b.parameter(self.grid.divisions()[axis] - 1.0)).convert(Type::I64)
        });
        (self.number(replica, [x, y, z >> LEVEL_BITS]), z & ((1 << LEVEL_BITS) - 1))
    }

    /// Visits runs of slots that hold all atoms sorted within `half` of `centre`, each with the image of `centre`
    /// that lies beside them.
    pub fn search(
        &self,
        replica: Term<'b>,
        centre: Triple<'b>,
        half: Triple<'b>,
        visit: impl FnOnce(Term<'b>, Term<'b>, Triple<'b>),
    ) {
        let b = self.w.b;
        let bounds = |centre: Triple<'b>, axis: usize| {
            let resolution = b.parameter(self.grid.resolution()[axis]);
            [-half[axis], half[axis]].map(|offset| ((centre[axis] + offset) * resolution).floor().convert(Type::I64))
        };
        // No search goes further than the next image.
        let inside = |centre: Triple<'b>, axis: usize, index: Term<'b>| {
            let image = index.ge(self.shape[axis]).convert(Type::I64) - index.lt(0).convert(Type::I64);
            (index - image * self.shape[axis], self.frame.back(centre, axis, image.convert(Type::F64)))
        };
        // A tilted edge can carry the centre far out of the brick.
        let recentred =
            |centre, axis| if self.grid.frame.is_tilted() { self.frame.wrap_along(centre, axis) } else { centre };

        let [low, high] = bounds(centre, 2).map(|level| level.shift_right_signed(BIN_SHIFT));
        let [bottom, top] = [low, high].map(|bin| bin.shift_right_signed(LEVEL_BITS - BIN_SHIFT));
        b.count(bottom, top + 1, |layer| {
            let bins = [(low - layer * SORTERS).max(0), (high + 1 - layer * SORTERS).min(SORTERS)];
            let (z, centre) = inside(centre, 2, layer);
            let centre = recentred(centre, 1);
            let [low, high] = bounds(centre, 1);
            b.count(low, high + 1, |row| {
                let (y, centre) = inside(centre, 1, row);
                let centre = recentred(centre, 0);
                let [low, high] = bounds(centre, 0);
                b.count(low, high + 1, |column| {
                    let (x, centre) = inside(centre, 0, column);
                    let cell = self.number(replica, [x, y, z]);
                    let slot = |bin| cell * self.capacity + self.w.load(Buffer::Starts, cell * (SORTERS + 1) + bin);
                    visit(slot(bins[0]), slot(bins[1]), centre);
                });
            });
        });
    }
}

impl<'b> Writer<'b> {
    pub(super) fn cells(&self) -> Cells<'_, 'b> {
        let grid = self.layout.grid.as_ref().expect("lists need a grid");
        Cells {
            w: self,
            grid,
            frame: Frame::new(self.b, &grid.frame),
            shape: grid.shape.map(|count| self.size(count)),
            per_replica: self.size(grid.cells()),
            capacity: self.size(grid.capacity),
            slots: self.size(self.layout.slots()),
        }
    }

    pub(super) fn is_clear(&self, status: Status) -> Term<'b> {
        self.load(Buffer::Status, status as i64).equals(0)
    }

    pub(super) fn is_due(&self) -> Term<'b> {
        self.load(Buffer::Status, Status::Due as i64).equals(self.tick) | self.detail.differs(0)
    }

    pub(super) fn unless_overflowed(&self, body: impl FnOnce()) {
        match self.layout.grid {
            Some(_) => self.b.when(self.is_clear(Status::CellOverflow) & self.is_clear(Status::ListOverflow), body),
            None => body(),
        }
    }

    /// Stores a new position wherever forces will look for it.
    pub(super) fn publish(&self, site: Site<'b>, position: Triple<'b>) {
        self.set_vector(Buffer::Positions, site, position);
        let Some(grid) = &self.layout.grid else { return };
        self.cells().set_position(Buffer::Sorted, self.load(Buffer::SlotOf, self.b.item()), position);
        let strayed = minus(position, self.vector(Buffer::Anchors, site));
        let strayed = self.cell.map_or(strayed, |cell| cell.nearest_image(strayed));
        // A little under half the skin, to cover all rounding.
        let allowed = self.b.parameter(0.249 * grid.skin * grid.skin);
        self.b.rarely(dot(strayed, strayed).gt(allowed), || self.raise(Status::Due, self.tick));
    }

    pub(super) fn sort(&self) {
        let (b, cells) = (self.b, self.cells());
        let (grid, cell, lane) = (cells.grid, b.group_index(), b.index_in_group());
        let (counts, keys) = (b.group_array(Type::I64, SORTERS as u32), b.group_array(Type::I64, grid.capacity as u32));
        let each_lane = |start: Term<'b>, end: Term<'b>, body: &dyn Fn(Term<'b>)| {
            b.count(0, (end - start + (SORTERS - 1)) / SORTERS, |round| {
                let index = start + round * SORTERS + lane;
                b.when(index.lt(end), || body(index));
            });
        };
        b.when(self.is_due() & self.is_clear(Status::ListOverflow), || {
            let (replica, column) = (cell / cells.per_replica, cell % cells.per_replica / cells.shape[2]);
            let place = [column / cells.shape[1], column % cells.shape[1], cell % cells.shape[2]];
            let sizes: Triple = from_fn(|axis| b.parameter(grid.frame.sides()[axis] / grid.shape[axis] as f64));
            let centre = from_fn(|axis| (place[axis].convert(Type::F64) + 0.5) * sizes[axis]);
            let half = sizes.map(|size| size * 0.5 + b.parameter(grid.margin));
            let found = b.local(Type::I64);
            let collect = |keep: &dyn Fn(Term<'b>, Term<'b>)| {
                cells.search(replica, centre, half, |start, end, _| {
                    each_lane(start, end, &|slot| {
                        let (home, level) = cells.locate(replica, cells.position(Buffer::Sorted, slot));
                        b.when(home.equals(cell), || {
                            keep(slot, level);
                            b.set(found, b.get(found) + 1);
                        });
                    });
                });
            };
            let count_where = |end: Term<'b>, weight: &dyn Fn(Term<'b>) -> Term<'b>| {
                let sum = b.local_from(b.constant(0_i64));
                b.count(0, end, |index| b.set(sum, b.get(sum) + weight(index).convert(Type::I64)));
                b.get(sum)
            };

            collect(&|_, _| ());
            b.store(counts, lane, b.get(found));
            b.barrier();
            let total = count_where(lane.like(SORTERS), &|other| b.load(counts, other));
            let fits = total.le(cells.capacity);
            b.when(fits, || {
                b.set(found, count_where(lane.like(SORTERS), &|other| other.lt(lane).select(b.load(counts, other), 0)));
                collect(&|slot, level| b.store(keys, b.get(found), (level << 32) | self.load(Buffer::Order, slot)));
            });
            b.barrier();
            let rank = || {
                let below = |bound: Term<'b>| count_where(total, &|other| b.load(keys, other).lt(bound));
                each_lane(lane.like(0), total, &|index| {
                    let key = b.load(keys, index);
                    self.store(Buffer::NewOrder, cell * cells.capacity + below(key), key);
                });
                self.store(Buffer::NewStarts, cell * (SORTERS + 1) + 1 + lane, below((lane + 1) << (BIN_SHIFT + 32)));
            };
            b.branch(fits, rank, || self.raise(Status::CellOverflow, total));
        });
    }

    pub(super) fn adopt(&self) {
        let (b, cells, slot) = (self.b, self.cells(), self.b.item());
        let adopt = || {
            let Cluster { replica, cell, end, .. } = cells.cluster(Buffer::NewStarts, slot);
            let bin = slot - cell * cells.capacity;
            b.when(bin.lt(SORTERS), || {
                let index = cell * (SORTERS + 1) + 1 + bin;
                self.store(Buffer::Starts, index, self.load(Buffer::NewStarts, index));
            });
            b.when(slot.lt(end), || {
                let site = Site { replica, atom: self.load(Buffer::NewOrder, slot) };
                let position = self.vector(Buffer::Positions, site);
                self.store(Buffer::Order, slot, site.atom);
                self.store(Buffer::SlotOf, site.replica * self.stride + site.atom, slot);
                self.set_vector(Buffer::Anchors, site, position);
                cells.set_position(Buffer::Sorted, slot, position);
                cells.set_position(Buffer::Binned, slot, cells.frame.wrap(position));
                self.kind(Buffer::Kinds, site.atom).into_iter().for_each(|k| self.store(Buffer::SortedKinds, slot, k));
            });
        };
        b.when(self.is_due(), || self.unless_overflowed(adopt));
    }
}
