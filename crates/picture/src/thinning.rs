//! A curve of any length in bounded memory, with none of its peaks lost.

use crate::Point;

/// Several for each column of pixels.
const MOST_STRETCHES: usize = 4096;

/// Keeps the ends, and the lowest and the highest point of each stretch. Stretches double in length as needed.
#[derive(Clone, Debug, Default)]
pub struct Thinned {
    stretches: Vec<Stretch>,
    doublings: u32,
    count: u64,
    ends: [Numbered; 2],
}

type Numbered = (u64, Point);

/// The lowest point and the highest; both are gaps if all points were.
#[derive(Clone, Copy, Debug)]
struct Stretch([Numbered; 2]);

impl Stretch {
    fn joined(self, later: Self) -> Self {
        let ([low, high], [later_low, later_high]) = (self.0, later.0);
        if low.1[1].is_nan() {
            return later;
        }
        Self([
            if later_low.1[1] < low.1[1] { later_low } else { low },
            if later_high.1[1] > high.1[1] { later_high } else { high },
        ])
    }
}

impl Thinned {
    pub fn push(&mut self, [x, y]: Point) {
        let point = (self.count, [x, if x.is_finite() && y.is_finite() { y } else { f64::NAN }]);
        self.ends = [if self.count == 0 { point } else { self.ends[0] }, point];
        if self.count >> self.doublings == MOST_STRETCHES as u64 {
            self.stretches = self.stretches.chunks_exact(2).map(|pair| pair[0].joined(pair[1])).collect();
            self.doublings += 1;
        }
        match self.stretches.get_mut((self.count >> self.doublings) as usize) {
            Some(stretch) => *stretch = stretch.joined(Stretch([point; 2])),
            None => self.stretches.push(Stretch([point; 2])),
        }
        self.count += 1;
    }

    pub fn points(&self) -> Vec<Point> {
        let ends = self.ends.into_iter().filter(|_| self.count > 0);
        let mut points: Vec<_> = self.stretches.iter().flat_map(|stretch| stretch.0).chain(ends).collect();
        points.sort_by_key(|(number, _)| *number);
        points.dedup_by_key(|(number, _)| *number);
        points.into_iter().map(|(_, point)| point).collect()
    }
}

impl FromIterator<Point> for Thinned {
    fn from_iter<I: IntoIterator<Item = Point>>(points: I) -> Self {
        let mut thinned = Self::default();
        points.into_iter().for_each(|point| thinned.push(point));
        thinned
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_curve_is_kept_whole() {
        let points: Vec<_> = (0..4000).map(|x| [f64::from(x), f64::from(x % 7)]).collect();
        assert_eq!(points.iter().copied().collect::<Thinned>().points(), points);
    }

    #[test]
    fn a_long_curve_keeps_its_ends_spikes_and_gaps() {
        let y = |x| match x {
            123_457 => 9.0,
            700_001 => -9.0,
            300_000..400_000 => f64::NAN,
            _ => f64::from(x % 3),
        };
        let points = (0..1_000_000).map(|x| [f64::from(x), y(x)]).collect::<Thinned>().points();
        assert!(points.len() <= 2 * MOST_STRETCHES + 2 && points.is_sorted_by_key(|point| point[0]));
        for point in [[0.0, 0.0], [123_457.0, 9.0], [700_001.0, -9.0], [999_999.0, 0.0]] {
            assert!(points.contains(&point), "{point:?}");
        }
        assert!(points.iter().all(|[x, y]| (3e5..4e5).contains(x) == y.is_nan()));
        assert!(points.iter().any(|[_, y]| y.is_nan()));
    }
}
