//! Chooses a kernel's block size and how many registers its threads may take.

use blastema_device::{DeviceError, Result};
use blastema_kernel::{Block, Body, Kernel, Local, Op, Statement, Value, walk};
use rustc_hash::FxHashSet;

const VARIABLE: &str = "BLASTEMA_GPU_TUNING";
const REGISTERS_PER_MULTIPROCESSOR: u32 = 65536;
const DEFAULT_THREADS: u32 = 128;
/// The most that leave room for 8, 6, 5, 4, 3 and 2 warps on each of a multiprocessor's four schedulers.
const REGISTER_TIERS: [u32; 6] = [64, 80, 96, 128, 168, 255];
/// For addresses, the workings of divisions, and overlapping independent chains.
const SPARE_REGISTERS: u32 = 24;

/// Overrides for measuring. None changes a result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tuning {
    threads: Option<u32>,
    registers: Option<u32>,
    pub inline_literals: bool,
}

impl Tuning {
    pub fn from_environment() -> Result<Self> {
        Self::parse(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    fn parse(text: &str) -> Result<Self> {
        let mut tuning = Self::default();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            match (name, value.parse::<u32>()) {
                ("block", Ok(threads @ 32..=1024)) if threads % 32 == 0 => tuning.threads = Some(threads),
                ("registers", Ok(registers @ 32..=255)) => tuning.registers = Some(registers),
                ("literals", _) if matches!(value, "inline" | "bank") => tuning.inline_literals = value == "inline",
                _ => {
                    return Err(DeviceError::Unavailable(format!(
                        "{VARIABLE} has `{setting}`; it takes block=N (a multiple of 32 up to 1024), \
                         registers=N (32 to 255) and literals=bank or literals=inline, separated by commas"
                    )));
                }
            }
        }
        Ok(tuning)
    }
}

/// The two figures of `__launch_bounds__`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub threads: u32,
    pub blocks_per_multiprocessor: u32,
}

impl Shape {
    /// `body` is the kernel's, after speculation.
    pub fn of(kernel: &Kernel, body: &Body, tuning: &Tuning) -> Self {
        let threads = kernel.group.as_ref().map(|group| group.size).or(tuning.threads).unwrap_or(DEFAULT_THREADS);
        let registers = tuning.registers.or(is_for_one_group(kernel).then_some(255)).unwrap_or_else(|| {
            // The assembler reorders to need fewer, and overlaps few chains however many it gets. So more warps, which
            // do hide latency, are worth some spilling.
            let wanted = peak_registers(body) * 3 / 4 + SPARE_REGISTERS;

            REGISTER_TIERS.into_iter().find(|&tier| tier >= wanted).unwrap_or(255)
        });
        let blocks = REGISTERS_PER_MULTIPROCESSOR / (threads * registers);
        Self { threads, blocks_per_multiprocessor: blocks.clamp(1, 16) }
    }
}

/// Whether all groups would do the very same. So there is only one, with a multiprocessor to itself.
fn is_for_one_group(kernel: &Kernel) -> bool {
    let mut tells_apart = false;
    walk(&kernel.body.block, &mut |it| tells_apart |= matches!(it, Statement::Let(_, Op::Item | Op::GroupIndex)));
    kernel.group.is_some() && !tells_apart
}

/// The most registers that live values and locals fill at once, in the order written and outside rare blocks.
fn peak_registers(body: &Body) -> u32 {
    let mut uniform = FxHashSet::default();
    walk(&body.block, &mut |statement| {
        if let Statement::Let(value, Op::Constant(_) | Op::Parameter(_) | Op::Argument(_)) = statement {
            uniform.insert(*value);
        }
    });
    let mut liveness = Liveness { body, uniform, live: FxHashSet::default(), registers: 0, peak: 0 };
    liveness.block(&body.block, true);
    liveness.peak
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    Value(Value),
    Local(Local),
}

struct Liveness<'a> {
    body: &'a Body,
    /// Values that stay in a constant bank.
    uniform: FxHashSet<Value>,
    live: FxHashSet<Variable>,
    registers: u32,
    peak: u32,
}

