//! From a file to a compiled plan.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use blastema_compiler::{Plan, Request};
use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{Content, Experiment, Options, Purpose, Study, Values, require_model_file};
use blastema_formats::Loaded;
use blastema_kernel::Kernel;
use blastema_model::Method;
use blastema_results::{About, Format};

use crate::adaptive::Adaptive;
use crate::kept::Berth;
use crate::times::Listed;
use crate::{Output, finals};

/// Stands in where a model is only inspected and no step is known.
const NOMINAL_STEP: f64 = 0.01;

/// A model or an experiment, compiled for no device in particular. It hands its rows to a [`crate::Listener`].
///
/// ```
/// use blastema::{DeviceRequest, Given, Job, Options, Purpose, Table};
///
/// let options = Options { length: Some(Given::option("length", "1 ms".parse()?)), ..Options::default() };
/// let job = Job::load("../../examples/action_potential.toml".as_ref(), options, Purpose::Traces)?;
/// let mut table = Table::default();
/// let summary = job.run(DeviceRequest::default(), &mut table)?;
/// assert_eq!(job.study().columns[0].title, "membrane.V");
/// assert_eq!((summary.steps, table.times.last()), (100, Some(&1.0)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Job {
    pub(crate) study: Study,
    pub(crate) purpose: Purpose,
    pub(crate) request: Request,
    pub(crate) compiled: Compiled,
    pub(crate) steps: u64,
    pub(crate) loading_seconds: f64,
    /// The values and the seed given outside the input files.
    pub(crate) overrides: String,
    inputs: Vec<PathBuf>,
    pub(crate) about: OnceLock<About>,
    /// The rows, where they are not the study's regular ones.
    pub(crate) listed: Option<Listed>,
    /// Whether the main record's whole fields go to the listener as its rows.
    pub(crate) has_fields_as_rows: bool,
    /// Present if the job keeps its device between runs.
    pub(crate) berth: Option<Berth>,
}

/// What becomes of the files that an experiment's records name.
#[derive(Clone, Copy)]
pub(crate) enum Files<'a> {
    Ignored,
    Written {
        /// It takes the place of the main record's own file.
        main: Option<&'a Output>,
        /// A report shows the measures, and the main record even if that is written nowhere.
        for_report: bool,
    },
}

pub(crate) enum Compiled {
    Fixed(Box<Plan>),
    Adaptive(Box<Adaptive>),
}

/// A point on the way from equations to code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Stage {
    /// The equations after optimisation
    Equations,
    /// The kernels, in the language that all devices share
    Kernels,
    /// The buffers and the launches of a step
    Schedule,
    /// What each rank would own, exchange and launch
    Partition,
    /// The C that the CPU back end compiles
    C,
    /// The CUDA that the GPU back end compiles
    Cuda,
}

impl Job {
    /// Loads a model, or an experiment if the name ends in `.toml`. `options` override the file. Of several
    /// records, the rows are those of the one without a file, or else of the first.
    pub fn load(path: &Path, options: Options, purpose: Purpose) -> Result<Self, Problems> {
        let files = if purpose == Purpose::Inspection {
            Files::Written { main: None, for_report: false }
        } else {
            Files::Ignored
        };
        Self::load_for(path, options, purpose, files)
    }

    pub(crate) fn load_for(path: &Path, options: Options, purpose: Purpose, files: Files) -> Result<Self, Problems> {
        let began = Instant::now();
        let overrides = overrides(&options);
        let (study, inputs) = study(path, options, purpose, files)?;
        let purpose = if purpose == Purpose::Inspection { purpose } else { purpose_of(&study) };
        Ok(Self::of_study(study, purpose)?.loaded_from(inputs, overrides, began))
    }

    pub(crate) fn loaded_from(self, inputs: Vec<PathBuf>, overrides: String, began: Instant) -> Self {
        Self { loading_seconds: began.elapsed().as_secs_f64(), overrides, inputs, ..self }
    }

