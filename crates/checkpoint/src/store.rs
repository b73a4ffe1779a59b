//! A checkpoint folder in use by one run.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use blastema_device::{Device, Portion, Span};

use crate::journal::Journal;
use crate::snapshot::{self, Header, Snapshot};
use crate::{About, Error, Identity, Part, Result, Source, parts, private_file};

const JOURNAL: &str = "blastema.journal";
const UNFINISHED: &str = "blastema.saving";
const EXTENSION: &str = "checkpoint";
const KEPT: usize = 2;

/// Whether a file of this name in a checkpoint folder would be replaced or removed.
pub fn uses_name(file: &Path) -> bool {
    file.ends_with(JOURNAL)
        || file.ends_with(UNFINISHED)
        || step_of(file, is_snapshot).or(step_of(file, is_part)).is_some()
}

fn is_snapshot(extension: &str) -> bool {
    extension == EXTENSION
}

fn is_part(extension: &str) -> bool {
    extension.starts_with("part-")
}

fn step_of(file: &Path, has_extension: fn(&str) -> bool) -> Option<u64> {
    let step = file.file_stem()?.to_str()?.strip_prefix("step-")?.parse().ok()?;
    has_extension(file.extension()?.to_str()?).then_some(step)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Replaces the checkpoints of a finished run, but refuses to lose an unfinished one.
    Afresh,
    /// From the newest sound snapshot, or afresh if there is none.
    Resume,
}

/// Opening changes nothing that the folder holds; [`Store::begin`] does.
pub struct Store {
    folder: PathBuf,
    identity: Identity,
    /// Its lock keeps other runs out, and goes with the process.
    journal: Journal,
    resumed: Option<Snapshot>,
    damaged: Vec<PathBuf>,
}

