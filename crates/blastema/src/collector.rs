//! Keeps a run's rows in memory, and passes its news to a caller who may stop it.

use std::io;
use std::ops::ControlFlow;

use blastema_diagnostics::{Problem, Problems};
use indicatif::DecimalBytes;

use crate::source::Source;
use crate::{Error, Event, Listener, Table};

/// Less than this is not worth asking the system about.
const LARGE_BYTES: u64 = 16 << 20;

/// Hears a run's news. [`ControlFlow::Break`] ends the run with [`Error::Interrupted`].
pub type Watcher<'a> = &'a mut dyn FnMut(Event) -> ControlFlow<()>;

struct Collector<'a> {
    rows: Table,
    source: &'a Source,
    watcher: Watcher<'a>,
    is_stopped: bool,
}

impl Listener for Collector<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.rows.row(time, values)
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        let reply = match event {
            Event::Warning(warning) => (self.watcher)(Event::Warning(&self.source.locate(warning.clone()))),
            _ => (self.watcher)(event),
        };
        self.is_stopped |= reply.is_break();
        if self.is_stopped { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

/// An empty table with room for `rows`, if the machine has that and room for `added` more.
pub(crate) fn room_for(rows: u64, added: u64, width: u64) -> Result<Table, Problem> {
    let (bytes, mut table) = (rows.saturating_add(added).saturating_mul(width + 1).saturating_mul(8), Table::default());
    let fits = bytes < LARGE_BYTES || blastema_device::host_free_bytes().is_none_or(|free| bytes <= free);
    if fits && table.values.try_reserve_exact(rows.saturating_mul(width) as usize).is_ok() {
        return Ok(table);
    }
    let message = format!("the traces need {} of memory, more than this machine has free", DecimalBytes(bytes));
    Err(Problem::new(message).help("record fewer variables, cells or times, or let the command write them to a file"))
}

/// Tells of `warnings`, runs, and adds the rows to a table.
pub(crate) fn collect<T>(
    rows: Table,
    source: &Source,
    warnings: &Problems,
    watcher: Watcher,
    run: impl FnOnce(&mut dyn Listener) -> Result<T, Error>,
) -> Result<(Table, T), Error> {
    let mut collector = Collector { rows, source, watcher, is_stopped: false };
    let told = warnings.0.iter().try_for_each(|warning| collector.event(Event::Warning(warning)));
    match told.map_err(Error::Listener).and_then(|()| run(&mut collector)) {
        Ok(result) => Ok((collector.rows, result)),
        Err(_) if collector.is_stopped => Err(Error::Interrupted),
        Err(Error::Failed(problems)) => Err(source.locate_all(problems).into()),
        Err(error) => Err(error),
    }
}
