//! A stimulus that gives a state a `value`.
//!
//! The state becomes algebraic, so that it has the value exactly and from the first instant. A hidden state stands
//! in between clamps; during one it is drawn to the value, and so carries on from there. The adaptive method
//! has no step to draw it by, so there it waits, and an event sets it when the clamp ends.

use blastema_diagnostics::Problem;
use blastema_model::{Event, EventAssignment, Expr, Method, Operator, Role, Variable};

use crate::Timing;
use crate::draft::{Draft, Slot, first_choice};

impl Draft<'_> {
    pub fn check_clamp(&self, slot: Slot, title: &str) -> Result<(), Problem> {
        let mut diffuses = false;
        self.variable(slot).value.visit(&mut |part| diffuses |= matches!(part, Expr::Neighbour { .. }));
        if diffuses {
            return Err(Problem::new(format!("clamping `{title}`, which diffuses, is not supported")));
        }
        Ok(())
    }

    /// Comes after everything else that changes the states' rates.
    pub fn apply_clamps(&mut self, timing: &Timing) {
        for (slot @ (class, id), pulses) in std::mem::take(&mut self.clamps) {
            let state = self.variable(slot).clone();
            let (name, unit, location) = (state.name.clone(), state.unit.clone(), state.location.clone());
            let free = self.add(class, Variable { max_delay: None, ..state });
            for expr in self.classes[class.index()].expressions_mut() {
                expr.edit(&mut |part| {
                    if *part == Expr::Rate(id) {
                        *part = Expr::Rate(free);
                    }
                });
            }
            let step = self.constant(class, "clamp.step", timing.step.unwrap_or(1.0));
            let (mut value, mut rate) = (Expr::from(free), self.variable(slot).value.clone());
            let is_adaptive = timing.method == Method::Adaptive;
            for (acts, held) in pulses.iter().filter(|_| is_adaptive) {
                value = first_choice(self.release((class, free), acts, held), held.clone(), value);
            }
            for (acts, held) in pulses {
                let drawn = if is_adaptive { 0.0.into() } else { (held.clone() - free) / step.clone() };
                rate = first_choice(acts.clone(), drawn, rate);
                value = first_choice(acts, held, value);
            }
            self.variable_mut((class, free)).value = rate;
            let Variable { max_delay, only_in, .. } = *self.variable(slot);
            *self.variable_mut(slot) =
                Variable { unit, location, max_delay, only_in, ..Variable::new(name, Role::Algebraic, value) };
        }
    }

    /// Adds the event that ends a clamp, and returns whether that is still to come. Measures and triggers look in the
    /// instant between the clamp and the event, when the hidden state is out of date.
    fn release(&mut self, slot @ (class, free): Slot, acts: &Expr, held: &Expr) -> Expr {
        let name = self.variable(slot).name.clone();
        let awaited = self.add(class, Variable::new("clamp.awaits release", Role::Constant, 0.0.into()));
        let start = Event {
            initially_true: false,
            assignments: vec![EventAssignment::new(awaited, 1.0.into())],
            ..Event::new(format!("the start of a clamp of {name}"), acts.clone())
        };
        let end = Event {
            assignments: vec![EventAssignment::new(free, held.clone()), EventAssignment::new(awaited, 0.0.into())],
            ..Event::new(format!("the end of a clamp of {name}"), Operator::Not.of([acts.clone()]))
        };
        self.classes[class.index()].events.extend([start, end]);
        awaited.into()
    }
}
