//! Which rank owns each instance. It never changes a result.
//!
//! Grids and populations are cut into runs of ids, which for a grid are slabs. That takes no memory, whatever their
//! size. Anything else goes to METIS, as a graph with the instances for vertices and their links for edges.

use std::ops::Range;

use blastema_model::{Class, Feed, Model};
use serde::{Deserialize, Serialize};

/// With this many independent copies of a model for each rank, keeping them whole costs little balance.
const COPIES_PER_RANK: u64 = 8;
/// METIS needs each part to be several times the heaviest vertex, or it finds empty parts and complains on standard
/// output.
const VERTICES_PER_PART: i64 = 8;
/// An instance with more readers is a broadcast, which no cut can avoid and which would only mislead METIS.
const MOST_READERS: u32 = 4096;
/// METIS adds weights in 32 bits.
const TOTAL_WEIGHT: f64 = 1e9;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub ranks: usize,
    /// By class. A grid has runs.
    pub classes: Vec<Owners>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owners {
    /// The ids of each rank, in order and without gaps.
    Runs(Vec<Range<u64>>),
    /// The rank of each instance.
    Listed(Vec<u32>),
}

impl Partition {
    /// `copies` is how many equal runs of ids the model consists of, with no link from one to another. `costs` is the
    /// work of an instance of each class.
    pub fn new(model: &Model, copies: u64, costs: &[f64], ranks: usize) -> Self {
        let is_grid = model.classes.iter().any(|class| class.grid.is_some());
        let is_linked = model.classes.iter().any(|class| feeds(class).next().is_some());
        let classes = if ranks == 1 || is_grid || copies >= COPIES_PER_RANK * ranks as u64 {
            runs(model, copies, ranks)
        } else {
            is_linked.then(|| by_metis(model, costs, ranks)).flatten().unwrap_or_else(|| runs(model, 1, ranks))
        };
        Self { ranks, classes }
    }
}

fn feeds(class: &Class) -> impl Iterator<Item = &Feed> {
    class.links.iter().flat_map(|link| &link.feeds)
}

/// Where a rank's run begins, if `count` things are cut into equal runs. Rounding up gives the leader the first thing.
pub fn share_start(count: u64, rank: usize, ranks: usize) -> u64 {
    (u128::from(count) * rank as u128).div_ceil(ranks as u128) as u64
}

/// Cuts between copies, in each class that consists of several.
fn runs(model: &Model, copies: u64, ranks: usize) -> Vec<Owners> {
    let cut_class = |class: &Class| {
        let pieces = if copies > 1 && class.instances.is_multiple_of(copies) { copies } else { class.instances };
        let cut = |rank: usize| share_start(pieces, rank, ranks);
        let each = class.instances / pieces;
        Owners::Runs((0..ranks).map(|rank| cut(rank) * each..cut(rank + 1) * each).collect())
    };
    model.classes.iter().map(cut_class).collect()
}

/// `None` if the graph is too small or too large for it.
fn by_metis(model: &Model, costs: &[f64], ranks: usize) -> Option<Vec<Owners>> {
    let (mut firsts, mut vertices) = (Vec::new(), 0);
    for class in &model.classes {
        firsts.push(vertices as usize);
        vertices += class.instances;
    }
    let links: u64 = model.classes.iter().flat_map(feeds).map(|feed| feed.sources.len() as u64).sum();
    i32::try_from(vertices.max(2 * links)).ok()?;

    let total: f64 = model.classes.iter().zip(costs).map(|(class, cost)| class.instances as f64 * cost).sum();
    let weigh = |(class, cost): (&Class, &f64)| {
        std::iter::repeat_n(((cost * (TOTAL_WEIGHT / total).min(1.0)) as i32).max(1), class.instances as usize)
    };
    let weights: Vec<i32> = model.classes.iter().zip(costs).flat_map(weigh).collect();
    let (sum, heaviest) = (weights.iter().map(|&weight| i64::from(weight)).sum::<i64>(), *weights.iter().max()?);
    if sum > i32::MAX.into() || sum < i64::from(heaviest) * VERTICES_PER_PART * ranks as i64 {
        return None;
    }

    let (starts, neighbours) = adjacency(model, &firsts, weights.len());
    let mut parts = vec![0; weights.len()];
    let graph = metis::Graph::new(1, ranks as i32, &starts, &neighbours).ok()?;
    graph.set_vwgt(&weights).set_option(metis::option::UFactor(10)).part_kway(&mut parts).ok()?;
    let owners = |(class, &first): (&Class, &usize)| {
        Owners::Listed(parts[first..][..class.instances as usize].iter().map(|&part| part as u32).collect())
    };
    Some(model.classes.iter().zip(&firsts).map(owners).collect())
}

