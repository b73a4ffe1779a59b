//! The physical quantities of one functional unit, as variables numbered within it.

use blastema_diagnostics::Problem;
use blastema_model::{Assignment, Expr, Moment, Reduction, Role, Variable, VariableId};
use rustc_hash::FxHashMap;

use super::definitions::{self, Purpose, is_blank};
use super::structure::Module;
use super::{Node, Report, Units, find, items};
use crate::xml;

const TYPES: [&str; 7] =
    ["state", "variable-parameter", "static-parameter", "timeseries", "nominal", "morphology", "func-expression"];

#[derive(Default)]
pub struct Contents<'a> {
    /// Named as in the module. One that reads a port, or whose definition is faulty, has NaN for its value.
    pub variables: Vec<Variable>,
    pub readers: Vec<Reader<'a>>,
    pub by_id: FxHashMap<i32, Declared>,
    pub by_name: FxHashMap<String, Declared>,
}

#[derive(Clone, Copy)]
pub enum Declared {
    Variable(VariableId),
    /// A quantity that does no harm until it is used, with the reason why it cannot be.
    Unusable(&'static str),
    /// A quantity that has been refused, so that its uses need no message of their own.
    Refused,
}

/// A quantity that takes its value from a port.
pub struct Reader<'a> {
    pub node: Node<'a>,
    pub variable: VariableId,
    pub port: i32,
    pub reduction: Reduction,
}

pub fn read<'a>(report: &mut Report, module: &Module<'a>, units: &Units) -> Contents<'a> {
    for import in xml::children(module.node, "import").filter(|node| node.attributes().len() > 0 || node.has_children())
    {
        let format = xml::attribute(import, "format").unwrap_or("a model").replace("sbml", "SBML");
        report.error(import, format!("importing {format} into a module is not supported yet"));
    }
    let mut contents = Contents::default();
    let nodes = items(module.node, "physical-quantity-set", "physical-quantity");
    let declared: Vec<_> = nodes.filter_map(|node| Some((node, contents.declare(report, node, units)?))).collect();
    for (node, id) in declared {
        contents.define(report, module, node, id);
    }
    contents
}

impl<'a> Contents<'a> {
    fn declare(&mut self, report: &mut Report, node: Node, units: &Units) -> Option<VariableId> {
        let name = xml::child(node, "name").map(xml::text).unwrap_or_default();
        let declared = match role(report, node, &name) {
            Err(declared) => declared,
            Ok(role) => {
                let mut variable = Variable::new(&*name, role, f64::NAN.into());
                variable.location = Some(report.file.location(node));
                let unit = find(node, &["value-type-set", "value-type"]).and_then(|node| units.of(report, node));
                variable.unit = unit.cloned().unwrap_or_default();
                variable.max_delay = xml::child(node, "max-delay").and_then(|node| report.number(node));
                if variable.max_delay.is_some_and(|delay| delay < 0.0) {
                    report.error(node, format!("the `<max-delay>` of `{name}` is negative"));
                }
                self.variables.push(variable);
                Declared::Variable(VariableId(self.variables.len() as u32 - 1))
            }
        };
        let id = report.id(node, "physical-quantity-id");
        if let Declared::Unusable(_) = declared {
            id.map(|id| self.by_id.entry(id).or_insert(declared));
            self.by_name.entry(name.into_owned()).or_insert(declared);
            return None;
        }
        let clashes = |earlier| matches!(earlier, Some(Declared::Variable(_)));
        if let Some(id) = id.filter(|&id| clashes(self.by_id.insert(id, declared))) {
            report.error(node, format!("two physical quantities of this module have the id {id}"));
        }
        if clashes(self.by_name.insert(name.to_string(), declared)) {
            report.error(node, format!("two physical quantities of this module are named `{name}`"));
        }
        if let Declared::Variable(id) = declared { Some(id) } else { None }
    }

