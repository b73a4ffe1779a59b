//! A stand-in for a card, for tests: the generated CUDA runs as host C++, under the real device's bookkeeping.

use std::ffi::c_void;
use std::fmt::Write;
use std::process::Command;

use blastema_device::{BufferRole, BufferSpec, DeviceError, DeviceInfo, DeviceKind, Event, HostBuffer, Queue, Result};
use blastema_kernel::Type;
use libloading::Library;
use rustc_hash::FxHashMap;

use crate::Gpu;
use crate::driver::{Address, Driver, Function, Grid, Mapping};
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

    fn map(&mut self, bytes: u64) -> Result<Mapping> {
        self.allocate(bytes).map(|address| Mapping { on_card: address, on_host: address as usize })
    }

    unsafe fn unmap(&mut self, mapping: Mapping) -> Result<()> {
        // SAFETY: the caller vouches for the mapping.
        unsafe { self.free(mapping.on_card) }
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

    fn drain(&mut self, _: Queue) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The fallback hides which way an operation went, so these call the fast ones directly.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Entry;

    /// Checks that a C++ expression of `a`, `b` and `doubt` gives the expected bits without raising a doubt.
    fn check(estimate: Estimate, expression: &str, pairs: &[[f64; 2]], expected: impl Fn(f64, f64) -> f64) {
        let mut module = Module::of(&[]);
        module.source += &format!(
            "namespace of_probe {{ void probe(f64* pairs) {{
               Doubt doubt;
               f64 &a = pairs[2 * blockIdx.x], &b = pairs[2 * blockIdx.x + 1];
               a = {expression};
               b = raised(doubt);
             }} }}"
        );
        module.entries.push(Entry { name: "probe".into(), group_bytes: 0 });
        let mut emulator = Emulator::new(estimate);
        let probe = emulator.load(&[module]).unwrap()[0];
        let mut results = pairs.to_vec();
        let mut address = results.as_mut_ptr();
        let grid = Grid { blocks: pairs.len() as u32, threads: 1, group_bytes: 0 };
        // SAFETY: this is the probe's operand, and there is a pair for each block.
        unsafe { emulator.launch(Queue::MAIN, probe, grid, &mut [(&raw mut address).cast()]) }.unwrap();
        for (&[a, b], [result, raised]) in pairs.iter().zip(results) {
            assert_eq!((result.to_bits(), raised), (expected(a, b).to_bits(), 0.0), "{a:e}, {b:e}");
        }
    }

    #[test]
    fn common_and_hard_quotients_stay_on_the_fast_path() {
        let mut pairs = vec![[0.0, 3.0], [-0.0, 3.0], [0.0, -3.0], [-0.0, -3.0], [1e-4, 1e200], [-1e-280, 1e-290]];
        let below_two = |steps: i32| 2.0 - f64::from(steps) * f64::EPSILON;
        pairs.extend((1..16).flat_map(|a| (1..16).map(move |b| [below_two(a), below_two(b)])));
        pairs.extend((1..16).map(|b| [1.0, below_two(b)]));
        for estimate in [Estimate::Truncated, Estimate::Low, Estimate::High] {
            check(estimate, "quotient(a, b, close_reciprocal(b), doubt)", &pairs, |a, b| a / b);
        }
        check(Estimate::Truncated, "quotient(a, b, rounded_reciprocal(b), doubt)", &pairs, |a, b| a / b);
    }

    #[test]
    fn every_hard_square_root_is_right_with_every_estimate() {
        let mut squares = vec![0.0, -0.0, 1.0, 1e-290, 1e300];
        for residue in (-127_i128..128).step_by(8) {
            let root = (3..54).fold(1, |root, bit| root + ((((root * root - residue) >> bit) & 1) << (bit - 1)));
            for midpoint in [root, -root].map(|root: i128| root.rem_euclid(1 << 53) + (1 << 53)) {
                squares.push(((midpoint * midpoint - residue) >> 54) as f64 * f64::EPSILON);
            }
        }
        let with_errors = |x: f64| {
            // The allowed 2^-18.5 in units of the estimate's high word, and one more for cutting it to that.
            let reach = (5.66 / x.clamp(1.0, 4.0).sqrt()) as i32 + 1;
            (-reach..=reach).map(move |error| [x, error.into()])
        };
        let pairs: Vec<_> = squares.into_iter().flat_map(with_errors).collect();
        check(Estimate::Truncated, "(root_estimate_error = b, square_root(a, doubt))", &pairs, |x, _| x.sqrt());
    }
}
