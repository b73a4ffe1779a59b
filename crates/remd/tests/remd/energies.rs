//! Energies and virials after some steps, against plain sums over all pairs and images.

use blastema_remd::Observable;

use super::*;

fn lennard_jones(r: f64) -> f64 {
    4.0 * (r.powi(-12) - r.powi(-6))
}

fn slope(energy: impl Fn(f64) -> f64, r: f64) -> f64 {
    (energy(r + 1e-6) - energy(r - 1e-6)) / 2e-6
}

/// `pair` gives the energy within the cut-off, from the distance and the species.
#[track_caller]
fn check(file: File, cutoff: impl Fn([usize; 2]) -> f64, pair: impl Fn(f64, [usize; 2]) -> f64) -> (Setup, Outcome) {
    let (setup, outcome) = File { rest: &format!("{FRAMES}{}", file.rest), ..file }.run();
    let (positions, kinds) = (&outcome.last_frame, &setup.system.kinds);
    let images: Vec<Vector> = setup.system.cell.map_or(vec![[0.0; 3]], |cell| {
        let image = |k: i32| [k % 5 - 2, k / 5 % 3 - 1, k / 15 - 1].map(f64::from);
        (0..45).map(image).map(|n| [0, 1, 2].map(|axis| (0..3).map(|k| n[k] * cell.edges[k][axis]).sum())).collect()
    });
    let (mut energy, mut virial) = (0.0, 0.0);
    for (i, a) in positions.iter().enumerate() {
        for (j, b) in positions[..i].iter().enumerate() {
            let square =
                |s: &Vector| (a[0] - b[0] + s[0]).powi(2) + (a[1] - b[1] + s[1]).powi(2) + (a[2] - b[2] + s[2]).powi(2);
            let (r, kinds) = (images.iter().map(square).fold(f64::MAX, f64::min).sqrt(), [kinds[i], kinds[j]]);
            if r < cutoff(kinds) {
                energy += pair(r, kinds);
                virial -= r * slope(|r| pair(r, kinds), r);
            }
        }
    }
    if let Some(wall) = setup.system.wall {
        let centre = [0, 1, 2].map(|axis| positions.iter().map(|at| at[axis]).sum::<f64>() / positions.len() as f64);
        let distance = |at: &Vector| (0..3).map(|axis| (at[axis] - centre[axis]).powi(2)).sum::<f64>().sqrt();
        energy += positions
            .iter()
            .map(|at| wall.stiffness / 2.0 * (distance(at) - wall.radius).max(0.0).powi(2))
            .sum::<f64>();
    }
    let last = outcome.samples.last().unwrap();
    assert_near(last[Observable::Energy as usize], energy, 1e-9 * setup.atoms() as f64);
    assert_near(last[Observable::Virial as usize], virial, 1e-6 * setup.atoms() as f64);
    (setup, outcome)
}

#[test]
fn every_truncation() {
    let (edge, edge_slope) = (lennard_jones(1.75), -24.0 * (2.0 * 1.75_f64.powi(-13) - 1.75_f64.powi(-7)));
    let potential = |truncation| format!("kind = 'lennard-jones', cutoff = 1.75, truncation = '{truncation}'");
    let (_, shifted) = check(ARGON, |_| 1.75, |r, _| lennard_jones(r) - edge);
    let tilted = |r: f64, _| lennard_jones(r) - edge - (r - 1.75) * edge_slope;
    check(File { potential: &potential("force-shift"), ..ARGON }, |_| 1.75, tilted);
    for truncation in ["cut", "tail"] {
        let (setup, cut) =
            check(File { potential: &potential(truncation), ..ARGON }, |_| 1.75, |r, _| lennard_jones(r));
        assert_eq!(cut.column(Observable::Sampled), shifted.column(Observable::Energy));
        let scale = if truncation == "tail" { std::f64::consts::PI * 32.0 * 0.7 } else { 0.0 };
        let (ninth, third) = (1.75_f64.powi(-9), 1.75_f64.powi(-3));
        assert_near(setup.tail()[0], scale * 8.0 / 3.0 * (ninth / 3.0 - third), 1e-10);
        assert_near(setup.tail()[1], scale * 16.0 * (2.0 * ninth / 3.0 - third), 1e-9);
    }
}

