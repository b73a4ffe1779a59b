//! `blastema remd`: its files, checkpoints and faults. The physics is tested in its own crate.

use std::fs;

use crate::{Folder, example};

const RUN: &str = "
    system = { lattice = 'fcc', atoms = 32, density = 0.7 }
    potential = { kind = 'lennard-jones', cutoff = 1.75, truncation = 'tail' }
    dynamics = { step = 0.003, equilibration = 15, steps = 60 }
    exchange = { temperatures = [1.0, 1.05], every = 10, ladders = 2 }
    minimise = { every = 30, iterations = 5 }
    [output]
    by_temperature = 't.xyz'
    by_walker = 'w.dcd'
    frame_every = 20
    reduced_potentials = 'u.npy'
    minimum = 'best.xyz'
";
const COMMAND: &str = "remd e.toml -o out.csv --summary s.json";
const FILES: [&str; 9] =
    ["out.csv", "t-0.xyz", "t-1.xyz", "w-0.dcd", "w-1.dcd", "w-topology.xyz", "u.npy", "u-counts.npy", "best.xyz"];

/// Runs with more options, and takes away the files and what the summary says of the result.
fn results(folder: &Folder, ranks: usize, options: &str) -> Vec<Vec<u8>> {
    folder.call(&format!("{COMMAND} --device {} {options}", vec!["interpreter"; ranks].join(","))).exits(0);
    let reported = ["digest", "initial", "temperatures", "acceptance", "heat_capacity"]
        .map(|key| folder.summary()[key].to_string().into());
    let take = |name| fs::read(folder.path(name)).inspect(|_| fs::remove_file(folder.path(name)).unwrap()).unwrap();
    FILES.map(take).into_iter().chain(reported).collect()
}

#[test]
fn rows_and_the_summary_agree() {
    let folder = Folder::with(RUN);
    let outcome = folder.call("remd e.toml --device interpreter -o - --summary s.json");
    assert!(outcome.header().starts_with("time,energy[0]#0,energy[1]#0,energy[0]#1,energy[1]#1,sampled[0]#0,"));
    let (rows, summary) = (outcome.rows(), folder.summary());
    assert_eq!((rows.len(), rows[0].len(), &summary["steps"]), (7, 20, &75.into()));
    let mean = rows[1..].iter().map(|row| row[1] + row[3]).sum::<f64>() / 12.0;
    let expected = (mean + summary["initial"]["tail"].as_f64().unwrap()) / 32.0;
    assert!((summary["temperatures"][1]["energy_per_atom"].as_f64().unwrap() - expected).abs() < 1e-12);
    assert_eq!(folder.read("t-1.xyz").lines().count(), 4 * 34);
    assert!(folder.read("t-1.xyz").contains(&format!("potential_energy={:?}", rows[6][1])));
}

#[test]
fn a_resumed_run_writes_the_same_files_on_any_number_of_ranks() {
    for (before, after) in [(1, 1), (2, 3), (5, 2), (3, 5), (2, 1)] {
        let folder = Folder::with(RUN);
        let (clean, saving) = (results(&folder, 1, ""), "--checkpoint saved --checkpoint-every 19 --resume");
        assert_eq!(results(&folder, before, saving), clean);
        let saved = fs::read_dir(folder.path("saved")).unwrap().map(|entry| entry.unwrap().path());
        fs::remove_file(saved.filter(|path| path.to_string_lossy().ends_with(".checkpoint")).max().unwrap()).unwrap();
        for step in [57, 75] {
            assert_eq!(results(&folder, after, saving), clean, "{before} ranks, then {after}");
            assert_eq!((&folder.summary()["resumed_from"], &folder.summary()["ranks"]), (&step.into(), &after.into()));
        }
    }
}

#[test]
fn a_flip_changes_the_files_unless_there_is_redundancy() {
    let folder = Folder::with(RUN);
    let clean = results(&folder, 1, "");
    assert_ne!(results(&folder, 1, "--redundancy 1 --inject flip@33")[0], clean[0]);
    assert_eq!(results(&folder, 1, "--redundancy 2 --inject flip@33"), clean);
    assert_eq!(folder.summary()["faults"]["detected"], 1);
}

#[test]
fn any_number_of_ranks_names_the_same_blow_up() {
    let folder = Folder::with(&RUN.replace("step = 0.003", "step = 0.03").replace("[1.0, 1.05]", "[1.0, 9]"));
    let said = |devices: &str| folder.call(&format!("{COMMAND} --device {devices}")).exits(1).stderr;
    let alone = said("interpreter");
    assert!(alone.contains("blew up at step") && alone.contains("walker 1"), "{alone}");
    (2..=4).for_each(|ranks| assert!(said(&vec!["interpreter"; ranks].join(",")).ends_with(&alone), "{ranks} ranks"));
}

#[test]
fn a_refused_run_overwrites_nothing() {
    let folder =
        Folder::with(&RUN.replace("lattice = 'fcc', atoms = 32, density = 0.7", "positions = 'best.xyz', box = 4"));
    folder.write("best.xyz", "2\n\nAr 0 0 0\nAr 0 0 0.1\n");
    folder.call(COMMAND).exits(1).says("writing `best.xyz` would overwrite an input");
    folder.write("e.toml", folder.read("e.toml").replace("minimum = 'best.xyz'", ""));
    folder.write("out.csv", "earlier");
    folder.call(COMMAND).exits(1).says("best.xyz:4: atoms 1 and 2 overlap");
    assert_eq!((folder.read("out.csv").as_str(), folder.path("u.npy.partial").exists()), ("earlier", false));
}

#[test]
fn the_examples_pass_a_check() {
    for entry in fs::read_dir(example("remd")).unwrap() {
        let outcome = Folder::new().call(&format!("check {}", entry.unwrap().path().display())).exits(0);
        assert!(outcome.stdout.contains("temperatures  [") && outcome.stderr.is_empty());
    }
}
