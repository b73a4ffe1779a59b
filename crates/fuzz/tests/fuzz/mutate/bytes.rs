//! Changes that know nothing of a file's format.

use fastrand::Rng;

use super::spliced;

const EDGES: [u64; 9] = [0, 1, 0x7f, 0x80, 0xffff, 0x7fff_ffff, 1 << 32, 1 << 63, u64::MAX];
const FLOATS: [f64; 6] = [f64::NAN, f64::INFINITY, f64::MAX, f64::MIN, 5e-324, -0.0];

pub fn change(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    // Binary formats describe themselves at their start or their end.
    let near = rng.usize(..=file.len().min(300));
    let start = [near, file.len() - near, rng.usize(..=file.len())][rng.usize(..3)];
    let over = |length: usize| start..file.len().min(start + length);
    let own = file.get(start).copied().unwrap_or(0);
    match rng.u8(..12) {
        0 => file[..start].into(),
        1 => spliced(file, over(rng.usize(1..16)), &[]),
        2 => spliced(file, over(0), &file[over(rng.usize(1..64))]),
        3 | 4 => {
            let width = 1 << rng.u8(..4);
            spliced(file, over(width), &EDGES[rng.usize(..EDGES.len())].to_le_bytes()[..width])
        }
        5 => {
            // Rows of floats end with the file.
            let at = file.len() - (file.len() - start) / 8 * 8;
            spliced(file, at..file.len().min(at + 8), &FLOATS[rng.usize(..FLOATS.len())].to_le_bytes())
        }
        6 | 7 => spliced(file, over(1), &[own ^ 1 << rng.u8(..8)]),
        8 | 9 => spliced(file, over(1), &[own.wrapping_add_signed(rng.i8(-4..=4))]),
        _ => spliced(file, over(1), &[rng.u8(..)]),
    }
}
