//! `[define]`: new algebraic variables.

use blastema_diagnostics::Problem;
use blastema_model::{Probe, Role, Unit, Variable};
use rustc_hash::FxHashMap;

use crate::Equation;
use crate::draft::{Draft, ONLY_MEMBER, Place, Subject};
use crate::formula::KEYWORDS;
use crate::lower::{BUILT_IN, Scope};

impl<'a> Draft<'a> {
    /// Definitions may use one another in any order.
    pub fn define(&mut self, equations: &[Equation]) {
        let passes = passes(equations);
        let mut order: Vec<usize> = (0..equations.len()).collect();
        order.sort_by_key(|&index| passes[index].unwrap_or(usize::MAX));
        for index in order {
            match passes[index] {
                Some(_) => self.define_one(&equations[index]),
                None => self.problems.push(equations[index].formula.origin.problem("the definition is circular")),
            }
        }
    }

    fn define_one(&mut self, Equation { name, formula }: &Equation) {
        let is_word = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        if !is_word
            || BUILT_IN.iter().chain(&KEYWORDS).any(|word| word == name)
            || name.starts_with("model.")
            || self.defined.contains_key(name)
        {
            let problem = Problem::new("this name cannot be defined");
            let help = "use letters, digits and `_`, and no name that expressions have built in";
            return self.problems.push(formula.origin.blame(problem.help(help)));
        }

        // It lives beside the variable with the most instances that it mentions.
        let mentioned = formula.value.names().into_iter().filter_map(|(name, _)| self.known(name));
        let anywhere = || self.names.listed().next().map(|selection| Subject::from(selection).first_place());
        let Some(home) = mentioned.rev().max_by_key(|subject| subject.places.len()).or_else(anywhere) else {
            return self.problems.push(formula.origin.problem("the model has no variables"));
        };
        let mut defined = Subject { title: name.clone(), unit: Unit::default(), alias: false, places: Vec::new() };
        for part in home.parts() {
            let scope = Scope { part: &part, unit: None, default: None, in_time: true };
            defined.unit = self.unit_of(&formula.value, scope).unwrap_or_default();
            let value = self.lower(formula, scope).unwrap_or(0.0.into());
            let value = self.within(&part, value, 0.0.into());
            let (unit, location) = (defined.unit.clone(), formula.origin.location.clone());
            let only_in = self.only_in(part.slot.0, &value);
            let variable = Variable { unit, location, only_in, ..Variable::new(name, Role::Algebraic, value) };
            let variable = self.add(part.slot.0, variable);
            defined.places.extend(part.places.iter().map(|place| Place {
                member: if home.places.len() == 1 { &ONLY_MEMBER } else { place.member },
                probe: Probe { variable, ..place.probe },
            }));
        }
        self.defined.insert(name.clone(), defined);
    }
}

/// In which pass through the list each equation can be defined, going from top to bottom. `None` if it depends on a
/// loop.
fn passes(equations: &[Equation]) -> Vec<Option<usize>> {
    let places: FxHashMap<&str, usize> = equations.iter().map(|equation| equation.name.as_str()).zip(0..).collect();
    let (mut readers, mut waiting) = (vec![Vec::new(); equations.len()], vec![0; equations.len()]);
    for (reader, equation) in equations.iter().enumerate() {
        for &read in equation.formula.value.names().iter().filter_map(|(name, _)| places.get(name)) {
            readers[read].push(reader);
            waiting[reader] += 1;
        }
    }
    let mut passes = vec![0; equations.len()];
    let mut ready: Vec<usize> = (0..equations.len()).filter(|&index| waiting[index] == 0).collect();
    while let Some(read) = ready.pop() {
        for &reader in &readers[read] {
            passes[reader] = passes[reader].max(passes[read] + usize::from(reader < read));
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    passes.into_iter().zip(waiting).map(|(pass, waiting)| (waiting == 0).then_some(pass)).collect()
}

impl Subject<'_> {
    fn first_place(mut self) -> Self {
        self.places.truncate(1);
        self
    }
}
