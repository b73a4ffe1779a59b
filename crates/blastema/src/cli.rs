//! The `blastema` command: a thin shell over the rest of this library.

mod arguments;
mod cluster;
mod completions;
mod console;
mod exec;
mod flint;
mod new;
mod remote;
mod schema;
mod slips;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use crate::{Error, Job, Output, Outputs, Purpose, STACK_BYTES, Simulations, Stage, Survey};
use arguments::{Command, Input};
use cluster::as_rank;
use console::{Console, printable, report, say};
use flint::HeadlessCall;

const DONE: u8 = 0;
const FAILED: u8 = 1;
const WRONG_CALL: u8 = 2;
const SOME_CELLS_FAILED: u8 = 3;

/// How to start the program that calls [`main`] once more, for its worker processes.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// Such as this executable, or `python`.
    pub program: PathBuf,
    /// What comes before the command's own arguments, such as `-m blastema`.
    pub arguments: Vec<OsString>,
}

/// Does what `blastema ARGUMENTS...` does, and returns the exit status. `arguments` omits the program's name.
///
/// It is meant to be all that a process does: it writes to standard output and error, and may catch signals.
///
/// ```
/// use blastema::cli::{Launcher, main};
///
/// let launcher = Launcher { program: std::env::current_exe()?, arguments: vec![] };
/// assert_eq!(main(["check", "../../examples/action_potential.toml"], &launcher), 0);
/// assert_eq!(main(["check", "--no-such-option"], &launcher), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString>>, launcher: &Launcher) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let outcome = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || call(&arguments, launcher)).map(|thread| thread.join())
    });
    match outcome {
        Ok(Ok(Ok(status))) => return status,
        // The reader, such as `head`, has all that it wants.
        Ok(Ok(Err(Error::Listener(error)))) if error.kind() == ErrorKind::BrokenPipe => return DONE,
        Ok(Ok(Err(Error::Failed(problems)))) => report("error", &problems),
        Ok(Ok(Err(error))) => say(format_args!("error: {error}")),
        Ok(Err(_)) => say("error: this is a bug in Blastema; please report it with the input that caused it"),
        Err(error) => say(format_args!("error: cannot start a thread: {error}")),
    }
    FAILED
}

fn call(arguments: &[OsString], launcher: &Launcher) -> Result<u8, Error> {
    if arguments.first().is_some_and(|first| first == "-headless" || first == "--headless") {
        // As in Flint, a wrong call is a failure like any other.
        return HeadlessCall::try_parse_from(arguments)
            .map_or_else(|reply| Ok(answer(&reply, FAILED)), HeadlessCall::execute);
    }
    let line = std::iter::once("blastema".as_ref()).chain(arguments.iter().map(OsString::as_os_str));
    match Command::try_parse_from(line) {
        Ok(command) => execute(command, launcher),
        Err(reply) => Ok(answer(&slips::suggest_command(reply, arguments), WRONG_CALL)),
    }
}

/// Prints the help, the version or what is wrong with the call.
fn answer(reply: &clap::Error, status_if_wrong: u8) -> u8 {
    let _ = reply.print().and_then(|()| io::stdout().flush());
    if reply.use_stderr() { status_if_wrong } else { DONE }
}

fn execute(command: Command, launcher: &Launcher) -> Result<u8, Error> {
    match command {
        Command::Run { input, run, sharing, tables, sweeping } => as_rank(|ranks| {
            let (mut device, outputs) =
                (run.device(ranks, launcher)?, Outputs { timelines: sharing.trace.clone(), ..tables.outputs(&run) });
            slips::before_run(&input.file, &outputs, ranks.leads())?;
            sharing.apply_to(&mut device.cluster);
            if let Some(sweep) = sweeping.of(&input.file, input.options()) {
                outputs.refuse_extras("a sweep")?;
                return flint::sweep(&sweep, &device, outputs).map(status);
            }
            let mut console = Console::for_run(&device, &outputs);
            if let Some(simulations) = Simulations::load(&input.file, input.options())? {
                simulations.run_to_files(device, &outputs, &mut |event| console.show(event))?;
                return Ok(DONE);
            }
            let summary =
                crate::run_to_files(&input.file, input.options(), device, &outputs, &mut |event| console.show(event))?;
            Ok(status(summary.failed_cells))
        }),
        Command::Remd { file, run } => as_rank(|ranks| {
            slips::before_remd(&file)?;
            let (device, outputs) = (run.device(ranks, launcher)?, run.outputs());
            let mut console = Console::for_run(&device, &outputs);
            crate::remd_to_files(&file, device, &outputs, &mut |event| console.show(event))?;
            Ok(DONE)
        }),
        Command::Plot(plot) => {
            slips::before_plot(&plot.result)?;
            report("warning", &plot.draw()?);
            if plot.output.is_none() {
                say(format_args!("wrote {}", plot.path().display()));
            }
            Ok(DONE)
        }
        Command::Convert { input, output, no_units } => {
            let output = output.as_deref().map_or(Output::Standard, arguments::output);
            crate::convert(&input, &output, !no_units).map(|()| DONE)
        }
        Command::Check { input } => inspect(&input, None),
        Command::Emit { input, stage, ranks } => inspect(&input, Some((stage, ranks.get()))),
        Command::Project(projecting) => print(&as_json(&projecting.project()?)),
        Command::Exec(program) => Ok(program.run(launcher)?),
        Command::Serve(serving) => match serving.serve(launcher)? {},
        Command::Credentials { folder } => Ok(remote::make_credentials(folder).map(|()| DONE)?),
        Command::New(starting) => print(&starting.write()?),
        Command::Devices { json: false } => print(&Survey::take().to_string()),
        Command::Devices { json: true } => print(&as_json(&Survey::take())),
        Command::Schema { kind } => print(kind.text()),
        Command::Completions { shell } => print(&completions::script(shell, &Command::command())),
        Command::Worker => Err(crate::run_worker().into()),
    }
}

fn status(failed_cells: u64) -> u8 {
    if failed_cells == 0 { DONE } else { SOME_CELLS_FAILED }
}

fn inspect(input: &Input, emit: Option<(Stage, usize)>) -> Result<u8, Error> {
    if let Some((text, warnings)) = crate::inspect_remd(&input.file, emit.map(|(stage, _)| stage))? {
        report("warning", &warnings);
        return print(&text);
    }
    if let (None, Some(simulations)) = (emit, Simulations::load(&input.file, input.options())?) {
        report("warning", simulations.warnings());
        return print(&simulations.inspect()?);
    }
    let job = Job::load(&input.file, input.options(), Purpose::Inspection)?;
    report("warning", &job.study().warnings);
    print(&emit.map_or_else(|| Ok(job.to_string()), |(stage, ranks)| job.emit(stage, ranks))?)
}

fn as_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data") + "\n"
}

fn print(text: &str) -> Result<u8, Error> {
    let mut output = io::stdout().lock();
    output.write_all(printable(text).as_bytes()).and_then(|()| output.flush()).map_err(Error::Listener)?;
    Ok(DONE)
}
