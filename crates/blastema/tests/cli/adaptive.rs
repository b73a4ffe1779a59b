//! The adaptive method. Its solvers have tests of their own.

use crate::sbml_fixture::{document, reaction, with_math};
use crate::{Folder, ramp};

const POPULATION: &str = "model = 'ramp.cellml'\n[time]\nlength = 1\nrtol = 1e-9\n[population]\nsize = 4\n";

#[track_caller]
pub fn near(got: &[f64], expected: &[f64]) {
    let agree = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(agree, "{got:?} is not {expected:?}");
}

#[test]
fn it_is_the_default_and_needs_only_a_length() {
    let folder = Folder::new();
    assert_eq!(folder.call("run ramp.cellml --length 1").rows().len(), 1001);
    let decay = folder.call("run ramp.cellml --length 1 --every 0.4 --record cell.x").column(0);
    near(&decay, &[0.0, 0.4, 0.8, 1.0].map(|time: f64| 8.0 * (-time).exp()));
}

#[test]
fn a_step_only_spaces_the_rows_and_leaves_stimuli_exact() {
    let pulses = "[[stimulus]]\nvariable = 'cell.current'\nvalue = 500\nstart = 0.1\nduration = 0.001\nperiod = 0.3\n";
    near(&ramp(pulses, "--method adaptive --granularity 2 --record cell.V").column(0), &[0.0, 2.0, 3.0]);
}

#[test]
fn a_clamped_state_carries_on_from_its_last_value() {
    let clamps = "[[stimulus]]\nvariable = 'cell.x'\nvalue = 2\nstart = 0.2\nduration = 0.2\n\
                  [[stimulus]]\nvariable = 'cell.x'\nvalue = 3\nstart = 0.4\nduration = 0.2\n";
    let expected = [8.0, 2.0, 3.0, 3.0 * (-0.15_f64).exp(), 3.0 * (-0.4_f64).exp()];
    near(&ramp(clamps, "--method adaptive --record cell.x").column(0), &expected);
}

#[test]
fn a_population_has_the_same_bits_on_each_device() {
    let folder = Folder::with(&format!("{POPULATION}[set]\n'cell.k' = 'cell.index'\n"));
    let rows = |device| folder.call(&format!("run e.toml --every 0.5 --record cell.x --device {device}")).rows();
    let interpreted = rows("interpreter");
    near(&interpreted[1], &[0.0, 1.0, 2.0, 3.0].map(|k: f64| 8.0 * (-k).exp()));
    assert_eq!(interpreted, rows("cpu"));
}

#[test]
fn a_failed_cell_is_named_and_left_out() {
    let folder = Folder::with(&format!("{POPULATION}[set]\n'cell.growth' = '0.45 * cell.index'\n"));
    folder.call("run e.toml --record cell.y --summary s.json").exits(3).says("`cell.y`").says("in cell 3 at time 0.74");
    near(&[folder.summary()["final"]["cell.y"]["max"].as_f64().unwrap()], &[10.0]);
    folder.call("run ramp.cellml --length 1 --set cell.growth=2").exits(1).says("`cell.y`").says("at time 0.");
}

#[test]
fn cellml_equations_are_solved_for_derivatives_and_around_loops() {
    let folder = Folder::new();
    let loss = "<apply><times/><ci>rate</ci><ci>x</ci></apply>";
    let looped = "<apply><minus/><apply><plus/><ci>x</ci><ci>x</ci><ci>x</ci></apply><ci>total</ci></apply>";
    let derivative = "<apply><diff/><bvar><ci>t</ci></bvar><ci>x</ci></apply>";
    // loss = 3x − total and total = 2·loss, so loss = x; and 2·dx/dt = −loss.
    let model = folder.read("ramp.cellml").replace(loss, looped).replace("<ci>current</ci>", "<ci>loss</ci>");
    folder.write("m.cellml", model.replace(derivative, &format!("<apply><plus/>{derivative}{derivative}</apply>")));
    near(
        &folder.call("run m.cellml --length 2 --every 2 --record cell.loss").column(0),
        &[8.0, 8.0 * (-1.0_f64).exp()],
    );
    folder.call("run m.cellml --length 2 --method rk4 --step 1").exits(1).says("implicit equation");
}

#[test]
fn cellml_resets_act_in_their_order_and_in_their_own_units() {
    let folder = Folder::with(&POPULATION.replace("ramp.cellml", "m.cellml"));
    let with_resets = |orders: [i32; 2]| {
        let reset = |order: i32, value: i32| {
            let parts = format!("<test_value>{{600}}</test_value><reset_value>{{{value}}}</reset_value>");
            with_math(&format!("<reset variable='V' test_variable='V' order='{order}'>{parts}</reset>"))
        };
        let meter = r#"units="mV" interface="public"/>"#;
        let resets = format!("{meter}{}{}", reset(orders[0], 100), reset(orders[1], 300));
        folder.write("m.cellml", folder.read("ramp.cellml").replace(meter, &resets));
    };
    // V rises by 1 V a second.
    let options = "--length 1 --every 1 --set cell.current=0.5 --record cell.V";
    for (orders, expected) in [([1, 2], 0.5), ([2, -1], 0.4)] {
        with_resets(orders);
        near(&folder.call(&format!("run m.cellml {options}")).rows()[1], &[expected]);
        near(&folder.call(&format!("run e.toml {options}")).rows()[1], &[expected; 4]);
    }
    with_resets([1, 1]);
    folder.call("check m.cellml").exits(1).says("`meter.V` has two resets of order 1");
}

