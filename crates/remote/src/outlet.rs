//! The writing end of a connection, which has a thread of its own but can do without waking it.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::wire::Frame;

const BUFFER_BYTES: usize = 64 << 10;

pub type Writer = BufWriter<Box<dyn Write + Send>>;

pub struct Outlet {
    writer: Mutex<Writer>,
    /// Frames that have been handed to the thread and are not yet written. No other may overtake them.
    queued: AtomicUsize,
}

impl Outlet {
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self { writer: Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, Box::new(writer))), queued: 0.into() }
    }

    /// Writes the frame on this thread if the caller `may_write` and nothing else is being written, and otherwise has
    /// it put in the thread's `queue`. If writing fails, the reader finds out why.
    pub fn send(&self, frame: Frame, may_write: bool, queue: impl FnOnce(Frame)) {
        if let Some(mut writer) = (may_write && self.queued() == 0).then(|| self.writer.try_lock().ok()).flatten() {
            let _ = frame.write(&mut *writer).and_then(|()| writer.flush());
        } else {
            self.queued.fetch_add(1, Ordering::SeqCst);
            queue(frame);
        }
    }

    pub fn queued(&self) -> usize {
        self.queued.load(Ordering::SeqCst)
    }

    /// For the thread.
    pub fn writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the thread, which flushes afterwards.
    pub fn write_queued(&self, frame: &Frame, writer: &mut Writer) -> io::Result<()> {
        frame.write(writer)?;
        self.queued.fetch_sub(1, Ordering::SeqCst);
        Ok(())
    }
}
