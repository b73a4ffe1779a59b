//! Edges, and the walk backwards along them from a port to the ports that feed it.
//!
//! An edge inside a template is stored once, not once for each instance.

use rustc_hash::{FxHashMap, FxHashSet};

use super::structure::{Named, Structure};
use super::{Node, Report, items};

/// A port of a module, in one instance if the module is part of a template.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct End {
    pub module: u32,
    pub instance: Option<u32>,
    pub port: i32,
}

#[derive(Clone, Copy)]
enum Tail {
    At(End),
    /// In the instance that the head is in.
    SameInstance(End),
    EveryInstance(End),
    /// An end that has been reported.
    Broken,
    /// A module that does not exist, which matters only if the edge is used.
    Unknown(roxmltree::NodeId),
}

pub struct Wiring<'a> {
    structure: &'a Structure<'a>,
    /// Each head's last edge. A head in a template, but in no instance, stands for that port of every instance.
    last: FxHashMap<End, u32>,
    /// A tail, and the edge before it to the same head.
    edges: Vec<(Tail, Option<u32>)>,
    /// The ports of templates, as (module, port), at which some instance is fed from outside itself.
    entrances: FxHashSet<(u32, i32)>,
}

/// The result of a walk, and room to work in for the next.
#[derive(Default)]
pub struct Walk {
    /// The ports reached that no edge leads to.
    pub ends: Vec<End>,
    /// Whether another instance of the template may have other sources.
    pub met_entrance: bool,
    /// Whether an edge on the way has been reported as faulty.
    pub met_fault: bool,
    pub unknown_tail: Option<roxmltree::NodeId>,
    pending: Vec<End>,
    seen: FxHashSet<End>,
}

impl<'a> Wiring<'a> {
    pub fn read(report: &mut Report, root: Node, structure: &'a Structure) -> Self {
        let mut wiring =
            Self { structure, last: FxHashMap::default(), edges: Vec::new(), entrances: FxHashSet::default() };
        wiring.last.reserve(items(root, "edge-set", "edge").count());
        for edge in items(root, "edge-set", "edge") {
            if matches!(report.required(edge, "type"), Some("functional" | "forwarding")) {
                wiring.add(report, edge);
            }
        }
        wiring
    }

    /// One end of an edge: [`Tail::At`] unless it is faulty.
    fn end(&self, report: &mut Report, edge: Node, name: &str) -> Tail {
        let Some(node) = report.child(edge, name) else { return Tail::Broken };
        let (Some(id), Some(port)) = (report.required(node, "module-id"), report.id(node, "port-id")) else {
            return Tail::Broken;
        };
        match self.structure.ids.get(id) {
            Some(&Named::Module(module)) => Tail::At(End { module, instance: None, port }),
            Some(&Named::Instance { index, root }) => Tail::At(End { module: root, instance: Some(index), port }),
            Some(Named::Broken) => Tail::Broken,
            None => {
                report.warn(node, format!("the edge is ignored: there is no module or instance `{id}`"));
                Tail::Unknown(node.id())
            }
        }
    }

    fn add(&mut self, report: &mut Report, edge: Node) {
        let (mut tail, Tail::At(head)) = (self.end(report, edge, "tail"), self.end(report, edge, "head")) else {
            return;
        };
        let Structure { modules, templates, .. } = self.structure;
        let module = &modules[head.module as usize];
        if !module.ports.contains_key(&head.port) {
            report.warn(edge, format!("the edge is ignored: `{}` has no port {}", module.name, head.port));
        }
        // The template that an end names as such, and not through an instance.
        let template = |end: End| modules[end.module as usize].template.filter(|_| end.instance.is_none());
        if let Tail::At(from) = tail {
            if [from, head].into_iter().filter_map(template).any(|index| templates[index].instances.is_empty()) {
                return;
            }
            let is_inner = |&end: &End| template(end).is_some_and(|index| templates[index].root != end.module as usize);
            if template(from).is_some() && template(from) == template(head) {
                tail = Tail::SameInstance(from);
            } else if let Some(inner) = [from, head].into_iter().find(is_inner) {
                let name = &modules[inner.module as usize].name;
                report.error(edge, format!("the edge joins `{name}`, inside a template, to a module outside it"));
                tail = Tail::Broken;
            } else if template(from).is_some() {
                tail = Tail::EveryInstance(from);
            }
        }
        if module.template.is_some() && !matches!(tail, Tail::SameInstance(_)) {
            self.entrances.insert((head.module, head.port));
        }
        self.edges.push((tail, self.last.insert(head, self.edges.len() as u32)));
    }

    pub fn walk(&self, from: End, walk: &mut Walk) {
        (walk.met_entrance, walk.met_fault, walk.unknown_tail) = (false, false, None);
        walk.ends.clear();
        // Clearing takes time in proportion to the capacity, which one wide fan-in would leave large.
        walk.seen.clear();
        walk.seen.shrink_to(32);
        walk.pending.push(from);
        while let Some(at) = walk.pending.pop() {
            if !walk.seen.insert(at) {
                continue;
            }
            let is_entrance = at.instance.is_some() && self.entrances.contains(&(at.module, at.port));
            walk.met_entrance |= is_entrance;
            let shared = self.last.get(&End { instance: None, ..at });
            let own = if is_entrance { self.last.get(&at) } else { None };
            if shared.is_none() && own.is_none() {
                walk.ends.push(at);
            }
            for &last in shared.into_iter().chain(own) {
                for edge in std::iter::successors(Some(last), |&edge| self.edges[edge as usize].1) {
                    match self.edges[edge as usize].0 {
                        Tail::At(end) => walk.pending.push(end),
                        Tail::SameInstance(end) => walk.pending.push(End { instance: at.instance, ..end }),
                        Tail::EveryInstance(end) => {
                            let template = self.structure.modules[end.module as usize].template;
                            let instances =
                                template.iter().flat_map(|&index| &self.structure.templates[index].instances);
                            walk.pending.extend(instances.map(|&instance| End { instance: Some(instance), ..end }));
                        }
                        Tail::Broken => walk.met_fault = true,
                        Tail::Unknown(node) => walk.unknown_tail = Some(node),
                    }
                }
            }
        }
        // By name first, so that like cells list their sources alike wherever the file has put their modules.
        walk.ends.sort_unstable_by_key(|&end| (&self.structure.modules[end.module as usize].name, end));
    }
}
