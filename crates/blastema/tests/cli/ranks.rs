//! Runs on several ranks: threads in any build, and processes in one with MPI.

use std::fs;

use serde_json::Value;

use crate::{Folder, Outcome, RAMP, example};

const ONE: &str = "--device interpreter";
const THREE: &str = "--device interpreter,interpreter,interpreter";

/// A grid, a history on one instance, links, and independent cells.
fn studies() -> [String; 4] {
    let run = |name: &str, options: &str| format!("run {} {options} --threads 1", example(name).display());
    [
        run("tissue.toml", "--length 0.25 --every 0.02 --set membrane.V=-80+cell.index/1000"),
        run("models/mackey_glass.phml", "--length 2.5 --step 0.1 --method rk4"),
        run("models/hodgkin_huxley_ring.phml", "--length 1.225 --step 0.05"),
        run("population.toml", "--length 0.25 --step 0.01 --every 0.03 --method rush-larsen"),
    ]
}

impl Folder {
    /// What must not depend on the ranks.
    #[track_caller]
    fn results(&self, outcome: Outcome) -> (String, [Value; 3]) {
        (outcome.exits(0).stdout, ["digest", "final", "steps"].map(|key| self.summary()[key].clone()))
    }

    #[track_caller]
    fn results_of(&self, words: &str) -> (String, [Value; 3]) {
        self.results(self.call(&format!("{words} -o - --summary s.json")))
    }
}

#[test]
fn several_devices_write_what_one_does() {
    let folder = Folder::new();
    for study in studies() {
        let alone = folder.results_of(&format!("{study} {ONE}"));
        assert!(folder.summary().get("exchange").is_none());
        for method in ["auto", "ahead", "everything"] {
            assert_eq!(folder.results_of(&format!("{study} {THREE} --exchange {method}")), alone, "{study}");
            assert_eq!(folder.summary()["ranks"], 3);
        }
    }
}

#[test]
fn a_deep_halo_exchanges_less_often_and_is_only_for_tissue() {
    let (folder, [tissue, _, ring, _]) = (Folder::new(), studies());
    let results = |halo| (folder.results_of(&format!("{tissue} {THREE} --halo {halo}")), folder.summary());
    let [(shallow, often), (deep, seldom)] = [1, 5].map(results);
    assert_eq!(shallow, deep);
    assert_eq!([&often, &seldom].map(|summary| summary["exchange"]["phases_per_step"].clone()), [1.0, 0.2]);
    assert_eq!(often["exchange"]["bytes_per_step"], 4.0 * 80.0 * 8.0);
    folder.call(&format!("{ring} {THREE} --halo 2")).exits(1).says("needs a [tissue]");
}

#[test]
fn a_checkpoint_resumes_on_any_number_of_ranks() {
    for study in studies() {
        let folder = Folder::new();
        let clean = folder.results_of(&format!("{study} {ONE}"));
        let saving = format!("{study} --checkpoint saved --checkpoint-every 7 --resume");
        folder.results_of(&format!("{saving} {THREE}"));
        for devices in ["--device interpreter,interpreter", ONE] {
            fs::write(folder.path("saved/step-000000000025.part-1"), "torn").unwrap();
            assert_eq!(folder.results_of(&format!("{saving} {devices}")), clean, "{study}");
            assert_eq!(folder.summary()["resumed_from"], 21);
        }
        assert_eq!(folder.results_of(&format!("{saving} {THREE}")), clean, "{study}");
        assert_eq!(folder.summary()["resumed_from"], 25);
        assert_eq!(fs::read_dir(folder.path("saved")).unwrap().count(), 6, "a journal, two snapshots and three parts");
    }
}

#[test]
fn a_rank_recovers_from_a_fault_on_its_own() {
    let (folder, [tissue, ..]) = (Folder::new(), studies());
    let clean = folder.results_of(&format!("{tissue} {ONE}"));
    let faults = "--redundancy 2 --spares 1 --checkpoint-every 5 --inject flip@7 --inject kill@18";
    let outcome = folder.call(&format!("{tissue} --device interpreter,interpreter {faults} -o - --summary s.json"));
    assert!(outcome.stderr.contains("rank 0: step") && !outcome.stderr.contains("rank 1: "), "{}", outcome.stderr);
    assert_eq!(folder.results(outcome), clean);
    assert_eq!(folder.summary()["faults"]["migrations"], 1);
}

