//! Sums over an atom's partners, in fixed point.
//!
//! Each term is scaled to lie within ±1 and added to 3, which rounds it to a multiple of 2⁻⁵¹ and leaves that
//! multiple in the low bits. The bits are summed as integers. So a sum depends neither on the order of the partners
//! nor on those beyond the cut-off, and any way of finding them gives the same result. The force of one atom on
//! another is exactly opposite to that on itself.
//!
//! A number outside [2, 4) has a sign or exponent bit that 3 lacks, unless it is zero or subnormal, which only a term
//! of exactly −3 gives. So the OR of all the bits shows an overflow or a NaN.

use std::array::from_fn;

use blastema_device::DeviceKind;
use blastema_kernel::{Builder, Local, Memory, Term, Type};

use super::Writer;
use super::space::{Triple, dot, minus};
use crate::layout::Buffer;
use crate::potential::{Pair, Truncation};
use crate::setup::Setup;

const OFFSET: f64 = 3.0;
const RESOLUTION: f64 = 2.0 * f64::EPSILON;
/// The largest force or energy of a pair, in units of the system's own. Lennard-Jones atoms reach it at 0.57σ.
const RANGE: f64 = 65536.0;
/// With more species, coefficients are loaded for each pair rather than chosen among registers.
const MOST_CHOSEN: usize = 3;
/// A GPU thread runs in order, so it needs independent pairs side by side.
const SIDE_BY_SIDE: i64 = 4;

#[derive(Clone, Copy)]
enum Column {
    CutoffSquared,
    /// Where the potential is evaluated, to no effect, for a partner that does not count.
    HarmlessSquare,
    /// The shifted energy is the plain one, less this and less `ShiftSlope` times the distance.
    ShiftEnergy,
    ShiftSlope,
    /// The first of the potential's own.
    Parameters,
}

pub(crate) struct PairTable {
    /// Each with a value for every ordered pair of species.
    columns: Vec<Vec<f64>>,
    /// Powers of two, so that scaling is exact.
    force_range: f64,
    energy_range: f64,
}

impl PairTable {
    pub fn new(setup: &Setup) -> Self {
        let potential = &setup.potential;
        let hottest = setup.exchange.temperatures.iter().map(|&t| 1.0 / setup.beta(t)).fold(0.0, f64::max);
        let energy = potential.energy_scale().max(hottest) * RANGE;
        let power_of_two = |x: f64| f64::from_bits(x.to_bits() >> 52 << 52);
        let (force_range, energy_range) = (power_of_two(energy / potential.length_scale()), power_of_two(energy));
        let row = |pair: &Pair| {
            let is_cut = pair.cutoff.is_finite();
            let [energy, slope] = if is_cut { potential.at(pair, pair.cutoff) } else { [0.0; 2] };
            let tilts = potential.truncation == Truncation::ForceShift;
            let shift = if tilts { [energy - slope * pair.cutoff, slope] } else { [energy, 0.0] };
            let harmless = if is_cut { pair.cutoff } else { pair.parameters[1] };
            let mut row = vec![pair.cutoff * pair.cutoff, harmless * harmless, shift[0], shift[1]];
            if potential.is_lennard_jones {
                let (epsilon, square) = (pair.parameters[0], pair.parameters[1] * pair.parameters[1]);
                let sixth = square * square * square;
                row.extend([48.0 * sixth, -24.0].map(|factor| factor * epsilon * sixth / force_range));
            } else {
                row.extend(&pair.parameters);
            }
            row
        };
        let rows: Vec<Vec<f64>> = potential.pairs.iter().map(row).collect();
        let columns = (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect();
        Self { columns, force_range, energy_range }
    }

    pub fn values(&self) -> Vec<f64> {
        self.columns.concat()
    }
}

#[derive(Clone, Copy)]
pub struct Atom<'b> {
    pub position: Triple<'b>,
    /// `None` if there is only one species.
    pub kind: Option<Term<'b>>,
    /// Equal for an atom and itself only.
    pub identity: Term<'b>,
}