impl Store {
    pub fn open(folder: &Path, identity: Identity, start: Start) -> Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).about(folder)?;
        let file = private_file().open(folder.join(JOURNAL)).about(folder)?;
        // Some network file systems have no locks, which is no reason to have no checkpoints.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse(folder.to_owned()));
        }
        let mut store =
            Self { folder: folder.to_owned(), identity, journal: Journal::new(file), resumed: None, damaged: vec![] };
        store.resumed = store.choose(start)?;
        Ok(store)
    }

    fn choose(&mut self, start: Start) -> Result<Option<Snapshot>> {
        let mut is_any_sound = false;
        for (_, path) in self.snapshots()? {
            let Some(snapshot) = Snapshot::open(&path)? else {
                self.damaged.push(path);
                continue;
            };
            let (header, differences) = (&snapshot.header, self.identity.differences(&snapshot.header.identity));
            match start {
                Start::Afresh if header.finished => return Ok(None),
                Start::Afresh => return Err(Error::Unfinished { folder: self.folder.clone(), step: header.step }),
                Start::Resume if !differences.is_empty() => return Err(Error::Foreign { path, differences }),
                Start::Resume if self.journal.adopt(&header.journal).about(&self.folder)? => return Ok(Some(snapshot)),
                Start::Resume => self.damaged.push(path),
            }
            is_any_sound = true;
        }
        // Starting afresh would delete snapshots that a copy of the journal could still save.
        if is_any_sound { Err(Error::Journal(self.folder.join(JOURNAL))) } else { Ok(None) }
    }

    /// Newest first.
    fn snapshots(&self) -> Result<Vec<(u64, PathBuf)>> {
        self.files(is_snapshot)
    }

    /// With their steps, newest first.
    fn files(&self, has_extension: fn(&str) -> bool) -> Result<Vec<(u64, PathBuf)>> {
        let entries: io::Result<Vec<_>> = fs::read_dir(&self.folder).and_then(Iterator::collect);
        let step = |path: PathBuf| Some((step_of(&path, has_extension)?, path));
        let mut files: Vec<_> =
            entries.about(&self.folder)?.into_iter().filter_map(|entry| step(entry.path())).collect();
        files.sort_by(|a, b| b.cmp(a));
        Ok(files)
    }

    fn remove_unlisted_parts(&self) -> Result<()> {
        let snapshots = self.snapshots()?;
        let mut parts = self.files(is_part)?;
        parts.retain(|(step, _)| snapshots.iter().all(|(saved, _)| saved != step));
        parts.into_iter().try_for_each(|(_, path)| fs::remove_file(&path).about(&path))
    }

    /// The snapshots that were passed over because they, or their part of the journal, are damaged.
    pub fn damaged(&self) -> &[PathBuf] {
        &self.damaged
    }

    /// The release that wrote the snapshot to resume from, if that is not this one.
    pub fn other_release(&self) -> Option<&str> {
        self.resumed.as_ref().map(|snapshot| snapshot.header.release.as_str()).filter(|&release| release != RELEASE)
    }

    /// Restores the snapshot to resume from, if any, and returns its step. Drops everything later than that.
    pub fn begin(&mut self, device: &mut dyn Device, spans: &[Span]) -> Result<Option<u64>> {
        self.source().map_or(Ok(()), |source| source.restore_spans(device, spans))?;
        self.begin_restored()
    }

    /// The snapshot to resume from, for several ranks to restore before [`Self::begin_restored`].
    pub fn source(&self) -> Option<Source> {
        self.resumed.as_ref().map(Snapshot::source)
    }

    /// The rest of [`Self::begin`].
    pub fn begin_restored(&mut self) -> Result<Option<u64>> {
        let step = self.resumed.take().map(|snapshot| snapshot.header.step);
        for (_, path) in self.snapshots()?.into_iter().filter(|&(saved, _)| Some(saved) > step) {
            fs::remove_file(&path).about(&path)?;
        }
        self.remove_unlisted_parts()?;
        self.journal.truncate().about(&self.folder)?;
        Ok(step)
    }

    /// Hands over every record so far, in order. The inner error is `receive`'s.
    pub fn replay<E>(
        &mut self,
        receive: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> Result<std::result::Result<(), E>> {
        self.journal.replay(receive).about(&self.folder)
    }

    /// Notes a piece of output.
    pub fn record(&mut self, record: &[u8]) -> Result<()> {
        self.journal.append(record).about(&self.folder)
    }

    /// Saves the spans, which hold the state after `step` steps, and all records so far.
    pub fn save(&mut self, step: u64, finished: bool, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
        let header = self.header(step, finished, snapshot::sizes(spans), vec![])?;
        self.commit(snapshot::FORMAT, &header, device, spans)
    }

    /// The same when each rank has written its part. `portions` are any rank's.
    pub fn save_parts(
        &mut self,
        step: u64,
        finished: bool,
        device: &mut dyn Device,
        portions: &[Portion],
        parts: Vec<Part>,
    ) -> Result<()> {
        // If this fails, the ranks do not share the folder.
        parts
            .iter()
            .map(|part| self.folder.join(&part.name))
            .try_for_each(|path| File::open(&path).map(drop).about(&path))?;
        let header = self.header(step, finished, parts::whole_sizes(portions), parts)?;
        self.commit(snapshot::FORMAT_WITH_PARTS, &header, device, &[])
    }

    fn header(&mut self, step: u64, finished: bool, spans: Vec<u64>, parts: Vec<Part>) -> Result<Header> {
        let journal = self.journal.secure().about(&self.folder)?;
        Ok(Header {
            release: RELEASE.to_owned(),
            identity: self.identity.clone(),
            step,
            finished,
            journal,
            spans,
            parts,
        })
    }

    fn commit(&mut self, format: u32, header: &Header, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
        let step = header.step;
        let (draft, path) = (self.folder.join(UNFINISHED), self.folder.join(format!("step-{step:012}.{EXTENSION}")));
        snapshot::write(&draft, format, header, device, spans).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, &path).about(&path)?;
        if cfg!(unix) {
            File::open(&self.folder).and_then(|folder| folder.sync_all()).about(&self.folder)?;
        }
        self.snapshots()?.into_iter().skip(KEPT).try_for_each(|(_, old)| fs::remove_file(&old).about(&old))?;
        self.remove_unlisted_parts()
    }
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");
