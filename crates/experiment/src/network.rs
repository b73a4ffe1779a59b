//! `[network]`: the cells of a population, joined by a list of edges.
//!
//! The edges become the instances of one more class, which reads both ends through links and computes the coupling.
//! Each cell sums what its edges give it, in the order of the file.

use std::path::{Path, PathBuf};

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::{Heading, Text, find_column};
use blastema_model::{Class, ClassId, Expr, Feed, Probe, Role, Scale, Unit, Variable, VariableId};

use crate::amount::per;
use crate::data::read_table;
use crate::document::Table;
use crate::draft::{Draft, Part, Place, Subject};
use crate::lower::{BUILT_IN, Scope};
use crate::{Amount, Formula, Given};

#[derive(Clone, Debug)]
pub struct Network {
    pub edges: Given<PathBuf>,
    pub voltage: Given<String>,
    pub coupling: Given<Formula>,
    pub directed: bool,
}

impl Network {
    pub(crate) fn read(mut table: Table, folder: &Path) -> Option<Self> {
        let edges = table.required("edges").and_then(|item| item.path(folder));
        let voltage = table.required("voltage").and_then(|item| item.text());
        let coupling = table.optional("coupling").map(|item| item.numeric());
        let directed = table.optional("directed").and_then(|item| item.flag()).unwrap_or(coupling.is_some());
        table.finish();
        let voltage = voltage?;
        let gap_junction = || {
            use blastema_model::Operator::{Multiply, Subtract};
            let name = |text: String| Formula::Name { text, quoted: true };
            let ends = ["source", "target"].map(|end| name(format!("{end}.{}", voltage.value)));
            let value =
                Formula::Apply(Multiply, vec![name("edge.weight".into()), Formula::Apply(Subtract, ends.into())]);
            Some(Given { value, origin: voltage.origin.clone() })
        };
        Some(Self { edges: edges?, coupling: coupling.unwrap_or_else(gap_junction)?, voltage, directed })
    }
}

/// In the order of their targets. A cell that no edge reaches has one from itself, without a row.
struct Edges<'a> {
    table: Text,
    path: &'a Path,
    list: Vec<Edge>,
}

#[derive(Clone, Copy)]
struct Edge {
    source: u32,
    target: u32,
    row: Option<usize>,
}

impl<'a> Edges<'a> {
    fn read(network: &'a Network, cells: u64) -> Result<Self, Problems> {
        let mut edges = Self { table: read_table(&network.edges)?, path: &network.edges.value, list: Vec::new() };
        let is_cell = |value: f64| value.fract() == 0.0 && (0.0..cells as f64).contains(&value);
        let range = format!("a cell's index, 0 to {}", cells - 1);
        let mut problems = Problems::default();
        let [sources, targets] = ["source", "target"].map(|end| problems.note(edges.numbers(end, is_cell, &range)));
        let Some((sources, targets)) = sources.zip(targets) else { return Err(problems) };
        let mut reached = vec![false; cells as usize];
        for (row, (source, target)) in sources.into_iter().zip(targets).enumerate() {
            let edge = Edge { source: source as u32, target: target as u32, row: Some(row) };
            let back = Edge { source: edge.target, target: edge.source, ..edge };
            edges.list.extend([edge].into_iter().chain((!network.directed && source != target).then_some(back)));
        }
        edges.list.iter().for_each(|edge| reached[edge.target as usize] = true);
        let lonely = (0..cells as u32).filter(|&cell| !reached[cell as usize]);
        edges.list.extend(lonely.map(|cell| Edge { source: cell, target: cell, row: None }));
        edges.list.sort_by_key(|edge| edge.target);
        Ok(edges)
    }

    fn find(&self, name: &str) -> Result<usize, Problem> {
        find_column(&self.table.headings, name).map_err(|problem| problem.at(Location::whole_file(self.path)))
    }

    /// By row.
    fn numbers(&self, name: &str, suits: impl Fn(f64) -> bool, wanted: &str) -> Result<Vec<f64>, Problem> {
        let column = self.find(name)?;
        let numbers = self.table.rows.iter().map(|row| match self.table.number(row, column)? {
            number if suits(number) => Ok(number),
            number => Err(Problem::new(format!("`{name}` must be {wanted}, not {number}"))
                .at(Location { file: self.path.into(), line: row.line })),
        });
        numbers.collect()
    }

