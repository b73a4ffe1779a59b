//! Looks along a step for the first change of a switch, by the rules of the host solver's watch.

use blastema_compiler::continuous::Node;
use blastema_kernel::{Local, Term, Type};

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
    if cell.system.switches.is_empty() {
        return end;
    }
    let b = cell.b;
    let watch = Watch { cell, state_at, before: b.local_from(cell.get(Field::Time)), after: b.local_from(end) };
    watch.stride(length * FINEST_STRIDE);
    watch.narrow_down();
    b.get(watch.after)
}

struct Watch<'a, 'b> {
    cell: &'a Cell<'b>,
    state_at: &'a dyn Fn(usize, Term<'b>) -> Term<'b>,
    /// Nothing changes up to here.
    before: Local,
    /// The end of the step, or a time by which a switch has changed.
    after: Local,
}

impl<'b> Watch<'_, 'b> {
    /// Samples the switches up to the end of the step, or until one has changed.
    fn stride(&self, finest: Term<'b>) {
        let (&Self { cell, before, after, .. }, b, switches) = (self, self.cell.b, &self.cell.system.switches);
        let nodes: Vec<_> = cell.system.results_and_guards().collect();
        cell.set(Field::SamplesInHand, (cell.get(Field::SamplesInHand) + SAMPLES_PER_STEP).min(MOST_SAMPLES));
        let goes_on = || b.get(before).lt(b.get(after)) & !cell.is(Status::Stopped);
        b.repeat_while(goes_on, || {
            let stride = cell.get(Field::Stride);
            let time = (b.get(before) + stride).min(b.get(after));
            let taken = time - b.get(before);
            let sample = self.sample(&nodes, time);
            let (results, guards) = sample.split_at(switches.len());

            let [in_time, with_states] = [false, true].map(|reads_states| {
                cell.any((0..switches.len()).filter(|&k| switches[k].reads_states == reads_states).map(|k| {
                    let straight = cell.get(Field::Slope(k)).fma(taken, cell.get(Field::Guard(k)));
                    (guards[k] - straight).abs().gt(guards[k].abs() * ALLOWED_BEND)
                }))
            });
            let in_hand = cell.get(Field::SamplesInHand);
            let bends = stride.gt(finest) & (in_time | with_states & in_hand.ge(1.0));
            cell.set_if(bends & !in_time, Field::SamplesInHand, in_hand - 1.0);
            cell.set(Field::Stride, bends.select((taken * 0.5).max(finest), stride.max(taken * STRIDE_GROWTH)));

            let changed = self.has_changed(results, time);
            cell.set_if(!bends & changed, Field::Status, Status::Stopped.code());
            b.set(after, (!bends & changed).select(time, b.get(after)));
            b.when(!bends & !changed, || {
                let per_time = b.constant(1.0) / taken;
                for (k, &guard) in guards.iter().enumerate() {
                    cell.set(Field::Slope(k), (guard - cell.get(Field::Guard(k))) * per_time);
                    cell.set(Field::Guard(k), guard);
                }
                b.set(before, time);
            });
        });
    }

    /// Halves the stride in which a switch has changed, down to neighbouring times.
    ///
    /// That takes dozens of rounds, for which a whole vector or warp waits. Once its cells have drifted apart, one of
    /// them is here in most steps. So this loop is on its own, and leaves out the guards.
    fn narrow_down(&self) {
        let (&Self { cell, before, after, .. }, b) = (self, self.cell.b);
        let results: Vec<_> = cell.system.switches.iter().map(|switch| switch.result).collect();
        let bits = |local| b.get(local).bitcast(Type::I64);
        let has_gap = || (bits(after) - bits(before)).gt(1);
        b.repeat_while(has_gap, || {
            let halfway = ((bits(before) + bits(after)) >> 1).bitcast(Type::F64);
            let changed = self.has_changed(&self.sample(&results, halfway), halfway);
            b.set(after, changed.select(halfway, b.get(after)));
            b.set(before, changed.select(b.get(before), halfway));
        });
    }

    fn sample(&self, nodes: &[Node], time: Term<'b>) -> Vec<Term<'b>> {
        self.cell.evaluate(nodes, time, &|state| (self.state_at)(state, time), None)
    }

    fn has_changed(&self, results: &[Term<'b>], time: Term<'b>) -> Term<'b> {
        let cell = self.cell;
        let is_changed =
            |(k, &result)| differ(result, cell.get(Field::Mode(k))) & time.ge(cell.get(Field::HeldUntil(k)));
        cell.any(results.iter().enumerate().map(is_changed))
    }
}
