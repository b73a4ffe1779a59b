//! Operations as C expressions.

use blastema_kernel::{BinaryOp, Comparison, Memory, Op, Scalar, Type, UnaryOp, Value};

use super::shape::Shape;
use super::statement::{Mask, Printer};

/// The C type that holds values of a type and shape.
pub fn c_type(ty: Type, shape: Shape) -> &'static str {
    let vector = match ty {
        Type::Bool => "vbit",
        Type::I32 => "vu32",
        Type::I64 => "vu64",
        Type::F32 => "vf32",
        Type::F64 => "vf64",
    };
    if shape == Shape::Varying { vector } else { &vector[1..] }
}

pub fn bits(ty: Type) -> usize {
    ty.bytes() * 8
}

/// The type that numbers convert from and to: integers are signed.
fn signed_type(ty: Type, shape: Shape) -> String {
    c_type(ty, shape).replace('u', "s")
}

fn widen(text: String, ty: Type, from: Shape, to: Shape) -> String {
    match (from, to) {
        (Shape::Uniform, Shape::Varying) if ty == Type::Bool => format!("splat_bit({text})"),
        (Shape::Uniform, Shape::Varying) => format!("splat({}, {text})", c_type(ty, to)),
        (Shape::Consecutive, Shape::Varying) => format!("consecutive({text})"),
        _ => text,
    }
}

pub fn select(ty: Type, shape: Shape, condition: &str, then: &str, otherwise: &str) -> String {
    match shape {
        Shape::Varying => format!("select_{}({condition}, {then}, {otherwise})", c_type(ty, shape)),
        _ => format!("({condition} ? {then} : {otherwise})"),
    }
}

