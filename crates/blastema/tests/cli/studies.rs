//! Measures, populations, uneven tissue and networks, against values worked out by hand.

mod ecg;
mod regions;

use crate::{Folder, Outcome, RAMP, example, ramp};

/// Its samples are 0, 2, 4, 2, 0.
const TENT: &str = "[define]\ns = 'if(time <= 0.5, 8 * time, 8 - 8 * time)'\n";
const FINAL_VOLTAGE: &str = "[measure]\nV = { final = 'cell.V' }\n";

fn measures(folder: &Folder, options: &str) -> Outcome {
    folder.call(&format!("run e.toml --device interpreter --measures - {options}"))
}

fn with_file(more: &str, name: &str, content: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::with(&format!("{RAMP}{more}"));
    folder.write(name, content);
    folder
}

fn npy(shape: &str, values: &[f64]) -> Vec<u8> {
    let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}\n");
    let data = values.iter().flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00".iter().copied().chain([header.len() as u8, 0]).chain(header.bytes()).chain(data).collect()
}

#[test]
fn each_kind_of_measure_has_its_exact_value_under_every_method() {
    let cases = [
        ("crossing = 's', threshold = 1", "0.125"),
        ("crossing = 's', threshold = 0.5, direction = 'down'", "0.9375"),
        ("crossing = 's', threshold = 5", ""),
        ("crossing = 's', threshold = 1, from = 0.25", ""),
        ("apd = 's', threshold = 1, percent = 75", "0.75"),
        ("apd = 's', level = 3", "0.25"),
        ("apd = 's', level = 1, to = 0.75", ""),
        ("peak = 's'", "4.0"),
        ("peak = 's', from = '750 ms'", "2.0"),
        ("minimum = 's', from = 0.25, to = 0.75", "2.0"),
        ("mean = 's'", "2.0"),
        ("mean = 's', from = 0.25, to = 0.5", "3.0"),
        ("integral = 's', to = 0.75", "1.75"),
        ("max_slope = 's'", "8.0"),
        ("max_slope = 's', from = 0.5", "-8.0"),
        ("spikes = 's', threshold = 3", "1.0"),
        ("spikes = 's', threshold = 5", "0.0"),
        ("final = 's', to = 0.5", "4.0"),
        ("final = 's', to = 2", ""),
    ];
    let table: String = cases.iter().enumerate().map(|(k, (keys, _))| format!("m{k} = {{ {keys} }}\n")).collect();
    let folder = Folder::with(&format!("{RAMP}{TENT}[measure]\n{table}"));
    for options in ["", "--method rk4", "--method rush-larsen"] {
        let run = measures(&folder, options).exits(0).says("its value will be empty");
        assert_eq!(run.stdout.lines().nth(1).unwrap(), format!("0,{}", cases.map(|(_, value)| value).join(",")));
    }
}

#[test]
fn beats_share_their_edges_and_follow_the_pacing() {
    let file = "model = 'ramp.cellml'\n[time]\nstep = 0.25\nmethod = 'euler'\n\
                [pacing]\nvariable = 'cell.current'\nvalue = 2\nduration = 0.25\nperiod = '500 ms'\nprepace = 2\nbeats = 2\n\
                [measure]\nlow = { minimum = 'cell.V', per_beat = true }\narea = { integral = 'cell.V', per_beat = true }\n\
                top = { peak = 'cell.V' }";
    let expected = "index,beat,low,area,top\n0,0,2.0,1.375,4.0\n0,1,3.0,1.875,4.0\n";
    assert_eq!(measures(&Folder::with(file), "").exits(0).stdout, expected);
}

#[test]
fn measures_change_no_bit_and_survive_a_resume_on_another_device() {
    let tissue = std::fs::read_to_string(example("tissue.toml")).unwrap().replace("[80, 80]", "[12, 3]");
    let tissue = tissue.replace("models/", &format!("{}/", example("models").display())).replace("points =", "#");
    let more = "[define]\nodd = 'ln(membrane.V) + fast_sodium.I_Na / 3'\n[measure]\nat = { crossing = 'membrane.V', threshold = 0 }\n\
                charge = { integral = 'fast_sodium.I_Na', period = 1 }\nnone = { peak = 'odd' }\n";
    for method in ["rush-larsen", "rk4"] {
        let run = format!("run e.toml --length 3 --method {method} --summary s.json --device");
        let (plain, measured) = (Folder::with(&tissue), Folder::with(&format!("{tissue}{more}")));
        plain.call(&format!("{run} interpreter")).exits(0);
        let saving = "--measures - --checkpoint saved --checkpoint-every 170";
        let first = measured.call(&format!("{run} interpreter {saving}")).exits(0).stdout;
        assert_eq!(measured.summary()["digest"], plain.summary()["digest"]);
        assert_eq!(measured.call(&format!("{run} auto {saving} --resume")).exits(0).stdout, first);
        let crossing: f64 = first.lines().nth(1).unwrap().split(',').nth(2).unwrap().parse().unwrap();
        assert!((1.5..3.0).contains(&crossing), "{first}");
    }
}

