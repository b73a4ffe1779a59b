//! Regions with other values and other models.

use super::{TISSUE, measures, with_file};
use crate::{Folder, RAMP, example, ramp};

/// `ramp.cellml` in milliseconds and millivolts.
fn in_milli() -> String {
    let ms = "<units name=\"ms\"><unit units=\"second\" prefix=\"milli\"/></units><units name=\"mV\">";
    (include_str!("../models/ramp.cellml").replace("<units name=\"mV\">", ms))
        .replace("name=\"t\" units=\"second\"", "name=\"t\" units=\"ms\"")
        .replace("name=\"V\" units=\"volt\" initial_value=\"0\"", "name=\"V\" units=\"mV\" initial_value=\"4000\"")
}

fn mixed(region: &str, more: &str) -> Folder {
    let layout = format!("{TISSUE}shape = [3]\ndiffusivity = 1\n");
    let region = format!("[[region]]\nname = 'b'\nwhere = 'cell.x > 2'\nmodel = 'b.cellml'\n{region}\n");
    with_file(&format!("{layout}{region}{more}"), "b.cellml", in_milli())
}

#[test]
fn a_region_has_its_own_model_in_its_own_units() {
    // 2 mV/ms is 2 V/s, and a rate of 0.002/ms halves x in a step.
    let more = "[define]\nx = 'if(region.b, b.cell.x, model.cell.x)'\nhalf = 'b.cell.x / 2'\n[measure]\nlow = { minimum = 'half' }";
    let folder = mixed("set = { 'cell.current' = 1, 'cell.k' = 0.001 }", more);
    let second_row = |name: &str| {
        let run = folder.call(&format!("run e.toml --record {name} --summary s.json -o -"));
        format!("{:?}", run.rows()[1])
    };
    assert_eq!(second_row("cell.V"), "[0.0, 1.0, 3.5]");
    assert_eq!(second_row("b.cell.V"), "[NaN, NaN, 3500.0]");
    assert_eq!(second_row("x"), "[6.0, 6.0, 4.0]");
    assert_eq!(second_row("half"), "[NaN, NaN, 2.0]");
    assert_eq!(folder.summary()["final"]["half"]["mean"], 0.25);
    assert_eq!(measures(&folder, "").exits(0).stdout, "index,low\n0,\n1,\n2,0.25\n");
}

#[test]
fn a_mixed_tissue_continues_from_its_saved_state() {
    let folder = mixed("set = { 'cell.k' = 0.001, 'cell.V' = 8000 }", "");
    let last = |options: &str| format!("{:?}", folder.call(&format!("run e.toml {options}")).rows().last());
    let whole = last("");
    folder.call("run e.toml --length 0.5 --save-state half.csv").exits(0);
    folder.write("e.toml", format!("initial = 'half.csv'\n{}", folder.read("e.toml").replace(", 'cell.V' = 8000", "")));
    assert_eq!(last("--length 0.5"), whole);
}

#[test]
fn a_model_fires_as_it_does_alone_and_the_same_on_every_device() {
    let [neuron, heart] =
        ["hodgkin_huxley_1952", "mitchell_schaeffer_2003"].map(|name| example(&format!("models/{name}.cellml")));
    let study = |model: &std::path::Path, more: &str| {
        Folder::with(&format!(
            "model = '{}'\n[time]\nlength = '14 ms'\nstep = '0.03125 ms'\n[measure]\nat = {{ crossing = 'membrane.V', threshold = 0 }}\n\
             [tissue]\nshape = [7, 3]\nspacing = 1\nvoltage = 'membrane.V'\n{more}",
            model.display()
        ))
    };
    let region = format!("[[region]]\nname = 'axon'\nwhere = 'cell.x < 3'\nmodel = '{}'", neuron.display());
    let first = |folder: &Folder| -> f64 {
        measures(folder, "").exits(0).stdout.lines().nth(1).unwrap().split(',').nth(1).unwrap().parse().unwrap()
    };
    let (alone, within) = (study(&neuron, "diffusivity = 0"), study(&heart, &format!("diffusivity = 0\n{region}")));
    assert!((first(&within) * 1000.0 - first(&alone)).abs() < 1e-9, "{} {}", first(&within), first(&alone));

    let coupled = study(&heart, &format!("diffusivity = '0.3 mm^2/ms'\nmask = 'cell.index != 11'\n{region}"));
    for method in ["rush-larsen", "rk4"] {
        let run = |devices: &str| {
            let run =
                coupled.call(&format!("run e.toml --measures - --summary s.json --method {method} --device {devices}"));
            (run.exits(0).stdout, coupled.summary()["digest"].clone())
        };
        let expected = run("interpreter");
        assert!(expected.0.contains("\n3,0.0") && expected.0.contains("\n11,\n"), "{}", expected.0);
        assert_eq!(run("interpreter,interpreter,interpreter"), expected);
        if method == "rush-larsen" {
            assert_eq!(run("cpu"), expected);
        }
    }
    within.write("e.toml", format!("stimulus_off = true\n{}", within.read("e.toml")));
    assert!(measures(&within, "").exits(0).stdout.starts_with("index,at\n0,\n"));
}

