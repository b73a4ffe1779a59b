//! The kernels of a batch.

use blastema_compiler::continuous::{Input, System};
use blastema_kernel::{AtomicOp, Builder, Kernel, Term, Type};

use super::fields::{CORNERED, Cell, Field, Fields, Status, Tolerance, is_finite};
use super::rosenbrock::{Attempt, interpolate};
use super::{meter, stops, watch};
use crate::control::*;
use crate::sparse::Elimination;

/// A launch ends after this many attempts, so that the host can tell of progress.
const ATTEMPTS_PER_LAUNCH: i64 = 1000;

/// In the order of their ids.
pub fn all(system: &System, fields: &Fields, elimination: &Elimination) -> Vec<Kernel> {
    let kernel = |name: &str| {
        let b = Builder::new(name);
        let [memory, outputs, earliest, places, row] =
            [Type::F64, Type::F64, Type::I64, Type::I64, Type::F64].map(|element| b.buffer(element));
        let cells = b.argument(Type::I64);
        if name == "gather" {
            b.store(row, b.item(), b.load(outputs, b.load(places, b.item())));
            return b.finish();
        }
        let mut cell = Cell::new(&b, system, fields, memory, cells);
        match name {
            "start" => start(&cell),
            "advance" => cell.with_locals(|cell| {
                b.atomic(AtomicOp::Min, earliest, 0, advance(cell, elimination));
            }),
            _ => {
                (0_i64..).zip(observe(&cell)).for_each(|(k, value)| b.store(outputs, b.item() + cell.count * k, value))
            }
        }
        b.finish()
    };
    ["start", "advance", "observe", "gather"].map(kernel).into()
}

fn start<'b>(cell: &'b Cell<'b>) {
    let (b, system) = (cell.b, cell.system);
    let [first_cell, length] = [Type::F64; 2].map(|ty| b.argument(ty));
    let values = system.values.iter().enumerate().map(|(k, value)| (Field::Value(k), value.start));
    let invariants = system.invariants.iter().enumerate().filter(|(_, node)| system.literal(**node).is_none());
    let (fields, nodes): (Vec<_>, Vec<_>) = values.chain(invariants.map(|(k, &n)| (Field::Invariant(k), n))).unzip();
    let starts = system.write_start(b, &nodes, &|input| match input {
        Input::Cell => b.item().convert(Type::F64) + first_cell,
        Input::Data(k) => cell.get(Field::Data(k)),
        _ => unreachable!("without implicit unknowns, a start reads nothing else"),
    });
    fields.into_iter().zip(&starts).for_each(|(field, &value)| cell.set(field, value));

    cell.set(Field::Status, Status::Stopped.code());
    cell.set(Field::Step, length * FIRST_STEP);
    cell.set(Field::SamplesInHand, MOST_SAMPLES);
    for k in 0..system.switches.len() {
        cell.set(Field::LastChange(k), f64::MIN);
        cell.set(Field::Hold(k), length * CHATTER);
    }
    system.events.iter().enumerate().for_each(|(k, event)| cell.set(Field::WasTrue(k), event.initially_true));
    meter::start(cell, length);
}

/// Returns the bits of the time that the cell is done with.
fn advance<'b>(cell: &'b Cell<'b>, elimination: &Elimination) -> Term<'b> {
    let b = cell.b;
    let [target, length, relative, fixed, per_scale] = [Type::F64; 5].map(|ty| b.argument(ty));
    // Times are never negative, so their bits are in order, and one less is just before.
    let done_with = || {
        let bits = cell.get(Field::Time).bitcast(Type::I64) - cell.is(Status::Stopped).convert(Type::I64);
        cell.is_alive().select(bits, f64::INFINITY.to_bits() as i64)
    };
    let attempts = b.local(Type::I64);
    b.repeat_while(
        || done_with().lt(target.bitcast(Type::I64)) & b.get(attempts).lt(ATTEMPTS_PER_LAUNCH),
        || {
            b.set(attempts, b.get(attempts) + 1);
            b.when(cell.is(Status::Stopped), || stops::pass(cell, length));
            b.when(cell.is_alive() & cell.get(Field::Time).lt(target), || {
                try_step(cell, elimination, [target, length], Tolerance { relative, fixed, per_scale });
            });
        },
    );
    done_with()
}

