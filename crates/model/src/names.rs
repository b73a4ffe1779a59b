//! The names by which users address variables.
//!
//! They are kept apart from the classes because the two do not line up: one class may serve many differently
//! named modules, and a template's names are not repeated for each of its instances.

use crate::{ClassId, Unit, VariableId};

#[derive(Clone, Debug, Default)]
pub struct Names {
    /// In the order of the default output.
    pub groups: Vec<NameGroup>,
}

/// Every quantity exists in every member. Its full name is `quantity@member`, or just `quantity` in a member
/// without a name.
#[derive(Clone, Debug)]
pub struct NameGroup {
    pub quantities: Vec<Quantity>,
    pub members: Vec<Member>,
    /// How the members' classes number the quantities. Most groups have one.
    pub placements: Vec<Placement>,
}

#[derive(Clone, Debug)]
pub struct Quantity {
    /// The readable name, used for column titles. Unique in the model.
    pub title: String,
    /// Another name that is accepted, such as PHML's `module-id:name`.
    pub key: Option<String>,
    pub unit: Unit,
    /// Set where this is only another name for a quantity listed elsewhere, such as a CellML variable that
    /// receives its value through a connection. Listings and the default output leave it out.
    pub alias: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    /// The readable name, unique in the group; empty for the only member of a group without instances.
    pub title: String,
    /// Another name that is accepted, such as a PHML instance's id.
    pub key: Option<String>,
    /// An index into the group's placements.
    pub placement: u32,
    pub instance: u32,
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub class: ClassId,
    /// One for each of the group's quantities.
    pub variables: Vec<VariableId>,
}
