//! Waiting without sleeping, for workers whose client awaits every kernel.
//!
//! A call and its answer pass through several threads, and waking one from an idle core takes up to 50 µs. Each of
//! them therefore watches for its next message for a while, as CUDA itself does. It offers its core all the time, and
//! if anything else takes the offer it goes back to sleeping, which is then the quicker way to be served.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// After a longer wait than this, being woken costs little in proportion.
const SPAN: Duration = Duration::from_millis(5);
/// A turn that takes this long has been given to another thread's work.
const LONG_TURN: Duration = Duration::from_micros(500);
/// How many times as long as such a turn it then does without watching.
const REST_PER_TURN: u32 = 20;

/// By default it never watches.
#[derive(Clone, Copy, Default)]
pub struct Watch {
    /// When it may next do so.
    from: Option<Instant>,
}

impl Watch {
    pub fn new(is_wanted: bool) -> Self {
        Self { from: is_wanted.then(Instant::now) }
    }

    fn until<T>(&mut self, patience: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        let (from, start) = (self.from?, Instant::now());
        let mut now = start;
        while from <= now && now - start < patience.min(SPAN) {
            if let Some(item) = ready() {
                return Some(item);
            }
            thread::yield_now();
            let turn = now.elapsed();
            now += turn;
            if turn > LONG_TURN {
                // The limit is for a process that was suspended.
                self.from = Some(now + REST_PER_TURN * turn.min(SPAN));
                break;
            }
        }
        None
    }

    pub fn receive<T>(&mut self, channel: &Receiver<T>, patience: Duration) -> Result<T, RecvTimeoutError> {
        let began = self.from.map(|_| Instant::now());
        let left = || patience.saturating_sub(began.map_or(Duration::ZERO, |began| began.elapsed()));
        self.until(patience, || channel.try_recv().ok()).map_or_else(|| channel.recv_timeout(left()), Ok)
    }

    pub fn read(&mut self, mut socket: impl Read + AsFd, bytes: &mut [u8]) -> io::Result<usize> {
        let at_once = Timespec::default();
        self.until(SPAN, || (poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&at_once)) != Ok(0)).then_some(()));
        socket.read(bytes)
    }
}

/// A socket that is watched before each read.
pub struct Watched<Socket>(pub Socket, pub Watch);

impl<Socket: Read + AsFd> Read for Watched<Socket> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.1.read(&mut self.0, bytes)
    }
}
