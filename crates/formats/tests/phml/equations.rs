//! Quantities, their definitions, the header and the examples.

use std::path::Path;

use blastema_model::{Clock, Expr, Method, Model, Moment, NonFinite, Role, Scale, Settings};

use crate::fixture::*;
use crate::values::*;

#[test]
fn types_become_roles() {
    let quantities = [state("x", "(plus k a)", "(times k x)"), variable("a", "(Mod -1 k)"), constant("k", "3")];
    let model = File::of(&quantities).model();
    assert_eq!(
        ["m.x", "m.a", "m.k"].map(|name| named(&model, name).role),
        [Role::State, Role::Algebraic, Role::Constant]
    );
    assert_eq!([start(&model, "m:x"), rate(&model, "m:x")], [5.0, 15.0]);
    assert_eq!((model.clock, model.non_finite), (Clock::Accumulated, NonFinite::Fails));
}

#[test]
fn sums_group_to_the_right() {
    assert_eq!(start(&File::of(&[variable("a", "(plus 1 1e16 -1e16)")]).model(), "m.a"), 1.0);
}

#[test]
fn the_first_true_case_wins_wherever_the_default_stands() {
    let definition = cases("a", &[("(lt 1 0)", "1"), ("", "2"), ("(lt 0 1)", "3"), ("(lt 0 2)", "4")]);
    assert_eq!(start(&File::of(&[quantity("variable-parameter", "a", &definition)]).model(), "m.a"), 3.0);
}

#[test]
fn without_a_default_each_kind_of_definition_has_its_own_fallback() {
    let never = |left| cases(left, &[("(lt 1 0)", "7")]);
    let piece = "(piecewise (piece 7 (lt 1 0)))";
    let model = File::of(&[
        quantity("state", "x", &never("(d x)")).starting("1").assigned("after", &never("x")),
        quantity("variable-parameter", "a", &never("a")),
        quantity("static-parameter", "k", &never("k")),
        variable("whole", &format!("(piecewise (piece 1 (lt 1 0)) (otherwise {piece}))")),
        variable("inner", &format!("(minus {piece})")),
    ])
    .model();
    let fallback = |expression: &Expr| expression.operands().last().unwrap().clone();
    assert_eq!(rate(&model, "m.x"), 0.0);
    assert_eq!(fallback(&named(&model, "m.x").assignments[0].value), probe(&model, "m.x").variable.into());
    assert_eq!(fallback(&named(&model, "m.a").value), Expr::Held);
    assert_eq!(fallback(&fallback(&named(&model, "m.whole").value)), Expr::Held);
    assert!(start(&model, "m.k").is_nan() && start(&model, "m.inner").is_nan());
}

#[test]
fn a_static_parameter_keeps_both_of_its_assignments() {
    let assigned = constant("k", "1").assigned("before", &equation("k", "2")).assigned("after", &equation("k", "3"));
    let model = File::of(&[assigned, variable("a", "k")]).model();
    let k = named(&model, "m.k");
    let assignments: Vec<_> = k.assignments.iter().map(|it| (it.moment, it.value.clone())).collect();
    assert_eq!(assignments, [(Moment::BeforeStep, 2.0.into()), (Moment::AfterStep, 3.0.into())]);
    assert_eq!(k.role, Role::Constant);
}

const HISTORY: &str = "<max-delay> 2.5 </max-delay>";

#[test]
fn delays_refer_to_a_history() {
    let model = File::of(&[
        variable("late", "(Delay x 2)"),
        variable("last", "(DeltaTime x)"),
        variable("then", "(DeltaTime time)"),
        state("x", "4", "0").with(HISTORY),
    ])
    .model();
    let delay = |lag| Expr::Delay { variable: probe(&model, "m.x").variable, lag: Box::new(lag) };
    assert_eq!(named(&model, "m.late").value, delay(2.0.into()));
    assert_eq!(named(&model, "m.last").value, delay(Expr::Step));
    assert_eq!(named(&model, "m.then").value, Expr::Time - Expr::Step);
    assert_eq!((named(&model, "m.x").max_delay, start(&model, "m.late")), (Some(2.5), 4.0));
}

