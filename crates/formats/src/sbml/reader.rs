//! From SBML's elements to a [`Document`]. Levels 2 and 3 differ here only in their defaults.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::Unit;
use rustc_hash::FxHashMap;

use super::document::{Definition, Document, Element, Kind, Reference, Replacement, Source, Space, Species};
use super::units::Units;
use super::{math, packages, vocabulary};
use crate::xml::{self, Node, XmlFile, parse_real};

impl Document {
    /// Fails outright if the rest cannot be made sense of; other faults go to `problems`.
    pub fn read(file: &XmlFile, root: Node, problems: &mut Problems) -> Result<Self, Problems> {
        if xml::tag(root) != "sbml" {
            return Err(file.problem(root, format!("not SBML: the root element is `<{}>`", xml::tag(root))).into());
        }
        let level = match file.required(root, "level")? {
            "2" => 2,
            "3" => 3,
            other => {
                let problem = file.problem(root, format!("SBML Level {other} is not supported"));
                return Err(problem.help("convert the model to Level 2 or 3").into());
            }
        };
        packages::check(file, root)?;

        let mut document = Self { main: None, models: FxHashMap::default() };
        let lists = ["listOfModelDefinitions", "listOfExternalModelDefinitions"];
        let listed = lists.iter().flat_map(|list| xml::children(root, list)).flat_map(xml::elements);
        for node in xml::children(root, "model").chain(listed) {
            let source = match xml::tag(node) {
                "model" | "modelDefinition" => Source::Here(Definition::read(file, node, level, problems).into()),
                "externalModelDefinition" => Source::External {
                    href: file.required(node, "source")?.to_owned(),
                    model: text(node, "modelRef"),
                    location: file.location(node),
                },
                _ => continue,
            };
            if let ("model", Source::Here(definition)) = (xml::tag(node), &source)
                && document.main.replace(definition.clone()).is_some()
            {
                problems.push(file.problem(node, "`<sbml>` holds a second `<model>`"));
            }
            if let Some(id) = text(node, "id")
                && document.models.insert(id.clone(), source).is_some()
            {
                problems.push(file.problem(node, format!("there is a second model called `{id}`")));
            }
        }
        Ok(document)
    }
}

impl Definition {
    fn read(file: &XmlFile, model: Node, level: u8, problems: &mut Problems) -> Self {
        let units = Units::read(model, level);
        let definition = Self {
            name: text(model, "id").or_else(|| text(model, "name")).unwrap_or_default(),
            time_unit: units.default_for("time"),
            conversion_factor: text(model, "conversionFactor"),
            elements: Vec::new(),
            ids: FxHashMap::default(),
        };
        let mut reader = Reader { file, level, units, definition, problems };
        reader.content(model, "model", None);
        reader.definition
    }
}

fn text(node: Node, name: &str) -> Option<String> {
    xml::attribute(node, name).map(str::to_owned)
}

struct Reader<'a> {
    file: &'a XmlFile,
    level: u8,
    units: Units,
    definition: Definition,
    problems: &'a mut Problems,
}

