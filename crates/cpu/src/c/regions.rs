//! A kernel's entry point, and the cutting of a kernel that cannot be one C function.
//!
//! One thread runs a group, a vector at a time, so all vectors must finish the code before a barrier before any
//! starts on the code after it. And C compilers take more than linear time on a huge function. Both call for the
//! same thing: runs of statements become *regions*, each a function, and the entry point keeps only the control flow
//! around them. Locals, and values that leave their region, live in a *frame* in the thread's scratch memory; with
//! barriers there is a frame for each vector of the group.

use std::collections::BTreeSet;
use std::fmt::Write;

use blastema_kernel::{Body, Kernel, Local, Statement, Value, walk};
use rustc_hash::FxHashMap;

use super::expression::c_type;
use super::shape::Shape;
use super::statement::{Mask, Printer, is_leaf, locals_in};
use super::{Unit, size};

/// In statements.
const LARGEST_FUNCTION: usize = 16_000;
const LARGEST_REGION: usize = 500;

pub fn kernel(unit: &mut Unit, name: &str, kernel: &Kernel, body: &Body) -> String {
    let group_size = kernel.group.as_ref().map(|group| group.size);
    let mut printer = Printer::new(unit, body, Shape::Uniform, group_size);
    let (block, barriers) = (body.block.as_slice(), has_barrier(&body.block));
    let framed = barriers || size(block) > LARGEST_FUNCTION;
    let stride = group_size.filter(|_| barriers).map_or("LANES".into(), |size| size.to_string());
    let mut regions = Regions { name, stride: &stride, uses: count_uses(block), text: String::new(), count: 0 };

    printer.braces(format_args!("for (u64 item = first; item < end; item += {stride})"), |printer| {
        printer.line(match group_size {
            Some(_) => "const vbit active = ALL;",
            None => "const vbit active = compare_vu64(LESS, consecutive(item), splat(vu64, end));",
        });
        if framed {
            printer.line(format_args!("{name}_frame *frame = scratch->frames;"));
            printer.line("const u64 start = item;");
            regions.each_vector(printer, |_, p| p.line("__builtin_memset(&frame->locals, 0, sizeof frame->locals);"));
            regions.for_group(printer, block);
        } else {
            printer.limit_hoisting(block);
            printer.function_body();
        }
    });

    let mut text = String::new();
    let mut members = String::from("  char unused;\n");
    if framed {
        let _ = writeln!(text, "typedef struct {{\n{}}} {name}_frame;\n", frame_members(&printer));
        members = format!("  {name}_frame frames[{stride} / LANES];\n");
    }
    for (array, &(element, length)) in kernel.group.iter().flat_map(|group| &group.arrays).enumerate() {
        let element = c_type(element, Shape::Uniform);
        let _ = writeln!(members, "  {element} array{array}[{length}] __attribute__((aligned(64)));");
    }
    let _ = writeln!(
        text,
        "typedef struct {{\n{members}}} {name}_scratch;\n\
         const u64 {name}_scratch_bytes = sizeof({name}_scratch);\n\n{}\
         void {name}(const launch *launch, u64 first, u64 end, void *memory) {{\n  BEGIN_KERNEL;\n  \
         {name}_scratch *scratch = memory;\n{}}}\n",
        regions.text, printer.text
    );
    text
}

fn frame_members(printer: &Printer) -> String {
    let mut text = String::from("  struct {\n");
    for local in locals_in(&printer.body.block) {
        let _ = writeln!(text, "    {} l{};", printer.local_type(local), local.0);
    }
    text += "  } locals;\n";
    for value in (0..printer.in_frame.len() as u32).map(Value).filter(|value| printer.in_frame[value.index()]) {
        let _ = writeln!(text, "  {} v{};", printer.value_type(value), value.0);
    }
    text
}

struct Regions<'n> {
    name: &'n str,
    /// The number of items that run together.
    stride: &'n str,
    uses: FxHashMap<Value, usize>,
    text: String,
    count: usize,
}

