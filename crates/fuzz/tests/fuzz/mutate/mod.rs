//! Small changes to a file. Most respect its structure, so that a case gets past the parser to what lies behind it.

mod bytes;
mod containers;
mod text;
mod xml;

use fastrand::Rng;

/// `donor` is another file of its kind, from which parts are taken.
pub fn mutate(seed: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let changes = [1, 1, 1, 1, 2, 2, 4][rng.usize(..7)];
    (0..changes).fold(seed.to_vec(), |file, _| change(&file, donor, rng))
}

fn change(file: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let aware = match rng.u8(..16) {
        0 => None,
        1 => text::change(file, donor, rng),
        _ => containers::change(file, donor, rng).or_else(|| xml::change(file, donor, rng)).or_else(|| {
            str::from_utf8(&file[..file.len().min(40)])
                .ok()
                .filter(|head| !head.contains('\0'))
                .and_then(|_| text::change(file, donor, rng))
        }),
    };
    aware.unwrap_or_else(|| bytes::change(file, rng))
}

/// The same text with CR LF, and as UTF-8 or UTF-16 with a byte-order mark. `None` unless it is plain ASCII.
pub fn saved_on_windows(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let is_plain = |text: &&str| text.chars().all(|c| c.is_ascii_graphic() || " \t\n".contains(c));
    // A declared encoding would no longer be true.
    let text = str::from_utf8(file)
        .ok()
        .filter(is_plain)
        .filter(|text| !text.contains("encoding") || text.contains("encoding=\"UTF-8\""))?;
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    Some(if rng.bool() { text.into() } else { text.encode_utf16().flat_map(u16::to_le_bytes).collect() })
}

fn spliced(file: &[u8], place: std::ops::Range<usize>, new: &[u8]) -> Vec<u8> {
    [&file[..place.start], new, &file[place.end..]].concat()
}
