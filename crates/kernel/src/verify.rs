//! Checks every rule of the language that can be checked before a launch.
//!
//! Kernels may come off the network, so nothing here trusts an index, the time is linear in the kernel's size, and
//! the depth of recursion is bounded. Back ends may assume all that is checked:
//!
//! - each value is defined once, is used only where it is visible, and has its declared type;
//! - only slots marked as written are written, and no memory holds `Bool`;
//! - an attempt has no stores, atomics or barriers;
//! - a whole group reaches each barrier together.

use crate::ir::{BinaryOp, Kernel, Local, Memory, Op, Statement, UnaryOp, Value};
use crate::{Scalar, Type, uniformity};

/// How deep blocks may lie inside each other.
pub const MAX_NESTING: usize = 128;

/// The most memory that a group's arrays may take together: what every GPU offers.
pub const MAX_GROUP_BYTES: u64 = 48 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel `{kernel}`: {problem}")]
pub struct VerifyError {
    pub kernel: String,
    pub problem: String,
}

type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    }};
}

pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    check(kernel).map_err(|problem| VerifyError { kernel: kernel.name.clone(), problem })
}

fn check(kernel: &Kernel) -> Checked {
    require!(kernel.buffers.iter().all(|slot| slot.element != Type::Bool), "a buffer holds bool");
    kernel.parameters.iter().try_for_each(|&parameter| check_scalar(parameter))?;
    if let Some(group) = &kernel.group {
        let size = group.size;
        require!((32..=1024).contains(&size) && size % 32 == 0, "group size {size} is not a multiple of 32 up to 1024");
        let mut bytes = 0;
        for &(element, length) in &group.arrays {
            require!(element != Type::Bool, "a group array holds bool");
            require!(length > 0, "a group array is empty");
            bytes += u64::from(length) * element.bytes() as u64;
            require!(bytes <= MAX_GROUP_BYTES, "the group's arrays take more than {MAX_GROUP_BYTES} bytes");
        }
    }
    let life = vec![Life::Undefined; kernel.body.values.len()];
    Verifier { kernel, life, visible: vec![], depth: 0, attempts: 0 }.block(&kernel.body.block)?;
    require!(
        kernel.group.is_none() || uniformity::barriers_are_uniform(&kernel.body),
        "a barrier lies under a condition or loop bound that may differ within the group"
    );
    Ok(())
}

fn check_scalar(scalar: Scalar) -> Checked {
    require!(scalar.is_well_formed(), "the bits {:#x} do not fit in {}", scalar.bits, scalar.ty);
    Ok(())
}

impl UnaryOp {
    /// Whether the operation is defined on `ty`.
    pub fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Negate => ty != Type::Bool,
            Self::Not => !ty.is_float(),
            Self::Abs | Self::Sqrt | Self::Floor | Self::Ceiling | Self::Truncate | Self::Round => ty.is_float(),
        }
    }
}

impl BinaryOp {
    /// Whether the operation is defined on `ty`.
    pub fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Min | Self::Max => ty != Type::Bool,
            Self::And | Self::Or | Self::Xor => !ty.is_float(),
            Self::Remainder | Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightSigned => ty.is_integer(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Undefined,
    Visible,
    Gone,
}

struct Verifier<'k> {
    kernel: &'k Kernel,
    life: Vec<Life>,
    /// The visible values, in the order of their definitions.
    visible: Vec<Value>,
    depth: usize,
    /// How many attempts enclose the statement at hand.
    attempts: usize,
}

