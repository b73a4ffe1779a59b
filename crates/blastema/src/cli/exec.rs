//! The options of `blastema exec`.

use std::ffi::OsString;

use blastema_virtual::Mode;
use clap::{Args, CommandFactory, ValueEnum, error::ErrorKind};

use super::remote::protection;
use super::{Launcher, WRONG_CALL, answer};
use crate::{Problem, Safeguards, Servers};

#[derive(Args)]
#[command(mut_arg("checkpoint", |option| option.hide(true)), mut_arg("resume", |option| option.hide(true)))]
#[command(mut_arg("checkpoint_every", |option| option.help(INTERVAL_HELP)))]
#[command(mut_arg("servers", |option| option.help(SERVERS_HELP)))]
pub struct Program {
    /// What is compared
    #[arg(long, value_name = "M", value_enum, default_value = "strict")]
    mode: ModeName,
    /// Name the workers and spares as they start
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    tolerance: Safeguards,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, help_heading = None)]
    command: Vec<OsString>,
}

const INTERVAL_HELP: &str = "Kernel launches between checkpoints [default: by their measured cost]";
const SERVERS_HELP: &str = "The virtual GPUs, separated by spaces, with commas joining the workers of one, such as \
                            \"node1:0,node2:0 local\" [default: $DSCUDA_SERVER, or one of child processes]";

#[derive(Clone, Copy, ValueEnum)]
enum ModeName {
    /// All that is read back, and all memory at each checkpoint
    Strict,
    /// Only what is read back
    Outputs,
    /// Nothing: for programs that are not deterministic
    Failover,
}

fn from_environment(variable: &str) -> Result<Option<Servers>, Problem> {
    let list = std::env::var(variable).ok().filter(|list| !list.trim().is_empty());
    let parsed = list.map(|list| list.parse::<Servers>()).transpose();
    parsed.map_err(|problem| Problem::new(format!("{variable}: {}", problem.message)))
}

impl Program {
    pub fn run(self, launcher: &Launcher) -> Result<u8, Problem> {
        let Self { mode, verbose, mut tolerance, command } = self;
        if tolerance.checkpoint.is_some() {
            let problem = "--checkpoint is not for exec, which cannot save a program's own process";
            let reply = super::arguments::Command::command().error(ErrorKind::ArgumentConflict, problem);
            return Ok(answer(&reply, WRONG_CALL));
        }
        if tolerance.servers.is_none() {
            tolerance.servers = from_environment("DSCUDA_SERVER")?;
        }
        if tolerance.spare_servers.is_none() {
            tolerance.spare_servers = from_environment("DSCUDA_SERVER_SPARE")?;
        }
        tolerance.spares.get_or_insert(0);
        let protection = protection(&tolerance, launcher)?.expect("a number of spares asks for workers");
        let mode = match mode {
            ModeName::Strict => Mode::Strict,
            ModeName::Outputs => Mode::Outputs,
            ModeName::Failover => Mode::Failover,
        };
        protection.exec(&command[0], &command[1..], mode, verbose)
    }
}
