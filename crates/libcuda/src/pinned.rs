//! Pinned and mapped host memory.
//!
//! Pinned memory is ordinary memory. When a kernel may reach it, it gets a shadow on the device. Before each launch
//! the bytes that the host has changed go there, and after each wait those that the device has changed come back.

use std::collections::BTreeMap;
use std::sync::Mutex;

use blastema_conduit::Region;
use blastema_conduit::status::*;

use crate::abi::{self, Out, Result, lock, require};
use crate::gpu::{self, Gpu};

struct Pinned {
    bytes: u64,
    flags: u32,
    /// Otherwise the program registered it.
    is_ours: bool,
}

static PINNED: Mutex<BTreeMap<u64, Pinned>> = Mutex::new(BTreeMap::new());

pub struct Shadow {
    host: u64,
    device: u64,
    /// The bytes as they were last exchanged.
    known: Vec<u8>,
}

impl Shadow {
    fn region(&self, start: u64) -> Region {
        Region::flat(start, self.known.len() as u64)
    }

    fn covers(&self, start: u64, address: u64) -> bool {
        address.wrapping_sub(start) < self.known.len() as u64
    }
}

/// A pointer just past the end counts if nothing else begins there, since ranges are passed so.
fn reaching(address: u64) -> Option<Region> {
    let pinned = lock(&PINNED);
    let (&start, found) = pinned.range(..=address).next_back()?;
    (address - start <= found.bytes).then(|| Region::flat(start, found.bytes))
}

pub fn containing(address: u64) -> Option<Region> {
    reaching(address).filter(|whole| address - whole.address < whole.width)
}

/// Waits for any GPU that may still change this host memory, so that the host's copy is the true one.
pub fn make_current(address: u64) -> Result {
    let has_shadow = |gpu: &gpu::Locked| gpu.contents.shadows.iter().any(|shadow| shadow.covers(shadow.host, address));
    containing(address).map_or(Ok(()), |_| gpu::opened().filter(has_shadow).try_for_each(|mut gpu| gpu.synchronize()))
}

impl Gpu {
    /// Where a kernel finds pinned memory, or `None` for any other address.
    pub fn shadow_of(&mut self, address: u64) -> Result<Option<u64>> {
        let Some(whole) = reaching(address) else { return Ok(None) };
        let device = match self.contents.shadows.iter().find(|shadow| shadow.host == whole.address) {
            Some(shadow) => shadow.device,
            None => {
                let device = self.allocate(whole.width)?;
                self.contents.shadows.push(Shadow {
                    host: whole.address,
                    device,
                    known: vec![0; whole.width as usize],
                });
                device
            }
        };
        Ok(Some(device + (address - whole.address)))
    }

    /// Prepares for a copy or fill at this device address.
    pub fn touch(&mut self, address: u64) {
        if self.contents.shadows.iter().any(|shadow| shadow.covers(shadow.device, address)) {
            self.push_shadows();
        }
    }

    pub fn push_shadows(&mut self) {
        let (mut shadows, is_idle) = (std::mem::take(&mut self.contents.shadows), self.done == self.queued);
        for Shadow { host, device, known } in &mut shadows {
            let present = abi::bytes(*host, known.len() as u64);
            let mut start = if present == &known[..] { known.len() } else { 0 };
            while let Some(first) = (start..known.len()).find(|&index| present[index] != known[index]) {
                // A kernel that is still queued may change the bytes between those that the host did.
                let end = match is_idle {
                    true => (first..known.len()).rfind(|&index| present[index] != known[index]).unwrap_or(first) + 1,
                    false => {
                        (first + 1..known.len()).find(|&index| present[index] == known[index]).unwrap_or(known.len())
                    }
                };
                known[first..end].copy_from_slice(&present[first..end]);
                let run = |start: u64| Region::flat(start + first as u64, (end - first) as u64);
                self.upload(run(*device), run(known.as_ptr() as u64));
                start = end;
            }
        }
        self.contents.shadows = shadows;
    }

    pub fn pull_shadows(&mut self) -> Result {
        let mut shadows = std::mem::take(&mut self.contents.shadows);
        let outcome = shadows.iter_mut().try_for_each(|shadow| {
            let mut arrived = vec![0_u8; shadow.known.len()];
            self.download(shadow.region(arrived.as_mut_ptr() as u64), shadow.region(shadow.device))?;
            if arrived != shadow.known {
                let bytes =
                    abi::bytes_mut(shadow.host, arrived.len() as u64).iter_mut().zip(&arrived).zip(&shadow.known);
                bytes.filter(|((_, new), old)| new != old).for_each(|((byte, new), _)| *byte = *new);
                shadow.known = arrived;
            }
            Ok(())
        });
        self.contents.shadows = shadows;
        outcome
    }
}

fn allocate(address: Out<u64>, bytes: u64, flags: u32) -> Result {
    if bytes == 0 {
        return address.set(0);
    }
    // The byte more keeps a pointer to its end from being one to the next allocation.
    let start = abi::allocate(bytes.saturating_add(1)).ok_or(OUT_OF_MEMORY)?;
    lock(&PINNED).insert(start, Pinned { bytes, flags, is_ours: true });
    address.set(start)
}

fn forget(address: u64, is_ours: bool, otherwise: i32) -> Result<u64> {
    let bytes = lock(&PINNED).get(&address).filter(|found| found.is_ours == is_ours).ok_or(otherwise)?.bytes;
    let outcome = make_current(address);
    lock(&PINNED).remove(&address);
    for mut gpu in gpu::opened() {
        let shadows: Vec<_> = gpu.contents.shadows.extract_if(.., |shadow| shadow.host == address).collect();
        shadows.into_iter().try_for_each(|shadow| gpu.free(shadow.device))?;
    }
    outcome.map(|()| bytes)
}

exports! {
    [cuMemAllocHost_v2 cudaMallocHost](address: Out<u64>, bytes: u64) { allocate(address, bytes, 0) }
    [cuMemHostAlloc cudaHostAlloc](address: Out<u64>, bytes: u64, flags: u32) { allocate(address, bytes, flags) }
    [cuMemFreeHost cudaFreeHost](address: u64) {
        if address != 0 {
            abi::release(address, forget(address, true, INVALID_VALUE)? + 1);
        }
        Ok(())
    }
    [cuMemHostRegister cuMemHostRegister_v2 cudaHostRegister](address: u64, bytes: u64, flags: u32) {
        let end = address.checked_add(bytes).filter(|_| address != 0 && bytes > 0).ok_or(INVALID_VALUE)?;
        let mut pinned = lock(&PINNED);
        let overlaps = pinned.range(..end).next_back().is_some_and(|(start, other)| start + other.bytes > address);
        require(!overlaps, ALREADY_REGISTERED)?;
        pinned.insert(address, Pinned { bytes, flags, is_ours: false });
        Ok(())
    }
    [cuMemHostUnregister cudaHostUnregister](address: u64) { forget(address, false, NOT_REGISTERED).map(drop) }
    [cuMemHostGetDevicePointer_v2 cudaHostGetDevicePointer](device: Out<u64>, host: u64) {
        device.set(gpu::current()?.shadow_of(host)?.ok_or(INVALID_VALUE)?)
    }
    [cuMemHostGetFlags cudaHostGetFlags](flags: Out<u32>, address: u64) {
        let start = containing(address).ok_or(INVALID_VALUE)?.address;
        flags.set(lock(&PINNED).get(&start).ok_or(INVALID_VALUE)?.flags)
    }
}
