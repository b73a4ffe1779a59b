//! Random kernels that keep the language's rules: divergent branches and loops, attempts, gathers, scatters, atomics,
//! and in some of them groups and barriers.

use blastema_kernel::{AtomicOp, Builder, Comparison, Elementary, Local, Memory, Scalar, Term, Type};
use fastrand::Rng;

use crate::Case;
use crate::values::{NUMBERS, binary_ops, defined_bitcast, defined_conversion, mixed, ordinary, specials, unary_ops};

/// Every buffer's length. It is a power of two, so that a mask makes any index safe, and holds `ROWS` for each item.
const LENGTH: i64 = 8192;
const ROWS: i64 = 4;
const ATOMICS: [AtomicOp; 3] = [AtomicOp::Add, AtomicOp::Min, AtomicOp::Max];

pub fn random_cases(effort: u32) -> Vec<Case> {
    (0..12 * u64::from(effort)).map(random_case).collect()
}

/// The same seed always gives the same case. Its kernel is named after the seed.
pub fn random_case(seed: u64) -> Case {
    let (name, mut rng) = (format!("random {seed}"), Rng::with_seed(seed));
    let group_size = (seed % 3 == 2).then(|| [32, 64, 96, 256][rng.usize(..4)]);
    let b = group_size.map_or_else(|| Builder::new(&name), |size| Builder::with_groups(&name, size));
    let mut writer = Writer::new(&b, rng.fork());
    for _ in 0..3 {
        (0..10).for_each(|_| writer.statement(3));
        if let Some(size) = group_size {
            writer.exchange(size.into());
        }
    }
    writer.publish();

    let kernel = b.finish();
    let buffers = kernel.buffers.iter().map(|slot| mixed(slot.element, LENGTH as usize, &mut rng)).collect();
    let counts = match group_size.map(u64::from) {
        Some(size) => vec![size, 3 * size],
        None => vec![1, rng.u64(2..16), rng.u64(16..70), 256, rng.u64(500..(LENGTH / ROWS) as u64)],
    };
    let mut launch = |items: u64| {
        let arguments = NUMBERS.map(|ty| ordinary(ty, &mut rng));
        (items, [Scalar::from(items as i64)].into_iter().chain(arguments).collect())
    };
    Case::new(kernel, buffers, counts.into_iter().map(&mut launch).collect())
}

