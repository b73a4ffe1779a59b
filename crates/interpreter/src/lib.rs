//! The reference device.
//!
//! It judges every other back end, so it checks every index, takes every rare branch properly, and computes with the
//! kernel crate's own definitions of the operations. It also runs everything where no compiler exists, so it
//! interprets each instruction once for a whole block of items.

mod dispatch;
mod machine;
mod program;
mod registers;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use blastema_device::{
    BufferRole, BufferSpec, Device, DeviceError, DeviceInfo, DeviceKind, HostBuffer, HostBuffers, KernelId, Launch,
    Queue, Result, SharedElements, Signature, check_load, host_free_bytes,
};
use blastema_kernel::Kernel;
use rustc_hash::FxHashMap;

use machine::{Machine, OutOfRange};
use program::Program;

/// Divides every group size.
const CHUNK_LANES: usize = 16;

/// About as many instructions, each on a block, as take ten times longer than starting a thread.
const INSTRUCTIONS_PER_THREAD: u64 = 16_384;

/// Group memory starts as this, a NaN or a huge integer, so that reading it before writing it shows.
const UNWRITTEN: u64 = 0x7ffd_ead0_7ffd_ead0;

pub struct Interpreter {
    buffers: HostBuffers,
    kernels: FxHashMap<KernelId, (Signature, Program)>,
    /// Storage for each thread's registers.
    scratch: Vec<Vec<u64>>,
}

impl Interpreter {
    /// An interpreter that works on the caller's thread.
    pub fn new() -> Self {
        Self::with_threads(1)
    }

    /// An interpreter that spreads large launches over up to this many threads.
    pub fn with_threads(threads: usize) -> Self {
        Self { buffers: HostBuffers::default(), kernels: FxHashMap::default(), scratch: vec![vec![]; threads.max(1)] }
    }
}

impl Default for Interpreter {
    fn default() -> Self {
        Self::new()
    }
}

impl Device for Interpreter {
    fn info(&self) -> DeviceInfo {
        let threads = self.scratch.len();
        let detail = format!("{threads} thread{}", if threads == 1 { "" } else { "s" });
        DeviceInfo { kind: DeviceKind::Interpreter, detail, free_bytes: host_free_bytes() }
    }

    blastema_device::host_buffer_methods!(buffers);

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        for (kernel, id) in kernels.iter().zip(first.0..=u32::MAX) {
            self.kernels.insert(KernelId(id), (Signature::of(kernel), Program::new(kernel)));
        }
        Ok(())
    }

    fn launch(&mut self, _: Queue, launch: &Launch) -> Result<()> {
        let (signature, program) = self.kernels.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?;
        launch.check(signature, |id| self.buffers.spec(id))?;
        let buffers = launch.buffers.iter().map(|&id| Ok(self.buffers.get(id)?.shared())).collect::<Result<_>>()?;
        Job { name: &signature.name, program, launch, buffers }.run(&mut self.scratch)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Job<'a> {
    name: &'a str,
    program: &'a Program,
    launch: &'a Launch,
    buffers: Vec<SharedElements<'a>>,
}

impl Job<'_> {
    fn run(&self, scratch: &mut [Vec<u64>]) -> Result<()> {
        if self.launch.items == 1 {
            return self.run_blocks::<1>(0..1, &mut scratch[0]);
        }
        let blocks = self.launch.items.div_ceil(self.program.block_items as u64);
        // How often a loop turns is not known, so this is a guess.
        let instructions = self.program.code.len() as u64 * if self.program.has_loops { 16 } else { 1 };
        let threads = (blocks.saturating_mul(instructions) / INSTRUCTIONS_PER_THREAD).min(blocks);
        let threads = threads.min(scratch.len() as u64);
        if threads <= 1 {
            return self.run_blocks::<CHUNK_LANES>(0..blocks, &mut scratch[0]);
        }
        let share = blocks.div_ceil(threads);
        std::thread::scope(|scope| {
            let start = |(scratch, thread): (_, u64)| {
                let blocks = thread * share..blocks.min((thread + 1) * share);
                std::thread::Builder::new().spawn_scoped(scope, || self.run_blocks::<CHUNK_LANES>(blocks, scratch))
            };
            let workers: Vec<_> = scratch.iter_mut().zip(0..threads).map(start).collect();
            workers.into_iter().try_for_each(|worker| {
                let worker = worker.map_err(|error| DeviceError::Failed(format!("a thread did not start: {error}")))?;
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn run_blocks<const N: usize>(&self, blocks: Range<u64>, scratch: &mut Vec<u64>) -> Result<()> {
        let (program, buffers) = (self.program, &self.buffers[..]);
        let registers = aligned_chunks::<N>(scratch, program.chunks)?;
        for (register, &bits) in registers.iter_mut().zip(&program.uniforms) {
            *register = [bits; N];
        }
        for (register, argument) in registers.iter_mut().zip(&self.launch.arguments) {
            *register = [argument.bits; N];
        }
        let arrays = program.group_arrays.iter().map(|&(element, length)| {
            HostBuffer::new(BufferSpec { element, length: length.into(), role: BufferRole::Scratch })
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let group_arrays = &arrays.iter().map(HostBuffer::shared).collect::<Vec<_>>();
        for block in blocks {
            group_arrays.iter().for_each(|&array| forget_contents(array));
            let first = block * program.block_items as u64;
            let items = first..self.launch.items.min(first + program.block_items as u64);
            dispatch::run(Machine { program, registers, buffers, group_arrays, items })
                .map_err(|fault| self.describe(fault))?;
        }
        Ok(())
    }

    fn describe(&self, OutOfRange { item, memory, index, length }: OutOfRange) -> DeviceError {
        let name = self.name;
        DeviceError::Invalid(format!("kernel `{name}`: item {item} uses {memory}[{index}], but its length is {length}"))
    }
}

/// Chunks that start on a cache line, with any contents.
fn aligned_chunks<const N: usize>(scratch: &mut Vec<u64>, chunks: usize) -> Result<&mut [[u64; N]]> {
    const LINE_WORDS: usize = 8;
    let words = chunks * N + LINE_WORDS;
    if let Some(missing) = words.checked_sub(scratch.len()) {
        scratch.try_reserve(missing).map_err(|_| DeviceError::OutOfMemory { bytes: missing as u64 * 8 })?;
        scratch.resize(words, 0);
    }
    let start = scratch.as_ptr().align_offset(LINE_WORDS * 8).min(LINE_WORDS);
    Ok(scratch[start..][..chunks * N].as_chunks_mut().0)
}

fn forget_contents(array: SharedElements) {
    match array {
        SharedElements::Narrow(cells) => cells.iter().for_each(|cell| cell.store(UNWRITTEN as u32, Relaxed)),
        SharedElements::Wide(cells) => cells.iter().for_each(|cell| cell.store(UNWRITTEN, Relaxed)),
    }
}
