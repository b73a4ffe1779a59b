//! Kernels as vectorised C on all cores.
//!
//! Kernels are printed as C with explicit vectors, compiled by the system's compiler, cached, and loaded into the
//! process. A launch is shared among a pool of threads, or runs on the caller's if it is small.

mod c;
mod cost;
mod device;
mod instruction_set;
mod library;
mod pool;
mod program;
mod toolchain;

pub use blastema_codegen::cache::Cache;
pub use c::source;
pub use device::{Cpu, Options};
pub use instruction_set::InstructionSet;
pub use toolchain::REQUIRED_FLAGS;
