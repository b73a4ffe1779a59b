//! One cell as a system of equations in continuous time, for the adaptive solvers.
//!
//! | Stage | Module | Result |
//! |---|---|---|
//! | Flattening | `flatten` | the cell's classes, instances and links as one list of variables |
//! | Other times | `moments` | delays as queries of a history, and every value at time 0 |
//! | Discontinuities | `switches` | equations that are smooth while some modes are held |
//! | Measures | `signals` | what tells a pulse in a measured variable |
//! | Derivatives | `derivatives` | the sparse Jacobian |
//! | Tolerances | `scales` | the size to expect of each unknown |
//! | Code | `write` | any set of nodes as kernel operations |
//!
//! Singularities are repaired and roundings decided by the passes that fixed-step runs use.

mod derivatives;
mod flatten;
mod moments;
mod scales;
mod signals;
mod switches;
mod write;

use blastema_diagnostics::Problems;
use blastema_model::{Gauge, Model, NonFinite, Operator, Probe, VariableId};
use flatten::Cell;
use moments::{Moment, Moments};
use rustc_hash::FxHashMap;
pub use signals::Signal;
pub use switches::Switch;

pub use crate::equations::graph::Id as Node;
use crate::equations::graph::{Column, Graph, Leaf};
use crate::equations::{Equations, Pass, Write, singularities, translate};
use crate::{internal_error, optimise};

/// What nodes are computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Time,
    /// Unless this is 0, switches ignore their modes and follow their operands.
    Released,
    /// One of [`System::values`].
    Value(usize),
    /// The held result of one of [`System::switches`].
    Mode(usize),
    /// The answer to one of [`System::queries`].
    Answer(usize),
    /// One of [`System::invariants`].
    Invariant(usize),
    /// The cell's index. Only nodes for time 0 read it.
    Cell,
    /// One of [`System::data`]. Only nodes for time 0 read it.
    Data(usize),
}

/// Something that a cell carries through time.
pub struct Value {
    /// The variable, in cell 0.
    pub probe: Probe,
    /// At time 0; for an implicit unknown, a guess. Any other may read the implicit unknowns.
    pub start: Node,
}

/// A derivative of a rate by an unknown or, in the column after those, by time.
pub struct Partial {
    pub row: usize,
    pub column: usize,
    pub value: Node,
}

/// A look into the history of a value. Its time may read the answers to earlier queries.
pub struct Query {
    pub value: usize,
    pub time: Node,
}

/// See [`blastema_model::Event`].
pub struct Event {
    pub name: String,
    /// 1 or 0. It changes only when a mode does or an event is executed.
    pub trigger: Node,
    pub initially_true: bool,
    pub persistent: bool,
    pub delay: Option<Node>,
    pub priority: Option<Node>,
    pub values_from_trigger_time: bool,
    pub assignments: Vec<Assignment>,
}

pub struct Assignment {
    pub target: usize,
    pub value: Node,
    pub factor: Node,
}

#[derive(Default)]
pub struct System {
    /// The states, then the implicit unknowns, then the constants that events change.
    pub values: Vec<Value>,
    pub states: usize,
    /// The states' derivatives, then the residuals: one for each unknown.
    pub rates: Vec<Node>,
    /// In the order of rows.
    pub jacobian: Vec<Partial>,
    pub switches: Vec<Switch>,
    pub queries: Vec<Query>,
    pub events: Vec<Event>,
    /// One for each probe that was asked for. They read no modes.
    pub outputs: Vec<Node>,
    /// One for each gauge that was asked for.
    pub signals: Vec<Signal>,
    /// Computed once, like the values' starts.
    pub invariants: Vec<Node>,
    /// The invariant that gives the size of each unknown, and then that of the whole system.
    pub scales: Vec<usize>,
    /// Columns with an entry for each cell.
    pub data: Vec<Vec<f64>>,
    pub non_finite: NonFinite,
    /// For each of `data`.
    origins: Vec<flatten::Origin>,
    graph: Graph,
    inputs: Inputs,
    /// Each invariant's position, by the node that it stands in for.
    hoisted: FxHashMap<Node, usize>,
}

