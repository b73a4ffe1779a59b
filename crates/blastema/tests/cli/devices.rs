//! Choosing a device, and doing without one.

use crate::{Folder, Outcome, RAMP, example};

#[test]
fn a_small_run_starts_on_the_interpreter_and_says_so() {
    Folder::with(RAMP).call("run e.toml").exits(0).says("running on interpreter");
}

#[test]
fn a_named_device_must_be_there() {
    Folder::with(RAMP).call("run e.toml --device gpu:999").exits(1).says("error:");
}

#[test]
fn without_a_c_compiler_auto_falls_back() {
    let folder = Folder::with(&format!("{RAMP}[record]\nevery = 1e5"));
    let without = |words| Outcome::of(folder.command(words).env("PATH", "").env_remove("CC"));
    without("run e.toml --device cpu").exits(1).says("compiler");
    let run = without("run e.toml --length 4e6").exits(0).says("a faster device could not be used");
    assert_eq!(run.says("running on interpreter").rows().len(), 41);
}

#[test]
fn the_cpu_gives_the_interpreters_bits() {
    let folder = Folder::new();
    let run = |device: &str| {
        let mut command =
            folder.command(&format!("run --length 1.5 --every 0.5 -o - --summary s.json --device {device}"));
        let rows = Outcome::of(command.arg(example("tissue.toml"))).exits(0).stdout;
        let summary = folder.summary();
        assert!(device.starts_with(summary["device"].as_str().unwrap().split(' ').next().unwrap()));
        (rows, summary["digest"].clone(), summary["final"].clone())
    };
    assert_eq!(run("cpu --threads 3"), run("interpreter"));
}
