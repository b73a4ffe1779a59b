//! Each fault gives one message, on the right line.

use crate::fixture::*;

/// Each expected problem is a piece of its message and a piece of the line that it points to.
#[track_caller]
fn refused(text: &str, expected: &[(&str, &str)]) {
    let problems = load(text).map(drop).expect_err("the file loads");
    assert_eq!(problems.0.len(), expected.len(), "{problems}");
    for (problem, (message, on_line)) in problems.0.iter().zip(expected) {
        let line = text.lines().nth(problem.location.as_ref().unwrap().line as usize - 1).unwrap();
        assert!(problem.to_string().contains(message) && line.contains(on_line), "{problem}\n{line}");
    }
}

#[test]
fn faulty_quantities_are_all_reported_in_one_pass() {
    let defined = |name, definition: &str| quantity("variable-parameter", name, definition);
    let faults = [
        (variable("a", "(plus voltag 1)"), "did you mean `voltage`?"),
        (variable("b", "(Delay voltage 1)"), "`voltage` is delayed but has no `<max-delay>`"),
        (variable("c", "(DeltaTime nothing)"), "no physical quantity `nothing`"),
        (variable("e", "1").starting("0"), "only a state has an initial value"),
        (defined("f", &equation("(d f)", "1")), "the value of `f`, not its derivative"),
        (defined("g", &equation("voltage", "g")), "the definition under `g` is an equation for `voltage`"),
        (defined("h", ""), "`h` has no definition"),
        (defined("i", &cases("i", &[("", "1"), ("", "2")])), "only one case"),
        (quantity("state", "j", &equation("j", "1")).starting("0"), "needs an equation for its derivative"),
        (quantity("state", "k", &equation("(d k)", "1")), "has no initial value"),
        (state("l", "0", "1").assigned("after", "<definition/>"), "assignment to `l` is empty"),
        (state("n", "0", "1").assigned("during", &equation("n", "0")), "not `during`"),
        (variable("o", "(max o 1)"), "algebraic loop: `m.o` depends on itself"),
        (constant("p", "(plus p 1)"), "the initial value of `m.p` depends on itself"),
        (input("q"), "nothing feeds that port"),
        (variable("r", "1").of_type("stat"), "did you mean `state`?"),
        (variable("s", "1").with("<dimension type='vector'/>"), "needs a size in `<col>`"),
        (
            variable("t", "1").with("<value-type-set><value-type unit-id='7'/></value-type-set>"),
            "unit 7 is not defined",
        ),
        (variable("u", "shape"), "`shape` is of a type that has no value"),
        (variable("u", "1"), "are named `u`"),
        (variable("v", "(gauss_variate 0)"), "`gauss_variate` takes 2 operands, not 1"),
        (variable("w", "(vector 1 2 3)").sized(2, 1), "`w` is a vector of 2, but the right side is a vector of 3"),
        (variable("w2", "(exp w)"), "this is a vector of 2, where a scalar is needed"),
        (variable("w3", "(selector w 3)"), "counts from 1 to 2 here, not 3"),
        (variable("w4", "(plus w 1)").sized(2, 1), "`plus` does not apply to a vector of 2 and a scalar"),
        (variable("x", "(is voltage open)"), "the graph has no node `open`"),
        (defined("y", "<definition><reference timeseries-id='4' element-id='a'/></definition>"), "no time series 4"),
        (quantity("state", "z", &equation("(plus 2 (d z))", "1")).starting("0"), "equations are not solved"),
        (quantity("state", "z2", &equation("(differential z2)", "1")).starting("0"), "exactly one `differential`"),
    ];
    let sound = [state("voltage", "0", "(plus a r s x y)"), quantity("morphology", "shape", "")];
    let quantities: Vec<_> = faults.iter().map(|(quantity, _)| quantity.clone()).chain(sound).collect();
    let lines: Vec<_> = (1..=faults.len()).map(|n| format!("physical-quantity-id='{n}'")).collect();
    let expected: Vec<_> = faults.iter().zip(&lines).map(|((_, message), line)| (*message, line.as_str())).collect();
    refused(&File::of(&quantities).text(), &expected);
}

