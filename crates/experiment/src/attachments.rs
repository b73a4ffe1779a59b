//! Data files that exist only in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use blastema_diagnostics::Problem;

/// The contents of NPY, CSV and XYZ files, by name. Where an experiment names such a file, in any folder, this is read
/// in its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachments(pub BTreeMap<String, Arc<[u8]>>);

thread_local! {
    static OFFERED: RefCell<Attachments> = RefCell::default();
}

/// The contents of a data file: of one that is on [offer](Attachments::offer) to this thread, or else from the disk.
pub fn read_data(path: &Path) -> io::Result<Vec<u8>> {
    let attached = OFFERED.with_borrow(|offered| offered.get(path).map(|bytes| bytes.to_vec()));
    attached.map_or_else(|| blastema_formats::file::read(path), Ok)
}

impl Attachments {
    /// The contents, if the path ends in the name of one.
    pub fn get(&self, path: &Path) -> Option<&Arc<[u8]>> {
        self.0.get(path.file_name()?.to_str()?)
    }

    /// Lets the readers that `work` calls find them.
    pub fn offer<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Attachments);
        impl Drop for Restore {
            fn drop(&mut self) {
                OFFERED.set(std::mem::take(&mut self.0));
            }
        }
        let _earlier = Restore(OFFERED.replace(self.clone()));
        work()
    }

    /// Keeps a problem from pointing to a file that is not there. `folder` is the experiment's.
    pub fn explain(&self, mut problem: Problem, folder: &Path) -> Problem {
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        for path in self.0.keys().map(|name| folder.join(name)) {
            problem.message = problem.message.replace(&format!("`{}`", path.display()), &format!("`{}`", stem(&path)));
        }
        if let Some(at) = problem.location.take_if(|at| self.get(&at.file).is_some()) {
            let heading_lines = if at.file.extension().is_some_and(|extension| extension == "xyz") { 2 } else { 1 };
            let row = at.line.checked_sub(heading_lines + 1).map_or(String::new(), |row| format!(", row {row}"));
            problem.message = format!("`{}`{row}: {}", stem(&at.file), problem.message);
        }
        problem
    }
}
