//! A loaded file that runs many times, with its results in memory.

mod outcome;
mod prepared;
mod stamps;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::{Experiment, Options, Purpose};
use blastema_formats::Loaded;
pub use outcome::{Arrangement, CellResult, Outcome, Trace};
use prepared::{Key, Prepared};
use stamps::Stamps;

use crate::job::{apply, is_experiment, load_model};
use crate::listing::{VariableInfo, variables_at_start};
use crate::source::{TomlFile, absolute};
use crate::{Description, DeviceRequest, Error, Watcher};

/// How many compiled runs a model keeps, and how large those beside the last may be together.
const MOST_PREPARED: usize = 32;
const MOST_PREPARED_BYTES: u64 = 512 << 20;

/// A model or an experiment file, read once.
///
/// No run affects the results of another, and several threads may run it at once. It keeps what it has compiled and
/// the devices that it has opened, so a run that differs from an earlier one only in its [values](Options::values) and
/// [times](Run::times) starts at once.
///
/// ```
/// use blastema::{Model, Run, Values};
///
/// let model = Model::load("../../examples/models/hodgkin_huxley_1952.cellml")?;
/// let mut peaks = Vec::new();
/// for conductance in [30.0, 120.0] {
///     let run = Run::at([0.0, 7.5, 12.25, 13.0]).record("membrane.V").set(Values::shared("sodium.g_Na", conductance));
///     let outcome = model.run(run)?;
///     assert_eq!(outcome.rows.times, [0.0, 7.5, 12.25, 13.0]);
///     peaks.push(outcome.rows.values.iter().copied().fold(f64::MIN, f64::max));
/// }
/// assert!(peaks[0] < peaks[1]);
/// # Ok::<(), blastema::Error>(())
/// ```
pub struct Model {
    path: PathBuf,
    file: Option<TomlFile>,
    loaded: Loaded,
    /// Of the files that are not read again.
    stamps: Stamps,
    /// An experiment's, whose model is too large to keep for this alone.
    variables: Option<Vec<VariableInfo>>,
    warnings: Problems,
    /// Those that no run is using, the last used last.
    prepared: Mutex<Vec<Prepared>>,
}

/// What to do with a [`Model`]. The default is what its file says.
///
/// ```
/// use blastema::{Arrangement, Model, Run};
///
/// let description = r#"
///     time = { step = "0.01 ms" }
///     tissue = { shape = [20, 3], spacing = "0.2 mm", voltage = "membrane.V", diffusivity = 0.1 }
///     stimulus = [{ where = "cell.x < 1 mm", start = 0, duration = 2, rate = 50 }]
///     measure = { arrival = { crossing = "membrane.V", threshold = 0 } }
/// "#;
/// let run = Run { description: description.into(), ..Run::at([5.0, 12.0]).record("membrane.V") };
/// let outcome = Model::load("../../examples/models/luo_rudy_1991.cellml")?.run(run)?;
/// assert_eq!(outcome.arrangement, Arrangement::Tissue { shape: vec![20, 3], spacing: 0.2 });
/// assert_eq!(outcome.rows.values.len(), 2 * 60);
/// assert!(outcome.measures[0].values[..20].windows(2).skip(5).all(|pair| pair[0] < pair[1]));
/// # Ok::<(), blastema::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// They override the description and the file. Values for each cell make a population, if there is none.
    pub options: Options,
    /// The times of the rows, in any order. Unless `options` has a length, the run ends with the latest. Between two
    /// fixed steps, a row is interpolated linearly.
    pub times: Option<Vec<f64>>,
    /// Tables of an experiment, such as its tissue and stimuli.
    pub description: Description,
    /// Whether to make rows. By default it does, unless there are measures and nothing says what to record.
    pub traces: Option<bool>,
    /// Whether to record all cells, whichever the file chooses.
    pub all_cells: bool,
    /// Where it runs.
    pub device: DeviceRequest,
}

impl Run {
    /// A run with rows at these times.
    pub fn at(times: impl Into<Vec<f64>>) -> Self {
        Self { times: Some(times.into()), ..Self::default() }
    }

    /// Adds a variable to the rows.
    #[must_use]
    pub fn record(mut self, name: &str) -> Self {
        self.options.record.variables.push(crate::Given::option("--record", name.into()));
        self
    }

    /// Changes a constant or an initial value.
    #[must_use]
    pub fn set(mut self, values: crate::Values) -> Self {
        self.options.values.push(values);
        self
    }
}

