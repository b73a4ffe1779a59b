//! The ends of launches, rows of tables, and the largest groups.

use blastema_kernel::{AtomicOp, Builder, Scalar, Type};
use fastrand::Rng;

use crate::Case;
use crate::values::{NUMBERS, mixed};

pub fn memory_cases() -> Vec<Case> {
    let rng = &mut Rng::with_seed(5);
    vec![odd_counts(rng), guarded_accesses(rng), rows(rng), tree_sum(32, rng), tree_sum(1024, rng)]
}

/// Nothing past the last item may change, and no item may be missed or run twice.
fn odd_counts(rng: &mut Rng) -> Case {
    const LENGTH: usize = 40_000;
    let b = Builder::new("odd counts");
    for ty in NUMBERS {
        let data = b.buffer(ty);
        b.store(data, b.item(), b.load(data, b.item()) + b.item().convert(ty));
    }
    b.atomic(AtomicOp::Add, b.buffer(Type::I64), 0, 1);
    let buffers = NUMBERS.into_iter().map(|ty| mixed(ty, LENGTH, rng)).chain([vec![0]]).collect();
    let counts = [0, 1, 2, 3, 7, 8, 9, 15, 17, 31, 33, 127, 129, 255, 257, 1025, LENGTH as u64 - 3];
    Case::new(b.finish(), buffers, counts.map(|items| (items, vec![])).into())
}

/// Indices that are far out of range wherever they are not executed.
fn guarded_accesses(rng: &mut Rng) -> Case {
    let b = Builder::new("guarded accesses");
    let (input, output, count) = (b.buffer(Type::F64), b.buffer(Type::F64), b.buffer(Type::I32));
    let (item, far) = (b.item(), b.argument(Type::I64));
    let (chosen, sum) = ((item % 3).equals(1), b.local(Type::F64));
    let index = chosen.select(item, far);
    b.attempt(|| {
        b.when(chosen, || b.set(sum, b.load(input, index)));
        b.when(item.lt(0), || b.set(sum, b.load(input, far) + b.load(input, far + item)));
        b.count(0, item.min(2), |back| b.set(sum, b.get(sum) + b.load(input, item - 1 - back)));
    });
    b.when(chosen, || b.store(output, index, b.get(sum)));
    b.when(chosen, || b.atomic(AtomicOp::Add, count, index - item, 1));
    b.when(item.lt(0), || b.store(output, far, 1.0));
    let launches = [1_i64 << 40, -1 << 40].map(|far| (77, vec![Scalar::from(far)]));
    Case::new(b.finish(), vec![mixed(Type::F64, 77, rng), vec![0; 77], vec![0]], launches.into())
}

/// Runs of neighbouring elements, as in a table's row, up to both ends of the buffer and under a condition. A row that
/// is written between two loads is read again.
fn rows(rng: &mut Rng) -> Case {
    const ITEMS: usize = 45;
    const WIDTH: i64 = 7;
    let b = Builder::new("rows");
    let [table, own, output] = [Type::I64; 3].map(|ty| b.buffer(ty));
    let (item, chosen) = (b.item(), (b.item() % 5).differs(0));
    let start = chosen.select((item * 11 % ITEMS as i64 + 1) * WIDTH, 1 << 40);
    let mix = |sum, offset: i64| sum * 3 + b.load(table, start + (offset - WIDTH));
    for offsets in [&[0, 1, 2, 3, 4, 5, 6][..], &[6, 4, 5, 2, 0], &[5, 2, 3, 4, 6, 2]] {
        b.when(chosen, || b.store(output, item, offsets.iter().copied().fold(b.load(output, item), mix)));
    }
    b.store(own, item * 2 + 1, b.load(own, item * 2 + 0) + 1);
    b.store(output, item, b.load(output, item) ^ b.load(own, item * 2 + 1));
    let buffers = [ITEMS * WIDTH as usize, ITEMS * 2, ITEMS].map(|length| mixed(Type::I64, length, rng));
    Case::new(b.finish(), buffers.into(), vec![(ITEMS as u64, vec![])])
}

/// Barriers in a while loop and under a condition, with a value and a local carried across them.
fn tree_sum(size: u32, rng: &mut Rng) -> Case {
    const GROUPS: usize = 5;
    let b = Builder::with_groups(format!("tree sum of {size}"), size);
    let (data, partial, lane) = (b.buffer(Type::I64), b.group_array(Type::I64, size), b.index_in_group());
    let (own, stride) = (b.load(data, b.item()), b.local_from(b.constant(i64::from(size / 2))));
    b.store(partial, lane, own);
    b.barrier();
    b.when(b.group_index().differs(1), || {
        b.repeat_while(
            || b.get(stride).gt(0),
            || {
                let reach = b.get(stride);
                b.when(lane.lt(reach), || {
                    b.store(partial, lane, b.load(partial, lane) + b.load(partial, lane + reach))
                });
                b.barrier();
                b.set(stride, reach >> 1);
            },
        );
    });
    b.store(data, b.item(), b.load(partial, 0) - own);
    let items = GROUPS * size as usize;
    Case::new(b.finish(), vec![mixed(Type::I64, items, rng)], vec![(items as u64, vec![])])
}
