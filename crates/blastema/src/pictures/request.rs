//! What to draw: the options of `blastema plot`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use blastema_diagnostics::Problem;
use clap::{Args, ValueEnum, value_parser};

/// A picture of a result. Numbers are in the result's own units.
#[derive(Args, Clone, Debug, Default)]
pub struct Plot {
    /// Traces, fields or measures, in any format that `run` writes
    pub result: PathBuf,
    /// A .png or .svg file, or .gif for a wave [default: beside the result]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The kind of picture [default: one that suits the result]
    #[arg(long)]
    pub kind: Option<Kind>,
    /// A variable or measure to show; repeat for more
    #[arg(long, value_name = "NAME")]
    pub show: Vec<String>,
    /// What goes on the x axis, such as a dose
    #[arg(long, value_name = "NAME")]
    pub against: Option<String>,
    /// Gives each value of this column its own colour
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// Keeps only the rows of a table with this value; repeat for more
    #[arg(long = "where", value_name = "NAME=VALUE", value_parser = condition)]
    pub conditions: Vec<(String, String)>,
    /// Keeps only these cells, such as 0,5,10-19
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = cells)]
    pub cells: Vec<RangeInclusive<u64>>,
    /// Leaves out earlier times
    #[arg(long, value_name = "T", allow_hyphen_values = true, value_parser = finite)]
    pub from: Option<f64>,
    /// Leaves out later times
    #[arg(long, value_name = "T", allow_hyphen_values = true, value_parser = finite)]
    pub to: Option<f64>,
    /// The times of maps or histograms; the nearest rows are shown
    #[arg(long, value_name = "T,…", value_delimiter = ',', allow_hyphen_values = true, value_parser = finite)]
    pub at: Vec<f64>,
    /// What a spike or a wave crosses upwards [default: -20 mV, or the middle of the values' range]
    #[arg(long, value_name = "V", allow_hyphen_values = true, value_parser = finite)]
    pub threshold: Option<f64>,
    /// Draws a map's lines of equal value this far apart
    #[arg(long, value_name = "STEP", value_parser = positive)]
    pub contours: Option<f64>,
    /// The plane of a 3D tissue, in mm, such as z=1.5 [default: the middle of its thinnest axis]
    #[arg(long, value_name = "AXIS=MM", value_parser = slice)]
    pub slice: Option<(usize, f64)>,
    /// The tissue's cells along each axis, for a result that does not say
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',', value_parser = value_parser!(u64).range(1..))]
    pub shape: Vec<u64>,
    /// The distance between its cells
    #[arg(long, value_name = "MM", value_parser = positive)]
    pub spacing: Option<f64>,
    /// The range of the y axis, or of a map's colours
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true, value_parser = range)]
    pub range: Option<[f64; 2]>,
    /// Makes an axis logarithmic
    #[arg(long, value_name = "AXIS", value_delimiter = ',')]
    pub log: Vec<Log>,
    /// Stands above the picture
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Replaces the name on the x axis; the unit stays
    #[arg(long, value_name = "TEXT")]
    pub x_label: Option<String>,
    /// The same for the y axis
    #[arg(long, value_name = "TEXT")]
    pub y_label: Option<String>,
    /// The same for a map's colours
    #[arg(long, value_name = "TEXT")]
    pub colour_label: Option<String>,
    /// Width and height in 96ths of an inch, such as 640x400
    #[arg(long, value_name = "WxH", value_parser = size)]
    pub size: Option<[u32; 2]>,
    /// Pixels to the inch [default: 192 for PNG, 96 for GIF]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(24..=2400))]
    pub dpi: Option<u32>,
}

/// What a picture shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Each cell against time
    Lines,
    /// The median and the spread of all cells against time
    Bands,
    /// Each cell against time, one above the other
    Stack,
    /// A stroke for each spike of each cell
    Raster,
    /// Values in a tissue as colours
    Map,
    /// When a wave arrives, with isochrones
    Activation,
    /// An animation of a tissue
    Wave,
    /// How values are spread over the cells
    Histogram,
    /// One column of a table against another
    Scatter,
}

/// An axis that can be logarithmic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Log {
    X,
    Y,
}

impl Kind {
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Plot {
    /// An option that would change nothing is a misunderstanding.
    pub(super) fn check_suits(&self, kind: Kind, is_table: bool) -> Result<(), Problem> {
        use Kind::{Activation, Histogram, Lines, Map, Raster, Scatter, Stack, Wave};
        let is_map = matches!(kind, Map | Activation | Wave);
        let options = [
            ("--against", self.against.is_some(), matches!(kind, Lines | Scatter)),
            ("--by", self.by.is_some(), is_table && !is_map),
            ("--where", !self.conditions.is_empty(), is_table),
            ("--from", self.from.is_some(), !is_table),
            ("--to", self.to.is_some(), !is_table),
            ("--at", !self.at.is_empty(), !is_table && matches!(kind, Map | Histogram)),
            ("--threshold", self.threshold.is_some(), !is_table && matches!(kind, Raster | Activation)),
            ("--contours", self.contours.is_some(), is_map),
            ("--colour-label", self.colour_label.is_some(), is_map),
            ("--slice", self.slice.is_some(), is_map),
            ("--shape", !self.shape.is_empty(), is_map),
            ("--spacing", self.spacing.is_some(), is_map),
            ("--log x", self.log.contains(&Log::X), !is_map),
            ("--log y", self.log.contains(&Log::Y), !is_map && !matches!(kind, Stack | Raster)),
        ];
        let Some((option, ..)) = options.into_iter().find(|(_, given, suits)| *given && !suits) else { return Ok(()) };
        let source = if is_table { "a table" } else { "traces" };
        Err(Problem::new(format!("{option} does not apply to a `{}` picture of {source}", kind.name()))
            .help("leave it out, or choose another --kind"))
    }

    pub(super) fn keeps_cell(&self, cell: u64) -> bool {
        self.cells.is_empty() || self.cells.iter().any(|range| range.contains(&cell))
    }
}

type Parsed<T> = Result<T, &'static str>;

fn finite(text: &str) -> Parsed<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a number without a unit")
}

fn positive(text: &str) -> Parsed<f64> {
    Some(finite(text)?).filter(|number| *number > 0.0).ok_or("expected a positive number")
}

fn condition(text: &str) -> Parsed<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or("write it as NAME=VALUE")
}

fn cells(text: &str) -> Parsed<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("expected an index, or a range such as 10-19")
}

fn slice(text: &str) -> Parsed<(usize, f64)> {
    let (axis, place) = text.split_once('=').ok_or("write it as in z=1.5")?;
    Ok((["x", "y", "z"].iter().position(|name| *name == axis.trim()).ok_or("the axis is x, y or z")?, finite(place)?))
}

fn range(text: &str) -> Parsed<[f64; 2]> {
    let (low, high) = text.split_once(',').ok_or("write it as LOW,HIGH")?;
    Some([finite(low)?, finite(high)?]).filter(|[low, high]| low < high).ok_or("the lower end comes first")
}

fn size(text: &str) -> Parsed<[u32; 2]> {
    let side = |text: &str| text.trim().parse().ok().filter(|side| (160..=10_000).contains(side));
    let sides = text.split_once('x').and_then(|(width, height)| Some([side(width)?, side(height)?]));
    sides.ok_or("write it as in 640x400, with sides from 160 to 10000")
}
