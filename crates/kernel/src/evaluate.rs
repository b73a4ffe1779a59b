//! What each operation means, on single values. The interpreter and constant folding both use these definitions.
//!
//! They are always inlined, so that a caller that fixes the operation and the type is left with the bare arithmetic.
//! All panic on types that [`crate::verify`] would refuse.

use crate::ir::{BinaryOp, Comparison, Op, Statement, UnaryOp, Value};
use crate::{Elementary, Scalar, Type};

/// Evaluates `$float` or `$integer` with each operand's name rebound to its native value. `Bool` counts as `I64`.
macro_rules! native {
    ($ty:expr, $($x:ident),*; $float:expr, $integer:expr) => {
        match $ty {
            Type::F64 => {
                $(let $x = f64::from_bits($x.bits);)*
                Scalar::from($float)
            }
            Type::F32 => {
                $(let $x = f32::from_bits($x.bits as u32);)*
                Scalar::from($float)
            }
            Type::I32 => {
                $(let $x = $x.bits as i32;)*
                Scalar::from($integer)
            }
            Type::I64 | Type::Bool => {
                $(let $x = $x.bits as i64;)*
                Scalar::from($integer)
            }
        }
    };
}

#[cold]
fn undefined() -> ! {
    panic!("the operation is not defined on this type")
}

impl UnaryOp {
    #[inline(always)]
    pub fn evaluate(self, a: Scalar) -> Scalar {
        if (self, a.ty) == (Self::Not, Type::Bool) {
            return Scalar { bits: a.bits ^ 1, ..a };
        }
        native!(a.ty, a;
            match self {
                Self::Negate => -a,
                Self::Abs => a.abs(),
                Self::Sqrt => a.sqrt(),
                Self::Floor => a.floor(),
                Self::Ceiling => a.ceil(),
                Self::Truncate => a.trunc(),
                Self::Round => a.round_ties_even(),
                Self::Not => undefined(),
            },
            match self {
                Self::Negate => a.wrapping_neg(),
                Self::Not => !a,
                _ => undefined(),
            }
        )
    }
}

impl BinaryOp {
    #[inline(always)]
    pub fn evaluate(self, a: Scalar, b: Scalar) -> Scalar {
        let ty = a.ty;
        let result = native!(ty, a, b;
            match self {
                Self::Add => a + b,
                Self::Subtract => a - b,
                Self::Multiply => a * b,
                Self::Divide => a / b,
                Self::Min => if a < b { a } else { b },
                Self::Max => if a > b { a } else { b },
                _ => undefined(),
            },
            match self {
                Self::Add => a.wrapping_add(b),
                Self::Subtract => a.wrapping_sub(b),
                Self::Multiply => a.wrapping_mul(b),
                Self::Divide => if b == 0 { 0 } else { a.wrapping_div(b) },
                Self::Remainder => if b == 0 { a } else { a.wrapping_rem(b) },
                Self::Min => a.min(b),
                Self::Max => a.max(b),
                Self::And => a & b,
                Self::Or => a | b,
                Self::Xor => a ^ b,
                Self::ShiftLeft => a.wrapping_shl(b as u32),
                Self::ShiftRight => a.cast_unsigned().wrapping_shr(b as u32).cast_signed(),
                Self::ShiftRightSigned => a.wrapping_shr(b as u32),
            }
        );
        Scalar { ty, ..result }
    }
}

impl Comparison {
    /// The result is a `Bool`.
    #[inline(always)]
    pub fn evaluate(self, a: Scalar, b: Scalar) -> Scalar {
        native!(a.ty, a, b; self.holds(a, b), self.holds(a, b))
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Equal => a == b,
            Self::NotEqual => a != b,
        }
    }
}

