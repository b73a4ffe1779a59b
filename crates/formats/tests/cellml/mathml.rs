use std::f64::consts::{E, FRAC_PI_3, FRAC_PI_6, LN_2, PI};

use crate::fixture::*;

/// The expression is on line 4.
fn defining(expression: &str) -> String {
    let equation = format!("<apply><eq/><ci>y</ci>{}</apply>", mathml(expression));
    model("2.0", &[component("c", &["y dimensionless"], &[&equation])])
}

fn value(expression: &str) -> f64 {
    at(&load(defining(expression)).unwrap(), 0.0).value("c.y")
}

#[track_caller]
fn assert_values(cases: &[(&str, f64)]) {
    cases.iter().for_each(|&(expression, expected)| assert_eq!(value(expression), expected, "{expression}"));
}

#[test]
fn numbers_of_every_type() {
    assert_values(&[
        ("<cn> -.5E+1 </cn>", -5.0),
        ("<cn>1<!-- and -->2</cn>", 12.0),
        ("<cn type='integer' base='16'>-Ff</cn>", -255.0),
        ("<cn base='2'>10.01</cn>", 2.25),
        ("<cn type='e-notation'> 1.1 <sep/> -05 </cn>", 1.1e-5),
        ("<cn type='e-notation' base='2'>1.1<sep/>11</cn>", 12.0),
        ("<cn type='rational'>-3<sep/>4</cn>", -0.75),
        ("<cn type='double'>-INF</cn>", f64::NEG_INFINITY),
        ("<cn type='hexdouble'>3FF8000000000000</cn>", 1.5),
        ("<cn type='constant'>&#x3C0;</cn>", PI),
        ("<exponentiale/>", E),
        ("<eulergamma/>", 0.577_215_664_901_532_9),
        ("<infinity/>", f64::INFINITY),
        ("<true/>", 1.0),
    ]);
    assert!(value("<notanumber/>").is_nan());
}

#[test]
fn arithmetic_and_logic() {
    assert_values(&[
        ("(plus (plus) (times) (plus 4))", 5.0),
        ("(plus 1e16 -1e16 1)", 1.0),
        ("(minus (minus 2) (divide 1 2))", -2.5),
        ("(power 2 (abs -3))", 8.0),
        ("(plus (floor -1.5) (ceiling 4.2))", 3.0),
        ("(rem -7 2)", -1.0),
        ("(quotient -7 2)", -3.0),
        ("(factorial 5)", 120.0),
        ("(min 3 (max 1 2 0) 4)", 2.0),
        ("(mean 1 2 6)", 3.0),
        ("(root 9)", 3.0),
        ("(log 1000)", 3.0),
        ("(ln (exp 0))", 0.0),
        ("<apply><root/><degree><cn>3</cn></degree><cn>-8</cn></apply>", -2.0),
        ("<apply><log/><logbase><cn>2</cn></logbase><cn>4</cn></apply>", 2.0),
        ("(lt 1 3 2)", 0.0),
        ("(gt 5 4 3)", 1.0),
        ("(eq 2 2 1)", 0.0),
        ("(and (leq 1 1 2) (geq 2 2 1) (neq 1 2) (and))", 1.0),
        ("(or 0 (or) (not 1))", 0.0),
        ("(xor 1 1 1)", 1.0),
        ("(implies 1 0)", 0.0),
        ("(implies 0 0)", 1.0),
    ]);
}

#[test]
fn trigonometric_and_hyperbolic_functions_and_their_inverses() {
    let root = 3f64.sqrt();
    let points = [
        ("sin", FRAC_PI_6, 0.5),
        ("csc", FRAC_PI_6, 2.0),
        ("cos", FRAC_PI_3, 0.5),
        ("sec", FRAC_PI_3, 2.0),
        ("tan", FRAC_PI_3, root),
        ("cot", FRAC_PI_6, root),
        ("sinh", LN_2, 0.75),
        ("csch", LN_2, 4.0 / 3.0),
        ("cosh", LN_2, 1.25),
        ("sech", LN_2, 0.8),
        ("tanh", LN_2, 0.6),
        ("coth", LN_2, 5.0 / 3.0),
    ];
    for (name, x, y) in points {
        assert_close(value(&format!("({name} {x})")), y);
        assert_close(value(&format!("(arc{name} {y})")), x);
    }
}

#[test]
fn pieces_annotations_and_stray_text() {
    let piece = |value, condition| format!("<piece><cn>{value}</cn><{condition}/></piece>");
    let pieces = [piece(1, "false"), piece(2, "true"), piece(3, "true")].concat();
    assert_values(&[
        (&format!("<piecewise><otherwise><cn>4</cn></otherwise>{pieces}</piecewise>"), 2.0),
        ("<apply><piecewise><otherwise><cn>4</cn></otherwise></piecewise></apply>", 4.0),
        ("<semantics><cn>5</cn><annotation-xml><mi>q</mi></annotation-xml></semantics>", 5.0),
        ("<apply>sum<plus/>of<cn>1</cn><!-- and --><cn>2</cn>.</apply>", 3.0),
    ]);
    assert!(value(&format!("<piecewise>{}</piecewise>", piece(1, "false"))).is_nan());
}

#[test]
fn faults_are_named_with_their_lines() {
    let cases = [
        ("(divide 1)", "`divide` takes 2 operands, not 1"),
        ("(exp 1 2)", "`exp` takes 1 operand, not 2"),
        ("(lt 1)", "at least 2"),
        ("(max)", "at least 1"),
        ("(tims 1 2)", "did you mean `times`"),
        ("<apply/>", "is empty"),
        ("<plus/>", "must come first"),
        ("<vector/>", "`<vector>` is not supported"),
        ("<apply><csymbol>Delay</csymbol><cn>1</cn></apply>", "unknown function `Delay`"),
        ("<apply><exp/><degree><cn>1</cn></degree></apply>", "does not belong"),
        ("<piecewise><piece><cn>1</cn></piece></piecewise>", "a value and a condition"),
        ("<cn>1,5</cn>", "`1,5` is not"),
        ("<cn>1e999</cn>", "not a finite"),
        ("<cn/>", "not a finite"),
        ("<cn base='2'>12</cn>", "`12` is not"),
        ("<cn base='99'>1</cn>", "from 2 to 36"),
        ("<cn>1<sep/>2</cn>", "e-notation"),
        ("<cn type='complex-polar'>1<sep/>2</cn>", "not supported"),
    ];
    cases.iter().for_each(|&(expression, cause)| assert_refused(defining(expression), &[(4, cause)]));
    assert_refused(defining("<apply><plus/>\n<cn>a</cn>\n<cn>b</cn></apply>"), &[(5, "`a`"), (6, "`b`")]);
}

#[test]
fn nesting_is_read_up_to_a_limit_and_refused_beyond() {
    let nested = |open: &str, depth, close: &str| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    assert_eq!(value(&nested("(plus ", 500, " 1)")), 501.0);
    assert_refused(defining(&nested("(minus ", 100_000, ")")), &[(4, "nested more than")]);
    assert_refused(defining(&nested("(lt 0 ", 60, " 2)")), &[(4, "chain of relations")]);
}
