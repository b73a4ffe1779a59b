//! The equations of the quantities, and the events.

use blastema_diagnostics::Problems;
use blastema_model::{Class, Event, EventAssignment, Expr, Operator, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::document::{Element, Kind};
use super::fast::{self, Equilibria};
use super::hierarchy::PartId;
use super::lower::{FAULTY, Lowering, Measure, divided, times};
use super::roles::Driver;
use super::substitute::Substitution;
use super::symbols::Symbol;

pub fn class(lowering: Lowering, warnings: &mut Problems) -> Result<Class, Problems> {
    let hierarchy = lowering.hierarchy;
    let mut assembler = Assembler { lowering, equilibria: Equilibria::default(), warnings };
    let symbols = assembler.lowering.symbols;
    let quantities = || hierarchy.all().filter_map(|(part, element)| Some((part, element, *symbols.get(&part)?)));
    quantities().for_each(|(part, element, symbol)| assembler.define(part, element, symbol));
    for (part, element) in hierarchy.live() {
        match element.kind {
            Kind::Event { values_from_trigger_time } => assembler.event(part, values_from_trigger_time),
            Kind::Constraint => assembler.warnings.push(hierarchy.problem(part, "the `<constraint>` is not checked")),
            _ => {}
        }
    }
    hierarchy.live().for_each(|(part, element)| assembler.check_value(part, element));

    let Assembler { lowering: Lowering { mut class, problems, .. }, equilibria, .. } = assembler;
    problems.or(())?;
    size_from_concentrations(&mut class, quantities().map(|(.., symbol)| symbol));
    equilibria.impose(&mut class);
    Ok(class)
}

struct Assembler<'a, 'w> {
    lowering: Lowering<'a>,
    equilibria: Equilibria,
    warnings: &'w mut Problems,
}

impl Assembler<'_, '_> {
    fn define(&mut self, part: PartId, element: &Element, symbol: Symbol) {
        let start = self.start(part, element, symbol);
        let lowering = &mut self.lowering;
        let (role, value, initial) = match lowering.roles[&part].driver {
            Driver::None => (Role::Constant, start, None),
            Driver::Assignment(law) if matches!(element.kind, Kind::Reaction { .. }) => {
                let extent = lowering.factor(lowering.hierarchy.instance_of(law), Measure::Extent);
                (Role::Algebraic, divided(times(lowering.math(law), extent), lowering.time_factor(law)), None)
            }
            Driver::Assignment(rule) => (Role::Algebraic, lowering.assigned(rule), None),
            Driver::Algebraic(rule) => {
                // Not 0, at which products and quotients are singular.
                let guess = if self.has_start(part, element) { start } else { 1.0.into() };
                (Role::Implicit, self.lowering.math(rule), Some(guess))
            }
            Driver::Rate(rule) => (Role::State, self.rate_by_rule(rule, symbol), Some(start)),
            Driver::Reactions => (Role::State, self.rate_by_reactions(part, element, symbol), Some(start)),
        };
        let variable = &mut self.lowering.class.variables[symbol.stored.index()];
        (variable.role, variable.value, variable.initial) = (role, value, initial);
    }

    fn has_start(&self, part: PartId, element: &Element) -> bool {
        element.value.is_some() || self.lowering.roles[&part].initial_assignment.is_some()
    }

    /// The stored variable's value at time 0.
    fn start(&mut self, part: PartId, element: &Element, symbol: Symbol) -> Expr {
        let assignment = self.lowering.roles[&part].initial_assignment;
        let value = assignment.map(|assignment| self.lowering.assigned(assignment)).unwrap_or_else(|| {
            Expr::Number(element.value.unwrap_or(match element.kind {
                Kind::Compartment { .. } | Kind::Participant { .. } => 1.0,
                Kind::Reaction { .. } => 0.0,
                _ => f64::NAN,
            }))
        });
        let (Kind::Species(species), Some(dissolved)) = (&element.kind, symbol.dissolved) else { return value };
        let is_concentration =
            if assignment.is_some() { !species.only_substance } else { species.starts_as_concentration };
        if is_concentration || !species.only_substance {
            self.lowering.used.get_mut().insert(dissolved.compartment);
        }
        match (is_concentration, symbol.stored == dissolved.concentration) {
            (true, false) => value * dissolved.size,
            (false, true) => value / dissolved.size,
            _ => value,
        }
    }

    fn rate_by_rule(&mut self, rule: PartId, symbol: Symbol) -> Expr {
        let rate = divided(self.lowering.assigned(rule), self.lowering.time_factor(rule));
        let Some(dissolved) = symbol.dissolved.filter(|_| symbol.stored != symbol.meaning) else { return rate };
        let growth = self.lowering.rate(dissolved.compartment, rule);
        rate * dissolved.size + self.lowering.or_faulty(growth) * dissolved.concentration
    }

    fn rate_by_reactions(&mut self, part: PartId, element: &Element, symbol: Symbol) -> Expr {
        let hierarchy = self.lowering.hierarchy;
        let factor = self.conversion_factor(part, element);
        let mut terms = Vec::new();
        for &participant in &self.lowering.roles[&part].participations {
            let Some(reaction) = hierarchy.parent(participant).and_then(|part| self.lowering.symbols.get(&part)) else {
                continue;
            };
            let count = self.lowering.value(participant).unwrap_or(FAULTY);
            let is_product = matches!(hierarchy.element(participant).kind, Kind::Participant { is_product: true, .. });
            let signed = |term: Expr| if is_product { term } else { -term };
            if fast::is_in_fast_reaction(hierarchy, participant) {
                self.check_steady(participant);
                self.equilibria.add(reaction.meaning, symbol.stored, signed(times(count, factor.clone())));
            } else {
                terms.push(signed(times(reaction.meaning.into(), (count != 1.0.into()).then_some(count))));
            }
        }
        match terms.len() {
            0 => 0.0.into(),
            1 => times(terms.remove(0), factor),
            _ => times(Operator::Add.of(terms), factor),
        }
    }

    /// An extent gives the change in a species only while the stoichiometry stands still.
    fn check_steady(&mut self, participant: PartId) {
        if super::roles::varies_continuously(self.lowering.hierarchy, self.lowering.roles, participant) {
            let message = "a fast reaction whose stoichiometry changes continuously is not supported";
            self.lowering.problems.push(self.lowering.hierarchy.problem(participant, message));
        }
    }

    /// The species' own, else that of the nearest model around it that has one.
    fn conversion_factor(&mut self, part: PartId, element: &Element) -> Option<Expr> {
        if let Kind::Species(species) = &element.kind
            && let Some(name) = &species.conversion_factor
        {
            return Some(self.lowering.name(part, name));
        }
        let hierarchy = self.lowering.hierarchy;
        let instance = |part| &hierarchy.instances[hierarchy.instance_of(part)];
        std::iter::successors(Some(part), |&inner| instance(inner).submodel)
            .find_map(|user| Some(self.lowering.name(user, instance(user).definition.conversion_factor.as_ref()?)))
    }

    fn event(&mut self, part: PartId, values_from_trigger_time: bool) {
        let lowering = &mut self.lowering;
        let hierarchy = lowering.hierarchy;
        let mut event = Event {
            location: Some(hierarchy.element(part).location.clone()),
            values_from_trigger_time,
            ..Event::new(hierarchy.title(part), FAULTY)
        };
        let (mut has_trigger, mut assigned) = (false, FxHashSet::default());
        for (child, element) in hierarchy.children(part).filter(|(_, element)| element.math.is_some()) {
            let value = lowering.assigned(child);
            match &element.kind {
                &Kind::Trigger { initially_true, persistent } => {
                    (event.trigger, event.initially_true, event.persistent) = (value, initially_true, persistent);
                    has_trigger = true;
                }
                Kind::Delay => event.delay = Some(times(value, lowering.time_factor(child))),
                Kind::Priority => event.priority = Some(value),
                Kind::EventAssignment(name) => {
                    let target = hierarchy.resolve(child, name).ok();
                    let Some(symbol) = target.and_then(|target| lowering.symbols.get(&target)) else { continue };
                    if !assigned.insert(symbol.stored) {
                        lowering.problems.push(hierarchy.problem(child, format!("the event assigns `{name}` twice")));
                    }
                    let dissolved = symbol.dissolved.filter(|_| symbol.stored != symbol.meaning);
                    let factor = dissolved.map(|dissolved| dissolved.size.into());
                    event.assignments.push(EventAssignment { variable: symbol.stored, value, factor });
                }
                _ => {}
            }
        }
        if has_trigger {
            lowering.class.events.push(event);
        }
    }

    /// Reports a quantity that is needed and that nothing gives a value.
    fn check_value(&mut self, part: PartId, element: &Element) {
        let Some(role) = self.lowering.roles.get(&part).filter(|_| !self.has_start(part, element)) else { return };
        let is_needed = match role.driver {
            Driver::Assignment(_) | Driver::Algebraic(_) => false,
            Driver::Rate(_) | Driver::Reactions => true,
            Driver::None => {
                self.lowering.used.get_mut().contains(&part) || matches!(element.kind, Kind::Reaction { .. })
            }
        };
        if !is_needed {
            return;
        }
        let hierarchy = self.lowering.hierarchy;
        let fault = |message| hierarchy.problem(part, format!("`{}` {message}", hierarchy.title(part)));
        match &element.kind {
            Kind::Compartment { .. } => self.warnings.push(fault("has no size; 1 is used")),
            Kind::Reaction { .. } => self.warnings.push(fault("has no kinetic law; its rate is 0")),
            Kind::Participant { species, .. } => {
                self.warnings
                    .push(hierarchy.problem(part, format!("`{species}` has no stoichiometry here; 1 is used")));
            }
            Kind::Species(_) => self.lowering.problems.push(fault("has no initial amount or concentration")),
            _ => self.lowering.problems.push(fault("has no value")),
        }
    }
}

/// A compartment's initial size may be computed from the initial concentration of a species in it. That must not
/// take the way through the amount, which needs the size.
fn size_from_concentrations(class: &mut Class, symbols: impl Iterator<Item = Symbol>) {
    let mut by_size = std::collections::BTreeMap::<_, FxHashMap<_, _>>::new();
    for dissolved in symbols.filter_map(|symbol| symbol.dissolved) {
        let size = class.variable(dissolved.size);
        if let Expr::Apply(Operator::Multiply, factors) = class.variable(dissolved.amount).at_start()
            && let [concentration, last] = &factors[..]
            && *last == dissolved.size.into()
            && !class.variable(dissolved.amount).restates
            && size.role != Role::Algebraic
            && !matches!(size.at_start(), Expr::Number(_))
        {
            by_size.entry(dissolved.size).or_default().insert(dissolved.concentration, concentration.clone());
        }
    }
    for (size, concentrations) in by_size {
        Substitution::new(concentrations, |_| true).apply_to_start(class, size);
    }
}