#[test]
fn wrong_regions_are_refused_with_their_line() {
    let check = |folder: Folder| folder.call("check e.toml").exits(1);
    check(mixed("voltage = 'cell.x'", "")).says("e.toml:14").says("cannot be converted to the tissue's");
    check(mixed("voltage = 'cell.k'", "")).says("e.toml:15").says("is not a state");
    check(mixed("set = { 'cell.K' = 1 }", "")).says("did you mean `b.cell.k`?");
    check(mixed("", "[[region]]\nname = 'b'\nwhere = 1\nmodel = 'b.cellml'")).says("begin with `b.` already");
    check(Folder::with(&format!("{RAMP}[[region]]\nname = 'b'\nwhere = 1\nmodel = 'ramp.cellml'")))
        .says("only a [tissue]");
}

#[test]
fn a_region_leaves_a_grids_values_to_the_other_cells_and_yields_to_an_option() {
    let more = "[population]\ngrid.'cell.x' = [1, 2, 3]\n[[region]]\nwhere = 'cell.index == 1'\nset = { 'cell.x' = '2 * default' }";
    assert_eq!(ramp(more, "--record cell.x").rows()[0], [1.0, 16.0, 3.0]);
    assert_eq!(ramp(more, "--record cell.x --set cell.x=5").rows()[0], [5.0; 3]);
}

#[test]
fn a_tissue_names_its_first_failure_on_any_number_of_ranks() {
    let growth = "'cell.growth' = 'if(cell.index == 70 or cell.index == 75, 1e300, if(cell.index == 66, 1e100, 0))'";
    for devices in ["interpreter", "interpreter,interpreter,interpreter,interpreter"] {
        ramp(&format!("{TISSUE}shape = [91]\ndiffusivity = 1\n[set]\n{growth}"), &format!("--device {devices}"))
            .exits(1)
            .says("`cell.y` of cell 70 is not finite at time 0.5 second (step 2)");
    }
}

#[test]
fn a_stimulated_sheet_needs_little_more_than_its_states() {
    let file = std::fs::read_to_string(example("tissue.toml")).unwrap().replace("[80, 80]", "[22361, 22361]");
    let folder = Folder::with(&file.replace("models/", &format!("{}/", example("models").display())));
    let plan = folder.call("emit e.toml schedule").exits(0).stdout;
    let bytes: f64 = plan.split_whitespace().nth(2).unwrap().parse().unwrap();
    assert!((1.0..1.2).contains(&(bytes / (22361.0 * 22361.0 * 8.0 * 8.0))), "{plan}");
}

#[test]
fn a_model_of_several_classes_acts_in_a_region_as_its_values_would() {
    let run = |model: &str, names: &str| {
        let file = format!(
            "model = 'tanks.phml'\n[time]\nlength = 0.05\n\
             [tissue]\nshape = [5]\nspacing = 1\nvoltage = 'gauge.total'\ndiffusivity = 2\nmask = 'cell.x < 4'\n\
             [[region]]\nwhere = 'cell.x > 2'\nset = {{ 'tank.inflow@a' = 7 }}\n{model}"
        );
        Folder::with(&file).call(&format!("run e.toml --device interpreter,interpreter {names}")).rows().pop().unwrap()
    };
    let model = "name = 'b'\nmodel = 'tanks.phml'";
    let (mixed, plain) = (run(model, "--record gauge.total"), run("", "--record gauge.total"));
    assert!(mixed.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 1e-14) && plain[3] > plain[0], "{mixed:?} {plain:?}");
    let absent: Vec<bool> = run(model, "--record b.tank.level@a").iter().map(|level| level.is_nan()).collect();
    assert_eq!(absent, [true, true, false, false, true]);
}
