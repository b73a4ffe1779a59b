//! The keys of an experiment file.

use std::path::Path;

use blastema_diagnostics::{Problem, Problems};

use crate::document::{Document, Item, Table, beside, read_toml};
use crate::measure::measures;
use crate::pacing::Beats;
use crate::{
    ArrayFile, Effect, Electrode, Equation, Experiment, Field, Given, Layout, Network, Options, Population, Region,
    Stimulus, Tissue, method_named, precision_named,
};

const FORMAT: u64 = 1;

impl Experiment {
    /// Reads as much of a file as makes sense, so that the rest can be checked against the model in the same pass.
    /// The experiment may be run only if there are no problems.
    pub fn read(path: &Path) -> (Self, Problems) {
        match read_toml(path) {
            Ok(text) => Self::parse(path, &text),
            Err(problem) => (Self::default(), problem.into()),
        }
    }

    /// Like [`Self::read`], for the text of the file at `path`.
    pub fn parse(path: &Path, text: &str) -> (Self, Problems) {
        let document = Document::new(path, text);
        let folder = path.parent().unwrap_or(Path::new(""));
        let experiment = document.parse(text).map(|root| experiment(document.root(&root), folder));
        (experiment.unwrap_or_default(), document.into_problems())
    }
}

fn experiment(mut root: Table, folder: &Path) -> Experiment {
    if let Some(item) = root.optional("format")
        && item.whole(1).is_some_and(|format| format.value != FORMAT)
    {
        item.report(format!("this version of Blastema reads only format {FORMAT}"));
        return Experiment::default();
    }
    let model = root.required("model").and_then(|item| item.path(folder));
    let mut options = root.optional("time").and_then(|item| item.table()).map(time).unwrap_or_default();
    let (layout, cells_are_known) = layout(&mut root, folder);
    options.set = equations(root.optional("set"));
    let regions = root.optional("region").map(|item| item.list()).unwrap_or_default();
    let regions = regions.iter().filter_map(|item| Region::read(item.table()?, folder)).collect();
    let define = equations(root.optional("define"));
    let stimuli = root.optional("stimulus").map(|item| item.list()).unwrap_or_default();
    let stimuli = stimuli.iter().filter_map(|item| stimulus(item.table()?)).collect();
    options.read_records(root.optional("record"), folder, cells_are_known);
    let network = root.optional("network").and_then(|item| {
        if cells_are_known && !matches!(layout, Layout::Population(_)) {
            item.report("a network joins the cells of a [population]; give that a `size`");
        }
        Network::read(item.table()?, folder).filter(|_| matches!(layout, Layout::Population(_)))
    });
    let fields = root.optional("fields").map(|item| item.entries()).unwrap_or_default();
    let fields = fields.iter().filter_map(|item| Some((item.key.clone(), array_file(item, folder)?))).collect();
    let electrodes = root.optional("ecg").map_or(vec![], |item| electrodes(&item, &layout));
    let initial = root.optional("initial").and_then(|item| item.path(folder));
    let off = |item: Item| match item.as_text() {
        Some(name) => Some(item.given(Some(name.to_owned()))),
        None => item.flag()?.then(|| item.given(None)),
    };
    let stimuli_off = root.optional("stimulus_off").iter().flat_map(Item::list).filter_map(off).collect();

    let mut experiment = Experiment {
        model,
        initial,
        layout,
        rows: vec![],
        network,
        regions,
        electrodes,
        fields,
        define,
        stimuli_off,
        stimuli,
        measures: vec![],
        options,
    };
    let beats = root.optional("pacing").and_then(|item| Beats::read(item.table()?, &mut experiment));
    if let Some(table) = root.optional("measure").and_then(|item| item.table()) {
        experiment.measures = measures(table, beats.as_ref());
    }
    root.finish();
    experiment
}

fn electrodes(item: &Item, layout: &Layout) -> Vec<Electrode> {
    if !matches!(layout, Layout::Tissue(_)) {
        item.report("only a [tissue] has a pseudo-ECG");
        return vec![];
    }
    item.entries().iter().filter_map(Electrode::read).collect()
}

fn array_file(item: &Item, folder: &Path) -> Option<Given<ArrayFile>> {
    let whole = |text: &str| ArrayFile { path: beside(folder, text), name: None };
    Some(item.text()?.map(|text| ArrayFile::named(&text, folder).unwrap_or_else(|| whole(&text))))
}

