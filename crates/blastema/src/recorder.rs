//! Hands each output its part of a run's rows, to be written on a thread of its own.

use std::io;
use std::ops::Range;

use blastema_results::{Layout, RowWriter};

use crate::background::{Background, Scribe};
use crate::files::output_error;
use crate::rows::TableOutput;
use crate::{Error, Event, Listener};

/// Rows are passed on once they have so many values, and whenever the run tells its progress.
const BATCH_VALUES: usize = 1 << 17;
const BATCHES: usize = 4;

/// Which rows and columns of a run an output has.
#[derive(Clone)]
pub(crate) struct Selection {
    pub columns: Range<usize>,
    pub first: u64,
    pub stride: u64,
    /// The time of a last row that it has in any case.
    pub end: Option<f64>,
}

impl Selection {
    /// Rows count from 0.
    pub fn of<'v>(&self, row: u64, time: f64, values: &'v [f64]) -> Option<&'v [f64]> {
        let is_due = row.checked_sub(self.first).is_some_and(|rows| rows.is_multiple_of(self.stride));
        (is_due || self.end == Some(time)).then(|| &values[self.columns.clone()])
    }
}

pub(crate) struct Tap<'a> {
    pub output: &'a TableOutput,
    pub layout: Layout,
    pub selection: Selection,
}

struct RowScribe {
    writer: RowWriter,
    width: usize,
}

impl Scribe for RowScribe {
    /// Rows, each with its time in front.
    type Batch = Vec<f64>;

    fn write(&mut self, rows: &Vec<f64>) -> io::Result<()> {
        rows.chunks(1 + self.width).try_for_each(|row| self.writer.row(row[0], &row[1..]))?;
        self.writer.flush()
    }

    fn close(self) -> io::Result<()> {
        self.writer.finish()
    }
}

struct Open {
    background: Background<RowScribe>,
    waiting: Vec<f64>,
}

impl Open {
    fn pass_on(&mut self) -> io::Result<()> {
        let mut batch = self.background.take()?;
        std::mem::swap(&mut batch, &mut self.waiting);
        self.waiting.clear();
        self.background.send(batch)
    }
}

/// Opens its files only when stepping starts, so that a refused run leaves an earlier one's files alone.
pub(crate) struct Recorder<'a> {
    taps: &'a [Tap<'a>],
    open: Vec<Open>,
    rows: u64,
    has_started: bool,
    on_event: &'a mut dyn FnMut(Event),
}

impl<'a> Recorder<'a> {
    pub fn new(taps: &'a [Tap<'a>], on_event: &'a mut dyn FnMut(Event)) -> Self {
        Self { taps, open: vec![], rows: 0, has_started: false, on_event }
    }

    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// Tries all, so that one broken output costs the others no row.
    fn on_each(&mut self, mut act: impl FnMut(&Tap, &mut Open) -> io::Result<()>) -> io::Result<()> {
        let mut outcome = Ok(());
        for (tap, open) in self.taps.iter().zip(&mut self.open) {
            outcome = outcome.and(act(tap, open).map_err(|error| tap.output.blame(error)));
        }
        outcome
    }

    /// Writes what is left. The files keep their `.partial` names.
    pub fn close(mut self) -> Result<(), Error> {
        self.on_each(|_, open| open.pass_on().and_then(|()| open.background.finish())).map_err(output_error)
    }
}

impl Listener for Recorder<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        let row = self.rows;
        self.rows += 1;
        self.on_each(|tap, open| {
            let Some(values) = tap.selection.of(row, time, values) else { return Ok(()) };
            open.waiting.push(time);
            open.waiting.extend_from_slice(values);
            if open.waiting.len() >= BATCH_VALUES { open.pass_on() } else { Ok(()) }
        })
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        (self.on_event)(event);
        if matches!(event, Event::Started { .. }) && !self.has_started {
            for Tap { output, layout, selection } in self.taps {
                let start = || {
                    let writer = RowWriter::new(output.format, output.open()?, layout.clone())?;
                    Background::start(RowScribe { writer, width: selection.columns.len() }, BATCHES)
                };
                self.open.push(Open { background: start().map_err(|error| output.blame(error))?, waiting: vec![] });
            }
            self.has_started = true;
        }
        self.on_each(|_, open| open.pass_on())
    }
}
