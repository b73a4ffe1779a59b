//! The values that instances give to quantities of their template at time 0.

use std::collections::BTreeMap;

use blastema_model::{Class, Expr, VariableId};

use super::definitions::{self, Purpose, is_blank};
use super::quantities::{Contents, Declared};
use super::structure::{Instance, Structure};
use super::{Node, Report, find, items};

/// For each overridden quantity, as (module, variable), the value in each instance that gives one.
pub type Overrides = BTreeMap<(usize, VariableId), Vec<Option<f64>>>;

pub fn read(report: &mut Report, structure: &Structure, contents: &[Contents]) -> Overrides {
    let mut overrides = Overrides::new();
    for instance in &structure.instances {
        let count = structure.templates[instance.template as usize].instances.len();
        for target in items(instance.node, "target-module-set", "target-module") {
            let mut quantities = items(target, "target-physical-quantity-set", "target-physical-quantity").peekable();
            let module = quantities.peek().and_then(|_| target_module(report, structure, instance, target));
            let Some(module) = module else { continue };
            for node in quantities {
                for (variable, value) in read_values(report, &contents[module], node).unwrap_or_default() {
                    let values = overrides.entry((module, variable)).or_insert_with(|| vec![None; count]);
                    if values[instance.ordinal as usize].replace(value).is_some_and(|earlier| earlier != value) {
                        let name = &contents[module].variables[variable.index()].name;
                        report.error(node, format!("this instance gives `{name}` two different values"));
                    }
                }
            }
        }
    }
    overrides
}

fn target_module(report: &mut Report, structure: &Structure, instance: &Instance, target: Node) -> Option<usize> {
    let index = structure.module(report, target, "module-id")?;
    let module = &structure.modules[index];
    if module.template != Some(instance.template as usize) {
        report.error(target, format!("the module `{}` is not part of this instance's template", module.name));
        return None;
    }
    Some(index)
}

fn read_values(report: &mut Report, contents: &Contents, node: Node) -> Option<Vec<(VariableId, f64)>> {
    let id = report.id(node, "physical-quantity-id")?;
    let Some(&declared) = contents.by_id.get(&id) else {
        report.error(node, format!("the target module has no physical quantity {id}"));
        return None;
    };
    let Declared::Variable(block) = declared else { return None };
    let given = ["initial-value", "implementation"].into_iter().filter_map(|part| find(node, &[part, "definition"]));
    let given: Vec<Node> = given.filter(|&definition| !is_blank(definition)).collect();
    let (name, values) =
        (contents.name_of(block), definitions::read(report, contents, *given.first()?, block, Purpose::Start).values);
    let number = |(variable, value)| if let Expr::Number(value) = value { Some((variable, value)) } else { None };
    match (block.ids().zip(values).map(number).collect(), given.len()) {
        (Some(numbers), 1) => return Some(numbers),
        (_, 1) => report.error(given[0], format!("an instance can only set `{name}` to a number")),
        _ => report.error(given[1], format!("an instance can only set the value of `{name}` at time 0, and only once")),
    }
    None
}

pub fn apply(class: &mut Class, variable: VariableId, values: &[Option<f64>]) {
    let original = class.variable(variable).at_start().clone();
    let initial = if let Expr::Number(original) = original {
        class.add_column(values.iter().map(|value| value.unwrap_or(original)).collect())
    } else {
        // Filling the gaps with a value that is given keeps it a plain number if all who give one agree.
        let filler = values.iter().find_map(|&value| value).unwrap_or_default();
        let given = class.add_column(values.iter().map(|value| value.unwrap_or(filler)).collect());
        match class.add_column(values.iter().map(|value| value.is_some().into()).collect()) {
            Expr::Number(_) => given,
            is_given => Expr::select(is_given, given, original),
        }
    };
    class.variables[variable.index()].initial = Some(initial);
}
