//! Changes inside a format whose lengths or checksum would otherwise give them away.

use std::io::{Cursor, Read};

use fastrand::Rng;

use super::{bytes, spliced, text};
use crate::derived::{npy, zipped};

/// `None` for any other format.
pub fn change(file: &[u8], donor: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let length = |at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize);
    match file {
        [b'P', b'K', ..] => archive(file, rng),
        [0x93, _, _, _, _, _, 1, 0, low, high, rest @ ..] => {
            let (header, data) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
            Some(npy(&text::change(header, header, rng)?, data))
        }
        _ if file.starts_with(b"BLASTCKP") => {
            let (header, state) = file.get(16..file.len().checked_sub(16)?)?.split_at_checked(length(12)?)?;
            let (header, state) = match rng.bool() {
                true => (text::change(header, header, rng)?, state.to_vec()),
                false => (header.to_vec(), bytes::change(state, rng)),
            };
            let sealed = [&file[..12], &(header.len() as u32).to_le_bytes(), &header, &state].concat();
            Some([&sealed[..], &xxhash_rust::xxh3::xxh3_128(&sealed).to_le_bytes()].concat())
        }
        // A frame of the wire protocol.
        _ if 8 + length(0)? + length(4)? == file.len() => {
            let (head, payload) = file[8..].split_at(length(0)?);
            // In MessagePack most bytes spell the names of variants, and these are small numbers.
            let numbers: Vec<usize> = (0..head.len()).filter(|&at| head[at] <= b'@').collect();
            let head = match (rng.u8(..8), rng.choice(numbers)) {
                (0, _) => [&head[..rng.usize(..=head.len())], &donor[rng.usize(..donor.len())..]].concat(),
                (1, Some(at)) => spliced(head, at..at + 1, &[0xce, 0xff, 0xff, 0xff, rng.u8(250..)]),
                (2..6, Some(at)) => spliced(head, at..at + 1, &[rng.u8(..12)]),
                _ => bytes::change(head, rng),
            };
            Some([&(head.len() as u32).to_le_bytes(), &file[4..8], &head, payload].concat())
        }
        _ => None,
    }
}

fn archive(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut zip = zip::ZipArchive::new(Cursor::new(file)).ok()?;
    let member = |index| {
        let (mut entry, mut bytes) = (zip.by_index(index).ok()?, Vec::new());
        entry.read_to_end(&mut bytes).ok()?;
        Some((String::from_utf8_lossy(entry.name_raw()).into_owned(), bytes))
    };
    let mut members: Vec<_> = (0..).map_while(member).collect();
    let (name, bytes) = rng.choice(&mut members)?;
    match rng.u8(..8) {
        0 => *name = String::from_utf8_lossy(&text::change(name.as_bytes(), b"a/b", rng)?).into(),
        _ => *bytes = super::change(bytes, bytes, rng),
    }
    Some(zipped(&members))
}
