//! Finds the cycles among (class, variable) pairs and spells each out instance by instance.
//!
//! Only the variables on such a cycle are ever expanded, so a model without one costs nothing for each instance.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::{ClassId, Expr, Feed, Model, Probe, Role, VariableId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// States, constants and delayed values are already known.
    Stepping,
    /// Everything is computed, and a delayed value is its variable's initial value.
    Start,
}

/// A variable that another needs first: through a feed, or else in the same instance.
struct Need<'a> {
    class: ClassId,
    variable: VariableId,
    feed: Option<&'a Feed>,
}

fn needs(model: &Model, phase: Phase, class: ClassId, variable: VariableId) -> Vec<Need<'_>> {
    let variable = model.class(class).variable(variable);
    let expression = match (phase, variable.role) {
        (Phase::Start, _) => variable.at_start(),
        (Phase::Stepping, Role::Algebraic | Role::Input) => &variable.value,
        (Phase::Stepping, Role::State | Role::Constant | Role::Implicit) => return Vec::new(),
    };
    let mut needs = Vec::new();
    expression.visit(&mut |expr| match *expr {
        Expr::Variable(variable) => needs.push(Need { class, variable, feed: None }),
        Expr::Delay { variable, .. } if phase == Phase::Start => needs.push(Need { class, variable, feed: None }),
        Expr::Link(link) => {
            let feeds = &model.class(class).links[link.index()].feeds;
            needs.extend(feeds.iter().map(|feed| Need {
                class: feed.class,
                variable: feed.variable,
                feed: Some(feed),
            }));
        }
        _ => {}
    });
    needs
}

fn is_cycle<N>(graph: &DiGraph<N, ()>, component: &[NodeIndex]) -> bool {
    component.len() > 1 || graph.contains_edge(component[0], component[0])
}

/// All instances of a set of variables that need each other at the level of classes.
pub(super) struct Tangle {
    /// An edge leads to what is needed. The instances of a variable are consecutive.
    pub graph: DiGraph<Probe, ()>,
    /// The strongly connected components, each after those that it needs.
    components: Vec<Vec<NodeIndex>>,
}

pub(super) fn tangles(model: &Model, phase: Phase) -> Vec<Tangle> {
    let mut graph = DiGraph::new();
    let mut first_node = Vec::new();
    for class in model.class_ids() {
        first_node.push(graph.node_count());
        for variable in model.class(class).variable_ids() {
            graph.add_node((class, variable));
        }
    }
    for node in graph.node_indices() {
        let (class, variable) = graph[node];
        for need in needs(model, phase, class, variable) {
            graph.add_edge(node, NodeIndex::new(first_node[need.class.index()] + need.variable.index()), ());
        }
    }
    let cycles = kosaraju_scc(&graph).into_iter().filter(|component| is_cycle(&graph, component));
    cycles.map(|cycle| Tangle::new(model, phase, cycle.iter().map(|&node| graph[node]).collect())).collect()
}

impl Tangle {
    fn new(model: &Model, phase: Phase, mut variables: Vec<(ClassId, VariableId)>) -> Self {
        variables.sort_unstable();
        let mut graph = DiGraph::new();
        let mut first_node = FxHashMap::default();
        for &(class, variable) in &variables {
            first_node.insert((class, variable), graph.node_count());
            for instance in 0..model.class(class).instances {
                graph.add_node(Probe { class, variable, instance });
            }
        }
        for &(class, variable) in &variables {
            let readers = first_node[&(class, variable)];
            for need in needs(model, phase, class, variable) {
                let Some(&sources) = first_node.get(&(need.class, need.variable)) else { continue };
                for reader in 0..model.class(class).instances as usize {
                    let own = [reader as u32];
                    for &source in need.feed.map_or(&own[..], |feed| feed.sources_of(reader)) {
                        graph.add_edge(NodeIndex::new(readers + reader), NodeIndex::new(sources + source as usize), ());
                    }
                }
            }
        }
        Self { components: kosaraju_scc(&graph), graph }
    }

    /// The sets of nodes that truly need each other.
    pub fn loops(&self) -> impl Iterator<Item = &[NodeIndex]> {
        self.components.iter().map(Vec::as_slice).filter(|component| is_cycle(&self.graph, component))
    }

    /// For each node, the length of the longest chain of needs from it. There must be no loops.
    pub fn depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.graph.node_count()];
        for &node in self.components.iter().flatten() {
            depths[node.index()] = self.graph.neighbors(node).map(|need| depths[need.index()] + 1).max().unwrap_or(0);
        }
        depths
    }
}
