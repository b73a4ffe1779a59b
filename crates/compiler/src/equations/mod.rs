//! The equation level: what a step computes, as a graph for each class, with no notion of memory or launches.

pub mod arms;
pub mod forms;
mod gates;
pub mod graph;
mod held;
mod integrators;
mod lifetime;
mod observers;
mod order;
pub mod pressure;
mod print;
mod refusals;
pub mod singularities;
pub mod translate;

use blastema_diagnostics::Problems;
use blastema_model::{Class, ClassId, Expr, Method, Model, Moment, Precision, Variable, VariableId};
use graph::{Column, Graph, Id, Leaf, Op};
pub use lifetime::Lifetime;
pub use refusals::{refuse_adaptive_constructs, refuse_white_noise};
use rustc_hash::FxHashSet;

use crate::tables::Table;

pub struct Equations<'m> {
    pub model: &'m Model,
    pub precision: Precision,
    pub classes: Vec<ClassEquations>,
}

pub struct ClassEquations {
    pub graph: Graph,
    pub lifetimes: Vec<Lifetime>,
    /// What reading each variable gives: a leaf, unless it is transient.
    pub values: Vec<Id>,
    /// Each variable's expression; a state's derivative.
    pub definitions: Vec<Id>,
    /// The expression for each variable at time 0.
    pub starts: Vec<Id>,
    pub writes: Vec<Write>,
    /// Further nodes that rewrites keep up to date, but that never decide a rewrite.
    pub followers: Vec<Id>,
    /// The states that Rush-Larsen advances exponentially and that single precision may store in float32. Empty
    /// where neither applies.
    pub gates: Vec<VariableId>,
    pub tables: Vec<Table>,
}

/// The parts of a step, in order. Within one, all instances read old values and commit together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// Appends to delay histories, which is all that its writes mean.
    Remember,
    AssignBefore,
    Integrate,
    /// Recomputes held variables.
    Refresh,
    AssignAfter,
}

impl Pass {
    pub const ALL: [Self; 5] = [Self::Remember, Self::AssignBefore, Self::Integrate, Self::Refresh, Self::AssignAfter];
}

#[derive(Clone, Copy)]
pub struct Write {
    pub pass: Pass,
    pub column: Column,
    pub value: Id,
}

/// For each class, a mark on each node.
pub type Marks = Vec<Vec<bool>>;

impl<'m> Equations<'m> {
    /// The equations as written, with removable singularities repaired, and the integrator's updates.
    pub fn new(model: &'m Model, method: Method, precision: Precision) -> Result<Self, Problems> {
        let mut equations = Self { precision, ..Self::as_written(model)? };
        for (equations, class) in equations.classes.iter_mut().zip(&model.classes) {
            equations.open_held(class);
            singularities::repair(equations, class);
        }
        for (k, published) in equations.published().iter().enumerate() {
            integrators::write_updates(&mut equations.classes[k], &model.classes[k], method, precision, published);
        }
        Ok(equations)
    }

    pub fn as_written(model: &'m Model) -> Result<Self, Problems> {
        let order = order::definition_order(model)?;
        let mut classes: Vec<_> = lifetime::lifetimes(model, &order).into_iter().map(ClassEquations::new).collect();
        for &(class, id) in order.iter().filter(|&&(class, id)| !model.class(class).variable(id).observes) {
            classes[class.index()].define(model.class(class), id);
        }
        for (equations, class) in classes.iter_mut().zip(&model.classes) {
            equations.translate_rest(class);
        }
        Ok(Self { model, precision: Precision::Double, classes })
    }

    /// By class, the variables that rates depend on through links.
    fn published(&self) -> Vec<Vec<VariableId>> {
        let rates = self.model.class_ids().flat_map(|class| {
            self.model.class(class).states().map(move |state| (class, self.class(class).definitions[state.index()]))
        });
        let mut published = vec![Vec::new(); self.classes.len()];
        for (class, used) in self.model.class_ids().zip(self.closure(rates, true)) {
            let graph = &self.class(class).graph;
            for op in graph.ids().filter(|id| used[id.index()]).map(|id| graph.op(id)) {
                let Op::Leaf(Leaf::Link(link)) = op else { continue };
                let feeds = &self.model.class(class).links[link.index()].feeds;
                feeds.iter().for_each(|feed| published[feed.class.index()].push(feed.variable));
            }
        }
        published
    }

    pub fn class(&self, id: ClassId) -> &ClassEquations {
        &self.classes[id.index()]
    }

    /// The values that a step writes, on which the whole trajectory depends.
    pub fn written(&self) -> impl Iterator<Item = (ClassId, Id)> {
        self.model.class_ids().flat_map(|class| self.class(class).writes.iter().map(move |write| (class, write.value)))
    }

    /// Everything that the roots are computed from within a step, across links and, if asked, inside held variables.
    pub fn closure(&self, roots: impl IntoIterator<Item = (ClassId, Id)>, inside_held: bool) -> Marks {
        self.closure_through(roots, |op| inside_held || !matches!(op, Op::Leaf(Leaf::Held(_))))
    }

