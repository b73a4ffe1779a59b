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

#[test]
fn the_survey_lists_the_devices_that_run() {
    let folder = Folder::with(RAMP);
    let survey: serde_json::Value = serde_json::from_str(&folder.call("devices --json").exits(0).stdout).unwrap();
    let devices: Vec<_> = survey["devices"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    assert_eq!(devices[..2], ["interpreter", "cpu"]);
    for device in ["interpreter", "cpu", "gpu:0"] {
        folder.call(&format!("run e.toml --device {device}")).exits(if devices.contains(&device) { 0 } else { 1 });
    }
    assert!(std::path::Path::new(survey["cache"]["detail"].as_str().unwrap()).starts_with(folder.path("cache")));
    assert_eq!(survey["mpi"]["usable"], cfg!(feature = "mpi"));
}

#[test]
fn the_survey_says_how_to_get_what_is_missing() {
    let folder = Folder::new();
    let table = Outcome::of(folder.command("devices").env("CC", "no-such-cc").env("BLASTEMA_NVRTC", "/no/such/file"));
    let table = table.exits(0).stdout;
    let row = |name| table.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim_start();
    assert!(row("C compiler").starts_with("no ") && row("C compiler").contains("name one in CC"), "{table}");
    assert!(row("NVRTC").starts_with("no ") && row("NVRTC").contains("pip install"), "{table}");
    assert!(table.contains("takes auto, interpreter;"), "{table}");
}
