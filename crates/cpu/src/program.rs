//! From the kernels of a load to callable code.
//!
//! Kernels that differ only in name or parameter values share their code. Each large kernel is a source file of its
//! own, compiled beside the others and cached apart from them. Small ones share files, because starting the compiler
//! takes longer than compiling them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use blastema_device::{DeviceError, Result, Signature};
use blastema_kernel::Kernel;
use rustc_hash::FxHashMap;

use crate::c;
use crate::cost::Cost;
use crate::library::{Entry, Library};
use crate::toolchain::Toolchain;

/// In statements.
const SHARED_FILE_SIZE: usize = 1000;
const LARGE_KERNEL_SIZE: usize = 300;

pub struct Program {
    pub signature: Signature,
    pub parameters: Vec<u64>,
    pub cost: Cost,
    pub entry: Entry,
    pub scratch_bytes: u64,
    /// Keeps `entry` valid.
    _library: Arc<Library>,
}

pub struct Sources {
    files: Vec<String>,
    /// Each kernel's file, and its number there.
    places: Vec<(usize, usize)>,
}

impl Sources {
    pub fn of(kernels: &[Kernel], toolchain: &Toolchain) -> Self {
        let mut files: Vec<Vec<&Kernel>> = Vec::new();
        let (mut shared_file, mut room, mut known) = (0, 0, FxHashMap::default());
        let places = kernels.iter().map(|kernel| {
            *known.entry((&kernel.group, &kernel.body)).or_insert_with(|| {
                let size = c::size(&kernel.body.block) + 1;
                let mut file = files.len();
                if size < LARGE_KERNEL_SIZE {
                    if size > room {
                        (shared_file, room) = (file, SHARED_FILE_SIZE);
                    }
                    (file, room) = (shared_file, room - size);
                }
                files.resize(files.len().max(file + 1), Vec::new());
                files[file].push(kernel);
                (file, files[file].len() - 1)
            })
        });
        let places = places.collect();
        Self { files: files.into_iter().map(|file| c::unit_source(file, toolchain.instruction_set)).collect(), places }
    }

    pub fn are_cached(&self, toolchain: &Toolchain) -> bool {
        self.files.iter().all(|source| toolchain.is_cached(source))
    }
}

/// Runs up to `jobs` compilers at once.
pub fn build(kernels: &[Kernel], toolchain: &Toolchain, jobs: usize) -> Result<Vec<Program>> {
    let sources = Sources::of(kernels, toolchain);
    let libraries = compile(&sources.files, toolchain, jobs).map_err(DeviceError::Compile)?;
    let program = |(kernel, (file, number)): (&Kernel, (usize, usize))| {
        let (library, name) = (&libraries[file], c::entry_name(number));
        Ok(Program {
            signature: Signature::of(kernel),
            parameters: kernel.parameters.iter().map(|parameter| parameter.bits).collect(),
            cost: Cost::of(kernel),
            entry: library.entry(&name).map_err(DeviceError::Compile)?,
            scratch_bytes: library.number(&format!("{name}_scratch_bytes")).map_err(DeviceError::Compile)?,
            _library: Arc::clone(library),
        })
    };
    kernels.iter().zip(sources.places).map(program).collect()
}

fn compile(files: &[String], toolchain: &Toolchain, jobs: usize) -> std::result::Result<Vec<Arc<Library>>, String> {
    let mut largest_first: Vec<usize> = (0..files.len()).collect();
    largest_first.sort_by_key(|&file| std::cmp::Reverse(files[file].len()));
    let (taken, results) = (AtomicUsize::new(0), std::sync::Mutex::new(Vec::new()));
    let work = || {
        while let Some(&file) = largest_first.get(taken.fetch_add(1, Ordering::Relaxed)) {
            let library = toolchain.compile(&files[file]).and_then(|bytes| Library::load(&bytes));
            results.lock().expect("nothing panics under the lock").push((file, library));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..jobs.min(files.len()) {
            // A thread that cannot start leaves its share to the others.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut results = results.into_inner().expect("nothing panics under the lock");
    results.sort_by_key(|&(file, _)| file);
    results.into_iter().map(|(_, library)| library.map(Arc::new)).collect()
}
