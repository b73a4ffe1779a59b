//! Sending memory to the client without holding up the device.
//!
//! The wanted chunks are copied on the device, which takes a fraction of a millisecond on a GPU, into one staging
//! buffer for each element type. They are read from there on a queue of their own while later launches run. If the
//! staging buffers do not fit, the chunks are read where they lie before anything else is done.

use std::collections::{BTreeMap, VecDeque};

use blastema_device::hash::Hasher;
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, DeviceError, Event, Place, Queue, Result};
use blastema_kernel::Type;

use crate::protocol::{ChunkId, FIRST_WORKER_ID, Reply};

const DRAIN_QUEUE: Queue = Queue(1);
const COPIED: Event = Event(0);

struct Piece {
    id: ChunkId,
    element: Type,
    elements: u64,
    from: Place,
}

#[derive(Default)]
pub struct Snapshot {
    serial: u64,
    unsent: VecDeque<Piece>,
    /// The length of each type's staging buffer, or zero. They are kept for the next snapshot.
    staging: [u64; Type::ALL.len()],
}

fn staging_buffer(element: Type) -> BufferId {
    BufferId(FIRST_WORKER_ID + Hasher::KERNELS + element as u32)
}

impl Snapshot {
    pub fn is_draining(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn staging_bytes(&self) -> u64 {
        Type::ALL.iter().map(|&element| self.staging[element as usize] * element.bytes() as u64).sum()
    }

    pub fn cancel(&mut self) {
        self.unsent.clear();
    }

    /// Begins a snapshot, staging it if that takes no more than `room` bytes. Unless it says that it did, the
    /// snapshot must be drained before the buffers change.
    pub fn take(
        &mut self,
        device: &mut dyn Device,
        buffers: &BTreeMap<BufferId, BufferSpec>,
        (serial, chunks): (u64, &[ChunkId]),
        room: u64,
    ) -> Result<bool> {
        self.cancel();
        let (mut pieces, mut needed) = (VecDeque::new(), [0; Type::ALL.len()]);
        for (index, &id) in chunks.iter().enumerate() {
            let spec = buffers.get(&id.buffer).ok_or_else(|| id.buffer.unknown())?;
            if id.elements(spec) == 0 || chunks[..index].last().is_some_and(|&previous| previous >= id) {
                return Err(DeviceError::Invalid("the chunks of a snapshot must exist and be in order".into()));
            }
            needed[spec.element as usize] += id.elements(spec);
            pieces.push_back(Piece { id, element: spec.element, elements: id.elements(spec), from: id.start() });
        }
        let staged = self.reserve(device, needed, room)?;
        if staged {
            stage(device, pieces.make_contiguous())?;
        }
        device.signal(Queue::MAIN, COPIED)?;
        device.wait(DRAIN_QUEUE, COPIED)?;
        (self.serial, self.unsent) = (serial, pieces);
        Ok(staged)
    }

    fn reserve(&mut self, device: &mut dyn Device, needed: [u64; Type::ALL.len()], room: u64) -> Result<bool> {
        for element in Type::ALL {
            let (length, present) = (needed[element as usize], self.staging[element as usize]);
            if length <= present {
                continue;
            }
            self.free(device, element)?;
            let spec = BufferSpec { element, length, role: BufferRole::Scratch };
            if self.staging_bytes() + spec.bytes() > room {
                return Ok(false);
            }
            match device.allocate(staging_buffer(element), spec) {
                Err(DeviceError::OutOfMemory { .. }) => return Ok(false),
                outcome => outcome?,
            }
            self.staging[element as usize] = length;
        }
        Ok(true)
    }

    /// Frees the staging buffers, which must have been drained.
    pub fn release(&mut self, device: &mut dyn Device) -> Result<()> {
        Type::ALL.into_iter().try_for_each(|element| self.free(device, element))
    }

    fn free(&mut self, device: &mut dyn Device, element: Type) -> Result<()> {
        let was_allocated = std::mem::take(&mut self.staging[element as usize]) > 0;
        if was_allocated { device.free(staging_buffer(element)) } else { Ok(()) }
    }

    /// Reads the next chunk. An error ends the snapshot.
    pub fn next(&mut self, device: &mut dyn Device) -> Result<Option<(Reply, Vec<u8>)>> {
        let Some(Piece { id, element, elements, from }) = self.unsent.pop_front() else { return Ok(None) };
        let mut bytes = vec![0; elements as usize * element.bytes()];
        device.read(DRAIN_QUEUE, from, &mut bytes).inspect_err(|_| self.cancel())?;
        Ok(Some((Reply::Chunk { snapshot: self.serial, id, element }, bytes)))
    }
}

/// Copies each run of neighbouring chunks in one call, and points the pieces at the copies.
fn stage(device: &mut dyn Device, pieces: &mut [Piece]) -> Result<()> {
    let mut used = [0; Type::ALL.len()];
    for run in pieces.chunk_by_mut(|a, b| a.id.buffer == b.id.buffer && a.id.index + 1 == b.id.index) {
        let (buffer, used) = (staging_buffer(run[0].element), &mut used[run[0].element as usize]);
        device.copy(Queue::MAIN, run[0].from, buffer.at(*used), run.iter().map(|piece| piece.elements).sum())?;
        for piece in run {
            piece.from = buffer.at(*used);
            *used += piece.elements;
        }
    }
    Ok(())
}
