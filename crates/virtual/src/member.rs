//! One worker, and how far it has come with the question at hand.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use blastema_remote::protocol::Call;
use blastema_remote::{Answer, Link};

use crate::history::History;
use crate::question::{Question, Verdict};

pub(crate) enum Progress {
    /// Its memory is not to be trusted until it has been restored.
    Stale,
    /// It has been sent every call.
    Current,
    Asked {
        full: bool,
    },
    Answered {
        verdict: Verdict,
        bytes: Option<Vec<u8>>,
        took: Duration,
    },
}

/// Why a worker gave no answer. The texts follow its name.
pub(crate) enum Trouble {
    /// It cannot be used any more.
    Unfit(String),
    /// Its replay gave another result than the one that was agreed on before.
    Diverged,
}

pub(crate) struct Member {
    pub number: usize,
    /// Which of the first workers it is, or has replaced.
    pub lineage: usize,
    pub link: Link,
    pub progress: Progress,
    /// Counts restores, each of which cancels any snapshot that it was sending.
    restores: u64,
    /// The answers that its replay has still to give.
    expected: VecDeque<Verdict>,
    /// Each answer that it gave to the question at hand; `None` for a replay that diverged.
    pub attempts: Vec<Option<Verdict>>,
    /// How many earlier questions it got wrong.
    pub offences: usize,
    /// A spare that is only here to give its opinion.
    pub guest: bool,
    /// When it began the work that leads up to its answer. Workers that began together have the same work.
    pub began: Instant,
}

/// Names a worker for as long as its memory has not been replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Incarnation(usize, u64);

impl Member {
    pub fn new(number: usize, link: Link, progress: Progress, began: Instant) -> Self {
        let (expected, attempts) = (VecDeque::new(), vec![]);
        Self { number, lineage: 0, link, progress, restores: 0, expected, attempts, offences: 0, guest: false, began }
    }

    pub fn incarnation(&self) -> Incarnation {
        Incarnation(self.number, self.restores)
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.progress {
            Progress::Answered { verdict, .. } => Some(verdict),
            _ => None,
        }
    }

    /// How many of its attempts at the question were not `truth`.
    pub fn misses(&self, truth: Option<&Verdict>) -> usize {
        let missed = |attempt: &&Option<Verdict>| attempt.is_none() || (truth.is_some() && attempt.as_ref() != truth);
        self.attempts.iter().filter(missed).count()
    }

    /// Whether it has contradicted itself over the question at hand.
    pub fn is_erratic(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.is_none() || *attempt != self.attempts[0])
    }

    /// Asks it alone, when it has nothing else to do. The error says why it is unfit.
    pub fn consult(&mut self, call: &Call, patience: Duration) -> Result<Answer, String> {
        self.link.disregard_answers();
        self.link.send(call);
        self.link.answer(patience).map_err(|loss| loss.to_string())?.ok_or_else(|| "has hung".into())
    }

    /// Sends a call that asks nothing. A stale worker gets it later, from the log.
    pub fn tell(&mut self, call: &Call) {
        if !matches!(self.progress, Progress::Stale) {
            self.link.send(call);
        }
    }

    /// Streams the checkpoint and the log. [`Self::poll`] checks what they give.
    pub fn restore(&mut self, history: &History, began: Instant) {
        self.link.disregard_answers();
        self.expected.clear();
        for (call, verdict) in history.replay(self.lineage) {
            self.link.send(&call);
            self.expected.extend(verdict);
        }
        (self.progress, self.began) = (Progress::Current, began);
        self.restores += 1;
    }

    pub fn ask(&mut self, question: &Question, full: bool) {
        self.link.send(question.full.as_ref().filter(|_| full).map_or(&question.brief, |(call, _)| call));
        self.progress = Progress::Asked { full };
    }

    /// Takes the answers that come within `patience` of each other, up to that to `question`.
    pub fn poll(&mut self, question: &Question, patience: Duration) -> Result<(), Trouble> {
        while let Progress::Asked { full } = self.progress
            && let Some(answer) = self.link.answer(patience).map_err(|loss| Trouble::Unfit(loss.to_string()))?
        {
            let Some(expected) = self.expected.pop_front() else {
                let (verdict, bytes) = question.weigh(answer, full);
                self.attempts.push(Some(verdict.clone()));
                self.progress = Progress::Answered { verdict, bytes, took: self.began.elapsed() };
                break;
            };
            let verdict = Verdict(answer);
            if verdict != expected {
                self.attempts.push(None);
                let unfit = |error| Trouble::Unfit(format!("could not replay the run ({error})"));
                return Err(verdict.trouble().map_or(Trouble::Diverged, unfit));
            }
        }
        Ok(())
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.link.info(), other.link.info());
        ours.kind == theirs.kind && ours.detail == theirs.detail
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "worker {} ({}, {})", self.number, self.link.info().kind.name(), self.link.place())
    }
}
