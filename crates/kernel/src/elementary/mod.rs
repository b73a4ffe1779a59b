//! Elementary functions, written once in the kernel language so that every back end gives the same bits.
//!
//! Each is straight code for ordinary operands, with at most one rare branch for the rest. The straight code may pick
//! a NaN's bits apart, but only where that cannot change the result.

mod circular;
mod constants;
mod discrete;
mod exponential;
mod logarithm;
mod parts;
mod single;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::ir::{Body, Value};
use crate::{Builder, Term, Type};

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
    /// In the order of declaration.
    pub const ALL: [Self; 19] = {
        use Elementary::*;
        [
            Exp, Expm1, Log, Log10, Pow, Fmod, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
            Factorial,
        ]
    };

    pub fn operands(self) -> usize {
        if matches!(self, Self::Pow | Self::Fmod) { 2 } else { 1 }
    }

    pub fn definition(self) -> &'static Function {
        static DEFINITIONS: [OnceLock<Function>; Elementary::ALL.len()] = [const { OnceLock::new() }; _];
        DEFINITIONS[self as usize].get_or_init(|| {
            let builder = Builder::new("");
            let operands: Vec<_> = (0..self.operands()).map(|_| builder.argument(Type::F64)).collect();
            let result = self.write(&operands).value;
            Function { operands: operands.len(), body: builder.finish().body, result }
        })
    }

    fn write<'b>(self, operands: &[Term<'b>]) -> Term<'b> {
        let x = operands[0];
        match self {
            Self::Exp => exponential::exp(x),
            Self::Expm1 => exponential::expm1(x),
            Self::Log => logarithm::log(x),
            Self::Log10 => logarithm::log10(x),
            Self::Pow => logarithm::pow(x, operands[1]),
            Self::Fmod => discrete::fmod(x, operands[1]),
            Self::Sin => circular::sin(x),
            Self::Cos => circular::cos(x),
            Self::Tan => circular::tan(x),
            Self::Asin => circular::asin(x),
            Self::Acos => circular::acos(x),
            Self::Atan => circular::atan(x),
            Self::Sinh => exponential::sinh(x),
            Self::Cosh => exponential::cosh(x),
            Self::Tanh => exponential::tanh(x),
            Self::Asinh => logarithm::asinh(x),
            Self::Acosh => logarithm::acosh(x),
            Self::Atanh => logarithm::atanh(x),
            Self::Factorial => discrete::factorial(x),
        }
    }
}
