//! The JSON in which every format carries what its own structure has no place for.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::layout::split;
use crate::store::Arrangement;
use crate::{About, Column, Grid, Heading, Layout};

const VERSION_KEY: &str = "blastema_format";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    blastema_format: u32,
    /// By variable.
    units: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    grid: Option<Grid>,
    /// What the numbers in a column of text stand for, in a format that has only numbers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, Vec<String>>,
    /// Of a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Arrangement>,
    #[serde(flatten)]
    run: Map<String, Value>,
}

impl Notes {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a Heading>, about: &About) -> Self {
        let known = headings.into_iter().filter(|heading| !heading.unit.is_empty());
        Self {
            blastema_format: VERSION,
            units: known.map(|heading| (split(&heading.name).0.into(), heading.unit.clone())).collect(),
            grid: about.grid.clone(),
            run: about.run.clone(),
            ..Self::default()
        }
    }

    pub fn of_layout(layout: &Layout) -> Self {
        Self::new(&layout.headings(), &layout.about)
    }

    /// `None` for what another program wrote.
    pub fn parse(json: &[u8]) -> Result<Option<Self>, String> {
        serde_json::from_slice(json).map_or(Ok(None), Self::of_value)
    }

    pub fn of_value(value: Value) -> Result<Option<Self>, String> {
        match value.get(VERSION_KEY) {
            None => Ok(None),
            Some(version) if *version == VERSION => {
                serde_json::from_value(value).map(Some).map_err(|error| format!("its description is damaged: {error}"))
            }
            Some(version) => Err(format!("it has format {version}, and this release reads only format {VERSION}")),
        }
    }

    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("all keys are text")
    }

    pub fn about(&self) -> About {
        About { grid: self.grid.clone(), run: self.run.clone() }
    }

    pub fn heading(&self, name: &str) -> Heading {
        Heading { name: name.into(), unit: self.units.get(split(name).0).cloned().unwrap_or_default() }
    }

    /// Gives a column the unit and the texts that it lacks.
    pub fn complete(&self, column: &mut Column) -> Result<(), String> {
        if column.heading.unit.is_empty() {
            column.heading = self.heading(&column.heading.name);
        }
        if let Some(texts) = self.texts.get(&column.heading.name) {
            if !column.values.iter().all(|code| code.is_nan() || (0.0..texts.len() as f64).contains(code)) {
                return Err(format!("`{}` has numbers that stand for no text", column.heading.name));
            }
            column.texts = Some(texts.clone());
        }
        Ok(())
    }
}

/// Null unless it is a regular file of JSON.
pub(crate) fn read_json(path: &Path) -> Value {
    let bytes = path.is_file().then(|| blastema_formats::file::read(path).ok()).flatten();
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}
