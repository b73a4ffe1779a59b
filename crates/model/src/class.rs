//! A class: equations stored once, with a row of data and links for each instance.

use blastema_diagnostics::Location;

use crate::{ClassId, ColumnId, Event, Expr, Unit, VariableId};

#[derive(Clone, Debug, Default)]
pub struct Class {
    pub name: String,
    /// At least 1. An instance's global id is its index here.
    pub instances: u64,
    pub variables: Vec<Variable>,
    /// Numbers that differ between instances: one entry for each.
    pub columns: Vec<Vec<f64>>,
    /// Those that get other numbers between runs, so that nothing compiled may depend on their contents.
    pub open_columns: Vec<ColumnId>,
    pub links: Vec<Link>,
    /// Set when the instances are the cells of a regular grid, which [`Expr::Neighbour`] needs.
    pub grid: Option<Grid>,
    /// Each instance has its own copy of each. Only the adaptive method runs them.
    pub events: Vec<Event>,
}

impl Class {
    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.index()]
    }

    pub fn variable_ids(&self) -> impl Iterator<Item = VariableId> + use<> {
        (0..self.variables.len() as u32).map(VariableId)
    }

    pub fn states(&self) -> impl Iterator<Item = VariableId> {
        self.variable_ids().filter(|&id| self.variable(id).role == Role::State)
    }

    /// The expressions of the variables, then those of the events.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.variables.iter().flat_map(Variable::expressions).chain(self.events.iter().flat_map(Event::expressions))
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let of_events = self.events.iter_mut().flat_map(Event::expressions_mut);
        self.variables.iter_mut().flat_map(Variable::expressions_mut).chain(of_events)
    }

    pub fn add(&mut self, variable: Variable) -> VariableId {
        self.variables.push(variable);
        VariableId(self.variables.len() as u32 - 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Computed once, at time 0, from any variable's initial value. An [`Event`] may change it.
    Constant,
    /// Integrated from its initial value.
    State,
    /// Recomputed whenever the states advance, but not after an [`Assignment`].
    Algebraic,
    /// The reduction of other variables, through a link or within the instance. Unlike an algebraic variable it
    /// is recomputed after an assignment to a variable that it reads directly.
    Input,
    /// An unknown of the implicit equations: at every instant, time 0 included, the unknowns together make all
    /// their `value`s 0. Which equation goes with which unknown does not matter, but the equations must determine
    /// the unknowns from the states (index 1). `initial` is a first guess. Only the adaptive method solves them.
    ///
    /// A mass matrix has an unknown for each derivative. A fast reaction has its extent as an unknown, which is
    /// added to the slow part of each of its species, and its rate as the residual.
    Implicit,
}

#[derive(Clone, Debug)]
pub struct Variable {
    /// For messages. Users address variables through [`crate::Names`].
    pub name: String,
    pub unit: Unit,
    pub location: Option<Location>,
    pub role: Role,
    /// The value; for a state, its derivative; for an implicit unknown, a residual.
    pub value: Expr,
    /// The value at time 0. A state has one; on any other variable it stands in for `value` at time 0.
    pub initial: Option<Expr>,
    pub assignments: Vec<Assignment>,
    /// How much history [`Expr::Delay`] may reach into.
    pub max_delay: Option<f64>,
    /// Marks an algebraic variable that is another in different terms, as a concentration is an amount. Its value is
    /// `other * x`, `other / x` or `other + x`. To set it is to set the other, with `+ x` counted as 0.
    pub restates: bool,
    /// Marks a variable that only watches a fixed-step run: no other kind reads it, and it may be non-finite. It is
    /// a constant, which may have an assignment, or else algebraic. Then it is never stale, and comes after the
    /// observers that it reads. In an assignment after the step, only the states that it names have moved on.
    pub observes: bool,
    /// A constant of the class that is 0 in the instances where this variable does not exist. There a fixed-step run
    /// leaves it as it began, and reads it out as NaN. Of all such constants, at most one is not 0 in an instance.
    pub only_in: Option<VariableId>,
}

impl Variable {
    pub fn new(name: impl Into<String>, role: Role, value: Expr) -> Self {
        Self {
            name: name.into(),
            unit: Unit::default(),
            location: None,
            role,
            value,
            initial: None,
            assignments: Vec::new(),
            max_delay: None,
            restates: false,
            observes: false,
            only_in: None,
        }
    }

    pub fn state(name: impl Into<String>, initial: Expr, rate: Expr) -> Self {
        Self { initial: Some(initial), ..Self::new(name, Role::State, rate) }
    }

    pub fn implicit(name: impl Into<String>, guess: Expr, residual: Expr) -> Self {
        Self { initial: Some(guess), ..Self::new(name, Role::Implicit, residual) }
    }

    /// The expression that gives the value at time 0.
    pub fn at_start(&self) -> &Expr {
        self.initial.as_ref().unwrap_or(&self.value)
    }

    pub fn at_start_mut(&mut self) -> &mut Expr {
        self.initial.as_mut().unwrap_or(&mut self.value)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        std::iter::once(&self.value).chain(&self.initial).chain(self.assignments.iter().map(|a| &a.value))
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let assigned = self.assignments.iter_mut().map(|a| &mut a.value);
        std::iter::once(&mut self.value).chain(&mut self.initial).chain(assigned)
    }
}

/// Overwrites a variable on every step. All assignments of one moment read the old values and commit together.
/// A conditional one falls back on the variable itself. A variable has at most one for each moment.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub moment: Moment,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    BeforeStep,
    AfterStep,
}

/// For each instance, a reduction over variables of other instances at the same instant.
/// It runs feed by feed, each in its stored order. Every instance has at least one source.
#[derive(Clone, Debug)]
pub struct Link {
    pub reduction: Reduction,
    pub feeds: Vec<Feed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    Mean,
    /// The number of sources.
    Count,
}

/// The part of a link that reads one variable of one class.
#[derive(Clone, Debug)]
pub struct Feed {
    pub class: ClassId,
    pub variable: VariableId,
    /// Instance `i` reads `sources[starts[i]..starts[i + 1]]`, which may be empty.
    pub starts: Vec<u32>,
    /// Instances of `class`.
    pub sources: Vec<u32>,
}

impl Feed {
    pub fn sources_of(&self, instance: usize) -> &[u32] {
        &self.sources[self.starts[instance] as usize..self.starts[instance + 1] as usize]
    }
}

/// Sizes along x, y and z, with x fastest. Their product is the number of instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub shape: [u64; 3],
}

impl Grid {
    /// The difference between the ids of neighbours along an axis.
    pub fn stride(&self, axis: usize) -> u64 {
        self.shape[..axis].iter().product()
    }
}
