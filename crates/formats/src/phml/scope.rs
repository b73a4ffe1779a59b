//! Mathematics within a module: its names, PHML's own functions, and expressions that may be arrays.

use blastema_diagnostics::Problem;
use blastema_model::{Distribution, Expr, Operator, Role, VariableId};

use super::arrays::{self, Array, Size};
use super::definitions::Purpose;
use super::quantities::{Block, Contents, Declared};
use super::{Node, Report};
use crate::mathml::{self, Context, Dialect};
use crate::xml;

const FUNCTIONS: [&str; 5] = ["Delay", "DeltaTime", "Mod", "is", "differential"];
/// With the number of parameters.
const RANDOM_FUNCTIONS: [(&str, Distribution, usize); 7] = [
    ("uniform_variate", Distribution::Uniform, 2),
    ("gauss_variate", Distribution::Normal, 2),
    ("lognormal_variate", Distribution::LogNormal, 2),
    ("exponential_variate", Distribution::Exponential, 1),
    ("gamma_variate", Distribution::Gamma, 2),
    ("poisson_variate", Distribution::Poisson, 1),
    ("weibull_variate", Distribution::Weibull, 2),
];

/// `differential(time)`, until its equation has been checked. That of a state is its [`Expr::Rate`].
pub const TIME_DIFFERENTIAL: Expr = Expr::Rate(VariableId(u32::MAX));

pub struct Scope<'s, 'f> {
    pub report: &'s mut Report<'f>,
    pub contents: &'s Contents<'s>,
    pub defined: Block,
    pub purpose: Purpose,
    /// Whether the equation being read is for a differential.
    pub in_differentials: bool,
    /// If not, the mathematics need not be searched for arrays.
    mentions_arrays: bool,
}

impl<'s, 'f> Scope<'s, 'f> {
    /// For the mathematics within `node`.
    pub fn new(
        report: &'s mut Report<'f>,
        contents: &'s Contents,
        node: Node,
        defined: Block,
        purpose: Purpose,
    ) -> Self {
        let is_array = |node: xml::Node| is_literal(node) || arrays::OPERATORS.contains(&xml::tag(node));
        let mentions_arrays = contents.has_arrays || node.descendants().any(is_array);
        Self { report, contents, defined, purpose, in_differentials: false, mentions_arrays }
    }

    pub fn when_no_case_applies(&self) -> Array {
        self.defined.array().map(|own| match self.purpose {
            Purpose::Start => f64::NAN.into(),
            Purpose::Value => Expr::Held,
            Purpose::Rate => 0.0.into(),
            Purpose::Assignment => own,
        })
    }

    /// A new random draw, with a stream for each instance of the module.
    pub fn draw(&mut self, law: Distribution, [first, second]: [Expr; 2]) -> Result<Expr, Problem> {
        let stream = self.report.streams;
        let after = stream.checked_add(self.contents.copies);
        self.report.streams = after.ok_or_else(|| Problem::new("the model draws over 2³² random numbers in a step"))?;
        Ok(Operator::Random(law).of([f64::from(stream).into(), first, second]))
    }

    /// The variables of a quantity; `None` for one that has been refused.
    pub fn block(&self, name: &str) -> Result<Option<Block>, Problem> {
        match self.contents.by_name.get(name) {
            Some(&Declared::Variable(block)) => Ok(Some(block)),
            Some(Declared::Refused) => Ok(None),
            Some(Declared::Unusable(reason)) => Err(Problem::new(format!("`{name}` {reason}"))),
            None => {
                let known = self.contents.by_name.keys().map(String::as_str).chain(["time"]);
                Err(Problem::new(format!("this module has no physical quantity `{name}`")).suggest(name, known))
            }
        }
    }

    /// A value of any size.
    pub fn array(&mut self, node: xml::Node) -> Result<Array, Problem> {
        if !self.involves_arrays(node) {
            return Ok(mathml::read(self, node).into());
        }
        self.report.expansion.add_terms(0)?;
        let array = self.expand(node)?;
        self.report.expansion.add(&array).map(|()| array)
    }

