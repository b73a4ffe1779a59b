//! `--checkpoint` and `--resume`, for any kind of run: when to save, and what to tell the user.

use std::io;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use blastema_checkpoint::{Identity, Part, Start, Store};
use blastema_cluster::Communicator;
use blastema_device::{Device, Portion, Span};
use blastema_diagnostics::Problem;

use crate::{Error, Event, Listener};

/// Without a given interval, a checkpoint is saved this often, or less if that would take over a twentieth of the run.
const USUAL_INTERVAL: Duration = Duration::from_secs(60);
const INTERVAL_PER_COST: u32 = 20;

/// Durable checkpoints. See `docs/checkpoints.md`.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    /// It belongs to one run, and is made if it is not there.
    pub folder: PathBuf,
    /// In steps; by the clock if absent.
    pub every: Option<NonZeroU64>,
    /// Whether to continue from the last checkpoint, if there is one.
    pub resume: bool,
    /// Once this is set, by a signal handler for one, the run saves a checkpoint and ends with an error.
    pub interrupted: Arc<AtomicBool>,
}

impl From<blastema_checkpoint::Error> for Error {
    fn from(error: blastema_checkpoint::Error) -> Self {
        use blastema_checkpoint::Error::{File, Foreign, Unfinished};
        let problem = Problem::new(error.to_string());
        Self::from(match error {
            Unfinished { .. } => problem.help("add --resume to continue it, or delete the folder to start again"),
            Foreign { .. } => problem.help("repeat that run's command, or give --checkpoint another folder"),
            File { .. } => problem.help("any earlier checkpoint is whole, and --resume continues from it"),
            _ => problem,
        })
    }
}

/// What a checkpoint holds.
pub(crate) enum State<'a> {
    Whole(&'a mut dyn Device, Vec<Span>),
    /// One of several ranks', all of which make the same calls.
    Divided(&'a mut dyn Device, Vec<Portion>),
}

impl<'a> From<(&'a mut dyn Device, Vec<Span>)> for State<'a> {
    fn from((device, spans): (&'a mut dyn Device, Vec<Span>)) -> Self {
        Self::Whole(device, spans)
    }
}

/// A run's checkpoints. Without [`Checkpoints`] it does nothing, so that a run needs no second path.
pub(crate) struct Keeper(Option<Active>);

struct Active {
    asked: Checkpoints,
    ranks: Communicator,
    /// The leader's.
    store: Option<Store>,
    /// The step of the last checkpoint.
    saved: Option<u64>,
    due: Instant,
}

impl Keeper {
    /// Refuses a folder that belongs to another run, and changes nothing in it.
    /// The leader holds the folder and decides when to save.
    pub fn among(
        ranks: &Communicator,
        asked: Option<&Checkpoints>,
        identity: impl FnOnce() -> blastema_checkpoint::Result<Identity>,
    ) -> Result<Self, Error> {
        let Some(asked) = asked.cloned() else { return Ok(Self(None)) };
        let start = if asked.resume { Start::Resume } else { Start::Afresh };
        let store = ranks.leads().then(|| Store::open(&asked.folder, identity()?, start)).transpose()?;
        Ok(Self(Some(Active { asked, ranks: ranks.clone(), store, saved: None, due: Instant::now() + USUAL_INTERVAL })))
    }

    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    fn store(&mut self) -> Option<&mut Store> {
        self.0.as_mut()?.store.as_mut()
    }

