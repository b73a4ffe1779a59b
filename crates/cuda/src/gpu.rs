//! The [`Device`]: checks calls, and turns ids into addresses and entry points.

use std::ffi::c_void;

use blastema_device::{
    BufferId, BufferSpec, Device, DeviceError, DeviceInfo, Event, KernelId, Launch, Place, Queue, Result, Signature,
    check_copy, check_load,
};
use blastema_kernel::Kernel;
use rustc_hash::FxHashMap;

use crate::card::{self, Card};
use crate::driver::{Address, Driver, Function, Grid, Mapping};
use crate::shape::Tuning;
use crate::source::{Code, MAX_DIRECT_WORDS, Module};

/// Kernels share a module up to about this much source. Each module costs the compiler's start-up, but modules
/// compile in parallel and are cached apart.
const MODULE_BYTES: usize = 48 << 10;

/// An NVIDIA GPU. Queues are streams, and launches return at once.
pub struct Gpu {
    driver: Box<dyn Driver>,
    tuning: Tuning,
    buffers: FxHashMap<BufferId, Buffer>,
    kernels: FxHashMap<KernelId, Loaded>,
    /// By [`Code::text`].
    functions: FxHashMap<String, Function>,
}

struct Buffer {
    spec: BufferSpec,
    address: Address,
    /// If it is in the host's memory.
    mapping: Option<Mapping>,
}

impl Buffer {
    fn free(self, driver: &mut dyn Driver) -> Result<()> {
        // SAFETY: the memory came from this driver in the same way, and its only handle ends here.
        unsafe { if let Some(mapping) = self.mapping { driver.unmap(mapping) } else { driver.free(self.address) } }
    }
}

struct Loaded {
    signature: Signature,
    function: Function,
    threads: u32,
    group_bytes: u32,
    parameters: Vec<u64>,
    /// The parameters that a launch has no room for.
    overflow: Option<Address>,
}

impl Gpu {
    /// Opens the GPU with this number. A missing driver, card or NVRTC is [`DeviceError::Unavailable`].
    pub fn new(ordinal: usize) -> Result<Self> {
        Self::on(Box::new(Card::open(ordinal)?))
    }

    /// Whether there is a driver with a card. It makes no context and does not look for NVRTC.
    pub fn is_present() -> bool {
        Self::count() > 0
    }

    /// How many cards the driver offers, if there is one.
    pub fn count() -> usize {
        card::count().unwrap_or(0)
    }

    /// Equal for one card in all processes, and `None` if there is none with this number. It makes no context.
    pub fn identity(ordinal: usize) -> Option<[u8; 16]> {
        card::identity(ordinal)
    }

    pub(crate) fn on(driver: Box<dyn Driver>) -> Result<Self> {
        let (buffers, kernels, functions) = Default::default();
        Ok(Self { driver, tuning: Tuning::from_environment()?, buffers, kernels, functions })
    }

    fn spec(&self, id: BufferId) -> Option<BufferSpec> {
        self.buffers.get(&id).map(|buffer| buffer.spec)
    }

    /// Checks a transfer and gives its address.
    fn locate(&self, place: Place, bytes: usize) -> Result<Address> {
        let buffer = self.buffers.get(&place.buffer).ok_or_else(|| place.buffer.unknown())?;
        Ok(buffer.address + buffer.spec.check_transfer(place, bytes)?.start as u64)
    }

    fn check_new(&self, id: BufferId, spec: BufferSpec) -> Result<()> {
        if self.buffers.contains_key(&id) { Err(id.in_use()) } else { spec.check() }
    }

    /// Checks a transfer. If its buffer is in the host's memory, waits for the queue and gives its bytes.
    fn on_host(&mut self, queue: Queue, place: Place, bytes: usize) -> Result<Option<&mut [u8]>> {
        let address = self.locate(place, bytes)?;
        let Some(Mapping { on_card, on_host }) = self.buffers[&place.buffer].mapping else { return Ok(None) };
        self.driver.drain(queue)?;
        let start = std::ptr::with_exposed_provenance_mut(on_host + (address - on_card) as usize);
        // SAFETY: the range was checked, and the launches that the interface orders before this call have ended.
        Ok(Some(unsafe { std::slice::from_raw_parts_mut(start, bytes) }))
    }

    /// Makes sure that there is a function for each text.
    fn compile(&mut self, codes: &[Code]) -> Result<()> {
        let mut seen = rustc_hash::FxHashSet::default();
        let is_new = |code: &&Code| !self.functions.contains_key(&code.text);
        let new: Vec<_> = codes.iter().filter(is_new).filter(|&code| seen.insert(&code.text)).collect();
        let mut bytes = new.first().map_or(0, |code| code.text.len());
        let batches = new.chunk_by(|_, next| {
            let fits = bytes + next.text.len() <= MODULE_BYTES;
            bytes = next.text.len() + if fits { bytes } else { 0 };
            fits
        });
        let functions = self.driver.load(&batches.map(Module::of).collect::<Vec<_>>())?;
        self.functions.extend(new.iter().map(|code| code.text.clone()).zip(functions));
        Ok(())
    }

