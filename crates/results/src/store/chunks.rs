//! How an array is cut into chunks.
//!
//! A chunk is a box of the grid and also a run of cell indices, so a rank with a slab holds whole chunks but for the
//! two at its ends. The cut follows from the shape alone, so any number of ranks write the same files.

use std::ops::Range;

/// The cells of a chunk, unless that would make a frame of more chunks than this.
const USUAL_CELLS: u64 = 1 << 18;
const MOST_CHUNKS: u64 = 1024;

/// Small frames share a chunk, up to this many values or rows.
const SHARED_VALUES: u64 = 1 << 16;
pub(super) const MOST_DEPTH: u64 = 1 << 13;

#[derive(Clone, Debug)]
pub struct Chunks {
    /// Of a frame, slowest first.
    pub(super) shape: Vec<u64>,
    /// Of a chunk: ones, then a part of one axis, then whole axes.
    pub(super) sizes: Vec<u64>,
    /// The rows in a chunk. It is 1 if a frame has several chunks.
    pub depth: u64,
}

impl Chunks {
    /// No size is 0, and their product fits.
    pub(super) fn new(shape: Vec<u64>, shares_rows: bool) -> Self {
        let cells: u64 = shape.iter().product();
        let (mut room, mut sizes) = (USUAL_CELLS.max(cells / MOST_CHUNKS), shape.clone());
        for size in sizes.iter_mut().rev() {
            let whole = *size;
            *size = whole.div_ceil(whole.div_ceil(room));
            room = (room / whole).max(1);
        }
        let depth = if shares_rows { (SHARED_VALUES / cells).clamp(1, MOST_DEPTH) } else { 1 };
        Self { shape, sizes, depth }
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.shape.iter().zip(&self.sizes).map(|(whole, size)| whole.div_ceil(*size))
    }

    /// In one frame.
    pub fn count(&self) -> usize {
        self.counts().product::<u64>() as usize
    }

    /// How many chunks come before this one along each axis.
    pub(super) fn position(&self, chunk: usize) -> Vec<u64> {
        let mut rest = chunk as u64;
        let mut digit = |count: u64| {
            let digit = rest % count;
            rest /= count;
            digit
        };
        let mut position: Vec<u64> = self.counts().rev().map(&mut digit).collect();
        position.reverse();
        position
    }

    /// Along each axis.
    pub(super) fn extent(&self, chunk: usize) -> Vec<Range<u64>> {
        let axes = self.position(chunk).into_iter().zip(&self.sizes).zip(&self.shape);
        axes.map(|((before, size), &whole)| before * size..whole.min((before + 1) * size)).collect()
    }

    /// Positions in a frame.
    pub fn cells(&self, chunk: usize) -> Range<u64> {
        let extent = self.extent(chunk);
        let first = extent.iter().zip(&self.shape).fold(0, |first, (along, whole)| first * whole + along.start);
        first..first + extent.iter().map(|along| along.end - along.start).product::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_runs_that_cover_the_frame() {
        let shapes: [&[u64]; 7] =
            [&[], &[7], &[600_001], &[2048, 2048], &[31, 70, 200], &[3, 700, 900], &[2, 3, 300_000]];
        for shape in shapes {
            let (chunks, mut next) = (Chunks::new(shape.into(), true), 0);
            for cells in (0..chunks.count()).map(|chunk| chunks.cells(chunk)) {
                assert!(cells.start == next && (1..=USUAL_CELLS).contains(&(cells.end - next)), "{shape:?}");
                next = cells.end;
            }
            assert_eq!(next, shape.iter().product::<u64>());
            assert!(chunks.count() == 1 || chunks.depth == 1);
        }
        assert_eq!(Chunks::new(vec![2048, 2048], true).sizes, [128, 2048]);
        assert_eq!(Chunks::new(vec![3, 700, 900], true).sizes, [1, 234, 900]);
    }
}
