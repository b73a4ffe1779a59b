//! A compiled model: buffers, kernels, and the launches that initialise it, step it and read it out.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use blastema_device::{BufferId, BufferSpec, KernelId, Place};
use blastema_kernel::{Kernel, Scalar};
use blastema_model::{ClassId, Clock, ColumnId, Model, NonFinite, Probe, VariableId};

use crate::Slots;

pub struct Plan {
    /// Indexed by [`KernelId`]. All take [`Arguments`].
    pub kernels: Vec<Kernel>,
    /// Indexed by [`BufferId`].
    pub buffers: Vec<PlannedBuffer>,
    pub clock: Clock,
    pub step_size: f64,
    pub non_finite: NonFinite,
    /// How many functions are read from tables.
    pub tabulated: usize,
    pub start: Vec<Action>,
    pub step: Vec<Action>,
    /// Whether one run of `step` may take any number of steps.
    pub loops: bool,
    /// What a GPU does better to run in place of `step`.
    pub resident: Option<Resident>,
    /// To run before any readout.
    pub publish: Vec<Action>,
    pub readouts: Vec<Readout>,
    /// The columns of a row, each with its position among the values that the readouts write, if it is this rank's.
    pub probes: Vec<(Probe, Option<u64>)>,
    /// How many values the readouts write for a row, one after another.
    pub row_length: u64,
    /// Where readouts write: at least one row, and at least one instance of any readout.
    pub outputs: BufferId,
    /// One `I64`: how many instances have failed.
    pub failure_count: BufferId,
    /// Indexed by [`ClassId`].
    pub classes: Vec<ClassPlan>,
    /// With `failure_count`, everything that a step needs from the steps before it.
    pub persistent: Vec<Persistent>,
    /// Instance 0's voltage in a tissue, otherwise the first state, wherever that may be between steps. Empty
    /// if another rank owns it.
    pub first_state: Vec<Place>,
    /// Present in the plan of one of several ranks.
    pub exchanges: Option<Exchanges>,
}

/// One group that takes any number of steps of a small coupled model, with the same bits as [`Plan::step`].
pub struct Resident {
    /// Its id follows those of [`Plan::kernels`].
    pub kernel: Kernel,
    pub call: Call,
}

/// Rows of elements, one after another, each with an element for every slot of a class.
#[derive(Clone, Copy)]
pub struct Persistent {
    pub class: ClassId,
    pub from: Place,
    pub rows: u64,
}

pub struct Exchanges {
    /// Holds the values of all messages.
    pub buffer: BufferId,
    /// How many of them, from the first, belong to steps.
    pub step_values: u64,
    /// To run before the first step and after restoring the state.
    pub refresh: Vec<Action>,
    /// With a deep halo, the steps that follow [`Plan::step`] before it comes round again.
    pub later_steps: Vec<Vec<Action>>,
}

/// One phase of communication. Its sent values are contiguous, and the received ones follow them.
#[derive(Clone)]
pub struct Exchange {
    pub pack: Vec<Call>,
    pub sent: Vec<Message>,
    pub received: Vec<Message>,
    pub unpack: Vec<Call>,
    /// The launches that follow, each with the slots that may run as soon as `pack` has.
    pub then: Vec<(Call, Range<u64>)>,
}

#[derive(Clone)]
pub struct Message {
    pub peer: usize,
    /// Elements of [`Exchanges::buffer`].
    pub values: Range<u64>,
}

pub struct PlannedBuffer {
    pub name: String,
    pub spec: BufferSpec,
    /// What the host writes at its start.
    pub contents: Vec<u8>,
    /// The [open columns](blastema_model::Class::open_columns) among the contents, each with its first element.
    pub(crate) open: Vec<(ClassId, ColumnId, u64)>,
}

#[derive(Clone)]
pub enum Action {
    Run(Call),
    /// From here on, each id means the buffer that the other meant.
    Swap(BufferId, BufferId),
    Exchange(Exchange),
}

