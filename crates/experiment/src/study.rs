//! Applies an experiment to a model.

use blastema_diagnostics::Problems;
use blastema_model::{Class, ClassId, Expr, Method, Model, NameIndex, Probe};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::Cells;
use crate::draft::{Draft, instance_in_cell};
use crate::replicate::replicate;
use crate::stimulus::Pacing;
use crate::{Column, Experiment, Layout, Recorded, Timing};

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
    pub model: Model,
    /// The number of copies of the original model.
    pub cells: u64,
    pub coupled: bool,
    pub timing: Timing,
    pub recorded: Vec<Recorded>,
    pub columns: Vec<Column>,
    pub warnings: Problems,
}

impl Study {
    pub fn instances_per_cell(&self, class: ClassId) -> u64 {
        self.model.class(class).instances / self.cells
    }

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
        let mut problems = Problems::default();
        let cells = Cells::of(&self.layout, &mut problems);
        let (count, coupled) = (cells.count, cells.lattice.is_some());
        let timing = Timing::of(&model, &self.options, coupled, purpose != Purpose::Inspection, &mut problems);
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
            rows: &self.rows,
            defined: FxHashMap::default(),
            geometry: FxHashMap::default(),
            problems,
            warnings: Problems::default(),
        };
        draft.define(&self.define);
        draft.set(&self.options.set);
        let (voltage, size) = match &self.layout {
            Layout::Single => (None, None),
            Layout::Population(size) => (None, Some(&size.origin)),
            Layout::Tissue(tissue) => (draft.couple(tissue, &timing), tissue.shape.as_ref().map(|shape| &shape.origin)),
        };
        let pacing = Pacing { timing: &timing, clock: model.clock, voltage, own_variables: &own_variables };
        (1..).zip(&self.stimuli).for_each(|(number, stimulus)| draft.stimulate(number, stimulus, &pacing));
        if timing.method != Method::Adaptive {
            draft.classes.iter_mut().for_each(Class::sample_past_values);
        }
        let (recorded, columns) = draft.record(&self.options.record, purpose);
        if let Some(origin) = size {
            let replicated = replicate(draft.classes, count, free_bytes);
            if draft.note(origin, replicated).is_some() {
                draft.fill_rows();
            }
        }

        let Draft { mut problems, mut warnings, .. } = draft;
        // A formula is lowered once for each class that it serves.
        for list in [&mut problems, &mut warnings] {
            let mut seen = FxHashSet::default();
            list.0.retain(|problem| seen.insert(problem.clone()));
        }
        problems.or(Study { model, cells: count, coupled, timing, recorded, columns, warnings })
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
