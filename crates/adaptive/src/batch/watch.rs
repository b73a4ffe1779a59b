//! Looks along a step for the first change of a switch, by the rules of the host solver's watch.

use blastema_kernel::{Term, Type};

use super::fields::{Cell, Field, Status, differ};
use crate::control::*;

/// Returns the time up to which the step from the cell's time to `end` stands, and stops the cell if a switch changes
/// there. `state_at` takes a state and a time.
pub fn first_change<'b>(
    cell: &Cell<'b>,
    end: Term<'b>,
    length: Term<'b>,
    state_at: &dyn Fn(usize, Term<'b>) -> Term<'b>,
) -> Term<'b> {
    let (b, switches) = (cell.b, &cell.system.switches);
    if switches.is_empty() {
        return end;
    }
    let nodes: Vec<_> = switches.iter().map(|s| s.result).chain(switches.iter().map(|s| s.guard)).collect();
    let (before, after, finest) = (b.local_from(cell.get(Field::Time)), b.local_from(end), length * FINEST_STRIDE);
    cell.set(Field::SamplesInHand, (cell.get(Field::SamplesInHand) + SAMPLES_PER_STEP).min(MOST_SAMPLES));

    // One loop both strides and narrows down, so that there is one copy of the switches.
    let bits = |local| b.get(local).bitcast(Type::I64);
    let goes_on = || (bits(after) - bits(before)).gt(cell.is(Status::Stopped).convert(Type::I64));
    b.repeat_while(goes_on, || {
        let (is_narrowing, stride) = (cell.is(Status::Stopped), cell.get(Field::Stride));
        let halfway = ((bits(before) + bits(after)) >> 1).bitcast(Type::F64);
        let time = is_narrowing.select(halfway, (b.get(before) + stride).min(end));
        let taken = time - b.get(before);
        let sample = cell.evaluate(&nodes, time, &|state| state_at(state, time), None);
        let (results, guards) = sample.split_at(switches.len());

        let is_changed =
            |k: usize| differ(results[k], cell.get(Field::Mode(k))) & time.ge(cell.get(Field::HeldUntil(k)));
        let changed = cell.any((0..switches.len()).map(is_changed));
        let [in_time, with_states] = [false, true].map(|reads_states| {
            cell.any((0..switches.len()).filter(|&k| switches[k].reads_states == reads_states).map(|k| {
                let straight = cell.get(Field::Slope(k)).fma(taken, cell.get(Field::Guard(k)));
                (guards[k] - straight).abs().gt(guards[k].abs() * ALLOWED_BEND)
            }))
        });
        let in_hand = cell.get(Field::SamplesInHand);
        let bends = !is_narrowing & stride.gt(finest) & (in_time | with_states & in_hand.ge(1.0));
        cell.set_if(bends & !in_time, Field::SamplesInHand, in_hand - 1.0);

        let (is_after, is_before) = (!bends & changed, !bends & !changed);
        let strides_on = is_before & !is_narrowing;
        for (k, &guard) in guards.iter().enumerate() {
            cell.set_if(strides_on, Field::Slope(k), (guard - cell.get(Field::Guard(k))) / taken);
            cell.set_if(strides_on, Field::Guard(k), guard);
        }
        cell.set(Field::Stride, bends.select((taken * 0.5).max(finest), stride.max(taken * STRIDE_GROWTH)));
        cell.set_if(is_after, Field::Status, Status::Stopped.code());
        b.set(after, is_after.select(time, b.get(after)));
        b.set(before, is_before.select(time, b.get(before)));
    });
    b.get(after)
}
