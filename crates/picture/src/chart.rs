//! What a figure shows, in the data's own coordinates.

use crate::{Axis, Colour, Gradient, Scale};

/// `[x, y]`, with y upwards.
pub type Point = [f64; 2];

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub title: String,
    pub charts: Vec<Chart>,
    /// Width and height in 96ths of an inch. Without it, the figure is as large as its charts like to be.
    pub size: Option<[u32; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    /// Lies under the layers.
    pub field: Option<Field>,
    pub layers: Vec<Layer>,
    /// The title of the legend.
    pub legend: String,
    /// A unit is as long on one axis as on the other.
    pub true_to_scale: bool,
    /// The layers were made without values that a log scale has no place for.
    pub has_left_out: bool,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub mark: Mark,
    pub colour: Colour,
    /// Its entry in the legend, unless empty.
    pub name: String,
}

#[derive(Clone, Debug)]
pub enum Mark {
    Line {
        points: Vec<Point>,
        width: f64,
    },
    Dots {
        points: Vec<Point>,
        radius: f64,
    },
    /// Upright strokes, `height` in units of y.
    Strokes {
        points: Vec<Point>,
        height: f64,
    },
    /// The two edges have their gaps at the same places.
    Band {
        lower: Vec<Point>,
        upper: Vec<Point>,
    },
    /// Each is `[left, right, height]`.
    Bars(Vec<[f64; 3]>),
}

/// Values on a regular grid, shown as colours.
#[derive(Clone, Debug)]
pub struct Field {
    /// Row by row, from the bottom.
    pub values: Vec<f64>,
    pub columns: usize,
    /// The outer edges.
    pub x: [f64; 2],
    pub y: [f64; 2],
    /// Of the colour bar; always linear.
    pub axis: Axis,
    pub gradient: Gradient,
    /// Draws a line at each multiple of this.
    pub contours: Option<f64>,
}

impl Chart {
    /// Whether a log scale leaves out some of the data.
    pub fn hides_points(&self) -> bool {
        let [log_x, log_y] = [&self.x, &self.y].map(|axis| axis.scale == Scale::Log);
        let mut hides = self.has_left_out;
        for layer in self.layers.iter().filter(|layer| !matches!(layer.mark, Mark::Bars(_))) {
            layer.mark.each_point(&mut |[x, y]| hides |= log_x && x <= 0.0 || log_y && y <= 0.0);
        }
        hides
    }
}

impl Field {
    pub(crate) fn rows(&self) -> usize {
        self.values.len().checked_div(self.columns).unwrap_or(0)
    }
}

impl Mark {
    pub fn in_colour(self, colour: Colour) -> Layer {
        Layer { mark: self, colour, name: String::new() }
    }

    /// Visits the points that the axes must reach.
    pub(crate) fn each_point(&self, visit: &mut impl FnMut(Point)) {
        match self {
            Self::Line { points, .. } | Self::Dots { points, .. } | Self::Strokes { points, .. } => {
                points.iter().copied().for_each(visit);
            }
            Self::Band { lower, upper } => lower.iter().chain(upper).copied().for_each(visit),
            Self::Bars(bars) => {
                bars.iter().flat_map(|&[left, right, height]| [[left, 0.0], [right, height]]).for_each(visit);
            }
        }
    }
}

impl Layer {
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}
