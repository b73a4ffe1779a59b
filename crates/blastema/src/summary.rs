//! What a run reports about itself.

use blastema_engine::Interval;
use blastema_virtual::Counts;
use serde::{Deserialize, Serialize, Serializer};

use crate::Exchanged;

/// The content of `--summary`. A number that is not finite is written as `null`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub format: u32,
    /// Begins with `interpreter`, `cpu` or `gpu`.
    pub device: String,
    pub ranks: u32,
    pub method: &'static str,
    pub step: f64,
    pub steps: u64,
    /// Wall time of loading, compiling and initialising.
    pub setup_s: f64,
    /// Wall time from the first step until the device has finished the last.
    pub stepping_s: f64,
    /// Of the whole final state; equal on every device.
    pub digest: String,
    pub faults: Faults,
    pub resumed_from: u64,
    pub cells: u64,
    /// Independent cells that stopped being finite. They are left out of `finals`.
    pub failed_cells: u64,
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
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    pub detected: u64,
    pub rollbacks: u64,
    pub migrations: u64,
}

impl From<Counts> for Faults {
    fn from(Counts { detected, rollbacks, migrations, .. }: Counts) -> Self {
        Self { detected, rollbacks, migrations }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

fn as_map<S: Serializer>(entries: &[(String, Spread)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, spread)| (name, spread)))
}
