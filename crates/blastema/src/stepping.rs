//! The steps of a model's run, between its checkpoints.

use std::io;

use blastema_checkpoint::Identity;
use blastema_engine::{Observer, RunError, Schedule, Simulation};
use blastema_experiment::{Column, Content};

use crate::durable::{Keeper, State, replay_row, row_record};
use crate::fields::Fields;
use crate::{Error, Event, Job, Listener};

struct Relay<'a> {
    listener: &'a mut dyn Listener,
    keeper: &'a mut Keeper,
    fields: &'a mut Fields,
    /// The step at which this run of the engine ends.
    until: u64,
    /// The engine passes on only errors of input and output, so a fuller one waits here.
    failure: Option<Error>,
    /// Kept to save allocating.
    frame: Vec<f64>,
}

impl Observer for Relay<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.failure = self.keeper.record(|| row_record(time, values)).err();
        if self.failure.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        self.keeper.excuse(self.listener.row(time, values))
    }

    fn progress(&mut self, step: u64) -> io::Result<()> {
        self.keeper.excuse(self.listener.event(Event::Progress { step }))
    }

    fn wants_pause(&mut self) -> bool {
        self.keeper.is_due()
    }

    fn queued(&mut self, simulation: &mut Simulation) -> Result<(), RunError> {
        self.fields.collect_if_hidden(simulation, self.until)
    }
}

impl Relay<'_> {
    /// Every rank calls it, and the leader gets the row.
    fn fields_as_row(&mut self, fields: &[Column], simulation: &mut Simulation) -> Result<(), RunError> {
        let mut row = std::mem::take(&mut self.frame);
        row.clear();
        for Column { probe, .. } in fields {
            simulation.values(probe.class, probe.variable, |_, values| row.extend_from_slice(values))?;
        }
        if simulation.ranks().leads() {
            self.row(simulation.time(), &row)?;
        }
        self.frame = row;
        Ok(())
    }
}

impl Job {
    /// The whole fields that the listener gets as its rows, and when.
    pub(crate) fn fields_as_rows(&self) -> Option<(&[Column], Schedule)> {
        let content = &self.study.recordings.first().filter(|_| self.has_fields_as_rows)?.content;
        let &Content::Fields { ref fields, first, stride } = content else { return None };
        let listed_rows = self.listed_steps();
        Some((fields, Schedule { first_row: first, row_every: Some(stride), listed_rows, ..self.schedule() }))
    }

    /// Everything that decides the rows and the final state.
    pub(crate) fn identity(&self) -> blastema_checkpoint::Result<Identity> {
        let (mut identity, schedule) = (Identity::default(), self.schedule());
        identity.set_files("the input files", self.inputs())?;
        identity.set("the method", self.request.method.name());
        identity.set("the step", self.request.step);
        identity.set("the number of steps", self.steps);
        identity.set("the tables", if self.request.arithmetic.tables { "on" } else { "off" });
        identity.set("the precision", self.request.arithmetic.precision.name());
        identity.set("the values set", &self.overrides);
        let titles: Vec<&str> = self.study.columns.iter().map(|column| column.title.as_str()).collect();
        identity.set("the recorded variables", titles.join(" "));
        let rows = schedule.row_every.map(|every| format!("every {every} steps from step {}", schedule.first_row));
        identity.set("the rows", rows.as_deref().unwrap_or("none"));
        self.listed.iter().for_each(|listed| identity.set("the times", format!("{listed:?}")));
        for (number, recording) in self.study.recordings.iter().enumerate() {
            let Content::Fields { fields, first, stride } = &recording.content else { continue };
            let titles = fields.iter().map(|field| field.title.as_str()).collect::<Vec<_>>().join(" ");
            let frames = format!("{titles} every {stride} steps from step {first}");
            identity.set(&format!("the fields of output {}", number + 1), frames);
        }
        Ok(identity)
    }

    pub(crate) fn state<'s>(&self, simulation: &'s mut Simulation) -> Result<State<'s>, Error> {
        if simulation.ranks().is_alone() {
            return Ok(simulation.state().into());
        }
        let (device, portions) = simulation.portions().map_err(|error| self.explain(error))?;
        Ok(State::Divided(device, portions))
    }

    /// Writes again the rows from before a checkpoint, and takes the remaining steps. No launch runs past one of
    /// `stops`.
    pub(crate) fn take_steps(
        &self,
        simulation: &mut Simulation,
        stops: &[u64],
        keeper: &mut Keeper,
        fields: &mut Fields,
        listener: &mut dyn Listener,
    ) -> Result<(), Error> {
        keeper.replay(|record| replay_row(record, listener))?;
        loop {
            let step = simulation.step();
            let stop = stops.iter().copied().find(|&stop| stop > step).unwrap_or(u64::MAX);
            self.run_until(self.steps.min(stop).min(keeper.next_stop(step)), simulation, keeper, fields, listener)?;
            if keeper.is_active() {
                fields.secure(simulation).map_err(|error| self.explain(error))?;
            }

            let step = simulation.step();
            // A run of no steps has nothing to resume, and its only row would come twice.
            if step > 0 {
                keeper.keep(step, self.steps, self.state(simulation)?)?;
            }
            if step >= self.steps {
                return Ok(());
            }
        }
    }

    /// Stops for each frame on the way. It returns early if a checkpoint is due.
    fn run_until(
        &self,
        end: u64,
        simulation: &mut Simulation,
        keeper: &mut Keeper,
        fields: &mut Fields,
        listener: &mut dyn Listener,
    ) -> Result<(), Error> {
        let mut relay = Relay { listener, keeper, fields, until: end, failure: None, frame: vec![] };
        let (whole, frames) = self.fields_as_rows().unwrap_or_default();
        let mut run = |relay: &mut Relay| loop {
            let step = simulation.step();
            if step == 0 && frames.next_row(0) == Some(0) {
                relay.fields_as_row(whole, simulation)?;
            }
            let frame = frames.next_row(step + 1).unwrap_or(u64::MAX);
            // The engine would record the row of step 0 twice if it were stopped there.
            relay.fields.take_if_due(simulation)?;
            relay.until = end.min(relay.fields.next_step()).min(frame);
            simulation.run(&Schedule { steps: relay.until, ..self.schedule() }, relay)?;
            relay.fields.take_if_due(simulation)?;
            if simulation.step() == frame {
                relay.fields_as_row(whole, simulation)?;
            }
            let is_paused = |relay: &Relay| simulation.ranks().broadcast(|| relay.keeper.is_due());
            if simulation.step() >= end || relay.keeper.is_active() && is_paused(relay)? {
                return Ok(());
            }
        };
        let outcome: Result<(), RunError> = run(&mut relay);
        if matches!(outcome, Err(RunError::NonFinite(_))) {
            relay.fields.salvage(simulation);
        }
        outcome.map_err(|error| relay.failure.unwrap_or_else(|| self.explain(error)))
    }
}
