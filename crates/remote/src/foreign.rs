//! Devices that run other people's programs.
//!
//! Their memory is buffers like any other, so it is hashed, saved and restored in the same way. Everything else is a
//! command that only the device can read.

use std::ops::{Deref, DerefMut};

use blastema_device::hash::Digest;
use blastema_device::{Device, Result};
use blastema_kernel::Type;
use serde::{Deserialize, Serialize};

use crate::protocol::{ChunkId, digest_bytes, digest_of_read};

pub trait ForeignDevice: Device {
    /// Nothing in `command` is trusted. One that gives something must first wait for all work, so that an earlier
    /// error shows at the same point on every worker.
    fn execute(&mut self, command: &[u8]) -> Result<Vec<u8>>;

    /// Waits for all work, and gives each chunk's [`ChunkId::digest`].
    fn hash(&mut self, chunks: &[ChunkId]) -> Result<Vec<Digest>>;

    /// Forgets what commands have made. The buffers have been freed.
    fn reset(&mut self) -> Result<()>;
}

/// What a worker must know about a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    Unanswered,
    /// Unanswered, and counts as a step.
    Launch,
    Answered,
    /// Answered by a digest of what it gives.
    Digested(Content),
}

/// How to tell whether two answers are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Elements(Type),
    Bytes,
    /// Lines of text in any order, as kernels print them.
    Lines,
}

impl Content {
    pub fn digest(self, bytes: &[u8]) -> Vec<u8> {
        let of_bytes = |bytes: &[u8]| {
            let (words, rest) = bytes.split_at(bytes.len() / 8 * 8);
            Digest::of_bytes(Type::I64, 0, words) + Digest::of_bytes(Type::Bool, bytes.len() as u64, rest)
        };
        match self {
            Self::Elements(element) => digest_of_read(element, bytes),
            Self::Bytes => digest_bytes([of_bytes(bytes)]),
            Self::Lines => {
                // Mixed once more, or lines could swap their ends unnoticed.
                let of_line = |line| of_bytes(&digest_bytes([of_bytes(line)]));
                digest_bytes([bytes.split_inclusive(|&byte| byte == b'\n').map(of_line).sum()])
            }
        }
    }
}

/// A worker's device.
pub enum Hardware {
    Own(Box<dyn Device>),
    Foreign(Box<dyn ForeignDevice>),
}

impl From<Box<dyn Device>> for Hardware {
    fn from(device: Box<dyn Device>) -> Self {
        Self::Own(device)
    }
}

impl Deref for Hardware {
    type Target = dyn Device;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Own(device) => &**device,
            Self::Foreign(device) => &**device,
        }
    }
}

impl DerefMut for Hardware {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Own(device) => &mut **device,
            Self::Foreign(device) => &mut **device,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts_but_the_order_of_lines_does_not() {
        assert_ne!(Content::Bytes.digest(b"123456789"), Content::Bytes.digest(b"12345678x"));
        assert_ne!(Content::Bytes.digest(b"a\nb\n"), Content::Bytes.digest(b"b\na\n"));
        assert_eq!(Content::Lines.digest(b"a\nb\n"), Content::Lines.digest(b"b\na\n"));
        assert_ne!(Content::Lines.digest(b"a1\nb2\n"), Content::Lines.digest(b"a2\nb1\n"));
    }
}
