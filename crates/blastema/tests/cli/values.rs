//! Experiments whose results can be worked out by hand.

use crate::{Folder, RAMP, example, ramp};

#[test]
fn a_bare_model_records_its_states_at_every_step() {
    let run = Folder::new().call("run ramp.cellml --method euler --step 500ms --length 1");
    assert_eq!(run.stdout, "time,cell.V,cell.x,cell.y\n0.0,0.0,8.0,1.0\n0.5,0.0,4.0,1.0\n1.0,0.0,2.0,1.0\n");
}

#[test]
fn options_override_the_file() {
    let file = "[set]\n'cell.k' = 100\n[record]\nvariables = ['cell.y']\nevery = 0.25";
    let run = ramp(file, "--length 2 --granularity 4 --record cell.rate --set cell.k=-default");
    assert_eq!(run.stdout, "time,cell.rate\n0.0,-1.0\n1.0,-1.0\n2.0,-1.0\n");
}

#[test]
fn set_follows_dependencies_and_converts_units() {
    let file = "[set]\ncell.x = 'cell.rate + default'\ncell.k = '0.002 kHz'\n'wire.V' = 'default - 2 * 10 mV'";
    assert_eq!(ramp(file, "--record cell.x --record cell.V --record meter.V").rows()[0], [12.0, -0.02, -20.0]);
}

#[test]
fn a_computed_constant_can_be_set() {
    assert_eq!(ramp("", "--set cell.rate=2*default --record cell.x").column(0), [8.0, 4.0, 2.0, 1.0, 0.5]);
}

#[test]
fn definitions_use_each_other_in_any_order() {
    let file = "[define]\na = 'b + time'\nb = 'if(model.cell.x > 7, -2^2, 7 % 4 + 1/2)'\n'cell.k' = '3 * model.cell.k'";
    assert_eq!(ramp(file, "--record a --record cell.k").rows()[..2], [[-4.0, 1.5], [3.75, 1.5]]);
}

#[test]
fn a_population_numbers_its_cells_and_summarises_all_of_them() {
    let more = "[population]\nsize = 5\n[set]\n'cell.V' = 'cell.index * 10 / cell.count'\n\
                [record]\nvariables = ['wire.V', 'cell.x']\ncells = [4, 1]\nfrom = '600 ms'";
    let folder = Folder::with(&format!("{RAMP}{more}"));
    let run = folder.call("run e.toml -o - --summary s.json");
    assert_eq!(run.header(), "time,wire.V#4,wire.V#1,cell.x#4,cell.x#1");
    assert_eq!(run.rows(), [[8.0, 2.0, 3.375, 3.375], [8.0, 2.0, 2.53125, 2.53125]]);
    let summary = folder.summary();
    assert_eq!(summary["final"]["wire.V"], serde_json::json!({"min": 0.0, "mean": 4.0, "max": 8.0}));
    assert_eq!([&summary["cells"], &summary["states"], &summary["steps"], &summary["format"]], [5, 15, 4, 1]);
}

#[test]
fn a_member_of_a_population_equals_the_single_run_in_every_bit() {
    let model = example("models/luo_rudy_1991.cellml");
    let single = format!("model = {model:?}\n[time]\nlength = 20\nstep = 0.02\nmethod = 'rush-larsen'\n");
    let folder = Folder::with(&single);
    let members = "[population]\nsize = 7\n[set]\n'ions.K_o' = 'default * (1 + cell.index / 8)'\n[record]\ncells = [3]";
    folder.write("population.toml", single + members);
    let alone = folder.call(&format!("run e.toml --set ions.K_o={}", 5.4 * 1.375));
    assert_eq!(folder.call("run population.toml").rows(), alone.rows());
    assert_ne!(folder.call("run e.toml").rows(), alone.rows());
}

#[test]
fn cells_lie_at_their_centres_with_x_fastest() {
    let file = "[tissue]\nshape = [49, 3, 2]\nspacing = '0.05 cm'\nvoltage = 'cell.V'\ndiffusivity = 0\n\
                [define]\nx = 'cell.x'\ny = 'cell.y'\nz = 'cell.z'\n\
                [record]\nvariables = ['x', 'y', 'z']\npoints = [[0, 0.5, 0], ['2.45 cm', 1.2, 1]]";
    let run = ramp(file, "");
    assert!(run.header().starts_with("time,x#49,x#293,y#49"), "{}", run.stderr);
    assert_eq!(run.rows()[0], [0.25, 24.25, 0.75, 1.25, 0.25, 0.75]);
}

