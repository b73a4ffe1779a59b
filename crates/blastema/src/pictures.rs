//! Pictures of results: `blastema plot`, and the page of `--report`.

mod labels;
mod maps;
mod plane;
mod relations;
mod report;
mod request;
mod roles;
mod statistics;
mod tables;
#[cfg(test)]
mod tests;
mod traces;

use std::io::Write;
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_picture::{Chart, Figure, Scale, Scene};
use blastema_results::{Grid, Results};

use crate::convert::result_files;
use crate::files::{Destination, Taken};
use maps::Wave;
pub(crate) use report::Report;
use request::{Kind, Log};
pub use request::{Kind as PlotKind, Plot};

/// More charts in one figure are too small to read.
const MOST_CHARTS: usize = 12;
const MOST_PIXELS: u64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Svg,
    Png,
    Gif,
}

enum Picture<'a> {
    Still(Vec<Chart>),
    Moving(Wave<'a>),
}

impl Format {
    fn of(path: &Path) -> Result<Self, Problem> {
        match path.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase).as_deref() {
            Some("svg") => Ok(Self::Svg),
            Some("png") => Ok(Self::Png),
            Some("gif") => Ok(Self::Gif),
            _ => Err(Problem::new(format!("`{}` is not the name of a picture", path.display()))
                .help("end it in .png or .svg, or in .gif for a wave")),
        }
    }
}

impl Plot {
    /// The picture's file.
    pub fn path(&self) -> PathBuf {
        let beside = || self.result.with_extension(if self.kind == Some(Kind::Wave) { "gif" } else { "png" });
        self.output.clone().unwrap_or_else(beside)
    }

    /// Writes the picture, and returns warnings of what it leaves out.
    pub fn draw(&self) -> Result<Problems, Problems> {
        let path = self.path();
        let format = Format::of(&path)?;
        let kind = self.kind.or((format == Format::Gif).then_some(Kind::Wave));
        if (kind == Some(Kind::Wave)) != (format == Format::Gif) {
            return Err(Problem::new("a wave is written as .gif, and any other picture as .png or .svg").into());
        }
        let results = blastema_results::open(&self.result)?;
        let destination = Destination::new(&path)?;
        Taken::by_inputs(&result_files(&self.result)).add(&destination)?;

        let (plot, mut warnings) = (Self { kind, ..self.clone() }, Problems::default());
        let picture = match &results {
            Results::Traces(traces) => traces::draw(traces, &plot, &mut warnings),
            Results::Table(table) => tables::draw(table, &plot, &mut warnings).map(Picture::Still),
        };
        let in_result = |problem: Problem| {
            let location = problem.location.clone().unwrap_or_else(|| Location::whole_file(&self.result));
            problem.at(location)
        };
        let dpi = self.dpi.unwrap_or(if format == Format::Gif { 96 } else { 192 });
        let bytes = match picture.map_err(in_result)? {
            Picture::Moving(wave) => wave.gif(dpi)?,
            Picture::Still(charts) if format == Format::Svg => self.scene(charts, &mut warnings).svg().into_bytes(),
            Picture::Still(charts) => within_memory(self.scene(charts, &mut warnings), dpi)?.png(dpi),
        };
        destination.write_whole(|mut file| file.write_all(&bytes))?;
        Ok(warnings)
    }

    /// Applies the options that all kinds share.
    fn scene(&self, mut charts: Vec<Chart>, warnings: &mut Problems) -> Scene {
        for chart in &mut charts {
            for (axis, log) in [(&mut chart.x, Log::X), (&mut chart.y, Log::Y)] {
                if self.log.contains(&log) && !matches!(axis.scale, Scale::Names(_)) {
                    axis.scale = Scale::Log;
                    axis.range = axis.range.filter(|[low, _]| *low > 0.0);
                }
            }
            let colours = chart.field.as_mut().map(|field| (&mut field.axis, &self.colour_label));
            for (axis, label) in
                [(&mut chart.x, &self.x_label), (&mut chart.y, &self.y_label)].into_iter().chain(colours)
            {
                label.iter().for_each(|label| axis.label.clone_from(label));
            }
            let values = chart.field.as_mut().map_or(&mut chart.y, |field| &mut field.axis);
            values.range = self.range.or(values.range);
        }
        if charts.iter().any(Chart::hides_points) {
            warnings.push(Problem::new("values that are not positive are left out of the log scale"));
        }
        Figure { title: self.title.clone().unwrap_or_default(), charts, size: self.size }.scene()
    }

    /// `--shape` and `--spacing` override what the result says.
    fn grid(&self, stored: Option<&Grid>) -> Option<plane::Lattice> {
        let shape = if self.shape.is_empty() { &stored?.shape } else { &self.shape };
        Some(plane::Lattice { shape: shape.clone(), spacing: self.spacing.or(stored.map(|grid| grid.spacing)) })
    }
}

fn within_memory(scene: Scene, dpi: u32) -> Result<Scene, Problem> {
    let [width, height] = scene.size_in_pixels(dpi);
    if u64::from(width) * u64::from(height) > MOST_PIXELS || width.max(height) >= u16::MAX.into() {
        return Err(Problem::new("the picture would have too many pixels").help("lower --dpi or --size"));
    }
    Ok(scene)
}

/// The places of the names given with `--show`, or else the first `most` of `usual`.
fn shown(
    plot: &Plot,
    names: &[&str],
    mut usual: Vec<usize>,
    most: usize,
    warnings: &mut Problems,
) -> Result<Vec<usize>, Problem> {
    if plot.show.len() > MOST_CHARTS {
        return Err(Problem::new(format!("a picture can show at most {MOST_CHARTS} quantities")));
    } else if !plot.show.is_empty() {
        return plot.show.iter().map(|name| find(name, names)).collect();
    } else if usual.is_empty() {
        return Err(Problem::new("there is no column of numbers to show"));
    } else if usual.len() > most {
        let which = if most == 1 { format!("`{}`", names[usual[0]]) } else { format!("the first {most}") };
        let message = format!("of {} quantities, the picture shows only {which}", usual.len());
        warnings.push(Problem::new(message).help("`blastema plot --show NAME` chooses others"));
        usual.truncate(most);
    }
    Ok(usual)
}

fn find(name: &str, names: &[&str]) -> Result<usize, Problem> {
    names.iter().position(|known| *known == name).ok_or_else(|| {
        let more = if names.len() > MOST_CHARTS { ", …" } else { "" };
        let known = format!("it has {}{more}", names[..names.len().min(MOST_CHARTS)].join(", "));
        let problem = Problem::new(format!("the result has no `{name}`")).suggest(name, names);
        if problem.help.is_some() { problem } else { problem.help(known) }
    })
}
