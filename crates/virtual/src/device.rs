//! The [`Device`] that the engine sees.
//!
//! Calls are checked here, so a caller's mistake is refused at once and never taken for a worker's. All queues
//! collapse into one. Reads, allocations, loads and `finish` wait for agreement; everything else is streamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use blastema_device::{
    BufferId, BufferSpec, Device, DeviceError, DeviceInfo, DeviceKind, KernelId, Launch, Place, Queue, Result,
    Signature, check_copy, check_load,
};
use blastema_kernel::Kernel;
use blastema_remote::protocol::{Call, Request, TRANSFER_BYTES, check_ids, module_parts};

use crate::checkpoints::Checkpoints;
use crate::events::Monitor;
use crate::group::Group;
use crate::history::Objects;
use crate::question::{Question, Verdict};
use crate::{Injection, Options};

/// Checkpoints can be taken only at marks. Between two of them the log may reach this multiple of its limit and of
/// the buffers' size together.
const OVERRUN_LIMIT: u64 = 8;

pub struct VirtualDevice {
    info: DeviceInfo,
    group: Group,
    checkpoints: Checkpoints,
    objects: Objects,
    signatures: BTreeMap<KernelId, Signature>,
    /// Latest first.
    injections: Vec<Injection>,
    has_stepped: bool,
    log_limit: usize,
    /// What ended the run. Every later call gives it again.
    failure: Option<DeviceError>,
}

impl VirtualDevice {
    /// Starts or connects to all workers and spares.
    pub fn open(options: &Options) -> Result<Self> {
        let group = Group::start(options)?;
        Ok(Self {
            info: describe(&group, options),
            group,
            checkpoints: Checkpoints::new(options),
            objects: Objects::default(),
            signatures: BTreeMap::new(),
            injections: options.injections_latest_first(),
            has_stepped: false,
            log_limit: options.log_limit,
            failure: None,
        })
    }

    pub fn monitor(&self) -> Monitor {
        self.group.events.monitor.clone()
    }

    /// Runs something whose failure ends the run.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.failure.clone().map_or(Ok(()), Err)?;
        action(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn tell(&mut self, call: Call) -> Result<()> {
        self.attempt(|device| {
            device.group.tell(call);
            device.check_log_size()
        })
    }

    fn ask(&mut self, question: Question) -> Result<Vec<u8>> {
        self.attempt(|device| device.check_log_size().and_then(|()| device.group.ask_and_record(question)))?
    }

    /// Asks for something to be made. A refusal changes nothing, and another worker need not repeat it, so it is
    /// not logged.
    fn make(&mut self, request: &Request) -> Result<Call> {
        let question = Question::new(request);
        self.attempt(|device| device.group.ask(&question))?.answer?;
        self.group.history.record(question.brief.clone(), Some(Verdict::DONE));
        Ok(question.brief)
    }

    fn check_log_size(&self) -> Result<()> {
        let logged = self.group.history.end().bytes as u64;
        // The slack is for kernels, and for callers that set a tiny limit to get frequent checkpoints.
        let allowed = self.log_limit.max(TRANSFER_BYTES * 8) as u64;
        let allocated = || self.objects.buffers.values().map(BufferSpec::bytes).sum::<u64>();
        if logged / OVERRUN_LIMIT > allowed && logged / OVERRUN_LIMIT > allowed + allocated() {
            return Err(DeviceError::Invalid(format!("{logged} bytes of calls came without a mark between them")));
        }
        Ok(())
    }

    fn spec(&self, id: BufferId) -> Option<BufferSpec> {
        self.objects.buffers.get(&id).copied()
    }

    /// Checks a read or write, and gives the place of each piece that it is sent in.
    fn pieces(&self, start: Place, bytes: usize) -> Result<(BufferSpec, impl Iterator<Item = Place> + use<>)> {
        let spec = self.spec(start.buffer).ok_or_else(|| start.buffer.unknown())?;
        spec.check_transfer(start, bytes)?;
        let places = (start.element..).step_by(TRANSFER_BYTES / spec.element.bytes());
        Ok((spec, places.map(move |element| start.buffer.at(element))))
    }

    fn inject_up_to(&mut self, step: u64) -> Result<()> {
        while let Some(injection) = self.injections.pop_if(|next| next.step <= step) {
            self.ask(Question::new(&Request::Finish))?;
            self.group.inject(injection);
        }
        Ok(())
    }
}

fn describe(group: &Group, options: &Options) -> DeviceInfo {
    let first = group.members[0].link.info();
    let mut detail = first.detail.clone();
    let unlike = group.members.iter().filter(|member| !member.is_like(&group.members[0]));
    unlike.for_each(|member| detail += &format!(", checked by {}", member.link.info()));
    detail += &format!("; virtual, redundancy {}, spares {}", group.members.len(), group.pool.spares.len());
    DeviceInfo { kind: first.kind, detail, free_bytes: room(group, options) }
}

/// How much each worker can hold. Child processes share a card, or this machine's memory.
fn room(group: &Group, options: &Options) -> Option<u64> {
    let links = group.members.iter().chain(&group.pool.spares).map(|member| &member.link);
    let memories = links.zip(options.workers.iter().chain(&options.spares)).map(|(link, endpoint)| {
        let device = endpoint.device.as_ref().unwrap_or(&options.device);
        let number = device.split_once(':').map_or("0", |(_, number)| number);
        let card = (link.info().kind == DeviceKind::Gpu).then_some(number);
        (endpoint.server.is_none().then_some(card), link.info().free_bytes)
    });
    let memories: Vec<_> = memories.collect();
    let share = |&(memory, free_bytes): &(Option<Option<&str>>, Option<u64>)| {
        let Some(card) = memory else { return free_bytes };
        // A spare holds nothing until it replaces a worker, and this process keeps a checkpoint.
        let holders = memories.iter().filter(|other| other.0 == memory).count().min(group.members.len());
        Some(free_bytes? / (holders + usize::from(card.is_none())) as u64)
    };
    memories.iter().filter_map(share).min()
}

impl Device for VirtualDevice {
    /// Describes the workers that the device began with.
    fn info(&self) -> DeviceInfo {
        let allocated = self.objects.buffers.values().map(BufferSpec::bytes).sum();
        DeviceInfo { free_bytes: self.info.free_bytes.map(|free| free.saturating_sub(allocated)), ..self.info.clone() }
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        spec.check()?;
        check_ids(id.0, 1)?;
        if self.spec(id).is_some() {
            return Err(id.in_use());
        }
        self.make(&Request::Allocate { id, spec })?;
        self.objects.buffers.insert(id, spec);
        Ok(())
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.spec(id).ok_or_else(|| id.unknown())?;
        self.tell(Call::new(&Request::Free(id)))?;
        self.objects.buffers.remove(&id);
        Ok(())
    }

