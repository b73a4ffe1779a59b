//! Values under construction, with Rust's operators.

use crate::ir::{BinaryOp, Comparison, Op, UnaryOp, Value};
use crate::{Builder, Scalar, Type};

#[derive(Clone, Copy)]
pub struct Term<'b> {
    pub builder: &'b Builder,
    pub value: Value,
    pub ty: Type,
}

/// A term, or a Rust literal that takes the type of what it is combined with.
pub trait Operand<'b> {
    fn term(self, builder: &'b Builder, ty: Type) -> Term<'b>;
}

impl<'b> Operand<'b> for Term<'b> {
    fn term(self, _: &'b Builder, _: Type) -> Term<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn term(self, builder: &'b Builder, ty: Type) -> Term<'b> {
        builder.constant(if ty == Type::F32 { Scalar::from(self as f32) } else { self.into() })
    }
}

impl<'b> Operand<'b> for i64 {
    fn term(self, builder: &'b Builder, ty: Type) -> Term<'b> {
        builder.constant(if ty == Type::I32 { Scalar::from(self as i32) } else { self.into() })
    }
}

impl<'b> Operand<'b> for bool {
    fn term(self, builder: &'b Builder, _: Type) -> Term<'b> {
        builder.constant(self)
    }
}

macro_rules! methods {
    (unary: $($unary:ident $u:ident),*; binary: $($binary:ident $b:ident),*; compare: $($compare:ident $c:ident),*) => {
        $(pub fn $unary(self) -> Self {
            self.unary(UnaryOp::$u)
        })*
        $(pub fn $binary(self, other: impl Operand<'b>) -> Self {
            self.binary(BinaryOp::$b, other)
        })*
        $(pub fn $compare(self, other: impl Operand<'b>) -> Self {
            self.compare(Comparison::$c, other)
        })*
    };
}

impl<'b> Term<'b> {
    methods! {
        unary: abs Abs, sqrt Sqrt, floor Floor, ceil Ceiling, trunc Truncate, round Round;
        binary: min Min, max Max, shift_right_signed ShiftRightSigned;
        compare: lt Less, le LessOrEqual, equals Equal, differs NotEqual
    }

    pub fn gt(self, other: impl Operand<'b>) -> Self {
        self.like(other).lt(self)
    }

    pub fn ge(self, other: impl Operand<'b>) -> Self {
        self.like(other).le(self)
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.builder.op(self.ty, Op::Unary(op, self.value))
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'b>) -> Self {
        self.builder.op(self.ty, Op::Binary(op, self.value, self.like(other).value))
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand<'b>) -> Self {
        self.builder.op(Type::Bool, Op::Compare(comparison, self.value, self.like(other).value))
    }

    /// `self·factor + addend` with one rounding.
    pub fn fma(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Self {
        self.builder.op(self.ty, Op::Fma(self.value, self.like(factor).value, self.like(addend).value))
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(self, then: Term<'b>, otherwise: impl Operand<'b>) -> Self {
        let otherwise = then.like(otherwise).value;
        self.builder.op(then.ty, Op::Select { condition: self.value, then: then.value, otherwise })
    }

    pub fn convert(self, ty: Type) -> Self {
        if ty == self.ty { self } else { self.builder.op(ty, Op::Convert(ty, self.value)) }
    }

    pub fn bitcast(self, ty: Type) -> Self {
        self.builder.op(ty, Op::Bitcast(ty, self.value))
    }

    /// `other` as a term of this one's type.
    pub fn like(self, other: impl Operand<'b>) -> Self {
        other.term(self.builder, self.ty)
    }
}

macro_rules! infix {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> std::ops::$trait<T> for Term<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

infix!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);
infix!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight);

impl std::ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Negate)
    }
}

impl std::ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
