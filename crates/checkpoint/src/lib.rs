//! Durable checkpoints of device memory and of the output so far.
//!
//! A folder holds the two newest snapshots of a run's state and one journal of everything that the run has output.
//! A resumed run replays the journal, so it writes the same output wherever and in whatever format that goes, even
//! if the earlier output is lost. A snapshot names the length and the checksum of the journal that belongs to it.
//!
//! Saving goes journal, snapshot under a temporary name, rename, removal of the oldest, each flushed to the disk
//! before the next. So whenever the process dies or the disk fills, the last snapshot is whole.

mod identity;
mod journal;
mod parts;
mod snapshot;
mod store;

use std::io;
use std::path::{Path, PathBuf};

use blastema_device::DeviceError;
pub use identity::Identity;
pub use parts::{Part, Source};
pub use store::{Start, Store, uses_name};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use `{}` for checkpoints: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("another run is using the checkpoint folder `{}`", .0.display())]
    InUse(PathBuf),
    #[error("`{}` is damaged or incomplete; restore it, or delete its folder to start again", .0.display())]
    Journal(PathBuf),
    #[error("`{}` holds step {step} of an unfinished run", folder.display())]
    Unfinished { folder: PathBuf, step: u64 },
    #[error("`{}` belongs to another run: it differs in {differences}", path.display())]
    Foreign { path: PathBuf, differences: String },
    #[error("`{}` has checkpoint format {format}, but this version of Blastema reads up to {}", path.display(), snapshot::FORMAT_WITH_PARTS)]
    TooNew { path: PathBuf, format: u32 },
    #[error(transparent)]
    Device(#[from] DeviceError),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Says which file an operation was on.
trait About<T> {
    fn about(self, path: &Path) -> Result<T>;
}

impl<T> About<T> for io::Result<T> {
    fn about(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::File { path: path.to_owned(), source })
    }
}

/// Options that make a new file readable by its owner alone.
fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true);
    options
}

/// Feeds the next `length` bytes to a checksum, and says whether there were that many.
fn absorb(checksum: &mut xxhash_rust::xxh3::Xxh3, from: impl io::Read, length: u64) -> io::Result<bool> {
    use io::BufRead;
    let mut from = io::BufReader::with_capacity(1 << 20, from.take(length));
    loop {
        let taken = from.fill_buf().inspect(|bytes| checksum.update(bytes))?.len();
        if taken == 0 {
            return Ok(from.get_ref().limit() == 0);
        }
        from.consume(taken);
    }
}
