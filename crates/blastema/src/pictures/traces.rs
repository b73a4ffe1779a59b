//! Pictures of values that change in time.

use blastema_diagnostics::{Problem, Problems};
use blastema_picture::{Axis, Chart, Colour, Extent, Mark, Scale, Thinned, round_step};
use blastema_results::Heading;
use blastema_results::Traces;

use super::labels::{axis, millivolts, quantity};
use super::statistics::{Bands, histogram};
use super::{Kind, Log, MOST_CHARTS, Picture, Plot, find, maps, shown};

/// As many as have colours of their own.
const MOST_NAMED: usize = 8;
const MOST_LINES: usize = 1000;
const MOST_STACKED: usize = 100;
const MOST_SPIKES: usize = 20_000_000;

/// The rows and the cells that the options keep; neither is empty.
pub(super) struct Window<'a> {
    pub traces: &'a Traces,
    pub rows: Vec<usize>,
    /// Among the recorded cells.
    positions: Vec<usize>,
    pub cells: Vec<u64>,
}

pub(super) fn draw<'a>(traces: &'a Traces, plot: &'a Plot, warnings: &mut Problems) -> Result<Picture<'a>, Problem> {
    let window = Window::new(traces, plot)?;
    let kind = plot.kind.unwrap_or_else(|| window.usual_kind(plot));
    if kind == Kind::Scatter {
        return Err(Problem::new("a `scatter` picture needs a table of measures")
            .help("`--kind lines --against NAME` draws one variable against another"));
    }
    plot.check_suits(kind, false)?;
    let names: Vec<_> = traces.layout.variables.iter().map(|heading| heading.name.as_str()).collect();
    let against = plot.against.as_ref().filter(|name| **name != traces.layout.time.name);
    let against = against.map(|name| find(name, &names)).transpose()?;
    let most = if matches!(kind, Kind::Lines | Kind::Bands | Kind::Histogram) { MOST_CHARTS } else { 1 };
    let usual = (0..names.len()).filter(|variable| Some(*variable) != against).collect();
    let variables = shown(plot, &names, usual, most, warnings)?;
    if variables.len() * plot.at.len() > MOST_CHARTS {
        return Err(Problem::new(format!("a picture can have at most {MOST_CHARTS} charts")));
    }
    if kind == Kind::Wave {
        return maps::Wave::new(window, plot, &variables).map(Picture::Moving);
    }
    let mut charts = Vec::new();
    for &variable in &variables {
        match kind {
            Kind::Bands => charts.push(window.bands(variable)?),
            Kind::Stack => charts.push(window.stack(variable)?),
            Kind::Raster => charts.push(window.raster(variable, plot.threshold)?),
            Kind::Histogram => charts.extend(window.histograms(variable, plot)?),
            Kind::Map => charts.extend(maps::snapshots(&window, plot, variable, variables.len())?),
            Kind::Activation => charts.push(maps::activation(&window, plot, variable)?),
            _ => charts.push(window.lines(variable, against)?),
        }
    }

    Ok(Picture::Still(charts))
}

impl<'a> Window<'a> {
    fn new(traces: &'a Traces, plot: &Plot) -> Result<Self, Problem> {
        let Some([first, last]) = Extent::of(traces.times.iter().copied()).0 else {
            return Err(Problem::new("the result has no rows"));
        };
        // A time such as 3 × 0.1 is a little off the number that people type.
        let slack = 1e-12 * first.abs().max(last.abs());
        let wanted = plot.from.unwrap_or(first) - slack..=plot.to.unwrap_or(last) + slack;
        let is_wanted = |row: &usize| traces.times[*row].is_finite() && wanted.contains(&traces.times[*row]);
        let rows: Vec<_> = (0..traces.times.len()).filter(is_wanted).collect();
        if rows.is_empty() || plot.at.iter().any(|time| !wanted.contains(time)) {
            let [first, last] = [first, last].map(|time| quantity(time, 9, &traces.layout.time.unit));
            let help = format!("its times run from {first} to {last}");
            return Err(Problem::new("the result has no rows at the times asked for").help(help));
        }
        // A file may claim more cells than it holds, and reading a row finds that out before they are listed.
        if !traces.layout.variables.is_empty() {
            traces.frame(0, rows[0])?;
        }
        let recorded = &traces.layout.cells;
        let count = if traces.layout.variables.is_empty() { 1 } else { recorded.count() as usize };
        let numbered = (0..count).map(|position| (position, recorded.id(position)));
        let (positions, cells): (Vec<_>, Vec<_>) = numbered.filter(|(_, cell)| plot.keeps_cell(*cell)).unzip();
        if cells.is_empty() {
            return Err(Problem::new("none of the cells asked for was recorded"));
        }
        Ok(Self { traces, rows, positions, cells })
    }