impl Liveness<'_> {
    /// Goes backwards. A second pass over a loop finds what lives all round it; `repeat` keeps nested loops from
    /// multiplying the work.
    fn block(&mut self, block: &Block, repeat: bool) {
        for statement in block.iter().rev() {
            match statement {
                Statement::Let(value, op) => {
                    // A local that is saved only for a rare block takes no register on the usual path.
                    let is_used = self.live.contains(&Variable::Value(*value));
                    self.kill(Variable::Value(*value));
                    if let (Op::Get(local), true) = (op, is_used) {
                        self.need(Variable::Local(*local));
                    }
                    self.need_values(&op.operands());
                }
                Statement::Set(local, value) => {
                    self.kill(Variable::Local(*local));
                    self.need_values(&[*value]);
                }
                Statement::Store { index, value, .. } | Statement::Atomic { index, value, .. } => {
                    self.need_values(&[*index, *value]);
                }
                Statement::For { .. } | Statement::While { .. } if repeat => {
                    self.inner_blocks(statement, false);
                    self.inner_blocks(statement, true);
                }
                Statement::Rarely { .. } => {}
                _ => self.inner_blocks(statement, repeat),
            }
        }
    }

    fn inner_blocks(&mut self, statement: &Statement, repeat: bool) {
        statement.blocks().into_iter().rev().for_each(|inner| self.block(inner, repeat));
        if let Statement::For { counter, .. } = statement {
            self.kill(Variable::Value(*counter));
        }
    }

    fn need_values(&mut self, values: &[Value]) {
        for value in values {
            if !self.uniform.contains(value) {
                self.need(Variable::Value(*value));
            }
        }
    }

    fn need(&mut self, variable: Variable) {
        if self.live.insert(variable) {
            self.registers += self.width(variable);
            self.peak = self.peak.max(self.registers);
        }
    }

    fn kill(&mut self, variable: Variable) {
        if self.live.remove(&variable) {
            self.registers -= self.width(variable);
        }
    }

    /// A `Bool` takes a predicate instead.
    fn width(&self, variable: Variable) -> u32 {
        let ty = match variable {
            Variable::Value(value) => self.body.values[value.index()],
            Variable::Local(local) => self.body.locals[local.index()],
        };
        ty.bytes() as u32 / 4
    }
}

#[cfg(test)]
mod tests {
    use blastema_kernel::{Builder, Type};

    use super::*;

    fn carrying(states: i64) -> Kernel {
        let b = Builder::new("states");
        let buffer = b.buffer(Type::F64);
        let locals: Vec<_> = (0..states).map(|state| b.local_from(b.load(buffer, state))).collect();
        b.count(0, 10, |_| locals.iter().for_each(|&local| b.set(local, b.get(local) * b.parameter(0.5))));
        (0..states).zip(locals).for_each(|(state, local)| b.store(buffer, state, b.get(local)));
        b.finish()
    }

    fn shape(kernel: &Kernel, tuning: &str) -> (u32, u32) {
        let shape = Shape::of(kernel, &kernel.body, &Tuning::parse(tuning).unwrap());
        (shape.threads, shape.blocks_per_multiprocessor)
    }

    #[test]
    fn more_live_values_mean_fewer_blocks() {
        assert_eq!(peak_registers(&carrying(40).body), 80);
        assert_eq!([4, 40, 200].map(|states| shape(&carrying(states), "")), [(128, 8), (128, 5), (128, 2)]);
    }

    #[test]
    fn tuning_overrides_all_but_a_group_size() {
        assert_eq!(shape(&carrying(4), "block=64, registers=168"), (64, 6));
        assert_eq!(shape(&Builder::with_groups("groups", 1024).finish(), "block=64,registers=255"), (1024, 1));
        for wrong in ["block=100", "registers=256", "block", "literals=1", "threads=64"] {
            assert!(Tuning::parse(wrong).unwrap_err().to_string().contains(wrong));
        }
    }
}
