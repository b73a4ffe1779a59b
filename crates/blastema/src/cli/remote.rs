//! The options and commands for workers, servers and fault tolerance.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use blastema_remote::{DEFAULT_PORT, Log, Server, ServerCredentials, ServerOptions, WorkerCommand, credentials};
use clap::{Args, value_parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::Launcher;
use super::arguments::thread_count;
use super::console::{report, say};
use crate::{Checkpoints, DeviceChoice, Problem, Protection, Safeguards, credentials_folder};

fn device(name: &str) -> Result<String, Problem> {
    name.parse::<DeviceChoice>().map(|_| name.to_owned())
}

/// With a folder, the first Ctrl-C or SIGTERM asks for a checkpoint, and a second Ctrl-C ends the run at once.
pub fn checkpoints(safeguards: &Safeguards) -> Result<Option<Checkpoints>, Problem> {
    let Some(checkpoints) = safeguards.checkpoints(Arc::default()) else { return Ok(None) };
    let asked_once = Arc::default();
    flag::register_conditional_default(SIGINT, Arc::clone(&asked_once))
        .and_then(|_| flag::register(SIGINT, asked_once))
        .and_then(|_| flag::register(SIGINT, Arc::clone(&checkpoints.interrupted)))
        .and_then(|_| flag::register(SIGTERM, Arc::clone(&checkpoints.interrupted)))
        .map_err(|error| Problem::new(format!("cannot catch signals: {error}")))?;
    Ok(Some(checkpoints))
}

/// `None` for a run in this process.
pub fn protection(safeguards: &Safeguards, launcher: &Launcher) -> Result<Option<Protection>, Problem> {
    report("warning", &safeguards.check()?);
    Ok(safeguards.protection(launcher.worker(), log()))
}

impl Launcher {
    /// How to start a worker, for a [`Protection`].
    pub fn worker(&self) -> WorkerCommand {
        let arguments = self.arguments.iter().cloned().chain(["worker".into()]).collect();
        WorkerCommand { program: self.program.clone(), arguments }
    }
}

fn log() -> Log {
    Arc::new(|line| {
        if io::stderr().is_terminal() {
            // Wipes the progress bar, which draws itself again below.
            let _ = io::Write::write_all(&mut io::stderr(), b"\r\x1b[2K");
        }
        say(line);
    })
}

#[derive(Args)]
pub struct Serving {
    /// An address with or without a port, such as 0.0.0.0 for all interfaces; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    listen: SocketAddr,
    /// A device to offer: interpreter, cpu, gpu or gpu:N; repeat for more [default: all]
    #[arg(long, value_name = "D", value_parser = device)]
    device: Vec<String>,
    /// The most threads for one worker [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    threads: Option<NonZeroUsize>,
    /// The most workers at once
    #[arg(long, value_name = "N", default_value = "8")]
    max_workers: NonZeroUsize,
    /// The most memory for one worker's buffers, in megabytes [default: what the device has]
    #[arg(long, value_name = "MB")]
    max_memory: Option<NonZeroU64>,
    /// End a worker whose client has not been heard from for this long
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = value_parser!(u32).range(2..))]
    idle_timeout: u32,
    /// Let clients with --discover find this server, by multicast DNS
    #[arg(long)]
    announce: bool,
    /// Obey clients' --inject
    #[arg(long)]
    allow_injection: bool,
    /// The folder that `blastema credentials` made
    #[arg(long, value_name = "DIR")]
    credentials: Option<PathBuf>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let without_port = || text.parse::<IpAddr>().map(|ip| (ip, DEFAULT_PORT).into());
    text.parse().or_else(|_| without_port()).map_err(|_| "expected an IP address, such as 0.0.0.0 or 192.0.2.7:7471")
}

impl Serving {
    pub fn serve(self, launcher: &Launcher) -> Result<Infallible, Problem> {
        let folder = self.credentials.clone().map_or_else(credentials_folder, Ok)?;
        // Clients on this machine will find them in the same place. Those on others need a copy made beforehand.
        if self.credentials.is_none() && self.listen.ip().is_loopback() && !folder.exists() {
            make_credentials(None)?;
        }
        let credentials = ServerCredentials::load(&folder).map_err(|error| Problem::new(error.to_string()))?;
        let options = ServerOptions {
            listen: self.listen,
            devices: if self.device.iter().any(|device| device == "auto") { vec![] } else { self.device },
            worker_limit: self.max_workers.get(),
            thread_limit: self.threads.map(NonZeroUsize::get),
            memory_limit: self.max_memory.map(|megabytes| megabytes.get().saturating_mul(1_000_000)),
            idle_limit: Duration::from_secs(self.idle_timeout.into()),
            allow_injection: self.allow_injection,
            announce: self.announce,
            ..ServerOptions::new(credentials, launcher.worker(), log())
        };
        let cannot_listen = |error| Problem::new(format!("cannot serve at {}: {error}", self.listen));
        let server = Server::bind(options).map_err(cannot_listen)?;
        say(format_args!("listening on {}", server.address().map_err(cannot_listen)?));
        server.run()
    }
}

pub fn make_credentials(folder: Option<PathBuf>) -> Result<(), Problem> {
    let folder = folder.map_or_else(credentials_folder, Ok)?;
    credentials::create(&folder).map_err(|error| Problem::new(error.to_string()))?;
    say(format_args!("made credentials in {}; whoever has a copy can run code on your servers", folder.display()));
    Ok(())
}
