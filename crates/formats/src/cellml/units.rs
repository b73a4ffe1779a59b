//! Definitions of units, their reduction to base units, and conversion between them.

use blastema_diagnostics::{Location, Problem};
use blastema_model::{Expr, Scale, Unit, prefix_decade};
use rustc_hash::FxHashMap;

use super::component::Component;
use super::document::{Entry, Reader, Source};
use super::library::Library;
use super::{Report, problem};
use crate::xml::{self, Node, XmlFile, parse_real};

const MAX_NESTING: usize = 100;

/// A product of factors; without any, a new base unit.
pub struct Definition {
    factors: Vec<Factor>,
    /// Held back until the units are used.
    report: Report,
}

/// `multiplier · (10^decade · units)^exponent`
struct Factor {
    units: String,
    decade: f64,
    exponent: f64,
    multiplier: f64,
    offset: f64,
    location: Location,
}

impl Definition {
    pub fn read(file: &XmlFile, node: Node) -> Self {
        let mut report = Report::default();
        let reader = &mut Reader { file, report: &mut report };
        let factors = reader.children(node, &["unit"]).into_iter().filter_map(|unit| factor(reader, unit)).collect();
        Self { factors, report }
    }
}

fn factor(reader: &mut Reader, node: Node) -> Option<Factor> {
    // A misspelt attribute would silently change the scale.
    let known = ["units", "prefix", "exponent", "multiplier", "offset", "id"];
    for name in node.attributes().filter(|a| a.namespace().is_none()).map(|a| a.name()) {
        if !known.contains(&name) {
            let problem = reader.file.problem(node, format!("`<unit>` has no attribute `{name}`"));
            reader.report.errors.push(problem.suggest(name, known));
        }
    }
    let mut number = |name: &str, default: f64| {
        let Some(text) = xml::attribute(node, name) else { return Some(default) };
        let value = prefix_decade(text).filter(|_| name == "prefix").or_else(|| parse_real(text));
        reader.note(node, value.ok_or_else(|| Problem::new(format!("`{text}` is not a valid {name}"))))
    };
    let [decade, exponent, multiplier, offset] =
        [number("prefix", 0.0), number("exponent", 1.0), number("multiplier", 1.0), number("offset", 0.0)];
    Some(Factor {
        units: reader.required(node, "units")?.to_owned(),
        decade: decade?,
        exponent: exponent?,
        multiplier: multiplier?,
        offset: offset?,
        location: reader.file.location(node),
    })
}

/// Units in terms of base units.
#[derive(Clone)]
pub struct Units {
    name: String,
    scale: Scale,
    /// Only ever compared, since CellML's versions and tools disagree on how to apply it.
    offset: f64,
}