    fn write(&mut self, _queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        let (_, places) = self.pieces(to, bytes.len())?;
        (bytes.chunks(TRANSFER_BYTES).zip(places))
            .try_for_each(|(piece, to)| self.tell(Call::with_payload(&Request::Write(to), Arc::new(piece.to_vec()))))
    }

    fn read(&mut self, _queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        let (spec, places) = self.pieces(from, bytes.len())?;
        for (piece, from) in bytes.chunks_mut(TRANSFER_BYTES).zip(places) {
            let agreed = self.ask(Question::read(from, spec.element, piece.len()))?;
            if agreed.len() != piece.len() {
                return Err(DeviceError::Failed(format!("a worker sent {} bytes for {}", agreed.len(), piece.len())));
            }
            piece.copy_from_slice(&agreed);
        }
        Ok(())
    }

    fn copy(&mut self, _queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        check_copy(from, to, elements, |id| self.spec(id))?;
        self.tell(Call::new(&Request::Copy { from, to, elements }))
    }

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        check_ids(first.0, kernels.len())?;
        let (mut calls, load) = (module_parts(kernels)?, Request::Load { first });
        self.group.pool.warm(&[&calls[..], &[Call::new(&load)]].concat());
        calls.iter().try_for_each(|part| self.tell(part.clone()))?;
        calls.push(self.make(&load)?);
        let ids = u64::from(first.0)..u64::from(first.0) + kernels.len() as u64;
        self.signatures
            .extend(ids.clone().zip(kernels).map(|(id, kernel)| (KernelId(id as u32), Signature::of(kernel))));
        self.objects.add_module(ids, calls);
        Ok(())
    }

    fn launch(&mut self, _queue: Queue, launch: &Launch) -> Result<()> {
        launch
            .check(self.signatures.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?, |id| self.spec(id))?;
        if !launch.steps.is_empty() {
            self.has_stepped = true;
            self.inject_up_to(launch.steps.start)?;
        }
        self.tell(Call::new(&Request::Launch(launch.clone())))
    }

    fn mark(&mut self, step: u64) -> Result<()> {
        self.group.events.step = step;
        if step > 0 && !self.has_stepped {
            // The run is resumed, and its state has been through the earlier faults.
            self.injections.retain(|injection| injection.step > step);
        }
        self.inject_up_to(step)?;
        self.attempt(|device| device.checkpoints.at_mark(step, &mut device.group, &device.objects))?
    }

    /// Also compares the workers' whole state, so that no corruption is left unseen.
    fn finish(&mut self) -> Result<()> {
        let request = if self.group.members.len() > 1 { Request::Hash } else { Request::Finish };
        self.ask(Question::new(&request)).map(drop)
    }
}

impl Drop for VirtualDevice {
    fn drop(&mut self) {
        self.group.close(self.injections.last().filter(|_| self.failure.is_none()));
    }
}
