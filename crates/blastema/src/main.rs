//! The `blastema` executable.

use std::process::ExitCode;

use blastema::cli::{self, Launcher};

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called_as = arguments.next().unwrap_or_else(|| "blastema".into());
    let program = std::env::current_exe().unwrap_or_else(|_| called_as.into());
    cli::main(arguments, &Launcher { program, arguments: vec![] }).into()
}
