//! Content MathML, for every format.
//!
//! The operators mean the same everywhere. What differs is behind [`Context`]: names, calls, derivatives and a few
//! matters of [`Dialect`]. Reading never stops at a problem: it is reported and NaN takes the expression's place.
//! Only local names count, and text between elements is skipped.

mod number;
mod operators;

use std::borrow::Cow;

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator};

use crate::xml::{self, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Standard,
    /// `eq` is [`Operator::NearlyEqual`], and `plus` and `times` group to the right.
    Phml,
}

/// What a format adds to MathML. A problem that a method returns is reported at the element being read.
pub trait Context {
    const DIALECT: Dialect = Dialect::Standard;

    /// Records a problem, which has no location yet, at `node`.
    fn report(&mut self, node: Node, problem: Problem);

    /// The value of an element that the format reads in its own way, if it is one.
    fn own(&mut self, _node: Node) -> Option<Result<Expr, Problem>> {
        None
    }

    /// The value of a `ci`.
    fn name(&mut self, name: &str) -> Result<Expr, Problem>;

    /// The value of a `csymbol` that is not applied to anything.
    fn symbol(&mut self, symbol: Node) -> Result<Expr, Problem> {
        Err(Problem::new(format!("unknown symbol `{}`", symbol_name(symbol))))
    }

    /// The application of a `csymbol` or `ci`. The operands come unread, since some must be bare names.
    fn call(&mut self, function: Node, _operands: &[Node]) -> Result<Expr, Problem> {
        Err(Problem::new(format!("unknown function `{}`", symbol_name(function))))
    }

    /// The value of a first derivative.
    fn derivative(&mut self, derivative: &Derivative) -> Result<Expr, Problem> {
        Err(Problem::new(format!("the derivative of `{}` cannot be used here", derivative.of)))
    }

    /// The value of a `piecewise` without `otherwise` when no piece applies.
    fn unmatched(&mut self, _piecewise: Node) -> Expr {
        Expr::Number(f64::NAN)
    }
}

/// The first derivative of one name with respect to another.
pub struct Derivative<'a> {
    pub of: Cow<'a, str>,
    pub by: Cow<'a, str>,
}

/// The expression of an element, or of the only child of a `math`.
pub fn read(context: &mut impl Context, node: Node) -> Expr {
    let node = content(node);
    if let Some(result) = context.own(node) {
        return or_report(context, node, result);
    }
    let result = match xml::tag(node) {
        "math" => only_child(node).map(|child| read(context, child)),
        "apply" | "reln" => read_apply(context, node),
        "piecewise" => Ok(read_piecewise(context, node)),
        "cn" => number::read(node).map(Expr::Number),
        "ci" => context.name(&symbol_name(node)),
        "csymbol" => context.symbol(node),
        other => number::constant(other).map(Expr::Number).ok_or_else(|| operators::not_a_value(other)),
    };
    or_report(context, node, result)
}

/// The left and right side of an equation: an `apply` of `eq`, or a `math` that holds just one.
pub fn sides<'a, 'input>(node: Node<'a, 'input>) -> Result<[Node<'a, 'input>; 2], Problem> {
    let node = content(node);
    if xml::tag(node) == "math" {
        return sides(only_child(node)?);
    }
    match application(node) {
        Some((head, operands)) if xml::tag(head) == "eq" => match operands[..] {
            [left, right] => Ok([content(left), content(right)]),
            _ => Err(Problem::new(format!("an equation has 2 sides, but this one has {}", operands.len()))),
        },
        other => {
            let found = xml::tag(other.map_or(node, |(head, _)| head));
            Err(Problem::new(format!("expected an equation (`<apply><eq/>…`), found `<{found}>`")))
        }
    }
}

/// The name, if the element is a bare `ci`.
pub fn as_name<'a>(node: Node<'a, '_>) -> Option<Cow<'a, str>> {
    let node = content(node);
    (xml::tag(node) == "ci").then(|| symbol_name(node))
}

/// The number, if the element is a sound `cn`.
pub fn as_number(node: Node) -> Option<f64> {
    number::read(Some(content(node)).filter(|&node| xml::tag(node) == "cn")?).ok()
}

/// `None` unless the element applies `diff`; an error unless that is a first derivative of a name.
pub fn as_derivative<'a>(node: Node<'a, '_>) -> Option<Result<Derivative<'a>, Problem>> {
    let (head, operands) = application(node)?;
    (xml::tag(head) == "diff").then(|| derivative(&operands))
}

/// The operator of an `apply`, and the elements that follow it.
pub fn application<'a, 'input>(node: Node<'a, 'input>) -> Option<(Node<'a, 'input>, Vec<Node<'a, 'input>>)> {
    let node = Some(content(node)).filter(|&node| matches!(xml::tag(node), "apply" | "reln"))?;
    let mut children = xml::elements(node);
    Some((content(children.next()?), children.collect()))
}

