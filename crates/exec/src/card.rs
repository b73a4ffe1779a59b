//! A worker's GPU, as a foreign program uses it.
//!
//! All work goes to the default stream, in order. Only snapshots are read on another.

mod code;
mod driver;
mod memory;

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ptr::null_mut;

use blastema_conduit::{Command, Description, Wire, status};
use blastema_device::hash::Digest;
use blastema_device::{
    BufferId, BufferSpec, Device, DeviceError, DeviceInfo, DeviceKind, Event, KernelId, Launch, Place, Queue, Result,
};
use blastema_kernel::Kernel;
use blastema_remote::foreign::{ForeignDevice, Hardware};
use blastema_remote::protocol::ChunkId;

use self::code::{Function, Module};
pub use self::driver::code_of;
use self::driver::{Driver, Handle, cuda, failure};
use self::memory::Buffer;
use crate::system;

const MAIN: Handle = null_mut();
/// More than any driver has so far.
const DEVICE_ATTRIBUTES: i32 = 192;
/// Of modules, of functions and of events.
const OBJECT_LIMIT: usize = 1 << 18;
const PRINTED_LIMIT: u64 = 8 << 20;

/// What CUDA may refuse a program without harm.
type Outcome<T> = std::result::Result<T, i32>;

struct Card {
    driver: Driver,
    device: i32,
    info: DeviceInfo,
    description: Description,
    /// The addresses that were reserved for the program.
    arena: std::ops::Range<u64>,
    /// By the address that the program knows.
    buffers: BTreeMap<u64, Buffer>,
    /// The place and size of module variables, by the address that the program knows.
    variables: BTreeMap<u64, (u64, u64)>,
    modules: HashMap<u32, Module>,
    functions: HashMap<u32, Function>,
    /// Each with whether it has been recorded since the last reset.
    events: HashMap<u32, (Handle, bool)>,
    hash_kernel: Handle,
    /// The address and size of the hash kernel's table and sums.
    hash_scratch: (u64, u64),
    drain_stream: Handle,
    drain_event: Handle,
    printed: File,
}

// SAFETY: a worker opens and drives its card on one thread, where the context is current.
unsafe impl Send for Card {}

fn invalid<T>(problem: &str) -> Result<T> {
    Err(DeviceError::Invalid(problem.into()))
}

fn unreadable(error: io::Error) -> DeviceError {
    DeviceError::Failed(format!("cannot keep what kernels print: {error}"))
}

/// Opens a GPU for this worker process, whose standard output it takes over.
pub fn open_card(ordinal: usize) -> Result<Hardware> {
    system::recycle_large_allocations();
    let driver = Driver::open()?;
    let unusable = |error| {
        let advice = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
        let cause = code_of(&error).map_or(error.to_string(), |code| format!("CUDA error {code}; {advice}"));
        DeviceError::Unavailable(format!("GPU {ordinal} cannot be used: {cause}"))
    };
    Ok(Hardware::Foreign(Box::new(Card::open(driver, ordinal.try_into().unwrap_or(i32::MAX)).map_err(unusable)?)))
}

impl Card {
    fn open(driver: Driver, ordinal: i32) -> Result<Self> {
        let printed = system::capture_output().map_err(unreadable)?;
        let (mut device, mut context, mut version) = (0, null_mut(), 0);
        cuda!(driver, cuInit(0)).check()?;
        cuda!(driver, cuDriverGetVersion(&mut version)).check()?;
        cuda!(driver, cuDeviceGet(&mut device, ordinal)).check()?;
        cuda!(driver, cuDevicePrimaryCtxRetain(&mut context, device)).check()?;
        cuda!(driver, cuCtxSetCurrent(context)).check()?;

        let (mut name, mut uuid, mut free_bytes, mut total_bytes) = ([0_u8; 256], [0; 16], 0, 0);
        cuda!(driver, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)).check()?;
        cuda!(driver, cuDeviceGetUuid_v2(&mut uuid, device)).check()?;
        cuda!(driver, cuMemGetInfo_v2(&mut free_bytes, &mut total_bytes)).check()?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let attribute = |which| {
            let mut value = 0;
            cuda!(driver, cuDeviceGetAttribute(&mut value, which, device)).outcome().map_or(0, |()| value)
        };
        let attributes = (0..DEVICE_ATTRIBUTES).map(attribute).collect();
        let detail = format!("{name}, CUDA {}.{}", version / 1000, version % 1000 / 10);

