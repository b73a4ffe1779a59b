//! Files, pipes, and what is left of them when a run fails.

use std::process::Stdio;

use crate::{Folder, RAMP, ramp};

#[test]
fn a_complete_run_leaves_only_complete_files() {
    let folder = Folder::with(RAMP);
    assert_eq!(folder.call("run e.toml -o out.csv --summary s.json").exits(0).stdout, "");
    assert_eq!(folder.read("out.csv"), folder.call("run e.toml").stdout);
    assert!(!folder.path("out.csv.partial").exists() && !folder.path("s.json.partial").exists());
    let digest = folder.summary()["digest"].clone();
    assert_eq!(folder.call("run e.toml --summary s.json --record cell.loss").exits(0).stdout, "");
    assert_eq!(folder.summary()["digest"], digest);
    let printed: serde_json::Value = serde_json::from_str(&folder.call("run e.toml --summary -").stdout).unwrap();
    assert_eq!(printed["digest"], digest);
}

#[test]
fn a_run_that_overflows_names_the_place_and_keeps_its_rows() {
    let folder = Folder::with(RAMP);
    folder.write("out.csv", "earlier");
    let run = folder.call("run e.toml --set cell.growth=1e200 -o out.csv --summary s.json");
    run.exits(1).says("`cell.y` is not finite at time 0.5 second").says("out.csv.partial");
    assert_eq!(folder.read("out.csv.partial").lines().nth(2), Some("0.25,0.0,6.0,2.5e199"));
    assert_eq!(folder.read("out.csv"), "earlier");
    assert!(!folder.path("s.json").exists());
}

#[test]
fn a_population_outlives_some_of_its_cells_but_a_tissue_does_not() {
    let overflow = "[set]\n'cell.growth' = '1e200 * (cell.index == 2)'\n'cell.V' = 'cell.index'\n";
    let folder = Folder::with(&format!("{RAMP}{overflow}[population]\nsize = 3"));
    folder.call("run e.toml -o out.csv --summary s.json").exits(3).says("`cell.y` of cell 2").says("1 of 3 cells");
    assert_eq!(folder.read("out.csv").lines().count(), 6);
    assert_eq!(folder.summary()["final"]["cell.V"]["max"], 1.0);
    folder.call("run e.toml --set cell.growth=1e200").exits(1).says("all 3 cells failed");
    let tissue = format!("{overflow}[tissue]\nshape = [4]\nspacing = 1\nvoltage = 'cell.V'\ndiffusivity = 1");
    ramp(&tissue, "").exits(1).says("`cell.y` of cell 2 is not finite at time 0.5");
}

#[test]
fn outputs_are_checked_before_the_run() {
    let folder = Folder::with(RAMP);
    for (options, phrase) in [
        ("--summary ./ramp.cellml", "would overwrite an input"),
        ("--summary e.toml", "would overwrite an input"),
        ("-o a.csv --summary a.csv", "would overwrite another output"),
        ("--summary missing/s.json", "cannot write `missing/s.json`"),
        ("-o .", "it is a folder"),
        ("-o a.xlsx", "not a supported output format"),
    ] {
        let run = folder.call(&format!("run e.toml {options}")).exits(1).says(phrase);
        assert!(!run.stderr.contains("running on"));
    }
    assert_eq!(folder.read("e.toml"), RAMP);
}

#[test]
#[cfg(unix)]
fn a_link_to_an_input_is_not_written_through() {
    let folder = Folder::with(RAMP);
    std::os::unix::fs::symlink("e.toml", folder.path("link.csv")).unwrap();
    folder.call("run e.toml -o link.csv").exits(1).says("would overwrite an input");
    std::os::unix::fs::symlink("e.toml", folder.path("out.csv.partial")).unwrap();
    folder.call("run e.toml -o out.csv").exits(0);
    assert_eq!(folder.read("e.toml"), RAMP);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = Folder::with(RAMP);
    let mut command = folder.command("run e.toml --length 1e9 --device interpreter");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
}

#[test]
fn emit_prints_every_stage() {
    let folder = Folder::new();
    for (stage, mark) in
        [("equations", "cell.x"), ("", "kernel"), ("schedule", "step"), ("c", "void"), ("cuda", "__global__")]
    {
        let text = folder.call(&format!("emit ramp.cellml {stage}")).exits(0).stdout;
        assert!(text.contains(mark), "{stage}: {text}");
    }
}
