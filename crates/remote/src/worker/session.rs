//! Carrying out requests on the real device. Nothing in a request is trusted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use blastema_device::hash::{Digest, HashRange, Hasher};
use blastema_device::{
    BufferId, BufferRole, BufferSpec, DeviceError, DeviceInfo, DeviceKind, KernelId, Launch, Place, Queue, Result,
};
use blastema_kernel::{Kernel, Type};

use super::outbox::Outbox;
use super::sabotage::{Saboteur, Victim};
use super::snapshot::Snapshot;
use crate::foreign::{Hardware, Manner};
use crate::protocol::{
    CHUNK_ELEMENTS, ChunkId, Reply, Request, Setup, TRANSFER_BYTES, WORKER_LAYER, check_ids, check_module_size,
    digest_bytes, digest_of_read, lasting, lasting_chunks,
};
use crate::{Moment, wire};

/// Of buffers, and of kernels.
const OBJECT_LIMIT: usize = 1 << 16;
/// A snapshot is read during this share of the time that the device is expected to be busy anyway.
const DRAIN_SHARE: f64 = 0.6;

pub struct Session {
    device: Hardware,
    outbox: Outbox,
    buffers: BTreeMap<BufferId, BufferSpec>,
    memory_limit: u64,
    module: Vec<u8>,
    /// The ids and the digest of each module that is still wholly in effect.
    loaded: Vec<(Range<u32>, Digest)>,
    kernel_count: usize,
    hasher: Hasher,
    snapshot: Snapshot,
    /// The first error of a request that had no answer.
    error: Option<DeviceError>,
    /// Whether launches return before they are done.
    is_asynchronous: bool,
    has_launched: bool,
    /// How long the device was still busy the last time that an answer had to wait for launches.
    last_wait: Duration,
    was_reset: bool,
    allows_injection: bool,
    saboteur: Saboteur,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(DeviceError::Invalid(message.into()))
}

impl Session {
    pub fn new(mut device: Hardware, setup: &Setup, outbox: Outbox) -> Result<Self> {
        // The hashing kernels are compiled now, so that neither a checkpoint nor a takeover has to wait for them.
        let mut hasher = Hasher::reserved(WORKER_LAYER);
        let hashes_itself = matches!(device, Hardware::Foreign(_));
        for element in Type::ALL.into_iter().filter(|&element| element != Type::Bool && !hashes_itself) {
            let (id, spec) = (BufferId(0), BufferSpec { element, length: 1, role: BufferRole::Scratch });
            device.allocate(id, spec)?;
            hasher.hash(&mut *device, Queue::MAIN, &[HashRange::whole(id, spec, 0)])?;
            device.free(id)?;
        }
        Ok(Self {
            is_asynchronous: device.info().kind == DeviceKind::Gpu,
            device,
            outbox,
            buffers: BTreeMap::new(),
            memory_limit: setup.memory_limit.unwrap_or(u64::MAX),
            module: vec![],
            loaded: vec![],
            kernel_count: 0,
            hasher,
            snapshot: Snapshot::default(),
            error: None,
            has_launched: false,
            last_wait: Duration::ZERO,
            was_reset: false,
            allows_injection: setup.request.injection,
            saboteur: Saboteur::default(),
        })
    }

    pub fn info(&self) -> DeviceInfo {
        let info = self.device.info();
        let limit = Some(self.memory_limit).filter(|&limit| limit < u64::MAX);
        DeviceInfo { free_bytes: info.free_bytes.into_iter().chain(limit).min(), ..info }
    }

    pub fn handle(&mut self, request: Request, payload: Vec<u8>) {
        let is_answered = request.is_answered();
        match (self.execute(request, payload), is_answered) {
            (Ok(answer), true) => self.outbox.send(&Reply::Answer(Ok(())), answer),
            (Err(error), true) => self.outbox.send(&Reply::Answer(Err(error)), vec![]),
            (Ok(_), false) => {}
            (Err(error), false) => drop(self.error.get_or_insert(error)),
        }
    }

