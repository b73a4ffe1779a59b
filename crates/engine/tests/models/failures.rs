//! Models that cannot be compiled or cannot finish.

use blastema_compiler::{Request, compile};
use blastema_engine::{Failure, RunError, Schedule, Simulation};
use blastema_interpreter::Interpreter;
use blastema_model::*;

use crate::support::*;

/// Instance `k`'s second state takes the root of a negative number in step `steps[k]`.
fn failing_at(steps: &[f64]) -> (Model, VariableId) {
    let mut cell = class(steps.len() as u64);
    let given = cell.column(steps);
    cell.state(0.0);
    let x = cell.state(0.0);
    cell.rate(x, Operator::Sqrt.of([given - 1.5 - Expr::Time]));
    (model([cell]), x)
}

#[test]
fn a_run_stops_at_the_lowest_step_and_id_and_keeps_the_rows_before() {
    let (model, x) = failing_at(&[50.0, 9.0, 7.0, 7.0, 1e9]);
    let plan = compile(&model, &request(Method::Euler, 1.0, probes(&model, &[x]))).unwrap();
    let (trace, outcome) = run_on(&mut Interpreter::new(), &plan, &every_step(100));
    let probe = Probe { class: ClassId(0), variable: x, instance: 2 };
    assert!(
        matches!(outcome, Err(RunError::NonFinite(f)) if f == Failure { probe, step: 7, time: 7.0, delayed: false })
    );
    assert_eq!(trace.times, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_same_bits_everywhere(&plan, &every_step(100), "a failing run");
}

#[test]
fn independent_cells_can_outlive_a_failure() {
    let (model, x) = failing_at(&[3000.0, 5.5, 2.0]);
    let plan =
        compile(&model, &Request { summaries: vec![(ClassId(0), x)], ..request(Method::Euler, 1.0, vec![]) }).unwrap();
    let mut device = Interpreter::new();
    let mut simulation = Simulation::new(&plan, &mut device).unwrap();
    simulation
        .run(&Schedule { steps: 2000, survive_failures: true, ..Schedule::default() }, &mut Trace::default())
        .unwrap();
    let failures: Vec<_> = simulation.failures().unwrap().iter().map(|f| (f.probe.instance, f.step)).collect();
    assert_eq!(failures, [(2, 2), (1, 6)]);
    let survivor = (0..2000).map(|n| (2998.5 - f64::from(n)).sqrt()).sum();
    assert_near(simulation.statistics(ClassId(0), x).unwrap().mean, survivor, 1e-14);
}

fn failure(cell: Class, steps: u64) -> Failure {
    let plan = compile(&model([cell]), &request(Method::Euler, 1.0, vec![])).unwrap();
    match run_on(&mut Interpreter::new(), &plan, &every_step(steps)).1 {
        Err(RunError::NonFinite(failure)) => failure,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_initial_value_can_fail() {
    let mut cell = class(3);
    cell.state(number(1.0) / (Expr::Instance - 1.0));
    let failure = failure(cell, 0);
    assert_eq!((failure.probe.instance, failure.step), (1, 0));
}

#[test]
fn a_delay_beyond_its_history_fails() {
    let mut cell = class(1);
    let x = cell.state(1.0);
    cell.variables[x.index()].max_delay = Some(2.0);
    let delayed = cell.algebraic(Expr::Delay { variable: x, lag: Box::new(Expr::Time) });
    let failure = failure(cell, 10);
    assert_eq!((failure.probe.variable, failure.step, failure.delayed), (delayed, 4, true));
}

#[test]
fn loops_are_named() {
    let mut cell = class(1);
    let first = cell.algebraic(of(VariableId(1)) + 1.0);
    cell.algebraic(of(first) * 2.0);
    let problems = compile(&model([cell]), &request(Method::Euler, 1.0, vec![])).err().unwrap();
    assert!(problems.to_string().contains("algebraic loop: `a0` needs `a1` needs `a0`"), "{problems}");

    let mut cell = class(1);
    let state = cell.state(of(VariableId(1)));
    cell.constant(of(state));
    let problems = compile(&model([cell]), &request(Method::Euler, 1.0, vec![])).err().unwrap();
    assert!(
        problems.to_string().contains("initial values depend on each other: `s0` needs `c1` needs `s0`"),
        "{problems}"
    );
}

#[test]
fn a_delay_too_far_fails_on_the_branch_taken_and_only_there() {
    let mut cell = class(1);
    let x = cell.state(1.0);
    cell.variables[x.index()].max_delay = Some(2.0);
    let swallowed = Operator::Max.of([Expr::Delay { variable: x, lag: Box::new(number(5.0)) }, number(0.0)]);
    cell.rate(x, Expr::select(Operator::Less.of([Expr::Time, number(2.5)]), number(1.0), swallowed));
    assert_eq!(failure(cell, 10).step, 4);
}
