//! Charts as SVG, PNG and GIF, and self-contained HTML pages.
//!
//! A [`Figure`] of [`Chart`]s is laid out into a [`Scene`] of plain shapes, which each format then writes. The font is
//! part of the program, so a picture is the same on every machine. A number that is not finite is a gap, and any
//! string is shown as text.

mod animation;
mod axis;
mod chart;
mod colour;
mod contour;
mod font;
mod keys;
mod layout;
mod marks;
mod markup;
mod page;
mod panel;
mod raster;
mod scene;
mod svg;
#[cfg(test)]
mod tests;
mod thinning;

pub use animation::write_gif;
pub use axis::{Axis, Extent, Scale, number, round_step};
pub use chart::{Chart, Field, Figure, Layer, Mark, Point};
pub use colour::{Colour, Gradient};
pub use page::Page;
pub use scene::Scene;
pub use thinning::Thinned;
