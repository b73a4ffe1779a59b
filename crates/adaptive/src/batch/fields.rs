//! What each cell of a batch keeps between launches, and how kernels reach it.

use std::collections::BTreeMap;

use blastema_compiler::continuous::{Input, Node, System};
use blastema_kernel::{Builder, Local, Memory, Operand, Term, Type};

use crate::Cause;
use crate::gauge::SLOTS;

/// A value of [`Field::Refused`]. One more attempt follows, without the Jacobian.
pub const CORNERED: f64 = 2.0;

/// Each is a column of `F64`s. Truth is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Status,
    /// The state that a failure is blamed on.
    Culprit,
    Time,
    /// The next step to try.
    Step,
    Steps,
    /// Attempts since the run was last seen to advance, and the time then.
    Attempts,
    Milestone,
    /// Whether the last attempt was refused; [`CORNERED`] if no shorter step is left to try.
    Refused,
    /// Whether the last attempt was not finite, so that the next lets the switches follow their operands.
    Released,
    Chattered,
    Stride,
    SamplesInHand,
    Value(usize),
    // For each switch.
    Mode(usize),
    Guard(usize),
    Slope(usize),
    LastChange(usize),
    Hold(usize),
    HeldUntil(usize),
    /// For each event.
    WasTrue(usize),
    // Those from here on stay in memory while a cell steps.
    /// Where the kept step began, and its size.
    KeptStart,
    KeptStep,
    /// By term and state: the kept step's interpolant.
    Kept(usize, usize),
    Invariant(usize),
    Data(usize),
    /// By signal: its gauge's slots, then its results.
    Gauge(usize, usize),
}

#[derive(Clone, Copy)]
pub enum Status {
    Flowing,
    /// At a change of a switch, or at time 0, before the modes are settled and the events executed.
    Stopped,
    NotFinite,
    StepTooSmall,
    Endless,
    Retriggered,
}

impl Status {
    pub fn code(self) -> f64 {
        f64::from(self as u8)
    }

    pub fn cause(code: f64, culprit: usize) -> Option<Cause> {
        let causes = [
            (Self::NotFinite, Cause::NotFinite(culprit)),
            (Self::StepTooSmall, Cause::StepTooSmall(culprit)),
            (Self::Endless, Cause::Endless),
            (Self::Retriggered, Cause::Retriggered),
        ];
        causes.into_iter().find(|(status, _)| status.code() == code).map(|(_, cause)| cause)
    }
}

/// The position of each field.
pub struct Fields(BTreeMap<Field, u64>);

impl Fields {
    pub fn of(system: &System) -> Self {
        use Field::*;
        let mut all = vec![Status, Culprit, Time, Step, Steps, Attempts, Milestone, Refused, Released, Chattered];
        all.extend([Stride, SamplesInHand, KeptStart, KeptStep]);
        all.extend((0..system.values.len()).map(Value));
        all.extend(
            (0..system.switches.len()).flat_map(|k| [Mode, Guard, Slope, LastChange, Hold, HeldUntil].map(|f| f(k))),
        );
        all.extend((0..system.events.len()).map(WasTrue));
        all.extend((0..4).flat_map(|term| (0..system.states).map(move |state| Kept(term, state))));
        let differs = |k: &usize| system.literal(system.invariants[*k]).is_none();
        all.extend((0..system.invariants.len()).filter(differs).map(Invariant));
        all.extend((0..system.data.len()).map(Data));
        for (k, signal) in system.signals.iter().enumerate() {
            all.extend((0..SLOTS + signal.windows).map(|slot| Gauge(k, slot)));
        }
        Self(all.into_iter().zip(0..).collect())
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn position(&self, field: Field) -> u64 {
        self.0[&field]
    }
}

#[derive(Clone, Copy)]
pub struct Tolerance<'b> {
    pub relative: Term<'b>,
    pub fixed: Term<'b>,
    pub per_scale: Term<'b>,
}

/// A kernel's view of its cell.
pub struct Cell<'b> {
    pub b: &'b Builder,
    pub system: &'b System,
    /// The number of cells on the device.
    pub count: Term<'b>,
    pub memory: Memory,
    fields: &'b Fields,
    /// The fields that have been taken out of memory.
    locals: BTreeMap<Field, Local>,
    /// The invariants that all cells share.
    shared: Vec<Option<Term<'b>>>,
}