impl Reader<'_> {
    fn content(&mut self, node: Node, tag: &str, parent: Option<usize>) {
        let allowed = vocabulary::content_of(tag);
        for child in xml::elements(node).filter(|&child| !packages::is_decoration(child)) {
            let name = xml::tag(child);
            if vocabulary::READ_WITH_PARENT.contains(&name) {
                continue;
            }
            let is_list = name.starts_with("listOf");
            if !allowed.contains(&name) {
                let problem = self.file.problem(child, format!("`<{tag}>` cannot hold `<{name}>`"));
                self.problems.push(problem.suggest(name, allowed));
            } else if !is_list && !tag.starts_with("listOf") && xml::child(node, name) != Some(child) {
                self.problems.push(self.file.problem(child, format!("`<{tag}>` holds a second `<{name}>`")));
            } else {
                let parent = if is_list { parent } else { Some(self.element(child, tag, parent)) };
                self.content(child, name, parent);
            }
        }
    }

    fn element(&mut self, node: Node, list: &str, parent: Option<usize>) -> usize {
        let tag = xml::tag(node);
        self.problems.0.extend(vocabulary::misspelt_attributes(self.file, node));
        let mut math = match tag {
            "functionDefinition" | "stoichiometryMath" | "constraint" => None,
            _ => math::of(self.file, xml::child(node, "stoichiometryMath").unwrap_or(node), self.problems),
        };
        let kind = match tag {
            "functionDefinition" => {
                let (parameters, body) = math::lambda(self.file, node, self.problems).unzip();
                math = body;
                Kind::Function { parameters: parameters.unwrap_or_default() }
            }
            _ => self.kind(node, list, parent.is_some()),
        };
        let (value, unit) = self.quantity(node, &kind);
        let is_constant_by_default = matches!(kind, Kind::Compartment { .. } | Kind::Parameter) && self.level == 2;
        let needs_id = matches!(
            tag,
            "functionDefinition" | "compartment" | "species" | "parameter" | "localParameter" | "reaction" | "submodel"
        );
        let id = if needs_id { Some(self.required(node, "id")).filter(|id| !id.is_empty()) } else { text(node, "id") };

        let index = self.definition.elements.len();
        let space = match (&kind, parent) {
            (Kind::LocalParameter, Some(law)) => Space::Local(law),
            (Kind::Port(_), _) => Space::Port,
            _ if tag == "unitDefinition" => Space::Unit,
            _ => Space::Global,
        };
        if let Some(id) = &id
            && let Some(first) = self.definition.ids.insert((space, id.clone()), index)
        {
            let line = self.definition.elements[first].location.line;
            self.problems.push(self.file.problem(node, format!("the id `{id}` is already used on line {line}")));
        }
        self.definition.ids.extend(text(node, "metaid").map(|id| ((Space::Meta, id), index)));
        let element = Element {
            kind,
            id,
            location: self.file.location(node),
            parent,
            children: Vec::new(),
            value,
            constant: self.flag(node, "constant", is_constant_by_default),
            unit,
            math,
            replacements: self.replacements(node),
        };
        self.definition.elements.push(element);
        if let Some(parent) = parent {
            self.definition.elements[parent].children.push(index);
        }
        index
    }

    fn kind(&mut self, node: Node, list: &str, is_nested: bool) -> Kind {
        match xml::tag(node) {
            "compartment" => Kind::Compartment { is_point: self.number(node, "spatialDimensions") == Some(0.0) },
            "species" => Kind::Species(Species {
                compartment: self.required(node, "compartment"),
                starts_as_concentration: xml::attribute(node, "initialConcentration").is_some(),
                only_substance: self.flag(node, "hasOnlySubstanceUnits", false),
                boundary: self.flag(node, "boundaryCondition", false),
                conversion_factor: text(node, "conversionFactor"),
            }),
            "parameter" | "localParameter" if is_nested => Kind::LocalParameter,
            "parameter" => Kind::Parameter,
            "reaction" => Kind::Reaction { fast: self.flag(node, "fast", false) },
            "speciesReference" => {
                Kind::Participant { species: self.required(node, "species"), is_product: list == "listOfProducts" }
            }
            "kineticLaw" => Kind::KineticLaw,
            "initialAssignment" => Kind::InitialAssignment(self.required(node, "symbol")),
            "assignmentRule" => Kind::AssignmentRule(self.required(node, "variable")),
            "rateRule" => Kind::RateRule(self.required(node, "variable")),
            "algebraicRule" => Kind::AlgebraicRule,
            "constraint" => Kind::Constraint,
            "event" => Kind::Event { values_from_trigger_time: self.flag(node, "useValuesFromTriggerTime", true) },
            "trigger" => Kind::Trigger {
                initially_true: self.flag(node, "initialValue", true),
                persistent: self.flag(node, "persistent", true),
            },
            "delay" => Kind::Delay,
            "priority" => Kind::Priority,
            "eventAssignment" => Kind::EventAssignment(self.required(node, "variable")),
            "submodel" => Kind::Submodel {
                model: self.required(node, "modelRef"),
                time_factor: text(node, "timeConversionFactor"),
                extent_factor: text(node, "extentConversionFactor"),
            },
            "deletion" => self.reference(node).map_or(Kind::Inert, Kind::Deletion),
            "port" => self.reference(node).map_or(Kind::Inert, Kind::Port),
            _ => Kind::Inert,
        }
    }

    fn quantity(&mut self, node: Node, kind: &Kind) -> (Option<f64>, Unit) {
        let (value, measure) = match kind {
            Kind::Compartment { is_point: true } => (self.number(node, "size"), ""),
            Kind::Compartment { .. } => {
                let dimensions = xml::attribute(node, "spatialDimensions").and_then(parse_real).unwrap_or(3.0);
                let measures = [(1.0, "length"), (2.0, "area"), (3.0, "volume")];
                (self.number(node, "size"), measures.iter().find(|(n, _)| *n == dimensions).map_or("", |found| found.1))
            }
            Kind::Species(_) => {
                let starts = [self.number(node, "initialAmount"), self.number(node, "initialConcentration")];
                if starts.iter().all(Option::is_some) {
                    let message = "a species has an `initialAmount` or an `initialConcentration`, not both";
                    self.problems.push(self.file.problem(node, message));
                }
                (starts[0].or(starts[1]), "substance")
            }
            Kind::Participant { .. } => (self.number(node, "stoichiometry").or((self.level == 2).then_some(1.0)), ""),
            Kind::Parameter | Kind::LocalParameter => (self.number(node, "value"), ""),
            Kind::Reaction { .. } => return (None, self.units.of_reaction_rates()),
            _ => return (None, Unit::default()),
        };
        let stated = xml::attribute(node, "units").or_else(|| xml::attribute(node, "substanceUnits"));
        (value, stated.map_or_else(|| self.units.default_for(measure), |name| self.units.named(name)))
    }

    fn replacements(&mut self, node: Node) -> Vec<Replacement> {
        let replaced = xml::children(node, "listOfReplacedElements").flat_map(|l| xml::children(l, "replacedElement"));
        // One that names a deletion only records why something was deleted.
        let all = replaced.chain(xml::children(node, "replacedBy")).filter(|&n| text(n, "deletion").is_none());
        all.filter_map(|node| {
            Some(Replacement {
                submodel: self.problems.note(self.file.required(node, "submodelRef"))?.to_owned(),
                reference: self.reference(node)?,
                yields: xml::tag(node) == "replacedBy",
                factor: text(node, "conversionFactor"),
            })
        })
        .collect()
    }

    fn reference(&mut self, node: Node) -> Option<Reference> {
        const WAYS: [(&str, Space); 4] =
            [("idRef", Space::Global), ("portRef", Space::Port), ("metaIdRef", Space::Meta), ("unitRef", Space::Unit)];
        let steps = std::iter::successors(Some(node), |&node| xml::child(node, "sBaseRef")).map(|node| {
            let mut given = WAYS.iter().filter_map(|&(name, space)| Some((space, text(node, name)?)));
            given.next().filter(|_| given.next().is_none()).ok_or_else(|| {
                let message = format!("`<{}>` needs one of `idRef`, `portRef`, `metaIdRef`, `unitRef`", xml::tag(node));
                self.file.problem(node, message)
            })
        });
        let steps = steps.collect::<Result<_, Problem>>();
        Some(Reference { steps: self.problems.note(steps)?, location: self.file.location(node) })
    }

    fn required(&mut self, node: Node, name: &str) -> String {
        self.problems.note(self.file.required(node, name)).unwrap_or_default().to_owned()
    }

    /// XML Schema's `double`, which includes `INF` and `NaN`.
    fn number(&mut self, node: Node, name: &str) -> Option<f64> {
        let text = xml::attribute(node, name)?;
        let number = text.parse().map_err(|_| self.file.problem(node, format!("`{name}` is `{text}`, not a number")));
        Some(self.problems.note(number).unwrap_or(f64::NAN))
    }

    fn flag(&mut self, node: Node, name: &str, default: bool) -> bool {
        let Some(text) = xml::attribute(node, name) else { return default };
        let flag = xml::parse_flag(text);
        let flag = flag.ok_or_else(|| self.file.problem(node, format!("`{name}` is `{text}`, not `true` or `false`")));
        self.problems.note(flag).unwrap_or(default)
    }
}
