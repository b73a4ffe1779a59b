//! A run file with the caller's keys laid over it.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::{Attachments, Overlay};
use sha2::{Digest, Sha256};

/// Keys of an experiment or a `remd` file that a caller gives without a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// TOML. Where the loaded file has a table too, these keys take the place of its own; a list is replaced whole.
    /// Paths are relative to that file, if it is one of TOML, and otherwise to the working folder.
    pub keys: String,
    /// Data files that the keys name.
    pub attachments: Attachments,
}

impl From<&str> for Description {
    fn from(keys: &str) -> Self {
        Self { keys: keys.into(), ..Self::default() }
    }
}

impl Description {
    /// For checkpoints.
    pub(crate) fn fingerprint(&self) -> String {
        let mut hash = Sha256::new_with_prefix(&self.keys);
        self.attachments.0.values().for_each(|bytes| hash.update(Sha256::digest(bytes)));
        format!("{:x}", hash.finalize())
    }
}

/// The text of a TOML file, as it was when it was loaded.
pub(crate) struct TomlFile {
    /// Absolute, so that the working folder may change.
    path: PathBuf,
    text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Ok(Self { path: absolute(path)?, text: blastema_experiment::document::read_toml(path)? })
    }
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Problem> {
    std::path::absolute(path).map_err(|error| Problem::new(format!("cannot find `{}`: {error}", path.display())))
}

/// The text to read, and how to put its problems where the user can find them.
pub(crate) struct Source {
    pub path: PathBuf,
    pub description: Description,
    overlay: Overlay,
}

impl Source {
    /// `absent` stands for the text if there is no file.
    pub fn new(file: Option<&TomlFile>, absent: &str, description: Description) -> Result<Self, Problem> {
        let path = file.map_or_else(|| absolute("<description>".as_ref()), |file| Ok(file.path.clone()));
        let overlay = Overlay::of(file.map_or(absent, |file| &file.text), &description.keys)?;
        Ok(Self { path: path?, description, overlay })
    }

    /// Calls a reader with the path and the text.
    pub fn read<T>(&self, reader: impl FnOnce(&Path, &str) -> T) -> T {
        self.description.attachments.offer(|| reader(&self.path, &self.overlay.text))
    }

    /// Those of some inputs that exist.
    pub fn on_disk(&self, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
        files.retain(|file| self.description.attachments.get(file).is_none() && (*file != self.path || file.exists()));
        files
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        let location = match problem.location {
            Some(at) if *at.file == self.path => {
                let line = if at.line == 0 { Some(0) } else { self.overlay.line_in_file(at.line) };
                line.filter(|_| self.path.exists()).map(|line| Location { line, ..at })
            }
            other => other,
        };
        let folder = self.path.parent().unwrap_or(&self.path);
        self.description.attachments.explain(Problem { location, ..problem }, folder)
    }

    pub fn locate_all(&self, problems: Problems) -> Problems {
        Problems(problems.0.into_iter().map(|problem| self.locate(problem)).collect())
    }
}
