//! The files of a hierarchical model. Each is read when first needed, once, and only from the local disk.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use blastema_diagnostics::{Location, Problem, Problems};
use rustc_hash::{FxHashMap, FxHashSet};

use super::document::{Definition, Document, Source};
use crate::imports;

pub struct Library {
    documents: Vec<Document>,
    /// One for each document, the one that the user named first.
    pub files: Vec<PathBuf>,
    /// By canonical path.
    by_path: FxHashMap<PathBuf, usize>,
    by_reference: FxHashMap<(usize, String), usize>,
}

impl Library {
    pub fn new(path: &Path, main: Document) -> Self {
        Self {
            documents: vec![main],
            files: vec![path.to_owned()],
            by_path: path.canonicalize().into_iter().map(|path| (path, 0)).collect(),
            by_reference: FxHashMap::default(),
        }
    }

    /// The model that `document` calls `id`, and the document that holds it.
    pub fn model(&mut self, mut document: usize, id: &str, at: &Location) -> Result<(usize, Rc<Definition>), Problems> {
        let (mut id, mut at, mut seen) = (id.to_owned(), at.clone(), FxHashSet::default());
        while seen.insert((document, id.clone())) {
            let models = &self.documents[document].models;
            match models.get(&id).cloned() {
                Some(Source::Here(definition)) => return Ok((document, definition)),
                Some(Source::External { href, model, location }) => {
                    (document, at) = (self.open(document, &href, &location)?, location);
                    match (model, &self.documents[document].main) {
                        (Some(model), _) => id = model,
                        (None, Some(main)) => return Ok((document, main.clone())),
                        (None, None) => return Err(Problem::new(format!("`{href}` holds no model")).at(at).into()),
                    }
                }
                None => {
                    let message = format!("`{}` has no model `{id}`", self.files[document].display());
                    return Err(Problem::new(message).at(at).suggest(&id, models.keys()).into());
                }
            }
        }
        Err(Problem::new(format!("the external model `{id}` leads back to itself")).at(at).into())
    }

    fn open(&mut self, importer: usize, href: &str, at: &Location) -> Result<usize, Problems> {
        if let Some(&known) = self.by_reference.get(&(importer, href.to_owned())) {
            return Ok(known);
        }
        let found = imports::locate(&self.files[importer], href, at)?;
        if !self.by_path.contains_key(&found.canonical) {
            let (file, mut problems) = (found.read(at)?, Problems::default());
            let document = Document::read(&file, file.parse()?.root_element(), &mut problems)?;
            self.documents.push(problems.or(document)?);
            self.by_path.insert(found.canonical.clone(), self.files.len());
            self.files.push(found.path);
        }
        let index = self.by_path[&found.canonical];
        self.by_reference.insert((importer, href.to_owned()), index);
        Ok(index)
    }
}
