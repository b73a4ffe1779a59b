//! The devices that run a system's functions.
//!
//! A run starts at once on the interpreter. The functions that every step calls move to compiled code as soon as that
//! is ready, which changes no bit. The devices outlast the run, so that a later one finds its code loaded.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use blastema_cpu::Cpu;
use blastema_device::{
    BufferId, BufferRole, BufferSpec, Device, DeviceInfo, KernelId, Launch, Queue, Result as DeviceResult,
};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Kernel, Type};

use super::functions::{COMPILED, Function, Functions};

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

enum Compiling {
    NotConsidered,
    NotCached(Box<Cpu>),
    Running(JoinHandle<DeviceResult<Cpu>>),
    Over,
}

pub struct Machine {
    pub inputs: Vec<f64>,
    backend: Backend,
    /// How many of the inputs, from the first, change between calls.
    changing: usize,
    results: usize,
    /// What is worth compiling, and how long that would take.
    busiest: Vec<Kernel>,
    compiling_time: Duration,
    interpreter: Interpreter,
    compiled: Option<Cpu>,
    compiling: Compiling,
    device: DeviceInfo,
    began: Instant,
    /// The time spent on earlier runs.
    earlier: Duration,
    launch: Launch,
}

/// The machines that no run is using.
#[derive(Default)]
pub struct Idle(Mutex<Vec<Machine>>);

impl Idle {
    /// `functions` are the same at every call.
    pub fn take(&self, functions: &Functions, backend: Backend) -> DeviceResult<Machine> {
        let idle = self.machines().extract_if(.., |machine| machine.backend == backend).next();
        let mut machine = idle.map_or_else(|| Machine::new(functions, backend), Ok)?;
        machine.began = Instant::now();
        Ok(machine)
    }

    pub fn put_back(&self, mut machine: Machine) {
        machine.earlier += machine.began.elapsed();
        if machine.await_compiler().is_ok() {
            self.machines().push(machine);
        }
    }

    fn machines(&self) -> MutexGuard<'_, Vec<Machine>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Machine {
    fn new(functions: &Functions, backend: Backend) -> DeviceResult<Self> {
        let (mut interpreter, buffers) = (Interpreter::new(), vec![INPUTS, RESULTS]);
        let (inputs, results) = (functions.layout.size, functions.counts.iter().copied().fold(1, usize::max));
        interpreter.load(KernelId(0), &functions.kernels)?;
        allocate(&mut interpreter, inputs, results)?;
        let mut machine = Self {
            inputs: vec![0.0; inputs],
            backend,
            changing: functions.layout.invariants,
            results,
            busiest: functions.kernels[..COMPILED].to_vec(),
            compiling_time: functions.compiling_time(),
            device: interpreter.info(),
            interpreter,
            compiled: None,
            compiling: if backend == Backend::WhicheverPays { Compiling::NotConsidered } else { Compiling::Over },
            began: Instant::now(),
            earlier: Duration::ZERO,
            launch: Launch { kernel: KernelId(0), items: 1, buffers, arguments: vec![], steps: 0..0 },
        };
        if backend == Backend::Compiled {
            machine.adopt(compile(Cpu::new(Some(1))?, &machine.busiest)?)?;
        }
        Ok(machine)
    }

    pub fn device(&self) -> DeviceInfo {
        self.device.clone()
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
        let changing = &self.inputs[..self.changing];
        self.launch.kernel = KernelId(function.position() as u32);
        device.write(Queue::MAIN, INPUTS.at(0), bytemuck::cast_slice(changing))?;
        device.launch(Queue::MAIN, &self.launch)?;
        device.read(Queue::MAIN, RESULTS.at(0), bytemuck::cast_slice_mut(results))
    }

    /// Moves towards compiled code, given the part of the work that is done. Without a compiler nothing changes.
    pub fn consider_compiling(&mut self, done: f64) -> DeviceResult<()> {
        let (kernels, elapsed) = (&self.busiest, self.began.elapsed());
        // The first steps are the smallest, so the forecast is trusted only after a while.
        let cost = self.compiling_time.as_secs_f64();
        let pays = elapsed.as_secs_f64() > cost / 16.0 && elapsed.as_secs_f64() * (1.0 - done) > cost * done;
        // Runs that are repeated so often are likely to go on.
        let pays = pays || self.earlier > self.compiling_time;
        let mut ready = None;
        self.compiling = match std::mem::replace(&mut self.compiling, Compiling::Over) {
            Compiling::NotConsidered if self.earlier + elapsed > 2 * LOADING => match Cpu::new(Some(1)) {
                Ok(cpu) if !cpu.is_cached(kernels) => Compiling::NotCached(cpu.into()),
                found => {
                    ready = found.and_then(|cpu| compile(cpu, kernels)).ok();
                    Compiling::Over
                }
            },
            Compiling::NotCached(cpu) if pays => {
                let kernels = kernels.clone();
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

    /// So that no compiler outlives the run, and the next run finds its code.
    fn await_compiler(&mut self) -> DeviceResult<()> {
        match std::mem::replace(&mut self.compiling, Compiling::Over) {
            Compiling::Running(thread) => thread.join().ok().and_then(Result::ok).map_or(Ok(()), |cpu| self.adopt(cpu)),
            unchanged => {
                self.compiling = unchanged;
                Ok(())
            }
        }
    }

    fn adopt(&mut self, mut cpu: Cpu) -> DeviceResult<()> {
        allocate(&mut cpu, self.inputs.len(), self.results)?;
        (self.device, self.compiled) = (cpu.info(), Some(cpu));
        self.publish()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = self.await_compiler();
    }
}

fn compile(mut cpu: Cpu, kernels: &[Kernel]) -> DeviceResult<Cpu> {
    cpu.load(KernelId(0), kernels).map(|()| cpu)
}

fn allocate(device: &mut dyn Device, inputs: usize, results: usize) -> DeviceResult<()> {
    let spec = |length: usize| BufferSpec { element: Type::F64, length: length as u64, role: BufferRole::Scratch };
    device.allocate(INPUTS, spec(inputs))?;
    device.allocate(RESULTS, spec(results))
}
