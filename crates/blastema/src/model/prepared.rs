//! A compiled run, and which later runs it can serve.

use std::path::{Path, PathBuf};
use std::time::Instant;

use blastema_diagnostics::Problems;
use blastema_experiment::{Experiment, Given, Layout, Options, Purpose, Values};

use super::stamps::Stamps;
use super::{Model, Outcome, Run};
use crate::collector::{collect, room_for};
use crate::job::{Compiled, apply, overrides, purpose_of};
use crate::kept::Berth;
use crate::source::Source;
use crate::{Error, Job, Watcher, times};

/// With its title, in the study and again in the plan.
const BYTES_PER_COLUMN: usize = 150;

/// All that a run asks for, but for its description, its times and the numbers of its values.
#[derive(PartialEq)]
pub(super) struct Key {
    settings: String,
    /// The length that the times give, if there are any.
    end: Option<f64>,
}

pub(super) struct Prepared {
    key: Key,
    source: Source,
    job: Job,
    /// The values that were compiled in, by position.
    fixed: Vec<(usize, Values)>,
    is_population: bool,
    /// The data files that were read.
    stamps: Stamps,
    /// The working folder, if their paths may be relative to it.
    folder: Option<PathBuf>,
    compiling_seconds: f64,
    /// Roughly the most memory that it holds.
    pub bytes: u64,
}

impl Key {
    pub fn of(run: &mut Run) -> Result<Self, Problems> {
        let end = run.times.as_deref().map(times::latest).transpose()?.filter(|_| run.options.length.is_none());
        let values = std::mem::take(&mut run.options.values);
        let kinds: Vec<_> = values.iter().map(|it| (&it.name, &it.shape)).collect();
        let (device, rows) =
            ((run.device.choice, run.device.threads), (run.times.is_some(), run.traces, run.all_cells));
        let settings = format!("{:?}", (&run.options, kinds, device, rows));
        run.options.values = values;
        Ok(Self { settings, end })
    }
}

impl Prepared {
    /// It may take over the device of an earlier one.
    pub fn new(model: &Model, key: Key, run: &Run, berth: Option<Berth>) -> Result<Self, Problems> {
        let began = Instant::now();
        let source = Source::new(model.file.as_ref(), "model = ''", run.description.clone())?;
        let compile = |open_values| source.read(|path, text| compile(model, path, text, run, key.end, open_values));
        // Some models need to know a value in order to compile, such as the lag of a delay with fixed steps.
        let compiled = compile(true)
            .or_else(|problems| if run.options.values.is_empty() { Err(problems) } else { compile(false) });
        let (mut job, files, is_population) = compiled.map_err(|problems| source.locate_all(problems))?;

        let is_told = |warning| model.warnings.0.iter().any(|told| is_same(told, &warning));
        job.study.warnings.0.retain(|warning| !is_told(source.locate(warning.clone())));
        job.berth = Some(berth.unwrap_or_default());
        job.has_fields_as_rows = true;

        let files = source.on_disk(files);
        let read_now = files.iter().filter(|file| **file != source.path && !model.loaded.files.contains(file));
        let stamps = Stamps::of(read_now);
        let follows_folder = model.file.is_none() && stamps.files().next().is_some();
        let folder = source.path.parent().filter(|_| follows_folder).map(Path::to_owned);
        let values = run.options.values.iter().enumerate();
        let fixed =
            values.filter(|(place, _)| !job.study.is_open(*place)).map(|(place, it)| (place, it.clone())).collect();
        let (job, compiling_seconds) = (job.loaded_from(files, String::new(), began), began.elapsed().as_secs_f64());
        let attached: usize = source.description.attachments.0.values().map(|bytes| bytes.len()).sum();
        let bytes = job.bytes().saturating_add((attached + BYTES_PER_COLUMN * job.study.columns.len()) as u64);
        Ok(Self { key, source, job, fixed, is_population, stamps, folder, compiling_seconds, bytes })
    }

    pub fn is_one_cell(&self) -> bool {
        self.job.study.cells == 1
    }

    pub fn into_berth(self) -> Option<Berth> {
        self.job.berth
    }

    /// Whether the run differs at most in its values and its data files.
    pub fn is_like(&self, key: &Key, run: &Run) -> bool {
        // Only the windows of measures are compiled for a length.
        let fits_length = self.key.end == key.end || self.job.study.measures.is_empty();
        self.key.settings == key.settings && fits_length && self.source.description == run.description
    }

