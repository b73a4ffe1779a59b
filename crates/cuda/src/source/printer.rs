//! Prints the statements of a kernel or function, and gathers the data that they refer to.

use std::collections::BTreeSet;
use std::fmt::Write;

use blastema_codegen::Speculated;
use blastema_kernel::{AtomicOp, BinaryOp, Block, Body, Elementary, Memory, Op, Statement, Type, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Inputs;
use crate::shape::Tuning;

/// Sixteen doubles span the 32 banks of shared memory once, so any mix of indices is free of conflicts.
const SHARED_TABLE_LENGTH: usize = 16;
const MAX_SHARED_TABLES: usize = 16;
/// Half of the constant bank. A kernel with that many is large enough to be a module of its own.
const MAX_LITERALS: usize = 4096;
/// Each takes registers until it is used.
const MAX_EARLY_LOADS: usize = 64;
/// A longer loop gains nothing from unrolling, which costs compile time and instruction cache.
const MAX_UNROLLED_STATEMENTS: usize = 64;
/// The compiler turns a branch that only sets locals into selections, which load and store each one that is spilled.
const MAX_SELECTED_LOCALS: usize = 8;

pub(super) struct Printer<'a> {
    pub body: &'a Body,
    /// `None` for a function.
    pub speculated: Option<&'a Speculated>,
    pub definitions: Vec<Option<&'a Op>>,
    /// Whether the code being printed is seldom run, so that its size matters more than its speed.
    pub cold: bool,
    /// The outer values that the cold block being printed has copies of.
    pub refreshed: FxHashSet<Value>,
    /// The values whose reciprocal is taken somewhere, which divisions by them can share.
    pub inverted: FxHashSet<Value>,
    /// Guessed to be +0.
    pub zeros: FxHashSet<Value>,
    loaded_early: FxHashSet<Value>,
    pub inputs: Inputs,
    pub calls: BTreeSet<Elementary>,
    bank_literals: bool,
    literals: FxHashMap<u64, usize>,
    tables: Vec<Table<'a>>,
    text: String,
    depth: usize,
}

struct Table<'a> {
    entries: &'a [u64],
    shared: bool,
}

pub(super) fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::I32 => "i32",
        Type::I64 => "i64",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

pub(super) fn memory_name(memory: Memory) -> String {
    match memory {
        Memory::Buffer(slot) => format!("buffer{slot}"),
        Memory::Group(array) => format!("group{array}"),
    }
}

impl<'a> Printer<'a> {
    pub fn for_kernel(speculated: &'a Speculated, tuning: &Tuning) -> Self {
        let bank_literals = !tuning.inline_literals;
        Self { speculated: Some(speculated), bank_literals, ..Self::for_function(&speculated.body) }
    }

    pub fn for_function(body: &'a Body) -> Self {
        let (mut definitions, mut inverted) = (vec![None; body.values.len()], FxHashSet::default());
        walk(&body.block, &mut |statement| {
            if let Statement::Let(value, op) = statement {
                definitions[value.index()] = Some(op);
                if let Op::Binary(BinaryOp::Divide, a, b) = op
                    && definitions[a.index()] == Some(&Op::Constant(1.0.into()))
                {
                    inverted.insert(*b);
                }
            }
        });
        Self {
            body,
            speculated: None,
            definitions,
            cold: false,
            refreshed: FxHashSet::default(),
            inverted,
            zeros: FxHashSet::default(),
            loaded_early: FxHashSet::default(),
            inputs: Inputs::default(),
            calls: BTreeSet::new(),
            bank_literals: false,
            literals: FxHashMap::default(),
            tables: vec![],
            text: String::new(),
            depth: 0,
        }
    }

