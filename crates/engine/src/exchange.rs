//! Moves values between ranks: pack, copy to the host, send, receive, copy to the device, unpack.
//!
//! The boundary's values leave first, and the interior is computed while they and the others' are under way. A CPU's
//! launch returns when it is done, so the interior is launched after sending. A GPU's returns at once, so it is
//! launched before, and the exchange and the boundary take a second queue.
//!
//! A GPU packs into the host's memory and unpacks from there, so the host waits for it once and starts no copy.

use std::ops::Range;

use blastema_cluster::{Communicator, Memory, Parcel};
use blastema_compiler::{Call, Exchange, Exchanges, GPU_WIDTH, Message};
use blastema_device::{BufferId, BufferRole, DeviceError, DeviceKind, Event, Queue};

use crate::timeline::Activity;
use crate::{RunError, Simulation};

const BESIDE: Queue = Queue(1);
const PACKED: Event = Event(0);
const JOINED: Event = Event(1);
const VALUE_BYTES: usize = size_of::<f64>();

/// How a rank works with the others. No choice changes a result.
#[derive(Clone, Debug, Default)]
pub struct Cooperation {
    pub ranks: Communicator,
    pub transfer: Transfer,
    /// Whether MPI is given the device's own memory. There is then nothing to transfer.
    pub direct: bool,
    /// Whether to keep a [timeline](Simulation::timelines). The rank then waits for its device after each activity.
    pub traced: bool,
}

impl Cooperation {
    /// The two slow ways keep the exchanged values on the device, as Flint does.
    pub(crate) fn packs_on_host(&self) -> bool {
        !self.direct && !matches!(self.transfer, Transfer::Everything | Transfer::Communicated)
    }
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

/// Whether any launch that follows has a boundary.
fn is_cut(exchange: &Exchange) -> bool {
    exchange.then.iter().any(|(call, interior)| interior.end - interior.start < call.items)
}

fn part(values: &mut [f64], range: Range<u64>) -> &mut [u8] {
    bytemuck::cast_slice_mut(&mut values[range.start as usize..range.end as usize])
}

impl Simulation<'_> {
    pub(crate) fn exchange(&mut self, exchange: &Exchange, steps: u64) -> Result<(), RunError> {
        let exchanges = self.plan.exchanges.as_ref().expect("a plan with an exchange has their buffer");
        let transfer = if steps == 0 { Transfer::Phase } else { self.transfer_for(exchange) };
        let overlaps = transfer == Transfer::Overlapped;
        let queue = if overlaps && self.kind == DeviceKind::Gpu { BESIDE } else { Queue::MAIN };

        self.launch_all(Activity::Copy, Queue::MAIN, exchange.pack.iter().map(Call::whole), steps)?;
        if queue == BESIDE {
            self.device.signal(Queue::MAIN, PACKED)?;
            self.launch_interiors(exchange, steps)?;
            self.device.wait(BESIDE, PACKED)?;
        }
        let copied = match self.cooperation.direct {
            true => self.pass_directly(queue, exchanges, exchange).map(|()| 0)?,
            false => self.pass_through_host(queue, exchanges, exchange, transfer, steps)?,
        };
        // With no boundary to run beside the interior, all the rest waits for the main queue anyway.
        let queue = if is_cut(exchange) { queue } else { self.join(queue)? };
        self.launch_all(Activity::Copy, queue, exchange.unpack.iter().map(Call::whole), steps)?;

        let rest = exchange.then.iter().flat_map(|(call, interior)| {
            let (_, all) = call.whole();
            let done = if overlaps { interior.clone() } else { all.end..all.end };
            [(call, all.start..done.start), (call, done.end..all.end)]
        });
        self.launch_all(Activity::Calculation, queue, rest, steps)?;
        self.join(queue)?;
        if steps > 0 {
            let sent = extent(&exchange.sent);
            self.traffic.phases += 1;
            self.traffic.transferred_bytes += copied;
            self.traffic.sent_bytes += (sent.end - sent.start) * VALUE_BYTES as u64;
        }
        Ok(())
    }

    /// Puts the main queue behind another, and returns it.
    fn join(&mut self, queue: Queue) -> Result<Queue, DeviceError> {
        if queue != Queue::MAIN {
            self.device.signal(queue, JOINED)?;
            self.device.wait(Queue::MAIN, JOINED)?;
        }
        Ok(Queue::MAIN)
    }

