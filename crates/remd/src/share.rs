//! What each of several ranks does.
//!
//! With enough ladders, each rank takes whole ones and needs nothing from the others. Otherwise the walkers are dealt
//! out, and every rank keeps the *books* of all ladders: the rungs, the tallies and the records. Before each exchange
//! the ranks pool their walkers' energies, and all then come to the same decisions. No position ever travels.

use std::ops::Range;

use crate::layout::Buffer;
use crate::setup::Setup;

#[derive(Clone, Debug)]
pub(crate) struct Share {
    /// The walkers that this rank moves, numbered over all ladders.
    pub replicas: Range<u64>,
    /// Those whose books it keeps.
    pub booked: Range<u64>,
    /// Off if there are more ranks than walkers, and this one only shadows the last.
    pub owns_replicas: bool,
    /// Off if they are a copy of the leader's.
    pub owns_books: bool,
    pub splits_ladders: bool,
}

impl Share {
    pub fn of(setup: &Setup, rank: usize, size: usize) -> Self {
        let (ladders, rungs, rank, size) = (setup.exchange.ladders, setup.rungs() as u64, rank as u64, size as u64);
        if ladders >= size {
            let replicas = rank * ladders / size * rungs..(rank + 1) * ladders / size * rungs;
            let booked = replicas.clone();
            return Self { replicas, booked, owns_replicas: true, owns_books: true, splits_ladders: false };
        }
        let (all, busy) = (ladders * rungs, size.min(ladders * rungs));
        let place = rank.min(busy - 1);
        let replicas = place * all / busy..(place + 1) * all / busy;
        Self { replicas, booked: 0..all, owns_replicas: rank < busy, owns_books: rank == 0, splits_ladders: true }
    }

    /// The replicas that a saved buffer holds here and whether they count, unless it is not laid out by replica.
    pub fn holding(&self, buffer: Buffer) -> Option<(Range<u64>, bool)> {
        match buffer {
            Buffer::Positions | Buffer::Velocities | Buffer::Lowest => {
                Some((self.replicas.clone(), self.owns_replicas))
            }
            Buffer::Counters | Buffer::Moments => Some((self.booked.clone(), self.owns_books)),
            _ => None,
        }
    }
}
