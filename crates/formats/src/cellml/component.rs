//! A component as its file declares it: variables, local units, equations and resets.
//!
//! In its expressions, [`Expr::Variable`] indexes the component's variables and [`Expr::Rate`] its derivatives.

use blastema_diagnostics::{Location, Problem};
use blastema_model::{Expr, VariableId};

use super::Report;
use super::document::{Reader, Table};
use super::units::Definition;
use crate::mathml;
use crate::xml::{self, Node, XmlFile};

#[derive(Default)]
pub struct Component {
    pub units: Table<Definition>,
    pub variables: Table<Declaration>,
    pub equations: Vec<Equation>,
    pub derivatives: Vec<Derivative>,
    pub resets: Vec<Reset>,
    /// Held back until the component is used, since a file may be imported for its other components.
    pub report: Report,
    /// Variables whose definition may be among what could not be read.
    pub doubtful: Vec<usize>,
}

pub struct Declaration {
    pub units: Option<String>,
    /// Towards the parent and siblings.
    pub public: Interface,
    /// Towards the children.
    pub private: Interface,
    /// A number or a variable.
    pub initial: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    Closed,
    In,
    /// CellML 1's `out`, or any interface of CellML 2.0, which has no directions.
    Open,
}

pub struct Equation {
    pub sides: [Expr; 2],
    pub location: Location,
}

/// Gives a variable a value whenever the two sides of a test meet.
pub struct Reset {
    pub variable: usize,
    pub test: [Expr; 2],
    pub value: Expr,
    /// Of a variable's resets at one instant, the lowest counts.
    pub order: i64,
    pub location: Location,
}

pub struct Derivative {
    pub of: usize,
    pub by: usize,
    pub location: Location,
}

impl Declaration {
    /// Whether it claims to get its value through a connection.
    pub fn receives(&self) -> bool {
        self.public == Interface::In || self.private == Interface::In
    }
}

impl Component {
    pub fn read(file: &XmlFile, node: Node) -> Self {
        let (mut component, mut report) = (Self::default(), Report::default());
        let reader = &mut Reader { file, report: &mut report };
        let children = reader.children(node, &["variable", "math", "units", "reaction", "reset"]);
        for &child in &children {
            match xml::tag(child) {
                "variable" => {
                    let declaration = declaration(reader, child);
                    component.variables.declare(reader, child, declaration);
                }
                "units" => component.units.declare(reader, child, Definition::read(file, child)),
                "math" | "reset" => {}
                other => reader.error(child, format!("CellML {other}s (`<{other}>`) are not supported")),
            }
        }
        let name = xml::attribute(node, "name").unwrap_or_default();
        let mut scope = Scope { reader, name, component: &mut component, equation: file.location(node) };
        for child in children {
            match xml::tag(child) {
                "variable" => scope.read_initial_value(child),
                "math" => xml::elements(child).for_each(|equation| scope.read_equation(equation)),
                "reset" => _ = scope.read_reset(child),
                "reaction" => scope.component.doubtful = (0..scope.component.variables.entries.len()).collect(),
                _ => {}
            }
        }
        Self { report, ..component }
    }
}

fn declaration(reader: &mut Reader, node: Node) -> Declaration {
    use Interface::{Closed, In, Open};
    let directions = [("none", Closed), ("in", In), ("out", Open)];
    let openings = [
        ("none", (Closed, Closed)),
        ("public", (Open, Closed)),
        ("private", (Closed, Open)),
        ("public_and_private", (Open, Open)),
    ];
    let (public, private) = choice(reader, node, "interface", &openings).unwrap_or((Closed, Closed));
    Declaration {
        units: reader.required(node, "units").map(str::to_owned),
        public: choice(reader, node, "public_interface", &directions).unwrap_or(public),
        private: choice(reader, node, "private_interface", &directions).unwrap_or(private),
        initial: None,
    }
}

