//! A plan's buffers and kernels on a device, and the launches that act on them.

use blastema_compiler::{Action, Arguments, Call, Plan, Window};
use blastema_device::{BufferId, Device, KernelId, Launch, Place, Queue, Span};

use crate::RunError;
use crate::clock::Position;

pub struct Simulation<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) device: &'a mut dyn Device,
    pub(crate) position: Position,
    /// The buffer that each of the plan's ids means at present.
    current: Vec<BufferId>,
}

impl<'a> Simulation<'a> {
    /// Allocates, compiles and computes time 0. The buffers are freed when the simulation is dropped.
    pub fn new(plan: &'a Plan, device: &'a mut dyn Device) -> Result<Self, RunError> {
        let mut simulation =
            Self { plan, device, position: Position::start(plan.clock, plan.step_size), current: vec![] };
        for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
            simulation.device.allocate(id, buffer.spec)?;
            simulation.current.push(id);
            if !buffer.contents.is_empty() {
                simulation.device.write(Queue::MAIN, id.at(0), &buffer.contents)?;
            }
        }
        simulation.device.load(KernelId(0), &plan.kernels)?;
        simulation.perform(&plan.start, 0)?;
        simulation.device.mark(0)?;
        simulation.device.finish()?;
        Ok(simulation)
    }

    /// How many steps are complete.
    pub fn step(&self) -> u64 {
        self.position.step
    }

    /// The device, and where on it everything lies that later steps depend on. The order and the lengths are the same
    /// on every device and at every step.
    pub fn state(&mut self) -> (&mut dyn Device, Vec<Span>) {
        let spans = self.plan.persistent.iter().map(|span| Span { from: self.locate(span.from), ..*span }).collect();
        (self.device, spans)
    }

    /// Declares that [`Self::state`] has been overwritten with that of a later step.
    pub fn skip_to(&mut self, step: u64) -> Result<(), RunError> {
        self.position.advance(step.saturating_sub(self.position.step));
        Ok(self.device.mark(step)?)
    }

    /// Queues `steps` steps, which must be 1 unless the plan loops.
    pub(crate) fn advance(&mut self, steps: u64) -> Result<(), RunError> {
        self.perform(&self.plan.step, steps)?;
        self.position.advance(steps);
        Ok(self.device.mark(self.position.step)?)
    }

    pub(crate) fn perform(&mut self, actions: &[Action], steps: u64) -> Result<(), RunError> {
        for action in actions {
            match action {
                Action::Run(call) => self.launch(call, call.items, steps, Window::default())?,
                Action::Swap(a, b) => self.current.swap(a.0 as usize, b.0 as usize),
            }
        }
        Ok(())
    }

    pub(crate) fn launch(&mut self, call: &Call, items: u64, steps: u64, window: Window) -> Result<(), RunError> {
        let (step, end) = (self.position.step, self.position.step + steps);
        let arguments = Arguments { step, end, reading: self.position.reading, stage: call.stage, window }.scalars();
        let buffers = call.buffers.iter().map(|&buffer| self.locate(buffer.at(0)).buffer).collect();
        Ok(self
            .device
            .launch(Queue::MAIN, &Launch { kernel: call.kernel, items, buffers, arguments, steps: step..end })?)
    }

    /// Where a place of the plan is at present.
    pub(crate) fn locate(&self, place: Place) -> Place {
        self.current[place.buffer.0 as usize].at(place.element)
    }

    /// Reads `count` elements that start `skip` after a place of the plan.
    pub(crate) fn read<T: bytemuck::Pod>(&mut self, from: Place, skip: u64, count: u64) -> Result<Vec<T>, RunError> {
        let mut values = vec![T::zeroed(); count as usize];
        let from = self.locate(from.buffer.at(from.element + skip));
        self.device.read(Queue::MAIN, from, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl Drop for Simulation<'_> {
    fn drop(&mut self) {
        // A device that cannot free has failed, and whichever call met that has said so.
        let _ = self.current.iter().try_for_each(|&buffer| self.device.free(buffer));
    }
}
