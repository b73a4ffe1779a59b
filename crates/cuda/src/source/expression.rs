//! Prints operations. Integers go through unsigned types, whose overflow C++ defines.

use blastema_kernel::{BinaryOp, Comparison, Memory, Op, Scalar, Type, UnaryOp, Value};

use super::inputs::{Input, reciprocal_for_division};
use super::printer::{Printer, memory_name, type_name};

const MAX_OFFSETS: u32 = 3;

fn unsigned(ty: Type) -> &'static str {
    if ty == Type::I32 { "u32" } else { "u64" }
}

/// The suffix of C's functions for this float type.
fn suffix(ty: Type) -> &'static str {
    if ty == Type::F32 { "f" } else { "" }
}

impl<'a> Printer<'a> {
    /// An expression that needs no parentheses.
    pub fn value(&mut self, value: Value) -> String {
        match self.definitions[value.index()] {
            Some(op) if self.is_uniform(value) => self.expression(value, op),
            Some(op) if self.is_near_item(value, MAX_OFFSETS) => format!("(i64)({})", self.expression(value, op)),
            _ if self.refreshed.contains(&value) => format!("fresh{}", value.0),
            _ => format!("v{}", value.0),
        }
    }

    /// Whether a value is printed at each use, so that it takes no register in between.
    pub fn is_inlined(&self, value: Value) -> bool {
        self.is_uniform(value) || self.is_near_item(value, MAX_OFFSETS)
    }

    fn is_uniform(&self, value: Value) -> bool {
        matches!(self.definitions[value.index()], Some(Op::Constant(_) | Op::Parameter(_) | Op::Argument(_)))
    }

    /// Whether a value is the item's index plus at most so many uniform offsets.
    fn is_near_item(&self, value: Value, offsets: u32) -> bool {
        match self.definitions[value.index()] {
            Some(Op::Item) => true,
            Some(&Op::Binary(BinaryOp::Add | BinaryOp::Subtract, a, b)) if offsets > 0 => [(a, b), (b, a)]
                .into_iter()
                .any(|(near, by)| self.is_uniform(by) && self.is_near_item(near, offsets - 1)),
            _ => false,
        }
    }

    pub fn expression(&mut self, result: Value, op: &'a Op) -> String {
        let ty = self.type_of(result);
        match *op {
            Op::Constant(Scalar { ty: Type::F64, bits }) => self.double(bits),
            Op::Constant(Scalar { bits, .. }) => format!("as_{}({bits:#x}ull)", type_name(ty)),
            Op::Argument(index) if self.speculated.is_none() => format!("argument{index}"),
            Op::Argument(index) => format!("as_{}(argument{index})", type_name(ty)),
            Op::Parameter(index) => format!("as_{}({})", type_name(ty), self.inputs.word(Input::Parameter(index))),
            Op::Item => "item".into(),
            Op::GroupIndex => "blockIdx.x".into(),
            Op::IndexInGroup => "threadIdx.x".into(),
            Op::Get(local) => format!("local{}", local.0),
            Op::Unary(_, a) if self.is_guess(result) => format!("square_root({}, doubt)", self.value(a)),
            Op::Unary(op, a) => self.unary(op, ty, a),
            Op::Binary(_, a, b) if self.is_guess(result) && self.constant(a) == Some(1_f32.into()) => {
                format!("reciprocal({}, doubt)", self.value(b))
            }
            Op::Binary(_, a, b) if self.is_guess(result) && ty == Type::F64 => self.fast_division(a, b),
            Op::Binary(op, a, b) => self.add_to_high_word(op, a, b).unwrap_or_else(|| self.binary(op, ty, a, b)),
            Op::Compare(comparison, a, b) => {
                self.test_high_word(comparison, a, b).unwrap_or_else(|| self.compare(comparison, a, b))
            }
            Op::Fma(a, b, c) if self.is_guess(result) && self.is_zero(b) && self.is_zero(c) => {
                self.zeros.insert(result);
                format!("zero_if_finite({}, doubt)", self.value(a))
            }
            Op::Fma(a, b, c) => format!("fma{}({}, {}, {})", suffix(ty), self.value(a), self.value(b), self.value(c)),
            Op::Select { condition, then, otherwise } => {
                format!("{} ? {} : {}", self.value(condition), self.value(then), self.value(otherwise))
            }
            Op::Convert(_, a) => self.convert(ty, a),
            Op::Bitcast(_, a) => match ty {
                Type::I32 => format!("__float_as_int({})", self.value(a)),
                Type::I64 => format!("__double_as_longlong({})", self.value(a)),
                _ => format!("as_{}({})", type_name(ty), self.value(a)),
            },
            Op::Load { memory, index } => self.element(memory, index, ty),
            Op::Lookup { ref table, index } => {
                format!("as_f64({}[(u32){} & {}])", self.table(table), self.value(index), table.len() - 1)
            }
            Op::Call(function, ref operands) => {
                self.calls.insert(function);
                let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
                format!("{function:?}::of({})", operands.join(", "))
            }
        }
    }

