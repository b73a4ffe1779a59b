//! What happens at an instant at which a cell has stopped: modes settle and events are executed.

use blastema_kernel::{Local, Term, Type};

use super::fields::{Cell, Field, Status, differ, is_finite};
use crate::control::*;

/// An event's place in the queue, which is infinite unless it waits, and its values from the time of triggering.
struct Waiting {
    ticket: Local,
    values: Vec<Local>,
}

/// Leaves the cell flowing, or failed.
pub fn pass<'b>(cell: &Cell<'b>, length: Term<'b>) {
    let (b, system) = (cell.b, cell.system);
    let switches = &system.switches;
    let nodes: Vec<_> = system.results_and_guards().collect();
    let waiting = system.events.iter().map(|event| Waiting {
        ticket: b.local_from(b.constant(f64::INFINITY)),
        values: event.assignments.iter().map(|_| b.local(Type::F64)).collect(),
    });
    let (waiting, round): (Vec<_>, _) = (waiting.collect(), b.local_from(b.constant(0.0)));
    // Two sides that cross are equal for an instant, even if no floating-point time shows it. So the half of an
    // equality that has just been passed stays true for a first round of events.
    let pinned: Vec<_> = switches.iter().map(|s| s.partner.map(|_| b.local_from(b.constant(false)))).collect();

    b.repeat_while(
        || cell.is(Status::Stopped),
        || {
            let mut sample = cell.present(&nodes);
            let results = sample[..switches.len()].to_vec();
            for (k, pin, partner) in (0..switches.len()).filter_map(|k| Some((k, pinned[k]?, switches[k].partner?))) {
                let turns = |k: usize, to: f64| cell.get(Field::Mode(k)).differs(to) & results[k].equals(to);
                b.set(pin, b.get(pin) | b.get(round).equals(0.0) & turns(k, 0.0) & turns(partner, 1.0));
                sample[k] = b.get(pin).select(b.constant(1.0), results[k]);
            }
            let changes: Vec<_> = (0..switches.len()).map(|k| differ(sample[k], cell.get(Field::Mode(k)))).collect();
            for (k, switch) in switches.iter().enumerate() {
                if switch.reads_states && !switch.feeds_trigger {
                    note_change(cell, k, changes[k] & b.get(round).equals(0.0) & cell.get(Field::Time).gt(0.0), length);
                }
                cell.set(Field::Mode(k), sample[k]);
                cell.set(Field::Guard(k), sample[switches.len() + k]);
                cell.set(Field::Slope(k), 0.0);
            }
            b.when(!cell.any(changes), || execute_next(cell, &waiting, b.get(round)));
            let flows = cell.is(Status::Flowing);
            for &pin in pinned.iter().flatten() {
                cell.set_if(flows & b.get(pin), Field::Status, Status::Stopped.code());
                b.set(pin, b.get(pin) & !flows);
            }
            b.set(round, b.get(round) + 1.0);
            cell.set_if(b.get(round).gt(MOST_ROUNDS as f64), Field::Status, Status::Endless.code());
        },
    );
    cell.set(Field::Stride, length * FINEST_STRIDE);
    cell.set(Field::SamplesInHand, (cell.get(Field::SamplesInHand) + SAMPLES_PER_STOP).min(MOST_SAMPLES));
    for (state, value) in cell.states().into_iter().enumerate().rev() {
        cell.set_if(!is_finite(value), Field::Status, Status::NotFinite.code());
        cell.set_if(!is_finite(value), Field::Culprit, state as f64);
    }
}

/// Holds a switch that chatters.
fn note_change<'b>(cell: &Cell<'b>, k: usize, changes: Term<'b>, length: Term<'b>) {
    let (time, longest) = (cell.get(Field::Time), length * LONGEST_HOLD);
    let chatters = changes & (time - cell.get(Field::LastChange(k))).le(length * CHATTER);
    let hold = (cell.get(Field::Hold(k)) * HOLD_GROWTH).min(longest);
    cell.set_if(chatters, Field::Hold(k), hold);
    cell.set_if(chatters, Field::HeldUntil(k), time + hold);
    cell.set_if(chatters & hold.equals(longest), Field::Chattered, 1.0);
    cell.set_if(changes, Field::LastChange(k), time);
}

/// Looks at the triggers and executes the event that has waited longest. If there is none, the cell flows on.
fn execute_next<'b>(cell: &Cell<'b>, waiting: &[Waiting], round: Term<'b>) {
    let (b, events) = (cell.b, &cell.system.events);
    let nodes = events.iter().flat_map(|event| {
        std::iter::once(event.trigger).chain(event.assignments.iter().flat_map(|a| [a.value, a.factor]))
    });
    let mut results = cell.present(&nodes.collect::<Vec<_>>()).into_iter();
    let mut next_result = || results.next().expect("there is a result for each node");

    let (mut first, mut assigned) = (b.constant(f64::INFINITY), Vec::new());
    for (k, (event, own)) in events.iter().zip(waiting).enumerate() {
        let is_true = next_result().differs(0.0);
        let (triggered, ticket) = (is_true & cell.get(Field::WasTrue(k)).equals(0.0), b.get(own.ticket));
        cell.set(Field::WasTrue(k), is_true);
        cell.set_if(triggered & is_finite(ticket), Field::Status, Status::Retriggered.code());
        let kept = if event.persistent { ticket } else { is_true.select(ticket, f64::INFINITY) };
        b.set(own.ticket, triggered.select(round * events.len() as f64 + k as f64, kept));
        first = first.min(b.get(own.ticket));
        for (assignment, &saved) in event.assignments.iter().zip(&own.values) {
            let (value, factor) = (next_result(), next_result());
            b.set(saved, if event.values_from_trigger_time { triggered.select(value, b.get(saved)) } else { value });
            assigned.push((b.get(own.ticket), assignment.target, b.get(saved) * factor));
        }
    }
    let any_waits = is_finite(first);
    for (ticket, target, value) in assigned {
        cell.set_if(any_waits & ticket.equals(first), Field::Value(target), value);
    }
    for Waiting { ticket, .. } in waiting {
        b.set(*ticket, b.get(*ticket).equals(first).select(b.constant(f64::INFINITY), b.get(*ticket)));
    }
    cell.set_if(!any_waits, Field::Status, Status::Flowing.code());
}
