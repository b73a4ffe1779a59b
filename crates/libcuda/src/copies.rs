//! Copies and fills. An address tells where it lies, so all forms come down to one.
//!
//! Streams are ignored, as there is one queue. An upload takes its bytes at once, and a download always waits, both
//! of which CUDA allows its asynchronous forms to do.

use blastema_conduit::status::*;
use blastema_conduit::{Command, Region};

use crate::abi::{self, Result, require};
use crate::gpu::{self, Locked};
use crate::memory::{DEVICE, HOST};
use crate::{lookup, modules, pinned};

// Values of `cudaMemcpyKind`.
const TO_DEVICE: u32 = 1;
const TO_HOST: u32 = 2;
const ON_DEVICE: u32 = 3;
const INFERRED: u32 = 4;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent {
    pub width: u64,
    pub rows: u64,
    pub layers: u64,
}

/// `cudaPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Pitched {
    address: u64,
    pitch: u64,
    width: u64,
    rows: u64,
}

/// One end of a copy in three dimensions, as `cudaMemcpy3DParms` has it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Block {
    array: u64,
    origin: [u64; 3],
    memory: Pitched,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Copy3D(Block, Block, Extent, u32);

#[derive(Clone, Copy)]
#[repr(C)]
struct PeerCopy3D(Block, i32, Block, i32, Extent);

/// Where the driver's structures say what an end is.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverPlace {
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
}

/// Half of a `CUDA_MEMCPY2D`: the origin, the place and the pitch.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverPlane([u64; 2], DriverPlace, u64);

#[derive(Clone, Copy)]
#[repr(C)]
struct DriverCopy2D(DriverPlane, DriverPlane, u64, u64);

/// Half of a `CUDA_MEMCPY3D`: the origin, the level, the place, a context, the pitch and the rows.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverBlock([u64; 3], u64, DriverPlace, u64, u64, u64);

#[derive(Clone, Copy)]
#[repr(C)]
struct DriverCopy3D(DriverBlock, DriverBlock, Extent);

impl DriverPlace {
    fn block(self, origin: [u64; 3], pitch: u64, rows: u64) -> Block {
        let address = if self.kind == HOST { self.host } else { self.device };
        Block {
            array: (self.kind == DEVICE + 1).into(),
            origin,
            memory: Pitched { address, pitch, width: pitch, rows },
        }
    }
}

/// The GPU that a region lies on, ready for it to be used; `None` for host memory.
fn device_of(region: Region) -> Result<Option<Locked>> {
    let Some(ordinal) = gpu::owner(region.address) else { return Ok(None) };
    let mut gpu = gpu::get(ordinal)?;
    gpu.allocation(region)?;
    gpu.touch(region.address);
    Ok(Some(gpu))
}

fn check_host(region: Region, should_be_device: bool) -> Result {
    if gpu::owner(region.address).is_some() {
        return Ok(());
    }
    require(region.address != 0 && region.end().is_some(), INVALID_VALUE)?;
    require(!should_be_device || pinned::containing(region.address).is_some(), INVALID_VALUE)?;
    pinned::make_current(region.address)
}

fn copy(to: Region, from: Region, kind: u32) -> Result {
    require(kind <= INFERRED, INVALID_DIRECTION)?;
    if to.bytes() == 0 {
        return Ok(());
    }
    require(to.rows == 1 || to.width <= to.pitch.min(from.pitch), INVALID_PITCH)?;
    check_host(to, kind == TO_DEVICE || kind == ON_DEVICE)?;
    check_host(from, kind == TO_HOST || kind == ON_DEVICE)?;
    let is_dense = to.pitch == to.width && from.pitch == from.width;
    let [to, from] = [to, from].map(|end| if is_dense { Region::flat(end.address, end.bytes()) } else { end });

    let (target, source) = (gpu::owner(to.address), gpu::owner(from.address));
    if target.is_some() && source.is_some() && target != source {
        return copy_between_gpus(to, from);
    }
    let Some(mut gpu) = device_of(if target.is_some() { to } else { from })? else {
        for (to, row) in to.row_addresses().zip(from.row_addresses()) {
            abi::write(to, &Vec::from(abi::bytes(row, from.width)))?;
        }
        return Ok(());
    };
    match (target, source) {
        (Some(_), None) => gpu.upload(to, from),
        (None, _) => gpu.download(to, from).and_then(|()| gpu.settle())?,
        (Some(_), Some(_)) => {
            gpu.allocation(from)?;
            gpu.touch(from.address);
            gpu.queue(&Command::Copy { from, to }, &[]);
        }
    }
    Ok(())
}

