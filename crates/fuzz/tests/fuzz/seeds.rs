//! The sound files that cases start from.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// Larger files only make cases slower.
const MOST_BYTES: u64 = 100_000;

/// By extension.
const TEXTS: [&str; 9] = ["cellml", "csv", "phml", "phsp", "sbml", "sedml", "toml", "xml", "xyz"];
const OTHERS: [&str; 11] = ["command", "frame", "isd", "json", "npy", "omex", "parquet", "phz", "pvd", "vti", "vtk"];
/// Folders that are read as a whole.
const WHOLES: [&str; 3] = ["checkpoints", "frames", "zarr"];

pub const KINDS: usize = TEXTS.len() + OTHERS.len() + WHOLES.len();

pub struct Seed {
    /// What the file refers to, and what refers to it, lie in here.
    pub folder: PathBuf,
    pub file: PathBuf,
    /// The file, or the folder that it is a part of.
    pub whole: PathBuf,
    pub kind: String,
}

pub fn own_folders() -> [PathBuf; 2] {
    ["seeds", "../../examples"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
}

pub fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

/// In a fixed order, and from the folder on.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, metadata) = (PathBuf::from(entry.file_name()), entry.metadata()?);
        if metadata.is_dir() {
            files.extend(files_in(&entry.path())?.into_iter().map(|inner| name.join(inner)));
        } else if metadata.is_file() && metadata.len() <= 10 * MOST_BYTES {
            files.push(name);
        }
    }
    files.sort();
    Ok(files)
}

pub fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    files_in(from)?.iter().try_for_each(|file| {
        fs::create_dir_all(to.join(file).parent().unwrap_or(to))?;
        fs::write(to.join(file), fs::read(from.join(file))?)
    })
}

pub fn by_kind(roots: impl Iterator<Item = PathBuf>) -> io::Result<BTreeMap<String, Vec<Seed>>> {
    let mut kinds = BTreeMap::<String, Vec<Seed>>::new();
    for root in roots {
        for path in files_in(&root)?.into_iter().map(|file| root.join(file)) {
            let whole = path.ancestors().find(|outer| WHOLES.contains(&extension(outer))).unwrap_or(&path);
            let (kind, folder) = (extension(whole), whole.parent().unwrap_or(&root));
            if [&TEXTS[..], &OTHERS, &WHOLES].concat().contains(&kind) && path.metadata()?.len() <= MOST_BYTES {
                let [file, whole] = [&*path, whole].map(|it| it.strip_prefix(folder).unwrap_or(it).to_owned());
                kinds.entry(kind.into()).or_default().push(Seed {
                    folder: folder.into(),
                    file,
                    whole,
                    kind: kind.into(),
                });
            }
        }
    }
    Ok(kinds)
}

impl Seed {
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        fs::read(self.folder.join(&self.file))
    }

    pub fn is_text(&self) -> bool {
        TEXTS.contains(&self.kind.as_str())
    }

    /// Undoes a case in the current folder.
    pub fn restore(&self) -> io::Result<()> {
        if self.whole == self.file {
            return fs::write(&self.file, self.bytes()?);
        }
        fs::remove_dir_all(&self.whole).and_then(|()| copy_folder(&self.folder.join(&self.whole), &self.whole))
    }
}
