//! Whole fields, from the device to Zarr or VTK.
//!
//! A frame is copied aside on the device, fetched while later steps run, and written by another thread. Each rank
//! writes its own chunks. Frames bypass the checkpoint's journal: a resumed run carries on in the same folder, which is
//! put on the disk before each checkpoint.

mod route;
mod scribe;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use blastema_diagnostics::Problem;
use blastema_engine::{RunError, Shelf, Simulation};
use blastema_experiment::Column;
use blastema_model::{ClassId, Probe, VariableId};
use blastema_results::{Format, Layout, Store};
use route::{Route, Writers};
use scribe::FrameScribe;

use crate::background::Background;
use crate::files::{Destination, cannot_write, named_error};
use crate::rows::TableOutput;
use crate::{Error, Job};

/// So many queued steps outlast the fetching of a frame.
const STEPS_TO_HIDE: u64 = 32;

/// Frames on their way to the disk: at least two, and more while they are small.
const QUEUED_VALUES: u64 = 1 << 24;
const MOST_QUEUED: u64 = 8;

pub(crate) struct FieldOutput<'a> {
    /// The leader's.
    pub output: Option<&'a TableOutput>,
    pub format: Format,
    pub layout: Layout,
    pub variables: &'a [Column],
    /// In steps.
    pub first: u64,
    pub stride: u64,
}

/// One rank's part in all of them. Every rank makes the same calls.
pub(crate) struct Fields {
    series: Vec<Series>,
    routes: BTreeMap<(usize, ClassId), Route>,
    /// Absent if memory is short on any rank.
    shelf: Option<Shelf>,
    shelved_at: u64,
}

struct Series {
    store: Arc<Store>,
    folder: PathBuf,
    writers: Writers,
    /// With their offsets on the shelf.
    variables: Vec<(Probe, u64)>,
    next_step: u64,
    stride: u64,
    /// The time of a frame that is taken but not yet collected.
    taken: Option<f64>,
    collected: u64,
    secured: u64,
    background: Background<FrameScribe>,
}

/// Where an output's frames from before a checkpoint are.
enum Start {
    Afresh,
    InGrowing,
    InComplete,
}

impl FieldOutput<'_> {
    fn store(&self, folder: PathBuf) -> Store {
        Store::new(folder, self.format, self.layout.clone())
    }

    fn rows_before(&self, step: u64) -> u64 {
        step.checked_sub(self.first).filter(|_| step > 0).map_or(0, |steps| steps / self.stride + 1)
    }

    /// Touches no file.
    fn find_start(&self, destination: &Destination, rows: u64) -> Result<Start, Problem> {
        let (store, folder) = (self.store(destination.growing().into()), destination.growing());
        if rows == 0 {
            Ok(Start::Afresh)
        } else if store.is_begun_at(folder, rows) {
            Ok(Start::InGrowing)
        } else if store.is_begun_at(&destination.complete, rows) {
            Ok(Start::InComplete)
        } else {
            let message = format!("the {rows} frames from before the checkpoint are not all in `{}`", folder.display());
            Err(Problem::new(message).help("put them back, or delete the checkpoint's folder to start again"))
        }
    }

    fn prepare(&self, destination: &Destination, start: Start, rows: u64) -> Result<PathBuf, Problem> {
        let (store, folder) = (self.store(destination.growing().into()), destination.growing());
        let prepared = match start {
            Start::Afresh => destination.clear_folder().and_then(|()| store.create()),
            Start::InGrowing => destination.keep_folder().and_then(|()| store.continue_from(rows)),
            Start::InComplete => destination.reopen_folder().and_then(|()| store.continue_from(rows)),
        };
        prepared.map(|()| folder.into()).map_err(|error| cannot_write(&destination.shown, &error))
    }
}

impl Fields {
    /// To be called once the simulation is at the step from which it runs.
    pub fn begin(job: &Job, outputs: &[FieldOutput], simulation: &mut Simulation) -> Result<Self, Error> {
        let (ranks, step) = (simulation.ranks().clone(), simulation.step());
        let (mut series, mut routes, mut shelf_values) = (Vec::new(), BTreeMap::new(), 0);
        // A refusal must come before any finished result is reopened.
        let mut starts = Vec::new();
        for output in outputs {
            let destination = output.output.and_then(|it| it.destination.as_ref()).filter(|_| ranks.leads());
            let start = destination.map(|destination| output.find_start(destination, output.rows_before(step)));
            starts.push(destination.zip(start.transpose()?));
        }
        for (number, (output, start)) in outputs.iter().zip(starts).enumerate() {
            let rows = output.rows_before(step);
            let prepared = start.map(|(destination, start)| output.prepare(destination, start, rows)).transpose()?;
            let folder = PathBuf::from(ranks.broadcast(|| prepared.unwrap_or_default().into_os_string())?);
            let store = Arc::new(output.store(folder.clone()));
            if !ranks.leads() && !store.is_begun_at(&folder, 0) {
                let problem = Problem::new(format!("it does not see `{}`, which rank 0 has made", folder.display()));
                return Err(problem.help("write Zarr and VTK to a file system that all ranks share").into());
            }

            let (writers, mut variables) = (Writers::new(store.chunks(), &ranks), Vec::new());
            for &Column { probe, .. } in output.variables {
                let key = (number, probe.class);
                if let std::collections::btree_map::Entry::Vacant(entry) = routes.entry(key) {
                    entry.insert(Route::new(&simulation.owned_ids(probe.class), &writers, &ranks)?);
                }
                variables.push((probe, shelf_values));
                shelf_values += routes[&key].owned as u64;
            }
            let queued = (QUEUED_VALUES / (writers.cell_count() * variables.len()).max(1) as u64).clamp(2, MOST_QUEUED);
            let scribe = FrameScribe::new(store.clone(), writers.own_chunks(), rows);
            let background = Background::start(scribe, queued as usize).map_err(|it| cannot_write(&folder, &it))?;
            let (next_step, stride) = (output.first.saturating_add(rows.saturating_mul(output.stride)), output.stride);
            let (taken, collected, secured) = (None, rows, rows);
            series.push(Series {
                store,
                folder,
                writers,
                variables,
                next_step,
                stride,
                taken,
                collected,
                secured,
                background,
            });
        }
        let shelf = if series.is_empty() { Ok(None) } else { common_shelf(simulation, shelf_values) };
        Ok(Self { series, routes, shelf: shelf.map_err(|error| job.explain(error))?, shelved_at: step })
    }