fn time(mut table: Table) -> Options {
    let options = Options {
        length: table.optional("length").and_then(|item| item.numeric()),
        step: table.optional("step").and_then(|item| item.numeric()),
        method: table.optional("method").and_then(|item| item.checked(method_named(&item.text()?.value))),
        relative_tolerance: table.optional("rtol").and_then(|item| item.numeric()),
        absolute_tolerance: table.optional("atol").and_then(|item| item.numeric()),
        tables: table.optional("tables").and_then(|item| Some(item.given(item.flag()?))),
        precision: table.optional("precision").and_then(|item| item.checked(precision_named(&item.text()?.value))),
        ..Options::default()
    };
    table.finish();
    options
}

/// Also says whether the cells' number and places could be read.
fn layout(root: &mut Table, folder: &Path) -> (Layout, bool) {
    let (population_item, tissue_item) = (root.optional("population"), root.optional("tissue"));
    if let (Some(_), Some(item)) = (&population_item, &tissue_item) {
        item.report("an experiment has either [population] or [tissue], not both");
    }
    let population =
        population_item.as_ref().and_then(|item| Population::read(item.table()?, item.given(()).origin, folder));
    match (tissue_item.as_ref().and_then(Item::table).map(|table| tissue(table, folder)), population) {
        (Some(tissue), _) => {
            let complete = tissue.shape.is_some() && tissue.spacing.is_some();
            (Layout::Tissue(Box::new(tissue)), complete)
        }
        (None, Some(population)) => (Layout::Population(Box::new(population)), true),
        (None, None) => (Layout::Single, population_item.is_none() && tissue_item.is_none()),
    }
}

fn field(item: &Item, folder: &Path) -> Option<Field> {
    match item.as_text().and_then(|text| ArrayFile::named(text, folder)) {
        Some(file) => Some(Field::Array(file)),
        None => Some(Field::Formula(item.numeric()?.value)),
    }
}

fn tissue(mut table: Table, folder: &Path) -> Tissue {
    let shape = table.required("shape").and_then(|item| {
        let sizes = item.each(|size| Some(size.whole(1)?.value))?;
        item.checked(if sizes.len() <= 3 { Ok(sizes) } else { Err(Problem::new("a tissue has at most three sizes")) })
    });
    let spacing = table.required("spacing").and_then(|item| item.numeric());
    let voltage = table.required("voltage").and_then(|item| item.text());
    let mask = table.optional("mask").and_then(|item| Some(item.given(field(&item, folder)?)));
    let fibres = table.optional("fibres");
    let diffusivity = table.required("diffusivity").and_then(|item| {
        let values = item.each(|value| field(value, folder))?;
        if fibres.is_some() {
            let problem = Problem::new("with `fibres`, give two values: along them and across");
            return item.checked(if values.len() == 2 { Ok(values) } else { Err(problem) });
        }
        let axes = shape.as_ref().map_or(values.len(), |shape| shape.value.len());
        let problem = Problem::new(format!("expected one value, or one for each of the {axes} sizes of `shape`"));
        item.checked(if [1, axes].contains(&values.len()) { Ok(values) } else { Err(problem) })
    });
    let fibres = fibres.and_then(|item| Some(item.given(item.each(|value| field(value, folder))?)));
    table.finish();
    Tissue { shape, spacing, voltage, diffusivity, mask, fibres }
}

pub(crate) fn equations(item: Option<Item>) -> Vec<Equation> {
    let leaves = item.and_then(|item| item.table()).map(Table::leaves).unwrap_or_default();
    // A wrong formula is replaced, so that its name is still checked and still known to other formulas.
    let equation = |item: Item| Equation { formula: item.numeric().unwrap_or(item.given(0.0.into())), name: item.key };
    leaves.into_iter().map(equation).collect()
}

fn stimulus(mut table: Table) -> Option<Stimulus> {
    let start = table.required("start").and_then(|item| item.numeric());
    let duration = table.required("duration").and_then(|item| item.numeric());
    let region = table.optional("where").and_then(|item| item.numeric());
    let (period, count) = (table.optional("period"), table.optional("count"));
    let count = count.and_then(|item| {
        let count = item.whole(1)?.value;
        if count > 1 && period.is_none() {
            item.report("more than one pulse needs a `period`");
        }
        Some(count)
    });
    let period = period.and_then(|item| item.numeric());
    let variable = table.optional("variable");
    let effect = match (table.optional("value"), table.optional("rate")) {
        (Some(value), None) if variable.is_some() => Some((Effect::Value, value)),
        (None, Some(rate)) => Some((Effect::Rate, rate)),
        _ => {
            table.report("give either `variable` and `value`, or `rate`");
            None
        }
    };
    table.finish();
    let (effect, strength) = effect?;
    let strength = strength.numeric();
    let variable = match variable {
        Some(item) => Some(item.text()?),
        None => None,
    };
    Some(Stimulus { start: start?, duration: duration?, period, count, region, variable, effect, strength: strength? })
}
