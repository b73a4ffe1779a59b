//! The corners of the basic operations, and the cost of the fast paths.

use blastema_kernel::{BinaryOp::*, Comparison, Elementary, Op, Scalar, Statement, Type, UnaryOp};

#[test]
fn integers_wrap_and_never_trap() {
    let cases = [
        (Divide, i32::MIN, -1, i32::MIN),
        (Remainder, i32::MIN, -1, 0),
        (Divide, 7, 0, 0),
        (Remainder, 7, 0, 7),
        (Remainder, -7, 2, -1),
        (ShiftLeft, 1, 33, 2),
        (ShiftRight, -1, -1, 1),
        (ShiftRightSigned, -8, 1, -4),
        (Min, -1, 1, -1),
    ];
    for (op, a, b, expected) in cases {
        assert_eq!(op.evaluate(a.into(), b.into()), expected.into(), "{op:?}");
    }
    assert_eq!(UnaryOp::Not.evaluate(true.into()), false.into());
    assert_eq!(Xor.evaluate(true.into(), false.into()), true.into());
}

#[test]
fn floats_settle_ties_zeros_and_nans() {
    let nan = Scalar::from(f64::NAN);
    assert_eq!(Min.evaluate(nan, 1.0.into()), 1.0.into());
    assert_eq!(Max.evaluate(0.0.into(), (-0.0).into()), (-0.0).into());
    assert_eq!(Comparison::NotEqual.evaluate(nan, nan), true.into());
    assert_eq!(Comparison::LessOrEqual.evaluate(nan, nan), false.into());
    assert_eq!(UnaryOp::Round.evaluate(2.5_f32.into()), 2.0_f32.into());
    assert_eq!(Scalar::from(0.1).fma(10.0.into(), (-1.0).into()), 2_f64.powi(-54).into());
}

#[test]
fn conversions_round_once() {
    let just_above_a_tie = Scalar::from((1_i64 << 60) + (1 << 36) + 1);
    assert_eq!(just_above_a_tie.convert(Type::F32), 2_f32.powi(60).next_up().into());
    assert_eq!(Scalar::from(-1_i32).convert(Type::I64), (-1_i64).into());
    assert_eq!(Scalar::from(-2.9).convert(Type::I32), (-2_i32).into());
    assert_eq!(Scalar::from(true).convert(Type::F32), 1_f32.into());
}

#[test]
fn the_commonest_functions_stay_cheap() {
    for (function, expected) in
        [(Elementary::Exp, 11), (Elementary::Expm1, 17), (Elementary::Log, 15), (Elementary::Pow, 41)]
    {
        let body = &function.definition().body;
        let mut operations = 0;
        for statement in &body.block {
            let Statement::Let(value, op) = statement else { continue };
            assert!(!matches!(op, Op::Convert(..) | Op::Binary(Divide, ..)), "{function:?}");
            operations +=
                u32::from(matches!(op, Op::Binary(..) | Op::Fma(..)) && body.values[value.index()].is_float());
        }
        assert_eq!(operations, expected, "{function:?}");
    }
}
