//! The one operation behind merging, splitting and permuting classes.

use rustc_hash::FxHashMap;

use super::LinkBuilder;
use crate::{Class, ClassId, Expr, Model, NameGroup, Placement, Probe, VariableId};

/// Some instances of an old class. In a new class, instance `i` has the variables of `instances[i]` of every part.
pub(super) struct Part {
    pub class: ClassId,
    pub instances: Vec<u32>,
}

impl Part {
    pub fn whole(model: &Model, class: ClassId) -> Self {
        Self { class, instances: (0..model.class(class).instances as u32).collect() }
    }
}

/// Where an old instance goes.
#[derive(Clone, Copy)]
struct Home {
    class: ClassId,
    /// Added to the ids of its variables.
    offset: u32,
    instance: u32,
}

/// By old class and old instance.
type Homes = Vec<Vec<Home>>;

/// Replaces the classes by those of `plan`, which lists every old instance once. A class is named after its first
/// part.
pub(super) fn regroup(model: &mut Model, plan: &[Vec<Part>]) {
    let nowhere = Home { class: ClassId(u32::MAX), offset: 0, instance: 0 };
    let mut homes: Homes = model.classes.iter().map(|class| vec![nowhere; class.instances as usize]).collect();
    for (class, parts) in (0..).map(ClassId).zip(plan) {
        let mut offset = 0;
        for part in parts {
            for (instance, &old) in (0..).zip(&part.instances) {
                homes[part.class.index()][old as usize] = Home { class, offset, instance };
            }
            offset += model.class(part.class).variables.len() as u32;
        }
    }
    model.classes = (0..).map(ClassId).zip(plan).map(|(id, parts)| assemble(model, &homes, id, parts)).collect();
    model.names.groups.iter_mut().for_each(|group| follow(group, &homes));
}

fn assemble(model: &Model, homes: &Homes, id: ClassId, parts: &[Part]) -> Class {
    let name = model.class(parts[0].class).name.clone();
    let mut class = Class { name, instances: parts[0].instances.len() as u64, ..Class::default() };
    for part in parts {
        let old = model.class(part.class);
        debug_assert!(old.grid.is_none(), "the cells of a grid cannot be regrouped");
        let columns: Vec<Expr> = (old.columns.iter())
            .map(|column| class.add_column(part.instances.iter().map(|&old| column[old as usize]).collect()))
            .collect();
        let mut links = Vec::new();
        for link in &old.links {
            let mut builder = LinkBuilder::new(link.reduction);
            for (reader, &old_reader) in part.instances.iter().enumerate() {
                for feed in &link.feeds {
                    for &source in feed.sources_of(old_reader as usize) {
                        let home = homes[feed.class.index()][source as usize];
                        let variable = VariableId(feed.variable.0 + home.offset);
                        builder.push(reader, Probe { class: home.class, variable, instance: home.instance.into() });
                    }
                }
            }
            links.push(class.add_link(id, builder));
        }
        let offset = class.variables.len() as u32;
        for mut variable in old.variables.iter().cloned() {
            variable.shift(offset);
            for expression in variable.expressions_mut() {
                expression.edit(&mut |expr| match *expr {
                    Expr::Column(column) => *expr = columns[column.index()].clone(),
                    Expr::Link(link) => *expr = links[link.index()].clone(),
                    _ => {}
                });
            }
            class.add(variable);
        }
    }
    class
}

fn follow(group: &mut NameGroup, homes: &Homes) {
    let old_placements = std::mem::take(&mut group.placements);
    let mut placed = FxHashMap::default();
    for member in &mut group.members {
        let old = &old_placements[member.placement as usize];
        let home = homes[old.class.index()][member.instance as usize];
        member.instance = home.instance;
        member.placement = *placed.entry((member.placement, home.class, home.offset)).or_insert_with(|| {
            let variables = old.variables.iter().map(|variable| VariableId(variable.0 + home.offset)).collect();
            group.placements.push(Placement { class: home.class, variables });
            group.placements.len() as u32 - 1
        });
    }
}
