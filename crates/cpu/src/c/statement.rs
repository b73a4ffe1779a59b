//! Statements and control flow under masks.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use blastema_kernel::{AtomicOp, Body, Local, Memory, Op, Scalar, Statement, Type, Value, walk};

use super::blends::Blends;
use super::expression::{bits, c_type, select};
use super::rows::Rows;
use super::shape::{Shape, Shapes};
use super::{Unit, size};

/// A loop of more statements reads its constants where it uses them. Hoisted, they would not fit in registers, and
/// each would take a cache line on the stack instead of eight bytes in a table.
const LARGEST_HOISTING_LOOP: usize = 150;

/// A processor's own prefetcher follows only so many arrays. A block that reads this many asks ahead by itself.
const FEWEST_PREFETCHED: usize = 8;

/// The lanes that run a block. At least one does.
#[derive(Clone)]
pub struct Mask {
    name: String,
}

impl Mask {
    /// The mask that a kernel starts with, or that a function is called with.
    pub fn outermost() -> Self {
        Self { name: "active".into() }
    }
}

impl Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub struct Printer<'a> {
    pub unit: &'a mut Unit,
    pub body: &'a Body,
    pub shapes: Shapes,
    pub group_size: Option<u32>,
    /// How to read each value that has been printed.
    pub names: Vec<String>,
    pub definitions: Vec<Option<&'a Op>>,
    /// The values that live in the frame and not in a C variable.
    pub in_frame: Vec<bool>,
    /// The locals that are C variables in the function being printed. Any others live in the frame.
    pub local_variables: BTreeSet<Local>,
    pub text: String,
    pub depth: usize,
    blends: Blends,
    in_kernel: bool,
    masks: usize,
}

/// Prints the blocks inside a control statement.
pub type Inner<'p, 'a> = &'p mut dyn FnMut(&mut Printer<'a>, &'a [Statement], &Mask);

/// Whether an operation is read afresh wherever it is used.
pub fn is_leaf(op: &Op) -> bool {
    matches!(op, Op::Constant(_) | Op::Argument(_) | Op::Parameter(_) | Op::Item | Op::GroupIndex | Op::IndexInGroup)
}

pub fn locals_in(block: &[Statement]) -> BTreeSet<Local> {
    let mut locals = BTreeSet::new();
    walk(block, &mut |statement| {
        if let Statement::Set(local, _) | Statement::Let(_, Op::Get(local)) = statement {
            locals.insert(*local);
        }
    });
    locals
}

impl<'a> Printer<'a> {
    /// Arguments are uniform in a kernel and varying in a function.
    pub fn new(unit: &'a mut Unit, body: &'a Body, arguments: Shape, group_size: Option<u32>) -> Self {
        let (values, shapes) = (body.values.len(), Shapes::of(body, arguments));
        Self {
            unit,
            body,
            blends: Blends::of(body, &shapes),
            shapes,
            group_size,
            names: vec![String::new(); values],
            definitions: vec![None; values],
            in_frame: vec![false; values],
            local_variables: BTreeSet::new(),
            text: String::new(),
            depth: 1,
            in_kernel: arguments == Shape::Uniform,
            masks: 0,
        }
    }

