//! The run's output, as records that only the run understands. Each is a little-endian `u64` length and its bytes.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::absorb;

pub struct Journal {
    file: BufWriter<File>,
    length: u64,
    checksum: Xxh3,
}

/// The journal as it was at some moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    length: u64,
    checksum: String,
}

impl Journal {
    /// Takes the file as empty, without touching it yet.
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(1 << 16, file), length: 0, checksum: Xxh3::new() }
    }

    /// Takes the file as reaching to `extent`, if it begins with that.
    pub fn adopt(&mut self, extent: &Extent) -> io::Result<bool> {
        let (mut file, mut checksum) = (self.file.get_ref(), Xxh3::new());
        file.rewind()?;
        let whole = absorb(&mut checksum, file, extent.length)? && text(&checksum) == extent.checksum;
        if whole {
            (self.length, self.checksum) = (extent.length, checksum);
        }
        Ok(whole)
    }

    /// Drops whatever lies beyond what has been adopted.
    pub fn truncate(&mut self) -> io::Result<()> {
        self.file.get_ref().set_len(self.length)?;
        self.file.seek(SeekFrom::Start(self.length)).map(drop)
    }

    /// The outer error is the journal's and the inner one `receive`'s.
    pub fn replay<E>(&mut self, mut receive: impl FnMut(&[u8]) -> Result<(), E>) -> io::Result<Result<(), E>> {
        self.file.rewind()?;
        let (mut reader, mut record, mut left) = (BufReader::new(self.file.get_ref()), Vec::new(), self.length);
        let mut received = Ok(());
        while left > 0 && received.is_ok() {
            let mut length = [0; 8];
            reader.read_exact(&mut length)?;
            let length = u64::from_le_bytes(length);
            left = left.checked_sub(length.saturating_add(8)).ok_or(io::ErrorKind::InvalidData)?;
            record.resize(length as usize, 0);
            reader.read_exact(&mut record)?;
            received = receive(&record);
        }
        self.file.seek(SeekFrom::Start(self.length))?;
        Ok(received)
    }

    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        for bytes in [&(record.len() as u64).to_le_bytes(), record] {
            self.file.write_all(bytes)?;
            self.checksum.update(bytes);
            self.length += bytes.len() as u64;
        }
        Ok(())
    }

    /// Puts everything so far on the disk.
    pub fn secure(&mut self) -> io::Result<Extent> {
        self.file.flush()?;
        self.file.get_ref().sync_data()?;
        Ok(Extent { length: self.length, checksum: text(&self.checksum) })
    }
}

fn text(checksum: &Xxh3) -> String {
    format!("{:032x}", checksum.digest128())
}
