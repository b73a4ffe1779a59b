//! A kernel flattened to register code.
//!
//! The code runs on a block of items at once, one to a lane. Pure operations are harmless on any operands, so they run
//! on all lanes. Control flow becomes masks, which only memory accesses and assignments to locals obey, and jumps that
//! skip code when no lane wants it. Calls are expanded in place.

use blastema_kernel::{
    AtomicOp, BinaryOp, Body, Comparison, Kernel, Memory, Op, Scalar, Statement, Type, UnaryOp, Value, walk,
};
use rustc_hash::FxHashMap;

use crate::registers::{Register, assign_slots};

/// The items in a block, unless the kernel has groups. Larger blocks dispatch less often but fall out of the cache.
const BLOCK_ITEMS: usize = 128;

pub struct Program {
    pub code: Vec<Instruction<u32>>,
    /// The first registers hold one value for all lanes: these, of which the launch's arguments come first.
    pub uniforms: Vec<u64>,
    /// How many chunks of lanes the registers take in all.
    pub chunks: usize,
    /// A group runs as one block, in lockstep, so a barrier has nothing left to do.
    pub block_items: usize,
    pub tables: Vec<Vec<u64>>,
    pub group_arrays: Vec<(Type, u32)>,
    pub has_loops: bool,
}

#[derive(Clone, Copy)]
pub struct Instruction<R> {
    pub action: Action,
    pub result: R,
    pub operands: [R; 3],
}

#[derive(Clone, Copy)]
pub enum Action {
    // The commonest operations, on `F64`, which are worth reaching in one jump.
    Add,
    Subtract,
    Multiply,
    Divide,
    Fma,
    // Any other pure operation, with its operands' type.
    Unary(UnaryOp, Type),
    Binary(BinaryOp, Type),
    Compare(Comparison, Type),
    SingleFma,
    Convert {
        from: Type,
        to: Type,
    },
    Select,
    Copy,
    Lookup(u32),
    Item,
    /// The mask of the lanes that have an item.
    Occupied,
    // The operands are a mask, an index and any value.
    Load(Memory),
    Store(Memory),
    Atomic(AtomicOp, Memory),
    /// Narrows a mask by a condition, and jumps ahead if no lane is left.
    Narrow(u32),
    /// Jumps back to the start of a loop.
    Repeat(u32),
}

impl Program {
    /// The kernel must have been verified.
    pub fn new(kernel: &Kernel) -> Self {
        let uniforms = vec![0; kernel.arguments.len()];
        let mut flattener =
            Flattener { kernel, code: vec![], uniforms, constants: FxHashMap::default(), tables: vec![], varying: 0 };
        let mask = flattener.compute(Action::Occupied, &[]);
        flattener.body(&kernel.body, (0..kernel.arguments.len() as u32).map(Register::Uniform).collect(), mask);

        let Flattener { code, uniforms, tables, varying, .. } = flattener;
        let block_items = kernel.group.as_ref().map_or(BLOCK_ITEMS, |group| group.size as usize);
        let has_loops = code.iter().any(|instruction| matches!(instruction.action, Action::Repeat(_)));
        let (code, chunks) = assign_slots(&code, uniforms.len(), varying, block_items / crate::CHUNK_LANES);
        let group_arrays = kernel.group.as_ref().map_or(vec![], |group| group.arrays.clone());
        Self { code, uniforms, chunks, block_items, tables, group_arrays, has_loops }
    }
}

struct Flattener<'k> {
    kernel: &'k Kernel,
    code: Vec<Instruction<Register>>,
    uniforms: Vec<u64>,
    constants: FxHashMap<u64, Register>,
    tables: Vec<Vec<u64>>,
    varying: u32,
}

/// The registers of the kernel's body, or of one call of a function.
struct Frame<'b> {
    types: &'b [Type],
    arguments: Vec<Register>,
    values: Vec<Register>,
    locals: Vec<Register>,
}

impl Frame<'_> {
    fn value(&self, value: Value) -> Register {
        self.values[value.index()]
    }
}

