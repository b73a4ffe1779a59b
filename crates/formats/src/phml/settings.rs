//! The numerical configuration.

use blastema_model::{Method, Settings, Unit};

use super::{Node, Report, Units, find};
use crate::xml;

const DEFAULT_STEP: f64 = 0.01;
const DEFAULT_LENGTH: f64 = 100.0;

/// The settings, with Flint's defaults for those not given, and the unit of time.
pub fn read(report: &mut Report, root: Node, units: &Units) -> (Settings, Unit) {
    let configuration = find(root, &["header", "numerical-configuration"]);
    let part = |path: &[&str]| find(configuration?, path);

    let step = part(&["time-discretization"]).and_then(|node| {
        let step = xml::child(node, "step").and_then(|step| positive(report, step)).zip(unit_of(report, node, units));
        if step.is_none() {
            report.warn(node, format!("the time step lacks a value or a unit, so it is {DEFAULT_STEP}"));
        }
        step
    });
    let mut time_unit = step.map(|(_, unit)| unit);
    let length = part(&["simulation-time-span"]).and_then(|node| {
        let length = positive(report, node)?;
        match (unit_of(report, node, units), time_unit) {
            (Some(own), Some(target)) if own != target => {
                let converted = own.scale.as_ref().zip(target.scale.as_ref()).and_then(|(a, b)| a.convert(length, b));
                if converted.is_none() {
                    let (own, target) = (&own.name, &target.name);
                    report
                        .error(node, format!("the time span in `{own}` cannot be converted to the step's `{target}`"));
                }
                converted
            }
            (own, _) => {
                time_unit = time_unit.or(own);
                Some(length)
            }
        }
    });

    let method = match part(&["algorithm", "integration"]).and_then(|node| xml::attribute(node, "name")) {
        Some("euler") => Method::Euler,
        Some("euler-maruyama") => Method::EulerMaruyama,
        Some("ark") => Method::Adaptive,
        _ => Method::Rk4,
    };
    let seed = part(&["algorithm", "random-generator"]).and_then(|node| {
        let text = xml::attribute(node, "seed")?;
        let seed = text.parse().or_else(|_| text.parse().map(i64::cast_unsigned));
        seed.map_err(|_| report.error(node, format!("the seed is a whole number, not `{text}`"))).ok()
    });
    let settings = Settings {
        method: Some(method),
        step: Some(step.map_or(DEFAULT_STEP, |(step, _)| step)),
        length: Some(length.unwrap_or(DEFAULT_LENGTH)),
        seed,
    };
    (settings, time_unit.cloned().unwrap_or_default())
}

fn positive(report: &mut Report, node: Node) -> Option<f64> {
    let number = report.number(node)?;
    if number <= 0.0 {
        report.error(node, format!("`<{}>` must be above 0, not {number}", xml::tag(node)));
    }
    Some(number)
}

/// Editors write an id of 0 or below where no unit was chosen.
fn unit_of<'a>(report: &mut Report, node: Node, units: &'a Units) -> Option<&'a Unit> {
    let unchosen = xml::attribute(node, "unit-id")?.parse().is_ok_and(|id: i32| id <= 0);
    if unchosen { None } else { units.of(report, node) }
}
