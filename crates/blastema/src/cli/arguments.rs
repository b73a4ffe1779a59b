//! The command line's grammar.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, Parser};
use clap_complete::Shell;

use super::Launcher;
use super::cluster::{Projecting, Sharing};
use super::completions::Offering;
use super::exec::Program;
use super::flint::Sweeping;
use super::new::Starting;
use super::remote::{Serving, checkpoints, protection};
use super::schema::Schema;
use crate::{
    Amount, Communicator, DeviceRequest, Devices, Equation, Given, Interval, Method, Options, Output, Outputs,
    Precision, Problem, Record, Safeguards, Stage, method_named, precision_named,
};

/// Runs physiological models on CPU vectors and GPUs, with the same bits on every device.
#[derive(Parser)]
#[command(name = "blastema", version, after_help = OVERVIEW)]
pub enum Command {
    /// Write a working example to start from
    New(Starting),
    /// Run a model or an experiment
    #[command(after_help = RUN_EXAMPLES)]
    Run {
        #[command(flatten)]
        input: Box<Input>,
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        run: Execution,
        #[command(flatten)]
        sharing: Sharing,
        #[command(flatten)]
        sweeping: Sweeping,
    },
    /// Draw a result as PNG, SVG or GIF
    Plot(Box<crate::Plot>),
    /// Load and compile only: report every problem, or the model's size, variables and units
    Check {
        #[command(flatten)]
        input: Input,
    },
    /// Say which devices this machine has, and how to get what is missing
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Convert traces or measures between CSV, Parquet, Zarr, VTK and ISD
    Convert {
        /// A result in any of those formats
        input: PathBuf,
        /// A .csv, .parquet, .zarr, .pvd or .isd file [default: CSV on standard output]
        output: Option<PathBuf>,
        /// Leave out the units, which CSV gives as `name (unit)`
        #[arg(long)]
        no_units: bool,
    },
    /// Run replica-exchange molecular dynamics
    Remd {
        /// The run file (.toml)
        file: PathBuf,
        #[command(flatten)]
        run: Execution,
    },
    /// Run a CUDA program on virtual GPUs, which compare results and survive lost workers
    Exec(Program),
    /// Offer this machine's devices to runs with --servers
    Serve(Serving),
    /// Make the token and certificates that servers and their clients share
    Credentials {
        /// Where to put them [default: $BLASTEMA_CREDENTIALS, or ~/.config/blastema/credentials]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Estimate a run's speed on a cluster, by timing one rank's share on one device
    Project(Projecting),
    /// Print a stage of the compiler; the text may change in any release
    Emit {
        #[command(flatten)]
        input: Input,
        /// What to print
        #[arg(value_enum, default_value = "kernels")]
        stage: Stage,
        /// The number of ranks, for the stage `partition`
        #[arg(long, value_name = "N", default_value = "2", value_parser = thread_count)]
        ranks: NonZeroUsize,
    },
    /// Print a JSON Schema, with which an editor completes and checks TOML files
    Schema {
        /// Which files it is for
        #[arg(value_enum, default_value = "experiment")]
        kind: Schema,
    },
    /// Print a script that makes a shell complete this command
    #[command(after_help = "To try it in bash:\n  source <(blastema completions bash)")]
    Completions {
        /// Which shell it is for
        shell: Shell,
    },
    /// What a run or a server starts
    #[command(hide = true)]
    Worker,
}

const OVERVIEW: &str = "\
To begin, `blastema new` writes an example and says how to run it.
`blastema -headless MODEL OUT.isd` runs a model as Flint does.

Exit status: 0 done; 1 the input or the run failed; 2 a wrong call; 3 some cells failed.";

const RUN_EXAMPLES: &str = "\
Examples:
  blastema run model.cellml --length \"1 s\" --record membrane.V -o beat.csv
  blastema run study.toml --measures measures.csv --report study.html
  blastema run study.toml -o wave.zarr --device gpu --checkpoint saved --resume";

#[derive(Args)]
pub struct Input {
    /// A model (CellML, SBML, PHML, ISML), SED-ML, OMEX or an experiment (.toml); options override it
    pub file: PathBuf,
    /// The end time, such as 500 or "0.5 s"; a bare number is in the model's own unit
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    length: Option<Amount>,
    /// The fixed time step
    #[arg(long, value_name = "H", allow_negative_numbers = true)]
    step: Option<Amount>,
    /// How to step [default: the model's own, else adaptive, or rush-larsen for coupled cells]
    #[arg(long, value_name = "M", value_parser = Offering(Method::ALL.map(Method::name), method_named))]
    method: Option<Method>,
    /// The relative tolerance of the adaptive method [default: 1e-7]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rtol: Option<Amount>,
    /// Its absolute tolerance [default: rtol / 10000, or less if all states start below 1]
    #[arg(long, value_name = "A", allow_negative_numbers = true)]
    atol: Option<Amount>,
    /// Interpolate costly functions of a voltage or a concentration: faster, and within 5e-5 of each
    #[arg(long)]
    tables: bool,
    /// f64, or f32 to compute rates in single precision: faster, and approximate [default: f64]
    #[arg(long, value_name = "P", hide_possible_values = true)]
    #[arg(value_parser = Offering(Precision::ALL.map(Precision::name), precision_named))]
    precision: Option<Precision>,
    /// Write a row at time 0 and then at this interval [default: every --step, or 1000 rows]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    every: Option<Amount>,
    /// Write a row at time 0 and then every N steps
    #[arg(long, value_name = "N", conflicts_with = "every")]
    granularity: Option<NonZeroU64>,
    /// A variable to write; repeat for more [default: the states]
    #[arg(long, value_name = "NAME")]
    record: Vec<String>,
    /// Change a constant or an initial value, such as "membrane.V=-80 mV" or "sodium.g=default/2"; repeat for more
    #[arg(long, value_name = "NAME=EXPR", value_parser = equation)]
    set: Vec<Equation>,
    /// Seed the model's random functions
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Execution {
    /// auto, interpreter, cpu, gpu or gpu:N, or a list such as gpu:0,1 to share the run; see `blastema devices`
    #[arg(long, value_name = "D", default_value = "auto", hide_possible_values = true, help_heading = "Device")]
    #[arg(value_parser = Offering(["auto", "interpreter", "cpu", "gpu"], str::parse::<Devices>))]
    device: Devices,
    /// Threads on the CPU [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count, help_heading = "Device")]
    threads: Option<NonZeroUsize>,
    /// The traces, as .csv, .parquet, .zarr, .pvd or .isd, or - [default: standard output, if no other output is named]
    #[arg(short, long, value_name = "FILE", display_order = 0)]
    output: Option<PathBuf>,
    /// A JSON file for the device, times, digest and final values, or -
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    tolerance: Safeguards,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Tables {
    /// The experiment's measures, a row for each cell, in any format of -o
    #[arg(long, value_name = "FILE")]
    measures: Option<PathBuf>,
    /// A CSV file for the final state, which an experiment can name as `initial`, or -
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,
    /// An HTML page with the run's pictures, measures and settings
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Tables {
    pub fn outputs(&self, run: &Execution) -> Outputs {
        let (measures, state) = (self.measures.as_deref().map(output), self.save_state.as_deref().map(output));
        let outputs = run.outputs();
        let traces = outputs
            .traces
            .filter(|_| run.output.is_some() || measures.is_none() && state.is_none() && self.report.is_none());
        Outputs { traces, measures, state, report: self.report.clone(), ..outputs }
    }
}

pub fn output(path: &std::path::Path) -> Output {
    if path.as_os_str() == "-" { Output::Standard } else { Output::File(path.into()) }
}

fn equation(text: &str) -> Result<Equation, Problem> {
    let (name, formula) = text.split_once('=').ok_or_else(|| Problem::new("write it as NAME=EXPR"))?;
    let name = name.trim();
    Ok(Equation { name: name.to_owned(), formula: Given::option(format!("--set {name}"), formula.parse()?) })
}

pub fn thread_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= 4096).ok_or("expected a number from 1 to 4096")
}

impl Input {
    pub fn options(&self) -> Options {
        let given = |label, amount: &Option<Amount>| amount.clone().map(|amount| Given::option(label, amount));
        Options {
            length: given("--length", &self.length),
            step: given("--step", &self.step),
            method: self.method.map(|method| Given::option("--method", method)),
            relative_tolerance: given("--rtol", &self.rtol),
            absolute_tolerance: given("--atol", &self.atol),
            tables: self.tables.then(|| Given::option("--tables", true)),
            precision: self.precision.map(|precision| Given::option("--precision", precision)),
            seed: self.seed,
            set: self.set.clone(),
            record: Record {
                variables: self.record.iter().map(|name| Given::option("--record", name.clone())).collect(),
                interval: given("--every", &self.every).map(Interval::Time).or(self.granularity.map(Interval::Steps)),
                ..Record::default()
            },
            ..Options::default()
        }
    }
}

impl Execution {
    pub fn device(&self, ranks: &Communicator, launcher: &Launcher) -> Result<DeviceRequest, Problem> {
        Ok(DeviceRequest {
            threads: self.threads,
            protection: protection(&self.tolerance, launcher)?,
            checkpoints: checkpoints(&self.tolerance)?,
            ..self.device.request(ranks.clone())
        })
    }

    pub fn outputs(&self) -> Outputs {
        let traces = self.output.as_deref().map(output).or(self.summary.is_none().then_some(Output::Standard));
        let summary = self.summary.as_deref().map(output);
        Outputs { traces, traces_by_default: self.output.is_none(), summary, ..Outputs::default() }
    }
}
