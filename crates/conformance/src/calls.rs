//! The calls of the device interface, their errors, and hashing.

use std::error::Error;
use std::fmt::Debug;

use blastema_device::hash::{Digest, HashRange, Hasher};
use blastema_device::{BufferId, BufferSpec, Device, DeviceError, Event, KernelId, Launch, Queue};
use blastema_kernel::{Builder, Kernel, Scalar, Type};
use fastrand::Rng;

use crate::Outcome;
use crate::case::{download, spec, to_bytes, upload};
use crate::values::{NUMBERS, mixed};

type Steps = Result<(), Box<dyn Error>>;

const MAIN: Queue = Queue::MAIN;
const SOURCE: BufferId = BufferId(0);
const TARGET: BufferId = BufferId(3_000_000_000);
const NARROW: BufferId = BufferId(2);
const MISSING: BufferId = BufferId(9);
const SCALE: KernelId = KernelId(2_000_000_000);
const GROUPED: KernelId = KernelId(SCALE.0 + 1);

fn expect<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Steps {
    if found == expected { Ok(()) } else { Err(format!("{what}: {found:?}, not {expected:?}").into()) }
}

fn expect_target(device: &mut dyn Device, what: &str, expected: [u64; 4]) -> Steps {
    expect(what, &download(device, TARGET, Type::I64, 4)?[..], &expected)
}

/// target = source·factor + the argument.
fn scale(factor: i64) -> Kernel {
    let b = Builder::new("scale");
    let (source, target) = (b.buffer(Type::I64), b.buffer(Type::I64));
    b.store(target, b.item(), b.load(source, b.item()) * b.parameter(factor) + b.argument(Type::I64));
    b.finish()
}

fn launch(buffers: &[BufferId], offset: i64) -> Launch {
    Launch { kernel: SCALE, items: 4, buffers: buffers.into(), arguments: vec![offset.into()], steps: 0..0 }
}

fn with_fixture(device: &mut dyn Device, check: fn(&mut dyn Device) -> Steps) -> Outcome {
    let mut run = || -> Steps {
        upload(device, SOURCE, Type::I64, &[1, 2, 3, 4])?;
        device.allocate(TARGET, spec(Type::I64, 4))?;
        device.allocate(NARROW, spec(Type::I32, 4))?;
        device.load(SCALE, &[scale(10), Builder::with_groups("nothing", 32).finish()])?;
        check(device)?;
        [SOURCE, TARGET, NARROW].into_iter().try_for_each(|id| device.free(id))?;
        Ok(device.finish()?)
    };
    run().map_err(|error| error.to_string())
}

pub fn check_calls(device: &mut dyn Device) -> Outcome {
    with_fixture(device, |device| {
        transfers(device)?;
        launches(device)
    })
}

fn transfers(device: &mut dyn Device) -> Steps {
    expect_target(device, "a new buffer", [0; 4])?;
    device.copy(MAIN, SOURCE.at(2), TARGET.at(1), 2)?;
    device.copy(MAIN, SOURCE.at(4), TARGET.at(4), 0)?;
    device.write(MAIN, TARGET.at(3), &7_u64.to_le_bytes())?;
    device.write(MAIN, TARGET.at(4), &[])?;
    expect_target(device, "after a copy and a write", [0, 3, 4, 7])?;

    let mut bytes = [0; 8];
    device.write(MAIN, NARROW.at(2), &[1, 2, 3, 4])?;
    device.read(MAIN, NARROW.at(1), &mut bytes)?;
    expect("a read from the middle", bytes, [0, 0, 0, 0, 1, 2, 3, 4])?;

    for length in [0, 4] {
        device.free(TARGET)?;
        device.allocate(TARGET, spec(Type::I64, length))?;
    }
    expect_target(device, "a buffer under an old id", [0; 4])
}

fn launches(device: &mut dyn Device) -> Steps {
    device.launch(MAIN, &launch(&[SOURCE, TARGET], 5))?;
    device.launch(MAIN, &Launch { items: 0, ..launch(&[SOURCE, TARGET], 6) })?;
    device.launch(MAIN, &Launch { kernel: GROUPED, items: 64, buffers: vec![], arguments: vec![], steps: 0..0 })?;
    // None of these may overtake the launch.
    device.write(MAIN, SOURCE.at(0), &9_u64.to_le_bytes())?;
    device.load(SCALE, &[scale(2)])?;
    device.load(SCALE, &[])?;
    expect_target(device, "after a launch", [15, 25, 35, 45])?;

    // Back and forth between two queues, each launch needing the last one's result.
    let (mut queues, mut buffers) = ([MAIN, Queue(1)], [SOURCE, TARGET]);
    for _ in 0..10 {
        device.launch(queues[0], &launch(&buffers, 0))?;
        device.signal(queues[0], Event(0))?;
        device.wait(queues[1], Event(0))?;
        queues.reverse();
        buffers.reverse();
    }
    expect_target(device, "with a new parameter, on two queues", [9, 2, 3, 4].map(|value| value << 9))
}

