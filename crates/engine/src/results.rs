//! What can be asked of the present state: failures, statistics and the digest.
//!
//! Each is exact or a commutative sum, so that ranks can add their parts and get what one alone would.

use std::ops::Range;

use blastema_compiler::{ClassPlan, FailureCode, Numbering, Window};
use blastema_device::hash::{Digest, HashRange, Hasher};
use blastema_device::{DeviceError, Place, Queue};
use blastema_kernel::{Scalar, Type};
use blastema_model::{ClassId, Probe, VariableId};
use serde::{Deserialize, Serialize};

use crate::clock::Position;
use crate::exact_sum::ExactSum;
use crate::{Failure, RunError, Simulation};

/// How many instances' failure codes are on the host at once.
const CHUNK: u64 = 1 << 20;
/// Up to so many values are hashed sooner on the host than by a launch.
const FEW: u64 = 64;

/// Over the instances of a class that have not failed. All are NaN if one value is, or if there are none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

/// A failure, in the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Found {
    step: u64,
    class: u32,
    instance: u64,
    variable: u32,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    sum: ExactSum,
    count: u64,
    min: f64,
    max: f64,
}

impl Tally {
    fn empty() -> Self {
        Self { sum: ExactSum::default(), count: 0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }

    /// A total order settles the two zeros.
    fn widen(&mut self, count: u64, min: f64, max: f64) {
        self.count += count;
        self.min = std::cmp::min_by(self.min, min, f64::total_cmp);
        self.max = std::cmp::max_by(self.max, max, f64::total_cmp);
    }

    fn statistics(parts: Vec<Self>) -> Statistics {
        let mut all = Self::empty();
        for part in parts {
            all.sum.absorb(&part.sum);
            all.widen(part.count, part.min, part.max);
        }
        match all.sum.mean(all.count) {
            mean if mean.is_nan() => Statistics { min: mean, mean, max: mean },
            mean => Statistics { min: all.min, mean, max: all.max },
        }
    }
}

fn chunks(slots: &Range<u64>, most: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
    let end = slots.end;
    slots.clone().step_by(most as usize).map(move |first| (first, most.min(end - first)))
}

impl Simulation<'_> {
    /// Zero unless an instance on this rank has had a non-finite value.
    pub(crate) fn own_failure_count(&mut self) -> Result<u64, RunError> {
        Ok(self.read(self.plan.failure_count.at(0), 0, 1)?[0])
    }

    /// Each failed instance, by step, class and id.
    pub fn failures(&mut self) -> Result<Vec<Failure>, RunError> {
        let mut own = Vec::new();
        self.scan_failures(|found| own.push(found))?;
        Ok(self.describe(self.ranks().combine(own, |parts| parts.concat())?))
    }

    pub(crate) fn own_first_failure(&mut self) -> Result<Option<Found>, RunError> {
        let mut first = None;
        self.scan_failures(|found| first = Some(first.map_or(found, |first| found.min(first))))?;
        Ok(first)
    }

