//! Writing kernels from Rust.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::ir::{AtomicOp, Block, Body, BufferSlot, Group, Kernel, Local, Memory, Op, Statement, Value};
use crate::{Elementary, Operand, Scalar, Term, Type};

/// Appends statements to the innermost open block. A pure operation that is already visible is reused.
///
/// ```
/// use blastema_kernel::{Builder, Type};
///
/// let b = Builder::new("double");
/// let x = b.buffer(Type::F64);
/// b.store(x, b.item(), b.load(x, b.item()) * 2.0);
/// assert!(b.finish().buffers[0].written);
/// ```
pub struct Builder(RefCell<Draft>);

struct Draft {
    kernel: Kernel,
    open: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    block: Block,
    known: FxHashMap<Op, Value>,
}

impl Builder {
    pub fn new(name: impl Into<String>) -> Self {
        let body = Body::default();
        let kernel =
            Kernel { name: name.into(), buffers: vec![], arguments: vec![], parameters: vec![], group: None, body };
        Self(RefCell::new(Draft { kernel, open: vec![Scope::default()] }))
    }

    pub fn with_groups(name: impl Into<String>, size: u32) -> Self {
        let builder = Self::new(name);
        builder.0.borrow_mut().kernel.group = Some(Group { size, arrays: vec![] });
        builder
    }

    /// Takes the kernel out, leaving the builder empty.
    pub fn finish(&self) -> Kernel {
        let Draft { mut kernel, open } = self.0.replace(Self::new("").0.into_inner());
        kernel.body.block = open.into_iter().flat_map(|scope| scope.block).collect();
        kernel
    }

    /// Declares the next buffer slot.
    pub fn buffer(&self, element: Type) -> Memory {
        let buffers = &mut self.0.borrow_mut().kernel.buffers;
        buffers.push(BufferSlot { element, written: false });
        Memory::Buffer(buffers.len() as u32 - 1)
    }

    /// # Panics
    /// Unless the builder was made [`Builder::with_groups`].
    pub fn group_array(&self, element: Type, length: u32) -> Memory {
        let mut draft = self.0.borrow_mut();
        let arrays = &mut draft.kernel.group.as_mut().expect("group memory needs groups").arrays;
        arrays.push((element, length));
        Memory::Group(arrays.len() as u32 - 1)
    }

