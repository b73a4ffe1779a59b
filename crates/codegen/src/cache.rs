//! Compiled code, kept between runs under a hash of everything that went into it.
//!
//! An entry is one file: a checksum of its key and contents, then the contents. It appears by an atomic rename, so
//! concurrent and killed runs need no locks. Callers get the checked bytes rather than a path, so nothing that
//! happens to the file later can reach them. The cache only ever saves time: whatever goes wrong with it is a miss.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// The version of the entry format. It names the folder and is part of every key.
const FORMAT: &str = "code-v1";
const DEFAULT_LIMIT: u64 = 512 << 20;
const CHECKSUM_BYTES: usize = 32;
const UNFINISHED_PREFIX: &str = "unfinished-";
/// An unfinished entry of this age was left by a killed run.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Names one compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// `compiler` is any text that changes when the compiler does.
    pub fn new(source: &str, compiler: &str, target: &str, flags: &[impl AsRef<str>]) -> Self {
        let mut hash = Sha256::new();
        for part in [FORMAT, source, compiler, target].into_iter().chain(flags.iter().map(AsRef::as_ref)) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().into())
    }

    fn file_name(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn checksum(&self, contents: &[u8]) -> [u8; CHECKSUM_BYTES] {
        Sha256::new().chain_update(self.0).chain_update(contents).finalize().into()
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    /// In order of preference. Entries are looked for in all, and written to the first that takes them.
    folders: Vec<PathBuf>,
    limit: u64,
}

impl Cache {
    /// The cache in `BLASTEMA_CACHE` or the user's cache directory, backed by a private folder among the temporary
    /// files. Nothing is created until something is stored.
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let under_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let user = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(under_home)));
        let preferred = variable("BLASTEMA_CACHE").or_else(|| Some(user?.join("blastema")));
        let temporary = std::env::temp_dir().join(format!("blastema-{}-{FORMAT}", user_id()));
        let folders = preferred.map(|root| root.join(FORMAT)).into_iter().chain([temporary]).collect();
        Self { folders, limit: DEFAULT_LIMIT }
    }

    /// The cache under `root` alone.
    pub fn at(root: impl AsRef<Path>) -> Self {
        Self { folders: vec![root.as_ref().join(FORMAT)], limit: DEFAULT_LIMIT }
    }

    /// Drops the least recently used entries when a new one takes the total over `bytes`.
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Where a new entry would go, if anywhere. The folder is created.
    pub fn writable_folder(&self) -> Option<PathBuf> {
        self.folders.iter().find(|folder| unfinished_entry(folder).is_ok()).cloned()
    }

    /// Whether an intact entry exists.
    pub fn contains(&self, key: &Key) -> bool {
        self.get(key).is_some()
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        self.folders.iter().find_map(|folder| read_entry(folder, key))
    }

    /// The entry, built and stored first if it is missing or damaged. Only `build` can fail.
    pub fn get_or_build<E>(&self, key: &Key, build: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        if let Some(contents) = self.get(key) {
            return Ok(contents);
        }
        let contents = build()?;
        if let Some(folder) = self.folders.iter().find(|folder| write_entry(folder, key, &contents).is_ok()) {
            trim(folder, key, self.limit);
        }
        Ok(contents)
    }
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Entries are run as code, so one that another user could have written is never trusted.
fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == user_id() && metadata.mode() & 0o022 == 0
}

fn is_private_folder(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir() && is_private(&metadata))
}

fn read_entry(folder: &Path, key: &Key) -> Option<Vec<u8>> {
    let mut file = is_private_folder(folder).then(|| File::open(folder.join(key.file_name())))?.ok()?;
    file.metadata().ok().filter(is_private)?;
    let (mut checksum, mut contents) = ([0; CHECKSUM_BYTES], Vec::new());
    file.read_exact(&mut checksum).ok()?;
    file.read_to_end(&mut contents).ok()?;
    // Access times are seldom kept, so the modification time records use. A read-only cache does without.
    let _ = file.set_modified(SystemTime::now());
    (checksum == key.checksum(&contents)).then_some(contents)
}

fn unfinished_entry(folder: &Path) -> io::Result<NamedTempFile> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if !is_private_folder(folder) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    tempfile::Builder::new().prefix(UNFINISHED_PREFIX).tempfile_in(folder)
}

/// There is no `fsync`: the checksum catches what a power cut leaves.
fn write_entry(folder: &Path, key: &Key, contents: &[u8]) -> io::Result<()> {
    let mut file = unfinished_entry(folder)?;
    file.write_all(&key.checksum(contents))?;
    file.write_all(contents)?;
    file.persist(folder.join(key.file_name()))?;
    Ok(())
}

