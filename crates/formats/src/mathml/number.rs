//! Numbers and named constants.

use std::f64::consts::{E, EULER_GAMMA, PI};

use blastema_diagnostics::Problem;

use crate::xml::{self, Node, parse_real};

pub const CONSTANTS: [(&str, f64); 7] = [
    ("pi", PI),
    ("exponentiale", E),
    ("eulergamma", EULER_GAMMA),
    ("true", 1.0),
    ("false", 0.0),
    ("infinity", f64::INFINITY),
    ("notanumber", f64::NAN),
];

pub fn constant(name: &str) -> Option<f64> {
    CONSTANTS.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
}

/// The value of a `cn`.
pub fn read(node: Node) -> Result<f64, Problem> {
    if let Some(other) = xml::elements(node).find(|&child| xml::tag(child) != "sep") {
        return Err(Problem::new(format!("`<cn>` cannot hold `<{}>`", xml::tag(other))));
    }
    let base = xml::attribute(node, "base").unwrap_or("10");
    let base = (base.parse().ok().filter(|base| (2..=36).contains(base)))
        .ok_or_else(|| Problem::new(format!("the base of a number is from 2 to 36, not `{base}`")))?;
    let children: Vec<Node> = node.children().collect();
    let parts: Vec<_> = children.split(Node::is_element).map(|part| xml::joined_text(part.iter().copied())).collect();
    let kind = xml::attribute(node, "type").unwrap_or("real");
    let value = match (kind, &parts[..]) {
        ("real" | "integer", [text]) => in_base(text, base),
        ("double", [text]) => text.parse().ok(),
        ("hexdouble", [text]) => u64::from_str_radix(text, 16).ok().map(f64::from_bits),
        ("constant", [text]) => constant(match &**text {
            "π" => "pi",
            "ⅇ" | "e" => "exponentiale",
            "γ" => "eulergamma",
            "∞" => "infinity",
            "NaN" => "notanumber",
            other => other,
        }),
        ("e-notation", [text]) if base == 10 => parse_real(text),
        ("e-notation", [mantissa, exponent]) => scientific(mantissa, exponent, base),
        ("rational", [numerator, denominator]) => {
            in_base(numerator, base).zip(in_base(denominator, base)).map(|(n, d)| n / d).filter(|q| q.is_finite())
        }
        ("real" | "integer" | "double" | "hexdouble" | "constant" | "e-notation" | "rational", _) => {
            let problem = Problem::new(format!("a number of type `{kind}` cannot have {} part(s)", parts.len()));
            return Err(problem.help("`type=\"e-notation\"` and `type=\"rational\"` have two, divided by `<sep/>`"));
        }
        _ => return Err(Problem::new(format!("numbers of type `{kind}` are not supported"))),
    };
    value.ok_or_else(|| Problem::new(format!("`{}` is not a finite {kind} number", parts.join("<sep/>"))))
}

fn scientific(mantissa: &str, exponent: &str, base: u32) -> Option<f64> {
    let exponent = in_base(exponent, base).filter(|exponent| exponent.fract() == 0.0)?;
    if base == 10 {
        // Read as one literal, so that it is rounded once.
        let (digits, own) = mantissa.split_once(['e', 'E']).unwrap_or((mantissa, "0"));
        return parse_real(&format!("{digits}e{}", exponent + parse_real(own)?));
    }
    Some(in_base(mantissa, base)? * libm::pow(base.into(), exponent)).filter(|number| number.is_finite())
}

fn in_base(text: &str, base: u32) -> Option<f64> {
    if base == 10 {
        return parse_real(text);
    }
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let integer = digits.try_fold(0.0, |sum, digit| Some(sum * f64::from(base) + f64::from(digit.to_digit(base)?)))?;
    Some(sign * integer / libm::pow(base.into(), fraction.len() as f64)).filter(|number| number.is_finite())
}