    /// The same, but looking only inside the operations that `opens` accepts.
    pub fn closure_through(&self, roots: impl IntoIterator<Item = (ClassId, Id)>, opens: impl Fn(Op) -> bool) -> Marks {
        let mut marks: Marks = self.classes.iter().map(|class| vec![false; class.graph.size()]).collect();
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some((class, id)) = pending.pop() {
            if std::mem::replace(&mut marks[class.index()][id.index()], true) {
                continue;
            }
            let equations = self.class(class);
            if !opens(equations.graph.op(id)) {
                continue;
            }
            pending.extend(equations.graph.operands(id).iter().map(|&operand| (class, operand)));
            match equations.graph.op(id) {
                Op::Leaf(Leaf::Held(held)) => pending.push((class, equations.definitions[held.index()])),
                Op::Leaf(Leaf::Link(link)) => {
                    let feeds = &self.model.class(class).links[link.index()].feeds;
                    pending.extend(feeds.iter().map(|feed| (feed.class, self.value(feed.class, feed.variable))));
                }
                _ => {}
            }
        }
        marks
    }

    pub fn value(&self, class: ClassId, variable: VariableId) -> Id {
        self.class(class).values[variable.index()]
    }

    /// Keeps in memory the held variables that the step or `outputs` read between steps, and those whose evaluation
    /// has a history of its own or can fail.
    pub fn keep_held(&mut self, outputs: impl Iterator<Item = (ClassId, VariableId)>) {
        let outputs = outputs.map(|(class, variable)| (class, self.value(class, variable)));
        let read = self.closure(self.written().chain(outputs), false);
        for ((equations, class), read) in self.classes.iter_mut().zip(&self.model.classes).zip(read) {
            for id in class.variable_ids().filter(|id| equations.lifetimes[id.index()] == Lifetime::Held) {
                let variable = class.variable(id);
                let mut wanted = read[equations.values[id.index()].index()] || !variable.assignments.is_empty();
                variable.value.visit(&mut |part| {
                    wanted |= matches!(part, Expr::Delay { .. } | Expr::Held);
                });
                if wanted {
                    let value = equations.definitions[id.index()];
                    equations.writes.push(Write { pass: Pass::Refresh, column: Column::Value(id), value });
                }
            }
        }
    }
}

impl ClassEquations {
    fn new(lifetimes: Vec<Lifetime>) -> Self {
        let mut graph = Graph::default();
        let undefined = graph.number(f64::NAN);
        let value = |(id, lifetime): (VariableId, &Lifetime)| match lifetime {
            Lifetime::Constant => graph.leaf(Leaf::Constant(id)),
            Lifetime::Stored => graph.leaf(Leaf::Stored(Column::Value(id))),
            Lifetime::Held => graph.leaf(Leaf::Held(id)),
            Lifetime::Transient => undefined,
        };
        let values = (0..).map(VariableId).zip(&lifetimes).map(value).collect();
        let definitions = vec![undefined; lifetimes.len()];
        Self {
            graph,
            lifetimes,
            values,
            starts: definitions.clone(),
            definitions,
            writes: vec![],
            followers: vec![],
            gates: vec![],
            tables: vec![],
        }
    }

    fn define(&mut self, class: &Class, id: VariableId) {
        self.definitions[id.index()] = self.translate(&class.variable(id).value, id);
        if self.lifetimes[id.index()] == Lifetime::Transient {
            self.values[id.index()] = self.definitions[id.index()];
        }
    }

    /// Translates what nothing else refers to: histories, assignments and initial values.
    fn translate_rest(&mut self, class: &Class) {
        let mut delayed = FxHashSet::default();
        for expression in class.variables.iter().flat_map(Variable::expressions) {
            expression.visit(&mut |part| {
                if let Expr::Delay { variable, .. } = part {
                    delayed.insert(*variable);
                }
            });
        }
        for (id, variable) in class.variable_ids().zip(&class.variables).filter(|(_, variable)| !variable.observes) {
            let column = Column::Value(id);
            if delayed.contains(&id) {
                self.writes.push(Write { pass: Pass::Remember, column, value: self.values[id.index()] });
            }
            for assignment in &variable.assignments {
                let pass = if assignment.moment == Moment::BeforeStep { Pass::AssignBefore } else { Pass::AssignAfter };
                let value = self.translate(&assignment.value, id);
                self.writes.push(Write { pass, column, value });
            }
        }
        for (id, variable) in class.variable_ids().zip(&class.variables).filter(|(_, variable)| !variable.observes) {
            self.starts[id.index()] = self.translate(variable.at_start(), id);
        }
    }

    pub fn writes_in(&self, pass: Pass) -> impl Iterator<Item = &Write> {
        self.writes.iter().filter(move |write| write.pass == pass)
    }

    pub fn roots(&self) -> impl Iterator<Item = Id> {
        let by_variable =
            self.values.iter().chain(&self.definitions).chain(&self.starts).chain(&self.followers).copied();
        by_variable.chain(self.writes.iter().map(|write| write.value))
    }

    /// Like [`Self::replace_roots`], but initial values stay exact.
    pub fn approximate_roots(&mut self, replace: impl FnMut(&mut Graph, Id) -> Id) {
        let starts = std::mem::take(&mut self.starts);
        self.replace_roots(replace);
        self.starts = starts;
    }

    pub fn replace_roots(&mut self, mut replace: impl FnMut(&mut Graph, Id) -> Id) {
        let by_variable =
            self.values.iter_mut().chain(&mut self.definitions).chain(&mut self.starts).chain(&mut self.followers);
        for root in by_variable.chain(self.writes.iter_mut().map(|write| &mut write.value)) {
            *root = replace(&mut self.graph, *root);
        }
    }
}
