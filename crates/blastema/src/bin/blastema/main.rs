//! The `blastema` command: a thin shell over the library.

mod arguments;
mod cluster;
mod console;
mod flint;
mod remote;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use blastema::{Error, Job, Output, Outputs, Purpose, STACK_BYTES, Simulations, Stage};
use clap::Parser;

use arguments::{Command, Input};
use cluster::as_rank;
use console::{Console, printable, report, say};
use flint::HeadlessCall;

const SOME_CELLS_FAILED: u8 = 3;

fn main() -> ExitCode {
    let call = || HeadlessCall::of_arguments().map_or_else(|| execute(Command::parse()), HeadlessCall::execute);
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(call).map(|thread| thread.join()) {
        Ok(Ok(Ok(status))) => return status,
        // The reader, such as `head`, has all that it wants.
        Ok(Ok(Err(Error::Listener(error)))) if error.kind() == ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Ok(Ok(Err(Error::Failed(problems)))) => report("error", &problems),
        Ok(Ok(Err(error))) => say(format_args!("error: {error}")),
        Ok(Err(_)) => say("error: this is a bug in Blastema; please report it with the input that caused it"),
        Err(error) => say(format_args!("error: cannot start a thread: {error}")),
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> Result<ExitCode, Error> {
    match command {
        Command::Run { input, run, sharing, tables, sweeping } => as_rank(|ranks| {
            let (mut device, outputs) =
                (run.device(ranks)?, Outputs { timelines: sharing.trace.clone(), ..tables.outputs(&run) });
            sharing.apply_to(&mut device.cluster);
            if let Some(sweep) = sweeping.of(&input.file, input.options()) {
                outputs.refuse_extras("a sweep")?;
                return flint::sweep(&sweep, &device, outputs).map(status);
            }
            let mut console = Console::for_run(&device, &outputs);
            if let Some(simulations) = Simulations::load(&input.file, input.options())? {
                simulations.run_to_files(device, &outputs, &mut |event| console.show(event))?;
                return Ok(ExitCode::SUCCESS);
            }
            let summary = blastema::run_to_files(&input.file, input.options(), device, &outputs, &mut |event| {
                console.show(event)
            })?;
            Ok(status(summary.failed_cells))
        }),
        Command::Remd { file, run } => as_rank(|ranks| {
            let (device, outputs) = (run.device(ranks)?, run.outputs());
            let mut console = Console::for_run(&device, &outputs);
            blastema::remd_to_files(&file, device, &outputs, &mut |event| console.show(event))?;
            Ok(ExitCode::SUCCESS)
        }),
        Command::Plot(plot) => {
            report("warning", &plot.draw()?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Convert { input, output, no_units } => {
            let output = output.filter(|path| path.as_os_str() != "-").map_or(Output::Standard, Output::File);
            blastema::convert(&input, &output, !no_units).map(|()| ExitCode::SUCCESS)
        }
        Command::Check { input } => inspect(&input, None),
        Command::Emit { input, stage, ranks } => inspect(&input, Some((stage, ranks.get()))),
        Command::Project(projecting) => print(&projecting.project()?),
        Command::Exec(program) => Ok(program.run()?),
        Command::Serve(serving) => match serving.serve()? {},
        Command::Credentials { folder } => Ok(remote::make_credentials(folder).map(|()| ExitCode::SUCCESS)?),
        Command::Worker => Err(blastema::run_worker().into()),
    }
}

fn status(failed_cells: u64) -> ExitCode {
    if failed_cells == 0 { ExitCode::SUCCESS } else { SOME_CELLS_FAILED.into() }
}

fn inspect(input: &Input, emit: Option<(Stage, usize)>) -> Result<ExitCode, Error> {
    if let Some((text, warnings)) = blastema::inspect_remd(&input.file, emit.map(|(stage, _)| stage))? {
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

fn print(text: &str) -> Result<ExitCode, Error> {
    let mut output = io::stdout().lock();
    output.write_all(printable(text).as_bytes()).and_then(|()| output.flush()).map_err(Error::Listener)?;
    Ok(ExitCode::SUCCESS)
}
