//! The spread of each recorded variable over all cells at the end of a run.

use std::collections::{BTreeMap, BTreeSet};

use blastema_engine::{RunError, Simulation, Statistics};
use blastema_experiment::{Recorded, Study};
use blastema_model::{ClassId, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Spread;

/// What the plan must be able to read out.
pub(crate) fn variables(study: &Study) -> Vec<(ClassId, VariableId)> {
    let probes = study.recorded.iter().flat_map(|recorded| &recorded.probes);
    probes
        .map(|probe| (probe.class, probe.variable))
        .chain(crate::cell_tables::variables(study))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

pub(crate) fn measure(
    study: &Study,
    simulation: &mut Simulation,
    failed_cells: &FxHashSet<u64>,
) -> Result<Vec<(String, Spread)>, RunError> {
    let mut names = FxHashSet::default();
    let recorded: Vec<&Recorded> = study.recorded.iter().filter(|recorded| names.insert(&recorded.name)).collect();
    let mut tallies = vec![Tally::EMPTY; recorded.len()];

    // Many modules may share a class, so each of its variables is read once, for all names that have instances in it.
    let mut owners = BTreeMap::<(ClassId, VariableId), FxHashMap<u64, Vec<usize>>>::new();
    // An exact sum and a launch for each of a single cell's variables would take longer than a short run.
    let mut lone = BTreeMap::<ClassId, (Vec<usize>, Vec<VariableId>)>::new();
    for (index, Recorded { probes, .. }) in recorded.iter().enumerate() {
        let (class, variable) = (probes[0].class, probes[0].variable);
        if probes.len() == 1 && study.model.class(class).instances == 1 && simulation.ranks().is_alone() {
            lone.entry(class).or_default().extend([(index, variable)]);
            continue;
        }
        let fills_class = probes.len() as u64 == study.instances_per_cell(class)
            && probes.iter().all(|probe| (probe.class, probe.variable) == (class, variable));
        if fills_class && failed_cells.is_empty() {
            let Statistics { min, mean, max } = simulation.statistics(class, variable)?;
            tallies[index] = Tally { min, max, sum: mean, count: 1.0 };
            continue;
        }
        for probe in probes {
            owners.entry((probe.class, probe.variable)).or_default().entry(probe.instance).or_default().push(index);
        }
    }
    for (class, (indices, variables)) in lone {
        let values = simulation.only_values(class, &variables)?;
        // An exact sum of -0 is 0.
        let tally = |value: f64| Tally { min: value, max: value, sum: value + 0.0, count: 1.0 };
        indices.into_iter().zip(values).for_each(|(index, value)| tallies[index] = tally(value));
    }
    for ((class, variable), owners) in owners {
        let per_cell = study.instances_per_cell(class);
        let is_patchy = study.model.class(class).variable(variable).only_in.is_some();
        let counts = |id: u64, value: f64| !(failed_cells.contains(&(id / per_cell)) || is_patchy && value.is_nan());
        simulation.values(class, variable, |first, values| {
            for (instance, value) in (first..).zip(values).filter(|&(id, value)| counts(id, *value)) {
                owners.get(&(instance % per_cell)).into_iter().flatten().for_each(|index| tallies[*index].add(*value));
            }
        })?;
    }
    Ok(recorded.iter().zip(tallies).map(|(recorded, tally)| (recorded.name.clone(), tally.spread())).collect())
}

/// Values arrive in the order of their ids, so the sum is the same on every device.
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    min: f64,
    max: f64,
    sum: f64,
    count: f64,
}

impl Tally {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, sum: 0.0, count: 0.0 };

    pub fn add(&mut self, value: f64) {
        self.min = std::cmp::min_by(self.min, value, f64::total_cmp);
        self.max = std::cmp::max_by(self.max, value, f64::total_cmp);
        (self.sum, self.count) = (self.sum + value, self.count + 1.0);
    }

    pub fn spread(self) -> Spread {
        match self.sum / self.count {
            mean if mean.is_nan() => Spread { min: mean, mean, max: mean },
            mean => Spread { min: self.min, mean: mean.max(self.min).min(self.max), max: self.max },
        }
    }
}