    /// Prints ahead of everything the loads that the kernel is sure to do before it writes their buffer, so that a
    /// thread waits for memory once rather than at each use.
    /// Threads beyond the last item must run them as that item.
    pub fn early_loads(&mut self) -> String {
        let unconditional = self.body.block.iter().flat_map(|statement| match statement {
            Statement::Attempt(block) => block.as_slice(),
            _ => std::slice::from_ref(statement),
        });
        let mut written = Vec::new();
        for statement in unconditional {
            let mut waits = false;
            walk(std::slice::from_ref(statement), &mut |inner| match *inner {
                Statement::Store { memory, .. } | Statement::Atomic { memory, .. } => written.push(memory),
                _ => waits |= *inner == Statement::Barrier,
            });
            if waits {
                break;
            }
            if let Statement::Let(value, Op::Load { memory: memory @ Memory::Buffer(_), index }) = *statement
                && !written.contains(&memory)
                && self.is_inlined(index)
                && self.loaded_early.len() < MAX_EARLY_LOADS
            {
                // A plain load from a read-only buffer could still move past a barrier.
                let (ty, element) = (type_name(self.type_of(value)), self.element(memory, index, self.type_of(value)));
                writeln!(self.text, "  const {ty} v{} = __ldca(&{element});", value.0).unwrap();
                self.loaded_early.insert(value);
            }
        }
        std::mem::take(&mut self.text)
    }

    pub fn body(&mut self) -> String {
        for (index, &ty) in self.body.locals.iter().enumerate() {
            writeln!(self.text, "  {} local{index} = 0;", type_name(ty)).unwrap();
        }
        self.block(&self.body.block);
        std::mem::take(&mut self.text)
    }

    /// Defines the literals and tables of what has been printed.
    pub fn data(&self) -> String {
        let mut text = String::new();
        let mut literals = vec![0; self.literals.len()];
        self.literals.iter().for_each(|(&bits, &place)| literals[place] = bits);
        if !literals.is_empty() {
            // Not `const`, or the compiler would put the values back into the instructions.
            define_array("__constant__ u64 literals", &literals, &mut text);
        }
        for (index, table) in self.tables.iter().enumerate() {
            define_array(&format!("__device__ const u64 table{index}"), table.entries, &mut text);
        }
        text
    }

    /// Statements that copy tables to shared memory, which every thread of a block must run.
    pub fn shared_tables(&self) -> String {
        let mut text = String::new();
        for (index, _) in self.tables.iter().enumerate().filter(|(_, table)| table.shared) {
            writeln!(text, "  __shared__ u64 shared_table{index}[{SHARED_TABLE_LENGTH}];").unwrap();
            // Threads that share an entry write the same value. A branch would hold up the loads that follow.
            let entry = format!("[threadIdx.x % {SHARED_TABLE_LENGTH}]");
            writeln!(text, "  shared_table{index}{entry} = table{index}{entry};").unwrap();
        }
        if text.is_empty() { text } else { text + "  __syncthreads();\n" }
    }

    /// The name of an array with these entries.
    pub fn table(&mut self, entries: &'a [u64]) -> String {
        let index = self.tables.iter().position(|table| table.entries == entries).unwrap_or_else(|| {
            self.tables.push(Table { entries, shared: false });
            self.tables.len() - 1
        });
        let fits = entries.len() == SHARED_TABLE_LENGTH && index < MAX_SHARED_TABLES;
        if fits && self.speculated.is_some() && !self.cold {
            self.tables[index].shared = true;
            return format!("shared_table{index}");
        }
        format!("table{index}")
    }

