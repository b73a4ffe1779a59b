//! Looking into the past.

use blastema_adaptive::Cause;
use blastema_model::{Expr, Function, Operator};

use crate::support::*;

fn past(value: Expr, lag: impl Into<Expr>) -> Expr {
    Operator::Past.of([value, lag.into()])
}

#[test]
fn delayed_decay_follows_the_method_of_steps() {
    near(Case::lasting(3.0).state(1.0, -past(v(0), 1.0)).single().last(0, 0), -1.0 / 6.0, 1e-6);
}

#[test]
fn initial_expressions_give_the_prehistory() {
    let sine = Operator::Call(Function::Sin).of([Expr::Time]);
    let case = Case::lasting(10.0).state(sine, -past(v(0), std::f64::consts::FRAC_PI_2));
    near(case.single().last(0, 0), 10.0_f64.sin(), 1e-6);
}

#[test]
fn lags_may_vanish_or_be_shorter_than_a_step() {
    near(Case::lasting(1.0).state(1.0, -past(v(0), 0.0)).single().last(0, 0), (-1.0_f64).exp(), 1e-7);
    let halfway = past(v(0), Expr::Time / 2.0);
    near(Case::lasting(1.0).state(1.0, halfway.clone() * halfway).single().last(0, 0), 1.0_f64.exp(), 1e-7);
}

#[test]
fn a_short_pulse_of_events_comes_round_again() {
    let case = Case::lasting(100.0).constant(0.0).state(0.0, past(past(v(0), 20.0), 30.0));
    near(case.on(event(from(1.0), 0, 4.0)).on(event(from(1.001), 0, 0.0)).single().last(1, 0), 4e-3, 1e-8);
}

#[test]
fn the_future_is_a_failure() {
    let failures = Case::lasting(1.0).state(1.0, past(v(0), -0.1)).single().outcome.failures;
    assert_eq!(failures[0].cause, Cause::NegativeLag(0));
}
