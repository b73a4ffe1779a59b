//! Hides an exchange behind the equations that do not need it.
//!
//! A GPU takes as long for a few cells as for thousands, so a small share gains nothing by stepping its interior
//! first. But most of a cell's equations read no other instance. A launch of their own computes those for all cells
//! while the messages travel, and the step loads the results where it would have computed them.

use std::collections::{BTreeMap, BTreeSet};

use blastema_device::{BufferRole, BufferSpec, KernelId, Place};
use blastema_kernel::Type;
use blastema_model::ClassId;

use super::Generator;
use super::writer::{Site, Writer};
use crate::equations::Pass;
use crate::equations::arms::usual_operands;
use crate::equations::graph::{Column, Id, Leaf, Op};
use crate::layout::ALIGNMENT;
use crate::plan::Action;
use crate::schedule::{Segment, View};
use crate::share::{Ahead, GPU_WIDTH, Share, Slots};

/// Fewer operations than this are not worth a launch.
const LEAST_OPERATIONS: u32 = 100;

#[derive(Default)]
pub struct Hoisted {
    /// The operations that make a launch worth having; `None` if there are to be none.
    least: Option<u32>,
    kernels: Vec<KernelId>,
    results: BTreeMap<(ClassId, Pass), Vec<(Id, Place)>>,
}

impl Hoisted {
    pub fn has_kernel(&self, kernel: KernelId) -> bool {
        self.kernels.contains(&kernel)
    }
}

impl Generator<'_> {
    /// `survey` has written the kernels with nothing ahead.
    pub fn plan_ahead(&mut self, share: Share, survey: &Self) {
        let owned: u64 = self.layout.slots.iter().map(Slots::owned_count).sum();
        self.ahead.least = match share.ahead {
            // A deep halo's exchange brings the states that these equations read.
            _ if share.halo_steps.get() > 1 => None,
            Ahead::Never => None,
            Ahead::IfSmall => (owned < GPU_WIDTH).then_some(LEAST_OPERATIONS),
            Ahead::Always => Some(1),
        };
        // Flags are numbered as they are first used, and cross ranks as whole words.
        self.layout.flags.clone_from(&survey.layout.flags);
    }

    /// The launch to go just before a class's step, if it is to have one.
    pub fn compute_ahead(&mut self, class: ClassId, segment: &Segment) -> Option<Action> {
        // Where regions have models of their own, every cell would compute all of them.
        let has_regions = self.equations.model.class(class).variables.iter().any(|it| it.only_in.is_some());
        let least = self.ahead.least.filter(|_| !has_regions)?;
        let (pass, written) = self.first_crossing(class, segment)?;
        let nodes = Some(self.frontier(class, pass, &written)).filter(|nodes| self.cost_of(class, nodes) >= least)?;

        let stride = self.layout.slots(class).count.next_multiple_of(ALIGNMENT);
        let spec = BufferSpec { element: Type::F64, length: stride * nodes.len() as u64, role: BufferRole::Scratch };
        let buffer = self.layout.add_buffer(format!("{} ahead", self.equations.model.class(class).name), spec);
        let results: Vec<_> = (0..).zip(nodes).map(|(column, id)| (id, buffer.at(column * stride))).collect();
        let view = self.scheduler.view(pass);
        let call = self.kernel(class, "ahead", |w| {
            let (b, given, mut site) = (w.b, w.arguments, w.own_site(class));
            let locals: Vec<_> = results.iter().map(|_| b.local(Type::F64)).collect();
            b.attempt(|| {
                w.enter(view, Some(pass), given.step, given.reading, given.stage);
                w.compute_all(&mut site, results.iter().map(|&(id, _)| id));
                results
                    .iter()
                    .zip(&locals)
                    .for_each(|(&(id, _), &local)| b.set(local, w.value(&mut site, id).convert(Type::F64)));
            });
            results.iter().zip(locals).for_each(|(&(_, place), local)| w.store_to(place, site.index, b.get(local)));
        });
        self.ahead.kernels.push(call.kernel);
        self.ahead.results.insert((class, pass), results);
        Some(Action::Run(call))
    }

    /// The first pass that reads other instances, and the columns that the segment has changed by then.
    fn first_crossing(&self, class: ClassId, segment: &Segment) -> Option<(Pass, BTreeSet<Column>)> {
        let (equations, mut written) = (self.equations.class(class), BTreeSet::new());
        for &pass in &segment.passes {
            let values = equations.writes_in(pass).map(|write| write.value);
            let needs = self.scheduler.needs(self.scheduler.view(pass), class, values);
            if !needs.remote.is_empty() || !needs.published.is_empty() {
                return Some((pass, written));
            }
            written.extend(equations.writes_in(pass).filter(|_| pass != Pass::Remember).map(|write| write.column));
        }
        None
    }

    /// By node, whether it must wait: for another instance, or for an earlier pass of the step's own launch.
    fn late_nodes(&self, class: ClassId, pass: Pass, written: &BTreeSet<Column>) -> Vec<bool> {
        let (graph, view) = (&self.equations.class(class).graph, self.scheduler.view(pass));
        let mut late = Vec::with_capacity(graph.size());
        for id in graph.ids() {
            late.push(match graph.op(id) {
                _ if graph.is_invariant(id) => false,
                Op::Delay(_) | Op::Leaf(Leaf::Link(_) | Leaf::NeighbourState(..)) => true,
                // Its definition may have a delay.
                Op::Leaf(Leaf::Held(_)) if view == View::Fresh => true,
                Op::Leaf(_) => {
                    let needs = self.scheduler.needs(view, class, [id]);
                    !needs.remote.is_empty() || !needs.published.is_empty() || !needs.own.is_disjoint(written)
                }
                _ => graph.operands(id).iter().any(|operand| late[operand.index()]),
            });
        }
        late
    }

    /// The numbers that the pass writes or that its late nodes take, and that are worth computing ahead.
    fn frontier(&self, class: ClassId, pass: Pass, written: &BTreeSet<Column>) -> Vec<Id> {
        let (equations, late) = (self.equations.class(class), self.late_nodes(class, pass, written));
        let (graph, mut taken) = (&equations.graph, vec![false; late.len()]);
        equations.writes_in(pass).for_each(|write| taken[write.value.index()] = true);
        let mut nodes = Vec::new();
        for id in graph.ids().rev() {
            if !taken[id.index()] || graph.is_invariant(id) || graph.operands(id).is_empty() {
                continue;
            }
            if late[id.index()] || graph.is_condition(id) {
                usual_operands(graph, id).iter().for_each(|operand| taken[operand.index()] = true);
            } else {
                nodes.push(id);
            }
        }
        nodes
    }

    fn cost_of(&self, class: ClassId, nodes: &[Id]) -> u32 {
        let graph = &self.equations.class(class).graph;
        let reached = graph.reachable(nodes.iter().copied());
        graph.ids().filter(|&id| reached[id.index()] && !graph.is_invariant(id)).map(|id| graph.op(id).cost()).sum()
    }
}

impl<'b> Writer<'_, 'b> {
    pub fn recall_ahead(&mut self, site: &mut Site<'b>, pass: Pass) {
        for (id, place) in self.generator.ahead.results.get(&(site.class, pass)).cloned().unwrap_or_default() {
            let width = self.generator.equations.class(site.class).graph.type_of(id);
            let value = self.load_from(place, site.index).convert(width);
            site.learn(id, value);
        }
    }
}
