//! The `blastema` command: a thin shell over the library.

mod arguments;
mod console;
mod remote;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use blastema::{Error, Job, Purpose, STACK_BYTES};
use clap::Parser;

use arguments::{Command, Input};
use console::{Console, printable, report, say};

const SOME_CELLS_FAILED: u8 = 3;

fn main() -> ExitCode {
    let command = Command::parse();
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| execute(command)).map(|thread| thread.join()) {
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
        Command::Run { input, run } => {
            let (device, outputs) = (run.device()?, run.outputs());
            let mut console = Console::for_run(&device, &outputs);
            let summary = blastema::run_to_files(&input.file, input.options(), device, &outputs, &mut |event| {
                console.show(event)
            })?;
            Ok(if summary.failed_cells == 0 { ExitCode::SUCCESS } else { SOME_CELLS_FAILED.into() })
        }
        Command::Remd { file, run } => {
            let (device, outputs) = (run.device()?, run.outputs());
            let mut console = Console::for_run(&device, &outputs);
            blastema::remd_to_files(&file, device, &outputs, &mut |event| console.show(event))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Check { input } => print(&inspect(&input)?.to_string()),
        Command::Emit { input, stage } => print(&inspect(&input)?.emit(stage)?),
        Command::Serve(serving) => match serving.serve()? {},
        Command::Credentials { folder } => Ok(remote::make_credentials(folder).map(|()| ExitCode::SUCCESS)?),
        Command::Worker => Err(blastema::run_worker().into()),
    }
}

fn inspect(input: &Input) -> Result<Job, Error> {
    let job = Job::load(&input.file, input.options(), Purpose::Inspection)?;
    report("warning", &job.study().warnings);
    Ok(job)
}

fn print(text: &str) -> Result<ExitCode, Error> {
    let mut output = io::stdout().lock();
    output.write_all(printable(text).as_bytes()).and_then(|()| output.flush()).map_err(Error::Listener)?;
    Ok(ExitCode::SUCCESS)
}
