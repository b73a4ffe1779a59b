//! The CPU device against the interpreter, and its use of the compiler and the cache.

mod compiling;
mod conformance;
mod lanes;
mod neon;

use blastema_cpu::{Cache, Cpu, InstructionSet, Options};
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue};
use blastema_kernel::Kernel;

fn cpu(instruction_set: InstructionSet, threads: usize, compiler: Option<&str>) -> Cpu {
    Cpu::with_options(Options {
        threads: Some(threads),
        instruction_set: Some(instruction_set),
        compiler: compiler.map(String::from),
        cache: Some(Cache::at(env!("CARGO_TARGET_TMPDIR"))),
    })
    .unwrap()
}

/// Launches a loaded kernel on buffers of 64-bit zeros, one element for each item, and returns them.
fn launch(device: &mut dyn Device, id: u32, kernel: &Kernel, items: u64) -> Vec<Vec<u64>> {
    let buffers: Vec<_> = (0..kernel.buffers.len() as u32).map(BufferId).collect();
    for (&id, slot) in buffers.iter().zip(&kernel.buffers) {
        device.allocate(id, BufferSpec { element: slot.element, length: items, role: BufferRole::State }).unwrap();
    }
    let launch = Launch { kernel: KernelId(id), items, buffers, arguments: vec![], steps: 0..0 };
    device.launch(Queue::MAIN, &launch).unwrap();
    let take = |&id: &BufferId| {
        let mut elements = vec![0_u64; items as usize];
        device.read(Queue::MAIN, id.at(0), bytemuck::cast_slice_mut(&mut elements)).unwrap();
        device.free(id).unwrap();
        elements
    };
    launch.buffers.iter().map(take).collect()
}
