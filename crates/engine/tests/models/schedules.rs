//! Launch counts, rows and statistics.

use blastema_compiler::{Request, compile};
use blastema_engine::{Schedule, Simulation, Statistics};
use blastema_interpreter::Interpreter;
use blastema_model::*;

use crate::support::*;

/// A ring of cells in which each reads a current that the one before computes from both their voltages.
pub fn ring(cells: u32, current: impl Fn(Expr) -> Expr) -> Model {
    let mut cell = class(cells.into());
    let v = cell.state(Expr::Instance);
    let next = cell.link(Reduction::Sum, vec![feed(0, v, (0..cells).map(|k| vec![(k + 1) % cells]))]);
    let outward = cell.algebraic(current(of(v) - next));
    let inward = cell.link(Reduction::Sum, vec![feed(0, outward, (0..cells).map(|k| vec![(k + cells - 1) % cells]))]);
    cell.rate(v, inward - outward);
    model([cell])
}

#[test]
fn a_cheap_link_is_recomputed_and_a_costly_one_published() {
    let launches = |model: &Model, method| compile(model, &request(method, 0.01, vec![])).unwrap().launches_per_step();
    let cheap = ring(100, |difference| difference * 0.5);
    let costly = ring(100, |difference| (0..6).fold(difference, |x, _| Operator::Call(Function::Tanh).of([x])));
    assert_eq!([launches(&cheap, Method::Euler), launches(&cheap, Method::Rk4)], [1.0, 4.0]);
    assert_eq!([launches(&costly, Method::Euler), launches(&costly, Method::Rk4)], [2.0, 8.0]);
}

#[test]
fn a_gpu_takes_many_steps_of_a_small_coupled_model_in_one_launch() {
    let plan = |cells, method| {
        let model = ring(cells, |difference| difference * 0.5);
        compile(&model, &request(method, 0.01, probes(&model, &[VariableId(0)]))).unwrap()
    };
    assert!(plan(257, Method::Euler).resident.is_none());
    for (cells, method) in [(3, Method::Euler), (100, Method::Rk4), (256, Method::Euler)] {
        let (plan, schedule) = (plan(cells, method), Schedule { row_every: Some(7), ..every_step(20) });
        assert!(plan.resident.is_some());
        assert_same_bits_everywhere(&plan, &schedule, &format!("{cells} cells"));
    }
}

fn clocks(instances: u64) -> (Model, VariableId) {
    let mut cell = class(instances);
    let x = cell.state(Expr::Instance);
    cell.rate(x, number(1.0));
    (model([cell]), x)
}

#[test]
fn independent_cells_step_inside_one_launch() {
    assert!(compile(&clocks(9).0, &request(Method::Rk4, 0.01, vec![])).unwrap().loops);
}

#[test]
fn rows_fall_on_their_grid_across_many_batches() {
    let (model, x) = clocks(2);
    let plan = compile(&model, &request(Method::Euler, 0.5, probes(&model, &[x]))).unwrap();
    let schedule = Schedule { steps: 30_001, first_row: 5, row_every: Some(3), ..Schedule::default() };
    let (trace, _) = run_on(&mut Interpreter::new(), &plan, &schedule);
    let times: Vec<f64> = (5..=30_001).step_by(3).map(|step| f64::from(step) / 2.0).collect();
    assert_eq!(trace.times, times);
    assert_eq!(trace.rows, times.iter().map(|&time| vec![time, time + 1.0]).collect::<Vec<_>>());
}

#[test]
fn statistics_cover_more_instances_than_the_output_buffer_holds() {
    let (model, x) = clocks(600_001);
    let plan =
        compile(&model, &Request { summaries: vec![(ClassId(0), x)], ..request(Method::Euler, 1.0, vec![]) }).unwrap();
    let mut device = Interpreter::new();
    let mut simulation = Simulation::new(&plan, &mut device).unwrap();
    simulation.run(&Schedule { steps: 2, ..Schedule::default() }, &mut Trace::default()).unwrap();
    assert_eq!(simulation.statistics(ClassId(0), x).unwrap(), Statistics { min: 2.0, mean: 300_002.0, max: 600_002.0 });
}

#[test]
fn the_digest_tells_which_instance_has_which_value() {
    let digest = |values: &[f64]| {
        let mut cell = class(2);
        let given = cell.column(values);
        cell.state(given);
        run(&model([cell]), &request(Method::Euler, 1.0, vec![]), 1).digest
    };
    assert_ne!(digest(&[1.0, 2.0]), digest(&[2.0, 1.0]));
}
