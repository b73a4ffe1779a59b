//! Divides a step into launches.
//!
//! Only dependencies *between* instances force a new launch. A linked value that is cheap is recomputed by whoever
//! reads it; any other is *published* by an earlier launch. Consecutive passes fuse into a *segment*, one kernel per
//! class, until one needs what other instances wrote in it. If nothing crosses at all, the kernel loops over steps.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use blastema_model::{ClassId, Feed, Method, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::deep;
use crate::equations::graph::{Column, Id, Leaf, Op};
use crate::equations::{Equations, Pass};

/// A launch and a trip through memory cost about as much as this many operations for each reader.
const RECOMPUTE_BUDGET: f64 = 64.0;

/// Which values an evaluation sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// Those of time 0, computed from nothing but the model.
    Start,
    /// Held variables as the last step left them.
    Stored,
    /// Held variables computed anew.
    Fresh,
    /// `Stored` in the first stage of RK4, `Fresh` in the others.
    Staged,
}

/// What evaluating some nodes reads from memory.
#[derive(Default)]
pub struct Needs {
    pub own: BTreeSet<Column>,
    pub remote: BTreeSet<(ClassId, Column)>,
    pub published: BTreeSet<(ClassId, VariableId)>,
}

/// The variables that each class publishes in one launch.
pub type Phase = BTreeMap<ClassId, Vec<VariableId>>;

pub struct Segment {
    pub passes: Vec<Pass>,
    /// For the first pass.
    pub phases: Vec<Phase>,
    /// Launched once for each stage of RK4, because instances read each other's stage values.
    pub by_stage: bool,
}

pub struct Schedule {
    pub segments: Vec<Segment>,
    /// Whether instances are independent, so that one launch may take many steps.
    pub loops: bool,
    /// The columns that need a second buffer.
    pub shared: BTreeSet<(ClassId, Column)>,
}

