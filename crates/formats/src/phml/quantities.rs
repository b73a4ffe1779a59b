//! The physical quantities of one functional unit, as variables numbered within it.

use blastema_diagnostics::Problem;
use blastema_model::{Assignment, Distribution, Expr, Moment, Operator, Reduction, Role, Variable, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrays::{Array, Size};
use super::bridges::{self, Imported};
use super::definitions::{self, Definition, Purpose, is_blank};
use super::graphs::{self, Graphs};
use super::scope::Scope;
use super::structure::Module;
use super::{Node, Report, Units, find, is_placeholder, items, sources};
use crate::xml;

/// Each element is a variable with code of its own.
const MOST_ELEMENTS: usize = 1 << 16;
const TYPES: [&str; 7] =
    ["state", "variable-parameter", "static-parameter", "timeseries", "nominal", "morphology", "func-expression"];

#[derive(Default)]
pub struct Contents<'a> {
    /// Named as in the module, and `name[k]` in an array. One that reads a port, or whose definition is faulty, has
    /// NaN for its value.
    pub variables: Vec<Variable>,
    /// The variables for which users have no name.
    pub hidden: FxHashSet<VariableId>,
    pub readers: Vec<Reader<'a>>,
    pub by_id: FxHashMap<i32, Declared>,
    pub by_name: FxHashMap<String, Declared>,
    pub graphs: Graphs,
    pub has_arrays: bool,
    /// The number of instances; 1 outside templates.
    pub copies: u32,
}

/// The consecutive variables of one quantity.
#[derive(Clone, Copy)]
pub struct Block {
    pub first: VariableId,
    pub size: Size,
}

impl Block {
    pub fn ids(self) -> impl Iterator<Item = VariableId> {
        (self.first.0..).take(self.size.count()).map(VariableId)
    }

    pub fn array(self) -> Array {
        Array { size: self.size, elements: self.ids().map(Expr::from).collect() }
    }
}

#[derive(Clone, Copy)]
pub enum Declared {
    Variable(Block),
    /// A quantity that does no harm until it is used, with the reason why it cannot be.
    Unusable(&'static str),
    /// A quantity that has been refused, so that its uses need no message of their own.
    Refused,
}

/// An element of a quantity that takes its value from a port.
pub struct Reader<'a> {
    pub node: Node<'a>,
    pub variable: VariableId,
    pub whole: Block,
    pub port: i32,
    pub reduction: Reduction,
}

pub fn read<'a>(report: &mut Report, module: &Module<'a>, copies: u32, units: &Units) -> Contents<'a> {
    let mut contents = Contents { copies, ..Contents::default() };
    let nodes = items(module.node, "physical-quantity-set", "physical-quantity");
    let declared: Vec<_> = nodes.filter_map(|node| Some((node, contents.declare(report, node, units)?))).collect();
    let imported = bridges::import(report, module.node, &mut contents);
    for (node, block) in declared {
        if report.expansion.is_over() {
            break;
        }
        contents.define(report, module, node, block, &imported);
    }
    contents
}

impl<'a> Contents<'a> {
    pub fn name_of(&self, block: Block) -> &str {
        let name = &self.variables[block.first.index()].name;
        name.strip_suffix("[0]").unwrap_or(name)
    }

    pub fn add_hidden(&mut self, variable: Variable) -> VariableId {
        let id = VariableId(self.variables.len() as u32);
        self.variables.push(variable);
        self.hidden.insert(id);
        id
    }