#[test]
fn a_failed_cell_has_a_status_and_no_values() {
    let more = format!("[population]\ngrid = {{ 'cell.growth' = [0, 1e300] }}\n{FINAL_VOLTAGE}");
    assert_eq!(
        ramp(&more, "--measures -").exits(3).stdout,
        "index,V,cell.growth,status\n0,0.0,0.0,ok\n1,,1e300,failed\n"
    );
}

#[test]
fn a_table_is_crossed_with_a_grid_and_copied_into_the_measures() {
    let study = |rule: &str| {
        let more = format!(
            "[population]\ntable = 't.csv'\n{rule}\ngrid.dose = {{ from = 1, to = 3, count = 2 }}\n\
             [set]\n'cell.current' = 'row.dose / row.ic50'\n'cell.V' = 'row.start'\n{FINAL_VOLTAGE}"
        );
        measures(&with_file(&more, "t.csv", "drug,ic50,start (mV)\n=a,2,500\n\"b, c\",,-250\n"), "")
    };
    let expected = "index,V,drug,ic50,start (mV),dose\n0,1.5,'=a,2,500,1.0\n1,3.5,'=a,2,500,3.0\n\
                    2,-0.25,\"b, c\",,-250,1.0\n3,-0.25,\"b, c\",,-250,3.0\n";
    assert_eq!(study("missing = { ic50 = inf }").exits(0).stdout, expected);
    study("").exits(1).says("t.csv:3").says("a value of `ic50` is missing");
    study("missing = { ic5 = 1 }").exits(1).says("did you mean `ic50`?");
}

#[test]
fn draws_follow_their_law_and_their_seed_and_are_shared_across_a_grid() {
    let more =
        "[population]\nsize = 500\nlatin_hypercube = true\ngrid.dose = [1, 2]\nrandom.'cell.V' = { normal = [3, 2] }\n";
    let folder = Folder::with(&format!("{RAMP}{more}{FINAL_VOLTAGE}"));
    let values = measures(&folder, "").column(0);
    assert_eq!(values[..500], values[500..]);
    let mean = values.iter().sum::<f64>() / 1000.0;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 1000.0;
    assert!((mean - 3.0).abs() < 0.01 && (variance - 4.0).abs() < 0.1, "{mean} {variance}");
    assert_ne!(measures(&folder, "--seed 1").column(0), values);
}

#[test]
fn a_saved_state_is_spread_or_matched_by_cell_and_then_set() {
    let folder = Folder::with(&format!("{RAMP}[population]\ngrid.'cell.x' = [8, 16]"));
    folder.call("run e.toml --length 0.5 --save-state two.csv").exits(0);
    folder.write("one.csv", "blastema-state-1,cell.x\n0,3\n");
    let continued = |state: &str, size: u32| {
        folder.write(
            "e.toml",
            format!("initial = '{state}'\n{RAMP}[population]\nsize = {size}\n[set]\n'cell.x' = '2 * default'"),
        );
        folder.call("run e.toml --record cell.x")
    };
    assert_eq!(continued("two.csv", 2).rows()[0], [9.0, 18.0]);
    assert_eq!(continued("one.csv", 3).says("not saved").rows()[0], [6.0; 3]);
    continued("two.csv", 3).exits(1).says("holds 2 cells");
}

#[test]
fn a_clamped_state_has_its_value_at_once_and_carries_on_from_it() {
    let clamp = "[[stimulus]]\nvariable = 'cell.x'\nvalue = 2\nstart = 0.25\nduration = 0.5\n";
    assert_eq!(ramp(clamp, "--record cell.loss").column(0), [8.0, 2.0, 2.0, 2.0, 1.5]);
    assert_eq!(ramp(clamp, "").header(), "time,cell.V,cell.x,cell.y");
}

