//! What the optimiser must leave alone, and what it must achieve.

use blastema_compiler::{Plan, Request, compile};
use blastema_engine::Schedule;
use blastema_interpreter::Interpreter;
use blastema_kernel::{BinaryOp, Elementary, Op, Statement};
use blastema_model::*;

use crate::support::*;

#[test]
fn operands_of_floor_remainder_and_equality_keep_their_division() {
    let mut cell = class(1);
    let (x, period) = (cell.state(49.0), cell.constant(49.0));
    let turns = cell.algebraic(of(x) / period);
    let outputs = [
        Operator::Floor.of([of(turns)]),
        Operator::Equal.of([of(turns), number(1.0)]),
        Operator::Remainder.of([of(turns), number(1.0)]),
        Operator::GreaterOrEqual.of([(Expr::Time + x) / period, number(1.0)]),
        (Expr::Time + 49.0) / period,
    ]
    .map(|value| cell.algebraic(value));
    cell.rate(x, Operator::Add.of(outputs.map(of)));
    assert_eq!(evaluate(cell, &outputs), [1.0, 1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn a_floor_in_another_class_keeps_its_source_exact() {
    let (mut reader, mut source) = (class(1), class(1));
    let x = source.state(49.0);
    let turns = source.algebraic(of(x) / 49.0);
    let (input, total) = (reader.link(Reduction::Sum, vec![feed(1, turns, [vec![0]])]), reader.state(0.0));
    reader.rate(total, Operator::Floor.of([input]));
    let model = model([reader, source]);
    assert_eq!(run(&model, &request(Method::Euler, 1.0, probes(&model, &[total])), 3).last(), [3.0]);
}

#[test]
fn a_value_with_two_users_has_one_rounding() {
    let mut cell = class(50);
    let (x, rectified) = (cell.state(Expr::Instance / 7.0 + 0.1), cell.state(0.0));
    let products = [of(x) * -0.3, number(-0.3) / x, -of(x) * x].map(|value| cell.algebraic(value));
    cell.rate(rectified, Operator::Add.of(products.map(|y| Operator::Abs.of([of(y)]) + y)));
    let model = model([cell]);
    assert_eq!(run(&model, &request(Method::Euler, 1.0, probes(&model, &[rectified])), 1).last(), [0.0; 50]);
}

/// One Euler step of 1 from 0 gives the rates themselves.
fn rates_at(voltages: &[f64], rates: impl Fn(Expr) -> Vec<Expr>) -> (Model, Request) {
    let mut cell = class(voltages.len() as u64);
    let given = cell.column(voltages);
    let v = cell.state(given);
    let states: Vec<_> =
        rates(of(v)).into_iter().map(|rate| cell.add(Variable::state("y", number(0.0), rate))).collect();
    let model = model([cell]);
    let request = request(Method::Euler, 1.0, probes(&model, &states));
    (model, request)
}

#[test]
fn a_shared_exponential_is_right_where_its_parts_would_overflow() {
    let lines = [(1.0, -60.0), (1.0, -50.0), (-1.0, 3.0), (2.0, -900.0), (0.5, 0.0)];
    let voltages = [0.0, 30.0, 450.0, 700.0, 760.0, -650.0];
    let (model, request) = rates_at(&voltages, |v| lines.map(|(a, b)| exp(v.clone() * a + b)).to_vec());
    let expected = lines.iter().flat_map(|(a, b)| voltages.map(|v| (a * v + b).exp()));
    let (plan, schedule) = (compile(&model, &request).unwrap(), Schedule { survive_failures: true, ..every_step(1) });
    for (&got, expected) in run_on(&mut Interpreter::new(), &plan, &schedule).0.last().iter().zip(expected) {
        assert!(got == expected || (got - expected).abs() <= 1e-13 * expected + 1e-320, "{got:e} is not {expected:e}");
    }
    assert_same_bits_everywhere(&plan, &schedule, "guards");
}

#[test]
fn a_shared_divisor_may_be_subnormal() {
    let (model, request) = rates_at(&[1e-310], |v| {
        [1.0, 3.0].map(|k| v.clone() * Operator::Max.of([v.clone(), number(k)]) / (v.clone() + v.clone())).to_vec()
    });
    let trace = run(&model, &request, 1);
    assert_near(trace.last()[0], 0.5, 1e-12);
    assert_near(trace.last()[1], 1.5, 1e-12);
}

/// Exponentials and divisions on the usual path of the step.
fn work(plan: &Plan) -> (usize, usize) {
    fn count(block: &[Statement], wanted: &impl Fn(&Op) -> bool) -> usize {
        let each = |statement: &Statement| match statement {
            Statement::Rarely { .. } => 0,
            Statement::Let(_, op) => wanted(op).into(),
            other => other.blocks().into_iter().map(|inner| count(inner, wanted)).sum(),
        };
        block.iter().map(each).sum()
    }
    let step = &plan.kernels.iter().find(|kernel| kernel.name.ends_with("step")).unwrap().body.block;
    let exponentials = count(step, &|op| matches!(op, Op::Call(Elementary::Exp, _)));
    (exponentials, count(step, &|op| matches!(op, Op::Binary(BinaryOp::Divide, ..))))
}

#[test]
fn related_exponentials_and_constant_divisors_cost_nothing() {
    let (model, request) = rates_at(&[1.0, 2.0], |v| {
        let sigmoid = |offset: f64, width: f64| number(3.0) / (exp((v.clone() + offset) / width) + 1.0);
        vec![(sigmoid(5.0, 20.0) - v.clone()) / (sigmoid(-8.0, 10.0) * sigmoid(30.0, 30.0))]
    });
    assert_eq!(work(&compile(&model, &Request { optimise: false, ..request.clone() }).unwrap()), (3, 7));
    assert_eq!(work(&compile(&model, &request).unwrap()), (1, 1));
}

#[test]
fn merged_divisions_are_right_where_their_product_leaves_the_range() {
    let sizes = [3.0, -0.7, 1e-120, 1e120, 1e-170, 1e200, 1e-310, 1e308];
    let rates = |v: Expr| vec![number(1.0) / (v.clone() * 0.5 + v.clone()), v.clone() / (v.clone() * v.clone() + v)];
    let (model, request) = rates_at(&sizes, |v| [rates(v.clone()), vec![number(1.0) / (v.clone() + 2.0)]].concat());
    let schedule = Schedule { survive_failures: true, ..every_step(1) };
    let [merged, written] = [true, false].map(|optimise| compile(&model, &Request { optimise, ..request.clone() }));
    let [merged, written] = [merged.unwrap(), written.unwrap()];
    assert_eq!((work(&merged).1, work(&written).1), (1, 3));
    let [got, expected] = [&merged, &written].map(|plan| run_on(&mut Interpreter::new(), plan, &schedule).0);
    for (&got, &expected) in got.last().iter().zip(expected.last()) {
        assert!(got == expected || (got - expected).abs() <= 1e-15 * expected.abs(), "{got:e} is not {expected:e}");
    }
    assert_same_bits_everywhere(&merged, &schedule, "merged divisions");
}

#[test]
fn costly_sides_of_a_condition_become_branches_with_the_same_values() {
    let voltages: Vec<f64> = (0..40).map(|k| f64::from(k * 17 % 40) - 20.0).collect();
    let (model, request) = rates_at(&voltages, |v| {
        let wave = |k: f64| Operator::Call(Function::Sin).of([v.clone() + k]);
        let below = |limit: f64, a, b| Expr::select(Operator::Less.of([v.clone(), number(limit)]), a, b);
        let first = below(0.0, wave(1.0) + wave(2.0), below(9.0, wave(3.0) + wave(4.0), wave(5.0)));
        vec![below(0.0, first.clone() + wave(6.0) + wave(7.0), wave(5.0)), first, below(0.0, wave(1.0), wave(8.0))]
    });
    let plan = compile(&model, &request).unwrap();
    let mut branches = 0;
    blastema_kernel::walk(&plan.kernels[0].body.block, &mut |statement| {
        branches += usize::from(matches!(statement, Statement::If { otherwise, .. } if !otherwise.is_empty()));
    });
    assert_eq!(branches, 4);
    let trace = run(&model, &request, 1);
    for (k, v) in voltages.into_iter().enumerate() {
        let sum = |offsets: &[f64]| offsets.iter().map(|offset| (v + offset).sin()).sum::<f64>();
        let expected = match v {
            ..0.0 => [sum(&[1.0, 2.0, 6.0, 7.0]), sum(&[1.0, 2.0]), sum(&[1.0])],
            ..9.0 => [sum(&[5.0]), sum(&[3.0, 4.0]), sum(&[8.0])],
            _ => [sum(&[5.0]), sum(&[5.0]), sum(&[8.0])],
        };
        (0..3).for_each(|rate| assert!((trace.last()[40 * rate + k] - expected[rate]).abs() < 1e-14, "at {v}"));
    }
    assert_same_bits_everywhere(&plan, &every_step(1), "branches");
}

fn with_constants(instances: u64, width: Expr) -> (Model, VariableId) {
    let mut cell = class(instances);
    let (width, v) = (cell.constant(width), cell.state(-3.0));
    cell.rate(v, exp((of(v) + 2.0) / width) * 0.3 - exp((of(v) - 1.0) * 2.0 / width) / (of(width) * 7.0));
    (model([cell]), v)
}

#[test]
fn a_member_of_a_population_equals_the_single_run() {
    let final_values =
        |(model, v): (Model, _)| run(&model, &request(Method::Euler, 0.1, probes(&model, &[v])), 50).last().to_vec();
    // The narrowest widths take the guarded paths.
    let members = final_values(with_constants(40, (Expr::Instance * Expr::Instance + 1.0) / 128.0));
    for (k, member) in members.into_iter().enumerate() {
        assert_eq!(final_values(with_constants(1, number((k * k + 1) as f64 / 128.0))), [member], "member {k}");
    }
}

#[test]
fn new_constants_steps_and_sizes_need_no_new_code() {
    let source = |instances, width, step| {
        let (model, v) = with_constants(instances, number(width));
        let probe = Probe { class: ClassId(0), variable: v, instance: instances - 1 };
        blastema_cpu::source(&compile(&model, &request(Method::Rk4, step, vec![probe])).unwrap().kernels)
    };
    assert!(source(100, 5.0, 0.1) == source(70_000, 7.0, 0.02));
}

#[test]
fn a_very_long_chain_of_definitions_compiles() {
    let mut cell = class(1);
    let x = cell.state(1.0);
    let last = (0..30_000).fold(x, |previous, _| cell.algebraic(of(previous) + x));
    cell.rate(x, of(last) / 30_001.0);
    let model = model([cell]);
    assert_near(run(&model, &request(Method::Euler, 0.5, probes(&model, &[x])), 1).last()[0], 1.5, 1e-15);
}

#[test]
fn thresholds_and_ends_of_domains_are_met_exactly() {
    for size in [5.0, 10.0, 49.0, 1000.0] {
        let (model, request) = rates_at(&[size], |n| {
            let room = number(1.0) - n.clone() / size;
            let power = Operator::Power.of([room.clone(), number(1.4)]);
            vec![Operator::Sqrt.of([room]), power, Operator::GreaterOrEqual.of([n / size, number(1.0)])]
        });
        assert_eq!(run(&model, &request, 1).last(), [0.0, 0.0, 1.0]);
    }
}

#[test]
fn a_singularity_that_is_not_repaired_stays_not_a_number() {
    let abs = |value| Operator::Abs.of([value]);
    let (model, request) = rates_at(&[-40.1], |v| {
        vec![abs(v.clone() + 40.1) / abs(number(1.0) - exp((v.clone() + 40.1) / -7.0)), exp(v / 7.0)]
    });
    let schedule = Schedule { survive_failures: true, ..every_step(1) };
    assert!(run_on(&mut Interpreter::new(), &compile(&model, &request).unwrap(), &schedule).0.last()[0].is_nan());
}

#[test]
fn an_unused_variable_changes_no_output() {
    let outputs = [false, true].map(|with_unused| {
        let mut cell = class(20);
        let x = cell.state(Expr::Instance / 7.0);
        let output = cell.algebraic(of(x) * 0.3 - 0.1);
        with_unused.then(|| cell.algebraic(of(x) * 0.3 + 5.0));
        evaluate(cell, &[output])
    });
    assert_eq!(outputs[0], outputs[1]);
}
