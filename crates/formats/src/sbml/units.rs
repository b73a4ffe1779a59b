//! Units. SBML converts nothing by them, so they only label variables and let users give values in other units.

use blastema_model::{Scale, Unit};
use rustc_hash::FxHashMap;

use crate::xml::{self, Node, parse_real};

/// What a unit may be a default for, and Level 2's default.
const MEASURES: [(&str, &str, f64); 6] = [
    ("substance", "mole", 1.0),
    ("extent", "mole", 1.0),
    ("time", "second", 1.0),
    ("volume", "litre", 1.0),
    ("area", "metre", 2.0),
    ("length", "metre", 1.0),
];

pub struct Units {
    defined: FxHashMap<String, Unit>,
    defaults: FxHashMap<&'static str, Unit>,
}

impl Units {
    pub fn read(model: Node, level: u8) -> Self {
        let mut units = Self { defined: FxHashMap::default(), defaults: FxHashMap::default() };
        for node in xml::children(model, "listOfUnitDefinitions").flat_map(xml::elements) {
            let Some(id) = xml::attribute(node, "id") else { continue };
            let mut unit = definition(node);
            // A redefined `time` or `substance` says nothing by its name.
            if MEASURES.iter().all(|(measure, ..)| *measure != id) || unit.name.is_empty() {
                unit.name = id.to_owned();
            }
            units.defined.insert(id.to_owned(), unit);
        }
        for (measure, base, exponent) in MEASURES {
            let unit = if level == 2 {
                let id = if measure == "extent" { "substance" } else { measure };
                units.defined.entry(id.to_owned()).or_insert_with(|| factor(base, 1.0, 0.0, exponent)).clone()
            } else {
                xml::attribute(model, &format!("{measure}Units")).map(|name| units.named(name)).unwrap_or_default()
            };
            units.defaults.insert(measure, unit);
        }
        units
    }

    pub fn named(&self, name: &str) -> Unit {
        self.defined.get(name).cloned().unwrap_or_else(|| factor(name, 1.0, 0.0, 1.0))
    }

    pub fn default_for(&self, measure: &str) -> Unit {
        self.defaults.get(measure).cloned().unwrap_or_default()
    }

    pub fn of_reaction_rates(&self) -> Unit {
        quotient(&self.default_for("extent"), &self.default_for("time"))
    }
}

pub fn quotient(above: &Unit, below: &Unit) -> Unit {
    if above.name.is_empty() || below.name.is_empty() {
        return Unit::default();
    }
    let scale = above.scale.clone().zip(below.scale.clone()).map(|(above, below)| above.times(&below.power(-1.0)));
    let divisor = if below.name.contains(' ') { format!("({})", below.name) } else { below.name.clone() };
    Unit { name: format!("{}/{divisor}", above.name), scale }
}

fn definition(node: Node) -> Unit {
    let (mut names, mut scale) = (Vec::new(), Some(Scale::one()));
    for unit in xml::children(node, "listOfUnits").flat_map(|list| xml::children(list, "unit")) {
        let number = |name, default| xml::attribute(unit, name).map_or(Some(default), parse_real);
        let numbers = [("multiplier", 1.0), ("scale", 0.0), ("exponent", 1.0), ("offset", 0.0)];
        let (Some(kind), [Some(multiplier), Some(decade), Some(exponent), Some(0.0)]) =
            (xml::attribute(unit, "kind"), numbers.map(|(name, default)| number(name, default)))
        else {
            return Unit::default();
        };
        let factor = factor(kind, multiplier, decade, exponent);
        scale = scale.zip(factor.scale).map(|(product, next)| product.times(&next));
        names.push(factor.name);
    }
    Unit { scale: scale.filter(|_| !names.is_empty()), name: names.join(" ") }
}

/// (multiplier · 10^decade · kind)^exponent
fn factor(kind: &str, multiplier: f64, decade: f64, exponent: f64) -> Unit {
    let scale = if kind == "item" { Some(Scale::base(kind)) } else { Scale::named(kind) };
    let size = match (multiplier, decade) {
        (1.0, 0.0) => String::new(),
        (_, 0.0) => format!("{multiplier} "),
        _ => format!("{multiplier}e{decade} "),
    };
    let name = match exponent {
        1.0 => format!("{size}{kind}"),
        _ if size.is_empty() => format!("{kind}^{exponent}"),
        _ => format!("({size}{kind})^{exponent}"),
    };
    Unit { name, scale: scale.map(|scale| scale.scaled(multiplier, decade).power(exponent)) }
}
