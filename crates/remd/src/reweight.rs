//! The heat capacity between the simulated temperatures, by reweighting histograms of the energy.
//!
//! Bennett's acceptance ratio links each pair of neighbours. From there the multiple-histogram equations are solved
//! for the nearest few histograms to each gap, so the cost is linear in the length of the ladder.

use serde::Serialize;

use crate::layout::HISTOGRAM_BINS;
use crate::setup::Setup;

/// For a width of kT·√N, which is about the spread of a liquid's energy.
const BINS_PER_SPREAD: f64 = 32.0;
const POINTS_PER_GAP: usize = 16;
/// How many histograms to each side of a gap are mixed.
const WINDOW: usize = 3;
/// Neighbours whose histograms share fewer samples than this cannot be linked.
const LEAST_SHARED: f64 = 1.0;
/// The free energies have settled when no round moves them by more.
const SETTLED: f64 = 1e-7;
const MOST_ROUNDS: usize = 500;

/// In units of Boltzmann's constant, for the whole system, with the kinetic 3N/2.
#[derive(Clone, Debug, Serialize)]
pub struct HeatCapacity {
    pub peak_temperature: f64,
    pub peak: f64,
    pub temperatures: Vec<f64>,
    pub values: Vec<f64>,
}

pub(crate) struct Histogram {
    beta: f64,
    /// The energy in the middle of each bin that was hit, and its count.
    bins: Vec<(f64, f64)>,
}

impl Setup {
    pub(crate) fn bins_per_energy(&self, temperature: f64) -> f64 {
        BINS_PER_SPREAD * self.beta(temperature) / (self.atoms() as f64).sqrt()
    }
}

impl Histogram {
    /// `None` if there are no canonical samples, or if they went all round the ring.
    pub fn new(setup: &Setup, ring: &[i64], temperature: f64) -> Option<Self> {
        let (length, scale) = (HISTOGRAM_BINS as i64, setup.bins_per_energy(temperature));
        let (least, greatest) = (ring[length as usize], ring[length as usize + 1]);
        (setup.dynamics.damping_time.is_some() && least <= greatest && greatest - least < length).then(|| {
            let bins =
                (least..=greatest).map(|bin| ((bin as f64 + 0.5) / scale, ring[(bin & (length - 1)) as usize] as f64));
            Self { beta: setup.beta(temperature), bins: bins.filter(|(_, count)| *count > 0.0).collect() }
        })
    }

    pub fn heat_capacity(&self, setup: &Setup) -> f64 {
        fluctuation(setup, self.beta, &self.bins)
    }

    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.bins.iter().map(|&(energy, count)| count * term(energy)).sum()
    }

    /// How much the reduced free energy rises from this temperature to another with as many samples.
    fn link(&self, other: &Self) -> Option<f64> {
        let work = |energy: f64| (other.beta - self.beta) * energy;
        let shares = |rise: f64| {
            let fermi = |x: f64| 1.0 / (1.0 + x.exp());
            [self.sum(|energy| fermi(work(energy) - rise)), other.sum(|energy| fermi(rise - work(energy)))]
        };
        let works = || self.bins.iter().chain(&other.bins).map(|&(energy, _)| work(energy));
        let (mut low, mut high) = (works().fold(f64::MAX, f64::min), works().fold(f64::MIN, f64::max));
        for _ in 0..40 {
            let middle = (low + high) / 2.0;
            let [forward, backward] = shares(middle);
            *if forward < backward { &mut low } else { &mut high } = middle;
        }
        (shares(low)[0] >= LEAST_SHARED).then_some(low)
    }
}

/// The heat capacity from energies and their weights.
fn fluctuation(setup: &Setup, beta: f64, weighted: &[(f64, f64)]) -> f64 {
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    let mean = weighted.iter().map(|(energy, weight)| energy * weight).sum::<f64>() / total;
    let variance = weighted.iter().map(|(energy, weight)| (energy - mean).powi(2) * weight).sum::<f64>() / total;
    1.5 * setup.atoms() as f64 + beta * beta * variance
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::MIN, f64::max)
}

/// Energies and the logarithm of the density of states there, from histograms of equally many samples and a first
/// guess at their reduced free energies.
fn density_of_states(histograms: &[Histogram], guesses: &[f64]) -> Vec<(f64, f64)> {
    // For each bin, its Boltzmann factor at each temperature as a share of the greatest, and that one's logarithm.
    let weigh = |&(energy, count): &(f64, f64)| {
        let exponents = || histograms.iter().zip(guesses).map(|(histogram, free)| free - histogram.beta * energy);
        let top = largest(exponents());
        (energy, count, top, exponents().map(|exponent| (exponent - top).exp()).collect::<Vec<_>>())
    };
    let bins: Vec<_> = histograms.iter().flat_map(|histogram| &histogram.bins).map(weigh).collect();
    let mixture = |factors: &[f64], scales: &[f64]| factors.iter().zip(scales).map(|(a, b)| a * b).sum::<f64>();
    let (samples, mut scales) = (histograms[0].sum(|_| 1.0), vec![1.0; histograms.len()]);
    for _ in 0..MOST_ROUNDS {
        let mut partitions = vec![0.0; histograms.len()];
        for (_, count, _, factors) in &bins {
            let states = count / samples / mixture(factors, &scales);
            partitions.iter_mut().zip(factors).for_each(|(partition, factor)| *partition += states * factor);
        }
        let change = largest(partitions.iter().zip(&scales).map(|(partition, scale)| (partition * scale - 1.0).abs()));
        scales = partitions.into_iter().map(f64::recip).collect();
        if change < SETTLED {
            break;
        }
    }
    bins.iter().map(|(energy, count, top, factors)| (*energy, (count / mixture(factors, &scales)).ln() - top)).collect()
}

/// `None` if no two neighbours overlap. Gaps where they do not are left out.
pub(crate) fn heat_capacity(setup: &Setup, histograms: &[Histogram]) -> Option<HeatCapacity> {
    let links: Vec<Option<f64>> = histograms.windows(2).map(|pair| pair[0].link(&pair[1])).collect();
    let mut free_energies = vec![0.0];
    links.iter().for_each(|link| free_energies.push(free_energies[free_energies.len() - 1] + link.unwrap_or(0.0)));
    let (mut temperatures, mut values) = (Vec::new(), Vec::new());
    for gap in (0..links.len()).filter(|&gap| links[gap].is_some()) {
        let below = links[..gap].iter().rev().take(WINDOW - 1).take_while(|link| link.is_some()).count();
        let above = links[gap..].iter().take(WINDOW).take_while(|link| link.is_some()).count();
        let window = gap - below..=gap + above;
        let states = density_of_states(&histograms[window.clone()], &free_energies[window]);
        let (from, to) = (setup.exchange.temperatures[gap], setup.exchange.temperatures[gap + 1]);
        for point in 0..POINTS_PER_GAP + usize::from(above == 1) {
            let temperature = from + (to - from) * point as f64 / POINTS_PER_GAP as f64;
            let beta = setup.beta(temperature);
            let top = largest(states.iter().map(|(energy, log)| log - beta * energy));
            let weighted: Vec<_> =
                states.iter().map(|&(energy, log)| (energy, (log - beta * energy - top).exp())).collect();
            temperatures.push(temperature);
            values.push(fluctuation(setup, beta, &weighted));
        }
    }
    let top = (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b]))?;
    Some(HeatCapacity { peak_temperature: temperatures[top], peak: values[top], temperatures, values })
}
