//! Averages, their errors and the diagnostics of mixing, from the tallies that a device kept.

use blastema_device::hash::Digest;
use blastema_diagnostics::Problem;
use serde::{Deserialize, Serialize};

use crate::cell::Vector;
use crate::layout::{COUNTERS, Counter, HISTOGRAM_BINS, HISTOGRAM_LENGTH};
use crate::reweight::{HeatCapacity, Histogram, heat_capacity};
use crate::setup::Setup;

/// With fewer attempts, it is no surprise if none was accepted.
const TELLING_ATTEMPTS: i64 = 10;

/// The final state's part in the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tallies {
    pub digest: Digest,
    pub minimum: Option<Minimum>,
    pub(crate) initial: Vec<f64>,
    pub(crate) counters: Vec<i64>,
    pub(crate) moments: Vec<f64>,
    pub(crate) histograms: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Minimum {
    /// Without the tail.
    pub energy: f64,
    pub positions: Vec<Vector>,
}

/// A number that cannot be estimated from the samples is NaN.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub units: &'static str,
    pub atoms: usize,
    pub ladders: u64,
    /// At each temperature, over all ladders.
    pub samples: u64,
    pub initial: Initial,
    pub temperatures: Vec<Rung>,
    /// Of each neighbouring pair.
    pub acceptance: Vec<f64>,
    /// From the lowest temperature to the highest and back, by all walkers.
    pub round_trips: i64,
    pub heat_capacity: Option<HeatCapacity>,
    pub lowest_minimum: Option<f64>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
}

/// Totals for the first replica's starting configuration, without the wall.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Initial {
    pub energy: f64,
    pub virial: f64,
    pub tail: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rung {
    pub temperature: f64,
    /// Potential energy, with the tail.
    pub energy_per_atom: f64,
    /// One standard error of that, from blocks.
    pub error: f64,
    pub kinetic_temperature: f64,
    pub pressure: Option<f64>,
    /// In units of Boltzmann's constant, from this temperature's own samples.
    pub heat_capacity: f64,
}

/// `other` may be empty.
pub(crate) fn add_histograms(mut sum: Vec<i64>, other: Vec<i64>) -> Vec<i64> {
    for (index, (own, theirs)) in (0..).zip(sum.iter_mut().zip(other)) {
        *own = match index % HISTOGRAM_LENGTH {
            ..HISTOGRAM_BINS => *own + theirs,
            HISTOGRAM_BINS => theirs.min(*own),
            _ => theirs.max(*own),
        };
    }
    sum
}

impl Tallies {
    /// With the next rank's added.
    pub(crate) fn then(mut self, other: Self) -> Self {
        self.digest += other.digest;
        self.counters.extend(other.counters);
        self.moments.extend(other.moments);
        self.histograms = add_histograms(self.histograms, other.histograms);
        let minima = self.minimum.take().into_iter().chain(other.minimum);
        self.minimum = minima.min_by(|a, b| a.energy.total_cmp(&b.energy));
        self
    }

    /// The tallies must be those at the end of the run.
    pub fn report(&self, setup: &Setup) -> Report {
        let (temperatures, tail) = (&setup.exchange.temperatures, setup.tail());
        let histogram = |(ring, &temperature)| Histogram::new(setup, ring, temperature);
        let histograms: Vec<_> =
            self.histograms.chunks(HISTOGRAM_LENGTH as usize).zip(temperatures).map(histogram).collect();
        let count = |counter: Counter, rung: usize| -> i64 {
            let replicas = self.counters.chunks(COUNTERS as usize).skip(rung).step_by(setup.rungs());
            replicas.map(|counters| counters[counter as usize]).sum()
        };
        let (mut acceptance, mut warnings) = (Vec::new(), Vec::new());
        for (rung, pair) in temperatures.windows(2).enumerate() {
            let (attempted, accepted) = (count(Counter::Attempted, rung), count(Counter::Accepted, rung));
            acceptance.push(accepted as f64 / attempted as f64);
            if accepted == 0 && attempted >= TELLING_ATTEMPTS {
                let message =
                    format!("temperatures {} and {} never exchanged in {attempted} attempts", pair[0], pair[1]);
                warnings.push(Problem::new(message).help("put more temperatures between them"));
            }
        }
        if setup.samples() > 0 && setup.dynamics.damping_time.is_some() && histograms.iter().any(Option::is_none) {
            let message = "the energy ranges too widely for a heat capacity";
            warnings.push(Problem::new(message).help("it may still be drifting; try a longer `equilibration`"));
        }
        let rungs = (0..setup.rungs()).map(|rung| self.rung(setup, rung, tail, histograms[rung].as_ref()));
        Report {
            units: setup.units.name(),
            atoms: setup.atoms(),
            ladders: setup.exchange.ladders,
            samples: setup.samples() * setup.exchange.ladders,
            initial: Initial { energy: self.initial[0], virial: self.initial[1], tail: tail[0] },
            temperatures: rungs.collect(),
            acceptance,
            round_trips: (0..setup.rungs()).map(|walker| count(Counter::RoundTrips, walker)).sum(),
            heat_capacity: histograms
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .and_then(|all| heat_capacity(setup, &all)),
            lowest_minimum: self.minimum.as_ref().map(|minimum| minimum.energy),
            warnings,
        }
    }

    fn rung(&self, setup: &Setup, rung: usize, tail: [f64; 2], histogram: Option<&Histogram>) -> Rung {
        let (temperature, atoms) = (setup.exchange.temperatures[rung], setup.atoms() as f64);
        let length = self.moments.len() / (setup.exchange.ladders as usize * setup.rungs());
        let ladders = || self.moments.chunks(length).skip(rung).step_by(setup.rungs());
        let samples = (setup.samples() * setup.exchange.ladders) as f64;
        let [kinetic, virial] = [0, 1].map(|which| ladders().map(|moments| moments[which]).sum::<f64>() / samples);

        // Blocks differ in size by one sample at most.
        let start = |block: u64| (block * setup.samples()).div_ceil(length as u64 - 2);
        let sizes = || (0..).map(|block| (start(block + 1) - start(block)) as f64);
        let blocks: Vec<(f64, f64)> = ladders().flat_map(|moments| moments[2..].iter().copied().zip(sizes())).collect();
        let energy = blocks.iter().map(|(sum, _)| sum).sum::<f64>() / samples;
        let scatter: f64 = blocks.iter().map(|(sum, size)| size * (sum / size - energy).powi(2)).sum();
        let ideal = atoms / setup.beta(temperature);
        Rung {
            temperature,
            energy_per_atom: (energy + tail[0]) / atoms,
            error: (scatter / (blocks.len() as f64 - 1.0) / samples).sqrt() / atoms,
            kinetic_temperature: 2.0 * kinetic / (3.0 * atoms - 3.0) / setup.units.boltzmann(),
            pressure: setup.system.cell.map(|cell| (ideal + (virial + tail[1]) / 3.0) / cell.volume()),
            heat_capacity: histogram.map_or(f64::NAN, |histogram| histogram.heat_capacity(setup)),
        }
    }
}
