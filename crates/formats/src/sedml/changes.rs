//! A model's changes. They edit the text of its file, so that they can do all that XML allows.

use std::cmp::Reverse;
use std::ops::Range;

use blastema_diagnostics::Problem;
use rustc_hash::FxHashSet;

use super::formulas::Setting;
use super::models::Source;
use super::xpath::{Index, Target};
use super::{Reader, listed};
use crate::xml::{self, Node, XmlFile, escaped};

type Edit = (Range<usize>, String);

const STARTS_OF_SPECIES: [&str; 2] = ["initialAmount", "initialConcentration"];
const VALUES: [&str; 6] =
    ["value", "size", "stoichiometry", "initial_value", STARTS_OF_SPECIES[0], STARTS_OF_SPECIES[1]];

/// By element, the attributes that a model may leave out and a change may add.
const OPTIONAL: [(&str, &str); 12] = [
    ("parameter localParameter", "value units constant"),
    ("compartment", "size units constant spatialDimensions outside compartmentType"),
    (
        "species",
        "initialAmount initialConcentration substanceUnits spatialSizeUnits hasOnlySubstanceUnits boundaryCondition \
         constant conversionFactor charge speciesType",
    ),
    ("speciesReference", "stoichiometry constant"),
    ("reaction", "reversible fast compartment"),
    ("kineticLaw", "timeUnits substanceUnits"),
    ("event", "useValuesFromTriggerTime timeUnits"),
    ("model", "substanceUnits timeUnits volumeUnits areaUnits lengthUnits extentUnits conversionFactor"),
    ("submodel", "timeConversionFactor extentConversionFactor"),
    ("replacedElement", "conversionFactor"),
    ("variable", "initial_value interface public_interface private_interface"),
    ("unit", "prefix exponent scale multiplier offset"),
];
/// Any element may have these.
const LABELS: [&str; 4] = ["id", "name", "metaid", "sboTerm"];

/// Of a model with its changes.
const MAX_BYTES: usize = 256 << 20;
/// Any change but a new value has the model parsed again. This bounds the bytes of all those passes.
const MAX_PARSED_BYTES: usize = 1 << 30;

