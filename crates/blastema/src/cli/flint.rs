//! The options and commands that come from Flint.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::{Args, Parser};

use super::DONE;
use super::cluster::as_rank;
use super::console::{Console, say};
use crate::{Cluster, DeviceRequest, Error, Event, Headless, Options, Output, Outputs, Sweep};

#[derive(Args)]
#[command(next_help_heading = "Sweeps")]
pub struct Sweeping {
    /// Run FILE as a PHSP sweep, with the tasks of this SED-ML file in Flint's dialect
    #[arg(long, value_name = "FILE")]
    sedml: Option<PathBuf>,
    /// Write Flint's folder of jobs; a table is then written only to a file given with -o
    #[arg(long, value_name = "DIR", requires = "sedml")]
    jobs: Option<PathBuf>,
    /// Run only the Nth task
    #[arg(long, value_name = "N", requires = "sedml")]
    task: Option<usize>,
}

impl Sweeping {
    pub fn of(self, phsp: &Path, options: Options) -> Option<Sweep> {
        Some(Sweep { phsp: phsp.to_owned(), sedml: self.sedml?, task: self.task, folder: self.jobs, options })
    }
}

/// Returns how many jobs failed.
pub fn sweep(sweep: &Sweep, device: &DeviceRequest, mut outputs: Outputs) -> Result<u64, Error> {
    outputs.traces.take_if(|traces| *traces == Output::Standard && sweep.folder.is_some());
    let mut console = Console::for_run(device, &outputs);
    let outcomes = sweep.run(device, &outputs, &mut |event| console.show(event))?;
    drop(console);
    for (task, best) in outcomes.iter().filter_map(|outcome| Some((outcome.task, outcome.best.as_ref()?))) {
        let values: String = best.parameters.iter().map(|(name, value)| format!(", {name} = {value}")).collect();
        say(format_args!(
            "task {task}: job {} fits best, with a sum of squares of {:?}{values}",
            best.number, best.sum_of_squares
        ));
    }
    let failed = outcomes.iter().map(|outcome| outcome.summary.failed_cells).sum();
    if failed > 0 && device.cluster.ranks.leads() {
        say("note: cells count from 0 and jobs from 1, so cell N is job N + 1");
    }
    Ok(failed)
}

/// Runs a model as Flint's command of this name does.
#[derive(Parser)]
#[command(bin_name = "blastema -headless")]
pub struct HeadlessCall {
    model: PathBuf,
    /// The ISD file to write
    output: PathBuf,
    /// Write a row every N steps
    #[arg(short, value_name = "N")]
    granularity: Option<NonZeroU64>,
    /// A file that lists the columns, one on each line, as a module id, a space and a name
    #[arg(short = 's', value_name = "FILE")]
    columns: Option<PathBuf>,
    /// A file for error messages
    #[arg(short, value_name = "FILE")]
    errors: Option<PathBuf>,
}

impl HeadlessCall {
    pub fn execute(self) -> Result<u8, Error> {
        let Self { model, output, granularity, columns, errors } = self;
        let headless = Headless { model, output, granularity, columns, errors };
        as_rank(|ranks| {
            let leads = ranks.leads();
            let cluster = Cluster { ranks: ranks.clone(), ..Cluster::default() };
            let mut warn = |event: Event| {
                if let (Event::Warning(problem), true) = (event, leads) {
                    say(format_args!("warning: {problem}"));
                }
            };
            headless.run(DeviceRequest { cluster, ..DeviceRequest::default() }, &mut warn).map(|_| DONE)
        })
    }
}
