//! Every operation on every type, and every elementary function.

use blastema_kernel::{BinaryOp, Comparison, Elementary, Scalar, Term, Type, UnaryOp};
use fastrand::Rng;

use crate::Case;
use crate::table::{Table, pairs};
use crate::values::{
    NUMBERS, arbitrary, binary_ops, defined_bitcast, defined_conversion, number, ordinary, specials, unary_ops,
};

pub fn operation_cases(effort: u32) -> Vec<Case> {
    let rng = &mut Rng::with_seed(1);
    let mut cases: Vec<_> = NUMBERS.into_iter().flat_map(|ty| on_numbers(ty, effort, rng).cases(rng)).collect();
    cases.extend(on_truth_values().cases(rng));
    cases
}

fn on_numbers(ty: Type, effort: u32, rng: &mut Rng) -> Table<3> {
    let mut table = Table::new(format!("operations on {ty}"));
    let specials = specials(ty);
    table.try_on(pairs(&specials).map(|[a, b]| [a, b, specials[rng.usize(..specials.len())]]));
    for draw in [ordinary, arbitrary] {
        table.try_on((0..500 * effort).map(|_| [(); 3].map(|()| draw(ty, rng))));
    }
    // Only a fused operation sees the product's rounding error.
    let cancelling = |[a, b]: [Scalar; 2]| [a, b, UnaryOp::Negate.evaluate(BinaryOp::Multiply.evaluate(a, b))];
    table.try_on((0..101).map(|_| cancelling([(); 2].map(|()| ordinary(ty, rng)))));

    unary_ops(ty).into_iter().for_each(|op| table.add(format!("{op:?}"), move |x| x[0].unary(op)));
    binary_ops(ty).into_iter().for_each(|op| table.add(format!("{op:?}"), move |x| x[0].binary(op, x[1])));
    for op in [Comparison::Less, Comparison::LessOrEqual, Comparison::Equal, Comparison::NotEqual] {
        table.add(format!("{op:?}"), move |x| x[0].compare(op, x[1]));
    }
    for to in NUMBERS.into_iter().filter(|&to| to != ty) {
        table.add(format!("conversion to {to}"), move |x| defined_conversion(x[0], to));
    }
    table.add("bitcast", |x| defined_bitcast(x[0]));
    table.add("!(a < b) ? b : c", |x| (!x[0].lt(x[1])).select(x[1], x[2]));
    table.add("a * b + c", |x| x[0] * x[1] + x[2]);
    if ty.is_float() {
        table.add("Fma", |x| x[0].fma(x[1], x[2]));
        table.add("(a + 0) * -0", |x| (x[0] + 0.0) * -0.0);
        table.add("a + b - a", |x| x[0] + x[1] - x[0]);
        table.add("abs(a) < 2", |x| x[0].abs().lt(2.0));
    } else {
        table.add("a < a + 1", |x| x[0].lt(x[0] + 1));
        table.add("a / -1 + a / 8 + a % 7", |x| x[0] / -1 + x[0] / 8 + x[0] % 7);
        table.add("shifts by constants", |x| (x[0] << 33) + (x[0] >> 65) + x[0].shift_right_signed(-3));
    }
    if ty == Type::I64 {
        for length in [1, 2, 8, 16, 32, 256] {
            let entries: Vec<_> = (0..length).map(|_| rng.f64()).collect();
            table.add(format!("lookup among {length}"), move |x| x[0].builder.lookup(&entries, x[0]));
        }
    }
    table
}

fn on_truth_values() -> Table<3> {
    // One comes from a wide comparison and the others from narrow ones, whose masks may be held differently.
    fn truths<'b>(x: &[Term<'b>]) -> [Term<'b>; 3] {
        [x[0].gt(0.0), x[1].differs(0), x[2].gt(0.0)]
    }
    let mut table = Table::new("operations on bool");
    let bit = |n: i32, place: i32, ty| Scalar::from(n >> place & 1).convert(ty);
    table.try_on((0..43).map(|n| [bit(n, 0, Type::F64), bit(n, 1, Type::I32), bit(n, 2, Type::F32)]));
    table.add("Not", |x| !truths(x)[0]);
    for op in binary_ops(Type::Bool) {
        table.add(format!("{op:?}"), move |x| truths(x)[0].binary(op, truths(x)[1]));
        table.add(format!("{op:?} with true"), move |x| truths(x)[2].binary(op, true));
    }
    table.add("Select", |x| truths(x)[0].select(truths(x)[1], truths(x)[2]));
    for to in NUMBERS {
        table.add(format!("conversion to {to}"), move |x| truths(x)[1].convert(to));
    }
    table
}

pub fn elementary_cases(effort: u32) -> Vec<Case> {
    let rng = &mut Rng::with_seed(2);
    let real = |value| number(Type::F64, value);
    let mut edges = specials(Type::F64);
    let limits = [171.0, 704.0_f64.next_down(), 704.0, 709.7, 710.4, 730.0, 745.1, 750.0, 1073741824.0, 1e22];
    edges.extend(limits.into_iter().flat_map(|limit| [real(limit), real(-limit)]));

    let mut cases = vec![];
    for function in Elementary::ALL {
        let mut table = Table::new(format!("{function:?}"));
        table.add("the call", move |x| x[0].builder.call(function, &x[..function.operands()]));
        for (low, high) in [(0.0, 1.0), (-1.0, 1.0), (1.0, 20.0), (-760.0, 760.0)] {
            table.try_on((0..128 * effort).map(|_| [(); 2].map(|()| real(low + (high - low) * rng.f64()))));
        }
        table.try_on((0..128 * effort).map(|_| [(); 2].map(|()| arbitrary(Type::F64, rng))));
        table.try_on((-16..180).map(|n| [real(n.into()), real((n % 7).into())]));
        let easy = [real(if function == Elementary::Acosh { 1.5 } else { 0.75 }); 2];
        table.try_alone(edges.iter().map(|&edge| [edge, real(3.0)]), easy);
        if function.operands() == 2 {
            table.try_alone(edges.iter().map(|&edge| [real(-3.0), edge]), easy);
            table.try_on(pairs(&edges));
        }
        cases.extend(table.cases(rng));
    }
    cases
}
