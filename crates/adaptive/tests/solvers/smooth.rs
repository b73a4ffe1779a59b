//! Equations without jumps.

use blastema_adaptive::{Backend, Cause};
use blastema_compiler::continuous::{Input, System};
use blastema_kernel::{Builder, Scalar, Statement, Term};
use blastema_model::{Expr, Function, NonFinite, Operator};

use crate::support::*;

pub fn robertson(length: f64, first_rate: Expr) -> Case {
    let (slow, back, fast) = (v(0) * v(3), v(1) * v(2) * 1e4, v(1) * v(1) * 3e7);
    Case::lasting(length)
        .state(1.0, back.clone() - slow.clone())
        .state(0.0, slow - back - fast.clone())
        .state(0.0, fast)
        .constant(first_rate)
}

#[test]
fn robertsons_stiff_reactions_take_few_steps() {
    let mut case = robertson(40.0, number(0.04));
    case.settings.relative_tolerance = 1e-8;
    for results in case.both() {
        near(results.last(0, 0), 0.715_827_068_7, 1e-7);
        near(results.last(1, 0), 9.185_534_765e-6, 1e-6);
        assert!(results.outcome.steps < 700, "{} steps", results.outcome.steps);
    }
}

#[test]
fn rows_between_steps_are_accurate_and_change_nothing() {
    let forced = Operator::Call(Function::Cos).of([Expr::Time]);
    let case = Case::lasting(10.0).state(0.0, v(1)).state(1.0, -v(0)).state(0.0, forced);
    for (fine, coarse) in case.clone().every(0.01).both().iter().zip(case.both()) {
        assert_eq!((fine.outcome.digest, fine.rows.len()), (coarse.outcome.digest, 1001));
        for (row, time) in fine.rows.iter().zip((0..).map(|k| f64::from(k) * 0.01)) {
            assert!((row[0] - time.sin()).abs().max((row[2] - time.sin()).abs()) < 1e-7, "{row:?} at {time}");
        }
    }
}

#[test]
fn rows_of_a_very_stiff_state_follow_its_slow_course() {
    let mut case =
        Case::lasting(50.0).every(0.05).state(0.0, (Operator::Call(Function::Sin).of([Expr::Time]) - v(0)) * 1e9);
    case.settings.relative_tolerance = 1e-6;
    for results in case.both() {
        let errors = results.rows.iter().zip(0..).map(|(row, k)| (row[0] - (f64::from(k) * 0.05).sin()).abs());
        let worst = errors.fold(0.0, f64::max);
        assert!(worst < 1e-5, "{worst}");
    }
}

#[test]
fn compiled_code_gives_the_interpreters_bits() {
    let case = robertson(40.0, number(0.04)).state(0.0, Expr::select(less(v(0), 0.8), v(2), number(0.0))).every(1.0);
    let [interpreted, compiled] = [Backend::Interpreter, Backend::Compiled].map(|backend| case.single_on(backend, 1));
    assert_eq!((interpreted.rows, interpreted.outcome.digest), (compiled.rows, compiled.outcome.digest));
}

#[test]
fn the_default_tolerance_follows_tiny_amounts() {
    Case::lasting(3.0).state(1e-20, -v(0)).ends_with(0, 1e-20 * (-3.0_f64).exp(), 1e-7);
}

#[test]
fn a_long_diffusion_chain_is_solved_sparsely() {
    const CELLS: u32 = 3000;
    let angle = std::f64::consts::PI / f64::from(CELLS + 1);
    let case = (0..CELLS).fold(Case::lasting(1e5), |case, k| {
        let beside = |k: Option<u32>| k.filter(|&k| k < CELLS).map_or(number(0.0), v);
        case.state((angle * f64::from(k + 1)).sin(), beside(k.checked_sub(1)) + beside(Some(k + 1)) - v(k) * 2.0)
    });
    let decay = (-4e5 * (angle / 2.0).sin().powi(2)).exp();
    near(case.single().last(1499, 0), decay * (angle * 1500.0).sin(), 1e-7);
}

