//! A stimulus that gives a state a `value`.
//!
//! The state becomes algebraic, so that it has the value exactly and from the first instant. A hidden state stands
//! in between clamps; during one it is drawn to the value, and so carries on from there. The adaptive method
//! has no step to draw it by, so there it waits, and an event sets it just before the clamp ends.

use blastema_diagnostics::Problem;
use blastema_model::{Event, EventAssignment, Expr, Method, Operator, Role, Variable};

use crate::Timing;
use crate::draft::{Draft, Slot, first_choice};

/// The part of the time by which that event is early: a few hundred roundings. At the end itself the value may already
/// have jumped, and measures and triggers look before events are executed.
const LEAD: f64 = 256.0 * f64::EPSILON;

fn about_to_end(acts: &Expr) -> Expr {
    let mut ahead = acts.clone();
    ahead.edit(&mut |part| {
        if *part == Expr::Time {
            *part = Expr::Time * (1.0 + LEAD);
        }
    });
    Operator::Not.of([ahead])
}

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
            for (acts, held) in pulses {
                let mut drawn = (held.clone() - free) / step.clone();
                if timing.method == Method::Adaptive {
                    let release = Event::new(format!("the end of a clamp of {name}"), about_to_end(&acts));
                    let assignments = vec![EventAssignment::new(free, held.clone())];
                    self.classes[class.index()].events.push(Event { assignments, ..release });
                    drawn = 0.0.into();
                }
                rate = first_choice(acts.clone(), drawn, rate);
                value = first_choice(acts, held, value);
            }
            self.variable_mut((class, free)).value = rate;
            let Variable { max_delay, only_in, .. } = *self.variable(slot);
            *self.variable_mut(slot) =
                Variable { unit, location, max_delay, only_in, ..Variable::new(name, Role::Algebraic, value) };
        }
    }
}
