//! Runs that end early and are resumed.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::{Folder, Outcome, example};

/// Each keeps something else between steps: a neighbours' buffer, a history, links, a launch of many steps.
fn studies() -> [String; 4] {
    let run = |name: &str, options: &str| format!("run {} {options}", example(name).display());
    [
        run("tissue.toml", "--length 0.25 --every 0.02"),
        run("models/mackey_glass.phml", "--length 2.5 --step 0.1 --method rk4"),
        run("models/hodgkin_huxley_ring.phml", "--length 0.245 --step 0.01"),
        run("population.toml", "--length 0.25 --step 0.01 --every 0.03"),
    ]
}

fn snapshots(folder: &Folder) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder.path("saved")).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries.filter(|path| path.extension().is_some_and(|end| end == "checkpoint")).collect();
    paths.sort();
    paths
}

#[test]
fn a_resumed_run_writes_the_same_output_past_a_damaged_checkpoint() {
    for study in studies() {
        let folder = Folder::new();
        folder.call(&format!("{study} --device interpreter -o clean.csv --summary s.json")).exits(0);
        let digest = folder.summary()["digest"].clone();
        let saving = format!("{study} --device interpreter --checkpoint saved --checkpoint-every 7 --summary s.json");
        folder.call(&format!("{saving} -o first.csv")).exits(0);
        fs::write(snapshots(&folder).pop().unwrap(), "torn").unwrap();

        folder.call(&format!("{saving} --resume -o second.csv")).exits(0).says("is damaged");
        assert_eq!((&folder.summary()["resumed_from"], &folder.summary()["digest"]), (&21.into(), &digest), "{study}");
        folder.call(&format!("{saving} --resume -o third.csv")).exits(0);
        assert_eq!(folder.summary()["resumed_from"], folder.summary()["steps"]);
        for output in ["first.csv", "second.csv", "third.csv"] {
            assert_eq!(folder.read(output), folder.read("clean.csv"), "{study}: {output}");
        }
    }
}

#[test]
fn another_run_is_refused_and_loses_nothing() {
    let folder = Folder::with(crate::RAMP);
    folder.call("run e.toml --checkpoint saved -o out.csv").exits(0);
    let (output, resume) = (folder.read("out.csv"), "run e.toml --checkpoint saved --resume -o out.csv");
    folder.call(&format!("{resume} --step 0.5")).exits(1).says("the step (then 0.25, now 0.5)");
    folder.call(&format!("{resume} --method rk4")).exits(1).says("the method (then euler, now rk4)");
    let state = output.lines().next().unwrap().split(',').nth(1).unwrap();
    folder.call(&format!("{resume} --set {state}=2")).exits(1).says("the values set");
    folder.write("ramp.cellml", folder.read("ramp.cellml") + "\n");
    folder.call(resume).exits(1).says("the input files");
    assert_eq!((folder.read("out.csv"), snapshots(&folder).len()), (output, 1));
    folder.call("run e.toml --resume").exits(2).says("--checkpoint");
}

#[cfg(unix)]
#[test]
fn a_run_survives_signals_and_a_change_of_device() {
    let folder = Folder::new();
    let study = format!("run {} --length 12 --threads 1 --summary s.json", example("tissue.toml").display());
    let saving = format!("{study} --checkpoint saved --checkpoint-every 25 --resume -o out.csv");
    let start = |options: &str| -> Child {
        let before = snapshots(&folder).pop();
        let mut child = folder.command(&format!("{saving} {options}")).stderr(Stdio::piped()).spawn().unwrap();
        while snapshots(&folder).pop() == before {
            assert!(child.try_wait().unwrap().is_none(), "it ended before a checkpoint");
            std::thread::sleep(Duration::from_millis(2));
        }
        child
    };
    for (signal, options) in [("INT", "--device interpreter"), ("TERM", "--device interpreter --redundancy 2")] {
        let child = start(options);
        let mut kill = std::process::Command::new("sh");
        Outcome::of(kill.args(["-c", &format!("kill -{signal} {}", child.id())])).exits(0);
        let ended = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.code() == Some(1) && said.contains("interrupted at step"), "{signal}: {said}");
    }
    let mut killed = start("--device interpreter");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(!folder.path("out.csv").exists());
    folder.call(&saving.replace("--resume", "")).exits(1).says("add --resume");

    folder.call(&format!("{saving} --device cpu")).exits(0);
    let resumed = folder.summary();
    folder.call(&format!("{study} --device cpu -o clean.csv")).exits(0);
    assert!(resumed["resumed_from"].as_u64() >= Some(75));
    assert_eq!((folder.read("out.csv"), &resumed["digest"]), (folder.read("clean.csv"), &folder.summary()["digest"]));
}