#[test]
fn a_model_needs_something_that_changes() {
    for file in [File::default(), File::of(&[constant("k", "1")])] {
        refused(&file.text(), &[("nothing to simulate", "<insilico-model")]);
    }
}

#[test]
fn faulty_headers() {
    let mut file = File::of(&[variable("a", "1")]);
    file.sections = "<unit-set><unit unit-id='1'><name>second</name></unit><unit unit-id='2'><name>meter</name></unit>
        <unit unit-id='8'><name>circular</name><element unit-id='8'/></unit></unit-set><header><numerical-configuration>
        <time-discretization unit-id='1'><step>-1</step></time-discretization>
        <simulation-time-span unit-id='2'>5</simulation-time-span></numerical-configuration></header>"
        .into();
    let expected = [("in terms of itself", "circular"), ("above 0", "<step>"), ("cannot be converted", "span")];
    refused(&file.text(), &expected);
}

#[test]
fn faulty_structure() {
    let mut file = File::default();
    file.module("absent/a", &[variable("x", "1")]).module("b/b", &[]).module("a", &[]).module("*t", &[]);
    file.modules.push(
        "\n<module module-id='late' type='capsule'><port-set><port port-id='1'/></port-set><property/></module>".into(),
    );
    file.module("c", &[input("x")]).instance("i", "tt", &[]).edge("i:1", "c:1");
    let expected = [
        ("`absent`, which does not exist", "module-id='a'"),
        ("encapsulated in itself", "module-id='b'"),
        ("used twice", "module-id='a'"),
        ("must come after the `<property>`", "late"),
        ("did you mean `t`?", "<instance "),
    ];
    refused(&file.text(), &expected);
}

#[test]
fn faulty_wiring() {
    let mut file = File::of(&[input("a").of_type("static-parameter"), input("b"), input("c"), input("e"), input("f")]);
    file.module("source", &[state("x", "0", "1")])
        .module("box", &[])
        .module("*t", &[])
        .module("*t/inner", &[variable("x", "1")]);
    file.instance("i", "t", &[])
        .edge("source:1", "m:1")
        .edge("source:1", "m:2")
        .edge("box:1", "m:2")
        .edge("gone:1", "m:3");
    file.edge("box:2", "m:4").edge("m:4", "box:2").edge("inner:1", "m:5");
    let expected = [
        ("`m.a` is a static parameter, but is fed by `source.x`", "> a <"),
        ("is fed from port 1 of `box`", "> b <"),
        ("is fed from `gone`", "> c <"),
        ("nothing feeds", "> e <"),
        ("inside a template, to a module outside", "<tail module-id='inner'"),
    ];
    refused(&file.text(), &expected);
}

#[test]
fn a_fault_in_many_instances_is_reported_once() {
    let mut file = File::of(&[variable("a", "1")]);
    file.module("*t", &[input("x")]).edge("m:1", "i0:1");
    (0..50).for_each(|k| _ = file.instance(&format!("i{k}"), "t", &[]));
    refused(&file.text(), &[("`t.x` in the instance `i1`", "> x <")]);
}

#[test]
fn faulty_overrides() {
    let mut file = File::of(&[variable("a", "1")]);
    file.module("*t", &[variable("x", "1")]).instance("i", "t", &[("t", 1, equation("x", "time"))]);
    file.instance("j", "t", &[("t", 2, equation("x", "1"))]).instance("k", "t", &[("m", 1, equation("a", "1"))]);
    refused(&file.text(), &[("to a number", "'i'"), ("no physical quantity 2", "'j'"), ("not part of", "'k'")]);
}

#[test]
fn a_loop_through_instances_is_spelt_out() {
    let mut file = File::default();
    file.module("*t", &[input("x"), variable("y", "x")]).instance("i", "t", &[]).instance("j", "t", &[]);
    file.edge("i:2", "j:1").edge("j:2", "i:1");
    let message = "`t.x@1` depends on itself, through `t.y@2` (line 4), `t.x@2` (line 3), `t.y@1` (line 4)";
    refused(&file.text(), &[(message, "> x <")]);
}