#[test]
fn a_blow_up_is_reported_at_its_time() {
    for results in Case::lasting(2.0).state(0.0, 1.0).state(1.0, v(1) * v(1)).both() {
        let failure = results.outcome.failures[0];
        assert!(matches!(failure.cause, Cause::StepTooSmall(1) | Cause::NotFinite(1)), "{failure:?}");
        near(failure.time, 1.0, 1e-6);
    }
}

#[test]
fn an_overflow_in_the_last_step_is_reported() {
    for (start, rate, length) in [(1.79e308, 2e305, 10.0), (1e308, 2e306, 100.0), (0.0, 2e306, 100.0)] {
        let case = Case::lasting(length).state(1.0, 0.0).state(start, rate);
        let [single, batch] = case.both().map(|results| results.outcome.failures);
        assert!(!single.is_empty());
        assert_eq!(batch.first().map(|failure| failure.cause), Some(Cause::NotFinite(1)), "from {start:e}");
    }
}

#[test]
fn values_that_the_model_makes_infinite_are_output_if_it_says_so() {
    let mut case = Case::lasting(1.0).state(1.0, f64::INFINITY).state(f64::NAN, 1.0).state(1.0, -v(2)).state(0.0, v(1));
    assert_eq!(case.single().outcome.failures[0].cause, Cause::NotFinite(1));
    case.non_finite = NonFinite::Output;
    let rows = case.single().rows;
    assert!(rows[0][0] == 1.0 && rows[1][0] == f64::INFINITY && rows[1][1].is_nan() && rows[1][3].is_nan(), "{rows:?}");
    near(rows[1][2], (-1.0_f64).exp(), 1e-7);
}

/// The rate and its derivative by the only state, at `x`.
fn rate_and_slope(system: &System, x: f64) -> [f64; 2] {
    let b = Builder::new("");
    let read = |input| b.constant(if input == Input::Value(0) { x } else { 0.0 });
    let terms = system.write(&b, &[system.rates[0], system.jacobian[0].value], &read);
    let (wanted, body) = (terms.iter().map(|term: &Term| term.value).collect::<Vec<_>>(), b.finish().body);
    let (mut values, mut locals) =
        (vec![Scalar::from(0.0); body.values.len()], vec![Scalar::from(0.0); body.locals.len()]);
    for statement in &body.block {
        match statement {
            Statement::Let(value, blastema_kernel::Op::Get(local)) => values[value.index()] = locals[local.index()],
            Statement::Let(value, op) => {
                values[value.index()] = op.evaluate(|operand| values[operand.index()]).unwrap()
            }
            Statement::Set(local, value) => locals[local.index()] = values[value.index()],
            _ => {}
        }
    }
    [0, 1].map(|k| values[wanted[k].index()].to_f64())
}

#[test]
fn the_jacobian_agrees_with_differences() {
    use Function::*;
    let calls = [Exp, Ln, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Atanh];
    let others = [
        Operator::Call(Acosh).of([v(0) + 1.0]),
        Operator::Sqrt.of([v(0)]) / (v(0) + 2.0),
        Operator::Power.of([v(0), v(0) * 3.0]),
        Operator::Root.of([v(0), number(3.0)]),
        Operator::Abs.of([v(0) - 1.0]) * Operator::Min.of([v(0), v(0) * v(0)]),
        Operator::Max.of([v(0), v(0) * v(0)]),
        (v(0) - 0.3) / (Operator::Call(Exp).of([v(0) - 0.3]) - 1.0),
    ];
    for rate in calls.map(|function| Operator::Call(function).of([v(0) * 2.0])).into_iter().chain(others) {
        let system = Case::lasting(1.0).state(0.0, rate.clone()).system();
        let difference = (rate_and_slope(&system, 0.3 + 1e-6)[0] - rate_and_slope(&system, 0.3 - 1e-6)[0]) / 2e-6;
        assert!((rate_and_slope(&system, 0.3)[1] / difference - 1.0).abs() < 1e-7, "{rate:?}");
    }
}

#[test]
fn what_needs_a_fixed_step_is_refused_by_name() {
    let problems = System::new(&Case::lasting(1.0).state(0.0, Expr::Step).model(), 1, &[], &[]).err().unwrap();
    assert!(problems.to_string().contains("`state`, which reads the time step"), "{problems}");
}