    fn execute(&mut self, request: Request, payload: Vec<u8>) -> Result<Vec<u8>> {
        match request {
            Request::Read { from, bytes, digest_only } => {
                return self.await_device(|session| session.read(from, bytes as usize, digest_only));
            }
            Request::Hash => return self.await_device(Self::hash),
            Request::Finish => self.await_device(|session| session.device.finish())?,
            Request::Foreign(Manner::Answered) => return self.await_device(|session| session.command(&payload)),
            Request::Foreign(Manner::Digested(content)) => {
                return self.await_device(|session| session.command(&payload)).map(|bytes| content.digest(&bytes));
            }
            Request::Foreign(Manner::Unanswered) => drop(self.command(&payload)?),
            Request::Foreign(Manner::Launch) => self.step(true, |session| session.command(&payload).map(drop))?,
            Request::Heartbeat => {}
            Request::Allocate { id, spec } => self.allocate(id, spec)?,
            Request::Free(id) => {
                self.buffers.remove(&id).ok_or_else(|| id.unknown())?;
                self.device.free(id)?;
            }
            Request::Write(to) => {
                self.spec(to.buffer)?;
                self.device.write(Queue::MAIN, to, &payload)?;
            }
            Request::Copy { from, to, elements } => {
                self.spec(from.buffer).and(self.spec(to.buffer))?;
                self.device.copy(Queue::MAIN, from, to, elements)?;
            }
            Request::ModulePart { is_first } => {
                self.module.truncate(if is_first { 0 } else { usize::MAX });
                check_module_size(self.module.len() + payload.len())?;
                self.module.extend(payload);
            }
            Request::Load { first } => self.load(first)?,
            Request::Launch(launch) => self.launch(&launch)?,
            Request::Snapshot { snapshot, chunks } => self.take_snapshot(snapshot, &chunks)?,
            Request::Reset => {
                self.snapshot.cancel();
                (self.error, self.was_reset) = (None, true);
                std::mem::take(&mut self.buffers).into_keys().try_for_each(|id| self.device.free(id))?;
                if let Hardware::Foreign(device) = &mut self.device {
                    device.reset()?;
                }
            }
            Request::Inject { .. } if !self.allows_injection => invalid("this worker does not inject faults")?,
            Request::Inject { fault, moment } => {
                self.saboteur.arm(fault, moment);
                self.strike(Moment::Now);
            }
        }
        Ok(vec![])
    }

    /// The device also has buffers of ours, which the client may not touch.
    fn spec(&self, id: BufferId) -> Result<BufferSpec> {
        self.buffers.get(&id).copied().ok_or_else(|| id.unknown())
    }

    fn room(&self) -> u64 {
        self.memory_limit.saturating_sub(self.buffers.values().map(BufferSpec::bytes).sum())
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        check_ids(id.0, 1)?;
        if self.buffers.len() == OBJECT_LIMIT {
            return invalid(format!("a worker holds at most {OBJECT_LIMIT} buffers"));
        }
        let attempt = |session: &mut Self| {
            if spec.bytes() > session.room().saturating_sub(session.snapshot.staging_bytes()) {
                return Err(DeviceError::OutOfMemory { bytes: spec.bytes() });
            }
            session.device.allocate(id, spec)
        };
        match attempt(self) {
            Err(DeviceError::OutOfMemory { .. }) if self.snapshot.staging_bytes() > 0 => {
                self.drain_fully();
                self.snapshot.release(&mut *self.device)?;
                attempt(self)?;
            }
            outcome => outcome?,
        }
        self.buffers.insert(id, spec);
        Ok(())
    }

    fn load(&mut self, first: KernelId) -> Result<()> {
        let module = std::mem::take(&mut self.module);
        let digest = Digest::of_bytes(Type::Bool, 0, &module);
        if self.loaded.iter().any(|(ids, known)| ids.start == first.0 && *known == digest) {
            return Ok(());
        }
        let kernels: Vec<Kernel> = wire::decode(&module).or_else(|error| invalid(error.to_string()))?;
        check_ids(first.0, kernels.len())?;
        let ids = first.0..first.0 + kernels.len() as u32;
        // Kernels that replace a whole module take no more room.
        let replaced = self.loaded.iter().filter(|(old, _)| ids.start <= old.start && old.end <= ids.end);
        let kernel_count = self.kernel_count + kernels.len() - replaced.map(|(old, _)| old.len()).sum::<usize>();
        if kernel_count > OBJECT_LIMIT {
            return invalid(format!("a worker holds at most {OBJECT_LIMIT} kernels"));
        }
        self.loaded.retain(|(old, _)| old.end <= ids.start || ids.end <= old.start);
        self.device.load(first, &kernels)?;
        self.loaded.extend((!ids.is_empty()).then_some((ids, digest)));
        self.kernel_count = kernel_count;
        Ok(())
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        launch.buffers.iter().try_for_each(|&id| self.spec(id).map(drop))?;
        self.step(!launch.steps.is_empty(), |session| session.device.launch(Queue::MAIN, launch))
    }