/// Through the host, so that only agreed bytes pass from one to the other.
fn copy_between_gpus(to: Region, from: Region) -> Result {
    [to, from].into_iter().try_for_each(|end| device_of(end).map(drop))?;
    to.pieces().zip(from.pieces()).try_for_each(|(to, from)| {
        let mut bytes = vec![0_u8; to.bytes() as usize];
        let between = Region { address: bytes.as_mut_ptr() as u64, pitch: to.width, ..to };
        copy(between, from, INFERRED).and_then(|()| copy(to, between, INFERRED))
    })
}

fn copy_flat(to: u64, from: u64, bytes: u64, kind: u32) -> Result {
    copy(Region::flat(to, bytes), Region::flat(from, bytes), kind)
}

impl Block {
    fn layer(self, layer: u64, Extent { width, rows, layers }: Extent) -> Result<Region> {
        if self.array != 0 {
            return Err(lookup::refuse("a copy to or from a CUDA array"));
        }
        let ([x, y, z], Pitched { address, pitch, rows: height, .. }) = (self.origin, self.memory);
        require(layers == 1 || rows <= height, INVALID_VALUE)?;
        let row = z.saturating_add(layer).saturating_mul(height).saturating_add(y);
        Ok(Region { address: row.saturating_mul(pitch).saturating_add(x).saturating_add(address), width, rows, pitch })
    }
}

fn copy_blocks(to: Block, from: Block, extent: Extent, kind: u32) -> Result {
    (0..extent.layers).try_for_each(|layer| copy(to.layer(layer, extent)?, from.layer(layer, extent)?, kind))
}

/// The width is in values of `unit` bytes.
fn fill(address: u64, pitch: u64, (width, rows): (u64, u64), unit: u8, value: u32) -> Result {
    let to = Region { address, width: width.saturating_mul(unit.into()), rows, pitch };
    if to.bytes() == 0 {
        return Ok(());
    }
    require(address.is_multiple_of(unit.into()) && (rows == 1 || pitch.is_multiple_of(unit.into())), INVALID_VALUE)?;
    check_host(to, true)?;
    if let Some(mut gpu) = device_of(to)? {
        gpu.queue(&Command::Fill { to, unit, value }, &[]);
        return Ok(());
    }
    require(pinned::containing(address).is_some_and(|whole| to.end() <= whole.end()), INVALID_VALUE)?;
    let row = value.to_le_bytes()[..unit.into()].repeat(width as usize);
    to.row_addresses().try_for_each(|address| abi::write(address, &row))
}

fn symbol_part(symbol: u64, offset: u64, bytes: u64) -> Result<u64> {
    let [address, size] = modules::symbol(symbol)?;
    require(offset.checked_add(bytes).is_some_and(|end| end <= size), INVALID_VALUE).map(|()| address + offset)
}