impl Regions<'_> {
    /// Prints a block that the whole group runs together.
    fn for_group<'a>(&mut self, printer: &mut Printer<'a>, block: &'a [Statement]) {
        let meets = |statement: &Statement| has_barrier(std::slice::from_ref(statement));
        for run in block.chunk_by(|a, b| !meets(a) && !meets(b)) {
            if meets(&run[0]) {
                self.around_barrier(printer, &run[0]);
            } else {
                self.each_vector(printer, |regions, printer| regions.for_vector(printer, run, &Mask::outermost()));
            }
        }
    }

    fn each_vector<'a>(&mut self, printer: &mut Printer<'a>, inside: impl FnOnce(&mut Self, &mut Printer<'a>)) {
        printer.braces(format!("for (u64 part = 0; part < {} / LANES; part++)", self.stride), |printer| {
            printer.line(format_args!("{}_frame *frame = scratch->frames + part;", self.name));
            printer.line("const u64 item = start + part * LANES;");
            inside(self, printer);
        });
    }

    /// The group agrees on its way to a barrier, so its first item decides.
    fn around_barrier<'a>(&mut self, printer: &mut Printer<'a>, statement: &'a Statement) {
        match *statement {
            Statement::If { condition, ref then, ref otherwise } => {
                printer.braces(format!("if ({})", printer.first_lane(condition)), |p| self.for_group(p, then));
                printer.braces("else", |printer| self.for_group(printer, otherwise));
            }
            Statement::Rarely { condition, ref then } => {
                printer.braces(format!("if ({})", printer.first_lane(condition)), |p| self.for_group(p, then));
            }
            Statement::For { counter, start, end, ref body } => {
                let (start, end, name) =
                    (printer.first_lane(start), printer.first_lane(end), format!("c{}", counter.0));
                let head = format!("for (u64 {name} = {start}; compare_u64(LESS, {name}, {end}); {name}++)");
                printer.braces(head, |printer| {
                    printer.in_frame[counter.index()] = true;
                    self.each_vector(printer, |_, printer| {
                        printer.define(counter, &format!("splat({}, {name})", printer.value_type(counter)));
                    });
                    self.for_group(printer, body);
                });
            }
            Statement::While { ref test, condition, ref body } => printer.braces("for (;;)", |printer| {
                self.for_group(printer, test);
                printer.line(format!("if (!{}) break;", printer.first_lane(condition)));
                self.for_group(printer, body);
            }),
            _ => {}
        }
    }

    /// Prints a block without barriers, for one vector.
    fn for_vector<'a>(&mut self, printer: &mut Printer<'a>, block: &'a [Statement], mask: &Mask) {
        let (mut start, mut run_size) = (0, 0);
        for (index, statement) in block.iter().enumerate() {
            let own_size = size(std::slice::from_ref(statement));
            if run_size + own_size > LARGEST_REGION {
                self.region(printer, &block[start..index], mask);
                (start, run_size) = (index, 0);
            }
            if own_size > LARGEST_REGION {
                if let Statement::For { counter, .. } = statement {
                    printer.in_frame[counter.index()] = true;
                }
                printer.control(statement, mask, &mut |printer, inner, mask| self.for_vector(printer, inner, mask));
                start = index + 1;
            } else {
                run_size += own_size;
            }
        }
        self.region(printer, &block[start..], mask);
    }

    fn region<'a>(&mut self, printer: &mut Printer<'a>, run: &'a [Statement], mask: &Mask) {
        if run.is_empty() {
            return;
        }
        let uses_inside = count_uses(run);
        for statement in run {
            if let Statement::Let(value, op) = statement {
                printer.in_frame[value.index()] = !is_leaf(op) && uses_inside.get(value) != self.uses.get(value);
            }
        }
        let (name, number) = (self.name, self.count);
        self.count += 1;
        printer.line(format_args!("{name}_region{number}(launch, scratch, frame, item, {mask});"));

        let outside = (std::mem::take(&mut printer.text), std::mem::replace(&mut printer.depth, 1));
        let busy_locals = locals_in_loops(run);
        for &local in &busy_locals {
            printer.line(format!("{} l{1} = frame->locals.l{1};", printer.local_type(local), local.0));
        }
        printer.local_variables.clone_from(&busy_locals);
        printer.block(run, &Mask::outermost());
        // Later regions cannot look through these values to their operands.
        for statement in run {
            if let Statement::Let(value, op) = statement {
                printer.definitions[value.index()] = Some(op).filter(|op| is_leaf(op));
            }
        }
        for local in busy_locals {
            printer.line(format_args!("frame->locals.l{0} = l{0};", local.0));
        }
        let _ = writeln!(
            self.text,
            "OUTLINE void {name}_region{number}(const launch *launch, {name}_scratch *scratch, \
             {name}_frame *restrict frame, u64 item, vbit active) {{\n  BEGIN_KERNEL;\n{}}}\n",
            printer.text
        );
        (printer.text, printer.depth) = outside;
    }
}

fn locals_in_loops(block: &[Statement]) -> BTreeSet<Local> {
    let inside = |statement: &Statement| match statement {
        Statement::For { .. } | Statement::While { .. } => locals_in(std::slice::from_ref(statement)),
        _ => statement.blocks().into_iter().flat_map(|inner| locals_in_loops(inner)).collect(),
    };
    block.iter().flat_map(inside).collect()
}

fn has_barrier(block: &[Statement]) -> bool {
    let mut found = false;
    walk(block, &mut |statement| found |= matches!(statement, Statement::Barrier));
    found
}

fn count_uses(block: &[Statement]) -> FxHashMap<Value, usize> {
    let mut uses = FxHashMap::default();
    walk(block, &mut |statement| {
        let operands = match *statement {
            Statement::Let(_, ref op) => op.operands(),
            Statement::Set(_, value) => vec![value],
            Statement::Store { index, value, .. } | Statement::Atomic { index, value, .. } => vec![index, value],
            Statement::If { condition, .. } | Statement::Rarely { condition, .. } => vec![condition],
            Statement::While { condition, .. } => vec![condition],
            Statement::For { start, end, .. } => vec![start, end],
            Statement::Barrier | Statement::Attempt(_) => vec![],
        };
        operands.into_iter().for_each(|operand| *uses.entry(operand).or_default() += 1);
    });
    uses
}
