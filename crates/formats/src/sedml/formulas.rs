//! The mathematics of changes, ranges and data generators, with their parameters and variables.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator, VariableId};
use rustc_hash::FxHashMap;

use super::models::Measure;
use super::simulations::kisao;
use super::{Formula, Reader, Term, every, listed};
use crate::mathml::{self, Context};
use crate::xml::{self, Node};

/// When a formula is evaluated, which decides what its variables are.
pub(super) enum Setting<'s, 'a, 'd> {
    /// At once, with this to give their values.
    Loading(&'s mut dyn FnMut(&mut Reader<'a, 'd>, Node<'a, 'a>) -> Option<f64>),
    /// On each iteration of a task, with these ranges.
    Repeating(&'s [&'a str]),
    /// On the rows of tasks.
    Reporting,
}

const TIME: u32 = 832;
const AMOUNT: u32 = 836;
const CONCENTRATION: u32 = 838;

const FOLDS: [(&str, Operator); 4] =
    [("min", Operator::Min), ("max", Operator::Max), ("sum", Operator::Add), ("product", Operator::Multiply)];

/// What a `symbol` or `term` asks of a target.
pub fn measure(pointer: Node) -> Result<Option<Measure>, Problem> {
    if let Some(name) =
        ["dimensionTerm", "target2", "symbol2"].iter().find(|name| xml::attribute(pointer, name).is_some())
    {
        return Err(Problem::new(format!("`{name}` is not supported")));
    }
    // OpenCOR asks for a rate in this way.
    if pointer.descendants().any(|node| xml::tag(node) == "variableDegree" && xml::text(node) != "0") {
        return Err(Problem::new("`variableDegree`, which asks for a derivative, is not supported"));
    }
    let mut measure = None;
    for symbol in ["symbol", "term"].iter().filter_map(|name| xml::attribute(pointer, name)) {
        measure = match (kisao(symbol), symbol.strip_prefix("urn:sedml:symbol:")) {
            (Some(AMOUNT), _) | (_, Some("amount")) => Some(Measure::Amount),
            (Some(CONCENTRATION), _) | (_, Some("concentration")) => Some(Measure::Concentration),
            _ => return Err(Problem::new(format!("the symbol `{symbol}` is not supported here"))),
        };
    }
    Ok(measure)
}

impl<'a, 'd> Reader<'a, 'd> {
    pub(super) fn formula(&mut self, node: Node<'a, 'a>, mut setting: Setting<'_, 'a, 'd>) -> Option<Formula> {
        let faults = self.problems.0.len();
        let mut scope = Scope { names: FxHashMap::default(), terms: Vec::new(), can_fold: false, problems: Vec::new() };
        match setting {
            Setting::Repeating(ranges) => ranges.iter().for_each(|&id| {
                let term = scope.term(Term::Range(id.to_owned()));
                scope.names.insert(id, term);
            }),
            Setting::Reporting => scope.can_fold = true,
            Setting::Loading(_) => {}
        }
        let mut is_sound = true;
        for member in listed(node, "listOfParameters").chain(listed(node, "listOfVariables")) {
            let value = match (xml::tag(member), &mut setting) {
                ("parameter", _) => self.number(member, "value").map(Expr::Number),
                ("variable", Setting::Loading(value_of)) => value_of(self, member).map(Expr::Number),
                ("variable", Setting::Repeating(_)) => {
                    match xml::attribute(member, "target").and_then(|target| target.strip_prefix('#')) {
                        Some(range) => scope.name(range).map_err(|problem| self.at(member, problem)).ok(),
                        None => self.pointed_to(member).map(|(model, title)| scope.term(Term::Value { model, title })),
                    }
                }
                ("variable", Setting::Reporting) => self.rows(member).map(|term| scope.term(term)),
                _ => self.unsupported(member),
            };
            is_sound &= value.is_some();
            let id = self.problems.note(self.file.required(member, "id"));
            scope.names.extend(id.map(|id| (id, value.unwrap_or(f64::NAN.into()))));
        }
        let expr = match (xml::child(node, "math"), xml::attribute(node, "range")) {
            (Some(math), _) => mathml::read(&mut scope, math),
            (None, Some(range)) => scope.name(range).map_err(|problem| self.at(node, problem)).ok()?,
            (None, None) => return self.fail(node, format!("`<{}>` needs a `<math>`", xml::tag(node))),
        };
        for (offset, problem) in scope.problems {
            self.problems.push(problem.at(self.file.at_offset(offset)));
        }
        (is_sound && self.problems.0.len() == faults).then_some(Formula { expr, terms: scope.terms })
    }