/// A column, as seen from one atom.
enum Coefficient<'b> {
    /// One value, or one for each species of the partner.
    Among(Vec<Term<'b>>),
    From(Term<'b>),
}

pub struct PairSums<'w, 'b> {
    w: &'w Writer<'b>,
    own: Atom<'b>,
    coefficients: Vec<Coefficient<'b>>,
    /// The force, then if measuring the energy, the sampled energy and the virial.
    sums: Vec<Local>,
    all_bits: Local,
    partners: Term<'b>,
}

/// The sums over some of an atom's partners, still as integers.
pub struct Subtotal<'b> {
    sums: Vec<Term<'b>>,
    all_bits: Term<'b>,
}

pub struct PairResult<'b> {
    pub force: Triple<'b>,
    /// Half of each of the atom's pairs.
    pub shares: Option<Triple<'b>>,
    pub overflowed: Term<'b>,
}

fn sums(measures: bool) -> usize {
    if measures { 6 } else { 3 }
}

impl<'w, 'b> PairSums<'w, 'b> {
    pub fn new(w: &'w Writer<'b>, own: Atom<'b>, partners: Term<'b>, measures: bool) -> Self {
        let (b, species) = (w.b, w.setup.potential.species());
        let coefficient = |(index, column): (usize, &Vec<f64>)| {
            let Some(kind) = own.kind.filter(|_| column.iter().any(|value| *value != column[0])) else {
                return Coefficient::Among(vec![b.parameter(column[0])]);
            };
            let row = (kind + (index * species) as i64) * species as i64;
            if species > MOST_CHOSEN {
                return Coefficient::From(row);
            }
            Coefficient::Among((0..species as i64).map(|other| w.load(Buffer::PairTable, row + other)).collect())
        };
        let coefficients = w.table.columns.iter().enumerate().map(coefficient).collect();
        let zero = || b.local_from(b.constant(0_i64));
        let sums = (0..sums(measures)).map(|_| zero()).collect();
        Self { w, own, coefficients, sums, all_bits: zero(), partners }
    }

    /// Visits all the partners, which may include the atom itself. `imaged` may be off where it changes nothing.
    pub fn visit(&self, imaged: bool, partner: impl Fn(Term<'b>) -> Atom<'b>) {
        let together = if self.w.device == DeviceKind::Gpu { SIDE_BY_SIDE } else { 1 };
        let (b, rounds) = (self.w.b, self.partners / together);
        b.attempt(|| {
            self.visit_rounds(imaged, rounds, |round| (0..together).map(|k| partner(round * together + k)).collect());
            if together > 1 {
                b.count(rounds * together, self.partners, |index| self.add(imaged, partner(index)));
            }
        });
    }

    /// Visits partners several at a time. It belongs in an attempt.
    pub fn visit_rounds(&self, imaged: bool, rounds: Term<'b>, partners: impl FnOnce(Term<'b>) -> Vec<Atom<'b>>) {
        self.w.b.count(0, rounds, |round| partners(round).into_iter().for_each(|partner| self.add(imaged, partner)));
    }

