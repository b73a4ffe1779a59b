//! The course of a run: its start, batches of steps with their exchanges, and quenches.

mod failure;
mod sequences;

use blastema_cluster::Communicator;
use blastema_device::hash::{HashRange, Hasher};
use blastema_device::{Device, Place, Portion, Queue, Span};
use serde::{Deserialize, Serialize};

use crate::cell::Vector;
use crate::kernels::{STEP_MASK, Stage, Sums};
use crate::layout::{Buffer, OBSERVABLES, Observable};
use crate::machine::{Machine, Result};
use crate::report::{Minimum, Tallies, add_histograms};
use crate::setup::Setup;

/// What some steps gave, from the end of the equilibration on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// When the samples were taken, each just before an exchange.
    pub steps: Vec<u64>,
    /// By sample, ladder and rung.
    pub samples: Vec<[f64; OBSERVABLES as usize]>,
    /// The positions at the last sample, by ladder, walker and atom, if a frame was due.
    pub frame: Vec<Vector>,
}

/// A run on one device. Several ranks all make the same calls, and only the leader gets the results.
pub struct Simulation<'a> {
    machine: Machine<'a>,
    /// Whether the sample at step 0 is still to be taken.
    owes_sample: bool,
}

impl<'a> Simulation<'a> {
    /// The velocity that an injected fault hits.
    pub fn first_velocity() -> Place {
        Buffer::Velocities.id().at(0)
    }

    /// Loads the device. Either [`Self::start`] or [`Self::skip_to`] comes next.
    pub fn new(setup: &'a Setup, device: &'a mut dyn Device, ranks: Communicator) -> Result<Self> {
        Ok(Self { machine: Machine::new(setup, device, ranks)?, owes_sample: false })
    }

    /// Measures the starting configuration, minimises it if asked to, and draws velocities.
    pub fn start(&mut self) -> Result {
        let setup = self.machine.setup;
        self.checked(|machine| {
            machine.launch(Stage::Measure, 0)?;
            machine.sum(Sums::Sample)
        })?;
        let totals: Vec<f64> = self.machine.read(Buffer::Totals, 0..3)?;
        self.machine.write(
            Buffer::Initial,
            0,
            &[Observable::Energy, Observable::Virial].map(|k| totals[k as usize]),
        )?;
        if setup.minimise.start {
            self.checked(Machine::minimise)?;
        }
        self.checked(|machine| {
            machine.launch(Stage::DrawVelocities, 0)?;
            machine.find_forces(Stage::Measure)?;
            machine.sum(Sums::Sample)?;
            machine.launch(Stage::StopDrift, 0)
        })?;
        self.owes_sample = setup.dynamics.equilibration == 0;
        self.machine.mark(true)
    }

    /// The device, and where on it everything lies that later steps depend on. The order and the lengths are the same
    /// on every device and at every step.
    pub fn state(&mut self) -> (&mut dyn Device, Vec<Span>) {
        let span = |buffer: Buffer| {
            let spec = self.machine.layout.spec(buffer);
            Span { from: buffer.id().at(0), element: spec.element, length: spec.length }
        };
        let spans = Buffer::SAVED.map(span).into();
        (self.machine.device, spans)
    }

    /// The parts of [`Self::state`] that this rank is to save, or else needs to have restored.
    pub fn portions(&mut self, saves: bool) -> Result<(&mut dyn Device, Vec<Portion>)> {
        let machine = &mut self.machine;
        let (leads, splits_ladders) = (machine.ranks.leads(), machine.share.splits_ladders);
        // The leader takes over the others' counts, so that any number of ranks can go on from them.
        if saves && !splits_ladders {
            let own = machine.read_all::<i64>(Buffer::Histograms)?;
            match machine.ranks.gather(own)?.into_iter().reduce(add_histograms) {
                Some(sum) => machine.write(Buffer::Histograms, 0, &sum)?,
                None => machine.clear_histograms()?,
            }
        }
        let portion = |buffer: Buffer| {
            let spec = machine.layout.spec(buffer);
            let (ids, width, is_wanted) = match machine.share.holding(buffer) {
                Some((held, owns)) => {
                    let each = spec.length / (held.end - held.start);
                    (held.start * each..held.end * each, machine.setup.replicas() * each, owns || !saves)
                }
                None => (0..spec.length, spec.length, leads || splits_ladders && !saves),
            };
            let ids = is_wanted.then_some(ids).into_iter().collect();
            Portion { from: buffer.id().at(0), element: spec.element, rows: 1, stride: spec.length, width, ids }
        };
        let portions = Buffer::SAVED.map(portion).into();
        Ok((machine.device, portions))
    }

    /// Declares that [`Self::state`] has been overwritten with what it was after a batch that ended at `step`.
    pub fn skip_to(&mut self, step: u64) -> Result {
        self.machine.step = step;
        self.take_positions()?;
        self.machine.mark(true)
    }

    fn take_positions(&mut self) -> Result {
        self.machine.take_positions()?;
        self.checked(|machine| machine.find_forces(Stage::Measure))
    }

    pub fn step(&self) -> u64 {
        self.machine.step
    }

    /// Whether atoms have crowded into so small a part of their space that this rank now tries all pairs.
    pub fn has_outgrown_grid(&self) -> bool {
        self.machine.has_outgrown_grid()
    }

    pub fn is_finished(&self) -> bool {
        !self.owes_sample && self.step() >= self.machine.setup.total_steps()
    }