    /// Declares the next launch argument.
    pub fn argument(&self, ty: Type) -> Term<'_> {
        let index = self.0.borrow().kernel.arguments.len() as u32;
        self.0.borrow_mut().kernel.arguments.push(ty);
        self.outermost(ty, Op::Argument(index))
    }

    /// Declares a parameter. Equal values stay separate, so that the code does not depend on them.
    pub fn parameter(&self, value: impl Into<Scalar>) -> Term<'_> {
        let (value, index) = (value.into(), self.0.borrow().kernel.parameters.len() as u32);
        self.0.borrow_mut().kernel.parameters.push(value);
        self.outermost(value.ty, Op::Parameter(index))
    }

    pub fn constant(&self, value: impl Into<Scalar>) -> Term<'_> {
        let value = value.into();
        self.op(value.ty, Op::Constant(value))
    }

    pub fn item(&self) -> Term<'_> {
        self.op(Type::I64, Op::Item)
    }

    pub fn group_index(&self) -> Term<'_> {
        self.op(Type::I64, Op::GroupIndex)
    }

    pub fn index_in_group(&self) -> Term<'_> {
        self.op(Type::I64, Op::IndexInGroup)
    }

    /// Declares a local, which starts as zero.
    pub fn local(&self, ty: Type) -> Local {
        let locals = &mut self.0.borrow_mut().kernel.body.locals;
        locals.push(ty);
        Local(locals.len() as u32 - 1)
    }

    /// Declares a local and sets it here.
    pub fn local_from(&self, value: Term) -> Local {
        let local = self.local(value.ty);
        self.push(Statement::Set(local, value.value));
        local
    }

    pub fn get(&self, local: Local) -> Term<'_> {
        self.op(self.local_type(local), Op::Get(local))
    }

    pub fn set<'b>(&'b self, local: Local, value: impl Operand<'b>) {
        self.push(Statement::Set(local, value.term(self, self.local_type(local)).value));
    }

    pub fn load<'b>(&'b self, memory: Memory, index: impl Operand<'b>) -> Term<'b> {
        self.op(self.element(memory), Op::Load { memory, index: index.term(self, Type::I64).value })
    }

    pub fn store<'b>(&'b self, memory: Memory, index: impl Operand<'b>, value: impl Operand<'b>) {
        let (index, value) = self.write_operands(memory, index, value);
        self.push(Statement::Store { memory, index, value });
    }

    pub fn atomic<'b>(&'b self, op: AtomicOp, memory: Memory, index: impl Operand<'b>, value: impl Operand<'b>) {
        let (index, value) = self.write_operands(memory, index, value);
        self.push(Statement::Atomic { op, memory, index, value });
    }

    pub fn lookup(&self, table: &[f64], index: Term) -> Term<'_> {
        self.op(Type::F64, Op::Lookup { table: table.iter().map(|x| x.to_bits()).collect(), index: index.value })
    }

    pub fn call(&self, function: Elementary, operands: &[Term]) -> Term<'_> {
        self.op(Type::F64, Op::Call(function, operands.iter().map(|operand| operand.value).collect()))
    }

    pub fn when(&self, condition: Term, then: impl FnOnce()) {
        self.branch(condition, then, || ());
    }

    pub fn branch(&self, condition: Term, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        self.push(Statement::If { condition: condition.value, then, otherwise });
    }

    pub fn rarely(&self, condition: Term, then: impl FnOnce()) {
        let then = self.block(then);
        self.push(Statement::Rarely { condition: condition.value, then });
    }

    pub fn count<'b>(&'b self, start: impl Operand<'b>, end: impl Operand<'b>, body: impl FnOnce(Term<'b>)) {
        let (start, end) = (start.term(self, Type::I64).value, end.term(self, Type::I64).value);
        let counter = self.fresh(Type::I64);
        let body = self.block(|| body(counter));
        self.push(Statement::For { counter: counter.value, start, end, body });
    }

    pub fn repeat_while<'b>(&'b self, test: impl FnOnce() -> Term<'b>, body: impl FnOnce()) {
        let (mut condition, mut inner) = (Value(0), Block::new());
        let test = self.block(|| {
            condition = test().value;
            inner = self.block(body);
        });
        self.push(Statement::While { test, condition, body: inner });
    }

    pub fn attempt(&self, body: impl FnOnce()) {
        let body = self.block(body);
        self.push(Statement::Attempt(body));
    }

    pub fn barrier(&self) {
        self.push(Statement::Barrier);
    }

    /// Appends any operation, whose result has type `ty`.
    pub fn op(&self, ty: Type, op: Op) -> Term<'_> {
        let pure = !matches!(op, Op::Get(_) | Op::Load { .. });
        if let Some(&value) = self.0.borrow().open.iter().find_map(|scope| scope.known.get(&op)) {
            return Term { builder: self, value, ty };
        }
        let term = self.fresh(ty);
        if pure && let Some(scope) = self.0.borrow_mut().open.last_mut() {
            scope.known.insert(op.clone(), term.value);
        }
        self.push(Statement::Let(term.value, op));
        term
    }

    /// Defines a value ahead of all open blocks, so that it stays visible when they close.
    fn outermost(&self, ty: Type, op: Op) -> Term<'_> {
        let term = self.fresh(ty);
        self.0.borrow_mut().open[0].block.push(Statement::Let(term.value, op));
        term
    }

    fn fresh(&self, ty: Type) -> Term<'_> {
        let values = &mut self.0.borrow_mut().kernel.body.values;
        values.push(ty);
        Term { builder: self, value: Value(values.len() as u32 - 1), ty }
    }

    fn push(&self, statement: Statement) {
        self.0.borrow_mut().open.last_mut().expect("the outermost block stays open").block.push(statement);
    }

    fn block(&self, fill: impl FnOnce()) -> Block {
        self.0.borrow_mut().open.push(Scope::default());
        fill();
        self.0.borrow_mut().open.pop().expect("pushed above").block
    }

    fn local_type(&self, local: Local) -> Type {
        self.0.borrow().kernel.body.locals[local.index()]
    }

    fn element(&self, memory: Memory) -> Type {
        let kernel = &self.0.borrow().kernel;
        match memory {
            Memory::Buffer(slot) => kernel.buffers[slot as usize].element,
            Memory::Group(array) => kernel.group.as_ref().expect("declared in a group").arrays[array as usize].0,
        }
    }

    fn write_operands<'b>(
        &'b self,
        memory: Memory,
        index: impl Operand<'b>,
        value: impl Operand<'b>,
    ) -> (Value, Value) {
        if let Memory::Buffer(slot) = memory {
            self.0.borrow_mut().kernel.buffers[slot as usize].written = true;
        }
        (index.term(self, Type::I64).value, value.term(self, self.element(memory)).value)
    }
}
