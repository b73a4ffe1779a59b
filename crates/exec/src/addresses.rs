//! Choosing device addresses, which are then the same on every worker.
//!
//! Workers know memory as buffers, and a buffer's id is its address divided by [`PAGE_BYTES`]. Small allocations
//! share a buffer of one page. An unmapped page follows every buffer, so that an overrun is an illegal address.

use std::collections::BTreeMap;

use blastema_device::BufferId;

/// What drivers map memory in.
pub const PAGE_BYTES: u64 = 2 << 20;
/// As `cudaMalloc` aligns.
pub const ALIGNMENT: u64 = 512;

pub fn buffer_at(address: u64) -> BufferId {
    BufferId((address / PAGE_BYTES) as u32)
}

pub fn address_of(buffer: BufferId) -> u64 {
    u64::from(buffer.0) * PAGE_BYTES
}

/// Unused ranges: their lengths by their starts.
#[derive(Default)]
pub struct FreeRanges(BTreeMap<u64, u64>);

impl FreeRanges {
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let (&start, &length) = self.0.iter().find(|(_, length)| **length >= bytes)?;
        self.0.remove(&start);
        if length > bytes {
            self.0.insert(start + bytes, length - bytes);
        }
        Some(start)
    }

    pub fn give(&mut self, start: u64, bytes: u64) {
        let bytes = bytes + self.0.remove(&(start + bytes)).unwrap_or(0);
        match self.0.range_mut(..start).next_back() {
            Some((before, length)) if before + *length == start => *length += bytes,
            _ => drop(self.0.insert(start, bytes)),
        }
    }

    /// Takes a page out if nothing uses it, and says whether it did.
    pub fn take_page(&mut self, start: u64) -> bool {
        self.0.get(&start) == Some(&PAGE_BYTES) && self.0.remove(&start).is_some()
    }

    pub fn whole_pages(&self) -> usize {
        self.0.values().filter(|&&length| length == PAGE_BYTES).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_join_again() {
        let mut free = FreeRanges::default();
        free.give(100, 30);
        assert_eq!([10, 10, 10, 1].map(|bytes| free.take(bytes)), [Some(100), Some(110), Some(120), None]);
        free.give(100, 10);
        free.give(120, 10);
        assert_eq!(free.take(11), None);
        free.give(110, 10);
        assert_eq!(free.take(30), Some(100));
    }
}
