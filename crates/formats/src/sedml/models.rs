//! Models and their changes. A change edits the text of the file, so that it can do all that XML allows.

use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Model, NameIndex};
use rustc_hash::FxHashMap;

use super::formulas::Setting;
use super::xpath::Target;
use super::{Reader, listed};
use crate::xml::{self, Node, XmlFile};
use crate::{Loaded, cellml, imports, sbml};

pub struct Source {
    /// Among the description's models.
    pub index: usize,
    file: XmlFile,
    /// Absent for CellML.
    meanings: Option<FxHashMap<String, String>>,
}

/// How a species is measured, where that is stated.
#[derive(Clone, Copy)]
pub enum Measure {
    Amount,
    Concentration,
}

type Edit = (Range<usize>, String);

const STARTS_OF_SPECIES: [&str; 2] = ["initialAmount", "initialConcentration"];

impl<'a> Reader<'a, '_> {
    /// The model that an element's `modelReference` names.
    pub(super) fn model_of(&mut self, node: Node) -> Option<Rc<Source>> {
        let model = self.referenced(node, "modelReference", "listOfModels")?;
        self.model(model)
    }

    fn model(&mut self, node: Node<'a, 'a>) -> Option<Rc<Source>> {
        if !self.models.contains_key(&node) {
            let source = self.within(node, |this| this.read_model(node));
            self.models.insert(node, source.map(Rc::new));
        }
        self.models[&node].clone()
    }

    pub(super) fn source(&self, index: usize) -> Option<Rc<Source>> {
        self.models.values().flatten().find(|source| source.index == index).cloned()
    }

    fn read_model(&mut self, node: Node<'a, 'a>) -> Option<Source> {
        let language = xml::attribute(node, "language").unwrap_or("xml").to_lowercase();
        if !language.ends_with("xml") && !["sbml", "cellml"].iter().any(|known| language.contains(known)) {
            return self.fail(node, format!("the model language `{language}` is not supported"));
        }
        let href = self.problems.note(self.file.required(node, "source"))?;
        let mut file = match self.declared.get(&("listOfModels", href.trim_start_matches('#'))).copied() {
            Some(original) => self.model(original)?.file.clone(),
            None => {
                let at = self.file.location(node);
                self.problems.note(imports::locate(self.file.path(), href, &at).and_then(|found| found.read(&at)))?
            }
        };
        let mut is_sound = true;
        for change in listed(node, "listOfChanges") {
            match self.edits(change, node, &file).and_then(|edits| self.problems.note(edited(&file, edits))) {
                Some(changed) => file = changed,
                None => is_sound = false,
            }
        }
        let (source, loaded) = self.problems.note(Source::load(file, self.description.models.len()))?;
        self.description.models.push(loaded.model);
        self.description.warnings.0.extend(loaded.warnings.0);
        self.description.files.extend(loaded.files);
        is_sound.then_some(source)
    }

    fn edits(&mut self, change: Node<'a, 'a>, model: Node<'a, 'a>, file: &XmlFile) -> Option<Vec<Edit>> {
        let path = self.problems.note(self.file.required(change, "target"))?;
        let target = Target::parse(path).map_err(|problem| self.at(change, problem)).ok()?;
        let document = self.problems.note(file.parse())?;
        let nodes = target.select(document.root());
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
        let mut edits = Vec::new();
        for node in nodes {
            match (kind, target.attribute) {
                ("changeAttribute" | "computeChange", name) => match name.or_else(|| value_attribute(node)) {
                    Some(name) => edits.extend(set_attribute(file, node, name, &content)),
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
            let (source, loaded) = this.problems.note(Source::load(file, 0))?;
            let title = source.title(&loaded.model, variable).map_err(|problem| this.at(variable, problem)).ok()?;
            loaded.model.start_of(&title).map_err(|problem| this.at(variable, problem)).ok()
        };
        let value = self.formula(change, Setting::Loading(&mut value_of))?.expr.evaluate(&mut |_| None);
        value.filter(|value| value.is_finite()).or_else(|| self.fail(change, "the computed value is not finite"))
    }

    /// An element's text, with the prefixes that it inherits declared on it.
    fn portable(&self, element: Node) -> String {
        let text = &self.file.text()[element.range()];
        let start_tag = &text[..text.find('>').unwrap_or(text.len())];
        let inherited = element.namespaces().filter_map(|namespace| {
            let declaration = format!("xmlns:{}", namespace.name()?);
            let is_own = start_tag.split(['=', ' ', '\t', '\r', '\n']).any(|word| word == declaration);
            (!is_own).then(|| format!(" {declaration}=\"{}\"", escaped(namespace.uri())))
        });
        let (opening, rest) = text.split_at(name_length(text) + 1);
        format!("{opening}{}{rest}", inherited.collect::<String>())
    }
}

impl Source {
    fn load(file: XmlFile, index: usize) -> Result<(Self, Loaded), Problems> {
        let document = file.parse()?;
        let root = document.root_element();
        let (loaded, meanings) = match xml::tag(root) {
            "sbml" => sbml::read(&file, root).map(|sbml| (sbml.loaded, Some(sbml.meanings)))?,
            "model" => (cellml::load(&file, root)?, None),
            other => Err(file.problem(root, format!("SED-ML runs SBML and CellML models, not `<{other}>`")))?,
        };
        Ok((Self { index, file, meanings }, loaded))
    }

    /// The variable that a `variable` or a `setValue` points to.
    pub fn title(&self, model: &Model, pointer: Node) -> Result<String, Problem> {
        let path = xml::attribute(pointer, "target").ok_or_else(|| Problem::new("a `target` is needed here"))?;
        let (target, document) = (Target::parse(path)?, self.file.parse()?);
        let (key, steps) = if self.meanings.is_some() { ("id", 1) } else { ("name", 2) };
        let own = |node: Node| xml::attribute(node, key).map(str::to_owned);
        let name = match target.select(document.root())[..] {
            [] => target.spelt_name(key, steps),
            [node] => match node.ancestors().skip(1).find(|&outer| matches!(xml::tag(outer), "reaction" | "component"))
            {
                Some(outer) if xml::tag(node) != "speciesReference" => {
                    own(outer).zip(own(node)).map(|(a, b)| format!("{a}.{b}"))
                }
                _ => own(node),
            },
            ref several => {
                return Err(Problem::new(format!("the target `{path}` is {} elements, not 1", several.len())));
            }
        };
        let name = name.ok_or_else(|| Problem::new(format!("the target `{path}` is not a variable of the model")))?;
        let measure = match target.attribute {
            Some("initialAmount") => Some(Measure::Amount),
            Some("initialConcentration") => Some(Measure::Concentration),
            None | Some("value" | "size" | "stoichiometry" | "initial_value") => super::formulas::measure(pointer)?,
            Some(other) => return Err(Problem::new(format!("the attribute `{other}` is not a variable's value"))),
        };
        let title = match (&self.meanings, measure) {
            (Some(_), Some(Measure::Concentration)) => format!("[{name}]"),
            (Some(meanings), None) => meanings.get(&name).cloned().unwrap_or(name),
            _ => name,
        };
        NameIndex::new(&model.names).find(&title)?;
        Ok(title)
    }
}

fn edited(file: &XmlFile, mut edits: Vec<Edit>) -> Result<XmlFile, Problem> {
    const MAX_BYTES: usize = 256 << 20;
    edits.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let (mut text, mut done) = (String::new(), 0);
    // An edit within a replaced element has no effect.
    for (range, replacement) in edits {
        if range.start >= done {
            text.extend([&file.text()[done..range.start], &replacement]);
            done = range.end;
        }
        if text.len() > MAX_BYTES {
            return Err(Problem::new(format!("the changes make `{}` too large", file.path().display())));
        }
    }
    Ok(XmlFile::new(file.path().into(), text + &file.text()[done..]))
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

/// Of the element whose text this is, with its prefix.
fn name_length(element: &str) -> usize {
    element[1..].find(|c: char| c.is_whitespace() || c == '/' || c == '>').unwrap_or(0)
}

fn escaped(value: &str) -> String {
    value.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
