//! The pieces in which memory is hashed and saved, and their digests as bytes.

use std::collections::BTreeMap;

use blastema_device::hash::Digest;
use blastema_device::{BufferId, BufferRole, BufferSpec, DeviceError, Place, Result};
use blastema_kernel::Type;
use serde::{Deserialize, Serialize};

/// Memory is hashed and saved in chunks of this many elements.
pub const CHUNK_ELEMENTS: u64 = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId {
    pub buffer: BufferId,
    pub index: u32,
}

impl ChunkId {
    pub fn start(self) -> Place {
        self.buffer.at(u64::from(self.index) * CHUNK_ELEMENTS)
    }

    /// Zero if the buffer ends before it.
    pub fn elements(self, spec: &BufferSpec) -> u64 {
        spec.length.saturating_sub(self.start().element).min(CHUNK_ELEMENTS)
    }

    pub fn bytes(self, spec: &BufferSpec) -> u64 {
        self.elements(spec) * spec.element.bytes() as u64
    }

    pub fn digest(self, element: Type, bytes: &[u8]) -> Digest {
        Digest::of_bytes(element, self.start().element, bytes)
    }
}

/// The buffers that are hashed and saved, in order.
pub(crate) fn lasting(buffers: &BTreeMap<BufferId, BufferSpec>) -> impl Iterator<Item = (BufferId, BufferSpec)> {
    buffers.iter().map(|(&id, &spec)| (id, spec)).filter(|(_, spec)| spec.role != BufferRole::Scratch)
}

pub(crate) fn digest_bytes(digests: impl IntoIterator<Item = Digest>) -> Vec<u8> {
    digests.into_iter().flat_map(|digest| digest.0).flat_map(u64::to_le_bytes).collect()
}

pub fn digest_of_read(element: Type, bytes: &[u8]) -> Vec<u8> {
    digest_bytes([Digest::of_bytes(element, 0, bytes)])
}

pub(crate) fn lasting_chunks(buffers: &BTreeMap<BufferId, BufferSpec>) -> Vec<ChunkId> {
    let chunks_of = |(buffer, spec): (BufferId, BufferSpec)| {
        (0..spec.length.div_ceil(CHUNK_ELEMENTS) as u32).map(move |index| ChunkId { buffer, index })
    };
    lasting(buffers).flat_map(chunks_of).collect()
}

/// Reads the answer to [`Request::Hash`]: the digest of each chunk of each buffer that is not scratch.
pub fn chunk_digests(buffers: &BTreeMap<BufferId, BufferSpec>, answer: &[u8]) -> Result<Vec<(ChunkId, Digest)>> {
    let ids = lasting_chunks(buffers);
    if answer.len() != ids.len() * size_of::<Digest>() {
        return Err(DeviceError::Failed(format!("{} bytes are not the digests of {} chunks", answer.len(), ids.len())));
    }
    let digests =
        answer.as_chunks::<8>().0.as_chunks::<2>().0.iter().map(|words| Digest(words.map(u64::from_le_bytes)));
    Ok(ids.into_iter().zip(digests).collect())
}
