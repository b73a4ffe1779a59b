//! Ordered messages between ranks, and the collective operations built on them.
//!
//! No rank can wait for ever on one that has given up. Sending never waits, and the last thing that a rank sends to
//! every other, whether it succeeds, fails or panics, is a farewell. So whoever waits for a rank gets either its
//! message or its farewell, and in that case gives up in turn. A pause does the same for one piece of work
//! among several.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::direct::Direct;

/// The last byte of each message is its kind. A new protocol takes new values.
pub(crate) const DATA: u8 = 0x10;
const PAUSE: u8 = 0x11;
const FAREWELL: u8 = 0x12;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// [`Communicator::regroup`] or [`Communicator::close`] gives its reason.
    #[error("rank {0} has stopped")]
    Stopped(usize),
    #[error("rank {0} sent an unexpected message; all ranks must run the same build on the same input")]
    Unexpected(usize),
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Carries messages, in order between any two ranks.
pub(crate) trait Transport: Send {
    /// Returns without waiting for the receiver.
    fn send(&mut self, to: usize, message: Vec<u8>);

    fn receive(&mut self, from: usize) -> Vec<u8>;

    /// `false` only if `receive` would wait.
    fn has_message(&mut self, _from: usize) -> bool {
        true
    }

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        None
    }

    /// Whether every message must be received before the transport is dropped.
    fn must_be_drained(&self) -> bool;
}

/// One rank's end of the connections to all others. Clones share it. The default is a rank alone.
#[derive(Clone, Default)]
pub struct Communicator {
    rank: usize,
    others: usize,
    connections: Option<Arc<Mutex<Connections>>>,
}

pub(crate) struct Connections {
    pub transport: Box<dyn Transport>,
    /// By rank: the kind and the word of a pause or a farewell. This rank's own is there once it has been sent.
    endings: Vec<Option<(u8, Vec<u8>)>>,
    rank: usize,
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.size())
    }
}

impl Communicator {
    pub(crate) fn new(rank: usize, size: usize, transport: impl Transport + 'static) -> Self {
        let connections = Connections { transport: Box::new(transport), endings: vec![None; size], rank };
        Self { rank, others: size - 1, connections: Some(Arc::new(Mutex::new(connections))) }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.others + 1
    }

    /// Whether this is rank 0, which gathers, decides and writes the files.
    pub fn leads(&self) -> bool {
        self.rank == 0
    }

    pub fn is_alone(&self) -> bool {
        self.others == 0
    }

    pub(crate) fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.as_ref().expect("there are other ranks").lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends to another rank, without waiting for it.
    pub fn send_bytes(&self, to: usize, bytes: &[u8]) {
        self.connections().transport.send(to, [bytes, &[DATA]].concat());
    }

    /// Waits for another rank's next message, which must fill `bytes`.
    pub fn receive_bytes(&self, from: usize, bytes: &mut [u8]) -> Result<()> {
        let message = self.connections().receive(from)?;
        (message.len() == bytes.len()).then(|| bytes.copy_from_slice(&message)).ok_or(Error::Unexpected(from))
    }

    pub fn send<T: Serialize>(&self, to: usize, value: &T) {
        self.send_bytes(to, &encode(value));
    }

    pub fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        postcard::from_bytes(&self.connections().receive(from)?).map_err(|_| Error::Unexpected(from))
    }

    /// Gives the leader every rank's value, in order, and the others none.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        if !self.leads() {
            self.send(0, &value);
            return Ok(vec![]);
        }
        std::iter::once(Ok(value)).chain((1..self.size()).map(|rank| self.receive(rank))).collect()
    }

    /// Gives every rank what the leader decides. Only the leader calls `decide`.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, decide: impl FnOnce() -> T) -> Result<T> {
        if !self.leads() {
            return self.receive(0);
        }
        let value = decide();
        if !self.is_alone() {
            let bytes = encode(&value);
            (1..self.size()).for_each(|rank| self.send_bytes(rank, &bytes));
        }
        Ok(value)
    }

    /// Gives every rank what the leader makes of all their values, which it gets in order.
    pub fn combine<T, U>(&self, value: T, combine: impl FnOnce(Vec<T>) -> U) -> Result<U>
    where
        T: Serialize + DeserializeOwned,
        U: Serialize + DeserializeOwned,
    {
        let values = self.gather(value)?;
        self.broadcast(|| combine(values))
    }

    /// Ends a piece of work, done or not, and waits for the others to end it. Messages that were not received are
    /// dropped, so that the next piece starts afresh. Returns each rank's word, or its last one if it has left.
    pub fn regroup<T: Serialize + DeserializeOwned>(&self, word: T) -> Vec<Option<T>> {
        self.end(PAUSE, word)
    }

    /// Leaves, and waits for the others to. Returns each rank's last word, which is `None` for one that was dropped
    /// unclosed, as in a panic.
    pub fn close<T: Serialize + DeserializeOwned>(&self, last_word: T) -> Vec<Option<T>> {
        self.end(FAREWELL, last_word)
    }

    fn end<T: Serialize + DeserializeOwned>(&self, kind: u8, word: T) -> Vec<Option<T>> {
        if self.is_alone() {
            return vec![Some(word)];
        }
        let mut connections = self.connections();
        connections.announce(kind, encode(&word));
        connections.drain(kind).iter().map(|word| postcard::from_bytes(word).ok()).collect()
    }
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be encoded")
}

