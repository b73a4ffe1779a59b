//! The CUDA driver and runtime libraries that `blastema exec` gives a program, written from NVIDIA's headers.
//!
//! This is `libcuda.so.1`. It has the runtime's functions too, so that both share one state. `blastema-exec` compiles
//! it without Cargo, so it may depend on nothing but `blastema-conduit`.
//!
//! Calls are checked here, and refused at once as CUDA would refuse them. The rest go down a pipe (`gpu`), and only
//! those that give something wait. All streams of a GPU are one queue. Nothing here knows of workers or faults.
#![cfg(target_os = "linux")]
#![allow(non_snake_case)]

#[macro_use]
mod abi;
mod contexts;
mod copies;
mod devices;
mod errors;
mod gpu;
mod launches;
mod lookup;
mod memory;
mod modules;
mod pinned;
mod streams;
mod unsupported;