#[test]
fn every_kind_of_potential() {
    let cut = |kind: &str, energy: &dyn Fn(f64) -> f64| {
        check(
            File { potential: &format!("{kind}, cutoff = 1.7, truncation = 'cut'"), ..ARGON },
            |_| 1.7,
            |r, _| energy(r),
        );
    };
    check(File { potential: "kind = 'wca'", ..ARGON }, |_| 2_f64.powf(1.0 / 6.0), |r, _| lennard_jones(r) + 1.0);
    cut("kind = 'mie', exponents = [9, 6], epsilon = 2", &|r| 13.5 * (r.powi(-9) - r.powi(-6)));
    cut("kind = 'mie', exponents = [13, 6.5], sigma = 0.9", &|r| 4.0 * ((0.9 / r).powi(13) - (0.9 / r).powf(6.5)));
    cut("kind = 'morse', alpha = 5, r0 = 1.1", &|r| (1.0 - (5.5 - 5.0 * r).exp()).powi(2) - 1.0);
    let yukawa =
        "kind = 'expression', energy = 'a * exp(-r / b) / r + max(1.2 - r, 0)^2', parameters = { a = 30, b = 0.5 }";
    cut(yukawa, &|r| 30.0 * (-2.0 * r).exp() / r + (1.2 - r).max(0.0).powi(2));
}

#[test]
fn a_pair_table_overrides_the_mixing_rules() {
    let pairs = "kind = 'lennard-jones', cutoff = 2, truncation = 'cut', \
                 pair = [{ between = ['S1', 'S0'], epsilon = 1.5, sigma = 0.8, cutoff = 1.6 }]";
    let (epsilon, sigma) = (|kind: usize| 1.0 - 0.1 * kind as f64, |kind: usize| 1.0 - 0.05 * kind as f64);
    for (count, each) in [(2, 50), (5, 20), (2, 500)] {
        let table =
            |k| format!("[[species]]\nname = 'S{k}'\natoms = {each}\nepsilon = {}\nsigma = {}\n", epsilon(k), sigma(k));
        let rest: String = (0..count).map(table).collect();
        let file = File { system: "lattice = 'random', density = 0.7", potential: pairs, rest: &rest, ..ARGON };
        check(
            file,
            |[a, b]| if a + b == 1 { 1.6 } else { 2.0 },
            |r, [a, b]| match a + b {
                1 => 1.5 * lennard_jones(r / 0.8),
                _ => (epsilon(a) * epsilon(b)).sqrt() * lennard_jones(2.0 * r / (sigma(a) + sigma(b))),
            },
        );
    }
}

#[test]
fn lists_miss_no_pair_in_any_shape_of_system() {
    let folder = tempfile::tempdir().unwrap();
    let hot = File {
        potential: "kind = 'lennard-jones', cutoff = 2, truncation = 'cut'",
        dynamics: "step = 0.004, steps = 300",
        exchange: "temperatures = [3.0], every = 300",
        ..ARGON
    };
    for system in [
        "lattice = 'fcc', atoms = 1500, density = 0.8",
        "lattice = 'bcc', atoms = 901, box = [9, 8.5, 40]",
        "lattice = 'random', atoms = 600, density = 0.001",
        "lattice = 'sc', atoms = 1000, density = 0.8, periodic = false",
        &tilted_system(folder.path(), 11),
        // The wall crushes this gas, which then outgrows its cells and its lists.
        "lattice = 'random', atoms = 900, density = 0.02, sphere = 5, wall_stiffness = 0.8",
    ] {
        let (setup, _) = check(File { system, ..hot }, |_| 2.0, |r, _| lennard_jones(r));
        let kernels = blastema_remd::kernels(&setup, blastema_device::DeviceKind::Cpu).unwrap();
        assert!(kernels.iter().any(|kernel| kernel.name == "List"), "{system} has no lists");
    }
    for system in ["lattice = 'fcc', atoms = 300, density = 0.9", &tilted_system(folder.path(), 5)] {
        check(File { system, ..hot }, |_| 2.0, |r, _| lennard_jones(r));
    }
}

