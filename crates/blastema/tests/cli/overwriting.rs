//! No command overwrites an input or another output, and no failure leaves a part of a file under its name.
#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::flint::{A, B, line, sweep};
use crate::phml_fixture::*;
use crate::{Folder, Outcome, RAMP};

const MEASURED: &str = "[measure]\ntop = { peak = 'cell.x' }\n";

#[test]
fn no_option_of_run_writes_over_a_file_that_the_experiment_names() {
    let folder = Folder::with(&format!("initial = 'start.csv'\n{RAMP}{MEASURED}[population]\ntable = 't.csv'"));
    let inputs = [("start.csv", "blastema-state-1,cell.x\n0,1\n"), ("t.csv", "dose\n1\n")];
    inputs.iter().for_each(|(name, text)| folder.write(name, text));
    std::os::unix::fs::symlink(".", folder.path("here")).unwrap();
    for option in ["-o", "--summary", "--measures", "--save-state", "--report", "--trace"] {
        for name in ["start.csv", "here/t.csv"] {
            folder.call(&format!("run e.toml {option} {name}")).exits(1).says("would overwrite an input");
        }
    }
    // Another name for the same data gives way, and the data stay.
    fs::hard_link(folder.path("t.csv"), folder.path("twin.csv")).unwrap();
    fs::hard_link(folder.path("start.csv"), folder.path("twin.csv.partial")).unwrap();
    folder.call("run e.toml -o twin.csv --device interpreter").exits(0);
    inputs.iter().for_each(|(name, text)| assert_eq!(folder.read(name), *text));
}

#[test]
fn outputs_keep_clear_of_each_other_and_of_the_checkpoints() {
    let folder = Folder::with(&format!("{RAMP}{MEASURED}[[record]]\n[[record]]\nfile = 'own.csv'"));
    fs::create_dir(folder.path("saved")).unwrap();
    for (options, victim) in [
        ("--measures own.csv", "another output"),
        ("--summary own.csv.partial", "another output"),
        ("--summary own.csv-metadata.json", "another output"),
        ("-o a.pvd --summary a.frames", "another output"),
        ("-o a.zarr --checkpoint a.zarr/deep/down", "the checkpoints"),
        ("--checkpoint own.csv", "the checkpoints"),
        ("--checkpoint saved --summary saved/blastema.journal", "the checkpoints"),
        ("--checkpoint saved --report saved/step-000000000004.checkpoint", "the checkpoints"),
    ] {
        folder.call(&format!("run e.toml {options}")).exits(1).says(&format!("would overwrite {victim}"));
    }
    folder.call("run e.toml --checkpoint saved -o saved/rows.csv --device interpreter").exits(0);
}

#[test]
fn a_result_is_not_replaced_by_its_picture_or_its_conversion() {
    let folder = Folder::with(RAMP);
    folder.call("run e.toml -o a.pvd --device interpreter").exits(0);
    folder.call("convert a.pvd b.csv").exits(0);
    fs::copy(folder.path("b.csv"), folder.path("c.csv.partial")).unwrap();
    std::os::unix::fs::symlink("b.csv", folder.path("b.png")).unwrap();
    std::os::unix::fs::symlink("a.pvd", folder.path("latest")).unwrap();
    for command in ["plot b.csv", "convert c.csv.partial c.csv", "convert latest a.frames/000000.csv"] {
        folder.call(command).exits(1).says("would overwrite an input");
    }
}

#[test]
fn the_error_file_of_headless_spares_what_the_model_draws_on() {
    let folder = line();
    let series = quantity("timeseries", "u", "<definition><reference timeseries-id='1' element-id='u'/></definition>");
    let model =
        File::of(&[series]).text().replace("</module>", "<timeseries timeseries-id='1' iref='u.csv'/></module>");
    folder.write("m.phml", model);
    for table in ["time,u\n0,1\n", "time,u\n0,damaged\n"] {
        folder.write("u.csv", table);
        folder.call("-headless m.phml out.isd -e u.csv").exits(1).says("would overwrite an input");
        assert_eq!(folder.read("u.csv"), table);
    }
    folder.call("-headless m.phml out.isd -e ./out.isd.partial").exits(1).says("would overwrite another output");
}