    /// An element of memory. Columns of one buffer share the sum of its address and the item's index.
    pub fn element(&mut self, memory: Memory, index: Value, ty: Type) -> String {
        let memory = memory_name(memory);
        let Some((first, rest)) = self.less_parameter(index) else { return format!("{memory}[{}]", self.value(index)) };
        let (second, rest) = self.less_parameter(rest).map_or((None, rest), |(second, rest)| (Some(second), rest));
        format!("beside({memory} + {}, {})", self.value(rest), self.inputs.word(Input::Bytes(first, second, ty)))
    }

    /// A parameter and the rest, if a value is their sum and the rest is near the item.
    fn less_parameter(&self, sum: Value) -> Option<(u32, Value)> {
        let &Op::Binary(BinaryOp::Add, a, b) = self.definitions[sum.index()]? else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(offset, rest)| match self.definitions[offset.index()]? {
            Op::Parameter(index) if self.is_near_item(rest, MAX_OFFSETS - 1) => Some((*index, rest)),
            _ => None,
        })
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, a: Value) -> String {
        let a = self.value(a);
        let function = match op {
            UnaryOp::Negate if ty.is_float() => return format!("-{a}"),
            UnaryOp::Negate => return format!("0 - ({}){a}", unsigned(ty)),
            UnaryOp::Not if ty == Type::Bool => return format!("!{a}"),
            UnaryOp::Not => return format!("~{a}"),
            UnaryOp::Abs => "fabs",
            UnaryOp::Sqrt => "sqrt",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceiling => "ceil",
            UnaryOp::Truncate => "trunc",
            UnaryOp::Round => "rint",
        };
        format!("{function}{}({a})", suffix(ty))
    }

    fn binary(&mut self, op: BinaryOp, ty: Type, a: Value, b: Value) -> String {
        let (a, b) = (self.value(a), self.value(b));
        let cast = if ty.is_integer() { format!("({})", unsigned(ty)) } else { String::new() };
        let count = || format!("({b} & {})", ty.bytes() * 8 - 1);
        match op {
            BinaryOp::Add => format!("{cast}{a} + {b}"),
            BinaryOp::Subtract => format!("{cast}{a} - {b}"),
            BinaryOp::Multiply => format!("{cast}{a} * {b}"),
            BinaryOp::Divide if ty.is_integer() => format!("divide({a}, {b})"),
            BinaryOp::Divide if ty == Type::F64 && self.cold => format!("cold_divide({a}, {b})"),
            // With the operator, NVRTC 13.0 concludes that a constant 0/0 is not a NaN.
            BinaryOp::Divide => format!("__{}div_rn({a}, {b})", if ty == Type::F32 { 'f' } else { 'd' }),
            BinaryOp::Remainder => format!("modulo({a}, {b})"),
            BinaryOp::Min => format!("{a} < {b} ? {a} : {b}"),
            BinaryOp::Max => format!("{a} > {b} ? {a} : {b}"),
            BinaryOp::And => format!("{a} & {b}"),
            BinaryOp::Or => format!("{a} | {b}"),
            BinaryOp::Xor => format!("{a} ^ {b}"),
            BinaryOp::ShiftLeft => format!("{cast}{a} << {}", count()),
            BinaryOp::ShiftRight => format!("{cast}{a} >> {}", count()),
            BinaryOp::ShiftRightSigned => format!("{a} >> {}", count()),
        }
    }

    fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> String {
        let symbol = match comparison {
            Comparison::Less => "<",
            Comparison::LessOrEqual => "<=",
            Comparison::Equal => "==",
            Comparison::NotEqual => "!=",
        };
        format!("{} {symbol} {}", self.value(a), self.value(b))
    }

    /// A cast from a float to an integer is undefined out of range, where the intrinsics saturate.
    fn convert(&mut self, to: Type, a: Value) -> String {
        let (from, a) = (self.type_of(a), self.value(a));
        if from.is_float() && to.is_integer() {
            let from = if from == Type::F32 { "float" } else { "double" };
            format!("__{from}2{}_rz({a})", if to == Type::I32 { "int" } else { "ll" })
        } else {
            format!("({}){a}", type_name(to))
        }
    }

    fn is_guess(&self, value: Value) -> bool {
        self.speculated.is_some_and(|speculated| speculated.guesses.contains(&value))
    }

    fn is_zero(&self, value: Value) -> bool {
        self.zeros.contains(&value) || self.constant(value) == Some(0.0.into())
    }

    fn constant(&self, value: Value) -> Option<Scalar> {
        if let Some(Op::Constant(scalar)) = self.definitions[value.index()] { Some(*scalar) } else { None }
    }

    /// See `arithmetic.cuh`.
    fn fast_division(&mut self, a: Value, b: Value) -> String {
        let size = self.constant(a).map(|numerator| numerator.to_f64().abs());
        let divisor = self.value(b);
        let reciprocal = match self.definitions[b.index()] {
            Some(Op::Constant(known)) => self.double(reciprocal_for_division(known.to_f64()).to_bits()),
            Some(Op::Parameter(index)) => format!("as_f64({})", self.inputs.word(Input::Reciprocal(*index))),
            _ if self.constant(a) == Some(1.0.into()) => return format!("reciprocal({divisor}, doubt)"),
            _ if self.inverted.contains(&b) => format!("rounded_reciprocal({divisor})"),
            _ => format!("close_reciprocal({divisor})"),
        };
        let is_moderate = size.is_some_and(|size| (1e-290..1e15).contains(&size));
        let function = if is_moderate { "quotient_of_moderate" } else { "quotient" };
        format!("{function}({}, {divisor}, {reciprocal}, doubt)", self.value(a))
    }

    /// `|x| < c` depends on the high word of `x` alone if the low word of `c` is zero.
    fn test_high_word(&mut self, comparison: Comparison, size: Value, bound: Value) -> Option<String> {
        let Some(&Op::Unary(UnaryOp::Abs, x)) = self.definitions[size.index()] else { return None };
        let Scalar { ty: Type::F64, bits } = self.constant(bound)? else { return None };
        let applies = comparison == Comparison::Less && bits as u32 == 0 && f32::from_bits((bits >> 32) as u32) >= 0.0;
        applies.then(|| format!("high_size({}) < as_f32({:#x}ull)", self.value(x), bits >> 32))
    }

    /// `a + (b << n)` with `n` from 32 up, which is how an exponent is scaled.
    fn add_to_high_word(&mut self, op: BinaryOp, first: Value, second: Value) -> Option<String> {
        let (a, b, count) = [(first, second), (second, first)].into_iter().find_map(|(a, shifted)| {
            let Some(&Op::Binary(BinaryOp::ShiftLeft, b, count)) = self.definitions[shifted.index()] else {
                return None;
            };
            let count = self.constant(count).filter(|count| op == BinaryOp::Add && count.ty == Type::I64)?;
            Some((a, b, (count.bits % 64).checked_sub(32)?))
        })?;
        Some(format!("add_to_high({}, {}, {count})", self.value(a), self.value(b)))
    }
}
