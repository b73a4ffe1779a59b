//! Elementary functions, written once in the kernel language so that every back end gives the same bits.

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
        let (x, b) = (operands[0], operands[0].builder);
        match self {
            Self::Exp => {
                let reduced = |x: Term<'b>| {
                    let k = (x * std::f64::consts::LOG2_E).round();
                    let r = k.fma(-2.3190468138462996e-17, k.fma(-std::f64::consts::LN_2, x));
                    let series = (1..=13).rev().fold(x.like(1.0), |sum, n| sum.fma(r * (1.0 / f64::from(n)), 1.0));
                    let half = (k * 0.5).floor();
                    let power =
                        |k: Term<'b>| ((k + (1023.0 + 4503599627370496.0)).bitcast(Type::I64) << 52).bitcast(Type::F64);
                    series * power(half) * power(k - half)
                };
                let result = b.local_from(reduced(x));
                b.rarely(!x.abs().lt(704.0), || b.set(result, reduced(x.like(-750.0).max(x.like(750.0).min(x)))));
                b.get(result)
            }
            Self::Log => {
                let bits = x.bitcast(Type::I64);
                let k = (bits - 0x3fe6_a09e_0000_0000).shift_right_signed(52);
                let m = (bits - (k << 52)).bitcast(Type::F64);
                let s = (m - 1.0) / (m + 1.0);
                let series = (0..12).rev().fold(x.like(0.0), |sum, n| sum.fma(s * s, 2.0 / f64::from(2 * n + 1)));
                let result = b.local_from(k.convert(Type::F64).fma(std::f64::consts::LN_2, s * series));
                b.rarely(!(x.gt(0.0) & x.lt(f64::INFINITY)), || {
                    b.set(result, x.equals(0.0).select(x.like(f64::NEG_INFINITY), x.sqrt()));
                });
                b.get(result)
            }
            Self::Pow => b.call(Self::Exp, &[operands[1] * b.call(Self::Log, &[x])]),
            _ => todo!("{self:?}"),
        }
    }
}
