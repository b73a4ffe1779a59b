//! One column of a table against another, such as APD90 against dose.

use blastema_diagnostics::Problem;
use blastema_picture::{Chart, Colour, Layer, Mark, Point, Scale, Thinned};
use blastema_results::Column;

use super::labels::axis;
use super::roles::groups;
use super::statistics::{Bands, percentiles};
use super::tables::text;

const MOST_BOXES: usize = 200;
/// More points along a curve would run together.
const MOST_MARKED: usize = 40;
const MOST_BEHIND_BANDS: usize = 1000;

/// Rows that share a colour.
pub(super) struct Series {
    pub name: String,
    pub rows: Vec<usize>,
}

/// `rows` are those of all series.
pub(super) fn relation(x: &Column, y: &Column, series: &[Series], rows: &[usize]) -> Result<Chart, Problem> {
    let mut chart = Chart { x: axis(&x.heading), y: axis(&y.heading), ..Chart::default() };
    for (axis, column) in [(&mut chart.x, x), (&mut chart.y, y)] {
        if rows.iter().all(|row| column.values[*row].is_nan() || column.values[*row].fract() == 0.0) {
            axis.scale = Scale::Whole;
        }
    }
    if x.texts.is_some() {
        return boxes(x, y, series, rows, chart);
    }
    let mut has_bands = false;
    for (index, Series { name, rows }) in series.iter().enumerate() {
        let colour = Colour::of_series(index, series.len());
        let points = || rows.iter().map(|row| [x.values[*row], y.values[*row]]);
        let mut columns = groups(x, rows);
        columns.sort_by(|a, b| a.0.total_cmp(&b.0));
        if 2 * columns.len() <= rows.len() && columns.len() > 1 {
            let mut bands = Bands::default();
            columns.iter().for_each(|(x, rows)| bands.push(*x, rows.iter().map(|row| y.values[*row]).collect()));
            let [outer, inner, median] = bands.layers(colour);
            if series.len() == 1 {
                let members =
                    (rows.len() <= MOST_BEHIND_BANDS).then(|| Mark::Dots { points: points().collect(), radius: 1.4 });
                chart.layers.extend([outer, inner]);
                chart.layers.extend(members.map(|dots| dots.in_colour(Colour::INK.faded(0.45)).named("values")));
                chart.layers.push(median);
            } else {
                chart.layers.extend([Layer { colour: colour.faded(0.18), ..inner }.named(""), median.named(name)]);
                has_bands = true;
            }
            chart.layers.extend(markers(bands.median(), colour));
        } else if rows.len() > 1 && x.heading.name != "index" && points().is_sorted_by(|a, b| a[0] < b[0]) {
            let points = points().collect::<Thinned>().points();
            chart.layers.push(Mark::Line { points: points.clone(), width: 1.5 }.in_colour(colour).named(name));
            chart.layers.extend(markers(points, colour));
        } else {
            let (radius, opacity) = match rows.len() {
                count if count <= MOST_MARKED => (3.2, 1.0),
                count if count <= 2000 => (2.0, 0.7),
                _ => (1.0, 0.7),
            };
            chart
                .layers
                .push(Mark::Dots { points: points().collect(), radius }.in_colour(colour.faded(opacity)).named(name));
        }
    }
    if has_bands {
        let [_, inner, median] = Bands::default().layers(Colour::INK);
        chart.layers.extend([median, inner]);
    }
    Ok(chart)
}

fn markers(points: Vec<Point>, colour: Colour) -> Option<Layer> {
    (points.len() <= MOST_MARKED).then(|| Mark::Dots { points, radius: 3.2 }.in_colour(colour))
}

/// For each text, a box for each series, with the percentiles of the bands.
fn boxes(x: &Column, y: &Column, series: &[Series], rows: &[usize], mut chart: Chart) -> Result<Chart, Problem> {
    let places: Vec<f64> = groups(x, rows).into_iter().map(|(value, _)| value).collect();
    if places.len() > MOST_BOXES {
        return Err(Problem::new(format!("`{}` has {} values, too many for an axis", x.heading.name, places.len()))
            .help("choose another column with --against, or use `--kind histogram`"));
    }
    chart.x.scale = Scale::Names(places.iter().map(|value| text(x, *value)).collect());
    let share = 0.7 / series.len() as f64;
    for (index, Series { name, rows }) in series.iter().enumerate() {
        let [mut whiskers, mut lower, mut upper, mut medians] = [const { Vec::<Point>::new() }; 4];
        for (value, rows) in groups(x, rows) {
            let place = places.iter().position(|known| *known == value).unwrap_or(0);
            let middle = place as f64 - 0.35 + share * (index as f64 + 0.5);
            let [least, low, median, high, most] =
                percentiles(rows.iter().map(|row| y.values[*row]).collect(), Bands::PERCENTS);
            let across = |y| [[middle - 0.42 * share, y], [middle + 0.42 * share, y], [f64::NAN; 2]];
            whiskers.extend([[middle, least], [middle, most], [f64::NAN; 2]]);
            lower.extend(across(low));
            upper.extend(across(high));
            medians.extend(across(median));
        }
        let colour = Colour::of_series(index, series.len());
        let key = |key: &'static str| if series.len() == 1 { key } else { "" };
        chart.layers.extend([
            Mark::Line { points: whiskers, width: 1.0 }.in_colour(colour).named(key("5–95%")),
            Mark::Band { lower, upper }.in_colour(colour.faded(0.3)).named(key("25–75%")),
            Mark::Line { points: medians, width: 2.2 }.in_colour(colour).named(if series.len() == 1 {
                "median"
            } else {
                name
            }),
        ]);
    }
    Ok(chart)
}