impl<'a> Reader<'a, '_> {
    /// The file with all of `model`'s changes that are sound, and whether all were.
    pub(super) fn changed(&mut self, mut file: XmlFile, model: Node<'a, 'a>) -> Option<(XmlFile, bool)> {
        let (mut changes, mut is_sound) = (listed(model, "listOfChanges").peekable(), true);
        while let Some(first) = changes.next() {
            self.count_pass(first, &file)?;
            let document = self.problems.note(file.parse())?;
            let (index, mut revalued) = (Index::new(&document), FxHashSet::default());
            // New values for different elements cannot affect each other, so one pass serves a run of them.
            let mut joins = |change: &Node<'a, 'a>| {
                let nodes = value_target(*change).map(|target| target.select(&index));
                nodes.is_some_and(|nodes| nodes.iter().all(|node| revalued.insert(node.id())))
            };
            let is_run = joins(&first);
            let mut edits = Vec::new();
            for change in [first].into_iter().chain(std::iter::from_fn(|| changes.next_if(|it| is_run && joins(it)))) {
                let own = self.edits(change, model, &file, &index);
                is_sound &= own.is_some();
                edits.extend(own.into_iter().flatten());
            }
            file = self.problems.note(edited(&file, edits))?;
        }
        Some((file, is_sound))
    }

    fn count_pass(&mut self, change: Node, file: &XmlFile) -> Option<()> {
        self.parsed_bytes += file.text().len();
        if self.parsed_bytes > MAX_PARSED_BYTES {
            let message = format!("the changes have models read again for over {} MiB", MAX_PARSED_BYTES >> 20);
            self.at(change, Problem::new(message).help("make them in the model's own file, or use `changeAttribute`"));
            return None;
        }
        Some(())
    }

    fn edits<'m>(
        &mut self,
        change: Node<'a, 'a>,
        model: Node<'a, 'a>,
        file: &XmlFile,
        index: &Index<'m>,
    ) -> Option<Vec<Edit>>
    where
        'a: 'm,
    {
        let path = self.problems.note(self.file.required(change, "target"))?;
        let target = Target::parse(path).map_err(|problem| self.at(change, problem)).ok()?;
        let nodes = target.select(index);
        if nodes.is_empty() {
            return self.fail(change, format!("the target `{path}` is not in the model"));
        }
        let kind = xml::tag(change);
        let content = match kind {
            "changeAttribute" => self.problems.note(self.file.required(change, "newValue"))?.to_owned(),
            "computeChange" => format!("{:?}", self.compute(change, model, file)?),
            "addXML" | "changeXML" => match xml::child(change, "newXML") {
                Some(new) => xml::elements(new).map(|element| self.portable(element)).collect(),
                None => return self.fail(change, format!("`<{kind}>` needs a `<newXML>`")),
            },
            "removeXML" => String::new(),
            _ => return self.unsupported(change),
        };
        if nodes.len().saturating_mul(content.len()) > MAX_BYTES {
            self.at(change, too_large(file));
            return None;
        }
        let mut edits = Vec::new();
        for node in nodes {
            match (kind, target.attribute) {
                ("changeAttribute" | "computeChange", name) => match name.or_else(|| value_attribute(node)) {
                    Some(name) => {
                        require_attribute(node, name).map_err(|problem| self.at(change, problem)).ok()?;
                        edits.extend(set_attribute(file, node, name, &content));
                    }
                    None => return self.fail(change, format!("the target `{path}` has no value to change")),
                },
                ("removeXML", Some(name)) => edits.extend(without_attributes(node, &[name])),
                (_, Some(_)) => return self.fail(change, format!("the target of `<{kind}>` must be an element")),
                ("addXML", None) => edits.push(append(file, node, &content)),
                _ => edits.push((node.range(), content.clone())),
            }
        }
        Some(edits)
    }

    /// A `computeChange` sees its own model with the changes so far.
    fn compute(&mut self, change: Node<'a, 'a>, model: Node<'a, 'a>, file: &XmlFile) -> Option<f64> {
        let mut value_of = |this: &mut Self, variable: Node<'a, 'a>| {
            let is_own =
                xml::attribute(variable, "modelReference").is_none_or(|id| xml::attribute(model, "id") == Some(id));
            let file = if is_own { file.clone() } else { this.model_of(variable)?.file.clone() };
            this.count_pass(change, &file)?;
            let (source, loaded) = this.problems.note(Source::load(file, 0, xml::attribute(variable, "target")))?;
            let title = source.title(&loaded.model, variable).map_err(|problem| this.at(variable, problem)).ok()?;
            loaded.model.start_of(&title).map_err(|problem| this.at(variable, problem)).ok()
        };
        let value = self.formula(change, Setting::Loading(&mut value_of))?.expr.evaluate(&mut |_| None);
        value.filter(|value| value.is_finite()).or_else(|| self.fail(change, "the computed value is not finite"))
    }

    /// An element's text, with the prefixes that it inherits declared on it.
    fn portable(&self, element: Node) -> String {
        let text = &self.file.text()[element.range()];
        let start_tag = unquoted_start_tag(text);
        let inherited = element.namespaces().filter_map(|namespace| {
            let declaration = format!("xmlns:{}", namespace.name()?);
            let is_own = start_tag.split(['=', ' ', '\t', '\r', '\n']).any(|word| word == declaration);
            (!is_own).then(|| format!(" {declaration}=\"{}\"", escaped(namespace.uri())))
        });
        let (opening, rest) = text.split_at(name_length(text) + 1);
        format!("{opening}{}{rest}", inherited.collect::<String>())
    }
}

/// The target of a change that gives elements a new value, and does not choose them by their values.
fn value_target<'a>(change: Node<'a, 'a>) -> Option<Target<'a>> {
    let path = xml::attribute(change, "target").filter(|_| xml::tag(change) == "changeAttribute")?;
    Target::parse(path)
        .ok()
        .filter(|it| it.attribute.is_none_or(|name| VALUES.contains(&name)) && !it.tests_any(&VALUES))
}

