//! A real GPU, through NVIDIA's driver.
//!
//! Every call first makes the card's context current, since a device may move between threads and share one with
//! other cards. cudarc's owning types are not used: they order streams by events of their own on every launch.

use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use blastema_codegen::cache::Cache;
use blastema_device::{DeviceError, DeviceInfo, DeviceKind, Event, Queue, Result};
use cudarc::driver::result::{self as cuda, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use crate::driver::{Address, Driver, Function, Grid, Mapping};
use crate::nvrtc::{Nvrtc, OLDEST_CUDA};
use crate::source::Module;
use crate::streams::Streams;

/// NVRTC recurses along chains of dependent values.
const COMPILER_STACK_BYTES: usize = 256 << 20;
/// The first architecture whose kernels take 32 KB of parameters.
const OLDEST_ARCHITECTURE: u32 = 70;

pub(crate) struct Card {
    device: sys::CUdevice,
    context: sys::CUcontext,
    detail: String,
    nvrtc: Nvrtc,
    cache: Cache,
    streams: Streams,
    modules: Vec<sys::CUmodule>,
    functions: Vec<sys::CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Card {}

fn describe(error: DriverError) -> String {
    let text = error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
    format!("{text} (CUDA error {})", error.0 as u32)
}

fn failed(error: DriverError) -> DeviceError {
    DeviceError::Failed(describe(error))
}

/// Starts the driver and counts its cards, without making a context.
pub(crate) fn count() -> Result<usize> {
    // SAFETY: this only opens NVIDIA's library. Every other call of cudarc panics without it.
    if !unsafe { sys::is_culib_present() } {
        let advice = if cfg!(target_os = "macos") {
            "NVIDIA has no driver for macOS; use the CPU"
        } else {
            "no NVIDIA driver is installed (libcuda.so.1 was not found); install one, or use the CPU"
        };
        return Err(DeviceError::Unavailable(advice.into()));
    }
    cuda::init().and_then(|()| cuda::device::get_count()).map(|count| count as usize).map_err(|error| {
        let advice = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
        DeviceError::Unavailable(format!("the NVIDIA driver offers no GPU: {}; {advice}", describe(error)))
    })
}

/// The newest CUDA that the driver runs, as major and minor. Call [`count`] first.
pub(crate) fn driver_version() -> Result<(i32, i32)> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    let asked = unsafe { sys::cuDriverGetVersion(&mut version) }.result();
    asked
        .map_err(|error| DeviceError::Unavailable(format!("the NVIDIA driver has no version: {}", describe(error))))?;
    Ok((version / 1000, version % 1000 / 10))
}

/// The same in every process, however that numbers the cards. It makes no context.
pub(crate) fn identity(ordinal: usize) -> Option<[u8; 16]> {
    let device = cuda::device::get(count().ok().filter(|&count| ordinal < count).and(ordinal.try_into().ok())?).ok()?;
    Some(bytemuck::cast(cuda::device::get_uuid(device).ok()?.bytes))
}

fn no_room(bytes: u64) -> impl Fn(DriverError) -> DeviceError {
    move |error| match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => DeviceError::OutOfMemory { bytes },
        _ => failed(error),
    }
}

