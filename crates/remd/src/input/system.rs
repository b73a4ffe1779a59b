//! `[system]` and `[[species]]`.

use std::path::PathBuf;

use blastema_diagnostics::{Location, Problem};
use blastema_experiment::Given;
use blastema_experiment::document::{Item, Table};

use super::potential::{Form, Values};
use super::{MOST_ATOMS, Reader, choice, count};
use crate::cell::{Cell, Vector, power};
use crate::potential::Potential;
use crate::setup::{Source, Species, Start, System, Wall};
use crate::start::{LATTICES, ball_radius, lattice_ball, lattice_in_box, shuffled_kinds};
use crate::units::{Dimension, Units};
use crate::xyz;

const MOST_SPECIES: usize = 128;
/// For the copies of the starting configuration, before any device is asked.
const HOST_BYTES_PER_ATOM: u64 = 200;
/// In units of ε/σ². An atom at kT = ε goes 0.05σ into the wall, which is about as stiff as a bond in the solid.
const WALL_STIFFNESS: f64 = 400.0;

#[derive(Clone)]
pub struct Declared {
    pub name: Given<String>,
    mass: Option<f64>,
    atoms: Option<Given<u64>>,
    pub values: Values,
}

/// The system, before the potential is known.
pub struct Matter {
    pub species: Vec<Declared>,
    masses: Vec<f64>,
    kinds: Vec<usize>,
    pub cell: Option<Cell>,
    start: Start,
    sphere: Option<f64>,
    stiffness: Option<f64>,
    pub source: Option<Source>,
}

impl Matter {
    pub fn into_system(self, potential: &Potential) -> System {
        let usual = WALL_STIFFNESS * potential.energy_scale() / (potential.length_scale() * potential.length_scale());
        let wall = self.sphere.map(|radius| Wall { radius, stiffness: self.stiffness.unwrap_or(usual) });
        let species = self.species.into_iter().zip(self.masses);
        let species = species.map(|(species, mass)| Species { name: species.name.value, mass }).collect();
        System { species, kinds: self.kinds, cell: self.cell, wall, start: self.start, source: self.source }
    }
}

/// The keys of `[system]`.
struct Keys<'a> {
    positions: Option<Item<'a>>,
    lattice: Option<Item<'a>>,
    atoms: Option<Item<'a>>,
    density: Option<Item<'a>>,
    sides: Option<Item<'a>>,
    sphere: Option<Item<'a>>,
    periodic: Option<Item<'a>>,
    mass: Option<Item<'a>>,
}

