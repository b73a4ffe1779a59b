//! Experiments: what to do with a model.
//!
//! An [`Experiment`] is read from a file or built from options. Applying it to a model gives a [`Study`], whose
//! model has the populations, tissue, stimuli and new values written into its classes. So the compiler knows nothing
//! of experiments. Numbers that a user may vary become constants, never literals in the stepping equations.

mod adaptive;
mod amount;
mod array;
mod attachments;
mod cells;
mod clamp;
mod data;
mod define;
mod description;
pub mod document;
mod draft;
mod ecg;
mod file;
mod formula;
mod graft;
mod initial;
mod lower;
mod measure;
mod medium;
mod network;
mod overlay;
mod pacing;
mod population;
mod record;
mod region;
mod replicate;
mod sampling;
mod set;
mod stencil;
mod stimulus;
mod study;
mod timing;
mod tissue;
mod values;
mod written_units;

pub use adaptive::{AdaptiveTiming, FINEST_TOLERANCE};
pub use amount::Amount;
pub use array::ArrayFile;
pub use attachments::{Attachments, read_data};
pub use data::{RowValues, require_model_file};
pub use description::{
    Effect, Equation, Experiment, Field, Given, Interval, Layout, Options, Origin, Record, Site, Stimulus, Tissue,
    method_named, precision_named,
};
pub use ecg::Electrode;
pub use formula::Formula;
pub use initial::STATE_FORMAT;
pub use measure::{Kind, Measure, Measured};
pub use network::Network;
pub use overlay::Overlay;
pub use population::{Entry, Label, Numbers, Population};
pub use record::{Column, Content, Recorded, Recording};
pub use region::{Region, RegionModel};
pub use sampling::Law;
pub use study::{Purpose, Study};
pub use timing::Timing;
pub use values::Values;
