//! Bad input gets a message that says where, why and what would work.

use crate::{Folder, RAMP, ramp};

#[test]
fn every_problem_is_reported_in_one_pass_with_its_line() {
    let file = "model = 'ramp.cellml'\n[time]\nlenght = 1\nstep = '2 mV'\nmethod = 'eular'\n[set]\n'cell.kk' = 1\n\
                'cell.x' = '1 +'\n'cell.loss' = 1\n'meter.V' = 1\n'cell.y' = 'cell.x'\n[record]\nvariables = [\n'cell.x',\n\
                'V']\ncells = [1]\n[measures]\n";
    let run = Folder::with(file).call("run e.toml").exits(1);
    assert_eq!(run.stderr.matches("error:").count(), 11, "{}", run.stderr);
    run.says("e.toml:3: unknown key `lenght` in [time]\n  help: did you mean `length`?")
        .says("e.toml:4: `step`: `mV` cannot be converted to `second`")
        .says("e.toml:5: `method`: there is no method `eular`\n  help: did you mean `euler`?")
        .says("e.toml:7: `cell.kk`: the model has no variable `cell.kk`\n  help: did you mean `cell.k`?")
        .says("e.toml:8: `cell.x`: expected a number or a name")
        .says("e.toml:9: `cell.loss`: `cell.loss` cannot be set")
        .says("e.toml:10: `meter.V`: `meter.V` is a copy of another variable, converted to other units\n  help: name `cell.V`")
        .says("e.toml:11: `cell.y`: `cell.x` exists only in a [tissue]")
        .says("e.toml:15: `variables`: the model has no variable `V`\n  help: did you mean `cell.V`?")
        .says("e.toml:16: `cells`: there is no cell 1")
        .says("e.toml:17: unknown key `measures`");
}

#[test]
fn wrong_experiments_are_refused_by_cause() {
    for (more, phrase) in [
        ("[set\n", "e.toml:6: not valid TOML"),
        ("[record]\nevery = 2 ms", "quantities with units in quotes"),
        ("[record]\nevery\u{a0}= 2", "U+00A0"),
        ("[set]\n'cell.k' = 'cell.rate'", "cell.rate"),
        ("[set]\n'cell.V' = 1\n'wire.V' = 2", "the same variable as `cell.V`"),
        ("[set]\n'cell.k' = 'time'", "cannot depend on `time`"),
        ("[set]\n'cell.k' = nan", "not finite"),
        ("[set]\n'cell.k' = 'cell.y * 2 ms'", "what to convert `ms` to"),
        ("[define]\na = 'b'\nb = 'a'", "circular"),
        ("[define]\ntime = 1", "cannot be defined"),
        ("[population]\nsize = 2.5", "a whole number of at least 1"),
        ("[population]\ntable = 'a.csv'", "`table`: cannot read"),
        ("[population]\nsize = 2\nrandom.a = { normal = [0, -1] }", "cannot be negative"),
        ("[measure]\na = { peak = 'cell.V', mean = 'cell.V' }", "exactly one of"),
        ("[measure]\na = { peak = 'cell.V', from = 1, to = 0.5 }", "`from` < `to`"),
        ("[measure]\na = { apd = 'cell.x' }", "give the `threshold`"),
        ("[tissue]\nshape = [2]", "`spacing` is missing"),
        ("[tissue]\nshape = [2]\nspacing = 1\ndiffusivity = 1\nvoltage = 'cell.k'", "not a state"),
        ("[tissue]\nshape = [2]\nspacing = 1\ndiffusivity = [1, 1]\nvoltage = 'cell.V'", "one for each"),
        ("[[stimulus]]\nstart = 0\nduration = 1\nrate = 1", "without a [tissue]"),
        ("[[stimulus]]\nstart = 0\nduration = 1\nvalue = 1", "give either"),
        ("[[stimulus]]\nstart = 0\nduration = 1\nvariable = 'cell.k'\nrate = 1", "has no rate"),
        ("[[stimulus]]\nstart = 0\nduration = 1\nperiod = 0\nvariable = 'cell.V'\nrate = 1", "greater than 0"),
        ("[[record]]\nfile = 'a.xlsx'", "not a supported output format"),
        ("[record]\nfrom = 2", "after the end"),
        ("[record]\nevery = 0.6", "0.5 or 0.75 would work"),
        ("[population]\nsize = 1e6", "3000000 columns"),
    ] {
        ramp(more, "").exits(1).says(phrase);
    }
    Folder::with("format = 2").call("check e.toml").exits(1).says("only format 1");
    Folder::with("model = 'gone.cellml'").call("check e.toml").exits(1).says("e.toml:1: there is no model file");
}

#[test]
fn a_run_asks_for_what_it_lacks_but_a_check_does_not() {
    let folder = Folder::new();
    folder.call("run ramp.cellml").exits(1).says("--length");
    folder.call("run ramp.cellml --method euler").exits(1).says("--step").says("--length");
    ramp("", "--step -1").exits(1).says("--step: it cannot be negative");
    ramp("", "--step 1e-300").exits(1).says("too many steps");
    let listing = folder.call("check ramp.cellml").exits(0).stdout;
    assert!(
        listing.lines().any(|line| line.split_whitespace().eq(["cell.k", "constant", "hertz", "0.5"])),
        "{listing}"
    );
}

#[test]
fn a_wrong_call_exits_with_2() {
    for options in ["--lenght 1", "--step soon", "--method eular", "--set k", "--device tpu", "--threads 0"] {
        ramp("", options).exits(2);
    }
    ramp("", "--every 1 --granularity 2").exits(2);
}

#[test]
fn a_step_too_large_for_diffusion_is_refused_with_one_that_works() {
    let tissue = "[tissue]\nshape = [4, 4, 1]\nspacing = 0.1\nvoltage = 'cell.V'\ndiffusivity = '0.3 mm^2/ms'";
    ramp(tissue, "").exits(1).says("e.toml:4:").says("at most 8.33e-6");
    ramp(tissue, "--method rk4").exits(1).says("at most 1.16e-5");
    ramp(tissue, "--step 8.33e-6 --length 1e-4").exits(0);
    ramp(tissue, "--step 8.34e-6 --length 1e-4").exits(1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_too_large_for_memory_is_refused_with_the_cells_that_fit() {
    let huge = "[tissue]\nshape = [4e18, 4e18, 4e18]\nspacing = 1\nvoltage = 'cell.V'\ndiffusivity = 0";
    for layout in ["[population]\nsize = 1e12", "[population]\nsize = 1e300", huge] {
        ramp(layout, "--summary s.json").exits(1).says("would fit");
    }
    Folder::with("model = 'tanks.phml'\n[population]\nsize = 1e11").call("check e.toml").exits(1).says("would fit");
}

#[test]
fn checking_half_a_billion_cells_allocates_none() {
    let listing = Folder::with(&format!("{RAMP}[population]\nsize = 5e8")).call("check e.toml").exits(0).stdout;
    assert!(listing.contains("1500000000"), "{listing}");
}
