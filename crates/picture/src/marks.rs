//! From a chart's data to shapes.

use rustc_hash::FxHashSet;

use crate::axis::Ruler;
use crate::scene::{Rectangle, Shape};
use crate::{Colour, Field, Gradient, Layer, Mark, Point, contour};

/// Where the data's coordinates lie on the page.
pub(crate) struct Mapping<'a> {
    pub x: &'a Ruler<'a>,
    pub y: &'a Ruler<'a>,
    pub area: Rectangle,
}

fn is_gap(point: &Point) -> bool {
    point.iter().any(|place| place.is_nan())
}

impl Mapping<'_> {
    fn place(&self, [x, y]: Point) -> Point {
        [self.area.left + self.area.width * self.x.share(x), self.area.bottom() - self.area.height * self.y.share(y)]
    }

    /// The parts between gaps.
    fn runs(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let placed: Vec<_> = points.iter().map(|point| self.place(*point)).collect();
        placed.split(is_gap).filter(|run| !run.is_empty()).map(<[Point]>::to_vec).collect()
    }

    /// Without those that cannot be seen, so that the page's size bounds their number.
    fn scattered(&self, points: &[Point]) -> Vec<Point> {
        let (area, mut taken) = (self.area, FxHashSet::default());
        let is_inside = |[x, y]: &Point| {
            (area.left - 5.0..area.right() + 5.0).contains(x) && (area.top - 5.0..area.bottom() + 5.0).contains(y)
        };
        let placed = points.iter().map(|point| self.place(*point)).filter(is_inside);
        placed.filter(|point| taken.insert(point.map(|place| place as i32))).collect()
    }

    pub fn layer(&self, Layer { mark, colour, .. }: &Layer) -> Shape {
        let colour = *colour;
        match mark {
            Mark::Line { points, width } => {
                Shape::Lines { lines: self.runs(points).into_iter().map(simplified).collect(), colour, width: *width }
            }
            Mark::Dots { points, radius } => {
                let lines = self.scattered(points).into_iter().map(|point| vec![point]).collect();
                Shape::Lines { lines, colour, width: 2.0 * radius }
            }
            Mark::Strokes { points, height } => {
                let reach = (self.area.height * height / self.y.span() / 2.0).clamp(0.3, 12.0);
                let lines = self.scattered(points).into_iter().map(|[x, y]| vec![[x, y - reach], [x, y + reach]]);
                Shape::Lines { lines: lines.collect(), colour, width: if reach > 2.0 { 1.5 } else { 1.0 } }
            }
            Mark::Band { lower, upper } => {
                // An edge that a log scale cannot show lies below the chart, and makes no gap.
                let floored = |edge: &[Point]| -> Vec<Vec<Point>> {
                    let place = |point: &Point| Some(self.place(*point)).filter(|[x, _]| !x.is_nan());
                    let floor = |[x, y]: Point| [x, y.min(self.area.bottom() + 1e3)];
                    let runs = edge.split(|point| !point[1].is_finite()).filter(|run| !run.is_empty());
                    runs.map(|run| simplified(run.iter().filter_map(place).map(floor).collect())).collect()
                };
                let edges = floored(lower).into_iter().zip(floored(upper));
                let outlines = edges.map(|(lower, upper)| lower.into_iter().chain(upper.into_iter().rev()).collect());
                Shape::Areas { outlines: outlines.filter(|outline: &Vec<_>| outline.len() > 2).collect(), colour }
            }
            Mark::Bars(bars) => {
                let outline = |&[left, right, height]: &[f64; 3]| {
                    let ([left, top], [right, _]) = (self.place([left, height]), self.place([right, height]));
                    let (inset, bottom) = (((right - left) / 20.0).min(0.5), self.area.bottom());
                    let bar =
                        Rectangle { left: left + inset, top, width: right - left - 2.0 * inset, height: bottom - top };
                    Some(bar.corners()).filter(|corners| !corners.iter().any(is_gap))
                };
                Shape::Areas { outlines: bars.iter().filter_map(outline).collect(), colour }
            }
        }
    }

    /// The field fills the area.
    pub fn field(&self, field: &Field, colours: &Ruler) -> Vec<Shape> {
        if field.rows() == 0 {
            return Vec::new();
        }
        let levels: Vec<_> = field.gradient.levels().collect();
        let colour = |value: &f64| match colours.share(*value) {
            share if share.is_nan() => Colour::ABSENT.rgb,
            share => levels[(share.clamp(0.0, 1.0) * (Gradient::LEVELS - 1) as f64).round() as usize],
        };
        let pixels = field.values.chunks_exact(field.columns).rev().flatten().map(colour).collect();
        let pieces = field.contours.map(|step| contour::pieces(field, step)).unwrap_or_default();
        let lines = pieces.iter().flat_map(|piece| self.runs(piece)).collect();
        vec![
            Shape::Image { place: self.area, columns: field.columns, pixels },
            Shape::Lines { lines, colour: Colour::WHITE.faded(0.8), width: 0.8 },
        ]
    }
}

/// Without the points that lie within a twentieth of a unit of the line through their neighbours that stay.
fn simplified(points: Vec<Point>) -> Vec<Point> {
    const LONGEST: usize = 64;
    let distance = |[x, y]: Point, start: Point, end: Point| {
        let ([x, y], [across, down]) = ([x - start[0], y - start[1]], [end[0] - start[0], end[1] - start[1]]);
        let share = ((x * across + y * down) / (across * across + down * down).max(1e-12)).clamp(0.0, 1.0);
        (x - share * across).powi(2) + (y - share * down).powi(2)
    };
    let (mut kept, mut start) = (Vec::from_iter(points.first().copied()), 0);
    for end in 2..points.len() {
        let strays = |point: &Point| distance(*point, points[start], points[end]) > 0.05 * 0.05;
        if end - start > LONGEST || points[start + 1..end].iter().any(strays) {
            start = end - 1;
            kept.push(points[start]);
        }
    }
    kept.extend(points.last().filter(|_| points.len() > 1));
    kept
}
