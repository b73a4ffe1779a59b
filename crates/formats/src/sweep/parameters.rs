//! A `parameter-set`, as a value of each parameter for each job.

use blastema_diagnostics::{Problem, Problems};
use rustc_hash::FxHashSet;

use super::count;
use crate::xml::{self, Node, XmlFile, parse_real};

const MOST_JOBS: usize = 1 << 24;
/// Over all parameters.
const MOST_VALUES: usize = 1 << 27;

pub struct Parameter {
    pub name: String,
    /// One for each job.
    pub values: Vec<f64>,
}

/// A part of a `parameter-set`. All are counted before any value is made, so that too many are refused at once.
struct Part {
    jobs: usize,
    parameters: usize,
    content: Content,
}

enum Content {
    Parameter(String, Values),
    /// Each part with the number of jobs for which its values stand still.
    Combination(Vec<(Part, usize)>),
}

enum Values {
    Listed(Vec<f64>),
    /// In units of a power of ten.
    Interval {
        lower: i128,
        step: i128,
        exponent: i32,
    },
    Gaussian {
        mean: f64,
        spread: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
}

/// The number of jobs, and their parameters.
pub fn read(file: &XmlFile, model: Node, draw: &mut dyn FnMut() -> f64) -> Result<(usize, Vec<Parameter>), Problems> {
    let Some(set) = xml::child(model, "parameter-set") else { return Ok((1, Vec::new())) };
    let all = Counter { file, names: FxHashSet::default(), values: 0 }.combine(set)?;
    Ok((all.jobs, all.parameters(draw)))
}

struct Counter<'a> {
    file: &'a XmlFile,
    names: FxHashSet<String>,
    /// Of the parameters so far, each on its own.
    values: usize,
}

impl Counter<'_> {
    /// A `zip`, or else a product, whose first part varies fastest.
    fn combine(&mut self, node: Node) -> Result<Part, Problems> {
        let (file, is_zip) = (self.file, xml::tag(node) == "zip");
        let (mut problems, mut parts, mut product) = (Problems::default(), Vec::new(), 1_usize);
        for child in xml::elements(node).filter(|&child| xml::tag(child) != "description") {
            let part = match xml::tag(child) {
                "parameter" => self.parameter(child).map_err(Problems::from),
                "product" | "zip" => self.combine(child),
                other => {
                    let message = format!("expected `<parameter>`, `<product>` or `<zip>`, not `<{other}>`");
                    Err(file.problem(child, message).into())
                }
            };
            if let Some(part) = problems.note(part).filter(|part| part.parameters > 0) {
                let stride = if is_zip { 1 } else { product };
                product = product.saturating_mul(part.jobs);
                parts.push((part, stride));
            }
        }
        let jobs = if is_zip { parts.iter().map(|(part, _)| part.jobs).min().unwrap_or(1) } else { product };
        let parameters = parts.iter().map(|(part, _)| part.parameters).sum();
        if jobs > MOST_JOBS || jobs * parameters > MOST_VALUES || self.values > MOST_VALUES {
            return Err(too_many(file, node).into());
        }
        problems.or(Part { jobs, parameters, content: Content::Combination(parts) })
    }

    fn parameter(&mut self, node: Node) -> Result<Part, Problem> {
        let name = self.file.required(node, "name")?.to_owned();
        if !self.names.insert(name.clone()) {
            return Err(self.file.problem(node, format!("two parameters are named `{name}`")));
        }
        let (jobs, values) = values(self.file, node, &name)?;
        self.values += jobs;
        Ok(Part { jobs, parameters: 1, content: Content::Parameter(name, values) })
    }
}

impl Part {
    fn parameters(self, draw: &mut dyn FnMut() -> f64) -> Vec<Parameter> {
        let parts = match self.content {
            Content::Combination(parts) => parts,
            Content::Parameter(name, values) => {
                return vec![Parameter { name, values: (0..self.jobs).map(|job| values.of(job, draw)).collect() }];
            }
        };
        let mut combined = Vec::new();
        for (part, stride) in parts {
            combined.extend(part.parameters(draw).into_iter().map(|Parameter { name, values }| Parameter {
                name,
                values: (0..self.jobs).map(|job| values[job / stride % values.len()]).collect(),
            }));
        }
        combined
    }
}

impl Values {
    fn of(&self, job: usize, draw: &mut dyn FnMut() -> f64) -> f64 {
        match *self {
            Self::Listed(ref values) => values[job],
            Self::Interval { lower, step, exponent } => {
                format!("{}e{exponent}", lower + job as i128 * step).parse().expect("it is a decimal number")
            }
            Self::Gaussian { mean, spread } => {
                mean + spread * (libm::sqrt(-2.0 * libm::log(draw())) * libm::cos(std::f64::consts::TAU * draw()))
            }
            Self::Uniform { low, high } => low + (high - low) * draw(),
        }
    }
}

fn too_many(file: &XmlFile, node: Node) -> Problem {
    file.problem(node, format!("the sweep has over {MOST_JOBS} jobs, or over {MOST_VALUES} values of parameters"))
}

/// With their number.
fn values(file: &XmlFile, node: Node, name: &str) -> Result<(usize, Values), Problem> {
    let source = xml::elements(node).find(|&child| matches!(xml::tag(child), "range" | "gaussian" | "uniform"));
    let source =
        source.ok_or_else(|| file.problem(node, format!("`{name}` needs a `<range>`, `<gaussian>` or `<uniform>`")))?;
    let draws = || match count(file, source, "count", file.required(source, "count")?)? {
        draws if draws > MOST_JOBS as u64 => Err(too_many(file, source)),
        draws => Ok(draws as usize),
    };
    match (xml::tag(source), xml::attribute(source, "type")) {
        ("gaussian", _) => {
            let (mean, spread) = (file.number(source, "mean")?, file.number(source, "stddev")?);
            Ok((draws()?, Values::Gaussian { mean, spread }))
        }
        ("uniform", _) => {
            let (low, high) = (file.number(source, "min")?, file.number(source, "max")?);
            Ok((draws()?, Values::Uniform { low, high }))
        }
        (_, Some("enum")) => {
            let value =
                |text: &str| parse_real(text).ok_or_else(|| file.problem(source, format!("`{text}` is not a number")));
            let listed: Result<Vec<_>, _> =
                xml::text(source).trim_end_matches(',').split(',').map(str::trim).map(value).collect();
            listed.map(|values| (values.len(), Values::Listed(values)))
        }
        (_, Some("interval")) => interval(file, source),
        _ => Err(file.problem(source, "the `type` of a range is `enum` or `interval`")),
    }
}

/// Counts in exact decimals, so that 0.1 to 0.3 by 0.1 ends at 0.3.
fn interval(file: &XmlFile, range: Node) -> Result<(usize, Values), Problem> {
    let inexact = || file.problem(range, "the interval needs over 30 digits to be counted exactly");
    let read = |attribute| {
        file.number(range, attribute)?;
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
    Ok((steps as usize + 1, Values::Interval { lower, step, exponent }))
}

/// The digits and the power of ten.
fn decimal(text: &str) -> Option<(i128, i32)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    Some(([whole, fraction].concat().parse().ok()?, exponent.parse::<i32>().ok()?.checked_sub(fraction.len() as i32)?))
}
