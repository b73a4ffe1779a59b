//! Merges classes whose instances belong together, so that values pass in registers and not through links.
//!
//! Two steps repeat until neither applies. Each lowers the number of instances, so that takes few rounds.
//!
//! - **Pairing.** Where a link joins two classes one to one, one is permuted to line up with the other. All classes
//!   of one instance count as joined.
//! - **Absorbing roles.** One class may serve several times in each cell, as three like gates do. If every cell
//!   reads an instance of its own from that class, those instances are taken out of it and into the cell's class.
//!
//! Neither step makes one variable out of two, so neither can create a loop between classes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;

use super::regroup::{Part, regroup};
use crate::{Class, ClassId, Model, Variable};

/// Absorbing a role copies its code. That pays only for a few roles in each of many cells.
const MOST_ROLES: u64 = 32;
const FEWEST_CELLS: u64 = 8;
/// The expression nodes that a class may absorb from one that is heavier than itself.
const MOST_ABSORBED_WEIGHT: usize = 4096;

/// Merges classes that are joined one to one. Of each merged set, the class with the most code gives the name and
/// keeps the order of its instances.
pub fn fuse(model: &mut Model) {
    loop {
        let weights: Vec<usize> =
            model.classes.iter().map(|class| class.variables.iter().map(Variable::weight).sum()).collect();
        let Some(plan) = pair(model, &weights).or_else(|| absorb_roles(model, &weights)) else { return };
        regroup(model, &plan);
    }
}

/// The ways in which each instance of `class` reads a different instance of some class, by that class.
fn injections(model: &Model, class: &Class) -> BTreeMap<ClassId, Vec<Vec<u32>>> {
    let mut found: BTreeMap<ClassId, Vec<Vec<u32>>> = BTreeMap::new();
    for feed in class.links.iter().flat_map(|link| &link.feeds) {
        let available = model.class(feed.class).instances;
        let fits = |&width: &usize| width as u64 * class.instances <= available;
        let Some(width) = feed.width().filter(fits) else { continue };
        if available > class.instances * class.instances.min(MOST_ROLES) {
            continue;
        }
        for position in 0..width {
            let map: Vec<u32> = feed.sources.iter().skip(position).step_by(width).copied().collect();
            let mut seen = vec![false; available as usize];
            if map.iter().all(|&source| !std::mem::replace(&mut seen[source as usize], true)) {
                found.entry(feed.class).or_default().push(map);
            }
        }
    }
    found
}

fn inverse(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    (0..).zip(permutation).for_each(|(from, &to)| inverse[to as usize] = from);
    inverse
}

/// Instance `i` of the first class belongs with instance `partners[i]` of the second.
struct Pairing {
    classes: (ClassId, ClassId),
    partners: Vec<u32>,
    /// How many links agree.
    votes: usize,
    /// Whether other links pair the same classes differently, as the two sides of a gap junction do.
    disputed: bool,
}

fn pairings(model: &Model) -> Vec<Pairing> {
    let mut ballots: BTreeMap<(ClassId, ClassId), BTreeMap<Vec<u32>, usize>> = BTreeMap::new();
    for reader in model.class_ids() {
        for (source, maps) in injections(model, model.class(reader)) {
            if source != reader && model.class(source).instances == model.class(reader).instances {
                let ballot = ballots.entry((reader.min(source), reader.max(source))).or_default();
                for map in maps {
                    *ballot.entry(if reader < source { map } else { inverse(&map) }).or_default() += 1;
                }
            }
        }
    }
    let single: Vec<ClassId> = model.class_ids().filter(|&id| model.class(id).instances == 1).collect();
    for pair in single.windows(2) {
        ballots.entry((pair[0], pair[1])).or_default().insert(vec![0], 1);
    }
    let winner = |(classes, ballot): (_, BTreeMap<Vec<u32>, usize>)| {
        let disputed = ballot.len() > 1;
        let (partners, votes) = ballot.into_iter().min_by_key(|&(_, votes)| Reverse(votes))?;
        Some(Pairing { classes, partners, votes, disputed })
    };
    ballots.into_iter().filter_map(winner).collect()
}

