//! `[[region]]`: cells with other values or another model, and which cells have which model.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{ClassId, Expr, Model, NonFinite, Operator, VariableId};

use crate::data::require_model_file;
use crate::document::Table;
use crate::draft::{Draft, Part, Slot, Subject};
use crate::file::equations;
use crate::graft::{Flags, confine, graft, voltage_of};
use crate::lower::Scope;
use crate::{Equation, Experiment, Formula, Given, Layout};

#[derive(Clone, Debug)]
pub struct Region {
    pub condition: Given<Formula>,
    /// With a model, the names are full ones.
    pub set: Vec<Equation>,
    pub model: Option<RegionModel>,
}

#[derive(Clone, Debug)]
pub struct RegionModel {
    /// It comes before the names of the model's variables.
    pub name: Given<String>,
    pub path: Given<PathBuf>,
    /// Called like the tissue's, if absent.
    pub voltage: Option<Given<String>>,
}

impl Region {
    pub(crate) fn read(mut table: Table, folder: &Path) -> Option<Self> {
        let condition = table.required("where").and_then(|item| item.numeric());
        let Some(path) = table.optional("model") else {
            let set = equations(table.required("set"));
            table.finish();
            return Some(Self { condition: condition?, set, model: None });
        };
        let name = table.required("name").and_then(|item| {
            let name = item.text()?.value;
            let is_word =
                name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            item.checked(is_word.then_some(name).ok_or_else(|| Problem::new("use letters, digits and `_`")))
        });
        let voltage = table.optional("voltage").and_then(|item| item.text());
        let mut set = equations(table.optional("set"));
        table.finish();
        let model = RegionModel { name: name?, path: path.path(folder)?, voltage };
        let prefix = format!("{}.", model.name.value);
        set.iter_mut().filter(|it| !it.name.starts_with(&prefix)).for_each(|it| it.name.insert_str(0, &prefix));
        Some(Self { condition: condition?, set, model: Some(model) })
    }
}

/// The models of a tissue that has several, or a mask: its own, and then those of its regions.
#[derive(Default)]
pub(crate) struct Models {
    flags: Vec<Flags>,
    pub warnings: Problems,
    /// Those that the regions' models were read from.
    pub files: Vec<PathBuf>,
}

impl Models {
    pub fn count(&self) -> usize {
        self.flags.len()
    }

    fn owner(&self, flag: Slot) -> Option<usize> {
        self.flags.iter().position(|flags| flags.contains(&flag))
    }

    fn add(&mut self, model: &mut Model, voltage: Slot, region: &RegionModel, like: &str) -> Result<(), Problems> {
        let RegionModel { name, path, .. } = region;
        let prefix = format!("{}.", name.value);
        let mut titles = model.names.groups.iter().flat_map(|group| &group.quantities).map(|it| &it.title);
        if RESERVED.contains(&name.value.as_str()) || titles.any(|title| title.starts_with(&prefix)) {
            return Err(name.origin.problem(format!("other names begin with `{prefix}` already")).into());
        }
        require_model_file(&path.value).map_err(|problem| path.origin.blame(problem))?;
        let loaded = blastema_formats::load(&path.value)?;
        let own_voltage = match &region.voltage {
            Some(given) => voltage_of(&loaded.model, &given.value).map_err(|problem| given.origin.blame(problem))?,
            None => voltage_of(&loaded.model, like)
                .map_err(|problem| path.origin.blame(problem.help("name this model's own `voltage` here")))?,
        };
        let flags = graft(model, voltage, loaded.model, own_voltage, &name.value);
        self.flags.push(flags.map_err(|problem| path.origin.blame(problem))?);
        self.warnings.0.extend(loaded.warnings.0);
        self.files.extend(loaded.files);
        Ok(())
    }
}

const RESERVED: [&str; 6] = ["cell", "ecg", "field", "model", "region", "row"];

impl Experiment {
    fn modelled_regions(&self) -> impl Iterator<Item = (&Region, &RegionModel)> {
        self.regions.iter().filter_map(|region| Some((region, region.model.as_ref()?)))
    }

