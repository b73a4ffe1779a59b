//! The gauges of a batch's cell.

use blastema_kernel::{Term, Type};

use super::fields::{Cell, Field, Tolerance};
use crate::gauge::{Gauge, PARTS, Piece, Slot};

fn gauges<'b>(cell: &'b Cell<'b>, length: Term<'b>) -> impl Iterator<Item = Gauge<'b>> {
    cell.system.signals.iter().enumerate().map(move |(k, signal)| {
        let frame = cell.present(&signal.frame);
        let (frame, first) = (std::array::from_fn(|n| frame[n]), cell.index(Field::Gauge(k, 0)));
        Gauge { b: cell.b, signal, memory: cell.memory, first, spacing: cell.count, frame, length }
    })
}

/// The invariants have been stored.
pub fn start<'b>(cell: &'b Cell<'b>, length: Term<'b>) {
    gauges(cell, length).for_each(|gauge| gauge.start());
}

/// Covers the step from the cell's time to `reached`. `state_at` takes a state and a time.
pub fn follow<'b>(
    cell: &'b Cell<'b>,
    [reached, length]: [Term<'b>; 2],
    tolerance: Tolerance<'b>,
    state_at: &dyn Fn(usize, Term<'b>) -> Term<'b>,
) {
    let b = cell.b;
    for gauge in gauges(cell, length) {
        let nodes: Vec<_> = std::iter::once(gauge.signal.value).chain(gauge.signal.branch).collect();
        let take_piece = || {
            let (from, end) = (gauge.get(Slot::From), gauge.get(Slot::Until).min(reached));
            let (values, [branch, spread]) =
                ([(); 4].map(|()| b.local(Type::F64)), [(); 2].map(|()| b.local(Type::F64)));
            b.count(0, 4, |n| {
                let part = n.convert(Type::F64) * PARTS[1];
                let time = n.equals(3).select(end, part.fma(end - from, from));
                let sample = cell.evaluate(&nodes, time, &|state| state_at(state, time), None);
                values.windows(2).for_each(|pair| b.set(pair[0], b.get(pair[1])));
                b.set(values[3], sample[0]);
                if let Some(&own) = sample.get(1) {
                    b.set(spread, n.equals(0).select(own.like(0.0), (own - b.get(branch)).abs().max(b.get(spread))));
                    b.set(branch, own);
                }
            });
            gauge.take(&Piece {
                end,
                values: values.map(|value| b.get(value)),
                branches: b.get(spread).gt(0.0),
                relative_tolerance: tolerance.relative,
                absolute_tolerance: cell.absolute_tolerance(tolerance, cell.system.states),
                steps: cell.get(Field::Steps),
            });
        };
        b.repeat_while(|| gauge.get(Slot::From).lt(reached), take_piece);
    }
}
