//! SBML Levels 2 and 3 with the `comp` package, read into one class with one instance.
//!
//! 1. [`reader`] turns each file of the [`library`] into a [`document`] of plain data.
//! 2. [`hierarchy`] copies submodels, and applies deletions and replacements.
//! 3. [`roles`] decides what determines each quantity, and [`symbols`] gives it variables.
//! 4. [`assemble`] writes their equations and the events, with the mathematics that [`lower`] translates.

mod assemble;
mod document;
mod fast;
mod hierarchy;
mod library;
mod lower;
mod math;
mod packages;
mod reader;
mod roles;
mod substitute;
mod symbols;
mod units;
mod vocabulary;

use blastema_diagnostics::Problems;
use blastema_model::{Class, Model, NonFinite};
use rustc_hash::FxHashMap;

use crate::xml::{Node, XmlFile};
use crate::{Loaded, in_reading_order};
use document::Document;
use hierarchy::Hierarchy;
use library::Library;
use lower::Lowering;

pub struct Sbml {
    pub loaded: Loaded,
    /// For each id, the title of what it means in mathematics: `[S]` for most species `S`.
    pub meanings: FxHashMap<String, String>,
}

/// `root` is an `sbml` element, which may lie within a file of another format.
pub fn read(file: &XmlFile, root: Node) -> Result<Sbml, Problems> {
    let (mut problems, mut warnings) = (Problems::default(), Problems::default());
    let read = build(file, root, &mut problems, &mut warnings);
    match problems.note(read) {
        Some(mut sbml) if problems.is_empty() => {
            sbml.loaded.warnings = in_reading_order(warnings);
            Ok(sbml)
        }
        _ => Err(in_reading_order(problems)),
    }
}

fn build(file: &XmlFile, root: Node, problems: &mut Problems, warnings: &mut Problems) -> Result<Sbml, Problems> {
    let document = Document::read(file, root, problems)?;
    let main = document.main.clone().ok_or_else(|| file.problem(root, "`<sbml>` holds no `<model>`"))?;
    let mut library = Library::new(file.path(), document);
    let hierarchy = Hierarchy::build(&mut library, main.clone())?;
    let roles = roles::assign(&hierarchy, problems, warnings);
    let mut class = Class { name: main.name.clone(), instances: 1, ..Class::default() };
    let symbols = symbols::declare(&hierarchy, &roles, &mut class, problems);
    if class.variables.is_empty() && problems.is_empty() {
        let message = "nothing to simulate: the model has no species, compartment or parameter";
        return Err(file.problem(root, message).into());
    }
    let class = assemble::class(Lowering::new(&hierarchy, &roles, &symbols, class), warnings)?;
    let (names, meanings) = symbols::names(&hierarchy, &symbols, &class);
    let model = Model {
        series: Vec::new(),
        name: main.name.clone(),
        classes: vec![class],
        names,
        time_unit: main.time_unit.clone(),
        non_finite: NonFinite::Output,
        ..Model::default()
    };
    Ok(Sbml { loaded: Loaded { model, warnings: Problems::default(), files: library.files }, meanings })
}
