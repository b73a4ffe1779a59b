//! A plan's buffers and kernels on a device, and the launches that act on them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use blastema_cluster::Communicator;
use blastema_compiler::{Action, Arguments, Call, ClassPlan, Persistent, Plan, Resident, Window};
use blastema_device::{BufferId, Device, DeviceKind, KernelId, Launch, Place, Portion, Queue, Span};

use crate::clock::Position;
use crate::exchange::Mirrors;
use crate::timeline::{Activity, Timeline};
use crate::{Cooperation, RunError, Traffic};

pub struct Simulation<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) device: &'a mut dyn Device,
    pub(crate) position: Position,
    /// The buffer that each of the plan's ids means at present.
    current: Vec<BufferId>,
    pub(crate) kind: DeviceKind,
    pub(crate) cooperation: Cooperation,
    pub(crate) mirrors: Mirrors,
    /// The address of the exchanged values, if MPI is given them there.
    pub(crate) direct_start: usize,
    pub(crate) traffic: Traffic,
    pub(crate) timeline: Option<Timeline>,
    /// The steps since a deep halo was exchanged.
    turn: usize,
}

impl<'a> Simulation<'a> {
    /// Allocates, compiles and computes time 0. The buffers are freed when the simulation is dropped.
    pub fn new(plan: &'a Plan, device: &'a mut dyn Device) -> Result<Self, RunError> {
        Self::among(plan, device, Cooperation::default())
    }

