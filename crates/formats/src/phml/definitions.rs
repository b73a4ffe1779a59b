//! A `definition`: one equation or a set of cases, as the expression for its right side.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator, VariableId};

use super::quantities::{Contents, Declared};
use super::{Node, Report, find};
use crate::mathml::{self, Context, Dialect};
use crate::xml;

const FUNCTIONS: [&str; 3] = ["Delay", "DeltaTime", "Mod"];

/// What a definition gives. That decides its left side, and its value when no case applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// An initial value or a static parameter.
    Start,
    Value,
    Rate,
    Assignment,
}

/// Whether a definition or a condition is only an editor's placeholder.
pub fn is_blank(node: Node) -> bool {
    let has_content =
        |child: Node| matches!(xml::tag(child), "math" | "case-set") && child.first_element_child().is_some();
    !xml::elements(node).any(has_content)
}

pub fn read(report: &mut Report, contents: &Contents, definition: Node, of: VariableId, purpose: Purpose) -> Expr {
    let mut value = Scope { report, contents, defined: of, purpose }.definition(definition);
    // So that like modules have one shape however they write a negative number.
    value.edit(&mut |expr| {
        if let Expr::Apply(Operator::Negate, operands) = expr
            && let [Expr::Number(number)] = operands[..]
        {
            *expr = Expr::Number(-number);
        }
    });
    value
}

struct Scope<'s, 'f> {
    report: &'s mut Report<'f>,
    contents: &'s Contents<'s>,
    defined: VariableId,
    purpose: Purpose,
}

impl Scope<'_, '_> {
    fn fail(&mut self, node: Node, problem: Problem) -> Expr {
        self.report.add(node, problem);
        f64::NAN.into()
    }

    fn when_no_case_applies(&self) -> Expr {
        match self.purpose {
            Purpose::Start => f64::NAN.into(),
            Purpose::Value => Expr::Held,
            Purpose::Rate => 0.0.into(),
            Purpose::Assignment => self.defined.into(),
        }
    }

    fn definition(&mut self, definition: Node) -> Expr {
        let filled = |name| xml::children(definition, name).filter(|node| node.first_element_child().is_some());
        match filled("case-set").chain(filled("math")).collect::<Vec<_>>()[..] {
            [cases] if xml::tag(cases) == "case-set" => self.cases(cases),
            [math] => self.equation(math).unwrap_or_else(|problem| self.fail(math, problem)),
            _ => self.fail(definition, Problem::new("a definition holds one `<math>` or one `<case-set>`")),
        }
    }

    fn cases(&mut self, cases: Node) -> Expr {
        let mut operands = Vec::new();
        let mut default = None;
        for case in xml::children(cases, "case") {
            let Some(definition) = self.report.child(case, "definition") else { continue };
            let value = self.definition(definition);
            match find(case, &["condition", "math"]).filter(|math| math.first_element_child().is_some()) {
                Some(condition) => operands.extend([mathml::read(self, condition), value]),
                None if default.is_some() => self.report.error(case, "only one case of a set may lack a condition"),
                None => default = Some(value),
            }
        }
        operands.push(default.unwrap_or_else(|| self.when_no_case_applies()));
        if operands.len() == 1 { operands.remove(0) } else { Operator::Piecewise.of(operands) }
    }

    fn equation(&mut self, math: Node) -> Result<Expr, Problem> {
        let [left, right] = mathml::sides(math)?;
        self.check_left_side(left)?;
        Ok(mathml::read(self, right))
    }

    fn check_left_side(&self, left: Node) -> Result<(), Problem> {
        let own = &self.contents.variables[self.defined.index()].name;
        let (name, is_rate) = if let Some(name) = mathml::as_name(left) {
            (name, false)
        } else if let Some(derivative) = mathml::as_derivative(left).transpose()? {
            if derivative.by != "time" {
                return Err(Problem::new(format!("a derivative is with respect to `time`, not `{}`", derivative.by)));
            }
            (derivative.of, true)
        } else {
            let is_differential =
                |node: Node| xml::tag(node).starts_with("differential") || node.text() == Some("differential");
            return Err(Problem::new(if left.descendants().any(is_differential) {
                format!("`{own}` has a stochastic differential equation, which is not supported yet")
            } else if left.descendants().any(|node| xml::tag(node) == "diff") {
                format!("a coefficient or mass matrix before the derivative of `{own}` is not supported yet")
            } else {
                format!("the left side must be `{own}` or its derivative alone; equations are not solved")
            }));
        };
        match (is_rate, self.purpose == Purpose::Rate) {
            _ if name != **own => {
                Err(Problem::new(format!("the definition under `{own}` is an equation for `{name}`")))
            }
            (true, false) => Err(Problem::new(format!("this must give the value of `{own}`, not its derivative"))
                .help("only the implementation of a state is a differential equation")),
            (false, true) => Err(Problem::new(format!("the state `{own}` needs an equation for its derivative"))
                .help("a quantity with an algebraic equation is a variable-parameter")),
            _ => Ok(()),
        }
    }