pub struct Scheduler<'a> {
    equations: &'a Equations<'a>,
    method: Method,
    recomputes: bool,
    /// The held variables that are in memory.
    kept: FxHashSet<(ClassId, Column)>,
    costs: RefCell<FxHashMap<(View, ClassId, VariableId), f64>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(equations: &'a Equations<'a>, method: Method, recomputes: bool) -> Self {
        let kept = Self::written_in(equations, Pass::Refresh).collect();
        Self { equations, method, recomputes, kept, costs: RefCell::default() }
    }

    pub fn view(&self, pass: Pass) -> View {
        match pass {
            Pass::Integrate if self.method == Method::Rk4 => View::Staged,
            Pass::Refresh => View::Fresh,
            _ => View::Stored,
        }
    }

    pub fn is_kept(&self, class: ClassId, held: VariableId) -> bool {
        self.kept.contains(&(class, Column::Value(held)))
    }

    fn written_in(equations: &'a Equations, pass: Pass) -> impl Iterator<Item = (ClassId, Column)> {
        let classes = equations.model.class_ids();
        classes.flat_map(move |class| equations.class(class).writes_in(pass).map(move |write| (class, write.column)))
    }

    pub fn schedule(&self) -> Schedule {
        let mut schedule = Schedule { segments: vec![], loops: true, shared: self.read_by_neighbours() };
        let (mut written, mut read) = (BTreeSet::new(), BTreeSet::new());
        for pass in Pass::ALL.into_iter().filter(|&pass| Self::written_in(self.equations, pass).next().is_some()) {
            let (view, mut crossing) = (self.view(pass), Needs::default());
            for class in self.equations.model.class_ids() {
                let needs =
                    self.needs(view, class, self.equations.class(class).writes_in(pass).map(|write| write.value));
                crossing.remote.extend(needs.remote);
                crossing.published.extend(needs.published);
            }
            let coupled = !crossing.remote.is_empty() || !crossing.published.is_empty();
            let by_stage = coupled && view == View::Staged;
            let joins = !by_stage && crossing.published.is_empty() && crossing.remote.is_disjoint(&written);
            match schedule.segments.last_mut().filter(|last| joins && !last.by_stage) {
                Some(last) => last.passes.push(pass),
                None => {
                    (written, read) = Default::default();
                    let phases = self.phases(view, crossing.published);
                    schedule.segments.push(Segment { passes: vec![pass], phases, by_stage });
                }
            }
            schedule.loops &= !coupled;
            read.extend(crossing.remote);
            written.extend(Self::written_in(self.equations, pass).filter(|_| pass != Pass::Remember));
            schedule.shared.extend(read.intersection(&written));
        }
        schedule
    }

    /// These need the margins of a shared column even where only an output reads them.
    fn read_by_neighbours(&self) -> BTreeSet<(ClassId, Column)> {
        let in_class = |class| {
            let graph = &self.equations.class(class).graph;
            graph.ids().filter_map(move |id| match graph.op(id) {
                Op::Leaf(Leaf::NeighbourState(state, _)) => Some((class, Column::Value(state))),
                _ => None,
            })
        };
        self.equations.model.class_ids().flat_map(in_class).collect()
    }

    /// The launches, in order, that publish `wanted` and whatever that needs.
    pub fn phases(&self, view: View, wanted: BTreeSet<(ClassId, VariableId)>) -> Vec<Phase> {
        let mut depths = BTreeMap::new();
        let count = wanted.into_iter().map(|source| self.depth(view, source, &mut depths) + 1).max().unwrap_or(0);
        let mut phases = vec![Phase::new(); count];
        for ((class, variable), depth) in depths {
            phases[depth].entry(class).or_default().push(variable);
        }
        phases
    }

    fn depth(
        &self,
        view: View,
        source: (ClassId, VariableId),
        known: &mut BTreeMap<(ClassId, VariableId), usize>,
    ) -> usize {
        if let Some(&depth) = known.get(&source) {
            return depth;
        }
        let earlier = self.needs(view, source.0, [self.equations.value(source.0, source.1)]).published;
        let depth = deep(|| earlier.into_iter().map(|needed| self.depth(view, needed, known) + 1).max().unwrap_or(0));
        known.insert(source, depth);
        depth
    }

    pub fn needs(&self, view: View, class: ClassId, roots: impl IntoIterator<Item = Id>) -> Needs {
        let (mut needs, mut seen) = (Needs::default(), FxHashSet::default());
        // `None` is the instance itself; otherwise a source of that class whose value is being recomputed.
        let mut pending: Vec<(Option<ClassId>, Id)> = roots.into_iter().map(|root| (None, root)).collect();
        while let Some((source, id)) = pending.pop() {
            if !seen.insert((source, id)) {
                continue;
            }
            let here = source.unwrap_or(class);
            let (column, inputs) = self.inputs(view, here, id);
            pending.extend(inputs.into_iter().map(|input| (source, input)));
            match (column, source) {
                (Some(column), None) => needs.own.extend([column]),
                (Some(column), Some(source)) => needs.remote.extend([(source, column)]),
                (None, _) => {}
            }
            if let (Op::Leaf(Leaf::NeighbourState(state, _)), false) =
                (self.equations.class(here).graph.op(id), view == View::Start)
            {
                needs.remote.insert((here, Column::Value(state)));
            }
            for feed in self.feeds(here, id) {
                if self.is_recomputed(view, feed) {
                    pending.push((Some(feed.class), self.equations.value(feed.class, feed.variable)));
                } else {
                    needs.published.insert((feed.class, feed.variable));
                }
            }
        }
        needs
    }

    /// The column that a node reads and the nodes of its own class that it is computed from.
    fn inputs(&self, view: View, class: ClassId, id: Id) -> (Option<Column>, Vec<Id>) {
        let equations = self.equations.class(class);
        let (op, operands) = (equations.graph.op(id), equations.graph.operands(id).to_vec());
        if view == View::Start {
            return (None, op.variable_read().map_or(operands, |variable| vec![equations.starts[variable.index()]]));
        }
        match op {
            _ if equations.graph.is_invariant(id) => (None, vec![]),
            Op::Leaf(Leaf::Stored(column)) => (Some(column), vec![]),
            Op::Leaf(Leaf::Earlier(held)) => (Some(Column::Value(held)), vec![]),
            Op::Leaf(Leaf::Held(held)) => (
                (view != View::Fresh && self.is_kept(class, held)).then_some(Column::Value(held)),
                (view != View::Stored).then_some(equations.definitions[held.index()]).into_iter().collect(),
            ),
            _ => (None, operands),
        }
    }

    fn feeds(&self, class: ClassId, id: Id) -> &'a [Feed] {
        match self.equations.class(class).graph.op(id) {
            Op::Leaf(Leaf::Link(link)) => &self.equations.model.class(class).links[link.index()].feeds,
            _ => &[],
        }
    }

    /// Whether readers compute the feed's variable themselves. Either way they get the same bits.
    pub fn is_recomputed(&self, view: View, feed: &Feed) -> bool {
        let cost = self.cost(view, feed.class, feed.variable);
        cost <= 1.0 || self.recomputes && cost * fan_in(feed) <= RECOMPUTE_BUDGET
    }

    /// Operations to compute a variable, counted only as far as the budget.
    fn cost(&self, view: View, class: ClassId, variable: VariableId) -> f64 {
        if let Some(&cost) = self.costs.borrow().get(&(view, class, variable)) {
            return cost;
        }
        let graph = &self.equations.class(class).graph;
        let (mut cost, mut seen, mut pending) =
            (0.0, FxHashSet::default(), vec![self.equations.value(class, variable)]);
        while let Some(id) = pending.pop().filter(|_| cost <= RECOMPUTE_BUDGET) {
            if !seen.insert(id) {
                continue;
            }
            pending.extend(self.inputs(view, class, id).1);
            cost += match graph.op(id) {
                Op::Literal(_) => 0.0,
                _ if view != View::Start && graph.is_invariant(id) => 0.25,
                // Histories and grid neighbours are found from an instance's own position.
                Op::Delay(_) | Op::Leaf(Leaf::NeighbourState(..)) => f64::INFINITY,
                Op::Random(_) => 4.0 * RECOMPUTE_BUDGET,
                Op::Call(_) | Op::Series(_) => 16.0,
                _ => 1.0,
            };
            for feed in self.feeds(class, id) {
                let each =
                    deep(
                        || {
                            if self.is_recomputed(view, feed) {
                                self.cost(view, feed.class, feed.variable)
                            } else {
                                1.0
                            }
                        },
                    );
                cost += (each + 1.0) * fan_in(feed);
            }
        }
        self.costs.borrow_mut().insert((view, class, variable), cost);
        cost
    }
}

/// The mean number of sources, or 1 if that is fewer.
fn fan_in(feed: &Feed) -> f64 {
    (feed.sources.len() as f64 / (feed.starts.len() - 1) as f64).max(1.0)
}
