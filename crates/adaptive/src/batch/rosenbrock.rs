//! One attempt at a step of Rodas4, the stiffly accurate Rosenbrock method of order 4 by Hairer and Wanner.
//!
//! It needs no iteration, so all cells run the same code. Each of the six stages solves
//!
//! ```text
//! (1/(γ·h) − J)·kᵢ = f(t + cᵢ·h, y + Σ aᵢⱼ·kⱼ) + Σ gᵢⱼ·kⱼ/h + dᵢ·h·∂f/∂t
//! ```
//!
//! The result is the last stage's argument plus k₆, and k₆ is also its error.
//!
//! A very stiff state ends a step of any length on its slow course, so k₆ alone would allow steps over which the
//! interpolant is nonsense. A seventh solve, of the same form, takes the interpolant's defect `f − y′` inside the step
//! to an estimate of its error there. The larger of the two errors counts.

use blastema_kernel::{Local, Term, Type};

use super::fields::{CORNERED, Cell, Field, Tolerance, is_finite};
use crate::sparse::Elimination;

const STAGES: usize = 6;
const GAMMA: f64 = 0.25;
const C: [f64; STAGES] = [0.0, 0.386, 0.21, 0.63, 1.0, 1.0];
const D: [f64; STAGES] = [0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0];
const A: [[f64; STAGES - 1]; STAGES] = [
    [0.0; 5],
    [1.544, 0.0, 0.0, 0.0, 0.0],
    [0.946_678_528_081_582_6, 0.255_701_169_898_328_4, 0.0, 0.0, 0.0],
    [3.314_825_187_068_521, 2.896_124_015_972_201, 0.998_641_913_997_781_7, 0.0, 0.0],
    [1.221_224_509_226_641, 6.019_134_481_288_629, 12.537_083_329_320_87, -0.687_886_036_105_895, 0.0],
    [1.221_224_509_226_641, 6.019_134_481_288_629, 12.537_083_329_320_87, -0.687_886_036_105_895, 1.0],
];
const G: [[f64; STAGES - 1]; STAGES] = [
    [0.0; 5],
    [-5.6688, 0.0, 0.0, 0.0, 0.0],
    [-2.430_093_356_833_875, -0.206_359_915_709_191_5, 0.0, 0.0, 0.0],
    [-0.107_352_905_815_137_5, -9.594_562_251_023_355, -20.470_286_148_096_16, 0.0, 0.0],
    [7.496_443_313_967_647, -10.246_804_314_643_52, -33.999_903_528_199_05, 11.708_908_932_061_6, 0.0],
    [
        8.083_246_795_921_522,
        -7.981_132_988_064_893,
        -31.521_594_328_743_71,
        16.319_305_431_231_36,
        -6.058_818_238_834_054,
    ],
];
/// The weights of the stages in the last two terms of the interpolant, which is of order 3.
const DENSE: [[f64; STAGES - 1]; 2] = [
    [
        10.126_235_083_445_86,
        -7.487_995_877_610_167,
        -34.800_918_615_557_47,
        -7.992_771_707_568_823,
        1.025_137_723_295_662,
    ],
    [
        -0.676_280_339_280_125_3,
        6.087_714_651_680_015,
        16.430_843_208_924_78,
        24.767_225_114_183_86,
        -6.594_389_125_716_872,
    ],
];

/// The part of the step at which the interpolant is checked. At one half, an odd error would not show.
const CHECKED: f64 = 0.6;

/// The coefficients of one solve.
struct Solve {
    a: [f64; STAGES],
    g: [f64; STAGES],
    c: f64,
    d: f64,
}

