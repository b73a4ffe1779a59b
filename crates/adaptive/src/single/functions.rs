//! A system's functions as kernels of one item, and the devices that run them.
//!
//! A run starts at once on the interpreter. The functions that every step calls move to compiled code as soon as that
//! is ready, which changes no bit.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use blastema_compiler::continuous::{Input, Node, Signal, System};
use blastema_cpu::Cpu;
use blastema_device::{
    BufferId, BufferRole, BufferSpec, Device, DeviceInfo, KernelId, Launch, Queue, Result as DeviceResult,
};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Builder, Kernel, Type};

/// Finding the compiler and loading cached code takes about this long.
const LOADING: Duration = Duration::from_millis(3);

const INPUTS: BufferId = BufferId(0);
const RESULTS: BufferId = BufferId(1);

/// What computes the rates of a system that the host solves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Interpreter,
    Compiled,
    /// The interpreter, until compiled code is found in the cache or has been worth making.
    WhicheverPays,
}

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
    fn position(self) -> usize {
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
const COMPILED: usize = 2;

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
    counts: Vec<usize>,
}

impl Functions {
    pub fn of(system: &System) -> Self {
        let switches = system.switches.iter().map(|s| s.result).chain(system.switches.iter().map(|s| s.guard));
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

    fn compiling_time(&self) -> Duration {
        let statements: usize = self.kernels[..COMPILED].iter().map(|kernel| kernel.body.values.len()).sum();
        Duration::from_micros(100_000 + 100 * statements as u64)
    }
}

enum Compiling {
    NotConsidered,
    NotCached(Box<Cpu>),
    Running(JoinHandle<DeviceResult<Cpu>>),
    Over,
}

pub struct Machine<'a> {
    functions: &'a Functions,
    pub inputs: Vec<f64>,
    interpreter: Interpreter,
    compiled: Option<Cpu>,
    compiling: Compiling,
    began: Instant,
    launch: Launch,
}

impl<'a> Machine<'a> {
    pub fn new(functions: &'a Functions, backend: Backend) -> DeviceResult<Self> {
        let mut interpreter = Interpreter::new();
        interpreter.load(KernelId(0), &functions.kernels)?;
        allocate(&mut interpreter, functions)?;
        let buffers = vec![INPUTS, RESULTS];
        let mut machine = Self {
            functions,
            inputs: vec![0.0; functions.layout.size],
            interpreter,
            compiled: None,
            compiling: if backend == Backend::WhicheverPays { Compiling::NotConsidered } else { Compiling::Over },
            began: Instant::now(),
            launch: Launch { kernel: KernelId(0), items: 1, buffers, arguments: vec![], steps: 0..0 },
        };
        if backend == Backend::Compiled {
            machine.adopt(compile(Cpu::new(Some(1))?, &functions.kernels[..COMPILED])?)?;
        }
        Ok(machine)
    }

    pub fn device(&self) -> DeviceInfo {
        self.compiled.as_ref().map_or_else(|| self.interpreter.info(), Cpu::info)
    }

    /// Passes on the inputs that [`Self::call`] takes to be unchanged.
    pub fn publish(&mut self) -> DeviceResult<()> {
        let bytes = bytemuck::cast_slice(&self.inputs);
        self.compiled.iter_mut().try_for_each(|cpu| cpu.write(Queue::MAIN, INPUTS.at(0), bytes))?;
        self.interpreter.write(Queue::MAIN, INPUTS.at(0), bytes)
    }

    pub fn call(&mut self, function: Function, results: &mut [f64]) -> DeviceResult<()> {
        if results.is_empty() {
            return Ok(());
        }
        let device: &mut dyn Device = match &mut self.compiled {
            Some(cpu) if function.position() < COMPILED => cpu,
            _ => &mut self.interpreter,
        };
        let changing = &self.inputs[..self.functions.layout.invariants];
        self.launch.kernel = KernelId(function.position() as u32);
        device.write(Queue::MAIN, INPUTS.at(0), bytemuck::cast_slice(changing))?;
        device.launch(Queue::MAIN, &self.launch)?;
        device.read(Queue::MAIN, RESULTS.at(0), bytemuck::cast_slice_mut(results))
    }

    /// Moves towards compiled code, given the part of the work that is done. Without a compiler nothing changes.
    pub fn consider_compiling(&mut self, done: f64) -> DeviceResult<()> {
        let (kernels, elapsed) = (&self.functions.kernels[..COMPILED], self.began.elapsed());
        // The first steps are the smallest, so the forecast is trusted only after a while.
        let cost = self.functions.compiling_time().as_secs_f64();
        let pays = elapsed.as_secs_f64() > cost / 16.0 && elapsed.as_secs_f64() * (1.0 - done) > cost * done;
        let mut ready = None;
        self.compiling = match std::mem::replace(&mut self.compiling, Compiling::Over) {
            Compiling::NotConsidered if elapsed > 2 * LOADING => match Cpu::new(Some(1)) {
                Ok(cpu) if !cpu.is_cached(kernels) => Compiling::NotCached(cpu.into()),
                found => {
                    ready = found.and_then(|cpu| compile(cpu, kernels)).ok();
                    Compiling::Over
                }
            },
            Compiling::NotCached(cpu) if pays => {
                let kernels = kernels.to_vec();
                let thread = std::thread::Builder::new().spawn(move || compile(*cpu, &kernels));
                thread.map_or(Compiling::Over, Compiling::Running)
            }
            Compiling::Running(thread) if thread.is_finished() => {
                ready = thread.join().ok().and_then(Result::ok);
                Compiling::Over
            }
            unchanged => unchanged,
        };
        ready.map_or(Ok(()), |cpu| self.adopt(cpu))
    }

    fn adopt(&mut self, mut cpu: Cpu) -> DeviceResult<()> {
        allocate(&mut cpu, self.functions)?;
        self.compiled = Some(cpu);
        self.publish()
    }
}

/// Waits for a compiler, so that none outlives the run and the next run finds its code in the cache.
impl Drop for Machine<'_> {
    fn drop(&mut self) {
        if let Compiling::Running(thread) = std::mem::replace(&mut self.compiling, Compiling::Over) {
            _ = thread.join();
        }
    }
}

fn compile(mut cpu: Cpu, kernels: &[Kernel]) -> DeviceResult<Cpu> {
    cpu.load(KernelId(0), kernels).map(|()| cpu)
}

fn allocate(device: &mut dyn Device, functions: &Functions) -> DeviceResult<()> {
    let spec = |length: usize| BufferSpec { element: Type::F64, length: length as u64, role: BufferRole::Scratch };
    device.allocate(INPUTS, spec(functions.layout.size))?;
    device.allocate(RESULTS, spec(functions.counts.iter().copied().fold(1, usize::max)))
}