/// Other runs may be trimming too, so a file that has already gone is no error.
fn trim(folder: &Path, newest: &Key, limit: u64) {
    let (mut entries, mut total, newest) = (Vec::new(), 0, newest.file_name());
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok((used, bytes)) = file.metadata().and_then(|about| Ok((about.modified()?, about.len()))) else {
            continue;
        };
        let name = file.file_name();
        if !name.to_string_lossy().starts_with(UNFINISHED_PREFIX) {
            total += bytes;
            entries.extend((name != *newest).then(|| (used, bytes, file.path())));
        } else if used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            let _ = fs::remove_file(file.path());
        }
    }
    entries.sort();
    for (_, bytes, path) in entries {
        if total <= limit {
            break;
        }
        let _ = fs::remove_file(path);
        total -= bytes;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn key(source: &str) -> Key {
        Key::new(source, "cc", "target", &["-O2"])
    }

    fn fetch(cache: &Cache, source: &str, if_missing: &[u8]) -> Vec<u8> {
        cache.get_or_build(&key(source), || Ok::<_, ()>(if_missing.to_vec())).unwrap()
    }

    fn path(cache: &Cache, source: &str) -> PathBuf {
        cache.folders[0].join(key(source).file_name())
    }

    fn age(path: &Path, hours: u64) {
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600 * hours)).unwrap();
    }

    #[test]
    fn every_part_of_a_key_counts() {
        let keys = [
            Key::new("a", "b", "c", &["d", "e"]),
            Key::new("x", "b", "c", &["d", "e"]),
            Key::new("a", "x", "c", &["d", "e"]),
            Key::new("a", "b", "x", &["d", "e"]),
            Key::new("a", "b", "c", &["de"]),
            Key::new("ab", "", "c", &["d", "e"]),
        ];
        assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
    }

    #[test]
    fn an_entry_is_built_once_and_a_failure_is_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().join("new/folder"));
        assert_eq!(cache.get_or_build(&key("a"), || Err("broken")), Err("broken"));
        assert!(!cache.contains(&key("a")));
        assert_eq!(fetch(&cache, "a", b"first"), b"first");
        assert!(cache.contains(&key("a")));
        assert_eq!(fetch(&cache, "a", b"second"), b"first");
        assert_eq!(fs::metadata(&cache.folders[0]).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn damaged_entries_are_rebuilt() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path());
        fetch(&cache, "a", b"contents");
        fetch(&cache, "b", b"of another key");
        let intact = fs::read(path(&cache, "a")).unwrap();
        let truncated = (0..intact.len()).map(|length| intact[..length].to_vec());
        let flipped = (0..intact.len()).map(|at| [&intact[..at], &[intact[at] ^ 1], &intact[at + 1..]].concat());
        for damaged in truncated.chain(flipped).chain([fs::read(path(&cache, "b")).unwrap()]) {
            fs::write(path(&cache, "a"), damaged).unwrap();
            assert!(!cache.contains(&key("a")));
            assert_eq!(fetch(&cache, "a", b"contents"), b"contents");
            assert_eq!(fs::read(path(&cache, "a")).unwrap(), intact);
        }
    }

    #[test]
    fn an_unwritable_folder_gives_way_to_the_next() {
        let root = tempfile::tempdir().unwrap();
        // Permissions do not stop the superuser, but a file in the way does.
        fs::write(root.path().join("file"), "").unwrap();
        let mut cache = Cache::at(root.path().join("file"));
        assert_eq!(fetch(&cache, "a", b"first"), b"first");
        assert!(!cache.contains(&key("a")));
        assert_eq!(cache.writable_folder(), None);
        cache.folders.push(root.path().join("fallback"));
        assert_eq!(cache.writable_folder(), Some(root.path().join("fallback")));
        assert_eq!(fetch(&cache, "a", b"second"), b"second");
        assert_eq!(fetch(&cache, "a", b"third"), b"second");
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path());
        fetch(&cache, "a", b"first");
        fs::set_permissions(&cache.folders[0], fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(fetch(&cache, "a", b"second"), b"second");
        fetch(&cache, "b", b"other");
        assert!(!path(&cache, "b").exists());
    }

    #[test]
    fn the_least_recently_used_and_the_abandoned_go_first() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).with_limit(2500);
        for (source, hours) in [("used", 3), ("idle", 2)] {
            fetch(&cache, source, &[0; 1000]);
            age(&path(&cache, source), hours);
        }
        let unfinished = [0, 2].map(|hours| {
            let path = cache.folders[0].join(format!("{UNFINISHED_PREFIX}{hours}"));
            fs::write(&path, "").unwrap();
            age(&path, hours);
            path
        });
        cache.get(&key("used")).unwrap();
        fetch(&cache, "new", &[0; 1000]);
        assert_eq!(["used", "idle", "new"].map(|source| cache.contains(&key(source))), [true, false, true]);
        assert_eq!(unfinished.map(|path| path.exists()), [true, false]);
    }

    #[test]
    fn concurrent_writers_and_trimmers_never_show_a_partial_entry() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).with_limit(50_000);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for round in 0..100 {
                        let (source, contents) = ((round % 5).to_string(), vec![round % 5; 20_000]);
                        assert_eq!(fetch(&cache, &source, &contents), contents);
                    }
                });
            }
        });
        let left: Vec<_> = fs::read_dir(&cache.folders[0]).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert!(left.iter().all(|name| !name.to_string_lossy().starts_with(UNFINISHED_PREFIX)), "{left:?}");
    }
}
