//! `blastema remd`: from a run file to output files.

mod memory;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use blastema_checkpoint::Identity;
use blastema_device::{DeviceError, DeviceKind};
use blastema_diagnostics::{Problem, Problems};
use blastema_kernel::Kernel;
use blastema_remd::{Batch, Encoder, Piece, Report, Setup, Simulation, Stream};
pub use memory::{RemdOutcome, run_remd};
use serde::Serialize;

use crate::devices::{Attempt, Demand, Opened};
use crate::durable::{Keeper, State};
use crate::estimate::{Work, statements};
use crate::files::{Destination, cannot_write};
use crate::outputs::Targets;
use crate::ranks::require_agreement;
use crate::{DeviceRequest, Error, Event, Faults, Listener, Outputs, Stage, Summary};

/// Batches grow until they take about this long. Their size changes no result.
const BATCH_TIME: Duration = Duration::from_millis(200);
const LEAST_BATCH: f64 = 4.0;

/// The content of `remd --summary`. A number that cannot be estimated is written as `null`.
#[derive(Clone, Debug, Serialize)]
pub struct RemdSummary {
    /// The version of this layout.
    pub format: u32,
    /// Begins with `interpreter`, `cpu` or `gpu`.
    pub device: String,
    /// How many shared the replicas.
    pub ranks: u32,
    /// The time step.
    pub step: f64,
    /// With the equilibration.
    pub steps: u64,
    /// Wall time before the first step.
    pub setup_s: f64,
    /// Wall time from the first step until the device has finished the last.
    pub stepping_s: f64,
    /// Of the whole final state; equal on every device.
    pub digest: String,
    /// What the workers met.
    pub faults: Faults,
    /// The step of the checkpoint that the run started from, else 0.
    pub resumed_from: u64,
    /// The averages and the rates of exchange.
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
    let (leads, writes_rows) = (request.cluster.ranks.leads(), outputs.traces.is_some());
    let outputs = if leads { outputs } else { &Outputs::default() };
    let targets = Targets::new(outputs, &mut problems);
    let Some(setup) = problems.note(Setup::load(input)) else { return Err(problems.into()) };
    let encoder = Encoder::new(&setup);
    let files = if leads { own_files(&encoder, &mut problems) } else { vec![] };
    targets.check_distinct(&setup.inputs, &request, files.iter().map(|(_, destination)| destination), &mut problems);
    problems.or(())?;
    setup.warnings.0.iter().for_each(|warning| on_event(Event::Warning(warning)));

    let titles = outputs.traces.is_some().then(|| encoder.titles());
    let run = Run { setup: &setup, encoder, files, began, writes_rows, fingerprint: None };
    let kernels = blastema_remd::kernels(&setup, DeviceKind::Cpu)?;
    targets.fill(titles, on_event, |listener| {
        request.on_each_rank(listener, |request, listener| run.as_rank(request, &kernels, listener))
    })
}

/// Those that the run file's `[output]` names.
fn own_files(encoder: &Encoder, problems: &mut Problems) -> Vec<(Stream, Destination)> {
    // One complaint is enough for a whole ladder of files.
    let examine = |stream: Stream| problems.note(Destination::new(&stream.path)).map(|it| (stream, it));
    encoder.streams().into_iter().map_while(examine).collect()
}

/// What `check` prints of a `remd` file, or `emit` for a stage, and the warnings. `None` for any other kind of file.
pub fn inspect_remd(input: &Path, stage: Option<Stage>) -> Result<Option<(String, Problems)>, Problems> {
    if !Setup::recognises(input) {
        return Ok(None);
    }
    let setup = Setup::load(input)?;
    let kernels = |device| blastema_remd::kernels(&setup, device);
    let text = match stage {
        None => setup.to_string(),
        Some(Stage::Kernels) => kernels(DeviceKind::Cpu)?.iter().map(|kernel| format!("{kernel}\n")).collect(),
        Some(Stage::C) => blastema_cpu::source(&kernels(DeviceKind::Cpu)?),
        Some(Stage::Cuda) => blastema_cuda::source(&kernels(DeviceKind::Gpu)?),
        Some(_) => return Err(Problem::new("a `remd` file has only the stages kernels, c and cuda").into()),
    };
    Ok(Some((text, setup.warnings)))
}

