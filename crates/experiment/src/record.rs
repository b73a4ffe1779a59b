//! `[record]`, `[[record]]` and `--record`: what each output holds.
//!
//! Columns of all outputs share one stream of rows, which comes often enough for each to take its own from it. Whole
//! fields have no columns, so that their size costs nothing until they are read.

use std::ops::Range;
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;
use blastema_model::{Method, Probe, Role};

use crate::document::{Item, Table};
use crate::draft::{Draft, Place, Subject};
use crate::timing::ROUNDING;
use crate::{Given, Interval, Options, Purpose, Record, Site, Timing};

/// More columns than this are taken for an oversight, unless the variables were named.
const MOST_BY_DEFAULT: u64 = 100_000;
const MOST_BY_NAME: u64 = 5_000_000;

/// Each frame makes the device stop for a moment. For fewer cells than this, columns are quicker.
const FEWEST_IN_FIELD: u64 = 1024;

/// What a preview may hold. With fewer rows than the least, it would show nothing.
const PREVIEW_VALUES: u64 = 1 << 24;
const PREVIEW_ROWS: std::ops::RangeInclusive<u64> = 8..=100_000;

/// How much more often than any output the rows of an adaptive run may come.
const FINEST_DIVISION: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub title: String,
    pub probe: Probe,
}

/// A recorded variable, whichever cells are recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    /// As the user wrote it.
    pub name: String,
    /// Its instances in cell 0.
    pub probes: Vec<Probe>,
}

/// One output.
#[derive(Clone, Debug)]
pub struct Recording {
    /// Absent if the caller says where it goes.
    pub file: Option<Given<PathBuf>>,
    /// The time before its first row, and between two.
    pub from: f64,
    pub every: f64,
    /// Keeping one in so many of its rows fits in memory. `None` for fields, and if its rows are too long.
    pub preview: Option<u64>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// Some of the study's columns, in row `first` and every `stride` rows after it. An adaptive run's last row
    /// belongs to every output.
    Columns { columns: Range<usize>, first: u64, stride: u64 },
    /// Variables with one instance in each cell, after `first` steps and every `stride` steps after that.
    Fields { fields: Vec<Column>, first: u64, stride: u64 },
}

impl Options {
    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        std::iter::once(&mut self.record).chain(&mut self.more_records)
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.record).chain(&self.more_records)
    }

    /// The record that options act on is the one without a file, or else the first.
    pub(crate) fn read_records(&mut self, item: Option<Item>, folder: &Path, cells_are_known: bool) {
        let mut records: Vec<Record> = Vec::new();
        for item in item.iter().flat_map(Item::list) {
            let Some(mut table) = item.table() else { continue };
            let file = table.optional("file");
            if file.is_none() && records.iter().any(|record| record.file.is_none()) {
                table.report("only one of several records may leave out `file`; that one goes to -o");
            }
            let record = Record { file: file.and_then(|item| item.path(folder)), ..read_record(table) };
            records.push(Record { sites: record.sites.filter(|_| cells_are_known), ..record });
        }
        if !records.is_empty() {
            self.record = records.remove(records.iter().position(|record| record.file.is_none()).unwrap_or(0));
            self.more_records = records;
        }
    }

    /// For each record, the timing that it would have alone.
    pub(crate) fn record_timings(&self, mut timing: impl FnMut(&Self) -> Timing) -> Vec<Timing> {
        let shared = Self { set: vec![], more_records: vec![], ..self.clone() };
        self.records().map(|record| timing(&Self { record: record.clone(), ..shared.clone() })).collect()
    }
}

fn read_record(mut table: Table) -> Record {
    let variables = table.optional("variables").and_then(|item| item.each(Item::text)).unwrap_or_default();
    let interval = table.optional("every").and_then(|item| item.numeric()).map(Interval::Time);
    let from = table.optional("from").and_then(|item| item.numeric());
    let point = |item: &Item| Some(item.given(Site::Point(item.each(|value| Some(value.numeric()?.value))?)));
    let sites = match (table.optional("cells"), table.optional("points")) {
        (Some(_), Some(points)) => {
            points.report("give either `cells` or `points`, not both");
            None
        }
        (Some(cells), None) => cells.each(|item| Some(item.given(Site::Cell(item.whole(0)?.value)))),
        (None, points) => points.and_then(|points| points.each(point)),
    };
    table.finish();
    Record { variables, interval, from, sites, ..Record::default() }
}

