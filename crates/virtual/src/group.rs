//! Getting the workers to agree, and deciding who is to blame when they do not.
//!
//! [`Group::ask`] returns only when every active worker has given the same answer. Until then each round ends in one
//! of a few ways, and each of those uses up something finite, so the rounds end:
//!
//! | What happened | What is done | Bounded by |
//! |---|---|---|
//! | A worker is lost, or fails where another does not | It is retired and a spare replays | the spares |
//! | A worker is outvoted, or its replay diverges | It is rolled back; on a repeat it is retired | `MISS_LIMIT` |
//! | No majority | All are rolled back; on a repeat a spare gives its opinion | `TIE_LIMIT` |
//!
//! Workers are only ever restored from the history, never from each other.

mod seats;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, Result};
use blastema_remote::Answer;
use blastema_remote::protocol::{Call, Request};

use crate::events::{Events, Monitor};
use crate::history::History;
use crate::member::{Incarnation, Member, Progress, Trouble};
use crate::pool::Pool;
use crate::question::{Question, Verdict};
use crate::{Injection, MAX_REDUNDANCY, Options};

/// Wrong answers to one question, after which a worker is retired even if nothing can replace it.
const MISS_LIMIT: usize = 3;
/// Questions got wrong over the whole run, after which a worker makes way for a spare.
const OFFENCE_LIMIT: usize = 3;
const TIE_LIMIT: usize = 4;
/// A worker that takes this many times longer than a like one with the same work, and a grace time more, has hung.
const SLOWNESS_LIMIT: u32 = 20;
/// How many times longer one may wait for a worker that may be compiling what its peer had in its cache.
const COMPILING_GRACE: u32 = 30;
const SAVED_DIFFERENCE: &str =
    "so the workers' unverified checkpoints differ: the program is not deterministic, or corruption was saved";
const POLL: Duration = Duration::from_millis(20);

pub(crate) struct Group {
    pub members: Vec<Member>,
    pub pool: Pool,
    pub history: History,
    pub events: Events,
    allow_degraded: bool,
    grace: Duration,
    /// For a foreign program: the workers that have contradicted themselves over the question at hand.
    erratic: Option<BTreeSet<usize>>,
}

/// An answer that all workers gave.
pub(crate) struct Agreement {
    pub verdict: Verdict,
    /// For a read, its bytes; otherwise as the verdict.
    pub answer: Answer,
}

impl Group {
    pub fn start(options: &Options) -> Result<Self> {
        let redundancy = options.workers.len();
        if !(1..=MAX_REDUNDANCY).contains(&redundancy) {
            let problem = format!("a virtual device has 1 to {MAX_REDUNDANCY} workers, not {redundancy}");
            return Err(DeviceError::Unavailable(problem));
        }
        let (pool, members) = Pool::start(options)?;
        let (allow_degraded, grace) = (options.allow_degraded, 2 * options.silence);
        let events = Events { log: options.log.clone(), monitor: Monitor::default(), step: 0 };
        let erratic = options.foreign.then(BTreeSet::new);
        Ok(Self { members, pool, history: History::default(), events, allow_degraded, grace, erratic })
    }

    /// The workers must be idle: we run ahead of them, and would otherwise aim at one that is already dead.
    pub fn inject(&mut self, Injection { fault, moment, worker, .. }: Injection) {
        let mut workers: Vec<_> = self.members.iter_mut().chain(&mut self.pool.spares).collect();
        let target = worker % workers.len();
        workers[target].link.send(&Call::new(&Request::Inject { fault, moment }));
    }

    /// Ending all workers first lets them shut down side by side.
    pub fn close(&self, unused: Option<&Injection>) {
        if let Some(Injection { step, .. }) = unused {
            self.events.note(format_args!("the run ended before the fault at step {step} was injected"));
        }
        self.members.iter().chain(&self.pool.spares).for_each(|member| member.link.close());
    }

    /// Logs and sends a call that asks nothing.
    pub fn tell(&mut self, call: Call) {
        self.members.iter_mut().for_each(|member| member.tell(&call));
        self.history.record(call, None);
    }

    /// Asks, and logs the question with its answer.
    pub fn ask_and_record(&mut self, question: Question) -> Result<Answer> {
        let Agreement { verdict, answer } = self.ask(&question)?;
        self.history.record(question.brief, Some(verdict));
        Ok(answer)
    }

