//! Fits a straight line to a function in each row, and checks it.

use blastema_kernel::Type;

use super::axis::Axis;
use super::entry::{self, MISSING};
use super::function::Function;
use crate::equations::graph::Id;

/// The most that a line may miss by, as a share of the function's size plus its change over [`CHANGE_ROWS`]. The
/// second term lets a function cross 0.
const TOLERANCE: f64 = 5e-5;
const CHANGE_ROWS: f64 = 32.0;

/// A function with more rows that miss is left exact, because each cell that is in one takes a slow path.
const MOST_MISSING_ROWS: usize = 16;

/// A line through Gauss's two points leaves a parabola no mean error.
const GAUSS: f64 = 0.288_675_134_594_812_9;
/// Then the points where that error is largest. The middle itself is often a round voltage with a 0/0.
const OFFSETS: [f64; 5] = [-GAUSS, GAUSS, -0.5, 0.03, 0.5];

/// The entries of every row for each combination of the switches, with the first switch as the lowest bit.
pub fn fit(function: &Function, switches: &[Id], axis: Axis, width: Type) -> Option<Vec<u64>> {
    let abscissae: Vec<f64> = (0..axis.rows()).flat_map(|row| OFFSETS.map(|at| axis.abscissa(row, at))).collect();
    let mut taken = vec![0_usize; abscissae.len()];
    for (bit, &switch) in switches.iter().enumerate() {
        let holds = function.sibling(switch).sample(&abscissae, &[]);
        taken.iter_mut().zip(holds).for_each(|(variant, holds)| *variant |= usize::from(holds != 0.0) << bit);
    }
    let (mut entries, mut missing) = (Vec::new(), 0);
    for variant in 0..1_usize << switches.len() {
        let forced: Vec<_> = switches.iter().enumerate().map(|(bit, &id)| (id, variant >> bit & 1 == 1)).collect();
        let samples = function.sample(&abscissae, &forced);
        for (samples, taken) in samples.chunks(OFFSETS.len()).zip(taken.chunks(OFFSETS.len())) {
            let line = checked_line(samples, width);
            missing += usize::from(line.is_none() && taken.contains(&variant));
            entries.push(line.unwrap_or(MISSING));
        }
    }
    (missing <= MOST_MISSING_ROWS).then_some(entries)
}

fn checked_line(samples: &[f64], width: Type) -> Option<u64> {
    let packed = entry::pack((samples[0] + samples[1]) / 2.0, (samples[1] - samples[0]) / (2.0 * GAUSS), width);
    let [value, slope] = entry::unpack(packed, width);
    let (negligible, largest) = if width == Type::F32 { (1e-36, 1e36) } else { (1e-290, 1e290) };
    let is_near = |(&exact, offset): (&f64, f64)| {
        let allowed = TOLERANCE * (exact.abs() + CHANGE_ROWS * slope.abs()) + negligible;
        exact.abs() < largest && (value + slope * offset - exact).abs() <= allowed
    };
    samples.iter().zip(OFFSETS).all(is_near).then_some(packed)
}
