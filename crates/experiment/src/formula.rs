//! Infix expressions. `docs/experiments.md` gives the grammar.

use std::str::FromStr;

use blastema_diagnostics::Problem;
use blastema_model::{Function, Operator};

use crate::amount::{Amount, MINUS_SIGNS, number_length, scale_of, unit_word};

/// The parser recurses into brackets, signs and powers.
const MOST_NESTING: usize = 200;
/// Later passes recurse over the tree, in which each link of a chain such as `a - b - c` is a level too.
const MOST_HEIGHT: usize = 1000;

/// An expression whose names and units are still as written.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Amount(Amount),
    /// A quoted name is never taken for a built-in one.
    Name {
        text: String,
        quoted: bool,
    },
    Apply(Operator, Vec<Formula>),
}

impl From<f64> for Formula {
    fn from(number: f64) -> Self {
        Self::Amount(number.into())
    }
}

impl FromStr for Formula {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        // On its own a quantity may have any unit, even one with spaces or brackets. But `2/s` is a division.
        let is_unit = |unit: &String| {
            let divides = unit.starts_with("/ ") || unit.starts_with('/') && !text.contains(" /");
            !divides && scale_of(unit).is_ok()
        };
        if let Some(amount) = text.parse::<Amount>().ok().filter(|amount| amount.unit.as_ref().is_none_or(is_unit)) {
            return Ok(Self::Amount(amount));
        }
        let text = text.replace(MINUS_SIGNS, "-");
        let mut parser = Parser { rest: &text };
        let (formula, _) = parser.expression(0, 0)?;
        if parser.rest.trim().is_empty() { Ok(formula) } else { Err(parser.expected("an operator")) }
    }
}

