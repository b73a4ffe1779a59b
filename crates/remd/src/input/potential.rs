//! `[potential]`, with its parameters for each species and each pair.

use std::collections::BTreeSet;

use blastema_compiler::Curve;
use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::document::{Item, Table};
use blastema_experiment::{Formula, Given};
use blastema_model::{Expr, VariableId};

use super::system::Matter;
use super::{Reader, choice};
use crate::cell::power;
use crate::potential::{Pair, Potential, Truncation, mie, morse};
use crate::units::{Dimension, Units};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    LennardJones,
    Wca,
    Mie,
    Morse,
    Expression,
}

const KINDS: [(&str, Kind); 5] = [
    ("lennard-jones", Kind::LennardJones),
    ("wca", Kind::Wca),
    ("mie", Kind::Mie),
    ("morse", Kind::Morse),
    ("expression", Kind::Expression),
];

const TRUNCATIONS: [(&str, Truncation); 5] = [
    ("none", Truncation::None),
    ("cut", Truncation::Cut),
    ("shift", Truncation::Shift),
    ("force-shift", Truncation::ForceShift),
    ("tail", Truncation::Tail),
];

/// Each pair of species has its own value of each.
const MOST_PARAMETERS: usize = 256;

/// The parameters that one table gives.
pub type Values = Vec<Option<f64>>;

/// The potential, before the species are known.
pub struct Form {
    kind: Given<Kind>,
    /// The user's own parameters, which follow the built-in ones.
    own_names: Vec<String>,
    curve: Option<Curve>,
    truncation: Option<Given<Truncation>>,
    cutoff: Option<Given<f64>>,
    values: Values,
    pairs: Vec<Override>,
}

struct Override {
    between: Given<Vec<String>>,
    values: Values,
    cutoff: Option<Given<f64>>,
}

impl Form {
    fn built_in(&self) -> &'static [(&'static str, Dimension)] {
        if self.kind.value == Kind::Morse {
            &[("epsilon", Dimension::Energy), ("r0", Dimension::Length), ("alpha", Dimension::InverseLength)]
        } else {
            &[("epsilon", Dimension::Energy), ("sigma", Dimension::Length)]
        }
    }

    fn names(&self) -> Vec<&str> {
        self.built_in().iter().map(|(name, _)| *name).chain(self.own_names.iter().map(String::as_str)).collect()
    }

    fn lower(&self, formula: &Formula) -> Result<Expr, Problem> {
        match formula {
            Formula::Amount(amount) => Units::Physical.convert(amount, Dimension::Number).map(Expr::Number),
            Formula::Apply(operator, operands) => {
                Ok(operator.of(operands.iter().map(|operand| self.lower(operand)).collect::<Result<Vec<_>, _>>()?))
            }
            Formula::Name { text, .. } => {
                let names = [vec!["r"], self.names()].concat();
                match names.iter().position(|name| name == text) {
                    Some(index) => Ok(VariableId(index as u32).into()),
                    None if text == "pi" => Ok(std::f64::consts::PI.into()),
                    None => Err(Problem::new(format!("unknown name `{text}`"))
                        .help(format!("the names are {}; `parameters` declares more", names.join(", ")))
                        .suggest(text, names)),
                }
            }
        }
    }

    pub fn warnings(&self, matter: &Matter) -> Problems {
        let Some(uncut) = self.truncation.as_ref().filter(|given| given.value == Truncation::None) else {
            return Problems::default();
        };
        let cutoffs = self.cutoff.iter().chain(self.pairs.iter().flat_map(|pair| &pair.cutoff));
        let unused = cutoffs.map(|given| given.origin.problem("it has no effect with `truncation = \"none\"`"));
        let message = "in a periodic box only the nearest image counts, so the force jumps at half the box";
        Problems(unused.chain(matter.cell.map(|_| uncut.origin.problem(message))).collect())
    }
}

