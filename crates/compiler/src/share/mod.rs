//! One rank's share of a model.
//!
//! Every rank has the same equations and schedule, so it computes the same bits. Only the layout differs: a
//! class has slots for the instances that the rank owns and for *ghosts*, which others own and its kernels read.
//!
//! Which those are follows from the kernels themselves. While one is written, its [`Footprint`] notes every route,
//! along links and grid axes, by which it reaches another instance, and what it loads there. So kernels are written
//! twice: once for their footprints, which give the slots, and once for those slots. The footprints then also say what
//! must be exchanged and when, for any depth of dependency, and each rank works that out for both ends of a message.

mod footprint;
mod id_set;
mod phases;
mod slots;

use std::num::NonZeroU32;

use blastema_cluster::{Owners, Partition};
use blastema_model::ClassId;
pub use footprint::{Footprint, Hop, RouteId};
pub use id_set::IdSet;
pub use phases::{Cargo, Ghosts, Phases};
pub use slots::{Numbering, Slots};

#[derive(Clone, Copy, Debug)]
pub struct Share<'a> {
    pub partition: &'a Partition,
    pub rank: usize,
    /// Whether cheap equations are computed on both sides of a cut. If not, each is a phase of its own.
    pub recompute: bool,
    /// Above 1, a tissue also steps its ghosts, and exchanges them only once in so many steps.
    pub halo_steps: NonZeroU32,
    /// Ranks may differ in this.
    pub ahead: Ahead,
}

/// A GPU computes about this many instances at once, so a launch of fewer takes nearly as long.
pub const GPU_WIDTH: u64 = 1 << 17;

/// Whether the equations that need no other instance get a launch of their own, which can run during an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ahead {
    Never,
    /// If they are costly, and the rank has too few instances to hide an exchange behind on a GPU.
    IfSmall,
    Always,
}

impl Share<'_> {
    /// What each rank owns of a class.
    pub(crate) fn owned(&self, class: ClassId) -> Vec<IdSet> {
        match &self.partition.classes[class.index()] {
            Owners::Runs(runs) => runs.iter().map(|run| IdSet::from_iter([run.clone()])).collect(),
            Owners::Listed(owners) => {
                let mut ids = vec![Vec::new(); self.partition.ranks];
                (0_u64..).zip(owners).for_each(|(id, &rank)| ids[rank as usize].push(id));
                ids.into_iter().map(IdSet::from_iter).collect()
            }
        }
    }
}
