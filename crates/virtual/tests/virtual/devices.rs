//! The devices of test workers: the interpreter, with a quirk that its name chooses.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use blastema_device::*;
use blastema_interpreter::Interpreter;
use blastema_kernel::Kernel;

use crate::workload::{HIDDEN, STEP};

/// How long the `slow` device takes to load the workload, and for its first step.
pub const SLOWNESS: Duration = Duration::from_secs(3);
pub const GPU_BYTES: u64 = 6 << 30;

pub fn open(name: &str) -> Result<Box<dyn Device>> {
    match name {
        "interpreter" => Ok(Box::new(Interpreter::new())),
        "gpu" | "slow" | "failing" | "erratic" => {
            let (inner, name) = (Interpreter::new(), name.to_owned());
            Ok(Box::new(Quirky { inner, name, queued: VecDeque::new(), signalled: 0, awaited: 0 }))
        }
        _ => Err(DeviceError::Unavailable(format!("there is no device called {name}"))),
    }
}

type Work = Box<dyn FnOnce(&mut Interpreter) -> Result<()> + Send>;

/// Like a GPU at its laziest, it does queued work only when something has to wait for it.
struct Quirky {
    inner: Interpreter,
    name: String,
    queued: VecDeque<Work>,
    /// How much of `queued` the last event stands for, and how much other queues wait for.
    signalled: usize,
    awaited: usize,
}

impl Quirky {
    fn run(&mut self, count: usize) -> Result<()> {
        (self.signalled, self.awaited) = (self.signalled.saturating_sub(count), self.awaited.saturating_sub(count));
        self.queued.drain(..count).try_for_each(|work| work(&mut self.inner))
    }

    fn queue(&mut self, work: impl FnOnce(&mut Interpreter) -> Result<()> + Send + 'static) -> Result<()> {
        self.queued.push_back(Box::new(work));
        Ok(())
    }
}

impl Device for Quirky {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Gpu, detail: self.name.clone(), free_bytes: Some(GPU_BYTES) }
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.inner.allocate(id, spec)
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.finish().and(self.inner.free(id))
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        let bytes = bytes.to_vec();
        self.queue(move |inner| inner.write(queue, to, &bytes))
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        self.run(if queue == Queue::MAIN { self.queued.len() } else { self.awaited })?;
        self.inner.read(queue, from, bytes)
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        self.queue(move |inner| inner.copy(queue, from, to, elements))
    }

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        if self.name == "slow" && first == STEP {
            thread::sleep(SLOWNESS);
        }
        self.finish().and(self.inner.load(first, kernels))
    }

    fn launch(&mut self, queue: Queue, launch: &Launch) -> Result<()> {
        match (self.name.as_str(), launch.steps.start) {
            ("slow", 1) if launch.kernel == STEP => thread::sleep(SLOWNESS),
            ("failing", 20..) => self.queue(|_| Err(DeviceError::Failed("illegal address".into())))?,
            ("erratic", 20..) => self.write(queue, HIDDEN.at(0), &fastrand::f64().to_le_bytes())?,
            _ => {}
        }
        let launch = launch.clone();
        self.queue(move |inner| inner.launch(queue, &launch))
    }

    fn signal(&mut self, _: Queue, _: Event) -> Result<()> {
        self.signalled = self.queued.len();
        Ok(())
    }

    fn wait(&mut self, _: Queue, _: Event) -> Result<()> {
        self.awaited = self.signalled;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.run(self.queued.len())
    }
}