#[test]
fn the_error_file_of_headless_spares_an_import_of_an_import() {
    let (folder, xlink) = (Folder::new(), "xmlns:xlink='http://www.w3.org/1999/xlink'");
    let model = |content: &str| format!("<model xmlns='http://www.cellml.org/cellml/1.1#' name='m'>{content}</model>");
    let importing =
        |file| model(&format!("<import {xlink} xlink:href='{file}'><component name='c' component_ref='c'/></import>"));
    let faulty = model("<component name='c'><variable name='x' units='bogus'/></component>");
    folder.write("a.cellml", importing("b.cellml"));
    folder.write("b.cellml", importing("c.cellml"));
    folder.write("c.cellml", &faulty);
    folder.call("-headless a.cellml out.isd -e c.cellml").exits(1).says("would overwrite an input");
    assert_eq!(folder.read("c.cellml"), faulty);
    folder.write("c.cellml", importing("a.cellml"));
    folder.call("-headless a.cellml out.isd -e errors").exits(1);
    assert!(!folder.read("errors").is_empty());
}

#[test]
fn a_sweep_finds_a_protected_job_before_it_replaces_any() {
    let (folder, job) = (line(), |number| format!("jobs/1/00/00/00/0{number}/out.isd"));
    sweep(&folder, &[A, B].concat(), "", "--jobs jobs").exits(0);
    folder.write(&job(1), "earlier");
    fs::set_permissions(folder.path(&job(2)), fs::Permissions::from_mode(0o444)).unwrap();
    sweep(&folder, &[A, B].concat(), "", "--jobs jobs").exits(1).says("read-only");
    assert_eq!(folder.read(&job(1)), "earlier");
}

#[test]
fn a_sweep_spares_target_data_that_an_earlier_one_wrote() {
    let (folder, parameters, job) = (line(), [A, B].concat(), "jobs/1/00/00/00/02/out.isd");
    sweep(&folder, &parameters, "", "--jobs jobs").exits(0);
    let before = fs::read(folder.path(job)).unwrap();
    sweep(&folder, &parameters, &format!("flint:dpsPath='{job}'"), "--jobs jobs")
        .exits(1)
        .says("would overwrite an input");
    sweep(&folder, &parameters, "", &format!("--jobs jobs -o {job}")).exits(1).says("would overwrite another output");
    assert_eq!(fs::read(folder.path(job)).unwrap(), before);
}

#[test]
fn two_runs_do_not_share_an_output_and_a_killed_one_leaves_the_earlier_result() {
    let folder = Folder::with(&format!(
        "{RAMP}[[record]]\nevery = 1e4\nfile = 'a.csv'\n[[record]]\nevery = 1e4\nfile = 'a.zarr'\n[[record]]"
    ));
    folder.call("run e.toml --device interpreter").exits(0);
    let earlier = [folder.read("a.csv"), folder.call("convert a.zarr").exits(0).stdout];
    let mut first =
        folder.command("run e.toml --length 1e9 --device interpreter -o -").stdout(Stdio::piped()).spawn().unwrap();
    // Rows come once every file is open, and then the full pipe holds the run up.
    let mut rows = BufReader::new(first.stdout.take().unwrap()).lines();
    rows.nth(1).unwrap().unwrap();
    let second = folder.call("run e.toml --device interpreter");
    first.kill().and_then(|()| first.wait()).unwrap();
    second.exits(1).says("`a.csv`: another run is writing it").says("`a.zarr`: another run is writing it");
    assert_eq!([folder.read("a.csv"), folder.call("convert a.zarr").exits(0).stdout], earlier);
    folder.call("run e.toml --device interpreter").exits(0);
}

