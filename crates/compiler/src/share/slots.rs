//! Which instance each position in a class's columns holds.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::IdSet;
use crate::layout::ALIGNMENT;

#[derive(Clone, Debug)]
pub struct Slots {
    /// At least 1, since a kernel loads from slot 0 in place of a missing source.
    pub count: u64,
    pub owned: Range<u64>,
    /// Owned slots whose step reads no ghost.
    pub interior: Range<u64>,
    pub numbering: Numbering,
}

#[derive(Clone, Debug)]
pub enum Numbering {
    /// A slot's id is the slot plus this. Ghosts lie before and after the owned slots, so a grid's neighbours are at
    /// their usual distances.
    Shifted(i64),
    /// The id in each slot, and the reverse. The boundary comes first, then the interior, then ghosts.
    Listed(Vec<u32>, FxHashMap<u32, u32>),
}

impl Slots {
    pub(crate) fn whole(instances: u64) -> Self {
        Self { count: instances, owned: 0..instances, interior: 0..instances, numbering: Numbering::Shifted(0) }
    }

    /// `owned` is one run. `present` includes it.
    pub(crate) fn shifted(owned: &IdSet, boundary: &IdSet, present: &IdSet) -> Self {
        let present = present.hull().unwrap_or(0..1);
        let ids = owned.hull().unwrap_or(present.start..present.start);
        let first = (ids.start - present.start).next_multiple_of(ALIGNMENT);
        let slot = |id: u64| id + first - ids.start;
        let longest = owned.without(boundary).runs().max_by_key(|run| run.end - run.start);
        Self {
            count: slot(present.end),
            owned: first..slot(ids.end),
            interior: longest.map_or(first..first, |run| slot(run.start)..slot(run.end)),
            numbering: Numbering::Shifted(ids.start as i64 - first as i64),
        }
    }

    pub(crate) fn listed(owned: &IdSet, boundary: &IdSet, present: &IdSet) -> Self {
        let mut ids = Vec::new();
        let [boundary, owned, _] =
            [boundary.within(owned), owned.without(boundary), present.without(owned)].map(|set| {
                ids.extend(set.ids().map(|id| id as u32));
                ids.len() as u64
            });
        ids.resize(ids.len().max(1), 0);
        let (count, slots) = (ids.len() as u64, ids.iter().copied().zip(0..).collect());
        Self { count, owned: 0..owned, interior: boundary..owned, numbering: Numbering::Listed(ids, slots) }
    }

    /// The global id in a slot. The padding that aligns the owned slots may have none that exists.
    pub fn id(&self, slot: u64) -> u64 {
        match &self.numbering {
            Numbering::Shifted(shift) => slot.saturating_add_signed(*shift),
            Numbering::Listed(ids, _) => ids[slot as usize].into(),
        }
    }

    pub fn slot(&self, id: u64) -> Option<u64> {
        match &self.numbering {
            Numbering::Shifted(shift) => id.checked_add_signed(-shift).filter(|&slot| slot < self.count),
            Numbering::Listed(_, slots) => slots.get(&(id as u32)).map(|&slot| slot.into()),
        }
    }

    pub fn owned_slot(&self, id: u64) -> Option<u64> {
        self.slot(id).filter(|slot| self.owned.contains(slot))
    }

    pub fn owned_count(&self) -> u64 {
        self.owned.end - self.owned.start
    }

    /// The ids in the owned slots, in the slots' order.
    pub fn owned_ids(&self) -> Vec<Range<u64>> {
        let run = |first: u64, length: u64| self.id(first)..self.id(first) + length;
        let Numbering::Listed(ids, _) = &self.numbering else { return vec![run(self.owned.start, self.owned_count())] };
        let runs = ids[..self.owned.end as usize].chunk_by(|id, next| id + 1 == *next);
        runs.map(|ids| u64::from(ids[0])..u64::from(ids[0]) + ids.len() as u64).collect()
    }
}
