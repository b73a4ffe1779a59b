//! From the kernels of a whole model to the plan of one rank.

use blastema_cluster::Owners;
use blastema_diagnostics::Problems;

use super::exchange::Exchanger;
use super::halo::Halo;
use super::{Generator, Launches};
use crate::plan::{Action, Call, Exchanges};
use crate::share::{IdSet, Share, Slots};

/// A share, with the instances that it needs.
pub struct Division<'a> {
    share: Share<'a>,
    /// By class and rank.
    owned: Vec<Vec<IdSet>>,
    halo: Option<Halo>,
    pub slots: Vec<Slots>,
}

impl<'a> Division<'a> {
    /// The generator has written all kernels, for any slots.
    pub(super) fn new(share: Share<'a>, generator: &Generator, step: &[Action]) -> Result<Self, Problems> {
        let (model, footprints) = (generator.equations.model, &generator.footprints);
        let deep = Some(share.halo_steps.get()).filter(|&steps| steps > 1);
        let halo = deep.map(|steps| Halo::new(model, steps, step, footprints)).transpose()?;
        let owned: Vec<Vec<IdSet>> = model.class_ids().map(|class| share.owned(class)).collect();
        let own: Vec<IdSet> = owned.iter().map(|by_rank| by_rank[share.rank].clone()).collect();

        let mut present: Vec<IdSet> =
            own.iter().map(|own| halo.map_or(own.clone(), |halo| halo.present(own))).collect();
        let mut boundary = vec![IdSet::default(); own.len()];
        for (kernel, footprint) in (0..).zip(footprints) {
            let class = footprint.class().index();
            for (route, reached) in footprint.routes.iter().zip(footprint.reach(model, &own[class])) {
                present[route.class.index()].add(&reached);
            }
            if step.iter().any(|action| matches!(action, Action::Run(call) if call.kernel.0 == kernel)) {
                boundary[class].add(&footprint.boundary(model, &own));
            }
        }
        let lay_out = |(class, owners): (usize, &Owners)| match owners {
            Owners::Runs(_) => Slots::shifted(&own[class], &boundary[class], &present[class]),
            Owners::Listed(_) => Slots::listed(&own[class], &boundary[class], &present[class]),
        };
        Ok(Self { slots: share.partition.classes.iter().enumerate().map(lay_out).collect(), share, owned, halo })
    }

    /// The generator has written all kernels, for these slots.
    pub(super) fn add_exchanges(&self, generator: &mut Generator, launches: &mut Launches) -> Exchanges {
        let mut exchanger = Exchanger::new(generator, self.share, &self.owned);
        let step = std::mem::take(&mut launches.step);
        let (mut round, inherited) = match self.halo.filter(|_| !launches.loops) {
            Some(halo) => (exchanger.halo_round(halo, &step, self.share.rank), vec![]),
            None => {
                let (step, inherited) = exchanger.interleave(step, true);
                (vec![step], inherited)
            }
        };
        launches.step = round.remove(0);
        let step_values = exchanger.length();

        launches.start = exchanger.interleave(std::mem::take(&mut launches.start), false).0;
        let invariants = match self.halo {
            Some(halo) => exchanger.halo_invariants(halo),
            None => exchanger.invariants(),
        };
        let mut refresh = Vec::new();
        for (actions, cargo) in [(&mut launches.start, invariants), (&mut refresh, inherited)] {
            let (end, exchange) = (actions.len(), exchanger.exchange(cargo));
            exchanger.insert(actions, end, exchange);
        }

        // The engine launches readouts itself. Here they have no items, and only stand for what they read.
        let outputs = &mut launches.outputs;
        let readouts = outputs.readouts.iter().map(|readout| Action::Run(Call { items: 0, ..readout.call.clone() }));
        outputs.publish = exchanger.interleave(outputs.publish.drain(..).chain(readouts).collect(), false).0;
        Exchanges { buffer: exchanger.values, step_values, refresh, later_steps: round }
    }
}
