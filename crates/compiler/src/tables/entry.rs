//! One row's straight line in 64 bits, because loads limit a kernel with tables.
//!
//! The low word is the slope: a float32, or the high word of a float64. The value is the high word as a float32, or
//! the whole entry as a float64, chosen as near as its given low word allows.

use blastema_kernel::{Term, Type};

/// Stands where no line is good enough. It is a NaN in both widths.
pub const MISSING: u64 = 0x7fff_ffff << 32;

const HALF_WORD: u64 = 1 << 31;

/// `value` is at the middle of the row, and `slope` is the change across it.
pub fn pack(value: f64, slope: f64, width: Type) -> u64 {
    if width == Type::F32 {
        return u64::from((value as f32).to_bits()) << 32 | u64::from((slope as f32).to_bits());
    }
    let low = slope.to_bits().wrapping_add(HALF_WORD) >> 32;
    let size = (value.abs().to_bits() + HALF_WORD).saturating_sub(low) >> 32 << 32 | low;
    f64::from_bits(size).copysign(value).to_bits()
}

/// The value and the slope that a kernel sees.
pub fn unpack(entry: u64, width: Type) -> [f64; 2] {
    if width == Type::F32 {
        [entry >> 32, entry].map(|word| f32::from_bits(word as u32).into())
    } else {
        [entry, entry << 32].map(f64::from_bits)
    }
}

/// The same in a kernel.
pub fn line(entry: Term, width: Type) -> [Term; 2] {
    if width == Type::F32 {
        [entry >> 32, entry].map(|word| word.convert(Type::I32).bitcast(width))
    } else {
        [entry, entry << 32].map(|bits| bits.bitcast(width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_keeps_twenty_bits_of_each() {
        for (value, slope) in [(1.0, 0.0), (-0.3, 1e-5), (1.999_999_9, -7.0), (3e-200, -1e-203), (0.0, 0.0)] {
            let [near_value, near_slope] = unpack(pack(value, slope, Type::F64), Type::F64);
            assert!((near_value - value).abs() <= value.abs() / f64::from(1 << 20), "{value} is {near_value}");
            assert!((near_slope - slope).abs() <= slope.abs() / f64::from(1 << 21), "{slope} is {near_slope}");
        }
        assert!([Type::F32, Type::F64].iter().all(|&width| unpack(MISSING, width)[0].is_nan()));
    }
}
