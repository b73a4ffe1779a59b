//! The connection to each virtual GPU, which is opened when it is first needed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use blastema_conduit::status::*;
use blastema_conduit::{
    ARENA_BYTES, Command, Description, FunctionInfo, GPUS_VARIABLE, MAX_GPUS, Pipe, Region, Reply, SOCKET_VARIABLE,
    VERSION, Wire,
};

use crate::abi::{self, Result, lock, require};
use crate::pinned::Shadow;

/// Like CUDA, we spin while the device works, at least for short kernels.
const PATIENCE: Duration = Duration::from_millis(5);
const FIRST_ARENA: u64 = 0x1000_0000_0000;
/// How many places for its arena each GPU tries.
const PROPOSALS: usize = 4;

static GPUS: [Mutex<Option<Gpu>>; MAX_GPUS] = [const { Mutex::new(None) }; MAX_GPUS];
/// Zero until the GPU is opened.
static ARENAS: [AtomicU64; MAX_GPUS] = [const { AtomicU64::new(0) }; MAX_GPUS];
/// The error that has ended the program's use of each GPU, or zero.
static FAULTS: [AtomicI32; MAX_GPUS] = [const { AtomicI32::new(0) }; MAX_GPUS];
static WAS_FORKED: AtomicBool = AtomicBool::new(false);

pub struct Gpu {
    pub ordinal: usize,
    pipe: Pipe,
    message: Vec<u8>,
    pub description: Description,
    pub contents: Contents,
    /// How much work has been queued, and how much of that is known to be done.
    pub queued: u64,
    pub done: u64,
}

/// What a reset drops.
#[derive(Default)]
pub struct Contents {
    /// The size of each by its address. Variables count too.
    pub allocations: BTreeMap<u64, u64>,
    pub variables: BTreeMap<(u32, String), [u64; 2]>,
    pub modules: BTreeSet<u32>,
    pub functions: BTreeMap<u32, FunctionInfo>,
    pub occupancies: BTreeMap<(u32, i32, u64), i32>,
    pub shadows: Vec<Shadow>,
}

pub struct Locked(MutexGuard<'static, Option<Gpu>>);

impl Deref for Locked {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        self.0.as_ref().expect("it was opened")
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Gpu {
        self.0.as_mut().expect("it was opened")
    }
}

pub fn count() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::env::var(GPUS_VARIABLE).ok().and_then(|count| count.parse().ok()).unwrap_or(0));
    (*COUNT).min(MAX_GPUS)
}

pub fn ordinal(device: i32) -> Result<usize> {
    usize::try_from(device).ok().filter(|&ordinal| ordinal < count()).ok_or(INVALID_DEVICE)
}

/// The GPU whose addresses include this one.
pub fn owner(address: u64) -> Option<usize> {
    let arenas = ARENAS.iter().map(|base| base.load(Ordering::Acquire));
    arenas.take(count()).position(|base| base != 0 && address.wrapping_sub(base) < ARENA_BYTES)
}

pub fn health(ordinal: usize) -> Result {
    let fault = FAULTS[ordinal].load(Ordering::Relaxed);
    require(fault == 0, fault)
}

/// Gives it even after a fault.
pub fn open(ordinal: usize) -> Result<Locked> {
    // As in CUDA, a forked process cannot use what its parent has opened.
    require(!WAS_FORKED.load(Ordering::Relaxed), NOT_INITIALIZED)?;
    require(ordinal < count(), NO_DEVICE)?;
    let mut slot = lock(&GPUS[ordinal]);
    slot.get_or_insert_with(|| Gpu::connect(ordinal));
    Ok(Locked(slot))
}

pub fn get(ordinal: usize) -> Result<Locked> {
    open(ordinal).and_then(|gpu| health(ordinal).map(|()| gpu))
}

pub fn current() -> Result<Locked> {
    get(crate::contexts::current_gpu()?)
}

/// Locks them one at a time.
pub fn opened() -> impl Iterator<Item = Locked> {
    (0..count()).filter(|&ordinal| ARENAS[ordinal].load(Ordering::Acquire) != 0).flat_map(open)
}

fn or_stop<T>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|_| abi::stop("the program is stopped, because it has no virtual GPU to go on with"))
}

