use crate::fixture::*;

fn import(href: &str, kind: &str, name: &str, original: &str) -> String {
    format!("<import xlink:href='{href}'><{kind} name='{name}' {kind}_ref='{original}'/></import>")
}

fn encapsulate(parent: &str, child: &str) -> String {
    format!(
        "<encapsulation><component_ref component='{parent}'><component_ref component='{child}'/></component_ref>\
         </encapsulation>"
    )
}

#[test]
fn each_import_gets_its_own_children_connections_and_units() {
    let main = [
        import("parts/a%20channel.cellml", "component", "one", "channel"),
        import("parts/a channel.cellml", "component", "two", "channel"),
        units("u", &["units='volt'"]),
        component("p", &["t second", "v u 0.002"], &[]),
        component("q", &["v u 0.005"], &[]),
        connect("p", "one", &["t", "v"]),
        connect("p", "two", &["t"]),
        connect("q", "two", &["v"]),
    ];
    let channel = [
        import("../gate.cellml", "component", "gate", "generic"),
        import("../gate.cellml", "units", "u", "mV"),
        import("missing but unused.cellml", "units", "w", "w"),
        component("channel", &["t second", "v u"], &[]),
        component("bench", &["v u 99"], &["(eq unknown 1)"]),
        encapsulate("channel", "gate"),
        connect("channel", "gate", &["t", "v"]),
        connect("bench", "channel", &["v"]),
    ];
    let gate = [
        units("mV", &["units='volt' prefix='milli'"]),
        component("generic", &["t second", "v mV", "x mV 0"], &["(eq x/t v)"]),
    ];
    let files = [("main", &main[..]), ("parts/a channel.cellml", &channel), ("gate.cellml", &gate)];
    let loaded = load_files(&files.map(|(name, body)| (name, model("2.0", body)))).unwrap();
    let now = at(&loaded, 0.0);
    assert_eq!((now.rate("one_gate.x"), now.rate("two_gate.x"), now.value("two.v")), (2.0, 5.0, 5.0));
    let names: Vec<_> = loaded.files.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(names, ["main", "a channel.cellml", "gate.cellml"]);
    assert_problems(&loaded.warnings, &[]);
}

#[test]
fn a_child_keeps_its_name_unless_it_clashes() {
    let library = [component("top", &[], &[]), component("child", &["k volt 1"], &[]), encapsulate("top", "child")];
    let with = |own: &str| {
        let main = [import("library", "component", "part", "top"), component(own, &["k volt 2"], &[])];
        load_files(&[("main", model("2.0", &main)), ("library", model("2.0", &library))]).unwrap()
    };
    assert_eq!(at(&with("other"), 0.0).value("child.k"), 1.0);
    let clashing = with("child");
    assert_eq!(["child.k", "part_child.k"].map(|name| at(&clashing, 0.0).value(name)), [2.0, 1.0]);
}

#[test]
fn refuses_what_is_not_a_local_file() {
    let cases = [
        ("https://example.invalid/a.cellml", "nothing is fetched"),
        ("//example.invalid/a.cellml", "nothing is fetched"),
        ("absent.cellml", "absent.cellml"),
        (".", "not a regular file"),
        ("", "xlink:href"),
    ];
    for (href, cause) in cases {
        let user = component("user", &["k volt", "y volt"], &["(eq y (minus k))"]);
        let body = [import(href, "component", "part", "top"), user, connect("part", "user", &["k"])];
        assert_refused(model("1.1", &body), &[(2, cause)]);
    }
}

#[test]
fn a_fault_in_an_imported_file_is_reported_there_once() {
    let main = ["a", "b"].map(|name| import("library", "component", name, "tank"));
    let library = [component("tank", &["k volt", "y volt"], &["(eq y (minus k k k))"])];
    let load = |main: &[String]| load_files(&[("main", model("1.1", main)), ("library", model("1.1", &library))]);
    let problems = load(&main).unwrap_err();
    assert_problems(&problems, &[(5, "library:5: `minus` takes")]);
    assert_problems(&load(&[import("library", "component", "a", "tanc")]).unwrap_err(), &[(2, "did you mean `tank`")]);
}

#[test]
fn refuses_cycles() {
    let pair = |kind: &str| {
        let user = component("user", &[if kind == "units" { "k x 1" } else { "k volt 1" }], &[]);
        let files = [("a", vec![import("b", kind, "x", "y"), user]), ("b", vec![import("./a", kind, "y", "x")])];
        load_files(&files.map(|(name, body)| (name, model("2.0", &body)))).unwrap_err()
    };
    assert_problems(&pair("component"), &[(2, "import cycle")]);
    assert_problems(&pair("units"), &[(2, "in terms of themselves")]);
}

#[test]
fn refuses_imports_that_multiply_or_nest_without_bound() {
    for (levels, children, cause) in [(40, &["a", "b"][..], "too large"), (80, &["a"], "nested")] {
        let names: Vec<String> = (0..=levels).map(|level| level.to_string()).collect();
        let level = |level: usize| {
            let mut body = vec![component("top", &["k volt 1"], &[])];
            for child in children.iter().filter(|_| level < levels) {
                body.extend([import(&names[level + 1], "component", child, "top"), encapsulate("top", child)]);
            }
            (&*names[level], model("2.0", &body))
        };
        let problems = load_files(&(0..=levels).map(level).collect::<Vec<_>>()).unwrap_err();
        assert!(problems.to_string().contains(cause), "{problems}");
    }
}
