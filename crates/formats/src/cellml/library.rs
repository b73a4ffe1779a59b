//! The files of a model. Each is read when first needed, once, and only from the local disk.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use blastema_diagnostics::Problem;
use rustc_hash::FxHashMap;

use super::document::{Document, Import};
use super::{Report, problem};
use crate::imports;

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
        if import.href.is_empty() {
            return Err(problem(&import.location, "`<import>` needs an `xlink:href` attribute"));
        }
        let found = imports::locate(&self.files[importer], &import.href, &import.location)?;
        if let Some(&known) = self.by_path.get(&found.canonical) {
            return Ok(known);
        }
        self.by_path.insert(found.canonical.clone(), None);
        let file = found.read(&import.location)?;
        let document = Document::read(&file, file.parse()?.root_element(), report)?;
        let index = Some(self.documents.len());
        self.documents.push(document.into());
        self.files.push(found.path);
        self.by_path.insert(found.canonical, index);
        Ok(index)
    }
}