impl Solve {
    fn number(i: usize) -> Self {
        let padded = |row: [f64; STAGES - 1], last: f64| std::array::from_fn(|j| row.get(j).copied().unwrap_or(last));
        if i < STAGES {
            return Self { a: padded(A[i], 0.0), g: padded(G[i], 0.0), c: C[i], d: D[i] };
        }
        let (change, [first, second], s) = (padded(A[STAGES - 1], 1.0), DENSE.map(|row| padded(row, 0.0)), CHECKED);
        let a = std::array::from_fn(|j| s * (change[j] + (1.0 - s) * (first[j] + s * second[j])));
        let g = std::array::from_fn(|j| -(change[j] + (1.0 - 2.0 * s) * first[j] + s * (2.0 - 3.0 * s) * second[j]));
        Self { a, g, c: s, d: 0.0 }
    }
}

/// The value at the part `s` of a step, from the start, the change over the step, and two terms that bend the line.
pub fn interpolate<'b>([start, change, first, second]: [Term<'b>; 4], s: Term<'b>) -> Term<'b> {
    s.fma((s.like(1.0) - s).fma(s.fma(second, first), change), start)
}

/// One state's k of each stage, then the error of its interpolant.
type Solutions = [Local; STAGES + 1];

pub struct Attempt<'b> {
    /// The mean square of the error over the tolerance.
    pub error: Term<'b>,
    cell: &'b Cell<'b>,
    starts: Vec<Term<'b>>,
    changes: Vec<Term<'b>>,
    /// By state, over the tolerance.
    errors: Vec<Term<'b>>,
    /// By state.
    stages: Vec<Solutions>,
}

impl<'b> Attempt<'b> {
    pub fn new(cell: &'b Cell<'b>, elimination: &Elimination, step: Term<'b>, tolerance: Tolerance<'b>) -> Self {
        let (b, zero, starts) = (cell.b, cell.b.constant(0.0), cell.states());
        let stages = solve_stages(cell, elimination, &starts, step);

        let last = A[STAGES - 1].map(|weight| b.constant(weight));
        let changes: Vec<_> = stages.iter().map(|k| combine(last, k) + b.get(k[STAGES - 1])).collect();
        let error = |state: usize| {
            let size = starts[state].abs().max((starts[state] + changes[state]).abs());
            // A NaN in any solve reaches the last, and `max` passes on its second operand's.
            let [at_end, within] = [STAGES - 1, STAGES].map(|solve| b.get(stages[state][solve]).abs());
            at_end.max(within) / size.fma(tolerance.relative, cell.absolute_tolerance(tolerance, state))
        };
        let errors: Vec<_> = (0..starts.len()).map(error).collect();
        let error = errors.iter().fold(zero, |sum, error| error.fma(*error, sum)) * (1.0 / starts.len().max(1) as f64);
        Self { error, cell, starts, changes, errors, stages }
    }

    /// The terms for [`interpolate`].
    pub fn interpolant(&self, state: usize) -> [Term<'b>; 4] {
        let [first, second] = DENSE.map(|row| combine(row.map(|w| self.cell.b.constant(w)), &self.stages[state]));
        [self.starts[state], self.changes[state], first, second]
    }

    /// The state with the largest error, or the first whose error is not finite.
    pub fn culprit(&self) -> Term<'b> {
        let b = self.cell.b;
        let worse = |(culprit, worst): (Term<'b>, Term<'b>), (error, state): (&Term<'b>, u32)| {
            let size = is_finite(*error).select(error.abs(), f64::INFINITY);
            (size.gt(worst).select(b.constant(f64::from(state)), culprit), size.max(worst))
        };
        self.errors.iter().zip(0..).fold((b.constant(0.0), b.constant(0.0)), worse).0
    }

    /// What the step should be multiplied by, for an error of about 0.4. It is the least if the error is NaN.
    pub fn growth(&self) -> Term<'b> {
        (self.error.like(0.8) / self.error.sqrt().sqrt().sqrt()).max(0.2).min(6.0)
    }
}

