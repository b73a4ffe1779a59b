//! The integrators against closed forms.

use blastema_compiler::equations;
use blastema_model::*;

use crate::support::*;

/// The error at time 1 of y' = cos(t)·y.
fn error(method: Method, steps: u64) -> f64 {
    let mut cell = class(1);
    let y = cell.state(1.0);
    cell.rate(y, Operator::Call(Function::Cos).of([Expr::Time]) * y);
    let model = model([cell]);
    run(&model, &request(method, 1.0 / steps as f64, probes(&model, &[y])), steps).last()[0] - 1f64.sin().exp()
}

#[test]
fn each_method_converges_at_its_order() {
    assert_near(error(Method::Euler, 100) / error(Method::Euler, 200), 2.0, 0.02);
    assert_near(error(Method::RushLarsen, 100) / error(Method::RushLarsen, 200), 2.0, 0.02);
    assert_near(error(Method::Rk4, 40) / error(Method::Rk4, 80), 16.0, 0.05);
}

#[test]
fn rush_larsen_is_exact_for_a_gate_however_it_is_written() {
    let mut cell = class(1);
    let (alpha, beta) = (cell.constant(30.0), cell.constant(10.0));
    let [a, b, c, d] = [0.1; 4].map(|initial| cell.state(initial));
    cell.rate(a, of(alpha) * (number(1.0) - a) - of(beta) * a);
    cell.rate(b, (number(0.75) - b) / 0.025);
    cell.rate(c, of(alpha) - (of(alpha) + beta) * c);
    cell.rate(d, -(of(d) - 0.75) * 40.0);
    let model = model([cell]);
    // Euler is unstable at this step.
    for &value in run(&model, &request(Method::RushLarsen, 0.1, probes(&model, &[a, b, c, d])), 2).last() {
        assert_near(value, 0.75 - 0.65 * (-8f64).exp(), 1e-14);
    }
}

#[test]
fn a_gate_whose_rates_vanish_takes_an_euler_step() {
    let mut cell = class(1);
    let (decay, x) = (cell.constant(0.0), cell.state(0.5));
    cell.rate(x, number(2.0) - of(decay) * x);
    let model = model([cell]);
    assert_eq!(run(&model, &request(Method::RushLarsen, 0.25, probes(&model, &[x])), 1).last(), [1.0]);
}

fn gates(cell: Class) -> Vec<String> {
    let text = equations(&model([cell]), &request(Method::RushLarsen, 0.1, vec![])).unwrap();
    text.lines().filter_map(|line| Some(line.strip_prefix("  gate ")?.split(' ').next()?.to_owned())).collect()
}

#[test]
fn a_voltage_that_is_linear_in_itself_is_no_gate() {
    let mut cell = class(1);
    let (v, h) = (cell.state(-65.0), cell.state(0.6));
    cell.rate(v, -(number(3.0) * h * (of(v) - 50.0) + number(0.3) * (of(v) + 54.0)));
    cell.rate(h, exp(of(v) / -20.0) * (number(1.0) - h) - exp(of(v) / 10.0) * h);
    assert_eq!(gates(cell), ["s1"]);
}

#[test]
fn a_buffer_is_no_gate() {
    let mut cell = class(1);
    let (calcium, bound) = (cell.state(0.1), cell.state(0.2));
    let flux = || number(5.0) * calcium * (number(1.0) - bound) - of(bound) * 0.5;
    cell.rate(bound, flux());
    cell.rate(calcium, flux() * -0.07);
    assert_eq!(gates(cell), [""; 0]);
}