    /// The model and the variable of an element with a `modelReference` and a `target`.
    pub(super) fn pointed_to(&mut self, pointer: Node) -> Option<(usize, String)> {
        let model = self.model_of(pointer)?.index;
        Some((model, self.title_in(model, pointer)?))
    }

    fn title_in(&mut self, model: usize, pointer: Node) -> Option<String> {
        let title = self.source(model)?.title(&self.description.models[model], pointer);
        title.map_err(|problem| self.at(pointer, problem)).ok()
    }

    fn rows(&mut self, variable: Node<'a, 'a>) -> Option<Term> {
        if let Some(dimension) = listed(variable, "listOfAppliedDimensions").next() {
            return self.unsupported(dimension);
        }
        if xml::attribute(variable, "target").is_some_and(|target| target.starts_with('#')) {
            return self.fail(variable, "variables from data files or other data generators are not supported");
        }
        let task = self.task_of(variable, "taskReference")?;
        let symbol = xml::attribute(variable, "symbol").or(xml::attribute(variable, "term"));
        let is_time = symbol.is_some_and(|symbol| symbol == "urn:sedml:symbol:time" || kisao(symbol) == Some(TIME));
        if !is_time {
            measure(variable).map_err(|problem| self.at(variable, problem)).ok()?;
        }
        let mut models = self.description.tasks[task].models.clone();
        if models.len() > 1 && xml::attribute(variable, "modelReference").is_some() {
            models = vec![self.model_of(variable)?.index];
        }
        let title = |model| Some((model, if is_time { None } else { Some(self.title_in(model, variable)?) }));
        Some(Term::Rows { task, titles: every(models.into_iter().map(title))?.into_iter().collect() })
    }
}

struct Scope<'a> {
    names: FxHashMap<&'a str, Expr>,
    terms: Vec<Term>,
    can_fold: bool,
    /// By offset in the file.
    problems: Vec<(usize, Problem)>,
}

impl Scope<'_> {
    fn term(&mut self, term: Term) -> Expr {
        self.terms.push(term);
        Expr::Variable(VariableId(self.terms.len() as u32 - 1))
    }
}

impl Context for Scope<'_> {
    fn report(&mut self, node: Node, problem: Problem) {
        self.problems.push((node.range().start, problem));
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        let unknown = || Problem::new(format!("`{name}` is not defined here")).suggest(name, self.names.keys());
        self.names.get(name).cloned().ok_or_else(unknown)
    }

    fn call(&mut self, function: Node, operands: &[Node]) -> Result<Expr, Problem> {
        let url = xml::attribute(function, "definitionURL").and_then(|url| url.rsplit(['#', '/']).next());
        let name = url.map_or_else(|| mathml::symbol_name(function), Into::into);
        match (FOLDS.iter().find(|(known, _)| *known == name), operands) {
            (Some(&(_, operator)), &[operand]) if self.can_fold => {
                let operand = mathml::read(self, operand);
                Ok(self.term(Term::Folded(operator, operand)))
            }
            (Some(_), _) => Err(Problem::new(format!("`{name}` takes 1 operand, and belongs in a data generator"))),
            (None, _) => Err(Problem::new(format!("the function `{name}` is not supported"))),
        }
    }
}