impl Flattener<'_> {
    /// Gives the register of each value.
    fn body(&mut self, body: &Body, arguments: Vec<Register>, mask: Register) -> Vec<Register> {
        let (values, locals) = (vec![Register::None; body.values.len()], vec![Register::None; body.locals.len()]);
        let mut frame = Frame { types: &body.values, arguments, values, locals };
        for statement in &body.block {
            // Out here a local can be replaced outright, since the lanes outside the mask never read it.
            if let Statement::Set(local, value) = statement {
                frame.locals[local.index()] = self.compute(Action::Copy, &[frame.value(*value)]);
                continue;
            }
            // Zeroing a local as late as possible lets it share its register.
            walk(std::slice::from_ref(statement), &mut |inner| {
                if let Statement::Set(local, _) | Statement::Let(_, Op::Get(local)) = inner
                    && frame.locals[local.index()] == Register::None
                {
                    let zero = self.constant(0.into());
                    frame.locals[local.index()] = self.compute(Action::Copy, &[zero]);
                }
            });
            self.statement(statement, &mut frame, mask);
        }
        frame.values
    }

    fn block(&mut self, block: &[Statement], frame: &mut Frame, mask: Register) {
        block.iter().for_each(|statement| self.statement(statement, frame, mask));
    }

    fn statement(&mut self, statement: &Statement, frame: &mut Frame, mask: Register) {
        match *statement {
            Statement::Let(value, ref op) => frame.values[value.index()] = self.op(op, frame, mask),
            Statement::Set(local, value) => {
                let local = frame.locals[local.index()];
                self.emit(Action::Select, local, &[mask, frame.value(value), local]);
            }
            Statement::Store { memory, index, value } => {
                self.emit(Action::Store(memory), Register::None, &[mask, frame.value(index), frame.value(value)]);
            }
            Statement::Atomic { op, memory, index, value } => {
                self.emit(Action::Atomic(op, memory), Register::None, &[mask, frame.value(index), frame.value(value)]);
            }
            Statement::If { condition, ref then, ref otherwise } => {
                self.guarded(frame.value(condition), then, frame, mask);
                if !otherwise.is_empty() {
                    let opposite = self.compute(Action::Unary(UnaryOp::Not, Type::Bool), &[frame.value(condition)]);
                    self.guarded(opposite, otherwise, frame, mask);
                }
            }
            Statement::Rarely { condition, ref then } => self.guarded(frame.value(condition), then, frame, mask),
            Statement::For { counter, start, end, ref body } => {
                let count = self.compute(Action::Copy, &[frame.value(start)]);
                frame.values[counter.index()] = count;
                let (mask, top) = (self.compute(Action::Copy, &[mask]), self.code.len());
                let more = self.compute(Action::Compare(Comparison::Less, Type::I64), &[count, frame.value(end)]);
                self.narrowed(mask, mask, more, |this| {
                    this.block(body, frame, mask);
                    let one = this.constant(1_i64.into());
                    this.emit(Action::Binary(BinaryOp::Add, Type::I64), count, &[count, one]);
                    this.emit(Action::Repeat(top as u32), Register::None, &[]);
                });
            }
            Statement::While { ref test, condition, ref body } => {
                let (mask, top) = (self.compute(Action::Copy, &[mask]), self.code.len());
                self.block(test, frame, mask);
                self.narrowed(mask, mask, frame.value(condition), |this| {
                    this.block(body, frame, mask);
                    this.emit(Action::Repeat(top as u32), Register::None, &[]);
                });
            }
            Statement::Attempt(ref body) => self.block(body, frame, mask),
            Statement::Barrier => {}
        }
    }

    fn guarded(&mut self, condition: Register, block: &[Statement], frame: &mut Frame, outer: Register) {
        let inner = self.fresh();
        self.narrowed(inner, outer, condition, |this| this.block(block, frame, inner));
    }

    fn narrowed(&mut self, inner: Register, outer: Register, condition: Register, inside: impl FnOnce(&mut Self)) {
        let jump = self.code.len();
        self.emit(Action::Narrow(0), inner, &[outer, condition]);
        inside(self);
        self.code[jump].action = Action::Narrow(self.code.len() as u32);
    }

    fn op(&mut self, op: &Op, frame: &Frame, mask: Register) -> Register {
        let operands: Vec<_> = op.operands().into_iter().map(|value| frame.value(value)).collect();
        let action = match *op {
            Op::Constant(scalar) => return self.constant(scalar),
            Op::Argument(index) => return frame.arguments[index as usize],
            Op::Parameter(index) => return self.constant(self.kernel.parameters[index as usize]),
            Op::Item => Action::Item,
            Op::GroupIndex => return self.by_group_size(BinaryOp::Divide),
            Op::IndexInGroup => return self.by_group_size(BinaryOp::Remainder),
            Op::Get(local) => return self.compute(Action::Copy, &[frame.locals[local.index()]]),
            Op::Unary(op, a) => Action::Unary(op, frame.types[a.index()]),
            Op::Binary(op, a, _) => match (op, frame.types[a.index()]) {
                (BinaryOp::Add, Type::F64) => Action::Add,
                (BinaryOp::Subtract, Type::F64) => Action::Subtract,
                (BinaryOp::Multiply, Type::F64) => Action::Multiply,
                (BinaryOp::Divide, Type::F64) => Action::Divide,
                (_, ty) => Action::Binary(op, ty),
            },
            Op::Compare(comparison, a, _) => Action::Compare(comparison, frame.types[a.index()]),
            Op::Fma(a, ..) if frame.types[a.index()] == Type::F32 => Action::SingleFma,
            Op::Fma(..) => Action::Fma,
            Op::Select { .. } => Action::Select,
            Op::Convert(to, a) => Action::Convert { from: frame.types[a.index()], to },
            Op::Bitcast(..) => return operands[0],
            Op::Load { memory, .. } => return self.compute(Action::Load(memory), &[mask, operands[0]]),
            Op::Lookup { ref table, .. } => Action::Lookup(self.table(table)),
            Op::Call(function, _) => {
                let function = function.definition();
                return self.body(&function.body, operands, mask)[function.result.index()];
            }
        };
        self.compute(action, &operands)
    }

    fn by_group_size(&mut self, op: BinaryOp) -> Register {
        let size = self.kernel.group.as_ref().expect("the kernel was verified").size;
        let operands = [self.compute(Action::Item, &[]), self.constant(i64::from(size).into())];
        self.compute(Action::Binary(op, Type::I64), &operands)
    }

    fn table(&mut self, table: &[u64]) -> u32 {
        self.tables.iter().position(|known| known == table).unwrap_or_else(|| {
            self.tables.push(table.to_vec());
            self.tables.len() - 1
        }) as u32
    }

    fn constant(&mut self, scalar: Scalar) -> Register {
        *self.constants.entry(scalar.bits).or_insert_with(|| {
            self.uniforms.push(scalar.bits);
            Register::Uniform(self.uniforms.len() as u32 - 1)
        })
    }

    fn fresh(&mut self) -> Register {
        self.varying += 1;
        Register::Varying(self.varying - 1)
    }

    fn compute(&mut self, action: Action, operands: &[Register]) -> Register {
        let result = self.fresh();
        self.emit(action, result, operands);
        result
    }

    fn emit(&mut self, action: Action, result: Register, operands: &[Register]) {
        let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Register::None));
        self.code.push(Instruction { action, result, operands });
    }
}
