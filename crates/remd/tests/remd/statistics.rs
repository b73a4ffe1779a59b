//! Averages against published and exact values.

use super::*;

#[test]
fn the_liquid_has_the_energy_and_the_pressure_that_nist_gives() {
    let setup = Setup::load("../../examples/remd/liquid.toml".as_ref()).unwrap();
    let rung = run_on(&setup, &mut cpu(), u64::MAX).tallies.report(&setup).temperatures[0];
    assert!(rung.error < 0.004);
    assert_near(rung.energy_per_atom, -5.5121, 0.008);
    assert_near(rung.pressure.unwrap(), 0.0068, 0.05);
    assert_near(rung.kinetic_temperature, 0.85, 0.008);
}

#[test]
fn thirteen_atoms_melt_where_monte_carlo_says() {
    let setup = Setup::load("../../examples/remd/lj13.toml".as_ref()).unwrap();
    let report = run_on(&setup, &mut cpu(), u64::MAX).tallies.report(&setup);
    let capacity = report.heat_capacity.unwrap();
    assert_near(capacity.peak_temperature, 0.2835, 0.006);
    assert_near(capacity.peak, 117.0, 5.0);
    assert!(report.round_trips > 100 && report.warnings.is_empty());
}

/// Four atoms joined by springs have nine modes, whose configurations BAOAB samples exactly at any stable step.
#[test]
fn a_harmonic_cluster_has_its_exact_averages() {
    let (setup, outcome) = File {
        system: "lattice = 'random', atoms = 4, density = 1, periodic = false",
        potential: "kind = 'expression', energy = 'r^2 / 8', sigma = 10, truncation = 'none'",
        dynamics: "step = 0.1, equilibration = 500, steps = 40000, damping_time = 0.5",
        exchange: "temperatures = { from = 1, to = 8, count = 4 }, every = 20, ladders = 10",
        ..ARGON
    }
    .run();
    let report = outcome.tallies.report(&setup);
    for (rung, temperature) in report.temperatures.iter().zip([1.0, 2.0, 4.0, 8.0]) {
        assert_near(rung.temperature, temperature, 1e-12);
        assert_near(rung.energy_per_atom, 4.5 * temperature / 4.0, 4.0 * rung.error);
        // Nearly independent samples of a gamma distribution.
        assert_near(rung.error / (4.5_f64.sqrt() * temperature / 4.0 / 20_000_f64.sqrt()), 1.4, 0.7);
        assert_near(rung.kinetic_temperature / temperature, 1.0, 0.015);
    }
    report.heat_capacity.unwrap().values.into_iter().for_each(|value| assert_near(value, 6.0 + 4.5, 0.2));
    // Twice the regularised incomplete beta function I(1/3; 4.5, 4.5).
    report.acceptance.into_iter().for_each(|rate| assert_near(rate, 0.3165, 0.02));
}

#[test]
fn a_pair_that_never_exchanges_is_named() {
    let exchange = "temperatures = [1, 1.01, 30], every = 20";
    let (setup, outcome) =
        File { dynamics: "step = 0.001, equilibration = 2000, steps = 1000", exchange, ..ARGON }.run();
    let report = outcome.tallies.report(&setup);
    assert_eq!(report.warnings[0].message, "temperatures 1.01 and 30 never exchanged in 25 attempts");
    assert_eq!((report.warnings.len(), report.round_trips), (1, 0));
}

#[test]
fn equal_temperatures_always_swap_unless_exchanges_are_off() {
    let file =
        File { dynamics: "step = 0.003, steps = 130", exchange: "temperatures = [1, 1, 1], every = 10", ..ARGON };
    let (setup, outcome) = file.run();
    assert_eq!(outcome.column(Observable::Walker)[3..12], [0.0, 1.0, 2.0, 1.0, 0.0, 2.0, 1.0, 2.0, 0.0]);
    assert_ne!(outcome.samples[3][0], outcome.samples[4][0]);
    let report = outcome.tallies.report(&setup);
    // A trip takes six samples, and the walkers first reach the bottom at samples 1, 2 and 4.
    assert_eq!((report.acceptance, report.round_trips), (vec![1.0, 1.0], 4));
    let (_, fixed) = File { exchange: "temperatures = [1, 1, 1], every = 10, scheme = 'none'", ..file }.run();
    assert_eq!(fixed.column(Observable::Walker), [0.0, 1.0, 2.0].repeat(14));
}
