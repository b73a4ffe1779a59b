//! Sets of instances, as runs of ids, so that a slab of a grid is small whatever its size.

use std::ops::Range;

/// The runs are in order, and none is empty or touches another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSet(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for IdSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(runs: I) -> Self {
        let mut runs: Vec<_> = runs.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let joins = next.start <= run.end;
            run.end = if joins { run.end.max(next.end) } else { run.end };
            joins
        });
        Self(runs)
    }
}

impl FromIterator<u64> for IdSet {
    fn from_iter<I: IntoIterator<Item = u64>>(ids: I) -> Self {
        let mut ids: Vec<u64> = ids.into_iter().collect();
        ids.sort_unstable();
        Self(ids.chunk_by(|id, next| next - id <= 1).map(|run| run[0]..run[run.len() - 1] + 1).collect())
    }
}

impl IdSet {
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.runs().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The shortest run that has them all.
    pub fn hull(&self) -> Option<Range<u64>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    pub fn contains(&self, id: u64) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= id)).is_some_and(|run| run.start <= id)
    }

    pub fn add(&mut self, other: &Self) {
        if !other.is_empty() {
            *self = self.runs().chain(other.runs()).collect();
        }
    }

    pub fn within(&self, other: &Self) -> Self {
        self.within_runs(other.runs())
    }

    pub fn without(&self, other: &Self) -> Self {
        let gap_starts = std::iter::once(0).chain(other.runs().map(|run| run.end));
        let gap_ends = other.runs().map(|run| run.start).chain([u64::MAX]);
        self.within_runs(gap_starts.zip(gap_ends).map(|(start, end)| start..end))
    }

    /// `others` are in order and apart.
    fn within_runs(&self, others: impl Iterator<Item = Range<u64>>) -> Self {
        let (mut ours, mut others, mut common) = (self.runs().peekable(), others.peekable(), Vec::new());
        while let (Some(run), Some(other)) = (ours.peek(), others.peek()) {
            let overlap = run.start.max(other.start)..run.end.min(other.end);
            common.extend((!overlap.is_empty()).then_some(overlap));
            _ = if run.end < other.end { ours.next() } else { others.next() };
        }
        Self(common)
    }

    /// With each run's ends moved, and what is then outside `0..limit` dropped.
    pub fn moved(&self, start: i64, end: i64, limit: u64) -> Self {
        let shift = |id: u64, by| id.saturating_add_signed(by).min(limit);
        self.runs().map(|run| shift(run.start, start)..shift(run.end, end)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_agree_with_those_on_bits() {
        let set = |bits: u32| (0..6_u64).rev().filter(|id| bits >> id & 1 == 1).collect::<IdSet>();
        for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
            let mut union = set(a);
            union.add(&set(b));
            assert_eq!([union, set(a).within(&set(b)), set(a).without(&set(b))], [a | b, a & b, a & !b].map(set));
            assert_eq!([set(a).moved(2, 2, 6), set(a).moved(-1, 1, 6)], [a << 2, a >> 1 | a | a << 1].map(set));
            assert_eq!(set(a).contains(u64::from(b % 7)), a >> (b % 7) & 1 == 1);
        }
    }
}
