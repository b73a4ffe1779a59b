//! The spread of many values: percentiles, and histograms.

use blastema_picture::{Axis, Chart, Colour, Extent, Layer, Mark, Point, Scale, Thinned, round_step};

/// Of the finite values, interpolated between ranks. NaN if there are none.
pub(super) fn percentiles<const N: usize>(mut values: Vec<f64>, percents: [f64; N]) -> [f64; N] {
    values.retain(|value| value.is_finite());
    let Some(last) = values.len().checked_sub(1) else { return [f64::NAN; N] };
    percents.map(|percent| {
        let rank = percent / 100.0 * last as f64;
        let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
        (low * (1.0 - rank.fract()) + high * rank.fract()).clamp(low.min(high), high.max(low))
    })
}

/// The median and two bands around it, along x.
#[derive(Default)]
pub(super) struct Bands([Thinned; 5]);

impl Bands {
    pub const PERCENTS: [f64; 5] = [5.0, 25.0, 50.0, 75.0, 95.0];

    pub fn push(&mut self, x: f64, values: Vec<f64>) {
        self.0.iter_mut().zip(percentiles(values, Self::PERCENTS)).for_each(|(curve, y)| curve.push([x, y]));
    }

    pub fn median(&self) -> Vec<Point> {
        self.0[2].points()
    }

    /// The outer band, the inner one and the median.
    pub fn layers(&self, colour: Colour) -> [Layer; 3] {
        let band = |edge: usize| Mark::Band { lower: self.0[edge].points(), upper: self.0[4 - edge].points() };
        [
            band(0).in_colour(colour.faded(0.16)).named("5–95%"),
            band(1).in_colour(colour.faded(0.3)).named("25–75%"),
            Mark::Line { points: self.median(), width: 1.8 }.in_colour(colour).named("median"),
        ]
    }
}

/// Of named groups of values, in bins that they share. A bin includes its lower edge.
pub(super) fn histogram(mut x: Axis, counted: &str, groups: &[(String, Vec<f64>)], log: bool) -> Chart {
    let straighten = |values: &[f64]| -> Vec<f64> {
        let straight = values.iter().map(|value| if log { value.log10() } else { *value });
        straight.filter(|value| value.is_finite()).map(|value| value.clamp(-1e300, 1e300)).collect()
    };
    let straight: Vec<_> = groups.iter().map(|(_, values)| straighten(values)).collect();
    let [low, high] = Extent::of(straight.iter().flatten().copied()).0.unwrap_or_default();
    let most = straight.iter().map(Vec::len).max().unwrap_or(0);
    let wanted = (4.0 * (most as f64).cbrt()).clamp(8.0, 100.0);
    let mut width = round_step(((high - low) / wanted).max(1e-9 * low.abs()).max(1e-290));
    let is_count =
        !log && straight.iter().flatten().all(|value| value.fract() == 0.0) && high - low <= wanted.max(30.0);
    let mut offset = 0.0;
    if is_count && low.abs() < 1e9 {
        (width, offset, x.scale) = (1.0, -0.5, Scale::Whole);
    } else if low == high {
        width = round_step((0.01 * low.abs()).max(1e-290));
    }
    // The nudge keeps 0.3 out of the bin that ends at 3 × 0.1.
    let bin = |value: f64| ((value - offset) / width + 1e-9).floor();
    let edge = |index: usize| (bin(low) + index as f64) * width + offset;
    let edge = |index| if log { 10f64.powf(edge(index)) } else { edge(index) };
    let bars = |(group, values): (usize, &Vec<f64>)| {
        let mut counts = vec![0.0; (bin(high) - bin(low)) as usize + 1];
        values.iter().for_each(|value| counts[(bin(*value) - bin(low)) as usize] += 1.0);
        let bars = (0..).zip(counts).map(|(at, count)| [edge(at), edge(at + 1), count]);
        let mark = if groups.len() == 1 {
            Mark::Bars(bars.filter(|[.., count]| *count > 0.0).collect())
        } else {
            // Bars would hide each other.
            let steps = bars.flat_map(|[left, right, count]| [[left, count], [right, count]]);
            Mark::Line { points: steps.collect(), width: 1.5 }
        };
        mark.in_colour(Colour::of_series(group, groups.len()).faded(0.9)).named(&groups[group].0)
    };
    let layers = straight.iter().enumerate().map(bars).collect();
    let has_left_out = log && groups.iter().flat_map(|(_, values)| values).any(|value| *value <= 0.0);
    Chart { x, y: Axis::new(counted, "").scaled(Scale::Whole), layers, has_left_out, ..Chart::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate_and_skip_gaps() {
        let values = vec![40.0, f64::NAN, 0.0, 20.0, f64::INFINITY, 10.0, 30.0];
        assert_eq!(percentiles(values, [0.0, 12.5, 50.0, 75.0, 100.0]), [0.0, 5.0, 20.0, 30.0, 40.0]);
        assert!(percentiles(vec![f64::NAN], [50.0])[0].is_nan());
    }

    fn bars(values: &[f64]) -> Vec<[f64; 3]> {
        let chart = histogram(Axis::default(), "", &[(String::new(), values.to_vec())], false);
        let Mark::Bars(bars) = &chart.layers[0].mark else { unreachable!() };
        bars.clone()
    }

    #[test]
    fn a_histogram_counts_each_finite_value_once() {
        assert_eq!(bars(&[3.0, 4.0, 3.0, f64::NAN]), [[2.5, 3.5, 2.0], [3.5, 4.5, 1.0]]);
        assert_eq!(bars(&[0.0, 0.4, 0.5, 3.9]), [[0.0, 0.5, 2.0], [0.5, 1.0, 1.0], [3.5, 4.0, 1.0]]);
        for values in [[f64::MIN, f64::MAX], [0.1, 0.1], [5e-324, 0.0], [1e17, 1e17 + 16.0]] {
            assert_eq!(bars(&values).iter().map(|bar| bar[2]).sum::<f64>(), 2.0, "{values:?}");
        }
    }
}
