//! Frames: how messages lie on a byte stream.
//!
//! A frame is two little-endian `u32` lengths, a MessagePack head and a raw payload. Device memory travels as
//! payload, so it is never encoded and one copy serves the log, the checkpoint and every worker. Lengths are checked
//! before anything is allocated, and nesting is limited, so no input can exhaust the reader's memory or stack.

use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest frame from a peer that has not yet proved who it is.
pub const HANDSHAKE_LIMIT: usize = 4 << 10;
pub const FRAME_LIMIT: usize = 16 << 20;
/// Blocks of a kernel take two levels each.
const NESTING_LIMIT: usize = 600;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the connection ended")]
    Closed,
    #[error("it did not answer in time")]
    Silent,
    #[error("a frame of {bytes} bytes is over the limit of {limit}")]
    TooLarge { bytes: u64, limit: usize },
    #[error("a message is malformed: {0}")]
    Malformed(String),
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for WireError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            UnexpectedEof | BrokenPipe | ConnectionReset | ConnectionAborted => Self::Closed,
            WouldBlock | TimedOut => Self::Silent,
            _ => Self::Io(error),
        }
    }
}

/// An encoded message, which is cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The lengths and the head.
    front: Arc<[u8]>,
    payload: Option<Arc<Vec<u8>>>,
}

impl Frame {
    pub fn new(head: &impl Serialize) -> Self {
        Self::with_payload(head, None)
    }

    pub fn with_payload(head: &impl Serialize, payload: Option<Arc<Vec<u8>>>) -> Self {
        let head = encode(head);
        // A length that does not fit is far over any limit, and the reader refuses it.
        let length = |bytes: usize| u32::try_from(bytes).unwrap_or(u32::MAX).to_le_bytes();
        let front = [&length(head.len())[..], &length(payload.as_ref().map_or(0, |bytes| bytes.len())), &head].concat();
        Self { front: front.into(), payload }
    }

    pub fn bytes(&self) -> usize {
        self.front.len() + self.payload.as_ref().map_or(0, |bytes| bytes.len())
    }

    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&self.front)?;
        self.payload.as_ref().map_or(Ok(()), |bytes| to.write_all(bytes))
    }
}

/// Writes and flushes a message without a payload.
pub fn send(to: &mut impl Write, head: &impl Serialize) -> Result<(), WireError> {
    Frame::new(head).write(to)?;
    Ok(to.flush()?)
}

/// Reads a frame of at most `limit` bytes, giving its head and its payload.
pub fn receive<T: DeserializeOwned>(from: &mut impl Read, limit: usize) -> Result<(T, Vec<u8>), WireError> {
    let mut lengths = [[0; 4]; 2];
    from.read_exact(lengths.as_flattened_mut())?;
    let [head, payload] = lengths.map(u32::from_le_bytes);
    let bytes = u64::from(head) + u64::from(payload);
    if bytes > limit as u64 {
        return Err(WireError::TooLarge { bytes, limit });
    }
    let mut read = |length: u32| {
        let mut bytes = vec![0; length as usize];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    let (head, payload) = (read(head)?, read(payload)?);
    Ok((decode(&head)?, payload))
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("messages are plain data")
}

pub fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, WireError> {
    let mut decoder = rmp_serde::Deserializer::new(&mut bytes);
    decoder.set_max_depth(NESTING_LIMIT);
    // The decoder quotes what it met, and that text is a stranger's.
    let value = T::deserialize(&mut decoder)
        .map_err(|error| WireError::Malformed(error.to_string().escape_default().take(200).collect()))?;
    if bytes.is_empty() { Ok(value) } else { Err(WireError::Malformed("bytes follow its end".into())) }
}
