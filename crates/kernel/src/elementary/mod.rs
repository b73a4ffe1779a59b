//! Elementary functions, written once in the kernel language so that every back end gives the same bits.

use serde::{Deserialize, Serialize};

use crate::ir::{Body, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Elementary {
    Exp,
    Expm1,
    Log,
    Log10,
    /// Two operands, with the special cases of C's `pow`.
    Pow,
    /// Two operands: C's `fmod`, which is exact.
    Fmod,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    /// NaN unless the operand is a whole number from 0 up.
    Factorial,
}

/// A pure function of `F64`s, which its body reads as [`crate::Op::Argument`]s. It touches no memory, may call
/// other functions without recursion, and ends for any operands even with its rare branches left out.
#[derive(Clone, Debug)]
pub struct Function {
    pub operands: usize,
    pub body: Body,
    pub result: Value,
}

impl Elementary {
    pub fn definition(self) -> &'static Function {
        todo!()
    }
}
