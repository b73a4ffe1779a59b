//! The interface to anything that runs kernels.
//!
//! The engine sees nothing but [`Device`]. Every call is plain data and the caller chooses every id, so that calls
//! can be logged, sent to a worker and replayed.

mod checks;
mod free_memory;
pub mod hash;
mod host;

use std::ops::Range;

use blastema_kernel::{Kernel, Scalar, Type};
use serde::{Deserialize, Serialize};

pub use checks::{Signature, check_copy, check_load};
pub use free_memory::host_free_bytes;
pub use host::{HostBuffer, HostBuffers, SharedElements};

/// Calls on one queue take effect in order, and queues are ordered only by events. Running everything in the order
/// of the calls is always right. Only [`Device::read`] and [`Device::finish`] must wait, so an error may be returned by
/// a later call than the one that caused it.
pub trait Device: Send {
    fn info(&self) -> DeviceInfo;

    /// Makes a buffer of zeros under an unused id.
    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()>;

    /// The same for a buffer that only passes values between kernels and the host. A device with memory of its own may
    /// keep it in the host's, so that a kernel's access is itself the transfer.
    fn allocate_on_host(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.allocate(id, spec)
    }

    fn free(&mut self, id: BufferId) -> Result<()>;

    /// Where a buffer starts in this process's address space, until it is freed, for a library that can reach the
    /// device's memory. `None` if the device must see every access, or is elsewhere.
    fn address(&self, _id: BufferId) -> Option<usize> {
        None
    }

    /// Writes whole little-endian elements. `bytes` may be reused as soon as this returns.
    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()>;

    /// Waits for the queue and reads whole elements.
    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()>;

    /// Copies between different buffers of one element type.
    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()>;

    /// Verifies and compiles kernels, which take the ids from `first` up and replace any that had them.
    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()>;

    fn launch(&mut self, queue: Queue, launch: &Launch) -> Result<()>;

    /// Makes `event` stand for everything on `queue` so far.
    fn signal(&mut self, _queue: Queue, _event: Event) -> Result<()> {
        Ok(())
    }

    /// Holds back later calls on `queue` until what `event` stands for is done.
    fn wait(&mut self, _queue: Queue, _event: Event) -> Result<()> {
        Ok(())
    }

    /// Says that `step` steps are complete and that no scratch buffer holds anything that is still needed.
    /// A device that can roll back may save its state here.
    fn mark(&mut self, _step: u64) -> Result<()> {
        Ok(())
    }

    /// Waits for all queues.
    fn finish(&mut self) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub kind: DeviceKind,
    /// The hardware, such as `AVX-512, 16 threads`.
    pub detail: String,
    /// What new buffers may take, if that is known.
    pub free_bytes: Option<u64>,
}

impl std::fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({})", self.kind.name(), self.detail)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    Interpreter,
    Cpu,
    Gpu,
}

impl DeviceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Interpreter => "interpreter",
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BufferId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KernelId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queue(pub u8);

impl Queue {
    pub const MAIN: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferSpec {
    pub element: Type,
    pub length: u64,
    pub role: BufferRole,
}

impl BufferSpec {
    pub fn bytes(&self) -> u64 {
        self.length.saturating_mul(self.element.bytes() as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BufferRole {
    /// Carried from step to step.
    State,
    /// Unchanged after the first [`Device::mark`].
    Constant,
    /// Written again before it is read after any [`Device::mark`].
    Scratch,
}

/// An element of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub buffer: BufferId,
    pub element: u64,
}

/// Consecutive elements of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub from: Place,
    pub element: Type,
    pub length: u64,
}

/// One rank's part of a span that consists of equal rows: in each row, the same elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Portion {
    /// Where those of the first row lie, one after another.
    pub from: Place,
    pub element: Type,
    pub rows: u64,
    /// From one row to the next in this rank's buffer.
    pub stride: u64,
    /// The length of a whole row.
    pub width: u64,
    /// Their positions in a whole row.
    pub ids: std::sync::Arc<[Range<u64>]>,
}

impl BufferId {
    pub fn at(self, element: u64) -> Place {
        Place { buffer: self, element }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: KernelId,
    pub items: u64,
    pub buffers: Vec<BufferId>,
    pub arguments: Vec<Scalar>,
    /// The steps that this launch advances or helps to advance; empty for any other work.
    pub steps: Range<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum DeviceError {
    /// The device, or something that it needs, is not there. The text says how to get it.
    #[error("{0}")]
    Unavailable(String),
    #[error("the device has no room for another {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    /// The caller broke a rule of the interface or of the kernel language.
    #[error("invalid device call: {0}")]
    Invalid(String),
    #[error("a kernel did not compile: {0}")]
    Compile(String),
    #[error("the device failed: {0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, DeviceError>;
