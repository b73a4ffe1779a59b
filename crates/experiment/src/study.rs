//! Applies an experiment to a model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use blastema_diagnostics::{Problem, Problems, SuggestionBudget};
use blastema_model::{Class, ClassId, Expr, Method, Model, NameIndex, Probe};
use rustc_hash::FxHashMap;

use crate::cells::Cells;
use crate::draft::{Draft, Part, instance_in_cell};
use crate::population::{MOST_VARIED_CELLS, Members};
use crate::replicate::{replicate, too_many};
use crate::stimulus::Pacing;
use crate::values::Opening;
use crate::{
    Column, Equation, Experiment, Field, Formula, Given, Label, Layout, Measure, Measured, Origin, Recorded, Recording,
    Timing,
};

/// What is wanted of a study.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A run that writes rows.
    Traces,
    /// A run without rows.
    Summary,
    /// No run, so the method, step and length may be left open.
    Inspection,
}

/// A model of all cells with their stimuli and values, and how to run it.
#[derive(Clone, Debug)]
pub struct Study {
    /// With the experiment written into its classes.
    pub model: Model,
    /// The number of copies of the original model.
    pub cells: u64,
    /// Whether the cells form a tissue or a network.
    pub coupled: bool,
    /// The method, the step, the length and the rows.
    pub timing: Timing,
    /// The variables of all records.
    pub recorded: Vec<Recorded>,
    /// Of all records, in the one stream of rows that [`Self::timing`] describes.
    pub columns: Vec<Column>,
    /// One for each output.
    pub recordings: Vec<Recording>,
    /// A tissue's shape, and its spacing in millimetres.
    pub lattice: Option<(Vec<u64>, f64)>,
    /// Empty unless the options ask to keep them, and so are the saved states.
    pub measures: Vec<Measured>,
    /// A population's columns, grid and draws.
    pub labels: Vec<Label>,
    /// The states of cell 0.
    pub saved: Vec<Column>,
    /// What was tolerated, but may not be what the author meant.
    pub warnings: Problems,
    /// Those that the models of regions were read from.
    pub files: Vec<PathBuf>,
    /// For each of the options' values.
    pub(crate) openings: Vec<Option<Opening>>,
}

impl Study {
    /// 1 for a class that serves all cells together.
    pub fn instances_per_cell(&self, class: ClassId) -> u64 {
        (self.model.class(class).instances / self.cells).max(1)
    }

    /// The index of the cell that an instance belongs to.
    pub fn cell_of(&self, probe: Probe) -> u64 {
        probe.instance / self.instances_per_cell(probe.class)
    }

    /// A variable's name within its cell, for messages.
    pub fn title_of(&self, probe: Probe) -> String {
        let in_cell = Probe { instance: probe.instance % self.instances_per_cell(probe.class), ..probe };
        let own = || self.model.class(probe.class).variable(probe.variable).name.clone();
        self.model.names.title_of(in_cell).unwrap_or_else(own)
    }
}

