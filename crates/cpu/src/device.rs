//! The device: buffers in host memory, and launches that are done when they return.

use std::num::NonZero;

use blastema_codegen::cache::Cache;
use blastema_device::{
    BufferRole, BufferSpec, Device, DeviceError, DeviceInfo, DeviceKind, HostBuffer, HostBuffers, KernelId, Launch,
    Queue, Result, check_load, host_free_bytes,
};
use blastema_kernel::{Kernel, Type};
use rustc_hash::FxHashMap;

use crate::InstructionSet;
use crate::c::MOST_LANES;
use crate::library::Bindings;
use crate::pool::Pool;
use crate::program::{Program, Sources, build};
use crate::toolchain::Toolchain;

const MOST_THREADS: usize = 4096;

/// In operations on one item, of which a core does some 30 in a nanosecond. Another thread must get a few
/// microseconds of work to be worth waking, and a task about one to be worth taking.
const LEAST_THREAD_WORK: u64 = 100_000;
const LEAST_TASK_WORK: u64 = 25_000;

/// How to make a [`Cpu`]. What is left out comes from the environment.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Default: one for each core that the process may use.
    pub threads: Option<usize>,
    /// Default: [`InstructionSet::from_environment`].
    pub instruction_set: Option<InstructionSet>,
    /// A program, perhaps with arguments. Default: `CC`, or else the first of `cc`, `gcc` and `clang` that works.
    pub compiler: Option<String>,
    /// Default: [`Cache::from_environment`].
    pub cache: Option<Cache>,
}

pub struct Cpu {
    threads: usize,
    toolchain: Toolchain,
    pool: Pool,
    buffers: HostBuffers,
    programs: FxHashMap<KernelId, Program>,
    /// An equal part for each thread.
    scratch: HostBuffer,
    /// The launch's buffers and arguments, kept to save allocating.
    bound_buffers: Vec<usize>,
    bound_arguments: Vec<u64>,
}

impl Cpu {
    /// Fails with [`DeviceError::Unavailable`] if there is no working C compiler.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        Self::with_options(Options { threads, ..Options::default() })
    }

    pub fn with_options(options: Options) -> Result<Self> {
        let threads = options.threads.unwrap_or_else(cores);
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(DeviceError::Invalid(format!("{threads} threads: the CPU device takes 1 to {MOST_THREADS}")));
        }
        let instruction_set = options.instruction_set.map_or_else(InstructionSet::from_environment, Ok)?;
        if !instruction_set.is_available() {
            return Err(DeviceError::Unavailable(format!("this processor has no {}", instruction_set.name())));
        }
        let compiler = options.compiler.or_else(|| std::env::var("CC").ok().filter(|name| !name.trim().is_empty()));
        let cache = options.cache.unwrap_or_else(Cache::from_environment);
        Ok(Self {
            threads,
            toolchain: Toolchain::find(compiler.as_deref(), instruction_set, &cache)?,
            pool: Pool::new(threads),
            buffers: HostBuffers::default(),
            programs: FxHashMap::default(),
            scratch: scratch(0)?,
            bound_buffers: Vec::new(),
            bound_arguments: Vec::new(),
        })
    }

    /// Whether loading these kernels together would run no compiler.
    pub fn is_cached(&self, kernels: &[Kernel]) -> bool {
        check_load(KernelId(0), kernels).is_ok() && Sources::of(kernels, &self.toolchain).are_cached(&self.toolchain)
    }

    /// The command of the C compiler that it uses.
    pub fn compiler(&self) -> String {
        self.toolchain.command_line()
    }

    pub fn threads(&self) -> usize {
        self.threads
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
}

fn scratch(bytes: u64) -> Result<HostBuffer> {
    HostBuffer::new(BufferSpec { element: Type::I64, length: bytes / 8, role: BufferRole::Scratch })
}

impl Device for Cpu {
    fn info(&self) -> DeviceInfo {
        let plural = if self.threads == 1 { "" } else { "s" };
        let detail = format!("{}, {} thread{plural}", self.toolchain.instruction_set.name(), self.threads);
        DeviceInfo { kind: DeviceKind::Cpu, detail, free_bytes: host_free_bytes() }
    }

    blastema_device::host_buffer_methods!(buffers);

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        let programs = build(kernels, &self.toolchain, cores())?;
        // Whole pages, so that no two threads write near each other.
        let part = programs.iter().map(|program| program.scratch_bytes).max().unwrap_or(0).next_multiple_of(4096);
        let needed = part.saturating_mul(self.threads as u64);
        if needed > self.scratch.spec().bytes() {
            self.scratch = scratch(needed)?;
        }
        self.programs.extend((first.0..=u32::MAX).map(KernelId).zip(programs));
        Ok(())
    }

    fn launch(&mut self, _: Queue, launch: &Launch) -> Result<()> {
        let program = self.programs.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?;
        launch.check(&program.signature, |id| self.buffers.spec(id))?;
        self.bound_buffers.clear();
        for &id in &launch.buffers {
            self.bound_buffers.push(self.buffers.get(id)?.pointer().expose_provenance());
        }
        self.bound_arguments.clear();
        self.bound_arguments.extend(launch.arguments.iter().map(|argument| argument.bits));
        let bindings = Bindings {
            buffers: self.bound_buffers.as_ptr().cast(),
            arguments: self.bound_arguments.as_ptr(),
            parameters: program.parameters.as_ptr(),
        };
        let (scratch, part) = (&self.scratch, self.scratch.spec().bytes() as usize / self.threads);
        // SAFETY: the bindings match the kernel, each thread has its own aligned scratch of the size that the kernel
        // asked for, and ranges start on whole vectors and groups. That indices are in range and that items do not
        // race are rules of the kernel language, which the interpreter checks and this device trusts.
        let run = |thread: usize, first, end| unsafe {
            (program.entry)(&bindings, first, end, scratch.pointer().add(thread * part));
        };

        let operations = program.cost.operations(launch);
        let threads = (operations.saturating_mul(launch.items) / LEAST_THREAD_WORK).min(self.threads as u64);
        let granule = program.signature.group_size.map_or(MOST_LANES, u64::from);
        if threads < 2 || launch.items <= granule {
            run(0, 0, launch.items);
            return Ok(());
        }
        let task_items = (LEAST_TASK_WORK / operations).max(launch.items >> 30).max(1).next_multiple_of(granule);
        let tasks = launch.items.div_ceil(task_items);
        self.pool.run(threads.min(tasks) as usize, tasks as u32, &|thread, tasks| {
            run(thread, u64::from(tasks.start) * task_items, (u64::from(tasks.end) * task_items).min(launch.items));
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