/// The text of a `ci` or `csymbol`, which may be wrapped in presentation markup such as `mi`.
pub fn symbol_name<'a>(node: Node<'a, '_>) -> Cow<'a, str> {
    match node.first_element_child() {
        Some(_) => xml::joined_text(node.descendants()),
        None => xml::text(node),
    }
}

/// Looks through `semantics`, whose first child is the content and whose others annotate it.
fn content<'a, 'input>(mut node: Node<'a, 'input>) -> Node<'a, 'input> {
    while xml::tag(node) == "semantics"
        && let Some(inner) = xml::elements(node).find(|&child| !xml::tag(child).starts_with("annotation"))
    {
        node = inner;
    }
    node
}

fn only_child<'a, 'input>(node: Node<'a, 'input>) -> Result<Node<'a, 'input>, Problem> {
    match xml::elements(node).collect::<Vec<_>>()[..] {
        [child] => Ok(child),
        ref all => Err(Problem::new(format!("`<{}>` holds 1 expression, not {}", xml::tag(node), all.len()))),
    }
}

fn or_report(context: &mut impl Context, node: Node, result: Result<Expr, Problem>) -> Expr {
    result.unwrap_or_else(|problem| {
        context.report(node, problem);
        Expr::Number(f64::NAN)
    })
}

fn read_only_child(context: &mut impl Context, node: Node) -> Expr {
    let result = only_child(node).map(|child| read(context, child));
    or_report(context, node, result)
}

fn read_apply<C: Context>(context: &mut C, node: Node) -> Result<Expr, Problem> {
    let (head, arguments) = application(node).ok_or_else(|| Problem::new("`<apply>` is empty"))?;
    let name = xml::tag(head);
    match name {
        // Some exporters wrap a lone value in an `apply`, as if in brackets.
        "apply" | "piecewise" | "cn" if arguments.is_empty() => return Ok(read(context, head)),
        "csymbol" | "ci" => return context.call(head, &arguments),
        "diff" => return context.derivative(&derivative(&arguments)?),
        _ => {}
    }
    let form = operators::form(name)?;
    let mut qualifier = None;
    let mut operands = Vec::with_capacity(arguments.len());
    for argument in arguments {
        match (name, xml::tag(argument)) {
            ("root", "degree") | ("log", "logbase") if qualifier.is_none() => {
                qualifier = Some(read_only_child(context, argument));
            }
            _ => operands.push(read(context, argument)),
        }
    }
    form.build(name, operands, qualifier, C::DIALECT)
}

fn read_piecewise(context: &mut impl Context, node: Node) -> Expr {
    let mut operands = Vec::new();
    let mut otherwise = None;
    for part in xml::elements(node) {
        match (xml::tag(part), &xml::elements(part).collect::<Vec<_>>()[..]) {
            ("piece", &[value, condition]) => {
                let value = read(context, value);
                operands.extend([read(context, condition), value]);
            }
            ("otherwise", _) if otherwise.is_none() => otherwise = Some(read_only_child(context, part)),
            (other, children) => {
                let message = match other {
                    "piece" => {
                        format!("`<piece>` holds 2 expressions, a value and a condition, not {}", children.len())
                    }
                    "otherwise" => "`<piecewise>` has a second `<otherwise>`".to_owned(),
                    _ => format!("`<piecewise>` holds `<piece>` and `<otherwise>`, not `<{other}>`"),
                };
                context.report(part, Problem::new(message));
            }
        }
    }
    let otherwise = otherwise.unwrap_or_else(|| context.unmatched(node));
    if operands.is_empty() {
        return otherwise;
    }
    operands.push(otherwise);
    Operator::Piecewise.of(operands)
}

fn derivative<'a>(arguments: &[Node<'a, '_>]) -> Result<Derivative<'a>, Problem> {
    let (qualifiers, operands): (Vec<Node>, Vec<Node>) =
        arguments.iter().partition(|&&node| matches!(xml::tag(node), "bvar" | "degree"));
    let bound: Vec<_> = qualifiers.iter().filter(|&&node| xml::tag(node) == "bvar").collect();
    let (&[&bound], &[operand]) = (&bound[..], &operands[..]) else {
        return Err(Problem::new("`diff` takes one `<bvar>` and one operand"));
    };
    let degree = xml::child(bound, "degree").or_else(|| qualifiers.into_iter().find(|&q| xml::tag(q) == "degree"));
    if degree.map(only_child).transpose()?.is_some_and(|degree| as_number(degree) != Some(1.0))
        || application(operand).is_some_and(|(head, _)| xml::tag(head) == "diff")
    {
        let problem = Problem::new("higher derivatives are not supported");
        return Err(problem.help("give the first derivative a variable and an equation of its own"));
    }
    let by = xml::elements(bound).find_map(as_name).ok_or_else(|| Problem::new("`<bvar>` needs a `<ci>`"))?;
    let of = as_name(operand).ok_or_else(|| Problem::new("`diff` of anything but a variable is not supported"))?;
    Ok(Derivative { of, by })
}
