//! One HTML page about a run.

use std::io::{self, Write};
use std::path::Path;

use blastema_diagnostics::{Problem, Problems};
use blastema_picture::{Page, number};
use blastema_results::{Table, Traces};

use super::labels::{is_voltage, quantity, titled};
use super::roles::Roles;
use super::statistics::percentiles;
use super::{Kind, Picture, Plot, tables, traces};
use crate::files::file_name;
use crate::{Faults, Job, Summary};

const MOST_LISTED: usize = 100;
const LONGEST_LISTING: usize = 200_000;

pub(crate) struct Report<'a> {
    pub input: &'a Path,
    pub job: &'a Job,
    pub summary: &'a Summary,
    pub warnings: &'a Problems,
    pub traces: &'a [Traces],
    pub measures: Option<&'a Table>,
}

impl Report<'_> {
    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut page = Page::new(&file_name(self.input));
        page.facts(&self.facts());
        listed(&mut page, &self.warnings.0, "warnings", |page, warnings| {
            warnings.iter().for_each(|warning| page.warning(&warning.to_string()));
        });
        if let Some(table) = self.measures {
            page.heading("Measures");
            let (plot, mut warnings) = (Plot::default(), Problems::default());
            let charts = tables::draw(table, &plot, &mut warnings);
            add_picture(&mut page, &plot, charts.map(Picture::Still), warnings);
            add_measures(&mut page, table);
        }
        for traces in self.traces {
            page.heading(if traces.layout.field().is_some() { "Fields" } else { "Traces" });
            for plot in self.plots(traces) {
                let mut warnings = Problems::default();
                let picture = traces::draw(traces, &plot, &mut warnings);
                add_picture(&mut page, &plot, picture, warnings);
            }
        }
        self.add_finals(&mut page);
        self.add_inputs(&mut page);
        output.write_all(page.to_string().as_bytes()).and_then(|()| output.flush())
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (summary, study) = (self.summary, self.job.study());
        let time = |time| quantity(time, 9, &study.model.time_unit.name);
        let step = study
            .timing
            .step
            .filter(|_| study.timing.method != crate::Method::Adaptive)
            .map(|step| format!(" of {}", time(step)));
        let Faults { detected, rollbacks, migrations } = summary.faults;
        let arithmetic = &study.timing.arithmetic;
        let tables = if arithmetic.tables { ", with lookup tables" } else { "" };
        let facts = [
            ("Cells", Some(summary.cells.to_string())),
            ("Failed cells", (summary.failed_cells > 0).then(|| summary.failed_cells.to_string())),
            ("States", Some(summary.states.to_string())),
            ("Length", study.timing.length.map(time)),
            ("Method", Some(format!("{}, {} steps{}", summary.method, summary.steps, step.unwrap_or_default()))),
            ("Precision", Some(format!("{}{tables}", arithmetic.precision.name()))),
            ("Set by options", Some(self.job.overrides.clone()).filter(|text| !text.is_empty())),
            ("Device", Some(summary.device.clone())),
            ("Ranks", (summary.ranks > 1).then(|| summary.ranks.to_string())),
            (
                "Wall time",
                Some(format!(
                    "{} s to set up, {} s to step",
                    number(summary.setup_s, 2),
                    number(summary.stepping_s, 3)
                )),
            ),
            ("Resumed at step", (summary.resumed_from > 0).then(|| summary.resumed_from.to_string())),
            (
                "Faults",
                (summary.faults != Faults::default())
                    .then(|| format!("detected: {detected}, rollbacks: {rollbacks}, migrations: {migrations}")),
            ),
            ("Digest", Some(summary.digest.clone())),
            (
                "Model's SHA-256",
                self.job.about().run.get("model_sha256").and_then(|hash| hash.as_str()).map(Into::into),
            ),
            ("Blastema", Some(env!("CARGO_PKG_VERSION").into())),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The usual picture, and for coupled cells those of the wave or the spikes.
    fn plots(&self, traces: &Traces) -> Vec<Plot> {
        let layout = &traces.layout;
        let voltage = layout.variables.iter().find(|heading| is_voltage(&heading.unit));
        let show: Vec<_> =
            voltage.or(layout.variables.first()).map(|heading| heading.name.clone()).into_iter().collect();
        let of_kind = |kind| Plot { kind: Some(kind), show: show.clone(), ..Plot::default() };
        let is_network = self.job.study().coupled && layout.about.grid.is_none() && layout.cells.count() > 1;
        match layout.field() {
            Some(_) if traces.times.len() > 1 && layout.cells.count() > 1 => {
                [Kind::Wave, Kind::Map].into_iter().chain(voltage.map(|_| Kind::Activation)).map(of_kind).collect()
            }
            _ if is_network && voltage.is_some() => vec![Plot::default(), of_kind(Kind::Raster)],
            _ => vec![Plot::default()],
        }
    }

    fn add_finals(&self, page: &mut Page) {
        let (study, finals) = (self.job.study(), &self.summary.finals);
        let unit = |name: &str| {
            let probe = study.recorded.iter().find(|recorded| recorded.name == name)?.probes.first()?;
            Some(study.model.class(probe.class).variable(probe.variable).unit.name.clone())
        };
        let is_single = finals.iter().all(|(_, spread)| spread.min == spread.max);
        let titles: &[_] = if is_single { &["", "value"] } else { &["", "least", "mean", "greatest"] };
        if !finals.is_empty() {
            page.heading("Values at the end");
        }
        listed(page, finals, "variables", |page, finals| {
            let row = |(name, spread): &(String, crate::Spread)| {
                let heading = blastema_results::Heading { name: name.clone(), unit: unit(name).unwrap_or_default() };
                let values = [spread.min, spread.mean, spread.max].map(|value| number(value, 6));
                [titled(&heading)].into_iter().chain(values).take(titles.len()).collect()
            };
            page.table(titles, &finals.iter().map(row).collect::<Vec<_>>());
        });
    }

    /// By name alone, so that a page that is passed on does not tell where the files were.
    fn add_inputs(&self, page: &mut Page) {
        page.heading("Input");
        listed(page, self.job.inputs(), "files", |page, files| {
            page.paragraph(&files.iter().map(|path| file_name(path)).collect::<Vec<_>>().join(", "));
        });
        let text = self.job.about().run.get("experiment").and_then(|text| text.as_str());
        if let Some(text) = text.filter(|text| text.len() <= LONGEST_LISTING) {
            page.listing(&file_name(self.input), text);
        }
    }
}

