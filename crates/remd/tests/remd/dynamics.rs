//! Constant energy and minimisation.

use super::*;

/// The spread of the total energy, relative to that of the kinetic energy.
fn energy_spread(file: File, step: f64) -> f64 {
    let dynamics = format!("step = {step}, steps = {}, thermostat = 'none'", (4.0 / step).round());
    let (_, outcome) = File { dynamics: &dynamics, exchange: "temperatures = [1.5], every = 20", ..file }.run();
    let kinetic = outcome.column(Observable::Kinetic);
    let total: Vec<f64> = outcome.column(Observable::Sampled).iter().zip(&kinetic).map(|(u, k)| u + k).collect();
    let range = |x: &[f64]| x.iter().copied().fold(f64::MIN, f64::max) - x.iter().copied().fold(f64::MAX, f64::min);
    range(&total) / range(&kinetic)
}

#[test]
fn energy_is_conserved_to_second_order() {
    let smooth = File { potential: "kind = 'lennard-jones', cutoff = 1.75, truncation = 'force-shift'", ..ARGON };
    let unlike = "[[species]]\nname = 'A'\natoms = 15\nmass = 4\n[[species]]\nname = 'B'\natoms = 8\nsigma = 0.9";
    let uncut = "kind = 'lennard-jones', truncation = 'none'";
    for file in [
        smooth,
        File { potential: "kind = 'morse', alpha = 6, r0 = 1.1, cutoff = 1.75, truncation = 'force-shift'", ..ARGON },
        File { system: "lattice = 'fcc', atoms = 864, density = 0.8", ..smooth },
        File { system: "lattice = 'fcc', density = 0.9, sphere = 1.9", potential: uncut, rest: unlike, ..ARGON },
        File { system: "lattice = 'fcc', atoms = 260, density = 0.9, sphere = 4.3", ..smooth },
    ] {
        let [coarse, fine] = [0.002, 0.001].map(|step| energy_spread(file, step));
        assert!(fine < 1e-3 && fine < coarse / 2.5, "{}: {coarse} and {fine}", file.system);
    }
}

#[test]
fn the_minimiser_relaxes_a_random_start_into_the_icosahedron() {
    let (setup, outcome) = File {
        system: "lattice = 'random', atoms = 13, sphere = 1.7",
        potential: "kind = 'lennard-jones', truncation = 'none'",
        dynamics: "step = 0.005, steps = 0",
        exchange: "temperatures = [0.1], ladders = 200",
        rest: "minimise = { start = true }",
    }
    .run();
    let report = outcome.tallies.report(&setup);
    assert_near(report.lowest_minimum.unwrap(), -44.326_801, 1e-6);
    assert!(report.initial.energy > -30.0);
}

#[test]
fn quenches_leave_the_dynamics_alone() {
    for system in [ARGON.system, "lattice = 'fcc', atoms = 864, density = 0.9"] {
        let file = File { system, ..ARGON };
        let (_, quenched) = File { rest: "minimise = { every = 15 }", ..file }.run();
        assert_eq!(quenched.samples, file.run().1.samples);
        assert!(quenched.tallies.minimum.as_ref().unwrap().energy <= quenched.samples[0][0] + 1e-6);
    }
}

#[test]
fn tempering_finds_the_truncated_octahedron_of_38_atoms() {
    let setup = Setup::load("../../examples/remd/lj38.toml".as_ref()).unwrap();
    let minimum = run_on(&setup, &mut cpu(), u64::MAX).tallies.minimum.unwrap();
    assert_near(minimum.energy, -173.928_427, 1e-6);
    assert_eq!(minimum.positions.len(), 38);
}
