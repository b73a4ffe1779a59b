//! A small simulation that uses a device as the engine does, and never forgets an error.

use std::sync::OnceLock;

use blastema_device::hash::{HashRange, Hasher};
use blastema_device::*;
use blastema_interpreter::Interpreter;
use blastema_kernel::{Builder, Kernel, Type};

pub const CELLS: u64 = 64;
pub const STEPS: u64 = 100;
const STEPS_PER_READ: u64 = 7;

/// A ring of coupled chaotic maps. Its first cell is recorded.
pub const PAIR: [BufferId; 2] = [BufferId(0), BufferId(1)];
/// Sums that nothing depends on, and that are read only at the end.
pub const HIDDEN: BufferId = BufferId(2);
pub const RATES: BufferId = BufferId(3);
const MAPPED: BufferId = BufferId(4);
/// Freed and allocated again, with another length, as the run goes on.
const TEMPORARY: BufferId = BufferId(5);

pub const STEP: KernelId = KernelId(0);
const COUPLE: KernelId = KernelId(1);

pub fn cell(index: u64) -> Vec<Place> {
    PAIR.map(|buffer| buffer.at(index)).into()
}

pub fn kernels() -> [Kernel; 2] {
    let b = Builder::new("map");
    let ([values, rates, mapped], item) = ([(); 3].map(|()| b.buffer(Type::F64)), b.item());
    let value = b.load(values, item);
    b.store(mapped, item, b.load(rates, item) * value * (b.constant(1.0) - value));
    let map = b.finish();

    let b = Builder::new("couple");
    let ([mapped, next, hidden], item) = ([(); 3].map(|()| b.buffer(Type::F64)), b.item());
    let value = (b.load(mapped, item) * 0.95 + b.load(mapped, (item + 1) & (CELLS as i64 - 1)) * 0.05).min(0.99);
    b.store(next, item, value);
    b.store(hidden, item, b.load(hidden, item) + value);
    [map, b.finish()]
}

pub fn spec(length: u64, role: BufferRole) -> BufferSpec {
    BufferSpec { element: Type::F64, length, role }
}

fn read(device: &mut dyn Device, from: Place, elements: u64, output: &mut Vec<u8>) -> Result<()> {
    let mut bytes = vec![0; 8 * elements as usize];
    device.read(Queue::MAIN, from, &mut bytes).map(|()| output.extend(bytes))
}

/// Appends what is delivered to `output`, and calls `at_step` after each mark.
pub fn run(device: &mut dyn Device, output: &mut Vec<u8>, mut at_step: impl FnMut(u64)) -> Result<()> {
    let state = spec(CELLS, BufferRole::State);
    [PAIR[0], PAIR[1], HIDDEN, TEMPORARY].into_iter().try_for_each(|id| device.allocate(id, state))?;
    device.allocate(RATES, spec(CELLS, BufferRole::Constant))?;
    device.allocate(MAPPED, spec(CELLS, BufferRole::Scratch))?;
    for (id, first) in [(PAIR[0], 0.3), (RATES, 3.8)] {
        let values: Vec<f64> = (0..CELLS).map(|index| first + index as f64 / 640.0).collect();
        device.write(Queue::MAIN, id.at(0), bytemuck::cast_slice(&values))?;
    }
    device.load(STEP, &kernels())?;
    device.mark(0)?;

    for step in 0..STEPS {
        let (front, back) = (PAIR[step as usize % 2], PAIR[1 - step as usize % 2]);
        for (kernel, buffers) in [(STEP, vec![front, RATES, MAPPED]), (COUPLE, vec![MAPPED, back, HIDDEN])] {
            let launch = Launch { kernel, items: CELLS, buffers, arguments: vec![], steps: step..step + 1 };
            device.launch(Queue::MAIN, &launch)?;
        }
        if step % 30 == 29 {
            read(device, TEMPORARY.at(0), 2, output)?;
            device.free(TEMPORARY)?;
            device.allocate(TEMPORARY, spec(step, BufferRole::State))?;
            device.copy(Queue::MAIN, back.at(0), TEMPORARY.at(1), 5)?;
        }
        device.mark(step + 1)?;
        at_step(step + 1);
        if step % STEPS_PER_READ == 0 {
            read(device, back.at(0), 1, output)?;
        }
    }
    device.finish()?;
    let digest = Hasher::reserved(0).total(device, Queue::MAIN, &[HashRange::whole(PAIR[0], state, 0)])?;
    output.extend(digest.to_string().bytes());
    read(device, HIDDEN.at(0), CELLS, output)
}

/// The output of a direct run.
pub fn expected() -> &'static [u8] {
    static OUTPUT: OnceLock<Vec<u8>> = OnceLock::new();
    OUTPUT.get_or_init(|| {
        let mut output = vec![];
        run(&mut Interpreter::new(), &mut output, |_| ()).unwrap();
        output
    })
}
