//! Models, and the variables in them that targets point to.

use std::rc::Rc;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Model, NameIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Reader;
use super::xpath::{Index, Target};
use crate::xml::{self, Node, XmlFile};
use crate::{Loaded, cellml, imports, sbml};

pub struct Source {
    /// Among the description's models.
    pub index: usize,
    pub file: XmlFile,
    /// Absent for CellML.
    meanings: Option<FxHashMap<String, String>>,
    /// What each target names. They are all looked up at once, while the file is parsed.
    names: FxHashMap<String, Result<String, Problem>>,
    titles: FxHashSet<String>,
}

/// How a species is measured, where that is stated.
#[derive(Clone, Copy)]
pub enum Measure {
    Amount,
    Concentration,
}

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
        let file = match self.declared.get(&("listOfModels", href.trim_start_matches('#'))).copied() {
            Some(original) => self.model(original)?.file.clone(),
            None => {
                let at = self.file.location(node);
                self.problems.note(imports::locate(self.file.path(), href, &at).and_then(|found| found.read(&at)))?
            }
        };
        let (file, is_sound) = self.changed(file, node)?;
        let pointers = node.document().descendants().filter(|&it| matches!(xml::tag(it), "variable" | "setValue"));
        let targets = pointers.filter_map(|pointer| xml::attribute(pointer, "target"));
        let (source, loaded) = self.problems.note(Source::load(file, self.description.models.len(), targets))?;
        self.description.models.push(loaded.model);
        self.description.warnings.0.extend(loaded.warnings.0);
        self.description.files.extend(loaded.files);
        is_sound.then_some(source)
    }
}

impl Source {
    pub fn load<'t>(
        file: XmlFile,
        index: usize,
        targets: impl IntoIterator<Item = &'t str>,
    ) -> Result<(Self, Loaded), Problems> {
        let document = file.parse()?;
        let root = document.root_element();
        let (loaded, meanings) = match xml::tag(root) {
            "sbml" => sbml::read(&file, root).map(|sbml| (sbml.loaded, Some(sbml.meanings)))?,
            "model" => (cellml::load(&file, root)?, None),
            other => Err(file.problem(root, format!("SED-ML runs SBML and CellML models, not `<{other}>`")))?,
        };
        let (elements, mut names) = (Index::new(&document), FxHashMap::default());
        for path in targets {
            names.entry(path.to_owned()).or_insert_with(|| name_of(path, &elements, meanings.is_some()));
        }
        let titles = loaded.model.names.groups.iter().flat_map(|group| &group.quantities);
        let titles = titles.map(|quantity| quantity.title.clone()).collect();
        Ok((Self { index, file, meanings, names, titles }, loaded))
    }

    /// The variable that a `variable` or a `setValue` points to.
    pub fn title(&self, model: &Model, pointer: Node) -> Result<String, Problem> {
        let path = xml::attribute(pointer, "target").ok_or_else(|| Problem::new("a `target` is needed here"))?;
        let name = self.names[path].clone()?;
        let measure = match Target::parse(path)?.attribute {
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
        if !self.titles.contains(&title) {
            NameIndex::new(&model.names).find(&title)?;
        }
        Ok(title)
    }
}

fn name_of<'a>(path: &'a str, elements: &Index<'a>, is_sbml: bool) -> Result<String, Problem> {
    let target = Target::parse(path)?;
    let (key, steps) = if is_sbml { ("id", 1) } else { ("name", 2) };
    let own = |node: Node| xml::attribute(node, key).map(str::to_owned);
    let name = match target.select(elements)[..] {
        [] => target.spelt_name(key, steps),
        [node] => match node.ancestors().skip(1).find(|&outer| matches!(xml::tag(outer), "reaction" | "component")) {
            Some(outer) if xml::tag(node) != "speciesReference" => {
                own(outer).zip(own(node)).map(|(a, b)| format!("{a}.{b}"))
            }
            _ => own(node),
        },
        ref several => return Err(Problem::new(format!("the target `{path}` is {} elements, not 1", several.len()))),
    };
    name.ok_or_else(|| Problem::new(format!("the target `{path}` is not a variable of the model")))
}
