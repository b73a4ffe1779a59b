//! How a table's rows divide the range of its abscissa.

use blastema_kernel::{Term, Type};
use blastema_model::{Scale, Unit};

const ROWS_PER_MILLIVOLT: f64 = 32.0;
/// ±128 mV, or twice that for the difference of two voltages.
const VOLTAGE_ROWS: u32 = 8192;

/// 32 octaves of 256 rows, as the exponent and the top of the mantissa count them.
const OCTAVE_BITS: i64 = 5;
const ROW_BITS: i64 = 8;
const MANTISSA_BITS: i64 = 52;
/// The octaves start at the power of two below this, in mol/m³. So they end between 0.26 and 0.52 mol/L.
const LEAST_CONCENTRATION: f64 = 1.2e-7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    /// Even steps on both sides of 0. The number of rows is a power of two.
    Linear { rows: u32, rows_per_unit: f64 },
    /// Even steps within each octave, from a power of two up.
    Logarithmic { start: f64 },
}

/// Where an abscissa lies in a table.
pub struct Position<'b> {
    /// Always a row of the table, but the right one only if `inside`.
    pub row: Term<'b>,
    /// From −½ at the row's start to ½ at its end.
    pub offset: Term<'b>,
    pub inside: Term<'b>,
}

impl Axis {
    pub fn for_voltage(unit: &Unit) -> Option<Self> {
        let millivolt = Scale::named("volt")?.scaled(1.0, -3.0);
        let rows_per_unit = unit.scale.as_ref()?.convert(ROWS_PER_MILLIVOLT, &millivolt)?;
        (rows_per_unit.is_normal() && rows_per_unit > 0.0).then_some(Self::Linear { rows: VOLTAGE_ROWS, rows_per_unit })
    }

    pub fn for_concentration(unit: &Unit) -> Option<Self> {
        let standard = Scale::named("mole")?.times(&Scale::named("metre")?.power(-3.0));
        let least = standard.convert(LEAST_CONCENTRATION, unit.scale.as_ref()?)?;
        let start = f64::from_bits(least.to_bits() >> MANTISSA_BITS << MANTISSA_BITS);
        (1e-200..1e200).contains(&start).then_some(Self::Logarithmic { start })
    }

    /// The axis for the difference of two values on this one.
    pub fn for_difference(self) -> Option<Self> {
        let Self::Linear { rows_per_unit, .. } = self else { return None };
        Some(Self::Linear { rows: 2 * VOLTAGE_ROWS, rows_per_unit })
    }

    pub fn rows(self) -> u32 {
        match self {
            Self::Linear { rows, .. } => rows,
            Self::Logarithmic { .. } => 1 << (OCTAVE_BITS + ROW_BITS),
        }
    }

    pub fn abscissa(self, row: u32, offset: f64) -> f64 {
        match self {
            Self::Linear { rows, rows_per_unit } => (f64::from(row) - f64::from(rows / 2) + offset) / rows_per_unit,
            Self::Logarithmic { start } => {
                let edge = |row: u32| f64::from_bits(start.to_bits() + (u64::from(row) << (MANTISSA_BITS - ROW_BITS)));
                edge(row) + (edge(row + 1) - edge(row)) * (offset + 0.5)
            }
        }
    }

    pub fn contains(self, x: f64) -> bool {
        (self.abscissa(0, 0.0)..self.abscissa(self.rows() - 1, 0.0)).contains(&x)
    }

    pub fn locate(self, x: Term) -> Position {
        let last_row = i64::from(self.rows() - 1);
        match self {
            Self::Linear { rows, rows_per_unit } => {
                // Adding 1.5·2^52 leaves the nearest whole number in the low bits.
                let rounder = 1.5 * (1_u64 << MANTISSA_BITS) as f64 + f64::from(rows / 2);
                let shifted = x.fma(rows_per_unit, rounder);
                // With a low word of zero, a GPU need test only the high one.
                let reach = f64::from_bits(self.abscissa(rows - 1, 0.0).to_bits() >> 32 << 32);
                let offset = x.fma(rows_per_unit, x.like(rounder) - shifted);
                Position { row: shifted.bitcast(Type::I64) & last_row, offset, inside: x.abs().lt(reach) }
            }
            Self::Logarithmic { start } => {
                let bits = x.bitcast(Type::I64) - start.to_bits() as i64;
                let within_row = ((bits << ROW_BITS) & ((1 << MANTISSA_BITS) - 1)) | 1_f64.to_bits() as i64;
                Position {
                    row: (bits >> (MANTISSA_BITS - ROW_BITS)) & last_row,
                    offset: within_row.bitcast(Type::F64) - 1.5,
                    inside: (bits >> (MANTISSA_BITS + OCTAVE_BITS)).equals(0),
                }
            }
        }
    }
}