        let (mut module, mut hash_kernel, mut drain_stream, mut drain_event) = (null_mut(), MAIN, MAIN, null_mut());
        let ptx = concat!(include_str!("card/hash.ptx"), "\0");
        cuda!(driver, cuModuleLoadData(&mut module, ptx.as_ptr().cast())).check()?;
        cuda!(driver, cuModuleGetFunction(&mut hash_kernel, module, c"hash_chunks".as_ptr())).check()?;
        // A stream that does not wait for the default one, and an event without a time.
        cuda!(driver, cuStreamCreate(&mut drain_stream, 1)).check()?;
        cuda!(driver, cuEventCreate(&mut drain_event, 2)).check()?;
        Ok(Self {
            driver,
            device,
            info: DeviceInfo { kind: DeviceKind::Gpu, detail, free_bytes: Some(free_bytes) },
            description: Description { name, uuid, total_bytes, attributes },
            arena: 0..0,
            buffers: BTreeMap::new(),
            variables: BTreeMap::new(),
            modules: HashMap::new(),
            functions: HashMap::new(),
            events: HashMap::new(),
            hash_kernel,
            hash_scratch: (0, 0),
            drain_stream,
            drain_event,
            printed,
        })
    }

    fn stream(&self, queue: Queue) -> Handle {
        if queue == Queue::MAIN { MAIN } else { self.drain_stream }
    }

    /// Waits for all work, so that a refusal is never an earlier kernel's fault in disguise.
    fn answer<T: Wire>(&mut self, call: impl FnOnce(&mut Self) -> Outcome<T>) -> Result<Vec<u8>> {
        self.finish()?;
        Ok(call(self).encoded())
    }

    fn record(&mut self, event: u32) -> Result<()> {
        let mut handle = self.events.get(&event).map_or(null_mut(), |known| known.0);
        if handle.is_null() {
            if self.events.len() == OBJECT_LIMIT {
                return Err(failure(status::OUT_OF_MEMORY));
            }
            cuda!(self.driver, cuEventCreate(&mut handle, 0)).check()?;
        }
        self.events.insert(event, (handle, true));
        cuda!(self.driver, cuEventRecord(handle, MAIN)).check()
    }

    fn elapsed(&self, events: [u32; 2]) -> Outcome<f32> {
        let recorded = |event| self.events.get(&event).filter(|known| known.1).map(|known| known.0);
        let ([start, end], mut time) = (events.map(|event| recorded(event).ok_or(status::NOT_FOUND)), 0.0);
        let (start, end) = (start?, end?);
        cuda!(self.driver, cuEventElapsedTime(&mut time, start, end)).outcome().map(|()| time)
    }

    fn limit(&self, limit: i32) -> Outcome<u64> {
        let mut value = 0;
        cuda!(self.driver, cuCtxGetLimit(&mut value, limit)).outcome().map(|()| value)
    }

    /// Some limits cannot be set once kernels have run, as they have when this is replayed.
    fn set_limit(&self, limit: i32, value: u64) -> Outcome<()> {
        if self.limit(limit) == Ok(value) { Ok(()) } else { cuda!(self.driver, cuCtxSetLimit(limit, value)).outcome() }
    }

    fn printed_bytes(&mut self) -> Result<u64> {
        system::flush_c_streams();
        self.printed.stream_position().map_err(unreadable)
    }

    fn take_printed(&mut self) -> io::Result<Vec<u8>> {
        system::flush_c_streams();
        let mut text = vec![];
        self.printed.rewind()?;
        (&self.printed).take(PRINTED_LIMIT).read_to_end(&mut text)?;
        self.printed.set_len(0)?;
        self.printed.rewind().map(|()| text)
    }
}