impl Model {
    /// Reads a model, or an experiment if the name ends in `.toml`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problems> {
        let (path, is_experiment) = (path.as_ref(), is_experiment(path.as_ref()));
        if blastema_remd::Setup::recognises(path) {
            let problem =
                Problem::new("this file describes replica exchange, and not a model").help("give it to `remd`");
            return Err(problem.at(Location::whole_file(path)).into());
        }
        let (mut experiment, mut problems) = if is_experiment { Experiment::read(path) } else { Default::default() };
        // A column for each cell is costly, and only the checks are wanted here.
        experiment.options.records_mut().for_each(|record| record.as_fields = true);
        let loaded = load_model(path, &experiment, &mut problems);
        let (mut loaded, variables, warnings) = match loaded {
            Some(loaded) if !is_experiment => (loaded.clone(), None, loaded.warnings),
            loaded => {
                let (study, _) = apply(path, &experiment, loaded.clone(), Purpose::Inspection, problems)?;
                (
                    loaded.expect("a study has a model"),
                    Some(variables_at_start(&study.model, study.cells)),
                    study.warnings,
                )
            }
        };
        loaded.files = loaded.files.iter().map(|file| absolute(file)).collect::<Result<_, _>>()?;
        let file = is_experiment.then(|| TomlFile::read(path)).transpose()?;
        let path = absolute(path)?;
        let stamps = Stamps::of(std::iter::once(&path).chain(loaded.files.iter().filter(|file| **file != path)));
        Ok(Self { path, file, loaded, stamps, variables, warnings, prepared: Mutex::default() })
    }

    /// The file that was loaded, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The files that are read only by [`Self::load`]: that one, an experiment's model, and what the model imports.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.stamps.files()
    }

    /// As the model's file gives it.
    pub fn name(&self) -> &str {
        &self.loaded.model.name
    }

    /// Empty if the model states none.
    pub fn time_unit(&self) -> &str {
        &self.loaded.model.time_unit.name
    }

    /// What was tolerated in the files, but may not be what their author meant. Runs do not repeat it.
    pub fn warnings(&self) -> &Problems {
        &self.warnings
    }

    /// The variables that can be recorded. An experiment's `[set]` shows in their values.
    ///
    /// ```
    /// let model = blastema::Model::load("../../examples/models/hodgkin_huxley_1952.cellml")?;
    /// let sodium = model.variables().into_iter().find(|variable| variable.name == "sodium.g_Na").unwrap();
    /// assert_eq!((sodium.kind, sodium.value), ("constant", Some(120.0)));
    /// # Ok::<(), blastema::Problems>(())
    /// ```
    pub fn variables(&self) -> Vec<VariableInfo> {
        self.variables.clone().unwrap_or_else(|| variables_at_start(&self.loaded.model, 1))
    }

    /// Runs to the end, without a word of warnings or progress.
    pub fn run(&self, run: Run) -> Result<Outcome, Error> {
        self.run_watched(run, &mut |_| ControlFlow::Continue(()))
    }

    /// Runs, and tells `watcher` of warnings and progress.
    ///
    /// ```
    /// use std::ops::ControlFlow::{Break, Continue};
    ///
    /// use blastema::{Error, Event, Model, Run};
    ///
    /// let model = Model::load("../../examples/action_potential.toml")?;
    /// let mut stop = |event: Event| if let Event::Progress { .. } = event { Break(()) } else { Continue(()) };
    /// assert!(matches!(model.run_watched(Run::default(), &mut stop), Err(Error::Interrupted)));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn run_watched(&self, mut run: Run, watcher: Watcher) -> Result<Outcome, Error> {
        // A checkpoint names its inputs by what is on the disk.
        if let Some(file) = run.device.checkpoints.as_ref().and_then(|_| self.stamps.first_changed()) {
            let problem = Problem::new(format!("`{}` has changed since the model was loaded", file.display()));
            return Err(problem.help("load it again, so that the checkpoint is of the model in the file").into());
        }
        let key = Key::of(&mut run)?;
        let prepared = match self.take(|prepared| prepared.serves(&key, &run)) {
            Some(prepared) => prepared,
            None => {
                let berth = self.take(|prepared| prepared.is_like(&key, &run)).and_then(Prepared::into_berth);
                Prepared::new(self, key, &run, berth)?
            }
        };
        self.run_prepared(prepared, run, watcher)
    }

    /// Like [`Self::run_watched`], but only for one cell in this process, without checkpoints, and if an earlier run
    /// has been compiled that serves. Such a run needs no large stack, and is seldom long without news. `None` leaves
    /// `run` as it was.
    ///
    /// ```
    /// use blastema::{Event, Model, Run, Values};
    ///
    /// let model = Model::load("../../examples/models/enzyme.xml")?;
    /// let run = |km| Run::at([1.0]).set(Values::shared("Km", km));
    /// let mut carry_on = |_: Event| std::ops::ControlFlow::Continue(());
    /// assert!(model.repeat(&mut run(0.1), &mut carry_on).is_none());
    /// model.run(run(0.1))?;
    /// assert!(model.repeat(&mut run(0.2), &mut carry_on).is_some());
    /// # Ok::<(), blastema::Error>(())
    /// ```
    pub fn repeat(&self, run: &mut Run, watcher: Watcher) -> Option<Result<Outcome, Error>> {
        let DeviceRequest { protection: None, checkpoints: None, cluster, .. } = &run.device else { return None };
        (cluster.more_devices.is_empty() && cluster.ranks.is_alone()).then_some(())?;
        let key = Key::of(run).ok()?;
        let prepared = self.take(|prepared| prepared.is_one_cell() && prepared.serves(&key, run))?;
        Some(self.run_prepared(prepared, std::mem::take(run), watcher))
    }

    fn run_prepared(&self, mut prepared: Prepared, run: Run, watcher: Watcher) -> Result<Outcome, Error> {
        let outcome = prepared.run(run, watcher);
        let mut waiting = self.waiting();
        let mut room = Some(MOST_PREPARED_BYTES);
        let fits = |earlier: &&Prepared| {
            room = room.and_then(|room| room.checked_sub(earlier.bytes));
            room.is_some()
        };
        let surplus = waiting.len() - waiting.iter().rev().take(MOST_PREPARED - 1).take_while(fits).count();
        let _oldest: Vec<Prepared> = waiting.drain(..surplus).collect();
        waiting.push(prepared);
        drop(waiting);
        outcome
    }

    /// The last used of those that suit.
    fn take(&self, suits: impl Fn(&Prepared) -> bool) -> Option<Prepared> {
        let mut waiting = self.waiting();
        waiting.iter().rposition(suits).map(|place| waiting.remove(place))
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Prepared>> {
        self.prepared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Model").field("path", &self.path).finish_non_exhaustive()
    }
}
