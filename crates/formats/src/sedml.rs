//! SED-ML Level 1, alone or in a COMBINE archive: which simulations to run, and what to report of them.
//!
//! Reading applies each model's changes, loads it, and turns every target into the title of a variable. What is left
//! needs neither XML nor the files. Only what some output needs is read, so the rest may be of any kind.

mod changes;
mod formulas;
mod models;
mod outputs;
mod simulations;
mod tasks;
mod xpath;

use std::io::Read;
use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems, SuggestionBudget, candidates};
use blastema_model::{Expr, Method, Model};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::archive::Archive;
use crate::file::read_bytes;
use crate::xml::{self, Node, XmlFile};
use crate::{in_reading_order, omex};

/// How deep tasks may repeat tasks, and models derive from models.
const MAX_NESTING: usize = 32;

/// Everything in a file or an archive. Its parts refer to each other by index.
#[derive(Debug, Default)]
pub struct Description {
    pub models: Vec<Model>,
    pub tasks: Vec<Task>,
    pub outputs: Vec<Output>,
    pub warnings: Problems,
    pub files: Vec<PathBuf>,
    /// In lower case, since some file systems know no other.
    output_names: FxHashSet<String>,
}

#[derive(Debug)]
pub struct Task {
    pub id: String,
    pub location: Option<Location>,
    pub work: Work,
    /// How many simulations it comes to.
    pub runs: u64,
    /// The models that those use.
    pub models: Vec<usize>,
}

#[derive(Debug)]
pub enum Work {
    Simulate { model: usize, course: Course, algorithm: Algorithm },
    Repeat(Repetition),
}

#[derive(Clone, Copy, Debug)]
pub enum Course {
    /// `intervals + 1` rows from `first_row` to `end`, of a run that starts at `start`.
    Uniform { start: f64, first_row: f64, end: f64, intervals: u64 },
    /// One row, this long after the time that the model has reached.
    OneStep(f64),
}

#[derive(Clone, Debug)]
pub struct Algorithm {
    pub method: Method,
    pub step: Option<f64>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub seed: Option<u64>,
}

#[derive(Debug)]
pub struct Repetition {
    pub count: usize,
    /// A formula reads only ranges before its own.
    pub ranges: Vec<(String, Range)>,
    /// Whether each iteration starts from the models as they were loaded.
    pub resets: bool,
    pub changes: Vec<Change>,
    /// In order, each with changes of its own.
    pub subtasks: Vec<(Vec<Change>, usize)>,
}

#[derive(Debug)]
pub enum Range {
    Values(Vec<f64>),
    Computed(Formula),
}

#[derive(Debug)]
pub struct Change {
    pub model: usize,
    pub title: String,
    pub value: Formula,
}

/// [`Expr::Variable`] is an index into `terms`.
#[derive(Debug)]
pub struct Formula {
    pub expr: Expr,
    pub terms: Vec<Term>,
}

#[derive(Debug)]
pub enum Term {
    /// The present value of a range.
    Range(String),
    /// The present value of a variable of a model.
    Value { model: usize, title: String },
    /// The rows of a task: for each of its models, the title of a variable, or `None` for time.
    Rows { task: usize, titles: FxHashMap<usize, Option<String>> },
    /// An operator folded over all rows of an expression of earlier terms.
    Folded(blastema_model::Operator, Expr),
}

/// A report, or the data of a plot.
#[derive(Debug)]
pub struct Output {
    /// Unique, and fit to name a file.
    pub name: String,
    pub is_report: bool,
    pub columns: Vec<(String, Formula)>,
}

/// `None` if the file is something else, such as a model or an archive without simulations.
pub fn load(path: &Path) -> Result<Option<Description>, Problems> {
    if !may_be_one(path) {
        return Ok(None);
    }
    let _budget = SuggestionBudget::begin();
    let (bytes, mut description) = (read_bytes(path)?, Description::default());
    if !Archive::is_one(&bytes) {
        let file = XmlFile::decode(path, bytes)?;
        let document = file.parse()?;
        if xml::tag(document.root_element()) != "sedML" {
            return Ok(None);
        }
        return read(&file, document.root_element(), "", &mut description).map(|()| Some(description));
    }

    let archive = Archive::unpack(path, &bytes)?;
    let members = omex::list(&archive, omex::Content::Simulations).map_err(|error| archive.relocated(error.into()))?;
    let mut problems = Problems::default();
    for member in &members {
        let stem = member.file_stem().filter(|_| members.len() > 1);
        let prefix = stem.map_or(String::new(), |stem| format!("{}_", stem.display()));
        problems.note(read_member(member, &prefix, &mut description));
    }
    problems.note(archive.confine(&description.files));
    archive.relocated(problems).or(())?;
    description.models.iter_mut().for_each(|model| archive.relocate_model(model));
    description.tasks.iter_mut().for_each(|task| archive.relocate(&mut task.location));
    let warnings = archive.relocated(description.warnings);
    Ok((!members.is_empty()).then(|| Description { warnings, files: vec![path.to_owned()], ..description }))
}