    fn command(&mut self, command: &[u8]) -> Result<Vec<u8>> {
        match &mut self.device {
            Hardware::Foreign(device) => device.execute(command),
            Hardware::Own(_) => invalid("this worker was not started for a foreign program"),
        }
    }

    fn step(&mut self, advances: bool, launch: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if std::mem::take(&mut self.was_reset) {
            self.strike(Moment::Replay);
        }
        launch(self)?;
        self.has_launched = true;
        if advances {
            self.saboteur.after_step(Victim { device: &mut self.device, buffers: &self.buffers, outbox: &self.outbox });
        }
        if !self.is_asynchronous {
            self.drain();
        }
        Ok(())
    }

    /// Runs something that waits for the device, and reports any earlier error in its place.
    ///
    /// A device cannot be asked whether it is still busy, but clients keep a steady pace. So the snapshot is read for
    /// a part of the time that the last wait took.
    fn await_device<T>(&mut self, wait: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (start, had_launched) = (Instant::now(), std::mem::take(&mut self.has_launched));
        while had_launched && self.is_asynchronous && self.is_draining() {
            if self.outbox.has_room_for_chunk() {
                self.send_chunk();
            } else {
                thread::sleep(Duration::from_micros(50));
            }
            if start.elapsed() >= self.last_wait.mul_f64(DRAIN_SHARE) {
                break;
            }
        }
        let outcome = wait(self);
        if had_launched {
            self.last_wait = start.elapsed();
        }
        self.error.take().map_or(outcome, Err)
    }

    fn read(&mut self, from: Place, length: usize, digest_only: bool) -> Result<Vec<u8>> {
        let element = self.spec(from.buffer)?.element;
        if length > TRANSFER_BYTES {
            return invalid(format!("a read of more than {TRANSFER_BYTES} bytes"));
        }
        let mut bytes = vec![0; length];
        self.device.read(Queue::MAIN, from, &mut bytes)?;
        Ok(if digest_only { digest_of_read(element, &bytes) } else { bytes })
    }

    fn hash(&mut self) -> Result<Vec<u8>> {
        if let Hardware::Foreign(device) = &mut self.device {
            return device.hash(&lasting_chunks(&self.buffers)).map(digest_bytes);
        }
        let range = |(id, spec)| HashRange { chunk_length: CHUNK_ELEMENTS, ..HashRange::whole(id, spec, 0) };
        let ranges: Vec<_> = lasting(&self.buffers).map(range).collect();
        let digests = self.hasher.hash(&mut *self.device, Queue::MAIN, &ranges)?;
        // With nothing to hash, nothing has waited yet.
        self.device.finish()?;
        Ok(digest_bytes(digests.into_iter().flatten()))
    }

    fn take_snapshot(&mut self, serial: u64, chunks: &[ChunkId]) -> Result<()> {
        self.strike(Moment::Snapshot);
        let room = self.room();
        if !self.snapshot.take(&mut *self.device, &self.buffers, (serial, chunks), room)? {
            self.drain_fully();
        }
        Ok(())
    }

    pub fn is_draining(&self) -> bool {
        self.snapshot.is_draining()
    }

    /// Sends as much of the snapshot as can be queued without waiting.
    pub fn drain(&mut self) {
        while self.is_draining() && self.outbox.has_room_for_chunk() {
            self.send_chunk();
        }
    }

    fn drain_fully(&mut self) {
        while self.is_draining() {
            self.send_chunk();
        }
    }

    fn send_chunk(&mut self) {
        match self.snapshot.next(&mut *self.device) {
            Ok(chunk) => chunk.into_iter().for_each(|(reply, bytes)| self.outbox.send(&reply, bytes)),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self.strike(Moment::Drain);
    }

    fn strike(&mut self, moment: Moment) {
        self.saboteur.strike(moment, Victim { device: &mut self.device, buffers: &self.buffers, outbox: &self.outbox });
    }
}