/// One loop serves all solves, so that there is one copy of the rates. The result is by state.
fn solve_stages<'b>(cell: &Cell<'b>, elimination: &Elimination, starts: &[Term<'b>], step: Term<'b>) -> Vec<Solutions> {
    let (b, system, zero) = (cell.b, cell.system, cell.b.constant(0.0));
    let (time, per_time) = (cell.get(Field::Time), b.constant(1.0) / step);
    let released = Some(cell.get(Field::Released));

    // The slope of a root next to 0 holds for less than the shortest step. An explicit step gets away from there.
    let too_steep = cell.get(Field::Refused).equals(CORNERED).select(zero, f64::INFINITY);
    // Each entry is computed when the elimination comes to it, so that few wait in memory.
    let (mut factors, mut by_time) = (vec![zero; elimination.stored()], Vec::new());
    cell.evaluating(time, &|state| starts[state], released, |value| {
        let mut entry = |k: usize| {
            let entry = value(system.jacobian[k].value);
            entry.abs().lt(too_steep).select(entry, 0.0)
        };
        elimination.factor(&mut entry, per_time * (1.0 / GAMMA), zero, &mut factors, &mut vec![zero; starts.len()]);
        let partials = system.jacobian.iter().enumerate();
        by_time.extend(partials.filter(|(_, at)| at.column == starts.len()).map(|(k, at)| (at.row, entry(k))));
    });

    let stages: Vec<Solutions> = starts.iter().map(|_| std::array::from_fn(|_| b.local(Type::F64))).collect();
    // A solve's arguments, and then its right-hand sides.
    let work: Vec<_> = starts.iter().map(|_| b.local(Type::F64)).collect();
    let set_work = |terms: &[Term<'b>]| work.iter().zip(terms).for_each(|(&local, &term)| b.set(local, term));
    let is_sound = b.local_from(b.constant(true));
    b.count(0, STAGES as i64 + 1, |stage| {
        let of_stage = |entry: &dyn Fn(Solve) -> f64| {
            b.lookup(&std::array::from_fn::<_, 16, _>(|i| entry(Solve::number(i))), stage)
        };
        // A large model's stages do not fit in a GPU's registers, and loading them is much of a step. So only those
        // that have a weight are read, and only one is written.
        let add_earlier = |weight: &dyn Fn(usize) -> Term<'b>| {
            for j in 0..STAGES {
                b.when(stage.gt(j as i64), || {
                    let weight = weight(j);
                    work.iter().zip(&stages).for_each(|(&sum, k)| b.set(sum, weight.fma(b.get(k[j]), b.get(sum))));
                });
            }
        };
        let (then, drift) = (of_stage(&|solve| solve.c).fma(step, time), of_stage(&|solve| solve.d) * step);
        b.attempt(|| {
            set_work(starts);
            add_earlier(&|j| of_stage(&|solve| solve.a[j]));
            // After a switch, a step is often so much too long that a stage is not finite. That spoils the later ones
            // through `g`; in the rates it would only send the whole vector or warp down their slow path again.
            if !system.switches.is_empty() {
                b.when(!b.get(is_sound), || set_work(starts));
            }
            set_work(&cell.evaluate(&system.rates, then, &|state| b.get(work[state]), released));
        });
        by_time.iter().for_each(|&(row, entry)| b.set(work[row], drift.fma(entry, b.get(work[row]))));
        add_earlier(&|j| of_stage(&|solve| solve.g[j]) * per_time);
        let mut sides: Vec<_> = work.iter().map(|&side| b.get(side)).collect();
        elimination.solve(&factors, zero, &mut sides);
        if !system.switches.is_empty() {
            b.set(is_sound, !cell.any(sides.iter().map(|&side| !is_finite(side))));
        }
        for i in 0..=STAGES {
            b.when(stage.equals(i as i64), || stages.iter().zip(&sides).for_each(|(k, side)| b.set(k[i], *side)));
        }
    });
    stages
}

fn combine<'b, const N: usize>(weights: [Term<'b>; N], stages: &Solutions) -> Term<'b> {
    let b = weights[0].builder;
    (1..N).fold(weights[0] * b.get(stages[0]), |sum, j| weights[j].fma(b.get(stages[j]), sum))
}
