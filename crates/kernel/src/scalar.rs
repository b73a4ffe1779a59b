//! The language's types and single values of them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// Never in a buffer or in group memory.
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    pub const ALL: [Self; 5] = [Self::Bool, Self::I32, Self::I64, Self::F32, Self::F64];

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

/// A value by its bits, zero-extended, so that equality is identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    pub ty: Type,
    pub bits: u64,
}

impl Scalar {
    pub fn zero(ty: Type) -> Self {
        Self { ty, bits: 0 }
    }

    /// The value as the nearest `f64`.
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self.ty {
            Type::F64 => f64::from_bits(self.bits),
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            Type::I32 => (self.bits as i32).into(),
            Type::Bool | Type::I64 => self.bits as i64 as f64,
        }
    }

    /// The value as an integer, truncated.
    #[inline]
    pub fn to_i64(self) -> i64 {
        match self.ty {
            Type::Bool | Type::I64 => self.bits as i64,
            Type::I32 => (self.bits as i32).into(),
            Type::F32 | Type::F64 => self.to_f64() as i64,
        }
    }
}

macro_rules! from_native {
    ($($native:ty => $ty:ident, $bits:expr;)*) => {$(
        impl From<$native> for Scalar {
            #[inline(always)]
            fn from(value: $native) -> Self {
                Self { ty: Type::$ty, bits: $bits(value) }
            }
        }
    )*};
}

from_native! {
    bool => Bool, u64::from;
    i32 => I32, |value: i32| u64::from(value as u32);
    i64 => I64, |value: i64| value as u64;
    f32 => F32, |value: f32| u64::from(value.to_bits());
    f64 => F64, f64::to_bits;
}