    pub fn serves(&self, key: &Key, run: &Run) -> bool {
        // The bits tell -0 from 0.
        let is_same = |own: &Values, other: &Values| {
            let [own_bits, bits] = [own, other].map(|it| bytemuck::cast_slice::<f64, u64>(&it.numbers));
            own.unit == other.unit && own_bits == bits
        };
        self.is_like(key, run)
            && self.fixed.iter().all(|(place, values)| is_same(values, &run.options.values[*place]))
            && self.folder.as_ref().is_none_or(|then| std::env::current_dir().is_ok_and(|now| now == *then))
            && self.stamps.first_changed().is_none()
    }

    pub fn run(&mut self, run: Run, watcher: Watcher) -> Result<Outcome, Error> {
        let Self { job, source, .. } = self;
        job.loading_seconds = std::mem::take(&mut self.compiling_seconds);
        job.change_values(&run.options.values)?;
        let keeps_length = self.key.end.is_none();
        let sampling = run.times.map(|times| job.list_rows(times, keeps_length)).transpose()?;
        if run.device.checkpoints.is_some() {
            job.overrides = format!("{} {}", overrides(&run.options), source.description.fingerprint());
        }

        let (rows, width) = size_of_rows(job);
        let room = room_for(rows, sampling.as_ref().map_or(0, |sampling| sampling.added_rows()), width)?;
        let (mut rows, summary) =
            collect(room, source, &job.study.warnings, watcher, |listener| job.run(run.device, listener))?;
        if let Some(sampling) = sampling {
            rows = sampling.apply_to(rows);
        }
        Ok(Outcome::of(job, self.is_population, rows, summary))
    }
}

/// The path in a location may be spelt in another way.
fn is_same(a: &crate::Problem, b: &crate::Problem) -> bool {
    let [line, other] = [a, b].map(|problem| problem.location.as_ref().map(|at| at.line));
    a.message == b.message && line == other
}

/// The job, the files that it is from, and whether it is a population.
fn compile(
    model: &Model,
    path: &Path,
    text: &str,
    run: &Run,
    end: Option<f64>,
    open_values: bool,
) -> Result<(Job, Vec<PathBuf>, bool), Problems> {
    let (mut experiment, problems) = Experiment::parse(path, text);
    let length = end.map(|end| Given::option("`times`", end.into())).or_else(|| run.options.length.clone());
    let keep_measures = !experiment.measures.is_empty();
    experiment.options.record.sites.take_if(|_| run.all_cells);
    let given = Options { length, open_values, keep_measures, ..run.options.clone() };
    experiment.options = Options { more_records: vec![], ..experiment.options.overridden_by(given) };

    let record = &mut experiment.options.record;
    let is_asked =
        run.times.is_some() || !record.variables.is_empty() || record.interval.is_some() || record.sites.is_some();
    let purpose = if run.traces.unwrap_or(is_asked || run.all_cells || !keep_measures) {
        Purpose::Traces
    } else {
        Purpose::Summary
    };
    (record.file, record.as_fields) = (None, true);
    if run.times.is_some() {
        (record.interval, record.from) = (None, None);
    }
    let array = experiment.options.values.iter().find(|values| !values.shape.is_empty());
    if let (Layout::Single, Some(array)) = (&experiment.layout, array) {
        let size = Given { value: array.numbers.len() as u64, origin: array.origin() };
        experiment.layout = Layout::Population(Box::new(size.into()));
    }

    let (study, files) = apply(path, &experiment, Some(model.loaded.clone()), purpose, problems)?;
    let purpose = purpose_of(&study);
    Ok((Job::of_study(study, purpose)?, files, matches!(experiment.layout, Layout::Population(_))))
}

/// How many rows the run makes, and how many values each has.
fn size_of_rows(job: &Job) -> (u64, u64) {
    let columns = job.study.columns.len() as u64;
    let (width, schedule) = match (&job.compiled, job.fields_as_rows()) {
        (Compiled::Adaptive(adaptive), _) => {
            let settings = adaptive.settings(job);
            return (settings.rows.map_or(0, |rows| rows.count(settings.length)), columns);
        }
        (_, Some((fields, schedule))) => (job.study.cells.saturating_mul(fields.len() as u64), schedule),
        _ => (columns, job.schedule()),
    };
    let regular = schedule.row_every.map_or(0, |every| job.steps.saturating_sub(schedule.first_row) / every + 1);
    (schedule.listed_rows.map_or(regular, |listed| listed.len() as u64), width)
}