impl Printer<'_> {
    pub fn type_of(&self, value: Value) -> Type {
        self.body.values[value.index()]
    }

    pub fn shaped(&self, value: Value, shape: Shape) -> String {
        widen(self.names[value.index()].clone(), self.type_of(value), self.shapes.value(value), shape)
    }

    pub fn vector(&self, value: Value) -> String {
        self.shaped(value, Shape::Varying)
    }

    pub fn first_lane(&self, value: Value) -> String {
        let name = &self.names[value.index()];
        match (self.shapes.value(value), self.type_of(value)) {
            (Shape::Varying, Type::Bool) => format!("holds({name}, 0)"),
            (Shape::Varying, _) => format!("{name}[0]"),
            _ => name.clone(),
        }
    }

    pub fn constant(&mut self, value: Scalar, shape: Shape) -> String {
        let text = match value.ty {
            Type::Bool => value.bits.to_string(),
            Type::I32 => format!("{:#x}u", value.bits),
            Type::I64 if i32::try_from(value.to_i64()).is_ok() => format!("{:#x}ull", value.bits),
            ty => format!("K[{}].{}", self.unit.constant(value.bits), c_type(ty, Shape::Uniform)),
        };
        widen(text, value.ty, Shape::Uniform, shape)
    }

    fn float_constant(&mut self, value: f64, ty: Type, shape: Shape) -> String {
        self.constant(if ty == Type::F32 { (value as f32).into() } else { value.into() }, shape)
    }

    /// A pointer to the first element.
    pub fn memory(&self, memory: Memory, element: Type) -> String {
        match memory {
            Memory::Buffer(slot) => format!("(({} *)B[{slot}])", c_type(element, Shape::Uniform)),
            Memory::Group(array) => format!("scratch->array{array}"),
        }
    }

    pub fn expression(&mut self, result: Value, op: &Op, mask: &Mask) -> String {
        let (ty, shape) = (self.type_of(result), self.shapes.value(result));
        let held = c_type(ty, shape);
        let group_size = self.group_size.unwrap_or(1);
        match *op {
            Op::Constant(value) => self.constant(value, shape),
            Op::Argument(index) if shape == Shape::Varying => format!("x{index}"),
            Op::Argument(index) => format!("A[{index}].{held}"),
            Op::Parameter(index) => format!("P[{index}].{held}"),
            Op::Item => "item".into(),
            Op::GroupIndex => format!("(item / {group_size})"),
            Op::IndexInGroup => format!("(item % {group_size})"),
            Op::Get(local) => self.local_name(local),
            Op::Unary(op, a) => unary(op, ty, shape, &self.shaped(a, shape)),
            Op::Binary(op, a, b) => self.binary(op, shape, a, b),
            Op::Compare(comparison, a, b) => {
                compare(comparison, self.type_of(a), shape, &self.shaped(a, shape), &self.shaped(b, shape))
            }
            Op::Fma(a, b, c) => format!("fma_{held}({})", [a, b, c].map(|x| self.shaped(x, shape)).join(", ")),
            Op::Select { condition, then, otherwise } => {
                let [condition, then, otherwise] = [condition, then, otherwise].map(|x| self.shaped(x, shape));
                select(ty, shape, &condition, &then, &otherwise)
            }
            Op::Convert(_, a) => self.convert(ty, shape, a),
            Op::Bitcast(_, a) if shape == Shape::Varying => format!("({held}){}", self.vector(a)),
            Op::Bitcast(_, a) => {
                format!("(word){{.{} = {}}}.{held}", c_type(self.type_of(a), shape), self.first_lane(a))
            }
            Op::Load { memory, index } => {
                let (start, at) = (self.memory(memory, ty), &self.names[index.index()]);
                match self.shapes.value(index) {
                    Shape::Uniform => format!("{start}[{at}]"),
                    Shape::Consecutive => format!("({held})load{}(element({start}, {at}), {mask})", bits(ty)),
                    Shape::Varying => format!("({held})gather{}({start}, {at}, {mask})", bits(ty)),
                }
            }
            Op::Lookup { ref table, index } => {
                let (name, index, last) = (self.unit.table(table), self.shaped(index, shape), table.len() - 1);
                match shape {
                    Shape::Varying if table.len() == 16 => format!("lookup16({name}, {index})"),
                    Shape::Varying => format!("gather64({name}, {index} & {last}, ALL)"),
                    _ => format!("((const f64 *){name})[{index} & {last}]"),
                }
            }
            Op::Call(function, ref operands) => {
                let operands: String = operands.iter().map(|&operand| self.vector(operand) + ", ").collect();
                let name = self.unit.function(function);
                if shape == Shape::Varying {
                    format!("{name}({operands}{mask})")
                } else {
                    format!("{name}({operands}ALL)[0]")
                }
            }
        }
    }

    fn binary(&self, op: BinaryOp, shape: Shape, left: Value, right: Value) -> String {
        let ty = self.type_of(left);
        let (a, b) = (self.shaped(left, shape), self.shaped(right, shape));
        let (held, signed) = (c_type(ty, shape), signed_type(ty, shape));
        // A uniform count stays scalar: not every instruction set can shift each lane by its own.
        let count = || {
            let count = if self.shapes.is_uniform(right) { self.first_lane(right) } else { b.clone() };
            format!("({count} & {})", bits(ty) - 1)
        };
        let quotient = || match self.definitions[right.index()] {
            Some(Op::Constant(divisor)) if divisor.to_i64() > 0 => format!("({held})(({signed}){a} / ({signed}){b})"),
            _ => format!("divide_{held}({a}, {b})"),
        };
        match op {
            BinaryOp::Add => format!("{a} + {b}"),
            BinaryOp::Subtract => format!("{a} - {b}"),
            BinaryOp::Multiply => format!("{a} * {b}"),
            BinaryOp::Divide if ty.is_float() => format!("{a} / {b}"),
            BinaryOp::Divide => quotient(),
            BinaryOp::Remainder => format!("{a} - {} * {b}", quotient()),
            BinaryOp::Min if held == "vf64" => format!("min_vf64({a}, {b})"),
            BinaryOp::Max if held == "vf64" => format!("max_vf64({a}, {b})"),
            BinaryOp::Min => select(ty, shape, &compare(Comparison::Less, ty, shape, &a, &b), &a, &b),
            BinaryOp::Max => select(ty, shape, &compare(Comparison::Less, ty, shape, &b, &a), &a, &b),
            BinaryOp::And => format!("{a} & {b}"),
            BinaryOp::Or => self.or_failure(left, right).unwrap_or_else(|| format!("{a} | {b}")),
            BinaryOp::Xor => format!("{a} ^ {b}"),
            BinaryOp::ShiftLeft => format!("{a} << {}", count()),
            BinaryOp::ShiftRight => format!("{a} >> {}", count()),
            BinaryOp::ShiftRightSigned => format!(
                "({held})(({signed}){a} >> ({}){})",
                signed_type(ty, if self.shapes.is_uniform(right) { Shape::Uniform } else { shape }),
                count()
            ),
        }
    }

    /// `flag | !comparison` is how guards add up, and AVX-512 does it in the comparison's own instruction.
    fn or_failure(&self, flag: Value, failure: Value) -> Option<String> {
        let &Op::Unary(UnaryOp::Not, success) = self.definitions[failure.index()]? else { return None };
        let &Op::Compare(comparison, a, b) = self.definitions[success.index()]? else { return None };
        let [flag, left, right] = [flag, a, b].map(|value| self.vector(value));
        let (how, held) = (comparison_name(comparison), c_type(self.type_of(a), self.shapes.value(success)));
        matches!(held, "vf64" | "vu64").then(|| format!("~compare_where_{held}((vbit)~{flag}, {how}, {left}, {right})"))
    }

    fn convert(&mut self, to: Type, shape: Shape, operand: Value) -> String {
        let (from, mut text) = (self.type_of(operand), self.shaped(operand, shape));
        if from == Type::Bool {
            let one = if to.is_float() {
                self.float_constant(1.0, to, shape)
            } else {
                self.constant(Scalar { ty: to, bits: 1 }, shape)
            };
            return select(to, shape, &text, &one, &self.constant(Scalar::zero(to), shape));
        }
        if from.is_float() && to.is_integer() {
            // C leaves a conversion out of range undefined.
            let limit = (1_u64 << (bits(to) - 1)) as f64;
            let [above, lowest] = [limit, -limit].map(|bound| self.float_constant(bound, from, shape));
            let fits = compare(Comparison::Less, from, shape, &unary(UnaryOp::Abs, from, shape, &text), &above);
            text = select(from, shape, &fits, &text, &lowest);
        }
        let (held, source, target) = (c_type(to, shape), signed_type(from, shape), signed_type(to, shape));
        match shape {
            Shape::Varying => format!("({held})__builtin_convertvector(({source}){text}, {target})"),
            _ => format!("({held})({target})({source}){text}"),
        }
    }
}

fn unary(op: UnaryOp, ty: Type, shape: Shape, a: &str) -> String {
    let held = c_type(ty, shape);
    match op {
        UnaryOp::Negate => format!("-{a}"),
        UnaryOp::Not if held == "bit" => format!("!{a}"),
        UnaryOp::Not => format!("~{a}"),
        UnaryOp::Abs => format!("abs_{held}({a})"),
        UnaryOp::Sqrt => format!("sqrt_{held}({a})"),
        UnaryOp::Floor => format!("whole_{held}(FLOOR, {a})"),
        UnaryOp::Ceiling => format!("whole_{held}(CEILING, {a})"),
        UnaryOp::Truncate => format!("whole_{held}(TRUNCATE, {a})"),
        UnaryOp::Round => format!("whole_{held}(ROUND, {a})"),
    }
}

fn compare(comparison: Comparison, ty: Type, shape: Shape, a: &str, b: &str) -> String {
    format!("compare_{}({}, {a}, {b})", c_type(ty, shape), comparison_name(comparison))
}

fn comparison_name(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "LESS",
        Comparison::LessOrEqual => "LESS_EQUAL",
        Comparison::Equal => "EQUAL",
        Comparison::NotEqual => "NOT_EQUAL",
    }
}