    fn expand(&mut self, node: xml::Node) -> Result<Array, Problem> {
        if let Some(name) = mathml::as_name(node) {
            return Ok(self.block(&name)?.map_or_else(|| Expr::from(f64::NAN).into(), Block::array));
        }
        if let Some(part) = self.plain_part(node) {
            return Ok(part.array());
        }
        if let Some((head, operands)) = mathml::application(node) {
            let operands = operands.into_iter().map(|operand| self.array(operand)).collect::<Result<_, _>>()?;
            return arrays::apply(xml::tag(head), operands);
        }
        let rows: Vec<_> = match xml::tag(node) {
            "piecewise" => return self.piecewise(node),
            "matrix" => xml::elements(node).collect(),
            _ => vec![node],
        };
        let width = rows.first().map_or(0, |&row| xml::elements(row).count());
        if width == 0 || rows.iter().any(|&row| xml::elements(row).count() != width) {
            return Err(Problem::new(format!("a `<{}>` needs elements, equally many in each row", xml::tag(node))));
        }
        let size =
            if xml::tag(node) == "matrix" { Size { rows: rows.len(), columns: width } } else { Size::vector(width) };
        let elements = rows.into_iter().flat_map(xml::elements).map(|element| mathml::read(self, element)).collect();
        Ok(Array { size, elements })
    }

    /// The row or the element that numbers select from a named array. Writing the array out for each of its parts would
    /// take the square of its size.
    fn plain_part(&self, node: xml::Node) -> Option<Block> {
        if let Some(name) = mathml::as_name(node) {
            return self.block(&name).ok()?;
        }
        let (_, operands) = mathml::application(node).filter(|&(head, _)| xml::tag(head) == "selector")?;
        let (&array, indices) = operands.split_first()?;
        let indices: Vec<f64> = indices.iter().map(|&index| mathml::as_number(index)).collect::<Option<_>>()?;
        let Block { first, size } = self.plain_part(array)?;
        let (offset, size) = match indices[..] {
            [row] if !size.is_vector() => (size.position(&[row, 1.0])?, Size::vector(size.columns)),
            _ => (size.position(&indices)?, Size::SCALAR),
        };
        Some(Block { first: VariableId(first.0 + offset as u32), size })
    }

    fn involves_arrays(&self, node: xml::Node) -> bool {
        if !self.mentions_arrays {
            return false;
        }
        if let Some(name) = mathml::as_name(node) {
            return self.block(&name).is_ok_and(|block| block.is_some_and(|block| block.size != Size::SCALAR));
        }
        match mathml::application(node).map(|(head, operands)| (xml::tag(head), operands)) {
            Some(("plus" | "minus" | "times" | "divide", operands)) => {
                operands.iter().any(|&x| self.involves_arrays(x))
            }
            Some((operator, _)) => arrays::OPERATORS.contains(&operator),
            None if xml::tag(node) == "piecewise" => xml::elements(node)
                .filter_map(|part| part.first_element_child())
                .any(|value| self.involves_arrays(value)),
            None => is_literal(node),
        }
    }

    fn piecewise(&mut self, node: xml::Node) -> Result<Array, Problem> {
        let (mut pieces, mut otherwise) = (Vec::new(), None);
        for part in xml::elements(node) {
            match (xml::tag(part), &xml::elements(part).collect::<Vec<_>>()[..]) {
                ("piece", &[value, condition]) => pieces.push((mathml::read(self, condition), self.array(value)?)),
                ("otherwise", &[value]) if otherwise.is_none() => otherwise = Some(self.array(value)?),
                _ => {
                    return Err(Problem::new(
                        "`<piecewise>` holds pieces, a value and a condition each, and one `<otherwise>`",
                    ));
                }
            }
        }
        let otherwise = otherwise.unwrap_or_else(|| match is_right_side(node) {
            true => self.when_no_case_applies(),
            false => Array::from_fn(pieces[0].1.size, |_, _| f64::NAN.into()),
        });
        arrays::piecewise(pieces, otherwise, &mut self.report.expansion)
    }

    /// The quantity that a function applies to; `None` for one that has been refused.
    fn subject(&mut self, function: &str, operand: xml::Node) -> Result<Option<VariableId>, Problem> {
        let name = mathml::as_name(operand).filter(|name| name != "time");
        let name =
            name.ok_or_else(|| Problem::new(format!("`{function}` applies to the name of a physical quantity")))?;
        Ok(if let Expr::Variable(variable) = self.name(&name)? { Some(variable) } else { None })
    }

    fn delay(&mut self, function: &str, operand: xml::Node, lag: Expr) -> Result<Expr, Problem> {
        let Some(variable) = self.subject(function, operand)? else { return Ok(f64::NAN.into()) };
        let delayed = &self.contents.variables[variable.index()];
        if delayed.max_delay.is_none() {
            return Err(Problem::new(format!("`{}` is delayed but has no `<max-delay>`", delayed.name))
                .help("give it one that is at least the longest delay, in the model's time unit"));
        }
        Ok(Expr::Delay { variable, lag: Box::new(lag) })
    }