#[test]
fn voltage_diffuses_along_each_axis_and_not_across_the_border() {
    let file = "[tissue]\nshape = [3, 2]\nspacing = 2\nvoltage = 'wire.V'\ndiffusivity = [4, '0.002 mm^2/ms']\n\
                [set]\n'cell.V' = '16 * (cell.index == 0)'";
    let rows = ramp(file, "--record cell.V").rows();
    assert_eq!(rows[1], [10.0, 4.0, 0.0, 2.0, 0.0, 0.0]);
    assert_eq!(rows[4].iter().sum::<f64>(), 16.0);
}

const TANKS: &str = "model = 'tanks.phml'\n[time]\nlength = 2\nstep = 1\nmethod = 'euler'\n";

#[test]
fn one_instance_of_a_template_can_be_set_and_summarised() {
    let folder = Folder::with(&format!("{TANKS}[set]\n'tank.inflow@b' = 'gauge.scale + default'\n'tank.inflow' = 2"));
    let key = "00000000-0000-4000-8000-000000000001:level@00000000-0000-4000-8000-000000000005";
    let run = folder.call(&format!("run e.toml --record tank.level --record {key} -o - --summary s.json"));
    assert_eq!(run.header(), "time,tank.level@a,tank.level@b,tank.level@c,tank.level@b");
    assert_eq!(run.rows()[2], [4.0, 22.0, 4.0, 22.0]);
    let finals = &folder.summary()["final"];
    assert_eq!([&finals["tank.level"]["mean"], &finals[key]["min"]], [10.0, 22.0]);
}

#[test]
fn a_population_repeats_instances_and_links_within_each_cell() {
    let more = "[population]\nsize = 3\n[define]\ngap = 'tank.level - gauge.sum'\n\
                [set]\n'gauge.scale' = 'cell.index'\n'tank.inflow@c' = '2 + 4 * gauge.scale + 4 * (cell.index == 2)'\n\
                [record]\nvariables = ['gauge.total', 'tank.level@c']\n";
    let folder = Folder::with(&format!("{TANKS}{more}"));
    assert_eq!(folder.call("run e.toml -o - --summary s.json").rows()[2], [4.0, 8.0, 16.0, 4.0, 12.0, 28.0]);
    assert_eq!(folder.summary()["final"]["tank.level@c"]["min"], 4.0);
    let differences = folder.call("run e.toml --record gap").rows();
    assert_eq!(differences[1], [-3.0, -7.0, -15.0, -3.0, -7.0, -15.0, -2.0, -2.0, -2.0]);
}

#[test]
fn files_saved_on_windows_load_like_clean_ones() {
    let text = format!("{RAMP}[set]\n'cell.V' = '5 µV'\n").replace('\n', "\r\n");
    let utf16 =
        |mark: &str, bytes: fn(u16) -> [u8; 2]| format!("{mark}{text}").encode_utf16().flat_map(bytes).collect();
    let encodings: [Vec<u8>; 5] = [
        format!("\u{feff}{text}").into(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        text.chars().map(|c| c as u8).collect(),
    ];
    let folder = Folder::new();
    for bytes in encodings {
        folder.write("e.toml", bytes);
        assert_eq!(folder.call("run e.toml").rows()[0][0], 5e-6);
    }
}

#[test]
fn new_values_need_no_new_code() {
    let code = |size: u32, number: f64| {
        let more = format!(
            "[tissue]\nshape = [8, 8]\nspacing = {size}\nvoltage = 'cell.V'\ndiffusivity = {number}\n\
             [set]\n'cell.k' = {number}\n[[stimulus]]\nwhere = 'cell.x < 9'\nstart = {number}\nduration = {number}\n\
             period = {size}\ncount = {size}\nrate = {number}"
        );
        Folder::with(&format!("{RAMP}{more}")).call("emit e.toml c").exits(0).stdout
    };
    assert_eq!(code(3, 0.3), code(5, 0.7));
}
