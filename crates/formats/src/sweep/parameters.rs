//! A `parameter-set`, as a value of each parameter for each job.

use blastema_diagnostics::{Problem, Problems};

use super::{count, number};
use crate::mathml::parse_real;
use crate::xml::{self, Node, XmlFile};

const MOST_JOBS: usize = 1 << 24;
/// Over all parameters.
const MOST_VALUES: usize = 1 << 27;

pub struct Parameter {
    pub name: String,
    /// One for each job.
    pub values: Vec<f64>,
}

/// The number of jobs, and their parameters.
type Jobs = (usize, Vec<Parameter>);

pub fn read(file: &XmlFile, model: Node, draw: &mut dyn FnMut() -> f64) -> Result<Jobs, Problems> {
    xml::child(model, "parameter-set").map_or(Ok((1, Vec::new())), |set| combine(file, set, draw))
}

/// A `zip`, or else a product, whose first part varies fastest.
fn combine(file: &XmlFile, node: Node, draw: &mut dyn FnMut() -> f64) -> Result<Jobs, Problems> {
    let (mut problems, mut parts) = (Problems::default(), Vec::<Jobs>::new());
    for child in xml::elements(node).filter(|&child| xml::tag(child) != "description") {
        let part = match xml::tag(child) {
            "parameter" => parameter(file, child, draw).map_err(Problems::from),
            "product" | "zip" => combine(file, child, draw),
            other => Err(file
                .problem(child, format!("expected `<parameter>`, `<product>` or `<zip>`, not `<{other}>`"))
                .into()),
        };
        parts.extend(problems.note(part).filter(|(_, parameters)| !parameters.is_empty()));
        if parts.iter().map(|(length, parameters)| length * parameters.len()).sum::<usize>() > MOST_VALUES {
            return Err(too_many(file, node).into());
        }
    }
    let (is_zip, lengths) = (xml::tag(node) == "zip", parts.iter().map(|(length, _)| *length));
    let jobs = if is_zip { lengths.min().unwrap_or(1) } else { lengths.fold(1, usize::saturating_mul) };
    if jobs > MOST_JOBS || jobs * parts.iter().map(|(_, parameters)| parameters.len()).sum::<usize>() > MOST_VALUES {
        return Err(too_many(file, node).into());
    }
    let (mut combined, mut stride) = (Vec::<Parameter>::new(), 1);
    for (length, parameters) in parts {
        for Parameter { name, values } in parameters {
            if combined.iter().any(|earlier| earlier.name == name) {
                problems.push(file.problem(node, format!("two parameters are named `{name}`")));
            }
            combined.push(Parameter { name, values: (0..jobs).map(|job| values[job / stride % length]).collect() });
        }
        stride *= if is_zip { 1 } else { length };
    }
    problems.or((jobs, combined))
}

fn too_many(file: &XmlFile, node: Node) -> Problem {
    file.problem(node, format!("the sweep has over {MOST_JOBS} jobs, or over {MOST_VALUES} values of parameters"))
}

fn parameter(file: &XmlFile, node: Node, draw: &mut dyn FnMut() -> f64) -> Result<Jobs, Problem> {
    let name = file.required(node, "name")?.to_owned();
    let source = xml::elements(node).find(|&child| matches!(xml::tag(child), "range" | "gaussian" | "uniform"));
    let source =
        source.ok_or_else(|| file.problem(node, format!("`{name}` needs a `<range>`, `<gaussian>` or `<uniform>`")))?;
    let draws = || match count(file, source, "count", file.required(source, "count")?)? {
        draws if draws > MOST_JOBS as u64 => Err(too_many(file, source)),
        draws => Ok(0..draws),
    };
    let values: Vec<f64> = match (xml::tag(source), xml::attribute(source, "type")) {
        ("gaussian", _) => {
            let (mean, spread) = (number(file, source, "mean")?, number(file, source, "stddev")?);
            let mut normal = || libm::sqrt(-2.0 * libm::log(draw())) * libm::cos(std::f64::consts::TAU * draw());
            draws()?.map(|_| mean + spread * normal()).collect()
        }
        ("uniform", _) => {
            let (low, high) = (number(file, source, "min")?, number(file, source, "max")?);
            draws()?.map(|_| low + (high - low) * draw()).collect()
        }
        (_, Some("enum")) => {
            let value =
                |text: &str| parse_real(text).ok_or_else(|| file.problem(source, format!("`{text}` is not a number")));
            xml::text(source).trim_end_matches(',').split(',').map(str::trim).map(value).collect::<Result<_, _>>()?
        }
        (_, Some("interval")) => interval(file, source)?,
        _ => return Err(file.problem(source, "the `type` of a range is `enum` or `interval`")),
    };
    Ok((values.len(), vec![Parameter { name, values }]))
}

/// Counts in exact decimals, so that 0.1 to 0.3 by 0.1 ends at 0.3.
fn interval(file: &XmlFile, range: Node) -> Result<Vec<f64>, Problem> {
    let inexact = || file.problem(range, "the interval needs over 30 digits to be counted exactly");
    let read = |attribute| {
        number(file, range, attribute)?;
        decimal(file.required(range, attribute)?).ok_or_else(inexact)
    };
    let given = [read("lower")?, read("upper")?, read("step")?];
    let exponent = given.iter().filter(|(digits, _)| *digits != 0).map(|&(_, own)| own).min().unwrap_or(0);
    let scaled = |(digits, own): (i128, i32)| {
        let factor = if digits == 0 { 1 } else { 10_i128.checked_pow(own.abs_diff(exponent))? };
        digits.checked_mul(factor).filter(|scaled| scaled.unsigned_abs() < 1 << 120)
    };
    let [Some(lower), Some(upper), Some(step)] = given.map(scaled) else { return Err(inexact()) };
    if step == 0 && lower != upper || (upper - lower).signum() * step.signum() < 0 {
        return Err(file.problem(range, "the `step` does not lead from `lower` to `upper`"));
    }
    let steps = (upper - lower).checked_div(step).unwrap_or(0);
    if steps >= MOST_JOBS as i128 {
        return Err(too_many(file, range));
    }
    (0..=steps).map(|k| format!("{}e{exponent}", lower + k * step).parse().map_err(|_| inexact())).collect()
}

/// The digits and the power of ten.
fn decimal(text: &str) -> Option<(i128, i32)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    Some(([whole, fraction].concat().parse().ok()?, exponent.parse::<i32>().ok()?.checked_sub(fraction.len() as i32)?))
}
