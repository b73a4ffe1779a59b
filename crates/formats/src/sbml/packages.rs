//! Level 3 packages. `comp` is read. Some only describe a model and are passed over. Any other is refused if the
//! file uses it; declaring its namespace is not enough, since editors declare all that they know.

use std::collections::BTreeSet;

use blastema_diagnostics::Problems;

use crate::xml::{self, Node, XmlFile};

/// Of `distrib` the elements describe uncertainty, while its functions are refused as unknown symbols.
const DESCRIPTIVE: [&str; 6] = ["layout", "render", "groups", "req", "distrib", "fbc"];

/// The name in `http://www.sbml.org/sbml/level3/version1/NAME/version1`.
fn package(namespace: Option<&str>) -> Option<&str> {
    let name = namespace?.split_once("sbml.org/sbml/level3/")?.1.split('/').nth(1)?;
    (name != "core").then_some(name)
}

pub fn is_decoration(node: Node) -> bool {
    package(node.tag_name().namespace()).is_some_and(|name| DESCRIPTIVE.contains(&name))
}

pub fn check(file: &XmlFile, root: Node) -> Result<(), Problems> {
    let (mut problems, mut seen) = (Problems::default(), BTreeSet::new());
    let mut pending: Vec<Node> = xml::elements(root).collect();
    let mut has_rates = false;
    let mut flux_balance = None;
    while let Some(node) = pending.pop() {
        has_rates |= matches!(xml::tag(node), "kineticLaw" | "rateRule");
        let namespaces = node.attributes().map(|attribute| attribute.namespace()).chain([node.tag_name().namespace()]);
        for name in namespaces.filter_map(package).filter(|&name| name != "comp") {
            let constrains = ["listOfObjectives", "listOfFluxBounds"].contains(&xml::tag(node));
            if name == "fbc" && (constrains || flux_balance.is_none()) {
                flux_balance = Some((node, constrains));
            } else if !DESCRIPTIVE.contains(&name) && seen.insert(name) {
                problems.push(file.problem(node, format!("the SBML package `{name}` is not supported")));
            }
        }
        if !matches!(xml::tag(node), "annotation" | "notes" | "math") {
            pending.extend(node.children().rev().filter(Node::is_element));
        }
    }
    // In a kinetic model, `fbc` is the usual home of charges and chemical formulas.
    if let Some((node, _)) = flux_balance.filter(|&(_, constrains)| constrains || !has_rates) {
        problems.push(file.problem(node, "the SBML package `fbc` (flux balance) is not supported"));
    }
    let required = root.attributes().filter(|attribute| attribute.name() == "required" && attribute.value() == "true");
    for namespace in required.filter_map(|attribute| attribute.namespace()).filter(|&n| package(Some(n)).is_none()) {
        problems.push(file.problem(root, format!("the SBML package `{namespace}` is not supported")));
    }
    problems.or(())
}