#[test]
fn one_key_switches_the_models_own_stimulus_off() {
    let peak = |off: &str| {
        let model = example("models/hodgkin_huxley_1952.cellml");
        let file = format!("model = '{}'\n{off}\n[measure]\ntop = {{ peak = 'membrane.V' }}", model.display());
        measures(&Folder::with(&file), "--length 15 --step 0.02 --method euler").column(0)[0]
    };
    assert!(peak("") > 30.0 && peak("stimulus_off = true") < -64.0 && peak("stimulus_off = 'membrane.I_stim'") < -64.0);
    Folder::with(&format!("stimulus_off = true\n{RAMP}")).call("run e.toml").exits(1).says("follows time alone");
}

const TISSUE: &str = "[tissue]\nspacing = 1\nvoltage = 'cell.V'\n";

#[test]
fn unlike_diffusivities_meet_by_their_harmonic_mean_and_a_mask_isolates() {
    let more = format!(
        "{TISSUE}shape = [4]\ndiffusivity = 'd.npy'\nmask = 'cell.x < 3'\n[fields]\nd = 'd.npy'\n[set]\n'cell.current' = 'field.d'\n\
         [[region]]\nwhere = 'cell.x < 1'\nset = {{ 'cell.V' = 8, 'cell.current' = 0 }}\n{FINAL_VOLTAGE}"
    );
    let folder = with_file(&more, "d.npy", npy("(4,)", &[1.5, 0.5, 0.5, 1.0]));
    assert_eq!(measures(&folder, "--length 0.25").exits(0).stdout, "index,V\n0,6.5\n1,1.75\n2,0.25\n3,\n");
    assert_eq!(folder.call("run e.toml --record cell.V").column(3), [0.0; 5]);
    measures(&folder, "--step 1").exits(1).says("too large for explicit diffusion");
    folder.write("d.npy", npy("(2, 2)", &[1.0; 4]));
    measures(&folder, "").exits(1).says("e.toml:10: `diffusivity`").says("has the shape [2, 2], not [4]");
}

#[test]
fn fibres_give_the_full_tensor_and_conserve_charge_around_a_scar() {
    // D = 0.1 + 0.09·ffᵀ with f = (1, 2, 2)/3, so this quadratic rises at 2·(0.11 + 0.02 + 0.04 + 0.16).
    let voltage = "[set]\n'cell.V' = 'cell.x^2 + cell.x * cell.y + 2 * cell.x * cell.z + 4 * cell.y * cell.z'\n";
    let uniform = format!("{TISSUE}shape = [5, 5, 5]\ndiffusivity = [0.19, 0.1]\nfibres = [1, 2, 2]\n{voltage}");
    let centre = ramp(&uniform, "--record cell.V").column(62);
    assert!((centre[1] - centre[0] - 0.25 * 0.66).abs() < 1e-12, "{centre:?}");

    let keys = "shape = [5, 4, 3]\ndiffusivity = [1, 0.01]\nfibres = ['sin(cell.index)', 1, 'cell.y - 2']\nmask = 'cell.index % 7'";
    let rows = ramp(&format!("{TISSUE}{keys}\n{voltage}"), "--record cell.V --length 10").rows();
    let totals = |power| rows.iter().map(|row| row.iter().map(|v| v.powi(power)).sum()).collect::<Vec<f64>>();
    assert!(totals(1).windows(2).all(|pair| (pair[1] - pair[0]).abs() < 1e-10), "{:?}", totals(1));
    assert!(totals(2).is_sorted_by(|a, b| a > b));
}

fn network(keys: &str, edges: &str) -> Outcome {
    let more = format!(
        "[population]\nsize = 4\n[set]\n'cell.V' = '4 * cell.index'\n[network]\nedges = 'n.csv'\nvoltage = 'cell.V'\n{keys}"
    );
    with_file(&more, "n.csv", edges).call("run e.toml --record cell.V")
}

#[test]
fn gap_junctions_act_both_ways_and_a_coupling_one_way_after_its_delay() {
    assert_eq!(network("", "source,target,weight\n0,1,1\n2,0,0.5\n").rows()[1], [2.0, 3.0, 7.0, 12.0]);
    assert_eq!(network("directed = true", "source,target\n0,1\n").rows()[1], [0.0, 3.0, 8.0, 12.0]);
    // x is 8, 6, 4.5, …, and before time 0 it counts as 8.
    let run = network("coupling = 'edge.g * source.cell.x'", "source,target,g,delay (ms)\n1,0,1,500\n0,1,2,250\n");
    assert_eq!(run.column(0), [0.0, 2.0, 4.0, 6.0, 7.5]);
    assert_eq!((run.column(1), run.column(3)), (vec![4.0, 8.0, 12.0, 15.0, 17.25], vec![12.0; 5]));
}

