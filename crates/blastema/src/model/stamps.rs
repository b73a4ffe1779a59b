//! Notices that files have changed since they were read.

use std::path::{Path, PathBuf};

use blastema_checkpoint::Identity;

/// Checksums, since a file's time may count whole seconds, or be copied with it.
pub(super) struct Stamps(Vec<(PathBuf, Option<Identity>)>);

fn stamp(file: &Path) -> Option<Identity> {
    let mut identity = Identity::default();
    // A pipe cannot be read again.
    (file.is_file() && identity.set_files("contents", [file]).is_ok()).then_some(identity)
}

impl Stamps {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), stamp(file))).collect())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(file, _)| file.as_path())
    }

    pub fn first_changed(&self) -> Option<&Path> {
        self.0.iter().find(|(file, then)| stamp(file) != *then).map(|(file, _)| file.as_path())
    }
}
