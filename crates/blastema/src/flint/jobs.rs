//! The results of a sweep's jobs, as one table or as Flint's folders.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;
use blastema_formats::sweep::Task;
use blastema_formats::table::Heading;

use super::BestJob;
use super::spool::Spool;
use crate::Error;
use crate::files::{Destination, Taken, cannot_write};
use crate::rows::{Format, TableOutput};

const SUM_OF_SQUARES: &str = "sum_of_squares";
const JOB_FILES: [&str; 3] = ["values.txt", "sum_of_squares.txt", "out.isd"];

/// Checks every file that so many jobs would write.
pub fn check_folders(task: &Path, jobs: usize, taken: &Taken) -> Result<(), Problem> {
    // What is in the way exists already, or is an output whose folder does.
    let folders = (0..jobs).map(|job| job_folder(task, job)).filter(|folder| folder.exists());
    let mut files = folders.flat_map(|folder| JOB_FILES.map(|name| folder.join(name)));
    taken.check_future(&job_folder(task, 0).join(JOB_FILES[0]))?;
    files.try_for_each(|file| taken.check_future(&file).and_then(|()| Destination::new(&file).map(drop)))
}

/// `job` counts from 0.
pub fn job_folder(task: &Path, job: usize) -> PathBuf {
    (job as u32 + 1).to_be_bytes().iter().fold(task.to_owned(), |path, byte| path.join(format!("{byte:02x}")))
}

pub struct Results<'a> {
    pub task: &'a Task,
    pub headings: &'a [Heading],
    pub spool: &'a Spool,
    pub width: usize,
    /// By job; empty without target data.
    pub sums: Vec<f64>,
}

impl Results<'_> {
    fn parameters(&self, job: usize) -> impl Iterator<Item = (String, f64)> {
        self.task.parameters.iter().map(move |parameter| (parameter.name.clone(), parameter.values[job]))
    }

    fn rows(&self, job: usize, mut write: impl FnMut(f64, &[f64]) -> io::Result<()>) -> io::Result<()> {
        let values = self.spool.job(job)?;
        let mut rows = self.spool.times.iter().zip(values.chunks(self.width.max(1)));
        rows.try_for_each(|(&time, row)| write(time, &row[..self.headings.len() - 1]))
    }

    pub fn write_table(&self, table: &TableOutput) -> Result<(), Error> {
        let distinct = |name: String| match ["job", "time", SUM_OF_SQUARES].contains(&name.as_str()) {
            true => format!("parameter:{name}"),
            false => name,
        };
        let names =
            self.parameters(0).map(|(name, _)| distinct(name)).chain(self.sums.first().map(|_| SUM_OF_SQUARES.into()));
        let leading = std::iter::once("job".into()).chain(names).map(|name| Heading { name, unit: String::new() });
        table.write(&leading.chain(self.headings.iter().cloned()).collect::<Vec<_>>(), |writer| {
            (0..self.task.jobs).try_for_each(|job| {
                let mut row: Vec<f64> = self.parameters(job).map(|(_, value)| value).collect();
                row.extend(self.sums.get(job));
                let leading = row.len();
                self.rows(job, |time, values| {
                    row.truncate(leading);
                    row.extend([time].iter().chain(values));
                    writer.row(job as f64 + 1.0, &row)
                })
            })
        })
    }

    /// The rows go first and come last, so a folder that has them is complete and all from one sweep.
    pub fn write_job(&self, folder: &Path, job: usize) -> Result<(), Error> {
        let folder = job_folder(folder, job);
        std::fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, &error))?;
        let [values, sum, rows] =
            JOB_FILES.map(|name| Destination::new(&folder.join(name)).map(Destination::unsecured));
        let (values, sum, rows) = (values?, sum?, rows?);
        rows.remove().and_then(|()| sum.remove()).map_err(|error| cannot_write(&folder, &error))?;
        let lines: String = self.parameters(job).map(|(name, value)| format!("{name}={value}\n")).collect();
        values.write_whole(|mut file| file.write_all(lines.as_bytes()))?;
        self.sums.get(job).map_or(Ok(()), |value| sum.write_whole(|mut file| writeln!(file, "{value:?}")))?;
        let output = TableOutput { destination: Some(rows), format: Format::Isd, titled_units: false };
        output.write(self.headings, |writer| self.rows(job, |time, values| writer.row(time, values)))
    }

    pub fn best(&self) -> Option<BestJob> {
        let (job, &sum) =
            self.sums.iter().enumerate().filter(|(_, sum)| sum.is_finite()).min_by(|a, b| a.1.total_cmp(b.1))?;
        Some(BestJob { number: job + 1, sum_of_squares: sum, parameters: self.parameters(job).collect() })
    }
}