#[derive(Clone)]
pub struct Call {
    pub kernel: KernelId,
    /// The slot of the first item, which is 0 unless the plan is one rank's.
    pub first: u64,
    pub items: u64,
    pub buffers: Vec<BufferId>,
    /// Of RK4, where each stage is a launch.
    pub stage: u8,
}

impl Call {
    /// With all its slots.
    pub fn whole(&self) -> (&Self, Range<u64>) {
        (self, self.first..self.first + self.items)
    }
}

/// Writes some variables of some instances of a class to [`Plan::outputs`], variable by variable.
pub struct Readout {
    pub class: ClassId,
    pub variables: Vec<VariableId>,
    /// Its items are the instances that rows record, which may be none.
    pub call: Call,
}

pub struct ClassPlan {
    /// On all ranks.
    pub instances: u64,
    pub slots: Slots,
    /// An estimate of the arithmetic in one step of one instance.
    pub operations: f64,
    pub states: Vec<(VariableId, Place)>,
    /// A column of [`FailureCode`]s, unless nothing in the class can fail.
    pub failures: Option<Place>,
    /// A grid's run ends at its first failure, so each group of slots has one word, which keeps the group's first. It
    /// holds `i64::MAX` less a code whose variable has the slot's place in the group in its high bits.
    pub shares_failures: bool,
    /// The variables that only some instances have. The others read out NaN.
    pub patchy: Vec<VariableId>,
    /// The variables that a delay beyond its history would make fail.
    pub delayed: Vec<VariableId>,
}

impl ClassPlan {
    /// The words of [`Self::failures`] that cover the owned slots.
    pub fn failure_words(&self) -> Range<u64> {
        let group = if self.shares_failures { 1 << FailureCode::GROUP_BITS } else { 1 };
        self.slots.owned.start / group..self.slots.owned.end.div_ceil(group)
    }

    /// The slot and the failure that one of those words holds, if any.
    pub fn failure(&self, word: u64, stored: i64) -> Option<(u64, FailureCode)> {
        if stored == 0 || !self.shares_failures {
            return Some((word, FailureCode::decode(stored)?));
        }
        let FailureCode { step, variable } = FailureCode::decode(i64::MAX - stored)?;
        let slot = word << FailureCode::GROUP_BITS | u64::from(variable.0 >> FailureCode::SHARED_VARIABLE_BITS);
        Some((slot, FailureCode { step, variable: VariableId(variable.0 % (1 << FailureCode::SHARED_VARIABLE_BITS)) }))
    }
}

/// What every launch is told.
#[derive(Clone, Copy, Default)]
pub struct Arguments {
    /// How many steps are complete.
    pub step: u64,
    /// How many will be after the launch.
    pub end: u64,
    /// The time under an accumulated clock; `step` under a counted one.
    pub reading: f64,
    pub stage: u8,
    pub window: Window,
}

/// What a readout reads and where it writes.
#[derive(Clone, Copy, Default)]
pub struct Window {
    /// The first of consecutive slots; `None` for those that rows record.
    pub first: Option<u64>,
    pub offset: u64,
    /// The distance from one variable's values to the next's.
    pub stride: u64,
}

impl Arguments {
    pub fn scalars(&self) -> Vec<Scalar> {
        let Window { first, offset, stride } = self.window;
        let first = first.map_or(-1, |first| first as i64);
        let integers = [self.step as i64, self.end as i64, self.stage.into(), first, offset as i64, stride as i64];
        integers.into_iter().map(Scalar::from).chain([self.reading.into()]).collect()
    }
}

/// An instance's first non-finite value. Stored as `1 + (step << VARIABLE_BITS | variable)`, with 0 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailureCode {
    /// How many steps were complete, counting the one that failed.
    pub step: u64,
    pub variable: VariableId,
}

