//! Makes the dependencies between (class, variable) pairs acyclic, or reports why they cannot be.
//!
//! A chain of instances that pass an algebraic value along is a cycle for their class, although each instance is in
//! order. Such a class is split until its instances agree on the depth of every variable on the cycle. Depth falls
//! along every dependency, so no cycle is left.

use std::collections::VecDeque;
use std::hash::Hash;

use blastema_diagnostics::{Problem, Problems};
use petgraph::graph::NodeIndex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::regroup::{Part, regroup};
use super::tangles::{Phase, Tangle, tangles};
use crate::{Expr, Link, Model, Probe};

/// A link stores a row for every reader in every feed. Beyond this many, its readers are split too.
const MOST_ROWS: usize = 1 << 22;
const MOST_NAMES_IN_A_LOOP: usize = 12;

/// Splits classes until no variable of a class needs itself, while stepping or at time 0.
///
/// # Errors
/// The algebraic loops: variables of particular instances that need each other.
pub fn untangle(model: &mut Model) -> Result<(), Problems> {
    let mut partitions: Vec<Partition> =
        model.classes.iter().map(|class| Partition { parts: vec![0; class.instances as usize], count: 1 }).collect();
    let mut problems = Problems::default();
    let mut reported = FxHashSet::default();
    for phase in [Phase::Stepping, Phase::Start] {
        for tangle in tangles(model, phase) {
            for nodes in tangle.loops() {
                // One message serves all the instances and both phases.
                let variables = nodes.iter().map(|&node| (tangle.graph[node].class, tangle.graph[node].variable));
                if variables.clone().all(|variable| !reported.contains(&variable)) {
                    reported.extend(variables);
                    problems.push(describe(model, phase, &shortest_loop(&tangle, nodes)));
                }
            }
            if problems.is_empty() {
                let depths = tangle.depths();
                for node in tangle.graph.node_indices().filter(|&node| tangle.graph[node].instance == 0) {
                    partitions[tangle.graph[node].class.index()].refine(|instance| depths[node.index() + instance]);
                }
            }
        }
    }
    if problems.is_empty() && partitions.iter().any(|partition| partition.count > 1) {
        split_scattered_readers(model, &mut partitions);
        let mut plan = Vec::new();
        for (class, partition) in model.class_ids().zip(&partitions) {
            let mut parts = vec![Vec::new(); partition.count];
            (0..).zip(&partition.parts).for_each(|(instance, &part)| parts[part as usize].push(instance));
            plan.extend(parts.into_iter().map(|instances| vec![Part { class, instances }]));
        }
        regroup(model, &plan);
    }
    problems.or(())
}

/// Makes a delayed value 0 at time 0 where it closes a loop, as in `peak = max(x, delayed peak)`. Such a variable
/// has no initial value to stand in for its past. It holds for the whole class if one instance has the loop.
pub fn start_delay_loops_at_zero(model: &mut Model) {
    let mut on_a_loop = FxHashSet::default();
    for tangle in tangles(model, Phase::Start) {
        for nodes in tangle.loops() {
            let members: FxHashSet<Probe> = nodes.iter().map(|&node| tangle.graph[node]).collect();
            for &reader in &members {
                model.class(reader.class).variable(reader.variable).at_start().visit(&mut |expr| {
                    if let Expr::Delay { variable, .. } = *expr
                        && members.contains(&Probe { variable, ..reader })
                    {
                        on_a_loop.insert((reader.class, reader.variable, variable));
                    }
                });
            }
        }
    }
    for (class, reader, delayed) in on_a_loop {
        let reader = &mut model.classes[class.index()].variables[reader.index()];
        reader.initial.get_or_insert_with(|| reader.value.clone()).edit(&mut |expr| {
            if matches!(*expr, Expr::Delay { variable, .. } if variable == delayed) {
                *expr = Expr::Number(0.0);
            }
        });
    }
}

/// Which part of its class each instance goes to. Parts are numbered by their first instance.
struct Partition {
    parts: Vec<u32>,
    count: usize,
}

