//! Runs the kernels that are meant for a GPU on a device that is quicker, or stricter, than the emulated one.

use blastema_device::{BufferId, BufferSpec, Device, DeviceInfo, DeviceKind, KernelId, Launch, Place, Queue, Result};
use blastema_kernel::Kernel;

pub struct AsGpu<D>(pub D);

impl<D: Device> Device for AsGpu<D> {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Gpu, ..self.0.info() }
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> Result<()> {
        self.0.allocate(id, spec)
    }

    fn free(&mut self, id: BufferId) -> Result<()> {
        self.0.free(id)
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> Result<()> {
        self.0.write(queue, to, bytes)
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> Result<()> {
        self.0.read(queue, from, bytes)
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> Result<()> {
        self.0.copy(queue, from, to, elements)
    }

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        self.0.load(first, kernels)
    }

    fn launch(&mut self, queue: Queue, launch: &Launch) -> Result<()> {
        self.0.launch(queue, launch)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }
}
