//! Adaptive populations with measures, checkpoints, workers and ranks.

use std::fs;

use crate::Folder;
use crate::adaptive::near;

/// x decays at the rate `cell.index`, V is a staircase, and y blows up in the last cell.
const STUDY: &str = "[time]\nlength = 1\n[population]\nsize = 5\n\
    [set]\n'cell.k' = 'cell.index / 2'\n'cell.growth' = '0.3 * cell.index'\n\
    [[stimulus]]\nvariable = 'cell.current'\nvalue = 500\nstart = 0.1\nduration = 0.001\nperiod = 0.3\n\
    [record]\nevery = 0.13\n\
    [measure]\nhalf = { crossing = 'cell.x', threshold = 4, direction = 'down' }\n\
    charge = { integral = 'cell.total', period = 0.5 }\n";

/// A batch, and cells that the host must solve since they have an algebraic loop.
fn studies() -> [Folder; 2] {
    let [batch, host] = [(); 2].map(|()| Folder::with(&format!("model = 'ramp.cellml'\n{STUDY}")));
    let loss = "<apply><times/><ci>rate</ci><ci>x</ci></apply>";
    let looped = format!("<apply><minus/><apply><plus/>{loss}{loss}</apply><ci>loss</ci></apply>");
    host.write("ramp.cellml", host.read("ramp.cellml").replace(loss, &looped));
    assert!(host.call("emit e.toml schedule --method adaptive").stdout.contains("cell by cell"));
    [batch, host]
}

impl Folder {
    /// All that must not depend on how the study is run.
    #[track_caller]
    fn everything(&self, options: &str) -> Vec<String> {
        let outputs = "-o out.csv --measures m.csv --save-state state.csv --summary s.json";
        self.call(&format!("run e.toml {outputs} {options}")).exits(3).says("in cell 4 at time 0.83");
        let summary = ["digest", "final", "steps"].map(|key| self.summary()[key].to_string());
        ["out.csv", "m.csv", "state.csv"].map(|name| self.read(name)).into_iter().chain(summary).collect()
    }
}

#[test]
fn measures_and_the_final_state_are_written() {
    for folder in studies() {
        folder.everything("--device interpreter");
        let table = |name: &str| -> Vec<Vec<String>> {
            folder.read(name).lines().map(|line| line.split(',').map(str::to_owned).collect()).collect()
        };
        let (measures, state) = (table("m.csv"), table("state.csv"));
        assert_eq!(measures[0], ["index", "beat", "half", "charge", "status"]);
        assert_eq!((&*measures[1][2], &measures[10][2..]), ("", &["", "", "failed"].map(str::to_owned)[..]));
        let numbers = [&measures[7][2], &measures[7][3], &measures[8][3], &state[4][2]];
        near(&numbers.map(|text| text.parse().unwrap()), &[2.0_f64.ln() / 3.0, 2.0, 1.0, 8.0 * (-3.0_f64).exp()]);
    }
}

#[test]
fn any_number_of_ranks_writes_what_one_does() {
    for folder in studies() {
        let alone = folder.everything("--device interpreter");
        for ranks in [2, 7] {
            assert_eq!(folder.everything(&format!("--device {}", vec!["interpreter"; ranks].join(","))), alone);
            assert_eq!(folder.summary()["ranks"], ranks);
        }
    }
    let cell = |device| Folder::new().call(&format!("run ramp.cellml --length 1 --device {device}")).rows();
    assert_eq!(cell("interpreter,interpreter"), cell("interpreter"));
}

#[test]
fn a_run_resumes_on_another_number_of_ranks() {
    let (one, three) = ("--device interpreter", "--device interpreter,interpreter,interpreter");
    for (folder, (every, resumed)) in studies().into_iter().zip([(520, 520), (2, 4)]) {
        let unbroken = folder.everything(one);
        for (first, second) in [(one, three), (three, one)] {
            let saving = format!("--checkpoint saved --checkpoint-every {every}");
            assert_eq!(folder.everything(&format!("{first} {saving}")), unbroken);
            let files = fs::read_dir(folder.path("saved")).unwrap().map(|entry| entry.unwrap().path());
            let last = files.filter(|path| path.extension().is_some_and(|end| end == "checkpoint")).max();
            fs::remove_file(last.unwrap()).unwrap();
            assert_eq!(folder.everything(&format!("{second} {saving} --resume")), unbroken);
            assert_eq!(folder.summary()["resumed_from"], resumed);
        }
        folder.call("run e.toml --checkpoint saved --resume --rtol 1e-5").exits(1).says("the relative tolerance");
    }
}

#[test]
fn a_batch_survives_faulty_workers() {
    let [batch, host] = studies();
    let faultless = batch.everything("--device interpreter");
    for fault in ["flip@0", "flip@400", "stuck@400", "kill@400"] {
        let options = format!("--device interpreter --redundancy 2 --spares 1 --checkpoint-every 300 --inject {fault}");
        assert_eq!(batch.everything(&options), faultless, "{fault}");
        assert_ne!(batch.summary()["faults"]["detected"], 0, "{fault}");
    }
    assert_ne!(batch.everything("--device interpreter --redundancy 1 --inject flip@400"), faultless);
    host.call("run e.toml --redundancy 2").exits(1).says("cells with implicit equations on the host, without worker");
}