    fn define(&mut self, report: &mut Report, module: &Module, node: Node<'a>, id: VariableId) {
        let (name, mut role) = (&self.variables[id.index()].name, self.variables[id.index()].role);
        let equation =
            |report: &mut Report, definition, purpose| definitions::read(report, self, definition, id, purpose);

        let initial = match find(node, &["initial-value", "definition"]).filter(|&definition| !is_blank(definition)) {
            Some(definition) if role == Role::State => Some(equation(report, definition, Purpose::Start)),
            Some(definition) => {
                let kind = xml::attribute(node, "type").unwrap_or_default();
                report.error(definition, format!("`{name}` is a {kind}; only a state has an initial value"));
                None
            }
            None if role == Role::State => {
                report.error(node, format!("the state `{name}` has no initial value"));
                Some(f64::NAN.into())
            }
            None => None,
        };

        let mut assignments: Vec<Assignment> = Vec::new();
        let mut reduction = Reduction::Sum;
        for extra in items(node, "implementation", "extra-implementation") {
            let definition = xml::child(extra, "definition");
            match xml::attribute(extra, "type") {
                Some("multiple-input-assignment") => {
                    reduction =
                        definition.and_then(|definition| read_reduction(report, definition)).unwrap_or(reduction);
                }
                Some("instantaneous") => match (read_moment(report, extra), definition.filter(|&d| !is_blank(d))) {
                    (_, None) => report.error(extra, format!("the instantaneous assignment to `{name}` is empty")),
                    (Some(moment), _) if assignments.iter().any(|earlier| earlier.moment == moment) => {
                        let problem = Problem::new(format!("`{name}` has two assignments with the same `order`"));
                        report.add(extra, problem.help("make them cases of one `<case-set>`"));
                    }
                    (moment, Some(definition)) => {
                        let value = equation(report, definition, Purpose::Assignment);
                        assignments.extend(moment.map(|moment| Assignment { moment, value }));
                    }
                },
                _ if definition.is_none_or(is_blank) => {}
                other => {
                    let problem =
                        Problem::new("an extra implementation is `instantaneous` or `multiple-input-assignment`");
                    report.add(extra, problem.suggest(other.unwrap_or(""), ["instantaneous"]));
                }
            }
        }

        let definition = find(node, &["implementation", "definition"]);
        let mut value = Expr::Number(f64::NAN);
        if let Some(reference) = definition.and_then(|definition| xml::child(definition, "reference")) {
            match report.id(reference, "port-id") {
                Some(_) if role == Role::State => {
                    let problem = Problem::new(format!("the state `{name}` cannot take its value from a port"));
                    report.add(reference, problem.help("make it a variable-parameter"));
                }
                Some(port) if !module.ports.contains_key(&port) => {
                    report.error(reference, format!("`{name}` reads port {port}, which `{}` lacks", module.name));
                }
                Some(port) => self.readers.push(Reader { node: reference, variable: id, port, reduction }),
                None => {}
            }
            role = if role == Role::Algebraic { Role::Input } else { role };
        } else if let Some(definition) = definition.filter(|&definition| !is_blank(definition)) {
            let purpose = match role {
                Role::State => Purpose::Rate,
                Role::Constant => Purpose::Start,
                Role::Algebraic | Role::Input | Role::Implicit => Purpose::Value,
            };
            value = equation(report, definition, purpose);
        } else if role == Role::State && !assignments.is_empty() {
            value = 0.0.into();
        } else {
            report.error(node, format!("`{name}` has no definition in its `<implementation>`"));
        }
        let variable = &mut self.variables[id.index()];
        (variable.role, variable.value, variable.initial, variable.assignments) = (role, value, initial, assignments);
    }
}

