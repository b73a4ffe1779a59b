use blastema_model::Role;

use crate::fixture::*;

fn single(variables: &[&str], equations: &[&str]) -> String {
    model("2.0", &[component("c", variables, equations)])
}

#[test]
fn a_connected_set_is_one_variable_named_after_its_differential_equation() {
    let body = [
        component("a", &["t second", "x volt 3", "k hertz 2", "spare volt"], &[]),
        component("b", &["t second", "x volt", "k hertz", "y volt"], &["(eq x/t (times k y))", "(eq y (minus x))"]),
        connect("a", "b", &["t", "x", "k"]),
    ];
    let loaded = load(model("2.0", &body)).unwrap();
    let variables: Vec<_> = loaded.model.classes[0].variables.iter().map(|v| (&*v.name, v.role)).collect();
    let expected = [("a.t", Role::Algebraic), ("a.k", Role::Constant), ("b.x", Role::State), ("b.y", Role::Algebraic)];
    assert_eq!(variables, expected);
    let aliases = loaded.model.names.groups[0].quantities.iter().filter(|quantity| quantity.alias);
    assert_eq!(aliases.map(|quantity| &*quantity.title).collect::<Vec<_>>(), ["a.x", "b.t", "b.k"]);
    let now = at(&loaded, 7.0);
    assert_eq!(now.id("a.x"), now.id("b.x"));
    assert_eq!((now.value("b.t"), now.value("b.x"), now.rate("b.x")), (7.0, 3.0, -6.0));
    assert_problems(&loaded.warnings, &[]);
}

#[test]
fn an_equation_defines_whichever_side_is_still_unknown() {
    let variables =
        ["t second", "x volt 1", "y volt 2", "z volt 0", "a volt", "b volt", "c volt", "v volt", "k volt 5"];
    let equations = [
        "(eq b a)",
        "(eq c b)",
        "(eq (times 2 k) c)",
        "(eq a x/t)",
        "(eq x/t v)",
        "(eq x/t y/t)",
        "(eq (plus v 1) z/t)",
    ];
    let loaded = load(single(&variables, &equations)).unwrap();
    let now = at(&loaded, 0.0);
    assert_eq!([now.value("c.a"), now.value("c.v"), now.rate("c.x"), now.rate("c.y")], [10.0; 4]);
    assert_eq!(now.rate("c.z"), 11.0);
}

#[test]
fn initial_values_may_name_variables() {
    let variables = ["t second 0", "x volt start", "start volt", "k volt other", "other volt 1.5", "odd ampere k"];
    let loaded = load(single(&variables, &["(eq start (times 4 k))", "(eq x/t 0)"])).unwrap();
    assert_eq!(at(&loaded, 0.0).value("c.x"), 6.0);
    assert_problems(&loaded.warnings, &[(8, "unconverted")]);
}

#[test]
fn time_ignores_its_initial_value() {
    let loaded = load(single(&["t second 5", "x volt 0"], &["(eq x/t t)"])).unwrap();
    assert_eq!(at(&loaded, 2.0).rate("c.x"), 2.0);
    assert_problems(&loaded.warnings, &[(3, "time starts at 0")]);
}

#[test]
fn a_model_needs_no_differential_equation() {
    let loaded = load(single(&["time second", "y second"], &["(eq y (times 2 time))"])).unwrap();
    assert_eq!((at(&loaded, 4.0).value("c.y"), &*loaded.model.time_unit.name), (8.0, "second"));
    let loaded = load(single(&["time second", "y second"], &["(eq y time)"])).unwrap();
    assert_eq!(at(&loaded, 4.0).value("c.y"), 4.0);
    assert_refused(single(&["tau second", "y second"], &["(eq y (times 2 tau))"]), &[(3, "`c.tau` is used")]);
    assert_refused(single(&["unused volt"], &[]), &[(1, "nothing to simulate")]);
}

#[test]
fn reports_every_fault_in_one_pass() {
    let variables = ["t second", "x volt", "gain volt 1", "y voltt 2", "k volt", "z volt", "w volt 1,5", "z volt"];
    let equations = ["(eq x/t k)", "(eq z (minus gian))", "(eq gain 3)", "(plus 1 2)"];
    let expected = [
        (4, "the state `c.x` has no initial value"),
        (6, "did you mean `volt`"),
        (7, "`c.k` is used at line 11 but has no value"),
        (9, "`1,5` is neither"),
        (10, "declared twice, first on line 8"),
        (12, "did you mean `gain`"),
        (13, "`c.gain` is defined twice"),
        (14, "expected an equation"),
    ];
    assert_refused(single(&variables, &equations), &expected);
}

