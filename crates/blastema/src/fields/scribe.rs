//! Writing one rank's chunks of each frame.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use blastema_results::{Pace, Store};

use crate::background::Scribe;

/// One thread cannot fill the page cache as fast as a GPU makes frames.
const MOST_THREADS: usize = 4;

#[derive(Default)]
pub(super) struct Frame {
    pub time: f64,
    /// Each has the cells of this rank's chunks.
    pub variables: Vec<Vec<f64>>,
}

/// Whoever has the first chunk also writes the times and the description.
pub(super) struct FrameScribe {
    store: Arc<Store>,
    chunks: Range<usize>,
    rows: u64,
    pace: Pace,
}

impl FrameScribe {
    /// `rows` are there already.
    pub fn new(store: Arc<Store>, chunks: Range<usize>, rows: u64) -> Self {
        Self { store, chunks, rows, pace: Pace::default() }
    }

    fn write_chunk(&self, frame: &Frame, chunk: usize) -> io::Result<()> {
        let (first, cells) = (self.store.chunks().cells(self.chunks.start).start, self.store.chunks().cells(chunk));
        let part = (cells.start - first) as usize..(cells.end - first) as usize;
        let variables: Vec<&[f64]> = frame.variables.iter().map(|values| &values[part.clone()]).collect();
        self.store.write(self.rows, chunk, &variables)
    }
}

impl Scribe for FrameScribe {
    type Batch = Frame;

    fn write(&mut self, frame: &Frame) -> io::Result<()> {
        let (this, threads) = (&*self, self.chunks.len().clamp(1, MOST_THREADS));
        let share = move |thread| {
            this.chunks.clone().skip(thread).step_by(threads).try_for_each(|chunk| this.write_chunk(frame, chunk))
        };
        std::thread::scope(|scope| {
            let helpers =
                (1..threads).map(|thread| std::thread::Builder::new().spawn_scoped(scope, move || share(thread)));
            let helpers = helpers.collect::<io::Result<Vec<_>>>()?;
            share(0)?;
            helpers.into_iter().try_for_each(|helper| helper.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
        })?;
        self.rows += 1;
        if self.chunks.contains(&0) {
            self.store.write_times(self.rows - 1, &[frame.time])?;
            self.pace.describe(&self.store, self.rows)?;
        }
        Ok(())
    }

    fn close(self) -> io::Result<()> {
        if self.chunks.contains(&0) { self.store.describe(self.rows) } else { Ok(()) }
    }
}