impl Card {
    pub fn open(ordinal: usize) -> Result<Self> {
        let count = count()?;
        let unavailable =
            |problem: String| DeviceError::Unavailable(format!("GPU {ordinal} cannot be used: {problem}"));
        let refused = |error| unavailable(describe(error));
        if ordinal >= count {
            return Err(unavailable(format!("this machine has {count}, numbered from 0")));
        }
        let device = cuda::device::get(ordinal as i32).map_err(refused)?;
        // SAFETY: the device came from the driver.
        let attribute = |which| unsafe { cuda::device::get_attribute(device, which) }.map_err(refused);
        let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let architecture = (major * 10 + minor) as u32;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(unavailable(format!("it is sm_{architecture}, and sm_{OLDEST_ARCHITECTURE} is needed")));
        }
        let (major, minor) = driver_version()?;
        if (major, minor) < OLDEST_CUDA {
            let needed = format!("{}.{}", OLDEST_CUDA.0, OLDEST_CUDA.1);
            return Err(unavailable(format!("its driver is for CUDA {major}.{minor}; update it to {needed} or later")));
        }
        Ok(Self {
            detail: format!("{}, sm_{architecture}", cuda::device::get_name(device).map_err(refused)?),
            nvrtc: Nvrtc::find(architecture, Some(major))?,
            // SAFETY: the device came from the driver. Nothing after this can fail, so `drop` releases the context.
            context: unsafe { cuda::primary_ctx::retain(device) }.map_err(refused)?,
            device,
            cache: Cache::from_environment(),
            streams: Streams::default(),
            modules: vec![],
            functions: vec![],
        })
    }

    fn bind(&self) -> Result<()> {
        // SAFETY: the context is retained until `drop`.
        unsafe { cuda::ctx::set_current(self.context) }.map_err(failed)
    }

    /// For giving it work. Binds the context too.
    fn stream(&mut self, queue: impl Into<Option<Queue>>) -> Result<sys::CUstream> {
        self.bind()?;
        self.streams.for_work(queue.into()).map_err(failed)
    }

    /// Compiles on all cores.
    fn images(&self, modules: &[Module]) -> Result<Vec<Vec<u8>>> {
        let (nvrtc, cache, next) = (&self.nvrtc, &self.cache, AtomicUsize::new(0));
        let work = || {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let build = |source| cache.get_or_build(&nvrtc.key(source), || nvrtc.compile(source));
            claimed.map_while(|index| Some((index, build(&modules.get(index)?.source)))).collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(modules.len());
        let mut images = std::thread::scope(|scope| {
            let start = |_| std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work);
            let workers: Vec<_> = (0..threads).flat_map(start).collect();
            let done = workers.into_iter().flat_map(|worker| worker.join().expect("compiling does not panic"));
            done.collect::<Vec<_>>()
        });
        // Something is left only if no thread could start.
        images.extend(work());
        images.sort_by_key(|&(index, _)| index);
        images.into_iter().map(|(_, image)| image).collect()
    }
}

