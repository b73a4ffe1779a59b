//! VTK's older images, `.vtk` with `STRUCTURED_POINTS`, as text or binary.

use blastema_diagnostics::Problem;

use super::element::{Element, Kind};
use super::image::{Array, Wanted, damaged, not_an_image};

pub(super) fn parse(bytes: &[u8], wanted: &Wanted) -> Result<Vec<f64>, Problem> {
    // The version and the title, which may be empty.
    let rest = bytes.splitn(3, |&byte| byte == b'\n').nth(2).ok_or_else(damaged)?;
    let mut reader = Reader { rest, binary: false, points: None, place: None, arrays: Vec::new() };
    while let Some(words) = reader.words() {
        reader.section(&words)?;
    }
    let (array, count) = wanted.choose(reader.arrays, reader.points.ok_or_else(damaged)?)?;
    Some(array.source).filter(|values| values.len() == count).ok_or_else(damaged)
}

struct Reader<'a> {
    rest: &'a [u8],
    binary: bool,
    points: Option<[u64; 3]>,
    /// Whether the arrays that follow are on cells, and how many cells or points there are.
    place: Option<(bool, u64)>,
    arrays: Vec<Array<Vec<f64>>>,
}

fn whole(word: &str) -> Result<u64, Problem> {
    word.parse().map_err(|_| damaged())
}

impl<'a> Reader<'a> {
    fn section(&mut self, words: &[String]) -> Result<(), Problem> {
        let count = self.place.map_or(0, |(_, count)| count);
        let rest: Vec<&str> = words[1..].iter().map(String::as_str).collect();
        match (words[0].to_uppercase().as_str(), &rest[..]) {
            ("ASCII" | "ORIGIN" | "SPACING" | "ASPECT_RATIO" | "DIRECTION", _) => {}
            ("BINARY", _) => self.binary = true,
            ("DATASET", [kind]) if kind.eq_ignore_ascii_case("STRUCTURED_POINTS") => {}
            ("DATASET", [kind]) => return Err(not_an_image(kind)),
            ("DIMENSIONS", [x, y, z]) => self.points = Some([whole(x)?, whole(y)?, whole(z)?]),
            (place @ ("CELL_DATA" | "POINT_DATA"), [count]) => self.place = Some((place == "CELL_DATA", whole(count)?)),
            ("SCALARS", [name, stored, components @ ..]) => {
                let before = self.rest;
                if self.words().is_none_or(|words| !words[0].eq_ignore_ascii_case("LOOKUP_TABLE")) {
                    self.rest = before;
                }
                self.array(name, stored, components.first().map_or(Ok(1), |count| whole(count))?, count)?;
            }
            ("VECTORS" | "NORMALS", [name, stored]) => self.array(name, stored, 3, count)?,
            ("TENSORS", [name, stored]) => self.array(name, stored, 9, count)?,
            ("COLOR_SCALARS", [name, components]) => self.array(name, COLOUR, whole(components)?, count)?,
            ("LOOKUP_TABLE", [_, colours]) => drop(self.values(COLOUR, whole(colours)?.saturating_mul(4))?),
            ("FIELD", [_, arrays]) => {
                for _ in 0..whole(arrays)? {
                    let words = self.words().ok_or_else(damaged)?;
                    let [name, components, count, stored] = &words[..] else { return Err(damaged()) };
                    self.array(name, stored, whole(components)?, whole(count)?)?;
                }
            }
            _ => return Err(Problem::new(format!("has `{:.40}` where a part of a VTK image should begin", words[0]))),
        }
        Ok(())
    }

    fn array(&mut self, name: &str, stored: &str, components: u64, count: u64) -> Result<(), Problem> {
        let source = self.values(stored, count.saturating_mul(components))?;
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
        self.arrays.extend(self.place.map(|(on_cells, _)| Array { name, on_cells, components, source }));
        Ok(())
    }

    fn values(&mut self, stored: &str, count: u64) -> Result<Vec<f64>, Problem> {
        let element = element(stored).ok_or_else(|| Problem::new(format!("has an array of `{stored:.40}`")))?;
        if self.binary {
            let length = (count as usize).saturating_mul(element.width);
            let bytes;
            (bytes, self.rest) = self.rest.split_at_checked(length).ok_or_else(damaged)?;
            return Ok(element.numbers(bytes));
        }
        let mut number = || {
            let text = self.rest.trim_ascii_start();
            let word;
            (word, self.rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
            let number = element.parse(std::str::from_utf8(word).ok()?)?;
            Some(if stored == COLOUR { (number * 255.0).round() } else { number })
        };
        (0..count).map(|_| number()).collect::<Option<_>>().ok_or_else(damaged)
    }

    /// Of the next line that has any, passing over metadata, which end with an empty line.
    fn words(&mut self) -> Option<Vec<String>> {
        let mut in_metadata = false;
        loop {
            let line = self.line()?.trim_ascii();
            in_metadata = !line.is_empty() && (in_metadata || line.eq_ignore_ascii_case(b"METADATA"));
            let words: Vec<String> = String::from_utf8_lossy(line).split_whitespace().map(str::to_owned).collect();
            if !in_metadata && !words.is_empty() {
                return Some(words);
            }
        }
    }

    fn line(&mut self) -> Option<&'a [u8]> {
        let line = self.rest.split_inclusive(|&byte| byte == b'\n').next()?;
        self.rest = &self.rest[line.len()..];
        Some(line)
    }
}

/// VTK writes an image of bytes as colours, which as text run from 0 to 1.
const COLOUR: &str = "colour";

fn element(stored: &str) -> Option<Element> {
    let (kind, width) = match stored.to_lowercase().as_str() {
        COLOUR | "unsigned_char" => (Kind::Unsigned, 1),
        "char" | "signed_char" => (Kind::Signed, 1),
        "unsigned_short" => (Kind::Unsigned, 2),
        "short" => (Kind::Signed, 2),
        "unsigned_int" => (Kind::Unsigned, 4),
        "int" | "vtkidtype" => (Kind::Signed, 4),
        "unsigned_long" | "vtktypeuint64" => (Kind::Unsigned, 8),
        "long" | "vtktypeint64" => (Kind::Signed, 8),
        "float" => (Kind::Float, 4),
        "double" => (Kind::Float, 8),
        _ => return None,
    };
    Some(Element { kind, width, big_endian: true })
}
