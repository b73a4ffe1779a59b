//! When stimuli act, and on what.

use crate::{Folder, ramp};

/// The steps at whose start the current is on.
fn active_steps(pulse: &str, options: &str) -> Vec<usize> {
    let file = format!("[[stimulus]]\nvariable = 'cell.current'\nvalue = 1\n{pulse}");
    let current = ramp(&file, &format!("--record cell.current {options}")).column(0);
    (0..current.len()).filter(|step| current[*step] == 1.0).collect()
}

#[test]
fn a_pulse_covers_the_same_steps_in_every_period() {
    let every_seventh: Vec<usize> = (3..10_000).step_by(7).collect();
    assert_eq!(active_steps("start = 0.3\nduration = 0.1\nperiod = 0.7", "--step 0.1 --length 1000"), every_seventh);
}

#[test]
fn edges_hold_under_a_clock_that_adds_up_its_steps() {
    let file = "model = 'tanks.phml'\n[time]\nlength = 1000\nstep = 0.1\nmethod = 'euler'\n[[stimulus]]\n\
                variable = 'tank.inflow@b'\nvalue = 5\nstart = 0.3\nduration = 0.1\nperiod = 0.7";
    for (step, row) in Folder::with(file).call("run e.toml --record tank.inflow").rows().iter().enumerate() {
        assert_eq!(row, &[1.0, if step % 7 == 3 { 5.0 } else { 1.0 }, 1.0], "step {step}");
    }
}

#[test]
fn the_start_is_included_and_the_end_is_not() {
    assert_eq!(active_steps("start = 0\nduration = '500 ms'", ""), [0, 1]);
    assert_eq!(active_steps("start = 0.26\nduration = 0.5", ""), [2, 3]);
    assert_eq!(active_steps("start = 0.25\nduration = 0", ""), [0; 0]);
}

#[test]
fn count_ends_the_train_after_a_whole_pulse() {
    assert_eq!(active_steps("start = 0.25\nduration = 0.25\nperiod = 0.5\ncount = 2", "--length 3"), [1, 3]);
    assert_eq!(active_steps("start = 0\nduration = 0.75\nperiod = 0.25\ncount = 2", "--length 3"), [0, 1, 2, 3]);
}

#[test]
fn a_driven_constant_reaches_what_is_computed_from_it() {
    let file = "[set]\n'cell.current' = 1\n[[stimulus]]\nstart = 0.25\nduration = 0.5\nvariable = 'cell.current'\n\
                value = 'default + 3 mV/ms'";
    assert_eq!(ramp(file, "--record cell.V").column(0), [0.0, 0.5, 2.5, 4.5, 5.0]);
}

#[test]
fn rates_add_up_where_they_act() {
    let file = "[tissue]\nshape = [3]\nspacing = 1\nvoltage = 'cell.V'\ndiffusivity = 0\n\
                [[stimulus]]\nwhere = 'cell.x < 0.2 cm'\nstart = 0\nduration = 0.5\nrate = '4 mV/ms'\n\
                [[stimulus]]\nstart = 'cell.index / 2'\nduration = 1\nrate = '16 * time'";
    assert_eq!(ramp(file, "--record cell.V").rows()[4], [8.0, 7.0, 0.0]);
}
