//! Telling the user what happened.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use blastema_remote::Log;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Wrong results, and workers that died, stalled or failed.
    pub detected: u64,
    /// Times that one or more workers were restored from the checkpoint and replayed the log.
    pub rollbacks: u64,
    /// Times that a spare took a retired worker's place.
    pub migrations: u64,
    /// Checkpoints that were verified and committed.
    pub checkpoints: u64,
    /// What those fetched from the workers.
    pub checkpoint_bytes: u64,
}

/// Reads a virtual device's counts after the device itself has been handed to the engine.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Mutex<Counts>>);

impl Monitor {
    pub fn counts(&self) -> Counts {
        *self.edit()
    }

    pub(crate) fn edit(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Events {
    pub log: Log,
    pub monitor: Monitor,
    /// The last mark. Workers may be some way behind it.
    pub step: u64,
}

impl Events {
    pub fn note(&self, event: impl Display) {
        (self.log)(&format!("step {}: {event}", self.step));
    }

    pub fn detected(&self, event: impl Display) {
        self.monitor.edit().detected += 1;
        self.note(event);
    }

    pub fn rollback(&self, event: impl Display) {
        self.monitor.edit().rollbacks += 1;
        self.note(event);
    }

    pub fn migration(&self, event: impl Display) {
        self.monitor.edit().migrations += 1;
        self.note(event);
    }
}
