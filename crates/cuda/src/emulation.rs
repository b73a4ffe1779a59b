//! A stand-in for a card, for tests: the generated CUDA runs as host C++, under the real device's bookkeeping.

use std::ffi::c_void;
use std::fmt::Write;
use std::process::Command;

use blastema_device::{BufferRole, BufferSpec, DeviceError, DeviceInfo, DeviceKind, Event, HostBuffer, Queue, Result};
use blastema_kernel::Type;
use libloading::Library;
use rustc_hash::FxHashMap;

use crate::Gpu;
use crate::driver::{Address, Driver, Function, Grid};
use crate::source::Module;

/// Unoptimised, because tests compile much and run little.
const FLAGS: [&str; 7] = ["-std=c++17", "-O0", "-ffp-contract=off", "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic"];

type Launcher = unsafe extern "C" fn(blocks: u32, threads: u32, operands: *mut *mut c_void);

/// How the emulated estimate of a reciprocal errs. No result may depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimate {
    /// The true reciprocal of the high word, cut to a high word.
    Truncated,
    /// One unit of the high word below that.
    Low,
    /// Two units above it.
    High,
}

impl Gpu {
    /// A device that needs no GPU but a C++ compiler: `CXX`, or else `c++`.
    pub fn emulated(estimate: Estimate) -> Result<Self> {
        Self::on(Box::new(Emulator::new(estimate)))
    }
}

struct Emulator {
    estimate: Estimate,
    memory: FxHashMap<Address, HostBuffer>,
    libraries: Vec<Library>,
    launchers: Vec<Launcher>,
}

impl Emulator {
    fn new(estimate: Estimate) -> Self {
        Self { estimate, memory: FxHashMap::default(), libraries: vec![], launchers: vec![] }
    }

    fn build(&self, module: &Module) -> Result<Library> {
        let error = match self.estimate {
            Estimate::Truncated => 0,
            Estimate::Low => -1,
            Estimate::High => 2,
        };
        let mut source =
            format!("#define ESTIMATE_ERROR {error}\n{}\n{}", include_str!("emulation.hpp"), module.source);
        module.entries.iter().for_each(|entry| writeln!(source, "LAUNCHER({})", entry.name).unwrap());

        let failed = |error: std::io::Error| DeviceError::Failed(error.to_string());
        let folder = tempfile::tempdir().map_err(failed)?;
        let (input, output) = (folder.path().join("kernels.cpp"), folder.path().join("kernels.so"));
        std::fs::write(&input, source).map_err(failed)?;
        let compiler = std::env::var("CXX").unwrap_or("c++".into());
        let outcome = Command::new(&compiler).args(FLAGS).arg(&input).arg("-o").arg(&output).output();
        let outcome = outcome.map_err(|error| DeviceError::Unavailable(format!("cannot run {compiler}: {error}")))?;
        if !outcome.status.success() {
            return Err(DeviceError::Compile(String::from_utf8_lossy(&outcome.stderr).into_owned()));
        }
        // SAFETY: the library was just built from generated code.
        unsafe { Library::new(&output) }.map_err(|error| DeviceError::Failed(format!("{error:?}")))
    }
}

impl Driver for Emulator {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Gpu, detail: "emulated".into(), free_bytes: None }
    }

    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let spec = BufferSpec { element: Type::I32, length: bytes.div_ceil(4), role: BufferRole::State };
        let mut buffer = HostBuffer::new(spec)?;
        let address = buffer.bytes_mut().as_mut_ptr() as Address;
        self.memory.insert(address, buffer);
        Ok(address)
    }

    unsafe fn free(&mut self, address: Address) -> Result<()> {
        self.memory.remove(&address).expect("a live allocation");
        Ok(())
    }

    unsafe fn write(&mut self, queue: Queue, to: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        unsafe { self.copy(queue, bytes.as_ptr() as Address, to, bytes.len()) }
    }

    unsafe fn read(&mut self, queue: Queue, from: Address, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        unsafe { self.copy(queue, from, bytes.as_mut_ptr() as Address, bytes.len()) }
    }

    unsafe fn copy(&mut self, _: Queue, from: Address, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    fn load(&mut self, modules: &[Module]) -> Result<Vec<Function>> {
        let first = self.launchers.len();
        for module in modules {
            let library = self.build(module)?;
            for entry in &module.entries {
                // SAFETY: `LAUNCHER` defines it with this signature, and the library is kept as long as the pointer.
                let launcher = unsafe { library.get::<Launcher>(&format!("launch_{}", entry.name)) };
                self.launchers.push(*launcher.expect("defined for every entry"));
            }
            self.libraries.push(library);
        }
        Ok((first..self.launchers.len()).map(Function).collect())
    }

    unsafe fn launch(&mut self, _: Queue, function: Function, grid: Grid, operands: &mut [*mut c_void]) -> Result<()> {
        // SAFETY: the caller vouches for the operands. The library's statics are this device's alone.
        unsafe { self.launchers[function.0](grid.blocks, grid.threads, operands.as_mut_ptr()) };
        Ok(())
    }

    fn signal(&mut self, _: Queue, _: Event) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self, _: Queue, _: Event) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fallback hides which way a division went, so this calls the fast one directly.
    const PROBE: &str = "namespace of_probe {
        void probe(i64 items, f64* pairs) {
          Doubt doubt;
          f64* pair = pairs + 2 * blockIdx.x;
          pair[0] = quotient(pair[0], pair[1], unchecked_reciprocal(pair[1]), doubt);
          pair[1] = raised(doubt);
        }
    }";

    #[test]
    fn common_and_hard_operands_stay_on_the_fast_path() {
        let mut pairs = vec![[0.0, 3.0], [-0.0, 3.0], [0.0, -3.0], [-0.0, -3.0], [1e-4, 1e200], [-1e-280, 1e-290]];
        let below_two = |steps: i32| 2.0 - f64::from(steps) * f64::EPSILON;
        pairs.extend((1..8).flat_map(|a| (1..8).map(move |b| [below_two(a), below_two(b)])));
        pairs.extend((1..8).map(|b| [1.0, below_two(b)]));

        for estimate in [Estimate::Truncated, Estimate::Low, Estimate::High] {
            let mut module = Module::of(&[]);
            module.source += PROBE;
            module.entries.push(crate::source::Entry { name: "probe".into(), group_bytes: 0 });
            let mut emulator = Emulator::new(estimate);
            let probe = emulator.load(&[module]).unwrap()[0];
            let mut results = pairs.clone();
            let mut words = [0, results.as_mut_ptr() as u64];
            let mut operands = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
            let grid = Grid { blocks: pairs.len() as u32, threads: 1, group_bytes: 0 };
            // SAFETY: these are the probe's operands, and there is a pair for each block.
            unsafe { emulator.launch(Queue::MAIN, probe, grid, &mut operands) }.unwrap();
            for ([a, b], [quotient, raised]) in pairs.iter().zip(results) {
                assert_eq!((quotient.to_bits(), raised), ((a / b).to_bits(), 0.0), "{a:e} / {b:e}");
            }
        }
    }
}
