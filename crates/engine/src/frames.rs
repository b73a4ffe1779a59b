//! Reading whole fields, so that the copy to the host overlaps the steps that follow.

use std::ops::Range;

use blastema_device::{BufferId, BufferRole, BufferSpec, DeviceError, Event, Queue};
use blastema_kernel::Type;
use blastema_model::{ClassId, VariableId};

use crate::{RunError, Simulation};

const ASIDE: Queue = Queue(7);
const SHELVED: Event = Event(1000);

/// Room on the device, where frames wait while it steps on.
pub struct Shelf(BufferId);

impl Simulation<'_> {
    pub fn time(&self) -> f64 {
        self.position.time()
    }

    /// The ids of this rank's instances, in the order in which a field has their values.
    pub fn owned_ids(&self, class: ClassId) -> Vec<Range<u64>> {
        self.plan.classes[class.index()].slots.owned_ids()
    }

    /// `None` if memory is short. There can be one at a time.
    pub fn put_up_shelf(&mut self, values: u64) -> Result<Option<Shelf>, RunError> {
        // A frame waits across steps, so it is state.
        let spec = BufferSpec { element: Type::F64, length: values.max(1), role: BufferRole::State };
        if self.device.info().free_bytes.is_some_and(|free| free / 4 < spec.bytes()) {
            return Ok(None);
        }
        let id = BufferId(self.plan.buffers.len() as u32);
        match self.device.allocate(id, spec) {
            Err(DeviceError::OutOfMemory { .. }) => Ok(None),
            outcome => Ok(outcome.map(|()| Some(Shelf(id)))?),
        }
    }

    pub fn take_down(&mut self, shelf: Shelf) -> Result<(), RunError> {
        Ok(self.device.free(shelf.0)?)
    }

    /// Queues a copy of each variable's present values to its offset on the shelf.
    pub fn shelve(&mut self, shelf: &Shelf, class: ClassId, fields: &[(VariableId, u64)]) -> Result<(), RunError> {
        let variables: Vec<VariableId> = fields.iter().map(|&(variable, _)| variable).collect();
        let first_slot = self.plan.classes[class.index()].slots.owned.start;
        self.read_out(class, &variables, |simulation, field, slots, place| {
            let (from, to) = (simulation.locate(place), shelf.0.at(fields[field].1 + slots.start - first_slot));
            Ok(simulation.device.copy(Queue::MAIN, from, to, slots.end - slots.start)?)
        })?;
        self.device.signal(Queue::MAIN, SHELVED)?;
        Ok(self.device.wait(ASIDE, SHELVED)?)
    }

    /// Waits for what was shelved, but not for any later step.
    pub fn fetch(&mut self, shelf: &Shelf, offset: u64, values: &mut [f64]) -> Result<(), RunError> {
        if values.is_empty() {
            return Ok(());
        }
        Ok(self.device.read(ASIDE, shelf.0.at(offset), bytemuck::cast_slice_mut(values))?)
    }

    /// A variable's present values without a shelf, while the device waits.
    pub fn read_field(&mut self, class: ClassId, variable: VariableId, values: &mut [f64]) -> Result<(), RunError> {
        let first_slot = self.plan.classes[class.index()].slots.owned.start;
        self.read_out(class, &[variable], |simulation, _, slots, place| {
            let part = &mut values[(slots.start - first_slot) as usize..(slots.end - first_slot) as usize];
            let from = simulation.locate(place);
            Ok(simulation.device.read(Queue::MAIN, from, bytemuck::cast_slice_mut(part))?)
        })
    }
}
