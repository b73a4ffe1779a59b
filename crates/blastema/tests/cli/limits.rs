//! Input that is large, deep or expands: it loads below the limits of `docs/limits.md`, and is refused past them.

use crate::flint::{line, sweep};
use crate::phml::with_model;
use crate::phml_fixture::*;
use crate::{Folder, RAMP, ramp};

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn hundreds_of_stimuli_drive_one_variable() {
    let pulse = |k| {
        format!("[[stimulus]]\nstart = {}\nduration = 0.25\nvariable = 'cell.current'\nvalue = {k}\n", k as f64 / 4.0)
    };
    assert_eq!(
        ramp(&each(300, pulse), "--record cell.current --device interpreter").column(0),
        [0.0, 1.0, 2.0, 3.0, 4.0]
    );
}

#[test]
fn definitions_may_come_in_any_order_and_sums_may_be_long() {
    let chain = each(300, |k| format!("d{k} = 'd{} + 1'\n", k + 1));
    let defined = format!("[define]\n{chain}d300 = 'cell.V{}'\n", " + 2 - 1".repeat(200));
    assert_eq!(ramp(&defined, "--record d0 --device interpreter").column(0)[0], 500.0);
    let refusal = ramp("[define]\na = 'b'\nb = 'a'\nc = 'a'\nd = 'time'\n", "").exits(1).stderr;
    assert_eq!(refusal.matches("circular").count(), 3);
}

#[test]
fn a_flood_of_problems_is_cut_short_and_the_first_have_suggestions() {
    let refusal = ramp(&format!("[set]\n{}", each(300, |k| format!("'cell.rate{k}' = 1\n"))), "").exits(1);
    assert_eq!(
        refusal.says("did you mean `cell.rate`?").says("200 more are not shown").stderr.matches("error:").count(),
        101
    );
}

#[test]
fn a_population_is_counted_before_its_values_are_made() {
    let axes = each(3, |k| format!("grid.a{k} = {{ from = 0, to = 1, count = 1e8 }}\n"));
    ramp(&format!("[population]\n{axes}"), "").exits(1).says("over 2147483647 members");
    let laws = each(3, |k| format!("random.a{k} = {{ normal = [0, 1] }}\n"));
    ramp(&format!("[population]\nsize = 1e8\n{laws}"), "").exits(1).says("over 268435456 values");
}

#[test]
fn a_sweep_is_counted_before_its_values_are_made() {
    let range = |name| {
        format!("<parameter name='{name}'><range type='interval' lower='1' upper='16000000' step='1'/></parameter>")
    };
    sweep(&line(), &["a", "b", "c"].map(range).concat(), "", "").exits(1).says("over 16777216 jobs");
}

#[test]
fn seeds_that_a_float_cannot_tell_apart_differ() {
    let draws = |seed: u64| {
        let population = format!("[population]\nsize = 2\nseed = {seed}\nrandom.'cell.x' = {{ uniform = [0, 1] }}\n");
        ramp(&population, "--record cell.x --device interpreter").rows()
    };
    assert_ne!(draws(1 << 60), draws((1 << 60) + 1));
}

#[test]
fn arrays_are_counted_over_the_whole_model() {
    let large: Vec<_> = (0..17).map(|k| quantity("state", &format!("v{k}"), "").sized(65536, 1)).collect();
    with_model(&File::of(&large)).call("check m.phml").exits(1).says("arrays expand to over 16777216 terms");
    let sum = format!("(plus{})", " (vector 1 time)".repeat(257));
    with_model(&File::of(&[variable("v", &sum).sized(2, 1)]))
        .call("check m.phml")
        .exits(1)
        .says("at most 256 operands");
}

#[test]
fn a_long_array_can_be_taken_apart_element_by_element() {
    let (numbers, picked) = (each(5000, |k| format!(" {k}")), each(5000, |k| format!(" (selector v {})", k + 1)));
    let quantities =
        [constant("v", &format!("(vector{numbers})")).sized(5000, 1), variable("y", &format!("(plus{picked})"))];
    let run = with_model(&File::of(&quantities)).call("run m.phml --length 0.01 --record m.y --device interpreter");
    assert_eq!(run.column(0)[0], 4999.0 * 2500.0);
}

#[test]
fn a_matrix_can_be_taken_apart_row_by_row() {
    let mut quantities = vec![
        constant("u", &format!("(vector{})", each(256, |k| format!(" {k}")))).sized(256, 1),
        constant("w", "(outerproduct u (plus u (times 2 u)))").sized(256, 256),
    ];
    let diagonal = each(256, |k| format!(" (selector (selector w {0}) {0})", k + 1));
    quantities.push(variable("y", &format!("(plus{diagonal})")));
    quantities.push(variable("z", "(scalarproduct (selector w 3) u)"));
    let folder = with_model(&File::of(&quantities));
    let run = folder.call("run m.phml --length 0.01 --record m.y --record m.z --device interpreter");
    let squares = 255.0 * 256.0 * 511.0 / 6.0;
    assert_eq!([run.column(0)[0], run.column(1)[0]], [3.0 * squares, 6.0 * squares]);
}

#[test]
fn what_is_copied_into_every_element_is_counted_first() {
    let condition = format!("(lt (plus{}) 1)", " time".repeat(58));
    let matrix = |name: &str, definition: &str| quantity("variable-parameter", name, definition).sized(256, 256);
    let given = constant("w", "(outerproduct u u)").sized(256, 256);
    let vector = constant("u", &format!("(vector{})", " 1".repeat(256))).sized(256, 1);
    let file = File::of(&[vector, given, matrix("y", &cases("y", &[(&*condition, "w"); 5]))]);
    with_model(&file).call("check m.phml").exits(1).says("arrays expand to over 16777216 terms");
}

#[test]
fn files_past_their_size_are_not_read() {
    let folder = Folder::with(RAMP);
    for (name, bytes, limit) in [("e.toml", 33 << 20, "over 32 MiB"), ("ramp.cellml", 3 << 30, "over 2048 MiB")] {
        std::fs::File::options().write(true).open(folder.path(name)).unwrap().set_len(bytes).unwrap();
        folder.call(&format!("check {name}")).exits(1).says(limit);
    }
}

#[test]
fn an_image_has_the_limits_of_any_xml() {
    let folder = Folder::with(&format!("{RAMP}[population]\nsize = 2\n[fields]\nf = 'f.vti'"));
    folder.write("f.vti", "<a>".repeat(600));
    folder.call("check e.toml").exits(1).says("nested more than 512 deep");
}

#[test]
fn atoms_are_counted_before_they_are_placed() {
    let system = "system = { lattice = 'fcc', atoms = 2e8, density = 1 }\npotential.kind = 'wca'\n";
    let folder = Folder::with(&format!("{system}dynamics = {{ step = 1, steps = 0 }}\nexchange.temperatures = [1, 2]"));
    folder.call("check e.toml").exits(1).says("2 replicas of 200000000 atoms are over");
}
