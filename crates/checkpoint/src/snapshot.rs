//! One snapshot file.
//!
//! | Bytes | Content |
//! |---|---|
//! | 8 | `BLASTCKP` |
//! | 4 | the format |
//! | 4 | the header's length |
//! | | the header, as JSON |
//! | | the elements of each span, in order, unless the header lists [parts](crate::parts) |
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
use crate::{About, Error, Identity, Part, Result, Source, absorb, private_file};

pub const FORMAT: u32 = 1;
pub const FORMAT_WITH_PARTS: u32 = 2;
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
}

pub struct Snapshot {
    pub path: PathBuf,
    pub header: Header,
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

/// Returns the checksum.
pub fn write(
    path: &Path,
    format: u32,
    header: &impl Serialize,
    device: &mut dyn Device,
    spans: &[Span],
) -> Result<String> {
    let mut file = BufWriter::new(private_file().truncate(true).open(path).about(path)?);
    let mut checksum = Xxh3::new();
    let mut put = |bytes: &[u8]| {
        checksum.update(bytes);
        file.write_all(bytes).about(path)
    };
    let header = serde_json::to_vec(header).map_err(io::Error::from).about(path)?;
    put(&[&MAGIC[..], &format.to_le_bytes(), &(header.len() as u32).to_le_bytes(), &header].concat())?;
    let mut bytes = Vec::new();
    for (place, length) in chunks(spans) {
        bytes.resize(length, 0);
        device.read(Queue::MAIN, place, &mut bytes)?;
        put(&bytes)?;
    }
    file.write_all(&checksum.digest128().to_le_bytes()).and_then(|()| file.flush()).about(path)?;
    file.get_ref().sync_all().about(path)?;
    Ok(format!("{:032x}", checksum.digest128()))
}

impl Snapshot {
    /// Checks the whole file, and any parts, before believing any of it. `None` if it is damaged.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(Sealed { format, .. }) = Sealed::check(path)? else { return Ok(None) };
        if format > FORMAT_WITH_PARTS {
            return Err(Error::TooNew { path: path.to_owned(), format });
        }
        let header = File::open(path).and_then(|mut file| read_header(&mut file)).about(path)?;
        let Ok(header) = serde_json::from_slice::<Header>(&header) else { return Ok(None) };
        for part in &header.parts {
            if !part.is_sound(path.parent().unwrap_or(path))? {
                return Ok(None);
            }
        }
        Ok(Some(Self { path: path.to_owned(), header }))
    }

    pub fn source(&self) -> Source {
        let parts = self.header.parts.iter().map(|part| self.path.with_file_name(&part.name)).collect();
        Source { step: self.header.step, snapshot: self.path.clone(), sizes: self.header.spans.clone(), parts }
    }
}

/// Reads back the spans that a file was written from.
pub fn restore(path: &Path, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
    let mut file = File::open(path).about(path)?;
    let mut bytes = read_header(&mut file).about(path)?;
    for (place, length) in chunks(spans) {
        bytes.resize(length, 0);
        file.read_exact(&mut bytes).about(path)?;
        device.write(Queue::MAIN, place, &bytes)?;
    }
    Ok(())
}

/// Leaves the file at the first span.
pub fn read_header(file: &mut File) -> io::Result<Vec<u8>> {
    let (mut length, mut header) = ([0; 4], Vec::new());
    file.seek(SeekFrom::Start(PREAMBLE_BYTES - 4))?;
    file.read_exact(&mut length)?;
    file.take(u32::from_le_bytes(length).into()).read_to_end(&mut header)?;
    Ok(header)
}

/// A file whose checksum holds.
pub struct Sealed {
    format: u32,
    pub checksum: String,
}

impl Sealed {
    pub fn check(path: &Path) -> Result<Option<Self>> {
        File::open(path).and_then(Self::of).about(path)
    }

    fn of(mut file: File) -> io::Result<Option<Self>> {
        let length = file.metadata()?.len();
        if length < PREAMBLE_BYTES + CHECKSUM_BYTES {
            return Ok(None);
        }
        let (mut checksum, mut stored) = (Xxh3::new(), [0; CHECKSUM_BYTES as usize]);
        absorb(&mut checksum, &mut file, length - CHECKSUM_BYTES)?;
        file.read_exact(&mut stored)?;
        let (mut magic, mut format, stored) = ([0; 8], [0; 4], u128::from_le_bytes(stored));
        file.seek(SeekFrom::Start(0))?;
        [&mut magic[..], &mut format].into_iter().try_for_each(|field| file.read_exact(field))?;
        let sound = &magic == MAGIC && stored == checksum.digest128();
        Ok(sound.then(|| Self { format: u32::from_le_bytes(format), checksum: format!("{stored:032x}") }))
    }
}
