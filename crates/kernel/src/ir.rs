//! The data structures of a kernel.

use serde::{Deserialize, Serialize};

use crate::{Elementary, Scalar, Type};

/// Items of a launch run in any order or at once. Apart from atomics, and group memory across a barrier, none
/// may touch an element that another writes. Indices are `I64` and must be in range wherever they are executed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// For people. It never reaches generated code.
    pub name: String,
    /// A buffer that the kernel writes is bound to one slot only.
    pub buffers: Vec<BufferSlot>,
    /// Scalars given with each launch.
    pub arguments: Vec<Type>,
    /// Scalars fixed when the kernel is loaded. Their values stay out of generated code, so that new ones need no
    /// recompiling.
    pub parameters: Vec<Scalar>,
    pub group: Option<Group>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BufferSlot {
    pub element: Type,
    pub written: bool,
}

/// Consecutive items that share memory and meet at barriers. A launch covers a whole number of groups.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    /// A multiple of 32, up to 1024.
    pub size: u32,
    /// The element type and length of each array, within [`crate::MAX_GROUP_BYTES`] in all. Elements are unspecified
    /// until written.
    pub arrays: Vec<(Type, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Body {
    /// The type of each [`Value`].
    pub values: Vec<Type>,
    /// The type of each [`Local`].
    pub locals: Vec<Type>,
    pub block: Block,
}

pub type Block = Vec<Statement>;

/// Defined once, and visible to the rest of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value(pub u32);

/// A mutable variable of one item, which starts as zero. It carries results out of blocks and around loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Local(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    Buffer(u32),
    Group(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statement {
    Let(Value, Op),
    Set(Local, Value),
    Store {
        memory: Memory,
        index: Value,
        value: Value,
    },
    /// On integers only, and without a result, so that the order of items cannot show.
    Atomic {
        op: AtomicOp,
        memory: Memory,
        index: Value,
        value: Value,
    },
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    /// An `if` that is expected never to be taken.
    Rarely {
        condition: Value,
        then: Block,
    },
    /// Runs `body` with the `I64` `counter` going from `start` up to, but not including, `end`.
    For {
        counter: Value,
        start: Value,
        end: Value,
        body: Block,
    },
    /// Runs `test`, leaves unless `condition` holds, runs `body`, and repeats. `body` sees the values of `test`.
    While {
        test: Block,
        condition: Value,
        body: Block,
    },
    /// Waits for the group and makes its writes visible to it. Conditions and loop bounds around a barrier must be
    /// the same for the whole group.
    Barrier,
    /// Runs the block, which has no stores, atomics or barriers and gives its results through locals.
    ///
    /// A back end may first try it as straight code that only notes whether a [`Statement::Rarely`] or a hard
    /// division came up, and run it again properly if so. So its loads must be in range, and its loops must end,
    /// whatever floating-point values arise.
    Attempt(Block),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Constant(Scalar),
    Argument(u32),
    Parameter(u32),
    /// The item's `I64` index in the launch.
    Item,
    /// `Item / group size`.
    GroupIndex,
    /// `Item % group size`.
    IndexInGroup,
    Get(Local),
    Unary(UnaryOp, Value),
    /// The operands have one type, which is the result's.
    Binary(BinaryOp, Value, Value),
    /// Floats by IEEE 754, integers as signed.
    Compare(Comparison, Value, Value),
    /// `a·b + c` with one rounding.
    Fma(Value, Value, Value),
    Select {
        condition: Value,
        then: Value,
        otherwise: Value,
    },
    /// Between numbers, or from `Bool`. To a float it rounds to nearest. From a float to an integer it truncates,
    /// and is unspecified but harmless out of range. Between integers it sign-extends or wraps.
    Convert(Type, Value),
    /// Between a float and the integer of its width.
    Bitcast(Type, Value),
    Load {
        memory: Memory,
        index: Value,
    },
    /// An `F64` from a constant table, given by bits, at the `I64` index modulo its length, a power of two.
    /// Tables of 16 entries are the fast ones.
    Lookup {
        table: Vec<u64>,
        index: Value,
    },
    /// On `F64`. It means exactly what [`Elementary::definition`] says.
    Call(Elementary, Vec<Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnaryOp {
    /// Floats and integers.
    Negate,
    /// `Bool` and integers.
    Not,
    // Floats only.
    Abs,
    Sqrt,
    Floor,
    Ceiling,
    Truncate,
    /// To the nearest integer, ties to even.
    Round,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    // Floats round correctly; integers wrap.
    Add,
    Subtract,
    Multiply,
    /// Integers truncate and wrap, and give 0 for a divisor of 0.
    Divide,
    /// Integers only: `a - (a / b)·b`.
    Remainder,
    /// `if a < b { a } else { b }`, which settles NaNs and zeros.
    Min,
    /// `if a > b { a } else { b }`.
    Max,
    // `Bool` and integers.
    And,
    Or,
    Xor,
    // Integers only. The count is taken modulo the width.
    ShiftLeft,
    /// Fills with zeros.
    ShiftRight,
    /// Fills with the sign.
    ShiftRightSigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    /// The only one that holds for a NaN.
    NotEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    Add,
    Min,
    Max,
}

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Local {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Op {
    pub fn operands(&self) -> Vec<Value> {
        self.clone().operands_mut().into_iter().map(|value| *value).collect()
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Constant(_) | Self::Argument(_) | Self::Parameter(_) | Self::Get(_) => vec![],
            Self::Item | Self::GroupIndex | Self::IndexInGroup => vec![],
            Self::Unary(_, a) | Self::Convert(_, a) | Self::Bitcast(_, a) => vec![a],
            Self::Load { index, .. } | Self::Lookup { index, .. } => vec![index],
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => vec![a, b],
            Self::Fma(a, b, c) | Self::Select { condition: a, then: b, otherwise: c } => vec![a, b, c],
            Self::Call(_, operands) => operands.iter_mut().collect(),
        }
    }
}

impl Statement {
    /// The blocks directly inside.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::If { then: first, otherwise: second, .. } | Self::While { test: first, body: second, .. } => {
                vec![first, second]
            }
            Self::Rarely { then: block, .. } | Self::For { body: block, .. } | Self::Attempt(block) => vec![block],
            Self::Let(..) | Self::Set(..) | Self::Store { .. } | Self::Atomic { .. } | Self::Barrier => vec![],
        }
    }
}

/// Calls `visit` on every statement of a block in order, each before those inside it.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        statement.blocks().into_iter().for_each(|inner| walk(inner, visit));
    }
}
