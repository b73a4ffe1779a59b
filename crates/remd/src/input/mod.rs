//! Reads a run file, reporting all its problems in one pass. `docs/remd.md` lists the keys.

mod potential;
mod system;

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_experiment::document::{Document, Item, Table, read_toml};
use blastema_experiment::{Amount, Given};

use crate::cell::power;
use crate::formats::Format;
use crate::potential::Potential;
use crate::setup::{Dynamics, Exchange, Minimise, Output, Setup};
use crate::units::{Dimension, Units};

const FORMAT: u64 = 1;
/// Over all replicas, so that every index fits 32 bits.
const MOST_ATOMS: u64 = 1 << 28;
const MOST_RUNGS: u64 = 1 << 14;
const MOST_STEPS: u64 = 1 << 52;

impl Setup {
    pub fn load(file: &Path) -> Result<Self, Problems> {
        Self::parse(file, &read_toml(file)?)
    }

    /// Whether a file is meant as a run file, rather than as an experiment on a model.
    pub fn recognises(file: &Path) -> bool {
        let is_toml = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let has_keys = |text: String| {
            let entries = Document::new(file, &text).parse(&text);
            entries.is_some_and(|root| ["system", "potential"].into_iter().any(|key| root.get(key).is_some()))
        };
        is_toml && file.is_file() && read_toml(file).is_ok_and(has_keys)
    }

    /// `file` names the text in messages, and paths are relative to it.
    pub fn parse(file: &Path, text: &str) -> Result<Self, Problems> {
        let document = Document::new(file, text);
        let setup = document.parse(text).and_then(|entries| {
            let mut root = document.root(&entries);
            root.optional("format").and_then(|format| count(&format, 1, FORMAT));
            let choices = [Units::Reduced, Units::Physical].map(|units| (units.name(), units));
            let units = root.optional("units").map_or(Some(Units::Reduced), |units| choice(&units, &choices))?;
            let setup = Reader { document: &document, file, units }.setup(&mut root);
            root.finish();
            setup
        });
        let mut problems = document.into_problems();
        problems.0.sort_by_key(|problem| problem.location.as_ref().map(|at| (*at.file != *file, at.line)));
        problems.or(setup).map(|setup| setup.expect("whatever is missing has been reported"))
    }
}

fn choice<T: Copy>(item: &Item, choices: &[(&str, T)]) -> Option<T> {
    let text = item.text()?.value;
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    let unknown = || Problem::new(format!("`{text}` is not one of {}", names.join(", "))).suggest(&text, &names);
    let found = choices.iter().find(|(name, _)| *name == text);
    Some(item.checked(found.map(|(_, value)| *value).ok_or_else(unknown))?.value)
}

fn count(item: &Item, least: u64, most: u64) -> Option<u64> {
    let number = item.whole(least)?.value;
    let too_large = || Problem::new(format!("the most that is supported is {most}"));
    Some(item.checked((number <= most).then_some(number).ok_or_else(too_large))?.value)
}

/// Readers give `None` only after reporting a problem. A wrong optional value gives way to the default, so that the
/// rest can still be checked.
struct Reader<'a> {
    document: &'a Document,
    file: &'a Path,
    units: Units,
}

