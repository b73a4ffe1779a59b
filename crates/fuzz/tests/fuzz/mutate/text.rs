//! Changes to the numbers, words and lines of TOML, JSON, tables and the like.

use std::ops::Range;

use fastrand::Rng;

use super::spliced;

/// None lies between a thousand and four billion, where a slow case or a large one would be no fault.
const NUMBERS: &str = "0 0 1 1 2 3 7 -1 -0.0 0.5 300 1e-3 1e-300 5e-324 1e15 1e300 -1e300 1.7976931348623157e308 1e999 \
    nan inf -inf 4294967296 9007199254740993 18446744073709551615 -9223372036854775808 99999999999999999999 1,5";
const SIGNS: [&str; 30] = [
    "", " ", "\t", "\n", "\"", "'", "`", ",", ";", ".", ":", "=", "#", "@", "[", "]", "[]", "{}", "(", ")", "-", "^",
    "/", "\\", "../", "µ", "\u{feff}", "\u{a0}", "１", "\0",
];

pub fn number(rng: &mut Rng) -> &'static str {
    rng.choice(NUMBERS.split_whitespace().collect::<Vec<_>>()).expect("there are some")
}

/// The longest runs of bytes that are `within` one.
fn runs(file: &[u8], within: fn(u8) -> bool) -> Vec<Range<usize>> {
    let mut start = 0;
    let pieces = file.split(|&byte| !within(byte)).map(|piece| {
        start += piece.len() + 1;
        start - piece.len() - 1..start - 1
    });
    pieces.filter(|run| !run.is_empty()).collect()
}

fn words(file: &[u8]) -> Vec<Range<usize>> {
    runs(file, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn lines(file: &[u8]) -> Vec<Range<usize>> {
    runs(file, |byte| byte != b'\n')
}

/// What follows each `=`.
fn values(file: &[u8]) -> Vec<Range<usize>> {
    let value =
        |line: Range<usize>| Some(line.start + file[line.clone()].iter().position(|&byte| byte == b'=')? + 1..line.end);
    lines(file).into_iter().filter_map(value).collect()
}

pub fn change(file: &[u8], donor: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let source = if rng.bool() { file } else { donor };
    let mut exchanged =
        |parts: fn(&[u8]) -> Vec<Range<usize>>| Some((rng.choice(parts(file))?, &source[rng.choice(parts(source))?]));
    let ((word, other_word), (line, other_line), value) = (exchanged(words)?, exchanged(lines)?, exchanged(values));
    let is_number = |word: &Range<usize>| matches!(file[word.start], b'0'..=b'9' | b'-');
    let sign = SIGNS[rng.usize(..SIGNS.len())].as_bytes();
    Some(match rng.u8(..16) {
        0..=5 => spliced(
            file,
            rng.choice(words(file).into_iter().filter(is_number).collect::<Vec<_>>())?,
            number(rng).as_bytes(),
        ),
        6 | 7 => spliced(file, word, other_word),
        8 => spliced(file, word, sign),
        9 => spliced(file, word.end..word.end, sign),
        10 | 11 => spliced(file, line, &[]),
        12 => spliced(file, line.start..line.start, &[other_line, b"\n"].concat()),
        // From a line of the other file to its end, which in TOML adds whole tables.
        13 => [file, b"\n", &donor[rng.choice(lines(donor))?.start..]].concat(),
        _ => value.map_or_else(|| spliced(file, line, other_line), |(value, other)| spliced(file, value, other)),
    })
}
