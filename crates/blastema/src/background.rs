//! A thread that writes while the device computes.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

/// What the thread does.
pub(crate) trait Scribe: Send + 'static {
    type Batch: Default + Send + 'static;

    fn write(&mut self, batch: &Self::Batch) -> io::Result<()>;

    /// Called once no more will come, whether or not the run succeeded.
    fn close(self) -> io::Result<()>;
}

/// A fixed number of batches go round, so a slow disk holds up the run instead of filling the memory.
pub(crate) struct Background<S: Scribe> {
    to_write: Option<Sender<S::Batch>>,
    written: Receiver<S::Batch>,
    idle: Vec<S::Batch>,
    away: usize,
    thread: Option<JoinHandle<io::Result<()>>>,
    /// Every call after a failure repeats it.
    failure: Option<io::Error>,
}

impl<S: Scribe> Background<S> {
    pub fn start(mut scribe: S, batches: usize) -> io::Result<Self> {
        let ((to_write, inbox), (outbox, written)) = (channel(), channel());
        let thread = std::thread::Builder::new().name("output".into()).spawn(move || {
            for batch in inbox {
                scribe.write(&batch)?;
                _ = outbox.send(batch);
            }
            scribe.close()
        })?;
        let idle = (0..batches).map(|_| S::Batch::default()).collect();
        Ok(Self { to_write: Some(to_write), written, idle, away: 0, thread: Some(thread), failure: None })
    }

    /// A batch with whatever it held before. It must be sent before the next is taken.
    pub fn take(&mut self) -> io::Result<S::Batch> {
        // One that has been used is preferred, since its memory is in place.
        while let Ok(batch) = self.written.try_recv() {
            self.put_back(batch);
        }
        if self.idle.is_empty() {
            self.await_one()?;
        }
        Ok(self.idle.pop().unwrap_or_default())
    }

    pub fn send(&mut self, batch: S::Batch) -> io::Result<()> {
        self.away += 1;
        let is_sent = self.to_write.as_ref().is_some_and(|to_write| to_write.send(batch).is_ok());
        if is_sent { Ok(()) } else { self.finish() }
    }

    /// Waits until all that was sent is written.
    pub fn drain(&mut self) -> io::Result<()> {
        (0..self.away).try_for_each(|_| self.await_one())
    }

    fn await_one(&mut self) -> io::Result<()> {
        match self.written.recv() {
            Ok(batch) => self.put_back(batch),
            Err(_) => self.finish()?,
        }
        Ok(())
    }

    fn put_back(&mut self, batch: S::Batch) {
        self.away -= 1;
        self.idle.push(batch);
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.to_write = None;
        if let Some(thread) = self.thread.take() {
            self.failure = thread.join().unwrap_or_else(|_| Err(io::Error::other("the writer crashed"))).err();
        }
        self.failure.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}

impl<S: Scribe> Drop for Background<S> {
    fn drop(&mut self) {
        // Whoever needed the outcome has asked for it.
        _ = self.finish();
    }
}
