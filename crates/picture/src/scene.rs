//! Plain shapes on a white page, in 96ths of an inch from its top left corner.

use crate::{Colour, Point};

#[derive(Clone, Debug)]
pub struct Scene {
    pub(crate) size: [f64; 2],
    /// For those who cannot see it.
    pub(crate) description: String,
    pub(crate) shapes: Vec<Shape>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rectangle {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rectangle {
    pub fn right(self) -> f64 {
        self.left + self.width
    }

    pub fn bottom(self) -> f64 {
        self.top + self.height
    }

    pub fn corners(self) -> Vec<Point> {
        vec![[self.left, self.top], [self.right(), self.top], [self.right(), self.bottom()], [self.left, self.bottom()]]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    /// Ends are round, so a line of one point is a dot.
    Lines {
        lines: Vec<Vec<Point>>,
        colour: Colour,
        width: f64,
    },
    Areas {
        outlines: Vec<Vec<Point>>,
        colour: Colour,
    },
    Text(Text),
    /// Pixels row by row from the top, stretched without smoothing.
    Image {
        place: Rectangle,
        columns: usize,
        pixels: Vec<[u8; 3]>,
    },
    Clipped {
        window: Rectangle,
        shapes: Vec<Shape>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub text: String,
    /// On the baseline.
    pub at: Point,
    pub size: f64,
    pub anchor: Anchor,
    /// Reads from the bottom up.
    pub upright: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

impl Shape {
    pub fn text(text: &str, at: Point, size: f64, anchor: Anchor) -> Self {
        Self::Text(Text { text: crate::markup::printable(text), at, size, anchor, upright: false })
    }

    pub fn upright_text(text: &str, at: Point, size: f64, anchor: Anchor) -> Self {
        Self::Text(Text { text: crate::markup::printable(text), at, size, anchor, upright: true })
    }
}
