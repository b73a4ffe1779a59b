//! Kernels with more parameters than a launch has room for.

use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue};
use blastema_kernel::{Builder, Kernel, Type};

fn value(index: i64) -> f64 {
    (index * index * index) as f64
}

/// Stores a checksum of the values numbered from `first` up.
pub fn kernel(count: i64, first: i64) -> Kernel {
    let b = Builder::new(format!("from {first}"));
    let out = b.buffer(Type::F64);
    let parameters = (first..first + count).map(|index| b.parameter(value(index)));
    b.store(out, 0, parameters.fold(b.constant(0.0), |sum, parameter| parameter - sum));
    b.finish()
}

pub fn check(device: &mut dyn Device) {
    let id = BufferId(0);
    for (count, first) in [(1, 5), (600, 7), (3100, 11), (3100, -13)] {
        device.load(KernelId(0), &[kernel(count, first)]).unwrap();
        device.allocate(id, BufferSpec { element: Type::F64, length: 1, role: BufferRole::State }).unwrap();
        let launch = Launch { kernel: KernelId(0), items: 1, buffers: vec![id], arguments: vec![], steps: 0..0 };
        device.launch(Queue(1), &launch).unwrap();
        let mut stored = [0; 8];
        device.read(Queue(1), id.at(0), &mut stored).unwrap();
        device.free(id).unwrap();
        let expected = (first..first + count).fold(0.0, |sum, index| value(index) - sum);
        assert_eq!(f64::from_le_bytes(stored), expected, "{count} parameters from {first}");
    }
}
