//! The float32 functions against the float64 ones.

use blastema_kernel::Elementary::{Exp, Expm1, Log};
use blastema_kernel::{Body, Builder, Op, Scalar, Statement, Type};

/// Runs straight code with rare branches, whose last statement defines the result.
fn evaluate(body: &Body, x: f32) -> f32 {
    fn run(block: &[Statement], x: f32, values: &mut [Scalar], local: &mut Scalar) {
        for statement in block {
            match statement {
                Statement::Let(value, Op::Argument(_)) => values[value.index()] = x.into(),
                Statement::Let(value, Op::Get(_)) => values[value.index()] = *local,
                Statement::Let(value, op) => values[value.index()] = op.evaluate(|it| values[it.index()]).unwrap(),
                Statement::Set(_, value) => *local = values[value.index()],
                Statement::Rarely { condition, then } if values[condition.index()].bits != 0 => {
                    run(then, x, values, local);
                }
                _ => {}
            }
        }
    }
    let (mut values, mut local) = (vec![Scalar::zero(Type::F32); body.values.len()], Scalar::zero(Type::F32));
    run(&body.block, x, &mut values, &mut local);
    local.to_f64() as f32
}

#[test]
fn each_is_within_three_ulp_for_all_kinds_of_operand() {
    let oracles: [fn(f64) -> f64; 3] = [f64::exp, f64::exp_m1, f64::ln];
    for (function, oracle) in [Exp, Expm1, Log].into_iter().zip(oracles) {
        let b = Builder::new("");
        function.on_single(b.argument(Type::F32));
        let body = b.finish().body;
        let specials = [0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 88.7, -100.0];
        for x in (0..u32::MAX).step_by(20_011).map(f32::from_bits).chain(specials) {
            let (got, exact) = (evaluate(&body, x), oracle(x.into()));
            let last_place = f64::from((exact as f32).abs().next_up() - (exact as f32).abs());
            let is_same = got == exact as f32 || got.is_nan() && exact.is_nan();
            assert!(is_same || (f64::from(got) - exact).abs() <= 3.0 * last_place, "{function:?}({x:e}) is {got:e}");
        }
    }
}
