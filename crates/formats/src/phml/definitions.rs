//! A `definition`: one equation or a set of cases, as the expressions for its right side.

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator};

use super::arrays::{self, Array, Size};
use super::quantities::{Block, Contents};
use super::scope::{Scope, TIME_DIFFERENTIAL};
use super::{Node, Report, find};
use crate::mathml;
use crate::xml;

/// What a definition gives. That decides its left side, and its value when no case applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// An initial value or a static parameter.
    Start,
    Value,
    Rate,
    Assignment,
}

pub struct Definition {
    /// One for each element of the quantity.
    pub values: Vec<Expr>,
    /// A square matrix, whose product with the rates the values are.
    pub mass: Option<Array>,
}

/// Whether a definition or a condition is only an editor's placeholder.
pub fn is_blank(node: Node) -> bool {
    let has_content =
        |child: Node| matches!(xml::tag(child), "math" | "case-set") && child.first_element_child().is_some();
    !xml::elements(node).any(has_content)
}

pub fn read(report: &mut Report, contents: &Contents, definition: Node, of: Block, purpose: Purpose) -> Definition {
    let mut reader = Reader { scope: Scope::new(report, contents, definition, of, purpose), masses: Vec::new() };
    let mut values = reader.definition(definition).elements;
    if reader.masses.windows(2).any(|pair| pair[0] != pair[1]) {
        reader.scope.report.error(definition, "all cases must have the same mass matrix");
    }
    // So that like modules have one shape however they write a negative number.
    for value in &mut values {
        value.edit(&mut |expr| {
            if let Expr::Apply(Operator::Negate, operands) = expr
                && let [Expr::Number(number)] = operands[..]
            {
                *expr = Expr::Number(-number);
            }
        });
    }
    Definition { values, mass: reader.masses.pop().flatten() }
}

struct Reader<'s, 'f> {
    scope: Scope<'s, 'f>,
    /// Of each equation so far.
    masses: Vec<Option<Array>>,
}

/// The operands of a call of the function `name`.
fn call_of<'a>(name: &str, node: Node<'a>) -> Option<Vec<Node<'a>>> {
    let (head, operands) = mathml::application(node)?;
    (matches!(xml::tag(head), "csymbol" | "ci") && mathml::symbol_name(head) == name).then_some(operands)
}

impl Reader<'_, '_> {
    fn or_fail(&mut self, node: Node, result: Result<Array, Problem>) -> Array {
        result.unwrap_or_else(|problem| {
            self.scope.report.add(node, problem);
            self.scope.defined.array().map(|_| f64::NAN.into())
        })
    }

    fn definition(&mut self, definition: Node) -> Array {
        let filled = |name| xml::children(definition, name).filter(|node| node.first_element_child().is_some());
        let (node, result) = match filled("case-set").chain(filled("math")).collect::<Vec<_>>()[..] {
            [cases] if xml::tag(cases) == "case-set" => (cases, self.cases(cases)),
            [math] => (math, self.equation(math)),
            _ => (definition, Err(Problem::new("a definition holds one `<math>` or one `<case-set>`"))),
        };
        self.or_fail(node, result)
    }

    fn cases(&mut self, cases: Node) -> Result<Array, Problem> {
        let (mut pieces, mut default) = (Vec::new(), None);
        for case in xml::children(cases, "case") {
            let Some(definition) = self.scope.report.child(case, "definition") else { continue };
            // Even a faulty case has a value for each element.
            self.scope.report.expansion.add_copies(1, self.scope.defined.size)?;
            let value = self.definition(definition);
            match find(case, &["condition", "math"]).filter(|math| math.first_element_child().is_some()) {
                Some(condition) => pieces.push((mathml::read(&mut self.scope, condition), value)),
                None if default.is_some() => {
                    self.scope.report.error(case, "only one case of a set may lack a condition")
                }
                None => default = Some(value),
            }
        }
        let default = default.unwrap_or_else(|| self.scope.when_no_case_applies());
        arrays::piecewise(pieces, default, &mut self.scope.report.expansion)
    }

