//! A card's buffers, at the addresses that the client chose.

use std::ffi::c_void;
use std::ptr::null_mut;

use blastema_conduit::{PIECE_BYTES, Region, status};
use blastema_device::hash::{Digest, FIRST_RESERVED_ID};
use blastema_device::{BufferId, BufferSpec, Device, DeviceError, Place, Result};
use blastema_kernel::Type;
use blastema_remote::protocol::ChunkId;

use super::driver::{AllocationProperties, Copy2D, Handle, Plane, cuda, failure};
use super::{Card, MAIN, Outcome, invalid};
use crate::addresses::{PAGE_BYTES, address_of};

/// Values of `CUmemorytype`.
const HOST: i32 = 1;
const DEVICE: i32 = 2;
/// The blocks that share a chunk, and their threads.
const HASH_BLOCKS: u32 = 4;
const HASH_THREADS: u32 = 256;

enum Backing {
    /// Pages at the program's own address.
    Mapped,
    /// A module's variable, which lies wherever the driver put it.
    Variable,
    /// The worker's own.
    Allocated,
}

pub struct Buffer {
    pub spec: BufferSpec,
    /// Where it really is.
    start: u64,
    backing: Backing,
}

fn plane(memory_kind: i32, address: u64, pitch: u64) -> Plane {
    let (host, device) = if memory_kind == HOST { (address, 0) } else { (0, address) };
    Plane { origin: [0; 2], memory_kind, host, device, array: 0, pitch }
}

impl Card {
    pub(super) fn reserve(&mut self, base: u64, bytes: u64) -> Outcome<()> {
        let (wanted, mut given) = (base..base.checked_add(bytes).ok_or(status::INVALID_VALUE)?, 0);
        if !self.arena.is_empty() {
            return if self.arena == wanted { Ok(()) } else { Err(status::INVALID_VALUE) };
        }
        cuda!(self.driver, cuMemAddressReserve(&mut given, bytes, 0, base, 0)).outcome()?;
        // To the driver, the address is only a hint.
        if given != base {
            return cuda!(self.driver, cuMemAddressFree(given, bytes)).outcome().and(Err(status::MAP_FAILED));
        }
        self.arena = wanted;
        Ok(())
    }

    pub(super) fn add_buffer(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        let (address, bytes) = (address_of(id), spec.bytes());
        if self.buffers.contains_key(&address) {
            return Err(id.in_use());
        }
        let no_room =
            |code| if code == status::OUT_OF_MEMORY { DeviceError::OutOfMemory { bytes } } else { failure(code) };
        let (start, backing) = if id.0 >= FIRST_RESERVED_ID {
            let mut start = 0;
            cuda!(self.driver, cuMemAlloc_v2(&mut start, bytes)).outcome().map_err(no_room)?;
            (start, Backing::Allocated)
        } else if let Some(&(start, size)) = self.variables.get(&address) {
            if (spec.element, bytes) != (Type::Bool, size) {
                return invalid("a variable's buffer must have its bytes");
            }
            (start, Backing::Variable)
        } else {
            let fits = self.arena.contains(&address) && bytes <= self.arena.end - address;
            if !fits || spec.element != Type::I64 || bytes == 0 || !bytes.is_multiple_of(PAGE_BYTES) {
                return invalid("a buffer must be whole pages within the reserved addresses");
            }
            self.map(address, bytes).map_err(no_room)?;
            (address, Backing::Mapped)
        };
        self.buffers.insert(address, Buffer { spec, start, backing });
        self.finish()
    }

    fn map(&self, address: u64, bytes: u64) -> Outcome<()> {
        // Pinned memory on this device, to be read and written by it.
        let properties = AllocationProperties { kind: 1, handle_kinds: 0, location: [1, self.device], unused: [0; 2] };
        let (access, mut handle) = ([1, self.device, 3], 0);
        cuda!(self.driver, cuMemCreate(&mut handle, bytes, &properties, 0)).outcome()?;
        let mapped = cuda!(self.driver, cuMemMap(address, bytes, 0, handle, 0)).outcome();
        // The mapping keeps the memory.
        cuda!(self.driver, cuMemRelease(handle)).outcome().and(mapped)?;
        let opened = cuda!(self.driver, cuMemSetAccess(address, bytes, &access, 1)).outcome();
        let zeroed = opened.and_then(|()| cuda!(self.driver, cuMemsetD8Async(address, 0, bytes, MAIN)).outcome());
        zeroed.inspect_err(|_| _ = cuda!(self.driver, cuMemUnmap(address, bytes)))
    }

    pub(super) fn remove_buffer(&mut self, id: BufferId) -> Result<()> {
        let Buffer { spec, start, backing } = self.buffers.remove(&address_of(id)).ok_or_else(|| id.unknown())?;
        self.finish()?;
        match backing {
            Backing::Mapped => cuda!(self.driver, cuMemUnmap(start, spec.bytes())).check(),
            Backing::Allocated => cuda!(self.driver, cuMemFree_v2(start)).check(),
            Backing::Variable => self.variables.remove(&address_of(id)).map(drop).ok_or_else(|| id.unknown()),
        }
    }

    pub(super) fn buffer(&self, id: BufferId) -> Result<&Buffer> {
        self.buffers.get(&address_of(id)).ok_or_else(|| id.unknown())
    }

    pub(super) fn locate_place(&self, place: Place, bytes: u64) -> Result<u64> {
        let buffer = self.buffer(place.buffer)?;
        Ok(buffer.start + buffer.spec.check_transfer(place, bytes as usize)?.start as u64)
    }

