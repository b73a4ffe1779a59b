//! Moves values between ranks: pack, copy to the host, send, receive, copy to the device, unpack.
//!
//! The boundary's values leave first, and the interior is computed while they and the others' are under way. A CPU's
//! launch returns when it is done, so the interior is launched after sending. A GPU's returns at once, so it is
//! launched before, and the exchange and the boundary take a second queue.

use std::ops::Range;

use blastema_cluster::Communicator;
use blastema_compiler::{Call, Exchange, Exchanges, Message};
use blastema_device::{BufferId, BufferRole, DeviceKind, Event, Queue};

use crate::timeline::Activity;
use crate::{RunError, Simulation};

const BESIDE: Queue = Queue(1);
const PACKED: Event = Event(0);
const BOUNDARY_DONE: Event = Event(1);

/// A GPU computes about this many items at once, so a smaller interior takes no time that could hide anything.
const LEAST_GPU_INTERIOR: u64 = 1 << 17;

/// How a rank works with the others. No choice changes a result.
#[derive(Clone, Debug, Default)]
pub struct Cooperation {
    pub ranks: Communicator,
    pub transfer: Transfer,
    /// Whether to keep a [timeline](Simulation::timelines). The rank then waits for its device after each activity.
    pub traced: bool,
}

/// What an exchange copies between the device and the host, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transfer {
    /// Every value that changes.
    Everything,
    /// The values of all the step's phases.
    Communicated,
    /// The values of its own phase.
    Phase,
    /// The same, while the interior is computed.
    Overlapped,
    /// Whichever of the last two suits the device and the size.
    #[default]
    Best,
}

/// What a rank's steps have exchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub steps: u64,
    pub phases: u64,
    /// Between the host and the device, both ways.
    pub transferred_bytes: u64,
    /// To other ranks.
    pub sent_bytes: u64,
}

/// The host's copies of device memory.
#[derive(Default)]
pub(crate) struct Mirrors {
    values: Vec<f64>,
    buffers: Vec<(BufferId, Vec<u8>)>,
}

fn extent(messages: &[Message]) -> Range<u64> {
    messages.first().zip(messages.last()).map_or(0..0, |(first, last)| first.values.start..last.values.end)
}

fn part(values: &mut [f64], range: Range<u64>) -> &mut [u8] {
    bytemuck::cast_slice_mut(&mut values[range.start as usize..range.end as usize])
}

impl Simulation<'_> {
    pub(crate) fn exchange(&mut self, exchange: &Exchange, steps: u64) -> Result<(), RunError> {
        let exchanges = self.plan.exchanges.as_ref().expect("a plan with an exchange has their buffer");
        self.mirrors.values.resize(self.plan.buffer(exchanges.buffer).spec.length as usize, 0.0);
        let on_gpu = self.kind == DeviceKind::Gpu;
        let interior: u64 = exchange.then.iter().map(|(_, interior)| interior.end - interior.start).sum();
        let transfer = match self.cooperation.transfer {
            _ if steps == 0 => Transfer::Phase,
            Transfer::Best if on_gpu && interior < LEAST_GPU_INTERIOR => Transfer::Phase,
            Transfer::Best => Transfer::Overlapped,
            asked => asked,
        };
        let overlaps = transfer == Transfer::Overlapped;
        let queue = if overlaps && on_gpu { BESIDE } else { Queue::MAIN };
        let interiors = exchange.then.iter().map(|(call, interior)| (call, interior.clone()));
        let [outward, inward] = match transfer {
            Transfer::Everything | Transfer::Communicated => [0..exchanges.step_values, 0..exchanges.step_values],
            _ => [extent(&exchange.sent), extent(&exchange.received)],
        };

        self.launch_all(Activity::Copy, Queue::MAIN, exchange.pack.iter().map(Call::whole), steps)?;
        if queue == BESIDE {
            self.device.signal(Queue::MAIN, PACKED)?;
            self.launch_all(Activity::Calculation, Queue::MAIN, interiors.clone(), steps)?;
            self.device.wait(BESIDE, PACKED)?;
        }
        let everything = transfer == Transfer::Everything;
        let mut copied = self.timed(Activity::Transfer, |this| this.download(queue, exchanges, outward, everything))?;
        self.timed(Activity::Communication, |this| {
            for Message { peer, values } in &exchange.sent {
                this.cooperation.ranks.send_bytes(*peer, part(&mut this.mirrors.values, values.clone()));
            }
            Ok(())
        })?;
        if overlaps && queue == Queue::MAIN {
            self.launch_all(Activity::Calculation, Queue::MAIN, interiors, steps)?;
        }
        self.timed(Activity::Communication, |this| {
            for Message { peer, values } in &exchange.received {
                this.cooperation.ranks.receive_bytes(*peer, part(&mut this.mirrors.values, values.clone()))?;
            }
            Ok(())
        })?;
        copied += self.timed(Activity::Transfer, |this| this.upload(queue, exchanges, inward, everything))?;
        self.launch_all(Activity::Copy, queue, exchange.unpack.iter().map(Call::whole), steps)?;

        let rest = exchange.then.iter().flat_map(|(call, interior)| {
            let (_, all) = call.whole();
            let done = if overlaps { interior.clone() } else { all.end..all.end };
            [(call, all.start..done.start), (call, done.end..all.end)]
        });
        self.launch_all(Activity::Calculation, queue, rest, steps)?;
        if queue == BESIDE {
            self.device.signal(BESIDE, BOUNDARY_DONE)?;
            self.device.wait(Queue::MAIN, BOUNDARY_DONE)?;
        }
        if steps > 0 {
            self.traffic.phases += 1;
            self.traffic.transferred_bytes += copied;
            self.traffic.sent_bytes += part(&mut self.mirrors.values, extent(&exchange.sent)).len() as u64;
        }
        Ok(())
    }

    /// Returns how many bytes it copied. It waits for the queue even if there are none, so that a rank that only
    /// receives cannot run far ahead of its device.
    fn download(&mut self, queue: Queue, of: &Exchanges, values: Range<u64>, all: bool) -> Result<u64, RunError> {
        let bytes = part(&mut self.mirrors.values, values.clone());
        self.device.read(queue, of.buffer.at(values.start), bytes)?;
        let mut copied = bytes.len();
        if all && self.mirrors.buffers.is_empty() {
            let buffers = (0..).map(BufferId).zip(&self.plan.buffers);
            let changing = buffers.filter(|(id, buffer)| {
                buffer.spec.role != BufferRole::Constant && ![of.buffer, self.plan.outputs].contains(id)
            });
            self.mirrors.buffers = changing.map(|(id, buffer)| (id, vec![0; buffer.spec.bytes() as usize])).collect();
        }
        for (buffer, bytes) in self.mirrors.buffers.iter_mut().filter(|_| all) {
            self.device.read(queue, buffer.at(0), bytes)?;
            copied += bytes.len();
        }
        Ok(copied as u64)
    }

    fn upload(&mut self, queue: Queue, of: &Exchanges, values: Range<u64>, all: bool) -> Result<u64, RunError> {
        let bytes = part(&mut self.mirrors.values, values.clone());
        self.device.write(queue, of.buffer.at(values.start), bytes)?;
        let mut copied = bytes.len();
        for (buffer, bytes) in self.mirrors.buffers.iter().filter(|_| all) {
            self.device.write(queue, buffer.at(0), bytes)?;
            copied += bytes.len();
        }
        Ok(copied as u64)
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }
}
