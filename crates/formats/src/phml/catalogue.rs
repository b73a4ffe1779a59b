//! What Flint's other files and flags know a model by, and a loaded model no longer holds.

use std::path::Path;

use blastema_diagnostics::Problems;

use super::{archived_model, items};
use crate::archive::Archive;
use crate::xml::{self, XmlFile};

pub enum Catalogue {
    Phml(Vec<CatalogueEntry>),
    Cellml,
    Sbml,
}

/// A physical quantity.
pub struct CatalogueEntry {
    pub module: String,
    pub id: String,
    pub name: String,
    pub is_time_series: bool,
}

impl Catalogue {
    /// Of a model that loads.
    pub fn read(path: &Path) -> Result<Self, Problems> {
        let mut bytes = crate::file::read_bytes(path)?;
        if Archive::is_one(&bytes) {
            let archive = Archive::unpack(path, &bytes)?;
            let model = archived_model(&archive).map_or_else(|| crate::omex::only_model(&archive), Ok)?;
            bytes = crate::file::read_bytes(&model)?;
        }
        let file = XmlFile::decode(path, bytes)?;
        let document = file.parse()?;
        let entries = items(document.root_element(), "module-set", "module").flat_map(|module| {
            items(module, "physical-quantity-set", "physical-quantity").filter_map(move |quantity| {
                Some(CatalogueEntry {
                    module: xml::attribute(module, "module-id")?.to_owned(),
                    id: xml::attribute(quantity, "physical-quantity-id")?.to_owned(),
                    name: xml::text(xml::child(quantity, "name")?).into_owned(),
                    is_time_series: xml::attribute(quantity, "type") == Some("timeseries"),
                })
            })
        });
        Ok(match xml::tag(document.root_element()) {
            "model" => Self::Cellml,
            "sbml" => Self::Sbml,
            _ => Self::Phml(entries.collect()),
        })
    }
}
