//! Finding functions by name, and saying what is not supported.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_void};
use std::sync::Mutex;

use blastema_conduit::status::*;

use crate::abi::{self, Out, Result, lock};

const PER_THREAD_STREAM: u64 = 2;
/// Names whose meaning changed since CUDA 11: the first release of each form, and its suffix. Any other means its
/// latest form.
const CHANGES: [(&str, &[(i32, &str)]); 5] = [
    ("cuCtxCreate", &[(0, "_v2"), (11040, "_v3"), (12050, "_v4")]),
    ("cuCtxGetDevice", &[(0, ""), (13000, "_v2")]),
    ("cuCtxSynchronize", &[(0, ""), (13000, "_v2")]),
    ("cuGetProcAddress", &[(0, ""), (12000, "_v2")]),
    ("cuStreamGetCtx", &[(0, ""), (12050, "_v2")]),
];
/// NVIDIA's compilers ask for private tables too, and do without them.
const COMPILERS: [&str; 3] = ["libnvrtc", "libnvJitLink", "libnvvm"];

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> u64;
    /// Fills a `Dl_info`, which begins with the file's name.
    fn dladdr(address: u64, info: *mut [u64; 4]) -> i32;
    fn backtrace(frames: *mut u64, count: i32) -> i32;
}

fn say_once(message: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SAID).insert(message.clone()) {
        abi::say(message);
    }
}

pub fn refuse(what: &str) -> i32 {
    say_once(format!("{what} is not supported"));
    NOT_SUPPORTED
}

fn exported(name: String) -> Option<u64> {
    const LAZY_IF_LOADED: i32 = 1 | 4;
    let name = CString::new(name).ok()?;
    // SAFETY: the names end in NUL, and the library is this one.
    Some(unsafe { dlsym(dlopen(c"libcuda.so.1".as_ptr(), LAZY_IF_LOADED), name.as_ptr()) }).filter(|&found| found != 0)
}

fn find(name: &str, version: i32, flags: u64) -> Option<u64> {
    let suffixes = match CHANGES.iter().find(|change| change.0 == name) {
        Some((_, forms)) => vec![forms.iter().rfind(|form| form.0 <= version)?.1],
        None => vec!["_v3", "_v2", ""],
    };
    let streams: &[_] = if flags & PER_THREAD_STREAM == 0 { &[""] } else { &["_ptsz", "_ptds", ""] };
    let forms =
        suffixes.into_iter().flat_map(|suffix| streams.iter().map(move |stream| format!("{name}{suffix}{stream}")));
    forms.filter(|_| name.starts_with("cu")).find_map(exported)
}

fn look_up(name: u64, function: Out<u64>, version: i32, flags: u64) -> Result<bool> {
    let found = find(&abi::string(name)?, version, flags);
    function.set(found.unwrap_or(0)).map(|()| found.is_some())
}

/// The file of the code that called this library.
fn caller() -> Option<String> {
    let file = |address| {
        let mut info = [0; 4];
        // SAFETY: it fills the structure.
        (unsafe { dladdr(address, &mut info) } != 0).then(|| abi::string(info[0]).ok())?
    };
    let mut frames = [0; 32];
    // SAFETY: it fills at most that many.
    let count = unsafe { backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    frames.into_iter().take(count as usize).filter_map(file).find(|file| !file.contains("/libcuda.so"))
}

exports! {
    [cuGetProcAddress](name: u64, function: Out<u64>, version: i32, flags: u64) {
        abi::require(look_up(name, function, version, flags)?, NOT_FOUND)
    }
    [cuGetProcAddress_v2 cudaGetDriverEntryPointByVersion cudaGetDriverEntryPointByVersion_ptsz]
    (name: u64, function: Out<u64>, version: i32, flags: u64, is_missing: Out<i32>) {
        is_missing.set_if_wanted((!look_up(name, function, version, flags)?).into())
    }
    [cudaGetDriverEntryPoint cudaGetDriverEntryPoint_ptsz]
    (name: u64, function: Out<u64>, flags: u64, is_missing: Out<i32>) {
        is_missing.set_if_wanted((!look_up(name, function, 12000, flags)?).into())
    }
    // NVIDIA's own runtime cannot start without these undocumented tables.
    [cuGetExportTable cudaGetExportTable](table: Out<u64>) {
        let file = caller().unwrap_or_else(|| "the program".into());
        if !COMPILERS.iter().any(|compiler| file.contains(compiler)) {
            say_once(format!(
                "{file} has NVIDIA's CUDA runtime linked into it, which cannot use a virtual GPU. Link it again with \
                 `nvcc -cudart shared`, or set NVCC_APPEND_FLAGS=\"-cudart shared\" for its build"
            ));
        }
        table.set_if_wanted(0).and(Err(NOT_SUPPORTED))
    }
}
