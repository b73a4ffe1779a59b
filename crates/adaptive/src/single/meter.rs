//! One cell's gauges, on an interpreter of their own.

use blastema_compiler::continuous::{Signal, System};
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue, Result};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Builder, Kernel, Scalar, Type};

use super::equations::Equations;
use super::formulas::{Stepper, Tolerance};
use super::functions::Function;
use crate::gauge::{Gauge, PARTS, Piece, SLOTS, Slot};

/// For each signal, one that starts its gauge and one that takes a piece.
pub fn kernels(system: &System) -> Vec<Kernel> {
    let kernel = |signal: &Signal, starts: bool| {
        let b = Builder::new(if starts { "start a gauge" } else { "gauge" });
        let (memory, argument) = (b.buffer(Type::F64), || b.argument(Type::F64));
        let (first, spacing) = (b.constant(0_i64), b.constant(1_i64));
        let gauge =
            Gauge { b: &b, signal, memory, first, spacing, frame: [(); 4].map(|()| argument()), length: argument() };
        if starts {
            gauge.start();
        } else {
            let values = [(); 4].map(|()| argument());
            let [end, branches, relative_tolerance, absolute_tolerance, steps] = [(); 5].map(|()| argument());
            let branches = branches.differs(0.0);
            gauge.take(&Piece { end, values, branches, relative_tolerance, absolute_tolerance, steps });
        }
        b.finish()
    };
    system.signals.iter().flat_map(|signal| [true, false].map(|starts| kernel(signal, starts))).collect()
}

/// What [`Function::Signal`] gives: the value, the branch and the frame.
type Sample = [f64; 6];

pub struct Meter {
    interpreter: Interpreter,
    length: f64,
    /// The ends of each gauge's next piece.
    next: Vec<[f64; 2]>,
}

impl Meter {
    /// The equations are at time 0.
    pub fn start(kernels: &[Kernel], equations: &mut Equations, length: f64) -> Result<Self> {
        let signals = &equations.system.signals;
        let mut meter = Self { interpreter: Interpreter::new(), length, next: vec![[0.0; 2]; signals.len()] };
        meter.interpreter.load(KernelId(0), kernels)?;
        for (k, signal) in signals.iter().enumerate() {
            let length = (SLOTS + signal.windows) as u64;
            let spec = BufferSpec { element: Type::F64, length, role: BufferRole::State };
            meter.interpreter.allocate(BufferId(k as u32), spec)?;
            meter.launch(k, 2 * k, &sample(equations, k)?, &[])?;
        }
        Ok(meter)
    }

    fn launch(&mut self, gauge: usize, kernel: usize, [_, _, frame @ ..]: &Sample, more: &[f64]) -> Result<()> {
        let arguments = frame.iter().chain([&self.length]).chain(more).copied().map(Scalar::from).collect();
        let (kernel, buffer) = (KernelId(kernel as u32), BufferId(gauge as u32));
        let launch = Launch { kernel, items: 1, buffers: vec![buffer], arguments, steps: 0..0 };
        self.interpreter.launch(Queue::MAIN, &launch)?;
        self.interpreter.read(Queue::MAIN, buffer.at(Slot::From as u64), bytemuck::bytes_of_mut(&mut self.next[gauge]))
    }

    /// Covers the last step up to `reached`.
    pub fn follow(&mut self, equations: &mut Equations, stepper: &Stepper, reached: f64, steps: u64) -> Result<()> {
        for k in 0..self.next.len() {
            while self.next[k][0] < reached {
                let (from, end) = (self.next[k][0], self.next[k][1].min(reached));
                let mut samples = [Sample::default(); 4];
                for (n, own) in samples.iter_mut().enumerate() {
                    stepper.place(equations, PARTS.get(n).map_or(end, |part| from + part * (end - from)));
                    *own = sample(equations, k)?;
                }
                let branches = samples.iter().any(|sample| (sample[1] - samples[0][1]).abs() > 0.0);
                let Tolerance { relative, absolute } = &stepper.tolerance;
                let rest = [end, branches.into(), *relative, absolute[equations.system.unknowns()], steps as f64];
                self.launch(k, 2 * k + 1, &samples[0], &[&samples.map(|sample| sample[0])[..], &rest].concat())?;
            }
        }
        Ok(())
    }

    /// Appends the result of each window, and returns the signals that were given up.
    pub fn read(&mut self, system: &System, results: &mut Vec<f64>) -> Result<Vec<usize>> {
        let mut given_up = Vec::new();
        for (k, signal) in system.signals.iter().enumerate() {
            let mut slots = vec![0.0_f64; SLOTS + signal.windows];
            self.interpreter.read(Queue::MAIN, BufferId(k as u32).at(0), bytemuck::cast_slice_mut(&mut slots))?;
            given_up.extend(slots[Slot::Pieces as usize].is_infinite().then_some(k));
            results.extend_from_slice(&slots[SLOTS..]);
        }
        Ok(given_up)
    }
}

fn sample(equations: &mut Equations, signal: usize) -> Result<Sample> {
    let mut sample = Sample::default();
    equations.evaluate(Function::Signal(signal), &mut sample).map(|()| sample)
}