    /// The step of the next frame.
    pub fn next_step(&self) -> u64 {
        self.series.iter().map(|series| series.next_step).min().unwrap_or(u64::MAX)
    }

    pub fn take_if_due(&mut self, simulation: &mut Simulation) -> Result<(), RunError> {
        let step = simulation.step();
        if self.next_step() != step {
            return Ok(());
        }
        self.collect(simulation)?;
        let mut by_class = BTreeMap::<ClassId, Vec<(VariableId, u64)>>::new();
        for series in self.series.iter_mut().filter(|series| series.next_step == step) {
            (series.taken, series.next_step) = (Some(simulation.time()), step.saturating_add(series.stride));
            for &(probe, offset) in &series.variables {
                by_class.entry(probe.class).or_default().push((probe.variable, offset));
            }
        }
        self.shelved_at = step;
        let Some(shelf) = &self.shelf else { return self.collect(simulation) };
        by_class.into_iter().try_for_each(|(class, variables)| simulation.shelve(shelf, class, &variables))
    }

    /// Collects once the device has enough to do meanwhile, or all that it will get before step `until`.
    pub fn collect_if_hidden(&mut self, simulation: &mut Simulation, until: u64) -> Result<(), RunError> {
        if simulation.step() >= until.min(self.shelved_at + STEPS_TO_HIDE) { self.collect(simulation) } else { Ok(()) }
    }

    /// Keeps the last frame before a failure, if that needs no other rank.
    pub fn salvage(&mut self, simulation: &mut Simulation) {
        if simulation.ranks().is_alone() {
            // The failure itself is what is reported.
            _ = self.collect(simulation);
        }
    }

    fn collect(&mut self, simulation: &mut Simulation) -> Result<(), RunError> {
        let ranks = simulation.ranks().clone();
        for (number, series) in self.series.iter_mut().enumerate() {
            let Some(time) = series.taken.take() else { continue };
            let mut frame = series.background.take().map_err(|error| series.blame(&error))?;
            frame.time = time;
            frame.variables.resize(series.variables.len(), vec![]);
            for (&(Probe { class, variable, .. }, offset), values) in series.variables.iter().zip(&mut frame.variables)
            {
                values.resize(series.writers.cell_count(), 0.0);
                let route = self.routes.get_mut(&(number, class)).expect("each class has its route");
                route.deliver(&ranks, values, |owned| match &self.shelf {
                    Some(shelf) => simulation.fetch(shelf, offset, owned),
                    None => simulation.read_field(class, variable, owned),
                })?;
            }
            series.background.send(frame).map_err(|error| series.blame(&error))?;
            series.collected += 1;
        }
        Ok(())
    }

    /// Returns when every frame so far is on the disk. On the leader, that means every rank's part.
    pub fn secure(&mut self, simulation: &mut Simulation) -> Result<(), RunError> {
        self.collect(simulation)?;
        let leads = simulation.ranks().leads();
        for series in self.series.iter_mut().filter(|series| series.secured < series.collected) {
            let rows = std::mem::replace(&mut series.secured, series.collected)..series.collected;
            let written = series.background.drain();
            let described = written.and_then(|()| if leads { series.store.describe(rows.end) } else { Ok(()) });
            described
                .and_then(|()| series.store.secure(rows, series.writers.own_chunks()))
                .map_err(|it| series.blame(&it))?;
        }
        Ok(simulation.ranks().gather(()).map(drop)?)
    }

    /// Completes the folders, all but for their names.
    pub fn finish(mut self, simulation: &mut Simulation) -> Result<(), RunError> {
        self.collect(simulation)?;
        for series in &mut self.series {
            series.background.finish().map_err(|error| series.blame(&error))?;
            simulation.ranks().gather(())?;
            if simulation.ranks().leads() {
                series.store.verify(series.collected).map_err(|error| series.blame(&error))?;
            }
        }
        self.shelf.map_or(Ok(()), |shelf| simulation.take_down(shelf))
    }
}

impl Series {
    fn blame(&self, error: &io::Error) -> io::Error {
        named_error(&self.folder, error)
    }
}

/// With a shelf, ranks exchange a frame later than without, so all have one or none.
fn common_shelf(simulation: &mut Simulation, values: u64) -> Result<Option<Shelf>, RunError> {
    let shelf = simulation.put_up_shelf(values)?;
    if simulation.ranks().combine(shelf.is_some(), |all| all.into_iter().all(|has| has))? {
        return Ok(shelf);
    }
    shelf.map_or(Ok(()), |shelf| simulation.take_down(shelf)).map(|()| None)
}