#[test]
fn fibres_and_networks_give_the_same_measures_on_several_ranks() {
    let fibres = format!(
        "{TISSUE}shape = [4, 3, 6]\ndiffusivity = [0.5, 0.1]\nfibres = [1, 'cell.z', 2]\nmask = 'cell.index % 7'"
    );
    let network = "[population]\nsize = 7\n[network]\nedges = 'n.csv'\nvoltage = 'cell.V'";
    for layout in [&fibres, network] {
        let more = format!("{layout}\n[set]\n'cell.V' = 'sin(cell.index)'\n{FINAL_VOLTAGE}m = {{ mean = 'cell.V' }}");
        let folder = with_file(&more, "n.csv", "source,target,delay\n0,6,0.5\n1,4,0.25\n6,3,0.25\n2,0,0.75\n");
        for method in ["euler", "rk4"] {
            let run = |devices| {
                folder.call(&format!("run e.toml --measures - --method {method} --device {devices}")).exits(0).stdout
            };
            assert_eq!(run("interpreter,interpreter,interpreter"), run("interpreter"));
        }
    }
}

#[test]
fn wrong_edges_are_refused_with_their_line() {
    network("", "source,target\n0,1\n1,4\n").exits(1).says("n.csv:3: `target` must be a cell's index, 0 to 3, not 4");
    network("", "source,target,wieght\n0,1,2\n").exits(1).says("did you mean `wieght`?");
    network("coupling = 'source.cell.v'", "source,target\n0,1\n").exits(1).says("did you mean `cell.V`?");
}

#[test]
fn a_large_network_is_the_same_on_several_ranks() {
    let edges: String =
        (0..101).map(|k| format!("{},{},{}\n", k % 40, k * 7 % 37, f64::from(k % 2 + 1) / 4.0)).collect();
    let more =
        "[population]\nsize = 40\n[set]\n'cell.V' = 'sin(cell.index)'\n[network]\nedges = 'n.csv'\nvoltage = 'cell.V'";
    let folder = with_file(more, "n.csv", format!("source,target,delay\n{edges}"));
    let run = |devices| folder.call(&format!("run e.toml --record cell.V --device {devices}")).rows();
    assert_eq!(run("interpreter,interpreter,interpreter"), run("interpreter"));
}

#[test]
fn a_ratio_of_columns_in_unlike_units_is_refused() {
    let study = |table| {
        let more = "[population]\ntable = 't.csv'\n[set]\n'cell.x' = 'c / row.ic50'\n[define]\nc = 'row.cmax'";
        with_file(more, "t.csv", table).call("run e.toml --record cell.x")
    };
    assert_eq!(study("cmax (uM),ic50 (umol/L)\n1,4\n").rows()[0], [0.25]);
    study("cmax (nM),ic50 (uM)\n1,4\n").exits(1).says("e.toml:9").says("give both columns in one unit");
}

#[test]
fn fields_masks_and_fibres_come_from_a_vtk_image() {
    let image = "# vtk DataFile Version 3.0\n\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 3 3 1\nCELL_DATA 4\n\
                 SCALARS start float\nLOOKUP_TABLE default\n8 0 0 0\nSCALARS wall int\nLOOKUP_TABLE default\n1 1 1 0\n\
                 VECTORS f double\n0 2 0 0 2 0 0 2 0 0 2 0\n";
    let study = |mask: &str| {
        let more = format!(
            "{TISSUE}shape = [2, 2]\ndiffusivity = [1, 0.5]\nfibres = 'i.vtk:f'\nmask = '{mask}'\n\
             [fields]\nv = 'i.vtk:start'\n[set]\n'cell.V' = 'field.v'"
        );
        with_file(&more, "i.vtk", image).call("run e.toml --record cell.V")
    };
    assert_eq!(study("i.vtk:wall").rows()[1], [5.0, 1.0, 2.0, 0.0]);
    study("i.vtk:wal").exits(1).says("e.toml:12").says("did you mean `wall`?");
    study("i.vtk").exits(1).says("it has start, wall, f");
    study("i.vtk:f").exits(1).says("has 3 components in `f`, not 1");
}

