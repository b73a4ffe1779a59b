//! Snapshots that several ranks write at once, and that any number of ranks can read.
//!
//! Each rank writes a *part*: a file like a snapshot, whose header says which ids of each span it has. The snapshot
//! itself is written last and only lists the parts, so it is whole or absent as ever.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use blastema_device::{Device, Portion, Queue, Span};
use serde::{Deserialize, Serialize};

use crate::snapshot::{self, Sealed};
use crate::{About, Error, Result};

/// A part, as its snapshot lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub(crate) name: String,
    pub(crate) checksum: String,
}

#[derive(Serialize, Deserialize)]
struct PartHeader {
    /// Spans of one class share a list.
    ids: Vec<Vec<Range<u64>>>,
    spans: Vec<SpanShape>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct SpanShape {
    rows: u64,
    /// The elements in a row, over all parts.
    width: u64,
    /// An index into the header's lists.
    ids: usize,
}

fn count(ids: &[Range<u64>]) -> u64 {
    ids.iter().map(|run| run.end - run.start).sum()
}

impl PartHeader {
    fn of(portions: &[Portion]) -> Self {
        let mut header = Self { ids: vec![], spans: vec![] };
        for Portion { rows, width, ids, .. } in portions {
            if header.ids.last().is_none_or(|last| **last != **ids) {
                header.ids.push(ids.to_vec());
            }
            header.spans.push(SpanShape { rows: *rows, width: *width, ids: header.ids.len() - 1 });
        }
        header
    }

    /// As if one part had everything.
    fn whole(portions: &[Portion]) -> Self {
        let whole = |portion: &Portion| Portion { ids: std::iter::once(0..portion.width).collect(), ..portion.clone() };
        Self::of(&portions.iter().map(whole).collect::<Vec<_>>())
    }
}

/// The bytes in each whole span.
pub fn whole_sizes(portions: &[Portion]) -> Vec<u64> {
    portions.iter().map(|portion| portion.rows * portion.width * portion.element.bytes() as u64).collect()
}

impl Part {
    /// Writes one rank's state after `step` steps into the folder of a [`crate::Store`] that another may hold.
    pub fn write(folder: &Path, step: u64, rank: usize, device: &mut dyn Device, portions: &[Portion]) -> Result<Self> {
        let name = format!("step-{step:012}.part-{rank}");
        let rows = |portion: &Portion| {
            let (&Portion { from, element, rows, stride, .. }, length) = (portion, count(&portion.ids));
            (0..rows).map(move |row| Span { from: from.buffer.at(from.element + row * stride), element, length })
        };
        let spans: Vec<Span> = portions.iter().flat_map(rows).collect();
        let header = PartHeader::of(portions);
        let checksum = snapshot::write(&folder.join(&name), snapshot::FORMAT_WITH_PARTS, &header, device, &spans)?;
        Ok(Self { name, checksum })
    }

    pub(crate) fn is_sound(&self, folder: &Path) -> Result<bool> {
        let path = folder.join(&self.name);
        Ok(path.is_file() && Sealed::check(&path)?.is_some_and(|sealed| sealed.checksum == self.checksum))
    }
}

/// A snapshot that has been checked, as any rank can read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub step: u64,
    pub(crate) snapshot: PathBuf,
    pub(crate) sizes: Vec<u64>,
    /// None if the snapshot holds the state itself.
    pub(crate) parts: Vec<PathBuf>,
}

/// A file with state, and where its next span starts.
struct Reader<'a> {
    path: &'a Path,
    header: PartHeader,
    position: u64,
}

impl<'a> Reader<'a> {
    /// `header` stands in for the file's own.
    fn open(path: &'a Path, header: Option<PartHeader>) -> Result<Self> {
        let mut file = File::open(path).about(path)?;
        let own = snapshot::read_header(&mut file).about(path)?;
        let header = header.map_or_else(|| serde_json::from_slice(&own), Ok).map_err(Into::into).about(path)?;
        Ok(Self { path, header, position: file.stream_position().about(path)? })
    }
}

