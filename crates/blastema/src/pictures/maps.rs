//! A tissue in time: snapshots, activation maps and animations.

use blastema_diagnostics::{Problem, Problems};
use blastema_picture::{Axis, Chart, Colour, Extent, Field, Gradient, Scene, round_step, write_gif};

use super::labels::{axis, quantity};
use super::plane::Plane;
use super::traces::Window;
use super::{Plot, within_memory};

const SNAPSHOTS: usize = 4;
const MOST_FRAMES: usize = 200;
const MOST_TIMES_OF_A_CABLE: usize = 1200;

fn plane(window: &Window, plot: &Plot) -> Result<Plane, Problem> {
    let last_cell = window.cells.iter().copied().max().unwrap_or(0);
    Plane::new(plot.grid(window.traces.layout.about.grid.as_ref()), plot.slice, last_cell)
}

fn sample(window: &Window, plane: &Plane, variable: usize, row: usize) -> Result<Vec<f64>, Problem> {
    Ok(plane.sample(window.cells.iter().copied().zip(window.frame(variable, row)?)))
}

/// On one colour scale. The picture shows `variables` in all.
pub(super) fn snapshots(
    window: &Window,
    plot: &Plot,
    variable: usize,
    variables: usize,
) -> Result<Vec<Chart>, Problem> {
    let plane = plane(window, plot)?;
    let mut rows: Vec<_> = plot.at.iter().map(|time| window.nearest_row(*time)).collect();
    if rows.is_empty() && plane.is_cable() && window.rows.len() > 1 {
        return Ok(vec![space_and_time(window, &plane, variable, plot.contours)?]);
    } else if rows.is_empty() {
        let count = if variables == 1 { SNAPSHOTS } else { 1 };
        rows = (1..=count).map(|part| window.rows[(window.rows.len() - 1) * part / count]).collect();
        rows.dedup();
    }
    let frames = rows.iter().map(|row| sample(window, &plane, variable, *row)).collect::<Result<Vec<_>, _>>()?;
    let colours = axis(window.heading(variable)).over(Extent::of(frames.iter().flatten().copied()).0);
    let chart =
        |(row, values)| plane.chart(&window.moment(row), values, colours.clone(), Gradient::Magma, plot.contours);
    Ok(rows.into_iter().zip(frames).map(chart).collect())
}

/// A cable, with time across.
fn space_and_time(window: &Window, plane: &Plane, variable: usize, contours: Option<f64>) -> Result<Chart, Problem> {
    let time = window.time_axis();
    let ([start, end], columns) = (time.range.unwrap_or_default(), window.rows.len().min(MOST_TIMES_OF_A_CABLE));
    let interval = (end - start) / (columns - 1) as f64;
    let column = |index: usize| {
        let wanted = start + interval * (index as f64 - 1e-6);
        let place = window.rows.partition_point(|row| window.time(*row) < wanted).min(window.rows.len() - 1);
        sample(window, plane, variable, window.rows[place])
    };
    let frames = (0..columns).map(column).collect::<Result<Vec<_>, _>>()?;
    let values = (0..frames[0].len()).flat_map(|place| frames.iter().map(move |frame| frame[place])).collect();
    let (x, y) = ([start - interval / 2.0, end + interval / 2.0], [0.0, plane.length(0)]);
    let field =
        Field { values, columns, x, y, axis: axis(window.heading(variable)), gradient: Gradient::Magma, contours };
    Ok(Chart { x: time.over(None), y: plane.axis(0), field: Some(field), ..Chart::default() })
}

pub(super) fn activation(window: &Window, plot: &Plot, variable: usize) -> Result<Chart, Problem> {
    let (plane, mut times) = (plane(window, plot)?, vec![f64::NAN; window.cells.len()]);
    let event = window.crossings(variable, plot.threshold, |cell, time| times[cell] = times[cell].min(time))?;
    let values = plane.sample(window.cells.iter().copied().zip(times));
    let colours = Axis { label: "activation time".into(), ..axis(&window.traces.layout.time) };
    Ok(with_contours(&plane, &event, values, colours, plot.contours))
}

/// Without a `step`, there are about ten lines.
pub(super) fn with_contours(plane: &Plane, title: &str, values: Vec<f64>, mut axis: Axis, step: Option<f64>) -> Chart {
    let varying = Extent::of(values.iter().copied()).0.filter(|[low, high]| high - low > 1e-9 * high.abs());
    let step = step.or(varying.map(|[low, high]| round_step((high - low) / 16.0))).filter(|_| !plane.is_cable());
    let unit = std::mem::take(&mut axis.unit);
    let lines = step.map(|step| format!("lines every {}", quantity(step, 6, &unit)));
    let title: Vec<_> = Some(title.to_owned()).filter(|title| !title.is_empty()).into_iter().chain(lines).collect();
    plane.chart(&title.join(", "), values, Axis { unit, ..axis }, Gradient::Viridis, step)
}

/// Frames are read as they are drawn.
pub(super) struct Wave<'a> {
    window: Window<'a>,
    plot: &'a Plot,
    plane: Plane,
    rows: Vec<usize>,
    variables: Vec<(usize, Extent)>,
}

impl<'a> Wave<'a> {
    pub fn new(window: Window<'a>, plot: &'a Plot, variables: &[usize]) -> Result<Self, Problem> {
        let plane = plane(&window, plot)?;
        let rows: Vec<_> = window.rows.iter().copied().step_by(window.rows.len().div_ceil(MOST_FRAMES)).collect();
        let variables = variables.iter().map(|&variable| Ok((variable, window.extent(variable, &rows)?)));
        Ok(Self { variables: variables.collect::<Result<_, Problem>>()?, window, plot, plane, rows })
    }

    fn scene(&self, row: usize) -> Result<Scene, Problem> {
        let Self { window, plot, plane, .. } = self;
        let chart = |&(variable, Extent(range)): &(usize, Extent)| {
            let colours = axis(window.heading(variable)).over(range.or(Some([0.0, 1.0])));
            let values = sample(window, plane, variable, row)?;
            Ok(plane.chart(&window.moment(row), values, colours, Gradient::Magma, plot.contours))
        };
        let mut charts = self.variables.iter().map(chart).collect::<Result<Vec<_>, Problem>>()?;
        // The palette has only the gradient and greys.
        charts.iter_mut().flat_map(|chart| &mut chart.layers).for_each(|layer| layer.colour = Colour::INK);
        Ok(plot.scene(charts, &mut Problems::default()))
    }

    /// It lasts about eight seconds, at 4 to 25 frames a second.
    pub fn gif(&self, dpi: u32) -> Result<Vec<u8>, Problem> {
        let (mut bytes, mut failure) = (Vec::new(), None);
        let scenes = self.rows.iter().map(|row| within_memory(self.scene(*row)?, dpi));
        let scenes = scenes.map_while(|scene| scene.map_err(|problem| failure = Some(problem)).ok());
        let written = write_gif(scenes, Gradient::Magma, dpi, (800 / self.rows.len()).clamp(4, 25) as u16, &mut bytes);
        failure.map_or(written.map(|()| bytes).map_err(|error| Problem::new(error.to_string())), Err)
    }
}
