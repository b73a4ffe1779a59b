//! One snapshot file.
//!
//! | Bytes | Content |
//! |---|---|
//! | 8 | `BLASTCKP` |
//! | 4 | the format |
//! | 4 | the header's length |
//! | | the header, as JSON |
//! | | the elements of each span, in order |
//! | 16 | XXH3-128 of everything before |
//!
//! Numbers are little-endian. Every format keeps the first two fields and the last, so that a newer file can be told
//! from a damaged one.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use blastema_device::{Device, Place, Queue, Span};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::journal::Extent;
use crate::{About, Error, Identity, Result, absorb, private_file};

pub const FORMAT: u32 = 1;
const MAGIC: &[u8; 8] = b"BLASTCKP";
const PREAMBLE_BYTES: u64 = 16;
const CHECKSUM_BYTES: u64 = 16;
const CHUNK_BYTES: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The version of Blastema that wrote it.
    pub release: String,
    pub identity: Identity,
    pub step: u64,
    pub finished: bool,
    pub journal: Extent,
    /// The bytes in each span.
    pub spans: Vec<u64>,
}

pub struct Snapshot {
    pub path: PathBuf,
    pub header: Header,
    /// Positioned at the first span.
    file: File,
}

pub fn sizes(spans: &[Span]) -> Vec<u64> {
    spans.iter().map(|span| span.length * span.element.bytes() as u64).collect()
}

/// The spans as pieces of bounded size: where each starts, and its bytes.
fn chunks(spans: &[Span]) -> impl Iterator<Item = (Place, usize)> {
    spans.iter().flat_map(|&Span { from, element, length }| {
        let most = CHUNK_BYTES / element.bytes() as u64;
        let chunk =
            move |done: u64| (from.buffer.at(from.element + done), most.min(length - done) as usize * element.bytes());
        (0..length).step_by(most as usize).map(chunk)
    })
}

pub fn write(path: &Path, header: &Header, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
    let mut file = BufWriter::new(private_file().truncate(true).open(path).about(path)?);
    let mut checksum = Xxh3::new();
    let mut put = |bytes: &[u8]| {
        checksum.update(bytes);
        file.write_all(bytes).about(path)
    };
    let header = serde_json::to_vec(header).map_err(io::Error::from).about(path)?;
    put(&[&MAGIC[..], &FORMAT.to_le_bytes(), &(header.len() as u32).to_le_bytes(), &header].concat())?;
    let mut bytes = Vec::new();
    for (place, length) in chunks(spans) {
        bytes.resize(length, 0);
        device.read(Queue::MAIN, place, &mut bytes)?;
        put(&bytes)?;
    }
    file.write_all(&checksum.digest128().to_le_bytes()).and_then(|()| file.flush()).about(path)?;
    file.get_ref().sync_all().about(path)
}

impl Snapshot {
    /// Checks the whole file before believing any of it. `None` if it is damaged.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let mut file = File::open(path).about(path)?;
        let Some((format, header_length)) = check(&mut file).about(path)? else { return Ok(None) };
        if format > FORMAT {
            return Err(Error::TooNew { path: path.to_owned(), format });
        }
        let mut header = Vec::new();
        (&mut file).take(header_length.into()).read_to_end(&mut header).about(path)?;
        Ok(serde_json::from_slice(&header).ok().map(|header| Self { path: path.to_owned(), header, file }))
    }

    pub fn restore(mut self, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
        if self.header.spans != sizes(spans) {
            return Err(Error::Foreign { path: self.path, differences: "the shape of its state".into() });
        }
        let mut bytes = Vec::new();
        for (place, length) in chunks(spans) {
            bytes.resize(length, 0);
            self.file.read_exact(&mut bytes).about(&self.path)?;
            device.write(Queue::MAIN, place, &bytes)?;
        }
        Ok(())
    }
}

/// The format and the header's length, if the checksum holds. Leaves the file at the header.
fn check(file: &mut File) -> io::Result<Option<(u32, u32)>> {
    let length = file.metadata()?.len();
    if length < PREAMBLE_BYTES + CHECKSUM_BYTES {
        return Ok(None);
    }
    let (mut checksum, mut stored) = (Xxh3::new(), [0; CHECKSUM_BYTES as usize]);
    absorb(&mut checksum, &mut *file, length - CHECKSUM_BYTES)?;
    file.read_exact(&mut stored)?;
    let (mut magic, mut format, mut header_length) = ([0; 8], [0; 4], [0; 4]);
    file.seek(SeekFrom::Start(0))?;
    [&mut magic[..], &mut format, &mut header_length].into_iter().try_for_each(|field| file.read_exact(field))?;
    let sound = &magic == MAGIC && u128::from_le_bytes(stored) == checksum.digest128();
    Ok(sound.then_some((u32::from_le_bytes(format), u32::from_le_bytes(header_length))))
}
