//! Compiled code in this process.

use std::error::Error;
use std::io::Write;
use std::path::Path;

/// The `launch` of the printed C.
#[repr(C)]
pub struct Bindings {
    pub buffers: *const *mut u8,
    pub arguments: *const u64,
    pub parameters: *const u64,
}

// SAFETY: these are only addresses. Whoever calls an `Entry` with them answers for what it does there.
unsafe impl Sync for Bindings {}

pub type Entry = unsafe extern "C" fn(bindings: &Bindings, first_item: u64, end_item: u64, scratch: *mut u8);

pub struct Library(libloading::Library);

impl Library {
    /// Loads a private copy of a library that was compiled from this crate's C.
    pub fn load(bytes: &[u8]) -> Result<Self, String> {
        #[cfg(target_os = "linux")]
        if let Ok(library) = Self::from_memory(bytes) {
            return Ok(library);
        }
        Self::from_temporary_file(bytes).map_err(|error| format!("compiled code did not load: {error}"))
    }

    /// Works where no folder is both writable and executable, and leaves nothing behind a killed run.
    #[cfg(target_os = "linux")]
    fn from_memory(bytes: &[u8]) -> Result<Self, Box<dyn Error>> {
        use std::os::fd::AsRawFd;
        use std::sync::atomic::{AtomicU64, Ordering};

        static LOADED: AtomicU64 = AtomicU64::new(0);
        let mut file = std::fs::File::from(rustix::fs::memfd_create("kernels", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        // The loader knows libraries by path, and descriptors are reused. So the path spells a serial number in
        // steps that lead nowhere.
        let serial = format!("{:b}", LOADED.fetch_add(1, Ordering::Relaxed)).replace('0', "/").replace('1', "./");
        Self::open(Path::new(&format!("/proc/self/fd/{serial}{}", file.as_raw_fd())))
    }

    fn from_temporary_file(bytes: &[u8]) -> Result<Self, Box<dyn Error>> {
        let mut file = tempfile::Builder::new().prefix("blastema-").rand_bytes(16).tempfile()?;
        file.write_all(bytes)?;
        Self::open(file.path())
    }

    fn open(path: &Path) -> Result<Self, Box<dyn Error>> {
        // SAFETY: the printed C has no initialisers or finalisers.
        Ok(Self(unsafe { libloading::Library::new(path) }?))
    }

    /// Reads a `const u64`.
    pub fn number(&self, name: &str) -> Result<u64, String> {
        // SAFETY: callers name only symbols that the printed C defines with this type.
        unsafe { self.0.get::<*const u64>(name).map(|address| **address) }.map_err(|error| error.to_string())
    }

    /// A kernel's function, which is valid while the library is loaded.
    pub fn entry(&self, name: &str) -> Result<Entry, String> {
        // SAFETY: callers name only symbols that the printed C defines with this type.
        unsafe { self.0.get::<Entry>(name).map(|entry| *entry) }.map_err(|error| error.to_string())
    }
}
