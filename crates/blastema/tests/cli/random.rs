//! Random models. The seeds are fixed, and each bound is five standard errors.

use crate::phml::{graph, record, with_model};
use crate::phml_fixture::*;

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[track_caller]
fn has_share(what: &str, draws: &[f64], test: impl Fn(f64) -> bool, chance: f64) {
    let (share, error) =
        (mean(draws.iter().map(|&x| test(x).into())), (chance * (1.0 - chance) / draws.len() as f64).sqrt());
    assert!((share - chance).abs() < 5.0 * error, "{what}: {share}, not {chance}");
}

#[test]
fn each_function_follows_its_distribution() {
    let poisson = |mean: f64, most: u32| {
        (0..=most).map(|k| (1..=k).map(|j| mean / f64::from(j)).product::<f64>() * (-mean).exp()).sum::<f64>()
    };
    let erlang = |x: f64| 1.0 - poisson(x, 2);
    // Points on the cumulative distribution. Twice a gamma draw of shape ½ is the square of a normal one.
    let laws = [
        ("(uniform_variate 2 6 0 1)", [(2.4, 0.1), (4.0, 0.5), (5.8, 0.95)]),
        ("(gauss_variate 1 2)", [(-3.0, 0.02275), (1.0, 0.5), (3.0, 0.84134)]),
        ("(lognormal_variate 1 0.5)", [(1.0, 0.02275), (1.0_f64.exp(), 0.5), (1.5_f64.exp(), 0.84134)]),
        ("(exponential_variate 4)", [0.02, 0.2, 1.0].map(|x: f64| (x, 1.0 - (-4.0 * x).exp()))),
        ("(weibull_variate 2 3)", [1.0, 2.0, 3.0].map(|x: f64| (x, 1.0 - (-x * x * x / 8.0).exp()))),
        ("(gamma_variate 3 2)", [2.0, 6.0, 14.0].map(|x| (x, erlang(x / 2.0)))),
        ("(gamma_variate 0.5 2)", [(0.01, 0.07966), (1.0, 0.68269), (4.0, 0.9545)]),
        ("(poisson_variate 2.5)", [0, 2, 6].map(|k| (k.into(), poisson(2.5, k)))),
        ("(poisson_variate 10)", [3, 10, 17].map(|k| (k.into(), poisson(10.0, k)))),
        ("(poisson_variate 300)", [265, 300, 320].map(|k| (k.into(), poisson(300.0, k)))),
    ];
    let quantities: Vec<_> = (0..).zip(&laws).map(|(k, (call, _))| variable(&format!("x{k}"), call)).collect();
    let rows =
        with_model(&File::of(&quantities)).call("run m.phml --step 1 --length 40000 --seed 1 --device cpu").rows();
    for (column, (call, points)) in laws.into_iter().enumerate() {
        let draws: Vec<f64> = rows.iter().map(|row| row[column]).collect();
        points.into_iter().for_each(|(x, chance)| has_share(call, &draws, |draw| draw <= x, chance));
    }
}

fn network() -> File {
    let mut file = File::of(&[input("sum"), state("total", "0", "sum")]);
    let cell = [
        variable(
            "x",
            "(plus (gamma_variate 2 1) (poisson_variate 12) (minus (gauss_variate 0 1) (gauss_variate 0 1)))",
        ),
        constant("k", "(uniform_variate 0 1 0 0)"),
        state("y", "k", "(minus x (exponential_variate 1))"),
    ];
    file.module("*t", &cell).edge("t:1", "m:1");
    (0..9).for_each(|k| _ = file.instance(&format!("i{k}"), "t", &[]));
    file
}

#[test]
fn draws_depend_on_the_seed_alone() {
    let folder = with_model(&network());
    let run = |options: &str| folder.call(&format!("run m.phml --step 0.5 --length 10 --record t.y {options}")).rows();
    let rows = run("--seed 5 --device interpreter");
    for options in ["--device cpu", "--device interpreter,interpreter,interpreter"] {
        assert_eq!(run(&format!("--seed 5 {options}")), rows, "{options}");
    }
    assert_eq!(run("--seed 5 --record t.x --granularity 20 --device interpreter")[1][..9], rows[20]);
    let mut all = [rows.concat(), run("--seed 6 --device interpreter").concat()].concat();
    all.sort_by(f64::total_cmp);
    assert!(all.windows(2).all(|pair| pair[0] < pair[1]));
    let code = |seed| folder.call(&format!("emit m.phml c --seed {seed}")).exits(0).stdout;
    assert_eq!(code(5), code(6));
}

#[test]
fn a_recorded_draw_is_the_one_that_the_step_used() {
    let call = format!("run m.phml --method euler --step 1 --length 20{} --record t.x", record("total sum"));
    for pair in with_model(&network()).call(&call).rows().windows(2) {
        assert_eq!(pair[1][0], pair[0][0] + pair[0][1]);
        assert!((pair[0][1] - pair[0][2..].iter().sum::<f64>()).abs() < 1e-12);
    }
}

#[test]
fn each_stage_of_rk4_draws_afresh() {
    let file = File::of(&[variable("x", "(gauss_variate 0 1)"), state("y", "0", "x")]);
    let path = with_model(&file).call("run m.phml --step 1 --length 20000 --device interpreter").column(0);
    let variance = mean(path.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)));
    assert!((variance / (10.0 / 36.0) - 1.0).abs() < 5.0 * (2.0_f64 / 20000.0).sqrt(), "{variance}");
}

#[test]
fn a_parameter_out_of_range_stops_the_run() {
    let file = File::of(&[variable("x", "(gamma_variate (minus 2 time) 1)")]);
    with_model(&file).call("run m.phml --step 1 --length 5").exits(1).says("`m.x` is not finite at time 2.0");
}

#[test]
fn a_graph_leaves_its_node_with_the_arcs_probabilities() {
    let arcs = [
        (1, 2, "probability", "0.1"),
        (1, 3, "probability", "0.3"),
        (2, 1, "condition", "1"),
        (3, 1, "probability", "1"),
    ];
    let path = with_model(&File::of(&[graph("g", &arcs, "")])).call("run m.phml --step 1 --length 20000").column(0);
    let next: Vec<f64> = path.windows(2).filter(|pair| pair[0] == 1.0).map(|pair| pair[1]).collect();
    has_share("node 2", &next, |node| node == 2.0, 0.1);
    has_share("node 3", &next, |node| node == 3.0, 0.3);
    assert!(path.windows(2).all(|pair| pair[0] == 1.0 || pair[1] == 1.0));
}

#[test]
fn euler_maruyama_uses_the_wiener_process_s_own_increments() {
    let terms = "(minus (times 3 (differential time)) (times (differential W) X 0.125))";
    let folder = with_model(&File::of(&[
        quantity("state", "W", "<definition type='predefined' sub-type='Wiener-process'/>"),
        quantity("state", "X", &equation("(differential X)", terms)).starting("1"),
    ]));
    let rows = folder.call("run m.phml --method euler-maruyama --step 0.01 --length 100").rows();
    let increments = || rows.windows(2).map(|pair| pair[1][0] - pair[0][0]);
    assert!((mean(increments().map(|step| step * step)) / 0.01 - 1.0).abs() < 5.0 * (2.0_f64 / 10000.0).sqrt());
    for (pair, increment) in rows.windows(2).zip(increments()) {
        assert!((pair[1][1] - (pair[0][1] + 0.03 - pair[0][1] * 0.125 * increment)).abs() < 1e-11);
    }
    folder.call("run m.phml --method rk4").exits(1).says("cannot run the Wiener process `m.W`");
}
