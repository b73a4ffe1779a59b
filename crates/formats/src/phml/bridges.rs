//! An SBML model within a module. Its variables join the module's, and bridges copy values between the two.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Expr, Operator, Role, Variable, VariableId};
use rustc_hash::FxHashMap;

use super::quantities::Contents;
use super::{Node, Report, is_placeholder};
use crate::sbml::{self, Sbml};
use crate::xml;

#[derive(Default)]
pub struct Imported {
    /// What each SBML id means.
    by_id: FxHashMap<String, VariableId>,
    /// Whether an import has been reported as faulty, so that its bridges need no message of their own.
    failed: bool,
}

/// Adds the variables of a module's imports after its own.
pub fn import(report: &mut Report, module: Node, contents: &mut Contents) -> Imported {
    let mut imported = Imported::default();
    for node in xml::children(module, "import").filter(|&node| !is_placeholder(node)) {
        let read = read(report, node);
        match report.problems.note(read) {
            Some(sbml) => imported.join(report, node, sbml, contents),
            None => imported.failed = true,
        }
    }
    imported
}

fn read(report: &mut Report, node: Node) -> Result<Sbml, Problems> {
    let (file, at) = (report.file, report.file.location(node));
    let format = file.required(node, "format")?;
    if !format.eq_ignore_ascii_case("sbml") {
        return Err(file.problem(node, format!("only SBML can be imported into a module, not `{format}`")).into());
    }
    if let Some(root) = xml::child(node, "sbml").filter(|_| xml::attribute(node, "type") != Some("external")) {
        return sbml::read(file, root);
    }
    let external = report.sources.locate(node, &at)?.read(&at)?;
    let document = external.parse()?;
    match document.root_element() {
        root if xml::tag(root) == "sbml" => sbml::read(&external, root),
        root => Err(external.problem(root, format!("not SBML: the root element is `<{}>`", xml::tag(root))).into()),
    }
}

impl Imported {
    fn join(&mut self, report: &mut Report, node: Node, Sbml { loaded, meanings }: Sbml, contents: &mut Contents) {
        report.warnings.0.extend(loaded.warnings.0);
        report.sources.files.extend(loaded.files.into_iter().skip(1));
        let (offset, mut model) = (contents.variables.len() as u32, loaded.model);
        let class = model.classes.remove(0);
        if let Some(event) = class.events.first() {
            let message = "the events of an imported SBML model are ignored, as in Flint";
            report.warnings.push(Problem::new(message).at(event.location.clone()));
        }
        let ids: FxHashMap<&str, &str> = meanings.iter().map(|(id, title)| (title.as_str(), id.as_str())).collect();
        let mut names = vec![None; class.variables.len()];
        for selection in model.names.listed() {
            let (title, variable) = (&selection.quantity().title, selection.probe(&selection.members[0]).variable);
            names[variable.index()] = Some(match ids.get(title.as_str()) {
                Some(&id) => {
                    if self.by_id.insert(id.to_owned(), VariableId(offset + variable.0)).is_some() {
                        report.error(node, format!("two SBML models in this module have the id `{id}`"));
                    }
                    format!("sbml:{id}")
                }
                None if meanings.contains_key(title) => format!("sbml:{title}.amount"),
                None => format!("sbml:{title}"),
            });
        }
        for (mut variable, name) in class.variables.into_iter().zip(names) {
            variable.shift(offset);
            match name {
                Some(name) => contents.variables.push(Variable { name, ..variable }),
                None => drop(contents.add_hidden(variable)),
            }
        }
    }

    /// Applies a quantity's `bridge`. Returns its value, if the bridge gives it one.
    pub fn bridge(&self, report: &mut Report, node: Node, own: VariableId, variables: &mut [Variable]) -> Option<Expr> {
        let gets = match report.required(node, "direction")? {
            "get" => true,
            "set" => false,
            other => {
                report.error(node, format!("the `direction` of a bridge is `get` or `set`, not `{other}`"));
                return Some(f64::NAN.into());
            }
        };
        let Some(target) = self.target(report, node, variables) else { return gets.then_some(f64::NAN.into()) };
        if gets {
            return Some(target.into());
        }
        let is_constant = [own, target].iter().all(|id| variables[id.index()].role == Role::Constant);
        let role = if is_constant { Role::Constant } else { Role::Algebraic };
        let mut replace = |id: VariableId, value: Expr| {
            if variables.iter().flat_map(Variable::expressions).any(|expression| reads_rate(expression, id)) {
                report.error(node, "a bridge cannot set what the SBML model takes the `rateOf`");
            }
            let variable = &mut variables[id.index()];
            (variable.role, variable.initial) = (role, None);
            (std::mem::take(&mut variable.restates), std::mem::replace(&mut variable.value, value))
        };
        // A species' amount follows the concentration that is set.
        if let (true, Expr::Apply(Operator::Divide, operands)) = replace(target, own.into())
            && let [Expr::Variable(amount), size] = &operands[..]
        {
            replace(*amount, Expr::from(target) * size.clone());
        }
        None
    }

    fn target(&self, report: &mut Report, bridge: Node, variables: &[Variable]) -> Option<VariableId> {
        let is_reaction = |node: &Node| xml::attribute(*node, "type") == Some("reaction");
        let (reactions, others): (Vec<Node>, Vec<Node>) = xml::children(bridge, "connector").partition(is_reaction);
        let id = xml::text(*others.first().or(reactions.first())?);
        // Flint knows only global ids, so they come first.
        let local = reactions.first().map(|&reaction| format!("sbml:{}.{id}", xml::text(reaction)));
        let local = || variables.iter().position(|variable| Some(&variable.name) == local.as_ref());
        let found = self.by_id.get(&*id).copied().or_else(|| local().map(|index| VariableId(index as u32)));
        if found.is_none() && !self.failed {
            report.add(
                bridge,
                Problem::new(format!("this module imports no SBML id `{id}`")).suggest(&id, self.by_id.keys()),
            );
        }
        found
    }
}

fn reads_rate(expr: &Expr, of: VariableId) -> bool {
    *expr == Expr::Rate(of) || expr.operands().iter().any(|operand| reads_rate(operand, of))
}
