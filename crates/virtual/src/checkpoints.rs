//! When checkpoints are taken, and how one becomes trusted.
//!
//! The workers first agree on the digest of every chunk. One of them then copies the chunks that changed aside, on
//! its device, and sends them while the run goes on. Each is hashed again on arrival. Only when all have matched does
//! the new checkpoint replace the old one and the log before it; any mishap on the way leaves those as they were.
//!
//! A foreign program's workers may rightly differ in memory that is never read back. Each then has an unverified
//! checkpoint of its own, from which only it and its successors are restored.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::thread;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, Result};
use blastema_remote::protocol::{Call, Request};

use crate::Options;
use crate::group::Group;
use crate::history::{Checkpoint, Missing, Objects, Position};
use crate::member::{Incarnation, Member};
use crate::question::Question;

/// The default interval is the longest of this and of the two multiples below.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// Of the time for which the last checkpoint held the run up.
const PAUSES_PER_INTERVAL: u32 = 100;
/// Of the time that it took to arrive.
const DRAINS_PER_INTERVAL: u32 = 4;
const FAILURE_LIMIT: usize = 8;
/// Below this many chunks, freeing them is quicker than starting a thread to do so.
const MANY_CHUNKS: usize = 32;

pub(crate) struct Checkpoints {
    every: Option<NonZeroU64>,
    pub log_limit: usize,
    pub patience: Duration,
    /// The step at which the last one was begun, or else the first mark, and when the next is due by default.
    last: Option<(u64, Instant)>,
    pending: Option<Pending>,
    serial: u64,
    /// Since the last one that was committed.
    failures: usize,
}

struct Pending {
    checkpoint: Checkpoint,
    position: Position,
    source: Incarnation,
    missing: Missing,
    fetched_bytes: u64,
    began: Instant,
    pause: Duration,
}

impl Checkpoints {
    pub fn new(options: &Options) -> Self {
        let (every, log_limit, patience) = (options.checkpoint_every, options.log_limit, 3 * options.silence);
        Self { every, log_limit, patience, last: None, pending: None, serial: 0, failures: 0 }
    }

    /// Makes what progress it can at a mark. The inner error is one of the caller's earlier calls.
    pub fn at_mark(&mut self, step: u64, group: &mut Group, objects: &Objects) -> Result<Result<()>> {
        if self.is_due(step, group)? { self.take(step, group, objects) } else { Ok(Ok(())) }
    }

    pub fn is_due(&mut self, step: u64, group: &mut Group) -> Result<bool> {
        self.collect(group, Duration::ZERO)?;
        let now = Instant::now();
        let (last_step, due) = *self.last.get_or_insert((step, now + SHORTEST_INTERVAL));
        let covered = self.pending.as_ref().map_or(0, |pending| pending.position.bytes);
        let required = group.history.end().bytes - covered > self.log_limit
            || self.every.is_some_and(|every| step / every != last_step / every);
        let wanted = self.pending.is_none() && (self.failures > 0 || (self.every.is_none() && now >= due));
        Ok(required || wanted)
    }

    pub fn take(&mut self, step: u64, group: &mut Group, objects: &Objects) -> Result<Result<()>> {
        // With the workers idle, a chunk that does not come is a fault, and the pause below is the checkpoint's own.
        if let Err(error) = group.ask_and_record(Question::new(&Request::Finish))? {
            return Ok(Err(error));
        }
        self.collect(group, self.patience)?;
        self.begin(step, group, objects)
    }

    fn begin(&mut self, step: u64, group: &mut Group, objects: &Objects) -> Result<Result<()>> {
        let (began, rollbacks) = (Instant::now(), group.events.monitor.counts().rollbacks);
        let digests = match group.ask_and_record(Question::new(&Request::Hash))? {
            Ok(digests) => digests,
            Err(error) => return Ok(Err(error)),
        };
        // Recovery says nothing about what the next checkpoint will cost.
        let recovered = group.events.monitor.counts().rollbacks > rollbacks;
        let (began, pause) = if recovered { (Instant::now(), Duration::ZERO) } else { (began, began.elapsed()) };

        let (checkpoint, missing) = group.history.checkpoint.successor(step, objects, digests)?;
        self.serial += 1;
        let source = self.failures % group.members.len();
        let source = &mut group.members[source];
        source
            .tell(&Call::new(&Request::Snapshot { snapshot: self.serial, chunks: missing.keys().copied().collect() }));
        let (source, position) = (source.incarnation(), group.history.end());
        self.pending = Some(Pending { checkpoint, position, source, missing, fetched_bytes: 0, began, pause });
        self.last = Some((step, began + SHORTEST_INTERVAL));
        Ok(Ok(()))
    }

