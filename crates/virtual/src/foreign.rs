//! The virtual device for other people's programs, whose commands it cannot read.
//!
//! It has the same group, log and checkpoints as [`crate::VirtualDevice`]. Its caller says what kind of command each
//! is, and steps are kernel launches. As in `group`, an outer error ends the run, while an inner one is the program's
//! own: every worker had it.

use std::sync::Arc;

use blastema_device::{BufferId, BufferSpec, DeviceError, DeviceInfo, Place, Result};
use blastema_remote::foreign::{Content, Manner};
use blastema_remote::protocol::{Call, ChunkId, Request, chunk_digests};
use blastema_remote::{Answer, Fault};

use crate::checkpoints::Checkpoints;
use crate::group::Group;
use crate::history::Objects;
use crate::question::{Question, Verdict};
use crate::{Injection, Options};

/// Without a log, nothing else bounds the calls that wait to be sent.
const UNANSWERED_LIMIT: usize = 32 << 20;
/// The pieces of a download that are asked for ahead, when there is nothing to compare them with.
const READ_AHEAD: usize = 8;

/// What is compared, and so which programs can be run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// All that is delivered, and all memory at each checkpoint.
    #[default]
    Strict,
    /// Only what is delivered. Each worker has checkpoints of its own.
    Outputs,
    /// Nothing. There is one worker, and a checkpoint before each delivery.
    Failover,
}

pub struct ForeignGroup {
    group: Group,
    checkpoints: Checkpoints,
    objects: Objects,
    mode: Mode,
    /// False for one worker that nothing could replace, which needs no log and no checkpoints.
    can_recover: bool,
    /// Latest first.
    injections: Vec<Injection>,
    log_limit: usize,
    allocated_bytes: u64,
    unanswered_bytes: usize,
    /// The step of the last checkpoint that was taken for a delivery.
    secured_step: u64,
}

fn call(manner: Manner, command: &Arc<Vec<u8>>) -> Call {
    Call::with_payload(&Request::Foreign(manner), command.clone())
}

impl ForeignGroup {
    pub fn open(options: &Options, mode: Mode) -> Result<Self> {
        let options = &Options { foreign: true, ..options.clone() };
        let group = Group::start(options)?;
        let first = &group.members[0];
        if let Some(other) = group.members.iter().chain(&group.pool.spares).find(|other| !other.is_like(first)) {
            let (ours, theirs) = (first.link.info(), other.link.info());
            let problem = format!("{first} has {ours} and {other} has {theirs}, but a CUDA program needs them alike");
            return Err(DeviceError::Unavailable(problem));
        }
        Ok(Self {
            can_recover: group.members.len() > 1 || !group.pool.spares.is_empty() || options.discover,
            group,
            checkpoints: Checkpoints::new(options),
            objects: Objects::default(),
            mode,
            injections: options.injections_latest_first(),
            log_limit: options.log_limit,
            allocated_bytes: 0,
            unanswered_bytes: 0,
            secured_step: 0,
        })
    }

    /// Logs who the workers and spares are.
    pub fn introduce(&self) {
        let Group { members, pool, events, .. } = &self.group;
        members
            .iter()
            .for_each(|member| events.note(format_args!("{member} computes on {}", member.link.info().detail)));
        pool.spares.iter().for_each(|spare| events.note(format_args!("{spare} is a spare")));
    }

    pub fn info(&self) -> &DeviceInfo {
        self.group.members[0].link.info()
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.allocated_bytes
    }

    fn send(&mut self, call: Call) {
        if self.can_recover {
            return self.group.tell(call);
        }
        self.unanswered_bytes += call.bytes();
        self.group.members[0].tell(&call);
    }

    fn record(&mut self, call: Call, verdict: Verdict) {
        self.unanswered_bytes = 0;
        if self.can_recover {
            self.group.history.record(call, Some(verdict));
        }
    }

    pub fn tell(&mut self, command: Vec<u8>) {
        self.send(call(Manner::Unanswered, &command.into()));
    }

    /// A fault that is due strikes after the launch, at the `targets`.
    pub fn launch(&mut self, command: Vec<u8>, targets: impl Fn(&[u8]) -> Vec<Place>) -> Result<Result<()>> {
        let command = Arc::new(command);
        self.send(call(Manner::Launch, &command));
        self.group.events.step += 1;
        while let Some(mut injection) = self.injections.pop_if(|next| next.step <= self.group.events.step) {
            if let Fault::Flip(places) | Fault::Stuck(places) = &mut injection.fault {
                *places = targets(&command);
            }
            if let Err(error) = self.finish()? {
                return Ok(Err(error));
            }
            self.group.inject(injection);
        }
        Ok(Ok(()))
    }

    fn finish(&mut self) -> Result<Answer> {
        self.unanswered_bytes = 0;
        Ok(self.group.ask(&Question::new(&Request::Finish))?.answer)
    }

    /// Sends a command that a restored worker will need again, until `owner` is forgotten.
    pub fn prepare(&mut self, owner: u32, command: Vec<u8>) {
        let call = call(Manner::Unanswered, &command.into());
        self.objects.foreign.push((owner, (call.clone(), None)));
        self.send(call);
    }

    /// Asks something. With an `owner`, it is a command that a restored worker will need again.
    pub fn ask(&mut self, owner: Option<u32>, command: Vec<u8>) -> Result<Answer> {
        let question = Question::foreign(call(Manner::Answered, &command.into()));
        let agreement = self.group.ask(&question)?;
        if let Some(owner) = owner {
            self.objects.foreign.push((owner, (question.brief.clone(), Some(agreement.verdict.clone()))));
            self.record(question.brief, agreement.verdict);
        }
        Ok(agreement.answer)
    }

