//! Tables and single precision: how near they come, what they keep exact, and that devices still agree.

use blastema_compiler::{Request, compile};
use blastema_model::*;

use crate::support::*;

const TABLES: Arithmetic = Arithmetic { tables: true, precision: Precision::Double };
const SINGLE: Arithmetic = Arithmetic { tables: false, precision: Precision::Single };
const BOTH: Arithmetic = Arithmetic { tables: true, precision: Precision::Single };

fn volts(decade: f64) -> Scale {
    Scale::named("volt").unwrap().scaled(1.0, decade)
}

fn millimolar() -> Scale {
    Scale::named("mole").unwrap().times(&Scale::named("metre").unwrap().power(-3.0))
}

fn state_in(cell: &mut Class, initial: Expr, scale: Scale) -> VariableId {
    let state = cell.state(initial);
    cell.variables[state.index()].unit.scale = Some(scale);
    state
}

fn sigmoid(x: Expr) -> Expr {
    number(1.0) / (exp(x) + 1.0)
}

fn asked(model: &Model, method: Method, step: f64, recorded: &[VariableId], arithmetic: Arithmetic) -> Request {
    Request { arithmetic, ..request(method, step, probes(model, recorded)) }
}

/// A function's values with tables and without, from one Euler step of 1, and how many tables it took.
fn both_ways(scale: Scale, points: &[f64], function: impl Fn(Expr) -> Expr) -> (Vec<(f64, f64)>, usize) {
    let mut cell = class(points.len() as u64);
    let given = cell.column(points);
    let x = state_in(&mut cell, given, scale);
    let y = cell.add(Variable::state("y", number(0.0), function(of(x))));
    let model = model([cell]);
    let [near, exact] = [TABLES, Arithmetic::default()].map(|it| asked(&model, Method::Euler, 1.0, &[y], it));
    let values = |request| run(&model, request, 1).last().to_vec();
    (values(&near).into_iter().zip(values(&exact)).collect(), compile(&model, &near).unwrap().tabulated)
}

#[test]
fn tables_keep_their_bound_in_any_unit_and_are_exact_outside_their_range() {
    let millivolts: Vec<f64> = (0..999).map(|k| f64::from(k) * 0.2561 - 127.9).chain([-128.5, 130.0, 600.0]).collect();
    for (decade, per_millivolt) in [(-3.0, 1.0), (0.0, 1e-3)] {
        let points: Vec<f64> = millivolts.iter().map(|v| v * per_millivolt).collect();
        let rate = |v: Expr| sigmoid((v / per_millivolt + 20.0) / 2.5) * 3.0;
        let (values, tabulated) = both_ways(volts(decade), &points, rate);
        assert_eq!(tabulated, 1);
        assert!(values.iter().any(|(near, exact)| (near - exact).abs() > 1e-9 * exact));
        values[..999].iter().for_each(|&(near, exact)| assert_near(near, exact, 2e-5));
        values[999..].iter().for_each(|&(near, exact)| assert_near(near, exact, 1e-13));
    }
}

#[test]
fn concentrations_are_tabulated_over_many_decades() {
    let points: Vec<f64> = (0..999).map(|k| 1.3e-7 * 1.022_f64.powi(k)).chain([0.0, 1e-9, 1e4]).collect();
    let hill = |c: Expr| number(1.0) / (Operator::Power.of([c / 0.0005, number(1.6)]) + 1.0);
    let (values, tabulated) = both_ways(millimolar(), &points, hill);
    assert_eq!(tabulated, 1);
    values[..999].iter().for_each(|&(near, exact)| assert_near(near, exact, 1e-5));
    values[999..].iter().for_each(|&(near, exact)| assert_near(near, exact, 1e-13));
}

#[test]
fn a_jump_stays_exactly_where_it_was() {
    for comparison in [Operator::Less, Operator::LessOrEqual] {
        let rate = |v: Expr| {
            let below = comparison.of([v.clone(), number(-0.04)]);
            number(1.0) / Expr::select(below, exp(v.clone() * 50.0), exp(v * -20.0) + 5.0)
        };
        let points = [-0.05, (-0.04_f64).next_down(), -0.04, (-0.04_f64).next_up(), 0.01];
        let (values, tabulated) = both_ways(volts(0.0), &points, rate);
        assert_eq!(tabulated, 1);
        values.into_iter().for_each(|(near, exact)| assert_near(near, exact, 1e-6));
    }
}

