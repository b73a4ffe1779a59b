//! `blastema convert`.

use std::io;
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_results::{Format, Heading, Results, frames_folder, sidecar_path};

use crate::files::Taken;
use crate::rows::TableOutput;
use crate::{Error, Output};

/// Tells a fault of the input from one of the output.
enum Stop {
    Reading(Problem),
    Writing(io::Error),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Reading(problem)
    }
}

/// All that reading a result may read.
pub(crate) fn result_files(path: &Path) -> Vec<PathBuf> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let is_series = [path, &real].iter().any(|path| matches!(Format::of(path), Ok(Format::Vtk)));
    vec![path.into(), if is_series { frames_folder(&real) } else { sidecar_path(path) }]
}

/// Writes traces or measures in the format of the output's extension, with the same bits. CSV gets `name (unit)`.
pub fn convert(input: &Path, output: &Output, with_units: bool) -> Result<(), Error> {
    let mut problems = Problems::default();
    let (results, output) = (problems.note(blastema_results::open(input)), problems.note(TableOutput::new(output)));
    let Some((results, output)) = results.zip(output) else { return Err(problems.into()) };
    output.destination.iter().try_for_each(|destination| Taken::by_inputs(&result_files(input)).add(destination))?;
    let output = TableOutput { titled_units: true, ..output };
    let strip = |heading: &mut Heading| heading.unit.retain(|_| with_units);
    match results {
        Results::Table(mut table) => {
            table.columns.iter_mut().for_each(|column| strip(&mut column.heading));
            output.write_table(&table)
        }
        Results::Traces(traces) => {
            let (mut layout, mut unread) = (traces.layout.clone(), None);
            layout.variables.iter_mut().chain([&mut layout.time]).for_each(strip);
            let written = output.write_rows(&layout, |writer| {
                traces.each_row(|time, row| writer.row(time, row).map_err(Stop::Writing)).map_err(|stop| match stop {
                    Stop::Writing(error) => error,
                    Stop::Reading(problem) => io::Error::other(unread.insert(problem).clone()),
                })
            });
            unread.map_or(written, |problem| Err(problem.into()))
        }
    }
}