    pub(crate) fn of_study(mut study: Study, purpose: Purpose) -> Result<Self, Problems> {
        let began = Instant::now();
        let step = study.timing.step.unwrap_or(NOMINAL_STEP);
        let steps = step_count(&study)?;
        let probes = study.columns.iter().map(|column| column.probe).collect();
        let (method, arithmetic) = (study.timing.method, study.timing.arithmetic);
        let request =
            Request { method, step, probes, summaries: finals::variables(&study), optimise: true, arithmetic };
        let compiled = match request.method {
            Method::Adaptive => Compiled::Adaptive(Adaptive::compile(&study)?.into()),
            _ => Compiled::Fixed(blastema_compiler::compile(&study.model, &request)?.into()),
        };
        if arithmetic.tables && matches!(&compiled, Compiled::Fixed(plan) if plan.tabulated == 0) {
            let help = "tables are of costly functions of one variable whose unit is a voltage or a concentration";
            study.warnings.push(Problem::new("nothing in the model could be tabulated").help(help));
        }
        Ok(Self {
            study,
            purpose,
            request,
            compiled,
            steps,
            loading_seconds: began.elapsed().as_secs_f64(),
            overrides: String::new(),
            inputs: Vec::new(),
            about: OnceLock::new(),
            listed: None,
            has_fields_as_rows: false,
            berth: None,
        })
    }

    /// See [`Study::change_values`]. Nothing is compiled.
    pub(crate) fn change_values(&mut self, values: &[Values]) -> Result<(), Problem> {
        self.study.change_values(values)?;
        match &mut self.compiled {
            Compiled::Fixed(plan) => plan.refill(&self.study.model),
            Compiled::Adaptive(adaptive) => adaptive.refill(&self.study.model),
        }
        Ok(())
    }

    /// The model with the experiment applied, the columns of its rows, and any warnings.
    pub fn study(&self) -> &Study {
        &self.study
    }

    /// Of the time, and then of each column.
    pub(crate) fn units(&self) -> Vec<String> {
        let model = &self.study.model;
        let columns = self.study.columns.iter().map(|it| &model.class(it.probe.class).variable(it.probe.variable).unit);
        std::iter::once(&model.time_unit).chain(columns).map(|unit| unit.name.clone()).collect()
    }

    /// Every file that was read.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    pub(crate) fn kernels(&self) -> &[Kernel] {
        match &self.compiled {
            Compiled::Fixed(plan) => &plan.kernels,
            Compiled::Adaptive(adaptive) => adaptive.kernels(),
        }
    }

    /// What the buffers take on one device.
    pub(crate) fn bytes(&self) -> u64 {
        match &self.compiled {
            Compiled::Fixed(plan) => plan.bytes(),
            Compiled::Adaptive(adaptive) => adaptive.bytes(),
        }
    }

    /// The text may change in any release. `ranks` is for [`Stage::Partition`].
    pub fn emit(&self, stage: Stage, ranks: usize) -> Result<String, Problems> {
        let kernels = self.kernels();
        Ok(match (stage, &self.compiled) {
            (Stage::Kernels, _) => kernels.iter().map(|kernel| format!("{kernel}\n")).collect(),
            (Stage::C, _) => blastema_cpu::source(kernels),
            (Stage::Cuda, _) => blastema_cuda::source(kernels),
            (_, Compiled::Adaptive(adaptive)) => adaptive.to_string(),
            (Stage::Equations, _) => blastema_compiler::equations(&self.study.model, &self.request)?,
            (Stage::Schedule, Compiled::Fixed(plan)) => plan.to_string(),
            (Stage::Partition, Compiled::Fixed(plan)) => self.describe_partition(plan, ranks.max(1))?,
        })
    }
}

pub(crate) fn step_count(study: &Study) -> Result<u64, Problem> {
    let Some((length, step)) = study.timing.length.zip(study.timing.step) else { return Ok(0) };
    blastema_engine::step_count(study.model.clock, length, step)
        .ok_or_else(|| Problem::new(format!("a length of {length:?} takes too many steps of {step:?}")))
}