    fn declare(&mut self, report: &mut Report, node: Node, units: &Units) -> Option<Block> {
        let name = xml::child(node, "name").map(xml::text).unwrap_or_default();
        let declared = match kind(report, node, &name) {
            Err(declared) => declared,
            Ok((role, size)) => {
                let mut variable = Variable::new(&*name, role, f64::NAN.into());
                variable.location = Some(report.file.location(node));
                let unit = find(node, &["value-type-set", "value-type"]).and_then(|node| units.of(report, node));
                variable.unit = unit.cloned().unwrap_or_default();
                variable.max_delay = xml::child(node, "max-delay").and_then(|node| report.number(node));
                if variable.max_delay.is_some_and(|delay| delay < 0.0) {
                    report.error(node, format!("the `<max-delay>` of `{name}` is negative"));
                }
                let first = VariableId(self.variables.len() as u32);
                let element = |k| Variable { name: format!("{name}[{k}]"), ..variable.clone() };
                match size {
                    Some(size) => self.variables.extend((0..size.count()).map(element)),
                    None => self.variables.push(variable),
                }
                self.has_arrays |= size.is_some();
                if let Some(graph) =
                    find(node, &["implementation", "definition", "graph"]).filter(|&it| !is_placeholder(it))
                {
                    self.graphs.declare(report, first, graph);
                }
                Declared::Variable(Block { first, size: size.unwrap_or(Size::SCALAR) })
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
        if let Declared::Variable(block) = declared { Some(block) } else { None }
    }

    fn define(&mut self, report: &mut Report, module: &Module, node: Node<'a>, block: Block, imported: &Imported) {
        let definition = find(node, &["implementation", "definition"]);
        let (name, mut role) = (self.name_of(block).to_owned(), self.variables[block.first.index()].role);
        let filled = |value: Expr| vec![value; block.size.count()];
        let graph = definition.and_then(|it| xml::child(it, "graph")).filter(|&it| !is_placeholder(it));
        let reference = definition.and_then(|it| xml::child(it, "reference")).filter(|&it| !is_placeholder(it));
        let reads_series = reference.is_some_and(|reference| xml::attribute(reference, "timeseries-id").is_some());
        let is_wiener = definition.and_then(|it| xml::attribute(it, "sub-type")) == Some("Wiener-process");
        let bridge =
            find(node, &["implementation", "bridge"]).filter(|&it| !xml::children(it, "connector").all(is_placeholder));
        let bridged = bridge.and_then(|bridge| imported.bridge(report, bridge, block.first, &mut self.variables));
        for (is_so, what, is_state) in [
            (graph.is_some(), "a state graph", true),
            (is_wiener, "a Wiener process", true),
            (reads_series, "a time series", false),
            (bridged.is_some(), "read through a bridge", false),
            (bridge.is_some() && bridged.is_none(), "written through a bridge", role == Role::State),
        ] {
            if is_so && (block.size != Size::SCALAR || is_state != (role == Role::State)) {
                let wanted = if is_state { "a scalar state" } else { "a scalar parameter" };
                report.error(node, format!("`{name}` is {what}, so it must be {wanted}"));
            }
        }

        let initial = match find(node, &["initial-value", "definition"]).filter(|&definition| !is_blank(definition)) {
            Some(definition) if role == Role::State => {
                Some(definitions::read(report, self, definition, block, Purpose::Start).values)
            }
            Some(definition) => {
                let kind = xml::attribute(node, "type").unwrap_or_default();
                report.error(definition, format!("`{name}` is a {kind}; only a state has an initial value"));
                None
            }
            None if is_wiener => Some(filled(0.0.into())),
            None if role == Role::State => {
                report.error(node, format!("the state `{name}` has no initial value"));
                Some(filled(f64::NAN.into()))
            }
            None => None,
        };
        let mut assignments = Vec::new();
        if let Some(graph) = graph {
            let next = graphs::transition(&mut Scope::new(report, self, graph, block, Purpose::Assignment), graph);
            assignments.push((Moment::BeforeStep, filled(next)));
        }
        let reduction = self.read_extras(report, node, block, &mut assignments);

        let values = if let Some(value) = bridged {
            filled(value)
        } else if is_wiener {
            let noise = Scope::new(report, self, node, block, Purpose::Rate)
                .draw(Distribution::WhiteNoise, [0.0.into(), 0.0.into()]);
            filled(noise.map_err(|problem| report.add(node, problem)).unwrap_or(f64::NAN.into()))
        } else if let Some(reference) = reference.filter(|_| reads_series) {
            filled(sources::series(report, module.node, reference).unwrap_or(f64::NAN.into()))
        } else if let Some(reference) = reference {
            match report.id(reference, "port-id") {
                Some(_) if role == Role::State => {
                    let problem = Problem::new(format!("the state `{name}` cannot take its value from a port"));
                    report.add(reference, problem.help("make it a variable-parameter"));
                }
                Some(port) if !module.ports.contains_key(&port) => {
                    report.error(reference, format!("`{name}` reads port {port}, which `{}` lacks", module.name));
                }
                Some(port) => {
                    let reader = |variable| Reader { node: reference, variable, whole: block, port, reduction };
                    self.readers.extend(block.ids().map(reader));
                }
                None => {}
            }
            role = if role == Role::Algebraic { Role::Input } else { role };
            filled(f64::NAN.into())
        } else if let Some(definition) = definition.filter(|&definition| !is_blank(definition)) {
            let purpose = match role {
                Role::State => Purpose::Rate,
                Role::Constant => Purpose::Start,
                Role::Algebraic | Role::Input | Role::Implicit => Purpose::Value,
            };
            match definitions::read(report, self, definition, block, purpose) {
                Definition { values, mass: None } => values,
                Definition { values, mass: Some(mass) } => self.unknown_rates(block, &mass, values),
            }
        } else if role == Role::State && !assignments.is_empty() {
            filled(0.0.into())
        } else {
            report.error(node, format!("`{name}` has no definition in its `<implementation>`"));
            filled(f64::NAN.into())
        };
        for (k, (variable, value)) in self.variables[block.first.index()..].iter_mut().zip(values).enumerate() {
            let assignment =
                |(moment, values): &(_, Vec<Expr>)| Assignment { moment: *moment, value: values[k].clone() };
            (variable.role, variable.value) = (role, value);
            variable.initial = initial.as_ref().map(|values| values[k].clone());
            variable.assignments = assignments.iter().map(assignment).collect();
        }
    }

    /// Adds a quantity's instantaneous assignments, and returns how it combines several inputs.
    fn read_extras(
        &self,
        report: &mut Report,
        node: Node,
        block: Block,
        assignments: &mut Vec<(Moment, Vec<Expr>)>,
    ) -> Reduction {
        let (name, mut reduction) = (self.name_of(block), Reduction::Sum);
        for stray in xml::children(node, "extra-implementation").filter(|&it| !is_placeholder(it)) {
            report.warn(stray, "ignored: an `<extra-implementation>` belongs inside the `<implementation>`");
        }
        for extra in items(node, "implementation", "extra-implementation") {
            let definition = xml::child(extra, "definition");
            match xml::attribute(extra, "type") {
                Some("multiple-input-assignment") => {
                    reduction =
                        definition.and_then(|definition| read_reduction(report, definition)).unwrap_or(reduction);
                }
                Some("instantaneous") => match (read_moment(report, extra), definition.filter(|&d| !is_blank(d))) {
                    (_, None) => report.error(extra, format!("the instantaneous assignment to `{name}` is empty")),
                    (Some(moment), _) if assignments.iter().any(|(earlier, _)| *earlier == moment) => {
                        let problem = Problem::new(format!("`{name}` has two assignments with the same `order`"));
                        report.add(
                            extra,
                            problem.help("make them cases of one `<case-set>`; a graph's arcs count as `before`"),
                        );
                    }
                    (moment, Some(definition)) => {
                        let values = definitions::read(report, self, definition, block, Purpose::Assignment).values;
                        assignments.extend(moment.map(|moment| (moment, values)));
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
        reduction
    }

    /// The rates that solve `mass · rates = right`, as unknowns of implicit equations.
    fn unknown_rates(&mut self, block: Block, mass: &Array, right: Vec<Expr>) -> Vec<Expr> {
        let rates: Vec<Expr> = Block { first: VariableId(self.variables.len() as u32), ..block }.array().elements;
        for ((state, row), right) in block.ids().zip(mass.elements.chunks(rates.len())).zip(right) {
            let residual = row.iter().zip(&rates).map(|(mass, rate)| mass.clone() * rate.clone()).chain([-right]);
            let state = &self.variables[state.index()];
            let unknown = Variable::implicit(
                format!("{}'", state.name),
                0.0.into(),
                Expr::Apply(Operator::Add, residual.collect()),
            );
            self.add_hidden(Variable { location: state.location.clone(), ..unknown });
        }
        rates
    }
}

/// The role of a quantity that becomes variables, and its size if it is an array.
fn kind(report: &mut Report, node: Node, name: &str) -> Result<(Role, Option<Size>), Declared> {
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
    }
    let Some(dimension) = xml::child(node, "dimension") else { return Ok((role, None)) };
    let shape = match xml::attribute(dimension, "type").unwrap_or("scalar") {
        "scalar" => return Ok((role, None)),
        shape @ ("vector" | "matrix") => shape,
        other => {
            let problem = Problem::new(format!("`{name}` has the unknown dimension `{other}`"));
            return refuse(problem.suggest(other, ["scalar", "vector", "matrix"]));
        }
    };
    let given = |size| xml::text(xml::child(dimension, size)?).parse().ok().filter(|&n: &usize| n > 0);
    let (rows, columns) = match (given("row").or((shape == "vector").then_some(1)), given("col")) {
        (Some(rows), Some(columns)) => (rows, columns),
        (_, None) => return refuse(Problem::new(format!("the {shape} `{name}` needs a size in `<col>`"))),
        (None, _) => return refuse(Problem::new(format!("the {shape} `{name}` needs a size in `<row>`"))),
    };
    let definition = find(node, &["implementation", "definition"]);
    if role == Role::Constant && definition.is_none_or(|it| is_blank(it) && xml::child(it, "reference").is_none()) {
        Err(Declared::Unusable("is an array without a definition"))
    } else if rows.saturating_mul(columns) > MOST_ELEMENTS {
        refuse(Problem::new(format!("the {shape} `{name}` has over {MOST_ELEMENTS} elements")))
    } else if let Err(problem) = report.expansion.add_variables(rows * columns) {
        report.add(node, problem);
        Err(Declared::Refused)
    } else {
        Ok((role, Some(if shape == "vector" { Size::vector(rows * columns) } else { Size { rows, columns } })))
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