#[test]
fn a_delay_that_closes_a_loop_starts_at_zero() {
    let total = variable("total", "(plus (DeltaTime total) (DeltaTime x))").with(HISTORY);
    let model = File::of(&[total, state("x", "4", "0").with(HISTORY)]).model();
    assert_eq!(start(&model, "m.total"), 4.0);
    assert!(named(&model, "m.total").value.operands().iter().all(|term| matches!(term, Expr::Delay { .. })));
}

#[test]
fn quantities_without_values_do_no_harm_unless_used() {
    let vector = quantity("static-parameter", "v", "").with("<dimension type='vector'><col>3</col></dimension>");
    let model =
        File::of(&[quantity("morphology", "shape", ""), vector, variable("a", "1").with("<initial-value/>")]).model();
    assert_eq!(model.names.listed().map(|it| it.quantity().title.clone()).collect::<Vec<_>>(), ["m.a"]);
}

fn configured(configuration: &str) -> Model {
    let mut file = File::of(&[variable("a", "1").with("<value-type-set><value-type unit-id='5'/></value-type-set>")]);
    file.sections = format!(
        "<header><numerical-configuration>{configuration}</numerical-configuration></header><unit-set>
         <unit unit-id='5'><name>per_minute</name><element unit-id='4' exponent='-1'/></unit>
         <unit unit-id='4'><name>minute</name><element unit-id='2' multiplier='60'/></unit>
         <unit unit-id='3'><name>ms</name><element unit-id='2' prefix='milli'/></unit>
         <unit unit-id='2'><name>second</name></unit></unit-set>"
    );
    file.model()
}

#[test]
fn the_span_is_converted_to_the_unit_of_the_step() {
    let model = configured(
        "<time-discretization unit-id='3'><step>0.5</step></time-discretization>
         <simulation-time-span unit-id='4'>1.5</simulation-time-span>
         <algorithm><integration name='ark'/><random-generator name='any' seed='9'/></algorithm>",
    );
    let expected = Settings { method: Some(Method::Adaptive), step: Some(0.5), length: Some(90_000.0), seed: Some(9) };
    assert_eq!((&model.settings, &*model.time_unit.name), (&expected, "ms"));
    let per_minute = named(&model, "m.a").unit.scale.as_ref().unwrap();
    assert_eq!(per_minute.convert(120.0, &Scale::named("hertz").unwrap()), Some(2.0));
}

#[test]
fn missing_settings_take_flints_defaults() {
    let expected = Settings { method: Some(Method::Rk4), step: Some(0.01), length: Some(100.0), seed: None };
    assert_eq!(configured("").settings, expected);
    assert_eq!(configured("<time-discretization unit-id='0'><step>5</step></time-discretization>").settings, expected);
}

fn example(name: &str) -> Model {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/models").join(name);
    let loaded = blastema_formats::load(&path).unwrap();
    assert!(loaded.warnings.is_empty());
    loaded.model
}

#[test]
fn the_mackey_glass_example_has_the_published_rate() {
    let expected = 0.2 * 1.2 / (1.0 + 1.2_f64.powi(10)) - 0.1 * 1.2;
    assert!((rate(&example("mackey_glass.phml"), "blood.x") - expected).abs() < 1e-15);
}

#[test]
fn the_ring_example_is_one_class_at_rest() {
    let model = example("hodgkin_huxley_ring.phml");
    assert_eq!((class_sizes(&model), model.state_count()), (vec![8], 32));
    assert_eq!([1, 2].map(|cell| start(&model, &format!("stimulus.amplitude@{cell}"))), [30.0, 0.0]);
    for (state, bound) in [("membrane.V", 1e-2), ("sodium.m", 2e-4), ("sodium.h", 1e-5), ("potassium.n", 1e-5)] {
        assert!(rate(&model, &format!("{state}@3")).abs() < bound, "{state}");
    }
}
