//! Zip archives, unpacked into a scratch folder that lasts as long as the [`Archive`].
//!
//! Only plain files are made, so no entry can lead a later one out of the folder. Sizes are counted as they are
//! written, since an archive's own claims may be false.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Component, Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};

const MAX_ENTRIES: usize = 20_000;
const MAX_BYTES: u64 = 2 << 30;
/// XML shrinks to a fiftieth at best, and a run of one byte to a thousandth.
const MAX_EXPANSION: u64 = 250;
const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;

pub struct Archive {
    path: PathBuf,
    scratch: tempfile::TempDir,
    /// The files, within the scratch folder, in the archive's order.
    pub files: Vec<PathBuf>,
}

impl Archive {
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(b"PK")
    }

    pub fn unpack(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        Self::extract(path, bytes)
            .map_err(|error| Problem::new(format!("cannot unpack the archive: {error}")).at(Location::whole_file(path)))
    }

    fn extract(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut zip = zip::ZipArchive::new(Cursor::new(bytes))?;
        if zip.len() > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
        }
        let scratch = tempfile::Builder::new().prefix("blastema-").tempdir()?;
        let mut archive = Self { path: path.to_owned(), scratch, files: Vec::new() };
        let limit = (bytes.len() as u64).saturating_mul(MAX_EXPANSION).clamp(ALWAYS_ALLOWED_BYTES, MAX_BYTES);
        let mut left = limit;
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let refuse = |reason: &str| io::Error::other(format!("the entry `{name}` {reason}"));
            if entry.is_symlink() {
                return Err(refuse("is a link"));
            }
            if name.ends_with(['/', '\\']) || name.starts_with("__MACOSX/") {
                continue;
            }
            let target = archive.member(&name).ok_or_else(|| refuse("would lie outside the archive's folder"))?;
            fs::create_dir_all(target.parent().unwrap_or(archive.folder()))?;
            // Tools that update an archive append to it, so of two entries with one name the later counts.
            if !target.exists() {
                archive.files.push(target.clone());
            }
            let written = io::copy(&mut entry.take(left + 1), &mut File::create(&target)?)?;
            left = left.checked_sub(written).ok_or_else(|| refuse(&format!("takes its content past {limit} bytes")))?;
        }
        Ok(archive)
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Where a name within the archive lies, unless it leads out.
    pub fn member(&self, name: &str) -> Option<PathBuf> {
        let name = name.replace('\\', "/");
        Path::new(&name).components().try_fold(self.folder().to_owned(), |path, component| match component {
            Component::Normal(part) => Some(path.join(part)),
            Component::CurDir => Some(path),
            _ => None,
        })
    }

    /// Refuses content that has drawn on files from elsewhere.
    pub fn confine(&self, files: &[PathBuf]) -> Result<(), Problem> {
        let folder = self.folder().canonicalize().ok();
        let is_inside =
            |file: &PathBuf| file.canonicalize().ok().zip(folder.as_ref()).is_some_and(|(a, b)| a.starts_with(b));
        files.iter().find(|file| !is_inside(file)).map_or(Ok(()), |file| {
            let message = format!("the archive refers to `{}`, which is outside it", file.display());
            Err(Problem::new(message).at(Location::whole_file(&self.path)))
        })
    }

    /// Names a file as `archive/member`, since the scratch folder will be gone.
    pub fn relocate(&self, location: &mut Option<Location>) {
        if let Some(location) = location
            && let Ok(member) = location.file.strip_prefix(self.folder())
        {
            location.file = self.path.join(member).into();
        }
    }

    pub fn relocate_model(&self, model: &mut blastema_model::Model) {
        for class in &mut model.classes {
            class.variables.iter_mut().for_each(|variable| self.relocate(&mut variable.location));
            class.events.iter_mut().for_each(|event| self.relocate(&mut event.location));
        }
    }

    pub fn relocated(&self, mut problems: Problems) -> Problems {
        for problem in &mut problems.0 {
            self.relocate(&mut problem.location);
            problem.message = problem.message.replace(&*self.folder().to_string_lossy(), &self.path.to_string_lossy());
        }
        problems
    }

    /// Makes what was read from the scratch folder independent of it.
    pub fn release(&self, read: Result<crate::Loaded, Problems>) -> Result<crate::Loaded, Problems> {
        let confined = read.and_then(|loaded| Ok(self.confine(&loaded.files).map(|()| loaded)?));
        let mut loaded = confined.map_err(|problems| self.relocated(problems))?;
        self.relocate_model(&mut loaded.model);
        Ok(crate::Loaded { warnings: self.relocated(loaded.warnings), files: vec![self.path.clone()], ..loaded })
    }
}
