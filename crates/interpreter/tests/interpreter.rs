//! The interpreter against plain Rust. The conformance crate adds random kernels.

use blastema_device::{BufferId, BufferRole, BufferSpec, Device, DeviceError, KernelId, Launch, Queue, Result};
use blastema_interpreter::Interpreter;
use blastema_kernel::{AtomicOp, Builder, Elementary, Memory, Type};

/// Runs a kernel whose one buffer starts as `length` zeros of `I64`.
fn run(b: &Builder, items: u64, length: u64, threads: usize) -> Result<Vec<i64>> {
    let (mut device, buffer) = (Interpreter::with_threads(threads), BufferId(0));
    device.allocate(buffer, BufferSpec { element: Type::I64, length, role: BufferRole::State })?;
    device.load(KernelId(0), &[b.finish()])?;
    let launch = Launch { kernel: KernelId(0), items, buffers: vec![buffer], arguments: vec![], steps: 0..0 };
    device.launch(Queue::MAIN, &launch)?;
    let mut result = vec![0; length as usize];
    device.read(Queue::MAIN, buffer.at(0), bytemuck::cast_slice_mut(&mut result))?;
    Ok(result)
}

fn builder() -> (Builder, Memory) {
    let b = Builder::new("test");
    let out = b.buffer(Type::I64);
    (b, out)
}

#[test]
fn lanes_leave_a_loop_at_their_own_times() {
    let collatz = |mut n: i64| {
        let mut steps = 0;
        while n != 1 {
            (n, steps) = (if n % 2 == 0 { n / 2 } else { 3 * n + 1 }, steps + 1);
        }
        steps
    };
    for (items, threads) in [(0, 1), (1, 1), (17, 1), (129, 1), (20_001, 3)] {
        let (b, out) = builder();
        let (n, steps) = (b.local_from(b.item() + 7), b.local(Type::I64));
        b.repeat_while(
            || b.get(n).differs(1),
            || {
                let old = b.get(n);
                b.branch((old % 2).equals(0), || b.set(n, old / 2), || b.set(n, old * 3 + 1));
                b.set(steps, b.get(steps) + 1);
            },
        );
        b.store(out, b.item(), b.get(steps));
        assert_eq!(run(&b, items, items, threads).unwrap(), (7..7 + items as i64).map(collatz).collect::<Vec<_>>());
    }
}

#[test]
fn a_finished_counter_does_not_wrap_back_into_its_loop() {
    let (b, out) = builder();
    let start = b.item().equals(0).select(b.constant(i64::MAX - 1), 0);
    let end = b.item().equals(0).select(b.constant(i64::MAX), 9);
    b.count(start, end, |_| b.atomic(AtomicOp::Add, out, b.item(), 1));
    assert_eq!(run(&b, 2, 2, 1).unwrap(), [1, 9]);
}

#[test]
fn a_group_shares_memory_across_a_barrier() {
    let b = Builder::with_groups("reverse", 96);
    let (out, tile) = (b.buffer(Type::I64), b.group_array(Type::I32, 96));
    b.store(tile, b.index_in_group(), b.item().convert(Type::I32));
    b.barrier();
    b.store(out, b.item(), b.load(tile, b.constant(95_i64) - b.index_in_group()).convert(Type::I64));
    assert_eq!(run(&b, 192, 192, 1).unwrap(), (0..96).rev().chain((96..192).rev()).collect::<Vec<_>>());
}

#[test]
fn an_index_is_checked_only_where_it_is_executed() {
    let (b, out) = builder();
    b.when(b.item().lt(3), || b.store(out, b.item(), b.load(out, b.item()) + 5));
    assert_eq!(run(&b, 40, 3, 1).unwrap(), [5, 5, 5]);

    let (b, out) = builder();
    b.load(out, b.constant(2_i64) - b.item());
    let message = "kernel `test`: item 3 uses buffer0[-1], but its length is 3";
    assert_eq!(run(&b, 40, 3, 1), Err(DeviceError::Invalid(message.into())));
}

#[test]
fn calls_take_their_rare_branches() {
    let (b, out) = builder();
    let x = (b.item() - 100).convert(Type::F64) * 7.4;
    b.store(out, b.item(), b.call(Elementary::Exp, &[x]).bitcast(Type::I64));
    let expected = (-100..100).map(|n| Elementary::Exp.evaluate(&[f64::from(n) * 7.4]).to_bits() as i64);
    assert_eq!(run(&b, 200, 200, 1).unwrap(), expected.collect::<Vec<_>>());
}
