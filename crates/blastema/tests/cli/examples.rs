//! The examples do what their comments say.

use crate::{Folder, Outcome, example};

fn run(name: &str) -> Outcome {
    Outcome::of(Folder::new().command("run").arg(example(name)))
}

#[test]
fn the_single_cell_fires_and_recovers() {
    let voltage = run("action_potential.toml").column(0);
    assert!(voltage[5] < -80.0 && voltage[13] > 20.0 && voltage[200] > -20.0 && voltage[500] < -80.0, "{voltage:?}");
}

#[test]
fn more_block_lengthens_the_action_potential() {
    let population = run("population.toml");
    let duration = |cell| population.column(cell).iter().filter(|voltage| **voltage > -70.0).count();
    let durations: Vec<usize> = (0..4).map(duration).collect();
    assert!(durations[0] > 10 && durations.is_sorted_by(|a, b| a < b), "{durations:?}");
}

#[test]
fn the_wave_reaches_every_corner_and_runs_fastest_along_x() {
    let tissue = run("tissue.toml");
    let arrival = |corner| tissue.column(corner).iter().position(|voltage| *voltage > 0.0).unwrap();
    let arrivals: Vec<usize> = (0..4).map(arrival).collect();
    assert!(arrivals.is_sorted_by(|a, b| a < b), "{arrivals:?}");
}

fn measures(name: &str) -> Outcome {
    Outcome::of(Folder::new().command("run --measures -").arg(example(name)))
}

#[test]
fn each_dose_lengthens_every_members_action_potential() {
    let durations = measures("drug_block.toml").column(0);
    assert!((0..80).all(|cell| durations[cell] > 250.0 && durations[cell] < durations[cell + 20]), "{durations:?}");
}

#[test]
fn the_spike_keeps_going_round_the_ring() {
    let ring = measures("network.toml");
    assert!(ring.column(0).is_sorted_by(|a, b| a + 2.0 < *b), "{}", ring.stdout);
    assert!(ring.column(1).iter().all(|spikes| *spikes >= 3.0), "{}", ring.stdout);
}

#[test]
fn the_spiral_in_seconds_and_volts_keeps_turning() {
    let sheet = measures("spiral_volts.toml");
    assert!(sheet.column(0).iter().all(|voltage| (-0.086..0.036).contains(voltage)));
    assert!(sheet.column(1).iter().filter(|waves| **waves >= 4.0).count() > 14_000, "two stimuli make only two waves");
}

#[test]
fn the_ecg_has_an_upright_r_wave_and_t_wave() {
    let ecg = run("pseudo_ecg.toml").column(0);
    assert!(ecg[5].abs() < 2e-4 && ecg[30] > 0.01 && ecg[100] < 0.0 && ecg[270] > 0.005 && ecg[450] < 5e-4, "{ecg:?}");
}

#[test]
fn every_example_and_model_passes_check_without_a_warning() {
    let files = ["", "models"].into_iter().flat_map(|folder| example(folder).read_dir().unwrap());
    let is_input = |path: &std::path::PathBuf| {
        path.extension().is_some_and(|extension| ["toml", "cellml", "phml"].iter().any(|known| extension == *known))
    };
    for path in files.map(|entry| entry.unwrap().path()).filter(is_input) {
        assert_eq!(Outcome::of(Folder::new().command("check").arg(&path)).exits(0).stderr, "", "{}", path.display());
    }
}
