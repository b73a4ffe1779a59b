//! An experiment as its author stated it, before any name or unit has met the model.

use std::path::PathBuf;

use blastema_diagnostics::{Location, Problem};
use blastema_model::{Method, Precision};

use crate::{Amount, ArrayFile, Electrode, Formula, Measure, Network, Population, Region, RowValues, Values};

/// The key or option that gave a value.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Absent outside any file.
    pub location: Option<Location>,
    /// What messages call it.
    pub label: String,
}

impl Origin {
    /// Places `problem` here, unless it lies in a table that this refers to.
    pub fn blame(&self, problem: Problem) -> Problem {
        let location = problem.location.or_else(|| self.location.clone());
        Problem { message: format!("{}: {}", self.label, problem.message), location, ..problem }
    }

    /// A problem that lies here.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        self.blame(Problem::new(message))
    }
}

/// A value and where it came from.
#[derive(Clone, Debug)]
pub struct Given<T> {
    /// The value itself.
    pub value: T,
    /// For messages about it.
    pub origin: Origin,
}

impl<T> Given<T> {
    /// Another value from the same place.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Given<U> {
        Given { value: change(self.value), origin: self.origin }
    }

    /// A value from outside any file. Messages call it by `label`, such as `--step`.
    pub fn option(label: impl Into<String>, value: T) -> Self {
        Self { value, origin: Origin { location: None, label: label.into() } }
    }
}

/// The default is the experiment of a bare model: one copy, as it is.
#[derive(Clone, Debug, Default)]
pub struct Experiment {
    pub model: Option<Given<PathBuf>>,
    /// A saved state.
    pub initial: Option<Given<PathBuf>>,
    pub layout: Layout,
    pub network: Option<Network>,
    pub regions: Vec<Region>,
    pub electrodes: Vec<Electrode>,
    /// By name.
    pub fields: Vec<(String, Given<ArrayFile>)>,
    /// Each is as long as the population is large.
    pub rows: Vec<RowValues>,
    pub define: Vec<Equation>,
    /// Variables to be 0. Without a name, the model's own stimulus.
    pub stimuli_off: Vec<Given<Option<String>>>,
    pub stimuli: Vec<Stimulus>,
    pub measures: Vec<Measure>,
    pub options: Options,
}

/// The part of an experiment that a caller can override.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The end time.
    pub length: Option<Given<Amount>>,
    /// Of a fixed-step method.
    pub step: Option<Given<Amount>>,
    /// By default the model's own, else Rush-Larsen for coupled cells and the adaptive method for others.
    pub method: Option<Given<Method>>,
    /// Of the adaptive method.
    pub relative_tolerance: Option<Given<Amount>>,
    /// Of the adaptive method.
    pub absolute_tolerance: Option<Given<Amount>>,
    /// Whether to interpolate costly functions.
    pub tables: Option<Given<bool>>,
    /// Of the rates.
    pub precision: Option<Given<Precision>>,
    /// For random functions and draws.
    pub seed: Option<u64>,
    /// Expressions for constants and initial states.
    pub set: Vec<Equation>,
    /// Numbers for constants and initial states. They win over `set`.
    pub values: Vec<Values>,
    /// Whether to let the `values` be [changed](crate::Study::change_values) later, where that can be done.
    pub open_values: bool,
    /// The main output.
    pub record: Record,
    /// Further outputs, each with its file.
    pub more_records: Vec<Record>,
    /// Whether to read every cell's measures at the end.
    pub keep_measures: bool,
    /// Whether to read every cell's states at the end.
    pub keep_state: bool,
}

