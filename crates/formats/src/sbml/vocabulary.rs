//! The elements and attributes of SBML's core and `comp`, so that a misspelt one is not passed over.

use blastema_diagnostics::{Problem, nearest};

use crate::xml::{self, Node, XmlFile};

/// What each element may hold, apart from notes, annotations and the lists of its replacements.
const CONTENT: &[(&str, &[&str])] = &[
    (
        "model",
        &[
            "listOfFunctionDefinitions",
            "listOfUnitDefinitions",
            "listOfCompartmentTypes",
            "listOfSpeciesTypes",
            "listOfCompartments",
            "listOfSpecies",
            "listOfParameters",
            "listOfInitialAssignments",
            "listOfRules",
            "listOfConstraints",
            "listOfReactions",
            "listOfEvents",
            "listOfSubmodels",
            "listOfPorts",
        ],
    ),
    ("listOfFunctionDefinitions", &["functionDefinition"]),
    ("listOfUnitDefinitions", &["unitDefinition"]),
    ("unitDefinition", &["listOfUnits"]),
    ("listOfUnits", &["unit"]),
    ("listOfCompartmentTypes", &["compartmentType"]),
    ("listOfSpeciesTypes", &["speciesType"]),
    ("listOfCompartments", &["compartment"]),
    ("listOfSpecies", &["species"]),
    ("listOfParameters", &["parameter"]),
    ("listOfLocalParameters", &["localParameter"]),
    ("listOfInitialAssignments", &["initialAssignment"]),
    ("listOfRules", &["assignmentRule", "rateRule", "algebraicRule"]),
    ("listOfConstraints", &["constraint"]),
    ("listOfReactions", &["reaction"]),
    ("reaction", &["listOfReactants", "listOfProducts", "listOfModifiers", "kineticLaw"]),
    ("listOfReactants", &["speciesReference"]),
    ("listOfProducts", &["speciesReference"]),
    ("listOfModifiers", &["modifierSpeciesReference"]),
    ("speciesReference", &["stoichiometryMath"]),
    ("kineticLaw", &["listOfParameters", "listOfLocalParameters"]),
    ("listOfEvents", &["event"]),
    ("event", &["trigger", "delay", "priority", "listOfEventAssignments"]),
    ("listOfEventAssignments", &["eventAssignment"]),
    ("listOfSubmodels", &["submodel"]),
    ("submodel", &["listOfDeletions"]),
    ("listOfDeletions", &["deletion"]),
    ("listOfPorts", &["port"]),
];

pub const READ_WITH_PARENT: [&str; 7] =
    ["notes", "annotation", "math", "message", "listOfReplacedElements", "replacedBy", "sBaseRef"];

const ATTRIBUTES: &str = "boundaryCondition charge compartment compartmentType constant conversionFactor denominator \
    exponent extentConversionFactor fast formula hasOnlySubstanceUnits id idRef initialAmount initialConcentration \
    initialValue kind metaIdRef metaid modelRef multiplier name offset outside persistent portRef reversible sboTerm \
    scale size spatialDimensions spatialSizeUnits species speciesType stoichiometry substanceUnits symbol \
    timeConversionFactor timeUnits unitRef units useValuesFromTriggerTime value variable";

pub fn content_of(tag: &str) -> &'static [&'static str] {
    CONTENT.iter().find(|(known, _)| *known == tag).map_or(&[], |(_, allowed)| allowed)
}

/// An attribute that is like none of SBML's is taken for some editor's own.
pub fn misspelt_attributes(file: &XmlFile, node: Node) -> Vec<Problem> {
    let names = node.attributes().filter(|attribute| attribute.namespace().is_none()).map(|attribute| attribute.name());
    let unknown = names.filter(|&name| ATTRIBUTES.split(' ').all(|known| known != name));
    let problem = |name| {
        let help = format!("did you mean `{}`?", nearest(name, ATTRIBUTES.split(' '))?);
        Some(file.problem(node, format!("`<{}>` has no attribute `{name}`", xml::tag(node))).help(help))
    };
    unknown.filter_map(problem).collect()
}
