//! Virtual devices and servers. The recovery logic itself is tested in `blastema-virtual`.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Stdio};

use crate::{Folder, Outcome, example};

const RUN: &str = "run e.toml --device interpreter -o out.csv --summary s.json";

/// A few Luo-Rudy cells for 300 steps, as a `[tissue]` or a `[population]`.
fn cells(arrangement: &str) -> Folder {
    let model = example("models/luo_rudy_1991.cellml");
    let time = "[time]\nlength = 3\nstep = 0.01\nmethod = 'rush-larsen'";
    Folder::with(&format!(
        "model = {model:?}\n{time}\n{arrangement}\n[record]\nvariables = ['membrane.V']\nevery = 1.5"
    ))
}

fn sheet() -> Folder {
    cells("[tissue]\nshape = [5, 3]\nspacing = 0.2\nvoltage = 'membrane.V'\ndiffusivity = 0.1")
}

impl Folder {
    fn attempt(&self, options: &str) -> Outcome {
        Outcome::of(self.command(&format!("{RUN} {options}")).env("BLASTEMA_CREDENTIALS", self.path("keys")))
    }

    /// The digest and traces, and the faults detected, rollbacks and migrations.
    #[track_caller]
    fn result(&self, options: &str) -> ((String, String), [u64; 3]) {
        self.attempt(options).exits(0);
        let summary = self.summary();
        let counts = ["detected", "rollbacks", "migrations"].map(|key| summary["faults"][key].as_u64().unwrap());
        ((summary["digest"].to_string(), self.read("out.csv")), counts)
    }
}

#[test]
fn injected_faults_leave_the_output_as_it_was() {
    for folder in [sheet(), cells("[population]\nsize = 3")] {
        let (clean, _) = folder.result("");
        let (flipped, counts) = folder.result("--inject flip@100");
        assert!(flipped.0 != clean.0 && flipped.1 != clean.1 && counts == [0, 0, 0]);
        assert_eq!(folder.result("--inject flip@100").0, flipped);
        assert_eq!(folder.result("--redundancy 2 --spares 1"), (clean.clone(), [0, 0, 0]));
        assert!(folder.summary()["device"].as_str().unwrap().starts_with("interpreter"));
        assert_eq!(folder.result("--redundancy 3 --checkpoint-every 40 --inject flip@100"), (clean.clone(), [1, 1, 0]));
        assert_eq!(folder.result("--spares 2 --inject kill@0 --inject kill@300"), (clean.clone(), [2, 2, 2]));
        let (output, [.., migrations]) = folder.result("--redundancy 2 --spares 1 --inject stuck@100");
        assert_eq!((output, migrations), (clean.clone(), 1));

        folder.attempt("--redundancy 2 --inject stuck@200").exits(1).says("no spare");
        assert!(clean.1.starts_with(&folder.read("out.csv.partial")));
    }
}

#[test]
fn a_cpu_replaces_another_kind_of_worker() {
    let folder = sheet();
    let (clean, _) = folder.result("");
    folder
        .attempt("--spare-servers local/cpu --checkpoint-every 50 --inject kill@170")
        .exits(0)
        .says("worker 2 (cpu, ");
    assert_eq!((folder.summary()["digest"].to_string(), folder.read("out.csv")), clean);
}

#[test]
fn a_resumed_run_has_only_the_faults_that_were_still_to_come() {
    let (folder, flips) = (sheet(), "--inject flip@50 --inject flip@100 --inject flip@250");
    let (expected, _) = folder.result(flips);
    let saving = format!("{flips} --checkpoint saved --checkpoint-every 100");
    folder.attempt(&format!("{saving} --inject kill@150")).exits(1);
    assert_eq!(folder.result(&format!("{saving} --resume")).0, expected);
    assert_eq!(folder.summary()["resumed_from"], 100);
}

#[test]
#[cfg(target_os = "linux")]
fn a_workers_compiler_ends_with_a_killed_run() {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    let folder = sheet();
    folder.write("cc", "#!/bin/sh\necho $$ > new; mv new id; exec sleep 100");
    std::fs::set_permissions(folder.path("cc"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = folder.command("run e.toml --device cpu --redundancy 1 -o out.csv");
    let mut run = command.env("CC", folder.path("cc")).spawn().unwrap();
    let soon = |holds: &dyn Fn() -> bool| {
        (0..5000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            holds()
        })
    };
    let has_started = soon(&|| folder.path("id").exists());
    run.kill().and_then(|()| run.wait()).unwrap();
    assert!(has_started);
    let status = format!("/proc/{}/stat", folder.read("id").trim());
    assert!(soon(&|| std::fs::read_to_string(&status).map_or(true, |status| status.contains(") Z "))));
}

struct Server(Child, BufReader<ChildStderr>);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_run_uses_a_server_that_has_the_same_credentials() {
    let folder = sheet();
    let (clean, _) = folder.result("");
    folder.call("serve --listen 127.0.0.1:0 --credentials keys").exits(1).says("blastema credentials");
    folder.call("credentials keys").exits(0);
    folder.call("credentials keys").exits(1).says("exists already");
    folder.call("credentials other").exits(0);

    let mut command = folder.command("serve --listen 127.0.0.1:0 --credentials keys --device interpreter");
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let stderr = BufReader::new(child.stderr.take().unwrap());
    let (mut server, mut line) = (Server(child, stderr), String::new());
    server.1.read_line(&mut line).unwrap();
    let address = line.trim().strip_prefix("listening on ").unwrap();

    assert_eq!(folder.result(&format!("--servers {address},local")), (clean, [0, 0, 0]));
    folder.attempt(&format!("--servers {address} --credentials other")).exits(1).says("same credentials");
    folder.attempt(&format!("--servers {address}/cpu")).exits(1).says("it offers interpreter");
    folder.attempt(&format!("--servers {address} --inject kill@1")).exits(1).says("--allow-injection");
}

#[test]
fn wrong_calls_are_refused() {
    let folder = sheet();
    for (options, phrase) in [
        ("--redundancy 0", "1..=4"),
        ("--redundancy 5", "1..=4"),
        ("--inject flip", "KIND@STEP"),
        ("--inject flop@3", "`flip`"),
        ("--servers local,", "HOST[:PORT]"),
        ("--servers local/gpo", "`gpu`"),
        ("--checkpoint-every 0", "zero"),
    ] {
        folder.attempt(options).exits(2).says(phrase);
    }
    folder.attempt("--inject kill@301").exits(0).says("ended before the fault");
    folder.call("worker").exits(1).says("not by hand");
}