fn choice<T: Copy>(reader: &mut Reader, node: Node, attribute: &str, choices: &[(&str, T)]) -> Option<T> {
    let given = xml::attribute(node, attribute)?;
    let found = choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        Problem::new(format!("`{attribute}` is one of {}, not `{given}`", names.join(", ")))
    });
    reader.note(node, found)
}

struct Scope<'a, 'file> {
    reader: &'a mut Reader<'file>,
    name: &'a str,
    component: &'a mut Component,
    /// The equation being read.
    equation: Location,
}

impl Scope<'_, '_> {
    fn find(&self, variable: &str) -> Result<usize, Problem> {
        self.component.variables.find(variable, || format!("component `{}` has no variable", self.name))
    }

    fn read_initial_value(&mut self, node: Node) {
        let variables = &self.component.variables;
        let Some(index) = xml::attribute(node, "name").and_then(|name| variables.index(name)) else { return };
        let Some(text) = xml::attribute(node, "initial_value") else { return };
        let named = || variables.index(text).map(|other| VariableId(other as u32).into());
        let value = xml::parse_real(text).map(Expr::Number).or_else(named).ok_or_else(|| {
            let message = format!("the initial value `{text}` is neither a finite number nor a variable here");
            Problem::new(message).suggest(text, variables.names())
        });
        let value = self.reader.note(node, value).unwrap_or(Expr::Number(f64::NAN));
        self.component.variables.entries[index].value.initial = Some(value);
    }

    fn read_reset(&mut self, node: Node) -> Option<()> {
        let file = self.reader.file;
        self.equation = file.location(node);
        let [variable, tested] = ["variable", "test_variable"].map(|attribute| {
            let found = self.reader.required(node, attribute).map(|name| self.find(name))?;
            self.reader.note(node, found)
        });
        let order = self.reader.required(node, "order").and_then(|text| {
            self.reader
                .note(node, text.parse().map_err(|_| Problem::new(format!("the order `{text}` is not an integer"))))
        });
        let [level, value] = ["test_value", "reset_value"].map(|part| {
            let math = xml::child(node, part).and_then(|part| xml::child(part, "math"));
            let math = math.ok_or_else(|| Problem::new(format!("`<reset>` needs a `<{part}>` that holds `<math>`")));
            self.reader.note(node, math).map(|math| mathml::read(self, math))
        });
        let (test, location) = ([VariableId(tested? as u32).into(), level?], file.location(node));
        self.component.resets.push(Reset { variable: variable?, test, value: value?, order: order?, location });
        Some(())
    }

    fn read_equation(&mut self, node: Node) {
        self.equation = self.reader.file.location(node);
        let known_errors = self.reader.report.errors.0.len();
        let sides = self.reader.note(node, mathml::sides(node)).map(|sides| sides.map(|side| mathml::read(self, side)));
        // An equation with a fault in it would only mislead the search for what it defines.
        match sides.filter(|_| self.reader.report.errors.0.len() == known_errors) {
            Some(sides) => self.component.equations.push(Equation { sides, location: self.equation.clone() }),
            None => {
                let names = node.descendants().filter_map(mathml::as_name);
                let variables = &self.component.variables;
                self.component.doubtful.extend(names.filter_map(|name| variables.index(&name)));
            }
        }
    }
}

impl mathml::Context for Scope<'_, '_> {
    fn report(&mut self, node: Node, problem: Problem) {
        self.reader.report.errors.push(problem.at(self.reader.file.location(node)));
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        Ok(VariableId(self.find(name)? as u32).into())
    }

    fn derivative(&mut self, derivative: &mathml::Derivative) -> Result<Expr, Problem> {
        let (of, by) = (self.find(&derivative.of)?, self.find(&derivative.by)?);
        self.component.derivatives.push(Derivative { of, by, location: self.equation.clone() });
        Ok(Expr::Rate(VariableId(self.component.derivatives.len() as u32 - 1)))
    }
}
