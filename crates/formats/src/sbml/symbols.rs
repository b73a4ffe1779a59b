//! The variables of each quantity, and the names that users have for them.
//!
//! A species has two, its amount and its concentration. One is stored and the other restates it. The amount is stored
//! unless a rule gives the concentration, because it is the amount that reactions change and that a change of
//! volume leaves alone.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{
    Class, ClassId, Expr, Member, NameGroup, Names, Placement, Quantity, Role, Unit, Variable, VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::document::{Kind, Species};
use super::hierarchy::{Hierarchy, PartId};
use super::roles::{Driver, Roles};
use super::units::quotient;

#[derive(Clone, Copy)]
pub struct Symbol {
    /// What the id means in mathematics.
    pub meaning: VariableId,
    /// What has the initial value and the equation.
    pub stored: VariableId,
    /// Of a species in a compartment that has a size.
    pub dissolved: Option<Dissolved>,
}

#[derive(Clone, Copy)]
pub struct Dissolved {
    pub amount: VariableId,
    pub concentration: VariableId,
    pub compartment: PartId,
    pub size: VariableId,
}

pub type Symbols = FxHashMap<PartId, Symbol>;

/// A bare stoichiometry has no symbol, and stays a number in its reaction.
pub fn declare(hierarchy: &Hierarchy, roles: &Roles, class: &mut Class, problems: &mut Problems) -> Symbols {
    let mut symbols = Symbols::default();
    for (part, element) in hierarchy.all() {
        let Some(role) = roles.get(&part) else { continue };
        let is_changed = role.driver != Driver::None || role.initial_assignment.is_some() || role.set_by_events;
        if element.id.is_some() || is_changed {
            let variable = Variable::new(hierarchy.title(part), Role::Constant, f64::NAN.into());
            let id = class.add(Variable {
                unit: element.unit.clone(),
                location: Some(element.location.clone()),
                ..variable
            });
            symbols.insert(part, Symbol { meaning: id, stored: id, dissolved: None });
        }
    }
    for (part, element) in hierarchy.all() {
        if let (Kind::Species(species), true) = (&element.kind, symbols.contains_key(&part)) {
            problems.note(dissolve(hierarchy, roles, class, &mut symbols, part, species));
        }
    }
    symbols
}

fn dissolve(
    hierarchy: &Hierarchy,
    roles: &Roles,
    class: &mut Class,
    symbols: &mut Symbols,
    part: PartId,
    species: &Species,
) -> Result<(), Problem> {
    let compartment = hierarchy.resolve(part, &species.compartment)?;
    let container = hierarchy.element(compartment);
    match container.kind {
        Kind::Compartment { is_point: true } if container.value.is_none() => return Ok(()),
        // `comp` lets a parameter replace a compartment.
        Kind::Compartment { .. } | Kind::Parameter => {}
        _ => return Err(hierarchy.problem(part, format!("`{}` is not a compartment", species.compartment))),
    }
    let (amount, size) = (symbols[&part].meaning, symbols[&compartment].meaning);
    let own = class.variable(amount);
    let unit = quotient(&own.unit, &container.unit);
    let concentration = class.add(Variable { name: format!("[{}]", own.name), unit, ..own.clone() });

    let stores_concentration = !species.only_substance
        && match roles[&part].driver {
            Driver::Assignment(_) | Driver::Algebraic(_) => true,
            Driver::Rate(_) => !roles[&compartment].set_by_events,
            Driver::None | Driver::Reactions => false,
        };
    let (stored, restated, value) = if stores_concentration {
        (concentration, amount, Expr::from(concentration) * size)
    } else {
        (amount, concentration, Expr::from(amount) / size)
    };
    let restated = &mut class.variables[restated.index()];
    (restated.role, restated.value, restated.restates) = (Role::Algebraic, value, true);
    let meaning = if species.only_substance { amount } else { concentration };
    symbols.insert(
        part,
        Symbol { meaning, stored, dissolved: Some(Dissolved { amount, concentration, compartment, size }) },
    );
    Ok(())
}

/// The names, and what each id means in mathematics. A replaced part's name is another for its successor, unless a
/// conversion factor sets them apart. Of several, the outermost is listed.
pub fn names(hierarchy: &Hierarchy, symbols: &Symbols, class: &Class) -> (Names, FxHashMap<String, String>) {
    let named = hierarchy.all().filter(|(_, element)| element.id.is_some()).filter_map(|(part, _)| {
        let (survivor, conversions) = hierarchy.survivor(part);
        Some((part, *symbols.get(&survivor).filter(|_| conversions.is_empty())?))
    });
    let (mut quantities, mut variables, mut meanings) = (Vec::new(), Vec::new(), FxHashMap::default());
    let mut listed = FxHashSet::default();
    for (part, symbol) in named {
        // An id such as `a__x` can clash with `x` in the submodel `a`.
        let mut id = hierarchy.title(part);
        while meanings.contains_key(&id) {
            id.push('_');
        }
        let mut own = vec![(id.clone(), symbol.dissolved.map_or(symbol.meaning, |dissolved| dissolved.amount))];
        own.extend(symbol.dissolved.map(|dissolved| (format!("[{id}]"), dissolved.concentration)));
        for (title, variable) in own {
            if variable == symbol.meaning {
                meanings.insert(id.clone(), title.clone());
            }
            let unit: Unit = class.variable(variable).unit.clone();
            quantities.push(Quantity { title, key: None, unit, alias: !listed.insert(variable) });
            variables.push(variable);
        }
    }
    let placements = vec![Placement { class: ClassId(0), variables }];
    (Names { groups: vec![NameGroup { quantities, members: vec![Member::default()], placements }] }, meanings)
}
