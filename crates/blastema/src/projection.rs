//! A run's speed on a cluster that is not at hand.
//!
//! All ranks first run as threads that share the device, and what the middle one receives is taped. That rank then runs
//! again alone and is timed, hearing the tape through a simulated network.

pub use blastema_cluster::Network;
use blastema_cluster::{Communicator, Tape};
use blastema_diagnostics::Problem;
use serde::Serialize;

use crate::job::Compiled;
use crate::ranks::{Deaf, with_followers};
use crate::{Cluster, DeviceChoice, DeviceRequest, Error, ExchangeMethod, Job, Seat, Summary};

/// Each time is the least of up to so many runs, or as few as take this many seconds.
const MOST_TRIES: usize = 3;
const ENOUGH_SECONDS: f64 = 0.1;

/// A cluster of devices like the one at hand.
#[derive(Clone, Debug)]
pub struct ImaginedCluster {
    /// At least 2.
    pub ranks: usize,
    /// What joins the ranks.
    pub network: Network,
    /// Each gets a projection.
    pub methods: Vec<ExchangeMethod>,
}

/// Times are microseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Projection {
    /// The version of this layout.
    pub format: u32,
    /// The one that was timed.
    pub device: String,
    /// Of the whole model.
    pub cells: u64,
    /// How many were timed.
    pub steps: u64,
    /// Of the imagined cluster.
    pub ranks: usize,
    /// The rank whose share was timed.
    pub timed_rank: usize,
    /// The whole model on the one device.
    pub alone_step_us: f64,
    /// One for each way to exchange.
    pub projected: Vec<Projected>,
}

/// The speed to expect with one way to exchange.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Projected {
    /// The way.
    pub exchange: ExchangeMethod,
    /// The time of a step.
    pub step_us: f64,
    /// Over the one device.
    pub speed_up: f64,
}

fn fastest(mut run: impl FnMut() -> Result<Summary, Error>) -> Result<Summary, Error> {
    let mut runs = vec![run()?];
    while runs.len() < MOST_TRIES && runs.iter().map(|run| run.stepping_s).sum::<f64>() < ENOUGH_SECONDS {
        runs.push(run()?);
    }
    Ok(runs.into_iter().min_by(|a, b| a.stepping_s.total_cmp(&b.stepping_s)).expect("there is one"))
}

impl Job {
    /// Takes at most `steps` of the job's steps. The whole model must fit on the device.
    pub fn project(
        mut self,
        device: &DeviceRequest,
        imagined: &ImaginedCluster,
        steps: u64,
    ) -> Result<Projection, Error> {
        self.steps = self.steps.min(steps);
        let refusal = match self.compiled {
            Compiled::Adaptive(_) => Some("a projection needs a fixed-step method"),
            _ if self.steps == 0 || imagined.ranks < 2 => Some("a projection needs a step to time, and two ranks"),
            _ if device.choice == DeviceChoice::Auto => Some("a projection needs a device other than `auto`"),
            _ => None,
        };
        refusal.map_or(Ok(()), |message| Err(Problem::new(message)))?;
        let microseconds = |summary: &Summary| summary.stepping_s * 1e6 / self.steps as f64;
        let as_rank = |ranks, exchange, seat| DeviceRequest {
            cluster: Cluster { ranks, exchange, seat, ..device.cluster.clone() },
            ..device.clone()
        };

        let alone = fastest(|| self.run(device.clone(), &mut Deaf))?;
        let (timed_rank, mut tapes, mut projected) = (imagined.ranks / 2, [None, None], Vec::new());
        for &exchange in &imagined.methods {
            // Only recomputing changes the messages.
            let taped = if exchange.recomputes() { ExchangeMethod::Recompute } else { ExchangeMethod::Phase };
            let tape = match &mut tapes[usize::from(exchange.recomputes())] {
                Some(tape) => tape,
                none => {
                    none.insert(self.tape(imagined.ranks, timed_rank, |ranks| as_rank(ranks, taped, Seat::default()))?)
                }
            };
            let replayed = fastest(|| {
                let too_long =
                    || Problem::new("the messages of so many steps do not fit in memory").help("lower --steps");
                let ranks = tape.play(imagined.network).ok_or_else(too_long)?;
                self.run(as_rank(ranks, exchange, Seat::REPLAYED), &mut Deaf)
            })?;
            let step_us = microseconds(&replayed);
            projected.push(Projected { exchange, step_us, speed_up: microseconds(&alone) / step_us });
        }
        Ok(Projection {
            format: 1,
            alone_step_us: microseconds(&alone),
            device: alone.device,
            cells: alone.cells,
            steps: self.steps,
            ranks: imagined.ranks,
            timed_rank,
            projected,
        })
    }

    fn tape(&self, size: usize, rank: usize, request: impl Fn(Communicator) -> DeviceRequest) -> Result<Tape, Error> {
        let (ends, tape) = Tape::among_threads(size, rank, blastema_device::host_free_bytes().unwrap_or(u64::MAX) / 4);
        let requests = ends.into_iter().map(request).collect();
        with_followers(requests, &mut Deaf, |request, listener| self.run(request, listener))?;
        Ok(tape)
    }
}
