//! Does work on another thread, while the caller's waits without the GIL and attends to signals and progress.
//!
//! That thread has the stack that the library needs, and never touches Python. So a busy interpreter cannot hold up a
//! run, and Ctrl-C is answered even while a compiler is at work. No signal handler is changed.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use blastema::{Event, Log, Problems, STACK_BYTES};
use pyo3::prelude::*;

use crate::{Error, RunError};

pub const POLL: Duration = Duration::from_millis(50);
/// Work that has not stopped this long after an exception is left to end by itself.
const PATIENCE: Duration = Duration::from_millis(750);

type Work = Box<dyn FnOnce() + Send>;

/// A thread that does work until this is dropped.
struct Helper {
    /// A forked child does not have its parent's threads.
    process: u32,
    inbox: Sender<Work>,
}

thread_local! {
    /// Starting a thread for each call would cost more than a small run.
    static IDLE: Cell<Option<Helper>> = const { Cell::new(None) };
}

impl Helper {
    fn take() -> PyResult<Self> {
        let process = std::process::id();
        match IDLE.take() {
            Some(helper) if helper.process == process => return Ok(helper),
            // Its channel may have been locked at the fork.
            inherited => std::mem::forget(inherited),
        }
        let (inbox, work) = channel::<Work>();
        let thread = std::thread::Builder::new().name("blastema".into()).stack_size(STACK_BYTES);
        thread.spawn(|| work.into_iter().for_each(|work| work()))?;
        Ok(Self { process, inbox })
    }
}

enum News {
    Warning(String),
    Log(String),
    Done,
}

#[derive(Default)]
struct Shared {
    is_stopping: AtomicBool,
    /// What asks a run with checkpoints to save one and stop.
    interrupted: OnceLock<Arc<AtomicBool>>,
    steps: OnceLock<u64>,
    step: AtomicU64,
}

/// The work's side.
pub struct Reporter {
    news: Sender<News>,
    shared: Arc<Shared>,
}

impl Reporter {
    pub fn warn_of(&self, warnings: &Problems) {
        warnings.0.iter().for_each(|warning| _ = self.news.send(News::Warning(warning.to_string())));
    }

    pub fn log(&self) -> Log {
        let news = self.news.clone();
        Arc::new(move |line| _ = news.send(News::Log(line.into())))
    }

    pub fn stop_through(&self, interrupted: Arc<AtomicBool>) {
        _ = self.shared.interrupted.set(interrupted);
    }

    pub fn hear(&self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Warning(warning) => _ = self.news.send(News::Warning(warning.to_string())),
            Event::Started { steps, .. } => _ = self.shared.steps.set(steps),
            Event::Progress { step } => self.shared.step.store(step, Relaxed),
        }
        if self.shared.is_stopping.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Also after a panic.
impl Drop for Reporter {
    fn drop(&mut self) {
        _ = self.news.send(News::Done);
    }
}

/// `listener` has the methods `warn`, `log` and `progress`. An exception from it or from a signal stops the work.
pub fn supervise<T: Send + 'static>(
    listener: &Bound<PyAny>,
    work: impl FnOnce(&Reporter) -> Result<T, blastema::Error> + Send + 'static,
) -> PyResult<T> {
    let (helper, shared) = (Helper::take()?, Arc::<Shared>::default());
    let ((sender, mut news), (answer, answers)) = (channel(), channel());
    let reporter = Reporter { news: sender, shared: shared.clone() };
    _ = helper.inbox.send(Box::new(move || _ = answer.send(work(&reporter))));

    if let Err(exception) = attend(listener, &shared, &mut news) {
        let Some(interrupted) = shared.interrupted.get() else {
            shared.is_stopping.store(true, Relaxed);
            let deadline = Instant::now() + PATIENCE;
            while let Ok(News::Log(_) | News::Warning(_)) =
                receive(listener.py(), &mut news, deadline.saturating_duration_since(Instant::now()))
            {}
            return Err(exception);
        };
        // A second exception does not wait for the checkpoint.
        interrupted.store(true, Relaxed);
        await_end(listener.py(), &mut news)?;
        if let Ok(Err(error)) = answers.try_recv() {
            listener.call_method1("log", (error.to_string(),))?;
        }
        return Err(exception);
    }
    let bug = |_| Error::new_err("this is a bug in Blastema; please report it with the input that caused it");
    let outcome = answers.try_recv().map_err(bug)?;
    IDLE.set(Some(helper));
    outcome.map_err(|error| exception_for(&error, shared.steps.get().is_some()))
}

pub fn exception_for(error: &blastema::Error, has_started: bool) -> PyErr {
    if has_started { RunError::new_err(error.to_string()) } else { Error::new_err(error.to_string()) }
}

pub fn tell_progress(listener: &Bound<PyAny>, step: u64, steps: u64) -> PyResult<()> {
    listener.call_method1("progress", (step as f64 / steps.max(1) as f64,)).map(drop)
}

fn receive(py: Python, news: &mut Receiver<News>, timeout: Duration) -> Result<News, RecvTimeoutError> {
    py.detach(move || news.recv_timeout(timeout))
}

fn attend(listener: &Bound<PyAny>, shared: &Shared, news: &mut Receiver<News>) -> PyResult<()> {
    loop {
        let received = receive(listener.py(), news, POLL);
        // Ctrl-C also ends a compiler that is running, and what the run says of that is beside the point.
        listener.py().check_signals()?;
        match (received, shared.steps.get()) {
            (Ok(News::Warning(text)), _) => drop(listener.call_method1("warn", (text,))?),
            (Ok(News::Log(line)), _) => drop(listener.call_method1("log", (line,))?),
            (Ok(News::Done) | Err(RecvTimeoutError::Disconnected), _) => return Ok(()),
            (Err(RecvTimeoutError::Timeout), None) => {}
            (Err(RecvTimeoutError::Timeout), Some(&steps)) => {
                tell_progress(listener, shared.step.load(Relaxed), steps)?
            }
        }
    }
}

fn await_end(py: Python, news: &mut Receiver<News>) -> PyResult<()> {
    while !matches!(receive(py, news, POLL), Ok(News::Done) | Err(RecvTimeoutError::Disconnected)) {
        py.check_signals()?;
    }
    Ok(())
}