    pub fn line(&mut self, line: impl Display) {
        let _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.depth.min(32));
    }

    pub fn braces(&mut self, head: impl Display, inside: impl FnOnce(&mut Self)) {
        self.line(format_args!("{head} {{"));
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}");
    }

    pub fn local_type(&self, local: Local) -> &'static str {
        c_type(self.body.locals[local.index()], self.shapes.local(local))
    }

    pub fn value_type(&self, value: Value) -> &'static str {
        c_type(self.type_of(value), self.shapes.value(value))
    }

    pub fn local_name(&self, local: Local) -> String {
        format!("{}l{}", if self.local_variables.contains(&local) { "" } else { "frame->locals." }, local.0)
    }

    /// Prints a whole body, with its locals as C variables.
    pub fn function_body(&mut self) {
        self.local_variables = locals_in(&self.body.block);
        for local in self.local_variables.clone() {
            let zero = self.constant(Scalar::zero(self.body.locals[local.index()]), self.shapes.local(local));
            self.line(format!("{} l{} = {zero};", self.local_type(local), local.0));
        }
        self.block(&self.body.block, &Mask::outermost());
    }

    /// Starts the body of a loop.
    pub fn limit_hoisting(&mut self, body: &[Statement]) {
        if self.in_kernel && size(body) > LARGEST_HOISTING_LOOP {
            self.line("FORGET;");
        }
    }

    pub fn block(&mut self, block: &'a [Statement], mask: &Mask) {
        let prefetches = block.iter().filter_map(|statement| self.stream(statement)).count() >= FEWEST_PREFETCHED;
        let mut rows = Rows::in_block(self, block);
        for statement in block {
            if prefetches && let Some((memory, ty, index)) = self.stream(statement) {
                self.line(format!("prefetch({}, {});", self.memory(memory, ty), self.first_lane(index)));
            }
            match *statement {
                Statement::Let(value, ref op) => {
                    let expression = rows.load(self, value, mask).unwrap_or_else(|| self.expression(value, op, mask));
                    self.definitions[value.index()] = Some(op);
                    if is_leaf(op) {
                        self.names[value.index()] = expression;
                    } else {
                        self.define(value, &expression);
                    }
                }
                Statement::Set(local, value) => {
                    let (name, shape) = (self.local_name(local), self.shapes.local(local));
                    let mut new = self.shaped(value, shape);
                    if self.blends.is_needed(statement) {
                        new = select(self.type_of(value), shape, &mask.name, &new, &name);
                    }
                    self.line(format_args!("{name} = {new};"));
                }
                Statement::Store { memory, index, value } => self.store(memory, index, value, mask),
                Statement::Atomic { op, memory, index, value } => self.atomic(op, memory, index, value, mask),
                _ => self.control(statement, mask, &mut Self::block),
            }
        }
    }

    /// The memory, type and index of a load that moves through a buffer with the items.
    fn stream(&self, statement: &Statement) -> Option<(Memory, Type, Value)> {
        match *statement {
            Statement::Let(value, Op::Load { memory: memory @ Memory::Buffer(_), index }) => {
                (self.shapes.value(index) == Shape::Consecutive).then(|| (memory, self.type_of(value), index))
            }
            _ => None,
        }
    }

    pub fn define(&mut self, value: Value, expression: &str) {
        let (number, ty) = (value.0, self.value_type(value));
        if self.in_frame[value.index()] {
            self.names[value.index()] = format!("frame->v{number}");
            self.line(format_args!("frame->v{number} = {expression};"));
        } else {
            self.names[value.index()] = format!("v{number}");
            self.line(format_args!("{ty} v{number} = {expression};"));
        }
    }

    fn store(&mut self, memory: Memory, index: Value, value: Value, mask: &Mask) {
        let ty = self.type_of(value);
        let (start, at, bits, new) =
            (self.memory(memory, ty), &self.names[index.index()], bits(ty), self.vector(value));
        let line = match self.shapes.value(index) {
            Shape::Uniform if self.shapes.is_uniform(value) => format!("{start}[{at}] = {};", self.first_lane(value)),
            Shape::Consecutive => format!("store{bits}(element({start}, {at}), (vf{bits}){new}, {mask});"),
            _ => format!("scatter{bits}({start}, {}, (vf{bits}){new}, {mask});", self.vector(index)),
        };
        self.line(line);
    }

    fn atomic(&mut self, op: AtomicOp, memory: Memory, index: Value, value: Value, mask: &Mask) {
        let (ty, shared) = (self.type_of(value), u8::from(matches!(memory, Memory::Buffer(_))));
        let name = format!("atomic_{op:?}{}", bits(ty)).to_lowercase();
        let (start, index, value) = (self.memory(memory, ty), self.vector(index), self.vector(value));
        self.line(format_args!("{name}({start}, {index}, {value}, {mask}, {shared});"));
    }

    /// Prints a statement that has blocks.
    pub fn control(&mut self, statement: &'a Statement, mask: &Mask, inner: Inner<'_, 'a>) {
        let diverges = self.shapes.diverges(statement);
        match *statement {
            Statement::If { condition, ref then, ref otherwise } => {
                for (block, holds) in [(then, true), (otherwise, false)] {
                    if !block.is_empty() {
                        let (test, mask) = self.narrow(mask, diverges, condition, holds);
                        self.braces(format_args!("if ({test})"), |printer| inner(printer, block, &mask));
                    }
                }
            }
            Statement::Rarely { condition, ref then } => {
                let (test, mask) = self.narrow(mask, diverges, condition, true);
                self.braces(format_args!("if (UNLIKELY({test}))"), |printer| {
                    // Or the usual path would keep alive whatever this one could reuse.
                    if printer.in_kernel {
                        printer.line("FORGET;");
                    }
                    inner(printer, then, &mask);
                });
            }
            Statement::For { counter, start, end, ref body } => {
                let mask = if diverges { self.new_mask(&mask.name) } else { mask.clone() };
                self.define(counter, &self.shaped(start, self.shapes.value(counter)));
                let test = if diverges {
                    format!("{mask} &= compare_vu64(LESS, {}, {}), any({mask})", self.vector(counter), self.vector(end))
                } else {
                    format!("compare_u64(LESS, {}, {})", self.first_lane(counter), self.first_lane(end))
                };
                self.braces(format!("for (; {test}; {} += 1)", self.names[counter.index()]), |printer| {
                    printer.limit_hoisting(body);
                    inner(printer, body, &mask);
                });
            }
            Statement::While { ref test, condition, ref body } => {
                let mask = if diverges { self.new_mask(&mask.name) } else { mask.clone() };
                self.braces("for (;;)", |printer| {
                    printer.limit_hoisting(body);
                    inner(printer, test, &mask);
                    let mut goes_on = printer.names[condition.index()].clone();
                    if diverges {
                        printer.line(format_args!("{mask} &= {goes_on};"));
                        goes_on = format!("any({mask})");
                    }
                    printer.line(format_args!("if (!{goes_on}) break;"));
                    inner(printer, body, &mask);
                });
            }
            Statement::Attempt(ref block) => inner(self, block, mask),
            _ => unreachable!("a statement without blocks"),
        }
    }

    /// Whether the condition is `holds` in some lane, and the lanes where it is.
    fn narrow(&mut self, mask: &Mask, diverges: bool, condition: Value, holds: bool) -> (String, Mask) {
        let condition = &self.names[condition.index()];
        if !diverges {
            return (format!("{}{condition}", if holds { "" } else { "!" }), mask.clone());
        }
        let mask = self.new_mask(&format!("{mask} & {}{condition}", if holds { "" } else { "~" }));
        (format!("any({mask})"), mask)
    }

    fn new_mask(&mut self, lanes: &str) -> Mask {
        self.masks += 1;
        let mask = Mask { name: format!("m{}", self.masks) };
        self.line(format_args!("vbit {mask} = {lanes};"));
        mask
    }
}