#[test]
fn grids_and_laws_take_units() {
    let study = |keys: &str| ramp(&format!("[population]\n{keys}\n{FINAL_VOLTAGE}"), "--measures -");
    let expected = "index,V,cell.V (mV)\n0,0.0,0.0\n1,0.25,250.0\n2,0.5,500.0\n";
    assert_eq!(study("grid.'cell.V' = [0, '250 mV', '0.5 V']").exits(0).stdout, expected);
    assert_eq!(study("grid.'cell.V' = { from = 0, to = '500 mV', count = 3 }").exits(0).stdout, expected);
    let drawn = study("size = 9\nrandom.'cell.V' = { uniform = ['100 mV', '0.2 V'] }").column(0);
    assert!(drawn.iter().all(|volts| (0.1..0.2).contains(volts)), "{drawn:?}");
    study("grid.'cell.V' = [1, '2 mV']").exits(1).says("e.toml:7").says("1 needs a unit");
    study("grid.'cell.V' = ['2 ms']").exits(1).says("`ms` cannot be converted to `volt`");
}

#[test]
fn an_edge_lists_rates_are_converted_and_its_spare_columns_named() {
    let run = network("", "source,target,weight (1/ms),dealy\n0,1,0.001,1\n");
    assert_eq!(run.says("`dealy` is not used").says("did you mean `delay`?").rows()[1], [1.0, 3.0, 8.0, 12.0]);
    network("", "source,target,weight (nS)\n0,1,1\n").exits(1).says("n.csv").says("only a rate is converted");
    network("", "source,target,delay (mV)\n0,1,1\n").exits(1).says("n.csv: column `delay`: `mV` cannot be converted");
}

#[test]
fn a_computed_period_or_duration_is_checked_in_the_cells_that_get_it() {
    let pulses = |keys: &str| {
        let stimulus = format!("[[stimulus]]\nvariable = 'cell.current'\nvalue = 1\nstart = 0\n{keys}");
        ramp(&format!("[population]\ngrid.hz = [2, 0]\n{stimulus}"), "--record cell.V --device interpreter")
    };
    pulses("duration = 0.25\nperiod = '1 - 3'").exits(1).says("greater than 0, and finite; it is -2");
    pulses("duration = 0.25\nperiod = '1 / row.hz'").exits(1).says("it is inf in cell 1");
    pulses("duration = 'row.hz - 1'").exits(1).says("cannot be negative; it is -1 in cell 1");
    assert_eq!(pulses("duration = 0.25\nperiod = '1 / row.hz'\nwhere = 'row.hz > 0'").rows()[4], [1.0, 0.0]);
}

#[test]
fn a_column_that_only_seems_to_set_a_variable_gets_a_warning() {
    let warnings = |table: &str, set: &str| {
        let folder = with_file(&format!("[population]\ntable = 't.csv'\n[set]\n{set}"), "t.csv", table);
        folder.call("check e.toml").exits(0).stderr
    };
    assert!(warnings("cell.k\n1\n2\n", "").contains("does not set the model's `cell.k`"));
    assert_eq!(warnings("cell.k (Hz)\n1\n2\n", "'cell.k' = '`row.cell.k`'"), "");
    let table = "v (mV),w (mV),k\n1,2,3\n";
    let of_voltage = |formula| warnings(table, &format!("'cell.V' = '{formula}'\n[define]\nsum = 'row.v + row.w'"));
    for formula in ["row.v * row.k", "sum * row.k", "sqrt(row.v * row.w)"] {
        assert!(of_voltage(formula).contains("`row.v` is in mV, and here it is not converted"), "{formula}");
    }
    for formula in ["2 * row.v", "row.v / row.w", "if(row.v > 1, 4, default)", "default / (1 + row.v / 50)"] {
        assert_eq!(of_voltage(formula), "", "{formula}");
    }
}

#[test]
fn a_check_allows_the_rows_that_the_default_method_would() {
    let folder = Folder::with("model = 'ramp.cellml'\ntime = { length = 1, step = 0.02 }\nrecord.every = 0.05");
    folder.call("check e.toml").exits(0);
    folder.call("check e.toml --method euler").exits(1).says("not a whole number of steps");
}

#[test]
fn a_period_may_be_anything_in_the_instances_that_a_stimulus_leaves_alone() {
    let check = |instance: u32| {
        let ring = example("models/hodgkin_huxley_ring.phml");
        let pulses = "rate = 10\nstart = 0\nduration = 0.5\nperiod = '40 / stimulus.amplitude'";
        Folder::with(&format!("model = {ring:?}\n[[stimulus]]\nvariable = 'membrane.V@{instance}'\n{pulses}"))
            .call("check e.toml")
    };
    check(1).exits(0);
    check(2).exits(1).says("it is inf");
}
