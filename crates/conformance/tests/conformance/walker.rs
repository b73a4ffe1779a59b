//! A second opinion on the interpreter: a device that walks the statements as they are written, with no registers or
//! masks. It can also be given a flaw, to show that the checks notice.

use std::collections::HashMap;

use blastema_device::{
    Device, DeviceInfo, DeviceKind, HostBuffers, KernelId, Launch, Queue, Result, Signature, check_load,
};
use blastema_kernel::{AtomicOp, BinaryOp, Kernel, Memory, Op, Scalar, Statement, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    UnfusedFma,
    /// Corrects a quotient once, but from a reciprocal that is one last place off.
    SloppyDivision,
    SkippedRareBranch,
}

#[derive(Default)]
pub struct Walker {
    pub flaw: Option<Flaw>,
    buffers: HostBuffers,
    kernels: HashMap<KernelId, Kernel>,
}

impl Device for Walker {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Interpreter, detail: "walker".into(), free_bytes: None }
    }

    blastema_device::host_buffer_methods!(buffers);

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        self.kernels.extend((first.0..).map(KernelId).zip(kernels.iter().cloned()));
        Ok(())
    }

    fn launch(&mut self, _: Queue, launch: &Launch) -> Result<()> {
        let kernel = self.kernels.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?;
        launch.check(&Signature::of(kernel), |id| self.buffers.spec(id))?;
        let size = kernel.group.as_ref().map_or(1, |group| i64::from(group.size));
        let new_item = |index| Item {
            index,
            values: kernel.body.values.iter().map(|&ty| Scalar::zero(ty)).collect(),
            locals: kernel.body.locals.iter().map(|&ty| Scalar::zero(ty)).collect(),
        };
        for group in 0..launch.items as i64 / size {
            let mut items: Vec<_> = (group * size..(group + 1) * size).map(new_item).collect();
            Walk { flaw: self.flaw, buffers: &mut self.buffers, kernel, launch, size, group_memory: HashMap::new() }
                .block(&kernel.body.block, items.iter_mut().collect());
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Item {
    index: i64,
    values: Vec<Scalar>,
    locals: Vec<Scalar>,
}

impl Item {
    fn get(&self, value: Value) -> Scalar {
        self.values[value.index()]
    }
}

struct Walk<'a> {
    flaw: Option<Flaw>,
    buffers: &'a mut HostBuffers,
    kernel: &'a Kernel,
    launch: &'a Launch,
    size: i64,
    group_memory: HashMap<(u32, u64), Scalar>,
}

fn those<'a>(items: &'a mut [&mut Item], condition: Value, wanted: bool) -> Vec<&'a mut Item> {
    items.iter_mut().filter(|item| item.get(condition) == wanted.into()).map(|item| &mut **item).collect()
}

fn all<'a>(items: &'a mut [&mut Item]) -> Vec<&'a mut Item> {
    items.iter_mut().map(|item| &mut **item).collect()
}

impl Walk<'_> {
    /// All the items finish one statement before any starts the next, which satisfies every barrier.
    fn block(&mut self, block: &[Statement], mut items: Vec<&mut Item>) {
        for statement in block {
            match *statement {
                _ if items.is_empty() => return,
                Statement::If { condition, ref then, ref otherwise } => {
                    self.block(then, those(&mut items, condition, true));
                    self.block(otherwise, those(&mut items, condition, false));
                }
                Statement::Rarely { .. } if self.flaw == Some(Flaw::SkippedRareBranch) => {}
                Statement::Rarely { condition, ref then } => self.block(then, those(&mut items, condition, true)),
                Statement::For { counter, start, end, ref body } => {
                    let mut left = all(&mut items);
                    for turn in 0.. {
                        left.retain_mut(|item| {
                            item.values[counter.index()] = (item.get(start).to_i64() + turn).into();
                            item.get(counter).to_i64() < item.get(end).to_i64()
                        });
                        if left.is_empty() {
                            break;
                        }
                        self.block(body, all(&mut left));
                    }
                }
                Statement::While { ref test, condition, ref body } => {
                    let mut left = all(&mut items);
                    while !left.is_empty() {
                        self.block(test, all(&mut left));
                        left.retain(|item| item.get(condition) == true.into());
                        self.block(body, all(&mut left));
                    }
                }
                Statement::Attempt(ref body) => self.block(body, all(&mut items)),
                _ => items.iter_mut().for_each(|item| self.simple(statement, item)),
            }
        }
    }

    fn simple(&mut self, statement: &Statement, item: &mut Item) {
        match *statement {
            Statement::Let(value, ref op) => item.values[value.index()] = self.op(op, item),
            Statement::Set(local, value) => item.locals[local.index()] = item.get(value),
            Statement::Store { memory, index, value } => self.store(memory, item.get(index).bits, item.get(value)),
            Statement::Atomic { op, memory, index, value } => {
                let (index, value) = (item.get(index).bits, item.get(value));
                let (old, new) = (self.load(memory, index).to_i64(), value.to_i64());
                let result = match op {
                    AtomicOp::Add => old.wrapping_add(new),
                    AtomicOp::Min => old.min(new),
                    AtomicOp::Max => old.max(new),
                };
                self.store(memory, index, Scalar::from(result).convert(value.ty));
            }
            _ => {}
        }
    }

    fn op(&mut self, op: &Op, item: &Item) -> Scalar {
        match *op {
            Op::Argument(index) => self.launch.arguments[index as usize],
            Op::Parameter(index) => self.kernel.parameters[index as usize],
            Op::Item => item.index.into(),
            Op::GroupIndex => (item.index / self.size).into(),
            Op::IndexInGroup => (item.index % self.size).into(),
            Op::Get(local) => item.locals[local.index()],
            Op::Load { memory, index } => self.load(memory, item.get(index).bits),
            Op::Fma(a, b, c) if self.flaw == Some(Flaw::UnfusedFma) => {
                BinaryOp::Add.evaluate(BinaryOp::Multiply.evaluate(item.get(a), item.get(b)), item.get(c))
            }
            Op::Binary(BinaryOp::Divide, a, b)
                if self.flaw == Some(Flaw::SloppyDivision) && item.get(a).ty == Type::F64 =>
            {
                let (a, b) = (item.get(a).to_f64(), item.get(b).to_f64());
                let (reciprocal, moderate) = ((1.0 / b).next_up(), |x: f64| (1e-9..1e9).contains(&x.abs()));
                let corrected = (-a * reciprocal).mul_add(b, a).mul_add(reciprocal, a * reciprocal);
                if moderate(a) && moderate(b) { corrected } else { a / b }.into()
            }
            _ => op.evaluate(|value| item.get(value)).unwrap(),
        }
    }

    fn load(&mut self, memory: Memory, index: u64) -> Scalar {
        match memory {
            Memory::Group(array) => self.group_memory[&(array, index)],
            Memory::Buffer(slot) => {
                let (ty, mut bytes) = (self.kernel.buffers[slot as usize].element, [0; 8]);
                self.buffers.read(self.launch.buffers[slot as usize].at(index), &mut bytes[..ty.bytes()]).unwrap();
                Scalar { ty, bits: u64::from_le_bytes(bytes) }
            }
        }
    }

    fn store(&mut self, memory: Memory, index: u64, value: Scalar) {
        match memory {
            Memory::Group(array) => drop(self.group_memory.insert((array, index), value)),
            Memory::Buffer(slot) => {
                let place = self.launch.buffers[slot as usize].at(index);
                self.buffers.write(place, &value.bits.to_le_bytes()[..value.ty.bytes()]).unwrap();
            }
        }
    }
}