impl FailureCode {
    pub const VARIABLE_BITS: u32 = 22;
    /// Where slots [share a word](ClassPlan::shares_failures), those bits are divided so.
    pub(crate) const GROUP_BITS: u32 = 5;
    pub(crate) const SHARED_VARIABLE_BITS: u32 = Self::VARIABLE_BITS - Self::GROUP_BITS;
    /// The most steps that a run may take.
    pub const MOST_STEPS: u64 = 1 << 40;

    fn decode(stored: i64) -> Option<Self> {
        let code = (stored as u64).checked_sub(1)?;
        let variable = VariableId((code % (1 << Self::VARIABLE_BITS)) as u32);
        Some(Self { step: code >> Self::VARIABLE_BITS, variable })
    }
}

impl Plan {
    /// Takes the present numbers in the open columns of the model that it was compiled from.
    pub fn refill(&mut self, model: &Model) {
        for PlannedBuffer { contents, open, .. } in &mut self.buffers {
            for &(class, column, first) in &*open {
                let (slots, values) = (&self.classes[class.index()].slots, &model.class(class).columns[column.index()]);
                for (slot, element) in (0..slots.count).zip(&mut contents.as_chunks_mut().0[first as usize..]) {
                    *element = values[slots.id(slot) as usize].to_le_bytes();
                }
            }
        }
    }

    /// The device memory that it needs.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.spec.bytes()).fold(0, u64::saturating_add)
    }

    /// An estimate of the arithmetic in one step of all owned instances.
    pub fn operations_per_step(&self) -> f64 {
        self.classes.iter().map(|class| class.operations * class.slots.owned_count() as f64).sum()
    }

    /// 0 when steps loop inside the kernels.
    pub fn launches_per_step(&self) -> f64 {
        if self.loops { 0.0 } else { self.step.iter().filter(|action| matches!(action, Action::Run(_))).count() as f64 }
    }

    pub fn buffer(&self, id: BufferId) -> &PlannedBuffer {
        &self.buffers[id.0 as usize]
    }

    fn print_call(&self, f: &mut Formatter, call: &Call) -> fmt::Result {
        let name = &self.kernels[call.kernel.0 as usize].name;
        let buffers: Vec<u32> = call.buffers.iter().map(|buffer| buffer.0).collect();
        let stage = if call.stage > 0 { format!(", stage {}", call.stage + 1) } else { String::new() };
        writeln!(f, "  kernel {} ({name}{stage}) on {} items, buffers {buffers:?}", call.kernel.0, call.items)
    }

    fn print_action(&self, f: &mut Formatter, action: &Action) -> fmt::Result {
        match action {
            Action::Run(call) => self.print_call(f, call),
            Action::Swap(a, b) => writeln!(f, "  swap buffers {} and {}", a.0, b.0),
            Action::Exchange(exchange) => {
                for (verb, messages) in [("send to", &exchange.sent), ("receive from", &exchange.received)] {
                    for Message { peer, values } in messages {
                        writeln!(f, "  {verb} rank {peer}: {} values", values.end - values.start)?;
                    }
                }
                exchange.then.iter().try_for_each(|(call, _)| self.print_call(f, call))
            }
        }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{} kernels; {} bytes in buffers:", self.kernels.len(), self.bytes())?;
        for (id, PlannedBuffer { name, spec, .. }) in self.buffers.iter().enumerate() {
            writeln!(f, "  {id}: {name}, {} x {:?}, {:?}", spec.length, spec.element, spec.role)?;
        }
        let step = if self.loops { "any number of steps" } else { "each step" };
        for (title, actions) in [("start", &self.start), (step, &self.step), ("read out", &self.publish)] {
            writeln!(f, "{title}:")?;
            actions.iter().try_for_each(|action| self.print_action(f, action))?;
        }
        self.readouts.iter().try_for_each(|readout| self.print_call(f, &readout.call))?;
        let Some(Resident { call, .. }) = &self.resident else { return Ok(()) };
        writeln!(f, "on a GPU, any number of steps:\n  kernel {} on one group of {}", call.kernel.0, call.items)
    }
}
