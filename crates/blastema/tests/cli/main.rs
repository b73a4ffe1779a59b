//! The `blastema` command, as a user calls it.

mod adaptive;
mod adaptive_populations;
mod beginning;
mod checkpoints;
mod devices;
mod examples;
#[cfg(target_os = "linux")]
mod exec;
mod faults;
mod flint;
mod limits;
mod outputs;
mod overwriting;
mod phml;
#[path = "../../../formats/tests/phml/fixture.rs"]
#[expect(dead_code, reason = "the reader's own tests use the rest")]
mod phml_fixture;
mod pictures;
mod random;
mod ranks;
mod refusals;
mod remd;
mod results;
mod saved_elsewhere;
mod sbml;
mod sbml_fixture;
mod sedml;
mod stimuli;
mod studies;
mod values;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder with the test models in it, in which commands run.
struct Folder(tempfile::TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// The start of an experiment on `ramp.cellml` whose steps are exact in binary.
const RAMP: &str = "model = 'ramp.cellml'\n[time]\nlength = 1\nstep = 0.25\nmethod = 'euler'\n";

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("ramp.cellml", include_str!("models/ramp.cellml"));
        folder.write("tanks.phml", include_str!("models/tanks.phml"));
        folder
    }

    /// With an experiment called `e.toml`.
    fn with(experiment: &str) -> Self {
        let folder = Self::new();
        folder.write("e.toml", experiment);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn summary(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("s.json")).unwrap()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_blastema"));
        command.args(words.split_whitespace()).current_dir(self.0.path()).env("BLASTEMA_CACHE", self.path("cache"));
        command
    }

    fn call(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.command(words))
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let outcome = Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn says(self, phrase: &str) -> Self {
        assert!(self.stderr.contains(phrase), "no `{phrase}` in:\n{}", self.stderr);
        self
    }

    fn header(&self) -> &str {
        self.stdout.lines().next().unwrap()
    }

    /// Of a run that succeeded, without the time.
    #[track_caller]
    fn rows(&self) -> Vec<Vec<f64>> {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        let numbers = |line: &str| line.split(',').skip(1).map(|number| number.parse().unwrap()).collect();
        self.stdout.lines().skip(1).map(numbers).collect()
    }

    #[track_caller]
    fn column(&self, index: usize) -> Vec<f64> {
        self.rows().iter().map(|row| row[index]).collect()
    }
}

/// Runs `RAMP` followed by `more`.
fn ramp(more: &str, options: &str) -> Outcome {
    Folder::with(&format!("{RAMP}{more}")).call(&format!("run e.toml {options}"))
}