fn try_step<'b>(
    cell: &'b Cell<'b>,
    elimination: &Elimination,
    [target, length]: [Term<'b>; 2],
    tolerance: Tolerance<'b>,
) {
    let (b, time) = (cell.b, cell.get(Field::Time));
    let end = (time + cell.get(Field::Step)).min(length);
    let step = end - time;
    let attempt = Attempt::new(cell, elimination, step, tolerance);
    let (accepted, growth) = (attempt.error.le(1.0), attempt.growth());
    let refused_before = cell.get(Field::Refused);
    let next_step = step * refused_before.equals(0.0).select(growth, growth.min(1.0));
    let smallest = (time * SMALLEST_STEP).max(1e-280);
    cell.set(Field::Step, next_step.max(smallest));
    cell.set(Field::Refused, !accepted);
    cell.set_if(!accepted & next_step.lt(smallest), Field::Refused, CORNERED);
    cell.set_if(accepted | !is_finite(attempt.error), Field::Released, (!accepted).convert(Type::F64));

    b.when(accepted, || {
        let interpolants: Vec<_> = (0..cell.system.states).map(|state| attempt.interpolant(state)).collect();
        let state_at = |state: usize, then: Term<'b>| interpolate(interpolants[state], (then - time) / step);
        let reached = watch::first_change(cell, end, length, &state_at);
        meter::follow(cell, [reached, length], tolerance, &state_at);
        b.when(reached.gt(target), || {
            cell.set(Field::KeptStart, time);
            cell.set(Field::KeptStep, step);
            for (state, terms) in interpolants.iter().enumerate() {
                terms.iter().enumerate().for_each(|(term, &value)| cell.set(Field::Kept(term, state), value));
            }
        });
        (0..interpolants.len()).for_each(|state| cell.set(Field::Value(state), state_at(state, reached)));
        cell.set(Field::Time, reached);
        cell.set(Field::Steps, cell.get(Field::Steps) + 1.0);
    });

    let attempts = cell.get(Field::Attempts) + 1.0;
    let has_advanced = (cell.get(Field::Time) - cell.get(Field::Milestone)).ge(length * STALLED_ADVANCE);
    cell.set(Field::Attempts, has_advanced.select(b.constant(0.0), attempts));
    cell.set_if(has_advanced, Field::Milestone, cell.get(Field::Time));
    b.rarely(attempts.gt(STALLED_STEPS as f64) | !accepted & refused_before.equals(CORNERED), || {
        let status = is_finite(attempt.error).select(b.constant(Status::StepTooSmall.code()), Status::NotFinite.code());
        let is_endless = cell.is(Status::Stopped) | b.constant(cell.system.states == 0);
        cell.set(Field::Status, is_endless.select(b.constant(Status::Endless.code()), status));
        cell.set(Field::Culprit, attempt.culprit());
    });
}

fn observe<'b>(cell: &Cell<'b>) -> Vec<Term<'b>> {
    let time = cell.b.argument(Type::F64);
    let is_present = time.equals(cell.get(Field::Time));
    let part = (time - cell.get(Field::KeptStart)) / cell.get(Field::KeptStep);
    let state = |state: usize| {
        let earlier = interpolate(std::array::from_fn(|term| cell.get(Field::Kept(term, state))), part);
        is_present.select(cell.get(Field::Value(state)), earlier)
    };
    let is_alive = cell.is_alive();
    cell.evaluate(&cell.system.outputs, time, &state, None).iter().map(|x| is_alive.select(*x, f64::NAN)).collect()
}
