//! Finds and calls NVIDIA's run-time compiler.
//!
//! The library is opened here and not by cudarc, which looks only on the loader's path and panics if it is missing.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use blastema_codegen::cache::Key;
use blastema_device::{DeviceError, Result};
use libloading::Library;

/// The first release whose kernels take 32 KB of parameters.
pub(crate) const OLDEST_CUDA: (i32, i32) = (12, 1);

/// Warnings are off because generated code has unused values. The highest level of register use has the assembler
/// overlap more chains of dependent operations, within the same launch bounds.
const OPTIONS: [&str; 7] = [
    "--std=c++17",
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--disable-warnings",
    "--ptxas-options=--register-usage-level=10",
];

type Program = *mut c_void;
type Strings = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// An NVRTC and the architecture that it compiles for.
pub(crate) struct Nvrtc {
    /// Never closed, since it leaves handlers behind for the end of each thread.
    library: &'static Library,
    /// A bare name if the loader found it.
    path: PathBuf,
    version: (i32, i32),
    /// `sm_N`, or `compute_N` when the GPU is newer than the compiler and the driver must finish the job.
    target: String,
}

impl Nvrtc {
    /// The first NVRTC that can serve `architecture`, under a driver for CUDA `driver_major` if there is one.
    pub fn find(architecture: u32, driver_major: Option<i32>) -> Result<Self> {
        let chosen = std::env::var_os("BLASTEMA_NVRTC").filter(|path| !path.is_empty()).map(PathBuf::from);
        let candidates = match &chosen {
            Some(folder) if folder.is_dir() => libraries_in(folder),
            Some(file) => vec![file.clone()],
            None => usual_places(),
        };
        let mut problems = String::new();
        for path in candidates {
            match Self::open(&path, architecture, driver_major) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(problem) if chosen.is_some() || path.exists() => {
                    problems += &format!("; {}: {problem}", path.display());
                }
                Err(_) => {}
            }
        }
        let place = chosen.map_or(String::new(), |path| format!(" at BLASTEMA_NVRTC={}", path.display()));
        let package = if driver_major == Some(12) { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        Err(DeviceError::Unavailable(format!(
            "found no usable NVRTC, NVIDIA's run-time compiler{place}{problems}. Install the CUDA toolkit or run \
             `pip install {package}`, or set BLASTEMA_NVRTC to libnvrtc.so or its folder"
        )))
    }

