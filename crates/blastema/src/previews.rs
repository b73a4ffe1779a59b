//! As many of a run's rows as a report can show, kept in memory.

use std::io;

use blastema_diagnostics::Problems;
use blastema_results::{Layout, Results, Traces};

use crate::files::Destination;
use crate::recorder::Selection;
use crate::{Event, Job, Listener, Table};

#[derive(Default)]
pub(crate) struct Previews(Vec<(Selection, Layout, Table)>);

/// Fills them, and passes everything on.
pub(crate) struct Beside<'a> {
    previews: &'a mut Previews,
    listener: &'a mut dyn Listener,
    rows: u64,
}

impl Previews {
    pub fn of(job: &Job) -> Self {
        let previews = job.study().recordings.iter().filter_map(|recording| {
            let all = job.selection(recording);
            let thinned = Selection { stride: all.stride.saturating_mul(recording.preview?), ..all };
            Some((thinned, job.layout(recording), Table::default()))
        });
        Self(previews.collect())
    }

    pub fn beside<'a>(&'a mut self, listener: &'a mut dyn Listener) -> Beside<'a> {
        Beside { previews: self, listener, rows: 0 }
    }

    /// Whole fields are read from their finished folders, a frame at a time.
    pub fn with_fields<'a>(self, folders: impl Iterator<Item = &'a Destination>) -> Result<Vec<Traces>, Problems> {
        let kept = self.0.into_iter().map(|(_, layout, rows)| Traces::in_memory(layout, rows.times, rows.values));
        let mut all: Vec<Traces> = kept.collect();
        for folder in folders {
            if let Results::Traces(traces) = blastema_results::open(&folder.complete)? {
                all.push(traces);
            }
        }
        Ok(all)
    }
}

impl Listener for Beside<'_> {
    fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        for (selection, _, rows) in &mut self.previews.0 {
            selection.of(self.rows, time, values).map_or(Ok(()), |values| rows.row(time, values))?;
        }
        self.rows += 1;
        self.listener.row(time, values)
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        self.listener.event(event)
    }
}
