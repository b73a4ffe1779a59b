//! A run as its file describes it, checked and in consistent units.

use std::path::PathBuf;

use blastema_diagnostics::Problems;

use crate::cell::{Cell, Vector};
use crate::potential::Potential;
use crate::units::Units;

#[derive(Clone)]
pub struct Setup {
    pub units: Units,
    pub system: System,
    pub potential: Potential,
    pub dynamics: Dynamics,
    pub exchange: Exchange,
    pub minimise: Minimise,
    pub output: Output,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    pub warnings: Problems,
}

#[derive(Clone, Debug)]
pub struct System {
    pub species: Vec<Species>,
    /// The species of each atom.
    pub kinds: Vec<usize>,
    /// `None` for a cluster.
    pub cell: Option<Cell>,
    pub wall: Option<Wall>,
    pub start: Start,
    pub source: Option<Source>,
}

/// The file that the positions came from.
#[derive(Clone, Debug)]
pub struct Source {
    pub file: PathBuf,
    /// That of the first atom.
    pub first_line: u32,
}

#[derive(Clone, Debug)]
pub struct Species {
    pub name: String,
    /// In energy·time²/length².
    pub mass: f64,
}

/// A harmonic wall around the centre of mass.
#[derive(Clone, Copy, Debug)]
pub struct Wall {
    pub radius: f64,
    pub stiffness: f64,
}

#[derive(Clone, Debug)]
pub enum Start {
    Shared(Vec<Vector>),
    /// A packing of each replica's own, in the cell or else in a sphere of this radius.
    Random {
        radius: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Dynamics {
    pub step: f64,
    pub equilibration: u64,
    /// After the equilibration.
    pub steps: u64,
    /// `None` at constant energy.
    pub damping_time: Option<f64>,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    /// From the lowest up.
    pub temperatures: Vec<f64>,
    /// The steps between samples, each followed by an exchange.
    pub every: u64,
    pub ladders: u64,
    /// Off, samples are still taken.
    pub enabled: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Minimise {
    /// Whether dynamics starts from the nearest minimum.
    pub start: bool,
    /// The steps between quenches of a copy of each replica.
    pub every: Option<u64>,
    pub iterations: u64,
    /// For the root mean square of the forces on the atoms.
    pub tolerance: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub by_temperature: Option<PathBuf>,
    pub by_walker: Option<PathBuf>,
    pub frame_every: u64,
    /// Only so many ladders get trajectories.
    pub frame_ladders: u64,
    pub reduced_potentials: Option<PathBuf>,
    pub minimum: Option<PathBuf>,
}

impl Minimise {
    pub fn is_used(&self) -> bool {
        self.start || self.every.is_some()
    }
}

impl Setup {
    pub fn atoms(&self) -> usize {
        self.system.kinds.len()
    }

    pub fn rungs(&self) -> usize {
        self.exchange.temperatures.len()
    }

    /// Over all ladders.
    pub fn replicas(&self) -> u64 {
        self.exchange.ladders * self.rungs() as u64
    }

    /// With the equilibration.
    pub fn total_steps(&self) -> u64 {
        self.dynamics.equilibration + self.dynamics.steps
    }

    /// 1/kT.
    pub fn beta(&self, temperature: f64) -> f64 {
        1.0 / (self.units.boltzmann() * temperature)
    }

    /// The samples that count towards averages: all after the end of the equilibration.
    pub fn samples(&self) -> u64 {
        self.dynamics.steps / self.exchange.every
    }

    /// How many frames each trajectory gets, the first at the end of the equilibration.
    pub fn frames(&self) -> u64 {
        self.frame_every().map_or(0, |every| self.dynamics.steps / every + 1)
    }

    pub(crate) fn frame_every(&self) -> Option<u64> {
        let output = &self.output;
        (output.by_temperature.is_some() || output.by_walker.is_some()).then_some(output.frame_every)
    }

    pub(crate) fn framed_ladders(&self) -> u64 {
        self.output.frame_ladders.min(self.exchange.ladders)
    }

    /// The time at a step, counted from the end of the equilibration.
    pub fn time_at(&self, step: u64) -> f64 {
        (step as f64 - self.dynamics.equilibration as f64) * self.dynamics.step
    }

    /// The first step from `step` on that is a multiple of `every` away from the end of the equilibration.
    pub(crate) fn next_multiple(&self, step: u64, every: u64) -> u64 {
        step + (self.dynamics.equilibration % every + every - step % every) % every
    }

    /// What the tail correction adds to the energy and to the virial.
    pub fn tail(&self) -> [f64; 2] {
        self.system.cell.map_or([0.0; 2], |cell| self.potential.tail(&self.system.kinds, cell.volume()))
    }
}

impl std::fmt::Display for Setup {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (system, exchange) = (&self.system, &self.exchange);
        let count = |kind| system.kinds.iter().filter(|own| **own == kind).count();
        let species =
            system.species.iter().enumerate().map(|(kind, species)| format!("{} {}", count(kind), species.name));
        writeln!(f, "units         {}", self.units.name())?;
        writeln!(f, "atoms         {}", species.collect::<Vec<_>>().join(", "))?;
        match (system.cell, system.wall) {
            (Some(cell), _) => writeln!(f, "box           {:.5?}", cell.sides())?,
            (None, Some(wall)) => writeln!(f, "sphere        {}", wall.radius)?,
            (None, None) => writeln!(f, "box           none")?,
        }
        writeln!(f, "temperatures  {:.5?}", exchange.temperatures)?;
        writeln!(f, "ladders       {}", exchange.ladders)?;
        writeln!(f, "steps         {}, with {} samples", self.total_steps(), self.samples())
    }
}
