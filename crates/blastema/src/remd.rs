//! `blastema remd`: from a run file to output files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, DeviceKind};
use blastema_diagnostics::{Problem, Problems};
use blastema_kernel::Kernel;
use blastema_remd::{Batch, Encoder, Report, Setup, Simulation, Stream};
use serde::Serialize;

use crate::devices::{Attempt, Demand, Opened};
use crate::estimate::{Work, statements};
use crate::files::{Destination, cannot_write};
use crate::outputs::Targets;
use crate::{DeviceRequest, Error, Event, Faults, Listener, Outputs, Summary};

/// Batches grow until they take about this long. Their size changes no result.
const BATCH_TIME: Duration = Duration::from_millis(100);

/// The content of `remd --summary`. A number that cannot be estimated is written as `null`.
#[derive(Clone, Debug, Serialize)]
pub struct RemdSummary {
    pub format: u32,
    pub device: String,
    pub ranks: u32,
    pub step: f64,
    /// With the equilibration.
    pub steps: u64,
    pub setup_s: f64,
    pub stepping_s: f64,
    pub digest: String,
    pub faults: Faults,
    pub resumed_from: u64,
    #[serde(flatten)]
    pub report: Report,
}

/// Loads, checks that the outputs can be written, and runs.
pub fn remd_to_files(
    input: &Path,
    request: DeviceRequest,
    outputs: &Outputs,
    on_event: &mut dyn FnMut(Event),
) -> Result<RemdSummary, Error> {
    let (began, mut problems) = (Instant::now(), Problems::default());
    let targets = Targets::new(outputs, &mut problems);
    let Some(setup) = problems.note(Setup::load(input)) else { return Err(problems.into()) };
    let encoder = Encoder::new(&setup);
    let mut files = Vec::new();
    for stream in encoder.streams() {
        // One complaint is enough for a whole ladder of files.
        let Some(destination) = problems.note(Destination::new(&stream.path)) else { break };
        files.push((stream, destination));
    }
    targets.check_distinct(&setup.inputs, files.iter().map(|(_, destination)| destination), &mut problems);
    problems.or(())?;
    setup.warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));

    let titles = outputs.traces.is_some().then(|| encoder.titles());
    let run = Run { setup: &setup, encoder, files, began, writes_rows: titles.is_some() };
    let kernels = blastema_remd::kernels(&setup, DeviceKind::Cpu)?;
    let first_state = [Simulation::first_velocity()];
    let demand = Demand {
        work: work(&setup, &kernels),
        kernels: &kernels,
        first_state: &first_state,
        loops_until: setup.total_steps(),
    };
    targets.fill(titles, on_event, |listener| {
        request.on_first_fit(&demand, |opened, refusals| run.on(opened, refusals, listener))
    })
}

fn work(setup: &Setup, kernels: &[Kernel]) -> Work {
    let width = setup.atoms() as f64 * setup.rungs() as f64 * setup.exchange.ladders as f64;
    let quenches =
        setup.minimise.every.map_or(0, |every| setup.dynamics.steps / every) + u64::from(setup.minimise.start);
    Work {
        steps: setup.total_steps() as f64 + 1.0 + quenches as f64 * setup.minimise.iterations.min(500) as f64,
        operations_per_step: width * (300.0 + 30.0 * setup.partners() as f64),
        launches_per_step: setup.launches_per_step(),
        rows: (setup.total_steps() / setup.exchange.every) as f64,
        width,
        statements: statements(kernels),
    }
}

struct Run<'a> {
    setup: &'a Setup,
    encoder: Encoder<'a>,
    files: Vec<(Stream, Destination)>,
    began: Instant,
    writes_rows: bool,
}

impl From<blastema_remd::Error> for Error {
    fn from(error: blastema_remd::Error) -> Self {
        match error {
            blastema_remd::Error::Failed(problem) => problem.into(),
            blastema_remd::Error::Device(error) => Problem::new(error.to_string()).into(),
        }
    }
}

impl Run<'_> {
    fn on(
        &self,
        opened: Opened,
        refusals: &Problems,
        listener: &mut dyn Listener,
    ) -> Result<Attempt<RemdSummary>, Error> {
        let (Opened { mut device, monitor, stops }, setup) = (opened, self.setup);
        let (info, steps) = (device.info(), setup.total_steps());
        let mut simulation = match Simulation::new(setup, device.as_mut(), 0..setup.exchange.ladders) {
            Err(blastema_remd::Error::Device(error)) if !matches!(error, DeviceError::Invalid(_)) => {
                return Ok(Attempt::Unfit(Problem::new(error.to_string())));
            }
            simulation => simulation?,
        };
        simulation.start()?;
        crate::run::announce(&info, steps, refusals, listener)?;
        self.each_file(|stream, destination| destination.create()?.write_all(&self.encoder.header(stream)))?;

        let (setup_s, stepping) = (self.began.elapsed().as_secs_f64(), Instant::now());
        let mut length = (2e9 / work(setup, &[]).operations_per_step).clamp(4.0, 256.0);
        while !simulation.is_finished() {
            let (began, first) = (Instant::now(), simulation.step());
            let stop = stops.iter().copied().find(|&stop| stop > first).unwrap_or(steps);
            self.deliver(&simulation.advance(stop.min(first.saturating_add(length as u64)))?, listener)?;
            listener.event(Event::Progress { step: simulation.step() }).map_err(Error::Listener)?;
            let pace = (simulation.step() - first) as f64 / began.elapsed().as_secs_f64();
            length = (pace * BATCH_TIME.as_secs_f64()).clamp((length / 2.0).max(4.0), length * 16.0).min(1e9);
        }
        let stepping_s = stepping.elapsed().as_secs_f64();

        let tallies = simulation.tallies()?;
        self.each_file(|stream, destination| {
            append(destination, &self.encoder.trailer(stream, tallies.minimum.as_ref()))?;
            destination.finish()
        })?;
        let report = tallies.report(setup);
        report
            .warnings
            .iter()
            .try_for_each(|warning| listener.event(Event::Warning(warning)))
            .map_err(Error::Listener)?;
        Ok(Attempt::Done(RemdSummary {
            format: Summary::FORMAT,
            device: info.to_string(),
            ranks: 1,
            step: setup.dynamics.step,
            steps,
            setup_s,
            stepping_s,
            digest: tallies.digest.to_string(),
            faults: monitor.counts().into(),
            resumed_from: 0,
            report,
        }))
    }

    fn deliver(&self, batch: &Batch, listener: &mut dyn Listener) -> Result<(), Error> {
        if self.writes_rows {
            self.encoder.rows(batch).try_for_each(|(time, row)| listener.row(time, &row)).map_err(Error::Listener)?;
        }
        self.each_file(|stream, destination| append(destination, &self.encoder.body(stream, batch)))
    }

    fn each_file(&self, act: impl Fn(&Stream, &Destination) -> io::Result<()>) -> Result<(), Error> {
        Ok(self.files.iter().try_for_each(|(stream, destination)| {
            act(stream, destination).map_err(|error| cannot_write(&destination.shown, &error))
        })?)
    }
}

/// There may be more trajectories than a process can hold open.
fn append(destination: &Destination, bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    File::options().append(true).open(destination.partial.as_ref().unwrap_or(&destination.shown))?.write_all(bytes)
}
