//! Models as classes of equations, their instances and the links between them.
//!
//! Equations are stored once per [`Class`]. An instance is a row of that class's [columns](Class::columns) and
//! [links](Link), so compile time follows the classes and memory follows the instances. A template, a population
//! and a tissue are all classes. Nothing here knows of a file format or a device.

mod arithmetic;
mod class;
mod evaluate;
mod event;
mod expr;
mod gauge;
mod lookup;
mod names;
pub mod passes;
mod sampling;
mod signals;
mod units;

pub use arithmetic::{Arithmetic, Precision};
pub use class::{Assignment, Class, Feed, Grid, Link, Moment, Reduction, Role, Variable};
pub use event::{Event, EventAssignment};
pub use expr::{Expr, Function, Operator};
pub use gauge::{Gauge, MeasureKind};
pub use lookup::{NameIndex, Selection};
pub use names::{Member, NameGroup, Names, Placement, Quantity};
pub use signals::{Distribution, Series};
pub use units::{Scale, Unit, prefix_decade};

macro_rules! index_type {
    ($(#[$doc:meta] $name:ident),* $(,)?) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index_type! {
    /// A class of a model.
    ClassId,
    /// A variable of a class.
    VariableId,
    /// A link of a class.
    LinkId,
    /// A column of a class.
    ColumnId,
    /// A time series of a model.
    SeriesId,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub name: String,
    pub classes: Vec<Class>,
    pub names: Names,
    pub time_unit: Unit,
    pub clock: Clock,
    pub non_finite: NonFinite,
    pub settings: Settings,
    pub series: Vec<Series>,
}

impl Model {
    pub fn class(&self, id: ClassId) -> &Class {
        &self.classes[id.index()]
    }

    pub fn class_ids(&self) -> impl Iterator<Item = ClassId> + use<> {
        (0..self.classes.len() as u32).map(ClassId)
    }

    /// The number of states over all instances.
    pub fn state_count(&self) -> u64 {
        self.classes.iter().map(|class| class.instances * class.states().count() as u64).sum()
    }
}

/// One variable of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Probe {
    pub class: ClassId,
    pub variable: VariableId,
    pub instance: u64,
}

/// How time advances. The two differ by rounding, which decides the step at which `time >= 10` turns true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    /// round(length / step) steps, at times n·step.
    #[default]
    Counted,
    /// The step is added to the time while that is below the length, at least once.
    Accumulated,
}

/// What a NaN or an infinity means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NonFinite {
    /// A failure in a state; in any other variable, a value to output.
    #[default]
    FailsInStates,
    /// A failure in any variable that is stored or recorded.
    Fails,
    /// A value to output, in a state too, if the model's own equations give it. Only the solver's failure is one.
    Output,
}

/// The numerical settings that a model file carries, in the model's time unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub method: Option<Method>,
    pub step: Option<f64>,
    pub length: Option<f64>,
    pub seed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Euler,
    Rk4,
    RushLarsen,
    EulerMaruyama,
    Adaptive,
}

impl Method {
    pub const ALL: [Method; 5] = [Self::Euler, Self::Rk4, Self::RushLarsen, Self::EulerMaruyama, Self::Adaptive];

    /// The spelling in options and experiment files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Euler => "euler",
            Self::Rk4 => "rk4",
            Self::RushLarsen => "rush-larsen",
            Self::EulerMaruyama => "euler-maruyama",
            Self::Adaptive => "adaptive",
        }
    }
}
