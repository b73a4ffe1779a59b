//! Removable 0/0s at, beside and away from the singular voltage.

use blastema_model::*;

use crate::support::*;

const DISTANCES: [f64; 12] = [0.0, 7e-15, -7e-15, 1e-10, -1e-7, 1e-3, 0.18, -0.19, 0.32, -2.0, 40.0, -300.0];

fn bernoulli(u: f64) -> f64 {
    if u == 0.0 { 1.0 } else { u / u.exp_m1() }
}

/// `expected` takes the distance from the singular voltage. The voltage is a state, or a constant if it is clamped.
fn check(singular: f64, clamp_too: bool, rate: impl Fn(&mut Class, Expr) -> Expr, expected: impl Fn(f64) -> f64) {
    for clamped in [false, clamp_too] {
        let voltages = DISTANCES.map(|distance| singular + distance);
        let mut cell = class(voltages.len() as u64);
        let given = cell.column(&voltages);
        let v = if clamped { cell.constant(given) } else { cell.state(given) };
        let rate = rate(&mut cell, of(v));
        let rate = cell.algebraic(rate);
        let from_start = cell.state(of(rate));
        // Only what a rate needs is optimised.
        cell.rate(from_start, of(rate));
        for (&got, v) in evaluate(cell, &[rate, from_start]).iter().zip(voltages.iter().cycle()) {
            assert_near(got, expected(v - singular), 2e-13);
        }
    }
}

#[test]
fn hodgkin_huxley_rates() {
    let one = || number(1.0);
    check(
        -35.0,
        true,
        |_, v| number(0.2) * (v.clone() + 35.0) / (one() - exp(-(v + 35.0) / 6.0)),
        |d| 1.2 * bernoulli(-d / 6.0),
    );
    check(
        25.0,
        true,
        |_, v| (number(2.5) - v.clone() * 0.1) / (exp((number(25.0) - v) / 10.0) - 1.0),
        |d| bernoulli(-d / 10.0),
    );
    check(
        -10.0,
        true,
        |_, v| one() / (exp((v.clone() + 10.0) * 0.1) - 1.0) * (v + 10.0),
        |d| 10.0 * bernoulli(d / 10.0),
    );
}

#[test]
fn the_inverse_shape() {
    let rate =
        |_: &mut Class, v: Expr| (exp((v.clone() + 77.0) * 0.04) - 1.0) / ((v.clone() + 77.0) * exp((v + 35.0) * 0.04));
    check(-77.0, true, rate, |d| 0.04 / bernoulli(0.04 * d) / (0.04 * (d - 42.0)).exp());
}

#[test]
fn a_difference_of_exponentials() {
    let rate = |_: &mut Class, v: Expr| v.clone() / (exp(v.clone() * 0.03) - exp(v * -0.02));
    check(0.0, true, rate, |d| 20.0 * bernoulli(0.05 * d) * (0.02 * d).exp());
}

#[test]
fn a_goldman_hodgkin_katz_current() {
    let current = |cell: &mut Class, v: Expr| {
        let (faraday, rt) = (cell.constant(96_485.0), cell.constant(2_577_340.0));
        let (reduced, scaled) = (cell.algebraic(v.clone() * faraday / rt), cell.algebraic(v * faraday * faraday / rt));
        number(4.0) * scaled * (exp(number(2.0) * reduced) * 1e-4 - 0.6) / (exp(number(2.0) * reduced) - 1.0)
    };
    let u = |d: f64| 2.0 * d * 96_485.0 / 2_577_340.0;
    check(0.0, true, current, |d| 2.0 * 96_485.0 * (u(d).exp() * 1e-4 - 0.6) * bernoulli(u(d)));
}

fn with_named_offsets(above: f64) -> impl Fn(&mut Class, Expr) -> Expr {
    move |cell, v| {
        let [a, b, k] = [above, 40.0, -9.0].map(|value| cell.constant(value));
        (v.clone() + a) / (exp((v + b) / k) - 1.0)
    }
}

#[test]
fn named_constants_that_agree() {
    check(-40.0, false, with_named_offsets(40.0), |d| -9.0 * bernoulli(-d / 9.0));
}

#[test]
fn a_true_pole_stays() {
    let mut cell = class(2);
    let given = cell.column(&[-40.0, -31.0]);
    let v = cell.state(given);
    let rate = with_named_offsets(41.0)(&mut cell, of(v));
    let rate = cell.algebraic(rate);
    let values = evaluate(cell, &[rate]);
    assert!(values[0].is_infinite());
    assert_near(values[1], 10.0 / (-1f64).exp_m1(), 1e-14);
}

#[test]
fn other_ways_to_write_the_divisor() {
    type Shape = fn(&mut Class, Expr, Expr) -> Expr;
    let shapes: [Shape; 5] = [
        |_, v, _| number(1.0) - exp(-v / 10.0) * exp(number(-4.0)),
        |_, _, u| number(1.0) - number(1.0) / exp(u),
        |cell, _, u| -(of(cell.constant(-1.0)) + exp(-u)),
        |cell, _, u| {
            let b = cell.constant(4.0);
            (of(b) - of(b) * exp(-u)) / b
        },
        |_, _, u| number(1.0) - Operator::Power.of([exp(u / -2.0), number(2.0)]),
    ];
    for shape in shapes {
        let divisor = |cell: &mut Class, v: Expr| shape(cell, v.clone(), (v + 40.0) / 10.0);
        let expected = |d: f64| 10.0 * bernoulli(-d / 10.0);
        check(-40.0, false, |cell, v| (v.clone() + 40.0) / divisor(cell, v), expected);
        check(
            -40.0,
            false,
            |cell, v| (v.clone() + 40.0) * Operator::Power.of([divisor(cell, v), number(-1.0)]),
            expected,
        );
    }
}

#[test]
fn a_factor_of_every_term_and_hyperbolic_divisors() {
    let expanded =
        |_: &mut Class, v: Expr| (v.clone() * 3.0 * exp(v.clone() / 25.0) + v.clone() * 140.0) / (exp(v / 25.0) - 1.0);
    check(0.0, true, expanded, |d| 25.0 * (3.0 * (d / 25.0).exp() + 140.0) * bernoulli(d / 25.0));
    let sinh = |_: &mut Class, v: Expr| v.clone() / Operator::Call(Function::Sinh).of([v / 8.0]);
    check(0.0, true, sinh, |d| if d == 0.0 { 8.0 } else { d / (d / 8.0).sinh() });
}

#[test]
fn the_repair_does_not_overflow_where_the_equation_does_not() {
    let mut cell = class(1);
    let (a, b) = (cell.state(800.0), cell.state(1.0));
    let ratios = [(a, b), (b, a)].map(|(a, b)| cell.algebraic((exp(-of(a)) - exp(-of(b))) / (of(b) - a)));
    evaluate(cell, &ratios).into_iter().for_each(|ratio| assert_near(ratio, (-1f64).exp() / 799.0, 1e-15));
}

#[test]
fn an_assignment_to_the_voltage_does_not_hide_the_shape() {
    let rate = |cell: &mut Class, v: Expr| {
        cell.variables[0].assignments.push(Assignment { moment: Moment::AfterStep, value: v.clone() });
        let u = cell.algebraic((v + 40.0) / 10.0);
        of(u) / (number(1.0) - exp(-of(u)))
    };
    check(-40.0, false, rate, |d| bernoulli(-d / 10.0));
}
