//! SBML's MathML, with names and calls left as written: what they mean depends on the submodel that uses them.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Expr, VariableId};

use crate::mathml::{self, Context};
use crate::xml::{self, Node, XmlFile};

/// The value that SBML Level 3 fixes, which is not today's.
const AVOGADRO: f64 = 6.022_141_79e23;

pub struct Math {
    /// [`Expr::Variable`] is an index into `atoms`, here and in the atoms' own operands.
    pub expr: Expr,
    pub atoms: Vec<Atom>,
}

pub enum Atom {
    Name(String),
    Call(String, Vec<Expr>),
    Delay { value: Expr, lag: Expr },
    RateOf(String),
}

impl Math {
    /// Whether it depends on time other than through the values that it names.
    pub fn reads_time(&self) -> bool {
        let mut found = false;
        let mut search = |expr: &Expr| expr.visit(&mut |part| found |= *part == Expr::Time);
        search(&self.expr);
        for atom in &self.atoms {
            match atom {
                Atom::Name(_) => {}
                Atom::Call(_, operands) => operands.iter().for_each(&mut search),
                Atom::Delay { .. } | Atom::RateOf(_) => return true,
            }
        }
        found
    }
}

/// The `math` child of `parent`. SBML lets it be absent or empty, and then its element has no effect.
pub fn of(file: &XmlFile, parent: Node, problems: &mut Problems) -> Option<Math> {
    let math = xml::child(parent, "math").filter(|math| math.first_element_child().is_some())?;
    Some(read(file, math, problems))
}

/// The parameters and the body of a function definition.
pub fn lambda(file: &XmlFile, parent: Node, problems: &mut Problems) -> Option<(Vec<String>, Math)> {
    let content = xml::child(parent, "math")?.first_element_child()?;
    let Some(lambda) = content.descendants().find(|&node| xml::tag(node) == "lambda") else {
        problems.push(file.problem(content, "a function definition needs a `<lambda>`"));
        return None;
    };
    let (bound, bodies): (Vec<Node>, Vec<Node>) = xml::elements(lambda).partition(|&node| xml::tag(node) == "bvar");
    let names = bound.iter().map(|&bound| xml::elements(bound).find_map(mathml::as_name).map(String::from));
    match (names.collect(), &bodies[..]) {
        (Some(names), &[body]) => Some((names, read(file, body, problems))),
        _ => {
            problems.push(file.problem(lambda, "`<lambda>` holds a `<bvar>` for each name, then 1 expression"));
            None
        }
    }
}

pub fn read(file: &XmlFile, node: Node, problems: &mut Problems) -> Math {
    let mut reader = Reader { file, problems, atoms: Vec::new() };
    let expr = mathml::read(&mut reader, node);
    Math { expr, atoms: reader.atoms }
}

struct Reader<'a> {
    file: &'a XmlFile,
    problems: &'a mut Problems,
    atoms: Vec<Atom>,
}

impl Reader<'_> {
    fn atom(&mut self, atom: Atom) -> Expr {
        self.atoms.push(atom);
        Expr::Variable(VariableId(self.atoms.len() as u32 - 1))
    }
}

/// A `csymbol`'s text is arbitrary; its URL says what it is.
fn meaning<'a>(symbol: Node<'a, '_>) -> &'a str {
    let url = xml::attribute(symbol, "definitionURL").unwrap_or("");
    url.split_once("sbml.org/sbml/symbols/").map_or(url, |(_, name)| name)
}

fn unknown(symbol: Node) -> Problem {
    match meaning(symbol) {
        "" => Problem::new("`<csymbol>` needs a `definitionURL` attribute"),
        name @ ("time" | "avogadro") => Problem::new(format!("`{name}` is a value, not a function")),
        name @ ("delay" | "rateOf") => Problem::new(format!("the function `{name}` must come first in an `<apply>`")),
        name => Problem::new(format!("the symbol `{name}` is not supported")),
    }
}

impl Context for Reader<'_> {
    fn report(&mut self, node: Node, problem: Problem) {
        self.problems.push(problem.at(self.file.location(node)));
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        Ok(self.atom(Atom::Name(name.to_owned())))
    }

    fn symbol(&mut self, symbol: Node) -> Result<Expr, Problem> {
        match meaning(symbol) {
            "time" => Ok(Expr::Time),
            "avogadro" => Ok(AVOGADRO.into()),
            _ => Err(unknown(symbol)),
        }
    }

    fn call(&mut self, function: Node, operands: &[Node]) -> Result<Expr, Problem> {
        let atom = match (mathml::as_name(function), meaning(function), operands) {
            (Some(name), ..) => {
                Atom::Call(name.into(), operands.iter().map(|&operand| mathml::read(self, operand)).collect())
            }
            (None, "delay", &[value, lag]) => {
                Atom::Delay { value: mathml::read(self, value), lag: mathml::read(self, lag) }
            }
            (None, "delay", _) => {
                return Err(Problem::new(format!("`delay` takes 2 operands, not {}", operands.len())));
            }
            (None, "rateOf", _) => {
                let name = operands.first().filter(|_| operands.len() == 1).and_then(|&only| mathml::as_name(only));
                Atom::RateOf(name.ok_or_else(|| Problem::new("`rateOf` takes 1 operand, which is a name"))?.into())
            }
            _ => return Err(unknown(function)),
        };
        Ok(self.atom(atom))
    }
}
