//! The boundary with C. Whatever pointer a program passes is taken at its word, as NVIDIA's libraries take it.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use blastema_conduit::status::{INVALID_HANDLE, INVALID_VALUE};

pub type Result<T = ()> = std::result::Result<T, i32>;
/// Any of CUDA's opaque pointers.
pub type Handle = usize;

/// Exports a function under each of its names. Those of the runtime bind a context first, and remember an error.
macro_rules! exports {
    ($([$($name:ident)+] $parameters:tt $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> i32 {
            $crate::abi::call(const { $crate::abi::is_runtime(stringify!($name)) }, move || $body)
        }
    )+)*};
}

pub const fn is_runtime(name: &str) -> bool {
    matches!(name.as_bytes(), [b'c', b'u', b'd', b'a', ..] | [b'_', ..])
}

pub fn call(is_runtime: bool, body: impl FnOnce() -> Result) -> i32 {
    if is_runtime {
        crate::contexts::bind_for_runtime();
    }
    let code = body().err().unwrap_or(0);
    if is_runtime && code != 0 {
        crate::errors::remember(code);
    }
    code
}

pub fn require(holds: bool, otherwise: i32) -> Result {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Result {
        require(!self.0.is_null(), INVALID_VALUE)?;
        // SAFETY: the program vouches for the pointer.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub fn set_if_wanted(&self, value: T) -> Result {
        self.set(value).or(Ok(()))
    }
}

pub fn text(address: u64) -> Result<&'static CStr> {
    require(address != 0, INVALID_VALUE)?;
    // SAFETY: the program vouches for the string while its call lasts.
    Ok(unsafe { CStr::from_ptr(address as *const c_char) })
}

pub fn string(address: u64) -> Result<String> {
    Ok(text(address)?.to_string_lossy().into_owned())
}

/// The program's memory.
pub fn bytes(address: u64, length: u64) -> &'static [u8] {
    // SAFETY: the program vouches for the range while its call lasts, and callers have refused null.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) } }
}

pub fn bytes_mut(address: u64, length: u64) -> &'static mut [u8] {
    // SAFETY: as for `bytes`.
    if length == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length as usize) } }
}

/// The element of an array of the program's.
pub fn read<T: Copy>(address: u64, index: usize) -> Result<T> {
    require(address != 0, INVALID_VALUE)?;
    // SAFETY: the program vouches for the array, and callers ask only for types without invalid values.
    Ok(unsafe { (address as *const T).add(index).read_unaligned() })
}

pub fn write(address: u64, value: &[u8]) -> Result {
    require(address != 0, INVALID_VALUE).map(|()| bytes_mut(address, value.len() as u64).copy_from_slice(value))
}

/// Writes a C string, cut to fit.
pub fn write_text(address: u64, room: i32, text: &str) -> Result {
    require(room > 0, INVALID_VALUE)?;
    write(address, &[&text.as_bytes()[..text.len().min(room as usize - 1)], &[0]].concat())
}

/// Objects that the program knows by handles. Those look like pointers, and each table has its own.
pub struct Table<T> {
    first: Handle,
    slots: Vec<Option<T>>,
    vacant: Vec<usize>,
}

impl<T> Table<T> {
    pub const fn new(kind: usize) -> Self {
        Self { first: first_handle(kind), slots: vec![], vacant: vec![] }
    }

    pub fn insert(&mut self, value: T) -> Handle {
        let index = self.vacant.pop().unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = Some(value);
        self.first + index
    }

    pub fn index(&self, handle: Handle) -> usize {
        handle.wrapping_sub(self.first)
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        let index = self.index(handle);
        self.slots.get_mut(index).and_then(Option::as_mut).ok_or(INVALID_HANDLE)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        let index = self.index(handle);
        let value = self.slots.get_mut(index).and_then(Option::take).ok_or(INVALID_HANDLE)?;
        self.vacant.push(index);
        Ok(value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }
}

/// Below the arenas, and far from anything that a process maps.
pub const fn first_handle(kind: usize) -> Handle {
    0x0b00_0000_0000 + (kind << 32)
}

unsafe extern "C" {
    static stdout: *mut c_void;
    fn fwrite(bytes: *const u8, size: usize, count: usize, stream: *mut c_void) -> usize;
    fn fflush(stream: *mut c_void) -> i32;
    fn _exit(status: i32) -> !;
    fn mmap(at: u64, bytes: u64, access: i32, flags: i32, file: i32, offset: i64) -> u64;
    fn munmap(at: u64, bytes: u64) -> i32;
    fn pthread_atfork(before: usize, in_parent: usize, in_child: extern "C" fn()) -> i32;
}

/// Through C's stream, so that it keeps its place among what the program prints.
pub fn print(text: &[u8]) {
    // SAFETY: the text is live, and the stream is the C library's.
    unsafe {
        fwrite(text.as_ptr(), 1, text.len(), stdout);
        fflush(stdout);
    }
}

pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("blastema: {message}\n").as_bytes());
}

/// Ends the program. One that ignored an error would go on to print wrong results.
pub fn stop(message: impl Display) -> ! {
    say(message);
    // SAFETY: the stream is the C library's. Exit handlers are skipped, since they would call us again.
    unsafe {
        fflush(stdout);
        _exit(1)
    }
}

pub fn after_fork(in_child: extern "C" fn()) {
    // SAFETY: the other handlers may be null.
    unsafe { pthread_atfork(0, 0, in_child) };
}

const PRIVATE_ANONYMOUS: i32 = 0x22;
const NO_RESERVE: i32 = 0x4000;

/// Keeps host memory from ever having these addresses, and says whether they were free.
pub fn reserve(address: u64, bytes: u64) -> bool {
    // SAFETY: the address is only a hint, so nothing is replaced.
    let given = unsafe { mmap(address, bytes, 0, PRIVATE_ANONYMOUS | NO_RESERVE, -1, 0) };
    if given != address && given != u64::MAX {
        release(given, bytes);
    }
    given == address
}

/// Pages of zeros, to be read and written.
pub fn allocate(bytes: u64) -> Option<u64> {
    // SAFETY: a new mapping at an address of the system's choice disturbs nothing.
    Some(unsafe { mmap(0, bytes, 3, PRIVATE_ANONYMOUS, -1, 0) }).filter(|&address| address != u64::MAX)
}

/// Undoes [`reserve`] or [`allocate`].
pub fn release(address: u64, bytes: u64) {
    // SAFETY: the mapping is one of ours.
    unsafe { munmap(address, bytes) };
}
