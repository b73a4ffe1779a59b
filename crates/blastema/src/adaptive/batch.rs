//! A batch on the first device that will have it. Checkpoints and injected faults count its parts as steps.

use std::time::Instant;

use blastema_adaptive::{Batch, BatchRun, PARTS};
use blastema_device::DeviceError;
use blastema_diagnostics::{Problem, Problems};

use super::{Ran, Relay, Task};
use crate::devices::{Attempt, Demand, Opened};
use crate::durable::{Keeper, State, replay_row};
use crate::estimate::{Work, statements};
use crate::run::announce;
use crate::{Error, Faults, Listener};

/// A guess, for choosing a device.
const USUAL_STEPS: f64 = 500.0;

impl Task<'_> {
    pub(super) fn run_batch(
        &self,
        batch: &Batch,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Ran, Error> {
        let (settings, ranks) = (&self.settings, &self.request.cluster.ranks);
        let (statements, cells) = (statements(batch.kernels()), Batch::own_cells(settings.cells, ranks));
        let work = Work {
            steps: USUAL_STEPS,
            // The code of a stage runs seven times.
            operations_per_step: 3.0 * statements * cells as f64,
            launches_per_step: 0.0,
            rows: settings.rows.as_ref().map_or(0.0, |rows| rows.count(settings.length) as f64),
            width: cells.max(1) as f64,
            statements,
        };
        let first_value = batch.first_value(self.system, cells);
        let first_state = ranks.leads().then_some(first_value.as_slice());
        let demand = Demand { work, kernels: batch.kernels(), first_state, loops_until: PARTS };
        self.job
            .on_device(self.request, &demand, |opened, refusals| self.run_on(batch, opened, refusals, keeper, listener))
    }

    fn run_on(
        &self,
        batch: &Batch,
        Opened { mut device, monitor, stops }: Opened,
        refusals: &Problems,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Attempt<Ran>, Error> {
        let (info, ranks) = (device.info(), &self.request.cluster.ranks);
        let mut run = match BatchRun::start(batch, self.system, &self.settings, ranks, device.as_mut()) {
            Ok(run) => run,
            Err(error) if monitor.counts().detected > 0 || matches!(error, DeviceError::Invalid(_)) => {
                return Err(Problem::new(error.to_string()).into());
            }
            Err(error) => return Ok(Attempt::Unfit(Problem::new(error.to_string()))),
        };
        let resumed_from = keeper.restore(self.state(&mut run), listener)?;
        resumed_from.into_iter().for_each(|part| run.skip_to(part));
        announce(&info, PARTS, refusals, listener)?;

        let started = Instant::now();
        keeper.replay(|record| replay_row(record, listener))?;
        while run.part() < PARTS {
            let fault = stops.iter().copied().find(|&stop| stop > run.part()).unwrap_or(PARTS);
            // Faults are injected on one rank, but all must stop for them.
            let stop = ranks.broadcast(|| fault.min(keeper.next_stop(run.part())))?;
            let mut relay = Relay::new(listener, keeper, true);
            let ran = run.run_to(stop, &mut relay);
            ran.map_err(|error| relay.failure.unwrap_or_else(|| error.into()))?;
            keeper.keep(run.part(), PARTS, self.state(&mut run))?;
        }
        let (stepping, outcome) = (started..Instant::now(), run.finish()?);
        let faults = Faults::from(monitor.counts()).over(ranks)?;
        Ok(Attempt::Done(Ran { outcome, device: info, stepping, faults, resumed_from: resumed_from.unwrap_or(0) }))
    }

    fn state<'s>(&self, run: &'s mut BatchRun) -> State<'s> {
        if self.request.cluster.ranks.is_alone() {
            return run.state().into();
        }
        let (device, portions) = run.portions();
        State::Divided(device, portions)
    }
}
