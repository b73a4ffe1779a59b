//! Events: assignments made at the instant at which a condition turns true. The rules are those of SBML level 3.

use blastema_diagnostics::Location;

use crate::{Expr, VariableId};

/// Of the executions that are due at one instant, the one with the highest priority goes first, and then all
/// triggers and priorities are evaluated again. Ties are broken at random, by the run's seed. Executions without a
/// priority follow, in the order in which they were triggered.
#[derive(Clone, Debug)]
pub struct Event {
    /// For messages.
    pub name: String,
    pub location: Option<Location>,
    /// The event is triggered whenever this turns from false to true.
    pub trigger: Expr,
    /// What the trigger counts as just before time 0. Only if this is false can the event be triggered at time 0.
    pub initially_true: bool,
    /// If false, a waiting execution is dropped when the trigger turns false.
    pub persistent: bool,
    /// The time from triggering to execution, evaluated on triggering.
    pub delay: Option<Expr>,
    pub priority: Option<Expr>,
    /// Whether the assigned values are computed on triggering rather than on execution.
    pub values_from_trigger_time: bool,
    /// All read the old values and commit together.
    pub assignments: Vec<EventAssignment>,
}

#[derive(Clone, Debug)]
pub struct EventAssignment {
    /// A state or a constant. Such a constant keeps each value until the next event.
    pub variable: VariableId,
    pub value: Expr,
    /// Multiplies `value`, and is always evaluated on execution, before any assignment. It serves to turn a
    /// concentration from the time of triggering into an amount.
    pub factor: Option<Expr>,
}

impl Event {
    /// An event without delay, priority or assignments, which can be triggered only after time 0.
    pub fn new(name: impl Into<String>, trigger: Expr) -> Self {
        Self {
            name: name.into(),
            location: None,
            trigger,
            initially_true: true,
            persistent: true,
            delay: None,
            priority: None,
            values_from_trigger_time: true,
            assignments: Vec::new(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let assigned = self.assignments.iter().flat_map(|a| std::iter::once(&a.value).chain(&a.factor));
        std::iter::once(&self.trigger).chain(&self.delay).chain(&self.priority).chain(assigned)
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let assigned = self.assignments.iter_mut().flat_map(|a| std::iter::once(&mut a.value).chain(&mut a.factor));
        std::iter::once(&mut self.trigger).chain(&mut self.delay).chain(&mut self.priority).chain(assigned)
    }
}

impl EventAssignment {
    pub fn new(variable: VariableId, value: Expr) -> Self {
        Self { variable, value, factor: None }
    }
}