    /// The same for one rank's share. It returns when all ranks are ready.
    pub fn among(plan: &'a Plan, device: &'a mut dyn Device, cooperation: Cooperation) -> Result<Self, RunError> {
        let mut simulation = Self {
            plan,
            kind: device.info().kind,
            device,
            position: Position::start(plan.clock, plan.step_size),
            current: vec![],
            cooperation,
            mirrors: Mirrors::default(),
            direct_start: 0,
            traffic: Traffic::default(),
            timeline: None,
            turn: 0,
        };
        let on_host = plan.exchanges.as_ref().filter(|_| simulation.cooperation.packs_on_host());
        for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
            match on_host.is_some_and(|exchanges| exchanges.buffer == id) {
                true => simulation.device.allocate_on_host(id, buffer.spec)?,
                false => simulation.device.allocate(id, buffer.spec)?,
            }
            simulation.current.push(id);
            if !buffer.contents.is_empty() {
                simulation.device.write(Queue::MAIN, id.at(0), &buffer.contents)?;
            }
        }
        if let Some(exchanges) = plan.exchanges.as_ref().filter(|_| simulation.cooperation.direct) {
            simulation.direct_start = simulation.direct_address(exchanges)?;
        }
        let mut kernels = Cow::from(&plan.kernels);
        if let Some(resident) = simulation.resident() {
            kernels.to_mut().push(resident.kernel.clone());
        }
        simulation.device.load(KernelId(0), &kernels)?;
        simulation.perform(&plan.start, 0)?;
        simulation.refresh()?;
        simulation.device.mark(0)?;
        simulation.device.finish()?;
        simulation.ranks().combine((), drop)?;
        simulation.timeline = simulation.cooperation.traced.then(Timeline::starting_now);
        Ok(simulation)
    }

    pub fn ranks(&self) -> &Communicator {
        &self.cooperation.ranks
    }

    fn resident(&self) -> Option<&'a Resident> {
        self.plan.resident.as_ref().filter(|_| self.kind == DeviceKind::Gpu)
    }

    /// Whether one launch may take many steps.
    pub(crate) fn loops(&self) -> bool {
        self.plan.loops || self.resident().is_some()
    }

    fn refresh(&mut self) -> Result<(), RunError> {
        self.turn = 0;
        self.plan.exchanges.as_ref().map_or(Ok(()), |exchanges| self.perform(&exchanges.refresh, 0))
    }

    /// How many steps are complete.
    pub fn step(&self) -> u64 {
        self.position.step
    }

    /// The device, and where on it everything lies that later steps depend on. The order and the lengths are the same
    /// on every device and at every step.
    pub fn state(&mut self) -> (&mut dyn Device, Vec<Span>) {
        let span = |from, length| Span {
            from: self.locate(from),
            element: self.plan.buffer(from.buffer).spec.element,
            length,
        };
        let rows = |&Persistent { class, from, rows }| span(from, rows * self.plan.classes[class.index()].slots.count);
        let spans = std::iter::once(span(self.plan.failure_count.at(0), 1))
            .chain(self.plan.persistent.iter().map(rows))
            .collect();
        (self.device, spans)
    }

    /// The same for one of several ranks: its part of each span that one rank alone would have.
    pub fn portions(&mut self) -> Result<(&mut dyn Device, Vec<Portion>), RunError> {
        // Each rank saves the count for all. It only says whether failures are worth looking for.
        let (own, counter) = (self.own_failure_count()?, self.plan.failure_count.at(0));
        let failures = self.ranks().combine(own, |counts| counts.into_iter().max().unwrap_or(0))?;
        self.device.write(Queue::MAIN, counter, &failures.to_le_bytes())?;

        let portion = |from: Place, rows, stride, width, ids| Portion {
            from: self.locate(from),
            element: self.plan.buffer(from.buffer).spec.element,
            rows,
            stride,
            width,
            ids,
        };
        let ids: Vec<Arc<[_]>> = self.plan.classes.iter().map(|class| class.slots.owned_ids().into()).collect();
        let mut portions = vec![portion(counter, 1, 1, 1, std::iter::once(0..1).collect())];
        for &Persistent { class, from, rows } in &self.plan.persistent {
            let ClassPlan { instances, slots, .. } = &self.plan.classes[class.index()];
            let from = from.buffer.at(from.element + slots.owned.start);
            portions.push(portion(from, rows, slots.count, *instances, ids[class.index()].clone()));
        }
        Ok((self.device, portions))
    }

    /// Declares that [`Self::state`] has been overwritten with that of a later step.
    pub fn skip_to(&mut self, step: u64) -> Result<(), RunError> {
        self.position.advance(step.saturating_sub(self.position.step));
        self.refresh()?;
        Ok(self.device.mark(step)?)
    }

    /// Queues `steps` steps, which must be 1 unless it [loops](Self::loops).
    pub(crate) fn advance(&mut self, steps: u64) -> Result<(), RunError> {
        let later = self.plan.exchanges.as_ref().map_or(&[][..], |exchanges| &exchanges.later_steps);
        match self.resident() {
            Some(resident) => self.launch_all(Activity::Calculation, Queue::MAIN, [resident.call.whole()], steps)?,
            None => self.perform(self.turn.checked_sub(1).map_or(&self.plan.step, |turn| &later[turn]), steps)?,
        }
        self.turn = if self.turn < later.len() { self.turn + 1 } else { 0 };
        self.traffic.steps += steps;
        self.position.advance(steps);
        Ok(self.device.mark(self.position.step)?)
    }

    pub(crate) fn perform(&mut self, actions: &[Action], steps: u64) -> Result<(), RunError> {
        for action in actions {
            match action {
                Action::Run(call) => self.launch_all(Activity::Calculation, Queue::MAIN, [call.whole()], steps)?,
                Action::Swap(a, b) => self.current.swap(a.0 as usize, b.0 as usize),
                Action::Exchange(exchange) => self.exchange(exchange, steps)?,
            }
        }
        Ok(())
    }

    /// Launches each call on some slots.
    pub(crate) fn launch_all<'c>(
        &mut self,
        activity: Activity,
        queue: Queue,
        calls: impl IntoIterator<Item = (&'c Call, Range<u64>)>,
        steps: u64,
    ) -> Result<(), RunError> {
        calls.into_iter().filter(|(_, slots)| !slots.is_empty()).try_for_each(|(call, slots)| {
            let window = Window { first: Some(slots.start), ..Window::default() };
            self.timed(activity, |this| this.launch(queue, call, slots.end - slots.start, steps, window))
        })
    }

    pub(crate) fn launch(
        &mut self,
        queue: Queue,
        call: &Call,
        items: u64,
        steps: u64,
        window: Window,
    ) -> Result<(), RunError> {
        let (step, end) = (self.position.step, self.position.step + steps);
        let arguments = Arguments { step, end, reading: self.position.reading, stage: call.stage, window }.scalars();
        let buffers = call.buffers.iter().map(|&buffer| self.locate(buffer.at(0)).buffer).collect();
        Ok(self.device.launch(queue, &Launch { kernel: call.kernel, items, buffers, arguments, steps: step..end })?)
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