impl Verifier<'_> {
    fn scope(&mut self, inside: impl FnOnce(&mut Self) -> Checked) -> Checked {
        require!(self.depth <= MAX_NESTING, "blocks are nested more than {MAX_NESTING} deep");
        let outer = self.visible.len();
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        for value in self.visible.drain(outer..) {
            self.life[value.index()] = Life::Gone;
        }
        Ok(())
    }

    fn block(&mut self, block: &[Statement]) -> Checked {
        self.scope(|this| this.statements(block))
    }

    fn statements(&mut self, block: &[Statement]) -> Checked {
        block.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Checked {
        match statement {
            Statement::Let(value, op) => {
                let ty = self.result(op).map_err(|problem| format!("in the definition of {value}: {problem}"))?;
                self.define(*value, ty)
            }
            Statement::Set(local, value) => self.expect(*value, self.local(*local)?),
            Statement::Store { memory, index, value } => self.write(*memory, *index, *value).map(drop),
            Statement::Atomic { memory, index, value, .. } => {
                let ty = self.write(*memory, *index, *value)?;
                require!(ty.is_integer(), "an atomic acts on {ty}");
                Ok(())
            }
            Statement::If { condition, .. } | Statement::Rarely { condition, .. } => {
                self.expect(*condition, Type::Bool)?;
                statement.blocks().into_iter().try_for_each(|block| self.block(block))
            }
            Statement::For { counter, start, end, body } => {
                self.expect(*start, Type::I64)?;
                self.expect(*end, Type::I64)?;
                self.scope(|this| {
                    this.define(*counter, Type::I64)?;
                    this.statements(body)
                })
            }
            Statement::While { test, condition, body } => self.scope(|this| {
                this.statements(test)?;
                this.expect(*condition, Type::Bool)?;
                this.statements(body)
            }),
            Statement::Barrier => {
                require!(self.kernel.group.is_some(), "a barrier needs groups");
                require!(self.attempts == 0, "an attempt holds a barrier");
                Ok(())
            }
            Statement::Attempt(block) => {
                self.attempts += 1;
                self.block(block)?;
                self.attempts -= 1;
                Ok(())
            }
        }
    }

    fn result(&self, op: &Op) -> Checked<Type> {
        Ok(match *op {
            Op::Constant(scalar) => check_scalar(scalar).map(|()| scalar.ty)?,
            Op::Argument(index) => declared(&self.kernel.arguments, index, "argument")?,
            Op::Parameter(index) => declared(&self.kernel.parameters, index, "parameter")?.ty,
            Op::Item => Type::I64,
            Op::GroupIndex | Op::IndexInGroup => {
                require!(self.kernel.group.is_some(), "the kernel has no groups");
                Type::I64
            }
            Op::Get(local) => self.local(local)?,
            Op::Unary(op, a) => {
                let ty = self.type_of(a)?;
                require!(op.accepts(ty), "{op:?} is not defined on {ty}");
                ty
            }
            Op::Binary(op, a, b) => {
                let ty = self.common_type(a, b)?;
                require!(op.accepts(ty), "{op:?} is not defined on {ty}");
                ty
            }
            Op::Compare(comparison, a, b) => {
                require!(self.common_type(a, b)? != Type::Bool, "{comparison:?} is not defined on bool");
                Type::Bool
            }
            Op::Fma(a, b, c) => {
                let ty = self.common_type(a, b)?;
                self.expect(c, ty)?;
                require!(ty.is_float(), "Fma is not defined on {ty}");
                ty
            }
            Op::Select { condition, then, otherwise } => {
                self.expect(condition, Type::Bool)?;
                self.common_type(then, otherwise)?
            }
            Op::Convert(to, a) => {
                let from = self.type_of(a)?;
                require!(to != Type::Bool, "there is no conversion from {from} to bool");
                to
            }
            Op::Bitcast(to, a) => {
                let from = self.type_of(a)?;
                let fits = from.bytes() == to.bytes() && from.is_float() != to.is_float();
                require!(fits, "there is no bitcast from {from} to {to}");
                to
            }
            Op::Load { memory, index } => {
                self.expect(index, Type::I64)?;
                self.element(memory)?
            }
            Op::Lookup { ref table, index } => {
                self.expect(index, Type::I64)?;
                require!(table.len().is_power_of_two(), "a table's length, {}, is not a power of two", table.len());
                Type::F64
            }
            Op::Call(function, ref operands) => {
                let wanted = function.operands();
                require!(operands.len() == wanted, "{function:?} takes {wanted} operands, not {}", operands.len());
                operands.iter().try_for_each(|&operand| self.expect(operand, Type::F64))?;
                Type::F64
            }
        })
    }

    fn write(&self, memory: Memory, index: Value, value: Value) -> Checked<Type> {
        require!(self.attempts == 0, "an attempt writes to {memory}");
        let element = self.element(memory)?;
        if let Memory::Buffer(slot) = memory {
            require!(self.kernel.buffers[slot as usize].written, "{memory} is written but not marked so");
        }
        self.expect(index, Type::I64)?;
        self.expect(value, element)?;
        Ok(element)
    }

    fn element(&self, memory: Memory) -> Checked<Type> {
        Ok(match memory {
            Memory::Buffer(slot) => declared(&self.kernel.buffers, slot, "buffer")?.element,
            Memory::Group(array) => {
                declared(self.kernel.group.as_ref().map_or(&[], |group| &group.arrays[..]), array, "group array")?.0
            }
        })
    }

    fn local(&self, local: Local) -> Checked<Type> {
        declared(&self.kernel.body.locals, local.0, "local")
    }

    fn define(&mut self, value: Value, ty: Type) -> Checked {
        let stated = declared(&self.kernel.body.values, value.0, "value")?;
        require!(stated == ty, "{value} is declared as {stated} but defined as {ty}");
        require!(self.life[value.index()] == Life::Undefined, "{value} is defined twice");
        self.life[value.index()] = Life::Visible;
        self.visible.push(value);
        Ok(())
    }

    fn type_of(&self, value: Value) -> Checked<Type> {
        require!(self.life.get(value.index()) == Some(&Life::Visible), "{value} is used where it is not visible");
        Ok(self.kernel.body.values[value.index()])
    }

    fn expect(&self, value: Value, wanted: Type) -> Checked {
        let ty = self.type_of(value)?;
        require!(ty == wanted, "{value} is {ty} where {wanted} is needed");
        Ok(())
    }

    fn common_type(&self, a: Value, b: Value) -> Checked<Type> {
        let ty = self.type_of(a)?;
        self.expect(b, ty).map(|()| ty)
    }
}

fn declared<T: Copy>(list: &[T], index: u32, what: &str) -> Checked<T> {
    list.get(index as usize).copied().ok_or_else(|| format!("{what} {index} is not declared"))
}
