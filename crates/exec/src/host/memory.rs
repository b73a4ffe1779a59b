//! A virtual GPU's allocations, and the buffers that they lie in.

use std::collections::BTreeMap;

use blastema_conduit::{Command, GlobalInfo, Region, Wire};
use blastema_device::{BufferRole, BufferSpec, DeviceError, Place};
use blastema_kernel::Type;
use blastema_remote::protocol::{CHUNK_ELEMENTS, ChunkId};
use blastema_virtual::ForeignGroup;

use super::{NO_ROOM, Result, Stop};
use crate::addresses::{ALIGNMENT, FreeRanges, PAGE_BYTES, address_of, buffer_at};

/// Allocations of up to this size share pages.
const SMALL_BYTES: u64 = PAGE_BYTES / 2;
/// Empty pages that are kept, so that a program which allocates in a loop does not wait for its workers.
const SPARE_PAGES: usize = 4;

enum Kind {
    /// The program's allocation with this number, counted from 1.
    Numbered(u64),
    Variable(String),
}

struct Allocation {
    bytes: u64,
    kind: Kind,
}

pub struct Memory {
    /// Addresses that no buffer has, and addresses in shared pages that no allocation has.
    arena: FreeRanges,
    shared: FreeRanges,
    buffers: BTreeMap<u64, BufferSpec>,
    allocations: BTreeMap<u64, Allocation>,
    count: u64,
    capacity: u64,
}

/// The addresses that a buffer takes, with the gap after it.
fn span(spec: &BufferSpec) -> u64 {
    spec.bytes().next_multiple_of(PAGE_BYTES) + PAGE_BYTES
}

impl Memory {
    pub fn new(base: u64, bytes: u64, capacity: u64) -> Self {
        let (mut arena, shared, buffers, allocations): (FreeRanges, _, _, _) = Default::default();
        arena.give(base, bytes);
        Self { arena, shared, buffers, allocations, count: 0, capacity }
    }

    pub fn free_bytes(&self, group: &ForeignGroup) -> u64 {
        self.capacity.saturating_sub(group.allocated_bytes())
    }

    pub fn allocate(&mut self, group: &mut ForeignGroup, bytes: u64) -> Result<u64> {
        let padded = bytes.max(1).checked_next_multiple_of(ALIGNMENT).ok_or(NO_ROOM)?;
        let address = if padded > SMALL_BYTES {
            self.add_pages(group, padded)?
        } else if let Some(address) = self.shared.take(padded) {
            // What was left there need not be the same on all workers, unless memory is compared.
            group.tell(Command::Fill { to: Region::flat(address, padded), unit: 1, value: 0 }.encoded());
            address
        } else {
            let page = self.add_pages(group, PAGE_BYTES)?;
            self.shared.give(page + padded, PAGE_BYTES - padded);
            page
        };
        self.count += 1;
        self.allocations.insert(address, Allocation { bytes, kind: Kind::Numbered(self.count) });
        Ok(address)
    }

    fn add_pages(&mut self, group: &mut ForeignGroup, bytes: u64) -> Result<u64> {
        // Refused here, it is refused alike whichever workers there are.
        let bytes = bytes.checked_next_multiple_of(PAGE_BYTES).filter(|&bytes| bytes <= self.free_bytes(group));
        let spec = BufferSpec { element: Type::I64, length: bytes.ok_or(NO_ROOM)? / 8, role: BufferRole::State };
        self.add_buffer(group, spec, |_, _| ())
    }

    /// Gives an address to a module's variable.
    pub fn add_variable(&mut self, group: &mut ForeignGroup, module: u32, name: &str, info: GlobalInfo) -> Result<u64> {
        let role = if info.is_relocated { BufferRole::Scratch } else { BufferRole::State };
        let bind = |group: &mut ForeignGroup, address| {
            group.prepare(module, Command::BindGlobal { module, name: name.to_owned(), address }.encoded());
        };
        let address = self.add_buffer(group, BufferSpec { element: Type::Bool, length: info.bytes, role }, bind)?;
        self.allocations.insert(address, Allocation { bytes: info.bytes, kind: Kind::Variable(name.to_owned()) });
        Ok(address)
    }