struct Writer<'b> {
    b: &'b Builder,
    rng: Rng,
    items: Term<'b>,
    /// A buffer for each of [`NUMBERS`].
    inputs: [Memory; 4],
    /// A buffer for each of [`NUMBERS`], and the place in each row that is this item's own.
    outputs: [(Memory, Term<'b>); 4],
    /// Operations do not commute with each other, so each has its own part of these.
    counters: [(Memory, Type); 2],
    visible: Vec<Term<'b>>,
    locals: Vec<(Local, Type)>,
    /// Takes in values as they go out of sight, so that few are dead.
    checksum: Local,
    in_attempt: bool,
}

impl<'b> Writer<'b> {
    fn new(b: &'b Builder, mut rng: Rng) -> Self {
        let (items, item) = (b.argument(Type::I64), b.item());
        let inputs = NUMBERS.map(|ty| b.buffer(ty));
        let outputs = NUMBERS.map(|ty| {
            // 7919 is a prime above any count of items, so all three are permutations.
            (b.buffer(ty), [item, items - 1 - item, (item * 7919 + 5) % items][rng.usize(..3)])
        });
        let mut visible = vec![item, b.constant(true), (item & 1).equals(0)];
        for (ty, input) in NUMBERS.into_iter().zip(inputs) {
            visible.extend([b.argument(ty), b.parameter(ordinary(ty, &mut rng)), b.load(input, item)]);
        }
        let counters = [Type::I32, Type::I64].map(|ty| (b.buffer(ty), ty));
        let locals = Type::ALL.repeat(3).into_iter().map(|ty| (b.local(ty), ty)).collect();
        Self {
            b,
            rng,
            items,
            inputs,
            outputs,
            counters,
            visible,
            locals,
            checksum: b.local(Type::I64),
            in_attempt: false,
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// A visible value, more often a recent one.
    fn value(&mut self, ty: Type) -> Term<'b> {
        let fitting: Vec<_> = self.visible.iter().filter(|term| term.ty == ty).collect();
        *fitting[self.rng.usize(..fitting.len()).max(self.rng.usize(..fitting.len()))]
    }

    fn condition(&mut self) -> Term<'b> {
        let ty = self.pick(&NUMBERS);
        match self.rng.u8(..6) {
            0 => self.value(Type::Bool),
            1 => self.b.item().lt(self.rng.i64(0..64)),
            _ => {
                let op = self.pick(&[Comparison::Less, Comparison::LessOrEqual, Comparison::NotEqual]);
                self.value(ty).compare(op, self.value(ty))
            }
        }
    }

    fn own_element(&mut self) -> (Memory, Term<'b>, Type) {
        let slot = self.rng.usize(..NUMBERS.len());
        let row = if self.rng.bool() { self.value(Type::I64) & (ROWS - 1) } else { self.items.like(1) };
        (self.outputs[slot].0, row * self.items + self.outputs[slot].1, NUMBERS[slot])
    }

    fn expression(&mut self) -> Term<'b> {
        let (b, slot, any) = (self.b, self.rng.usize(..NUMBERS.len()), self.pick(&Type::ALL));
        let (ty, float) = (NUMBERS[slot], self.pick(&[Type::F32, Type::F64, Type::F64]));
        match self.rng.u8(..20) {
            0 => self.value(any).unary(self.pick(&unary_ops(any))),
            1 => self.value(float).fma(self.value(float), self.value(float)),
            2 => self.value(float) / self.value(float),
            3 => self.condition().select(self.value(any), self.value(any)),
            4 => self.condition(),
            5 => defined_conversion(self.value(any), ty),
            6 => defined_bitcast(self.value(ty)),
            7 => b.constant(self.pick(&specials(ty))),
            8 => b.load(self.inputs[slot], self.value(Type::I64) & (LENGTH - 1)),
            9 => b.load(self.inputs[slot], b.item() * self.rng.i64(1..3) + (self.value(Type::I64) & 63)),
            10 => {
                let (memory, index, _) = self.own_element();
                b.load(memory, index)
            }
            11 => {
                let function = self.pick(&[Elementary::Exp, Elementary::Exp, Elementary::Log]);
                b.call(function, &[self.value(Type::F64)])
            }
            12..=14 => b.get(self.locals[self.rng.usize(..self.locals.len())].0),
            _ => self.value(any).binary(self.pick(&binary_ops(any)), self.value(any)),
        }
    }

    fn statement(&mut self, depth: u32) {
        let b = self.b;
        match self.rng.u8(..if depth == 0 { 12 } else { 18 }) {
            0..=2 => {
                let (local, ty) = self.locals[self.rng.usize(..self.locals.len())];
                b.set(local, self.value(ty));
            }
            3 if !self.in_attempt => {
                let (memory, index, ty) = self.own_element();
                b.store(memory, index, self.value(ty));
            }
            4 if !self.in_attempt => {
                let ((memory, ty), part) = (self.counters[self.rng.usize(..2)], self.rng.usize(..ATOMICS.len()));
                b.atomic(ATOMICS[part], memory, (self.value(Type::I64) & 7) + 8 * part as i64, self.value(ty));
            }
            12 | 13 => {
                let writer = std::cell::RefCell::new(self);
                let (condition, side) = (writer.borrow_mut().condition(), || writer.borrow_mut().block(depth, None));
                b.branch(condition, side, side);
            }
            14 => b.rarely(self.condition() & self.condition(), || self.block(depth, None)),
            15 => {
                let start = self.value(Type::I64).max(i64::MIN + 1);
                let end = start + (self.value(Type::I64) & 3) - self.rng.i64(0..2);
                b.count(start, end, |counter| self.block(depth, Some(counter)));
            }
            16 => {
                let (turns, writer) = (b.local_from(self.items.like(0)), std::cell::RefCell::new(self));
                let test = || {
                    let mut writer = writer.borrow_mut();
                    b.set(turns, b.get(turns) + 1);
                    let (local, _) = writer.locals[Type::Bool as usize];
                    (writer.condition() ^ b.get(local)) & b.get(turns).lt(4)
                };
                b.repeat_while(test, || writer.borrow_mut().block(depth, Some(b.get(turns))));
            }
            17 => {
                let outer = std::mem::replace(&mut self.in_attempt, true);
                b.attempt(|| self.block(depth, None));
                self.in_attempt = outer;
            }
            _ => {
                let term = self.expression();
                self.visible.push(term);
            }
        }
    }

    fn block(&mut self, depth: u32, counter: Option<Term<'b>>) {
        let outer = self.visible.len();
        self.visible.extend(counter);
        (0..self.rng.u8(..7)).for_each(|_| self.statement(depth - 1));
        self.observe(outer);
    }

    fn observe(&mut self, from: usize) {
        for term in self.visible.drain(from..) {
            let bits = if term.ty.is_float() { defined_bitcast(term) } else { term }.convert(Type::I64);
            self.b.set(self.checksum, self.b.get(self.checksum) * 3 + bits);
        }
    }

    /// Passes values around the group a few times, and gathers one from all its items.
    fn exchange(&mut self, size: i64) {
        let (b, ty, (op, width)) = (self.b, self.pick(&NUMBERS), (self.pick(&ATOMICS), self.pick(&NUMBERS[..2])));
        let (array, total) = (b.group_array(ty, size as u32), b.group_array(width, 1));
        let (lane, carried) = (b.index_in_group(), b.local_from(self.value(ty)));
        b.when(lane.equals(size - 1), || b.store(total, 0, 1));
        b.count(0, (b.group_index() & 1) + 1, |turn| {
            b.store(array, lane, b.get(carried));
            b.barrier();
            b.when(self.condition(), || b.atomic(op, total, 0, self.value(width)));
            let other = if self.rng.bool() { (self.value(Type::I64) & 1023) % size } else { turn };
            b.set(carried, b.load(array, other) + self.value(ty));
            self.block(2, Some(turn));
            b.barrier();
        });
        self.visible.extend([b.get(carried), b.load(total, 0)]);
    }

    fn publish(&mut self) {
        // A back end may spoil a local that is not read again, so the third of each type is left out.
        let published = &self.locals[..2 * Type::ALL.len()];
        self.visible.extend(published.iter().map(|&(local, _)| self.b.get(local)));
        self.observe(0);
        self.b.store(self.b.buffer(Type::I64), self.b.item(), self.b.get(self.checksum));
    }
}