    /// Takes a checkpoint of each worker without comparing them, and returns when all are committed.
    pub fn take_unverified(&mut self, step: u64, group: &mut Group, objects: &Objects) -> Result<Result<()>> {
        'again: loop {
            if let Err(error) = group.ask(&Question::new(&Request::Finish))?.answer {
                return Ok(Err(error));
            }
            let (began, mut taken) = (Instant::now(), BTreeMap::new());
            for (index, member) in group.members.iter_mut().enumerate() {
                match self.fetch(member, group.history.checkpoint_of(member.lineage), step, objects) {
                    Ok(checkpoint) => drop(taken.insert(member.lineage, checkpoint)),
                    Err(why) => {
                        group.dismiss(index, why)?;
                        continue 'again;
                    }
                }
            }
            group.history.unverified = taken;
            group.history.commit(Checkpoint { step, ..Checkpoint::default() }, group.history.end());
            group.events.monitor.edit().checkpoints += 1;
            self.last = Some((step, began + SHORTEST_INTERVAL.max(PAUSES_PER_INTERVAL * began.elapsed())));
            return Ok(Ok(()));
        }
    }

    /// The error says why the worker is unfit.
    fn fetch(
        &mut self,
        member: &mut Member,
        previous: &Checkpoint,
        step: u64,
        objects: &Objects,
    ) -> std::result::Result<Checkpoint, String> {
        let digests = member.consult(&Call::new(&Request::Hash), self.patience)?;
        let begun = digests.and_then(|digests| previous.successor(step, objects, digests));
        let (mut checkpoint, mut missing) = begun.map_err(|error| format!("could not hash its memory ({error})"))?;
        self.serial += 1;
        member
            .tell(&Call::new(&Request::Snapshot { snapshot: self.serial, chunks: missing.keys().copied().collect() }));
        while !missing.is_empty() {
            let chunk = member.link.chunk(self.patience).map_err(|loss| loss.to_string())?;
            let chunk = chunk.ok_or("stopped sending a checkpoint")?;
            if chunk.snapshot == self.serial && !checkpoint.accept(chunk, &mut missing) {
                return Err("sent a checkpoint that differs from its own digests".into());
            }
        }
        Ok(checkpoint)
    }

    /// Takes the chunks that have arrived or, with patience, all of them.
    fn collect(&mut self, group: &mut Group, patience: Duration) -> Result<()> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        while !pending.missing.is_empty() {
            let Some(source) = group.find(pending.source) else { return self.abandon() };
            let chunk = match group.members[source].link.chunk(patience) {
                Ok(Some(chunk)) if chunk.snapshot != self.serial => continue,
                Ok(Some(chunk)) => chunk,
                Ok(None) if patience.is_zero() => return Ok(()),
                Ok(None) => return group.dismiss(source, "stopped sending a checkpoint").and_then(|()| self.abandon()),
                Err(loss) => return group.dismiss(source, loss).and_then(|()| self.abandon()),
            };
            pending.fetched_bytes += chunk.bytes.len() as u64;
            if !pending.checkpoint.accept(chunk, &mut pending.missing) {
                group.distrust(source, "sent a checkpoint that differs from the agreed state");
                return self.abandon();
            }
        }
        self.pending.take().into_iter().for_each(|pending| self.commit(pending, group));
        Ok(())
    }

    fn abandon(&mut self) -> Result<()> {
        self.pending = None;
        self.failures += 1;
        if self.failures == FAILURE_LIMIT {
            return Err(DeviceError::Failed(format!("{FAILURE_LIMIT} checkpoints in a row were lost or damaged")));
        }
        Ok(())
    }

    fn commit(&mut self, pending: Pending, group: &mut Group) {
        let Pending { checkpoint, position, fetched_bytes, began, pause, .. } = pending;
        let interval = SHORTEST_INTERVAL.max(PAUSES_PER_INTERVAL * pause).max(DRAINS_PER_INTERVAL * began.elapsed());
        (self.last, self.failures) = (Some((checkpoint.step, began + interval)), 0);
        let old = group.history.commit(checkpoint, position);
        if old.chunks.len() >= MANY_CHUNKS {
            thread::spawn(move || drop(old));
        }
        let mut counts = group.events.monitor.edit();
        counts.checkpoints += 1;
        counts.checkpoint_bytes += fetched_bytes;
    }
}