/// The last of nine cells starts infinite.
fn failing_cell() -> Folder {
    let state = Folder::with(RAMP).call("run e.toml").header().split(',').nth(1).unwrap().to_owned();
    Folder::with(&format!("{RAMP}[population]\nsize = 9\n[set]\n'{state}' = '1 / (8 - cell.index)'\n"))
}

#[test]
fn failed_cells_are_reported_as_by_one_rank() {
    let folder = failing_cell();
    let [alone, divided] = [ONE, THREE].map(|devices| {
        let outcome = folder.call(&format!("run e.toml {devices} -o - --summary s.json")).exits(3).says("of cell 8");
        (outcome.stdout, folder.summary()["final"].clone())
    });
    assert_eq!(alone, divided);
}

#[test]
fn one_ranks_error_ends_all_with_one_message() {
    let (folder, [tissue, ..]) = (Folder::new(), studies());
    let outcome = folder.call(&format!("{tissue} --device interpreter,interpreter,gpu:999 -o out.csv")).exits(1);
    assert_eq!(outcome.says("error: rank 2: ").stderr.matches("error").count(), 1);
    assert!(!folder.path("out.csv.partial").exists());
    folder.call(&format!("{tissue} --device cpu,1")).exits(2).says("the devices are");
}

#[test]
fn the_trace_shows_the_interior_between_sending_and_receiving() {
    let (folder, [tissue, ..]) = (Folder::new(), studies());
    folder.results_of(&format!("{tissue} {THREE} --trace t.json"));
    let trace: Value = serde_json::from_str(&folder.read("t.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let step = events.filter(|event| event["pid"] == 1 && event["args"]["step"] == 3);
    let names: Vec<_> = step.map(|event| event["name"].as_str().unwrap()).collect();
    let expected = "copy transfer communication calculation communication transfer copy calculation calculation";
    assert_eq!(names.join(" "), expected);
}

#[test]
fn emit_describes_the_partition() {
    let outcome =
        Folder::new().call(&format!("emit {} partition --ranks 4", example("tissue.toml").display())).exits(0);
    assert!(
        outcome.stdout.contains("rank 1 owns 1600 of 6400") && outcome.stdout.contains("send to rank 2: 80 values")
    );
}

#[test]
fn only_mpi_exchanges_directly() {
    let (folder, [tissue, ..]) = (Folder::new(), studies());
    folder.call(&format!("{tissue} {THREE} --direct")).exits(1).says("not MPI processes; leave out --direct");
    folder.call(&format!("{tissue} {THREE} --direct --exchange everything")).exits(1).says("copies nothing");
}

#[test]
fn a_projection_waits_for_its_network() {
    let (folder, [tissue, _, ring, _]) = (Folder::new(), studies());
    for study in [tissue, ring] {
        let project = format!("{} {ONE} --ranks 3 --steps 4", study.replacen("run", "project", 1));
        let outcome = folder.call(&format!("{project} --latency 30000 --exchange communicated,ahead")).exits(0);
        let projection: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!([&projection["steps"], &projection["timed_rank"]], [4, 1]);
        for (position, method) in ["communicated", "ahead"].into_iter().enumerate() {
            let projected = &projection["projected"][position];
            assert!(projected["exchange"] == method && projected["step_us"].as_f64() >= Some(30000.0), "{projected}");
        }
        folder.call(&format!("{project} --bandwidth 0")).exits(2).says("from 0.001");
    }
    let adaptive = format!("project {} {ONE} --ranks 2 --method adaptive", example("action_potential.toml").display());
    folder.call(&adaptive).exits(1).says("fixed-step");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_be_one_of_several() {
    let folder = Folder::with(RAMP);
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        Outcome::of(folder.command("run e.toml -o out.csv").env(variable, "2")).exits(1).says("--features mpi");
        assert!(!folder.path("out.csv").exists());
        Outcome::of(folder.command("run e.toml").env(variable, "1")).exits(0);
    }
}

#[cfg(feature = "mpi")]
pub(crate) mod mpi {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::flint::{A, B, line, sweep};

    /// Open MPI, kept off the network. `programs` are each a number of ranks and their words.
    pub(crate) fn launch(folder: &Folder, programs: &[(usize, &str)]) -> Outcome {
        let mut command = Command::new("mpirun");
        command.args("--allow-run-as-root --oversubscribe --timeout 120 --mca pml ob1 --mca btl self,vader".split(' '));
        command.args("--mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo".split(' '));
        for (position, (ranks, words)) in programs.iter().enumerate() {
            command.args((position > 0).then_some(":")).args([
                "-n",
                &ranks.to_string(),
                env!("CARGO_BIN_EXE_blastema"),
            ]);
            command.args(words.split_whitespace());
        }
        Outcome::of(
            command.current_dir(folder.path("")).env("BLASTEMA_CACHE", folder.path("cache")).stdin(Stdio::null()),
        )
    }

    #[test]
    fn processes_write_what_one_does_and_leave_a_checkpoint_for_it() {
        for study in studies() {
            let folder = Folder::new();
            let (alone, saving) =
                (folder.results_of(&format!("{study} {ONE}")), format!("{study} {ONE} --checkpoint saved"));
            assert_eq!(folder.results(launch(&folder, &[(3, &format!("{saving} -o - --summary s.json"))])), alone);
            assert_eq!(folder.summary()["ranks"], 3);
            assert_eq!(folder.results_of(&format!("{saving} --resume")), alone);
            assert_eq!(folder.summary()["resumed_from"], 25);
        }
    }

    #[test]
    fn a_direct_exchange_copies_nothing_and_outlives_a_failure() {
        let (folder, [tissue, _, ring, _]) = (Folder::new(), studies());
        // The deep halo's messages are too long for MPI to send before they are asked for.
        for study in [format!("{tissue} --halo 4 {ONE}"), format!("{ring} {ONE}")] {
            let alone = folder.results_of(&study);
            assert_eq!(
                folder.results(launch(&folder, &[(3, &format!("{study} --direct -o - --summary s.json"))])),
                alone
            );
            assert_eq!(folder.summary()["exchange"]["bytes_per_step"], 0.0);
        }
        // The last rank gives up while the second is sending to it and the first is waiting for the second.
        let direct = format!("{tissue} --halo 16 --direct");
        let (sound, failing) = (format!("{direct} {ONE}"), format!("{direct} --device gpu:999"));
        let outcome = launch(&folder, &[(2, &sound), (1, &failing)]).exits(1).says("rank 2: ");
        assert_eq!(outcome.stderr.matches("error: ").count(), 1);
    }

    #[test]
    fn the_ranks_stay_connected_from_one_job_of_a_sweep_to_the_next() {
        let folder = line();
        let alone = sweep(&folder, &format!("{A}{B}"), "outputStartTime='1'", "").exits(0);
        assert_eq!(
            launch(&folder, &[(2, "run s.phsp --sedml s.xml --device interpreter")]).exits(0).stdout,
            alone.stdout
        );
    }

    #[test]
    fn headless_writes_its_files_once() {
        let (folder, headless) = (line(), "-headless m.phml out.isd -e errors");
        folder.call("-headless m.phml alone.isd").exits(0);
        launch(&folder, &[(2, headless)]).exits(0);
        assert_eq!(folder.call("convert out.isd").exits(0).stdout, folder.call("convert alone.isd").stdout);
        launch(&folder, &[(1, headless), (1, &headless.replace("m.phml", "absent"))]).exits(1);
        assert!(folder.read("errors").starts_with("rank 1: absent"));
    }

    #[test]
    fn any_error_gives_one_message() {
        let (folder, run) = (failing_cell(), "run e.toml --device interpreter");
        for (programs, message) in [
            (vec![(3, "run missing.toml")], "missing.toml"),
            (vec![(2, run), (1, "run e.toml --device gpu:999")], "rank 2: "),
            (vec![(1, run), (2, "run e.toml --step 0.5")], "rank 1: its input files"),
            (vec![(1, "run e.toml -o nowhere/out.csv"), (1, run)], "cannot write"),
            (vec![(2, "run e.toml --device cpu,cpu")], "each rank has one device"),
        ] {
            assert_eq!(launch(&folder, &programs).exits(1).says(message).stderr.matches("error: ").count(), 1);
        }
        assert_eq!(launch(&folder, &[(3, run)]).exits(3).stderr.matches("1 of 9 cells failed").count(), 1);
    }
}