/// The meaning of each leaf.
#[derive(Default)]
struct Inputs {
    by_leaf: FxHashMap<Node, Input>,
    added: u32,
}

impl Inputs {
    /// A new leaf, which the shared passes take for a state that the model does not have.
    fn add(&mut self, g: &mut Graph, input: Input) -> Node {
        self.added += 1;
        let leaf = g.leaf(Leaf::Stored(Column::Value(VariableId(u32::MAX - self.added))));
        self.by_leaf.insert(leaf, input);
        leaf
    }
}

impl System {
    /// What a solver samples to watch the switches: all results, then all guards.
    pub fn results_and_guards(&self) -> impl Iterator<Item = Node> {
        self.switches.iter().map(|switch| switch.result).chain(self.switches.iter().map(|switch| switch.guard))
    }

    /// `model` holds `cells` independent copies of one cell, and `probes` are in the first.
    pub fn new(model: &Model, cells: u64, probes: &[Probe], gauges: &[Gauge]) -> Result<Self, Problems> {
        let mut cell = Cell::of(model, cells)?;
        let data = std::mem::take(&mut cell.model.classes[0].columns);
        let origins = std::mem::take(&mut cell.origins);
        let mut equations = Equations::as_written(&cell.model)?;
        let mut system = Self { states: cell.states, data, origins, non_finite: model.non_finite, ..Self::default() };
        system.collect(&cell, &mut equations, probes, gauges)?;
        switches::hold(&mut system, &mut equations.classes[0].graph);
        system.through(&mut equations, |all| singularities::repair(&mut all.classes[0], &cell.model.classes[0]));
        system.jacobian = derivatives::jacobian(&system, &mut equations.classes[0].graph)?;
        system.through(&mut equations, |all| drop(optimise::optimise(all)));
        system.find_starts(&cell, &mut equations, cells)?;
        system.graph = std::mem::take(&mut equations.classes[0].graph);
        system.graph.verify().map_err(internal_error)?;
        Ok(system)
    }

    /// Takes the present numbers in the [open columns](blastema_model::Class::open_columns) of its model.
    pub fn refill(&mut self, model: &Model) {
        for (data, origin) in self.data.iter_mut().zip(&self.origins).filter(|(_, origin)| origin.is_open(model)) {
            data.clear();
            data.extend(origin.entries(model));
        }
    }

    pub fn unknowns(&self) -> usize {
        self.rates.len()
    }

    /// The node's value, if it is a plain number.
    pub fn literal(&self, node: Node) -> Option<f64> {
        self.graph.literal(node)
    }

    fn collect(
        &mut self,
        cell: &Cell,
        equations: &mut Equations,
        probes: &[Probe],
        gauges: &[Gauge],
    ) -> Result<(), Problems> {
        let class = &mut equations.classes[0];
        self.inputs.by_leaf.insert(class.graph.leaf(Leaf::Time), Input::Time);
        for (position, &(variable, probe)) in cell.carried.iter().enumerate() {
            self.inputs.by_leaf.insert(class.values[variable.index()], Input::Value(position));
            self.values.push(Value { probe, start: class.starts[variable.index()] });
        }
        let rates = cell.carried[..cell.unknowns].iter().map(|(variable, _)| class.definitions[variable.index()]);
        let (rates, values): (Vec<_>, _) = (rates.collect(), class.values.clone());

        // Every variable is resolved, so that the queries do not depend on what is recorded.
        let mut moments = Moments::new(cell, class, &mut self.inputs);
        let mut now = |nodes: Vec<Node>| -> Result<Vec<Node>, Problems> {
            nodes.into_iter().map(|node| Ok(moments.resolve(node, Moment::Now)?)).collect()
        };
        let (rates, values) = (now(rates)?, now(values)?);
        (self.rates, self.queries) = (rates, moments.queries);
        self.outputs = probes.iter().map(|&probe| values[cell.variable(probe).index()]).collect();

        let (g, value) = (&mut class.graph, |variable: VariableId| values[variable.index()]);
        for &Gauge { kind, signal, frame, windows } in gauges {
            let (frame, value) = (frame.map(|probe| value(cell.variable(probe))), value(cell.variable(signal)));
            let branch = signals::branch(g, &self.inputs, cell.unknowns, value);
            self.signals.push(Signal { kind, value, branch, frame, windows });
        }
        for event in &cell.events {
            let holds = translate::apply(g, Operator::And, &[value(event.trigger)]);
            let assignment = |&(target, assigned, factor): &_| Assignment {
                target: cell.position[&target],
                value: value(assigned),
                factor: value(factor),
            };
            self.events.push(Event {
                name: event.source.name.clone(),
                trigger: translate::as_number(g, holds),
                initially_true: event.source.initially_true,
                persistent: event.source.persistent,
                delay: event.delay.map(value),
                priority: event.priority.map(value),
                values_from_trigger_time: event.source.values_from_trigger_time,
                assignments: event.assignments.iter().map(assignment).collect(),
            });
        }
        Ok(())
    }

