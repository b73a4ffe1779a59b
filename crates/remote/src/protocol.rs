//! The messages between a client and a worker.
//!
//! ```text
//! both sides       Greeting
//! client → server  Hello                  (a parent sends its child Setup instead)
//! server → client  Admission
//! worker → client  Reply::Opened
//! from then on     Request ⇄ Reply
//! ```
//!
//! Requests take effect in order. Only a few are answered, so launches stream without round trips. Kernels travel as
//! the portable IR, and no message holds a path. Only [`Request::Foreign`] carries machine code or device addresses.

mod chunks;

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

pub use blastema_device::hash::Digest;
use blastema_device::hash::{FIRST_RESERVED_ID, Hasher};
use blastema_device::{BufferId, BufferSpec, DeviceError, DeviceInfo, KernelId, Launch, Place, Result};
use blastema_kernel::{Kernel, Type};
use serde::{Deserialize, Serialize};

pub use self::chunks::{CHUNK_ELEMENTS, ChunkId, chunk_digests, digest_of_read};
pub(crate) use self::chunks::{digest_bytes, lasting, lasting_chunks};
use crate::foreign::Manner;
use crate::process::WorkerProcess;
use crate::wire::{self, Frame, HANDSHAKE_LIMIT, WireError};
use crate::{Fault, Moment, WorkerCommand};

pub const VERSION: u32 = 2;
/// Either side sends a heartbeat when it has had nothing else to send for this long.
pub const HEARTBEAT: Duration = Duration::from_millis(250);
/// What a new worker may take before its first heartbeat.
pub(crate) const STARTING_TIME: Duration = Duration::from_secs(20);
/// Longer reads, writes and modules are sent in pieces.
pub const TRANSFER_BYTES: usize = 4 << 20;
pub const MODULE_LIMIT: usize = 256 << 20;

pub(crate) const WORKER_LAYER: u8 = u8::MAX;
/// Buffers and kernels from this id up are the worker's own.
pub(crate) const FIRST_WORKER_ID: u32 = FIRST_RESERVED_ID + WORKER_LAYER as u32 * Hasher::KERNELS;

/// The one message whose form never changes. Results are the same only within a release, so releases must match too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub release: String,
}

impl Greeting {
    pub fn ours() -> Self {
        Self { protocol: VERSION, release: env!("CARGO_PKG_VERSION").into() }
    }
}

pub(crate) fn greet(reader: &mut impl Read, writer: &mut impl Write) -> std::result::Result<(), WireError> {
    let ours = Greeting::ours();
    wire::send(writer, &ours)?;
    let (theirs, _) = wire::receive::<Greeting>(reader, HANDSHAKE_LIMIT)?;
    if theirs == ours {
        return Ok(());
    }
    let name = |side: &Greeting| format!("release {} with protocol {}", side.release.escape_default(), side.protocol);
    Err(io::Error::other(format!("it runs {}, and this is {}", name(&theirs), name(&ours))).into())
}

/// The worker that a client wants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerRequest {
    /// Such as `cpu` or `gpu:1`. Only the program that opens devices knows the names.
    pub device: String,
    pub threads: Option<usize>,
    /// Whether it obeys [`Request::Inject`].
    pub injection: bool,
    /// Whether it is to be a [`crate::foreign::ForeignDevice`].
    pub foreign: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub token: String,
    pub request: WorkerRequest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Admission {
    Admitted { identity: String },
    Refused(String),
}

/// What a worker is told by the process that started it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub request: WorkerRequest,
    pub memory_limit: Option<u64>,
}