impl Reader<'_> {
    fn setup(&self, root: &mut Table) -> Option<Setup> {
        let mut table = |key| root.required(key).and_then(|item| item.table());
        let [system, potential, dynamics, exchange] = ["system", "potential", "dynamics", "exchange"].map(&mut table);
        let [minimise, output] = ["minimise", "output"].map(|key| root.optional(key).and_then(|item| item.table()));
        let species = root.optional("species").map_or(vec![], |item| item.list());

        let dynamics = dynamics.and_then(|table| self.dynamics(table));
        let exchange = exchange.and_then(|table| self.exchange(table));
        let form = potential.and_then(|table| self.form(table));
        let declared: Vec<_> = species.iter().map(|item| self.species(item, form.as_ref())).collect();
        let declared = declared.into_iter().collect::<Option<Vec<_>>>();
        let seed = dynamics.map_or(0, |dynamics| dynamics.seed);
        let replicas = exchange.as_ref().map_or(1, |exchange| exchange.ladders * exchange.temperatures.len() as u64);
        let matter = system.and_then(|table| self.matter(table, declared.as_deref(), seed, replicas));
        let potential = form.as_ref().zip(matter.as_ref()).and_then(|(form, matter)| self.potential(form, matter));
        let minimise = self.minimise(minimise, potential.as_ref());
        let output = self.output(output, exchange.as_ref().map(|exchange| exchange.every), &minimise);

        let (matter, potential) = (matter?, potential?);
        let inputs =
            [self.file.to_owned()].into_iter().chain(matter.source.iter().map(|source| source.file.clone())).collect();
        let mut warnings = form?.warnings(&matter);
        let system = matter.into_system(&potential);
        let (units, dynamics, exchange) = (self.units, dynamics?, exchange?);
        if dynamics.damping_time.is_none() && exchange.enabled && exchange.temperatures.len() > 1 {
            let problem = Problem::new("without a thermostat, exchanges sample no known ensemble");
            warnings.push(problem.help("set `scheme = \"none\"` in [exchange]").at(Location::whole_file(self.file)));
        }
        Some(Setup { units, system, potential, dynamics, exchange, minimise, output, inputs, warnings })
    }

    fn check_total(&self, atoms: usize, replicas: u64) -> Option<()> {
        if replicas.saturating_mul(atoms as u64) > MOST_ATOMS {
            let message = format!("{replicas} replicas of {atoms} atoms are over {MOST_ATOMS} atoms in all");
            self.document.report(Problem::new(message).at(Location::whole_file(self.file)));
            return None;
        }
        Some(())
    }

    fn quantity(&self, item: &Item, dimension: Dimension) -> Option<Given<f64>> {
        item.checked(self.units.convert(&item.numeric::<Amount>()?.value, dimension))
    }

    fn positive(&self, item: &Item, dimension: Dimension) -> Option<f64> {
        let number = self.quantity(item, dimension)?.value;
        let checked = match number {
            1e-20..=1e20 => Ok(number),
            ..=0.0 => Err(Problem::new(format!("expected a positive number, not {number}"))),
            _ => Err(Problem::new(format!("{number:e} is out of range")).help("use reduced or physical units")),
        };
        Some(item.checked(checked)?.value)
    }

    fn path(&self, item: &Item) -> Option<PathBuf> {
        Some(item.path(self.file.parent().unwrap_or(self.file))?.value)
    }

    fn dynamics(&self, mut table: Table) -> Option<Dynamics> {
        let step = table.required("step").and_then(|item| self.positive(&item, Dimension::Time));
        let steps = table.required("steps").and_then(|item| count(&item, 0, MOST_STEPS));
        let equilibration = table.optional("equilibration").and_then(|item| count(&item, 0, MOST_STEPS)).unwrap_or(0);
        let seed = table.optional("seed").and_then(|item| count(&item, 0, (1 << 53) - 1)).unwrap_or(0);
        let thermostats = [("langevin", true), ("none", false)];
        let is_damped = table.optional("thermostat").and_then(|item| choice(&item, &thermostats)).unwrap_or(true);
        let time = table.optional("damping_time");
        time.iter().filter(|_| !is_damped).for_each(|item| item.report("it has no effect without a thermostat"));
        let time = time.and_then(|item| self.positive(&item, Dimension::Time)).unwrap_or(1.0);
        table.finish();
        Some(Dynamics { step: step?, equilibration, steps: steps?, damping_time: is_damped.then_some(time), seed })
    }

    fn exchange(&self, mut table: Table) -> Option<Exchange> {
        let temperatures = table.required("temperatures").and_then(|item| self.temperatures(&item));
        let every = table.optional("every").and_then(|item| count(&item, 1, MOST_STEPS)).unwrap_or(100);
        let ladders = table.optional("ladders").and_then(|item| count(&item, 1, MOST_ATOMS)).unwrap_or(1);
        let schemes = [("neighbours", true), ("none", false)];
        let enabled = table.optional("scheme").and_then(|item| choice(&item, &schemes)).unwrap_or(true);
        table.finish();
        Some(Exchange { temperatures: temperatures?, every, ladders, enabled })
    }

    fn temperatures(&self, item: &Item) -> Option<Vec<f64>> {
        let temperature = |item: &Item| self.positive(item, Dimension::Temperature);
        let temperatures = if item.is_table() {
            let mut table = item.table()?;
            let [from, to] = ["from", "to"].map(|key| table.required(key).and_then(|item| temperature(&item)));
            let rungs = table.required("count").and_then(|item| count(&item, 2, MOST_RUNGS));
            table.finish();
            let (from, to, last) = (from?, to?, rungs? - 1);
            (0..last).map(|rung| from * power(to / from, rung as f64 / last as f64)).chain([to]).collect()
        } else {
            item.each(temperature)?
        };
        if !temperatures.is_sorted() {
            item.report("they must go from the lowest to the highest");
        } else if temperatures.len() as u64 > MOST_RUNGS {
            item.report(format!("a ladder may have up to {MOST_RUNGS}"));
        }
        Some(temperatures)
    }

    fn minimise(&self, table: Option<Table>, potential: Option<&Potential>) -> Minimise {
        let tolerance = potential.map_or(0.0, |potential| 1e-6 * potential.energy_scale() / potential.length_scale());
        let usual = Minimise { start: false, every: None, iterations: 2000, tolerance };
        let Some(mut table) = table else { return usual };
        let [start, every, iterations, tolerance] =
            ["start", "every", "iterations", "tolerance"].map(|key| table.optional(key));
        if start.is_none() && every.is_none() {
            table.report("say when, with `start = true` or with `every`");
        }
        table.finish();
        Minimise {
            start: start.and_then(|item| item.flag()).unwrap_or(false),
            every: every.and_then(|item| count(&item, 1, MOST_STEPS)),
            iterations: iterations.and_then(|item| count(&item, 1, MOST_STEPS)).unwrap_or(usual.iterations),
            tolerance: tolerance.and_then(|item| self.positive(&item, Dimension::Number)).unwrap_or(usual.tolerance),
        }
    }

    fn output(&self, table: Option<Table>, sample_every: Option<u64>, minimise: &Minimise) -> Output {
        let Some(mut table) = table else { return Output::default() };
        let mut file = |key, formats: &[Format]| {
            let item = table.optional(key)?;
            if key == "minimum" && !minimise.is_used() {
                item.report("nothing is minimised without a [minimise] table");
            }
            let path = self.path(&item)?;
            item.checked(Format::among(&path, formats)).map(|_| path)
        };
        let [by_temperature, by_walker] =
            ["by_temperature", "by_walker"].map(|key| file(key, &[Format::Xyz, Format::Dcd]));
        let (reduced_potentials, minimum) =
            (file("reduced_potentials", &[Format::Npy]), file("minimum", &[Format::Xyz]));
        let sample_every = sample_every.unwrap_or(1);
        let frame_every = table.optional("frame_every").and_then(|item| {
            let steps = count(&item, 1, MOST_STEPS)?;
            if steps % sample_every != 0 {
                item.report(format!("it must be a multiple of the {sample_every} steps between exchanges"));
            }
            Some(steps)
        });
        let frame_ladders = table.optional("frame_ladders").and_then(|item| count(&item, 1, u64::MAX)).unwrap_or(1);
        table.finish();
        let frame_every = frame_every.unwrap_or(sample_every);
        Output { by_temperature, by_walker, frame_every, frame_ladders, reduced_potentials, minimum }
    }
}
