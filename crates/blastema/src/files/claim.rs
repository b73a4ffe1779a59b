//! Keeps two runs from growing one `.partial`. The first to end would give the other's unfinished file its name.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A run may write more files than it can hold open. Another with the same outputs meets the first of them.
const MOST_HELD: usize = 128;
static HELD: AtomicUsize = AtomicUsize::new(0);

/// A lock that goes with the process. Where there are none, or they would keep this run itself out, it does nothing.
#[derive(Default)]
pub struct Claim(Mutex<Option<Lock>>);

struct Lock(File);

impl Lock {
    fn on(path: &Path) -> io::Result<Option<Self>> {
        let is_lockable = cfg!(unix) && path.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_dir());
        // NFS locks only what is open for writing, which a folder cannot be.
        let open = || File::options().write(true).open(path).or_else(|_| File::open(path)).ok();
        let Some(file) = is_lockable.then(open).flatten() else { return Ok(None) };
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("another run is writing it"));
        }
        HELD.fetch_add(1, Relaxed);
        Ok(Some(Self(file)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the handle.
        _ = self.0.unlock();
        HELD.fetch_sub(1, Relaxed);
    }
}

pub fn require_free(path: &Path) -> io::Result<()> {
    Lock::on(path).map(drop)
}

impl Claim {
    /// Lets `make` replace what is at `path`, unless another run has claimed that, and claims what it makes.
    pub fn take<T>(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        self.release();
        let made = require_free(path).and_then(|()| make(path))?;
        self.hold(Lock::on(path)?.filter(|_| HELD.load(Relaxed) <= MOST_HELD));
        Ok(made)
    }

    pub fn release(&self) {
        self.hold(None);
    }

    fn hold(&self, lock: Option<Lock>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = lock;
    }
}