impl Setup {
    /// Starts a worker. Reading from it fails after `silence`.
    pub(crate) fn start(
        &self,
        command: &WorkerCommand,
        silence: Duration,
    ) -> std::result::Result<(WorkerProcess, UnixStream), WireError> {
        let (process, socket) = WorkerProcess::start(command)?;
        socket.set_read_timeout(Some(STARTING_TIME))?;
        greet(&mut &socket, &mut &socket)?;
        wire::send(&mut &socket, self)?;
        socket.set_read_timeout(Some(silence))?;
        Ok((process, socket))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Heartbeat,
    /// Answered.
    Allocate {
        id: BufferId,
        spec: BufferSpec,
    },
    Free(BufferId),
    /// The payload is the bytes.
    Write(Place),
    Copy {
        from: Place,
        to: Place,
        elements: u64,
    },
    /// The payload is a piece of an encoded list of kernels. The first piece drops any that came before.
    ModulePart {
        is_first: bool,
    },
    /// Loads the pieces so far. Answered.
    Load {
        first: KernelId,
    },
    Launch(Launch),
    /// Answered by the bytes, or by [`digest_of_read`].
    Read {
        from: Place,
        bytes: u32,
        digest_only: bool,
    },
    /// Answered when all work is done. Like a read or a hash, it reports the error of any unanswered request.
    Finish,
    /// Answered by what [`chunk_digests`] reads.
    Hash,
    /// Has these chunks, as they are now, sent while later requests run.
    Snapshot {
        snapshot: u64,
        chunks: Vec<ChunkId>,
    },
    /// Frees all buffers and drops any snapshot and error. Kernels stay, so loading them again is free.
    Reset,
    Inject {
        fault: Fault,
        moment: Moment,
    },
    /// The payload is a command for a foreign device.
    Foreign(Manner),
}

impl Request {
    pub fn is_answered(&self) -> bool {
        matches!(self, Self::Allocate { .. } | Self::Load { .. } | Self::Read { .. } | Self::Finish | Self::Hash)
            || matches!(self, Self::Foreign(Manner::Answered | Manner::Digested(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Sent by a thread of its own, so that a long kernel or compilation is not taken for a stall.
    Heartbeat,
    Opened(Result<DeviceInfo>),
    /// The payload is the answer.
    Answer(Result<()>),
    /// The payload is the bytes.
    Chunk {
        snapshot: u64,
        id: ChunkId,
        element: Type,
    },
}

/// A request, encoded once for the log and for every worker.
#[derive(Clone, Debug)]
pub struct Call {
    frame: Frame,
    is_answered: bool,
}

impl Call {
    pub fn new(request: &Request) -> Self {
        Self { frame: Frame::new(request), is_answered: request.is_answered() }
    }

    pub fn with_payload(request: &Request, payload: Arc<Vec<u8>>) -> Self {
        Self { frame: Frame::with_payload(request, Some(payload)), is_answered: request.is_answered() }
    }

    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn bytes(&self) -> usize {
        self.frame.bytes()
    }
}

/// The calls that go before a [`Request::Load`] of `kernels`.
pub fn module_parts(kernels: &[Kernel]) -> Result<Vec<Call>> {
    let module = wire::encode(&kernels);
    check_module_size(module.len())?;
    let part = |(index, bytes): (usize, &[u8])| {
        Call::with_payload(&Request::ModulePart { is_first: index == 0 }, bytes.to_vec().into())
    };
    Ok(module.chunks(TRANSFER_BYTES).enumerate().map(part).collect())
}

pub(crate) fn check_module_size(bytes: usize) -> Result<()> {
    let too_large =
        || DeviceError::Invalid(format!("kernels of more than {MODULE_LIMIT} bytes cannot be sent at once"));
    (bytes <= MODULE_LIMIT).then_some(()).ok_or_else(too_large)
}

/// Checks that `count` buffer or kernel ids from `first` up are a client's to use.
pub fn check_ids(first: u32, count: usize) -> Result<()> {
    let reserved = || DeviceError::Invalid(format!("ids from {FIRST_WORKER_ID} up are reserved for workers"));
    (count as u64 <= u64::from(FIRST_WORKER_ID.saturating_sub(first))).then_some(()).ok_or_else(reserved)
}
