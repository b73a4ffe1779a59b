//! The last verified checkpoint and the calls since: all that is needed to bring any worker up to date.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use blastema_device::{BufferId, BufferSpec};
use blastema_remote::protocol::{Call, ChunkId, Digest, Request};

use crate::question::Verdict;

/// What exists on the device, whatever it holds.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    pub buffers: BTreeMap<BufferId, BufferSpec>,
    /// The kernel ids and the calls of each load that is still in effect, oldest first.
    modules: Vec<(Range<u64>, Vec<Call>)>,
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

    /// The calls that take a worker from any state to the present one, each with the answer that it must give.
    pub fn replay(&self) -> impl Iterator<Item = Entry> {
        let Checkpoint { objects, chunks, digests, .. } = &self.checkpoint;
        let loads = objects.modules.iter().flat_map(|(_, calls)| calls).cloned();
        let allocations = objects.buffers.iter().map(|(&id, &spec)| Call::new(&Request::Allocate { id, spec }));
        let writes =
            chunks.iter().map(|(id, chunk)| Call::with_payload(&Request::Write(id.start()), chunk.bytes.clone()));
        let restore = [Call::new(&Request::Reset)].into_iter().chain(loads).chain(allocations).chain(writes);
        let expecting_success = |call: Call| {
            let verdict = call.is_answered().then_some(Verdict::DONE);
            (call, verdict)
        };
        let check = (Call::new(&Request::Hash), Some(Verdict(Ok(digests.clone()))));
        restore.map(expecting_success).chain([check]).chain(self.log.iter().cloned())
    }
}