    fn transfer_for(&self, exchange: &Exchange) -> Transfer {
        let on_gpu = self.kind == DeviceKind::Gpu;
        let interior: u64 = exchange.then.iter().map(|(_, interior)| interior.end - interior.start).sum();
        match self.cooperation.transfer {
            // MPI keeps the thread until it is done with the device's memory.
            Transfer::Best | Transfer::Overlapped if self.cooperation.direct && !on_gpu => Transfer::Phase,
            // Each part of a small launch takes a GPU as long as the whole.
            Transfer::Best if on_gpu && is_cut(exchange) && interior < GPU_WIDTH => Transfer::Phase,
            Transfer::Best => Transfer::Overlapped,
            asked => asked,
        }
    }

    fn launch_interiors(&mut self, exchange: &Exchange, steps: u64) -> Result<(), RunError> {
        let interiors = exchange.then.iter().map(|(call, interior)| (call, interior.clone()));
        self.launch_all(Activity::Calculation, Queue::MAIN, interiors, steps)
    }

    /// Where MPI finds the exchanged values.
    pub(crate) fn direct_address(&self, exchanges: &Exchanges) -> Result<usize, DeviceError> {
        let refusal = |reason: &str| DeviceError::Unavailable(format!("{reason}; leave out --direct"));
        let memory = if self.kind == DeviceKind::Gpu { Memory::Gpu } else { Memory::Host };
        match self.device.address(exchanges.buffer) {
            None => Err(refusal("MPI cannot reach the memory of a virtual device")),
            Some(address) if self.ranks().reaches(memory) => Ok(address),
            Some(_) if self.ranks().reaches(Memory::Host) => {
                Err(refusal("this MPI does not say that it is CUDA-aware"))
            }
            Some(_) => Err(refusal("the ranks are not MPI processes")),
        }
    }

    fn pass_directly(&mut self, queue: Queue, of: &Exchanges, exchange: &Exchange) -> Result<(), RunError> {
        self.device.read(queue, of.buffer.at(0), &mut [])?;
        let (start, length) = (self.direct_start, self.plan.buffer(of.buffer).spec.length);
        let parcel = |Message { peer, values }: &Message| {
            assert!(values.start <= values.end && values.end <= length, "a message lies in its buffer");
            let [first, end] = [values.start, values.end].map(|value| start + value as usize * VALUE_BYTES);
            Parcel { peer: *peer, address: first, bytes: end - first }
        };
        let (sent, received) = (exchange.sent.iter().map(parcel), exchange.received.iter().map(parcel));
        // SAFETY: the messages lie apart in a buffer that MPI reaches. Only packing and unpacking touch it, and the
        // read has waited for those.
        self.timed(Activity::Communication, |this| Ok(unsafe { this.ranks().exchange_directly(sent, received) }?))
    }

    /// Returns how many bytes crossed between the device and the host.
    fn pass_through_host(
        &mut self,
        queue: Queue,
        of: &Exchanges,
        exchange: &Exchange,
        transfer: Transfer,
        steps: u64,
    ) -> Result<u64, RunError> {
        self.mirrors.values.resize(self.plan.buffer(of.buffer).spec.length as usize, 0.0);
        let [outward, inward] = match transfer {
            Transfer::Everything | Transfer::Communicated => [0..of.step_values, 0..of.step_values],
            _ => [extent(&exchange.sent), extent(&exchange.received)],
        };
        let everything = transfer == Transfer::Everything;
        let copied = self.timed(Activity::Transfer, |this| this.download(queue, of, outward, everything))?;
        self.timed(Activity::Communication, |this| {
            for Message { peer, values } in &exchange.sent {
                this.cooperation.ranks.send_bytes(*peer, part(&mut this.mirrors.values, values.clone()));
            }
            Ok(())
        })?;
        if transfer == Transfer::Overlapped && queue == Queue::MAIN {
            self.launch_interiors(exchange, steps)?;
        }
        self.timed(Activity::Communication, |this| {
            for Message { peer, values } in &exchange.received {
                this.cooperation.ranks.receive_bytes(*peer, part(&mut this.mirrors.values, values.clone()))?;
            }
            Ok(())
        })?;
        Ok(copied + self.timed(Activity::Transfer, |this| this.upload(queue, of, inward, everything))?)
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
