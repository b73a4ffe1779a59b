//! References from one file to another, which lead only to the local disk.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem};

use crate::xml::XmlFile;

/// A regular file.
pub struct Found {
    /// As the importer's path and the reference spell it.
    pub path: PathBuf,
    pub canonical: PathBuf,
}

pub fn locate(importer: &Path, href: &str, at: &Location) -> Result<Found, Problem> {
    let forward = href.replace('\\', "/");
    // One letter before a colon is a drive, not a scheme.
    let has_scheme = forward.split_once(':').is_some_and(|(scheme, _)| scheme.len() > 1 && !scheme.contains('/'));
    if has_scheme || forward.starts_with("//") {
        let problem = Problem::new(format!("cannot import the URL `{href}`: nothing is fetched")).at(at.clone());
        return Err(problem.help("save the file beside the model and name it by a relative path"));
    }
    // A reference should be escaped (`a%20b.cellml`), but authors also write plain paths.
    let folder = importer.parent().unwrap_or(Path::new(""));
    let unescaped = folder.join(&*percent_encoding::percent_decode_str(&forward).decode_utf8_lossy());
    let path = if unescaped.exists() { unescaped } else { folder.join(forward) };
    let canonical = path.canonicalize().map_err(|error| failure(&path, error, at))?;
    // A pipe or a device might never end.
    if canonical.is_file() {
        Ok(Found { path, canonical })
    } else {
        Err(failure(&path, "it is not a regular file", at))
    }
}

impl Found {
    pub fn read(&self, at: &Location) -> Result<XmlFile, Problem> {
        XmlFile::decode(&self.path, crate::file::read(&self.path).map_err(|error| failure(&self.path, error, at))?)
    }
}

fn failure(path: &Path, cause: impl std::fmt::Display, at: &Location) -> Problem {
    Problem::new(format!("cannot import `{}`: {cause}", path.display())).at(at.clone())
}
