//! CellML 1.0, 1.1 and 2.0, read into one class with one instance.
//!
//! 1. [`document`] and [`component`] turn each file into plain data, so that a file imported twice is read once.
//! 2. [`network`] copies components out of the [`library`] of files and joins connected variables into sets.
//! 3. [`definitions`] decides what defines each set: time, a value, an equation or a differential equation.
//! 4. [`assemble`] makes a variable of each set, converting [`units`] where its members differ.
//!
//! The versions share one path. Their interface rules only decide what is legal, never what a model means, so a
//! breach of them is a warning.

mod assemble;
mod component;
mod definitions;
mod document;
mod library;
mod loops;
mod network;
mod units;

use blastema_diagnostics::{Location, Problem, Problems};

use crate::xml::{Node, XmlFile};
use crate::{Loaded, in_reading_order};
use document::Document;
use library::Library;
use network::Network;

pub fn load(file: &XmlFile, root: Node) -> Result<Loaded, Problems> {
    let mut report = Report::default();
    let document = Document::read(file, root, &mut report)?;
    let name = document.name.clone();
    let mut library = Library::new(file.path(), document);
    let network = Network::build(&mut library, &mut report)?;
    let sets = definitions::define(&network, &mut report);
    let model = assemble::model(name, &network, &sets, &mut report);
    if report.errors.is_empty() && model.classes[0].variables.is_empty() {
        report.error(&file.location(root), "nothing to simulate: no variable has a value or an equation");
    }
    in_reading_order(report.errors).or(Loaded {
        model,
        warnings: in_reading_order(report.warnings),
        files: library.into_files(),
    })
}

#[derive(Clone, Default)]
struct Report {
    errors: Problems,
    warnings: Problems,
}

impl Report {
    fn error(&mut self, at: &Location, message: impl Into<String>) {
        self.errors.push(problem(at, message));
    }

    fn warn(&mut self, at: &Location, message: impl Into<String>) {
        self.warnings.push(problem(at, message));
    }

    fn append(&mut self, other: Self) {
        self.errors.0.extend(other.errors.0);
        self.warnings.0.extend(other.warnings.0);
    }
}

fn problem(at: &Location, message: impl Into<String>) -> Problem {
    Problem::new(message).at(at.clone())
}
