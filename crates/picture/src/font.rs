//! The built-in font: widths and outlines.

use std::sync::LazyLock;

use tiny_skia::{Path, PathBuilder};
use ttf_parser::{Face, GlyphId, OutlineBuilder};

/// For ticks and legends, axis labels, and titles.
pub(crate) const SMALL: f64 = 11.0;
pub(crate) const NORMAL: f64 = 12.0;
pub(crate) const LARGE: f64 = 14.0;

static FACE: LazyLock<Face> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is well formed"));

/// A character that the font lacks is a box.
fn glyph(character: char) -> (GlyphId, f64) {
    let id = FACE.glyph_index(character).unwrap_or_default();
    (id, f64::from(FACE.glyph_hor_advance(id).unwrap_or(0)) / f64::from(FACE.units_per_em()))
}

pub(crate) fn width(text: &str, size: f64) -> f64 {
    size * text.chars().map(|character| glyph(character).1).sum::<f64>()
}

/// Shortened in the middle, since names differ at their ends and units stand there.
pub(crate) fn fitted(text: &str, size: f64, room: f64) -> String {
    // Accents take no room, so their number needs a limit of its own.
    const MOST_CHARACTERS: usize = 400;
    if text.len() <= MOST_CHARACTERS && width(text, size) <= room {
        return text.into();
    }
    let within = |characters: &mut dyn Iterator<Item = char>, mut room: f64| -> Vec<char> {
        let fits = |character: &char| {
            room -= size * glyph(*character).1;
            room >= 0.0
        };
        characters.take(MOST_CHARACTERS / 2).take_while(fits).collect()
    };
    let (head, tail) =
        (within(&mut text.chars(), 0.4 * (room - size)), within(&mut text.chars().rev(), 0.6 * (room - size)));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Starts at the origin, with y downwards.
pub(crate) fn outline(text: &str, size: f64) -> Option<Path> {
    let mut pen = Pen { path: PathBuilder::new(), x: 0.0, scale: size as f32 / f32::from(FACE.units_per_em()) };
    for (id, advance) in text.chars().map(glyph) {
        FACE.outline_glyph(id, &mut pen);
        pen.x += (advance * size) as f32;
    }
    pen.path.finish()
}

struct Pen {
    path: PathBuilder,
    x: f32,
    scale: f32,
}

impl Pen {
    fn place<const N: usize>(&self, points: [(f32, f32); N]) -> [(f32, f32); N] {
        points.map(|(x, y)| (self.x + self.scale * x, -self.scale * y))
    }
}

impl OutlineBuilder for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        let [end] = self.place([(x, y)]);
        self.path.move_to(end.0, end.1);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        let [end] = self.place([(x, y)]);
        self.path.line_to(end.0, end.1);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        let [control, end] = self.place([(x1, y1), (x, y)]);
        self.path.quad_to(control.0, control.1, end.0, end.1);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        let [first, second, end] = self.place([(x1, y1), (x2, y2), (x, y)]);
        self.path.cubic_to(first.0, first.1, second.0, second.1, end.0, end.1);
    }

    fn close(&mut self) {
        self.path.close();
    }
}
