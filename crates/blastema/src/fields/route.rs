//! From the ranks that compute cells to the ranks that write them.

use std::ops::Range;

use blastema_cluster::{Communicator, Result, share_start};
use blastema_engine::RunError;
use blastema_results::Chunks;

/// Which chunks each rank writes: those that begin in its share, if all have equal runs of cells. So with slabs only
/// the ends travel, and the leader always has the first chunk.
pub(super) struct Writers {
    /// By rank, and then the end.
    first_chunks: Vec<usize>,
    first_cells: Vec<u64>,
    rank: usize,
}

impl Writers {
    pub fn new(chunks: &Chunks, ranks: &Communicator) -> Self {
        let mut starts: Vec<u64> = (0..chunks.count()).map(|chunk| chunks.cells(chunk).start).collect();
        let cells = chunks.cells(chunks.count() - 1).end;
        let share = |rank: usize| share_start(cells, rank, ranks.size());
        let first_chunks: Vec<usize> =
            (0..=ranks.size()).map(|rank| starts.partition_point(|&start| start < share(rank))).collect();
        starts.push(cells);
        Self {
            first_cells: first_chunks.iter().map(|&chunk| starts[chunk]).collect(),
            first_chunks,
            rank: ranks.rank(),
        }
    }

    pub fn own_chunks(&self) -> Range<usize> {
        self.first_chunks[self.rank]..self.first_chunks[self.rank + 1]
    }

    /// Of this rank's chunks.
    pub fn cell_count(&self) -> usize {
        (self.first_cells[self.rank + 1] - self.first_cells[self.rank]) as usize
    }
}

pub(super) struct Route {
    /// How many cells this rank computes.
    pub owned: usize,
    /// By rank: runs among those.
    outgoing: Vec<Vec<Range<usize>>>,
    /// By rank: runs among the cells that this rank writes.
    incoming: Vec<Vec<Range<usize>>>,
    scratch: Vec<f64>,
}

impl Route {
    /// `ids` are those of this rank's cells, in the order of their values.
    pub fn new(ids: &[Range<u64>], writers: &Writers, ranks: &Communicator) -> Result<Self> {
        let (mut outgoing, mut owned) = (vec![vec![]; ranks.size()], 0);
        let mut places: Vec<Vec<Range<usize>>> = outgoing.clone();
        for mut run in ids.iter().cloned() {
            while !run.is_empty() {
                let writer = writers.first_cells.partition_point(|&first| first <= run.start) - 1;
                let count = (run.end.min(writers.first_cells[writer + 1]) - run.start) as usize;
                let place = (run.start - writers.first_cells[writer]) as usize;
                outgoing[writer].push(owned..owned + count);
                places[writer].push(place..place + count);
                (owned, run.start) = (owned + count, run.start + count as u64);
            }
        }
        let (own, all) = (ranks.rank(), 0..ranks.size());
        all.clone().filter(|&rank| rank != own).for_each(|rank| ranks.send(rank, &places[rank]));
        let incoming = all.map(|rank| if rank == own { Ok(places[own].clone()) } else { ranks.receive(rank) });
        Ok(Self { owned, outgoing, incoming: incoming.collect::<Result<_>>()?, scratch: vec![] })
    }

    /// Fills `written` with the cells that this rank writes. `read` gives those that it computes.
    pub fn deliver(
        &mut self,
        ranks: &Communicator,
        written: &mut [f64],
        read: impl FnOnce(&mut [f64]) -> std::result::Result<(), RunError>,
    ) -> std::result::Result<(), RunError> {
        let own = ranks.rank();
        if self.owned == written.len()
            && self.outgoing[own] == self.incoming[own]
            && total(&self.outgoing[own]) == self.owned
        {
            return read(written);
        }
        self.scratch.resize(self.owned, 0.0);
        read(&mut self.scratch)?;
        for (rank, runs) in self.outgoing.iter().enumerate().filter(|&(rank, runs)| rank != own && !runs.is_empty()) {
            let message = runs.iter().map(|run| &self.scratch[run.clone()]).collect::<Vec<_>>().concat();
            ranks.send_bytes(rank, bytemuck::cast_slice(&message));
        }
        for (from, to) in self.outgoing[own].iter().zip(&self.incoming[own]) {
            written[to.clone()].copy_from_slice(&self.scratch[from.clone()]);
        }
        for (rank, runs) in self.incoming.iter().enumerate().filter(|&(rank, runs)| rank != own && !runs.is_empty()) {
            let mut message = vec![0.0; total(runs)];
            ranks.receive_bytes(rank, bytemuck::cast_slice_mut(&mut message))?;
            runs.iter().cloned().flatten().zip(message).for_each(|(place, value)| written[place] = value);
        }
        Ok(())
    }
}

fn total(runs: &[Range<usize>]) -> usize {
    runs.iter().map(Range::len).sum()
}

#[cfg(test)]
mod tests {
    use blastema_results::{Cells, Format, Layout, Store};

    use super::*;

    #[test]
    fn scattered_cells_reach_their_writers_in_order() {
        let layout = Layout { cells: Cells::All(600_000), ..Layout::of_columns(vec![], Default::default()) };
        let store = Store::new("unused".into(), Format::Zarr, layout);
        let as_rank = |ranks: Communicator| {
            // Blocks are dealt out in turn, last first. Of four ranks, one has no chunk.
            let blocks = (0..80).rev().skip(ranks.rank()).step_by(ranks.size());
            let ids: Vec<Range<u64>> = blocks.map(|block| 7500 * block..7500 * (block + 1)).collect();
            let writers = Writers::new(store.chunks(), &ranks);
            let (mut route, mut written) =
                (Route::new(&ids, &writers, &ranks).unwrap(), vec![0.0; writers.cell_count()]);
            let read = |owned: &mut [f64]| {
                owned.iter_mut().zip(ids.iter().cloned().flatten()).for_each(|(value, id)| *value = id as f64);
                Ok(())
            };
            route.deliver(&ranks, &mut written, read).map(|()| written).unwrap()
        };
        for size in [1, 4] {
            let all: Vec<f64> = std::thread::scope(|scope| {
                let ends = Communicator::for_threads(size).into_iter();
                let threads: Vec<_> = ends.map(|ranks| scope.spawn(|| as_rank(ranks))).collect();
                threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
            });
            assert!(all.into_iter().eq((0..600_000).map(f64::from)));
        }
    }
}
