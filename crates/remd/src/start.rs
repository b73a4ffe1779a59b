//! Starting configurations.

use std::array::from_fn;
use std::f64::consts::PI;

use blastema_diagnostics::Problem;
use blastema_kernel::random::philox_on_host;
use rustc_hash::FxHashMap;

use crate::cell::{Vector, distance_squared, dot, power};
use crate::kernels::Purpose;
use crate::setup::{Setup, Start};

/// Adding spheres at random stalls when they fill 0.38 of the volume.
const PACKING_FRACTION: f64 = 0.28;
const MOST_TRIES: u32 = 100_000;

pub(crate) const LATTICES: [(&str, &[Vector]); 3] = [
    ("sc", &[[0.0; 3]]),
    ("bcc", &[[0.0; 3], [0.5; 3]]),
    ("fcc", &[[0.0; 3], [0.5, 0.5, 0.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5]]),
];

fn sites(basis: &[Vector], cells: [usize; 3]) -> Vec<Vector> {
    let corner = move |cell: usize| [cell % cells[0], cell / cells[0] % cells[1], cell / cells[0] / cells[1]];
    let cell = |cell| basis.iter().map(move |site| from_fn(|axis| corner(cell)[axis] as f64 + site[axis]));
    (0..cells.iter().product()).flat_map(cell).collect()
}

/// The coarsest lattice of nearly cubic cells that has enough sites, with its vacancies evenly spread.
pub(crate) fn lattice_in_box(basis: &[Vector], atoms: usize, sides: Vector) -> Vec<Vector> {
    let mut cells = [1; 3];
    while cells.iter().product::<usize>() * basis.len() < atoms {
        let widths: Vector = from_fn(|axis| sides[axis] / cells[axis] as f64);
        let widest = widths.into_iter().fold(0.0, f64::max);
        cells = from_fn(|axis| cells[axis] + usize::from(widths[axis] > 0.999 * widest));
    }
    let sites = sites(basis, cells);
    let place = |site: Vector| from_fn(|axis| (site[axis] + 0.25) * sides[axis] / cells[axis] as f64);
    (0..atoms).map(|atom| place(sites[atom * sites.len() / atoms])).collect()
}

/// The sites nearest to one of them.
pub(crate) fn lattice_ball(basis: &[Vector], atoms: usize, density: f64) -> Vec<Vector> {
    let spacing = power(basis.len() as f64 / density, 1.0 / 3.0);
    let reach = (ball_radius(atoms, density) / spacing) as usize + 2;
    let mut sites = sites(basis, [2 * reach; 3]);
    sites.iter_mut().for_each(|site| *site = site.map(|x| x - reach as f64));
    sites.sort_by(|a, b| dot(*a, *a).total_cmp(&dot(*b, *b)));
    sites[..atoms].iter().map(|site| site.map(|x| x * spacing)).collect()
}

pub(crate) fn ball_radius(atoms: usize, density: f64) -> f64 {
    power(0.75 / PI * atoms as f64 / density, 1.0 / 3.0)
}

/// So many atoms of each species, in random order.
pub(crate) fn shuffled_kinds(counts: &[u64], seed: u64) -> Vec<usize> {
    let of_kind = |(kind, &count): (usize, &u64)| std::iter::repeat_n(kind, count as usize);
    let mut kinds: Vec<usize> = counts.iter().enumerate().flat_map(of_kind).collect();
    for last in 1..if counts.len() > 1 { kinds.len() } else { 0 } {
        let [word, ..] = philox_on_host([last as u32, 0, 0, Purpose::Species.tag() as u32], seed);
        kinds.swap(last, ((u64::from(word) * (last as u64 + 1)) >> 32) as usize);
    }
    kinds
}

impl Setup {
    /// For a replica numbered over all ladders.
    pub(crate) fn starting_positions(&self, replica: u64) -> Result<Vec<Vector>, Problem> {
        match &self.system.start {
            Start::Shared(positions) => Ok(positions.clone()),
            Start::Random { radius } => self.pack(replica, *radius),
        }
    }

    fn pack(&self, replica: u64, radius: f64) -> Result<Vec<Vector>, Problem> {
        let (cell, atoms) = (self.system.cell.as_ref(), self.atoms());
        let sides = cell.map_or([2.0 * radius; 3], |cell| cell.sides());
        let volume = sides.iter().product::<f64>() * if cell.is_some() { 1.0 } else { PI / 6.0 };
        let widest = self.potential.pairs.iter().map(|pair| pair.parameters[1]).fold(0.0, f64::max);
        let gap = power(PACKING_FRACTION * 6.0 / PI * volume / atoms as f64, 1.0 / 3.0).min(widest);
        let bins = sides.map(|side| (side / gap).clamp(1.0, 1e6) as i64);
        let mut occupants: FxHashMap<[i64; 3], Vec<Vector>> = FxHashMap::default();
        let mut place = |atom: usize, attempt: u32| {
            let counter = [atom as u32, replica as u32, attempt, Purpose::Packing.tag() as u32];
            let words = philox_on_host(counter, self.dynamics.seed);
            let fraction: Vector = from_fn(|axis| f64::from(words[axis]) / (1_u64 << 32) as f64);
            let position = from_fn(|axis| fraction[axis] * sides[axis] - if cell.is_some() { 0.0 } else { radius });
            let bin: [i64; 3] = from_fn(|axis| (fraction[axis] * bins[axis] as f64) as i64);
            let beside = |k: i64| from_fn(|axis| (bin[axis] + [k, k / 3, k / 9][axis] % 3 - 1).rem_euclid(bins[axis]));
            let mut near = (0..27).filter_map(|k| occupants.get(&beside(k))).flatten();
            let fits = (cell.is_some() || dot(position, position) < radius * radius)
                && near.all(|&other| distance_squared(cell, position, other) >= gap * gap);
            fits.then(|| occupants.entry(bin).or_default().push(position)).map(|()| position)
        };
        let packed = (0..atoms).map(|atom| (0..MOST_TRIES).find_map(|attempt| place(atom, attempt)));
        packed.collect::<Option<_>>().ok_or_else(|| {
            Problem::new(format!("{atoms} atoms could not be packed at random"))
                .help("start from a lattice, or try another seed")
        })
    }
}