    /// An error means that no agreement can be had, and that the run is over.
    pub fn ask(&mut self, question: &Question) -> Result<Agreement> {
        self.pool.inspect(&self.events);
        self.erratic.iter_mut().for_each(BTreeSet::clear);
        let mut ties = 0;
        loop {
            self.put(question);
            match self.gather(question) {
                Err((index, Trouble::Unfit(why))) => self.dismiss(index, why)?,
                Err((index, Trouble::Diverged)) => {
                    self.suspect_the_program(question)?;
                    self.blame_divergence(index)?;
                }
                Ok(()) => {
                    if let Some(agreement) = self.judge(question, &mut ties)? {
                        return Ok(agreement);
                    }
                }
            }
        }
    }

    /// Whether two workers have each contradicted themselves, which no fault of one device explains.
    pub fn is_erratic(&self) -> bool {
        self.erratic.as_ref().is_some_and(|erratic| erratic.len() > 1)
    }

    fn suspect_the_program(&mut self, question: &Question) -> Result<()> {
        let numbers = self.members.iter().filter(|member| member.is_erratic()).map(|member| member.number);
        if let Some(erratic) = &mut self.erratic {
            erratic.extend(numbers);
        }
        if self.is_erratic() {
            let subject = &question.subject;
            let problem =
                format!("the program is not deterministic: two workers each contradict themselves on {subject}");
            return Err(DeviceError::Unavailable(problem));
        }
        Ok(())
    }

    pub fn find(&self, incarnation: Incarnation) -> Option<usize> {
        self.members.iter().position(|member| member.incarnation() == incarnation)
    }

    /// Restores whoever needs it, and asks whoever has not been asked.
    fn put(&mut self, question: &Question) {
        let (now, mut restored) = (Instant::now(), vec![]);
        for (index, member) in self.members.iter_mut().enumerate() {
            if let Progress::Stale = member.progress {
                member.restore(&self.history, now);
                restored.push(member.to_string());
            }
            if let Progress::Current = member.progress {
                member.ask(question, index == 0);
            }
        }
        if !restored.is_empty() {
            let step = self.history.checkpoint.step;
            self.events.rollback(format_args!("replaying from step {step} on {}", restored.join(" and ")));
        }
    }

    /// Waits for all answers, or for the first worker that will give none.
    fn gather(&mut self, question: &Question) -> std::result::Result<(), (usize, Trouble)> {
        // Counted in polls rather than by the clock, which also runs while this process is suspended.
        let mut waited = vec![Duration::ZERO; self.members.len()];
        while let Some(first) = self.members.iter().position(|member| member.verdict().is_none()) {
            for (index, waited) in waited.iter_mut().enumerate().skip(first) {
                let patience = if index == first { POLL } else { Duration::ZERO };
                self.members[index].poll(question, patience).map_err(|trouble| (index, trouble))?;
                if let Some(took) = self.time_taken_by_a_peer(&self.members[index]) {
                    *waited += POLL;
                    let grace = if question.evenly_paced { self.grace } else { COMPILING_GRACE * self.grace };
                    if *waited > grace + SLOWNESS_LIMIT * took {
                        let why = format!("has hung: a like worker did the same work in {:.2} s", took.as_secs_f64());
                        return Err((index, Trouble::Unfit(why)));
                    }
                }
            }
        }
        Ok(())
    }

    fn time_taken_by_a_peer(&self, member: &Member) -> Option<Duration> {
        let is_peer =
            |other: &&Member| member.verdict().is_none() && other.began == member.began && other.is_like(member);
        self.members.iter().filter(is_peer).find_map(|peer| match peer.progress {
            Progress::Answered { took, .. } => Some(took),
            _ => None,
        })
    }

    /// With every answer in: agrees, or sets up another round.
    fn judge(&mut self, question: &Question, ties: &mut usize) -> Result<Option<Agreement>> {
        let verdicts: Vec<Verdict> = self.members.iter().filter_map(Member::verdict).cloned().collect();
        let votes = |verdict: &Verdict| verdicts.iter().filter(|other| *other == verdict).count();
        if votes(&verdicts[0]) == verdicts.len() {
            return self.conclude(question, &verdicts[0]);
        }
        self.suspect_the_program(question)?;
        let failure = verdicts.iter().enumerate().find_map(|(index, verdict)| Some((index, verdict.trouble()?)));
        if let Some((index, error)) = failure {
            self.dismiss(index, format_args!("failed where another did not ({error})"))?;
        } else if let Some(truth) = verdicts.iter().find(|verdict| 2 * votes(verdict) > verdicts.len()) {
            let index = verdicts.iter().position(|verdict| verdict != truth).expect("they are not unanimous");
            if self.cross_examine(index, question)? {
                return Ok(None);
            }
            self.events.detected(format_args!("{} was outvoted on {}", self.members[index], question.subject));
            self.punish(index, Some(truth))?;
        } else {
            *ties += 1;
            self.break_tie(question, *ties)?;
        }
        Ok(None)
    }

