//! What makes two runs the same run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::{About, Result, absorb};

/// Named parts, so that a refusal can say what differs. They describe the user's input and not the compiled plan, so
/// that they outlast a change of compiler, and they name no path, so that a run can move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(BTreeMap<String, String>);

/// A longer value is kept as its checksum.
const LONGEST_SHOWN: usize = 60;

impl Identity {
    pub fn set(&mut self, part: &str, value: impl ToString) {
        let value = value.to_string();
        let value = if value.len() > LONGEST_SHOWN { checksum_text(xxh3_128(value.as_bytes())) } else { value };
        self.0.insert(part.to_owned(), value);
    }

    /// Sets a part to the contents of some files.
    pub fn set_files(&mut self, part: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let mut checksum = Xxh3::new();
        for path in paths {
            File::open(&path).and_then(|file| absorb(&mut checksum, file, u64::MAX)).about(path.as_ref())?;
        }
        self.set(part, checksum_text(checksum.digest128()));
        Ok(())
    }

    /// In words, how a saved identity differs from this one; empty if it does not.
    pub(crate) fn differences(&self, saved: &Self) -> String {
        let parts: BTreeSet<&String> = self.0.keys().chain(saved.0.keys()).collect();
        let describe = |part: &String| match (saved.0.get(part), self.0.get(part)) {
            (then, now) if then == now => None,
            (Some(then), Some(now)) if [then, now].iter().all(|value| !value.is_empty() && !value.starts_with('#')) => {
                Some(format!("{part} (then {then}, now {now})"))
            }
            _ => Some(part.clone()),
        };
        parts.into_iter().filter_map(describe).collect::<Vec<_>>().join(", ")
    }
}

fn checksum_text(checksum: u128) -> String {
    format!("#{checksum:032x}")
}