/// The undirected graph of links, as where each vertex's neighbours start, and all of those.
fn adjacency(model: &Model, firsts: &[usize], vertices: usize) -> (Vec<i32>, Vec<i32>) {
    let (mut edges, mut readers) = (Vec::new(), vec![0_u32; vertices]);
    for (class, first) in model.classes.iter().zip(firsts) {
        for feed in feeds(class) {
            for instance in 0..class.instances as usize {
                for source in feed.sources_of(instance).iter().map(|&id| firsts[feed.class.index()] + id as usize) {
                    readers[source] += 1;
                    edges.push(((first + instance) as i32, source as i32));
                }
            }
        }
    }
    edges.retain(|&(reader, source)| reader != source && readers[source as usize] <= MOST_READERS);
    edges.extend(edges.clone().into_iter().map(|(reader, source)| (source, reader)));
    edges.sort_unstable();
    edges.dedup();
    let starts = (0..=vertices as i32).map(|vertex| edges.partition_point(|&(from, _)| from < vertex) as i32).collect();
    (starts, edges.into_iter().map(|(_, to)| to).collect())
}

#[cfg(test)]
mod tests {
    use blastema_model::{ClassId, Grid, Link, Reduction, VariableId};

    use super::*;

    /// Instance `i` of each class reads instance `i + step` of the first.
    fn rings(sizes: &[u32], step: u32) -> Model {
        let ring = |&size: &u32| {
            let sources = (0..size).map(|id| (id + step) % sizes[0]).collect();
            let feed = Feed { class: ClassId(0), variable: VariableId(0), starts: (0..=size).collect(), sources };
            let links = vec![Link { reduction: Reduction::Sum, feeds: vec![feed] }];
            Class { instances: size.into(), links, ..Class::default() }
        };
        Model { classes: sizes.iter().map(ring).collect(), ..Model::default() }
    }

    fn listed(partition: &Partition, class: usize) -> &[u32] {
        let Owners::Listed(owners) = &partition.classes[class] else { panic!("not cut by METIS") };
        owners
    }

    #[test]
    fn a_scrambled_ring_is_cut_in_few_places() {
        let partition = Partition::new(&rings(&[1009], 400), 1, &[50.0], 4);
        let owners = listed(&partition, 0);
        assert!((0..1009).filter(|&id| owners[id] != owners[(id + 400) % 1009]).count() <= 8);
    }

    #[test]
    fn ranks_get_equal_work_rather_than_equal_numbers() {
        let (model, costs) = (rings(&[1000, 100], 1), [10.0, 200.0]);
        let partition = Partition::new(&model, 1, &costs, 3);
        for rank in 0..3 {
            let owned = |class| listed(&partition, class).iter().filter(|&&owner| owner == rank).count() as f64;
            assert!((owned(0) * costs[0] + owned(1) * costs[1] - 10_000.0).abs() < 500.0);
        }
    }

    #[test]
    fn a_grid_of_any_size_is_cut_into_even_runs() {
        let grid = Class { instances: 1 << 40, grid: Some(Grid { shape: [1 << 20, 1 << 20, 1] }), ..Class::default() };
        let partition = Partition::new(&Model { classes: vec![grid], ..Model::default() }, 1 << 40, &[1.0], 2);
        assert_eq!(partition.classes, [Owners::Runs(vec![0..1 << 39, 1 << 39..1 << 40])]);
    }

    #[test]
    fn a_class_that_is_not_copied_is_still_all_owned() {
        let classes = Partition::new(&rings(&[32, 45], 1), 32, &[1.0; 2], 2).classes;
        assert_eq!(classes, [vec![0..16, 16..32], vec![0..23, 23..45]].map(Owners::Runs));
    }

    #[test]
    fn more_ranks_than_instances_leave_some_idle() {
        assert_eq!(Partition::new(&rings(&[2], 1), 1, &[1.0], 3).classes, [Owners::Runs(vec![0..1, 1..2, 2..2])]);
    }
}