impl Options {
    /// These options, with `self` filling in what they leave open.
    #[must_use]
    pub fn overridden_by(self, other: Self) -> Self {
        let (own, record) = (self.record, other.record);
        Self {
            length: other.length.or(self.length),
            step: other.step.or(self.step),
            method: other.method.or(self.method),
            relative_tolerance: other.relative_tolerance.or(self.relative_tolerance),
            absolute_tolerance: other.absolute_tolerance.or(self.absolute_tolerance),
            tables: other.tables.or(self.tables),
            precision: other.precision.or(self.precision),
            seed: other.seed.or(self.seed),
            set: self.set.into_iter().chain(other.set).collect(),
            values: self.values.into_iter().chain(other.values).collect(),
            open_values: self.open_values || other.open_values,
            keep_measures: self.keep_measures || other.keep_measures,
            keep_state: self.keep_state || other.keep_state,
            record: Record {
                variables: if record.variables.is_empty() { own.variables } else { record.variables },
                interval: record.interval.or(own.interval),
                from: record.from.or(own.from),
                sites: record.sites.or(own.sites),
                file: record.file.or(own.file),
                as_fields: record.as_fields || own.as_fields,
                is_preview: record.is_preview || own.is_preview,
            },
            more_records: self.more_records.into_iter().chain(other.more_records).collect(),
        }
    }
}

/// `name = formula`, in `[set]` or `[define]`.
#[derive(Clone, Debug)]
pub struct Equation {
    /// The variable.
    pub name: String,
    /// Its value.
    pub formula: Given<Formula>,
}

#[derive(Clone, Debug, Default)]
pub enum Layout {
    #[default]
    Single,
    Population(Box<Population>),
    Tissue(Box<Tissue>),
}

/// A field is `None` only in a file that has been reported as wrong.
#[derive(Clone, Debug)]
pub struct Tissue {
    /// One to three sizes.
    pub shape: Option<Given<Vec<u64>>>,
    pub spacing: Option<Given<Amount>>,
    pub voltage: Option<Given<String>>,
    /// One, or one for each size; with fibres, along and across them.
    pub diffusivity: Option<Given<Vec<Field>>>,
    pub mask: Option<Given<Field>>,
    /// A direction's components, or one array of them all.
    pub fibres: Option<Given<Vec<Field>>>,
}

/// A number for each cell.
#[derive(Clone, Debug)]
pub enum Field {
    Formula(Formula),
    Array(ArrayFile),
}

#[derive(Clone, Debug)]
pub struct Stimulus {
    pub start: Given<Formula>,
    pub duration: Given<Formula>,
    pub period: Option<Given<Formula>>,
    pub count: Option<u64>,
    pub region: Option<Given<Formula>>,
    /// The tissue's voltage if absent.
    pub variable: Option<Given<String>>,
    pub effect: Effect,
    pub strength: Given<Formula>,
}

/// What a stimulus does with its strength while it acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It stands in for the variable's own value.
    Value,
    /// It is added to the variable's derivative.
    Rate,
}

/// What an output holds.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The states if empty.
    pub variables: Vec<Given<String>>,
    /// Every step if absent.
    pub interval: Option<Interval>,
    /// The time of the first row; 0 if absent.
    pub from: Option<Given<Amount>>,
    /// Every cell if absent.
    pub sites: Option<Vec<Given<Site>>>,
    /// A record with a file is made whatever the study's purpose.
    pub file: Option<Given<PathBuf>>,
    /// Whether the caller can take [whole fields](crate::Content::Fields) in the place of columns.
    pub as_fields: bool,
    /// Whether it is wanted only for its [preview](crate::Recording::preview).
    pub is_preview: bool,
}

/// From one row to the next.
#[derive(Clone, Debug)]
pub enum Interval {
    /// With fixed steps, a whole number of them.
    Time(Given<Amount>),
    /// So many fixed steps.
    Steps(std::num::NonZeroU64),
}

/// A cell to record.
#[derive(Clone, Debug)]
pub enum Site {
    /// By its index.
    Cell(u64),
    /// By a position in a tissue; a bare number is in millimetres.
    Point(Vec<Amount>),
}

/// The precision with this spelling.
pub fn precision_named(name: &str) -> Result<Precision, Problem> {
    let known = Precision::ALL.into_iter().find(|precision| precision.name().eq_ignore_ascii_case(name.trim()));
    known.ok_or_else(|| Problem::new(format!("there is no precision `{name}`")).help("choose f64 or f32"))
}

/// The method with this spelling.
pub fn method_named(name: &str) -> Result<Method, Problem> {
    Method::ALL.into_iter().find(|method| method.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        Problem::new(format!("there is no method `{name}`"))
            .help(crate::timing::AVAILABLE_METHODS)
            .suggest(name, Method::ALL.map(Method::name))
    })
}
