//! Conditions that a solver with long steps could miss.

use blastema_model::{Expr, Function, Operator};

use crate::support::*;

/// The state measures for how long the condition holds.
fn duration(length: f64, condition: Expr) -> Case {
    Case::lasting(length).state(0.0, Expr::select(condition, number(1.0), number(0.0))).state(0.0, 1.0)
}

#[test]
fn a_short_pulse_after_a_long_rest_is_delivered() {
    duration(1e6, Operator::And.of([from(637_000.0), less(Expr::Time, 637_000.25)])).ends_with(0, 0.25, 1e-8);
}

#[test]
fn the_host_solver_follows_a_transient_that_is_faster_than_the_clock() {
    let case = Case::lasting(2e6).state(0.0, (Expr::select(from(1e6), number(1.0), number(0.0)) - v(0)) * 1e9);
    near(case.single().last(0, 0), 1.0, 1e-9);
}

#[test]
fn every_pulse_of_a_train_is_delivered() {
    let whole = |rounding: Operator| rounding.of([Expr::Time / 0.7]) * 0.7;
    let phases = [
        Expr::Time - whole(Operator::Floor),
        Expr::Time - whole(Operator::Truncate),
        whole(Operator::Ceiling) - Expr::Time,
        Operator::Remainder.of([Expr::Time, number(0.7)]),
        Operator::Modulo.of([Expr::Time - 35.0, number(0.7)]),
        Operator::Remainder.of([v(1), number(0.7)]),
    ];
    phases.into_iter().for_each(|phase| duration(70.0, less(phase, 1e-3)).ends_with(0, 0.1, 1e-8));
}

#[test]
fn narrow_windows_of_one_comparison_are_found() {
    for clock in [Expr::Time, v(1)] {
        let offset = clock.clone() - 637.0;
        duration(1e3, less(Operator::Abs.of([offset.clone()]), 1e-3)).ends_with(0, 2e-3, 1e-7);
        duration(1e3, less(offset.clone() * offset, 1e-6)).ends_with(0, 2e-3, 1e-7);
        let peaks = less(0.9999, Operator::Call(Function::Sin).of([clock]));
        duration(40.0 * std::f64::consts::TAU, peaks).ends_with(0, 80.0 * 0.9999_f64.acos(), 1e-7);
    }
}

#[test]
fn smooth_and_triangular_pulses_are_delivered() {
    let offset = (Expr::Time - 637.0) / 0.01;
    let bell = Operator::Call(Function::Exp).of([-(offset.clone() * offset.clone())]);
    Case::lasting(1e3).state(0.0, bell).ends_with(0, 0.01 * std::f64::consts::PI.sqrt(), 1e-6);
    let triangle = Operator::Max.of([number(1.0) - Operator::Abs.of([offset]), number(0.0)]);
    Case::lasting(1e3).state(0.0, triangle).ends_with(0, 0.01, 1e-6);
}

#[test]
fn a_branch_may_be_undefined_beyond_its_condition() {
    let root = Operator::Sqrt.of([number(4.0) - v(1)]);
    let case = Case::lasting(10.0).state(0.0, Expr::select(less(v(1), 4.0), root, number(0.0))).state(0.0, 1.0);
    case.ends_with(0, 16.0 / 3.0, 1e-7);
}

#[test]
fn a_switch_that_chatters_slides_and_says_so() {
    let case = Case::lasting(1.0).state(0.99, Expr::select(less(0.0, v(0)), number(-1.0), number(2.0)));
    for results in case.both() {
        assert!(results.outcome.failures.is_empty() && results.outcome.chattered);
        assert!(results.last(0, 0).abs() < 3e-5, "{}", results.last(0, 0));
    }
}

#[test]
fn pulses_made_of_sigmoids_and_high_powers_are_delivered() {
    let edges =
        |sigmoid: &dyn Fn(Expr) -> Expr| sigmoid((Expr::Time - 637.0) * 100.0) - sigmoid((Expr::Time - 638.0) * 100.0);
    let logistic = edges(&|x| number(1.0) / (Operator::Call(Function::Exp).of([-x]) + 1.0));
    for pulse in [logistic, edges(&|x| Operator::Call(Function::Tanh).of([x]) * 0.5)] {
        Case::lasting(1e3).state(0.0, pulse).ends_with(0, 1.0, 1e-6);
    }
    let peaks = Operator::Power.of([Operator::Call(Function::Sin).of([Expr::Time]), number(100.0)]);
    let (length, mean) = (10.0 * std::f64::consts::PI, (1..=50).map(|k| 1.0 - 0.5 / f64::from(k)).product::<f64>());
    Case::lasting(length).state(0.0, peaks).ends_with(0, length * mean, 1e-6);
}

/// A Hill exponent below 1 has no finite slope at 0, where a drug that has washed out nearly is.
#[test]
fn a_root_follows_a_state_that_leaps_from_almost_nothing() {
    for remnant in [0.0, 1e-60, 1e-200] {
        let infusion = Expr::select(from(1.0), number(1.0), number(0.0));
        let case = Case::lasting(2.0).state(remnant, infusion).state(1.0, Operator::Sqrt.of([v(0)]));
        case.ends_with(1, 5.0 / 3.0, 1e-7);
    }
}
