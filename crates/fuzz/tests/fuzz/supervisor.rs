//! Watches a worker's messages, saves what fails, and starts another worker after it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::seeds::copy_folder;
use crate::worker::{BEGINS, ENDS};
use crate::{Campaign, WORK};

/// Of a worker's address space, in KiB. No mutation asks for this much in earnest.
const MEMORY: u64 = 3 << 20;

#[derive(Default)]
struct Case {
    number: u64,
    kind: String,
    /// From the scratch folder.
    folder: String,
    messages: String,
}

#[derive(Default)]
pub struct Outcome {
    /// By kind: the cases that were accepted, and all.
    pub tallies: BTreeMap<String, [u64; 2]>,
    /// How often each kind of failure came up.
    pub causes: BTreeMap<String, u64>,
}

pub fn supervise(campaign: &Campaign) -> io::Result<Outcome> {
    let scratch = tempfile::tempdir()?;
    let Outcome { mut tallies, mut causes } = Outcome::default();
    let mut next = campaign.first;
    while next < campaign.first + campaign.cases {
        let (mut worker, lines) = start(next, scratch.path())?;
        let mut case = Case::default();
        let failure = loop {
            match lines.recv_timeout(Duration::from_secs(campaign.patience)) {
                Ok(line) if line.starts_with(BEGINS) => case = Case::announced(&line),
                Ok(line) if line.starts_with(ENDS) => {
                    let [accepted, all] = tallies.entry(case.kind.clone()).or_default();
                    (*accepted, *all) = (*accepted + u64::from(line.ends_with("true")), *all + 1);
                }
                Ok(line) => case.messages += &(line + "\n"),
                Err(RecvTimeoutError::Timeout) => {
                    break worker.kill().map(|()| Some(format!("a hang in {}", case.kind)))?;
                }
                Err(RecvTimeoutError::Disconnected) => break (!worker.wait()?.success()).then(|| case.cause()),
            }
        };
        worker.wait()?;
        let Some(cause) = failure else { break };
        if case.kind.is_empty() {
            return Err(io::Error::other(format!("the worker cannot start: {}", case.messages)));
        }
        let repeats = causes.entry(cause.clone()).or_default();
        *repeats += 1;
        // A few of a kind may have different roots.
        if *repeats <= 3 {
            let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join("findings").join(case.number.to_string());
            copy_folder(&scratch.path().join(&case.folder), &saved)?;
            fs::write(saved.join("messages.txt"), &case.messages)?;
            println!("{}: {cause}", saved.display());
        }
        next = case.number + 1;
    }
    Ok(Outcome { tallies, causes })
}

fn start(first: u64, scratch: &Path) -> io::Result<(Child, Receiver<String>)> {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -c 0; ulimit -v {MEMORY}; exec \"$@\""), "sh"]).arg(std::env::current_exe()?);
    command.arg("--nocapture").env(WORK, format!("{first} {}", scratch.display())).env("RUST_BACKTRACE", "1");
    let mut worker = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (messages, (sender, lines)) = (BufReader::new(worker.stderr.take().expect("it is piped")), mpsc::channel());
    let mut messages = messages.split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || messages.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into())));
    Ok((worker, lines))
}

impl Case {
    fn announced(line: &str) -> Self {
        let mut words = line.split_whitespace().skip(1).map(str::to_owned);
        let mut word = || words.next().unwrap_or_default();
        Self { number: word().parse().unwrap_or_default(), kind: word(), folder: word(), messages: String::new() }
    }

    /// The same for cases that fail in the same way.
    fn cause(&self) -> String {
        let telling = |mark: &str| self.messages.lines().find_map(|line| Some(&line[line.find(mark)?..]));
        let known =
            ["panicked at", "internal compiler error", "overflowed its stack", "misread"].into_iter().find_map(telling);
        let is_memory = self.messages.contains("memory allocation of");
        let other = || format!("{} in {}", if is_memory { "a huge allocation" } else { "a crash" }, self.kind);
        known.map_or_else(other, str::to_owned)
    }
}
