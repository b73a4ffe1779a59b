//! Gathers that read neighbouring elements, as the functions in a table's row are.
//!
//! A gather loads each lane's element by itself, and some processors take dozens of cycles over it. So two or four
//! neighbours are loaded at once for each lane, and transposed.

use std::collections::{BTreeMap, BTreeSet};

use blastema_kernel::{BinaryOp, Memory, Op, Statement, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::c_type;
use super::shape::Shape;
use super::statement::{Mask, Printer};

/// A buffer's slot, and an index in it that differs between lanes.
type Row = (u32, Value);

/// Neighbouring elements of a row, all of which the block reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stretch {
    row: Row,
    offset: i64,
    length: usize,
}

/// Those of one block.
#[derive(Default)]
pub struct Rows {
    /// By load, its stretch and its place in it.
    loads: FxHashMap<Value, (Stretch, usize)>,
    /// The C variables so far: for a row its lanes' addresses, and for a stretch its vectors.
    addresses: FxHashMap<Row, String>,
    vectors: FxHashMap<Stretch, String>,
}

impl Rows {
    pub fn in_block(printer: &Printer, block: &[Statement]) -> Self {
        let (mut defined, mut rows) = (FxHashMap::default(), BTreeMap::<Row, Vec<(i64, Value)>>::new());
        for statement in block {
            let Statement::Let(value, op) = statement else { continue };
            defined.insert(*value, op);
            let definition = |value: Value| defined.get(&value).copied().or(printer.definitions[value.index()]);
            if let Op::Load { memory: Memory::Buffer(slot), index } = *op
                && printer.type_of(*value).bytes() == 8
                && printer.shapes.value(index) == Shape::Varying
                && let Some(&Op::Binary(BinaryOp::Add, start, offset)) = definition(index)
                && let Some(Op::Constant(offset)) = definition(offset)
                && let Ok(offset) = i32::try_from(offset.to_i64())
            {
                rows.entry((slot, start)).or_default().push((offset.into(), *value));
            }
        }
        let (mut found, mut written) = (Self::default(), FxHashSet::default());
        if !rows.is_empty() {
            walk(block, &mut |statement| {
                if let Statement::Store { memory, .. } | Statement::Atomic { memory, .. } = statement {
                    written.insert(*memory);
                }
            });
        }
        for (row, loads) in rows.into_iter().filter(|((slot, _), _)| !written.contains(&Memory::Buffer(*slot))) {
            let offsets: Vec<i64> = loads.iter().map(|load| load.0).collect::<BTreeSet<_>>().into_iter().collect();
            let places: FxHashMap<_, _> =
                offsets.chunk_by(|a, b| a + 1 == *b).flat_map(|run| divide(row, run)).collect();
            found.loads.extend(loads.into_iter().filter_map(|(offset, load)| Some((load, *places.get(&offset)?))));
        }
        found
    }

    /// The expression for a load, if it is in a stretch. The stretch is printed if it has not been.
    pub fn load(&mut self, printer: &mut Printer, load: Value, mask: &Mask) -> Option<String> {
        let (stretch @ Stretch { row: row @ (slot, start), offset, length }, place) = *self.loads.get(&load)?;
        let addresses = self.addresses.entry(row).or_insert_with(|| {
            let start = printer.vector(start);
            printer.line(format_args!("vu64 r{} = addresses(B[{slot}], {start}, {mask});", load.0));
            format!("r{}", load.0)
        });
        let vectors = self.vectors.entry(stretch).or_insert_with(|| {
            printer.line(format_args!("vf64 s{0}[{length}]; transpose{length}(s{0}, {addresses}, {offset});", load.0));
            format!("s{}", load.0)
        });
        Some(format!("({}){vectors}[{place}]", c_type(printer.type_of(load), Shape::Varying)))
    }
}

/// Gives each of consecutive offsets a place in a stretch. The last stretch may overlap the one before, because
/// nothing may be read beyond the run.
fn divide(row: Row, run: &[i64]) -> impl Iterator<Item = (i64, (Stretch, usize))> {
    let longest = if run.len() >= 4 { 4 } else { 2 };
    run.chunks(longest).filter(|_| run.len() > 1).flat_map(move |part| {
        let length = if part.len() > 2 { 4 } else { 2 };
        let stretch = Stretch { row, offset: part[part.len() - 1] + 1 - length as i64, length };
        part.iter().map(move |&offset| (offset, (stretch, (offset - stretch.offset) as usize)))
    })
}
