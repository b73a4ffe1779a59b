//! From a file's bytes to UTF-8 with the same line numbers.

use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::line_breaks;

/// A line and what is wrong on it.
type Failure = (u32, String);

/// UTF-8 input is edited in place and never copied.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, Failure> {
    let encoding = detect(&bytes)?;
    if encoding != UTF_8 {
        bytes = transcode(&bytes, encoding)?.into_bytes();
    }
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes[..3].fill(b' ');
    }
    // A carriage return on its own ends a line too.
    let mut from = 0;
    while let Some(at) = memchr::memchr(b'\r', &bytes[from..]).map(|found| from + found) {
        from = at + 1;
        if bytes.get(from) != Some(&b'\n') {
            bytes[at] = b'\n';
        }
    }
    // The declaration has done its work, and the parser refuses some valid spacings of it.
    if let Some(range) = declaration(&bytes) {
        bytes[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    String::from_utf8(bytes).map_err(|error| invalid(&error.as_bytes()[..error.utf8_error().valid_up_to()], UTF_8))
}

fn detect(bytes: &[u8]) -> Result<&'static Encoding, Failure> {
    match bytes {
        [0, 0, ..] | [_, _, 0, 0, ..] => Err((0, "the file is binary or UTF-32, not UTF-8 or UTF-16 XML".into())),
        [0xEF, 0xBB, 0xBF, ..] => Ok(UTF_8),
        [0xFF, 0xFE, ..] | [_, 0, ..] => Ok(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, _, ..] => Ok(UTF_16BE),
        _ => {
            let Some(label) = declared_encoding(bytes) else { return Ok(UTF_8) };
            let lookup = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
            match lookup(label).or_else(|| lookup(&label.replace(['-', '_'], ""))) {
                // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
                Some(encoding) if encoding == UTF_16LE || encoding == UTF_16BE => Ok(UTF_8),
                Some(encoding) => Ok(encoding),
                None => Err((1, format!("unknown encoding `{label}`; save the file as UTF-8"))),
            }
        }
    }
}

fn declaration(bytes: &[u8]) -> Option<Range<usize>> {
    let start = bytes.len() - bytes.trim_ascii_start().len();
    let rest =
        bytes[start..].strip_prefix(b"<?xml").filter(|rest| rest.first().is_some_and(u8::is_ascii_whitespace))?;
    let close = memchr::memchr(b'>', rest).filter(|&close| rest[close - 1] == b'?')?;
    Some(start..start + "<?xml".len() + close + 1)
}

fn declared_encoding(bytes: &[u8]) -> Option<&str> {
    let (_, rest) = str::from_utf8(&bytes[declaration(bytes)?]).ok()?.split_once("encoding")?;
    rest.split(['"', '\'']).nth(1)
}

fn transcode(bytes: &[u8], encoding: &'static Encoding) -> Result<String, Failure> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    match decoder.decode_to_string_without_replacement(bytes, &mut text, true).0 {
        DecoderResult::InputEmpty => {
            text.shrink_to_fit();
            Ok(text)
        }
        _ => Err(invalid(text.as_bytes(), encoding)),
    }
}

fn invalid(valid_part: &[u8], encoding: &'static Encoding) -> Failure {
    let message = format!(
        "the file is not valid {} text; save it as UTF-8, or name its true encoding in the XML declaration",
        encoding.name()
    );
    (1 + line_breaks(valid_part), message)
}
