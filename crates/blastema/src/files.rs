//! Output files and folders that take their name only when they are complete.

mod claim;
mod distinct;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;
use blastema_results::Store;

use crate::Error;
use claim::Claim;
pub(crate) use distinct::Taken;

/// A place that can be written, as far as can be told without disturbing what is there.
pub(crate) struct Destination {
    /// As the user wrote it.
    pub shown: PathBuf,
    /// With links followed.
    pub complete: PathBuf,
    /// `None` for a pipe or a device, which is written directly.
    pub partial: Option<PathBuf>,
    /// A file that belongs with it.
    pub companion: Option<Box<Destination>>,
    claim: Claim,
    /// Whether it is put on the disk before it takes its name.
    is_secured: bool,
}

impl Destination {
    fn at(shown: &Path, complete: PathBuf, partial: Option<PathBuf>) -> Self {
        Self { shown: shown.into(), complete, partial, companion: None, claim: Claim::default(), is_secured: true }
    }

    #[must_use]
    pub fn with_companion(self, companion: Option<Self>) -> Self {
        Self { companion: companion.map(Box::new), ..self }
    }

    /// For one of thousands of small files, where waiting for the disk would take longer than the run.
    #[must_use]
    pub fn unsecured(self) -> Self {
        Self { is_secured: false, ..self }
    }

    pub fn new(path: &Path) -> Result<Self, Problem> {
        Self::examine(path).map_err(|error| cannot_write(path, &error))
    }

    fn examine(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let names_folder = path.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        let name = path.file_name().filter(|_| !names_folder && !existing.as_ref().is_some_and(fs::Metadata::is_dir));
        name.ok_or_else(|| io::Error::other("it is a folder"))?;
        let complete = match existing {
            // `/dev/stdout` may lead to a regular file, which is not ours to replace.
            Some(file) if !file.is_file() || path.starts_with("/dev/fd") || path.parent() == Some("/dev".as_ref()) => {
                return Ok(Self::at(path, path.into(), None));
            }
            Some(file) if file.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            _ => resolve(path)?,
        };
        let partial = complete.with_added_extension("partial");
        match File::create_new(&partial) {
            Ok(_) => fs::remove_file(&partial)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists && partial.is_file() => {
                File::options().append(true).open(&partial)?;
                claim::require_free(&partial)?;
            }
            Err(error) => return Err(error),
        }
        Ok(Self::at(path, complete, Some(partial)))
    }

    /// For a [`Store`]. Only another one is ever replaced.
    pub fn folder(path: &Path) -> Result<Self, Problem> {
        let examine = || {
            let complete = resolve(path)?;
            let partial = complete.with_added_extension("partial");
            require_replaceable(&complete).and_then(|()| require_replaceable(&partial))?;
            claim::require_free(&partial)?;
            scratch_beside(&complete)?;
            Ok(Self::at(path, complete, Some(partial)))
        };
        examine().map_err(|error| cannot_write(path, &error))
    }

    /// The files and folders that writing would replace.
    pub fn replaces(&self) -> impl Iterator<Item = &PathBuf> {
        let all = std::iter::once(self).chain(self.companion.as_deref());
        all.flat_map(|it| it.partial.iter().flat_map(|partial| [&it.complete, partial]))
    }

    /// Where it lies until it is complete.
    pub fn growing(&self) -> &Path {
        self.partial.as_ref().unwrap_or(&self.complete)
    }

    /// Makes an empty [`Self::growing`] folder.
    pub fn clear_folder(&self) -> io::Result<()> {
        let made = self.claim.take(self.growing(), |folder| set_aside(folder).and_then(|_| fs::create_dir(folder)));
        made.inspect(|()| self.inherit_permissions())
    }

    /// Goes on in the [`Self::growing`] folder of an earlier run.
    pub fn keep_folder(&self) -> io::Result<()> {
        self.claim.take(self.growing(), |_| Ok(()))
    }

    pub fn finish_folder(&self) -> io::Result<()> {
        self.secure()?;
        // An earlier series must never list the new frames.
        self.companion.iter().try_for_each(|series| series.remove())?;
        let _earlier = set_aside(&self.complete)?;
        self.rename()
    }

