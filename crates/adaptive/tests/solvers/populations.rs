//! Many cells, each with its own steps.

use blastema_adaptive::{Backend, Batch};
use blastema_cpu::Cpu;
use blastema_cuda::{Estimate, Gpu};
use blastema_interpreter::Interpreter;
use blastema_model::{ColumnId, Event, Expr, Function, Operator};

use crate::smooth::robertson;
use crate::support::*;

/// Neurons that integrate and fire, each with its own current. Variable 1 counts the spikes.
fn neurons(cells: u64) -> Case {
    let fires = || less(1.0, v(0));
    let case = Case::lasting(10.0).every(0.37).cells(cells).state(0.0, v(2) - v(0)).constant(0.0);
    case.constant(Expr::Instance * 0.11 + 1.5).on(event(fires(), 0, 0.0)).on(event(fires(), 1, v(1) + 1.0))
}

#[test]
fn each_neuron_fires_at_its_own_rate() {
    for results in neurons(19).both() {
        for cell in 0..19 {
            let current = 1.5 + 0.11 * cell as f64;
            let period = (current / (current - 1.0)).ln();
            assert_eq!(results.last(1, cell), (10.0 / period).floor());
            assert!((results.last(0, cell) - current * (1.0 - (-(10.0 % period)).exp())).abs() < 1e-6);
        }
    }
}

#[test]
fn a_batch_has_the_same_bits_on_every_device_and_at_every_size() {
    let sweep = robertson(40.0, Expr::Instance * 0.01 + 0.04).every(7.0).cells(37);
    // The exponential and the division leave their fast ranges in some cells, and in some stages only.
    let steep = Operator::Call(Function::Exp).of([v(0) * -40.0 * Expr::Instance]) / (v(0) + 1.0);
    let fading = Case::lasting(3.0).cells(37).state(0.0, steep + 0.5);
    for case in [neurons(37), sweep, fading] {
        let interpreted = case.batch_on(&mut Interpreter::new());
        let on_gpu = case.batch_on(&mut Gpu::emulated(Estimate::Truncated).unwrap());
        for compiled in [case.batch_on(&mut Cpu::new(Some(2)).unwrap()), on_gpu] {
            assert_eq!((&interpreted.rows, interpreted.outcome.digest), (&compiled.rows, compiled.outcome.digest));
            assert_eq!(interpreted.outcome.finals, compiled.outcome.finals);
        }
        assert_eq!(interpreted.last(0, 2), case.cells(3).batch_on(&mut Interpreter::new()).last(0, 2));
    }
}

#[test]
fn a_cell_that_fails_is_named_and_the_others_go_on() {
    let mut case = Case::lasting(1.0).cells(3).state(Expr::Column(ColumnId(0)), v(0) * v(0));
    case.class.columns.push(vec![0.5, 4.0, -1.0]);
    for results in case.both() {
        assert_eq!(results.outcome.failures.iter().map(|failure| failure.cell).collect::<Vec<_>>(), [1]);
        near(results.outcome.failures[0].time, 0.25, 1e-6);
        near(results.last(0, 0), 1.0, 1e-7);
        near(results.last(0, 2), -0.5, 1e-7);
        assert!(results.last(0, 1).is_nan());
    }
}

#[test]
fn what_a_batch_cannot_do_is_solved_cell_by_cell_on_any_number_of_threads() {
    let late = Event { delay: Some(Expr::Instance * 0.1), ..event(from(1.0), 1, 1.0) };
    let case = Case::lasting(3.0).every(1.0).cells(9).state(0.0, v(1)).constant(0.0).on(late);
    assert_eq!(Batch::new(&case.system()).err(), Some("delayed events"));
    let case = case.algebraic(Operator::Past.of([v(0), number(1.0)]));
    let [one, three] = [1, 3].map(|threads| case.single_on(Backend::Interpreter, threads));
    assert_eq!((&one.rows, one.outcome.digest), (&three.rows, three.outcome.digest));
    (0..9).for_each(|cell| near(three.last(2, cell), 1.0 - 0.1 * cell as f64, 1e-9));
    near(three.rows[3][0], 2.0, 1e-9);
}