impl Experiment {
    /// `free_bytes` is the host's free memory, if known, which bounds the columns and links that cells repeat.
    pub fn apply(&self, mut model: Model, purpose: Purpose, free_bytes: Option<u64>) -> Result<Study, Problems> {
        let (mut problems, _budget) = (Problems::default(), SuggestionBudget::begin());
        let Members { count, mut data, mut labels } = match &self.layout {
            Layout::Population(population) => population.members(self.options.seed, &mut problems),
            _ => Members::default(),
        };
        data.extend(self.rows.iter().map(Into::into));
        let cells = Cells::of(&self.layout, count, &mut problems);
        let (count, coupled) = (cells.count, cells.lattice.is_some() || self.network.is_some());
        let fitting = self
            .most_cells(data.len() + self.options.values.iter().filter(|it| !it.shape.is_empty()).count(), free_bytes);
        if let Some(origin) = self.size_origin().filter(|_| count > fitting) {
            problems.push(origin.blame(too_many(fitting)));
            return Err(problems);
        }
        let Some(mut models) = problems.note(self.join_models(&mut model)) else { return Err(problems) };
        let (warnings, files) = (std::mem::take(&mut models.warnings), std::mem::take(&mut models.files));
        let to_run = purpose != Purpose::Inspection;
        let mut timing = Timing::of(&model, &self.options, coupled, to_run, &mut problems);
        let timings = self.options.record_timings(|alone| Timing::of(&model, alone, coupled, to_run, &mut problems));
        model.settings.seed = self.options.seed.or(model.settings.seed);
        if timing.method == Method::Adaptive {
            model.write_out_series();
        }
        if count > 1 {
            number_instances_within_cells(&mut model);
        }

        let own_variables: Vec<usize> = model.classes.iter().map(|class| class.variables.len()).collect();
        let mut draft = Draft {
            names: &model.names,
            index: NameIndex::new(&model.names),
            classes: &mut model.classes,
            time_unit: &model.time_unit,
            cells,
            defined: FxHashMap::default(),
            geometry: FxHashMap::default(),
            data,
            clamps: BTreeMap::new(),
            models,
            totals: None,
            problems,
            warnings,
        };
        self.fields.iter().for_each(|(name, path)| draft.load_field(name, path));
        if let Some(path) = &self.initial {
            let started = draft.start_from(path);
            draft.problems.note(started);
        }
        self.stimuli_off.iter().for_each(|name| draft.switch_off(name));
        let tissue = if let Layout::Tissue(tissue) = &self.layout { Some(tissue) } else { None };
        draft.name_regions(self);
        draft.name_electrodes(&self.electrodes, tissue.and_then(|tissue| tissue.voltage.as_ref()));
        draft.define(&self.define);
        draft.assign_models(self);
        let given = draft.equations_for_values(self, &timing);
        draft.set(&self.settings(&draft, given), &self.regions);
        let openings = draft.open_values(self, &timing);
        let (voltage, diffusion) = tissue.and_then(|tissue| draft.couple(tissue, &timing)).unzip();
        let lead_terms = voltage.as_ref().zip(diffusion).map_or(vec![], |(voltage, diffusion)| {
            draft.lead_terms(&self.electrodes, voltage.places[0].probe.class, &diffusion)
        });
        let pacing = Pacing { timing: &timing, clock: model.clock, voltage, own_variables: &own_variables };
        (1..).zip(&self.stimuli).for_each(|(number, stimulus)| draft.stimulate(number, stimulus, &pacing));
        pacing.voltage.iter().for_each(|voltage| draft.freeze_outside(voltage.places[0].slot()));
        if timing.method != Method::Adaptive {
            draft.classes.iter_mut().for_each(Class::sample_past_values);
        }
        let (recorded, columns, recordings) = draft.record(&self.options, &timings, purpose, &mut timing);
        let lattice = draft.cells.lattice.map(|it| (it.grid.shape[..it.axes].to_vec(), it.spacing));
        let saved = if self.options.keep_state { draft.states() } else { vec![] };
        draft.apply_clamps(&timing);
        let mut measures: Vec<Measured> =
            self.measures.iter().flat_map(|measure| draft.measure_in_cells(measure, &timing)).collect();
        self.check_kept(&mut draft.problems);
        measures.retain(|_| self.options.keep_measures);
        for label in &mut labels {
            if Label::RESERVED.contains(&label.title.as_str()) || measures.iter().any(|it| it.title == label.title) {
                label.title.insert_str(0, "row.");
            }
        }
        if let Some(origin) = self.size_origin() {
            let replicated = replicate(draft.classes, count, free_bytes);
            if draft.note(origin, replicated).is_some() {
                draft.add_up(lead_terms);
                self.network.as_ref().and_then(|network| draft.join(network));
            }
        }
        if let Layout::Population(population) = &self.layout {
            draft.warn_of_idle_columns(&population.origin);
        }

        // A formula is lowered once for each class that it serves.
        let (problems, warnings) = (draft.problems.tidied(), draft.warnings.tidied());
        problems.or(Study {
            model,
            cells: count,
            coupled,
            timing,
            recorded,
            columns,
            recordings,
            lattice,
            measures,
            labels,
            saved,
            warnings,
            files,
            openings,
        })
    }

