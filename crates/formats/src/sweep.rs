//! Flint's sweeps: a PHSP file of parameters, and a SED-ML file in Flint's dialect that says how to run them.
//!
//! The dialect is not standard SED-ML: its number of points counts integration steps from time 0, and its targets
//! are column titles. So it shares no code with the standard's reader.

mod parameters;

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems, SuggestionBudget};
use blastema_model::{ColumnId, Expr, Method};
pub use parameters::Parameter;

use crate::mathml::{self, Context, Dialect};
use crate::xml::{self, Node, XmlFile, items};

const METHODS: [(&str, Method); 4] = [
    ("KISAO:0000030", Method::Euler),
    ("KISAO:0000032", Method::Rk4),
    ("KISAO:0000286", Method::EulerMaruyama),
    ("KISAO:9999999", Method::Adaptive),
];

pub struct Task {
    /// Its place in the SED-ML file, from 1.
    pub number: usize,
    pub model: PathBuf,
    pub course: TimeCourse,
    /// Flint's titles. If there are none, its default columns are meant.
    pub columns: Vec<(String, Location)>,
    /// At least one job.
    pub jobs: usize,
    pub parameters: Vec<Parameter>,
    pub targets: Vec<Target>,
}

pub struct TimeCourse {
    pub location: Location,
    pub method: Method,
    pub length: f64,
    pub step: f64,
    /// The time of the first row.
    pub start: f64,
    pub granularity: u64,
    /// A table to compare each job with.
    pub data: Option<PathBuf>,
}

pub struct Target {
    pub location: Location,
    pub address: Address,
    /// Its [columns](Expr::Column) are the parameters.
    pub value: Expr,
}

pub enum Address {
    PhysicalQuantity {
        module: String,
        id: String,
    },
    Species(String),
    /// A name that the model has as it stands.
    Name(String),
}

/// The tasks that have a sweep, and warnings. `draw` gives independent uniform numbers strictly between 0 and 1.
pub fn read(phsp: &Path, sedml: &Path, draw: &mut dyn FnMut() -> f64) -> Result<(Vec<Task>, Problems), Problems> {
    let _budget = SuggestionBudget::begin();
    let open = |path| XmlFile::decode(path, crate::file::read_bytes(path)?);
    let (phsp, sedml) = (open(phsp)?, open(sedml)?);
    let (sweep_document, task_document) = (phsp.parse()?, sedml.parse()?);
    let (mut problems, mut warnings) = (Problems::default(), Problems::default());
    let [sweep_root, task_root] = [&sweep_document, &task_document].map(|document| document.root_element());
    for (file, root, wanted) in [(&phsp, sweep_root, "phsp"), (&sedml, task_root, "sedML")] {
        if xml::tag(root) != wanted {
            problems.push(file.problem(root, format!("the root element is `<{}>`, not `<{wanted}>`", xml::tag(root))));
        }
    }
    problems.clone().or(())?;

    let reader = Reader { phsp: &phsp, sedml: &sedml, sweep_root, task_root };
    let mut tasks = Vec::new();
    for (number, node) in (1..).zip(items(task_root, "listOfTasks", "task")) {
        tasks.extend(problems.note(reader.task(number, node, draw, &mut warnings)).flatten());
    }
    if tasks.is_empty() && problems.is_empty() {
        let problem =
            phsp.problem(sweep_root, format!("no task in `{}` has a model of this sweep", sedml.path().display()));
        problems.push(problem.help("a `<model>`'s `iref` here must be the same text as its `source` there"));
    }
    problems.tidied().or((tasks, warnings.tidied()))
}

/// An attribute in any namespace.
fn extension<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == name).map(|it| it.value().trim()).filter(|value| !value.is_empty())
}

fn count(file: &XmlFile, node: Node, attribute: &str, text: &str) -> Result<u64, Problem> {
    let problem = || file.problem(node, format!("`{attribute}` is a whole number above 0, not `{text}`"));
    text.parse().ok().filter(|&count| count > 0).ok_or_else(problem)
}

struct Reader<'a> {
    phsp: &'a XmlFile,
    sedml: &'a XmlFile,
    sweep_root: Node<'a, 'a>,
    task_root: Node<'a, 'a>,
}

impl<'a> Reader<'a> {
    fn task(
        &self,
        number: usize,
        task: Node,
        draw: &mut dyn FnMut() -> f64,
        warnings: &mut Problems,
    ) -> Result<Option<Task>, Problems> {
        let model = self.referred(task, "modelReference", "listOfModels", "model")?;
        let source = self.sedml.required(model, "source")?;
        let Some(sweep) =
            xml::children(self.sweep_root, "model").find(|&it| xml::attribute(it, "iref") == Some(source))
        else {
            warnings
                .push(self.sedml.problem(task, format!("task {number} is not run: the sweep has no model `{source}`")));
            return Ok(None);
        };
        let (sweep, model) = self.locate(sweep, warnings)?;
        let mut problems = Problems::default();
        let simulation = self.referred(task, "simulationReference", "listOfSimulations", "uniformTimeCourse");
        let course = problems.note(simulation.and_then(|node| self.course(node)));
        let (jobs, parameters) =
            problems.note(parameters::read(self.phsp, sweep, draw)).ok_or_else(|| problems.clone())?;

        let mut scope = Scope { file: self.phsp, parameters: &parameters, problems };
        let targets = items(sweep, "target-set", "target").filter_map(|node| scope.target(node)).collect();
        let generators = items(self.task_root, "listOfDataGenerators", "dataGenerator");
        let columns = generators.filter_map(|generator| {
            let [variable] = items(generator, "listOfVariables", "variable").collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_own = xml::attribute(variable, "taskReference") == xml::attribute(task, "id");
            Some((xml::attribute(variable, "target").filter(|_| is_own)?.to_owned(), self.sedml.location(variable)))
        });
        let columns = columns.collect();
        scope.problems.or(())?;
        Ok(course.map(|course| Task { number, model, course, columns, jobs, parameters, targets }))
    }

