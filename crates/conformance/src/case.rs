//! Running kernels on a device and on the interpreter, and comparing all that they write.

use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue, Result};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Kernel, Scalar, Type};

use crate::Outcome;

/// A kernel with its input. Buffer slot n is bound to buffer n.
pub struct Case {
    pub kernel: Kernel,
    /// The bits that each buffer starts with.
    pub buffers: Vec<Vec<u64>>,
    /// The items and arguments of each launch. Each works on what the last one left.
    pub launches: Vec<(u64, Vec<Scalar>)>,
    /// Says what an element of a buffer slot stands for.
    pub explain: Box<dyn Fn(usize, usize) -> String>,
}

/// The bits of each buffer, or nothing for one that is only read.
pub type Written = Vec<Vec<u64>>;

impl Case {
    pub fn new(kernel: Kernel, buffers: Vec<Vec<u64>>, launches: Vec<(u64, Vec<Scalar>)>) -> Self {
        Self { kernel, buffers, launches, explain: Box::new(|slot, index| format!("buffer{slot}[{index}]")) }
    }

    /// Gives what is written after each launch.
    pub fn run(&self, device: &mut dyn Device, kernel: KernelId) -> Result<Vec<Written>> {
        let ids: Vec<_> = (0..self.buffers.len() as u32).map(BufferId).collect();
        for ((&id, slot), bits) in ids.iter().zip(&self.kernel.buffers).zip(&self.buffers) {
            upload(device, id, slot.element, bits)?;
        }
        let mut results = vec![];
        for (items, arguments) in &self.launches {
            let launch =
                Launch { kernel, items: *items, buffers: ids.clone(), arguments: arguments.clone(), steps: 0..0 };
            device.launch(Queue::MAIN, &launch)?;
            let written = ids.iter().zip(&self.kernel.buffers).zip(&self.buffers).map(|((&id, slot), bits)| {
                if slot.written { download(device, id, slot.element, bits.len()) } else { Ok(vec![]) }
            });
            results.push(written.collect::<Result<_>>()?);
        }
        ids.into_iter().try_for_each(|id| device.free(id))?;
        Ok(results)
    }

    fn first_difference(&self, found: &Written, expected: &Written) -> Option<String> {
        found.iter().zip(expected).enumerate().find_map(|(slot, (found, expected))| {
            let scalar = |bits| Scalar { ty: self.kernel.buffers[slot].element, bits };
            let differs = |(&a, &b)| a != b && !(scalar(a).to_f64().is_nan() && scalar(b).to_f64().is_nan());
            let index = found.iter().zip(expected).position(differs)?;
            let count = found.iter().zip(expected).filter(|&pair| differs(pair)).count();
            let [found, expected] =
                [found, expected].map(|bits| format!("{} ({:#x})", scalar(bits[index]), bits[index]));
            Some(format!("{} is {found}, not {expected}; {count} elements differ", (self.explain)(slot, index)))
        })
    }
}

/// Loads all the kernels in one call, and holds the device to the interpreter's bits. Any NaN equals any other.
pub fn check_cases(device: &mut dyn Device, cases: &[Case]) -> Outcome {
    let kernels: Vec<_> = cases.iter().map(|case| case.kernel.clone()).collect();
    let mut oracle = Interpreter::new();
    oracle.load(KernelId(0), &kernels).map_err(|error| format!("on the interpreter: {error}"))?;
    device.load(KernelId(0), &kernels).map_err(|error| error.to_string())?;
    let mut failures = vec![];
    for (case, id) in cases.iter().zip((0..).map(KernelId)) {
        let name = &case.kernel.name;
        let expected = case.run(&mut oracle, id).map_err(|error| format!("`{name}` on the interpreter: {error}"))?;
        let found = case.run(device, id).map_err(|error| format!("`{name}`: {error}"))?;
        let mut launches = case.launches.iter().zip(found.iter().zip(&expected));
        failures.extend(launches.find_map(|((items, arguments), (found, expected))| {
            let arguments = arguments.iter().map(Scalar::to_string).collect::<Vec<_>>().join(", ");
            Some(format!("`{name}`({arguments}) on {items} items: {}", case.first_difference(found, expected)?))
        }));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

pub fn to_bytes(element: Type, bits: &[u64]) -> Vec<u8> {
    match element.bytes() {
        4 => bytemuck::cast_slice(&bits.iter().map(|&bits| bits as u32).collect::<Vec<_>>()).to_vec(),
        _ => bytemuck::cast_slice(bits).to_vec(),
    }
}

pub fn spec(element: Type, length: usize) -> BufferSpec {
    BufferSpec { element, length: length as u64, role: BufferRole::State }
}

pub fn upload(device: &mut dyn Device, id: BufferId, element: Type, bits: &[u64]) -> Result<()> {
    device.allocate(id, spec(element, bits.len()))?;
    device.write(Queue::MAIN, id.at(0), &to_bytes(element, bits))
}

pub fn download(device: &mut dyn Device, id: BufferId, element: Type, length: usize) -> Result<Vec<u64>> {
    fn read<T: bytemuck::Pod + Into<u64>>(device: &mut dyn Device, id: BufferId, length: usize) -> Result<Vec<u64>> {
        let mut words = vec![T::zeroed(); length];
        device.read(Queue::MAIN, id.at(0), bytemuck::cast_slice_mut(&mut words))?;
        Ok(words.into_iter().map(T::into).collect())
    }
    if element.bytes() == 4 { read::<u32>(device, id, length) } else { read::<u64>(device, id, length) }
}
