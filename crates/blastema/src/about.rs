//! What result files say about the run. It names no device, rank, folder or date, so equal runs write equal bytes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use blastema_experiment::{Column, Content, Recording};
use blastema_model::{Method, Probe};
use blastema_results::{About, Cells, Grid, Heading, Layout};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::Job;
use crate::files::file_name;
use crate::job::is_experiment;

impl Job {
    /// The first call reads the input files again.
    pub fn about(&self) -> &About {
        self.about.get_or_init(|| {
            let inputs: Vec<Value> = self.inputs().iter().map(|path| describe(path)).collect();
            let model = inputs.first().cloned().unwrap_or_default();
            let experiment = self.inputs().iter().rfind(|path| is_experiment(path) && path.is_file());
            let experiment = experiment.and_then(|path| fs::read(path).ok());
            let run = entries([
                ("release", env!("CARGO_PKG_VERSION").into()),
                ("model", model["file"].clone()),
                ("model_sha256", model["sha256"].clone()),
                ("inputs", inputs.into()),
                ("experiment", experiment.map(|text| String::from_utf8_lossy(&text).into_owned()).into()),
                ("settings", self.settings().into()),
            ]);
            About { grid: self.study.lattice.clone().map(|(shape, spacing)| Grid { shape, spacing }), run }
        })
    }

    /// As they were used, whether the model, the experiment or an option gave them.
    fn settings(&self) -> Map<String, Value> {
        let (timing, model) = (&self.study.timing, &self.study.model);
        let is_adaptive = timing.method == Method::Adaptive;
        entries([
            ("method", timing.method.name().into()),
            ("length", timing.length.into()),
            ("step", timing.step.filter(|_| !is_adaptive).into()),
            ("rtol", is_adaptive.then_some(timing.adaptive.relative_tolerance).into()),
            ("atol", timing.adaptive.absolute_tolerance.filter(|_| is_adaptive).into()),
            ("precision", timing.arithmetic.precision.name().into()),
            ("tables", timing.arithmetic.tables.into()),
            ("time_unit", model.time_unit.name.as_str().into()),
            ("seed", model.settings.seed.into()),
            ("cells", self.study.cells.into()),
            ("overrides", Some(self.overrides.as_str()).filter(|text| !text.is_empty()).into()),
        ])
    }

    pub(crate) fn heading(&self, name: &str, probe: Probe) -> Heading {
        Heading {
            name: name.into(),
            unit: self.study.model.class(probe.class).variable(probe.variable).unit.name.clone(),
        }
    }

    /// What the rows of one of the study's outputs hold.
    pub fn layout(&self, recording: &Recording) -> Layout {
        let time = Heading { name: "time".into(), unit: self.study.model.time_unit.name.clone() };
        let heading = |column: &Column| self.heading(&column.title, column.probe);
        let mut about = self.about().clone();
        if let Some(Value::Object(settings)) = about.run.get_mut("settings") {
            settings.extend(entries([("from", recording.from.into()), ("every", recording.every.into())]));
        }
        match &recording.content {
            Content::Columns { columns, .. } => {
                let headings = self.study.columns[columns.clone()].iter().map(heading);
                Layout::of_columns(std::iter::once(time).chain(headings).collect(), about)
            }
            Content::Fields { fields, .. } => Layout {
                time,
                variables: fields.iter().map(heading).collect(),
                cells: Cells::All(self.study.cells),
                about,
            },
        }
    }
}

fn entries(all: impl IntoIterator<Item = (&'static str, Value)>) -> Map<String, Value> {
    all.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)).collect()
}

fn describe(path: &Path) -> Value {
    json!({ "file": file_name(path), "sha256": sha256(path) })
}

/// A pipe cannot be read twice, and has none.
fn sha256(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 16, file), Sha256::new());
    loop {
        let bytes = reader.fill_buf().ok()?;
        if bytes.is_empty() {
            return Some(format!("{:x}", hash.finalize()));
        }
        hash.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
}