    fn delay(&mut self, function: &str, operand: Node, lag: Expr) -> Result<Expr, Problem> {
        let name = mathml::as_name(operand).filter(|name| name != "time");
        let name =
            name.ok_or_else(|| Problem::new(format!("`{function}` applies to the name of a physical quantity")))?;
        match self.name(&name)? {
            Expr::Variable(variable) if self.contents.variables[variable.index()].max_delay.is_some() => {
                Ok(Expr::Delay { variable, lag: Box::new(lag) })
            }
            Expr::Variable(_) => Err(Problem::new(format!("`{name}` is delayed but has no `<max-delay>`"))
                .help("give it one that is at least the longest delay, in the model's time unit")),
            refused => Ok(refused),
        }
    }
}

impl Context for Scope<'_, '_> {
    const DIALECT: Dialect = Dialect::Phml;

    fn report(&mut self, node: xml::Node, problem: Problem) {
        self.report.add(node, problem);
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        match self.contents.by_name.get(name) {
            _ if name == "time" => Ok(Expr::Time),
            Some(&Declared::Variable(variable)) => Ok(variable.into()),
            Some(Declared::Refused) => Ok(f64::NAN.into()),
            Some(Declared::Unusable(reason)) => Err(Problem::new(format!("`{name}` {reason}"))),
            None => {
                let known = self.contents.variables.iter().map(|variable| &*variable.name).chain(["time"]);
                Err(Problem::new(format!("this module has no physical quantity `{name}`")).suggest(name, known))
            }
        }
    }

    fn call(&mut self, function: xml::Node, operands: &[xml::Node]) -> Result<Expr, Problem> {
        let function = mathml::symbol_name(function);
        match (&*function, operands) {
            ("Delay", &[operand, lag]) => {
                let lag = mathml::read(self, lag);
                self.delay(&function, operand, lag)
            }
            ("DeltaTime", &[operand]) if mathml::as_name(operand).as_deref() == Some("time") => {
                Ok(Expr::Time - Expr::Step)
            }
            ("DeltaTime", &[operand]) => self.delay(&function, operand, Expr::Step),
            ("Mod", &[dividend, divisor]) => {
                Ok(Operator::Modulo.of([dividend, divisor].map(|x| mathml::read(self, x))))
            }
            ("Delay" | "Mod", _) => Err(Problem::new(format!("`{function}` takes 2 operands, not {}", operands.len()))),
            ("DeltaTime", _) => Err(Problem::new(format!("`DeltaTime` takes 1 operand, not {}", operands.len()))),
            ("is", _) => Err(Problem::new("`is` tests a state graph, which is not supported yet")),
            (name, _) if name.ends_with("_variate") => {
                Err(Problem::new(format!("the random function `{name}` is not supported yet")))
            }
            (name, _) => Err(Problem::new(format!("unknown function `{name}`")).suggest(name, FUNCTIONS)),
        }
    }

    /// A `piecewise` that is the whole right side acts as a set of cases. Inside a formula it has no value to keep.
    fn unmatched(&mut self, piecewise: xml::Node) -> Expr {
        let gives_its_value = |node: &xml::Node| {
            node.parent().is_some_and(|parent| match xml::tag(parent) {
                "piece" => parent.first_element_child() == Some(*node),
                other => matches!(other, "piecewise" | "otherwise" | "semantics"),
            })
        };
        let outermost = piecewise.ancestors().find(|node| !gives_its_value(node));
        let is_right_side = outermost.and_then(|node| node.ancestors().nth(2)).is_some_and(|math| {
            xml::tag(math) == "math" && math.parent().is_some_and(|parent| xml::tag(parent) == "definition")
        });
        if is_right_side { self.when_no_case_applies() } else { f64::NAN.into() }
    }
}