    /// An instruction holds only the high word of a double. Any other literal takes two moves, or one load from a
    /// constant bank.
    pub fn double(&mut self, bits: u64) -> String {
        let count = self.literals.len();
        if self.bank_literals && bits as u32 != 0 && (count < MAX_LITERALS || self.literals.contains_key(&bits)) {
            format!("as_f64(literals[{}])", self.literals.entry(bits).or_insert(count))
        } else {
            format!("as_f64({bits:#x}ull)")
        }
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.depth).unwrap();
    }

    fn block(&mut self, block: &'a Block) {
        self.depth += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.depth -= 1;
    }

    fn braced(&mut self, opening: String, block: &'a Block) {
        self.line(opening + " {");
        self.block(block);
        self.line("}");
    }

    fn statement(&mut self, statement: &'a Statement) {
        match statement {
            Statement::Let(value, _) if self.is_inlined(*value) || self.loaded_early.contains(value) => {}
            Statement::Let(value, op) => {
                let expression = self.expression(*value, op);
                self.line(format_args!("const {} v{} = {expression};", type_name(self.type_of(*value)), value.0));
            }
            Statement::Set(local, value) => {
                let value = self.value(*value);
                self.line(format_args!("local{} = {value};", local.0));
            }
            Statement::Store { memory, index, value } => {
                let (element, value) = (self.element(*memory, *index, self.type_of(*value)), self.value(*value));
                self.line(format_args!("{element} = {value};"));
            }
            Statement::Atomic { op, memory, index, value } => self.atomic(*op, *memory, *index, *value),
            Statement::If { condition, then, otherwise } => {
                let condition = self.value(*condition);
                self.line(format_args!("if ({condition}) {{"));
                if then.len() > MAX_SELECTED_LOCALS && then.iter().all(|inner| matches!(inner, Statement::Set(..))) {
                    self.line("  keep_branch();");
                }
                self.block(then);
                self.line("}");
                if !otherwise.is_empty() {
                    self.braced("else".into(), otherwise);
                }
            }
            Statement::Rarely { condition, then } => {
                let condition = self.value(*condition);
                self.line(format_args!("if (__builtin_expect({condition}, 0)) {{"));
                self.cold_block(then);
                self.line("}");
            }
            Statement::For { counter, start, end, body } => {
                let (counter, start, end) = (self.value(*counter), self.value(*start), self.value(*end));
                self.limit_unrolling(statement);
                self.braced(format!("for (i64 {counter} = {start}; {counter} < {end}; {counter}++)"), body);
            }
            Statement::While { test, condition, body } => {
                self.limit_unrolling(statement);
                self.line("while (true) {");
                self.block(test);
                let condition = self.value(*condition);
                self.line(format_args!("  if (!{condition}) break;"));
                self.block(body);
                self.line("}");
            }
            Statement::Barrier => self.line("__syncthreads();"),
            Statement::Attempt(block) => {
                self.line("{");
                self.line("  Doubt doubt;");
                self.block(block);
                if let Some(Speculated { flag, .. }) = self.speculated {
                    self.line(format_args!("  local{} |= raised(doubt);", flag.0));
                    self.line("  item = item_afresh(threads);");
                }
                self.line("}");
            }
        }
    }

    /// Prints a block that shares no work with the code before it.
    fn cold_block(&mut self, block: &'a Block) {
        if std::mem::replace(&mut self.cold, true) {
            return self.block(block);
        }
        let (mut used, mut defined) = (BTreeSet::new(), BTreeSet::new());
        walk(block, &mut |statement| match statement {
            Statement::Let(value, op) => {
                defined.insert(*value);
                used.extend(op.operands());
            }
            Statement::Set(_, value) => drop(used.insert(*value)),
            _ => {}
        });
        for &value in used.difference(&defined) {
            if self.type_of(value) == Type::F64 && !self.is_inlined(value) {
                self.line(format_args!("  const f64 fresh{0} = afresh(v{0});", value.0));
                self.refreshed.insert(value);
            }
        }
        self.block(block);
        self.refreshed.clear();
        self.cold = false;
    }

    fn atomic(&mut self, op: AtomicOp, memory: Memory, index: Value, value: Value) {
        let (function, ty) = match (op, self.type_of(value)) {
            (AtomicOp::Add, Type::I32) => ("atomicAdd", "u32"),
            (AtomicOp::Add, _) => ("atomicAdd", "u64"),
            (AtomicOp::Min, ty) => ("atomicMin", type_name(ty)),
            (AtomicOp::Max, ty) => ("atomicMax", type_name(ty)),
        };
        let (index, value) = (self.value(index), self.value(value));
        self.line(format_args!("{function}(({ty}*){} + {index}, ({ty}){value});", memory_name(memory)));
    }

    fn limit_unrolling(&mut self, repetition: &Statement) {
        let mut statements = 0;
        walk(std::slice::from_ref(repetition), &mut |_| statements += 1);
        if self.cold || statements > MAX_UNROLLED_STATEMENTS {
            self.line("#pragma unroll 1");
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.body.values[value.index()]
    }
}

fn define_array(declaration: &str, entries: &[u64], text: &mut String) {
    writeln!(text, "{declaration}[{}] = {{", entries.len()).unwrap();
    for row in entries.chunks(4) {
        let row: Vec<_> = row.iter().map(|bits| format!("{bits:#018x}ull,")).collect();
        writeln!(text, "  {}", row.join(" ")).unwrap();
    }
    *text += "};\n";
}