/// Each wrong call must fail, at once or at the next wait, and leave the device as it was.
pub fn check_errors(device: &mut dyn Device) -> Outcome {
    with_fixture(device, |device| {
        type Call = fn(&mut dyn Device) -> blastema_device::Result<()>;
        fn sound() -> Launch {
            launch(&[SOURCE, TARGET], 0)
        }
        let calls: &[(&str, Call)] = &[
            ("allocating twice", |d| d.allocate(SOURCE, spec(Type::I64, 4))),
            ("a buffer of bool", |d| d.allocate(MISSING, spec(Type::Bool, 4))),
            ("freeing a missing buffer", |d| d.free(MISSING)),
            ("writing a missing buffer", |d| d.write(MAIN, MISSING.at(0), &[0; 8])),
            ("writing past the end", |d| d.write(MAIN, TARGET.at(3), &[1; 16])),
            ("writing part of an element", |d| d.write(MAIN, TARGET.at(0), &[1; 12])),
            ("reading at a huge offset", |d| d.read(MAIN, SOURCE.at(u64::MAX), &mut [0; 8])),
            ("copying within a buffer", |d| d.copy(MAIN, SOURCE.at(0), SOURCE.at(2), 1)),
            ("copying between types", |d| d.copy(MAIN, SOURCE.at(0), NARROW.at(0), 1)),
            ("copying from past the end", |d| d.copy(MAIN, SOURCE.at(2), TARGET.at(0), 3)),
            ("copying to past the end", |d| d.copy(MAIN, SOURCE.at(0), TARGET.at(2), 3)),
            ("loading a faulty kernel", |d| d.load(SCALE, &[Kernel { parameters: vec![], ..scale(1) }])),
            ("loading past the last id", |d| d.load(KernelId(u32::MAX), &[scale(1), scale(1)])),
            ("a missing kernel", |d| d.launch(MAIN, &Launch { kernel: KernelId(GROUPED.0 + 1), ..sound() })),
            ("too few buffers", |d| d.launch(MAIN, &launch(&[SOURCE], 0))),
            ("binding a missing buffer", |d| d.launch(MAIN, &launch(&[MISSING, TARGET], 0))),
            ("a buffer of the wrong type", |d| d.launch(MAIN, &launch(&[NARROW, TARGET], 0))),
            ("binding a written buffer twice", |d| d.launch(MAIN, &launch(&[SOURCE, SOURCE], 0))),
            ("too few arguments", |d| d.launch(MAIN, &Launch { arguments: vec![], ..sound() })),
            ("a wrong argument", |d| d.launch(MAIN, &Launch { arguments: vec![Scalar::from(1.0)], ..sound() })),
            ("part of a group", |d| {
                d.launch(MAIN, &Launch { kernel: GROUPED, items: 33, buffers: vec![], arguments: vec![], steps: 0..0 })
            }),
        ];
        for (what, call) in calls {
            let result = call(device).and_then(|()| device.finish());
            if !matches!(result, Err(DeviceError::Invalid(_))) {
                return Err(format!("{what} gave {result:?}").into());
            }
        }
        for length in [1 << 50, u64::MAX] {
            let result = device.allocate(MISSING, BufferSpec { length, ..spec(Type::F64, 0) });
            let result = result.and_then(|()| device.finish());
            if !matches!(result, Err(DeviceError::OutOfMemory { .. })) {
                return Err(format!("allocating {length} elements gave {result:?}").into());
            }
        }
        expect_target(device, "after wrong calls", [0; 4])?;
        device.launch(MAIN, &sound())?;
        expect_target(device, "a launch after wrong calls", [10, 20, 30, 40])
    })
}

/// Digests made on the device must equal those made on the host.
pub fn check_hashing(device: &mut dyn Device) -> Outcome {
    hashing(device).map_err(|error| error.to_string())
}

fn hashing(device: &mut dyn Device) -> Steps {
    const LENGTH: u64 = 20_011;
    let (rng, mut hasher) = (&mut Rng::with_seed(6), Hasher::reserved(0));
    for element in NUMBERS {
        let (bits, spec) = (mixed(element, LENGTH as usize, rng), spec(element, LENGTH as usize));
        upload(device, SOURCE, element, &bits)?;
        let range = |start, length, first_key, chunk_length| HashRange {
            from: SOURCE.at(start),
            spec,
            length,
            first_key,
            chunk_length,
        };
        let whole = hasher.total(device, MAIN, &[HashRange::whole(SOURCE, spec, 100)])?;
        let parts = [range(777, LENGTH - 777, 877, 5000), range(0, 777, 100, 64)];
        expect("the digest of two parts", hasher.total(device, MAIN, &parts)?, whole)?;

        let ranges = [parts[0], range(LENGTH, 0, 0, 1), range(5, 9, u64::MAX - 3, 1), range(1, 4097, 0, 2049)];
        for (range, digests) in ranges.iter().zip(hasher.hash(device, MAIN, &ranges)?) {
            let chunks =
                bits[range.from.element as usize..][..range.length as usize].chunks(range.chunk_length as usize);
            let keys = (0..).map(|chunk| range.first_key.wrapping_add(chunk * range.chunk_length));
            let expected = chunks.zip(keys).map(|(bits, key)| Digest::of_bytes(element, key, &to_bytes(element, bits)));
            expect(&format!("the digests of {range:?}"), digests, expected.collect())?;
        }
        device.free(SOURCE)?;
    }
    Ok(hasher.release(device)?)
}