    /// Checks that a region lies in one buffer, and gives its real address.
    fn locate(&self, region: Region) -> Result<u64> {
        match (self.buffers.range(..=region.address).next_back(), region.end()) {
            (Some((address, buffer)), Some(end)) if end - address <= buffer.spec.bytes() && region.bytes() > 0 => {
                Ok(buffer.start + (region.address - address))
            }
            _ => invalid("a region does not lie in a buffer"),
        }
    }

    fn copy_rows(&self, from: Plane, to: Plane, Region { width, rows, .. }: Region) -> Result<()> {
        cuda!(self.driver, cuMemcpy2DUnaligned_v2(&Copy2D { from, to, width, rows })).check()
    }

    /// The driver has staged pageable memory by the time that it returns.
    pub(super) fn upload(&mut self, to: Region, data: &[u8]) -> Result<()> {
        let address = self.locate(to)?;
        if to.bytes() != data.len() as u64 {
            return invalid("an upload's data does not fit its region");
        }
        if to.rows > 1 {
            return self.copy_rows(plane(HOST, data.as_ptr() as u64, to.width), plane(DEVICE, address, to.pitch), to);
        }
        cuda!(self.driver, cuMemcpyHtoDAsync_v2(address, data.as_ptr(), to.width, MAIN)).check()
    }

    pub(super) fn read_at(&self, stream: Handle, address: u64, bytes: &mut [u8]) -> Result<()> {
        cuda!(self.driver, cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), address, bytes.len() as u64, stream)).check()?;
        cuda!(self.driver, cuStreamSynchronize(stream)).check()
    }

    /// Leaves room for a word more.
    pub(super) fn download(&mut self, from: Region) -> Result<Vec<u8>> {
        if from.bytes() > PIECE_BYTES {
            return invalid("a download is too long");
        }
        let mut bytes = vec![0; from.bytes() as usize + 8];
        bytes.truncate(from.bytes() as usize);
        if bytes.is_empty() {
            self.finish()?;
        } else if from.rows == 1 {
            self.read_at(MAIN, self.locate(from)?, &mut bytes)?;
        } else {
            let to = plane(HOST, bytes.as_mut_ptr() as u64, from.width);
            self.copy_rows(plane(DEVICE, self.locate(from)?, from.pitch), to, from)?;
            self.finish()?;
        }
        Ok(bytes)
    }

    pub(super) fn copy_region(&mut self, from: Region, to: Region) -> Result<()> {
        let (source, target) = (self.locate(from)?, self.locate(to)?);
        if (from.width, from.rows) != (to.width, to.rows) {
            return invalid("a copy between regions of different shapes");
        }
        if to.rows > 1 {
            return self.copy_rows(plane(DEVICE, source, from.pitch), plane(DEVICE, target, to.pitch), to);
        }
        cuda!(self.driver, cuMemcpyDtoDAsync_v2(target, source, to.width, MAIN)).check()
    }

    pub(super) fn fill(&mut self, to: Region, unit: u8, value: u32) -> Result<()> {
        let (address, driver) = (self.locate(to)?, &self.driver);
        if unit == 1 && to.rows > 1 {
            return cuda!(driver, cuMemsetD2D8Async(address, to.pitch, value as u8, to.width, to.rows, MAIN)).check();
        }
        Region { address, ..to }.row_addresses().try_for_each(|row| match unit {
            1 => cuda!(driver, cuMemsetD8Async(row, value as u8, to.width, MAIN)).check(),
            2 => cuda!(driver, cuMemsetD16Async(row, value as u16, to.width / 2, MAIN)).check(),
            4 => cuda!(driver, cuMemsetD32Async(row, value, to.width / 4, MAIN)).check(),
            _ => invalid("a fill's value has 1, 2 or 4 bytes"),
        })
    }

    pub(super) fn hash_chunks(&mut self, chunks: &[ChunkId]) -> Result<Vec<Digest>> {
        if chunks.is_empty() {
            return self.finish().map(|()| vec![]);
        }
        let mut words = vec![];
        for chunk in chunks {
            let spec = self.buffer(chunk.buffer)?.spec;
            let address = self.locate_place(chunk.start(), chunk.bytes(&spec))?;
            words.extend([address, chunk.elements(&spec), chunk.start().element, spec.element.bytes() as u64]);
        }
        let table_bytes = size_of_val(&words[..]) as u64;
        words.resize(words.len() + 2 * chunks.len(), 0);
        let bytes = size_of_val(&words[..]) as u64;
        let mut table = self.scratch(bytes)?;
        let mut sums = table + table_bytes;
        let mut operands = [&raw mut table, &raw mut sums].map(<*mut u64>::cast::<c_void>);
        let (driver, kernel, count, operands) = (&self.driver, self.hash_kernel, chunks.len(), operands.as_mut_ptr());
        cuda!(driver, cuMemcpyHtoDAsync_v2(table, words.as_ptr().cast(), bytes, MAIN)).check()?;
        let (x, y) = (count as u32, HASH_BLOCKS);
        cuda!(driver, cuLaunchKernel(kernel, x, y, 1, HASH_THREADS, 1, 1, 0, MAIN, operands, null_mut())).check()?;
        let mut halves = vec![[[0; 8]; 2]; count];
        self.read_at(MAIN, sums, halves.as_flattened_mut().as_flattened_mut())?;
        Ok(halves.into_iter().map(|halves| Digest(halves.map(u64::from_le_bytes))).collect())
    }

    fn scratch(&mut self, bytes: u64) -> Result<u64> {
        if self.hash_scratch.1 < bytes {
            let (mut address, old) = (0, self.hash_scratch.0);
            cuda!(self.driver, cuMemAlloc_v2(&mut address, 2 * bytes)).check()?;
            self.hash_scratch = (address, 2 * bytes);
            if old != 0 {
                cuda!(self.driver, cuMemFree_v2(old)).check()?;
            }
        }
        Ok(self.hash_scratch.0)
    }
}
