//! A job's share for one of several ranks, and what the run reports about sharing it.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use blastema_cluster::Partition;
use blastema_compiler::{Plan, Share, compile_share};
use blastema_diagnostics::{Problem, Problems};
use blastema_engine::{Interval, Simulation};
use serde::{Deserialize, Serialize};

use crate::{Cluster, Error, ExchangeMethod, Job};

/// What ranks exchanged. Each figure is the largest over them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exchanged {
    /// How often ranks wait for each other.
    pub phases_per_step: f64,
    /// Between the host and the device, both ways.
    pub bytes_per_step: f64,
    /// To other ranks.
    pub sent_bytes_per_step: f64,
    /// What a rank's own instances carry from step to step.
    pub state_bytes: u64,
    /// All that a rank allocates on its device.
    pub device_bytes: u64,
}

impl Exchanged {
    pub(crate) fn measure(plan: &Plan, simulation: &Simulation) -> Result<Option<Self>, Error> {
        let traffic = simulation.traffic();
        let per_step = |total: u64| total as f64 / traffic.steps.max(1) as f64;
        let values =
            plan.persistent.iter().map(|rows| rows.rows * plan.classes[rows.class.index()].slots.owned_count());
        let own = Self {
            phases_per_step: per_step(traffic.phases),
            bytes_per_step: per_step(traffic.transferred_bytes),
            sent_bytes_per_step: per_step(traffic.sent_bytes),
            state_bytes: 8 * values.sum::<u64>(),
            device_bytes: plan.bytes(),
        };
        let ranks = simulation.ranks();
        Ok(ranks.gather(own)?.into_iter().reduce(Self::largest).filter(|_| !ranks.is_alone()))
    }

    fn largest(self, other: Self) -> Self {
        Self {
            phases_per_step: self.phases_per_step.max(other.phases_per_step),
            bytes_per_step: self.bytes_per_step.max(other.bytes_per_step),
            sent_bytes_per_step: self.sent_bytes_per_step.max(other.sent_bytes_per_step),
            state_bytes: self.state_bytes.max(other.state_bytes),
            device_bytes: self.device_bytes.max(other.device_bytes),
        }
    }
}

impl Job {
    fn partition(&self, whole: &Plan, ranks: usize) -> Partition {
        let costs: Vec<f64> = whole.classes.iter().map(|class| class.operations).collect();
        let (model, study) = (&self.study.model, &self.study);
        let is_network = study.coupled && model.classes.iter().all(|class| class.grid.is_none());
        Partition::new(model, if is_network { 1 } else { study.cells }, &costs, ranks)
    }

    fn share(&self, partition: &Partition, rank: usize, cluster: &Cluster) -> Result<Plan, Problems> {
        let (recompute, halo_steps) = (cluster.exchange.recomputes(), cluster.halo_steps);
        let share = Share { partition, rank, recompute, halo_steps, ahead: cluster.ahead() };
        compile_share(&self.study.model, &self.request, share)
    }

    /// This rank's plan, unless it is alone.
    pub(crate) fn own_share(&self, whole: &Plan, cluster: &Cluster) -> Result<Option<Plan>, Error> {
        let ranks = &cluster.ranks;
        if ranks.is_alone() {
            return Ok(None);
        }
        if cluster.direct && matches!(cluster.exchange, ExchangeMethod::Everything | ExchangeMethod::Communicated) {
            return Err(Problem::new("--direct copies nothing, so it does not go with this --exchange").into());
        }
        let messages = (cluster.exchange.recomputes(), cluster.halo_steps, cluster.direct);
        crate::ranks::require_agreement(ranks, (self.identity()?, messages))?;
        let partition = ranks.broadcast(|| self.partition(whole, ranks.size()))?;
        Ok(Some(self.share(&partition, ranks.rank(), cluster)?))
    }

    /// What each of so many ranks would hold and do.
    pub(crate) fn describe_partition(&self, whole: &Plan, ranks: usize) -> Result<String, Problems> {
        let (partition, mut text) = (self.partition(whole, ranks), String::new());
        for rank in 0..ranks {
            let plan = self.share(&partition, rank, &Cluster::default())?;
            for (class, slots) in self.study.model.classes.iter().zip(plan.classes.iter().map(|class| &class.slots)) {
                let (owned, interior) = (slots.owned_count(), slots.interior.end - slots.interior.start);
                let (name, all) = (&class.name, class.instances);
                _ = writeln!(text, "rank {rank} owns {owned} of {all} `{name}`, {interior} of them interior");
            }
            _ = writeln!(text, "{plan}");
        }
        Ok(text)
    }
}

/// Writes each rank's timeline in the Trace Event Format, whose times are microseconds.
pub(crate) fn write_trace(timelines: &[Vec<Interval>], output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    write!(output, r#"{{"format":1,"traceEvents":["#)?;
    for (rank, timeline) in timelines.iter().enumerate() {
        let (separator, place) = (if rank == 0 { "" } else { "," }, format!(r#""pid":{rank},"tid":0"#));
        writeln!(output, r#"{separator}{{"ph":"M","name":"process_name",{place},"args":{{"name":"rank {rank}"}}}}"#)?;
        for Interval { activity, step, start, duration } in timeline {
            let name = format!("{activity:?}").to_lowercase();
            let times = format!(r#""ts":{:.3},"dur":{:.3}"#, start * 1e6, duration * 1e6);
            writeln!(output, r#",{{"ph":"X","name":"{name}",{place},{times},"args":{{"step":{step}}}}}"#)?;
        }
    }
    writeln!(output, "]}}")?;
    output.flush()
}
