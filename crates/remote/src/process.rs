//! Worker processes, which never outlive whoever started them.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// A process that is stuck in a driver may never end, and must not hold up the run.
const REAPING_TIME: Duration = Duration::from_secs(5);

/// How to start a program that calls [`crate::worker::run`].
#[derive(Clone, Debug)]
pub struct WorkerCommand {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

pub(crate) struct WorkerProcess {
    child: Child,
}

impl WorkerProcess {
    /// Starts a worker with one end of a socket pair as its standard input, and gives the other end.
    pub fn start(worker: &WorkerCommand) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&worker.program);
        // In a group of its own it is spared Ctrl-C, after which the run still needs it to save its state.
        command.args(&worker.arguments).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0);
        Ok((Self { child: command.spawn()? }, ours))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Kills the worker and any compiler that it is running. Its id stays ours until it is reaped in `drop`.
    pub fn kill(&self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.kill();
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < REAPING_TIME {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
