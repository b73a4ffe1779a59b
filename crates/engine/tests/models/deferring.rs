//! A device that shows up a missing event: it queues as a GPU does, and runs its queues as unevenly as they allow.

use std::collections::{HashMap, VecDeque};

use blastema_device::*;
use blastema_interpreter::Interpreter;
use blastema_kernel::Kernel;

enum Work {
    Launch(Launch),
    Write(Place, Vec<u8>),
    Copy(Place, Place, u64),
    /// Until so much of a queue's work is done.
    Wait(Queue, usize),
}

#[derive(Default)]
struct Line {
    pending: VecDeque<Work>,
    done: usize,
}

pub struct Deferring {
    inner: Interpreter,
    /// It runs whenever it can, and any other only when it is waited for.
    favoured: Queue,
    lines: HashMap<Queue, Line>,
    events: HashMap<Event, (Queue, usize)>,
}

impl Deferring {
    pub fn favouring(favoured: Queue) -> Self {
        Self { inner: Interpreter::new(), favoured, lines: HashMap::new(), events: HashMap::new() }
    }

    fn length(&mut self, queue: Queue) -> usize {
        let line = self.lines.entry(queue).or_default();
        line.done + line.pending.len()
    }

    fn push(&mut self, queue: Queue, work: Work) -> Result<()> {
        self.lines.entry(queue).or_default().pending.push_back(work);
        if queue == self.favoured { self.drain(queue) } else { Ok(()) }
    }

    fn drain(&mut self, queue: Queue) -> Result<()> {
        let end = self.length(queue);
        self.run_to(queue, end)
    }

    fn run_to(&mut self, queue: Queue, end: usize) -> Result<()> {
        while let Some(line) = self.lines.get_mut(&queue).filter(|line| line.done < end) {
            line.done += 1;
            match line.pending.pop_front().unwrap() {
                Work::Launch(launch) => self.inner.launch(queue, &launch)?,
                Work::Write(to, bytes) => self.inner.write(queue, to, &bytes)?,
                Work::Copy(from, to, elements) => self.inner.copy(queue, from, to, elements)?,
                Work::Wait(other, end) => self.run_to(other, end)?,
            }
        }
        Ok(())
    }
}

impl Device for Deferring {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Gpu, ..self.inner.info() }
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.inner.allocate(id, spec)
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.finish().and_then(|()| self.inner.free(id))
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        self.push(queue, Work::Write(to, bytes.to_vec()))
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        self.drain(queue).and_then(|()| self.inner.read(queue, from, bytes))
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        self.push(queue, Work::Copy(from, to, elements))
    }

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        self.finish().and_then(|()| self.inner.load(first, kernels))
    }

    fn launch(&mut self, queue: Queue, launch: &Launch) -> Result<()> {
        self.push(queue, Work::Launch(launch.clone()))
    }

    fn signal(&mut self, queue: Queue, event: Event) -> Result<()> {
        let end = self.length(queue);
        self.events.insert(event, (queue, end));
        Ok(())
    }

    fn wait(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.events.get(&event).copied().map_or(Ok(()), |(other, end)| self.push(queue, Work::Wait(other, end)))
    }

    fn finish(&mut self) -> Result<()> {
        Vec::from_iter(self.lines.keys().copied()).into_iter().try_for_each(|queue| self.drain(queue))
    }
}
