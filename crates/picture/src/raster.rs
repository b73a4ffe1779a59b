//! Scenes as pixels, and PNG.

use tiny_skia::{
    Color, FillRule, LineCap, LineJoin, Mask, Paint, Path, PathBuilder, Pixmap, PremultipliedColorU8, Stroke, Transform,
};

use crate::scene::{Anchor, Rectangle, Shape, Text};
use crate::{Colour, Point, Scene, font};

const UNITS_PER_INCH: f64 = 96.0;

impl Scene {
    /// Its width and height at so many dots per inch.
    pub fn size_in_pixels(&self, dpi: u32) -> [u32; 2] {
        self.size.map(|side| (side * f64::from(dpi) / UNITS_PER_INCH).round().clamp(1.0, 65535.0) as u32)
    }

    pub fn png(&self, dpi: u32) -> Vec<u8> {
        encode_png(self.size_in_pixels(dpi), &self.pixels(dpi), Some(dpi))
    }

    pub(crate) fn pixels(&self, dpi: u32) -> Vec<[u8; 3]> {
        let [width, height] = self.size_in_pixels(dpi);
        let pixmap = Pixmap::new(width, height).expect("each side is from 1 to 65,535");
        let mut canvas = Canvas { pixmap, scale: f64::from(dpi) / UNITS_PER_INCH };
        canvas.pixmap.fill(Color::WHITE);
        self.shapes.iter().for_each(|shape| canvas.draw(shape, None));
        canvas.pixmap.pixels().iter().map(|pixel| [pixel.red(), pixel.green(), pixel.blue()]).collect()
    }
}

pub(crate) fn encode_png([width, height]: [u32; 2], pixels: &[[u8; 3]], dpi: Option<u32>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let per_metre = dpi.map(|dpi| (f64::from(dpi) / 0.0254).round() as u32);
    encoder.set_pixel_dims(per_metre.map(|dots| png::PixelDimensions {
        xppu: dots,
        yppu: dots,
        unit: png::Unit::Meter,
    }));
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels.as_flattened()));
    written.expect("the pixels fill the size, and go to memory");
    bytes
}

struct Canvas {
    pixmap: Pixmap,
    scale: f64,
}

impl Canvas {
    fn transform(&self) -> Transform {
        Transform::from_scale(self.scale as f32, self.scale as f32)
    }

    fn draw(&mut self, shape: &Shape, mask: Option<&Mask>) {
        match shape {
            Shape::Lines { lines, colour, width } => self.stroke(lines, *colour, *width as f32, mask),
            Shape::Areas { outlines, colour } => self.fill(path(outlines), *colour, self.transform(), mask),
            Shape::Text(text) => self.write(text),
            Shape::Image { place, columns, pixels } => self.stretch(*place, *columns, pixels),
            Shape::Clipped { window, shapes } => {
                let mut mask = Mask::new(self.pixmap.width(), self.pixmap.height());
                if let (Some(mask), Some(window)) = (&mut mask, path(&[window.corners()])) {
                    mask.fill_path(&window, FillRule::Winding, false, self.transform());
                }
                shapes.iter().for_each(|shape| self.draw(shape, mask.as_ref()));
            }
        }
    }

    fn fill(&mut self, path: Option<Path>, colour: Colour, transform: Transform, mask: Option<&Mask>) {
        if let Some(path) = path {
            self.pixmap.fill_path(&path, &paint(colour), FillRule::Winding, transform, mask);
        }
    }

    fn stroke(&mut self, lines: &[Vec<Point>], colour: Colour, width: f32, mask: Option<&Mask>) {
        let mut dots = PathBuilder::new();
        for line in lines {
            if let [[x, y]] = line[..] {
                dots.push_circle(x as f32, y as f32, width / 2.0);
            }
        }
        let transform = self.transform();
        self.fill(dots.finish(), colour, transform, mask);
        if let Some(path) = path(lines) {
            let stroke = Stroke { width, line_cap: LineCap::Round, line_join: LineJoin::Round, ..Stroke::default() };
            self.pixmap.stroke_path(&path, &paint(colour), &stroke, transform, mask);
        }
    }

    fn write(&mut self, Text { text, at: [x, y], size, anchor, upright }: &Text) {
        let before = match anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => font::width(text, *size) / 2.0,
            Anchor::End => font::width(text, *size),
        };
        // A baseline between two rows of pixels blurs the letters.
        let [x, y] = [x, y].map(|place| ((place * self.scale).round() / self.scale) as f32);
        let placed = self.transform().pre_translate(x, y).pre_rotate(if *upright { -90.0 } else { 0.0 });
        self.fill(font::outline(text, *size), Colour::INK, placed.pre_translate(-before as f32, 0.0), None);
    }

    fn stretch(&mut self, place: Rectangle, columns: usize, pixels: &[[u8; 3]]) {
        let sources = |start: f64, length: f64, count: usize, limit: u32| -> Vec<(usize, usize)> {
            let [first, end] = [start, start + length].map(|edge| (edge * self.scale).round().max(0.0) as usize);
            let source = |target: usize| ((target - first) as f64 + 0.5) / (end - first) as f64 * count as f64;
            (first..end.min(limit as usize)).map(|target| (target, source(target) as usize)).collect()
        };
        let across = sources(place.left, place.width, columns, self.pixmap.width());
        let down = sources(place.top, place.height, pixels.len() / columns, self.pixmap.height());
        let width = self.pixmap.width() as usize;
        let targets = self.pixmap.pixels_mut();
        for (y, row) in down {
            for &(x, column) in &across {
                let [red, green, blue] = pixels[row * columns + column];
                let pixel = PremultipliedColorU8::from_rgba(red, green, blue, u8::MAX);
                targets[y * width + x] = pixel.unwrap_or(PremultipliedColorU8::TRANSPARENT);
            }
        }
    }
}

fn paint(Colour { rgb: [red, green, blue], opacity }: Colour) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (255.0 * opacity).round() as u8);
    paint
}

fn path(lines: &[Vec<Point>]) -> Option<Path> {
    let mut path = PathBuilder::new();
    for line in lines.iter().filter(|line| line.len() > 1) {
        path.move_to(line[0][0] as f32, line[0][1] as f32);
        line[1..].iter().for_each(|&[x, y]| path.line_to(x as f32, y as f32));
    }
    path.finish()
}