impl Units {
    fn built_in(name: &str) -> Option<Self> {
        let (base, offset) = if name == "celsius" { ("kelvin", -273.15) } else { (name, 0.0) };
        Some(Self { name: name.into(), scale: Scale::named(base)?, offset })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_time(&self) -> bool {
        self.scale.exponents == Scale::base("second").exponents
    }

    pub fn to_unit(&self) -> Unit {
        Unit { name: self.name.clone(), scale: (self.offset == 0.0).then(|| self.scale.clone()) }
    }

    /// How a value in these units becomes one in `target`, or why it cannot.
    pub fn conversion(&self, target: &Self) -> Result<Conversion, &'static str> {
        let (Some(factor), Some(inverse)) =
            (self.scale.convert(1.0, &target.scale), target.scale.convert(1.0, &self.scale))
        else {
            return Err("they measure different things");
        };
        // One unit may be spelt with a multiplier and the other with a prefix, which round differently.
        let is_same = (factor - 1.0).abs() <= 8.0 * f64::EPSILON;
        if self.offset != target.offset || (self.offset != 0.0 && !is_same) {
            return Err("converting units with an offset is not supported");
        }
        match factor {
            _ if !factor.is_normal() => Err("the factor between them is out of range"),
            _ if is_same => Ok(Conversion::Same),
            // Dividing by 1000 rounds once; multiplying by 0.001 rounds twice.
            _ if factor < 1.0 && inverse.fract() == 0.0 => Ok(Conversion::Divide(inverse)),
            _ => Ok(Conversion::Multiply(factor)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    Same,
    Multiply(f64),
    Divide(f64),
}

impl Conversion {
    pub fn apply(self, value: Expr) -> Expr {
        match (self, value) {
            (Self::Same, value) => value,
            (Self::Multiply(factor), Expr::Number(number)) => Expr::Number(number * factor),
            (Self::Divide(divisor), Expr::Number(number)) => Expr::Number(number / divisor),
            (Self::Multiply(factor), value) => value * factor,
            (Self::Divide(divisor), value) => value / divisor,
        }
    }
}

/// Where a name of units is looked up: in the component, if any, then in its document, then among the built-in ones.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub document: usize,
    pub component: Option<(usize, &'a Component)>,
}

/// A document, a component of it if the units are local, and the index of the units there.
type Key = (usize, Option<usize>, usize);

#[derive(Default)]
pub struct Resolver {
    /// `None` for units whose fault has been reported.
    reduced: FxHashMap<Key, Option<Units>>,
    underway: Vec<Key>,
}

impl Resolver {
    /// The units that `name`, written `at` some place, stands for.
    pub fn resolve(
        &mut self,
        library: &mut Library,
        scope: Scope,
        (name, at): (&str, &Location),
        report: &mut Report,
    ) -> Option<Units> {
        if let Some((owner, component)) = scope.component
            && let Some(index) = component.units.index(name)
        {
            let entry = &component.units.entries[index];
            return self.once((scope.document, Some(owner), index), entry, report, |this, report| {
                this.reduce(library, scope, name, &entry.value, report)
            });
        }
        let document = library.document(scope.document);
        let Some(index) = document.units.index(name) else {
            let found = Units::built_in(name).ok_or_else(|| {
                let local = scope.component.into_iter().flat_map(|(_, component)| component.units.names());
                let known = local.chain(document.units.names()).chain(Scale::names().map(|name| name as &str));
                problem(at, format!("unknown units `{name}`")).suggest(name, known)
            });
            return report.errors.note(found);
        };
        let (entry, scope) = (&document.units.entries[index], Scope { component: None, ..scope });
        self.once((scope.document, None, index), entry, report, |this, report| match &entry.value {
            Source::Here(definition) => this.reduce(library, scope, name, definition, report),
            Source::Imported { import, name: original } => {
                let scope = Scope { document: library.follow(scope.document, *import, report)?, component: None };
                let units = this.resolve(library, scope, (original, &entry.location), report)?;
                Some(Units { name: name.into(), ..units })
            }
        })
    }

    fn once<T>(
        &mut self,
        key: Key,
        Entry { name, location, .. }: &Entry<T>,
        report: &mut Report,
        reduce: impl FnOnce(&mut Self, &mut Report) -> Option<Units>,
    ) -> Option<Units> {
        if let Some(known) = self.reduced.get(&key) {
            return known.clone();
        }
        let mut units = None;
        if self.underway.contains(&key) {
            report.error(location, format!("units `{name}` are defined in terms of themselves"));
        } else if self.underway.len() == MAX_NESTING {
            report.error(location, format!("definitions of units are nested more than {MAX_NESTING} deep at `{name}`"));
        } else {
            self.underway.push(key);
            units = reduce(self, report);
            self.underway.pop();
        }
        self.reduced.insert(key, units.clone());
        units
    }

    fn reduce(
        &mut self,
        library: &mut Library,
        scope: Scope,
        name: &str,
        definition: &Definition,
        report: &mut Report,
    ) -> Option<Units> {
        report.append(definition.report.clone());
        let parts: Vec<Option<Units>> = (definition.factors.iter())
            .map(|factor| self.resolve(library, scope, (&factor.units, &factor.location), report))
            .collect();
        if !definition.report.errors.is_empty() {
            return None;
        }
        let mut units = Units { name: name.into(), scale: Scale::one(), offset: 0.0 };
        if parts.is_empty() {
            return Units::built_in(name).or(Some(Units { scale: Scale::base(name), ..units }));
        }
        for (factor, part) in definition.factors.iter().zip(parts) {
            let part = part?;
            let scale = part.scale.scaled(1.0, factor.decade).power(factor.exponent).scaled(factor.multiplier, 0.0);
            units.scale = units.scale.times(&scale);
            // In a product or a power, such as celsius per second, only differences matter.
            if definition.factors.len() == 1 && factor.exponent == 1.0 {
                units.offset = part.offset + factor.offset;
            }
        }
        Some(units)
    }
}