/// As on a full disk, no file can grow past a few hundred bytes.
fn cramped(folder: &Folder, words: &str) -> Outcome {
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_blastema")]);
    Outcome::of(command.args(words.split(' ')).current_dir(folder.path("")))
}

#[test]
fn a_full_disk_leaves_no_new_file_under_its_name() {
    let folder = Folder::with(&format!("{RAMP}{MEASURED}[population]\nsize = 200"));
    folder.call("run e.toml -o rows.isd --device interpreter").exits(0);
    for (command, name) in [
        ("run e.toml --device interpreter -o", "a.csv a.isd a.parquet a.zarr a.pvd"),
        ("run e.toml --device interpreter --measures", "m.csv m.zarr"),
        ("run e.toml --device interpreter --save-state", "state.csv"),
        ("run e.toml --device interpreter --report", "r.html"),
        ("convert rows.isd", "b.csv b.pvd"),
        ("plot rows.isd -o", "p.svg"),
    ] {
        for name in name.split(' ') {
            cramped(&folder, &format!("{command} {name}")).exits(1).says("cannot write");
            assert!(!folder.path(name).exists(), "{name}");
        }
    }
    assert!(!folder.path("p.svg.partial").exists());
}

#[test]
fn an_earlier_description_never_outlives_its_rows() {
    let folder = Folder::with(RAMP);
    folder.call("run e.toml -o a.csv --device interpreter").exits(0);
    assert!(folder.path("a.csv-metadata.json").exists());
    folder.write("plain.csv", "time,x\n0,1\n");
    folder.call("convert plain.csv a.csv").exits(0);
    assert!(!folder.path("a.csv-metadata.json").exists());
}

#[test]
fn an_output_that_a_sweep_would_not_write_is_refused() {
    sweep(&line(), &[A, B].concat(), "", "--trace t.json").exits(1).says("not supported in a sweep");
}

#[test]
fn the_description_of_another_program_is_kept() {
    let folder = Folder::with(&format!("{RAMP}[measure]\nx = {{ final = 'cell.x' }}"));
    folder.write("a.csv-metadata.json", "{}");
    for option in ["-o", "--measures"] {
        folder.call(&format!("run e.toml {option} a.csv")).exits(1).says("another program's file");
    }
    folder.write("plain.csv", "time,x\n0,1\n");
    folder.call("convert plain.csv a.csv").exits(0);
    assert_eq!(folder.read("a.csv-metadata.json"), "{}");
}

#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    let folder = Folder::with(RAMP);
    fs::create_dir(folder.path("real")).unwrap();
    for (name, mode) in [("a.csv", 0o600), ("a.zarr", 0o700)] {
        let (real, run) = (folder.path("real").join(name), format!("run e.toml --device interpreter -o {name}"));
        std::os::unix::fs::symlink(format!("real/{name}"), folder.path(name)).unwrap();
        folder.call(&run).exits(0);
        fs::set_permissions(&real, fs::Permissions::from_mode(mode)).unwrap();
        folder.call(&run).exits(0);
        assert!(folder.path(name).is_symlink());
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn results_tell_of_the_experiment_as_it_was_run() {
    let folder = Folder::with(&format!("{RAMP}[measure]\nx = {{ final = 'cell.x' }} # the first draft"));
    let command = "run e.toml --length 2e4 --device interpreter -o - --measures m.csv --report r.html";
    let mut run = folder.command(command).stdout(Stdio::piped()).spawn().unwrap();
    // The full pipe holds the run up until the edit is made.
    let mut rows = run.stdout.take().unwrap();
    rows.read_exact(&mut [0]).unwrap();
    folder.write("e.toml", format!("{RAMP}# the next one"));
    std::io::copy(&mut rows, &mut std::io::sink()).unwrap();
    assert!(run.wait().unwrap().success());
    assert!(["m.csv-metadata.json", "r.html"].iter().all(|name| folder.read(name).contains("the first draft")));
}