    fn usual_kind(&self, plot: &Plot) -> Kind {
        let is_field = !plot.shape.is_empty() || self.traces.layout.field().is_some() && plot.cells.is_empty();
        match self.cells.len() {
            _ if plot.against.is_some() => Kind::Lines,
            2.. if is_field && plot.threshold.is_some() => Kind::Activation,
            2.. if is_field => Kind::Map,
            _ if plot.threshold.is_some() => Kind::Raster,
            _ if !plot.at.is_empty() => Kind::Histogram,
            ..=MOST_NAMED => Kind::Lines,
            _ => Kind::Bands,
        }
    }

    pub fn heading(&self, variable: usize) -> &'a Heading {
        &self.traces.layout.variables[variable]
    }

    pub fn time(&self, row: usize) -> f64 {
        self.traces.times[row]
    }

    pub fn time_axis(&self) -> Axis {
        axis(&self.traces.layout.time).over(Extent::of(self.rows.iter().map(|row| self.time(*row))).0)
    }

    pub fn moment(&self, row: usize) -> String {
        format!("t = {}", quantity(self.time(row), 9, &self.traces.layout.time.unit))
    }

    pub fn nearest_row(&self, time: f64) -> usize {
        let distance = |row: &usize| (self.time(*row) - time).abs();
        self.rows.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    }

    /// A value for each cell.
    pub fn frame(&self, variable: usize, row: usize) -> Result<Vec<f64>, Problem> {
        let all = self.traces.frame(variable, row)?;
        Ok(if all.len() == self.positions.len() { all } else { self.positions.iter().map(|at| all[*at]).collect() })
    }

    pub fn extent(&self, variable: usize, rows: &[usize]) -> Result<Extent, Problem> {
        let mut extent = Extent::default();
        for &row in rows {
            self.frame(variable, row)?.into_iter().for_each(|value| extent.add(value));
        }
        Ok(extent)
    }

    /// Visits each upward crossing, with the place of its cell and its interpolated time. Returns the threshold's text.
    pub fn crossings(
        &self,
        variable: usize,
        threshold: Option<f64>,
        mut visit: impl FnMut(usize, f64),
    ) -> Result<String, Problem> {
        let heading = self.heading(variable);
        let threshold = match threshold {
            Some(threshold) => threshold,
            None => self.extent(variable, &self.rows)?.0.map_or(0.0, |range| usual_threshold(range, &heading.unit)),
        };
        let mut before = self.frame(variable, self.rows[0])?;
        for pair in self.rows.windows(2) {
            let (after, start, end) = (self.frame(variable, pair[1])?, self.time(pair[0]), self.time(pair[1]));
            for (cell, (&low, &high)) in before.iter().zip(&after).enumerate() {
                if low < threshold && high >= threshold && (high - low).is_finite() {
                    visit(cell, start + (end - start) * ((threshold - low) / (high - low)));
                }
            }
            before = after;
        }
        Ok(format!("{} rises through {}", heading.name, quantity(threshold, 9, &heading.unit)))
    }

    fn curves(&self, variable: usize, against: Option<usize>, most: usize) -> Result<Vec<Thinned>, Problem> {
        if self.cells.len() > most {
            return Err(Problem::new(format!("{} cells are too many to draw one by one", self.cells.len()))
                .help(format!("choose up to {most} with --cells, or use `--kind bands` or `--kind raster`")));
        }
        let mut curves = vec![Thinned::default(); self.cells.len()];
        for &row in &self.rows {
            let across = against.map(|against| self.frame(against, row)).transpose()?;
            for (cell, (curve, y)) in curves.iter_mut().zip(self.frame(variable, row)?).enumerate() {
                curve.push([across.as_ref().map_or(self.time(row), |across| across[cell]), y]);
            }
        }
        Ok(curves)
    }

    fn lines(&self, variable: usize, against: Option<usize>) -> Result<Chart, Problem> {
        let count = self.cells.len();
        let line = |(index, curve): (usize, &Thinned)| {
            let width = if self.rows.len() == 1 {
                5.0
            } else if count > MOST_NAMED {
                0.7
            } else {
                1.5
            };
            let layer = Mark::Line { points: curve.points(), width }.in_colour(Colour::of_series(index, count));
            // Of many cells, the legend names enough to show how the colours run.
            let is_named = index % count.div_ceil(MOST_NAMED) == 0 || index == count - 1;
            if is_named && self.traces.layout.cells.count() > 1 {
                layer.named(self.cells[index].to_string())
            } else {
                layer
            }
        };
        let layers = self.curves(variable, against, MOST_LINES)?.iter().enumerate().map(line).collect();
        let x = against.map_or_else(|| self.time_axis(), |against| axis(self.heading(against)));
        Ok(Chart { x, y: axis(self.heading(variable)), layers, legend: "cell".into(), ..Chart::default() })
    }

    fn bands(&self, variable: usize) -> Result<Chart, Problem> {
        let mut bands = Bands::default();
        for &row in &self.rows {
            bands.push(self.time(row), self.frame(variable, row)?);
        }
        let (layers, legend) = (bands.layers(Colour::of_series(0, 1)).into(), format!("{} cells", self.cells.len()));
        Ok(Chart { x: self.time_axis(), y: axis(self.heading(variable)), layers, legend, ..Chart::default() })
    }

    fn cell_axis(&self) -> Axis {
        let names = Scale::Names(self.cells.iter().map(u64::to_string).collect());
        Axis::new("cell", "").scaled(names)
    }

    fn stack(&self, variable: usize) -> Result<Chart, Problem> {
        const HEIGHT: f64 = 0.9;
        let curves: Vec<_> = self.curves(variable, None, MOST_STACKED)?.iter().map(Thinned::points).collect();
        let [low, high] = Extent::of(curves.iter().flatten().map(|point| point[1])).0.unwrap_or_default();
        let line = |(place, mut points): (usize, Vec<[f64; 2]>)| {
            let share = |y: f64| (y / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE);
            points.iter_mut().for_each(|[_, y]| *y = place as f64 + HEIGHT * share(*y));
            Mark::Line { points, width: 1.2 }.in_colour(Colour::of_series(0, 1))
        };
        let Heading { name, unit } = self.heading(variable);
        Ok(Chart {
            title: format!("{name}, each from {} to {}", quantity(low, 3, ""), quantity(high, 3, unit)),
            x: self.time_axis(),
            y: self.cell_axis().over(Some([-0.3, self.cells.len() as f64])),
            layers: curves.into_iter().enumerate().map(line).collect(),
            ..Chart::default()
        })
    }

    fn raster(&self, variable: usize, threshold: Option<f64>) -> Result<Chart, Problem> {
        // Cells that were picked from among others stand side by side.
        let is_run = self.cells.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        let first = if is_run { self.cells[0] as f64 } else { 0.0 };
        let y = if is_run { Axis::new("cell", "").scaled(Scale::Whole) } else { self.cell_axis() };
        let mut points = Vec::new();
        let title = self.crossings(variable, threshold, |cell, time| {
            if points.len() <= MOST_SPIKES {
                points.push([time, first + cell as f64]);
            }
        })?;
        if points.len() > MOST_SPIKES {
            return Err(
                Problem::new("there are too many spikes to draw").help("choose some with --cells, --from or --to")
            );
        }
        let (y, x) = (y.over(Some([first - 0.6, first + self.cells.len() as f64 - 0.4])), self.time_axis());
        Ok(Chart {
            title,
            x,
            y,
            layers: vec![Mark::Strokes { points, height: 0.7 }.in_colour(Colour::INK)],
            ..Chart::default()
        })
    }

    fn histograms(&self, variable: usize, plot: &Plot) -> Result<Vec<Chart>, Problem> {
        let last = plot.at.is_empty().then(|| self.rows[self.rows.len() - 1]);
        let chart = |row| {
            let values = [(String::new(), self.frame(variable, row)?)];
            let chart = histogram(axis(self.heading(variable)), "cells", &values, plot.log.contains(&Log::X));
            Ok(Chart { title: self.moment(row), ..chart })
        };
        plot.at.iter().map(|time| self.nearest_row(*time)).chain(last).map(chart).collect()
    }
}

/// A stimulus can lift a few cells far above the others' peaks, so a voltage's is fixed.
fn usual_threshold([low, high]: [f64; 2], unit: &str) -> f64 {
    if let Some(level) =
        millivolts(unit).map(|millivolts| -20.0 / millivolts).filter(|level| (low..high).contains(level))
    {
        return level;
    }
    let (middle, step) = (low / 2.0 + high / 2.0, round_step(high / 20.0 - low / 20.0));
    Some((middle / step).round() * step).filter(|rounded| rounded.is_finite()).unwrap_or(middle)
}