/// The time before the first row, and between two.
fn row_times(timing: &Timing) -> (f64, f64) {
    match (timing.method, timing.step.unwrap_or(0.0)) {
        (Method::Adaptive, _) => (timing.adaptive.rows_from, timing.adaptive.rows_every),
        (_, step) => (timing.first_row as f64 * step, timing.row_every as f64 * step),
    }
}

fn preview_stride(timing: &Timing, columns: u64) -> Option<u64> {
    let (from, every) = row_times(timing);
    let room = PREVIEW_VALUES.checked_div(columns)?.min(*PREVIEW_ROWS.end());
    let intervals = (timing.length? - from) / every;
    PREVIEW_ROWS.contains(&room).then(|| ((intervals / room as f64).ceil() as u64).max(1))
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

/// Makes the `common` rows include those of all `timings`, and says where among them each finds its first and how
/// far apart the others are.
fn share_rows(timings: &[Timing], common: &mut Timing) -> Result<Vec<(u64, u64)>, Problem> {
    let Some(first) = timings.iter().map(|timing| timing.first_row).min() else { return Ok(vec![]) };
    if common.method != Method::Adaptive {
        let every = timings.iter().flat_map(|it| [it.row_every, it.first_row - first]).fold(0, greatest_divisor);
        (common.first_row, common.row_every) = (first, every);
        return Ok(timings.iter().map(|it| ((it.first_row - first) / every, it.row_every / every)).collect());
    }
    let rows = || timings.iter().map(row_times);
    let (from, finest) = rows().fold((f64::INFINITY, f64::INFINITY), |a, b| (a.0.min(b.0), a.1.min(b.1)));
    let is_whole = |ratio: f64| (ratio - ratio.round()).abs() <= ratio * ROUNDING;
    let mut divisions = (1..=FINEST_DIVISION).map(|parts| finest / f64::from(parts));
    let every = divisions.find(|every| rows().all(|(_, own)| is_whole(own / every))).ok_or_else(|| {
        Problem::new("the records' intervals have no common divisor")
            .help("with the method `adaptive`, make each `every` a multiple of the shortest")
    })?;
    (common.adaptive.rows_from, common.adaptive.rows_every) = (from, every);
    let multiple = |from: f64, every: f64| (from / every * (1.0 - ROUNDING)).ceil() as u64;
    let place = |(own_from, own_every): (f64, f64)| {
        let stride = (own_every / every).round() as u64;
        (multiple(own_from, own_every).saturating_mul(stride).saturating_sub(multiple(from, every)), stride)
    };
    Ok(rows().map(place).collect())
}

impl<'a> Draft<'a> {
    /// `timings` are the records' own, and `common` gets the rows that serve them all.
    pub fn record(
        &mut self,
        options: &Options,
        timings: &[Timing],
        purpose: Purpose,
        common: &mut Timing,
    ) -> (Vec<Recorded>, Vec<Column>, Vec<Recording>) {
        let (mut recorded, mut columns, mut recordings, mut in_rows) = (vec![], vec![], vec![], vec![]);
        for (record, timing) in options.records().zip(timings) {
            let subjects = self.subjects(record);
            recorded.extend(subjects.iter().map(|(name, subject)| Recorded {
                name: name.clone(),
                probes: subject.places.iter().map(|place| place.probe).collect(),
            }));
            let chosen: Option<Vec<u64>> = (record.sites.as_ref())
                .map(|sites| sites.iter().filter_map(|site| self.problems.note(self.cells.index_of(site))).collect());
            if record.file.is_none() && purpose == Purpose::Summary {
                continue;
            }

            let (mut timing, mut preview) = (timing.clone(), None);
            let is_whole = record.as_fields && chosen.is_none() && timing.method != Method::Adaptive;
            let content = match self.fields(&subjects).filter(|_| is_whole) {
                Some(fields) => Content::Fields { fields, first: timing.first_row, stride: timing.row_every },
                None => {
                    let own = self.all_columns(record, &subjects, chosen, purpose);
                    preview = preview_stride(&timing, own.len() as u64);
                    if record.is_preview {
                        let Some(stride) = preview.replace(1) else { continue };
                        timing.row_every = timing.row_every.saturating_mul(stride);
                        timing.adaptive.rows_every *= stride as f64;
                    }
                    in_rows.push((recordings.len(), timing.clone()));
                    let before = columns.len();
                    columns.extend(own);
                    Content::Columns { columns: before..columns.len(), first: 0, stride: 1 }
                }
            };
            let (from, every) = row_times(&timing);
            recordings.push(Recording { file: record.file.clone(), from, every, preview, content });
        }
        let (positions, timings): (Vec<usize>, Vec<Timing>) = in_rows.into_iter().unzip();
        let places = self.problems.note(share_rows(&timings, common)).unwrap_or_default();
        for (position, place) in positions.into_iter().zip(places) {
            if let Content::Columns { first, stride, .. } = &mut recordings[position].content {
                (*first, *stride) = place;
            }
        }
        (recorded, columns, recordings)
    }

    fn subjects(&mut self, record: &Record) -> Vec<(String, Subject<'a>)> {
        if record.variables.is_empty() && self.totals.is_some() {
            return self.electrodes();
        }
        if record.variables.is_empty() {
            let states = self.listed(&[Role::State]);
            return if states.is_empty() {
                self.listed(&[Role::Algebraic, Role::Input, Role::Implicit])
            } else {
                states
            };
        }
        let named = |name: &Given<String>| {
            let subject = self.subject(&name.value);
            self.note(&name.origin, subject).map(|subject| (name.value.clone(), subject))
        };
        record.variables.iter().filter_map(named).collect()
    }

    /// `None` unless each can be read as an array over the cells.
    fn fields(&self, subjects: &[(String, Subject)]) -> Option<Vec<Column>> {
        let field = |(subject, place): (&Subject, &Place)| {
            let class = place.probe.class;
            let is_one_in_each_cell = self.classes[class.index()].instances == 1 && !self.is_total(class);
            is_one_in_each_cell.then(|| Column { title: place.member.qualify(&subject.title), probe: place.probe })
        };
        let places = subjects.iter().flat_map(|(_, subject)| subject.places.iter().map(move |place| (subject, place)));
        (self.cells.count >= FEWEST_IN_FIELD && !subjects.is_empty()).then(|| places.map(field).collect())?
    }

    fn all_columns(
        &mut self,
        record: &Record,
        subjects: &[(String, Subject)],
        chosen: Option<Vec<u64>>,
        purpose: Purpose,
    ) -> Vec<Column> {
        let cells = chosen.as_ref().map_or(self.cells.count, |cells| cells.len() as u64);
        let places = || subjects.iter().flat_map(|(_, subject)| &subject.places);
        let in_cells = places().filter(|place| !self.is_total(place.probe.class)).count() as u64;
        let count = cells.saturating_mul(in_cells).saturating_add(places().count() as u64 - in_cells);
        let too_many = count > if record.variables.is_empty() { MOST_BY_DEFAULT } else { MOST_BY_NAME };
        if too_many && purpose != Purpose::Inspection && !record.is_preview {
            let help = "choose variables with --record and cells with `cells` under [record], write whole fields as \
                        .zarr or .pvd, or ask only for --summary";
            let problem = Problem::new(format!("the output would have {count} columns")).help(help);
            self.problems.push(record.file.iter().fold(problem, |problem, file| file.origin.blame(problem)));
        }
        if too_many || count == 0 {
            return vec![];
        }
        let cells = chosen.unwrap_or_else(|| (0..cells.min(count)).collect());
        subjects.iter().flat_map(|(_, subject)| self.columns(subject, &cells)).collect()
    }

    pub fn listed(&self, roles: &[Role]) -> Vec<(String, Subject<'a>)> {
        let has_role = |probe: Probe| roles.contains(&self.variable((probe.class, probe.variable)).role);
        let listed = self.names.listed().filter(|selection| has_role(selection.probe(&selection.members[0])));
        listed.map(|selection| (selection.quantity().title.clone(), selection.into())).collect()
    }

    fn columns(&self, subject: &Subject, cells: &[u64]) -> impl Iterator<Item = Column> {
        subject.places.iter().flat_map(move |place| {
            let title = place.member.qualify(&subject.title);
            let per_cell = self.classes[place.probe.class.index()].instances;
            let is_total = self.is_total(place.probe.class);
            (if is_total { &[0] } else { cells }).iter().map(move |cell| Column {
                title: if self.cells.count > 1 && !is_total { format!("{title}#{cell}") } else { title.clone() },
                probe: Probe {
                    instance: cell.saturating_mul(per_cell).saturating_add(place.probe.instance),
                    ..place.probe
                },
            })
        })
    }
}
