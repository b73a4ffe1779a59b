//! One SBML file as plain data.

use std::rc::Rc;

use blastema_diagnostics::{Location, candidates};
use blastema_model::Unit;
use rustc_hash::FxHashMap;

use super::math::Math;

pub struct Document {
    pub main: Option<Rc<Definition>>,
    /// What a submodel can name, the main model included.
    pub models: FxHashMap<String, Source>,
}

#[derive(Clone)]
pub enum Source {
    Here(Rc<Definition>),
    External { href: String, model: Option<String>, location: Location },
}

/// A `model` or a `modelDefinition`.
pub struct Definition {
    pub name: String,
    pub time_unit: Unit,
    pub conversion_factor: Option<String>,
    /// A parent comes before its children.
    pub elements: Vec<Element>,
    pub ids: FxHashMap<(Space, String), usize>,
}

/// The sets within which identifiers are unique.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Meta,
    Port,
    Unit,
    /// The parameters of this kinetic law.
    Local(usize),
}

pub struct Element {
    pub kind: Kind,
    pub id: Option<String>,
    pub location: Location,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// A size, a value, a stoichiometry, or a species' initial amount or concentration.
    pub value: Option<f64>,
    pub constant: bool,
    /// Of a species, that of its amount.
    pub unit: Unit,
    pub math: Option<Math>,
    pub replacements: Vec<Replacement>,
}

pub enum Kind {
    Function {
        parameters: Vec<String>,
    },
    Compartment {
        is_point: bool,
    },
    Species(Species),
    Parameter,
    LocalParameter,
    Reaction {
        fast: bool,
    },
    /// A reactant or a product. Its math is a `stoichiometryMath`.
    Participant {
        species: String,
        is_product: bool,
    },
    KineticLaw,
    InitialAssignment(String),
    AssignmentRule(String),
    RateRule(String),
    AlgebraicRule,
    Constraint,
    Event {
        values_from_trigger_time: bool,
    },
    Trigger {
        initially_true: bool,
        persistent: bool,
    },
    Delay,
    Priority,
    EventAssignment(String),
    Submodel {
        model: String,
        time_factor: Option<String>,
        extent_factor: Option<String>,
    },
    Deletion(Reference),
    Port(Reference),
    /// It can be referred to, but has no effect on a simulation.
    Inert,
}

pub struct Species {
    pub compartment: String,
    pub starts_as_concentration: bool,
    pub only_substance: bool,
    pub boundary: bool,
    pub conversion_factor: Option<String>,
}

/// A path to an element: every step but the last names a submodel.
pub struct Reference {
    pub steps: Vec<(Space, String)>,
    pub location: Location,
}

pub struct Replacement {
    pub submodel: String,
    pub reference: Reference,
    /// Whether it is the referenced element that stays, as with `replacedBy`.
    pub yields: bool,
    pub factor: Option<String>,
}

impl Definition {
    pub fn find(&self, space: Space, id: &str) -> Option<usize> {
        self.ids.get(&(space, id.to_owned())).copied()
    }

    pub fn ids_in(&self, wanted: Space) -> impl Iterator<Item = &str> {
        candidates(self.ids.keys()).filter(move |(space, _)| *space == wanted).map(|(_, id)| &**id)
    }
}