    /// Steps towards the leader's `limit` and waits for the device. It stops early at a frame, at a quench or after
    /// many samples. Where batches end changes no result.
    pub fn advance(&mut self, limit: u64) -> Result<Batch> {
        let limit = self.machine.ranks.broadcast(|| limit)?;
        let (setup, first) = (self.machine.setup, self.step());
        let owes_sample = std::mem::take(&mut self.owes_sample);
        let next = |every: u64, from: u64| setup.next_multiple(from.max(first + 1), every);
        let frame = setup.frame_every().map(|every| next(every, setup.dynamics.equilibration));
        let quench = setup.minimise.every.map(|every| next(every, setup.dynamics.equilibration + 1));
        let full = first.saturating_add(self.machine.layout.records.saturating_mul(setup.exchange.every));
        let bounds = [frame, quench, Some(full), Some(setup.total_steps()), Some(first + STEP_MASK as u64)];
        let end = if owes_sample { first } else { bounds.into_iter().flatten().fold(limit.max(first), u64::min) };

        let steps = self.checked(|machine| if owes_sample { machine.first_sample() } else { machine.run_to(end) })?;
        let batch = self.collect(steps, frame.is_some_and(|frame| frame == end || owes_sample))?;
        if quench == Some(end) {
            self.machine.copy(Buffer::Positions, Buffer::Unquenched)?;
            self.checked(Machine::minimise)?;
            self.machine.copy(Buffer::Unquenched, Buffer::Positions)?;
            self.take_positions()?;
        }
        self.machine.mark(false)?;
        Ok(batch)
    }

    fn collect(&mut self, steps: Vec<u64>, is_framed: bool) -> Result<Batch> {
        let (layout, share, machine) = (self.machine.layout.clone(), self.machine.share.clone(), &mut self.machine);
        let records = if share.owns_books { steps.len() as u64 * layout.booked } else { 0 };
        let samples = machine.read::<f64>(Buffer::Records, 0..records * OBSERVABLES)?.as_chunks().0.to_vec();
        let framed = (machine.setup.framed_ladders() * layout.rungs).saturating_sub(layout.first_replica);
        let framed = if is_framed && share.owns_replicas { framed.min(layout.replicas) } else { 0 };
        let frame = machine.read_vectors(Buffer::Positions, 0, framed)?;

        let (samples, frames): (Vec<_>, Vec<_>) = machine.ranks.gather((samples, frame))?.into_iter().unzip();
        let mut batch = Batch { steps, samples: vec![], frame: frames.concat() };
        for sample in 0..batch.steps.len() {
            for part in &samples {
                let length = part.len() / batch.steps.len();
                batch.samples.extend_from_slice(&part[sample * length..][..length]);
            }
        }
        Ok(batch)
    }

    /// Those of all ranks.
    pub fn tallies(&mut self) -> Result<Tallies> {
        let own = self.own_tallies()?;
        Ok(self.machine.ranks.combine(own, |all| all.into_iter().reduce(Tallies::then))?.expect("there is a rank"))
    }

    fn own_tallies(&mut self) -> Result<Tallies> {
        let (layout, share, machine) = (self.machine.layout.clone(), self.machine.share.clone(), &mut self.machine);
        let range = |(buffer, index): (Buffer, u64)| {
            let (spec, (held, _)) = (layout.spec(buffer), share.holding(buffer).filter(|(_, owns)| *owns)?);
            let first_key = (index << 48) + spec.length / (held.end - held.start) * held.start;
            Some(HashRange::whole(buffer.id(), spec, first_key))
        };
        let ranges: Vec<_> = Buffer::SAVED.into_iter().zip(0..).filter_map(range).collect();
        let mut hasher = Hasher::reserved(0);
        let digest = hasher.total(machine.device, Queue::MAIN, &ranges)?;
        hasher.release(machine.device)?;

        let lowest: Vec<f64> = machine.read_all(Buffer::Lowest)?;
        let energies = lowest.iter().zip(0..).step_by(lowest.len() / layout.replicas as usize);
        let best = energies.filter(|(energy, _)| energy.is_finite()).min_by(|a, b| a.0.total_cmp(b.0));
        let minimum = |(&energy, place): (&f64, u64)| {
            machine.read_vectors(Buffer::Lowest, place + 1, 1).map(|positions| Minimum { energy, positions })
        };
        let minimum = best.map(minimum).transpose()?;
        let books = |buffer| 0..if share.owns_books { layout.spec(buffer).length } else { 0 };
        let tallies = Tallies {
            digest,
            minimum,
            initial: machine.read_all(Buffer::Initial)?,
            counters: machine.read(Buffer::Counters, books(Buffer::Counters))?,
            moments: machine.read(Buffer::Moments, books(Buffer::Moments))?,
            histograms: machine.read(Buffer::Histograms, books(Buffer::Histograms))?,
        };
        machine.device.finish()?;
        Ok(tallies)
    }

    fn checked<T>(&mut self, work: impl Fn(&mut Machine<'a>) -> Result<T>) -> Result<T> {
        let first = self.step();
        let (result, code) = self.machine.with_room(work)?;
        // All ranks name the earliest failure, as one would alone.
        let earlier_atoms = (self.machine.layout.first_replica * self.machine.layout.atoms) as i64;
        let code = code.map(|code| code + 2 * earlier_atoms);
        match self.machine.ranks.combine(code, |all| all.into_iter().flatten().min())? {
            None => Ok(result),
            Some(code) => Err(self.explain(code, first)?.into()),
        }
    }
}