#[test]
fn poles_kinks_and_steep_functions_are_evaluated_as_written() {
    let points = [-30.01, -30.0, -29.995, 7.0];
    let kink = |v: Expr| exp(Operator::Abs.of([v + 30.0]) / -5.0);
    let (values, tabulated) = both_ways(volts(-3.0), &points, kink);
    assert_eq!(tabulated, 1);
    values[..3].iter().for_each(|&(near, exact)| assert_near(near, exact, 1e-14));

    let steep: fn(Expr) -> Expr = |v| sigmoid((v + 30.0) / 0.24);
    for function in [steep, |v| number(1.0) / (v + 30.004)] {
        let (values, tabulated) = both_ways(volts(-3.0), &points, function);
        assert_eq!(tabulated, 0);
        values.into_iter().for_each(|(near, exact)| assert_near(near, exact, 1e-13));
    }
}

#[test]
fn a_markov_scheme_keeps_its_sum_with_tables() {
    let mut cell = class(8);
    let v = state_in(&mut cell, Expr::Instance * 13.7 - 80.0, volts(-3.0));
    let [a, b] = [exp(of(v) / 31.0) * 1.7, sigmoid(of(v) / 17.0)].map(|rate| cell.algebraic(rate));
    let states @ [closed, middle, open] = [1.0, 0.0, 0.0].map(|share| cell.state(share));
    cell.rate(closed, of(b) * middle - of(a) * 3.0 * closed);
    cell.rate(middle, of(a) * 3.0 * closed + of(b) * 2.0 * open - (of(a) + b) * middle);
    cell.rate(open, of(a) * middle - of(b) * 2.0 * open);
    let model = model([cell]);
    let request = asked(&model, Method::Euler, 0.05, &states, TABLES);
    assert_eq!(compile(&model, &request).unwrap().tabulated, 2);
    let trace = run(&model, &request, 2000);
    (0..8).for_each(|k| assert_near(trace.last().iter().skip(k).step_by(8).sum(), 1.0, 1e-12));
}

/// An excitable cell with a threshold, a pump, and a reversal potential that moves. Returns its voltage and a current.
fn excitable(instances: u64, conductance: Expr) -> (Model, [VariableId; 2]) {
    let mut cell = class(instances);
    let (g, v) = (cell.constant(conductance), state_in(&mut cell, number(-30.0), volts(-3.0)));
    let (gate, ion) = (cell.state(0.1), state_in(&mut cell, number(130.0), millimolar()));
    let reversal = cell.algebraic(Operator::Call(Function::Ln).of([number(5.4) / ion]) * 26.7);
    cell.variables[reversal.index()].unit.scale = Some(volts(-3.0));
    let below = Operator::Less.of([of(v), number(-40.0)]);
    let tau = Expr::select(below, exp(of(v) / 29.0) + exp(of(v) / -73.0), sigmoid(of(v) / 11.0) * 40.0 + 2.0);
    cell.rate(gate, (sigmoid((of(v) + 35.0) / -7.0) - gate) / tau);
    let drive = of(v) - reversal;
    let current = cell.algebraic(of(g) * gate * drive.clone() + sigmoid(drive.clone() / 19.0) * drive);
    cell.rate(v, sigmoid((of(v) + 45.0) / -6.0) * (number(40.0) - v) * 0.3 - current);
    cell.rate(ion, of(current) * -1e-3);
    (model([cell]), [v, current])
}

#[test]
fn approximate_runs_are_near_the_exact_one_and_the_same_everywhere() {
    let (model, [v, _]) = excitable(11, Expr::Instance * 0.2 + 1.0);
    for (arithmetic, method) in [(TABLES, Method::Euler), (SINGLE, Method::RushLarsen), (BOTH, Method::Rk4)] {
        let [near, exact] = [arithmetic, Arithmetic::default()].map(|it| asked(&model, method, 0.02, &[v], it));
        let (got, expected) = (run(&model, &near, 1000), run(&model, &exact, 1000));
        assert_ne!(got.digest, expected.digest);
        got.last().iter().zip(expected.last()).for_each(|(&got, &expected)| assert_near(got, expected, 1e-4));
        assert_same_bits_everywhere(&compile(&model, &near).unwrap(), &every_step(1000), &format!("{arithmetic:?}"));
    }
}

#[test]
fn neither_other_cells_conductances_nor_what_is_recorded_changes_a_bit() {
    for arithmetic in [TABLES, SINGLE] {
        let voltages = |(model, recorded): (Model, [VariableId; 2]), count: usize| {
            run(&model, &asked(&model, Method::RushLarsen, 0.02, &recorded[..count], arithmetic), 200).last().to_vec()
        };
        assert_eq!(voltages(excitable(4, Expr::Instance + 1.0), 2)[2], voltages(excitable(1, number(3.0)), 1)[0]);
    }
}