    fn add_buffer(
        &mut self,
        group: &mut ForeignGroup,
        spec: BufferSpec,
        prepare: impl FnOnce(&mut ForeignGroup, u64),
    ) -> Result<u64> {
        let address = self.arena.take(span(&spec)).ok_or(NO_ROOM)?;
        prepare(group, address);
        if let Err(error) = group.allocate(buffer_at(address), spec)? {
            self.arena.give(address, span(&spec));
            return Err(if matches!(error, DeviceError::OutOfMemory { .. }) { NO_ROOM } else { Stop::Faulted(error) });
        }
        self.buffers.insert(address, spec);
        Ok(address)
    }

    pub fn free(&mut self, group: &mut ForeignGroup, address: u64) {
        let Some(Allocation { bytes, kind }) = self.allocations.remove(&address) else { return };
        let start = address / PAGE_BYTES * PAGE_BYTES;
        if matches!(kind, Kind::Numbered(_)) && bytes <= SMALL_BYTES {
            self.shared.give(address, bytes.max(1).next_multiple_of(ALIGNMENT));
            if self.shared.whole_pages() <= SPARE_PAGES || !self.shared.take_page(start) {
                return;
            }
        }
        if let Some(spec) = self.buffers.remove(&start) {
            group.free(buffer_at(start));
            self.arena.give(start, span(&spec));
        }
    }

    pub fn free_all(&mut self, group: &mut ForeignGroup) {
        while let Some(&address) = self.allocations.keys().next() {
            self.free(group, address);
        }
    }

    fn allocation_at(&self, address: u64) -> Option<(u64, &Allocation)> {
        let (&start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.bytes).then_some((start, allocation))
    }

    /// For people.
    pub fn name(&self, address: u64) -> Option<String> {
        self.allocation_at(address).map(|(start, Allocation { bytes, kind })| match kind {
            Kind::Numbered(number) => format!("allocation {number} ({bytes} bytes at {start:#x})"),
            Kind::Variable(name) => format!("the variable `{}`", name.escape_default()),
        })
    }

    /// The part of each allocation that lies in a chunk.
    pub fn parts_in(&self, chunk: ChunkId) -> impl Iterator<Item = Region> {
        let buffer = address_of(chunk.buffer);
        let bytes = self.buffers.get(&buffer).map_or(0, |spec| CHUNK_ELEMENTS * spec.element.bytes() as u64);
        let start = buffer + u64::from(chunk.index) * bytes;
        self.allocations.range(buffer..start + bytes).filter_map(move |(&address, allocation)| {
            let (from, to) = (address.max(start), (address + allocation.bytes).min(start + bytes));
            (from < to).then(|| Region::flat(from, to - from))
        })
    }

    /// Where an injected fault strikes: the words that a kernel's arguments point to, or else the first one.
    pub fn targets(&self, arguments: &[u8]) -> Vec<Place> {
        let is_allocated = |address: &u64| {
            self.allocation_at(*address).is_some_and(|(_, found)| matches!(found.kind, Kind::Numbered(_)))
        };
        let words = arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let mut addresses: Vec<u64> = words.filter(is_allocated).map(|address| address / 8 * 8).collect();
        if addresses.is_empty() {
            addresses.extend(self.allocations.keys().copied().find(is_allocated));
        }
        addresses.sort_unstable();
        addresses.dedup();
        let place = |address: u64| {
            let (&start, _) = self.buffers.range(..=address).next_back()?;
            Some(buffer_at(start).at((address - start) / 8))
        };
        addresses.into_iter().filter_map(place).collect()
    }
}