    fn open(path: &Path, architecture: u32, driver_major: Option<i32>) -> std::result::Result<Self, String> {
        // SAFETY: the file is NVIDIA's library, or one that the user has named as such.
        let library = unsafe { Library::new(path) }.map_err(describe)?;
        let library = Box::leak(Box::new(library));
        let mut nvrtc = Self { library, path: path.into(), version: (0, 0), target: String::new() };
        let (major, minor, architectures) = nvrtc.abilities().map_err(describe)?;
        if (major, minor) < OLDEST_CUDA {
            return Err(format!("version {major}.{minor} is older than {}.{}", OLDEST_CUDA.0, OLDEST_CUDA.1));
        }
        if driver_major.is_some_and(|driver| driver < major) {
            return Err(format!("version {major}.{minor} is newer than the driver"));
        }
        nvrtc.version = (major, minor);
        nvrtc.target = target(architecture, &architectures)
            .ok_or_else(|| format!("version {major}.{minor} does not compile for sm_{architecture}"))?;
        // NVRTC opens this by name, which off the loader's path works only if it is open already. If it is missing,
        // compiling says so.
        // SAFETY: it is part of the same library.
        std::mem::forget(unsafe { Library::new(path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"))) });
        Ok(nvrtc)
    }

    /// The version and the supported architectures.
    fn abilities(&self) -> std::result::Result<(c_int, c_int, Vec<c_int>), libloading::Error> {
        type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the signatures are those of nvrtc.h, and the list has the length that NVRTC asks for.
        unsafe {
            self.library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
            self.library.get::<Query>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            self.library.get::<Query>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Ok((major, minor, architectures))
        }
    }

    pub fn key(&self, source: &str) -> Key {
        Key::new(source, &format!("NVRTC {:?}", self.version), &self.target, &OPTIONS)
    }

    /// A cubin, or PTX ending in a NUL.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.run(source).map_err(describe).flatten().map_err(DeviceError::Compile)
    }

    fn run(&self, source: &str) -> std::result::Result<std::result::Result<Vec<u8>, String>, libloading::Error> {
        type Create =
            unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

        let text = |text: &str| CString::new(text).expect("generated text has no NUL");
        let (source, target) = (text(source), text(&format!("--gpu-architecture={}", self.target)));
        // NVRTC's own cache would repeat ours, and goes through the driver.
        let uncached = (self.version >= (13, 0)).then_some("--no-cache");
        let options: Vec<_> = OPTIONS.into_iter().chain(uncached).map(text).chain([target]).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: the signatures are those of nvrtc.h; the strings outlive the calls; a buffer has the size that
        // NVRTC gave for it; and the program is not used after it is destroyed.
        unsafe {
            let create = self.library.get::<Create>("nvrtcCreateProgram")?;
            let status = create(&mut program, source.as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null());
            if status != 0 {
                return Ok(Err(format!("NVRTC did not start (status {status})")));
            }
            let fetch = |what: &str| {
                let mut size = 0;
                self.library.get::<GetSize>(&format!("nvrtcGet{what}Size"))?(program, &mut size);
                let mut bytes = vec![0; size];
                self.library.get::<GetBytes>(&format!("nvrtcGet{what}"))?(program, bytes.as_mut_ptr());
                Ok::<_, libloading::Error>(bytes)
            };
            let compile = self.library.get::<Compile>("nvrtcCompileProgram")?;
            let outcome = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => Ok(fetch(if self.target.starts_with("sm_") { "CUBIN" } else { "PTX" })?),
                status => {
                    let log = fetch("ProgramLog")?;
                    Err(format!("NVRTC status {status}: {}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
                }
            };
            self.library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            Ok(outcome)
        }
    }
}

impl std::fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{} ({})", self.version.0, self.version.1, self.path.display())
    }
}

/// The loader's own words are in the error's source.
fn describe(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}

fn target(architecture: u32, supported: &[c_int]) -> Option<String> {
    let nearest = supported.iter().map(|&known| known as u32).filter(|&known| known <= architecture).max()?;
    Some(format!("{}_{nearest}", if nearest == architecture { "sm" } else { "compute" }))
}

static PACKAGE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders from which the Python that runs this code imports, where NVIDIA's wheels may be. Only the first
/// call counts.
pub fn look_for_nvrtc_in(package_folders: Vec<PathBuf>) {
    _ = PACKAGE_FOLDERS.set(package_folders);
}

/// The loader's path, then toolkits, then NVIDIA's wheels in the Python environments at hand.
fn usual_places() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let mut toolkits: Vec<_> = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable).collect();
    toolkits.extend(children(Path::new("/usr/local"), "cuda").into_iter().chain(["/opt/cuda".into()]));
    let mut folders: Vec<_> = toolkits.iter().flat_map(|root| [root.join("lib64"), root.join("lib")]).collect();

    let mut prefixes: Vec<_> = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).collect();
    prefixes.extend(std::env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.to_owned())));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    prefixes.extend(std::env::split_paths(&search_path).filter_map(|bin| Some(bin.parent()?.to_owned())));
    prefixes.extend(variable("HOME").map(|home| home.join(".local")));
    let mut packages = PACKAGE_FOLDERS.get().cloned().unwrap_or_default();
    // A relative path would load code from wherever the program happens to be run.
    for prefix in prefixes.iter().filter(|prefix| prefix.is_absolute()) {
        for python in children(&prefix.join("lib"), "python3") {
            packages.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
        }
    }
    let wheels = packages.iter().flat_map(|folder| children(&folder.join("nvidia"), "cu"));
    folders.extend(wheels.map(|wheel| wheel.join("lib")));

    let mut places = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"].map(PathBuf::from).to_vec();
    for library in folders.iter().filter(|folder| folder.is_absolute()).flat_map(|folder| libraries_in(folder)) {
        if !places.contains(&library) {
            places.push(library);
        }
    }
    places
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    children(folder, "libnvrtc.so")
}

/// The entries whose names start with `prefix`, in reverse order so that later versions tend to come first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_newer_than_the_compiler_gets_ptx() {
        let targets = [70, 90, 120].map(|architecture| target(architecture, &[75, 90, 80]));
        assert_eq!(targets, [None, Some("sm_90".into()), Some("compute_90".into())]);
    }

    #[test]
    fn a_file_that_is_no_library_is_described() {
        let problem = Nvrtc::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"), 90, None).err().unwrap();
        assert!(problem.contains("Cargo.toml"), "{problem}");
    }
}
