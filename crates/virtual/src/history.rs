//! The last verified checkpoint and the calls since: all that is needed to bring any worker up to date.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use blastema_device::{BufferId, BufferSpec, Result};
use blastema_remote::Chunk;
use blastema_remote::protocol::{Call, ChunkId, Digest, Request, chunk_digests};

use crate::question::Verdict;

/// What exists on the device, whatever it holds.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    pub buffers: BTreeMap<BufferId, BufferSpec>,
    /// The kernel ids and the calls of each load that is still in effect, oldest first.
    modules: Vec<(Range<u64>, Vec<Call>)>,
    /// The foreign commands that made something which still exists, in order, each with its owner.
    pub foreign: Vec<(u32, Entry)>,
}

impl Objects {
    pub fn add_module(&mut self, ids: Range<u64>, calls: Vec<Call>) {
        self.modules.retain(|(older, _)| older.start < ids.start || older.end > ids.end);
        self.modules.push((ids, calls));
    }
}

#[derive(Clone)]
pub(crate) struct SavedChunk {
    pub digest: Digest,
    pub bytes: Arc<Vec<u8>>,
}

/// By default, the empty device.
#[derive(Default)]
pub(crate) struct Checkpoint {
    pub step: u64,
    pub objects: Objects,
    /// Of every buffer but the scratch ones.
    pub chunks: BTreeMap<ChunkId, SavedChunk>,
    /// The agreed answer to [`Request::Hash`].
    pub digests: Vec<u8>,
}

/// The digests of the chunks that a checkpoint still lacks.
pub(crate) type Missing = BTreeMap<ChunkId, Digest>;

impl Checkpoint {
    /// Begins the checkpoint that follows this one, with the chunks that have not changed.
    pub fn successor(&self, step: u64, objects: &Objects, digests: Vec<u8>) -> Result<(Self, Missing)> {
        let (mut chunks, mut missing) = (BTreeMap::new(), BTreeMap::new());
        for (id, digest) in chunk_digests(&objects.buffers, &digests)? {
            let same_buffer = self.objects.buffers.get(&id.buffer) == objects.buffers.get(&id.buffer);
            match self.chunks.get(&id).filter(|saved| same_buffer && saved.digest == digest) {
                Some(saved) => drop(chunks.insert(id, saved.clone())),
                None => drop(missing.insert(id, digest)),
            }
        }
        Ok((Self { step, objects: objects.clone(), chunks, digests }, missing))
    }

    /// Adds a chunk if it is one of the missing, and says whether it was.
    pub fn accept(&mut self, chunk: Chunk, missing: &mut Missing) -> bool {
        let spec = self.objects.buffers.get(&chunk.id.buffer);
        let is_whole = spec.is_some_and(|spec| chunk.id.bytes(spec) == chunk.bytes.len() as u64);
        let is_wanted = is_whole && missing.remove(&chunk.id) == Some(chunk.digest);
        if is_wanted {
            self.chunks.insert(chunk.id, SavedChunk { digest: chunk.digest, bytes: chunk.bytes.into() });
        }
        is_wanted
    }
}

/// A call, and what the workers agreed on if it asked something.
pub(crate) type Entry = (Call, Option<Verdict>);

/// A point in the log.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    entries: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub(crate) struct History {
    pub checkpoint: Checkpoint,
    /// Where memory is not compared, these stand in for it: one for each lineage of workers, all of the same step.
    pub unverified: BTreeMap<usize, Checkpoint>,
    log: VecDeque<Entry>,
    log_bytes: usize,
}

impl History {
    pub fn record(&mut self, call: Call, verdict: Option<Verdict>) {
        let answer_bytes = verdict.as_ref().and_then(|verdict| verdict.0.as_ref().ok()).map_or(0, Vec::len);
        self.log_bytes += size_of::<Entry>() + call.bytes() + answer_bytes;
        self.log.push_back((call, verdict));
    }

    pub fn end(&self) -> Position {
        Position { entries: self.log.len(), bytes: self.log_bytes }
    }

    /// Replaces the checkpoint by one that was taken at `position`, and gives the old one.
    pub fn commit(&mut self, checkpoint: Checkpoint, position: Position) -> Checkpoint {
        self.log.drain(..position.entries);
        self.log_bytes -= position.bytes;
        std::mem::replace(&mut self.checkpoint, checkpoint)
    }

    pub fn checkpoint_of(&self, lineage: usize) -> &Checkpoint {
        self.unverified.get(&lineage).unwrap_or(&self.checkpoint)
    }

    /// The calls that take a worker from any state to the present one, each with the answer that it must give.
    pub fn replay(&self, lineage: usize) -> impl Iterator<Item = Entry> {
        let Checkpoint { objects, chunks, digests, .. } = self.checkpoint_of(lineage);
        let loads = objects.modules.iter().flat_map(|(_, calls)| calls).cloned();
        let allocations = objects.buffers.iter().map(|(&id, &spec)| Call::new(&Request::Allocate { id, spec }));
        let writes =
            chunks.iter().map(|(id, chunk)| Call::with_payload(&Request::Write(id.start()), chunk.bytes.clone()));
        let made =
            [(Call::new(&Request::Reset), None)].into_iter().chain(objects.foreign.iter().map(|made| made.1.clone()));
        let restore = loads.chain(allocations).chain(writes);
        let expecting_success = |call: Call| {
            let verdict = call.is_answered().then_some(Verdict::DONE);
            (call, verdict)
        };
        let check = (Call::new(&Request::Hash), Some(Verdict(Ok(digests.clone()))));
        made.chain(restore.map(expecting_success)).chain([check]).chain(self.log.iter().cloned())
    }
}