    /// From the unit in the column's title, if it has one.
    fn converted(&self, column: usize, numbers: Vec<f64>, unit: &Unit) -> Result<Vec<f64>, Problem> {
        let Heading { name, unit: stated } = &self.table.headings[column];
        let stated = Some(stated.clone()).filter(|unit| !unit.is_empty());
        let converted = numbers.into_iter().map(|number| Amount { number, unit: stated.clone() }.in_unit(unit));
        converted.collect::<Result<_, _>>().map_err(|problem| {
            let message = format!("column `{name}`: {}", problem.message);
            Problem { message, ..problem }.at(Location::whole_file(self.path))
        })
    }

    /// A misspelt `delay` would otherwise go unnoticed.
    fn unused_columns(&self, coupling: &Formula) -> impl Iterator<Item = Problem> {
        let named = coupling.names().into_iter().filter_map(|(name, _)| name.strip_prefix("edge."));
        let used: Vec<usize> =
            named.chain(["source", "target", "delay"]).filter_map(|name| self.find(name).ok()).collect();
        let unused = self.table.headings.iter().enumerate().filter(move |(column, _)| !used.contains(column));
        unused.filter(|(_, heading)| !heading.name.is_empty()).map(|(_, Heading { name, .. })| {
            let problem = Problem::new(format!("the column `{name}` is not used")).suggest(name, ["delay"]);
            problem.at(Location::whole_file(self.path))
        })
    }

    fn by_edge(&self, by_row: &[f64]) -> Vec<f64> {
        self.list.iter().map(|edge| by_row[edge.row.unwrap_or(0)]).collect()
    }

    /// `None` if no edge has a delay.
    fn lines(&self, unit: &Unit) -> Result<Option<Lines>, Problem> {
        if !self.table.headings.iter().any(|heading| heading.name.eq_ignore_ascii_case("delay")) {
            return Ok(None);
        }
        let column = self.find("delay")?;
        let delays = self.numbers("delay", |delay| (0.0..f64::INFINITY).contains(&delay), "0 or more")?;
        let delays = self.converted(column, delays, unit)?;
        Ok(delays.iter().any(|delay| *delay > 0.0).then(|| Lines::of(&self.list, &self.by_edge(&delays))))
    }
}

/// Edges with the same source and delay share a line, which keeps the history.
struct Lines {
    sources: Vec<u32>,
    /// In the model's unit.
    delays: Vec<f64>,
    by_edge: Vec<u32>,
}

impl Lines {
    fn of(edges: &[Edge], delays: &[f64]) -> Self {
        let keys = || edges.iter().zip(delays).map(|(edge, delay)| (edge.source, delay.to_bits()));
        let mut lines: Vec<_> = keys().collect();
        lines.sort_unstable();
        lines.dedup();
        let by_edge = keys().map(|key| lines.partition_point(|line| *line < key) as u32).collect();
        let (sources, delays) = lines.into_iter().map(|(source, delay)| (source, f64::from_bits(delay))).unzip();
        Self { sources, delays, by_edge }
    }
}