/// Writes an XYZ file of 11³ atoms that start at `corner`, and gives the `[system]` that reads it.
fn block_system(folder: &Path, comment: &str, corner: Vector, outliers: &[Vector]) -> String {
    let site = |k: u32| [k % 11, k / 11 % 11, k / 121].map(|count| f64::from(count) * 12.25 / 11.0);
    let block = (0..1331).map(site).map(|site| [0, 1, 2].map(|axis| corner[axis] + site[axis]));
    let lines: String = block.chain(outliers.iter().copied()).map(|[x, y, z]| format!("Ar {x} {y} {z}\n")).collect();
    let path = folder.join("block.xyz");
    std::fs::write(&path, format!("{}\n{comment}\n{lines}", 1331 + outliers.len())).unwrap();
    format!("positions = '{}'", path.display())
}

/// A hair below 0 wraps to 12.25 itself, and 12.25 · (1 / 12.25) is less than 1.
#[test]
fn atoms_on_a_face_of_the_box_count_once() {
    let folder = tempfile::tempdir().unwrap();
    let energy = |offset: f64| {
        let system = block_system(folder.path(), "Lattice=\"12.25 0 0 0 12.25 0 0 0 12.25\"", [offset; 3], &[]);
        let (setup, outcome) = File { system: &system, dynamics: "step = 0.004, steps = 1", ..ARGON }.run();
        outcome.tallies.report(&setup).initial.energy
    };
    assert_near(energy(-1e-17), energy(0.3), 1e-6);
}

/// The drop lies across the faces of its box, and a few atoms are far from it.
#[test]
fn a_drop_in_a_vast_space_gets_cells_of_the_usual_size() {
    let folder = tempfile::tempdir().unwrap();
    let far = [[200.0, 30.0, 77.0], [201.1, 30.0, 77.0], [-90.0, 310.0, 250.5]];
    for comment in ["Lattice=\"900 0 0 0 700 0 0 0 800\"", "Lattice=\"900 0 0 130 700 0 -70 50 800\"", ""] {
        let file = File {
            system: &block_system(folder.path(), comment, [-6.0; 3], &far),
            potential: "kind = 'lennard-jones', cutoff = 2, truncation = 'cut'",
            dynamics: "step = 0.004, steps = 60",
            exchange: "temperatures = [3.0], every = 60",
            ..ARGON
        };
        let (setup, _) = check(file, |_| 2.0, |r, _| lennard_jones(r));
        let kernels = blastema_remd::kernels(&setup, blastema_device::DeviceKind::Cpu).unwrap();
        let sorting = kernels.into_iter().find(|kernel| kernel.name == "Sort").unwrap().group.unwrap();
        assert!(sorting.arrays.iter().all(|&(_, length)| length < 640), "{comment}: {sorting:?}");
    }
}

#[test]
fn physical_units_scale_the_reduced_run() {
    let (sigma, epsilon, mass) = (3.405_f64, 119.8 * 0.008_314_462_618_153_24, 39.948_f64);
    let tau = sigma * (mass / 100.0 / epsilon).sqrt();
    assert_near(tau, 2.156, 1e-3);
    let density = 0.7 * mass * 1.660_539_068_92 / sigma.powi(3);
    let (_, physical) = File {
        system: &format!("lattice = 'fcc', atoms = 32, density = '{density} g/cm^3', mass = {mass}"),
        potential: "kind = 'lennard-jones', epsilon = '119.8 K', sigma = '0.3405 nm', cutoff = 5.95875, truncation = 'shift'",
        dynamics: &format!("step = '{} fs', steps = 40, damping_time = {tau}", 3.0 * tau),
        exchange: "temperatures = ['119.8 K'], every = 10",
        rest: "units = 'physical'",
    }
    .run();
    for (physical, reduced) in physical.samples.iter().zip(ARGON.run().1.samples) {
        (0..4).for_each(|column| assert_near(physical[column] / epsilon, reduced[column], 1e-6));
    }
}
