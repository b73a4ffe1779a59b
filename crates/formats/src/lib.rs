//! Readers for model files, and the reading of [files](file), [XML](xml) and [tables](table) that other crates share.
//!
//! [`load`] tells the format from a file's content, never from its extension. Every reader reports all the problems
//! that it can find in one pass, and refuses by name what it does not support.

mod archive;
mod cellml;
pub mod file;
mod imports;
pub mod isd;
mod mathml;
mod omex;
mod phml;
mod sbml;
pub mod sedml;
pub mod sweep;
pub mod table;
pub mod xml;

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problems, SuggestionBudget};
use blastema_model::Model;

use archive::Archive;
use file::read_bytes;
pub use phml::{Catalogue, CatalogueEntry};
use xml::XmlFile;

#[derive(Clone, Debug)]
pub struct Loaded {
    pub model: Model,
    /// What was tolerated but may not be what the author meant.
    pub warnings: Problems,
    /// Every file that was read, the named one first.
    pub files: Vec<PathBuf>,
}

pub fn load(path: &Path) -> Result<Loaded, Problems> {
    let _budget = SuggestionBudget::begin();
    let bytes = read_bytes(path)?;
    if !Archive::is_one(&bytes) {
        return load_xml(path, bytes);
    }
    let archive = Archive::unpack(path, &bytes)?;
    if let Some(model) = phml::archived_model(&archive) {
        return phml::load_archived(path, &archive, &model);
    }
    let member = omex::only_model(&archive).map_err(Problems::from);
    archive.release(member.and_then(|member| load_xml(&member, read_bytes(&member)?)))
}

fn load_xml(path: &Path, bytes: Vec<u8>) -> Result<Loaded, Problems> {
    let file = XmlFile::decode(path, bytes)?;
    let document = file.parse()?;
    let root = document.root_element();
    match xml::tag(root) {
        "model" => cellml::load(&file, root),
        "insilico-model" => phml::load(&file, root),
        "sbml" => Ok(sbml::read(&file, root)?.loaded),
        "sedML" => Err(file.problem(root, "SED-ML describes simulations, and cannot stand for a model").into()),
        "phsp" => {
            Err(file.problem(root, "a sweep is not a model").help("use `blastema run SWEEP --sedml FILE`").into())
        }
        other => {
            let problem = file.problem(root, format!("not a model: the root element is `<{other}>`"));
            Err(problem
                .help("a CellML file has `<model>`, an SBML file `<sbml>`, a PHML file `<insilico-model>`")
                .into())
        }
    }
}

fn in_reading_order(mut problems: Problems) -> Problems {
    problems.0.sort_by_cached_key(|problem| problem.location.as_ref().map(|at| (at.file.clone(), at.line)));
    problems.tidied()
}
