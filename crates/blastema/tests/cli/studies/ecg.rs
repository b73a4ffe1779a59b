//! The pseudo-ECG.

use super::TISSUE;
use crate::{Folder, RAMP, ramp};

#[test]
fn a_step_in_the_voltage_is_a_dipole() {
    // A current of D·ΔV·area leaves one cell and enters the next: 0.5·8·(1/r₁ − 1/r₀).
    let more = format!(
        "{TISSUE}shape = [2]\ndiffusivity = 0.5\n[set]\n'cell.V' = '8 * (cell.x < 1)'\n\
         [ecg]\nahead = [2.5, 0.5, 0.5]\nbehind = ['-0.05 cm', 0.5, 0.5]\n[define]\nlead = 'ecg.ahead - ecg.behind'\n"
    );
    let run = ramp(&more, "--record ecg.ahead --record cell.V --record lead");
    assert_eq!(run.header(), "time,ecg.ahead,cell.V#0,cell.V#1,lead");
    assert_eq!(run.rows()[..2], [[2.0, 8.0, 0.0, 4.0], [1.5, 7.0, 1.0, 3.0]]);
    assert_eq!(ramp(&more, "").header(), "time,ecg.ahead,ecg.behind");

    ramp(&format!("{more}odd = 'lead + cell.V'"), "")
        .exits(1)
        .says("e.toml:18")
        .says("one number for the whole tissue");
    ramp(&format!("{more}[measure]\nr = {{ peak = 'lead' }}"), "").exits(1).says("record it instead");
    ramp("[ecg]\na = [1, 2, 3]", "").exits(1).says("only a [tissue]");
}

#[test]
fn it_is_the_integral_of_the_gradients_on_any_number_of_ranks_and_changes_no_bit() {
    let plain = format!(
        "{RAMP}{TISSUE}shape = [20, 15, 14]\ndiffusivity = [0.5, 0.25, 0.125]\n[set]\n'cell.V' = 'sin(cell.index)'\n"
    );
    let folder = Folder::with(&plain);
    let voltage = folder.call("run e.toml --record cell.V -o - --summary s.json").rows().pop().unwrap();
    let digest = folder.summary()["digest"].clone();
    let axes = [(1, 20, 0.5, 30.0), (20, 15, 0.25, -2.0), (300, 14, 0.125, 7.0)];
    let nearness = |cell: usize| {
        let squares = axes.map(|(stride, size, _, at)| ((cell / stride % size) as f64 + 0.5 - at).powi(2));
        1.0 / squares.iter().sum::<f64>().sqrt()
    };
    let mut expected = 0.0;
    for (stride, size, diffusivity, _) in axes {
        for cell in (0..voltage.len()).filter(|cell| cell / stride % size < size - 1) {
            expected -=
                diffusivity * (voltage[cell + stride] - voltage[cell]) * (nearness(cell + stride) - nearness(cell));
        }
    }

    folder.write("e.toml", format!("{plain}[ecg]\na = [30, -2, 7]"));
    let run = |devices: &str| folder.call(&format!("run e.toml -o - --summary s.json --device {devices}")).column(0);
    let alone = run("interpreter");
    assert!((alone[4] / expected - 1.0).abs() < 1e-9, "{alone:?} {expected}");
    assert_eq!(folder.summary()["digest"], digest);
    assert_eq!(run("cpu"), alone);
    assert_eq!(run("interpreter,interpreter,interpreter"), alone);
}