impl Scalar {
    /// See [`Op::Fma`].
    #[inline(always)]
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        match self.ty {
            Type::F64 => f64::from_bits(self.bits).mul_add(factor.to_f64(), addend.to_f64()).into(),
            Type::F32 => {
                let [a, b, c] = [self.bits as u32, factor.bits as u32, addend.bits as u32];
                f32::from_bits(a).mul_add(f32::from_bits(b), f32::from_bits(c)).into()
            }
            Type::Bool | Type::I32 | Type::I64 => undefined(),
        }
    }

    /// See [`Op::Convert`].
    #[inline(always)]
    pub fn convert(self, to: Type) -> Self {
        match (to, self.ty.is_float()) {
            (Type::F64, _) => self.to_f64().into(),
            (Type::F32, true) => (self.to_f64() as f32).into(),
            // Directly, since going through `f64` would round twice.
            (Type::F32, false) => (self.to_i64() as f32).into(),
            (Type::I64, _) => self.to_i64().into(),
            (Type::I32, _) => (self.to_i64() as i32).into(),
            (Type::Bool, _) => undefined(),
        }
    }

    /// Whether the bits beyond the type's width are zero, as they must be.
    pub fn is_well_formed(self) -> bool {
        match self.ty {
            Type::Bool => self.bits <= 1,
            Type::I32 | Type::F32 => self.bits >> 32 == 0,
            Type::I64 | Type::F64 => true,
        }
    }
}

impl Op {
    /// The result, if it follows from the operands alone.
    pub fn evaluate(&self, operand: impl Fn(Value) -> Scalar) -> Option<Scalar> {
        Some(match *self {
            Self::Constant(scalar) => scalar,
            Self::Unary(op, a) => op.evaluate(operand(a)),
            Self::Binary(op, a, b) => op.evaluate(operand(a), operand(b)),
            Self::Compare(comparison, a, b) => comparison.evaluate(operand(a), operand(b)),
            Self::Fma(a, b, c) => operand(a).fma(operand(b), operand(c)),
            Self::Select { condition, then, otherwise } => {
                operand(if operand(condition).bits != 0 { then } else { otherwise })
            }
            Self::Convert(to, a) => operand(a).convert(to),
            Self::Bitcast(ty, a) => Scalar { ty, ..operand(a) },
            Self::Lookup { ref table, index } => {
                Scalar { ty: Type::F64, bits: table[operand(index).bits as usize & (table.len() - 1)] }
            }
            Self::Call(function, ref operands) => {
                function.evaluate(&operands.iter().map(|&value| operand(value).to_f64()).collect::<Vec<_>>()).into()
            }
            Self::Argument(_) | Self::Parameter(_) | Self::Get(_) | Self::Load { .. } => return None,
            Self::Item | Self::GroupIndex | Self::IndexInGroup => return None,
        })
    }
}

impl Elementary {
    /// Runs the definition, and so gives the bits that every device gives.
    ///
    /// # Panics
    /// If the number of operands is wrong.
    pub fn evaluate(self, operands: &[f64]) -> f64 {
        let function = self.definition();
        assert_eq!(operands.len(), function.operands, "the operands of {self:?}");
        let values = vec![0; function.body.values.len()];
        let locals = vec![0; function.body.locals.len()];
        let mut frame = Frame { operands, types: &function.body.values, values, locals };
        frame.run(&function.body.block);
        frame.value(function.result).to_f64()
    }
}

struct Frame<'a> {
    operands: &'a [f64],
    types: &'a [Type],
    values: Vec<u64>,
    locals: Vec<u64>,
}

impl Frame<'_> {
    fn value(&self, value: Value) -> Scalar {
        Scalar { ty: self.types[value.index()], bits: self.values[value.index()] }
    }

    fn holds(&self, condition: Value) -> bool {
        self.values[condition.index()] != 0
    }

    fn run(&mut self, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Let(value, op) => {
                    self.values[value.index()] = match op {
                        Op::Argument(index) => self.operands[*index as usize].to_bits(),
                        Op::Get(local) => self.locals[local.index()],
                        _ => op.evaluate(|operand| self.value(operand)).expect("functions are pure").bits,
                    }
                }
                Statement::Set(local, value) => self.locals[local.index()] = self.values[value.index()],
                Statement::If { condition, then, otherwise } => {
                    self.run(if self.holds(*condition) { then } else { otherwise });
                }
                Statement::Rarely { condition, then } => self.run(if self.holds(*condition) { then } else { &[] }),
                Statement::For { counter, start, end, body } => {
                    for count in self.value(*start).to_i64()..self.value(*end).to_i64() {
                        self.values[counter.index()] = count as u64;
                        self.run(body);
                    }
                }
                Statement::While { test, condition, body } => loop {
                    self.run(test);
                    if !self.holds(*condition) {
                        break;
                    }
                    self.run(body);
                },
                Statement::Attempt(body) => self.run(body),
                Statement::Store { .. } | Statement::Atomic { .. } | Statement::Barrier => {
                    unreachable!("functions are pure")
                }
            }
        }
    }
}
