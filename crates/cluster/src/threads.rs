//! Ranks that are threads of one process.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::Communicator;
use crate::communicator::Transport;

/// Waking a thread takes longer than a GPU's step, so a receiver polls for this long before it sleeps.
const POLLING: Duration = Duration::from_micros(500);

/// Both by rank.
#[derive(Default)]
pub(crate) struct Channels {
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Vec<Receiver<Vec<u8>>>,
}

impl Channels {
    /// By rank.
    pub fn between(size: usize) -> Vec<Self> {
        let mut ends: Vec<_> = (0..size).map(|_| Channels::default()).collect();
        for from in 0..size {
            for to in 0..size {
                let (sender, receiver) = channel();
                ends[from].senders.push(sender);
                ends[to].receivers.push(receiver);
            }
        }
        ends
    }
}

impl Communicator {
    /// One for each of `size` threads.
    pub fn for_threads(size: usize) -> Vec<Self> {
        (0..).zip(Channels::between(size)).map(|(rank, channels)| Self::new(rank, size, channels)).collect()
    }
}

impl Transport for Channels {
    fn send(&mut self, to: usize, message: Vec<u8>) {
        // A rank that is gone has left a farewell, which the next `receive` from it finds.
        let _ = self.senders[to].send(message);
    }

    fn receive(&mut self, from: usize) -> Vec<u8> {
        let began = Instant::now();
        while began.elapsed() < POLLING {
            match self.receivers[from].try_recv() {
                Ok(message) => return message,
                Err(_) => std::thread::yield_now(),
            }
        }
        self.receivers[from].recv().unwrap_or_default()
    }

    fn must_be_drained(&self) -> bool {
        false
    }
}
