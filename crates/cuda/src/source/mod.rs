//! Kernels as CUDA C++.
//!
//! An entry point takes the number of items, a pointer for each buffer, a word for each argument, a pointer to the
//! parameters that did not fit, and a struct of those that did. That struct lies in a constant bank.

mod expression;
mod inputs;
mod printer;

use std::collections::BTreeSet;
use std::fmt::Write;

use blastema_codegen::speculate;
use blastema_kernel::{BinaryOp, Elementary, Kernel, Op, Type, UnaryOp};

pub(crate) use inputs::{Inputs, MAX_DIRECT_WORDS};
use printer::{Printer, type_name};

use crate::shape::{Shape, Tuning};

const PRELUDE: &str = concat!(include_str!("prelude.cuh"), "\n", include_str!("arithmetic.cuh"));

/// Stands for the entry point's name until a module gives it one.
const ENTRY: &str = "@entry";

/// One printed kernel. Kernels that differ only in name and parameter values have the same text.
pub(crate) struct Code {
    pub text: String,
    pub shape: Shape,
    pub inputs: Inputs,
    pub group_bytes: u32,
    calls: BTreeSet<Elementary>,
}

impl Code {
    pub fn of(kernel: &Kernel, tuning: &Tuning) -> Self {
        let guess = |ty, op: &Op| {
            let has_fast_form =
                matches!(op, Op::Binary(BinaryOp::Divide, ..) | Op::Unary(UnaryOp::Sqrt, _) | Op::Fma(..));
            ty == Type::F64 && has_fast_form || ty == Type::F32 && matches!(op, Op::Binary(BinaryOp::Divide, ..))
        };
        let speculated = speculate(&kernel.body, guess);
        let shape = Shape::of(kernel, &speculated.body, tuning);
        let mut printer = Printer::for_kernel(&speculated, tuning);
        let loads = printer.early_loads();
        let body = printer.body();

        let mut operands = String::from("const i64 items");
        for (index, slot) in kernel.buffers.iter().enumerate() {
            let access = if slot.written { "" } else { "const " };
            write!(operands, ", {access}{}* __restrict__ buffer{index}", type_name(slot.element)).unwrap();
        }
        (0..kernel.arguments.len()).for_each(|index| write!(operands, ", const u64 argument{index}").unwrap());

        let mut text = printer.data();
        let Shape { threads, blocks_per_multiprocessor: blocks } = shape;
        writeln!(text, "extern \"C\" __global__ void __launch_bounds__({threads}, {blocks}) {ENTRY}(").unwrap();
        writeln!(text, "    {operands},").unwrap();
        let words = printer.inputs.direct_words();
        writeln!(text, "    const u64* __restrict__ overflow, const Words<{words}> parameters) {{").unwrap();
        let group_bytes = group_arrays(kernel, &mut text);
        writeln!(text, "  const u32 threads = {threads};").unwrap();
        for index in 0..kernel.buffers.len() {
            writeln!(text, "  ASSUME_ALIGNED(buffer{index});").unwrap();
        }
        // The barrier after the tables keeps the loads from being moved down to their uses.
        writeln!(text, "  i64 item = lesser(item_afresh(threads), items - 1);\n{loads}{}", printer.shared_tables())
            .unwrap();
        text += "  item = item_afresh(threads);\n";
        if kernel.group.is_none() {
            text += "  if (item >= items) return;\n";
        }
        writeln!(text, "{body}}}").unwrap();
        Self { text, shape, inputs: printer.inputs, group_bytes, calls: printer.calls }
    }
}

/// Declares the group's arrays and gives their total size.
fn group_arrays(kernel: &Kernel, text: &mut String) -> u32 {
    let mut words = 0;
    for (index, &(element, length)) in kernel.group.iter().flat_map(|group| &group.arrays).enumerate() {
        let ty = type_name(element);
        writeln!(text, "  {ty}* const group{index} = ({ty}*)(group_memory + {words});").unwrap();
        words += (length * element.bytes() as u32).div_ceil(8);
    }
    words * 8
}

/// What is compiled at once.
pub(crate) struct Module {
    pub source: String,
    pub entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub name: String,
    pub group_bytes: u32,
}

impl Module {
    pub fn of(kernels: &[&Code]) -> Self {
        let (mut source, mut defined, mut entries) = (PRELUDE.to_owned(), BTreeSet::new(), vec![]);
        for &function in kernels.iter().flat_map(|code| &code.calls) {
            define(function, &mut defined, &mut source);
        }
        for (index, code) in kernels.iter().enumerate() {
            let name = format!("kernel{index}");
            write!(source, "\nnamespace of_{name} {{\n{}}}\n", code.text.replace(ENTRY, &name)).unwrap();
            entries.push(Entry { name, group_bytes: code.group_bytes });
        }
        Self { source, entries }
    }
}

/// Appends a function, after those that it calls.
fn define(function: Elementary, defined: &mut BTreeSet<Elementary>, source: &mut String) {
    if !defined.insert(function) {
        return;
    }
    let definition = function.definition();
    let mut printer = Printer::for_function(&definition.body);
    let (body, result) = (printer.body(), printer.value(definition.result));
    printer.calls.iter().for_each(|&inner| define(inner, defined, source));
    let operands: Vec<_> = (0..definition.operands).map(|index| format!("const f64 argument{index}")).collect();
    writeln!(source, "\nnamespace {function:?} {{\n{}OUTLINE f64 of({}) {{", printer.data(), operands.join(", "))
        .unwrap();
    writeln!(source, "{body}  return {result};\n}}\n}}").unwrap();
}