impl Connections {
    pub fn require_present(&self, rank: usize) -> Result<()> {
        if self.endings[rank].is_none() { Ok(()) } else { Err(Error::Stopped(rank)) }
    }

    pub fn receive(&mut self, from: usize) -> Result<Vec<u8>> {
        self.require_present(from)?;
        let mut message = self.transport.receive(from);
        match message.pop() {
            Some(DATA) => Ok(message),
            Some(kind @ (PAUSE | FAREWELL)) => {
                self.endings[from] = Some((kind, message));
                Err(Error::Stopped(from))
            }
            _ => {
                self.endings[from] = Some((FAREWELL, vec![]));
                Err(Error::Unexpected(from))
            }
        }
    }

    fn announce(&mut self, kind: u8, word: Vec<u8>) {
        if self.endings[self.rank].is_some() {
            return;
        }
        for rank in (0..self.endings.len()).filter(|&rank| rank != self.rank) {
            self.transport.send(rank, [&word[..], &[kind]].concat());
        }
        self.endings[self.rank] = Some((kind, word));
    }

    /// Receives up to each rank's next ending of this kind, or its farewell, and returns their words. It takes turns
    /// among them, since one may be held up until its [direct](crate::direct) message is received.
    fn drain(&mut self, wanted: u8) -> Vec<Vec<u8>> {
        let mut awaited: Vec<usize> = (0..self.endings.len()).collect();
        while !awaited.is_empty() {
            awaited.retain(|&rank| {
                self.endings[rank].take_if(|(kind, _)| ![wanted, FAREWELL].contains(kind));
                let is_awaited = self.endings[rank].is_none();
                if is_awaited && self.transport.has_message(rank) {
                    drop(self.receive(rank));
                }
                is_awaited
            });
            std::thread::yield_now();
        }
        let words = self.endings.iter().flatten().map(|(_, word)| word.clone()).collect();
        self.endings.iter_mut().for_each(|ending| _ = ending.take_if(|(kind, _)| *kind == PAUSE));
        words
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.announce(FAREWELL, vec![]);
        if self.transport.must_be_drained() {
            self.drain(FAREWELL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_threads<T: Send>(size: usize, run: impl Fn(Communicator) -> T + Sync) -> Vec<T> {
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                Communicator::for_threads(size).into_iter().map(|ranks| scope.spawn(|| run(ranks))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn values_are_combined_in_the_order_of_ranks() {
        for size in [1, 2, 5] {
            let lists = on_threads(size, |ranks| ranks.combine(ranks.rank(), |all| all).unwrap());
            assert_eq!(lists, vec![Vec::from_iter(0..size); size]);
        }
    }

    #[test]
    fn a_rank_that_gives_up_releases_a_chain_of_waiting_ones() {
        let words = on_threads(4, |ranks| match ranks.rank() {
            3 => ranks.close("out of memory".to_owned()),
            rank => ranks.close(ranks.receive::<u8>(rank + 1).unwrap_err().to_string()),
        });
        let expected = ["rank 1 has stopped", "rank 2 has stopped", "rank 3 has stopped", "out of memory"];
        assert_eq!(words, vec![expected.map(|word| Some(word.to_owned())); 4]);
    }

    #[test]
    fn ranks_start_afresh_after_work_that_failed() {
        let sums = on_threads(3, |ranks| {
            let failed = ranks.rank() == 1 || ranks.combine(100, |_: Vec<usize>| ()).is_err();
            assert_eq!(ranks.regroup(failed), [Some(true); 3]);
            ranks.combine(ranks.rank(), |all| all.iter().sum::<usize>())
        });
        assert_eq!(sums, [Ok(3), Ok(3), Ok(3)]);
    }

    #[test]
    fn a_rank_that_has_left_holds_up_no_later_work() {
        let words = on_threads(2, |ranks| {
            (0..3).filter(|_| ranks.leads()).for_each(|_| assert_eq!(ranks.regroup(5_usize), [Some(5), Some(1)]));
            ranks.close(ranks.rank())
        });
        assert_eq!(words, [[Some(0), Some(1)]; 2]);
    }

    #[test]
    fn a_dropped_rank_has_no_last_word() {
        let words = on_threads(2, |ranks| ranks.leads().then(|| (ranks.gather(0), ranks.close(7))));
        assert_eq!(words[0], Some((Err(Error::Stopped(1)), vec![Some(7), None])));
    }

    #[test]
    fn a_message_of_the_wrong_size_is_an_error() {
        let results = on_threads(2, |ranks| {
            ranks.send_bytes(1 - ranks.rank(), &[1, 2, 3]);
            ranks.receive_bytes(1 - ranks.rank(), &mut vec![0; 3 + ranks.rank()])
        });
        assert_eq!(results, [Ok(()), Err(Error::Unexpected(0))]);
    }
}
