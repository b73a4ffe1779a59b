//! Buffers in the host's memory, for the devices that compute there.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::hash_map::Entry;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustc_hash::FxHashMap;

use crate::{BufferId, BufferSpec, DeviceError, Place, Result, check_copy, host_free_bytes};

const ALIGNMENT: usize = 64;

/// Smaller allocations are not worth asking the system about.
const LARGE_BYTES: u64 = 64 << 20;

/// The buffers of a device, with the checked calls of [`crate::Device`] on them.
#[derive(Default)]
pub struct HostBuffers(FxHashMap<BufferId, HostBuffer>);

impl HostBuffers {
    pub fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        let Entry::Vacant(entry) = self.0.entry(id) else { return Err(id.in_use()) };
        entry.insert(HostBuffer::new(spec)?);
        Ok(())
    }

    pub fn free(&mut self, id: BufferId) -> Result<()> {
        self.0.remove(&id).map(drop).ok_or_else(|| id.unknown())
    }

    pub fn write(&mut self, to: Place, bytes: &[u8]) -> Result<()> {
        self.bytes_at(to, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn read(&mut self, from: Place, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.bytes_at(from, bytes.len())?);
        Ok(())
    }

    pub fn copy(&mut self, from: Place, to: Place, elements: u64) -> Result<()> {
        let (source_bytes, target_bytes) = check_copy(from, to, elements, |id| self.spec(id))?;
        let [Some(source), Some(target)] = self.0.get_disjoint_mut([&from.buffer, &to.buffer]) else {
            unreachable!("the copy was checked")
        };
        target.bytes_mut()[target_bytes].copy_from_slice(&source.bytes_mut()[source_bytes]);
        Ok(())
    }

    pub fn spec(&self, id: BufferId) -> Option<BufferSpec> {
        self.0.get(&id).map(HostBuffer::spec)
    }

    pub fn address(&self, id: BufferId) -> Option<usize> {
        self.0.get(&id).map(|buffer| buffer.pointer().expose_provenance())
    }

    pub fn get(&self, id: BufferId) -> Result<&HostBuffer> {
        self.0.get(&id).ok_or_else(|| id.unknown())
    }

    pub fn get_mut(&mut self, id: BufferId) -> Result<&mut HostBuffer> {
        self.0.get_mut(&id).ok_or_else(|| id.unknown())
    }

    fn bytes_at(&mut self, place: Place, length: usize) -> Result<&mut [u8]> {
        let buffer = self.get_mut(place.buffer)?;
        let range = buffer.spec.check_transfer(place, length)?;
        Ok(&mut buffer.bytes_mut()[range])
    }
}

/// Zeros that start on a 64-byte boundary and are followed by at least 64 spare bytes.
///
/// Large buffers come straight from the system and are not touched here, so that each page lands near the thread
/// that first uses it.
pub struct HostBuffer {
    spec: BufferSpec,
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the buffer owns its allocation.
unsafe impl Send for HostBuffer {}
// SAFETY: a shared reference gives only atomics and a raw pointer.
unsafe impl Sync for HostBuffer {}

/// A buffer's elements by their bits, which threads may share.
#[derive(Clone, Copy)]
pub enum SharedElements<'a> {
    Narrow(&'a [AtomicU32]),
    Wide(&'a [AtomicU64]),
}

impl HostBuffer {
    pub fn new(spec: BufferSpec) -> Result<Self> {
        spec.check()?;
        let bytes = spec.bytes();
        let no_room = || DeviceError::OutOfMemory { bytes };
        // The system may promise more than it has, and would kill the process when the pages are touched.
        if bytes >= LARGE_BYTES && host_free_bytes().is_some_and(|free| bytes > free) {
            return Err(no_room());
        }
        // Aligned by hand: asked for a large alignment, the allocator writes the zeros itself.
        let size = usize::try_from(bytes).ok().and_then(|bytes| bytes.checked_add(2 * ALIGNMENT));
        let layout = size.and_then(|size| Layout::array::<u8>(size).ok()).ok_or_else(no_room)?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(no_room)?;
        #[cfg(target_os = "linux")]
        prefer_huge_pages(allocation, layout.size());
        Ok(Self { spec, allocation, layout })
    }

    pub fn spec(&self) -> BufferSpec {
        self.spec
    }

    /// The first element, for reading and writing. It stays in place until the buffer is dropped.
    pub fn pointer(&self) -> *mut u8 {
        self.allocation.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes lie in the allocation, are initialised, and are borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.spec.bytes() as usize) }
    }

    pub fn shared(&self) -> SharedElements<'_> {
        let (pointer, length) = (self.pointer(), self.spec.length as usize);
        // SAFETY: the elements lie in the allocation, aligned and initialised. While the buffer is shared, safe code
        // reaches them only as these atomics, whose width never changes.
        unsafe {
            match self.spec.element.bytes() {
                4 => SharedElements::Narrow(std::slice::from_raw_parts(pointer.cast(), length)),
                _ => SharedElements::Wide(std::slice::from_raw_parts(pointer.cast(), length)),
            }
        }
    }
}

/// A step reads dozens of columns at once, and with small pages each would keep missing the address cache.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(allocation: NonNull<u8>, bytes: usize) {
    use rustix::mm::{Advice, madvise};
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = allocation.as_ptr().align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies in the allocation, and this advice changes no contents. A refusal costs only speed.
        let _ = unsafe { madvise(allocation.add(skipped).as_ptr().cast(), length, Advice::LinuxHugepage) };
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) }
    }
}

/// The methods of [`crate::Device`] that concern buffers, for a device that has [`HostBuffers`] in this field.
#[macro_export]
macro_rules! host_buffer_methods {
    ($field:ident) => {
        fn allocate(&mut self, id: $crate::BufferId, spec: $crate::BufferSpec) -> $crate::Result<()> {
            self.$field.allocate(id, spec)
        }

        fn free(&mut self, id: $crate::BufferId) -> $crate::Result<()> {
            self.$field.free(id)
        }

        fn address(&self, id: $crate::BufferId) -> Option<usize> {
            self.$field.address(id)
        }

        fn write(&mut self, _: $crate::Queue, to: $crate::Place, bytes: &[u8]) -> $crate::Result<()> {
            self.$field.write(to, bytes)
        }

        fn read(&mut self, _: $crate::Queue, from: $crate::Place, bytes: &mut [u8]) -> $crate::Result<()> {
            self.$field.read(from, bytes)
        }

        fn copy(&mut self, _: $crate::Queue, from: $crate::Place, to: $crate::Place, count: u64) -> $crate::Result<()> {
            self.$field.copy(from, to, count)
        }
    };
}