impl Driver for Card {
    fn info(&self) -> DeviceInfo {
        let free = self.bind().ok().and_then(|()| cuda::mem_get_info().ok());
        DeviceInfo { kind: DeviceKind::Gpu, detail: self.detail.clone(), free_bytes: free.map(|(free, _)| free as u64) }
    }

    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let stream = self.stream(None)?;
        let (_, total) = cuda::mem_get_info().map_err(failed)?;
        // The driver calls an absurd size invalid, and a size of zero too.
        let size = usize::try_from(bytes).ok().filter(|&size| size <= total);
        let size = size.ok_or(DeviceError::OutOfMemory { bytes })?.max(1);
        // SAFETY: the stream is live, and the memory is zeroed before anything else can use it.
        unsafe {
            let address = cuda::malloc_sync(size).map_err(no_room(bytes))?;
            cuda::memset_d8_async(address, 0, size, stream).map_err(failed)?;
            cuda::stream::synchronize(stream).map_err(failed)?;
            Ok(address)
        }
    }

    unsafe fn free(&mut self, address: Address) -> Result<()> {
        self.finish()?;
        // SAFETY: the caller vouches for the address, and nothing is running.
        unsafe { cuda::free_sync(address) }.map_err(failed)
    }

    fn map(&mut self, bytes: u64) -> Result<Mapping> {
        self.bind()?;
        let size = isize::try_from(bytes).map_err(|_| DeviceError::OutOfMemory { bytes })?.max(1) as usize;
        // SAFETY: the memory has that size, and is zeroed before anything else can use it.
        unsafe {
            let (memory, mut on_card) =
                (cuda::malloc_host(size, sys::CU_MEMHOSTALLOC_DEVICEMAP).map_err(no_room(bytes))?, 0);
            memory.cast::<u8>().write_bytes(0, size);
            let found = sys::cuMemHostGetDevicePointer_v2(&mut on_card, memory, 0).result();
            found.inspect_err(|_| _ = cuda::free_host(memory)).map_err(failed)?;
            Ok(Mapping { on_card, on_host: memory.expose_provenance() })
        }
    }

    unsafe fn unmap(&mut self, mapping: Mapping) -> Result<()> {
        self.finish()?;
        // SAFETY: the caller vouches for the mapping, and nothing is running.
        unsafe { cuda::free_host(std::ptr::with_exposed_provenance_mut(mapping.on_host)) }.map_err(failed)
    }

    unsafe fn write(&mut self, queue: Queue, to: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address. The driver has staged pageable memory by the time it returns.
        unsafe { cuda::memcpy_htod_async(to, bytes, self.stream(queue)?) }.map_err(failed)
    }

    unsafe fn read(&mut self, queue: Queue, from: Address, bytes: &mut [u8]) -> Result<()> {
        if !bytes.is_empty() {
            // SAFETY: the caller vouches for the address, and the copy ends while `bytes` is still borrowed.
            unsafe { cuda::memcpy_dtoh_async(bytes, from, self.stream(queue)?) }.map_err(failed)?;
        }
        self.drain(queue)
    }

    unsafe fn copy(&mut self, queue: Queue, from: Address, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        unsafe { cuda::memcpy_dtod_async(to, from, bytes, self.stream(queue)?) }.map_err(failed)
    }

    fn load(&mut self, modules: &[Module]) -> Result<Vec<Function>> {
        let first = self.functions.len();
        self.bind()?;
        for (module, image) in modules.iter().zip(self.images(modules)?) {
            // SAFETY: the image is NVRTC's output, which states its own length.
            let loaded = unsafe { cuda::module::load_data(image.as_ptr().cast()) }.map_err(failed)?;
            self.modules.push(loaded);
            for entry in &module.entries {
                let name = CString::new(entry.name.as_str()).expect("generated names have no NUL");
                // SAFETY: the module stays loaded until `drop`.
                let function = unsafe { cuda::module::get_function(loaded, name) }.map_err(failed)?;
                if entry.group_bytes > 0 {
                    // Arrays and tables together may pass the 48 KB that a kernel gets unasked.
                    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                    // SAFETY: the function came from the driver.
                    unsafe { cuda::function::set_function_attribute(function, limit, entry.group_bytes as i32) }
                        .map_err(failed)?;
                }
                self.functions.push(function);
            }
        }
        Ok((first..self.functions.len()).map(Function).collect())
    }

    unsafe fn launch(
        &mut self,
        queue: Queue,
        function: Function,
        grid: Grid,
        operands: &mut [*mut c_void],
    ) -> Result<()> {
        let (stream, function) = (self.stream(queue)?, self.functions[function.0]);
        let Grid { blocks, threads, group_bytes } = grid;
        // SAFETY: the caller vouches for the operands.
        unsafe { cuda::launch_kernel(function, (blocks, 1, 1), (threads, 1, 1), group_bytes, stream, operands) }
            .map_err(failed)
    }

    fn signal(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.bind()?;
        self.streams.signal(queue, event).map_err(failed)
    }

    fn wait(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.bind()?;
        self.streams.wait(queue, event).map_err(failed)
    }

    fn drain(&mut self, queue: Queue) -> Result<()> {
        self.bind()?;
        self.streams.drain(queue).map_err(failed)
    }

    fn finish(&mut self) -> Result<()> {
        self.bind()?;
        self.streams.finish().map_err(failed)
    }
}

impl Drop for Card {
    /// After a fault every call fails, and releasing the context is what cleans up.
    fn drop(&mut self) {
        let _ = self.finish();
        // SAFETY: nothing is running, and no handle is used again.
        unsafe {
            self.streams.destroy();
            self.modules.iter().for_each(|&module| _ = cuda::module::unload(module));
            let _ = cuda::primary_ctx::release(self.device);
        }
    }
}
