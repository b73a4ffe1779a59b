//! Filling a store from whole rows.

use std::io;
use std::time::{Duration, Instant};

use super::Store;

/// The description is brought up to date this often, or less if that would take over a twentieth of the time.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL_PER_COST: u32 = 20;

/// Says when a growing store is to be described again.
pub struct Pace(Instant);

impl Default for Pace {
    fn default() -> Self {
        Self(Instant::now() + USUAL_INTERVAL)
    }
}

impl Pace {
    fn is_due(&self) -> bool {
        Instant::now() >= self.0
    }

    /// [`Store::describe`], if it is due.
    pub fn describe(&mut self, store: &Store, rows: u64) -> io::Result<()> {
        let began = Instant::now();
        if self.is_due() {
            store.describe(rows)?;
            self.0 = Instant::now() + USUAL_INTERVAL.max(began.elapsed() * INTERVAL_PER_COST);
        }
        Ok(())
    }
}

pub(crate) struct StoreRows {
    store: Store,
    written: u64,
    /// The rows that are not yet written, which lie in one chunk.
    times: Vec<f64>,
    by_variable: Vec<Vec<f64>>,
    pace: Pace,
}

impl StoreRows {
    pub fn new(store: Store) -> io::Result<Self> {
        store.create()?;
        let by_variable = vec![vec![]; store.layout.variables.len()];
        Ok(Self { store, written: 0, times: vec![], by_variable, pace: Pace::default() })
    }

    pub fn push(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        let frames = values.chunks(self.store.layout.cells.count() as usize);
        self.by_variable.iter_mut().zip(frames).for_each(|(waiting, frame)| waiting.extend_from_slice(frame));
        self.times.push(time);
        let rows = self.written + self.times.len() as u64;
        if rows.is_multiple_of(self.store.chunks.depth) { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> io::Result<()> {
        let (rows, chunks) = (self.times.len(), &self.store.chunks);
        for chunk in (0..chunks.count()).filter(|_| rows > 0) {
            let cells = chunks.cells(chunk);
            let part = cells.start as usize..cells.start as usize + rows * (cells.end - cells.start) as usize;
            let variables: Vec<&[f64]> = self.by_variable.iter().map(|values| &values[part.clone()]).collect();
            self.store.write(self.written, chunk, &variables)?;
        }
        self.store.write_times(self.written, &self.times)?;
        self.written += rows as u64;
        self.by_variable.iter_mut().chain([&mut self.times]).for_each(Vec::clear);
        Ok(())
    }

    pub fn show(&mut self) -> io::Result<()> {
        if self.pace.is_due() {
            self.write().and_then(|()| self.pace.describe(&self.store, self.written))
        } else {
            Ok(())
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.write().and_then(|()| self.store.describe(self.written))
    }
}
