//! The files of a model. Each is read when first needed, once, and only from the local disk.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use blastema_diagnostics::Problem;
use rustc_hash::FxHashMap;

use super::document::{Document, Import};
use super::{Report, problem};
use crate::xml::XmlFile;

/// The document that the user named.
pub const MAIN: usize = 0;

pub struct Library {
    documents: Vec<Rc<Document>>,
    /// One for each document.
    files: Vec<PathBuf>,
    /// By canonical path. `None` for a file whose failure has been reported.
    by_path: FxHashMap<PathBuf, Option<usize>>,
    by_import: FxHashMap<(usize, usize), Option<usize>>,
}

impl Library {
    pub fn new(path: &Path, main: Document) -> Self {
        Self {
            documents: vec![main.into()],
            files: vec![path.to_owned()],
            by_path: path.canonicalize().into_iter().map(|path| (path, Some(MAIN))).collect(),
            by_import: FxHashMap::default(),
        }
    }

    pub fn document(&self, index: usize) -> Rc<Document> {
        self.documents[index].clone()
    }

    pub fn into_files(self) -> Vec<PathBuf> {
        self.files
    }

    /// The document that one of `document`'s imports names.
    pub fn follow(&mut self, document: usize, import: usize, report: &mut Report) -> Option<usize> {
        if let Some(&known) = self.by_import.get(&(document, import)) {
            return known;
        }
        let opened = self.open(document, &self.document(document).imports[import], report);
        let found = report.errors.note(opened).flatten();
        self.by_import.insert((document, import), found);
        found
    }

    fn open(&mut self, importer: usize, import: &Import, report: &mut Report) -> Result<Option<usize>, Problem> {
        let path = locate(&self.files[importer], import)?;
        let failure = |cause: String| problem(&import.location, format!("cannot import `{}`: {cause}", path.display()));
        let canonical = path.canonicalize().map_err(|error| failure(error.to_string()))?;
        if let Some(&known) = self.by_path.get(&canonical) {
            return Ok(known);
        }
        // A pipe or a device might never end.
        if !canonical.is_file() {
            return Err(failure("it is not a regular file".into()));
        }
        self.by_path.insert(canonical.clone(), None);
        let file = XmlFile::decode(&path, std::fs::read(&path).map_err(|error| failure(error.to_string()))?)?;
        let document = Document::read(&file, file.parse()?.root_element(), report)?;
        let index = Some(self.documents.len());
        self.documents.push(document.into());
        self.files.push(path);
        self.by_path.insert(canonical, index);
        Ok(index)
    }
}

fn locate(importer: &Path, Import { href, location }: &Import) -> Result<PathBuf, Problem> {
    if href.is_empty() {
        return Err(problem(location, "`<import>` needs an `xlink:href` attribute"));
    }
    let forward = href.replace('\\', "/");
    // One letter before a colon is a drive, not a scheme.
    let has_scheme = forward.split_once(':').is_some_and(|(scheme, _)| scheme.len() > 1 && !scheme.contains('/'));
    if has_scheme || forward.starts_with("//") {
        let problem = problem(location, format!("cannot import the URL `{href}`: nothing is fetched"));
        return Err(problem.help("save the file beside the model and name it by a relative path"));
    }
    // A reference should be escaped (`a%20b.cellml`), but authors also write plain paths.
    let folder = importer.parent().unwrap_or(Path::new(""));
    let unescaped = folder.join(&*percent_encoding::percent_decode_str(&forward).decode_utf8_lossy());
    Ok(if unescaped.exists() { unescaped } else { folder.join(forward) })
}