    fn coefficient(&self, column: usize, other: &Atom<'b>) -> Term<'b> {
        match (&self.coefficients[column], other.kind) {
            (Coefficient::Among(values), Some(kind)) => {
                (1..values.len()).fold(values[0], |chosen, k| kind.equals(k as i64).select(values[k], chosen))
            }
            (Coefficient::Among(values), None) => values[0],
            (Coefficient::From(row), kind) => self.w.load(Buffer::PairTable, kind.map_or(*row, |kind| *row + kind)),
        }
    }

    fn add(&self, imaged: bool, other: Atom<'b>) {
        let (w, b, table, potential) = (self.w, self.w.b, self.w.table, &self.w.setup.potential);
        let column = |column: Column| self.coefficient(column as usize, &other);
        let parameters = (Column::Parameters as usize..self.coefficients.len()).map(|k| self.coefficient(k, &other));
        let (parameters, measures) = (parameters.collect::<Vec<_>>(), self.sums.len() > 3);

        let separation = minus(self.own.position, other.position);
        let separation = w.cell.filter(|_| imaged).map_or(separation, |cell| cell.nearest_image(separation));
        let square = dot(separation, separation);
        let counts = square.lt(column(Column::CutoffSquared)) & self.own.identity.differs(other.identity);
        let square = counts.select(square, column(Column::HarmlessSquare));
        let over_distance = || (b.constant(1.0) / square.sqrt()) * b.parameter(1.0 / table.force_range);

        // `push` is the scaled force over the distance.
        let (mut push, energy);
        if potential.is_lennard_jones {
            let inverse = b.constant(1.0) / square;
            let (fourth, [repulsion, attraction]) = (inverse * inverse, [parameters[0], parameters[1]]);
            let sixth = fourth * inverse;
            push = sixth.fma(repulsion, attraction) * (fourth * fourth);
            let scale = || b.parameter(table.force_range / 6.0);
            energy = measures.then(|| (sixth * 0.5).fma(repulsion, attraction) * sixth * scale());
        } else {
            let [value, slope] = potential.curve.write(b, &[&[square.sqrt()], parameters.as_slice()].concat());
            (push, energy) = (-slope * over_distance(), measures.then_some(value));
        }
        let tilts = potential.truncation == Truncation::ForceShift;
        if tilts {
            push = column(Column::ShiftSlope).fma(over_distance(), push);
        }
        let push = counts.select(push, 0.0);
        let mut terms = separation.map(|along| along.fma(push, OFFSET)).to_vec();

        if let Some(energy) = energy {
            let mut shifted = energy - column(Column::ShiftEnergy);
            if tilts {
                shifted = shifted - column(Column::ShiftSlope) * square.sqrt();
            }
            let reported = if potential.truncation.jumps() { energy } else { shifted };
            let scale = b.parameter(1.0 / table.energy_range);
            let virial = push * square * b.parameter(table.force_range);
            terms.extend([reported, shifted, virial].map(|term| counts.select(term, 0.0).fma(scale, OFFSET)));
        }
        for (term, &sum) in terms.into_iter().zip(&self.sums) {
            b.set(sum, b.get(sum) + term.bitcast(Type::I64));
            b.set(self.all_bits, b.get(self.all_bits) | term.bitcast(Type::I64));
        }
    }

    pub fn subtotal(&self) -> Subtotal<'b> {
        let (b, offsets) = (self.w.b, self.partners * OFFSET.to_bits() as i64);
        Subtotal { sums: self.sums.iter().map(|&sum| b.get(sum) - offsets).collect(), all_bits: b.get(self.all_bits) }
    }

    pub fn finish(self) -> PairResult<'b> {
        self.subtotal().finish(self.w)
    }
}

impl<'b> Subtotal<'b> {
    /// Group memory for so many.
    pub fn arrays(b: &Builder, measures: bool, count: u32) -> Vec<Memory> {
        (0..=sums(measures)).map(|_| b.group_array(Type::I64, count)).collect()
    }

    pub fn store(&self, arrays: &[Memory], index: Term<'b>) {
        let words = [&self.all_bits].into_iter().chain(&self.sums);
        arrays.iter().zip(words).for_each(|(&array, &word)| index.builder.store(array, index, word));
    }

    pub fn load(arrays: &[Memory], index: Term<'b>) -> Self {
        let load = |&array: &Memory| index.builder.load(array, index);
        Self { all_bits: load(&arrays[0]), sums: arrays[1..].iter().map(load).collect() }
    }

    pub fn plus(self, other: Self) -> Self {
        let sums = self.sums.into_iter().zip(other.sums).map(|(own, other)| own + other).collect();
        Self { sums, all_bits: self.all_bits | other.all_bits }
    }

    pub(super) fn finish(self, w: &Writer<'b>) -> PairResult<'b> {
        let overflowed = (self.all_bits >> 52).gt(OFFSET.to_bits() as i64 >> 52);
        // What overflowed may hold a NaN's bits, which differ between devices.
        let total = |first: usize, range: f64| {
            let unit = w.b.parameter(range * RESOLUTION);
            from_fn(|k| (!overflowed).select(self.sums[first + k], 0).convert(Type::F64) * unit)
        };
        let shares = (self.sums.len() > 3).then(|| total(3, w.table.energy_range / 2.0));
        PairResult { force: total(0, w.table.force_range), shares, overflowed }
    }
}