    fn upload(&mut self, words: &[u64]) -> Result<Address> {
        let address = self.driver.allocate(size_of_val(words) as u64)?;
        // SAFETY: the allocation has just that size.
        unsafe { self.driver.write(Queue::MAIN, address, bytemuck::cast_slice(words)) }?;
        self.driver.finish()?;
        Ok(address)
    }
}

impl Device for Gpu {
    fn info(&self) -> DeviceInfo {
        self.driver.info()
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.check_new(id, spec)?;
        let address = self.driver.allocate(spec.bytes())?;
        self.buffers.insert(id, Buffer { spec, address, mapping: None });
        Ok(())
    }

    fn allocate_on_host(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.check_new(id, spec)?;
        let mapping = self.driver.map(spec.bytes())?;
        self.buffers.insert(id, Buffer { spec, address: mapping.on_card, mapping: Some(mapping) });
        Ok(())
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.buffers.remove(&id).ok_or_else(|| id.unknown())?.free(self.driver.as_mut())
    }

    fn address(&self, id: BufferId) -> Option<usize> {
        let buffer = self.buffers.get(&id)?;
        Some(buffer.mapping.map_or(buffer.address as usize, |mapping| mapping.on_host))
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        if let Some(memory) = self.on_host(queue, to, bytes.len())? {
            memory.copy_from_slice(bytes);
            return Ok(());
        }
        let to = self.locate(to, bytes.len())?;
        // SAFETY: the range was checked.
        if bytes.is_empty() { Ok(()) } else { unsafe { self.driver.write(queue, to, bytes) } }
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        if let Some(memory) = self.on_host(queue, from, bytes.len())? {
            bytes.copy_from_slice(memory);
            return Ok(());
        }
        let from = self.locate(from, bytes.len())?;
        // SAFETY: the range was checked.
        unsafe { self.driver.read(queue, from, bytes) }
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        let bytes = check_copy(from, to, elements, |id| self.spec(id))?.0.len();
        let (from, to) = (self.locate(from, bytes)?, self.locate(to, bytes)?);
        // SAFETY: both ranges were checked.
        if bytes == 0 { Ok(()) } else { unsafe { self.driver.copy(queue, from, to, bytes) } }
    }

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        let codes: Vec<_> = kernels.iter().map(|kernel| Code::of(kernel, &self.tuning)).collect();
        self.compile(&codes)?;
        for ((kernel, code), id) in kernels.iter().zip(codes).zip(first.0..=u32::MAX) {
            let mut parameters = code.inputs.words(&kernel.parameters);
            let rest = parameters.split_off(parameters.len().min(MAX_DIRECT_WORDS));
            let loaded = Loaded {
                signature: Signature::of(kernel),
                function: self.functions[&code.text],
                threads: code.shape.threads,
                group_bytes: code.group_bytes,
                parameters,
                overflow: if rest.is_empty() { None } else { Some(self.upload(&rest)?) },
            };
            if let Some(address) = self.kernels.insert(KernelId(id), loaded).and_then(|replaced| replaced.overflow) {
                // SAFETY: only the replaced kernel knew the allocation.
                unsafe { self.driver.free(address) }?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, queue: Queue, launch: &Launch) -> Result<()> {
        let kernel = self.kernels.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?;
        launch.check(&kernel.signature, |id| self.spec(id))?;
        let blocks = match i32::try_from(launch.items.div_ceil(kernel.threads.into())) {
            Ok(0) => return Ok(()),
            Ok(blocks) => blocks as u32,
            Err(_) => return Err(DeviceError::Invalid(format!("{} items are too many for a launch", launch.items))),
        };
        let words: Vec<u64> = std::iter::once(launch.items)
            .chain(launch.buffers.iter().map(|id| self.buffers[id].address))
            .chain(launch.arguments.iter().map(|argument| argument.bits))
            .chain([kernel.overflow.unwrap_or(0)])
            .collect();
        let pointers = words.iter().map(std::ptr::from_ref).chain([kernel.parameters.as_ptr()]);
        let mut operands: Vec<_> = pointers.map(|pointer| pointer.cast::<c_void>().cast_mut()).collect();
        let grid = Grid { blocks, threads: kernel.threads, group_bytes: kernel.group_bytes };
        // SAFETY: these are the operands that `Code` declares, and the launch was checked against the kernel.
        unsafe { self.driver.launch(queue, kernel.function, grid, &mut operands) }
    }

    fn signal(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.driver.signal(queue, event)
    }

    fn wait(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.driver.wait(queue, event)
    }

    fn finish(&mut self) -> Result<()> {
        self.driver.finish()
    }
}

impl Drop for Gpu {
    /// The context may outlive this device, if something else in the process uses the card.
    fn drop(&mut self) {
        self.buffers.drain().for_each(|(_, buffer)| _ = buffer.free(self.driver.as_mut()));
        for address in self.kernels.values().filter_map(|kernel| kernel.overflow) {
            // SAFETY: the allocation is live, and is not used again.
            let _ = unsafe { self.driver.free(address) };
        }
    }
}
