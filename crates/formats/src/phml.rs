//! PHML and ISML, which are one language, with the meaning that Flint gives them.
//!
//! Each stage reports its problems and leaves a stand-in, so the later ones run on a damaged file too and add only
//! problems of their own:
//!
//! 1. [`units`] and [`settings`] read the header.
//! 2. [`structure`] lists the modules, templates and instances, and [`quantities`] reads each simulated module's
//!    equations, once however many instances it has. [`arrays`], [`graphs`], the time series of [`sources`] and
//!    the SBML of [`bridges`] all become scalar variables here.
//! 3. [`classes`] makes a class of each template and of each set of like modules that [`shapes`] finds. It fills in
//!    what [`wiring`] traces along the edges and what [`overrides`] sets, and [`titles`] names it all.
//! 4. The model's own passes untangle and fuse the classes.

mod arrays;
mod bridges;
mod catalogue;
mod classes;
mod definitions;
mod graphs;
mod overrides;
mod quantities;
mod scope;
mod settings;
mod shapes;
mod sources;
mod structure;
mod titles;
mod units;
mod wiring;

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Clock, Model, NonFinite, Role, passes};

use crate::archive::Archive;
use crate::xml::{self, XmlFile, items};
use crate::{Loaded, in_reading_order};
use arrays::Expansion;
pub use catalogue::{Catalogue, CatalogueEntry};
use sources::Sources;
use structure::Structure;
use units::Units;

type Node<'a> = xml::Node<'a, 'a>;

pub fn load(file: &XmlFile, root: Node) -> Result<Loaded, Problems> {
    read(file, root, Sources::new(file.path(), None))
}

/// The model's file, if the archive is a PHZ.
pub fn archived_model(archive: &Archive) -> Option<PathBuf> {
    archive.member(sources::ARCHIVED_MODEL).filter(|model| model.is_file())
}

/// Unlike other archives, a PHZ may draw on the files beside it.
pub fn load_archived(path: &Path, archive: &Archive, model: &Path) -> Result<Loaded, Problems> {
    let mut beside = Vec::new();
    let mut load = || {
        let file = XmlFile::decode(model, crate::file::read_bytes(model)?)?;
        let mut loaded = read(&file, file.parse()?.root_element(), Sources::new(path, Some(archive)))?;
        beside.extend(loaded.files.extract_if(.., |file| !file.starts_with(archive.folder())));
        Ok(loaded)
    };
    let mut loaded = archive.release(load())?;
    loaded.files.extend(beside);
    Ok(loaded)
}

fn read<'a>(file: &'a XmlFile, root: Node, sources: Sources<'a>) -> Result<Loaded, Problems> {
    let report = &mut Report::new(file, sources);
    let units = Units::read(report, root);
    let (settings, time_unit) = settings::read(report, root, &units);
    let structure = Structure::read(report, root);
    let contents: Vec<_> = (structure.modules.iter())
        .map(|module| match structure.is_simulated(module) {
            true => {
                let copies = module.template.map_or(1, |template| structure.templates[template].instances.len());
                quantities::read(report, module, copies as u32, &units)
            }
            false => quantities::Contents::default(),
        })
        .collect();
    if report.expansion.is_over() {
        return Err(in_reading_order(std::mem::take(&mut report.problems)));
    }
    let changes = contents.iter().flat_map(|own| &own.variables).any(|variable| variable.role != Role::Constant);
    if !changes && report.problems.is_empty() {
        let problem = file.problem(root, "nothing to simulate: the model has no state and no variable parameter");
        report.problems.push(problem.help("only functional units are simulated, and templates only as instances"));
    }
    let (classes, names) = classes::build(report, root, &structure, &contents);

    let titled = find(root, &["header", "model-name"]).map(xml::text).filter(|name| !name.is_empty());
    let name = titled.unwrap_or_else(|| file.path().file_stem().unwrap_or_default().to_string_lossy()).into_owned();
    let mut model = Model {
        name,
        classes,
        names,
        time_unit,
        clock: Clock::Accumulated,
        non_finite: NonFinite::Fails,
        settings,
        series: std::mem::take(&mut report.sources.series),
    };
    passes::start_delay_loops_at_zero(&mut model);
    report.problems.note(passes::untangle(&mut model));
    in_reading_order(std::mem::take(&mut report.problems)).or(())?;
    passes::fuse(&mut model);
    for class in model.classes.iter_mut().filter(|class| class.instances == 1) {
        class.name.clone_from(&model.name);
    }
    let files = std::iter::once(file.path().to_owned()).chain(report.sources.files.drain(..)).collect();
    Ok(Loaded { model, warnings: in_reading_order(std::mem::take(&mut report.warnings)), files })
}

/// The file being read and what is wrong with it so far.
struct Report<'a> {
    file: &'a XmlFile,
    problems: Problems,
    warnings: Problems,
    sources: Sources<'a>,
    /// How many random streams have been given out.
    streams: u32,
    /// What arrays have been written out to so far.
    expansion: Expansion,
}

impl<'a> Report<'a> {
    fn new(file: &'a XmlFile, sources: Sources<'a>) -> Self {
        Self {
            file,
            problems: Problems::default(),
            warnings: Problems::default(),
            sources,
            streams: 0,
            expansion: Expansion::default(),
        }
    }

    fn add(&mut self, node: Node, problem: Problem) {
        self.problems.push(problem.at(self.file.location(node)));
    }

    fn error(&mut self, node: Node, message: impl Into<String>) {
        self.add(node, Problem::new(message));
    }

    fn warn(&mut self, node: Node, message: impl Into<String>) {
        self.warnings.push(self.file.problem(node, message));
    }

    fn required<'n>(&mut self, node: Node<'n>, attribute: &str) -> Option<&'n str> {
        self.problems.note(self.file.required(node, attribute))
    }

    /// An attribute that must hold a whole number, as the ids of units, ports and quantities do.
    fn id(&mut self, node: Node, attribute: &str) -> Option<i32> {
        let text = self.required(node, attribute)?;
        text.parse().map_err(|_| self.error(node, format!("`{attribute}` is a whole number, not `{text}`"))).ok()
    }

    fn child<'n>(&mut self, node: Node<'n>, name: &str) -> Option<Node<'n>> {
        let child = xml::child(node, name);
        if child.is_none() {
            self.error(node, format!("`<{}>` needs a `<{name}>`", xml::tag(node)));
        }
        child
    }

    /// The number that an element holds. An empty element is a placeholder, and no problem.
    fn number(&mut self, node: Node) -> Option<f64> {
        let text = Some(xml::text(node)).filter(|text| !text.is_empty())?;
        let number = xml::parse_real(&text);
        if number.is_none() {
            self.error(node, format!("`<{}>` holds a number, not `{text}`", xml::tag(node)));
        }
        number
    }
}

/// Whether an editor has left an element with nothing filled in.
fn is_placeholder(node: Node) -> bool {
    let is_blank = |text: &str| text.trim().is_empty();
    node.descendants().all(|part| {
        part.attributes().all(|attribute| is_blank(attribute.value()))
            && (!part.is_text() || part.text().is_none_or(is_blank))
    })
}

/// The element at the end of a path of first children with these names.
fn find<'a>(node: Node<'a>, path: &[&str]) -> Option<Node<'a>> {
    path.iter().try_fold(node, |node, name| xml::child(node, name))
}
