//! What determines each quantity: nothing, a rule, reactions, or an algebraic rule that is matched to it.

use blastema_diagnostics::{Problem, Problems};
use rustc_hash::{FxHashMap, FxHashSet};

use super::document::Kind;
use super::hierarchy::{Hierarchy, PartId};
use super::math::{Atom, Math};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Driver {
    /// Only events change it.
    #[default]
    None,
    /// The part that holds the mathematics, which may be a kinetic law or a `stoichiometryMath`.
    Assignment(PartId),
    Rate(PartId),
    Algebraic(PartId),
    Reactions,
}

#[derive(Clone, Default)]
pub struct Role {
    pub driver: Driver,
    pub initial_assignment: Option<PartId>,
    pub set_by_events: bool,
    /// The reactants and products through which reactions change a species.
    pub participations: Vec<PartId>,
}

pub type Roles = FxHashMap<PartId, Role>;

pub fn is_quantity(kind: &Kind) -> bool {
    can_be_assigned(kind) || matches!(kind, Kind::LocalParameter | Kind::Reaction { .. })
}

fn can_be_assigned(kind: &Kind) -> bool {
    matches!(kind, Kind::Compartment { .. } | Kind::Species(_) | Kind::Parameter | Kind::Participant { .. })
}

/// A role for each live quantity.
pub fn assign(hierarchy: &Hierarchy, problems: &mut Problems, warnings: &mut Problems) -> Roles {
    let quantities = hierarchy.live().filter(|(_, element)| is_quantity(&element.kind));
    let mut roles: Roles = quantities.map(|(part, _)| (part, Role::default())).collect();
    let with_math = || hierarchy.live().filter(|(_, element)| element.math.is_some());
    for (part, _) in with_math() {
        problems.note(apply_math(hierarchy, &mut roles, part, warnings));
    }
    for (part, element) in hierarchy.live() {
        if let Kind::Participant { species, .. } = &element.kind {
            problems.note(participate(hierarchy, &mut roles, part, species));
        }
    }
    let algebraic = with_math().filter(|(_, element)| matches!(element.kind, Kind::AlgebraicRule));
    match_unknowns(hierarchy, &mut roles, &algebraic.map(|(part, _)| part).collect::<Vec<_>>(), problems);
    roles
}

fn apply_math(hierarchy: &Hierarchy, roles: &mut Roles, part: PartId, warnings: &mut Problems) -> Result<(), Problem> {
    let kind = &hierarchy.element(part).kind;
    let target = match kind {
        Kind::InitialAssignment(name)
        | Kind::AssignmentRule(name)
        | Kind::RateRule(name)
        | Kind::EventAssignment(name) => {
            let target = hierarchy.resolve(part, name)?;
            if !can_be_assigned(&hierarchy.element(target).kind) {
                let message = format!("`{name}` is not a species, compartment, parameter or stoichiometry");
                return Err(hierarchy.problem(part, message));
            }
            target
        }
        Kind::KineticLaw => hierarchy.parent(part).unwrap_or(part),
        Kind::Participant { .. } => part,
        _ => return Ok(()),
    };
    let (title, role) = (hierarchy.title(target), roles.entry(target).or_default());
    let fault = |message: &str| hierarchy.problem(part, format!("`{title}` {message}"));
    match kind {
        Kind::InitialAssignment(_) if role.initial_assignment.is_some() => Err(fault("has two initial assignments"))?,
        Kind::InitialAssignment(_) => role.initial_assignment = Some(part),
        Kind::EventAssignment(_) => role.set_by_events = true,
        _ if role.driver != Driver::None => Err(fault("has two rules"))?,
        Kind::RateRule(_) => role.driver = Driver::Rate(part),
        _ => role.driver = Driver::Assignment(part),
    }
    let changes = matches!(kind, Kind::AssignmentRule(_) | Kind::RateRule(_) | Kind::EventAssignment(_));
    if changes && hierarchy.element(target).constant {
        warnings.push(fault("is declared constant, but is changed here"));
    }
    match role.driver {
        Driver::Assignment(_) if role.set_by_events => Err(fault("has an assignment rule, so no event can change it")),
        Driver::Assignment(_) if role.initial_assignment.is_some() => {
            Err(fault("has both an assignment rule and an initial assignment"))
        }
        _ => Ok(()),
    }
}

