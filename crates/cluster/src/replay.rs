//! One rank alone, hearing again what the others told it in an earlier run.
//!
//! It does exactly its own work, on true values, with the machine to itself. So its time is that of one rank of a
//! cluster whose other ranks keep pace with it, on a network that is simulated.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Communicator;
use crate::communicator::Transport;
use crate::threads::Channels;

#[derive(Clone, Copy, Debug)]
pub struct Network {
    pub latency: Duration,
    /// Into one rank, from all its peers together.
    pub bytes_per_second: f64,
}

/// What one rank received.
#[derive(Clone)]
pub struct Tape {
    rank: usize,
    reel: Arc<Mutex<Reel>>,
}

struct Reel {
    /// By sender.
    messages: Vec<Vec<Vec<u8>>>,
    /// How many more bytes it may take. `None` once it has overflowed.
    room: Option<u64>,
}

impl Tape {
    /// Communicators for threads, and a tape of up to so many bytes for one of them. That must not be the leader, whose
    /// clock decides what the others send.
    pub fn among_threads(size: usize, rank: usize, most_bytes: u64) -> (Vec<Communicator>, Self) {
        let reel = Reel { messages: vec![vec![]; size], room: Some(most_bytes) };
        let tape = Self { rank, reel: Arc::new(Mutex::new(reel)) };
        let connect = |(own, channels)| match own == rank {
            true => Communicator::new(own, size, Recorder { channels, tape: tape.clone() }),
            false => Communicator::new(own, size, channels),
        };
        ((0..).zip(Channels::between(size)).map(connect).collect(), tape)
    }

    fn with_reel<T>(&self, act: impl FnOnce(&mut Reel) -> T) -> T {
        act(&mut self.reel.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `None` if the messages did not fit.
    pub fn play(&self, network: Network) -> Option<Communicator> {
        let size = self.with_reel(|reel| reel.room.map(|_| reel.messages.len()))?;
        let player = Player { tape: self.clone(), network, played: vec![0; size], arrival: Instant::now() };
        Some(Communicator::new(self.rank, size, player))
    }
}

struct Recorder {
    channels: Channels,
    tape: Tape,
}

impl Transport for Recorder {
    fn send(&mut self, to: usize, message: Vec<u8>) {
        self.channels.send(to, message);
    }

    fn receive(&mut self, from: usize) -> Vec<u8> {
        let message = self.channels.receive(from);
        self.tape.with_reel(|reel| {
            reel.room = reel.room.and_then(|room| room.checked_sub((message.len() + size_of_val(&message)) as u64));
            reel.messages[from].extend(reel.room.map(|_| message.clone()));
        });
        message
    }

    fn must_be_drained(&self) -> bool {
        false
    }
}

struct Player {
    tape: Tape,
    network: Network,
    /// By sender, how many messages.
    played: Vec<usize>,
    /// When the network is ready to deliver the next message's first byte.
    arrival: Instant,
}

impl Transport for Player {
    /// The peers are taken to send at the same moment.
    fn send(&mut self, _: usize, _: Vec<u8>) {
        self.arrival = Instant::now() + self.network.latency;
    }

    /// Past the end of the tape it gives an empty message, which is an error for any receiver.
    fn receive(&mut self, from: usize) -> Vec<u8> {
        let message = self.tape.with_reel(|reel| reel.messages[from].get(self.played[from]).cloned());
        let message = message.unwrap_or_default();
        self.played[from] += 1;
        self.arrival += Duration::from_secs_f64(message.len() as f64 / self.network.bytes_per_second);
        while Instant::now() < self.arrival {
            std::hint::spin_loop();
        }
        message
    }

    fn must_be_drained(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    const NETWORK: Network = Network { latency: Duration::from_millis(2), bytes_per_second: 1000.0 };

    fn recorded(most_bytes: u64) -> Tape {
        let (ends, tape) = Tape::among_threads(3, 1, most_bytes);
        for (from, value) in [(0, 5_u8), (2, 6), (0, 7)] {
            ends[from].send(1, &value);
            assert_eq!(ends[1].receive(from), Ok(value));
        }
        tape
    }

    #[test]
    fn each_playing_gives_the_messages_again_and_never_early() {
        let tape = recorded(1000);
        for _ in 0..2 {
            let (ranks, began) = (tape.play(NETWORK).unwrap(), Instant::now());
            ranks.send(0, &());
            assert_eq!(
                [2, 0, 0, 0].map(|from| ranks.receive::<u8>(from)),
                [Ok(6), Ok(5), Ok(7), Err(Error::Unexpected(0))]
            );
            assert!(began.elapsed() >= Duration::from_millis(2 + 6));
        }
    }

    #[test]
    fn a_tape_that_overflowed_does_not_play() {
        assert!(recorded(60).play(NETWORK).is_none());
    }
}
