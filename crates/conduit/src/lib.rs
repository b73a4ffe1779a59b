//! What passes between a CUDA program, `blastema exec` and its workers.
//!
//! This crate is compiled into the libraries that a program is given, without Cargo, so it has no dependencies.

mod codec;
mod command;
#[cfg(target_os = "linux")]
mod pipe;
mod region;
pub mod status;

pub use codec::Wire;
pub use command::{Command, Description, FunctionInfo, GlobalInfo, Launch, Reply};
#[cfg(target_os = "linux")]
pub use pipe::Pipe;
pub use region::{PIECE_BYTES, Region};

/// Changes with any message. Both ends of a pipe come from one binary, and workers compare releases too.
pub const VERSION: u32 = 1;
/// The environment variables that give a program the socket's path and the number of virtual GPUs.
pub const SOCKET_VARIABLE: &str = "BLASTEMA_EXEC_SOCKET";
pub const GPUS_VARIABLE: &str = "BLASTEMA_EXEC_GPUS";
pub const MAX_GPUS: usize = 16;
/// The addresses that one virtual GPU may use.
pub const ARENA_BYTES: u64 = 1 << 40;
