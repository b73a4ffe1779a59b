//! The part of a tissue that a map shows: a sheet, a slice of a block, or a cable.

use blastema_diagnostics::Problem;
use blastema_picture::{Axis, Chart, Colour, Field, Gradient, Mark, number};

/// Longer sides are averaged down to this many samples.
const MOST_SAMPLES: u64 = 1200;
const AXES: [&str; 3] = ["x", "y", "z"];

pub(super) struct Lattice {
    /// x runs fastest.
    pub shape: Vec<u64>,
    /// In mm. Without it, lengths are in cells.
    pub spacing: Option<f64>,
}

pub(super) struct Plane {
    shape: [u64; 3],
    spacing: Option<f64>,
    /// The axes that run across, up, and out of the page.
    axes: [usize; 3],
    layer: u64,
}

impl Plane {
    /// `last_cell` is the highest index in the result.
    pub fn new(lattice: Option<Lattice>, slice: Option<(usize, f64)>, last_cell: u64) -> Result<Self, Problem> {
        let Some(Lattice { shape: sizes, spacing }) = lattice else {
            let help = "if it comes from a tissue, give --shape and --spacing";
            return Err(Problem::new("a map needs a tissue, and the result names none").help(help));
        };
        let cells = sizes.iter().try_fold(1u64, |cells, size| cells.checked_mul(*size));
        if sizes.len() > 3 || cells.is_none_or(|cells| last_cell >= cells) {
            return Err(Problem::new(format!("cell {last_cell} is not in a tissue of shape {sizes:?}"))
                .help("a shape is the number of cells along each of up to three axes"));
        }
        let shape = [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        let (normal, layer) = match slice {
            None => [2, 1, 0]
                .map(|axis| (axis, shape[axis] / 2))
                .into_iter()
                .min_by_key(|it| shape[it.0])
                .unwrap_or_default(),
            Some((axis, place)) => {
                let (layers, spacing) = (shape[axis] as f64, spacing.unwrap_or(1.0));
                if !(0.0..=layers + 1e-9).contains(&(place / spacing)) {
                    let end = number(layers * spacing, 6);
                    return Err(Problem::new(format!(
                        "the slice is outside the tissue, where {} is 0 to {end}",
                        AXES[axis]
                    )));
                }
                (axis, ((place / spacing + 1e-9) as u64).min(shape[axis] - 1))
            }
        };
        let [across, up] = [[1, 2], [0, 2], [0, 1]][normal];
        let axes = if shape[across] == 1 { [up, across, normal] } else { [across, up, normal] };
        Ok(Self { shape, spacing, axes, layer })
    }

    pub fn is_cable(&self) -> bool {
        self.shape[self.axes[1]] == 1
    }

    fn samples(&self, side: usize) -> usize {
        self.shape[self.axes[side]].min(MOST_SAMPLES) as usize
    }

    pub fn length(&self, side: usize) -> f64 {
        self.shape[self.axes[side]] as f64 * self.spacing.unwrap_or(1.0)
    }

    /// The axis across, for side 0, or up.
    pub fn axis(&self, side: usize) -> Axis {
        Axis::new(AXES[self.axes[side]], self.unit())
    }

    fn unit(&self) -> &'static str {
        if self.spacing.is_some() { "mm" } else { "cells" }
    }

    /// From cells with their values: the mean of the finite ones in each sample, row by row.
    pub fn sample(&self, cells: impl Iterator<Item = (u64, f64)>) -> Vec<f64> {
        let (samples, [width, depth, _]) = ([self.samples(0), self.samples(1)], self.shape);
        let scales = [0, 1].map(|side| samples[side] as f64 / self.shape[self.axes[side]] as f64);
        let mut sums = vec![(0.0, 0.0); samples[0] * samples[1]];
        for (cell, value) in cells.filter(|(_, value)| value.is_finite()) {
            let place = [cell % width, cell / width % depth, cell / width / depth];
            if place[self.axes[2]] == self.layer {
                let [column, row] = [0, 1].map(|side| {
                    (((place[self.axes[side]] as f64 + 0.5) * scales[side]) as usize).min(samples[side] - 1)
                });
                let (sum, count) = &mut sums[row * samples[0] + column];
                (*sum, *count) = (*sum + value, *count + 1.0);
            }
        }
        sums.into_iter().map(|(sum, count)| sum / count).collect()
    }

    /// Of what [`Self::sample`] gave. A cable's values make a curve.
    pub fn chart(&self, title: &str, values: Vec<f64>, axis: Axis, gradient: Gradient, contours: Option<f64>) -> Chart {
        let centre = number((self.layer as f64 + 0.5) * self.spacing.unwrap_or(1.0), 6);
        let slice = format!("{} = {centre} {}", AXES[self.axes[2]], self.unit());
        let parts = [title, if self.shape[self.axes[2]] > 1 { &slice } else { "" }];
        let title = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        let (columns, x, y) = (self.samples(0), [0.0, self.length(0)], [0.0, self.length(1)]);
        let chart = Chart { title, x: self.axis(0), ..Chart::default() };
        if self.is_cable() {
            let points = (0..).zip(values).map(|(at, value)| [(f64::from(at) + 0.5) / columns as f64 * x[1], value]);
            let line = Mark::Line { points: points.collect(), width: 1.5 }.in_colour(Colour::of_series(0, 1));
            let range = axis.range.map(|[low, high]| [low - 0.05 * (high - low), high + 0.05 * (high - low)]);
            return Chart { x: self.axis(0).over(Some(x)), y: axis.over(range), layers: vec![line], ..chart };
        }
        let field = Field { values, columns, x, y, axis, gradient, contours };
        Chart { y: self.axis(1), field: Some(field), true_to_scale: true, ..chart }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(shape: &[u64], slice: Option<(usize, f64)>) -> Vec<f64> {
        let cells = shape.iter().product::<u64>();
        let plane = Plane::new(Some(Lattice { shape: shape.into(), spacing: Some(0.1) }), slice, cells - 1).unwrap();
        plane.sample((0..cells).map(|cell| (cell, cell as f64)))
    }

    #[test]
    fn slices_hold_the_right_cells() {
        assert_eq!(sample(&[3, 2, 2], None), [6.0, 7.0, 8.0, 9.0, 10.0, 11.0]);
        assert_eq!(sample(&[3, 2, 2], Some((0, 0.3))), [2.0, 5.0, 8.0, 11.0]);
        assert_eq!(sample(&[3, 2, 2], Some((1, 0.0))), [0.0, 1.0, 2.0, 6.0, 7.0, 8.0]);
        assert_eq!(sample(&[1, 1, 3], None), [0.0, 1.0, 2.0]);
        assert_eq!(sample(&[2400], None)[..2], [0.5, 2.5]);
    }
}