    fn referred(&self, task: Node, attribute: &str, list: &'a str, item: &'a str) -> Result<Node<'a, 'a>, Problem> {
        let id = self.sedml.required(task, attribute)?;
        let found = items(self.task_root, list, item).find(|&node| xml::attribute(node, "id") == Some(id));
        found.ok_or_else(|| self.sedml.problem(task, format!("there is no `<{item}>` with the id `{id}`")))
    }

    /// The model's file. A sweep may list one model under an old name and a new one: if this one's file is missing,
    /// the only other entry with the same targets whose file exists stands in for it.
    fn locate(&self, sweep: Node<'a, 'a>, warnings: &mut Problems) -> Result<(Node<'a, 'a>, PathBuf), Problem> {
        let locate = |node| {
            crate::imports::locate(self.phsp.path(), self.phsp.required(node, "iref")?, &self.phsp.location(node))
        };
        let missing = match locate(sweep) {
            Ok(found) => return Ok((sweep, found.path)),
            Err(problem) => problem,
        };
        let ids = |node| {
            let id =
                |target| Some((xml::attribute(target, "module-id")?, xml::attribute(target, "physical-quantity-id")?));
            items(node, "target-set", "target").map(id).collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty())
        };
        let alike =
            xml::children(self.sweep_root, "model").filter(|&other| ids(other).is_some() && ids(other) == ids(sweep));
        let Ok([other]) = <[_; 1]>::try_from(alike.filter_map(|other| locate(other).ok()).collect::<Vec<_>>()) else {
            return Err(missing);
        };
        let help = format!("using `{}`, which the sweep lists with the same module ids", other.path.display());
        warnings.push(missing.help(help));
        Ok((sweep, other.path))
    }

    fn course(&self, node: Node) -> Result<TimeCourse, Problem> {
        let (file, location) = (self.sedml, self.sedml.location(node));
        let algorithm = xml::child(node, "algorithm")
            .ok_or_else(|| file.problem(node, "the time course needs an `<algorithm>`"))?;
        let id = file.required(algorithm, "kisaoID")?;
        let Some(&(_, method)) = METHODS.iter().find(|(known, _)| *known == id.replace('_', ":")) else {
            let known = METHODS.map(|(id, method)| format!("{id} ({})", method.name())).join(", ");
            return Err(file
                .problem(algorithm, format!("a sweep cannot use `{id}`"))
                .help(format!("it knows {known}")));
        };
        let length = file.number(node, "outputEndTime")?;
        let step = length / count(file, node, "numberOfPoints", file.required(node, "numberOfPoints")?)? as f64;
        let start =
            xml::attribute(node, "outputStartTime").map_or(Ok(0.0), |_| file.number(node, "outputStartTime"))?;
        let granularity =
            extension(node, "granularity").map_or(Ok(1), |text| count(file, node, "granularity", text))?;
        let data =
            extension(node, "dpsPath").map(|path| crate::imports::locate(file.path(), path, &location)).transpose()?;
        Ok(TimeCourse { location, method, length, step, start, granularity, data: data.map(|found| found.path) })
    }
}

struct Scope<'a> {
    file: &'a XmlFile,
    parameters: &'a [Parameter],
    problems: Problems,
}

impl Scope<'_> {
    fn target(&mut self, node: Node) -> Option<Target> {
        let given = |name| xml::attribute(node, name).map(str::to_owned);
        let within = |owner, name| given(owner).zip(given(name)).map(|(owner, name)| format!("{owner}.{name}"));
        let name = within("component", "variable").or(within("reaction-id", "parameter-id"));
        let name = name.or(given("parameter-id")).or(given("reaction-id"));
        let address = match (given("module-id"), given("physical-quantity-id"), given("species-id")) {
            (Some(module), Some(id), _) => Some(Address::PhysicalQuantity { module, id }),
            (Some(module), None, species) => species.or(name).map(|id| Address::Name(format!("{module}:sbml:{id}"))),
            (None, _, species) => species.map(Address::Species).or(name.map(Address::Name)),
        };
        let math = xml::child(node, "value").and_then(|value| xml::child(value, "math"));
        let Some((address, math)) = address.zip(math) else {
            self.report(
                node,
                Problem::new("a `<target>` needs attributes that name a variable, and a `<value>` with `<math>`"),
            );
            return None;
        };
        Some(Target { location: self.file.location(node), address, value: mathml::read(self, math) })
    }
}

impl Context for Scope<'_> {
    const DIALECT: Dialect = Dialect::Phml;

    fn report(&mut self, node: Node, problem: Problem) {
        self.problems.push(problem.at(self.file.location(node)));
    }

    fn name(&mut self, name: &str) -> Result<Expr, Problem> {
        let names = || self.parameters.iter().map(|parameter| &parameter.name);
        let unknown = || Problem::new(format!("the sweep has no parameter `{name}`")).suggest(name, names());
        Ok(Expr::Column(ColumnId(names().position(|known| known == name).ok_or_else(unknown)? as u32)))
    }
}
