//! Edges, capsules, templates, overrides and names.

use blastema_model::{Expr, Role};

use crate::fixture::*;
use crate::values::*;

#[test]
fn signals_pass_through_capsules_and_a_source_counts_once() {
    let mut file = File::default();
    file.module("out", &[]).module("out/a", &[variable("x", "3")]).module("b", &[variable("x", "4")]);
    file.module("in", &[]).module("in/c", &[input("total")]);
    file.edge("a:1", "out:2").edge("out:2", "in:1").edge("in:1", "c:1").edge("a:1", "c:1");
    file.edge("b:1", "in:1").edge("b:1", "in:1");
    let model = file.model();
    assert_eq!((start(&model, "c.total"), named(&model, "c.total").role), (7.0, Role::Input));
    assert_eq!((class_sizes(&model), model.classes[0].links.len()), (vec![1], 0));
}

#[test]
fn an_edge_from_a_template_reduces_over_its_instances() {
    let reductions = [("sum", 12.0), ("min", 1.0), ("max", 9.0), ("mean", 4.0), ("degree", 3.0)];
    let mut file = File::of(&reductions.map(|(name, _)| input(name).reduced(name)));
    file.module("*t", &[state("x", "2", "0")]).instance("i", "t", &[("t", 1, equation("x", "1"))]);
    file.instance("j", "t", &[]).instance("k", "t", &[("t", 1, equation("x", "9"))]);
    (1..=5).for_each(|port| _ = file.edge("t:1", &format!("m:{port}")));
    let model = file.model();
    for (name, expected) in reductions {
        assert_eq!(start(&model, &format!("m.{name}")), expected, "{name}");
    }
}

#[test]
fn broadcasts_add_to_an_instances_own_and_inner_edges() {
    let mut file = File::of(&[variable("all", "100"), variable("one", "10")]);
    file.module("*t", &[]).module("*t/a", &[input("total"), input("count").reduced("degree"), input("near")]);
    file.module("*t/b", &[variable("x", "1")]).instance("i", "t", &[]).instance("j", "t", &[]);
    file.edge("t:1", "a:1")
        .edge("t:1", "a:2")
        .edge("b:1", "a:1")
        .edge("b:1", "a:3")
        .edge("m:1", "t:1")
        .edge("m:2", "j:1");
    let model = file.model();
    let values = ["a:total@i", "a:total@j", "a:count@i", "a:count@j"].map(|name| start(&model, name));
    assert_eq!(values, [101.0, 111.0, 1.0, 2.0]);
    assert_eq!(named(&model, "a:near@j").value, probe(&model, "b:x@j").variable.into());
}

#[test]
fn a_template_without_instances_vanishes_with_its_edges_and_faults() {
    let mut file = File::of(&[input("total")]);
    file.module("*t", &[variable("x", "undeclared")]).module("a", &[variable("x", "5")]);
    assert_eq!(start(&file.edge("t:1", "m:1").edge("a:1", "m:1").model(), "m.total"), 5.0);
}

#[test]
fn overrides_reach_what_is_computed_from_them_and_store_only_differences() {
    let mut file = File::default();
    file.module("*t", &[constant("k", "1"), state("x", "(times 2 k)", "0"), constant("same", "0")]);
    let same = ("t", 3, equation("same", "(minus 6)"));
    file.instance("i", "t", &[("t", 1, equation("k", "4")), same.clone()]);
    file.instance("j", "t", &[("t", 2, equation("x", "-3")), same.clone()]).instance("k", "t", &[same]);
    let model = file.model();
    assert_eq!(["t:x@i", "t:x@j", "t:x@k"].map(|name| start(&model, name)), [8.0, -3.0, 2.0]);
    assert_eq!(named(&model, "t:same@i").initial, Some(Expr::Number(-6.0)));
    assert_eq!(model.classes[0].columns.len(), 2);
}

#[test]
fn titles_are_as_short_as_tells_them_apart() {
    let mut file = File::default();
    file.module("Na", &[]).module("K", &[]);
    for path in ["Na/gate#1", "K/gate#2", "K/ion pump", "leak#1", "leak#2", "leak_2", "*t"] {
        file.module(path, &[variable("x", "1")]);
    }
    file.instance("a=soma", "t", &[]).instance("b", "t", &[]).instance("c=soma", "t", &[]);
    let model = file.model();
    let titles = model.names.listed().flat_map(|it| it.members.iter().map(move |m| m.qualify(&it.quantity().title)));
    let expected = "Na.gate.x K.gate.x ion_pump.x leak.x leak_3.x leak_2.x t.x@soma t.x@2 t.x@soma_2";
    assert_eq!(titles.collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn an_unused_edge_to_nowhere_is_a_warning() {
    let warnings = load(&File::of(&[variable("a", "1")]).edge("m:1", "gone:1").text()).unwrap().warnings;
    assert!(warnings.to_string().ends_with(":4: the edge is ignored: there is no module or instance `gone`"));
}
