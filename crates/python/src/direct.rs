//! Does work on the caller's own thread, without the GIL.
//!
//! On a busy machine, handing a short run to another thread and back takes longer than the run.

use std::ops::ControlFlow;
use std::time::Instant;

use blastema::{Event, Watcher};
use pyo3::prelude::*;

use crate::supervisor::{POLL, exception_for, tell_progress};

/// Like [`crate::supervisor::supervise`], but signals wait for the work's next news. `None` if `work` declines.
pub fn attempt<T: Send>(
    listener: &Bound<PyAny>,
    work: impl FnOnce(Watcher) -> Option<Result<T, blastema::Error>> + Send,
) -> PyResult<Option<T>> {
    let (py, listener) = (listener.py(), listener.as_unbound());
    let (mut all_steps, mut exception, mut polled) = (None, None, Instant::now());
    let mut watcher = |event: Event| {
        let told = match event {
            Event::Started { steps, .. } => {
                all_steps = Some(steps);
                Ok(())
            }
            Event::Progress { .. } if polled.elapsed() < POLL => Ok(()),
            Event::Progress { step } => Python::attach(|py| {
                py.check_signals()?;
                tell_progress(listener.bind(py), step, all_steps.unwrap_or(0)).map(|()| polled = Instant::now())
            }),
            Event::Warning(warning) => Python::attach(|py| {
                py.check_signals()?;
                listener.call_method1(py, "warn", (warning.to_string(),)).map(drop)
            }),
        };
        exception = exception.take().or(told.err());
        if exception.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let outcome = py.detach(|| work(&mut watcher));
    exception.map_or_else(|| py.check_signals(), Err)?;
    outcome.transpose().map_err(|error| exception_for(&error, all_steps.is_some()))
}