#[test]
fn markov_states_keep_their_sum() {
    for reverse in [0.0, 0.7] {
        let mut cell = class(1);
        let v = cell.state(-1.0);
        cell.rate(v, number(1.0));
        let (opening, inactivating) = (cell.algebraic(exp(of(v))), cell.algebraic(exp(-of(v)) * 0.4));
        let [closed, open, inactive] = [1.0, 0.0, 0.0].map(|initial| cell.state(initial));
        let closing = if reverse == 0.0 { number(0.0) } else { of(open) * reverse };
        cell.rate(closed, closing.clone() - of(opening) * closed);
        cell.rate(open, of(opening) * closed - closing - of(inactivating) * open);
        cell.rate(inactive, of(inactivating) * open);
        let model = model([cell]);
        let trace = run(&model, &request(Method::RushLarsen, 0.1, probes(&model, &[closed, open, inactive])), 20);
        assert!(trace.last()[0] < 0.5);
        assert_near(trace.last().iter().sum(), 1.0, 1e-14);
    }
}

#[test]
fn diffusion_damps_a_cosine_at_its_discrete_rate_and_nothing_crosses_the_border() {
    let (shape, step) = ([7, 5, 3], 0.05);
    let mut cell = Class { grid: Some(Grid { shape }), ..class(105) };
    let wave = |i: u64, axis: usize| {
        let position = (i / Grid { shape }.stride(axis) % shape[axis]) as f64;
        (std::f64::consts::PI * (position + 0.5) / shape[axis] as f64).cos()
    };
    let start: Vec<f64> = (0..105).map(|i| (0..3).map(|axis| wave(i, axis)).product()).collect();
    let initial = cell.column(&start);
    let v = cell.state(initial + 2.0);
    let flows = (0..6).map(|k| Expr::Neighbour { variable: v, axis: k / 2, forward: k % 2 == 1 } - v);
    cell.rate(v, Operator::Add.of(flows.collect::<Vec<_>>()));
    let model = model([cell]);
    let z: f64 = shape.iter().map(|&n| step * (2.0 * (std::f64::consts::PI / n as f64).cos() - 2.0)).sum();
    let rk4 = 1.0 + z + z * z / 2.0 + z.powi(3) / 6.0 + z.powi(4) / 24.0;
    for (method, factor) in [(Method::Euler, 1.0 + z), (Method::RushLarsen, 1.0 + z), (Method::Rk4, rk4)] {
        let request = request(method, step, probes(&model, &[v]));
        for (&got, &from) in run(&model, &request, 9).last().iter().zip(&start) {
            assert_near(got, 2.0 + from * factor.powi(9), 1e-14);
        }
        assert_same_bits_everywhere(
            &blastema_compiler::compile(&model, &request).unwrap(),
            &every_step(9),
            "diffusion",
        );
    }
}

#[test]
fn a_donor_is_no_gate_however_its_flux_is_scaled_or_sent() {
    let mut cell = class(1);
    let [k, share, volume] = [2.0, 0.3, 5.0].map(|value| cell.constant(value));
    let [gut, blood, liver] = [1.0, 0.0, 0.0].map(|initial| cell.state(initial));
    cell.rate(gut, -(of(k) * gut));
    cell.rate(blood, of(share) * k * gut / volume);
    cell.rate(liver, (number(1.0) - share) * k * gut);
    assert_eq!(gates(cell), [""; 0]);

    let mut cell = class(2);
    let (k, x) = (cell.constant(Expr::Instance + 1.0), cell.state(Expr::Instance));
    let outflow = cell.algebraic(of(k) * x);
    let inflow = cell.link(Reduction::Sum, vec![feed(0, outflow, [vec![1], vec![0]])]);
    cell.rate(x, (inflow / k - x) * k);
    assert_eq!(gates(cell), [""; 0]);
}

#[test]
fn a_gate_is_found_behind_a_held_variable() {
    let mut cell = class(1);
    let (v, m) = (cell.state(1.0), cell.state(0.0));
    cell.variables[0].assignments.push(Assignment { moment: Moment::AfterStep, value: of(v) });
    let rate = cell.algebraic((number(1.0) / (exp(of(v)) + 1.0) - m) / 0.01);
    cell.rate(m, of(rate));
    let model = model([cell]);
    let trace = run(&model, &request(Method::RushLarsen, 0.1, probes(&model, &[m])), 1);
    assert_near(trace.last()[0], -(-10f64).exp_m1() / (1f64.exp() + 1.0), 1e-14);
}