/// In prefix form. Checkpoints are matched by this text, so it must not change.
impl std::fmt::Display for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Amount(amount) => write!(f, "{:?}{}", amount.number, amount.unit.as_deref().unwrap_or("")),
            Self::Name { text, quoted: true } => write!(f, "{text:?}"),
            Self::Name { text, .. } => f.write_str(text),
            Self::Apply(operator, operands) => {
                write!(f, "{operator:?}({})", operands.iter().map(Self::to_string).collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl Formula {
    /// The names in it, from left to right, and whether each is quoted.
    pub(crate) fn names(&self) -> Vec<(&str, bool)> {
        match self {
            Self::Amount(_) => Vec::new(),
            Self::Name { text, quoted } => vec![(text, *quoted)],
            Self::Apply(_, operands) => operands.iter().flat_map(Self::names).collect(),
        }
    }
}

const NOT: u8 = 3;
const RELATION: u8 = 4;
const SIGN: u8 = 7;

/// With their precedence. A spelling comes before any that it begins with.
const INFIX: [(&str, Operator, u8); 17] = [
    ("or", Operator::Or, 1),
    ("||", Operator::Or, 1),
    ("and", Operator::And, 2),
    ("&&", Operator::And, 2),
    ("<=", Operator::LessOrEqual, RELATION),
    (">=", Operator::GreaterOrEqual, RELATION),
    ("==", Operator::Equal, RELATION),
    ("!=", Operator::NotEqual, RELATION),
    ("<", Operator::Less, RELATION),
    (">", Operator::Greater, RELATION),
    ("+", Operator::Add, 5),
    ("-", Operator::Subtract, 5),
    ("**", Operator::Power, 8),
    ("^", Operator::Power, 8),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Modulo, 6),
];

/// With their numbers of arguments; 0 stands for one or more.
const FUNCTIONS: [(&str, Operator, usize); 27] = [
    ("abs", Operator::Abs, 1),
    ("sqrt", Operator::Sqrt, 1),
    ("floor", Operator::Floor, 1),
    ("ceil", Operator::Ceiling, 1),
    ("trunc", Operator::Truncate, 1),
    ("exp", Operator::Call(Function::Exp), 1),
    ("ln", Operator::Call(Function::Ln), 1),
    ("log", Operator::Call(Function::Ln), 1),
    ("log10", Operator::Call(Function::Log10), 1),
    ("sin", Operator::Call(Function::Sin), 1),
    ("cos", Operator::Call(Function::Cos), 1),
    ("tan", Operator::Call(Function::Tan), 1),
    ("asin", Operator::Call(Function::Asin), 1),
    ("acos", Operator::Call(Function::Acos), 1),
    ("atan", Operator::Call(Function::Atan), 1),
    ("sinh", Operator::Call(Function::Sinh), 1),
    ("cosh", Operator::Call(Function::Cosh), 1),
    ("tanh", Operator::Call(Function::Tanh), 1),
    ("asinh", Operator::Call(Function::Asinh), 1),
    ("acosh", Operator::Call(Function::Acosh), 1),
    ("atanh", Operator::Call(Function::Atanh), 1),
    ("pow", Operator::Power, 2),
    ("mod", Operator::Modulo, 2),
    ("rem", Operator::Remainder, 2),
    ("if", Operator::Piecewise, 3),
    ("min", Operator::Min, 0),
    ("max", Operator::Max, 0),
];

pub(crate) const KEYWORDS: [&str; 3] = ["and", "or", "not"];

/// A formula and the height of its tree.
type Parsed = (Formula, usize);

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Reads operators that bind at least as tightly as `lowest`.
    fn expression(&mut self, lowest: u8, depth: usize) -> Result<Parsed, Problem> {
        check_depth(depth, MOST_NESTING)?;
        let mut left = self.operand(depth + 1)?;
        let mut compared = false;
        while let Some(&(_, operator, precedence)) =
            INFIX.iter().find(|(text, _, own)| *own >= lowest && self.eat(text))
        {
            if precedence == RELATION && std::mem::replace(&mut compared, true) {
                return Err(Problem::new("comparisons do not chain").help("write `a < b and b < c`"));
            }
            let right = self.expression(if operator == Operator::Power { SIGN } else { precedence + 1 }, depth + 1)?;
            let folds = matches!(operator, Operator::Add | Operator::Multiply | Operator::And | Operator::Or);
            left = match left {
                (Formula::Apply(same, mut operands), height) if folds && same == operator => {
                    operands.push(right.0);
                    (Formula::Apply(same, operands), check_depth(height.max(right.1 + 1), MOST_HEIGHT)?)
                }
                left => apply(operator, vec![left, right])?,
            };
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Parsed, Problem> {
        if self.eat("not") {
            return apply(Operator::Not, vec![self.expression(NOT, depth)?]);
        }
        if self.eat("-") {
            return apply(Operator::Negate, vec![self.expression(SIGN, depth)?]);
        }
        if self.eat("+") {
            return self.expression(SIGN, depth);
        }
        if self.eat("(") {
            let inner = self.expression(0, depth)?;
            return if self.eat(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if number_length(self.rest) > 0 {
            return self.amount().map(|amount| (Formula::Amount(amount), 0));
        }
        if KEYWORDS.contains(&self.word()) {
            return Err(self.expected("a number or a name"));
        }
        let word = self.take(self.word().len());
        if matches!(word, "" | "model.") && self.rest.starts_with(['`', '\'']) {
            let quote = self.take(1);
            let (name, rest) =
                self.rest.split_once(quote).ok_or_else(|| Problem::new("a quoted name is not closed"))?;
            self.rest = rest;
            return Ok((Formula::Name { text: format!("{word}{name}"), quoted: true }, 0));
        }
        match word {
            "" => Err(self.expected("a number or a name")),
            _ if self.eat("(") => self.call(word, depth),
            _ => Ok((Formula::Name { text: word.to_owned(), quoted: false }, 0)),
        }
    }

    fn call(&mut self, name: &str, depth: usize) -> Result<Parsed, Problem> {
        let &(_, operator, arity) = FUNCTIONS.iter().find(|(known, ..)| *known == name).ok_or_else(|| {
            Problem::new(format!("there is no function `{name}`")).suggest(name, FUNCTIONS.map(|(known, ..)| known))
        })?;
        let mut arguments = vec![self.expression(0, depth)?];
        while !self.eat(")") {
            if !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
            arguments.push(self.expression(0, depth)?);
        }
        if arity != 0 && arguments.len() != arity {
            let plural = if arity == 1 { "" } else { "s" };
            return Err(Problem::new(format!("`{name}` takes {arity} argument{plural}, not {}", arguments.len())));
        }
        apply(operator, arguments)
    }

    /// A number and any unit after it. The unit goes on through `/` and `*` while units follow without a space.
    fn amount(&mut self) -> Result<Amount, Problem> {
        let number = self.take(number_length(self.rest)).parse::<Amount>()?.number;
        self.rest = self.rest.trim_start();
        if !self.rest.starts_with(char::is_alphabetic) || KEYWORDS.contains(&self.word()) {
            return Ok(number.into());
        }
        let start = self.rest;
        loop {
            self.take(self.word().len());
            if let Some(exponent) = self.rest.strip_prefix('^') {
                let digits = exponent.strip_prefix('-').unwrap_or(exponent);
                self.rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            }
            let next = self.rest.strip_prefix(['/', '*']).map(|rest| Parser { rest });
            match next.filter(|next| unit_word(next.word().trim_end_matches(char::is_numeric)).is_some()) {
                Some(next) => self.rest = next.rest,
                None => return Ok(Amount { number, unit: Some(start[..start.len() - self.rest.len()].to_owned()) }),
            }
        }
    }

    fn word(&self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.@[]".contains(c));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let found = if KEYWORDS.contains(&token) { self.word() == token } else { self.rest.starts_with(token) };
        if found {
            self.take(token.len());
        }
        found
    }

    fn expected(&self, what: &str) -> Problem {
        let next: String = self.rest.trim().chars().take(24).collect();
        let problem = match next.as_str() {
            "" => Problem::new(format!("expected {what} at the end of the expression")),
            _ => Problem::new(format!("expected {what} at `{next}`")),
        };
        match next.chars().next() {
            Some('=') => problem.help("equality is written `==`"),
            Some(':') => problem.help("put a name with other signs in single quotes, as in 'id:name'"),
            _ => problem,
        }
    }
}

fn apply(operator: Operator, operands: Vec<Parsed>) -> Result<Parsed, Problem> {
    let height = check_depth(operands.iter().map(|(_, height)| height + 1).max().unwrap_or(0), MOST_HEIGHT)?;
    Ok((Formula::Apply(operator, operands.into_iter().map(|(formula, _)| formula).collect()), height))
}

fn check_depth(depth: usize, limit: usize) -> Result<usize, Problem> {
    (depth <= limit)
        .then_some(depth)
        .ok_or_else(|| Problem::new(format!("the expression is nested more than {limit} deep")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Formula {
        text.parse().unwrap_or_else(|problem| panic!("{text}: {problem}"))
    }

    #[test]
    fn binds_as_in_mathematics() {
        for (text, bracketed) in [
            ("a + b * c", "a + (b * c)"),
            ("a - b - c", "(a - b) - c"),
            ("a / b * c", "(a / b) * c"),
            ("-a ^ 2", "-(a ^ 2)"),
            ("a ^ b ** -c * d", "(a ^ (b ^ (-c))) * d"),
            ("not a < b and c or d", "((not (a < b)) and c) or d"),
            ("a < 2 and order > 1", "(a < 2) && (order > 1)"),
            ("x < 2 mm/ms*y", "x < (2 mm/ms) * y"),
            ("2/s", "(2) / (s)"),
            ("a – −b", "a - (-b)"),
            ("1e-3*a%2", "mod(0.001 * a, 2)"),
        ] {
            assert_eq!(parse(text), parse(bracketed), "{text}");
        }
    }

    #[test]
    fn reads_quoted_names() {
        let names = [("1-a:v", true), ("model.x y", true), ("m.V[1]@c", false)];
        assert_eq!(parse("`1-a:v` + model.'x y' * m.V[1]@c").names(), names);
    }

    #[test]
    fn refuses_malformed_and_overly_deep_expressions() {
        let deep = ["(".repeat(100_000), "-".repeat(100_000), "a-".repeat(100_000) + "a", "a^".repeat(100_000) + "a"];
        let malformed =
            ["", "a +", "a b", "(a", "1 < a < 2", "a = 1", "exp(1, 2)", "foo(1)", "`a", "1.2.3", "1,5", "and"];
        for text in malformed.into_iter().chain(deep.iter().map(String::as_str)) {
            assert!(text.parse::<Formula>().is_err(), "{text:.20}");
        }
        assert_eq!(parse(&("a+".repeat(10_000) + "a")).names().len(), 10_001);
    }
}