/// Elements that two lists of ids have in common: where in the first, where in the second, and how many.
fn overlaps(from: &[Range<u64>], to: &[Range<u64>]) -> Vec<[u64; 3]> {
    let placed = |ids: &[Range<u64>]| -> Vec<(Range<u64>, u64)> {
        let place = |next: &mut u64, run: &Range<u64>| {
            Some((run.clone(), std::mem::replace(next, *next + run.end - run.start)))
        };
        ids.iter().scan(0, place).filter(|(run, _)| !run.is_empty()).collect()
    };
    let (mut from, mut found) = (placed(from), Vec::new());
    from.sort_by_key(|(run, _)| run.start);
    for (wanted, target) in placed(to) {
        let candidates = &from[from.partition_point(|(run, _)| run.end <= wanted.start)..];
        for (run, source) in candidates.iter().take_while(|(run, _)| run.start < wanted.end) {
            let start = run.start.max(wanted.start);
            found.push([source + start - run.start, target + start - wanted.start, run.end.min(wanted.end) - start]);
        }
    }
    found
}

impl Source {
    fn misshapen(&self) -> Error {
        Error::Foreign { path: self.snapshot.clone(), differences: "the shape of its state".into() }
    }

    /// Restores a whole state.
    pub(crate) fn restore_spans(&self, device: &mut dyn Device, spans: &[Span]) -> Result<()> {
        if self.sizes != snapshot::sizes(spans) {
            return Err(self.misshapen());
        }
        let Some(part) = self.parts.first() else { return snapshot::restore(&self.snapshot, device, spans) };
        let whole = |(&Span { from, element, .. }, SpanShape { rows, width, .. })| Portion {
            from,
            element,
            rows,
            stride: width,
            width,
            ids: std::iter::once(0..width).collect(),
        };
        self.restore(device, &spans.iter().zip(Reader::open(part, None)?.header.spans).map(whole).collect::<Vec<_>>())
    }

    /// Restores one rank's portions, a row at a time, reading from each file only the stretch that they lie in.
    pub fn restore(&self, device: &mut dyn Device, portions: &[Portion]) -> Result<()> {
        let mut readers = self.parts.iter().map(|path| Reader::open(path, None)).collect::<Result<Vec<_>>>()?;
        if readers.is_empty() {
            readers.push(Reader::open(&self.snapshot, Some(PartHeader::whole(portions)))?);
        }
        if self.sizes != whole_sizes(portions)
            || readers.iter().any(|reader| reader.header.spans.len() != portions.len())
        {
            return Err(self.misshapen());
        }
        let mut stretch = Vec::new();
        for (span, portion) in portions.iter().enumerate() {
            let size = portion.element.bytes() as u64;
            let bytes = |first: u64, length: u64| (first * size) as usize..((first + length) * size) as usize;
            let mut sources = Vec::new();
            for reader in &mut readers {
                let ids = reader.header.ids.get(reader.header.spans[span].ids).ok_or_else(|| self.misshapen())?;
                sources.push((reader.path, reader.position, count(ids), overlaps(ids, &portion.ids)));
                reader.position += portion.rows * count(ids) * size;
            }
            let mut values = vec![0; bytes(0, count(&portion.ids)).end];
            for row in 0..portion.rows {
                for (path, position, length, overlaps) in &sources {
                    let Some(first) = overlaps.iter().map(|&[source, ..]| source).min() else { continue };
                    let end = overlaps.iter().map(|&[source, _, length]| source + length).max().unwrap_or(first);
                    stretch.resize(bytes(0, end - first).end, 0);
                    let mut file = File::open(path).about(path)?;
                    file.seek(SeekFrom::Start(position + (row * length + first) * size)).about(path)?;
                    file.read_exact(&mut stretch).about(path)?;
                    for &[source, target, length] in overlaps {
                        values[bytes(target, length)].copy_from_slice(&stretch[bytes(source - first, length)]);
                    }
                }
                device.write(
                    Queue::MAIN,
                    portion.from.buffer.at(portion.from.element + row * portion.stride),
                    &values,
                )?;
            }
        }
        Ok(())
    }
}
