//! Takes the rows of a population time by time, and gives them back job by job.
//!
//! Rows gather in a block. A full block is put in order of jobs and moved to a temporary file, so memory does not
//! grow with the length of the run.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

const BLOCK_VALUES: usize = 1 << 23;

pub struct Spool {
    pub times: Vec<f64>,
    jobs: usize,
    /// The columns of one job.
    width: usize,
    block_rows: usize,
    /// Row by row, then column by column, then job by job.
    block: Vec<f64>,
    file: Option<File>,
}

impl Spool {
    pub fn new(jobs: usize, width: usize) -> Self {
        let block_rows = (BLOCK_VALUES / (jobs * width).max(1)).max(1);
        Self { times: Vec::new(), jobs, width, block_rows, block: Vec::new(), file: None }
    }

    pub fn push(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.times.push(time);
        self.block.extend_from_slice(values);
        if self.times.len().is_multiple_of(self.block_rows) {
            let mut file = BufWriter::new(self.file.take().map_or_else(tempfile::tempfile, Ok)?);
            let mut ordered = (0..self.jobs).flat_map(|job| self.in_block(job));
            ordered.try_for_each(|value| file.write_all(&value.to_ne_bytes()))?;
            drop(ordered);
            self.file = Some(file.into_inner()?);
            self.block.clear();
        }
        Ok(())
    }

    fn in_block(&self, job: usize) -> impl Iterator<Item = f64> {
        self.block.iter().copied().skip(job).step_by(self.jobs)
    }

    /// Row by row. Nothing may be pushed afterwards.
    pub fn job(&self, job: usize) -> io::Result<Vec<f64>> {
        let mut values = Vec::with_capacity(self.times.len() * self.width);
        if let Some(mut file) = self.file.as_ref() {
            let mut piece = vec![0; 8 * self.block_rows * self.width];
            for block in 0..self.times.len() / self.block_rows {
                file.seek(SeekFrom::Start(((block * self.jobs + job) * piece.len()) as u64))?;
                file.read_exact(&mut piece)?;
                values.extend(piece.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)));
            }
        }
        values.extend(self.in_block(job));
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::Spool;

    #[test]
    fn gives_each_job_its_rows_across_blocks() {
        let mut spool = Spool { block_rows: 2, ..Spool::new(3, 2) };
        let value = |row: u32, column: u32, job: u32| f64::from(100 * row + 10 * column + job);
        for row in 0..5 {
            spool.push(row.into(), &[0, 1, 2, 3, 4, 5].map(|k| value(row, k / 3, k % 3))).unwrap();
        }
        for job in 0..3 {
            assert_eq!(spool.job(job as usize).unwrap(), (0..10).map(|k| value(k / 2, k % 2, job)).collect::<Vec<_>>());
        }
    }
}