impl ForeignDevice for Card {
    fn execute(&mut self, mut data: &[u8]) -> Result<Vec<u8>> {
        let Some(command) = Command::take(&mut data) else { return invalid("a command cannot be read") };
        match command {
            Command::Launch { launch } => self.launch_kernel(launch, data)?,
            Command::Upload { to } => self.upload(to, data)?,
            Command::Copy { from, to } => self.copy_region(from, to)?,
            Command::Fill { to, unit, value } => self.fill(to, unit, value)?,
            Command::Record { event } => self.record(event)?,
            Command::ImagePart { module } => self.add_to_image(module, data)?,
            Command::BindGlobal { module, name, address } => self.bind(module, &name, address)?,
            Command::Unload { module } => self.unload(module)?,
            Command::Download { from } => {
                let mut answer = self.download(from)?;
                self.printed_bytes()?.put(&mut answer);
                return Ok(answer);
            }
            Command::Printed => return self.take_printed().map_err(unreadable),
            Command::Describe => return self.answer(|card| Ok(card.description.clone())),
            Command::Reserve { model, .. } if model != self.info.detail => {
                return Err(DeviceError::Unavailable(format!("it has {}, and not {model}", self.info.detail)));
            }
            Command::Reserve { base, bytes, .. } => return self.answer(|card| card.reserve(base, bytes)),
            Command::Load { module, .. } => return self.answer(|card| card.load_module(module)),
            Command::FindGlobals { module, names } => return self.answer(|card| card.find_variables(module, &names)),
            Command::Function { module, function, name } => {
                return self.answer(|card| card.find_function(module, function, &name));
            }
            Command::SetAttribute { function, attribute, value, .. } => {
                return self.answer(|card| card.set_attribute(function, attribute, value));
            }
            Command::Occupancy { function, threads, shared_bytes } => {
                return self.answer(|card| card.occupancy(function, threads, shared_bytes));
            }
            Command::SetLimit { limit, value } => return self.answer(|card| card.set_limit(limit, value)),
            Command::Limit { limit } => return self.answer(|card| card.limit(limit)),
            Command::Elapsed { start, end } => return self.answer(|card| card.elapsed([start, end])),
            _ => invalid("that command is not for a worker")?,
        }
        Ok(vec![])
    }

    fn hash(&mut self, chunks: &[ChunkId]) -> Result<Vec<Digest>> {
        self.hash_chunks(chunks)
    }

    fn reset(&mut self) -> Result<()> {
        self.finish()?;
        Vec::from_iter(self.modules.keys().copied()).into_iter().try_for_each(|module| self.unload(module))?;
        self.variables.clear();
        self.events.values_mut().for_each(|known| known.1 = false);
        self.take_printed().map(drop).map_err(unreadable)
    }
}

impl Device for Card {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.add_buffer(id, spec)
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.remove_buffer(id)
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        let to = self.locate_place(to, bytes.len() as u64)?;
        cuda!(self.driver, cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len() as u64, self.stream(queue))).check()
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        self.read_at(self.stream(queue), self.locate_place(from, bytes.len() as u64)?, bytes)
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        let bytes = elements.saturating_mul(self.buffer(from.buffer)?.spec.element.bytes() as u64);
        let (from, to) = (self.locate_place(from, bytes)?, self.locate_place(to, bytes)?);
        cuda!(self.driver, cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream(queue))).check()
    }

    fn load(&mut self, _: KernelId, _: &[Kernel]) -> Result<()> {
        invalid("this worker was started for a foreign program")
    }

    fn launch(&mut self, _: Queue, launch: &Launch) -> Result<()> {
        Err(launch.kernel.unknown())
    }

    /// Snapshots need only one event.
    fn signal(&mut self, queue: Queue, _: Event) -> Result<()> {
        cuda!(self.driver, cuEventRecord(self.drain_event, self.stream(queue))).check()
    }

    fn wait(&mut self, queue: Queue, _: Event) -> Result<()> {
        cuda!(self.driver, cuStreamWaitEvent(self.stream(queue), self.drain_event, 0)).check()
    }

    fn finish(&mut self) -> Result<()> {
        cuda!(self.driver, cuStreamSynchronize(MAIN)).check()
    }
}
