//! COMBINE archives, whose manifest says what each file is and which are to be opened.

use std::path::PathBuf;

use blastema_diagnostics::{Location, Problem};

use crate::archive::Archive;
use crate::xml::{self, XmlFile};

#[derive(Clone, Copy)]
pub enum Content {
    Simulations,
    Models,
}

/// The master files of a kind, or all of that kind if none is a master. Without a manifest, extensions decide.
pub fn list(archive: &Archive, content: Content) -> Result<Vec<PathBuf>, Problem> {
    let formats: &[&str] = match content {
        Content::Simulations => &["sed-ml", "sedml"],
        Content::Models => &["sbml", "cellml"],
    };
    // People also zip the folder itself, rather than its content.
    let manifests = archive.files.iter().filter(|file| file.ends_with("manifest.xml"));
    let manifest = manifests.min_by_key(|file| file.components().count()).cloned().unwrap_or_default();
    let folder = manifest.parent().and_then(|folder| folder.strip_prefix(archive.folder()).ok());
    let Ok(bytes) = crate::file::read(&manifest) else {
        let fits = |file: &&PathBuf| file.extension().is_some_and(|own| formats.iter().any(|&format| own == format));
        return Ok(archive.files.iter().filter(fits).cloned().collect());
    };
    let file = XmlFile::decode(&manifest, bytes)?;
    let mut entries: Vec<(bool, PathBuf)> = Vec::new();
    for entry in xml::children(file.parse()?.root_element(), "content") {
        let format = xml::attribute(entry, "format").unwrap_or("").to_lowercase();
        if formats.iter().any(|known| format.contains(known)) {
            let name = file.required(entry, "location")?;
            let spellings = [name.into(), percent_encoding::percent_decode_str(name).decode_utf8_lossy()];
            let path = spellings.iter().find_map(|name| {
                let within = folder?.join(name.trim_start_matches('/'));
                archive.member(&within.to_string_lossy()).filter(|path| path.is_file())
            });
            let path = path.ok_or_else(|| file.problem(entry, format!("the archive has no file `{name}`")))?;
            if entries.iter().all(|(_, known)| *known != path) {
                entries.push((xml::attribute(entry, "master").and_then(xml::parse_flag) == Some(true), path));
            }
        }
    }
    let has_master = entries.iter().any(|(is_master, _)| *is_master);
    Ok(entries.into_iter().filter(|(is_master, _)| *is_master == has_master).map(|(_, path)| path).collect())
}

/// The model of an archive that is opened as one.
pub fn only_model(archive: &Archive) -> Result<PathBuf, Problem> {
    <[PathBuf; 1]>::try_from(list(archive, Content::Models)?).map(|[only]| only).map_err(|all| {
        Problem::new(format!("the archive lists {} models, not 1", all.len()))
            .at(Location::whole_file(archive.folder()))
            .help("mark one as the master in `manifest.xml`, or unpack the archive and name the model")
    })
}