#[test]
fn single_precision_keeps_slow_states_and_late_times() {
    let mut cell = class(1);
    let [slow, gate, pace, wave] = [140.0, 0.9, 1.0, 0.0].map(|initial| cell.state(initial));
    cell.rate(slow, of(pace) * pace * 1e-7);
    cell.rate(gate, (number(1.0) - gate) / (of(pace) * pace * 1e8));
    cell.rate(wave, Operator::Call(Function::Cos).of([(Expr::Time + 1e9) * pace]));
    let model = model([cell]);
    let [single, double] = [SINGLE, Arithmetic::default()]
        .map(|it| run(&model, &asked(&model, Method::RushLarsen, 0.5, &[slow, gate, wave], it), 100).last().to_vec());
    for (k, initial) in [140.0, 0.9, 0.0].into_iter().enumerate() {
        assert_near(single[k] - initial, double[k] - initial, 1e-5);
    }
}

/// A tissue's gates that close from near 1, and open from 0.49 past a power of two, by a hundredth of a last place in a
/// step.
#[test]
fn gates_in_float32_neither_stall_nor_drift() {
    let mut cell = Class { grid: Some(Grid { shape: [1; 3] }), ..class(1) };
    let (pace, starts) = (cell.state(1.0), [1.0, 0.499_999, 0.75]);
    let gates = starts.map(|initial| cell.state(initial));
    for (gate, target) in gates.into_iter().zip([0.0, 1.0, 0.75]) {
        cell.rate(gate, (number(target) - gate) / (of(pace) * pace * 1e9));
    }
    let model = model([cell]);
    for method in [Method::Euler, Method::RushLarsen] {
        let request = asked(&model, method, 1.0, &gates, SINGLE);
        let plan = compile(&model, &request).unwrap();
        let bytes = |&(_, place): &(_, blastema_device::Place)| plan.buffer(place.buffer).spec.element.bytes();
        assert_eq!(plan.classes[0].states.iter().map(bytes).collect::<Vec<_>>()[1..], [4; 3]);
        let (trace, decay) = (run(&model, &request, 20_000), f64::exp(-2e-5));
        let expected = [decay, 1.0 - 0.500_001 * decay];
        trace.last().iter().zip(expected).for_each(|(&got, expected)| assert_near(got, expected, 3e-7));
        assert_eq!(trace.last()[2], 0.75);
    }
}

#[test]
fn single_precision_can_divide_by_the_complement_of_a_sigmoid() {
    let mut cell = class(1);
    let v = state_in(&mut cell, number(-87.5), volts(-3.0));
    let closed = number(1.0) - (sigmoid((of(v) + 17.5) / 3.0) + 0.25) / 1.25;
    let y = cell.add(Variable::state("y", number(0.0), exp(of(v) / 50.0) / (closed * 0.04)));
    let model = model([cell]);
    let trace = run(&model, &asked(&model, Method::Euler, 1.0, &[y], SINGLE), 1);
    assert_near(trace.last()[0], f64::exp(-1.75 + 70.0 / 3.0) / 0.032, 1e-5);
}

#[test]
fn single_precision_limits_a_steep_sigmoid_but_no_other_exponential() {
    let mut cell = class(1);
    let v = state_in(&mut cell, number(-80.0), volts(-3.0));
    let rates = [
        sigmoid(of(v) / -0.17),
        exp(of(v) * -1.01),
        number(1.0) / exp(of(v) * -1.017 + 0.1),
        exp(of(v) * -1.0213) / (exp(of(v) * -1.0337) + 1.0),
        number(1.0) / (exp(of(v) * 1.0419) * 1e36 + 1.0),
    ];
    let states = rates.map(|rate| cell.add(Variable::state("y", number(0.0), rate)));
    let model = model([cell]);
    let trace = run(&model, &asked(&model, Method::Euler, 1.0, &states, SINGLE), 1);
    let expected = [-80.0, 80.8, -81.46, -0.992, -(1e36 * f64::exp(-83.352)).ln_1p()].map(f64::exp);
    trace.last().iter().zip(expected).for_each(|(&got, expected)| assert_near(got, expected, 2e-5));
}

#[test]
fn single_precision_refuses_a_factor_that_it_cannot_hold() {
    let mut cell = class(1);
    let x = cell.state(1e30);
    cell.rate(x, exp(of(x) * x * -1e-60));
    let model = model([cell]);
    let refusal = compile(&model, &asked(&model, Method::Euler, 0.1, &[x], SINGLE)).err().unwrap();
    assert!(refusal.to_string().contains("1e-60, which f32 cannot hold"), "{refusal}");
}
