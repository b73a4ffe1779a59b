//! A deep halo: a tissue's rank steps its ghosts too, and so exchanges only once in several steps.
//!
//! Each launch that reads neighbours leaves one layer fewer of the halo up to date, and covers only those that will
//! be. A ghost that steps needs its whole state, so this sends more, in fewer messages.

use blastema_device::Place;
use blastema_diagnostics::Problem;
use blastema_model::{ClassId, Model};

use super::exchange::Exchanger;
use crate::layout::Field;
use crate::plan::{Action, Call};
use crate::share::{Cargo, Footprint, IdSet};

const CLASS: ClassId = ClassId(0);

#[derive(Clone, Copy)]
pub struct Halo {
    steps: u64,
    /// The cells in a layer, and in the whole grid.
    layer: u64,
    cells: u64,
    /// The layers that a step uses up.
    per_step: u64,
}

fn reads_neighbours(call: &Call, footprints: &[Footprint]) -> bool {
    footprints[call.kernel.0 as usize].remote_columns().next().is_some()
}

impl Halo {
    pub fn new(model: &Model, steps: u32, step: &[Action], footprints: &[Footprint]) -> Result<Self, Problem> {
        let (grid, cells) = match &model.classes[..] {
            [class] if class.links.is_empty() => class.grid.zip(Some(class.instances)),
            _ => None,
        }
        .ok_or_else(|| {
            Problem::new("a deeper halo needs a [tissue] whose cell is one set of equations, without links")
                .help("leave out --halo")
        })?;
        let reading =
            step.iter().filter(|action| matches!(action, Action::Run(call) if reads_neighbours(call, footprints)));
        Ok(Self { steps: steps.into(), layer: crate::layout::layer(grid), cells, per_step: reading.count() as u64 })
    }

    /// The cells within so many layers of the owned ones.
    fn around(&self, owned: &IdSet, layers: u64) -> IdSet {
        let distance = layers.saturating_mul(self.layer).min(self.cells) as i64;
        owned.moved(-distance, distance, self.cells)
    }

    pub fn present(&self, owned: &IdSet) -> IdSet {
        self.around(owned, self.steps * self.per_step)
    }
}

impl Exchanger<'_, '_> {
    fn whole_halo(&self, halo: Halo, places: impl Iterator<Item = Place>) -> Vec<Cargo> {
        let ghosts: Vec<_> = self.owned[CLASS.index()].iter().map(|own| halo.present(own).without(own)).collect();
        places.map(|place| Cargo { class: CLASS, place, ghosts: ghosts.clone() }).collect()
    }

    pub fn halo_invariants(&mut self, halo: Halo) -> Vec<Cargo> {
        let layout = &mut self.generator.layout;
        let places: Vec<_> =
            layout.invariant_fields(CLASS).into_iter().map(|field| layout.place(CLASS, field)).collect();
        self.whole_halo(halo, places.into_iter())
    }

    /// The steps from one exchange to the next.
    pub fn halo_round(&mut self, halo: Halo, step: &[Action], rank: usize) -> Vec<Vec<Action>> {
        let (persistent, count) = (self.generator.persistent(CLASS), self.generator.layout.slots(CLASS).count);
        let failures = self.generator.layout.place(CLASS, Field::Failure);
        let rows = persistent.iter().filter(|column| column.from != failures).flat_map(|column| {
            (0..column.rows).map(move |row| column.from.buffer.at(column.from.element + row * count))
        });
        let exchange = self.exchange(self.whole_halo(halo, rows));

        let mut layers = halo.steps * halo.per_step;
        let mut widen = |action: &Action| {
            let Action::Run(call) = action else { return action.clone() };
            layers -= u64::from(reads_neighbours(call, &self.generator.footprints));
            let ids = halo.around(&self.owned[CLASS.index()][rank], layers).hull().unwrap_or(0..0);
            let first = self.generator.layout.slots(CLASS).slot(ids.start).unwrap_or(0);
            Action::Run(Call { first, items: ids.end - ids.start, ..call.clone() })
        };
        let mut round: Vec<Vec<_>> = (0..halo.steps).map(|_| step.iter().map(&mut widen).collect()).collect();
        self.insert(&mut round[0], 0, exchange);
        round
    }
}