/// Adds the first items, and says how many are left.
fn listed<T>(page: &mut Page, items: &[T], what: &str, add: impl FnOnce(&mut Page, &[T])) {
    if !items.is_empty() {
        add(page, &items[..items.len().min(MOST_LISTED)]);
    }
    if items.len() > MOST_LISTED {
        page.paragraph(&format!("There are {} more {what}.", items.len() - MOST_LISTED));
    }
}

/// A picture that cannot be drawn does not cost the page.
fn add_picture(page: &mut Page, plot: &Plot, picture: Result<Picture, Problem>, mut warnings: Problems) {
    match picture {
        Ok(Picture::Still(charts)) => page.figure(&plot.scene(charts, &mut warnings)),
        Ok(Picture::Moving(wave)) => {
            if let Some(gif) = warnings.note(wave.gif(96)) {
                page.animation(&gif, &format!("{} in the tissue as time passes", plot.show.join(", ")));
            }
        }
        Err(problem) => warnings.push(problem),
    }
    warnings.0.iter().for_each(|warning| page.paragraph(&format!("Note: {}.", warning.message)));
}

fn add_measures(page: &mut Page, table: &Table) {
    let measures = Roles::of(table, &[]).measures;
    listed(page, &measures, "measures", |page, measures| {
        let row = |place: &usize| {
            let column = &table.columns[*place];
            let count = column.values.iter().filter(|value| value.is_finite()).count();
            let values = percentiles(column.values.clone(), [0.0, 5.0, 50.0, 95.0, 100.0]);
            let values = values.map(|value| if count > 0 { number(value, 6) } else { String::new() });
            [titled(&column.heading), format!("{count} of {}", table.rows())].into_iter().chain(values).collect()
        };
        let rows: Vec<_> = measures.iter().map(row).collect();
        page.table(&["", "rows with a value", "least", "5%", "median", "95%", "greatest"], &rows);
    });
}
