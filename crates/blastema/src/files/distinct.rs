//! No output may be an input or another output, lie inside one, or hold one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;

use super::{Destination, resolve};

/// The places that a command uses, with links followed, and what each is.
#[derive(Default)]
pub(crate) struct Taken {
    places: BTreeMap<PathBuf, &'static str>,
    checkpoints: Option<PathBuf>,
}

impl Taken {
    pub fn by_inputs<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let places = inputs.into_iter().filter_map(|path| Some((path.canonicalize().ok()?, "an input"))).collect();
        Self { places, checkpoints: None }
    }

    /// Outputs may lie in this folder, under names that the checkpoints do not use.
    #[must_use]
    pub fn with_checkpoints(self, folder: Option<&Path>) -> Self {
        Self { checkpoints: folder.and_then(foreseen), ..self }
    }

    pub fn add(&mut self, output: &Destination) -> Result<(), Problem> {
        let checked = output.replaces().try_for_each(|path| self.check(path, &output.shown));
        self.places.extend(output.replaces().map(|path| (path.clone(), "another output")));
        checked
    }

    /// For a file whose folder may be yet to be made.
    pub fn check_future(&self, file: &Path) -> Result<(), Problem> {
        let Some(complete) = foreseen(file) else { return Ok(()) };
        [complete.with_added_extension("partial"), complete].iter().try_for_each(|path| self.check(path, file))
    }

    fn check(&self, path: &Path, shown: &Path) -> Result<(), Problem> {
        let around = path.ancestors().find_map(|outer| self.places.get(outer));
        let next = self.places.range(path.to_owned()..).next();
        let within = next.filter(|(inner, _)| inner.starts_with(path)).map(|(_, owner)| owner);
        let checkpoints = self.checkpoints.as_ref().filter(|folder| {
            folder.starts_with(path) || path.parent() == Some(folder) && blastema_checkpoint::uses_name(path)
        });
        match around.or(within).copied().or(checkpoints.map(|_| "the checkpoints")) {
            Some(owner) => Err(Problem::new(format!("writing `{}` would overwrite {owner}", shown.display()))),
            None => Ok(()),
        }
    }
}

/// What a path will resolve to once its folders have been made.
fn foreseen(path: &Path) -> Option<PathBuf> {
    path.ancestors()
        .find_map(|outer| Some(resolve(outer).ok()?.join(path.strip_prefix(outer).ok()?).components().collect()))
}
