use crate::fixture::*;

/// Sends 2 from units `from` to units `to`. The connection is on line 8.
fn send(from: &[&str], to: &[&str]) -> String {
    let ends = [component("a", &["q from 2"], &[]), component("b", &["q to"], &[]), connect("a", "b", &["q"])];
    model("2.0", &[&[units("from", from), units("to", to)], &ends[..]].concat())
}

#[test]
fn converts_across_connections() {
    let cases: &[(&[&str], &[&str], f64)] = &[
        (&["units='volt'"], &["units='volt' prefix='milli'"], 2000.0),
        (&["units='volt' prefix='-3'"], &["units='volt'"], 0.002),
        (&["units='second' multiplier='60'"], &["units='second'"], 120.0),
        // The exponent applies to the prefix but not to the multiplier.
        (&["units='metre' prefix='centi' exponent='3' multiplier='5'"], &["units='litre'"], 0.01),
        (&["units='mole'", "units='liter' exponent='-1'"], &["units='mole'", "units='metre' exponent='-3'"], 2000.0),
        (&["units='metre' prefix='hecto' exponent='0.5'"], &["units='metre' exponent='0.5'"], 20.0),
        (&["units='dimensionless' multiplier='0.01'"], &["units='radian'"], 0.02),
        (&["units='celsius'"], &["units='kelvin' offset='-273.15'"], 2.0),
        (&["units='celsius'", "units='hertz'"], &["units='kelvin' prefix='milli'", "units='hertz'"], 2000.0),
        (&[], &["units='from' prefix='kilo'"], 0.002),
    ];
    for (from, to, expected) in cases {
        assert_close(at(&load(send(from, to)).unwrap(), 0.0).value("b.q"), *expected);
    }
}

#[test]
fn equal_units_spelt_differently_share_a_variable() {
    let loaded = load(send(&["units='volt' multiplier='1e-9'"], &["units='volt' prefix='nano'"])).unwrap();
    assert_eq!(loaded.model.classes[0].variables.len(), 1);
}

#[test]
fn refuses_what_does_not_convert() {
    let volt = &["units='volt'"];
    assert_refused(send(volt, &["units='ampere'"]), &[(8, "different things")]);
    assert_refused(send(&[], &[]), &[(8, "different things")]);
    assert_refused(send(&["units='celsius'"], &["units='kelvin'"]), &[(8, "offset")]);
    assert_refused(send(&["units='volt' multiplier='0'"], volt), &[(8, "out of range")]);
    assert_refused(send(&["units='to'"], &["units='from'"]), &[(2, "in terms of themselves")]);
    assert_refused(send(&["units='volt' prefix='mili'"], volt), &[(2, "`mili` is not a valid prefix")]);
    assert_refused(send(&["units='volt' prefx='milli'"], volt), &[(2, "did you mean `prefix`")]);
    let chain = (0..5000).map(|i| units(&format!("u{i}"), &[&format!("units='u{}'", i + 1)]));
    let body: Vec<String> = chain.chain([component("c", &["x u0 1"], &[])]).collect();
    assert_refused(model("2.0", &body), &[(102, "nested")]);
}

#[test]
fn local_units_hide_the_models() {
    let local = format!("{}</component>", units("u", &["units='volt' prefix='milli'"]));
    let body = [
        units("u", &["units='volt'"]),
        component("a", &["q u 2"], &[]),
        component("b", &["q u"], &[]).replace("</component>", &local),
        connect("a", "b", &["q"]),
    ];
    assert_eq!(at(&load(model("1.1", &body)).unwrap(), 0.0).value("b.q"), 2000.0);
}

#[test]
fn derivatives_follow_the_units_of_time_and_state() {
    let body = [
        units("ms", &["units='second' prefix='milli'"]),
        units("minute", &["units='second' multiplier='60'"]),
        units("mV", &["units='volt' prefix='milli'"]),
        component("clock", &["t second", "x volt 0.5"], &[]),
        component("fast", &["t ms", "x mV"], &["(eq x/t 3)"]),
        component("slow", &["t minute", "x volt", "slope volt"], &["(eq slope x/t)"]),
        connect("clock", "fast", &["t", "x"]),
        connect("clock", "slow", &["t", "x"]),
    ];
    let loaded = load(model("2.0", &body)).unwrap();
    let now = at(&loaded, 30.0);
    assert_eq!(loaded.model.time_unit.name, "second");
    assert_eq!((now.value("fast.t"), now.value("slow.t")), (30_000.0, 0.5));
    assert_eq!((now.value("fast.x"), now.value("slow.x")), (500.0, 0.5));
    // 3 mV/ms is 3000 mV/s, and 180 V/min.
    assert_eq!((now.rate("fast.x"), now.value("slow.slope")), (3000.0, 180.0));
}

#[test]
fn time_has_the_units_of_its_source() {
    let body = [
        units("ms", &["units='second' prefix='milli'"]),
        component("cell", &["t second - public_interface='in'", "x volt 0"], &["(eq x/t 3)"]),
        component("clock", &["t ms - public_interface='out'"], &[]),
        connect("clock", "cell", &["t"]),
    ];
    let loaded = load(model("1.0", &body)).unwrap();
    assert_eq!((&*loaded.model.time_unit.name, at(&loaded, 0.0).rate("cell.x")), ("ms", 0.003));
}
