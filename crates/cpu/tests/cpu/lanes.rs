//! Kernels aimed at how this back end maps items to lanes and cuts kernels into functions.

use blastema_device::{Device, KernelId};
use blastema_interpreter::Interpreter;
use blastema_kernel::{AtomicOp, Builder, Elementary, Kernel, Term, Type};

use crate::launch;

const FAR_AWAY: i64 = 1 << 40;

pub fn check(device: &mut dyn Device) {
    let cases = [
        (inactive_lanes(), vec![0, 1, 7, 8, 9, 20_001]),
        (signed_zeros(), vec![11]),
        (integer_division(), vec![600]),
        (late_divergence(), vec![13]),
        (rare_trips(), vec![29]),
        (barriers(), vec![64, 64 * 301]),
        (huge(), vec![37]),
    ];
    let kernels: Vec<_> = cases.iter().map(|(kernel, _)| kernel.clone()).collect();
    let mut oracle = Interpreter::new();
    device.load(KernelId(0), &kernels).unwrap();
    oracle.load(KernelId(0), &kernels).unwrap();
    for (id, (kernel, sizes)) in (0..).zip(&cases) {
        for &items in sizes {
            let (found, expected) = (launch(device, id, kernel, items), launch(&mut oracle, id, kernel, items));
            let slot = found.iter().zip(&expected).position(|(found, expected)| found != expected);
            assert_eq!(slot, None, "{} on {items} items, {}", kernel.name, device.info());
        }
    }
}

/// An inactive lane that touched memory would crash, and one that entered the loop would never leave.
fn inactive_lanes() -> Kernel {
    let b = Builder::new("inactive lanes");
    let [zeros, marks, counts] = [Type::I64; 3].map(|ty| b.buffer(ty));
    let item = b.item();
    let chosen = (item % 3).equals(1);
    let (index, left) = (chosen.select(item, FAR_AWAY), b.local_from(chosen.select(item % 5, -1)));
    b.when(chosen, || {
        b.store(marks, index, b.load(zeros, index) + b.load(zeros, item - 1) + item);
        b.repeat_while(
            || b.get(left).differs(0),
            || {
                b.atomic(AtomicOp::Add, counts, index, b.get(left));
                b.set(left, b.get(left) - 1);
            },
        );
    });
    b.when(item.lt(0), || b.store(marks, FAR_AWAY, b.load(zeros, FAR_AWAY) + b.load(zeros, item + FAR_AWAY)));
    b.finish()
}

/// Some C compilers simplify these wrongly.
fn signed_zeros() -> Kernel {
    let b = Builder::new("signed zeros");
    for whole in [b.parameter(0_i64), b.item()] {
        let x = whole.convert(Type::F64);
        let results = [b.constant(0.0) - x, -x.fma(x, -x), -(x * 2.0).fma(x + 1.0, x * -4.0), -x + 0.0, (-x).max(0.0)];
        results.into_iter().for_each(|result| b.store(b.buffer(Type::F64), b.item(), result));
    }
    b.finish()
}

/// Around the largest numbers that are divided as floats, with each quotient just short of the next.
fn integer_division() -> Kernel {
    let b = Builder::new("integer division");
    let (step, lane) = (b.item() / 8, b.item() % 8);
    let divisor = (b.constant(1_i64) << (step * 7 % 55)) + lane * 2 + 1;
    let dividend = (b.constant(1_i64) << (step % 8 + 49)) / divisor * divisor - 1;
    for result in [dividend / divisor, dividend % divisor, -dividend / divisor, dividend / (lane - 2)] {
        b.store(b.buffer(Type::I64), b.item(), result);
    }
    b.finish()
}

/// The item reaches the last local only after many trips.
fn late_divergence() -> Kernel {
    let b = Builder::new("late divergence");
    let locals: Vec<_> = (0..20).map(|_| b.local(Type::I64)).collect();
    b.count(0, 25, |trip| {
        locals.windows(2).for_each(|pair| b.set(pair[0], b.get(pair[1]) + trip));
        b.set(locals[19], b.item());
    });
    b.store(b.buffer(Type::I64), b.item(), b.get(locals[0]));
    b.finish()
}

/// A long loop in an attempt, where some trips of some items must be done again.
fn rare_trips() -> Kernel {
    let b = Builder::new("rare trips");
    let (x, events) = (b.local(Type::F64), b.local(Type::I64));
    b.attempt(|| {
        b.set(x, b.item().convert(Type::F64));
        b.count(0, 12, |trip| {
            let underflows = (trip + b.item()).equals(17).select(b.constant(-720.0), -1.0);
            let tiny = b.call(Elementary::Exp, &[underflows]) * 1e300;
            let next = (0..30).fold(b.get(x), |x, term| x.fma(0.999, f64::from(term)) + tiny);
            b.set(x, b.call(Elementary::Log, &[tiny]) + next * 1e-300);
            b.rarely((trip * b.item()).equals(24), || b.set(events, b.get(events) + trip));
            b.set(events, b.get(events) * 3 + b.get(x).convert(Type::I64));
        });
    });
    b.store(b.buffer(Type::F64), b.item(), b.get(x));
    b.store(b.buffer(Type::I64), b.item(), b.get(events));
    b.finish()
}

/// Values of every shape, and locals, live across barriers inside every kind of control flow.
fn barriers() -> Kernel {
    let b = Builder::with_groups("barriers", 64);
    let (ring, out) = (b.group_array(Type::I64, 64), b.buffer(Type::I64));
    let (place, rounds) = (b.index_in_group(), b.group_index() % 4);
    let (next, odd, target) = ((place + 1) % 64, (place & 1).equals(1), b.item() + 0);
    let (held, turns) = (b.local(Type::I64), b.local(Type::I64));
    let pass = |extra: Term| {
        b.store(ring, place, b.get(held) * 3 + odd.select(target, extra));
        b.barrier();
        b.set(held, b.load(ring, next));
        b.barrier();
    };
    b.count(0, rounds, |round| b.branch(round.equals(1), || pass(round), || pass(next)));
    b.repeat_while(
        || b.get(turns).lt(rounds),
        || {
            pass(b.get(turns));
            b.set(turns, b.get(turns) + 1);
        },
    );
    b.store(out, target, b.get(held));
    b.finish()
}

/// Too large for one function, with large blocks under divergent control flow.
fn huge() -> Kernel {
    let b = Builder::new("huge");
    let (item, sum) = (b.item(), b.local(Type::F64));
    let base = (item + 1).convert(Type::F64);
    let churn = |seed: Term| {
        // Parameters count towards a kernel's size but cost the C compiler nothing unless they are used.
        let parameters: Vec<_> = (0..4000).map(|index| b.parameter(f64::from(index) + 0.5)).collect();
        let mut x = b.get(sum) + seed.convert(Type::F64);
        for (index, &parameter) in parameters.iter().enumerate().step_by(100) {
            (0..30).for_each(|unused| _ = b.constant((index + unused) as i64));
            x = (x * base + parameter).abs().sqrt();
        }
        b.set(sum, x);
    };
    b.count(item % 2, item % 5, |trip| b.branch((trip + item).lt(20), || churn(trip), || churn(item)));
    let left = b.local_from(item % 3);
    b.repeat_while(
        || b.get(left).gt(0),
        || {
            churn(b.get(left));
            b.set(left, b.get(left) - 1);
        },
    );
    b.attempt(|| b.rarely(item.equals(9), || churn(item)));
    b.store(b.buffer(Type::F64), item, b.get(sum));
    let kernel = b.finish();
    assert!(blastema_cpu::source(std::slice::from_ref(&kernel)).contains("_region9("));
    kernel
}
