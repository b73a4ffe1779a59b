//! The rules of events.

use blastema_adaptive::Cause;
use blastema_model::{Event, Expr, Operator};

use crate::support::*;

/// Appends a digit to variable 0, which so records the order of executions.
fn digit(trigger: Expr, digit: f64) -> Event {
    Event { values_from_trigger_time: false, ..event(trigger, 0, v(0) * 10.0 + digit) }
}

#[test]
fn a_ball_bounces_at_the_right_times() {
    let case = Case::lasting(3.5).state(1.0, v(1)).state(0.0, -2.0).constant(0.0);
    let case = case.on(event(less(v(0), 0.0), 1, v(1) * -0.8)).on(event(less(v(0), 0.0), 2, Expr::Time));
    case.ends_with(2, 2.6, 1e-7);
    case.ends_with(0, 1.28 * 0.9 - 0.81, 1e-6);
}

#[test]
fn a_row_at_the_time_of_an_event_follows_it() {
    let case = Case::lasting(0.4).every(0.1).constant(0.0).on(digit(from(0.3), 1.0)).on(digit(from(0.4), 2.0));
    for results in case.on(digit(less(0.1, Expr::Time), 3.0)).both() {
        assert_eq!(results.rows.concat(), [0.0, 0.0, 3.0, 31.0, 312.0]);
    }
}

#[test]
fn only_a_trigger_that_was_false_fires_at_time_zero() {
    let armed = Event { initially_true: false, ..digit(from(0.0), 2.0) };
    for results in Case::lasting(1.0).constant(0.0).on(digit(from(0.0), 1.0)).on(armed).both() {
        assert_eq!(results.rows.concat(), [2.0, 2.0]);
    }
}

#[test]
fn events_cascade_cancel_and_read_the_values_they_ask_for() {
    let case = Case::lasting(2.0).constant(0.0).constant(0.0).on(digit(less(0.0, v(0)), 3.0)).on(digit(from(1.0), 1.0));
    let fickle = Event { persistent: false, ..digit(Operator::And.of([from(1.0), less(v(0), 1.0)]), 9.0) };
    let case = case.on(fickle).on(digit(from(1.0), 2.0)).on(event(from(1.0), 1, v(0) + 5.0));
    case.ends_with(0, 123.0, 0.0);
    case.ends_with(1, 5.0, 0.0);
}

#[test]
fn an_equality_fires_although_no_time_satisfies_it() {
    for side in [Expr::Time * 49.0, v(1) * 49.0] {
        let trigger = Operator::Equal.of([side, number(1.0)]);
        let case = Case::lasting(1.0).constant(0.0).state(0.0, 1.0).on(event(trigger, 0, v(0) + Expr::Time));
        case.ends_with(0, 1.0 / 49.0, 1e-12);
    }
}

#[test]
fn delayed_executions_queue_up_unless_cancelled() {
    let pulses = less(0.5, Operator::Remainder.of([Expr::Time, number(1.0)]));
    let delayed = Event { delay: Some(number(2.25)), ..event(pulses, 0, Expr::Time) };
    let case = Case::lasting(4.0).every(1.0).constant(0.0);
    let rows = case.clone().on(delayed.clone()).single().rows.concat();
    assert!(
        rows.iter().zip([0.0, 0.0, 0.0, 0.5, 1.5]).all(|(got, expected)| (got - expected).abs() < 1e-12),
        "{rows:?}"
    );
    assert_eq!(case.on(Event { persistent: false, ..delayed }).single().last(0, 0), 0.0);
}

#[test]
fn priorities_decide_and_ties_are_drawn_fairly() {
    let ranked = |number: f64, priority: f64| Event { priority: Some(priority.into()), ..digit(from(0.5), number) };
    let case = Case::lasting(1.0).constant(0.0).on(digit(from(0.5), 4.0)).on(ranked(1.0, -1.0)).on(ranked(2.0, -1.0));
    let orders = case.on(ranked(3.0, 7.0)).cells(400).single().outcome.finals;
    let count = |order: f64| orders.iter().filter(|&&got| got == order).count();
    assert!(count(3124.0) + count(3214.0) == 400 && (160..240).contains(&count(3124.0)), "{orders:?}");
}

#[test]
fn events_that_never_end_are_a_failure() {
    let case = Case::lasting(2.0).constant(0.0).on(event(from(1.0), 0, 1.0));
    for results in case.on(event(less(0.5, v(0)), 0, -1.0)).on(event(less(v(0), -0.5), 0, 1.0)).both() {
        assert_eq!((results.outcome.failures[0].cause, results.outcome.failures[0].time), (Cause::Endless, 1.0));
    }
}