    /// Overwrites the state with the checkpoint to resume from, if there is one, and returns its step.
    pub fn restore<'a>(
        &mut self,
        state: impl Into<State<'a>>,
        listener: &mut dyn Listener,
    ) -> Result<Option<u64>, Error> {
        let Some(Active { asked, ranks, store, saved, .. }) = &mut self.0 else { return Ok(None) };
        let damaged = store.iter().flat_map(Store::damaged).filter(|_| asked.resume);
        let mut warnings: Vec<String> =
            damaged.map(|path| format!("`{}` is damaged and is not used", path.display())).collect();
        warnings.extend(store.as_ref().and_then(Store::other_release).map(|release| {
            format!(
                "the checkpoint is from Blastema {release}, so the last bits may differ from those of an unbroken run"
            )
        }));
        for warning in warnings {
            listener.event(Event::Warning(&Problem::new(warning))).map_err(Error::Listener)?;
        }
        *saved = match state.into() {
            State::Whole(device, spans) => store.as_mut().map_or(Ok(None), |store| store.begin(device, &spans))?,
            State::Divided(device, portions) => {
                let source = ranks.broadcast(|| store.as_ref().and_then(Store::source))?;
                source.iter().try_for_each(|source| source.restore(device, &portions))?;
                // Nothing is dropped from the folder until every rank has what it needs.
                ranks.gather(())?;
                store.as_mut().map(Store::begin_restored).transpose()?;
                source.map(|source| source.step)
            }
        };
        Ok(*saved)
    }

    /// Hands over all the records from before the checkpoint.
    pub fn replay(&mut self, receive: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        self.store().map_or(Ok(()), |store| store.replay(receive)?)
    }

    /// Notes a piece of output, for a resumed run to write again.
    pub fn record(&mut self, record: impl FnOnce() -> Vec<u8>) -> Result<(), Error> {
        self.store().map_or(Ok(()), |store| Ok(store.record(&record())?))
    }

    /// Ctrl-C on a pipeline also ends the reader of the rows. That must not cost the checkpoint, which has them all.
    pub fn excuse(&self, written: io::Result<()>) -> io::Result<()> {
        let interrupted = self.0.as_ref().is_some_and(|active| active.asked.interrupted.load(Ordering::Relaxed));
        written
            .or_else(|error| if interrupted && error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }

    /// The step after `step` at which the run must call [`Self::keep`], at the latest.
    pub fn next_stop(&self, step: u64) -> u64 {
        let every = self.0.as_ref().and_then(|active| active.asked.every);
        every.map_or(u64::MAX, |every| (step / every + 1).saturating_mul(every.get()))
    }

    /// Whether the run should call [`Self::keep`] as soon as it can.
    pub fn is_due(&self) -> bool {
        let late = |active: &Active| active.asked.every.is_none() && Instant::now() >= active.due;
        self.0.as_ref().is_some_and(|active| late(active) || active.asked.interrupted.load(Ordering::Relaxed))
    }

    /// Saves a checkpoint if one is due after `step` of `steps`, and ends the run if it has been interrupted.
    pub fn keep<'a>(&mut self, step: u64, steps: u64, state: impl Into<State<'a>>) -> Result<(), Error> {
        let due = self.is_due();
        let Some(Active { asked, ranks, store, saved, due: next }) = &mut self.0 else { return Ok(()) };
        let (due, interrupted) = ranks.broadcast(|| (due, asked.interrupted.load(Ordering::Relaxed)))?;
        let finished = step >= steps;
        let on_interval = asked.every.is_some_and(|every| step % every == 0);
        if (due || interrupted || finished || on_interval) && *saved != Some(step) {
            let began = Instant::now();
            match state.into() {
                State::Whole(device, spans) => {
                    store.iter_mut().try_for_each(|store| store.save(step, finished, device, &spans))?
                }
                State::Divided(device, portions) => {
                    let parts = ranks.gather(Part::write(&asked.folder, step, ranks.rank(), device, &portions)?)?;
                    store
                        .as_mut()
                        .map_or(Ok(()), |store| store.save_parts(step, finished, device, &portions, parts))?;
                }
            }
            (*saved, *next) = (Some(step), Instant::now() + USUAL_INTERVAL.max(began.elapsed() * INTERVAL_PER_COST));
        }
        if interrupted && !finished {
            let message =
                format!("interrupted at step {step} of {steps}, with a checkpoint in `{}`", asked.folder.display());
            return Err(Problem::new(message).help("the same command with --resume continues from there").into());
        }
        Ok(())
    }
}

/// A row as a record: its time and its values, little-endian.
pub(crate) fn row_record(time: f64, values: &[f64]) -> Vec<u8> {
    [time].iter().chain(values).flat_map(|value| value.to_le_bytes()).collect()
}

pub(crate) fn replay_row(record: &[u8], listener: &mut dyn Listener) -> Result<(), Error> {
    let numbers: Vec<f64> = record.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
    let (&time, values) = numbers.split_first().ok_or_else(|| Error::Listener(io::ErrorKind::InvalidData.into()))?;
    listener.row(time, values).map_err(Error::Listener)
}
