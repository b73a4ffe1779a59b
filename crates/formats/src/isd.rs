//! ISD, Flint's binary table: a header with titles and units, then rows of 64-bit floats to the end of the file.

use std::io::{self, Write};
use std::time::SystemTime;

use crate::table::{Heading, Numbers};

const MAGIC: &[u8] = b"ISDF";
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 44;
/// Where the column count and the sizes of the comment, the titles and the units start.
const SIZES_AT: usize = 28;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Rows follow as little-endian numbers, one for each heading.
pub fn write_header(output: &mut dyn Write, headings: &[Heading], comment: &str) -> io::Result<()> {
    let size = |size: usize| u32::try_from(size).map(u32::to_le_bytes).map_err(io::Error::other);
    let block = |text: fn(&Heading) -> &String| {
        let entry = |heading| Ok([&size(text(heading).len())?, text(heading).as_bytes()].concat());
        headings.iter().map(entry).collect::<io::Result<Vec<_>>>().map(|entries| entries.concat())
    };
    let (titles, units) = (block(|heading| &heading.name)?, block(|heading| &heading.unit)?);
    let now = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
    let sizes = [size(headings.len())?, size(comment.len())?, size(titles.len())?, size(units.len())?].concat();
    output
        .write_all(&[MAGIC, &[VERSION, 1, 0, 0], now.as_bytes(), &sizes, comment.as_bytes(), &titles, &units].concat())
}

/// `None` unless the bytes begin with an ISD header and its comment.
pub fn comment(bytes: &[u8]) -> Option<&[u8]> {
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>().filter(|_| recognises(bytes))?;
    let size = header[SIZES_AT..].as_chunks().0[1];
    rest.get(..if header[5] == 1 { u32::from_le_bytes(size) } else { u32::from_be_bytes(size) } as usize)
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Numbers, String> {
    let cut_short = || "the ISD file ends within its header".to_owned();
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>().ok_or_else(cut_short)?;
    let little_endian = match (header[4], header[5]) {
        (VERSION, order @ (0 | 1)) => order == 1,
        (VERSION, order) => return Err(format!("the ISD file has the unknown byte order {order}")),
        (version, _) => return Err(format!("ISD version {version} is not supported, only version {VERSION}")),
    };
    let size =
        |bytes: [u8; 4]| if little_endian { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) } as usize;
    let [columns, comment, titles, units] = [0, 1, 2, 3].map(|k| size(header[SIZES_AT..].as_chunks().0[k]));
    let (titles, rest) = rest.get(comment..).and_then(|rest| rest.split_at_checked(titles)).ok_or_else(cut_short)?;
    let (units, data) = rest.split_at_checked(units).ok_or_else(cut_short)?;

    let texts = |mut block: &[u8], what: &str| {
        let mut texts = Vec::new();
        while let Some((text, rest)) = block.split_first_chunk().and_then(|(&n, rest)| rest.split_at_checked(size(n))) {
            texts.push(String::from_utf8_lossy(text).into_owned());
            block = rest;
        }
        let is_whole = block.is_empty() && texts.len() == columns && columns > 0;
        is_whole.then_some(texts).ok_or_else(|| format!("the ISD file's {what} do not fit its {columns} columns"))
    };
    let titles = texts(titles, "titles")?;
    let units = if units.is_empty() { vec![String::new(); columns] } else { texts(units, "units")? };
    if data.len() % (8 * columns) != 0 {
        return Err(format!("the ISD file ends in the middle of row {}", data.len() / (8 * columns) + 1));
    }
    let number = |&bytes: &[u8; 8]| if little_endian { f64::from_le_bytes(bytes) } else { f64::from_be_bytes(bytes) };
    Ok(Numbers {
        headings: titles.into_iter().zip(units).map(|(name, unit)| Heading { name, unit }).collect(),
        values: data.as_chunks().0.iter().map(number).collect(),
        lines: Vec::new(),
    })
}
