//! Lists of neighbours: how each kind is written, and how forces are summed from it.
//!
//! On a CPU a cluster shares one list, so that each partner is loaded once for a whole vector.
//!
//! On a GPU each atom has its own, about a third as long, and a *team* of items shares out its entries. A warp then
//! stands for one cluster. Its items read slots that lie close together, and all take the same branches. A cluster's
//! lists are interleaved so that item `k` of the warp has the entries `k`, `k + 32` and so on.

use std::array::from_fn;

use blastema_kernel::{Term, Type};

use super::cells::{Cells, Cluster};
use super::pairs::{Atom, PairResult, PairSums, Subtotal};
use super::space::{Triple, dot, minus};
use super::{Site, Writer};
use crate::grid::{SLOTS_PER_GROUP, TEAM};
use crate::layout::{Buffer, CLUSTER, Status};

const WARP: i64 = (TEAM * CLUSTER) as i64;
/// For each item of a team. More would take registers, and so warps.
const PAIRS_AT_ONCE: i64 = 2;
/// An atom's own list is a whole number of these.
const ROUND: i64 = TEAM as i64 * PAIRS_AT_ONCE;
const TRIED_AT_ONCE: i64 = 8;

impl<'b> Writer<'b> {
    pub(super) fn list(&self) {
        let (b, cells) = (self.b, self.cells());
        b.when(self.is_due() & self.is_clear(Status::CellOverflow), || {
            let cluster = cells.cluster(Buffer::Starts, b.item());
            if cells.grid.shares_lists {
                b.when(cluster.first.lt(cluster.end), || cells.list_for_cluster(&cluster));
            } else {
                b.when(b.item().lt(cluster.end), || cells.list_for_atom(&cluster));
            }
        });
    }

    /// An item for each slot.
    pub(super) fn forces_from_shared_lists(&self, measures: bool) {
        let (b, cells) = (self.b, self.cells());
        let cluster = cells.cluster(Buffer::Starts, b.item());
        let forces = || {
            let own = cells.atom(b.item().min(cluster.end - 1));
            let [length, is_inside] = cells.head(cluster.number);
            let sums = PairSums::new(self, own, length, measures);
            let list = cluster.number * self.size(cells.grid.list_capacity);
            cells.imaged_unless(is_inside, |imaged| {
                sums.visit(imaged, |index| cells.atom(self.load(Buffer::Lists, list + index)));
            });
            let result = sums.finish();
            b.when(b.item().lt(cluster.end), || cells.deliver(&cluster, own, result));
        };
        b.when(cluster.first.lt(cluster.end), || self.unless_overflowed(forces));
    }

    /// A team for each slot. The teams leave their subtotals in group memory, where the first items add them up.
    pub(super) fn forces_from_own_lists(&self, measures: bool) {
        let (b, cells, lane) = (self.b, self.cells(), self.b.index_in_group());
        let (team, teams) = (TEAM as i64, SLOTS_PER_GROUP as i64);
        let pool = Subtotal::arrays(b, measures, (team * teams) as u32);
        let if_occupied = |slot: Term<'b>, body: &dyn Fn(&Cluster<'b>, Atom<'b>)| {
            let cluster = cells.cluster(Buffer::Starts, slot);
            self.unless_overflowed(|| b.when(slot.lt(cluster.end), || body(&cluster, cells.atom(slot))));
        };
        if_occupied(b.item() >> i64::from(team.ilog2()), &|cluster, own| {
            cells.sum_own_entries(cluster, own, measures).store(&pool, lane);
        });
        b.barrier();
        b.when(lane.lt(teams), || {
            if_occupied(b.group_index() * teams + lane, &|cluster, own| {
                let parts = (0..team).map(|member| Subtotal::load(&pool, lane * team + member));
                let total = parts.reduce(Subtotal::plus).expect("a team has members");
                cells.deliver(cluster, own, total.finish(self));
            });
        });
    }
}

