//! What a kernel touches: at its own instance, and at those that it reaches from there.

use blastema_device::Place;
use blastema_model::{ClassId, Feed, LinkId, Model};

use super::IdSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hop {
    /// To the sources in one of a link's feeds.
    Feed(LinkId, usize),
    /// To the id so much higher, which covers a grid's neighbour if there is one.
    Shift(i64),
    /// The same, or nowhere at a grid's border.
    Around(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RouteId(usize);

impl RouteId {
    pub const OWN: Self = Self(0);
}

pub struct Route {
    /// The class that it ends in.
    pub class: ClassId,
    /// An earlier route and the hop from its end.
    way: Option<(RouteId, Hop)>,
    /// What is loaded at its end. Both are empty for the kernel's own instance.
    pub columns: Vec<Place>,
    pub invariants: Vec<Place>,
}

pub struct Footprint {
    pub routes: Vec<Route>,
    pub writes: Vec<Place>,
}

impl Footprint {
    pub fn new(class: ClassId) -> Self {
        Self { routes: vec![Route { class, way: None, columns: vec![], invariants: vec![] }], writes: vec![] }
    }

    pub fn class(&self) -> ClassId {
        self.routes[0].class
    }

    pub fn extend(&mut self, from: RouteId, hop: Hop, class: ClassId) -> RouteId {
        let way = Some((from, hop));
        RouteId(self.routes.iter().position(|route| route.way == way).unwrap_or_else(|| {
            self.routes.push(Route { class, way, columns: vec![], invariants: vec![] });
            self.routes.len() - 1
        }))
    }

    pub fn note_load(&mut self, at: RouteId, place: Place, changes: bool) {
        let route = &mut self.routes[at.0];
        let places = if changes { &mut route.columns } else { &mut route.invariants };
        if at != RouteId::OWN && !places.contains(&place) {
            places.push(place);
        }
    }

    /// The changing values that it loads from other instances.
    pub fn remote_columns(&self) -> impl Iterator<Item = &Place> {
        self.routes.iter().flat_map(|route| &route.columns)
    }

    fn feed<'m>(&self, model: &'m Model, from: RouteId, link: LinkId, position: usize) -> &'m Feed {
        &model.class(self.routes[from.0].class).links[link.index()].feeds[position]
    }

    /// For each route, the instances that it leads to from `own`.
    pub fn reach(&self, model: &Model, own: &IdSet) -> Vec<IdSet> {
        let mut reached: Vec<IdSet> = Vec::new();
        for route in &self.routes {
            reached.push(match route.way {
                None => own.clone(),
                Some((from, Hop::Shift(by))) => reached[from.0].moved(by, by, model.class(route.class).instances),
                Some((from, Hop::Around(by))) => {
                    reached[from.0].moved(by.min(0), by.max(0), model.class(route.class).instances)
                }
                Some((from, Hop::Feed(link, position))) => {
                    let feed = self.feed(model, from, link, position);
                    reached[from.0].ids().flat_map(|id| feed.sources_of(id as usize)).map(|&id| u64::from(id)).collect()
                }
            });
        }
        reached
    }

    /// The instances that load a changing value from one that is not owned. `owned` is by class.
    pub fn boundary(&self, model: &Model, owned: &[IdSet]) -> IdSet {
        let reached = self.reach(model, &owned[self.class().index()]);
        let mut exposed = vec![IdSet::default(); self.routes.len()];
        for (position, route) in self.routes.iter().enumerate().rev() {
            let Some((from, hop)) = route.way else { continue };
            let mut here = std::mem::take(&mut exposed[position]);
            if !route.columns.is_empty() {
                here.add(&reached[position].without(&owned[route.class.index()]));
            }
            let leading_here = match hop {
                Hop::Shift(by) => here.moved(-by, -by, model.class(route.class).instances),
                Hop::Around(by) => here.moved(-by.max(0), -by.min(0), model.class(route.class).instances),
                Hop::Feed(link, position) => {
                    let feed = self.feed(model, from, link, position);
                    let leads = |&id: &u64| feed.sources_of(id as usize).iter().any(|&to| here.contains(to.into()));
                    reached[from.0].ids().filter(leads).collect()
                }
            };
            exposed[from.0].add(&leading_here);
        }
        exposed.swap_remove(0)
    }
}