    /// Has the spares carry out an answered command now, as they will again when they are called in.
    pub fn warm(&mut self, command: Vec<u8>) {
        self.group.pool.warm(&[call(Manner::Answered, &command.into())]);
    }

    pub fn forget(&mut self, owner: u32) {
        self.objects.foreign.retain(|(other, _)| *other != owner);
    }

    /// Asks one worker for something that is never compared, such as a time.
    pub fn consult(&mut self, command: Vec<u8>) -> Result<Answer> {
        let call = call(Manner::Answered, &command.into());
        loop {
            if let Err(error) = self.finish()? {
                return Ok(Err(error));
            }
            match self.group.members[0].consult(&call, self.checkpoints.patience) {
                Ok(answer) => return Ok(answer),
                Err(why) => self.group.dismiss(0, why)?,
            }
        }
    }

    /// Hands what each command gives to `deliver`, once all workers agree on it.
    pub fn fetch(
        &mut self,
        commands: impl Iterator<Item = Vec<u8>>,
        (content, subject): (Content, &str),
        mut deliver: impl FnMut(Vec<u8>),
    ) -> Result<Result<()>> {
        let commands = commands.map(Arc::new);
        if !self.can_recover {
            return self.stream(commands.map(|command| call(Manner::Answered, &command)), deliver);
        }
        for command in commands {
            let question = Question {
                brief: call(Manner::Digested(content), &command),
                full: Some((call(Manner::Answered, &command), content)),
                subject: subject.to_owned(),
                evenly_paced: true,
            };
            match self.group.ask_and_record(question)? {
                Ok(bytes) => deliver(bytes),
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(()))
    }

    fn stream(
        &mut self,
        mut calls: impl Iterator<Item = Call>,
        mut deliver: impl FnMut(Vec<u8>),
    ) -> Result<Result<()>> {
        self.unanswered_bytes = 0;
        let (link, mut owed) = (&mut self.group.members[0].link, 0);
        loop {
            owed += calls.by_ref().take(READ_AHEAD - owed).map(|call| link.send(&call)).count();
            if owed == 0 {
                return Ok(Ok(()));
            }
            match link.answer(self.checkpoints.patience) {
                Ok(None) => {}
                Ok(Some(Ok(bytes))) => {
                    owed -= 1;
                    deliver(bytes);
                }
                Ok(Some(Err(error))) => {
                    link.disregard_answers();
                    return Ok(Err(error));
                }
                Err(loss) => return self.group.dismiss(0, loss).map(Ok),
            }
        }
    }

    pub fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<Result<()>> {
        let question = Question::new(&Request::Allocate { id, spec });
        Ok(self.group.ask(&question)?.answer.map(|_| {
            self.record(question.brief, Verdict::DONE);
            self.objects.buffers.insert(id, spec);
            self.allocated_bytes += spec.bytes();
        }))
    }

    pub fn free(&mut self, id: BufferId) {
        self.allocated_bytes -= self.objects.buffers.remove(&id).map_or(0, |spec| spec.bytes());
        self.send(Call::new(&Request::Free(id)));
    }

    /// Whether the caller should now fetch any output that only the workers hold, and call [`Self::checkpoint`].
    pub fn wants_checkpoint(&mut self, before_delivery: bool) -> Result<bool> {
        if !self.can_recover {
            return Ok(self.unanswered_bytes > UNANSWERED_LIMIT);
        }
        // A program that fills its memory once should not have it all fetched back in small parts meanwhile.
        self.checkpoints.log_limit = self.log_limit + self.allocated_bytes as usize;
        let step = self.group.events.step;
        let must_secure = before_delivery && self.mode == Mode::Failover && self.secured_step < step;
        Ok(self.checkpoints.is_due(step, &mut self.group)? || must_secure)
    }

    pub fn checkpoint(&mut self) -> Result<Result<()>> {
        let step = self.group.events.step;
        self.secured_step = step;
        match self.mode {
            _ if !self.can_recover => Ok(self.finish()?.map(drop)),
            Mode::Strict => self.checkpoints.take(step, &mut self.group, &self.objects),
            Mode::Outputs | Mode::Failover => self.checkpoints.take_unverified(step, &mut self.group, &self.objects),
        }
    }

    /// If the run ended because the program is not deterministic: a chunk in which the workers differ.
    pub fn erratic_chunk(&mut self) -> Option<ChunkId> {
        self.group.is_erratic().then_some(())?;
        let [ours, theirs] = self.two_opinions(&Call::new(&Request::Hash))?;
        let [ours, theirs] = [ours, theirs].map(|digests| chunk_digests(&self.objects.buffers, &digests).ok());
        ours?.into_iter().zip(theirs?).find(|(ours, theirs)| ours != theirs).map(|((id, _), _)| id)
    }

    /// After the run has ended: whether the workers give different answers to a command.
    pub fn differs(&mut self, command: Vec<u8>) -> bool {
        self.two_opinions(&call(Manner::Digested(Content::Bytes), &command.into())).is_some()
    }

    /// Two answers that differ.
    fn two_opinions(&mut self, call: &Call) -> Option<[Vec<u8>; 2]> {
        let patience = self.checkpoints.patience;
        let mut answers = self.group.members.iter_mut().filter_map(|member| member.consult(call, patience).ok()?.ok());
        let first = answers.next()?;
        answers.find(|other| *other != first).map(|other| [first, other])
    }
}

impl Drop for ForeignGroup {
    fn drop(&mut self) {
        self.group.close(self.injections.last());
    }
}
