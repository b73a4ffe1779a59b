//! Lines of equal value, by marching squares.

use crate::{Field, Point};

/// A field of noise has lines everywhere, which would show nothing.
const MOST_PIECES: usize = 200_000;

/// Straight pieces at each multiple of `step`, between the cells' centres. None if they are too many.
pub(crate) fn pieces(field: &Field, step: f64) -> Vec<[Point; 2]> {
    let (columns, rows) = (field.columns, field.rows());
    let centre =
        |[low, high]: [f64; 2], index: usize, count: usize| low + (high - low) * (index as f64 + 0.5) / count as f64;
    let corner = |(column, row): (usize, usize)| {
        ([centre(field.x, column, columns), centre(field.y, row, rows)], field.values[row * columns + column] / step)
    };
    let mut pieces = Vec::new();
    for (column, row) in (1..rows).flat_map(|row| (1..columns).map(move |column| (column, row))) {
        let corners = [(column - 1, row - 1), (column, row - 1), (column, row), (column - 1, row)].map(corner);
        let mut values = corners.map(|(_, value)| value);
        if !values.iter().all(|value| value.abs() < 1e15) {
            continue;
        }
        values.sort_by(f64::total_cmp);
        for level in (values[0].floor() as i64 + 1..=values[3].floor() as i64).map(|level| level as f64) {
            let mut crossings = (0..4).filter_map(|side| {
                let ((start, from), (end, to)) = (corners[side], corners[(side + 1) % 4]);
                let share = (level - from) / (to - from);
                ((from < level) != (to < level))
                    .then(|| [0, 1].map(|axis| start[axis] + share * (end[axis] - start[axis])))
            });
            while let (Some(start), Some(end)) = (crossings.next(), crossings.next()) {
                pieces.push([start, end]);
            }
            if pieces.len() > MOST_PIECES {
                return Vec::new();
            }
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use crate::{Axis, Field, Gradient};

    #[test]
    fn a_cone_has_circles() {
        let radius = |cell: usize| ((cell % 40) as f64 - 19.5).hypot((cell / 40) as f64 - 19.5);
        let values = (0..1600).map(radius).map(|radius| if radius < 19.0 { radius } else { f64::NAN }).collect();
        let (x, y, axis) = ([-20.0, 20.0], [-20.0, 20.0], Axis::default());
        let field = Field { values, columns: 40, x, y, axis, gradient: Gradient::Magma, contours: None };
        let pieces = super::pieces(&field, 10.0);
        assert!(pieces.as_flattened().iter().all(|[x, y]| (x.hypot(*y) - 10.0).abs() < 0.02));
        let length: f64 = pieces.iter().map(|[start, end]| (end[0] - start[0]).hypot(end[1] - start[1])).sum();
        assert!((length / (20.0 * std::f64::consts::PI) - 1.0).abs() < 0.002, "{length}");
    }
}
