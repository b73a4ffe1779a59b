//! Gauges, against closed forms.

use std::f64::consts::{PI, TAU};

use blastema_cpu::Cpu;
use blastema_model::{Expr, Function, MeasureKind as Kind, Operator};

use crate::support::*;

/// Variable 0 is sin t.
fn oscillator(length: f64) -> Case {
    Case::lasting(length).state(0.0, v(1)).state(1.0, number(0.0) - v(0))
}

/// Holds both solvers to the result of each window.
#[track_caller]
fn gives(case: &Case, kind: Kind, variable: u32, frame: [f64; 4], expected: &[f64], tolerance: f64) {
    let case = case.clone().measuring(kind, variable, frame, expected.len());
    for (solver, results) in case.both().iter().enumerate() {
        for (window, expected) in expected.iter().enumerate() {
            let got = results.last(case.class.variables.len() + window, 0);
            let agrees = (got - expected).abs() <= tolerance || got.is_nan() && expected.is_nan();
            assert!(agrees, "{kind:?}, solver {solver}, window {window}: {got} is not {expected}");
        }
    }
}

#[test]
fn each_kind_follows_a_sine_between_the_steps() {
    let (case, frame) = (oscillator(14.0), [0.5, 1.0, 13.0, 0.0]);
    let area = 1.0_f64.cos() - 13.0_f64.cos();
    for (kind, expected) in [
        (Kind::Crossing { upward: true }, TAU + PI / 6.0),
        (Kind::Crossing { upward: false }, 5.0 * PI / 6.0),
        (Kind::Duration { fraction: None }, TAU / 3.0),
        (Kind::Duration { fraction: Some(0.75) }, PI),
        (Kind::Spikes, 1.0),
        (Kind::Peak, 1.0),
        (Kind::Minimum, -1.0),
        (Kind::Integral, area),
        (Kind::Mean, area / 12.0),
        (Kind::Final, 13.0_f64.sin()),
    ] {
        gives(&case, kind, 0, frame, &[expected], 1e-7);
    }
    gives(&case, Kind::MaxSlope, 0, frame, &[1.0], 1e-5);
    gives(&case, Kind::MaxSlope, 0, [0.0, 1.0, 2.0, 0.0], &[1.0_f64.cos()], 1e-5);
}

#[test]
fn each_window_has_its_own_result_or_none() {
    let case = oscillator(3.0 * PI);
    gives(&case, Kind::Integral, 0, [0.0, 0.0, PI, PI], &[2.0, -2.0, 2.0, f64::NAN], 1e-7);
    gives(&case, Kind::Crossing { upward: true }, 0, [0.5, 0.0, PI, PI], &[PI / 6.0, f64::NAN, TAU + PI / 6.0], 1e-7);
    for (from, to) in [(2.0, 1.0), (f64::NAN, 1.0), (1.0, f64::NAN)] {
        gives(&case, Kind::Peak, 0, [0.0, from, to, 0.0], &[f64::NAN], 0.0);
    }
}

#[test]
fn a_signal_that_no_step_resolves_is_followed_all_the_same() {
    let pulses = less(Operator::Remainder.of([Expr::Time + 3.0, 10.0.into()]), 1e-3);
    let wave = Operator::Call(Function::Sin).of([Expr::Time * 3.0]);
    let case = Case::lasting(40.0).state(1.0, 0.0).algebraic(pulses).algebraic(wave);
    gives(&case, Kind::Spikes, 1, [0.5, 0.0, 40.0, 0.0], &[4.0], 0.0);
    gives(&case, Kind::Integral, 1, [0.0, 0.0, 40.0, 0.0], &[4e-3], 1e-7);
    gives(&case, Kind::Peak, 1, [0.0, 0.0, 40.0, 0.0], &[1.0], 0.0);
    gives(&case, Kind::Spikes, 2, [0.9, 0.0, 40.0, 0.0], &[19.0], 0.0);
}

#[test]
fn the_jumps_of_events_cross_thresholds_but_have_no_slope() {
    let resets = event(Operator::GreaterOrEqual.of([v(0), 1.0.into()]), 0, 0.0);
    let sawtooth = Case::lasting(4.7).state(0.0, 2.0).on(resets);
    gives(&sawtooth, Kind::Spikes, 0, [1.0, 0.0, 4.7, 0.0], &[9.0], 0.0);
    gives(&sawtooth, Kind::Duration { fraction: Some(0.9) }, 0, [0.5, 0.0, 4.7, 0.0], &[0.25], 1e-9);

    let dosed = Case::lasting(3.0).state(0.0, number(0.0) - v(0)).on(event(from(1.0), 0, 5.0));
    gives(&dosed, Kind::Spikes, 0, [4.0, 1.0, 2.0, 1.0], &[1.0, 0.0], 0.0);
    gives(&dosed, Kind::Peak, 0, [0.0, 0.0, 1.0, 1.0], &[0.0, 5.0], 1e-9);
    gives(&dosed, Kind::MaxSlope, 0, [0.0, 0.0, 3.0, 0.0], &[0.0], 1e-9);
}

#[test]
fn a_kink_adds_nothing_to_a_slope() {
    let case = oscillator(7.0).algebraic(Operator::Max.of([v(0), 0.5.into()]));
    gives(&case, Kind::MaxSlope, 2, [0.0, 0.0, 7.0, 0.0], &[0.75_f64.sqrt()], 1e-4);
    gives(&case, Kind::Spikes, 2, [0.5, 0.0, 7.0, 0.0], &[0.0], 0.0);
}

#[test]
fn gauges_change_no_bit_of_the_run_and_are_the_same_on_every_device() {
    let plain = Case::lasting(9.0).cells(11).state(0.0, v(1)).state(Expr::Instance + 1.0, number(0.0) - v(0));
    let kinds = [Kind::Duration { fraction: Some(0.9) }, Kind::Mean, Kind::MaxSlope];
    let measured = kinds.into_iter().fold(plain.clone(), |case, kind| case.measuring(kind, 0, [0.5, 0.1, 4.5, 4.4], 2));
    let (without, with) = (plain.both(), measured.both());
    assert_eq!(without.each_ref().map(|it| it.outcome.digest), with.each_ref().map(|it| it.outcome.digest));
    let bits = |results: &Results| {
        results.outcome.finals.iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect::<Vec<_>>()
    };
    assert_eq!(bits(&measured.every(0.31).batch_on(&mut Cpu::new(Some(2)).unwrap())), bits(&with[1]));
}
