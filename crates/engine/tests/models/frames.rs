//! Whole fields, with and without a shelf.

use blastema_compiler::{Request, compile};
use blastema_engine::{Schedule, Simulation};
use blastema_interpreter::Interpreter;
use blastema_model::{ClassId, Expr, Method};

use crate::support::*;

#[test]
fn a_shelved_field_outlasts_later_steps() {
    // More than the readouts have room for at once.
    let count = 300_000;
    let mut cell = class(count as u64);
    let x = cell.state(Expr::Instance);
    cell.rate(x, number(1.0));
    let twice = cell.algebraic(of(x) * 2.0);
    let request =
        Request { summaries: vec![(ClassId(0), x), (ClassId(0), twice)], ..request(Method::Euler, 1.0, vec![]) };
    let (plan, mut device) = (compile(&model([cell]), &request).unwrap(), Interpreter::new());
    let mut simulation = Simulation::new(&plan, &mut device).unwrap();
    let shelf = simulation.put_up_shelf(2 * count as u64).unwrap().unwrap();
    simulation.shelve(&shelf, ClassId(0), &[(twice, 0), (x, count as u64)]).unwrap();
    simulation.run(&Schedule { steps: 3, ..Schedule::default() }, &mut Trace::default()).unwrap();

    let mut values = vec![0.0; 2 * count];
    simulation.fetch(&shelf, 0, &mut values).unwrap();
    assert!(values.iter().copied().eq((0..count).map(|id| 2 * id).chain(0..count).map(|value| value as f64)));
    simulation.read_field(ClassId(0), twice, &mut values).unwrap();
    assert!(values.into_iter().take(count).eq((0..count).map(|id| 2.0 * (id as f64 + 3.0))));
}