/// Spares a large model from being parsed twice, and a pipe from being read twice.
fn may_be_one(path: &Path) -> bool {
    const HEAD_BYTES: u64 = 1 << 16;
    let mut head = Vec::new();
    if !path.is_file()
        || std::fs::File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err()
    {
        return false;
    }
    // What is left of UTF-16 is near enough.
    head.retain(|&byte| byte != 0);
    Archive::is_one(&head) || memchr::memmem::find(&head, b"sedML").is_some()
}

fn read_member(path: &Path, prefix: &str, description: &mut Description) -> Result<(), Problems> {
    let file = XmlFile::decode(path, read_bytes(path)?)?;
    read(&file, file.parse()?.root_element(), prefix, description)
}

fn read(file: &XmlFile, root: Node, prefix: &str, description: &mut Description) -> Result<(), Problems> {
    description.files.push(file.path().to_owned());
    let mut reader = Reader {
        file,
        declared: FxHashMap::default(),
        description,
        problems: Problems::default(),
        models: FxHashMap::default(),
        tasks: FxHashMap::default(),
        open: Vec::new(),
        parsed_bytes: 0,
        range_values: 0,
    };
    for list in xml::elements(root) {
        for (node, id) in xml::elements(list).filter_map(|node| Some((node, xml::attribute(node, "id")?))) {
            if reader.declared.insert((xml::tag(list), id), node).is_some() {
                reader.problems.push(file.problem(node, format!("the id `{id}` is used twice")));
            }
        }
    }
    reader.outputs(root, prefix);
    in_reading_order(reader.problems).or(())
}

struct Reader<'a, 'd> {
    file: &'a XmlFile,
    /// By the name of the list and the id.
    declared: FxHashMap<(&'a str, &'a str), Node<'a, 'a>>,
    description: &'d mut Description,
    problems: Problems,
    /// `None` for one whose failure has been reported.
    models: FxHashMap<Node<'a, 'a>, Option<std::rc::Rc<models::Source>>>,
    tasks: FxHashMap<Node<'a, 'a>, Option<usize>>,
    /// The models and tasks being read.
    open: Vec<Node<'a, 'a>>,
    /// What changes and ranges have cost so far.
    parsed_bytes: usize,
    range_values: u64,
}

impl<'a> Reader<'a, '_> {
    /// The element of `list` whose id is the value of an attribute.
    fn referenced(&mut self, node: Node, attribute: &str, list: &str) -> Option<Node<'a, 'a>> {
        let id = self.problems.note(self.file.required(node, attribute))?;
        let found = self.declared.get(&(list, id)).copied().ok_or_else(|| {
            let known = candidates(self.declared.keys()).filter(|(own, _)| *own == list).map(|(_, id)| id);
            self.file.problem(node, format!("there is no `{id}` in `<{list}>`")).suggest(id, known)
        });
        self.problems.note(found)
    }

    /// Reads something that may refer to others of its kind, but not to itself.
    fn within<T>(&mut self, node: Node<'a, 'a>, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.open.contains(&node) || self.open.len() == MAX_NESTING {
            let id = xml::attribute(node, "id").unwrap_or("");
            return self.fail(node, format!("`{id}` refers to itself, or is nested more than {MAX_NESTING} deep"));
        }
        self.open.push(node);
        let read = read(self);
        self.open.pop();
        read
    }

    fn fail<T>(&mut self, node: Node, message: impl Into<String>) -> Option<T> {
        self.problems.push(self.file.problem(node, message));
        None
    }

    fn unsupported<T>(&mut self, node: Node) -> Option<T> {
        self.fail(node, format!("`<{}>` is not supported", xml::tag(node)))
    }

    fn number(&mut self, node: Node, name: &str) -> Option<f64> {
        self.problems.note(self.file.number(node, name))
    }

    /// `numberOfSteps`, which before Version 4 was called `numberOfPoints` and meant the same.
    fn intervals(&mut self, node: Node) -> Option<u64> {
        const MOST: f64 = 1e8;
        let name = if xml::attribute(node, "numberOfPoints").is_some() { "numberOfPoints" } else { "numberOfSteps" };
        match self.number(node, name)? {
            count @ 0.0..=MOST if count.fract() == 0.0 => Some(count as u64),
            _ => self.fail(node, format!("`{name}` must be a whole number from 0 to {MOST}")),
        }
    }

    fn at(&mut self, node: Node, problem: Problem) {
        self.problems.push(problem.at(self.file.location(node)));
    }
}

/// The members of one of an element's lists.
fn listed<'a>(node: Node<'a, 'a>, list: &'static str) -> impl Iterator<Item = Node<'a, 'a>> + Clone {
    let members = xml::children(node, list).flat_map(xml::elements);
    members.filter(|&member| !matches!(xml::tag(member), "notes" | "annotation"))
}

/// Like collecting into an `Option`, but it reads on after a failure so that every problem is reported.
fn every<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}
