//! All-pairs Lennard-Jones forces, with tiles of atoms in group memory: a kernel that is nothing like a cell model.

use blastema_device::{Device, KernelId};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Builder, Kernel, Scalar, Type};
use fastrand::Rng;

use crate::values::number;
use crate::{Case, Outcome, check_cases};

const TILE: i64 = 64;
/// Not a whole number of tiles.
const ATOMS: usize = 150;

/// Reads x, y and z in reduced units. Writes each atom's force along them, and its half of its pairs' energy.
fn kernel(ty: Type) -> Kernel {
    let b = Builder::with_groups(format!("Lennard-Jones in {ty}"), TILE as u32);
    let (positions, results) = ([(); 3].map(|()| b.buffer(ty)), [(); 4].map(|()| b.buffer(ty)));
    let (tile, sums) = ([(); 3].map(|()| b.group_array(ty, TILE as u32)), [(); 4].map(|()| b.local(ty)));
    let (atoms, atom, lane) = (b.argument(Type::I64), b.item(), b.index_in_group());
    let own = positions.map(|axis| b.load(axis, atom.min(atoms - 1)));
    b.count(0, (atoms + (TILE - 1)) / TILE, |tile_index| {
        let first = tile_index * TILE;
        b.when((first + lane).lt(atoms), || {
            (0..3).for_each(|axis| b.store(tile[axis], lane, b.load(positions[axis], first + lane)));
        });
        b.barrier();
        b.attempt(|| {
            b.count(0, (atoms - first).min(TILE), |other| {
                b.when((first + other).differs(atom), || {
                    let [x, y, z] = [0, 1, 2].map(|axis| own[axis] - b.load(tile[axis], other));
                    let inverse_square = x.like(1.0) / (x * x + y * y + z * z);
                    let sixth = inverse_square * inverse_square * inverse_square;
                    let push = sixth * (sixth * 48.0 - 24.0) * inverse_square;
                    for (sum, term) in sums.into_iter().zip([push * x, push * y, push * z, sixth * (sixth - 1.0) * 2.0])
                    {
                        b.set(sum, b.get(sum) + term);
                    }
                });
            });
        });
        b.barrier();
    });
    b.when(atom.lt(atoms), || (0..4).for_each(|index| b.store(results[index], atom, b.get(sums[index]))));
    b.finish()
}

/// The textbook formulas: for each of the atom's four results, the sum and the sum of its terms' sizes.
fn plain_sums(positions: &[[f64; 3]], atom: usize) -> [(f64, f64); 4] {
    let mut sums = [(0.0, 0.0); 4];
    for other in (0..positions.len()).filter(|&other| other != atom) {
        let [x, y, z] = [0, 1, 2].map(|axis| positions[atom][axis] - positions[other][axis]);
        let r = x.hypot(y).hypot(z);
        let (force, energy) = (48.0 * r.powi(-13) - 24.0 * r.powi(-7), 4.0 * (r.powi(-12) - r.powi(-6)));
        for (sum, term) in sums.iter_mut().zip([force * x / r, force * y / r, force * z / r, energy / 2.0]) {
            *sum = (sum.0 + term, sum.1 + term.abs());
        }
    }
    sums
}

pub fn check_lennard_jones(device: &mut dyn Device) -> Outcome {
    let mut rng = Rng::with_seed(4);
    // A shaken lattice, in numbers that both widths hold.
    let mut coordinate = |cell: usize| f64::from(cell as f32 * 1.1 + rng.f32() * 0.2);
    let positions: Vec<_> = (0..ATOMS).map(|n| [n % 5, n / 5 % 5, n / 25].map(&mut coordinate)).collect();
    let cases = [Type::F32, Type::F64].map(|ty| {
        let axes = (0..3).map(|axis| positions.iter().map(|position| number(ty, position[axis]).bits).collect());
        let launch = (ATOMS.next_multiple_of(TILE as usize) as u64, vec![Scalar::from(ATOMS as i64)]);
        Case::new(kernel(ty), axes.chain(vec![vec![0; ATOMS]; 4]).collect(), vec![launch])
    });
    for (case, epsilon) in cases.iter().zip([f32::EPSILON.into(), f64::EPSILON]) {
        let (mut oracle, ty) = (Interpreter::new(), case.kernel.buffers[0].element);
        oracle.load(KernelId(0), std::slice::from_ref(&case.kernel)).map_err(|error| error.to_string())?;
        let written = case.run(&mut oracle, KernelId(0)).map_err(|error| error.to_string())?.remove(0);
        for atom in 0..ATOMS {
            for (result, (sum, size)) in written[3..].iter().zip(plain_sums(&positions, atom)) {
                let found = Scalar { ty, bits: result[atom] }.to_f64();
                // One rounding for each term summed.
                if !(sum - size * epsilon * ATOMS as f64..=sum + size * epsilon * ATOMS as f64).contains(&found) {
                    return Err(format!("`{}` gives atom {atom} {found}, not {sum}", case.kernel.name));
                }
            }
        }
    }
    check_cases(device, &cases)
}
