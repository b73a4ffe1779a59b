//! Prints kernels as C with explicit vectors.
//!
//! Consecutive items are the lanes of a vector. What is the same in all lanes stays scalar, and so does the control
//! flow that depends on it; other control flow narrows a mask of active lanes, and runs only while some lane is
//! active. The ragged end of a launch is one more mask. The text serves every instruction set: the prelude
//! defines the lane count and the operations.

mod attempts;
mod blends;
mod expression;
mod regions;
mod rows;
mod schedule;
mod shape;
mod statement;

use std::fmt::Write;

use blastema_kernel::{Elementary, Kernel, Statement, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use self::shape::Shape;
use self::statement::Printer;
use crate::InstructionSet;

pub const PRELUDE: &str = concat!(
    include_str!("prelude/types.h"),
    include_str!("prelude/x86.h"),
    include_str!("prelude/neon.h"),
    include_str!("prelude/generic.h"),
    include_str!("prelude/rows.h"),
);

/// Every instruction set's lane count divides this.
pub const MOST_LANES: u64 = 8;

/// The C source of kernels, which must have passed [`blastema_kernel::verify`]. For each kernel `N` it defines
///
/// ```c
/// const u64 kernelN_scratch_bytes;
/// void kernelN(const launch *launch, u64 first_item, u64 end_item, void *scratch);
/// ```
///
/// It is right for every instruction set, and ordered for this processor's.
pub fn source(kernels: &[Kernel]) -> String {
    unit_source(kernels, InstructionSet::from_environment().unwrap_or(InstructionSet::Portable))
}

pub fn unit_source<'k>(kernels: impl IntoIterator<Item = &'k Kernel>, instruction_set: InstructionSet) -> String {
    let mut unit = Unit::default();
    for (number, kernel) in kernels.into_iter().enumerate() {
        let mut body = attempts::lower(&kernel.body);
        schedule::schedule(&mut body.block, instruction_set.issue_width());
        let text = regions::kernel(&mut unit, &entry_name(number), kernel, &body);
        unit.code.push_str(&text);
    }
    format!("{PRELUDE}{}{}\n{}", table("word constants", &unit.constants, "{", "}"), unit.table_text, unit.code)
}

pub fn entry_name(number: usize) -> String {
    format!("kernel{number}")
}

/// The number of statements, with those inside others.
pub fn size(block: &[Statement]) -> usize {
    let mut count = 0;
    walk(block, &mut |_| count += 1);
    count
}

/// What the kernels of one source file share.
#[derive(Default)]
struct Unit {
    constants: Vec<u64>,
    constant_numbers: FxHashMap<u64, usize>,
    table_numbers: FxHashMap<Vec<u64>, usize>,
    table_text: String,
    functions: FxHashSet<Elementary>,
    code: String,
}

impl Unit {
    fn constant(&mut self, bits: u64) -> usize {
        *self.constant_numbers.entry(bits).or_insert_with(|| {
            self.constants.push(bits);
            self.constants.len() - 1
        })
    }

    fn table(&mut self, entries: &[u64]) -> String {
        if !self.table_numbers.contains_key(entries) {
            let number = self.table_numbers.len();
            self.table_text += &table(&format!("u64 table{number}"), entries, "", "");
            self.table_numbers.insert(entries.to_vec(), number);
        }
        format!("table{}", self.table_numbers[entries])
    }

    /// The name of a function of vectors and a mask, which is printed when it is first asked for.
    fn function(&mut self, function: Elementary) -> String {
        let name = format!("call_{function:?}").to_lowercase();
        if self.functions.insert(function) {
            let definition = function.definition();
            let mut printer = Printer::new(self, &definition.body, Shape::Varying, None);
            printer.function_body();
            let (result, text) = (printer.vector(definition.result), printer.text);
            let operands: String = (0..definition.operands).map(|operand| format!("vf64 x{operand}, ")).collect();
            let _ = writeln!(
                self.code,
                "OUTLINE vf64 {name}({operands}vbit active) {{\n  BEGIN_FUNCTION;\n{text}  return {result};\n}}\n"
            );
        }
        name
    }
}

fn table(declaration: &str, entries: &[u64], open: &str, close: &str) -> String {
    let mut text = format!("static const {declaration}[] __attribute__((aligned(64))) = {{");
    for (index, bits) in entries.iter().chain(entries.is_empty().then_some(&0)).enumerate() {
        let _ = write!(text, "{}{open}{bits:#018x}{close},", if index % 5 == 0 { "\n  " } else { " " });
    }
    text + "\n};\n"
}
