//! Kernels as CUDA on NVIDIA GPUs.
//!
//! Kernels are printed as CUDA C++, compiled by NVRTC and cached. The driver and NVRTC are opened at run time, so
//! building needs neither. The feature `emulation` adds `Gpu::emulated`, which lets tests run the same code
//! without a GPU.

mod card;
mod driver;
#[cfg(feature = "emulation")]
mod emulation;
mod gpu;
mod inventory;
mod nvrtc;
mod shape;
mod source;
mod streams;

use blastema_device::{KernelId, Result, check_load};
use blastema_kernel::Kernel;

#[cfg(feature = "emulation")]
pub use emulation::Estimate;
pub use gpu::Gpu;
pub use inventory::Inventory;
use nvrtc::Nvrtc;
pub use nvrtc::look_for_nvrtc_in;
use shape::Tuning;
use source::{Code, Module};

/// The CUDA C++ for verified kernels, whose entry points are `kernel0`, `kernel1` and so on.
pub fn source(kernels: &[Kernel]) -> String {
    // A faulty setting is reported where it matters, by `Gpu::new` and `compile`.
    print(kernels, &Tuning::from_environment().unwrap_or_default())
}

/// Compiles [`source`] without a GPU or the cache. `architecture` is 90 for `sm_90`. The result is a cubin, or PTX if
/// the architecture is newer than NVRTC.
pub fn compile(kernels: &[Kernel], architecture: u32) -> Result<Vec<u8>> {
    check_load(KernelId(0), kernels)?;
    Nvrtc::find(architecture, None)?.compile(&print(kernels, &Tuning::from_environment()?))
}

fn print(kernels: &[Kernel], tuning: &Tuning) -> String {
    let codes: Vec<_> = kernels.iter().map(|kernel| Code::of(kernel, tuning)).collect();
    Module::of(&codes.iter().collect::<Vec<_>>()).source
}