    /// The reverse, for a resumed run that had ended before.
    pub fn reopen_folder(&self) -> io::Result<()> {
        self.companion.iter().try_for_each(|companion| companion.remove())?;
        self.claim.take(self.growing(), |folder| set_aside(folder).and_then(|_| fs::rename(&self.complete, folder)))
    }

    /// Removes an earlier file of this name, if there is one.
    pub fn remove(&self) -> io::Result<()> {
        if self.partial.is_some() { remove_if_there(&self.complete) } else { Ok(()) }
    }

    /// A part of such a file is of no use, so a failure leaves none.
    pub fn write_whole(&self, write: impl FnOnce(File) -> io::Result<()>) -> Result<(), Problem> {
        let written = self.create().and_then(|file| {
            write(file)
                .and_then(|()| self.finish())
                .inspect_err(|_| self.partial.iter().for_each(|it| _ = fs::remove_file(it)))
        });
        written.map_err(|error| cannot_write(&self.shown, &error))
    }

    pub fn create(&self) -> io::Result<File> {
        let Some(partial) = &self.partial else { return File::options().append(true).open(&self.complete) };
        // Truncating would write through a link to some other file.
        let made =
            self.claim.take(partial, |partial| remove_if_there(partial).and_then(|()| File::create_new(partial)));
        made.inspect(|_| self.inherit_permissions())
    }

    /// A private result stays private. Some file systems have no permissions to set.
    fn inherit_permissions(&self) {
        _ = fs::metadata(&self.complete).and_then(|earlier| fs::set_permissions(self.growing(), earlier.permissions()));
    }

    pub fn finish(&self) -> io::Result<()> {
        self.secure().and_then(|()| self.rename())
    }

    /// Otherwise a power cut could leave the name without the content. A network file system also reports only now that
    /// it had no room.
    fn secure(&self) -> io::Result<()> {
        self.partial.iter().filter(|_| self.is_secured).try_for_each(|partial| put_on_disk(partial))
    }

    fn rename(&self) -> io::Result<()> {
        self.partial.iter().try_for_each(|partial| fs::rename(partial, &self.complete))?;
        self.claim.release();
        Ok(())
    }
}

fn put_on_disk(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| put_on_disk(&entry?.path()));
    }
    // Some file systems cannot be asked to.
    let is_unable = |error: &io::Error| matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput);
    File::options()
        .write(true)
        .open(path)?
        .sync_data()
        .or_else(|error| if is_unable(&error) { Ok(()) } else { Err(error) })
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot write `{}`: {error}", path.display()))
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn remove_if_there(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// With links followed, as far as it exists.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|error| {
        // A loop of links is another kind of error, so this ends.
        let target = fs::read_link(path).ok().filter(|_| error.kind() == ErrorKind::NotFound);
        let name = path.file_name().ok_or(error)?;
        let folder = Path::new(".").join(path).parent().unwrap_or(path).canonicalize()?;
        target.map_or_else(|| Ok(folder.join(name)), |target| resolve(&folder.join(target)))
    })
}

fn require_replaceable(folder: &Path) -> io::Result<()> {
    let refuse = |cause| Err(io::Error::other(format!("`{}` {cause}", file_name(folder))));
    match fs::symlink_metadata(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(found) if !found.is_dir() => refuse("is in the way of a folder"),
        Ok(found) if found.permissions().readonly() => refuse("is read-only"),
        Ok(_) if !Store::is_replaceable(folder) => refuse("holds files that are no result of Blastema's"),
        Ok(_) => Ok(()),
    }
}

fn scratch_beside(path: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(".blastema").tempdir_in(path.parent().unwrap_or(path))
}

/// Frees a folder's name at once, so that nothing half deleted bears it. Dropping the result deletes the folder.
fn set_aside(folder: &Path) -> io::Result<Option<tempfile::TempDir>> {
    require_replaceable(folder)?;
    if !folder.exists() {
        return Ok(None);
    }
    let scratch = scratch_beside(folder)?;
    fs::rename(folder, scratch.path().join("replaced")).map(|()| Some(scratch))
}

/// An error that names its file, to pass through a listener.
pub(crate) fn named_error(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), cannot_write(path, error))
}

/// The reverse of [`named_error`].
pub(crate) fn output_error(error: io::Error) -> Error {
    error.downcast::<Problem>().map_or_else(Error::Listener, Error::from)
}
