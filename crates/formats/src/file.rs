//! Reading a file whole, as bytes or as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use blastema_diagnostics::{Location, Problem};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Positions and lines within a file have 32 bits, even after its text has been converted.
const MOST_BYTES: u64 = 2 << 30;
/// A pipe or a device does not say how long it is, and may never end.
const MOST_STREAMED_BYTES: u64 = 256 << 20;

/// A file of at most `limit` bytes.
pub fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let (limit, kind) = match metadata.is_file() {
        true => (limit, "file of this kind"),
        false => (limit.min(MOST_STREAMED_BYTES), "pipe or a device"),
    };
    let too_large = || io::Error::other(format!("it has over {} MiB, the limit for a {kind}", limit >> 20));
    if metadata.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len() as usize)?;
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// A model, a table or any other input without a limit of its own.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MOST_BYTES)
}

pub fn unreadable(path: &Path, error: io::Error) -> Problem {
    Problem::new(format!("cannot read the file: {error}")).at(Location::whole_file(path))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Problem> {
    read(path).map_err(|error| unreadable(path, error))
}

/// UTF-8 or UTF-16, with or without a byte-order mark, or else what Windows calls ANSI. Lines come to end in LF.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let guess = match bytes {
        [0, 1..=255, ..] => UTF_16BE,
        [1..=255, 0, ..] => UTF_16LE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    // A byte-order mark overrides the guess.
    let (text, _, is_malformed) = guess.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(io::Error::other("it is not text in a known encoding; save it as UTF-8"));
    }
    // Joining files repeats the mark, and DOS's `copy` ends one with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    // A program that writes CR LF to a file in Windows' text mode doubles the CR.
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_text_gives_that_text() {
        let wide = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        for bytes in [
            "a µ\r\r\nb\r".into(),
            "\u{feff}a µ\nb\n\u{1a}".into(),
            b"a \xb5\r\nb\r\n".into(),
            wide("a µ\r\nb\r\n", u16::to_le_bytes),
            wide("\u{feff}a µ\nb\n", u16::to_le_bytes),
            wide("a µ\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a µ\nb\n");
        }
        assert!(decode(b"PK\x03\x04\x14\0\0\0").is_err());
    }

    #[test]
    #[cfg(unix)]
    fn a_large_file_and_an_endless_one_are_refused() {
        let sparse = tempfile::NamedTempFile::new().unwrap();
        sparse.as_file().set_len(MOST_BYTES + 1).unwrap();
        assert!(read(sparse.path()).unwrap_err().to_string().contains("over 2048 MiB"));
        assert!(read_up_to("/dev/zero".as_ref(), 1 << 20).unwrap_err().to_string().contains("over 1 MiB"));
    }
}