fn participate(hierarchy: &Hierarchy, roles: &mut Roles, participant: PartId, name: &str) -> Result<(), Problem> {
    let target = hierarchy.resolve(participant, name)?;
    let element = hierarchy.element(target);
    let fault = |message: &str| hierarchy.problem(participant, format!("`{}` {message}", hierarchy.title(target)));
    let Kind::Species(species) = &element.kind else { return Err(fault("is not a species")) };
    let role = roles.entry(target).or_default();
    if species.boundary {
        return Ok(());
    }
    let conflict = match role.driver {
        Driver::None | Driver::Reactions if !element.constant => {
            role.driver = Driver::Reactions;
            role.participations.push(participant);
            return Ok(());
        }
        Driver::None => "is constant, but this reaction would change it",
        _ => "has a rule, but this reaction would change it too",
    };
    Err(fault(conflict).help("give the species `boundaryCondition=\"true\"`"))
}

/// Gives each rule an unknown by augmenting paths. Where there is a choice, those that are tried first stay matched.
fn match_unknowns(hierarchy: &Hierarchy, roles: &mut Roles, rules: &[PartId], problems: &mut Problems) {
    let (mut rules_of, mut direct) = (FxHashMap::<PartId, Vec<PartId>>::default(), FxHashSet::default());
    for &rule in rules {
        direct.extend(mentions(hierarchy, rule));
        let (mut pending, mut seen) = (mentions(hierarchy, rule), FxHashSet::default());
        while let Some(part) = pending.pop() {
            let element = hierarchy.element(part);
            match roles.get(&part).filter(|_| seen.insert(part)) {
                Some(Role { driver: Driver::Assignment(math), .. }) => pending.extend(mentions(hierarchy, *math)),
                Some(Role { driver: Driver::None, set_by_events: false, .. })
                    if can_be_assigned(&element.kind) && !element.constant =>
                {
                    rules_of.entry(part).or_default().push(rule);
                }
                _ => {}
            }
        }
    }
    let mut candidates: Vec<PartId> = rules_of.keys().copied().collect();
    candidates.sort_by_key(|&part| {
        let has_value = hierarchy.element(part).value.is_some();
        (has_value || roles[&part].initial_assignment.is_some(), !direct.contains(&part), part)
    });
    let mut unknown_of = FxHashMap::default();
    candidates.into_iter().for_each(|candidate| augment(candidate, &rules_of, &mut unknown_of));
    for &rule in rules {
        match unknown_of.get(&rule) {
            Some(&unknown) => roles.entry(unknown).or_default().driver = Driver::Algebraic(rule),
            None => problems.push(
                (hierarchy.problem(rule, "the model is overdetermined: this algebraic rule has no unknown left"))
                    .help("an unknown has `constant=\"false\"`, and no other rule, reaction or event changes it"),
            ),
        }
    }
}

fn augment(candidate: PartId, rules_of: &FxHashMap<PartId, Vec<PartId>>, unknown_of: &mut FxHashMap<PartId, PartId>) {
    // For each rule reached: the unknown that would take it, and the rule that this would give up.
    let mut takers = FxHashMap::<PartId, (PartId, Option<PartId>)>::default();
    let mut pending = vec![(candidate, None)];
    while let Some((unknown, held)) = pending.pop() {
        for &rule in &rules_of[&unknown] {
            if takers.contains_key(&rule) {
                continue;
            }
            takers.insert(rule, (unknown, held));
            let Some(&holder) = unknown_of.get(&rule) else {
                let path = std::iter::successors(Some(rule), |rule| takers[rule].1);
                return unknown_of.extend(path.map(|rule| (rule, takers[&rule].0)));
            };
            pending.push((holder, Some(rule)));
        }
    }
}

/// The parts that an element's mathematics names.
fn mentions(hierarchy: &Hierarchy, part: PartId) -> Vec<PartId> {
    let atoms = hierarchy.element(part).math.iter().flat_map(|math| &math.atoms);
    atoms
        .filter_map(|atom| if let Atom::Name(name) = atom { hierarchy.resolve(part, name).ok() } else { None })
        .collect()
}

/// Whether a quantity may change between events.
pub fn varies_continuously(hierarchy: &Hierarchy, roles: &Roles, quantity: PartId) -> bool {
    let (mut pending, mut seen) = (vec![quantity], FxHashSet::default());
    while let Some(part) = pending.pop() {
        match roles.get(&part).filter(|_| seen.insert(part)).map_or(Driver::None, |role| role.driver) {
            Driver::None => {}
            Driver::Assignment(rule) if !hierarchy.element(rule).math.as_ref().is_some_and(Math::reads_time) => {
                pending.extend(mentions(hierarchy, rule));
            }
            _ => return true,
        }
    }
    false
}