impl Draft<'_> {
    /// Comes when the cells have been replicated.
    pub fn join(&mut self, network: &Network) -> Option<()> {
        let voltage = self.target(&network.voltage.value).and_then(|subject| match &subject.places[..] {
            [place] if self.variable(place.slot()).role == Role::State => Ok(subject),
            _ => Err(Problem::new(format!("`{}` is not one unclamped state of each cell", subject.title))),
        });
        let voltage = self.note(&network.voltage.origin, voltage);
        let edges = self.problems.note(Edges::read(network, self.cells.count))?;
        let (voltage, lines) = (voltage?, self.problems.note(edges.lines(self.time_unit))?);
        self.warnings.0.extend(edges.unused_columns(&network.coupling.value));
        let class = ClassId(self.classes.len() as u32);
        self.classes.push(Class { name: "edges".into(), instances: edges.list.len() as u64, ..Class::default() });
        let coupling = self.add(class, Variable::new("coupling", Role::Algebraic, 0.0.into()));

        // For as long as the coupling is lowered, its names are defined as variables of the edges.
        let (mut names, known) = (Vec::new(), self.problems.0.len());
        for (name, quoted) in network.coupling.value.names() {
            if !quoted && BUILT_IN.contains(&name) && !name.starts_with("cell.")
                || names.iter().any(|(own, _)| own == name)
            {
                continue;
            }
            let variable = self.edge_variable(name, class, &edges, lines.as_ref());
            if let Some(variable) = self.note(&network.coupling.origin, variable) {
                let unit = variable.unit.clone();
                names.push((name.to_owned(), Subject::of(name.to_owned(), unit, (class, self.add(class, variable)))));
            }
        }
        (self.problems.0.len() == known).then_some(())?;
        let outer = std::mem::replace(&mut self.defined, names.into_iter().collect());
        let (part, unit) = (Part::of((class, coupling)), per(&voltage.unit, self.time_unit));
        let value =
            self.lower(&network.coupling, Scope { part: &part, unit: Some(&unit), default: None, in_time: true });
        self.defined = outer;
        let mut value = value?;
        if edges.list.iter().any(|edge| edge.row.is_none()) {
            let is_real = self.column(class, edges.list.iter().map(|edge| edge.row.is_some().into()).collect());
            value = Expr::select(is_real, value, 0.0.into());
        }
        self.variable_mut((class, coupling)).value = value;

        let probe = voltage.places[0].probe;
        let per_cell = self.classes[probe.class.index()].instances / self.cells.count;
        if per_cell > 1 {
            let message = format!("the model has several instances of the equations of `{}`", voltage.title);
            self.problems.push(network.voltage.origin.problem(message));
            return None;
        }
        let start = |cell| edges.list.partition_point(|edge| u64::from(edge.target) < cell) as u32;
        let (starts, sources) = ((0..=self.cells.count).map(start).collect(), (0..edges.list.len() as u32).collect());
        let sum = self.link(probe.class, Feed { class, variable: coupling, starts, sources });
        self.add_to_rate(voltage.places[0].slot(), sum);
        Some(())
    }

    fn edge_variable(
        &mut self,
        name: &str,
        class: ClassId,
        edges: &Edges,
        lines: Option<&Lines>,
    ) -> Result<Variable, Problem> {
        if let Some(column) = name.strip_prefix("edge.") {
            let value = match edges.find(column) {
                Err(_)
                    if column == "weight"
                        && edges.table.headings.len() <= 2 + usize::from(edges.find("delay").is_ok()) =>
                {
                    1.0.into()
                }
                found => {
                    let (found, numbers) = (found?, edges.numbers(column, f64::is_finite, "finite")?);
                    let rate = per(&Unit { name: "1".into(), scale: Some(Scale::one()) }, self.time_unit);
                    let help =
                        "only a rate is converted; give any other column in the model's units, with none in its title";
                    let numbers = edges.converted(found, numbers, &rate).map_err(|problem| problem.help(help))?;
                    self.column(class, edges.by_edge(&numbers))
                }
            };
            return Ok(Variable::new(name, Role::Constant, value));
        }
        let from_source = name.strip_prefix("source.");
        let subject = self.subject(from_source.or(name.strip_prefix("target.")).unwrap_or(name))?;
        let [Place { probe, .. }] = subject.places[..] else {
            return Err(Problem::new(format!("`{}` has several instances in a cell", subject.title)));
        };
        let end = |edge: &Edge| if from_source.is_some() { edge.source } else { edge.target };
        let value = match lines.filter(|_| from_source.is_some()) {
            Some(lines) => self.delayed(name, class, probe, lines),
            None => self.in_cells(class, probe, edges.list.iter().map(end)),
        };
        Ok(Variable { unit: subject.unit, ..Variable::new(name, Role::Algebraic, value) })
    }

    /// What each edge gets from its line. The lines of each name are a class.
    fn delayed(&mut self, name: &str, edges: ClassId, probe: Probe, lines: &Lines) -> Expr {
        let (class, instances) = (ClassId(self.classes.len() as u32), lines.sources.len() as u64);
        self.classes.push(Class { name: "delay lines".into(), instances, ..Class::default() });
        let sent = self.in_cells(class, probe, lines.sources.iter().copied());
        let max_delay = lines.delays.iter().copied().reduce(f64::max);
        let sent = Variable { max_delay, ..Variable::new(format!("{name} sent"), Role::Algebraic, sent) };
        let received =
            Expr::Delay { variable: self.add(class, sent), lag: self.column(class, lines.delays.clone()).into() };
        let variable = self.add(class, Variable::new(name, Role::Algebraic, received));
        self.link(edges, one_each(class, variable, lines.by_edge.clone()))
    }

    /// For each instance of `reader`, the variable in one of `cells`.
    fn in_cells(&mut self, reader: ClassId, probe: Probe, cells: impl Iterator<Item = u32>) -> Expr {
        let per_cell = (self.classes[probe.class.index()].instances / self.cells.count) as u32;
        let sources = cells.map(|cell| cell * per_cell + probe.instance as u32).collect();
        self.link(reader, one_each(probe.class, probe.variable, sources))
    }
}

pub(crate) fn one_each(class: ClassId, variable: VariableId, sources: Vec<u32>) -> Feed {
    Feed { class, variable, starts: (0..=sources.len() as u32).collect(), sources }
}
