//! When a list of launches exchanges which values, in as few phases as it can.
//!
//! The ghosts of a column must be fetched after it is written and before it is next read. Going through those
//! windows by their ends, and fetching at each end everything whose window is open, takes the fewest exchanges.

use blastema_device::Place;
use blastema_model::{ClassId, Model};

use super::{Footprint, IdSet};
use crate::plan::Action;

/// The instances of a column that each rank fetches from their owners.
#[derive(Clone, PartialEq)]
pub struct Cargo {
    pub class: ClassId,
    pub place: Place,
    pub ghosts: Vec<IdSet>,
}

/// What a kernel loads from ghosts on any rank.
#[derive(Default)]
pub struct Ghosts {
    pub columns: Vec<Cargo>,
    pub invariants: Vec<Cargo>,
}

impl Cargo {
    pub fn add_to(&self, list: &mut Vec<Self>) {
        match list.iter_mut().find(|cargo| cargo.place == self.place) {
            Some(cargo) => cargo.absorb(self),
            None => list.push(self.clone()),
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.ghosts.iter_mut().zip(&other.ghosts).for_each(|(ours, theirs)| ours.add(theirs));
    }
}

impl Ghosts {
    /// `owned` is by class and rank.
    pub fn of(footprint: &Footprint, model: &Model, owned: &[Vec<IdSet>]) -> Self {
        let mut found = Self::default();
        let reach: Vec<_> = owned[footprint.class().index()].iter().map(|own| footprint.reach(model, own)).collect();
        let loading =
            footprint.routes.iter().enumerate().filter(|(_, route)| route.columns.len() + route.invariants.len() > 0);
        for (position, route) in loading {
            let foreign = |(reached, own): (&Vec<IdSet>, _)| reached[position].without(own);
            let ghosts: Vec<_> = reach.iter().zip(&owned[route.class.index()]).map(foreign).collect();
            if ghosts.iter().all(IdSet::is_empty) {
                continue;
            }
            let cargo = |&place| Cargo { class: route.class, place, ghosts: ghosts.clone() };
            route.columns.iter().for_each(|place| cargo(place).add_to(&mut found.columns));
            route.invariants.iter().for_each(|place| cargo(place).add_to(&mut found.invariants));
        }
        found
    }
}

/// One value of a column, from its write to its last read.
struct Window {
    cargo: Cargo,
    /// The positions of the first action after the write, and of the first read.
    ready: usize,
    due: usize,
    overwritten: bool,
}

pub struct Phases {
    /// What to fetch before the action at each position.
    pub exchanges: Vec<(usize, Vec<Cargo>)>,
    /// What a repeated list expects from its last round, and so must be fetched before its first.
    pub inherited: Vec<Cargo>,
}

impl Phases {
    /// `footprints` and `ghosts` are by kernel.
    pub fn of(actions: &[Action], repeats: bool, footprints: &[Footprint], ghosts: &[Ghosts]) -> Self {
        let overwrites = |action: &Action, place: &Place| match action {
            Action::Run(call) => footprints[call.kernel.0 as usize].writes.contains(place),
            Action::Swap(a, b) => [a, b].contains(&&place.buffer),
            Action::Exchange(_) => false,
        };
        let mut windows: Vec<Window> = Vec::new();
        for (due, action) in actions.iter().enumerate() {
            let read = if let Action::Run(call) = action { &ghosts[call.kernel.0 as usize].columns[..] } else { &[] };
            for cargo in read {
                match windows.iter_mut().find(|window| window.cargo.place == cargo.place && !window.overwritten) {
                    Some(window) => window.cargo.absorb(cargo),
                    None => {
                        let write = actions[..due].iter().rposition(|earlier| overwrites(earlier, &cargo.place));
                        let ready = write.map_or(0, |write| write + 1);
                        windows.push(Window { cargo: cargo.clone(), ready, due, overwritten: false });
                    }
                }
            }
            windows.iter_mut().for_each(|window| window.overwritten |= overwrites(action, &window.cargo.place));
        }

        let inherited = if repeats { join_rounds(&mut windows) } else { vec![] };
        let mut exchanges = Vec::new();
        while let Some(due) = windows.first().map(|window| window.due) {
            let open = windows.extract_if(.., |window| window.ready <= due);
            exchanges.push((due, open.map(|window| window.cargo).collect()));
        }
        Self { exchanges, inherited }
    }
}

/// A value that is read at the end of one round and at the start of the next is fetched once, for both.
fn join_rounds(windows: &mut Vec<Window>) -> Vec<Cargo> {
    let is_last = |window: &Window| window.ready > 0 && !window.overwritten;
    let carried: Vec<Place> = windows.iter().filter(|window| is_last(window)).map(|last| last.cargo.place).collect();
    let firsts = windows.extract_if(.., |window| window.ready == 0 && carried.contains(&window.cargo.place));
    let inherited: Vec<Cargo> = firsts.map(|window| window.cargo).collect();
    for last in windows.iter_mut().filter(|window| is_last(window)) {
        let place = last.cargo.place;
        inherited.iter().filter(|first| first.place == place).for_each(|first| last.cargo.absorb(first));
    }
    inherited
}