    /// The nodes that decide where the solver steps, and the rest.
    fn roots(&mut self) -> [Vec<&mut Node>; 2] {
        let mut dynamic: Vec<_> = self.rates.iter_mut().chain(self.queries.iter_mut().map(|q| &mut q.time)).collect();
        let mut rest: Vec<_> = self.outputs.iter_mut().chain(self.jacobian.iter_mut().map(|p| &mut p.value)).collect();
        for switch in &mut self.switches {
            dynamic.extend([&mut switch.result, &mut switch.guard]);
        }
        for event in &mut self.events {
            dynamic.push(&mut event.trigger);
            rest.extend(event.delay.iter_mut().chain(&mut event.priority));
            rest.extend(event.assignments.iter_mut().flat_map(|a| [&mut a.value, &mut a.factor]));
        }
        for signal in &mut self.signals {
            rest.extend(signal.frame.iter_mut().chain(&mut signal.branch).chain([&mut signal.value]));
        }
        [dynamic, rest]
    }

    /// Applies a pass over equations to this system's nodes.
    fn through(&mut self, equations: &mut Equations, pass: impl FnOnce(&mut Equations)) {
        let [dynamic, rest] = self.roots();
        let write = |value| Write { pass: Pass::Integrate, column: Column::Value(VariableId(0)), value };
        equations.classes[0].writes = dynamic.iter().map(|node| write(**node)).collect();
        equations.classes[0].followers = rest.iter().map(|node| **node).collect();
        pass(equations);
        let class = &equations.classes[0];
        let results = class.writes.iter().map(|write| write.value).chain(class.followers.iter().copied());
        dynamic.into_iter().chain(rest).zip(results).for_each(|(node, result)| *node = result);
    }

    /// Takes what never changes out of the stepping, and spells out every value at time 0.
    fn find_starts(&mut self, cell: &Cell, equations: &mut Equations, cells: u64) -> Result<(), Problems> {
        let class = &mut equations.classes[0];
        let roots: Vec<Node> = self.roots().into_iter().flatten().map(|node| *node).collect();
        let g = &class.graph;
        let reached = g.reachable(roots.iter().copied());
        let users = g.ids().filter(|&id| reached[id.index()] && !g.is_invariant(id));
        for node in users.flat_map(|id| g.operands(id).iter().copied()).chain(roots) {
            if g.is_invariant(node) && g.literal(node).is_none() && !self.hoisted.contains_key(&node) {
                self.hoisted.insert(node, self.invariants.len());
                self.invariants.push(node);
            }
        }
        for (value, (variable, _)) in self.values.iter_mut().zip(&cell.carried) {
            value.start = class.starts[variable.index()];
        }

        let mut positions = FxHashMap::default();
        for scale in scales::scales(cell, &mut class.graph, &class.starts) {
            self.scales.push(*positions.entry(scale).or_insert_with(|| {
                self.invariants.push(scale);
                self.invariants.len() - 1
            }));
        }

        let zero = class.graph.number(0.0);
        let mut moments = Moments::new(cell, class, &mut self.inputs);
        moments.is_alone = cells == 1;
        for node in self.invariants.iter_mut().chain(self.values.iter_mut().map(|value| &mut value.start)) {
            *node = moments.resolve(*node, Moment::Start(zero))?;
        }
        self.invariants.iter_mut().for_each(|node| *node = translate::as_number(&mut class.graph, *node));
        Ok(())
    }
}