    /// The files that applying it reads.
    pub fn data_files(&self) -> Vec<PathBuf> {
        let mut named = vec![self.initial.as_ref(), self.network.as_ref().map(|network| &network.edges)];
        let mut fields = Vec::new();
        match &self.layout {
            Layout::Single => {}
            Layout::Population(population) => named.push(population.table.as_ref()),
            Layout::Tissue(tissue) => {
                fields.extend(tissue.diffusivity.iter().chain(&tissue.fibres).flat_map(|given| &given.value));
                fields.extend(tissue.mask.iter().map(|mask| &mask.value));
            }
        }
        let arrays =
            fields.into_iter().filter_map(|field| if let Field::Array(file) = field { Some(file) } else { None });
        let arrays = self.fields.iter().map(|(_, file)| &file.value).chain(arrays).map(|file| &file.path);
        named.into_iter().flatten().map(|path| &path.value).chain(arrays).cloned().collect()
    }

    fn size_origin(&self) -> Option<&Origin> {
        match &self.layout {
            Layout::Single => None,
            Layout::Population(population) => Some(&population.origin),
            Layout::Tissue(tissue) => tissue.shape.as_ref().map(|shape| &shape.origin),
        }
    }

    /// How many cells the host has room for, going by the numbers that it holds for each at once.
    fn most_cells(&self, data: usize, free_bytes: Option<u64>) -> u64 {
        let coupling = match &self.layout {
            Layout::Tissue(tissue) if tissue.fibres.is_some() => 50,
            Layout::Tissue(tissue) if !tissue.is_even() => 14,
            _ => 10 * usize::from(self.network.is_some()),
        };
        match 2 * (data + self.fields.len() + self.electrodes.len()) + coupling {
            0 => u64::MAX,
            numbers => (free_bytes.unwrap_or(u64::MAX) / (8 * numbers as u64)).min(MOST_VARIED_CELLS),
        }
    }

    /// `[set]` and what is `given` beside it, after the model's variables that a population's grid or draws name.
    fn settings(&self, draft: &Draft, given: Vec<Equation>) -> Vec<Equation> {
        let stated: Vec<Equation> = self.options.set.iter().cloned().chain(given).collect();
        let Layout::Population(population) = &self.layout else { return stated };
        let is_open = |name: &&Given<String>| {
            // A name with a dot that is not the model's is a slip, and is reported as one.
            let is_the_models = name.value.contains('.') || draft.index.get(&name.value).is_some();
            is_the_models && stated.iter().all(|equation| equation.name != name.value)
        };
        let implied = population.names().filter(is_open).map(|name| Equation {
            name: name.value.clone(),
            formula: name.clone().map(|name| Formula::Name { text: format!("row.{name}"), quoted: true }),
        });
        implied.chain(stated.iter().cloned()).collect()
    }

    fn check_kept(&self, problems: &mut Problems) {
        if self.options.keep_measures && self.measures.is_empty() && problems.is_empty() {
            problems.push(
                Problem::new("there are no measures to write").help("list them under [measure] in an experiment"),
            );
        }
    }
}

impl Draft<'_> {
    /// A measure is taken only in the cells that have its variable.
    fn measure_in_cells(&mut self, measure: &Measure, timing: &Timing) -> Vec<Measured> {
        let parts = self.subject(&measure.variable.value).map_or(vec![], |subject| subject.parts());
        if parts.iter().any(|part| self.is_total(part.slot.0)) {
            let problem = measure.variable.origin.problem("a measure is for each cell, and a pseudo-ECG is not");
            self.problems.push(problem.help("record it instead"));
            return vec![];
        }
        let before: Vec<usize> = self.classes.iter().map(|class| class.variables.len()).collect();
        let measured = self.measure(measure, timing);
        for Part { slot, .. } in parts {
            let only_in = self.variable(slot).only_in;
            let added = &mut self.classes[slot.0.index()].variables[before[slot.0.index()]..];
            added.iter_mut().filter(|variable| variable.observes).for_each(|variable| variable.only_in = only_in);
        }
        measured
    }
}

/// The model's own equations must see the same ids in every cell.
fn number_instances_within_cells(model: &mut Model) {
    for class in &mut model.classes {
        let within = instance_in_cell(class.instances);
        for expr in class.expressions_mut() {
            expr.edit(&mut |expr| {
                if *expr == Expr::Instance {
                    *expr = within.clone();
                }
            });
        }
    }
}
