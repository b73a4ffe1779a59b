//! The numbers that reach the charts.

use blastema_picture::{Chart, Mark, Point};
use blastema_results::{About, Cells, Column, Grid, Heading, Layout, Table, Traces};

use super::*;

fn heading(name: &str) -> Heading {
    Heading { name: name.into(), unit: String::new() }
}

/// At times 0 to 10.
fn charts_of(cells: u64, shape: &[u64], value: impl Fn(f64, f64) -> f64, plot: Plot) -> Vec<Chart> {
    let grid = (!shape.is_empty()).then(|| Grid { shape: shape.into(), spacing: 0.5 });
    let about = About { grid, ..About::default() };
    let layout = Layout { time: heading("time"), variables: vec![heading("v")], cells: Cells::All(cells), about };
    let times: Vec<_> = (0..=10).map(f64::from).collect();
    let values = times.iter().flat_map(|time| (0..cells).map(|cell| value(*time, cell as f64))).collect();
    match traces::draw(&Traces::in_memory(layout, times, values), &plot, &mut Problems::default()).unwrap() {
        Picture::Still(charts) => charts,
        Picture::Moving(_) => unreachable!(),
    }
}

fn points<'a>(chart: &'a Chart, name: &str) -> &'a [Point] {
    match &chart.layers.iter().find(|layer| layer.name == name).unwrap().mark {
        Mark::Line { points, .. } | Mark::Dots { points, .. } | Mark::Strokes { points, .. } => points,
        Mark::Band { lower, .. } => lower,
        Mark::Bars(_) => unreachable!(),
    }
}

#[test]
fn many_cells_make_bands_without_those_that_failed() {
    let value = |time, cell| if cell > 100.0 { f64::NAN } else { time * cell };
    let chart = &charts_of(150, &[], value, Plot { from: Some(9.0), ..Plot::default() })[0];
    assert_eq!(points(chart, "median"), [[9.0, 450.0], [10.0, 500.0]]);
    assert_eq!(points(chart, "5–95%"), [[9.0, 45.0], [10.0, 50.0]]);
}

#[test]
fn spikes_and_activation_are_interpolated() {
    let sawtooth = |time: f64, cell: f64| (time - cell).rem_euclid(6.0);
    let plot = Plot { threshold: Some(2.25), ..Plot::default() };
    let raster = &charts_of(2, &[], sawtooth, plot.clone())[0];
    assert_eq!(points(raster, ""), [[2.25, 0.0], [3.25, 1.0], [8.25, 0.0], [9.25, 1.0]]);
    let map = charts_of(4, &[2, 2], sawtooth, plot).remove(0).field.unwrap();
    assert_eq!((map.values, map.x), (vec![2.25, 3.25, 4.25, 5.25], [0.0, 1.0]));
}

#[test]
fn a_sheet_is_shown_at_moments_and_a_cable_against_time() {
    let value = |time, cell| 100.0 * cell + time;
    let sheet = charts_of(4, &[2, 2], value, Plot { at: vec![3.2], ..Plot::default() }).remove(0);
    assert_eq!((sheet.title.as_str(), sheet.field.unwrap().values), ("t = 3", vec![3.0, 103.0, 203.0, 303.0]));
    let cable = charts_of(2, &[2], value, Plot { to: Some(2.0), ..Plot::default() }).remove(0).field.unwrap();
    assert_eq!((cable.values, cable.x), (vec![0.0, 1.0, 2.0, 100.0, 101.0, 102.0], [-0.5, 2.5]));
}

/// Two drugs at three doses in five members, for two beats.
fn study(plot: Plot) -> Chart {
    let column = |name, value: fn(u32) -> f64| Column::new(heading(name), (0..60).map(value).collect());
    let mut columns = Table::keys(30, Some(2));
    columns.extend([
        column("apd", |row| f64::from(row / 30 * 1000 + row / 10 % 3 * 100 + row / 2 % 5 * 10 + row % 2)),
        Column::of_texts(heading("drug"), (0..60).map(|row| ["a", "b"][row / 30])),
        column("dose", |row| f64::from(row / 10 % 3) / 2.0),
        column("draw", |row| f64::from(row / 2 % 5 + 2).sqrt()),
    ]);
    let mut charts =
        tables::draw(&Table { columns, about: About::default() }, &plot, &mut Problems::default()).unwrap();
    assert_eq!(charts.len(), 1);
    charts.remove(0)
}

#[test]
fn a_study_is_drawn_against_its_dose_for_each_drug_at_the_last_beat() {
    let chart = study(Plot::default());
    assert_eq!([&chart.title, &chart.x.label, &chart.y.label, &chart.legend], ["beat 1", "dose", "apd", "drug"]);
    assert_eq!(points(&chart, "b"), [[0.0, 1021.0], [0.5, 1121.0], [1.0, 1221.0]]);

    let conditions = [("dose", "0.5"), ("beat", "0")].map(|(name, value)| (name.into(), value.into())).into();
    let chart = study(Plot { conditions, ..Plot::default() });
    assert_eq!(chart.x.scale, Scale::Names(vec!["a".into(), "b".into()]));
    assert_eq!([0, 3].map(|at| points(&chart, "median")[at][1]), [120.0, 1120.0]);
}
