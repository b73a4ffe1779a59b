mod disguise;
mod dynamics;
mod energies;
mod refusals;
mod same_bits;
mod statistics;

use std::path::Path;

use blastema_cluster::Communicator;
use blastema_cpu::Cpu;
use blastema_device::Device;
use blastema_remd::{Batch, Observable, Setup, Simulation, Tallies, Vector};

/// The tables of a run file, each as the inside of an inline table.
#[derive(Clone, Copy)]
struct File<'a> {
    system: &'a str,
    potential: &'a str,
    dynamics: &'a str,
    exchange: &'a str,
    rest: &'a str,
}

const ARGON: File = File {
    system: "lattice = 'fcc', atoms = 32, density = 0.7",
    potential: "kind = 'lennard-jones', cutoff = 1.75, truncation = 'shift'",
    dynamics: "step = 0.003, steps = 40",
    exchange: "temperatures = [1.0], every = 10",
    rest: "",
};

const FRAMES: &str = "output = { by_walker = 'unused.xyz' }\n";

impl File<'_> {
    fn text(&self) -> String {
        let Self { system, potential, dynamics, exchange, rest } = self;
        format!(
            "system = {{ {system} }}\npotential = {{ {potential} }}\ndynamics = {{ {dynamics} }}\n\
             exchange = {{ {exchange} }}\n{rest}"
        )
    }

    fn setup(&self) -> Setup {
        Setup::parse(Path::new("run.toml"), &self.text()).unwrap_or_else(|problems| panic!("{problems}"))
    }

    fn run(&self) -> (Setup, Outcome) {
        let setup = self.setup();
        let outcome = run_on(&setup, &mut cpu(), u64::MAX);
        (setup, outcome)
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    samples: Vec<[f64; 5]>,
    last_frame: Vec<Vector>,
    tallies: Tallies,
}

impl Outcome {
    fn column(&self, observable: Observable) -> Vec<f64> {
        self.samples.iter().map(|sample| sample[observable as usize]).collect()
    }
}

fn cpu() -> Cpu {
    Cpu::new(Some(1)).unwrap()
}

fn run_on(setup: &Setup, device: &mut dyn Device, batch_steps: u64) -> Outcome {
    let mut simulation = Simulation::new(setup, device, Communicator::default()).unwrap();
    simulation.start().unwrap();
    finish(simulation, batch_steps)
}

fn finish(mut simulation: Simulation, batch_steps: u64) -> Outcome {
    let (mut all, mut last_frame) = (vec![], vec![]);
    while !simulation.is_finished() {
        let Batch { samples, frame, .. } = simulation.advance(simulation.step().saturating_add(batch_steps)).unwrap();
        all.extend(samples);
        if !frame.is_empty() {
            last_frame = frame;
        }
    }
    Outcome { samples: all, last_frame, tallies: simulation.tallies().unwrap() }
}

#[track_caller]
fn assert_near(got: f64, expected: f64, tolerance: f64) {
    assert!((got - expected).abs() <= tolerance, "{got} is not within {tolerance} of {expected}");
}

/// Writes an XYZ file of a skewed, turned lattice, and gives the `[system]` that reads it.
fn tilted_system(folder: &Path, side: usize) -> String {
    let edges = [[0.88, 0.66, 0.0], [-0.35, 1.1, 0.1], [0.5, -0.4, 1.05]];
    let lattice: Vec<_> = edges.as_flattened().iter().map(|x| (x * side as f64).to_string()).collect();
    let mut text = format!("{}\nLattice=\"{}\"\n", side.pow(3), lattice.join(" "));
    for atom in 0..side.pow(3) {
        let counts = [atom % side, atom / side % side, atom / side / side];
        let [x, y, z] = [0, 1, 2].map(|axis| (0..3).map(|k| counts[k] as f64 * edges[k][axis]).sum::<f64>());
        text += &format!("Ar {x} {y} {z}\n");
    }
    let path = folder.join("tilted.xyz");
    std::fs::write(&path, text).unwrap();
    format!("positions = '{}'", path.display())
}