fn work(setup: &Setup, kernels: &[Kernel], ranks: usize) -> Work {
    let width = setup.atoms() as f64 * setup.replicas().div_ceil(ranks as u64) as f64;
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
    /// Of what a caller described without a file.
    fingerprint: Option<String>,
}

impl From<blastema_remd::Error> for Error {
    fn from(error: blastema_remd::Error) -> Self {
        match error {
            blastema_remd::Error::Failed(problem) => problem.into(),
            blastema_remd::Error::Ranks(error) => error.into(),
            blastema_remd::Error::Device(error) => Problem::new(error.to_string()).into(),
        }
    }
}

impl Run<'_> {
    fn identity(&self) -> blastema_checkpoint::Result<Identity> {
        let mut identity = Identity::default();
        identity.set_files("the input files", &self.setup.inputs)?;
        self.fingerprint.iter().for_each(|fingerprint| identity.set("the description", fingerprint));
        identity.set("the rows", if self.writes_rows { "at every exchange" } else { "none" });
        Ok(identity)
    }

    fn as_rank(
        &self,
        request: &DeviceRequest,
        kernels: &[Kernel],
        listener: &mut dyn Listener,
    ) -> Result<RemdSummary, Error> {
        let (setup, ranks) = (self.setup, &request.cluster.ranks);
        if !ranks.is_alone() {
            require_agreement(ranks, self.identity()?)?;
        }
        if ranks.leads() && ranks.size() as u64 > setup.replicas() {
            let message = format!("{} ranks are more than {} replicas can use", ranks.size(), setup.replicas());
            listener.event(Event::Warning(&Problem::new(message))).map_err(Error::Listener)?;
        }
        let mut keeper = Keeper::among(ranks, request.checkpoints.as_ref(), || self.identity())?;
        let velocity = [Simulation::first_velocity()];
        let (work, first_state) = (work(setup, kernels, ranks.size()), ranks.leads().then_some(&velocity[..]));
        let demand = Demand { work, kernels, first_state, loops_until: setup.total_steps() };
        request.on_first_fit(&demand, |opened, refusals| self.on(opened, request, refusals, &mut keeper, listener))
    }

    fn on(
        &self,
        opened: Opened,
        request: &DeviceRequest,
        refusals: &Problems,
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<Attempt<RemdSummary>, Error> {
        let (Opened { mut device, monitor, stops }, setup, ranks) = (opened, self.setup, &request.cluster.ranks);
        let (info, steps) = (device.info(), setup.total_steps());
        let mut simulation = match Simulation::new(setup, device.as_mut(), ranks.clone()) {
            Err(blastema_remd::Error::Device(error)) if !matches!(error, DeviceError::Invalid(_)) => {
                return Ok(Attempt::Unfit(Problem::new(error.to_string())));
            }
            simulation => simulation?,
        };
        let resumed_from = keeper.restore(state(&mut simulation, request, false)?, listener)?;
        match resumed_from {
            Some(step) => simulation.skip_to(step)?,
            None => simulation.start()?,
        }
        crate::run::announce(&info, steps, refusals, listener)?;
        if ranks.leads() {
            self.each_file(|stream, destination| destination.create()?.write_all(&self.encoder.header(stream)))?;
        }

        let (setup_s, stepping) = (self.began.elapsed().as_secs_f64(), Instant::now());
        self.take_steps(&mut simulation, request, &stops, keeper, listener)?;
        let stepping_s = stepping.elapsed().as_secs_f64();

        let tallies = simulation.tallies()?;
        if ranks.leads() {
            self.each_file(|stream, destination| {
                write(destination, vec![(None, self.encoder.trailer(stream, tallies.minimum.as_ref()))])?;
                destination.finish()
            })?;
        }
        let report = tallies.report(setup);
        report
            .warnings
            .iter()
            .try_for_each(|warning| listener.event(Event::Warning(warning)))
            .map_err(Error::Listener)?;
        Ok(Attempt::Done(RemdSummary {
            format: Summary::FORMAT,
            device: info.to_string(),
            ranks: ranks.size() as u32,
            step: setup.dynamics.step,
            steps,
            setup_s,
            stepping_s,
            digest: tallies.digest.to_string(),
            faults: Faults::from(monitor.counts()).over(ranks)?,
            resumed_from: resumed_from.unwrap_or(0),
            report,
        }))
    }

    /// Writes again the output from before a checkpoint, and takes the remaining steps. No batch runs past a stop.
    fn take_steps(
        &self,
        simulation: &mut Simulation,
        request: &DeviceRequest,
        stops: &[u64],
        keeper: &mut Keeper,
        listener: &mut dyn Listener,
    ) -> Result<(), Error> {
        keeper.replay(|record| {
            let unreadable = |_| Problem::new("the checkpoint's journal cannot be read");
            self.deliver(&postcard::from_bytes(record).map_err(unreadable)?, listener)
        })?;
        let mut length = (2e9 / work(self.setup, &[], 1).operations_per_step).clamp(LEAST_BATCH, 256.0);
        let mut has_warned = false;
        while !simulation.is_finished() {
            if simulation.has_outgrown_grid() && !std::mem::replace(&mut has_warned, true) {
                let problem = Problem::new("the atoms have crowded too unevenly for neighbour lists")
                    .help("trying all pairs gives the same result, but slowly; a new run from the last frame gets lists again");
                listener.event(Event::Warning(&problem)).map_err(Error::Listener)?;
            }
            let (began, first) = (Instant::now(), simulation.step());
            let stop = stops.iter().copied().find(|&stop| stop > first).unwrap_or(u64::MAX);
            let batch = simulation.advance(stop.min(keeper.next_stop(first)).min(first + length as u64))?;
            let step = simulation.step();
            if !batch.samples.is_empty() && (self.writes_rows || !self.files.is_empty()) {
                keeper.record(|| postcard::to_stdvec(&batch).expect("plain data can be encoded"))?;
                self.deliver(&batch, listener)?;
            }
            listener.event(Event::Progress { step }).map_err(Error::Listener)?;
            let fitting = (step - first) as f64 * BATCH_TIME.as_secs_f64() / began.elapsed().as_secs_f64();
            length = fitting.min(length * 16.0).max(length / 2.0).clamp(LEAST_BATCH, 1e9);
            keeper.keep(step, self.setup.total_steps(), state(simulation, request, true)?)?;
        }
        Ok(())
    }

    fn deliver(&self, batch: &Batch, listener: &mut dyn Listener) -> Result<(), Error> {
        if self.writes_rows {
            self.encoder.rows(batch).try_for_each(|(time, row)| listener.row(time, &row)).map_err(Error::Listener)?;
        }
        self.each_file(|stream, destination| write(destination, self.encoder.pieces(stream, batch)))
    }

    fn each_file(&self, act: impl Fn(&Stream, &Destination) -> io::Result<()>) -> Result<(), Error> {
        Ok(self.files.iter().try_for_each(|(stream, destination)| {
            act(stream, destination).map_err(|error| cannot_write(&destination.shown, &error))
        })?)
    }
}

fn state<'s>(simulation: &'s mut Simulation, request: &DeviceRequest, saves: bool) -> Result<State<'s>, Error> {
    if request.cluster.ranks.is_alone() || request.checkpoints.is_none() {
        return Ok(simulation.state().into());
    }
    let (device, portions) = simulation.portions(saves)?;
    Ok(State::Divided(device, portions))
}

/// It opens the file each time, since there may be more trajectories than a process can hold open.
fn write(destination: &Destination, pieces: Vec<Piece>) -> io::Result<()> {
    pieces.into_iter().filter(|(_, bytes)| !bytes.is_empty()).try_for_each(|(offset, bytes)| {
        let path = destination.partial.as_ref().unwrap_or(&destination.shown);
        let mut file = File::options().write(true).append(offset.is_none()).open(path)?;
        offset.map(|offset| file.seek(SeekFrom::Start(offset))).transpose()?;
        file.write_all(&bytes)
    })
}