impl Partition {
    /// Separates the instances that differ in `key`.
    fn refine<Key: Hash + Eq>(&mut self, key: impl Fn(usize) -> Key) {
        let mut numbers = FxHashMap::default();
        for (instance, part) in self.parts.iter_mut().enumerate() {
            let next = numbers.len() as u32;
            *part = *numbers.entry((*part, key(instance))).or_insert(next);
        }
        self.count = numbers.len();
    }
}

/// A class that reads from each of n new classes would get n feeds of n rows. Splitting it too keeps the size linear.
fn split_scattered_readers(model: &Model, partitions: &mut [Partition]) {
    let parts_read = |partitions: &[Partition], link: &Link, reader: usize| -> Vec<(usize, u32)> {
        let feeds = link.feeds.iter().enumerate();
        let sources = feeds.flat_map(|(index, feed)| feed.sources_of(reader).iter().map(move |&s| (index, feed, s)));
        sources.map(|(index, feed, source)| (index, partitions[feed.class.index()].parts[source as usize])).collect()
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, class) in model.classes.iter().enumerate() {
            for link in &class.links {
                let read: Vec<_> = (0..class.instances as usize).map(|i| parts_read(partitions, link, i)).collect();
                let own = &mut partitions[index];
                let mut feeds = vec![FxHashSet::default(); own.count];
                own.parts.iter().zip(&read).for_each(|(&part, read)| feeds[part as usize].extend(read.iter().copied()));
                let rows: usize = own.parts.iter().map(|&part| feeds[part as usize].len()).sum();
                if rows > MOST_ROWS.max(64 * read.iter().map(Vec::len).sum::<usize>()) {
                    let before = own.count;
                    own.refine(|instance| &read[instance]);
                    changed |= own.count > before;
                }
            }
        }
    }
}

/// A shortest loop through the first of `nodes`, each variable followed by one that it needs.
fn shortest_loop(tangle: &Tangle, nodes: &[NodeIndex]) -> Vec<Probe> {
    let members: FxHashSet<NodeIndex> = nodes.iter().copied().collect();
    let start = nodes.iter().copied().fold(nodes[0], NodeIndex::min);
    let mut reached_from = FxHashMap::default();
    let mut queue = VecDeque::from([start]);
    while let Some(node) = queue.pop_front() {
        for need in tangle.graph.neighbors(node).filter(|need| members.contains(need)) {
            reached_from.entry(need).or_insert_with(|| {
                queue.push_back(need);
                node
            });
        }
    }
    let backwards =
        std::iter::successors(Some(reached_from[&start]), |node| (*node != start).then(|| reached_from[node]));
    let mut path: Vec<Probe> = backwards.map(|node| tangle.graph[node]).collect();
    path.reverse();
    path
}

fn describe(model: &Model, phase: Phase, path: &[Probe]) -> Problem {
    let variable = |probe: Probe| model.class(probe.class).variable(probe.variable);
    let name = |probe: Probe| model.names.title_of(probe).unwrap_or_else(|| variable(probe).name.clone());
    let mut steps: Vec<String> = (path[1..].iter().take(MOST_NAMES_IN_A_LOOP))
        .map(|&probe| match &variable(probe).location {
            Some(location) => format!("`{}` (line {})", name(probe), location.line),
            None => format!("`{}`", name(probe)),
        })
        .collect();
    if path.len() - 1 > steps.len() {
        steps.push(format!("{} more", path.len() - 1 - steps.len()));
    }
    let through = if steps.is_empty() { String::new() } else { format!(", through {}", steps.join(", ")) };
    let first = name(path[0]);
    let problem = match phase {
        Phase::Stepping => Problem::new(format!("algebraic loop: `{first}` depends on itself{through}"))
            .help("a state or a delay on the way would break the loop"),
        Phase::Start => Problem::new(format!("the initial value of `{first}` depends on itself{through}")),
    };
    problem.at(variable(path[0]).location.clone())
}