/// The role of a quantity that becomes a variable.
fn role(report: &mut Report, node: Node, name: &str) -> Result<Role, Declared> {
    let kind = report.required(node, "type").ok_or(Declared::Refused)?;
    let mut refuse = |problem: Problem| {
        report.add(node, problem);
        Err(Declared::Refused)
    };
    let role = match kind {
        "state" => Role::State,
        "variable-parameter" | "timeseries" => Role::Algebraic,
        "static-parameter" => Role::Constant,
        _ if TYPES.contains(&kind) => return Err(Declared::Unusable("is of a type that has no value in a simulation")),
        _ => return refuse(Problem::new(format!("`{name}` has the unknown type `{kind}`")).suggest(kind, TYPES)),
    };
    if name.is_empty() {
        return refuse(Problem::new("a physical quantity needs a `<name>`"));
    } else if name == "time" {
        return refuse(Problem::new("a physical quantity cannot be named `time`, which is the model's clock"));
    } else if let Some(construct) = unsupported(node) {
        return refuse(Problem::new(format!("`{name}` is {construct}, which is not supported yet")));
    }
    let Some(dimension) = xml::child(node, "dimension") else { return Ok(role) };
    let (shape, sizes): (_, &[&str]) = match xml::attribute(dimension, "type").unwrap_or("scalar") {
        "scalar" => return Ok(role),
        "vector" => ("vector", &["col"]),
        "matrix" => ("matrix", &["col", "row"]),
        other => {
            let problem = Problem::new(format!("`{name}` has the unknown dimension `{other}`"));
            return refuse(problem.suggest(other, ["scalar", "vector", "matrix"]));
        }
    };
    let is_given = |size| xml::child(dimension, size).is_some_and(|n| xml::text(n).parse().is_ok_and(|n: u32| n > 0));
    match sizes.iter().find(|size| !is_given(size)) {
        Some(size) => refuse(Problem::new(format!("the {shape} `{name}` needs a size in `<{size}>`"))),
        None if role == Role::Constant => Err(Declared::Unusable("is an array, which is not supported yet")),
        None => refuse(Problem::new(format!("`{name}` is a {shape}, which is not supported yet"))),
    }
}

/// What a quantity is, if it is defined by something other than equations or a port.
fn unsupported(node: Node) -> Option<&'static str> {
    let definition = find(node, &["implementation", "definition"]);
    let reference = definition.and_then(|definition| xml::child(definition, "reference"));
    let label = |name| xml::attribute(definition?, name);
    if xml::attribute(node, "type") == Some("timeseries")
        || reference.is_some_and(|reference| xml::attribute(reference, "timeseries-id").is_some())
    {
        Some("a time series")
    } else if label("type") == Some("graph") {
        Some("a state graph")
    } else if label("sub-type") == Some("Wiener-process") {
        Some("a Wiener process")
    } else if find(node, &["implementation", "bridge", "connector"]).is_some() {
        Some("a bridge to SBML")
    } else {
        None
    }
}

fn read_moment(report: &mut Report, extra: Node) -> Option<Moment> {
    match report.required(extra, "order")? {
        "before" => Some(Moment::BeforeStep),
        "after" => Some(Moment::AfterStep),
        other => {
            report.error(extra, format!("the `order` of an assignment is `before` or `after`, not `{other}`"));
            None
        }
    }
}

fn read_reduction(report: &mut Report, definition: Node) -> Option<Reduction> {
    let problem = match (xml::attribute(definition, "type"), xml::attribute(definition, "sub-type")) {
        (None | Some("reduction"), kind) => match kind? {
            "sum" => return Some(Reduction::Sum),
            "min" => return Some(Reduction::Min),
            "max" => return Some(Reduction::Max),
            "mean" => return Some(Reduction::Mean),
            "degree" => return Some(Reduction::Count),
            other => format!("a reduction is `sum`, `min`, `max`, `mean` or `degree`, not `{other}`"),
        },
        (Some(other), _) => format!("multiple inputs are combined by a `reduction`, not by `{other}`"),
    };
    report.error(definition, problem);
    None
}
