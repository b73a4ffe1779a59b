//! What each rank did when.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::{RunError, Simulation};

/// A timeline ends here, since viewers cope with little more.
const MOST_INTERVALS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// The model's kernels.
    Calculation,
    /// Packing and unpacking, on the device.
    Copy,
    /// Between the device and the host.
    Transfer,
    /// Sending to other ranks and waiting for them.
    Communication,
}

/// Times are in seconds from the start of the first step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Interval {
    pub activity: Activity,
    /// How many steps were complete.
    pub step: u64,
    pub start: f64,
    pub duration: f64,
}

pub(crate) struct Timeline {
    origin: Instant,
    intervals: Vec<Interval>,
}

impl Timeline {
    pub fn starting_now() -> Self {
        Self { origin: Instant::now(), intervals: vec![] }
    }
}

impl Simulation<'_> {
    pub(crate) fn timed<T>(
        &mut self,
        activity: Activity,
        work: impl FnOnce(&mut Self) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        if self.timeline.as_ref().is_none_or(|timeline| timeline.intervals.len() >= MOST_INTERVALS) {
            return work(self);
        }
        let began = Instant::now();
        let result = work(self)?;
        if activity != Activity::Communication {
            self.device.finish()?;
        }
        if let Some(Timeline { origin, intervals }) = &mut self.timeline {
            let (start, duration) = ((began - *origin).as_secs_f64(), began.elapsed().as_secs_f64());
            intervals.push(Interval { activity, step: self.position.step, start, duration });
        }
        Ok(result)
    }

    /// Ends the timelines, and gives the leader each rank's.
    pub fn timelines(&mut self) -> Result<Vec<Vec<Interval>>, RunError> {
        Ok(self.cooperation.ranks.gather(self.timeline.take().map_or(vec![], |timeline| timeline.intervals))?)
    }
}
