//! The other files that a model draws on: where they are, and the time series in them.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_model::{Expr, Operator, Series, SeriesId};
use rustc_hash::FxHashMap;

use super::{Node, Report, items};
use crate::archive::Archive;
use crate::imports::{self, Found};
use crate::table::{Parsed, find_column, time_column};
use crate::xml;

/// The model's name within a PHZ archive.
pub const ARCHIVED_MODEL: &str = "model.phml";

pub struct Sources<'a> {
    /// The file that the user named, beside which an `iref` starts.
    named: &'a Path,
    archive: Option<&'a Archive>,
    pub files: Vec<PathBuf>,
    pub series: Vec<Series>,
    /// By file and column, so that like modules stay alike. A live feed has neither.
    known: FxHashMap<(PathBuf, String), SeriesId>,
    /// So that a file is parsed once, however many of its columns are used.
    tables: FxHashMap<PathBuf, Result<Parsed, Problem>>,
}

impl<'a> Sources<'a> {
    pub fn new(named: &'a Path, archive: Option<&'a Archive>) -> Self {
        let (files, series, known, tables) = Default::default();
        Self { named, archive, files, series, known, tables }
    }

    /// The file that an `import` or a `timeseries` names.
    pub fn locate(&mut self, node: Node, at: &Location) -> Result<Found, Problem> {
        let refuse = |message: String| Problem::new(message).at(at.clone());
        let found = match (xml::attribute(node, "iref"), xml::attribute(node, "zref"), self.archive) {
            (Some(iref), ..) => imports::locate(self.named, iref, at)?,
            (None, Some(zref), Some(archive)) => {
                archive.member(zref).ok_or_else(|| refuse(format!("the `zref` `{zref}` leads out of the archive")))?;
                imports::locate(&archive.folder().join(ARCHIVED_MODEL), zref, at)?
            }
            // The folder of an unpacked archive stands in for it.
            (None, Some(zref), None) => imports::locate(self.named, zref, at)?,
            (None, None, _) => return Err(refuse(format!("`<{}>` needs an `iref` or a `zref`", xml::tag(node)))),
        };
        if !self.files.contains(&found.path) {
            self.files.push(found.path.clone());
        }
        Ok(found)
    }

    fn add(
        &mut self,
        key: (PathBuf, String),
        read: impl FnOnce(&mut Self) -> Result<Series, Problems>,
    ) -> Result<Expr, Problems> {
        if !self.known.contains_key(&key) {
            let series = read(self)?;
            self.series.push(series);
            self.known.insert(key.clone(), SeriesId(self.series.len() as u32 - 1));
        }
        Ok(Operator::Series(self.known[&key]).of([Expr::Time]))
    }
}

/// The value of the column that a `reference` names.
pub fn series(report: &mut Report, module: Node, reference: Node) -> Option<Expr> {
    let (id, column) = (report.required(reference, "timeseries-id")?, report.required(reference, "element-id")?);
    let mut declared = items(module, "timeseries-set", "timeseries").chain(xml::children(module, "timeseries"));
    let Some(node) = declared.find(|&node| xml::attribute(node, "timeseries-id") == Some(id)) else {
        report.error(reference, format!("this module has no time series {id}"));
        return None;
    };
    if xml::attribute(node, "type") == Some("ipc") {
        report.warn(node, "live feeds are not connected, so this one reads as 0");
        return report.sources.add(Default::default(), |_| Ok(Series { times: vec![0.0], values: vec![0.0] })).ok();
    }
    let Found { path, canonical } = report.problems.note(report.sources.locate(node, &report.file.location(node)))?;
    let at = report.file.location(reference);
    let read = |sources: &mut Sources| {
        let parse = || Parsed::of(&path, &crate::file::read_bytes(&path)?);
        let table = sources.tables.entry(canonical.clone()).or_insert_with(parse).as_ref().map_err(Clone::clone)?;
        let in_file =
            |problem: Problem| Problem { message: format!("`{}`: {}", path.display(), problem.message), ..problem };
        let column = find_column(table.headings(), column).map_err(|problem| in_file(problem).at(at))?;
        let table = table.numbers(&[time_column(table.headings()), column])?;
        Ok(Series { times: table.times(&path)?, values: table.finite_column(&path, 1)? })
    };
    report.problems.note(report.sources.add((canonical.clone(), column.to_owned()), read))
}