impl Reader<'_> {
    pub(super) fn species(&self, item: &Item, form: Option<&Form>) -> Option<Declared> {
        let mut table = item.table()?;
        let name = table.required("name").and_then(|item| {
            let name = item.text()?.value;
            let is_word = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control());
            item.checked(is_word.then_some(name).ok_or_else(|| Problem::new("expected one word")))
        });
        let mass = table.optional("mass").map(|item| self.positive(&item, Dimension::Mass).unwrap_or(1.0));
        let atoms = table.optional("atoms").map(|item| item.given(count(&item, 1, MOST_ATOMS).unwrap_or(1)));
        let values = self.values(&mut table, form?);
        table.finish();
        Some(Declared { name: name?, mass, atoms, values })
    }

    pub(super) fn matter(
        &self,
        mut table: Table,
        declared: Option<&[Declared]>,
        seed: u64,
        replicas: u64,
    ) -> Option<Matter> {
        let [positions, lattice, atoms, density, sides, sphere, periodic, mass, stiffness] =
            ["positions", "lattice", "atoms", "density", "box", "sphere", "periodic", "mass", "wall_stiffness"]
                .map(|key| table.optional(key));
        let keys = Keys { positions, lattice, atoms, density, sides, sphere, periodic, mass };
        stiffness.iter().filter(|_| keys.sphere.is_none()).for_each(|item| item.report("it needs a `sphere`"));
        let stiffness = stiffness.and_then(|item| self.positive(&item, Dimension::Number));
        let sphere = keys.sphere.as_ref().map(|item| self.positive(item, Dimension::Length));
        let matter = declared.and_then(|declared| {
            for (index, species) in declared.iter().enumerate().take(MOST_SPECIES) {
                if declared[..index].iter().any(|earlier| earlier.name.value == species.name.value) {
                    self.document.report(species.name.origin.problem("this species is given twice"));
                }
            }
            match &keys.positions {
                Some(item) => self
                    .read_matter(&table, &keys, item, declared)
                    .filter(|matter| self.check_total(matter.kinds.len(), replicas).is_some()),
                None => self.build_matter(&table, &keys, declared, sphere, seed, replicas),
            }
        });
        table.finish();
        Some(Matter { sphere: sphere.flatten(), stiffness, ..matter? })
    }

    /// Whether the keys ask for a box or against one.
    fn periodic(&self, keys: &Keys) -> Option<bool> {
        let stated = keys.periodic.as_ref().and_then(Item::flag);
        let is_cluster = keys.sphere.is_some() || stated == Some(false);
        let boxed = keys.sides.as_ref().or(keys.periodic.as_ref().filter(|_| stated == Some(true)));
        boxed.iter().filter(|_| is_cluster).for_each(|item| item.report("a cluster has no periodic box"));
        if is_cluster { Some(false) } else { boxed.map(|_| true) }
    }

    fn rectangular(&self, item: &Item) -> Option<Cell> {
        let sides = match item.each(|item| self.positive(item, Dimension::Length))?[..] {
            [side] => Ok([side; 3]),
            [x, y, z] => Ok([x, y, z]),
            _ => Err(Problem::new("expected one side or three")),
        };
        Some(Cell::rectangular(item.checked(sides)?.value))
    }

    fn masses(&self, table: &Table, keys: &Keys, species: &[Declared]) -> Option<Vec<f64>> {
        if species.len() > MOST_SPECIES {
            table.report(format!("there are {} species, but at most {MOST_SPECIES} are supported", species.len()));
            return None;
        }
        let shared = keys.mass.as_ref().map(|item| self.positive(item, Dimension::Mass).unwrap_or(1.0));
        let mass = |species: &Declared| {
            let mass = species.mass.or(shared).or((self.units == Units::Reduced).then_some(1.0));
            if mass.is_none() {
                table.report(format!("physical units need the `mass` of {}", species.name.value));
            }
            mass.unwrap_or(1.0) * self.units.mass()
        };
        Some(species.iter().map(mass).collect())
    }

    fn read_matter(&self, table: &Table, keys: &Keys, item: &Item, declared: &[Declared]) -> Option<Matter> {
        let needless = "the file of `positions` decides this";
        [&keys.lattice, &keys.atoms, &keys.density].into_iter().flatten().for_each(|item| item.report(needless));
        let counts = declared.iter().filter_map(|species| species.atoms.as_ref());
        counts.for_each(|atoms| self.document.report(atoms.origin.problem(needless)));
        let periodic = self.periodic(keys);
        let file: PathBuf = self.path(item)?;
        let read = xyz::parse(&file, &item.checked(xyz::read(&file))?.value);
        let read = read.map_err(|problems| problems.0.into_iter().for_each(|p| self.document.report(p))).ok()?;

        let cell = match (periodic, &keys.sides) {
            (Some(false), _) => None,
            (_, Some(sides)) => Some(self.rectangular(sides)?),
            _ => read.cell,
        };
        let mut species = declared.to_vec();
        let mut kinds = Vec::with_capacity(read.names.len());
        for (name, line) in read.names.iter().zip(read.first_line..) {
            let known = species.iter().position(|species| species.name.value == *name);
            if known.is_none() && !declared.is_empty() {
                let problem = Problem::new(format!("`{name:.40}` is not among the [[species]]"))
                    .suggest(name, declared.iter().map(|species| &species.name.value));
                self.document.report(problem.at(Location { file: file.as_path().into(), line }));
            }
            kinds.push(known.unwrap_or(species.len()));
            if known.is_none() {
                species.push(Declared { name: item.given(name.clone()), mass: None, atoms: None, values: vec![] });
            }
            if species.len() > MOST_SPECIES {
                break;
            }
        }
        let masses = self.masses(table, keys, &species)?;
        let complaint = match (kinds.len(), periodic, cell) {
            (..2, _, _) => Err(Problem::new("the file needs at least two atoms")),
            (_, Some(true), None) => Err(Problem::new("the file has no `Lattice`, so a periodic run needs a `box`")),
            _ => Ok(()),
        };
        item.checked(complaint)?;
        let wrap = |position: Vector| cell.map_or(position, |cell| cell.wrap(position));
        let start = Start::Shared(read.positions.into_iter().map(wrap).collect());
        let source = Some(Source { file, first_line: read.first_line });
        Some(Matter { species, masses, kinds, cell, start, sphere: None, stiffness: None, source })
    }

    fn counts(&self, table: &Table, keys: &Keys, species: &[Declared]) -> Option<Vec<u64>> {
        let stated = keys.atoms.as_ref().map(|item| count(item, 2, MOST_ATOMS));
        let counts: Option<Vec<u64>> = species.iter().map(|species| Some(species.atoms.as_ref()?.value)).collect();
        let total = counts.as_ref().map(|counts| counts.iter().sum::<u64>());
        table.report(match (stated, total) {
            (Some(stated), None) if species.len() == 1 => return Some(vec![stated?]),
            (Some(stated), Some(total)) if stated? != total => format!("the species add up to {total}, not to `atoms`"),
            (_, Some(2..=MOST_ATOMS)) => return counts,
            (_, Some(_)) => format!("there must be from 2 to {MOST_ATOMS} atoms"),
            (_, None) if species.len() == 1 => "`atoms` is missing".to_owned(),
            (_, None) => "each of the [[species]] needs its number of `atoms`".to_owned(),
        });
        None
    }

    fn build_matter(
        &self,
        table: &Table,
        keys: &Keys,
        declared: &[Declared],
        sphere: Option<Option<f64>>,
        seed: u64,
        replicas: u64,
    ) -> Option<Matter> {
        let Some(item) = &keys.lattice else {
            table.report("say where to start, with `lattice` or with `positions`");
            return None;
        };
        let choices: Vec<_> =
            LATTICES.iter().map(|&(name, basis)| (name, Some(basis))).chain([("random", None)]).collect();
        let (basis, periodic) = (choice(item, &choices), self.periodic(keys).unwrap_or(true));
        let argon = Declared { name: item.given("Ar".to_owned()), mass: None, atoms: None, values: vec![] };
        let species = if declared.is_empty() { vec![argon] } else { declared.to_vec() };
        let masses = self.masses(table, keys, &species)?;
        let counts = self.counts(table, keys, &species)?;
        let atoms = counts.iter().sum::<u64>() as usize;
        self.check_total(atoms, replicas)?;
        if blastema_device::host_free_bytes().is_some_and(|free| atoms as u64 * HOST_BYTES_PER_ATOM > free) {
            table.report(format!("{atoms} atoms need more memory than this machine has free"));
            return None;
        }
        let mean_mass =
            counts.iter().zip(&masses).map(|(&count, mass)| count as f64 * mass).sum::<f64>() / atoms as f64;

        let (density, cell) = match (&keys.density, &keys.sides, sphere) {
            (Some(item), None, _) => {
                let density = self.positive(item, Dimension::Density(mean_mass))?;
                (density, periodic.then(|| Cell::rectangular([power(atoms as f64 / density, 1.0 / 3.0); 3])))
            }
            (None, Some(item), _) => self.rectangular(item).map(|cell| (atoms as f64 / cell.volume(), Some(cell)))?,
            (None, None, Some(radius)) => (power(ball_radius(atoms, 1.0) / radius?, 3.0), None),
            _ => {
                table.report("give the size with either `density` or `box`, or with a `sphere`");
                return None;
            }
        };
        let start = match (basis?, cell) {
            (Some(basis), Some(cell)) => Start::Shared(lattice_in_box(basis, atoms, cell.sides())),
            (Some(basis), None) => Start::Shared(lattice_ball(basis, atoms, density)),
            (None, _) => Start::Random { radius: ball_radius(atoms, density) },
        };
        let kinds = shuffled_kinds(&counts, seed);
        Some(Matter { species, masses, kinds, cell, start, sphere: None, stiffness: None, source: None })
    }
}