fn pair(model: &Model, weights: &[usize]) -> Option<Vec<Vec<Part>>> {
    let mut pairings = pairings(model);
    pairings.sort_by_key(|pairing| (pairing.disputed, Reverse(pairing.votes)));
    // Undisputed pairings go first, lest a cell be put together from the modules of neighbouring cells.
    let disputed = pairings.first()?.disputed;
    let mut joined = UnionFind::new(model.classes.len());
    let mut forest: Vec<Vec<(ClassId, Vec<u32>)>> = vec![Vec::new(); model.classes.len()];
    for Pairing { classes: (first, second), partners, .. } in pairings.into_iter().filter(|p| p.disputed == disputed) {
        // Settling one dispute changes the votes in those next to it, so they wait for the next round.
        let waits = disputed && !(forest[first.index()].is_empty() && forest[second.index()].is_empty());
        if !waits && joined.union(first.0, second.0) {
            forest[second.index()].push((first, inverse(&partners)));
            forest[first.index()].push((second, partners));
        }
    }

    let mut heaviest_first: Vec<ClassId> = model.class_ids().collect();
    heaviest_first.sort_by_key(|id| Reverse(weights[id.index()]));
    let mut placed = vec![false; model.classes.len()];
    let mut plan = Vec::new();
    for anchor in heaviest_first {
        if std::mem::replace(&mut placed[anchor.index()], true) {
            continue;
        }
        let mut parts = vec![Part::whole(model, anchor)];
        let mut next = 0;
        while next < parts.len() {
            for (class, partners) in &forest[parts[next].class.index()] {
                if !std::mem::replace(&mut placed[class.index()], true) {
                    let instances = parts[next].instances.iter().map(|&own| partners[own as usize]).collect();
                    parts.push(Part { class: *class, instances });
                }
            }
            next += 1;
        }
        parts[1..].sort_by_key(|part| part.class);
        plan.push(parts);
    }
    Some(plan)
}

fn absorb_roles(model: &Model, weights: &[usize]) -> Option<Vec<Vec<Part>>> {
    let mut readers: Vec<ClassId> = model.class_ids().filter(|&id| model.class(id).instances >= FEWEST_CELLS).collect();
    // From the inside out: channels take their gates before cells take their channels.
    readers.sort_by_key(|&id| Reverse(model.class(id).instances));
    let mut plan: Vec<Vec<Part>> = model.class_ids().map(|id| vec![Part::whole(model, id)]).collect();
    let mut drawn_on = vec![false; model.classes.len()];
    for peers in readers.chunk_by(|&a, &b| model.class(a).instances == model.class(b).instances) {
        for &reader in peers {
            for (source, maps) in injections(model, model.class(reader)) {
                if drawn_on[source.index()] || model.class(source).instances <= model.class(reader).instances {
                    continue;
                }
                let (roles, rest) = disjoint(maps, model.class(source).instances);
                // A light reader, such as an electrode on some of the cells, must not divide a heavy class.
                let weight = weights[source.index()];
                let takes_all = rest.is_empty() && weight * roles.len() <= MOST_ABSORBED_WEIGHT;
                if takes_all || weight <= weights[reader.index()] {
                    drawn_on[source.index()] = true;
                    plan[source.index()][0].instances = rest;
                    plan[reader.index()].extend(roles.into_iter().map(|instances| Part { class: source, instances }));
                }
            }
        }
        if drawn_on.contains(&true) {
            plan.retain(|parts| !parts[0].instances.is_empty());
            return Some(plan);
        }
    }
    None
}

/// The maps that share no instance with an earlier one, and the instances that those leave over.
fn disjoint(mut maps: Vec<Vec<u32>>, instances: u64) -> (Vec<Vec<u32>>, Vec<u32>) {
    let mut taken = vec![false; instances as usize];
    maps.retain(|map| {
        let free = map.iter().all(|&instance| !taken[instance as usize]);
        if free {
            map.iter().for_each(|&instance| taken[instance as usize] = true);
        }
        free
    });
    (maps, (0..instances as u32).filter(|&instance| !taken[instance as usize]).collect())
}
