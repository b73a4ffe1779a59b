//! The unit set. Units are labels in PHML; a scale is derived where possible so that users' quantities convert.

use blastema_model::{Scale, Unit, prefix_decade};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Node, Report, items};
use crate::xml::{self, parse_real};

pub struct Units(FxHashMap<i32, Unit>);

impl Units {
    pub fn read(report: &mut Report, root: Node) -> Self {
        let mut declared = FxHashMap::default();
        let mut pending = Vec::new();
        for node in items(root, "unit-set", "unit") {
            let Some(id) = report.id(node, "unit-id") else { continue };
            if *declared.entry(id).or_insert(node) != node {
                report.warn(node, format!("unit {id} is defined twice; the first definition counts"));
            }
            pending.push(id);
        }
        // Depth first without recursion: a unit is met once to list its parts, and again when they are known.
        let mut units = Self(FxHashMap::default());
        let mut opened = FxHashSet::default();
        while let Some(id) = pending.pop() {
            let node = declared[&id];
            if opened.insert(id) {
                pending.push(id);
                for element in xml::children(node, "element") {
                    match report.id(element, "unit-id") {
                        Some(part) if !declared.contains_key(&part) => {
                            report.warn(element, format!("unit {part} is not defined, so unit {id} is only a label"));
                        }
                        Some(part) if !opened.contains(&part) => pending.push(part),
                        Some(part) if !units.0.contains_key(&part) => {
                            report.error(element, format!("unit {part} is defined in terms of itself"));
                        }
                        _ => {}
                    }
                }
            } else if !units.0.contains_key(&id) {
                let name = xml::child(node, "name").map(xml::text).unwrap_or_default().into_owned();
                let scale = Scale::named(&name).or_else(|| units.derive(node, &name));
                units.0.insert(id, Unit { name, scale });
            }
        }
        units
    }

    fn derive(&self, unit: Node, name: &str) -> Option<Scale> {
        if xml::child(unit, "element").is_none() {
            return (!name.is_empty()).then(|| Scale::base(name));
        }
        xml::children(unit, "element").try_fold(Scale::one(), |product, element| {
            let number = |name, default| xml::attribute(element, name).map_or(Some(default), parse_real);
            let part = self.0.get(&xml::attribute(element, "unit-id")?.parse().ok()?)?.scale.clone()?;
            let decade = xml::attribute(element, "prefix").map_or(Some(0.0), prefix_decade)?;
            let factor = part.scaled(1.0, decade).power(number("exponent", 1.0)?);
            let factor = factor.scaled(number("multiplier", 1.0)?, 0.0);
            (number("offset", 0.0)? == 0.0).then(|| product.times(&factor))
        })
    }

    /// The unit that an element's `unit-id` names, if it has one.
    pub fn of(&self, report: &mut Report, node: Node) -> Option<&Unit> {
        xml::attribute(node, "unit-id")?;
        let id = report.id(node, "unit-id")?;
        let unit = self.0.get(&id);
        if unit.is_none() {
            report.error(node, format!("unit {id} is not defined in the `<unit-set>`"));
        }
        unit
    }
}