    fn equation(&mut self, math: Node) -> Result<Array, Problem> {
        if let Some(operands) = math.first_element_child().and_then(|only| call_of("is", only)) {
            let (_, node) = self.scope.graph_node(&operands)?;
            self.check_subject(&mathml::symbol_name(operands[0]), false)?;
            return Ok(Expr::from(node).into());
        }
        let [left, right] = mathml::sides(math)?;
        if let Some(&[operand]) = call_of("differential", left).as_deref() {
            self.check_subject(&mathml::symbol_name(operand), true)?;
            return self.differential_equation(right);
        }
        let coefficient = self.left_side(left)?;
        let (value, size) = (self.scope.array(right)?, self.scope.defined.size);
        // A NaN stands in for what has been reported already.
        if !value.size.fits(size) && !matches!(value.elements[..], [Expr::Number(number)] if number.is_nan()) {
            return Err(Problem::new(format!("`{}` is {size}, but the right side is {}", self.name(), value.size)));
        }
        let value = if value.size.fits(size) { value } else { Array::from_fn(size, |_, _| f64::NAN.into()) };
        let is_square =
            |matrix: &Array| size.fits(Size::vector(matrix.size.rows)) && matrix.size.rows == matrix.size.columns;
        let (value, mass) = match coefficient {
            Some(scalar) if scalar.size == Size::SCALAR => {
                self.scope.report.expansion.add_copies(scalar.terms(), size)?;
                (arrays::apply("divide", vec![value, scalar])?, None)
            }
            Some(matrix) if !is_square(&matrix) => {
                return Err(Problem::new(format!("{} cannot be the mass matrix of {size}", matrix.size)));
            }
            Some(matrix) => {
                self.scope.report.expansion.add(&matrix)?;
                (value, Some(matrix))
            }
            None => (value, None),
        };
        self.masses.push(mass);
        Ok(value)
    }

    /// Returns whatever multiplies the derivative.
    fn left_side(&mut self, left: Node) -> Result<Option<Array>, Problem> {
        if let Some(name) = mathml::as_name(left) {
            return self.check_subject(&name, false).map(|()| None);
        }
        let product = mathml::application(left).filter(|&(head, _)| xml::tag(head) == "times");
        let factors = product.map_or(vec![left], |(_, factors)| factors);
        let (derivatives, others): (Vec<Node>, Vec<Node>) =
            factors.into_iter().partition(|&factor| mathml::as_derivative(factor).is_some());
        let only = derivatives.first().filter(|_| derivatives.len() == 1);
        let Some(derivative) = only.and_then(|&only| mathml::as_derivative(only)).transpose()? else {
            let own = self.name();
            return Err(Problem::new(format!(
                "the left side must be `{own}` or its derivative; equations are not solved"
            )));
        };
        if derivative.by != "time" {
            return Err(Problem::new(format!("a derivative is with respect to `time`, not `{}`", derivative.by)));
        }
        self.check_subject(&derivative.of, true)?;
        let others: Vec<Array> = others.into_iter().map(|factor| self.scope.array(factor)).collect::<Result<_, _>>()?;
        (!others.is_empty()).then(|| arrays::apply("times", others)).transpose()
    }

    /// Dividing by the differential of time leaves an ordinary rate, in which a Wiener process's own is white noise.
    fn differential_equation(&mut self, right: Node) -> Result<Array, Problem> {
        let faults = self.scope.report.problems.0.len();
        self.scope.in_differentials = true;
        let mut rate = mathml::read(&mut self.scope, right);
        self.scope.in_differentials = false;
        if self.scope.defined.size != Size::SCALAR {
            return Err(Problem::new("a stochastic differential equation for an array is not supported"));
        } else if order_in_differentials(&rate) != Some(1) && faults == self.scope.report.problems.0.len() {
            return Err(Problem::new(
                "each term of a stochastic equation needs exactly one `differential` as a factor",
            ));
        }
        rate.edit(&mut |expr| {
            if *expr == TIME_DIFFERENTIAL {
                *expr = 1.0.into();
            }
        });
        Ok(rate.into())
    }

    fn name(&self) -> &str {
        self.scope.contents.name_of(self.scope.defined)
    }

    fn check_subject(&self, name: &str, is_rate: bool) -> Result<(), Problem> {
        let own = self.name();
        match (is_rate, self.scope.purpose == Purpose::Rate) {
            _ if name != own => Err(Problem::new(format!("the definition under `{own}` is an equation for `{name}`"))),
            (true, false) => Err(Problem::new(format!("this must give the value of `{own}`, not its derivative"))
                .help("only the implementation of a state is a differential equation")),
            (false, true) => Err(Problem::new(format!("the state `{own}` needs an equation for its derivative"))
                .help("a quantity with an algebraic equation is a variable-parameter")),
            _ => Ok(()),
        }
    }
}

/// How many differentials each term has as factors, if that is the same for all.
fn order_in_differentials(expr: &Expr) -> Option<usize> {
    let orders: Vec<usize> = expr.operands().iter().map(order_in_differentials).collect::<Option<_>>()?;
    match expr {
        Expr::Rate(_) => Some(1),
        Expr::Apply(Operator::Multiply, _) => Some(orders.iter().sum()),
        Expr::Apply(Operator::Divide, _) => (orders[1] == 0).then_some(orders[0]),
        Expr::Apply(Operator::Add | Operator::Subtract | Operator::Negate, _) => {
            orders.iter().all(|&order| order == orders[0]).then_some(orders[0])
        }
        _ => orders.iter().all(|&order| order == 0).then_some(0),
    }
}