    /// Adds the regions' models to the tissue's. Without them the other checks would make no sense.
    pub(crate) fn join_models(&self, model: &mut Model) -> Result<Models, Problems> {
        let (mut models, mut problems) = (Models::default(), Problems::default());
        let first = self.modelled_regions().next().map(|(_, first)| &first.path.origin);
        let name = match (&self.layout, first) {
            (Layout::Tissue(tissue), None) if tissue.mask.is_none() => None,
            (Layout::Tissue(tissue), _) => tissue.voltage.as_ref(),
            (_, Some(origin)) => return Err(origin.problem("only a [tissue] has regions with other models").into()),
            (_, None) => None,
        };
        let Some(name) = name else { return Ok(models) };
        let voltage = match voltage_of(model, &name.value) {
            Ok(voltage) => voltage,
            // It is reported with the rest of the tissue.
            Err(_) if first.is_none() => return Ok(models),
            Err(problem) => return Err(name.origin.blame(problem).into()),
        };
        models.flags.push(confine(model, voltage, "tissue.own_model"));
        for (_, region) in self.modelled_regions() {
            problems.note(models.add(model, voltage, region, &name.value));
        }
        // What does not exist is recorded as NaN.
        if model.non_finite == NonFinite::Fails {
            model.non_finite = NonFinite::FailsInStates;
        }
        problems.or(models)
    }
}

impl Draft<'_> {
    /// Defines `region.NAME`.
    pub fn name_regions(&mut self, experiment: &Experiment) {
        for ((_, model), flags) in experiment.modelled_regions().zip(self.models.flags.iter().skip(1)) {
            let name = format!("region.{}", model.name.value);
            self.defined.insert(name.clone(), Subject::of(name, Default::default(), flags[0]));
        }
    }

    /// Gives each cell the model of the last region that it is in, or else the tissue's own.
    pub fn assign_models(&mut self, experiment: &Experiment) {
        let regions: Vec<_> = experiment.modelled_regions().map(|(region, _)| Some(region)).collect();
        let mut untaken = Expr::from(1.0);
        for (flags, region) in self.models.flags.clone().into_iter().zip([vec![None], regions].concat()).rev() {
            let part = Part::of(flags[0]);
            let scope = Scope { part: &part, unit: None, default: None, in_time: false };
            let claims = region.and_then(|region| self.lower(&region.condition, scope)).unwrap_or(1.0.into());
            self.variable_mut(flags[0]).value = Operator::And.of([claims.clone(), untaken.clone()]);
            untaken = Operator::And.of([untaken, Operator::Not.of([claims])]);
            for &flag in &flags[1..] {
                let first = self.reach(&Subject::of(String::new(), Default::default(), flags[0]), &Part::of(flag));
                self.variable_mut(flag).value = first.expect("it has one place, in a cell");
            }
        }
    }

    /// Leaves the cells outside the mask without a model, and their voltage as it began, whatever a stimulus would do.
    pub fn freeze_outside(&mut self, voltage: Slot) {
        let Some(inside) = self.inside(voltage.0) else { return };
        let (rate, mut pieces) = (self.variable(voltage).value.clone(), Vec::new());
        for flag in self.models.flags.iter().map(|flags| flags[0]).collect::<Vec<_>>() {
            let value = &mut self.variable_mut(flag).value;
            *value = Operator::And.of([value.clone(), inside.clone()]);
            pieces.extend([flag.1.into(), rate.clone()]);
        }
        pieces.push(0.0.into());
        self.variable_mut(voltage).value = Operator::Piecewise.of(pieces);
    }

    /// The number of the model whose cells alone have the variable.
    pub fn model_of(&self, slot: Slot) -> Option<usize> {
        self.models.owner((slot.0, self.variable(slot).only_in?))
    }

    /// The flag of the one model whose variables an expression reads, unless it tells the regions apart itself.
    pub fn only_in(&self, class: ClassId, expr: &Expr) -> Option<VariableId> {
        let reads = self.reads(class, expr);
        let mut models = reads.iter().filter_map(|&slot| self.model_of(slot));
        let only = models.next().filter(|&first| models.all(|model| model == first))?;
        let flag = self.models.flags[only].iter().find(|flag| flag.0 == class)?;
        reads.iter().all(|&slot| self.models.owner(slot).is_none()).then_some(flag.1)
    }
}