    fn differential(&mut self, operand: xml::Node) -> Result<Expr, Problem> {
        if !self.in_differentials {
            return Err(Problem::new("`differential` belongs in an equation whose left side is a `differential`"));
        } else if mathml::as_name(operand).as_deref() == Some("time") {
            return Ok(TIME_DIFFERENTIAL);
        }
        match self.subject("differential", operand)? {
            Some(variable) if self.contents.variables[variable.index()].role != Role::State => {
                Err(Problem::new("`differential` applies to `time`, or to a Wiener process or state of this module"))
            }
            state => Ok(state.map_or(TIME_DIFFERENTIAL, Expr::Rate)),
        }
    }

    /// The operands of `is`: the quantity, and the id of the node.
    pub fn graph_node(&mut self, operands: &[xml::Node]) -> Result<(Option<VariableId>, f64), Problem> {
        let (&[quantity, _], Some(node)) = (operands, operands.last().and_then(|&node| mathml::as_name(node))) else {
            return Err(Problem::new("`is` takes the names of a state graph and of one of its nodes"));
        };
        let Some(variable) = self.subject("is", quantity)? else { return Ok((None, f64::NAN)) };
        Ok((Some(variable), self.contents.graphs.node(variable, &node)?))
    }
}

fn is_literal(node: xml::Node) -> bool {
    matches!(xml::tag(node), "vector" | "matrix")
}

/// A `piecewise` that is the whole right side acts as a set of cases. Inside a formula it has no value to keep.
fn is_right_side(piecewise: xml::Node) -> bool {
    let gives_its_value = |node: &xml::Node| {
        node.parent().is_some_and(|parent| match xml::tag(parent) {
            "piece" => parent.first_element_child() == Some(*node),
            other => matches!(other, "piecewise" | "otherwise" | "semantics"),
        })
    };
    let outermost = piecewise.ancestors().find(|node| !gives_its_value(node));
    outermost.and_then(|node| node.ancestors().nth(2)).is_some_and(|math| {
        xml::tag(math) == "math" && math.parent().is_some_and(|parent| xml::tag(parent) == "definition")
    })
}

impl Context for Scope<'_, '_> {
    const DIALECT: Dialect = Dialect::Phml;

    fn report(&mut self, node: xml::Node, problem: Problem) {
        self.report.add(node, problem);
    }

    fn own(&mut self, node: xml::Node) -> Option<Result<Expr, Problem>> {
        self.involves_arrays(node).then(|| self.array(node)?.scalar())
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        match name {
            "time" => Ok(Expr::Time),
            _ => self
                .block(name)?
                .map_or(Ok(f64::NAN.into()), |block| block.size.require_scalar().map(|()| block.first.into())),
        }
    }

    fn call(&mut self, function: xml::Node, operands: &[xml::Node]) -> Result<Expr, Problem> {
        let function = mathml::symbol_name(function);
        let takes = |wanted: usize| {
            let noun = if wanted == 1 { "operand" } else { "operands" };
            Err(Problem::new(format!("`{function}` takes {wanted} {noun}, not {}", operands.len())))
        };
        if let Some(&(_, law, count)) = RANDOM_FUNCTIONS.iter().find(|(name, ..)| *name == function) {
            // Flint's uniform draw has two more operands, which it ignores.
            if operands.len() != count && (law, operands.len()) != (Distribution::Uniform, 4) {
                return takes(count);
            }
            let parameters = [0, 1].map(|k| if k < count { mathml::read(self, operands[k]) } else { 0.0.into() });
            return self.draw(law, parameters);
        }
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
            ("differential", &[operand]) => self.differential(operand),
            ("is", _) => {
                let (variable, node) = self.graph_node(operands)?;
                Ok(variable.map_or(f64::NAN.into(), |variable| Operator::Equal.of([variable.into(), node.into()])))
            }
            ("Delay" | "Mod", _) => takes(2),
            ("DeltaTime" | "differential", _) => takes(1),
            (name, _) => {
                let known = FUNCTIONS.into_iter().chain(RANDOM_FUNCTIONS.map(|(name, ..)| name));
                Err(Problem::new(format!("unknown function `{name}`")).suggest(name, known))
            }
        }
    }

    fn unmatched(&mut self, piecewise: xml::Node) -> Expr {
        let kept = is_right_side(piecewise).then(|| self.when_no_case_applies().scalar().ok());
        kept.flatten().unwrap_or(f64::NAN.into())
    }
}
