//! A system's functions as kernels of one item.

use std::time::Duration;

use blastema_compiler::continuous::{Input, Node, Signal, System};
use blastema_kernel::{Builder, Kernel, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Rates,
    /// Every result, then every guard.
    Switches,
    Jacobian,
    QueryTimes,
    /// For each event: its trigger, delay and priority, then the value and factor of each assignment.
    Events,
    Outputs,
    /// The values, then the invariants.
    Start,
    /// This signal's value, branch and frame.
    Signal(usize),
}

impl Function {
    pub fn position(self) -> usize {
        match self {
            Self::Rates => 0,
            Self::Switches => 1,
            Self::Jacobian => 2,
            Self::QueryTimes => 3,
            Self::Events => 4,
            Self::Outputs => 5,
            Self::Start => 6,
            Self::Signal(k) => 7 + k,
        }
    }
}

/// How many of the functions, from the first, are worth compiling. The Jacobian is seldom needed, and that of
/// O'Hara-Rudy takes three times as long to compile as its rates.
pub const COMPILED: usize = 2;

/// Where each input lies. What changes between calls comes first.
#[derive(Clone, Copy)]
pub struct Layout {
    pub answers: usize,
    pub modes: usize,
    pub invariants: usize,
    pub cell: usize,
    pub size: usize,
}

impl Layout {
    pub const TIME: usize = 0;
    pub const RELEASED: usize = 1;
    pub const VALUES: usize = 2;

    fn of(system: &System) -> Self {
        let answers = Self::VALUES + system.values.len();
        let modes = answers + system.queries.len();
        let invariants = modes + system.switches.len();
        let cell = invariants + system.invariants.len();
        Self { answers, modes, invariants, cell, size: cell + 1 + system.data.len() }
    }

    fn place(&self, input: Input) -> usize {
        match input {
            Input::Time => Self::TIME,
            Input::Released => Self::RELEASED,
            Input::Value(k) => Self::VALUES + k,
            Input::Answer(k) => self.answers + k,
            Input::Mode(k) => self.modes + k,
            Input::Invariant(k) => self.invariants + k,
            Input::Cell => self.cell,
            Input::Data(k) => self.cell + 1 + k,
        }
    }
}

pub struct Functions {
    pub layout: Layout,
    /// By [`Function`], and so are the numbers of results.
    pub kernels: Vec<Kernel>,
    pub counts: Vec<usize>,
}

impl Functions {
    pub fn of(system: &System) -> Self {
        let switches = system.results_and_guards();
        let events = system.events.iter().flat_map(|event| {
            let head = [event.trigger, event.delay.unwrap_or(event.trigger), event.priority.unwrap_or(event.trigger)];
            head.into_iter().chain(event.assignments.iter().flat_map(|a| [a.value, a.factor]))
        });
        let mut lists: Vec<(&str, Vec<Node>)> = vec![
            ("rates", system.rates.clone()),
            ("switches", switches.collect()),
            ("jacobian", system.jacobian.iter().map(|partial| partial.value).collect()),
            ("query times", system.queries.iter().map(|query| query.time).collect()),
            ("events", events.collect()),
            ("outputs", system.outputs.clone()),
            ("start", system.values.iter().map(|value| value.start).chain(system.invariants.clone()).collect()),
        ];
        for Signal { value, branch, frame, .. } in &system.signals {
            // A constant stands in for a branch that never changes.
            lists.push(("signal", [*value, branch.unwrap_or(frame[0])].into_iter().chain(*frame).collect()));
        }
        let layout = Layout::of(system);
        let kernel = |(function, (name, nodes)): (usize, &(&str, Vec<Node>))| {
            let b = Builder::new(*name);
            let (inputs, results) = (b.buffer(Type::F64), b.buffer(Type::F64));
            let read = |input| b.load(inputs, layout.place(input) as i64);
            let write = if function == Function::Start.position() { System::write_start } else { System::write };
            (0_i64..).zip(write(system, &b, nodes, &read)).for_each(|(place, term)| b.store(results, place, term));
            b.finish()
        };
        let kernels = lists.iter().enumerate().map(kernel).collect();
        Self { layout, kernels, counts: lists.iter().map(|(_, nodes)| nodes.len()).collect() }
    }

    pub fn compiling_time(&self) -> Duration {
        let statements: usize = self.kernels[..COMPILED].iter().map(|kernel| kernel.body.values.len()).sum();
        Duration::from_micros(100_000 + 100 * statements as u64)
    }
}
