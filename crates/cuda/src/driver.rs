//! What [`crate::Gpu`] needs from a card. Everything above this line is the same for a real and an emulated one.

use std::ffi::c_void;

use blastema_device::{DeviceInfo, Event, Queue, Result};

use crate::source::Module;

/// In the card's memory.
pub(crate) type Address = u64;

/// Pinned memory of the host's, which kernels can read and write.
#[derive(Clone, Copy)]
pub(crate) struct Mapping {
    pub on_card: Address,
    /// With exposed provenance.
    pub on_host: usize,
}

/// A loaded entry point, by its place among all that the driver has loaded.
#[derive(Clone, Copy)]
pub(crate) struct Function(pub usize);

pub(crate) struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub group_bytes: u32,
}

/// The unsafe methods need addresses that lie, with the bytes after them, in live allocations.
pub(crate) trait Driver: Send {
    fn info(&self) -> DeviceInfo;

    /// Gives zeros that every queue can use at once.
    fn allocate(&mut self, bytes: u64) -> Result<Address>;

    /// Waits for whatever may use the allocation, and frees it.
    unsafe fn free(&mut self, address: Address) -> Result<()>;

    /// Gives zeros.
    fn map(&mut self, bytes: u64) -> Result<Mapping>;

    /// Waits for whatever may use the memory, and frees it.
    unsafe fn unmap(&mut self, mapping: Mapping) -> Result<()>;

    unsafe fn write(&mut self, queue: Queue, to: Address, bytes: &[u8]) -> Result<()>;

    unsafe fn read(&mut self, queue: Queue, from: Address, bytes: &mut [u8]) -> Result<()>;

    unsafe fn copy(&mut self, queue: Queue, from: Address, to: Address, bytes: usize) -> Result<()>;

    /// Compiles and loads modules for as long as the driver lives, and gives all their entry points in order.
    fn load(&mut self, modules: &[Module]) -> Result<Vec<Function>>;

    /// `operands` point to a value for each of the entry point's, and are read before this returns.
    unsafe fn launch(
        &mut self,
        queue: Queue,
        function: Function,
        grid: Grid,
        operands: &mut [*mut c_void],
    ) -> Result<()>;

    fn signal(&mut self, queue: Queue, event: Event) -> Result<()>;

    fn wait(&mut self, queue: Queue, event: Event) -> Result<()>;

    /// Waits for one queue.
    fn drain(&mut self, queue: Queue) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}
