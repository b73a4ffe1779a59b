//! Kernels as text, for people. Nothing parses it.

use std::fmt::{Display, Formatter, Result};

use crate::ir::{BinaryOp, Body, Comparison, Kernel, Local, Memory, Op, Statement, UnaryOp, Value};
use crate::{Scalar, Type};

fn lower(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(&lower(self))
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.ty {
            Type::Bool => write!(f, "{}", self.bits != 0),
            Type::I32 | Type::I64 => write!(f, "{}", self.to_i64()),
            Type::F32 => write!(f, "{:?}", f32::from_bits(self.bits as u32)),
            Type::F64 => write!(f, "{:?}", self.to_f64()),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Local {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "local{}", self.0)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Buffer(slot) => write!(f, "buffer{slot}"),
            Self::Group(array) => write!(f, "array{array}"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Constant(scalar) => write!(f, "{scalar}"),
            Self::Argument(index) => write!(f, "argument{index}"),
            Self::Parameter(index) => write!(f, "parameter{index}"),
            Self::Item => f.write_str("item"),
            Self::GroupIndex => f.write_str("group_index"),
            Self::IndexInGroup => f.write_str("index_in_group"),
            Self::Get(local) => write!(f, "{local}"),
            Self::Unary(UnaryOp::Negate, a) => write!(f, "-{a}"),
            Self::Unary(UnaryOp::Not, a) => write!(f, "!{a}"),
            Self::Unary(op, a) => write!(f, "{}({a})", lower(op)),
            Self::Binary(op, a, b) => {
                let symbol = match op {
                    BinaryOp::Min | BinaryOp::Max => return write!(f, "{}({a}, {b})", lower(op)),
                    BinaryOp::Add => "+",
                    BinaryOp::Subtract => "-",
                    BinaryOp::Multiply => "*",
                    BinaryOp::Divide => "/",
                    BinaryOp::Remainder => "%",
                    BinaryOp::And => "&",
                    BinaryOp::Or => "|",
                    BinaryOp::Xor => "^",
                    BinaryOp::ShiftLeft => "<<",
                    BinaryOp::ShiftRight => ">>>",
                    BinaryOp::ShiftRightSigned => ">>",
                };
                write!(f, "{a} {symbol} {b}")
            }
            Self::Compare(comparison, a, b) => {
                let symbol = match comparison {
                    Comparison::Less => "<",
                    Comparison::LessOrEqual => "<=",
                    Comparison::Equal => "==",
                    Comparison::NotEqual => "!=",
                };
                write!(f, "{a} {symbol} {b}")
            }
            Self::Fma(a, b, c) => write!(f, "fma({a}, {b}, {c})"),
            Self::Select { condition, then, otherwise } => write!(f, "{condition} ? {then} : {otherwise}"),
            Self::Convert(_, a) => write!(f, "convert({a})"),
            Self::Bitcast(_, a) => write!(f, "bitcast({a})"),
            Self::Load { memory, index } => write!(f, "{memory}[{index}]"),
            Self::Lookup { table, index } => {
                write!(f, "[{}][{index}]", list(table.iter().map(|&bits| Scalar { ty: Type::F64, bits })))
            }
            Self::Call(function, operands) => write!(f, "{}({})", lower(function), list(operands)),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, "kernel {}", self.name)?;
        for (index, slot) in self.buffers.iter().enumerate() {
            writeln!(f, "  buffer{index}: {}[]{}", slot.element, if slot.written { ", written" } else { "" })?;
        }
        for (index, ty) in self.arguments.iter().enumerate() {
            writeln!(f, "  argument{index}: {ty}")?;
        }
        for (index, value) in self.parameters.iter().enumerate() {
            writeln!(f, "  parameter{index}: {} = {value}", value.ty)?;
        }
        if let Some(group) = &self.group {
            writeln!(f, "  groups of {}", group.size)?;
            for (index, (element, length)) in group.arrays.iter().enumerate() {
                writeln!(f, "  array{index}: {element}[{length}]")?;
            }
        }
        for (index, ty) in self.body.locals.iter().enumerate() {
            writeln!(f, "  local{index}: {ty}")?;
        }
        write_block(f, &self.body, "", "begin", &self.body.block)?;
        writeln!(f, "end")
    }
}

fn write_block(f: &mut Formatter, body: &Body, outer: &str, heading: &str, block: &[Statement]) -> Result {
    writeln!(f, "{outer}{heading}")?;
    let indent = &format!("{outer}  ");
    for statement in block {
        match statement {
            // A kernel that fails verification is the one most worth printing.
            Statement::Let(value, op) => match body.values.get(value.index()) {
                Some(ty) => writeln!(f, "{indent}{value}: {ty} = {op}")?,
                None => writeln!(f, "{indent}{value} = {op}")?,
            },
            Statement::Set(local, value) => writeln!(f, "{indent}{local} = {value}")?,
            Statement::Store { memory, index, value } => writeln!(f, "{indent}{memory}[{index}] = {value}")?,
            Statement::Atomic { op, memory, index, value } => {
                writeln!(f, "{indent}atomic {} {memory}[{index}], {value}", lower(op))?;
            }
            Statement::Barrier => writeln!(f, "{indent}barrier")?,
            Statement::If { condition, then, otherwise } => {
                write_block(f, body, indent, &format!("if {condition}"), then)?;
                if !otherwise.is_empty() {
                    write_block(f, body, indent, "else", otherwise)?;
                }
            }
            Statement::Rarely { condition, then } => {
                write_block(f, body, indent, &format!("rarely {condition}"), then)?;
            }
            Statement::For { counter, start, end, body: inner } => {
                write_block(f, body, indent, &format!("for {counter} in {start}..{end}"), inner)?;
            }
            Statement::While { test, condition, body: inner } => {
                write_block(f, body, indent, "loop", test)?;
                write_block(f, body, indent, &format!("while {condition}"), inner)?;
            }
            Statement::Attempt(inner) => write_block(f, body, indent, "attempt", inner)?,
        }
    }
    Ok(())
}
