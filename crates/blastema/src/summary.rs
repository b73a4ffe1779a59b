//! What a run reports about itself.

use blastema_engine::Interval;
use blastema_virtual::Counts;
use serde::{Deserialize, Serialize, Serializer};

use crate::Exchanged;

/// The content of `--summary`. A number that is not finite is written as `null`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The version of this layout.
    pub format: u32,
    /// Begins with `interpreter`, `cpu` or `gpu`.
    pub device: String,
    /// How many shared the run.
    pub ranks: u32,
    /// As options spell it.
    pub method: &'static str,
    /// With the adaptive method, the mean.
    pub step: f64,
    /// With the adaptive method, those accepted in all cells.
    pub steps: u64,
    /// Wall time of loading, compiling and initialising.
    pub setup_s: f64,
    /// Wall time from the first step until the device has finished the last.
    pub stepping_s: f64,
    /// Of the whole final state; equal on every device.
    pub digest: String,
    /// What the workers met.
    pub faults: Faults,
    /// The step of the checkpoint that the run started from, else 0.
    pub resumed_from: u64,
    /// Copies of the model.
    pub cells: u64,
    /// Independent cells that stopped being finite. They are left out of `finals`.
    pub failed_cells: u64,
    /// Of all cells.
    pub states: u64,
    /// For each recorded variable, over all cells.
    #[serde(rename = "final", serialize_with = "as_map")]
    pub finals: Vec<(String, Spread)>,
    /// If there are several ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Exchanged>,
    /// By rank; empty unless the run was [traced](crate::Cluster::traced).
    #[serde(skip)]
    pub timelines: Vec<Vec<Interval>>,
    /// Empty unless the options ask to keep the measures or the state.
    #[serde(skip)]
    pub cell_values: crate::CellValues,
}

impl Summary {
    /// The layout that this release writes.
    pub const FORMAT: u32 = 1;
}

/// The counts of a fault-tolerant run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    /// Disagreements, and workers that were lost.
    pub detected: u64,
    /// Returns to a checkpoint.
    pub rollbacks: u64,
    /// Spares that took over.
    pub migrations: u64,
}

impl From<Counts> for Faults {
    fn from(Counts { detected, rollbacks, migrations, .. }: Counts) -> Self {
        Self { detected, rollbacks, migrations }
    }
}

/// A variable's values over the cells. All three are NaN if one value is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    /// The least.
    pub min: f64,
    /// The same on every device.
    pub mean: f64,
    /// The greatest.
    pub max: f64,
}

fn as_map<S: Serializer>(entries: &[(String, Spread)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, spread)| (name, spread)))
}
