//! Seeded draws for the members of a population. They are made on the host, the same on every machine.

use std::f64::consts::{SQRT_2, TAU};

use blastema_kernel::random::philox_on_host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Law {
    Uniform,
    LogUniform,
    Normal,
    LogNormal,
}

impl Law {
    pub(crate) const ALL: [(&str, Self); 4] = [
        ("uniform", Self::Uniform),
        ("loguniform", Self::LogUniform),
        ("normal", Self::Normal),
        ("lognormal", Self::LogNormal),
    ];

    /// What the parameters must satisfy, unless they do.
    pub(crate) fn objection(self, [a, b]: [f64; 2]) -> Option<&'static str> {
        match self {
            _ if !(a.is_finite() && b.is_finite()) => Some("the numbers must be finite"),
            Self::Uniform => (a > b).then_some("expected [low, high]"),
            Self::LogUniform => (a <= 0.0 || a > b).then_some("expected [low, high], both above 0"),
            Self::Normal | Self::LogNormal => (b < 0.0).then_some("a standard deviation cannot be negative"),
        }
    }

    /// The value that a share `p` of the draws lies below.
    pub(crate) fn quantile(self, [a, b]: [f64; 2], p: f64) -> f64 {
        match self {
            Self::Uniform => a + (b - a) * p,
            Self::LogUniform => a * libm::pow(b / a, p),
            Self::Normal => a + b * normal_quantile(p),
            Self::LogNormal => libm::exp(a + b * normal_quantile(p)),
        }
    }
}

/// Newton's method on the logarithm of the distribution function. That is concave, so from below it cannot overshoot.
fn normal_quantile(p: f64) -> f64 {
    if p > 0.5 {
        return -normal_quantile(1.0 - p);
    }
    (0..7).fold(-(-2.0 * libm::log(p)).sqrt(), |x, _| {
        let (below, density) = (libm::erfc(-x / SQRT_2) / 2.0, libm::exp(-x * x / 2.0) / TAU.sqrt());
        x - libm::log(below / p) * below / density
    })
}

/// Numbers in (0, 1) that depend on the seed and the name alone. In a Latin hypercube, one falls into each of `count`
/// equal intervals.
pub(crate) fn shares(seed: u64, name: &str, count: u32, latin: bool) -> Vec<f64> {
    let stream = name.bytes().fold([0; 4], |[a, b, ..], byte| philox_on_host([a, b, byte.into(), 1], 0));
    let words = |member: u32| philox_on_host([stream[0], stream[1], member, 0], seed);
    let share = |member| (f64::from(words(member)[0]) + 0.5) / 4_294_967_296.0;
    if !latin {
        return (0..count).map(share).collect();
    }
    let mut strata: Vec<u32> = (0..count).collect();
    strata.sort_by_cached_key(|&stratum| words(stratum).split_last_chunk::<2>().map(|(_, key)| *key));
    let below_one = 1.0 - f64::EPSILON;
    strata
        .into_iter()
        .map(|stratum| ((f64::from(stratum) + share(stratum)) / f64::from(count)).min(below_one))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_quantiles_are_those_of_the_tables() {
        for (p, x) in [(0.5, 0.0), (0.975, 1.959_963_984_540_054), (1e-10, -6.361_340_902_404_056)] {
            assert!((normal_quantile(p) - x).abs() < 1e-13, "{p}: {}", normal_quantile(p));
        }
    }

    #[test]
    fn a_hypercube_fills_each_interval_once_and_in_an_order_of_its_own() {
        let strata = |name| shares(7, name, 100, true).iter().map(|p| (p * 100.0) as u32).collect::<Vec<_>>();
        let mut sorted = strata("a");
        assert_ne!(sorted, strata("b"));
        sorted.sort_unstable();
        assert_eq!(sorted, (0..100).collect::<Vec<_>>());
    }
}