fn too_large(file: &XmlFile) -> Problem {
    Problem::new(format!("the changes make `{}` too large", file.path().display()))
}

fn edited(file: &XmlFile, mut edits: Vec<Edit>) -> Result<XmlFile, Problem> {
    edits.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let (mut text, mut done) = (String::new(), 0);
    // An edit within a replaced element has no effect.
    for (range, replacement) in edits {
        if range.start >= done {
            text.extend([&file.text()[done..range.start], &replacement]);
            done = range.end;
        }
        if text.len() > MAX_BYTES {
            return Err(too_large(file));
        }
    }
    Ok(XmlFile::new(file.path().into(), text + &file.text()[done..]))
}

/// A model's reader passes over attributes that it does not know, so a misnamed one would change nothing.
fn require_attribute(node: Node, name: &str) -> Result<(), Problem> {
    let optional = OPTIONAL.iter().find(|(tags, _)| tags.split(' ').any(|tag| tag == xml::tag(node)));
    let optional = optional.into_iter().flat_map(|(_, names)| names.split_whitespace());
    let mut known: Vec<&str> = node.attributes().map(|own| own.name()).chain(optional).collect();
    known.extend(LABELS);
    if known.contains(&name) {
        return Ok(());
    }
    let problem = Problem::new(format!("`<{}>` has no attribute `{name}`", xml::tag(node)));
    Err(match value_attribute(node) {
        Some(value) => problem.help(format!("its value is `@{value}`")),
        None => problem.help("`changeXML` can replace the whole element").suggest(name, known),
    })
}

/// The attribute that is meant when a target names only its element.
fn value_attribute(node: Node) -> Option<&'static str> {
    Some(match xml::tag(node) {
        "parameter" | "localParameter" => "value",
        "compartment" => "size",
        "speciesReference" => "stoichiometry",
        "variable" => "initial_value",
        "species" => {
            let only_substance = xml::attribute(node, "hasOnlySubstanceUnits").and_then(xml::parse_flag);
            STARTS_OF_SPECIES[usize::from(only_substance != Some(true))]
        }
        _ => return None,
    })
}

fn set_attribute(file: &XmlFile, node: Node, name: &str, value: &str) -> Vec<Edit> {
    let mut edits = without_attributes(
        node,
        if STARTS_OF_SPECIES.contains(&name) { &STARTS_OF_SPECIES } else { std::slice::from_ref(&name) },
    );
    let after_name = node.range().start + 1 + name_length(&file.text()[node.range()]);
    edits.push((after_name..after_name, format!(" {name}=\"{}\"", escaped(value))));
    edits
}

fn without_attributes(node: Node, names: &[&str]) -> Vec<Edit> {
    node.attributes().filter(|own| names.contains(&own.name())).map(|own| (own.range(), String::new())).collect()
}

fn append(file: &XmlFile, node: Node, content: &str) -> Edit {
    let (text, Range { start, end }) = (&file.text()[node.range()], node.range());
    if text.ends_with("/>") {
        return (end - 2..end, format!(">{content}</{}>", &text[1..=name_length(text)]));
    }
    let closing = start + text.rfind("</").unwrap_or(text.len());
    (closing..closing, content.to_owned())
}

/// An element's start tag, with a blank for each value.
fn unquoted_start_tag(mut element: &str) -> String {
    let mut tag = String::new();
    while let Some(at) = element.find(['"', '\'', '>']) {
        tag.extend([&element[..at], " "]);
        let (mark, rest) = element[at..].split_at(1);
        element = rest.split_once(mark).filter(|_| mark != ">").map_or("", |(_, after)| after);
    }
    tag
}

/// Of the element whose text this is, with its prefix.
fn name_length(element: &str) -> usize {
    element[1..].find(|c: char| c.is_whitespace() || c == '/' || c == '>').unwrap_or(0)
}