exports! {
    [cudaMemcpy cudaMemcpy_ptds cudaMemcpyAsync cudaMemcpyAsync_ptsz](to: u64, from: u64, bytes: u64, kind: u32) {
        copy_flat(to, from, bytes, kind)
    }
    [cuMemcpy cuMemcpy_ptds cuMemcpyAsync cuMemcpyAsync_ptsz](to: u64, from: u64, bytes: u64) {
        copy_flat(to, from, bytes, INFERRED)
    }
    [cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz]
    (to: u64, from: u64, bytes: u64) {
        copy_flat(to, from, bytes, TO_DEVICE)
    }
    [cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz]
    (to: u64, from: u64, bytes: u64) {
        copy_flat(to, from, bytes, TO_HOST)
    }
    [cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz]
    (to: u64, from: u64, bytes: u64) {
        copy_flat(to, from, bytes, ON_DEVICE)
    }
    [cudaMemcpyPeer cudaMemcpyPeerAsync](to: u64, target: i32, from: u64, source: i32, bytes: u64) {
        gpu::ordinal(target).and(gpu::ordinal(source)).and_then(|_| copy_flat(to, from, bytes, ON_DEVICE))
    }
    [cuMemcpyPeer cuMemcpyPeer_ptds cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz]
    (to: u64, _target: u64, from: u64, _source: u64, bytes: u64) { copy_flat(to, from, bytes, ON_DEVICE) }
    [cudaMemcpyToSymbol cudaMemcpyToSymbol_ptds cudaMemcpyToSymbolAsync cudaMemcpyToSymbolAsync_ptsz]
    (symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32) {
        require(matches!(kind, TO_DEVICE | ON_DEVICE | INFERRED), INVALID_DIRECTION)?;
        copy_flat(symbol_part(symbol, offset, bytes)?, from, bytes, kind)
    }
    [cudaMemcpyFromSymbol cudaMemcpyFromSymbol_ptds cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync_ptsz]
    (to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32) {
        require(matches!(kind, TO_HOST | ON_DEVICE | INFERRED), INVALID_DIRECTION)?;
        copy_flat(to, symbol_part(symbol, offset, bytes)?, bytes, kind)
    }

    [cudaMemcpy2D cudaMemcpy2D_ptds cudaMemcpy2DAsync cudaMemcpy2DAsync_ptsz]
    (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32) {
        let region = |address, pitch| Region { address, width, rows, pitch };
        copy(region(to, to_pitch), region(from, from_pitch), kind)
    }
    [cudaMemcpy3D cudaMemcpy3D_ptds cudaMemcpy3DAsync cudaMemcpy3DAsync_ptsz](parameters: u64) {
        let Copy3D(from, to, extent, kind) = abi::read(parameters, 0)?;
        copy_blocks(to, from, extent, kind)
    }
    [cudaMemcpy3DPeer cudaMemcpy3DPeer_ptds cudaMemcpy3DPeerAsync cudaMemcpy3DPeerAsync_ptsz](parameters: u64) {
        let PeerCopy3D(from, _, to, _, extent) = abi::read(parameters, 0)?;
        copy_blocks(to, from, extent, ON_DEVICE)
    }
    [cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds
        cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz]
    (parameters: u64) {
        let DriverCopy2D(from, to, width, rows) = abi::read(parameters, 0)?;
        let [to, from] = [to, from].map(|DriverPlane([x, y], place, pitch)| place.block([x, y, 0], pitch, 0));
        copy_blocks(to, from, Extent { width, rows, layers: 1 }, INFERRED).map_err(for_driver)
    }
    [cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz
        cuMemcpy3DPeer cuMemcpy3DPeer_ptds cuMemcpy3DPeerAsync cuMemcpy3DPeerAsync_ptsz]
    (parameters: u64) {
        let DriverCopy3D(from, to, extent) = abi::read(parameters, 0)?;
        let block = |DriverBlock(origin, _, place, _, pitch, rows)| place.block(origin, pitch, rows);
        copy_blocks(block(to), block(from), extent, INFERRED).map_err(for_driver)
    }

    [cudaMemset cudaMemset_ptds cudaMemsetAsync cudaMemsetAsync_ptsz
        cuMemsetD8_v2 cuMemsetD8_v2_ptds cuMemsetD8Async cuMemsetD8Async_ptsz]
    (to: u64, value: u32, count: u64) { fill(to, 0, (count, 1), 1, value) }
    [cuMemsetD16_v2 cuMemsetD16_v2_ptds cuMemsetD16Async cuMemsetD16Async_ptsz](to: u64, value: u32, count: u64) {
        fill(to, 0, (count, 1), 2, value)
    }
    [cuMemsetD32_v2 cuMemsetD32_v2_ptds cuMemsetD32Async cuMemsetD32Async_ptsz](to: u64, value: u32, count: u64) {
        fill(to, 0, (count, 1), 4, value)
    }
    [cudaMemset2D cudaMemset2D_ptds cudaMemset2DAsync cudaMemset2DAsync_ptsz
        cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds cuMemsetD2D8Async cuMemsetD2D8Async_ptsz]
    (to: u64, pitch: u64, value: u32, width: u64, rows: u64) { fill(to, pitch, (width, rows), 1, value) }
    [cuMemsetD2D16_v2 cuMemsetD2D16_v2_ptds cuMemsetD2D16Async cuMemsetD2D16Async_ptsz]
    (to: u64, pitch: u64, value: u32, width: u64, rows: u64) { fill(to, pitch, (width, rows), 2, value) }
    [cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds cuMemsetD2D32Async cuMemsetD2D32Async_ptsz]
    (to: u64, pitch: u64, value: u32, width: u64, rows: u64) { fill(to, pitch, (width, rows), 4, value) }
    [cudaMemset3D cudaMemset3D_ptds cudaMemset3DAsync cudaMemset3DAsync_ptsz]
    (memory: Pitched, value: u32, extent: Extent) {
        (0..extent.layers).try_for_each(|layer| {
            let to = Block { array: 0, origin: [0; 3], memory }.layer(layer, extent)?;
            fill(to.address, to.pitch, (to.width, to.rows), 1, value)
        })
    }
}

/// The driver has no code of its own for a wrong pitch.
fn for_driver(code: i32) -> i32 {
    if code == INVALID_PITCH { INVALID_VALUE } else { code }
}