    /// A spare that began from another worker's unverified checkpoint is no witness against this one. So it is made
    /// to begin again from this one's, and this says whether it was.
    fn cross_examine(&mut self, accused: usize, question: &Question) -> Result<bool> {
        let (first, lineage) = (self.members[0].lineage, self.members[accused].lineage);
        let guest = self.members.iter_mut().find(|member| member.guest && member.lineage != lineage);
        let Some(guest) = guest.filter(|_| !self.history.unverified.is_empty()) else { return Ok(false) };
        if guest.lineage != first {
            let problem = format!("a spare reproduces both answers on {}, {SAVED_DIFFERENCE}", question.subject);
            return Err(DeviceError::Unavailable(problem));
        }
        (guest.lineage, guest.progress) = (lineage, Progress::Stale);
        guest.attempts.clear();
        Ok(true)
    }

    fn break_tie(&mut self, question: &Question, ties: usize) -> Result<()> {
        let subject = &question.subject;
        self.events.detected(format_args!("the workers disagree on {subject}"));
        let has_guest = self.members.iter().any(|member| member.guest);
        if ties == TIE_LIMIT {
            let varies = |member: &Member| member.attempts.windows(2).all(|pair| pair[0] != pair[1]);
            let cause = match self.members.iter().all(varies) {
                true => "and each disagrees with itself, so the computation is not deterministic",
                false if !self.history.unverified.is_empty() => "perhaps because their unverified checkpoints differ",
                false if has_guest => "and a spare did not settle it",
                false => "and there is no spare to break the tie",
            };
            return Err(DeviceError::Failed(format!("after replays the workers still disagree on {subject}, {cause}")));
        }
        if ties == 1 || has_guest || !self.invite() {
            self.members.iter_mut().for_each(|member| member.progress = Progress::Stale);
        }
        Ok(())
    }

    /// With all answers equal: hands the answer over, unless something is left to do first.
    fn conclude(&mut self, question: &Question, verdict: &Verdict) -> Result<Option<Agreement>> {
        // An error belongs to the program only if another device has it too.
        if verdict.trouble().is_some() && self.members.len() == 1 && self.invite() {
            return Ok(None);
        }
        let is_habitual = |member: &Member| member.misses(Some(verdict)) > 0 && member.offences + 1 >= OFFENCE_LIMIT;
        if let Some(index) = self.members.iter().position(is_habitual)
            && self.has_replacement()
        {
            return self.retire(index, format_args!("has been wrong {OFFENCE_LIMIT} times")).map(|()| None);
        }
        let answer = if question.full.is_some() && verdict.0.is_ok() {
            let bytes = self.members.iter_mut().find_map(|member| match &mut member.progress {
                Progress::Answered { bytes, .. } => bytes.take(),
                _ => None,
            });
            let Some(bytes) = bytes else {
                // The worker that had sent them is gone.
                self.members[0].progress = Progress::Current;
                return Ok(None);
            };
            Ok(bytes)
        } else {
            verdict.0.clone()
        };
        let now = Instant::now();
        for member in &mut self.members {
            member.offences += usize::from(member.misses(Some(verdict)) > 0);
            member.attempts.clear();
            (member.progress, member.began) = (Progress::Current, now);
        }
        self.members.extract_if(.., |member| member.guest).for_each(|guest| self.pool.give_back(guest));
        Ok(Some(Agreement { verdict: verdict.clone(), answer }))
    }

    fn blame_divergence(&mut self, index: usize) -> Result<()> {
        let member = &self.members[index];
        self.events.detected(format_args!("{member} did not reproduce earlier results"));
        // With nobody to compare with, the earlier results are as much in doubt as this worker is.
        if self.members.len() == 1 && member.misses(None) > 1 {
            return Err(DeviceError::Failed(
                "a replay does not reproduce results that were already delivered, so those may be wrong; \
                 run again with a redundancy of 2 or more"
                    .into(),
            ));
        }
        self.punish(index, None)
    }

    /// Rolls back a worker that is known to be wrong, or retires it if that has not helped before.
    fn punish(&mut self, index: usize, truth: Option<&Verdict>) -> Result<()> {
        let misses = self.members[index].misses(truth);
        if misses >= MISS_LIMIT || (misses > 1 && self.has_replacement()) {
            return self.retire(index, "is still wrong after a replay");
        }
        self.members[index].progress = Progress::Stale;
        Ok(())
    }

    /// Has a worker rolled back before the next answer, for something other than a wrong answer.
    pub fn distrust(&mut self, index: usize, why: impl Display) {
        let member = &mut self.members[index];
        self.events.detected(format_args!("{member} {why}"));
        member.attempts.push(None);
        member.progress = Progress::Stale;
    }
}
