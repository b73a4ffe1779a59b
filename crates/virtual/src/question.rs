//! Calls that workers answer, and the form in which their answers are compared.

use std::mem::discriminant;

use blastema_device::{DeviceError, Place};
use blastema_kernel::Type;
use blastema_remote::Answer;
use blastema_remote::foreign::Content;
use blastema_remote::protocol::{Call, Request};

pub(crate) struct Question {
    /// What most workers are sent, and what is logged.
    pub brief: Call,
    /// For a read: the call that one worker answers with the bytes themselves, and how to digest them.
    pub full: Option<(Call, Content)>,
    /// What is being compared, for people.
    pub subject: String,
    /// Whether like workers should take a like time. They do not if only one finds a kernel in its cache.
    pub evenly_paced: bool,
}

impl Question {
    pub fn new(request: &Request) -> Self {
        let subject = match request {
            Request::Hash => "the state of the device".into(),
            Request::Read { from, .. } => format!("the contents of buffer {}", from.buffer.0),
            _ => "the outcome of a call".into(),
        };
        Self { brief: Call::new(request), full: None, subject, evenly_paced: !matches!(request, Request::Load { .. }) }
    }

    /// A foreign command, which may compile something.
    pub fn foreign(call: Call) -> Self {
        Self { brief: call, full: None, subject: "the outcome of a call".into(), evenly_paced: false }
    }

    pub fn read(from: Place, element: Type, bytes: usize) -> Self {
        let request = |digest_only| Request::Read { from, bytes: bytes as u32, digest_only };
        Self { full: Some((Call::new(&request(false)), Content::Elements(element))), ..Self::new(&request(true)) }
    }

    /// Splits an answer into what is compared and what may be delivered. The digest of bytes is taken here, so it
    /// vouches for what arrived and not for what was sent.
    pub fn weigh(&self, answer: Answer, was_full: bool) -> (Verdict, Option<Vec<u8>>) {
        match (answer, &self.full) {
            (Ok(bytes), Some((_, content))) if was_full => (Verdict(Ok(content.digest(&bytes))), Some(bytes)),
            (answer, _) => (Verdict(answer), None),
        }
    }
}

/// A brief answer. Errors of one kind are equal, since unlike devices word them differently.
#[derive(Clone, Debug)]
pub(crate) struct Verdict(pub Answer);

impl Verdict {
    pub const DONE: Self = Self(Ok(vec![]));

    /// An error that another device need not have had.
    pub fn trouble(&self) -> Option<&DeviceError> {
        self.0.as_ref().err().filter(|error| !matches!(error, DeviceError::Invalid(_)))
    }
}

impl PartialEq for Verdict {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Ok(ours), Ok(theirs)) => ours == theirs,
            (Err(ours), Err(theirs)) => discriminant(ours) == discriminant(theirs),
            _ => false,
        }
    }
}