impl Reader<'_> {
    pub(super) fn form(&self, mut table: Table) -> Option<Form> {
        let item = table.required("kind")?;
        let kind = item.given(choice(&item, &KINDS)?);
        let mut form = Form {
            kind,
            own_names: vec![],
            curve: None,
            truncation: None,
            cutoff: None,
            values: vec![],
            pairs: vec![],
        };
        if form.kind.value == Kind::Expression {
            for item in table.optional("parameters").and_then(|item| item.table()).map_or(vec![], Table::leaves) {
                if item.key == "r" || form.names().contains(&item.key.as_str()) {
                    item.report("this name is built in; `epsilon` and `sigma` are set beside `kind`");
                } else if form.own_names.len() == MOST_PARAMETERS {
                    item.report(format!("a potential may have up to {MOST_PARAMETERS} parameters of its own"));
                    return None;
                } else {
                    form.own_names.push(item.key);
                }
            }
        }
        form.values = self.values(&mut table, &form);
        let expression = match form.kind.value {
            Kind::LennardJones | Kind::Wca => Some(mie(12.0, 6.0)),
            Kind::Morse => Some(morse()),
            Kind::Mie => table.required("exponents").and_then(|item| {
                match item.each(|item| self.positive(item, Dimension::Number))?[..] {
                    [repulsion, attraction] if repulsion > attraction => Some(mie(repulsion, attraction)),
                    _ => item
                        .checked(Err(Problem::new("expected two, the larger first, as in [12, 6]")))
                        .map(|e| e.value),
                }
            }),
            Kind::Expression => table
                .required("energy")
                .and_then(|item| Some(item.checked(form.lower(&item.numeric::<Formula>()?.value))?.value)),
        };
        form.curve = expression.map(|expression| Curve::new(&expression).expect("a formula has only operators"));

        if form.kind.value == Kind::Wca {
            form.truncation = Some(item.given(Truncation::Shift));
        } else {
            let truncation = table.required("truncation");
            form.truncation = truncation.and_then(|item| Some(item.given(choice(&item, &TRUNCATIONS)?)));
        }
        form.cutoff = self.cutoff(&mut table, &form);
        let pairs = table.optional("pair").map_or(vec![], |item| item.list());
        form.pairs = pairs.iter().filter_map(|item| self.pair(item, &form)).collect();
        table.finish();
        Some(form)
    }

    /// A wrong one is NaN.
    fn cutoff(&self, table: &mut Table, form: &Form) -> Option<Given<f64>> {
        let item = table.optional("cutoff")?;
        if form.kind.value == Kind::Wca {
            item.report("WCA is always cut at its minimum");
        }
        Some(item.given(self.positive(&item, Dimension::Length).unwrap_or(f64::NAN)))
    }

    /// A wrong one is NaN.
    pub(super) fn values(&self, table: &mut Table, form: &Form) -> Values {
        let mut values = Values::new();
        for &(name, dimension) in form.built_in() {
            values.push(table.optional(name).map(|item| match self.quantity(&item, dimension) {
                Some(Given { value: 0.0, .. }) if name == "epsilon" => 0.0,
                given => given.and_then(|_| self.positive(&item, dimension)).unwrap_or(f64::NAN),
            }));
        }
        let names = form.names();
        values.resize(names.len(), None);
        let own = (form.kind.value == Kind::Expression).then(|| table.optional("parameters")?.table());
        for item in own.flatten().map_or(vec![], Table::leaves) {
            let unknown = || Problem::new("[potential] does not declare this parameter").suggest(&item.key, &names);
            if let Some(index) = item.checked(names.iter().position(|name| *name == item.key).ok_or_else(unknown)) {
                values[index.value] =
                    Some(self.quantity(&item, Dimension::Number).map_or(f64::NAN, |given| given.value));
            }
        }
        values
    }

    fn pair(&self, item: &Item, form: &Form) -> Option<Override> {
        let mut table = item.table()?;
        let between = table.required("between").and_then(|item| {
            let names = item.each(|item| Some(item.text()?.value))?;
            item.checked(if names.len() == 2 { Ok(names) } else { Err(Problem::new("expected two species")) })
        });
        let (values, cutoff) = (self.values(&mut table, form), self.cutoff(&mut table, form));
        table.finish();
        Some(Override { between: between?, values, cutoff })
    }

    pub(super) fn potential(&self, form: &Form, matter: &Matter) -> Option<Potential> {
        let names: Vec<&str> = matter.species.iter().map(|species| species.name.value.as_str()).collect();
        let mut problems = Problems::default();
        let mut given = BTreeSet::new();
        for Override { between, .. } in &form.pairs {
            for name in between.value.iter().filter(|name| !names.contains(&name.as_str())) {
                problems.push(between.origin.problem(format!("there is no species `{name}`")).suggest(name, &names));
            }
            let (a, b) = (&between.value[0], &between.value[1]);
            if !given.insert((a.min(b), a.max(b))) {
                problems.push(between.origin.problem("this pair is given twice"));
            }
        }
        let count = names.len();
        let pairs: Result<Vec<_>, _> =
            (0..count * count).map(|k| self.mix(form, matter, [k / count, k % count])).collect();
        let pairs = problems.note(pairs).filter(|pairs| {
            pairs.iter().all(|pair| pair.parameters.iter().chain([&pair.cutoff]).all(|value| !value.is_nan()))
        });
        let potential = pairs.zip(form.curve.clone()).zip(form.truncation.as_ref()).map(|((pairs, curve), given)| {
            let is_lennard_jones = matches!(form.kind.value, Kind::LennardJones | Kind::Wca);
            let potential = Potential { curve, is_lennard_jones, truncation: given.value, pairs };
            let is_finite = |pair: &Pair| {
                let distance = if pair.cutoff.is_finite() { pair.cutoff } else { pair.parameters[1] };
                potential.at(pair, distance).iter().all(|value| value.is_finite())
            };
            if potential.energy_scale() == 0.0 {
                problems.push(form.kind.origin.problem("`epsilon` is 0 for every pair"));
            } else if !potential.pairs.iter().all(is_finite) {
                problems.push(
                    form.kind.origin.problem("the energy or its slope is not finite at the cut-off or at `sigma`"),
                );
            } else if given.value == Truncation::Tail && matter.cell.is_none() {
                problems.push(given.origin.problem("a tail correction needs a periodic box"));
            } else if given.value == Truncation::Tail && !potential.has_finite_tail() {
                problems.push(given.origin.problem("a tail correction needs an energy that falls as 1/r^4 or faster"));
            }
            potential
        });
        problems.0.into_iter().for_each(|problem| self.document.report(problem));
        potential
    }

    /// A pair's own values come first, then the mixing rules of Lorentz and Berthelot.
    fn mix(&self, form: &Form, matter: &Matter, kinds: [usize; 2]) -> Result<Pair, Problem> {
        let species = kinds.map(|kind| &matter.species[kind]);
        let own = form.pairs.iter().find(|pair| pair.joins(&species[0].name.value, &species[1].name.value));
        let parameter = |(index, name): (usize, &str)| {
            let has_default = index < 2 && (self.units == Units::Reduced || form.kind.value == Kind::Expression);
            let shared = form.values[index].or(has_default.then_some(1.0));
            let [a, b] = species.map(|species| species.values.get(index).copied().flatten().or(shared));
            let mixed = a.zip(b).map(|(a, b)| if index == 0 && a != b { (a * b).sqrt() } else { (a + b) / 2.0 });
            let missing = || form.kind.origin.problem(format!("this potential needs `{name}`"));
            own.and_then(|pair| pair.values[index]).or(mixed).ok_or_else(missing)
        };
        let parameters = form.names().into_iter().enumerate().map(parameter).collect::<Result<Vec<_>, _>>()?;

        let Some(truncation) = &form.truncation else { return Ok(Pair { parameters, cutoff: f64::NAN }) };
        let cutoff = match own.and_then(|pair| pair.cutoff.clone()).or(form.cutoff.clone()) {
            _ if truncation.value == Truncation::None => return Ok(Pair { parameters, cutoff: f64::INFINITY }),
            _ if form.kind.value == Kind::Wca => {
                Given { value: parameters[1] * power(2.0, 1.0 / 6.0), origin: form.kind.origin.clone() }
            }
            cutoff => cutoff.ok_or_else(|| truncation.origin.problem("it needs a `cutoff`"))?,
        };
        match matter.cell.map(|cell| cell.least_side() / 2.0) {
            Some(half) if cutoff.value > half * (1.0 + 1e-14) => Err(cutoff
                .origin
                .problem(format!("the cut-off {} is more than half the box, which is {half:.6}", cutoff.value))
                .help("shorten the cut-off, or use more atoms")),
            _ => Ok(Pair { parameters, cutoff: cutoff.value }),
        }
    }
}

impl Override {
    fn joins(&self, first: &str, second: &str) -> bool {
        self.between.value == [first, second] || self.between.value == [second, first]
    }
}
