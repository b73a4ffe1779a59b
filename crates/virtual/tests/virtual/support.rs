//! Starting this program as a worker, and running the workload on virtual devices.

use std::num::NonZeroU64;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use blastema_device::Result;
use blastema_remote::{Fault, Log, WorkerCommand};
use blastema_virtual::{Counts, Injection, Options, VirtualDevice};

use crate::{devices, workload};

/// Short enough to wait for, and long enough for a busy machine.
pub const SHORT_SILENCE: Duration = Duration::from_secs(2);

/// To the test harness, the name of one more test that does not exist.
const CHILD: &str = "as-a-child-process";

pub fn is_child() -> bool {
    std::env::args().any(|argument| argument == CHILD)
}

/// Runs one test of this program, in which [`is_child`] holds.
pub fn child_command(test: &str) -> WorkerCommand {
    let arguments = ["--exact", "--nocapture", test, CHILD].map(Into::into).into();
    WorkerCommand { program: std::env::current_exe().unwrap(), arguments }
}

pub fn worker_command() -> WorkerCommand {
    child_command("support::a_worker_needs_a_socket")
}

/// As a child process, this is the worker.
#[test]
fn a_worker_needs_a_socket() {
    if is_child() {
        let Err(error) = blastema_remote::worker::run(|request| devices::open(&request.device));
        eprintln!("{error}");
        std::process::exit(2);
    }
    let WorkerCommand { program, arguments } = worker_command();
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("not by hand"));
}

#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<Vec<String>>>);

impl Lines {
    pub fn log(&self) -> Log {
        let lines = self.0.clone();
        Arc::new(move |line| lines.lock().unwrap().push(line.to_owned()))
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().join("\n")
    }
}

pub fn local(redundancy: usize, spares: usize, faults: impl IntoIterator<Item = (Fault, u64)>) -> Options {
    let injections = faults.into_iter().map(|(fault, step)| Injection::new(fault, step)).collect();
    let options = Options::local(worker_command(), "interpreter", redundancy, spares, Arc::new(|_| ()));
    Options { injections, checkpoint_every: NonZeroU64::new(25), ..options }
}

pub struct Outcome {
    pub result: Result<()>,
    pub output: Vec<u8>,
    pub counts: Counts,
    pub log: String,
}

pub fn run(options: Options) -> Outcome {
    run_with(options, |_| ())
}

pub fn run_with(options: Options, at_step: impl FnMut(u64)) -> Outcome {
    let (lines, mut output) = (Lines::default(), vec![]);
    let mut device = VirtualDevice::open(&Options { log: lines.log(), ..options }).unwrap();
    let result = workload::run(&mut device, &mut output, at_step);
    Outcome { result, output, counts: device.monitor().counts(), log: lines.text() }
}

impl Outcome {
    /// Checks that the output is the fault-free one, and gives faults detected, rollbacks and migrations.
    #[track_caller]
    pub fn survived(&self) -> [u64; 3] {
        assert_eq!(self.result, Ok(()), "{}", self.log);
        assert!(self.output == workload::expected(), "wrong output after:\n{}", self.log);
        [self.counts.detected, self.counts.rollbacks, self.counts.migrations]
    }

    /// Checks that the run stopped for `reason`, and that all that it had delivered was right.
    #[track_caller]
    pub fn stopped(&self, reason: &str) {
        let error = self.result.as_ref().expect_err(&self.log).to_string();
        assert!(error.contains(reason), "{error}\n{}", self.log);
        assert!(workload::expected().starts_with(&self.output), "wrong output after:\n{}", self.log);
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came to be");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A zombie counts as gone: it is for whoever adopted it to reap.
pub fn is_gone(process: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}