impl<'b> Cells<'_, 'b> {
    fn atom(&self, slot: Term<'b>) -> Atom<'b> {
        let position = self.position(Buffer::Sorted, slot);
        Atom { position, kind: self.w.kind(Buffer::SortedKinds, slot), identity: slot }
    }

    fn deliver(&self, cluster: &Cluster<'b>, own: Atom<'b>, result: PairResult<'b>) {
        let site = Site { replica: cluster.replica, atom: self.w.load(Buffer::Order, own.identity) };
        self.w.deliver(site, own.position, result);
    }

    /// The lowest corner, the centre and the highest corner.
    fn bounding_box(&self, cluster: &Cluster<'b>) -> [Triple<'b>; 3] {
        let b = self.w.b;
        let corners = [f64::MAX, f64::MIN].map(|far| [far; 3].map(|far| b.local_from(b.constant(far))));
        b.count(cluster.first, cluster.end, |slot| {
            for (axis, along) in self.position(Buffer::Binned, slot).into_iter().enumerate() {
                b.set(corners[0][axis], along.min(b.get(corners[0][axis])));
                b.set(corners[1][axis], along.max(b.get(corners[1][axis])));
            }
        });
        let [low, high] = corners.map(|corner| corner.map(|local| b.get(local)));
        [low, from_fn(|axis| (low[axis] + high[axis]) * 0.5), high]
    }

    /// A list's length, and whether its cluster is so far inside the box that no partner can be an image.
    fn head(&self, list: Term<'b>) -> [Term<'b>; 2] {
        let head = self.w.load(Buffer::ListHeads, list);
        [head >> 1, (head & 1).differs(0)]
    }

    fn set_head(&self, list: Term<'b>, length: Term<'b>, [low, high]: [Triple<'b>; 2]) {
        let (w, b, grid) = (self.w, self.w.b, self.grid);
        let clearance = b.parameter(grid.reach + grid.skin);
        let [x, y, z] = from_fn(|axis| {
            low[axis].gt(clearance) & (high[axis] + clearance).lt(b.parameter(grid.frame.sides()[axis]))
        });
        w.store(Buffer::ListHeads, list, length * 2 + (x & y & z).convert(Type::I64));
        b.rarely(length.ge(w.size(grid.list_capacity)), || w.raise(Status::ListOverflow, length));
    }

    fn imaged_unless(&self, is_inside: Term<'b>, visit: impl Fn(bool)) {
        // The faces of a tilted box are not among those of its parts.
        match self.w.setup.system.cell.filter(|cell| !cell.is_tilted() || *cell == self.grid.frame) {
            Some(_) => self.w.b.branch(is_inside, || visit(false), || visit(true)),
            None => visit(true),
        }
    }

    /// Lists the slots within reach of the bounding box. All items of a cluster do the same, which a CPU does once,
    /// and the first of them writes.
    fn list_for_cluster(&self, cluster: &Cluster<'b>) {
        let (w, b, grid) = (self.w, self.w.b, self.grid);
        let (room, [low, centre, high]) = (w.size(grid.list_capacity), self.bounding_box(cluster));
        let (half, reach) = (minus(high, centre), b.parameter(grid.reach));
        let (length, writes) = (b.local_from(b.constant(0_i64)), b.item().equals(cluster.first));
        let (list, reach_squared) = (cluster.number * room, reach * reach);
        self.search(cluster.replica, centre, half.map(|half| half + reach), |start, end, centre| {
            b.count(start, end, |slot| {
                let offset = minus(self.position(Buffer::Binned, slot), centre);
                let outside = from_fn(|axis| offset[axis].abs().max(half[axis]) - half[axis]);
                // Always storing, and then perhaps storing over it, needs no branch.
                let (index, kept) = (list + b.get(length).min(room - 1), slot.convert(Type::I32));
                b.when(writes, || w.store(Buffer::Lists, index, kept));
                b.set(length, b.get(length) + dot(outside, outside).lt(reach_squared).convert(Type::I64));
            });
        });
        b.when(writes, || self.set_head(cluster.number, b.get(length), [low, high]));
    }

    /// The items of a cluster go through the same slots, so they stay in step and share their loads, but each keeps
    /// only those within reach of its own atom.
    fn list_for_atom(&self, cluster: &Cluster<'b>) {
        let (w, b, own) = (self.w, self.w.b, self.w.b.item());
        let (room, [low, centre, high]) = (w.size(self.grid.list_capacity), self.bounding_box(cluster));
        let (reach, off_centre) = (b.parameter(self.grid.reach), minus(centre, self.position(Buffer::Binned, own)));
        let (half, reach_squared) = (minus(high, centre).map(|half| half + reach), reach * reach);
        let (list, length) =
            (cluster.first * room + (own - cluster.first) * TEAM as i64, b.local_from(b.constant(0_i32)));
        let last = (room - 1).convert(Type::I32);
        let append = |slot: Term<'b>| {
            let entry = b.get(length).min(last);
            let offset = (entry & -(TEAM as i64)) * (CLUSTER as i64 - 1) + entry;
            w.store(Buffer::Lists, list + offset.convert(Type::I64), slot);
            b.set(length, b.get(length) + 1);
        };
        self.search(cluster.replica, centre, half, |start, end, centre| {
            let image = minus(centre, off_centre);
            b.count(0, (end - start + (TRIED_AT_ONCE - 1)) >> i64::from(TRIED_AT_ONCE.ilog2()), |round| {
                let first = start + round * TRIED_AT_ONCE;
                let left = (end - first).convert(Type::I32);
                // All loads come before the first store. The last round reads beyond the run, and ignores that.
                let is_near = |k: i64| {
                    let offset = minus(self.position(Buffer::Binned, first + k), image);
                    left.gt(k) & dot(offset, offset).lt(reach_squared)
                };
                let found: Vec<_> = (0..TRIED_AT_ONCE).map(is_near).collect();
                (0..).zip(found).for_each(|(k, is_near)| b.when(is_near, || append(first + k)));
            });
        });
        // The atom itself adds nothing, so it fills up the last round of pairs.
        let found = b.get(length).convert(Type::I64);
        let filled = (found + (ROUND - 1)) & -ROUND;
        b.count(found, filled, |_| append(own));
        self.set_head(own, filled, [low, high]);
    }

    fn sum_own_entries(&self, cluster: &Cluster<'b>, own: Atom<'b>, measures: bool) -> Subtotal<'b> {
        let (w, b) = (self.w, self.w.b);
        let entries = cluster.first * w.size(self.grid.list_capacity) + (b.item() & (WARP - 1));
        // Entries are fetched a round ahead, and not widened until then, so that nothing waits for them.
        let fetch = |round: Term<'b>, k: i64| {
            b.load(w.memory(Buffer::Lists), entries + round * (PAIRS_AT_ONCE * WARP) + k * WARP)
        };
        let ahead: Vec<_> = (0..PAIRS_AT_ONCE).map(|k| b.local_from(fetch(b.constant(0_i64), k))).collect();
        let [length, is_inside] = self.head(own.identity);
        let rounds = length >> i64::from(ROUND.ilog2());
        let sums = PairSums::new(w, own, rounds * PAIRS_AT_ONCE, measures);
        let partners = |round: Term<'b>| {
            let partners = ahead.iter().map(|&entry| self.atom(b.get(entry).convert(Type::I64))).collect();
            (0..).zip(&ahead).for_each(|(k, &entry)| b.set(entry, fetch(round + 1, k)));
            partners
        };
        self.imaged_unless(is_inside, |imaged| b.attempt(|| sums.visit_rounds(imaged, rounds, partners)));
        sums.subtotal()
    }
}
