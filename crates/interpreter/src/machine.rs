//! Runs register code on one block of items.
//!
//! A register is a row of chunks, and a chunk is `N` lanes that each hold any type's bits in a `u64`. Everything is
//! inlined into [`Machine::run`], so that each operation's loop over a chunk becomes vector code. A lone item gets
//! `N = 1`, and the loops vanish.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use blastema_device::SharedElements;
use blastema_kernel::{AtomicOp, BinaryOp, Comparison, Memory, Scalar, Type, UnaryOp};

use crate::program::{Action, Instruction, Program};

pub struct Machine<'a, const N: usize> {
    pub program: &'a Program,
    pub registers: &'a mut [[u64; N]],
    pub buffers: &'a [SharedElements<'a>],
    pub group_arrays: &'a [SharedElements<'a>],
    pub items: Range<u64>,
}

pub struct OutOfRange {
    pub item: u64,
    pub memory: Memory,
    pub index: i64,
    pub length: usize,
}

/// Repeats `$body` with `$name` as each listed constant, so that each copy is compiled for that one alone.
macro_rules! specialised {
    ($name:ident = $value:ident: $enum:ident [$($variant:ident)*] $body:expr) => {
        match $value {
            $($enum::$variant => {
                const $name: $enum = $enum::$variant;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the kernel was verified"),
        }
    };
}

impl<'a, const N: usize> Machine<'a, N> {
    #[inline(always)]
    pub fn run(mut self) -> Result<(), OutOfRange> {
        let code = &self.program.code[..];
        let mut position = 0;
        while let Some(instruction) = code.get(position) {
            position += 1;
            // Sets the result from the lanes of the operands, seen as scalars of one type.
            macro_rules! lanes {
                ($ty:expr, |$($x:ident),*| $result:expr) => {
                    self.map(instruction, #[inline(always)] |[$($x),*]| {
                        $(let $x = Scalar { ty: $ty, bits: $x };)*
                        $result.bits
                    })
                };
            }
            match instruction.action {
                Action::Add => lanes!(Type::F64, |a, b| BinaryOp::Add.evaluate(a, b)),
                Action::Subtract => lanes!(Type::F64, |a, b| BinaryOp::Subtract.evaluate(a, b)),
                Action::Multiply => lanes!(Type::F64, |a, b| BinaryOp::Multiply.evaluate(a, b)),
                Action::Divide => lanes!(Type::F64, |a, b| BinaryOp::Divide.evaluate(a, b)),
                Action::Fma => lanes!(Type::F64, |a, b, c| a.fma(b, c)),
                Action::SingleFma => lanes!(Type::F32, |a, b, c| a.fma(b, c)),
                Action::Unary(op, ty) if ty.is_float() => specialised!(TY = ty: Type [F32 F64]
                    specialised!(OP = op: UnaryOp [Negate Abs Sqrt Floor Ceiling Truncate Round]
                        lanes!(TY, |a| OP.evaluate(a)))),
                Action::Unary(op, ty) => specialised!(TY = ty: Type [Bool I32 I64]
                    specialised!(OP = op: UnaryOp [Negate Not] lanes!(TY, |a| OP.evaluate(a)))),
                Action::Binary(op, ty) if ty.is_integer() => specialised!(TY = ty: Type [I32 I64]
                    specialised!(OP = op: BinaryOp [
                        Add Subtract Multiply Divide Remainder Min Max And Or Xor ShiftLeft ShiftRight ShiftRightSigned
                    ] lanes!(TY, |a, b| OP.evaluate(a, b)))),
                Action::Binary(op, Type::Bool) => {
                    specialised!(OP = op: BinaryOp [And Or Xor] lanes!(Type::Bool, |a, b| OP.evaluate(a, b)));
                }
                Action::Binary(op, Type::F32) => specialised!(OP = op: BinaryOp [Add Subtract Multiply Divide Min Max]
                    lanes!(Type::F32, |a, b| OP.evaluate(a, b))),
                Action::Binary(op, _) => {
                    specialised!(OP = op: BinaryOp [Min Max] lanes!(Type::F64, |a, b| OP.evaluate(a, b)));
                }
                Action::Compare(op, ty) => specialised!(TY = ty: Type [I32 I64 F32 F64]
                    specialised!(OP = op: Comparison [Less LessOrEqual Equal NotEqual]
                        lanes!(TY, |a, b| OP.evaluate(a, b)))),
                Action::Convert { from, to } => specialised!(FROM = from: Type [Bool I32 I64 F32 F64]
                    specialised!(TO = to: Type [I32 I64 F32 F64] lanes!(FROM, |a| a.convert(TO)))),
                Action::Select => lanes!(Type::I64, |condition, a, b| if condition.bits != 0 { a } else { b }),
                Action::Copy => lanes!(Type::I64, |a| a),
                Action::Lookup(table) => {
                    let table = &self.program.tables[table as usize][..];
                    let last = table.len().checked_sub(1).expect("the kernel was verified");
                    self.map(
                        instruction,
                        #[inline(always)]
                        |[index]| table[index as usize & last],
                    );
                }
                Action::Item => self.number(instruction, |item, _| item),
                Action::Occupied => self.number(instruction, |item, end| (item < end).into()),
                Action::Load(memory) => match self.elements(memory) {
                    SharedElements::Narrow(cells) => {
                        self.access(instruction, memory, cells, |cell, _| cell.load(Relaxed).into())?;
                    }
                    SharedElements::Wide(cells) => {
                        self.access(instruction, memory, cells, |cell, _| cell.load(Relaxed))?;
                    }
                },
                Action::Store(memory) => match self.elements(memory) {
                    SharedElements::Narrow(cells) => self.access(instruction, memory, cells, |cell, bits| {
                        cell.store(bits as u32, Relaxed);
                        0
                    })?,
                    SharedElements::Wide(cells) => self.access(instruction, memory, cells, |cell, bits| {
                        cell.store(bits, Relaxed);
                        0
                    })?,
                },
                Action::Atomic(op, memory) => match self.elements(memory) {
                    SharedElements::Narrow(cells) => self.access(instruction, memory, cells, |cell, bits| {
                        cell.update(Relaxed, Relaxed, |old| combine(op, Type::I32, old.into(), bits) as u32);
                        0
                    })?,
                    SharedElements::Wide(cells) => self.access(instruction, memory, cells, |cell, bits| {
                        cell.update(Relaxed, Relaxed, |old| combine(op, Type::I64, old, bits));
                        0
                    })?,
                },
                Action::Narrow(exit) => {
                    lanes!(Type::Bool, |mask, condition| BinaryOp::And.evaluate(mask, condition));
                    let mask = &self.registers[instruction.result as usize..][..self.chunks()];
                    if mask.as_flattened().iter().fold(0, |any, lane| any | lane) == 0 {
                        position = exit as usize;
                    }
                }
                Action::Repeat(start) => position = start as usize,
            }
        }
        Ok(())
    }

    /// How many chunks of a register have items.
    #[inline(always)]
    fn chunks(&self) -> usize {
        if N == 1 { 1 } else { ((self.items.end - self.items.start) as usize).div_ceil(N) }
    }

    /// Each operand's first chunk, and how far on its next one is: a uniform register has only one.
    #[inline(always)]
    fn sources(&self, instruction: &Instruction<u32>) -> [(usize, usize); 3] {
        let source = |register: u32| (register as usize, usize::from(register as usize >= self.program.uniforms.len()));
        let [a, b, c] = instruction.operands;
        [source(a), source(b), source(c)]
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain loops are the ones that inline and vectorise reliably")]
    fn map<const OPERANDS: usize>(&mut self, instruction: &Instruction<u32>, op: impl Fn([u64; OPERANDS]) -> u64) {
        let (mut sources, first) = (self.sources(instruction), instruction.result as usize);
        for target in first..first + self.chunks() {
            let mut operands = [[0; N]; OPERANDS];
            for operand in 0..OPERANDS {
                let (chunk, stride) = &mut sources[operand];
                operands[operand] = self.registers[*chunk];
                *chunk += *stride;
            }
            let mut result = [0; N];
            for lane in 0..N {
                let mut bits = [0; OPERANDS];
                for operand in 0..OPERANDS {
                    bits[operand] = operands[operand][lane];
                }
                result[lane] = op(bits);
            }
            self.registers[target] = result;
        }
    }

    /// Sets the result from each lane's item and the end of the block's items.
    #[inline(always)]
    fn number(&mut self, instruction: &Instruction<u32>, op: impl Fn(u64, u64) -> u64) {
        let chunks = self.chunks();
        let lanes = self.registers[instruction.result as usize..][..chunks].as_flattened_mut();
        for (lane, item) in lanes.iter_mut().zip(self.items.start..) {
            *lane = op(item, self.items.end);
        }
    }

    #[inline(always)]
    fn elements(&self, memory: Memory) -> SharedElements<'a> {
        match memory {
            Memory::Buffer(slot) => self.buffers[slot as usize],
            Memory::Group(array) => self.group_arrays[array as usize],
        }
    }

    /// Calls `op` on the indexed element and the value of each lane in the mask, and keeps a load's results.
    #[inline(always)]
    fn access<Cell>(
        &mut self,
        instruction: &Instruction<u32>,
        memory: Memory,
        cells: &[Cell],
        op: impl Fn(&Cell, u64) -> u64,
    ) -> Result<(), OutOfRange> {
        let ([mask, index, value], first) = (self.sources(instruction), instruction.result as usize);
        for chunk in 0..self.chunks() {
            let read = |(start, stride): (usize, usize)| &self.registers[start + stride * chunk];
            let (mask, index, value) = (read(mask), read(index), read(value));
            let mut result = [0; N];
            for lane in 0..N {
                if mask[lane] == 0 {
                    continue;
                }
                let Some(cell) = usize::try_from(index[lane]).ok().and_then(|index| cells.get(index)) else {
                    let item = self.items.start + (chunk * N + lane) as u64;
                    return Err(OutOfRange { item, memory, index: index[lane] as i64, length: cells.len() });
                };
                result[lane] = op(cell, value[lane]);
            }
            if let Action::Load(_) = instruction.action {
                self.registers[first + chunk] = result;
            }
        }
        Ok(())
    }
}

fn combine(op: AtomicOp, ty: Type, old: u64, new: u64) -> u64 {
    let op = match op {
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::Min => BinaryOp::Min,
        AtomicOp::Max => BinaryOp::Max,
    };
    op.evaluate(Scalar { ty, bits: old }, Scalar { ty, bits: new }).bits
}