    fn scan_failures(&mut self, mut visit: impl FnMut(Found)) -> Result<(), RunError> {
        if self.own_failure_count()? == 0 {
            return Ok(());
        }
        for (class, plan) in (0..).zip(&self.plan.classes) {
            let Some(column) = plan.failures else { continue };
            for (first, count) in chunks(&plan.failure_words(), CHUNK) {
                for (word, stored) in (first..).zip(self.read(column, first, count)?) {
                    if let Some((slot, FailureCode { step, variable })) = plan.failure(word, stored) {
                        visit(Found { step, class, instance: plan.slots.id(slot), variable: variable.0 });
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) fn describe(&self, mut found: Vec<Found>) -> Vec<Failure> {
        found.sort_unstable();
        let mut position = Position::start(self.plan.clock, self.plan.step_size);
        let describe = |Found { step, class, instance, variable }| {
            position.advance(step - position.step);
            let probe = Probe { class: ClassId(class), variable: VariableId(variable), instance };
            let delayed = self.plan.classes[probe.class.index()].delayed.contains(&probe.variable);
            Failure { probe, step, time: position.time(), delayed }
        };
        found.into_iter().map(describe).collect()
    }

    /// A digest of every state. A value's key is its position in the order of class, variable and instance, so
    /// neither the device nor the layout nor the partition shows.
    pub fn digest(&mut self) -> Result<String, RunError> {
        let (mut ranges, mut digest, mut column_key) = (Vec::new(), Digest::default(), 0);
        for ClassPlan { instances, slots, states, .. } in &self.plan.classes {
            let (first, length) = (slots.owned.start, slots.owned_count());
            for &(_, place) in states {
                if matches!(slots.numbering, Numbering::Shifted(_)) && length > FEW {
                    let from = self.locate(place.buffer.at(place.element + first));
                    let (spec, first_key) = (self.plan.buffer(place.buffer).spec, column_key + slots.id(first));
                    ranges.push(HashRange { from, spec, length, first_key, chunk_length: u64::MAX });
                } else {
                    let values: Vec<Scalar> = match self.plan.buffer(place.buffer).spec.element {
                        Type::F32 => self.read::<f32>(place, first, length)?.into_iter().map(Scalar::from).collect(),
                        _ => self.read::<f64>(place, first, length)?.into_iter().map(Scalar::from).collect(),
                    };
                    let keys = slots.owned.clone().map(|slot| column_key + slots.id(slot));
                    digest += keys.zip(values).map(|(key, value)| Digest::of(key, value)).sum();
                }
                column_key += instances;
            }
        }
        let mut hasher = Hasher::reserved(0);
        digest += hasher.total(self.device, Queue::MAIN, &ranges)?;
        hasher.release(self.device)?;
        Ok(self.ranks().combine(digest, |parts| parts.into_iter().sum::<Digest>())?.to_string())
    }

    /// The present values of a variable that the plan can read out, for all instances, a part at a time and in the
    /// order of their ids. Only the leader receives them.
    pub fn values(
        &mut self,
        class: ClassId,
        variable: VariableId,
        mut receive: impl FnMut(u64, &[f64]),
    ) -> Result<(), RunError> {
        let (ranks, ClassPlan { instances, slots, .. }) = (self.ranks().clone(), &self.plan.classes[class.index()]);
        let mut own = Vec::new();
        self.own_values(class, variable, |_, first, values| {
            if ranks.is_alone() {
                receive(first, values)
            } else {
                own.extend_from_slice(values)
            }
            Ok(())
        })?;
        if !ranks.leads() {
            // The leader asks each in turn, so that it never holds more than one rank's part.
            ranks.receive::<()>(0)?;
            ranks.send(0, &(slots.owned_ids(), own));
        } else if !ranks.is_alone() {
            let in_order = matches!(slots.numbering, Numbering::Shifted(_));
            let mut all = vec![0.0; if in_order { 0 } else { *instances as usize }];
            let mut part = (slots.owned_ids(), own);
            for rank in 0..ranks.size() {
                if rank > 0 {
                    ranks.send(rank, &());
                    part = ranks.receive(rank)?;
                }
                let (ids, values) = &part;
                match in_order {
                    true => receive(ids[0].start, values),
                    false => {
                        ids.iter().cloned().flatten().zip(values).for_each(|(id, value)| all[id as usize] = *value)
                    }
                }
            }
            receive(0, &all);
        }
        Ok(())
    }

    /// The same for several variables at once, in a class of one instance on a rank that is alone.
    pub fn only_values(&mut self, class: ClassId, variables: &[VariableId]) -> Result<Vec<f64>, RunError> {
        let mut values = Vec::with_capacity(variables.len());
        self.read_out(class, variables, |simulation, _, _, place| {
            simulation.read::<f64>(place, 0, 1).map(|value| values.extend(value))
        })?;
        Ok(values)
    }

    /// The same for the owned instances, by slot.
    fn own_values(
        &mut self,
        class: ClassId,
        variable: VariableId,
        mut receive: impl FnMut(&mut Self, u64, &[f64]) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        self.read_out(class, &[variable], |simulation, _, slots, place| {
            let values = simulation.read(place, 0, slots.end - slots.start)?;
            receive(simulation, slots.start, &values)
        })
    }

    /// Computes variables for the owned instances, a part at a time. `receive` gets a variable's position among them,
    /// the slots, and the place of the plan at which their values lie until it returns.
    pub(crate) fn read_out(
        &mut self,
        class: ClassId,
        variables: &[VariableId],
        mut receive: impl FnMut(&mut Self, usize, Range<u64>, Place) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        let plan = self.plan;
        let unknown = || DeviceError::Invalid("the plan was not compiled to read that variable".into());
        let readout = plan.readouts.iter().find(|readout| readout.class == class).ok_or_else(unknown)?;
        let positions = variables.iter().map(|variable| readout.variables.binary_search(variable));
        let positions = positions.collect::<Result<Vec<_>, _>>().map_err(|_| unknown())?;
        let chunk = plan.buffer(plan.outputs).spec.length / readout.variables.len() as u64;
        self.perform(&plan.publish, 0)?;
        for (first, count) in chunks(&plan.classes[class.index()].slots.owned, chunk) {
            self.launch(Queue::MAIN, &readout.call, count, 0, Window { first: Some(first), offset: 0, stride: count })?;
            for (variable, &position) in positions.iter().enumerate() {
                receive(self, variable, first..first + count, plan.outputs.at(position as u64 * count))?;
            }
        }
        Ok(())
    }

    pub fn statistics(&mut self, class: ClassId, variable: VariableId) -> Result<Statistics, RunError> {
        let any_failed = self.own_failure_count()? > 0;
        let ClassPlan { failures, shares_failures, ref patchy, .. } = self.plan.classes[class.index()];
        let (failures, is_patchy) = (failures.filter(|_| any_failed && !shares_failures), patchy.contains(&variable));
        let mut tally = Tally::empty();
        self.own_values(class, variable, |simulation, first, values| {
            let codes: Option<Vec<i64>> =
                failures.map(|column| simulation.read(column, first, values.len() as u64)).transpose()?;
            for (k, &value) in values.iter().enumerate() {
                if codes.as_ref().is_none_or(|codes| codes[k] == 0) && !(is_patchy && value.is_nan()) {
                    tally.sum.add(value);
                    tally.widen(1, value, value);
                }
            }
            Ok(())
        })?;
        Ok(self.ranks().combine(tally, Tally::statistics)?)
    }
}