impl Gpu {
    fn connect(ordinal: usize) -> Self {
        extern "C" fn forked() {
            WAS_FORKED.store(true, Ordering::Relaxed);
        }
        abi::after_fork(forked);
        let socket = UnixStream::connect(std::env::var_os(SOCKET_VARIABLE).unwrap_or_default());
        let pipe = or_stop(socket.and_then(|socket| Pipe::join(socket, PATIENCE)));
        let description = Description { name: String::new(), uuid: [0; 16], total_bytes: 0, attributes: vec![] };
        let mut gpu =
            Self { ordinal, pipe, message: vec![], description, contents: Contents::default(), queued: 0, done: 0 };
        let bases = (0..PROPOSALS).map(|attempt| FIRST_ARENA + (attempt * MAX_GPUS + ordinal) as u64 * ARENA_BYTES);
        for base in bases.filter(|&base| abi::reserve(base, ARENA_BYTES)) {
            if let Ok(description) = gpu.ask(&Command::Open { version: VERSION, gpu: ordinal as u32, base }) {
                gpu.description = description;
                ARENAS[ordinal].store(base, Ordering::Release);
                return gpu;
            }
            abi::release(base, ARENA_BYTES);
        }
        abi::stop("no range of addresses is free both here and on the workers; is there a limit on virtual memory?")
    }

    /// The data is `length` bytes in all.
    pub fn send_with<'a>(&mut self, command: &Command, length: u64, data: impl IntoIterator<Item = &'a [u8]>) {
        self.message.clear();
        0_u32.put(&mut self.message);
        command.put(&mut self.message);
        let total = (self.message.len() as u64 - 4 + length) as u32;
        self.message[..4].copy_from_slice(&total.to_le_bytes());
        or_stop(self.pipe.write_all(&self.message));
        data.into_iter().for_each(|bytes| or_stop(self.pipe.write_all(bytes)));
    }

    pub fn send(&mut self, command: &Command) {
        self.send_with(command, 0, []);
    }

    /// Sends work for the device.
    pub fn queue(&mut self, command: &Command, data: &[u8]) {
        self.queued += 1;
        self.send_with(command, data.len() as u64, [data]);
    }

    /// Reads a reply up to its answer, and gives the length of that.
    fn receive(&mut self) -> Result<u64> {
        let mut front = [0; Reply::BYTES];
        or_stop(self.pipe.read_exact(&mut front));
        let reply = Reply::decoded(&front).ok_or(UNKNOWN)?;
        if reply.printed_bytes > 0 {
            let mut text = vec![0; reply.printed_bytes as usize];
            or_stop(self.pipe.read_exact(&mut text));
            abi::print(&text);
        }
        if reply.is_sticky {
            FAULTS[self.ordinal].store(reply.status, Ordering::Relaxed);
        }
        require(reply.status == 0, reply.status).map(|()| reply.bytes.into())
    }

    pub fn ask<T: Wire>(&mut self, command: &Command) -> Result<T> {
        self.send(command);
        let mut answer = vec![0; self.receive()? as usize];
        or_stop(self.pipe.read_exact(&mut answer));
        T::decoded(&answer).ok_or(UNKNOWN)
    }

    pub fn upload(&mut self, to: Region, from: Region) {
        self.queued += 1;
        for (to, from) in to.pieces().zip(from.pieces()) {
            let rows = from.row_addresses().map(|row| abi::bytes(row, from.width));
            self.send_with(&Command::Upload { to }, to.bytes(), rows);
        }
    }

    /// Waits for all work, but leaves mapped memory as it is.
    pub fn download(&mut self, to: Region, from: Region) -> Result {
        self.send(&Command::Download { from });
        for to in to.pieces() {
            if self.receive()? != to.bytes() {
                abi::stop("a worker has sent the wrong number of bytes");
            }
            to.row_addresses().for_each(|row| or_stop(self.pipe.read_exact(abi::bytes_mut(row, to.width))));
        }
        Ok(())
    }

    pub fn synchronize(&mut self) -> Result {
        if self.done < self.queued {
            if self.contents.shadows.is_empty() {
                self.download(Region::default(), Region::default())?;
            }
            self.settle()?;
        }
        Ok(())
    }

    /// Ends a wait for all work.
    pub fn settle(&mut self) -> Result {
        if self.done < self.queued {
            self.pull_shadows()?;
        }
        self.done = self.queued;
        Ok(())
    }

    pub fn reset(&mut self) -> Result {
        // This delivers what kernels have printed, and finds any fault, which the reset then clears.
        let _ = health(self.ordinal).and_then(|()| self.synchronize());
        (self.contents, self.done) = (Contents::default(), self.queued);
        FAULTS[self.ordinal].store(0, Ordering::Relaxed);
        self.ask(&Command::Reset)
    }
}
