//! Output files that take their name only when they are complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;

/// A place that can be written, as far as can be told without disturbing what is there.
pub(crate) struct Destination {
    /// As the user wrote it.
    pub shown: PathBuf,
    /// With links followed.
    complete: PathBuf,
    /// `None` for a pipe or a device, which is written directly.
    pub partial: Option<PathBuf>,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self, Problem> {
        Self::examine(path).map_err(|error| cannot_write(path, &error))
    }

    fn examine(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let names_folder = path.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        let name = path.file_name().filter(|_| !names_folder && !existing.as_ref().is_some_and(fs::Metadata::is_dir));
        let name = name.ok_or_else(|| io::Error::other("it is a folder"))?;
        let complete = match existing {
            // `/dev/stdout` may lead to a regular file, which is not ours to replace.
            Some(file) if !file.is_file() || path.starts_with("/dev/fd") || path.parent() == Some("/dev".as_ref()) => {
                return Ok(Self { shown: path.into(), complete: path.into(), partial: None });
            }
            Some(file) if file.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            Some(_) => path.canonicalize()?,
            None => Path::new(".").join(path).parent().unwrap_or(path).canonicalize()?.join(name),
        };
        let partial = complete.with_added_extension("partial");
        match File::create_new(&partial) {
            Ok(_) => fs::remove_file(&partial)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists && partial.is_file() => {
                File::options().append(true).open(&partial)?;
            }
            Err(error) => return Err(error),
        }
        Ok(Self { shown: path.into(), complete, partial: Some(partial) })
    }

    /// The files that writing would replace.
    pub fn replaces(&self) -> impl Iterator<Item = &PathBuf> {
        self.partial.iter().flat_map(|partial| [&self.complete, partial])
    }

    pub fn create(&self) -> io::Result<File> {
        let Some(partial) = &self.partial else { return File::options().append(true).open(&self.complete) };
        // Truncating would write through a link to some other file.
        match fs::remove_file(partial) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => File::create_new(partial),
        }
    }

    pub fn finish(&self) -> io::Result<()> {
        self.partial.as_ref().map_or(Ok(()), |partial| fs::rename(partial, &self.complete))
    }
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot write `{}`: {error}", path.display()))
}