#[test]
fn refuses_double_definitions() {
    assert_refused(single(&["x volt"], &["(eq x 1)", "(eq x 2)"]), &[(5, "already has an equation")]);
    assert_refused(single(&["t second", "x volt 0"], &["(eq x/t 1)", "(eq x/t 2)"]), &[(6, "differential equation")]);
    assert_refused(single(&["t second", "x volt 0"], &["(eq x/t 1)", "(eq t 2)"]), &[(6, "variable of integration")]);
    let body = [component("a", &["k volt 1"], &[]), component("b", &["k volt 2"], &[]), connect("a", "b", &["k"])];
    assert_refused(model("2.0", &body), &[(5, "two initial values")]);
}

#[test]
fn what_no_equation_gives_directly_is_an_implicit_unknown() {
    let unknowns = |equations: &[&str]| {
        let model = load(single(&["t second", "x volt 1", "y volt", "z volt"], equations)).unwrap().model;
        let implicit = model.classes[0].variables.iter().filter(|variable| variable.role == Role::Implicit);
        implicit.map(|variable| variable.name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(unknowns(&["(eq (plus x y) 1)"]), ["c.y"]);
    assert_eq!(unknowns(&["(eq (times 2 x/t) 1)"]), ["d(c.x)/dt"]);
    assert_eq!(unknowns(&["(eq z (exp y))", "(eq z 2)"]), ["c.y"]);
    assert_eq!(unknowns(&["(eq (plus y z) 1)", "(eq (times 2 y) 1)"]), ["c.y", "c.z"]);
    assert_eq!(unknowns(&["(eq y (cos z))", "(eq z (times 2 y))"]), ["c.y"]);
}

#[test]
fn refuses_by_name_what_it_cannot_solve() {
    let variables = ["t second", "x volt 1", "y volt", "z volt"];
    let refused = |equations: &[&str], line, text| assert_refused(single(&variables, equations), &[(line, text)]);
    refused(&["(eq (plus x x) 1)"], 7, "one too many");
    refused(&["(eq y (times 2 t))", "(eq z (minus y/t))"], 7, "derivatives of algebraic variables");
    refused(&["(eq y (minus x/t))"], 7, "the derivative of `c.x` is used");
    let second =
        "<apply><eq/><apply><diff/><bvar><ci>t</ci><degree><cn>2</cn></degree></bvar><ci>x</ci></apply><pi/></apply>";
    refused(&[second], 7, "higher derivatives");
    assert_refused(single(&variables, &[]).replace("</component>", "<reaction/></component>"), &[(6, "reactions")]);
    let two_clocks = single(&["t second", "s second", "x volt 0", "y volt 0"], &["(eq x/t 1)", "(eq y/s s)"]);
    assert_refused(two_clocks, &[(8, "both `c.t` and `c.s`")]);
}

#[test]
fn connections_name_what_exists() {
    let body = [
        component("pump", &["rate volt 1"], &[]),
        component("tank", &["rat volt", "y volt"], &["(eq y (minus rat))"]),
        connect("pump", "tank", &["rate"]),
        connect("pomp", "tank", &["y"]),
        "<conection/>".into(),
    ];
    let expected =
        [(5, "has no value"), (8, "did you mean `rat`"), (9, "did you mean `pump`"), (10, "did you mean `connection`")];
    assert_refused(model("2.0", &body), &expected);
}

#[test]
fn values_pass_through_the_hierarchy_of_version_1() {
    let link = |a: &str, b: &str| {
        format!(
            "<connection><map_components component_1='{a}' component_2='{b}'/>\
             <map_variables variable_1='k' variable_2='k'/></connection>"
        )
    };
    let group = |relationship: &str, parent: &str, child: &str| {
        format!(
            "<group><relationship_ref relationship='{relationship}'/>\
             <component_ref component='{parent}'><component_ref component='{child}'/></component_ref></group>"
        )
    };
    let with = |inner: &str, more: &[String]| {
        let body = [
            component("source", &["k volt 4 public_interface='out'"], &[]),
            component("outer", &["k volt - public_interface='in' private_interface='out'"], &[]),
            component("inner", &[inner], &[]),
            group("encapsulation", "outer", "inner"),
            group("containment", "source", "inner"),
            link("source", "outer"),
            link("inner", "outer"),
        ];
        model("1.0", &[&body, more].concat())
    };
    let input = "k volt - public_interface='in'";
    let tolerated = |text: String, warnings: &[(u32, &str)]| {
        let loaded = load(text).unwrap();
        assert_eq!(at(&loaded, 0.0).value("inner.k"), 4.0);
        assert_problems(&loaded.warnings, warnings);
    };
    tolerated(with(input, &[]), &[]);
    tolerated(with("k volt 9 public_interface='in'", &[]), &[(7, "is ignored")]);
    tolerated(with("k volt - public_interface='none'", &[]), &[(11, "no interface")]);
    tolerated(with(input, &[link("source", "inner")]), &[(12, "encapsulation hides")]);
    assert_refused(with(input, &[group("encapsulation", "inner", "outer")]), &[(12, "encapsulates itself")]);
    assert_refused(with(input, &[group("encapsulation", "source", "inner")]), &[(12, "by both")]);
}
