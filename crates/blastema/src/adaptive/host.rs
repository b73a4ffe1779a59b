//! Runs of the host solver. A population's checkpoints count its cells as steps, and keep them in the journal.

use std::io;
use std::time::{Duration, Instant};

use blastema_adaptive::{Backend, Collection, Crew, Observer, Outcome, PARTS, Single, Solved};
use blastema_device::{Device, DeviceError};
use blastema_diagnostics::{Problem, Problems};
use blastema_interpreter::Interpreter;

use super::{Ran, Relay, Task};
use crate::durable::{Keeper, State};
use crate::run::announce;
use crate::{DeviceChoice, Error, Event, Faults, Listener};

/// Ranks and checkpoints need rounds, at whose end all threads wait. A round grows until it takes this long.
const ROUND: Duration = Duration::from_secs(1);
const FIRST_CELLS_PER_THREAD: u64 = 4;

impl Task<'_> {
    /// Other ranks than the leader have nothing to do.
    pub(super) fn solve_cell(
        &self,
        solver: &Single,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Ran, Error> {
        let (backend, mut started) = (backend(self, None, listener)?, Instant::now());
        let (outcome, device) = if self.request.cluster.ranks.leads() {
            let mut relay = Relay::new(listener, keeper, false);
            solver.run(self.system, &self.settings, backend, &mut relay, |relay, device| {
                started = Instant::now();
                announce(device, PARTS, &Problems::default(), relay.listener)
            })?
        } else {
            (Outcome::default(), Interpreter::new().info())
        };
        Ok(Ran { outcome, device, stepping: started..Instant::now(), faults: Faults::default(), resumed_from: 0 })
    }

    pub(super) fn solve_cells(
        &self,
        solver: &Single,
        reason: &str,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Ran, Error> {
        let (request, cells, ranks) = (self.request, self.settings.cells, &self.request.cluster.ranks);
        let (backend, threads) = (backend(self, Some(reason), listener)?, request.thread_count());
        let unfit = |error: DeviceError| Problem::new(error.to_string());
        let mut collection =
            ranks.leads().then(|| Collection::new(self.system, &self.settings)).transpose().map_err(unfit)?;
        let mut crew = Crew::new(solver, self.system, &self.settings, backend, threads).map_err(unfit)?;
        let mut stateless = Interpreter::new();
        let resumed = keeper.restore(State::Whole(&mut stateless, vec![]), listener)?;
        let resumed_from = ranks.broadcast(|| resumed.unwrap_or(0))?;
        announce(&crew.device(), PARTS, &Problems::default(), listener)?;

        let (started, mut done) = (Instant::now(), resumed_from);
        let mut add = |cell: &Solved| collection.iter_mut().for_each(|collection| collection.add(cell));
        let damaged = |_| Error::Listener(io::ErrorKind::InvalidData.into());
        keeper.replay(|record| postcard::from_bytes(record).map(|cell| add(&cell)).map_err(damaged))?;
        let needs_rounds = request.checkpoints.is_some() || !ranks.is_alone();
        let mut round = if needs_rounds { FIRST_CELLS_PER_THREAD * (threads * ranks.size()) as u64 } else { cells };
        let mut relay = Relay::new(listener, keeper, false);
        while done < cells {
            let end = ranks.broadcast(|| (done + round).min(relay.keeper.next_stop(done)).min(cells))?;
            let (began, mut received) = (Instant::now(), done);
            crew.solve(done..end, ranks, |cell| {
                if let Some(cell) = cell {
                    relay.keeper.record(|| postcard::to_stdvec(&cell).expect("plain data can be encoded"))?;
                    add(&cell);
                    received += 1;
                }
                relay.progress(received as f64 / cells as f64).map_err(Error::Listener)
            })?;
            if began.elapsed() < ROUND {
                round = cells.min(2 * round);
            }
            done = end;
            relay.keeper.keep(done, cells, State::Whole(&mut stateless, vec![]))?;
        }
        let stepping = started..Instant::now();
        let outcome = collection.map(|collection| collection.finish(&mut relay)).transpose()?.unwrap_or_default();
        Ok(Ran { outcome, device: crew.device(), stepping, faults: Faults::default(), resumed_from })
    }
}

/// What the host solves, given why it is not a batch.
pub(super) fn subject(reason: Option<&str>) -> String {
    reason.map_or("a single cell".to_owned(), |reason| format!("cells with {reason}"))
}

fn backend(task: &Task, reason: Option<&str>, listener: &mut dyn Listener) -> Result<Backend, Error> {
    match task.request.choice {
        DeviceChoice::Interpreter => return Ok(Backend::Interpreter),
        DeviceChoice::Cpu => return Ok(Backend::Compiled),
        DeviceChoice::Auto => {}
        DeviceChoice::Gpu(number) => {
            task.job.require_gpu(task.request, number).map_err(|error| Problem::new(error.to_string()))?;
            let what = subject(reason);
            let warning = Problem::new(format!("the GPU is not used: the method `adaptive` solves {what} on the host"));
            listener.event(Event::Warning(&warning)).map_err(Error::Listener)?;
        }
    }
    Ok(Backend::WhicheverPays)
}
