//! Rows of bytes, which is all that copies and fills know of memory.

use crate::codec::wire_structs;

/// Transfers travel in pieces of this size, which stay in the processor's cache from one hop to the next.
pub const PIECE_BYTES: u64 = 1 << 20;

wire_structs! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Region {
        pub address: u64,
        pub width: u64,
        pub rows: u64,
        /// From the start of one row to that of the next.
        pub pitch: u64,
    }
}

impl Region {
    pub fn flat(address: u64, bytes: u64) -> Self {
        Self { address, width: bytes, rows: 1, pitch: bytes }
    }

    pub fn bytes(self) -> u64 {
        self.width.saturating_mul(self.rows)
    }

    /// The address after its last byte, unless its rows overlap or there is no such address.
    pub fn end(self) -> Option<u64> {
        let last_row = self.pitch.checked_mul(self.rows.saturating_sub(1))?;
        (self.rows <= 1 || self.width <= self.pitch).then_some(())?;
        self.address.checked_add(last_row)?.checked_add(self.width)
    }

    pub fn row_addresses(self) -> impl Iterator<Item = u64> {
        (0..self.rows).map(move |row| self.address + row * self.pitch)
    }

    /// Parts of at most [`PIECE_BYTES`], in order; an empty region has one. Regions of one shape are divided alike.
    pub fn pieces(self) -> impl Iterator<Item = Self> {
        let rows_at_once = PIECE_BYTES.checked_div(self.width).unwrap_or(u64::MAX).max(1);
        (0..self.rows.max(1)).step_by(rows_at_once as usize).flat_map(move |row| {
            (0..self.width.max(1)).step_by(PIECE_BYTES as usize).map(move |column| Self {
                address: self.address + row * self.pitch + column,
                width: (self.width - column).min(PIECE_BYTES),
                rows: (self.rows - row).min(rows_at_once),
                pitch: self.pitch,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_row_once_and_in_order() {
        for (width, rows) in [(0, 0), (5, 1), (1000, 3000), (PIECE_BYTES, 2), (2 * PIECE_BYTES + 1, 3)] {
            let region = Region { address: 64, width, rows, pitch: width + 24 };
            let mut runs: Vec<(u64, u64)> = vec![];
            for piece in region.pieces() {
                assert!(piece.bytes() <= PIECE_BYTES);
                piece.row_addresses().for_each(|start| match runs.last_mut() {
                    Some(last) if last.1 == start => last.1 += piece.width,
                    _ => runs.push((start, start + piece.width)),
                });
            }
            assert_eq!(runs, region.row_addresses().map(|start| (start, start + width)).collect::<Vec<_>>());
        }
        assert_eq!(Region::default().pieces().count(), 1);
    }

    #[test]
    fn overlapping_and_endless_regions_have_no_end() {
        assert_eq!(Region { address: 10, width: 4, rows: 3, pitch: 8 }.end(), Some(30));
        assert_eq!(Region { address: 10, width: 9, rows: 3, pitch: 8 }.end(), None);
        assert_eq!(Region::flat(2, u64::MAX).end(), None);
    }
}
