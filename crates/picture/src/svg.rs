//! Scenes as SVG. It has no ids, styles or scripts, so any number can stand in one page.

use std::fmt::{self, Display, Formatter};

use crate::markup::{data_address, escaped};
use crate::raster::encode_png;
use crate::scene::{Anchor, Rectangle, Shape, Text};
use crate::{Colour, Point, Scene};

impl Scene {
    pub fn svg(&self) -> String {
        let ([width, height], description) = (self.size, escaped(&self.description));
        let shapes: String = self.shapes.iter().map(Shape::to_string).collect();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" width=\"{width}\" \
             height=\"{height}\" viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{description}\" \
             font-family=\"DejaVu Sans, Verdana, sans-serif\" stroke-linecap=\"round\" stroke-linejoin=\"round\" {}>\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{shapes}</svg>\n",
            paint("fill", Colour::INK)
        )
    }
}

impl Display for Shape {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Lines { lines, colour, width } => {
                write!(
                    out,
                    "<path fill=\"none\" {} stroke-width=\"{}\" d=\"",
                    paint("stroke", *colour),
                    short(*width)
                )?;
                lines.iter().try_for_each(|line| write_path(out, line, if line.len() == 1 { "h0" } else { "" }))?;
                writeln!(out, "\"/>")
            }
            Self::Areas { outlines, colour } => {
                write!(out, "<path {} d=\"", paint("fill", *colour))?;
                outlines.iter().try_for_each(|outline| write_path(out, outline, "z"))?;
                writeln!(out, "\"/>")
            }
            Self::Text(Text { text, at, size, anchor, upright }) => {
                let [x, y] = at.map(short);
                let anchor = match anchor {
                    Anchor::Start => "start",
                    Anchor::Middle => "middle",
                    Anchor::End => "end",
                };
                let turn = if *upright { format!(" transform=\"rotate(-90 {x} {y})\"") } else { String::new() };
                let text = escaped(text);
                writeln!(
                    out,
                    "<text x=\"{x}\" y=\"{y}\" font-size=\"{size}\" text-anchor=\"{anchor}\"{turn}>{text}</text>"
                )
            }
            Self::Image { place, columns, pixels } => {
                let size = [*columns, pixels.len() / columns].map(|side| side as u32);
                writeln!(
                    out,
                    "<image {} preserveAspectRatio=\"none\" image-rendering=\"optimizeSpeed\" xlink:href=\"{}\"/>",
                    frame(*place),
                    data_address("image/png", &encode_png(size, pixels, None))
                )
            }
            Self::Clipped { window, shapes } => {
                let [x, y, width, height] = sides(*window);
                writeln!(out, "<svg {} viewBox=\"{x} {y} {width} {height}\">", frame(*window))?;
                shapes.iter().try_for_each(|shape| shape.fmt(out))?;
                writeln!(out, "</svg>")
            }
        }
    }
}

fn short(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn sides(rectangle: Rectangle) -> [f64; 4] {
    [rectangle.left, rectangle.top, rectangle.width, rectangle.height].map(short)
}

fn frame(rectangle: Rectangle) -> String {
    let [x, y, width, height] = sides(rectangle);
    format!("x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\"")
}

fn paint(attribute: &str, Colour { rgb: [red, green, blue], opacity }: Colour) -> String {
    let faded = if opacity < 1.0 { format!(" {attribute}-opacity=\"{opacity}\"") } else { String::new() };
    format!("{attribute}=\"#{red:02x}{green:02x}{blue:02x}\"{faded}")
}

fn write_path(out: &mut Formatter, points: &[Point], ending: &str) -> fmt::Result {
    for (index, point) in points.iter().enumerate() {
        write!(out, "{}{},{}", if index == 0 { 'M' } else { ' ' }, short(point[0]), short(point[1]))?;
    }
    out.write_str(ending)
}
