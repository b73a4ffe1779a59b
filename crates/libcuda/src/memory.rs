//! Allocating device memory, and saying what a pointer is.

use blastema_conduit::status::*;
use blastema_conduit::{Command, Region};

use crate::abi::{self, Handle, Out, Result, require};
use crate::gpu::{self, Gpu};
use crate::{contexts, pinned, streams};

const PITCH_ALIGNMENT: u64 = 512;
// Values of `CUmemorytype` and `cudaMemoryType`.
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;

impl Gpu {
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        let address = self.ask(&Command::Allocate { bytes })?;
        self.contents.allocations.insert(address, bytes);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result {
        require(self.contents.variables.values().all(|variable| variable[0] != address), INVALID_VALUE)?;
        self.contents.allocations.remove(&address).ok_or(INVALID_VALUE)?;
        self.send(&Command::Free { address });
        Ok(())
    }

    /// The allocation that a region lies in.
    pub fn allocation(&self, region: Region) -> Result<Region> {
        let (&start, &bytes) = self.contents.allocations.range(..=region.address).next_back().ok_or(INVALID_VALUE)?;
        require(region.end().is_some_and(|end| end <= start + bytes), INVALID_VALUE)?;
        Ok(Region::flat(start, bytes))
    }
}

/// The runtime gives null for no bytes.
fn allocate(ordinal: usize, bytes: u64) -> Result<u64> {
    if bytes == 0 { Ok(0) } else { gpu::get(ordinal)?.allocate(bytes) }
}

/// Gives the address and the pitch.
fn allocate_rows(width: u64, rows: u64) -> Result<(u64, u64)> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(OUT_OF_MEMORY)?;
    Ok((allocate(contexts::current_gpu()?, pitch.saturating_mul(rows))?, pitch))
}

fn free(address: u64, waits: bool) -> Result {
    if address == 0 {
        // Programs call this to make the runtime start.
        return gpu::current().map(drop);
    }
    let mut gpu = gpu::get(gpu::owner(address).ok_or(INVALID_VALUE)?)?;
    if waits {
        gpu.synchronize()?;
    }
    gpu.free(address)
}

#[derive(Clone, Copy)]
struct Pointer {
    kind: u32,
    ordinal: usize,
    whole: Region,
}

fn identify(address: u64) -> Option<Pointer> {
    let Some(ordinal) = gpu::owner(address) else {
        let whole = pinned::containing(address)?;
        return Some(Pointer { kind: HOST, ordinal: contexts::current_gpu().unwrap_or(0), whole });
    };
    Some(Pointer { kind: DEVICE, ordinal, whole: gpu::open(ordinal).ok()?.allocation(Region::flat(address, 1)).ok()? })
}

/// Writes a `CUpointer_attribute`; an unknown pointer's are all zero.
fn write_attribute(to: u64, which: u32, address: u64, pointer: Option<Pointer>) -> Result {
    let value = |of: fn(Pointer) -> u64| pointer.map_or(0, of);
    let (value, bytes) = match which {
        1 if pointer.is_some_and(|pointer| contexts::current_gpu() == Ok(pointer.ordinal)) => {
            (contexts::current() as u64, 8)
        }
        1 => (value(|pointer| contexts::primary(pointer.ordinal) as u64), 8),
        2 => (value(|pointer| pointer.kind.into()), 4),
        3 => (pointer.map_or(0, |_| address), 8),
        4 => (if value(|pointer| pointer.kind.into()) == HOST.into() { address } else { 0 }, 8),
        // Its id, and the start of its range.
        7 | 11 => (value(|pointer| pointer.whole.address), 8),
        // Whether it is managed, or can be shared.
        8 | 10 | 15 => (0, 4),
        9 => (value(|pointer| pointer.ordinal as u64), 4),
        12 => (value(|pointer| pointer.whole.width), 8),
        _ => return Err(crate::lookup::refuse(&format!("pointer attribute {which}"))),
    };
    abi::write(to, &value.to_le_bytes()[..bytes])
}

/// The part of `cudaPointerAttributes` that all releases have.
#[repr(C)]
struct PointerAttributes(u32, i32, u64, u64);

exports! {
    [cudaMalloc](address: Out<u64>, bytes: u64) { address.set(allocate(contexts::current_gpu()?, bytes)?) }
    [cuMemAlloc_v2](address: Out<u64>, bytes: u64) {
        require(bytes > 0, INVALID_VALUE)?;
        address.set(allocate(contexts::current_gpu()?, bytes)?)
    }
    [cuMemAllocAsync cuMemAllocAsync_ptsz cudaMallocAsync cudaMallocAsync_ptsz]
    (address: Out<u64>, bytes: u64, stream: Handle) {
        address.set(allocate(streams::gpu_of(stream)?, bytes)?)
    }
    [cuMemAllocPitch_v2 cudaMallocPitch](address: Out<u64>, pitch: Out<u64>, width: u64, rows: u64) {
        allocate_rows(width, rows).and_then(|rows| address.set(rows.0).and(pitch.set(rows.1)))
    }
    [cudaMalloc3D](pitched: Out<[u64; 4]>, extent: crate::copies::Extent) {
        let (address, pitch) = allocate_rows(extent.width, extent.rows.saturating_mul(extent.layers))?;
        pitched.set([address, pitch, extent.width, extent.rows])
    }
    [cuMemFree_v2 cudaFree](address: u64) { free(address, true) }
    [cuMemFreeAsync cuMemFreeAsync_ptsz cudaFreeAsync cudaFreeAsync_ptsz](address: u64) { free(address, false) }
    [cuMemGetInfo_v2 cudaMemGetInfo](free: Out<u64>, total: Out<u64>) {
        let mut gpu = gpu::current()?;
        free.set_if_wanted(gpu.ask(&Command::FreeBytes)?).and(total.set_if_wanted(gpu.description.total_bytes))
    }
    [cuMemGetAddressRange_v2](start: Out<u64>, bytes: Out<u64>, address: u64) {
        let whole = identify(address).ok_or(NOT_FOUND)?.whole;
        start.set_if_wanted(whole.address).and(bytes.set_if_wanted(whole.width))
    }
    [cuPointerGetAttribute](to: u64, which: u32, address: u64) {
        write_attribute(to, which, address, Some(identify(address).ok_or(INVALID_VALUE)?))
    }
    [cuPointerGetAttributes](count: u32, which: u64, to: u64, address: u64) {
        let pointer = identify(address);
        (0..count as usize)
            .try_for_each(|index| write_attribute(abi::read(to, index)?, abi::read(which, index)?, address, pointer))
    }
    [cudaPointerGetAttributes](to: Out<PointerAttributes>, address: u64) {
        to.set(match identify(address) {
            Some(Pointer { kind: DEVICE, ordinal, .. }) => PointerAttributes(DEVICE, ordinal as i32, address, 0),
            Some(Pointer { ordinal, .. }) => PointerAttributes(HOST, ordinal as i32, address, address),
            None => PointerAttributes(0, -2, 0, address),
        })
    }
}