/// That of a study which is to run.
pub(crate) fn purpose_of(study: &Study) -> Purpose {
    let has_rows = study.recordings.iter().any(|recording| matches!(recording.content, Content::Columns { .. }));
    if has_rows { Purpose::Traces } else { Purpose::Summary }
}

/// The values and the seed among the options, as text.
pub(crate) fn overrides(options: &Options) -> String {
    let set = options.set.iter().map(|equation| format!("{}={}", equation.name, equation.formula.value));
    let set = set.chain(options.values.iter().map(|values| format!("{values:?}")));
    set.chain(options.seed.map(|seed| format!("seed {seed}"))).collect::<Vec<_>>().join(" ")
}

pub(crate) fn is_experiment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

impl Files<'_> {
    fn apply_to(self, experiment: &mut Experiment, purpose: &mut Purpose, problems: &mut Problems) {
        let options = &mut experiment.options;
        let Self::Written { main, for_report } = self else {
            (options.record.file, options.more_records) = (None, vec![]);
            return;
        };
        if let Some(output) = main {
            options.record.file = None;
            options.record.as_fields = output.path().is_some_and(|path| Format::of(path).is_ok_and(Format::is_folder));
        }
        options.keep_measures |= for_report && !experiment.measures.is_empty();
        if for_report && *purpose == Purpose::Summary && options.record.file.is_none() {
            (options.record.is_preview, *purpose) = (true, Purpose::Traces);
        }
        for record in options.records_mut() {
            let Some(file) = &record.file else { continue };
            let format = match file.value.extension() {
                Some(_) => Format::of(&file.value),
                None => Err(Problem::new("the name needs an extension, such as .csv, .parquet or .zarr")),
            };
            record.as_fields = problems.note(format.map_err(|it| file.origin.blame(it))).is_some_and(Format::is_folder);
        }
    }
}

fn study(path: &Path, options: Options, mut purpose: Purpose, files: Files) -> Result<(Study, Vec<PathBuf>), Problems> {
    let (mut experiment, mut problems) = if is_experiment(path) { Experiment::read(path) } else { Default::default() };
    experiment.options = experiment.options.overridden_by(options);
    files.apply_to(&mut experiment, &mut purpose, &mut problems);
    let loaded = load_model(path, &experiment, &mut problems);
    apply(path, &experiment, loaded, purpose, problems)
}

/// The model that the file is, or that its experiment names.
pub(crate) fn load_model(path: &Path, experiment: &Experiment, problems: &mut Problems) -> Option<Loaded> {
    match &experiment.model {
        Some(model) => problems
            .note(require_model_file(&model.value).map_err(|problem| problem.at(model.origin.location.clone())))
            .and_then(|()| problems.note(blastema_formats::load(&model.value))),
        None if is_experiment(path) => None,
        None => problems.note(blastema_formats::load(path)),
    }
}

/// The study and the files that it is from, unless there are `problems` already or it has some.
pub(crate) fn apply(
    path: &Path,
    experiment: &Experiment,
    loaded: Option<Loaded>,
    purpose: Purpose,
    mut problems: Problems,
) -> Result<(Study, Vec<PathBuf>), Problems> {
    // A key that could not be read is not reported again as missing.
    let purpose = if problems.is_empty() { purpose } else { Purpose::Inspection };
    let applied = loaded.and_then(|mut loaded| {
        let mut study = problems.note(experiment.apply(loaded.model, purpose, blastema_device::host_free_bytes()))?;
        study.warnings.0.splice(0..0, loaded.warnings.0);
        loaded.files.extend(experiment.data_files());
        loaded.files.append(&mut study.files);
        loaded.files.push(path.to_owned());
        Some((study, loaded.files))
    });
    match applied {
        Some(applied) if problems.is_empty() => Ok(applied),
        _ => {
            let line_in_file =
                |problem: &Problem| problem.location.as_ref().filter(|at| *at.file == *path).map(|at| at.line);
            problems.0.sort_by_key(|problem| line_in_file(problem).unwrap_or(u32::MAX));
            Err(problems)
        }
    }
}