impl<'b> Cell<'b> {
    pub fn new(b: &'b Builder, system: &'b System, fields: &'b Fields, memory: Memory, count: Term<'b>) -> Self {
        let shared = system.invariants.iter().map(|&node| system.literal(node).map(|value| b.parameter(value)));
        let shared = shared.collect();
        Self { b, system, count, memory, fields, locals: BTreeMap::new(), shared }
    }

    /// Writes `work` with the busy fields in locals.
    pub fn with_locals(&mut self, work: impl FnOnce(&Self)) {
        let busy = self.fields.0.range(..Field::KeptStart);
        self.locals = busy.map(|(&field, _)| (field, self.b.local_from(self.get(field)))).collect();
        work(self);
        std::mem::take(&mut self.locals).into_iter().for_each(|(field, local)| self.set(field, self.b.get(local)));
    }

    pub fn index(&self, field: Field) -> Term<'b> {
        self.b.item() + self.count * self.fields.position(field) as i64
    }

    pub fn get(&self, field: Field) -> Term<'b> {
        self.locals.get(&field).map_or_else(|| self.b.load(self.memory, self.index(field)), |&local| self.b.get(local))
    }

    pub fn set(&self, field: Field, value: impl Operand<'b>) {
        let value = value.term(self.b, Type::F64).convert(Type::F64);
        match self.locals.get(&field) {
            Some(&local) => self.b.set(local, value),
            None => self.b.store(self.memory, self.index(field), value),
        }
    }

    pub fn set_if(&self, condition: Term<'b>, field: Field, value: impl Operand<'b>) {
        self.set(field, condition.select(value.term(self.b, Type::F64), self.get(field)));
    }

    pub fn is(&self, status: Status) -> Term<'b> {
        self.get(Field::Status).equals(status.code())
    }

    pub fn is_alive(&self) -> Term<'b> {
        self.get(Field::Status).le(Status::Stopped.code())
    }

    pub fn states(&self) -> Vec<Term<'b>> {
        (0..self.system.states).map(|state| self.get(Field::Value(state))).collect()
    }

    fn invariant(&self, k: usize) -> Term<'b> {
        self.shared[k].unwrap_or_else(|| self.get(Field::Invariant(k)))
    }

    /// Of a state or, after those, of the system as a whole.
    pub fn absolute_tolerance(&self, tolerance: Tolerance<'b>, state: usize) -> Term<'b> {
        self.invariant(self.system.scales[state]).fma(tolerance.per_scale, tolerance.fixed)
    }

    /// Computes nodes at a time and with these states. The switches are held unless `released` says otherwise.
    pub fn evaluate(
        &self,
        nodes: &[Node],
        time: Term<'b>,
        state: &dyn Fn(usize) -> Term<'b>,
        released: Option<Term<'b>>,
    ) -> Vec<Term<'b>> {
        self.evaluating(time, state, released, |value| nodes.iter().copied().map(value).collect())
    }

    /// The same for nodes that `work` asks for one by one, all in the block that is open now.
    pub fn evaluating<T>(
        &self,
        time: Term<'b>,
        state: &dyn Fn(usize) -> Term<'b>,
        released: Option<Term<'b>>,
        work: impl FnOnce(&mut dyn FnMut(Node) -> Term<'b>) -> T,
    ) -> T {
        let read = |input| match input {
            Input::Time => time,
            Input::Released => released.unwrap_or_else(|| self.b.constant(0.0)),
            Input::Value(k) if k < self.system.states => state(k),
            Input::Value(k) => self.get(Field::Value(k)),
            Input::Mode(k) => self.get(Field::Mode(k)),
            Input::Invariant(k) => self.invariant(k),
            Input::Answer(_) | Input::Cell | Input::Data(_) => unreachable!("a batch has no delays, and has started"),
        };
        work(&mut self.system.writer(self.b, &read))
    }

    /// Computes nodes at the cell's own time.
    pub fn present(&self, nodes: &[Node]) -> Vec<Term<'b>> {
        self.evaluate(nodes, self.get(Field::Time), &|state| self.get(Field::Value(state)), None)
    }

    pub fn any(&self, conditions: impl IntoIterator<Item = Term<'b>>) -> Term<'b> {
        conditions.into_iter().reduce(|any, next| any | next).unwrap_or_else(|| self.b.constant(false))
    }
}

pub fn is_finite(x: Term) -> Term {
    x.abs().lt(f64::INFINITY)
}

/// Two NaNs count as equal.
pub fn differ<'b>(a: Term<'b>, b: Term<'b>) -> Term<'b> {
    a.differs(b) & (a.equals(a) | b.equals(b))
}