#[test]
fn the_default_tolerance_resolves_the_amounts_in_a_small_compartment() {
    for start in [0.0, 3.0] {
        let species = format!("<species id='A' compartment='c' initialConcentration='{start}'/>");
        let beside = "<parameter id='V' value='-80' constant='false'/>\n<rateRule variable='V'>{0}</rateRule>";
        let made = reaction("id='r'", "", "A", "{(times c (minus (times 2 (cos time)) A))}");
        let model = document(&format!("<compartment id='c' size='1e-15'/>\n{species}\n{beside}{made}"), "");
        let folder = Folder::with("model = 'm.xml'\n[population]\nsize = 2\n");
        folder.write("m.xml", model);
        let expected = 9.0_f64.sin() + 9.0_f64.cos() + (start - 1.0) * (-9.0_f64).exp();
        for input in ["m.xml", "e.toml"] {
            near(&folder.call(&format!("run {input} --length 9 --every 9 --record [A]")).column(0), &[start, expected]);
        }
    }
}

#[test]
fn what_it_cannot_honour_is_refused_by_name() {
    for (options, phrase) in [
        ("--checkpoint saved", "a single cell on the host, without checkpoints"),
        ("--redundancy 2", "--redundancy"),
        ("--granularity 2", "--every"),
        ("--rtol 0", "--rtol: it must be at least"),
        ("--atol 1mV", "--atol: it is a plain number"),
    ] {
        Folder::new().call(&format!("run ramp.cellml --length 1 {options}")).exits(1).says(phrase);
    }
    for (command, length) in [("run", "5e-299"), ("run", "1e308"), ("check --method adaptive", "1e308")] {
        let line = format!("{command} ramp.cellml --length {length} --every {length}");
        Folder::new().call(&line).exits(1).says("a length from 1e-200 to 1e200");
    }
    let tissue = "[tissue]\nshape = [4]\nspacing = 1\nvoltage = 'cell.V'\ndiffusivity = 0.1\n";
    ramp(tissue, "--method adaptive").exits(1).says("cannot run a tissue");
}

#[test]
fn measures_see_a_narrow_function_of_a_state_within_one_long_step() {
    let study = "model = 'ramp.cellml'\n[time]\nlength = 1000\n[set]\n'cell.current' = 0.5\n'cell.k' = 0\n\
        [define]\nbump = 'exp(-((cell.V - 437) / 10)^2)'\nwindow = 'if(cell.V > 420 and cell.V < 450, 1, 0)'\n\
        [measure]\nheight = { peak = 'bump' }\nwidth = { integral = 'window' }\n";
    for cells in ["", "[population]\nsize = 2\n"] {
        let folder = Folder::with(&format!("{study}{cells}"));
        near(&folder.call("run e.toml --device interpreter --measures -").rows()[0], &[1.0, 30.0]);
    }
}

#[test]
fn measures_see_no_dip_where_a_clamp_ends() {
    let measures = "[measure]\nlast = { final = 'cell.x', to = 0.5 }\ntop = { peak = 'cell.x', from = 0.3 }\n\
                    rises = { spikes = 'cell.x', threshold = 5 }\n";
    for (cells, start, repeats) in [(1, 0.25, ""), (2, 0.25, ""), (1, 0.0, ""), (2, 0.0, "period = 0.75")] {
        let clamp = format!("variable = 'cell.x'\nvalue = 2\nstart = {start}\nduration = '0.5 - {start}'\n{repeats}");
        let text = POPULATION.replace("size = 4", &format!("size = {cells}\n[[stimulus]]\n{clamp}\n{measures}"));
        let rows = Folder::with(&text).call("run e.toml --device interpreter --measures -").rows();
        near(&rows[cells - 1], &[2.0, 2.0, 0.0]);
    }
}

#[test]
fn a_clamp_whose_value_jumps_at_its_end_lets_go_of_the_earlier_one() {
    for (cells, value) in [(1, "'100 * mod(time, 0.5)'"), (2, "'stair'"), (1, "'stair'")] {
        let clamp = format!("[[stimulus]]\nvariable = 'cell.x'\nvalue = {value}\nstart = 0.1\nduration = 0.4\n");
        let rest = "[define]\nstair = 'if(time < 0.5, 50, 90)'\n\
                    [measure]\nlast = { final = 'cell.x' }\ntop = { peak = 'cell.x' }\n";
        let text = POPULATION.replace("size = 4", &format!("size = {cells}\n{clamp}{rest}"));
        let rows = Folder::with(&text).call("run e.toml --device interpreter --measures -").rows();
        near(&rows[cells - 1], &[50.0 * (-0.5_f64).exp(), 50.0]);
    }
}

#[test]
fn clamps_that_follow_each_other_without_a_gap_hold_throughout() {
    for (cells, period) in [(1, 0.1), (2, 0.1), (1, 0.007), (2, 0.03)] {
        let clamp = format!("variable = 'cell.x'\nvalue = 2\nstart = 0.1\nduration = {period}\nperiod = {period}");
        let measure = "[measure]\ntop = { peak = 'cell.x', from = 0.11 }\n";
        let text = POPULATION.replace("size = 4", &format!("size = {cells}\n[[stimulus]]\n{clamp}\n{measure}"));
        near(&Folder::with(&text).call("run e.toml --device interpreter --measures -").rows()[cells - 1], &[2.0]);
    }
}
