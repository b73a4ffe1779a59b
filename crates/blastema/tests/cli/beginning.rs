//! A newcomer's first calls: `new`, `completions`, and the usual slips.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::{Folder, Outcome, RAMP};

#[test]
fn each_kind_is_complete_and_all_can_share_a_folder() {
    let folder = Folder::new();
    for kind in ["cell", "population", "tissue", "network", "remd"] {
        let advice = folder.call(&format!("new {kind}")).exits(0).stdout;
        let commands: Vec<_> = advice.lines().filter_map(|line| line.strip_prefix("    ")).collect();
        assert_eq!(commands[0], format!("cd {kind}"));
        let file = commands[1].split(' ').nth(2).unwrap();
        assert_eq!(folder.call(&format!("check {kind}/{file}")).exits(0).stderr, "");
        let text = folder.read(&format!("{kind}/{file}"));
        let schema = text.lines().next().unwrap().strip_prefix("#:schema ./").unwrap();
        let printed = folder.call(&format!("schema {}", schema.split('.').next().unwrap())).exits(0).stdout;
        assert_eq!(folder.read(&format!("{kind}/{schema}")), printed);

        assert!(!folder.call(&format!("new {kind} .")).exits(0).stdout.contains("cd "));
        assert_eq!(folder.read(file), text);
    }
}

#[test]
fn new_overwrites_nothing_and_then_writes_nothing() {
    let folder = Folder::new();
    folder.write("spiral.toml", "mine");
    folder.call("new tissue .").exits(1).says("spiral.toml` exists already");
    assert_eq!(folder.read("spiral.toml"), "mine");

    symlink("elsewhere", folder.path("network.toml")).unwrap();
    folder.call("new network .").exits(1).says("network.toml` exists already");
    folder.call("new cell spiral.toml").exits(1).says("cannot write");
    for name in ["elsewhere", "models", "ring.csv", "experiment.schema.json"] {
        assert!(!folder.path(name).exists(), "{name}");
    }
}

#[test]
fn an_older_schema_is_kept_and_is_no_obstacle() {
    let folder = Folder::new();
    folder.write("experiment.schema.json", "{}");
    folder.call("new cell .").exits(0);
    assert_eq!(folder.read("experiment.schema.json"), "{}");
}

#[test]
fn the_advice_quotes_a_folder_for_the_shell() {
    let advice = Outcome::of(Folder::new().command("new cell").arg("my study")).exits(0).stdout;
    assert!(advice.contains("    cd 'my study'\n"), "{advice}");
}

#[test]
fn bash_completes_commands_options_and_values() {
    let folder = Folder::new();
    folder.write("script", folder.call("completions bash").exits(0).stdout);
    let offered = |words: &[&str]| {
        let script = r#"source ./script; COMP_WORDS=(blastema "$@"); COMP_CWORD=$#
            _blastema blastema "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}""#;
        Outcome::of(Command::new("bash").args(["-c", script, "bash"]).args(words).current_dir(folder.path(""))).stdout
    };
    assert_eq!(offered(&["de"]), "devices\n");
    assert_eq!(offered(&["wor"]), "\n");
    assert_eq!(offered(&["new", "ti"]), "tissue\n");
    assert_eq!(offered(&["run", "--meas"]), "--measures\n");
    assert_eq!(offered(&["run", "--method", "ru"]), "rush-larsen\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(folder.call(&format!("completions {shell}")).exits(0).stdout.contains("redundancy"));
    }
}

#[test]
fn a_file_given_to_the_wrong_command_names_the_right_one() {
    let folder = Folder::with(RAMP);
    folder.call("new remd .").exits(0);
    folder.call("new study").exits(2).says("`blastema new cell study`");
    folder.call("e.toml").exits(2).says("`blastema run e.toml`");
    folder.call("remd e.toml").exits(1).says("`blastema run e.toml`");
    folder.call("plot e.toml").exits(1).says("`blastema run e.toml -o result.csv`");
    assert_eq!(folder.call("run argon.toml").exits(1).says("`blastema remd argon.toml`").stderr.lines().count(), 2);
}
