//! What can be asked of the present state: failures, statistics and the digest.

use blastema_compiler::{FailureCode, Window};
use blastema_device::hash::{HashRange, Hasher};
use blastema_device::{DeviceError, Queue};
use blastema_model::{ClassId, Probe, VariableId};

use crate::clock::Position;
use crate::exact_sum::ExactSum;
use crate::{Failure, RunError, Simulation};

/// How many instances' failure codes are on the host at once.
const CHUNK: u64 = 1 << 20;

/// Over the instances of a class that have not failed. All are NaN if one value is, or if there are none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistics {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

impl Simulation<'_> {
    /// How many instances have had a non-finite value.
    pub fn failure_count(&mut self) -> Result<u64, RunError> {
        Ok(self.read(self.plan.failure_count.at(0), 0, 1)?[0])
    }

    /// Each failed instance, by step, class and id.
    pub fn failures(&mut self) -> Result<Vec<Failure>, RunError> {
        let mut found = Vec::new();
        self.scan_failures(|step, probe| found.push((step, probe)))?;
        Ok(self.describe(found))
    }

    /// The first of [`Self::failures`], without holding the others.
    pub fn first_failure(&mut self) -> Result<Option<Failure>, RunError> {
        let mut first: Option<(u64, Probe)> = None;
        self.scan_failures(|step, probe| {
            first = first.filter(|(earliest, _)| *earliest <= step).or(Some((step, probe)))
        })?;
        Ok(self.describe(first.into_iter().collect()).pop())
    }

    /// Visits failures by class and id.
    fn scan_failures(&mut self, mut visit: impl FnMut(u64, Probe)) -> Result<(), RunError> {
        if self.failure_count()? == 0 {
            return Ok(());
        }
        for (class, described) in (0..).map(ClassId).zip(&self.plan.classes) {
            let Some(column) = described.failures else { continue };
            for first in (0..described.instances).step_by(CHUNK as usize) {
                let codes = self.read(column, first, CHUNK.min(described.instances - first))?;
                for (instance, code) in (first..).zip(codes) {
                    if let Some(FailureCode { step, variable }) = FailureCode::decode(code) {
                        visit(step, Probe { class, variable, instance });
                    }
                }
            }
        }
        Ok(())
    }

    fn describe(&self, mut found: Vec<(u64, Probe)>) -> Vec<Failure> {
        found.sort_by_key(|&(step, _)| step);
        let mut position = Position::start(self.plan.clock, self.plan.step_size);
        let describe = |(step, probe): (u64, Probe)| {
            position.advance(step - position.step);
            let delayed = self.plan.classes[probe.class.index()].delayed.contains(&probe.variable);
            Failure { probe, step, time: position.time(), delayed }
        };
        found.into_iter().map(describe).collect()
    }

    /// A digest of every state. A value's key is its position in the order of class, variable and instance, so
    /// neither the device nor the layout shows.
    pub fn digest(&mut self) -> Result<String, RunError> {
        let (mut ranges, mut first_key) = (Vec::new(), 0);
        for class in &self.plan.classes {
            for &(_, place) in &class.states {
                let (from, spec) = (self.locate(place), self.plan.buffer(place.buffer).spec);
                ranges.push(HashRange { from, spec, length: class.instances, first_key, chunk_length: u64::MAX });
                first_key += class.instances;
            }
        }
        let mut hasher = Hasher::reserved(0);
        let digest = hasher.total(self.device, Queue::MAIN, &ranges)?;
        hasher.release(self.device)?;
        Ok(digest.to_string())
    }

    /// The present values of a variable that the plan can read out, for all instances, a part at a time.
    pub fn values(
        &mut self,
        class: ClassId,
        variable: VariableId,
        mut receive: impl FnMut(&mut Self, u64, &[f64]) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        let plan = self.plan;
        let (readout, position) = (plan.readouts.iter().filter(|readout| readout.class == class))
            .find_map(|readout| Some((readout, readout.variables.binary_search(&variable).ok()? as u64)))
            .ok_or_else(|| DeviceError::Invalid("the plan was not compiled to read that variable".into()))?;
        let instances = plan.classes[class.index()].instances;
        let chunk = plan.buffer(plan.outputs).spec.length / readout.variables.len() as u64;
        self.perform(&plan.publish, 0)?;
        for first in (0..instances).step_by(chunk as usize) {
            let count = chunk.min(instances - first);
            self.launch(&readout.call, count, 0, Window { first: Some(first), offset: 0, stride: count })?;
            let values = self.read(plan.outputs.at(0), position * count, count)?;
            receive(self, first, &values)?;
        }
        Ok(())
    }

    pub fn statistics(&mut self, class: ClassId, variable: VariableId) -> Result<Statistics, RunError> {
        let any_failed = self.failure_count()? > 0;
        let failures = self.plan.classes[class.index()].failures.filter(|_| any_failed);
        let (mut sum, mut count, mut min, mut max) = (ExactSum::default(), 0, f64::INFINITY, f64::NEG_INFINITY);
        self.values(class, variable, |simulation, first, values| {
            let codes: Option<Vec<i64>> =
                failures.map(|column| simulation.read(column, first, values.len() as u64)).transpose()?;
            for (k, &value) in values.iter().enumerate() {
                if codes.as_ref().is_none_or(|codes| codes[k] == 0) {
                    sum.add(value);
                    count += 1;
                    // A total order settles the two zeros.
                    (min, max) =
                        (std::cmp::min_by(min, value, f64::total_cmp), std::cmp::max_by(max, value, f64::total_cmp));
                }
            }
            Ok(())
        })?;
        let mean = sum.mean(count);
        Ok(if mean.is_nan() { Statistics { min: mean, mean, max: mean } } else { Statistics { min, mean, max } })
    }
}
