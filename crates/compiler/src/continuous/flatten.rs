//! One cell of a model as a single instance of a single class.

use std::collections::BTreeSet;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_model::{
    Class, ClassId, ColumnId, Event, Expr, LinkId, Model, Operator, Probe, Reduction, Role, Variable, VariableId,
};
use rustc_hash::FxHashMap;

/// In expression nodes. Each instance gets its own copy of the equations here, which a fixed-step run never needs.
const LARGEST_CELL: u64 = 4_000_000;

const FIXED_STEP: &str = "choose a fixed-step method, such as `--method rk4` with a `--step`";

pub struct Cell<'m> {
    /// Its delays are all [`Expr::Delay`], and the constants that events change are states.
    pub model: Model,
    /// The states, the implicit unknowns and the constants that events change, with what each was.
    pub carried: Vec<(VariableId, Probe)>,
    /// The inverse of `carried`.
    pub position: FxHashMap<VariableId, usize>,
    pub states: usize,
    pub unknowns: usize,
    pub events: Vec<CellEvent<'m>>,
    /// Where each of the model's columns is from.
    pub origins: Vec<Origin>,
    source: &'m Model,
    cells: u64,
    /// The first variable of each class.
    offsets: Vec<u64>,
    /// Variables that stand for parts of expressions. They follow the model's own.
    added: Vec<Variable>,
    columns: Vec<Vec<f64>>,
}

/// One instance's entries in a column, over all cells.
#[derive(Clone, Copy)]
pub struct Origin {
    class: ClassId,
    column: ColumnId,
    instance: usize,
    per_cell: usize,
}

impl Origin {
    pub fn entries(self, model: &Model) -> impl Iterator<Item = f64> {
        model.class(self.class).columns[self.column.index()][self.instance..].iter().step_by(self.per_cell).copied()
    }

    pub fn is_open(self, model: &Model) -> bool {
        model.class(self.class).open_columns.contains(&self.column)
    }
}

/// An event with a variable for each of its expressions.
pub struct CellEvent<'m> {
    pub source: &'m Event,
    pub trigger: VariableId,
    pub delay: Option<VariableId>,
    pub priority: Option<VariableId>,
    /// The target, the value and the factor.
    pub assignments: Vec<(VariableId, VariableId, VariableId)>,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
struct Site<'a> {
    class: ClassId,
    instance: u64,
    name: &'a str,
    location: &'a Option<Location>,
}

impl Site<'_> {
    fn probe(self, variable: VariableId) -> Probe {
        Probe { class: self.class, variable, instance: self.instance }
    }
}

impl<'m> Cell<'m> {
    pub fn of(source: &'m Model, cells: u64) -> Result<Self, Problems> {
        check(source, cells)?;
        let mut offsets = vec![0];
        for class in &source.classes {
            offsets.push(offsets[offsets.len() - 1] + class.instances / cells * class.variables.len() as u64);
        }
        let mut cell = Self {
            model: Model::default(),
            carried: vec![],
            position: FxHashMap::default(),
            states: 0,
            unknowns: 0,
            events: vec![],
            origins: vec![],
            source,
            cells,
            offsets,
            added: vec![],
            columns: vec![],
        };
        let (mut variables, mut carried) = (Vec::new(), [vec![], vec![], vec![]]);
        for (id, class) in source.class_ids().zip(&source.classes) {
            let assigned: BTreeSet<_> = class.events.iter().flat_map(|e| &e.assignments).map(|a| a.variable).collect();
            for instance in 0..class.instances / cells {
                for (variable, own) in class.variable_ids().zip(&class.variables) {
                    let site = Site { class: id, instance, name: &own.name, location: &own.location };
                    let is_assigned = own.role == Role::Constant && assigned.contains(&variable);
                    let kinds = [own.role == Role::State, own.role == Role::Implicit, is_assigned];
                    if let Some(kind) = kinds.iter().position(|&is| is) {
                        carried[kind].push((VariableId(variables.len() as u32), site.probe(variable)));
                    }
                    variables.push(cell.copy_variable(own, site, is_assigned));
                }
                class.events.iter().for_each(|event| cell.copy_event(event, id, instance));
            }
        }
        (cell.states, cell.unknowns) = (carried[0].len(), carried[0].len() + carried[1].len());
        cell.carried = carried.concat();
        cell.position = cell.carried.iter().enumerate().map(|(position, &(id, _))| (id, position)).collect();
        variables.append(&mut cell.added);
        let columns = std::mem::take(&mut cell.columns);
        cell.model.classes.push(Class { instances: cells, variables, columns, ..Class::default() });
        Ok(cell)
    }

    pub fn variable(&self, Probe { class, variable, instance }: Probe) -> VariableId {
        let count = self.source.class(class).variables.len() as u64;
        VariableId((self.offsets[class.index()] + instance * count) as u32 + variable.0)
    }

    fn copy_variable(&mut self, own: &Variable, site: Site, is_assigned: bool) -> Variable {
        let mut copy = if is_assigned {
            Variable::state(&own.name, self.copy(own.at_start(), site), 0.0.into())
        } else {
            let role = if own.role == Role::Input { Role::Algebraic } else { own.role };
            let initial = own.initial.as_ref().map(|initial| self.copy(initial, site));
            Variable { initial, ..Variable::new(&own.name, role, self.copy(&own.value, site)) }
        };
        copy.location.clone_from(&own.location);
        copy.restates = own.restates;
        copy
    }

    fn copy_event(&mut self, source: &'m Event, class: ClassId, instance: u64) {
        let site = Site { class, instance, name: &source.name, location: &source.location };
        let targets: Vec<_> = source.assignments.iter().map(|a| self.variable(site.probe(a.variable))).collect();
        let mut name = |expression: &Expr| {
            let value = self.copy(expression, site);
            self.add(Role::Algebraic, value, site)
        };
        let (trigger, one) = (name(&source.trigger), Expr::Number(1.0));
        let (delay, priority) = (source.delay.as_ref().map(&mut name), source.priority.as_ref().map(&mut name));
        let assignments = source.assignments.iter().zip(targets);
        let assignments =
            assignments.map(|(a, target)| (target, name(&a.value), name(a.factor.as_ref().unwrap_or(&one)))).collect();
        self.events.push(CellEvent { source, trigger, delay, priority, assignments });
    }

    fn add(&mut self, role: Role, value: Expr, site: Site) -> VariableId {
        self.added.push(Variable { location: site.location.clone(), ..Variable::new(site.name, role, value) });
        VariableId(self.offsets[self.offsets.len() - 1] as u32 + self.added.len() as u32 - 1)
    }

    fn copy(&mut self, expression: &Expr, site: Site) -> Expr {
        let class = self.source.class(site.class);
        let per_cell = class.instances / self.cells;
        let mut copy = expression.clone();
        copy.edit(&mut |part| {
            *part = match part {
                Expr::Variable(variable) => self.variable(site.probe(*variable)).into(),
                Expr::Rate(variable) if class.variable(*variable).role == Role::Constant => 0.0.into(),
                Expr::Rate(variable) => Expr::Rate(self.variable(site.probe(*variable))),
                Expr::Instance => Expr::Instance * per_cell as f64 + site.instance as f64,
                Expr::Held => f64::NAN.into(),
                Expr::Link(link) => self.reduce(*link, site),
                Expr::Column(column) => {
                    let (instance, per_cell) = (site.instance as usize, per_cell as usize);
                    let origin = Origin { class: site.class, column: *column, instance, per_cell };
                    let entries: Vec<f64> = origin.entries(self.source).collect();
                    let mut value = Expr::Number(entries[0]);
                    if origin.is_open(self.source)
                        || entries.iter().any(|entry| entry.to_bits() != entries[0].to_bits())
                    {
                        value = Expr::Column(ColumnId(self.columns.len() as u32));
                        self.columns.push(entries);
                        self.origins.push(origin);
                    }
                    self.add(Role::Constant, value, site).into()
                }
                // A sampled delay reaches back no further than time 0.
                Expr::Delay { variable, lag } => Expr::Delay {
                    variable: self.variable(site.probe(*variable)),
                    lag: Operator::Min.of([(**lag).clone(), Expr::Time]).into(),
                },
                Expr::Apply(Operator::Past, operands) => {
                    let variable = self.add(Role::Algebraic, operands.remove(0), site);
                    Expr::Delay { variable, lag: operands.remove(0).into() }
                }
                _ => return,
            };
        });
        copy
    }

    fn reduce(&self, link: LinkId, site: Site) -> Expr {
        let link = &self.source.class(site.class).links[link.index()];
        let mut sources: Vec<Expr> = Vec::new();
        for feed in &link.feeds {
            let probe = |&source: &u32| Probe { class: feed.class, variable: feed.variable, instance: source.into() };
            let probes = feed.sources_of(site.instance as usize).iter().map(probe);
            sources.extend(probes.map(|probe| Expr::Variable(self.variable(probe))));
        }
        let count = sources.len() as f64;
        match link.reduction {
            Reduction::Sum => Operator::Add.of(sources),
            Reduction::Min => Operator::Min.of(sources),
            Reduction::Max => Operator::Max.of(sources),
            Reduction::Mean => Operator::Add.of(sources) / count,
            Reduction::Count => count.into(),
        }
    }
}

/// Refuses what has no meaning without a fixed step, and what is too large.
fn check(model: &Model, cells: u64) -> Result<(), Problems> {
    let (mut problems, mut size) = (Problems::default(), 0);
    let cannot = |what: &str| Problem::new(format!("the method `adaptive` cannot run {what}")).help(FIXED_STEP);
    for class in &model.classes {
        if class.grid.is_some() {
            return Err(cannot("a tissue").into());
        }
        for variable in &class.variables {
            let (name, mut reads_step) = (&variable.name, false);
            variable.expressions().for_each(|whole| whole.visit(&mut |part| reads_step |= *part == Expr::Step));
            let applies = |test: fn(Operator) -> bool| variable.expressions().any(|whole| whole.applies(test));
            if !variable.assignments.is_empty() {
                problems
                    .push(cannot(&format!("the assignment to `{name}` on every step")).at(variable.location.clone()));
            } else if applies(|operator| matches!(operator, Operator::Random(_))) {
                problems.push(cannot(&format!("`{name}`, which draws random numbers")).at(variable.location.clone()));
            } else if applies(|operator| matches!(operator, Operator::Series(_))) {
                problems.push(
                    cannot(&format!("`{name}`, which reads so long a time series")).at(variable.location.clone()),
                );
            } else if reads_step {
                problems.push(cannot(&format!("`{name}`, which reads the time step")).at(variable.location.clone()));
            }
        }
        for event in &class.events {
            let targets = event.assignments.iter().map(|assignment| class.variable(assignment.variable));
            for target in targets.filter(|target| !matches!(target.role, Role::State | Role::Constant)) {
                let message =
                    format!("the event `{}` assigns `{}`, which an equation defines", event.name, target.name);
                problems.push(Problem::new(message).at(event.location.clone()));
            }
        }
        let mut nodes = 0;
        class.expressions().for_each(|whole| whole.visit(&mut |_| nodes += 1));
        let sources: usize = class.links.iter().flat_map(|link| &link.feeds).map(|feed| feed.sources.len()).sum();
        size += nodes * (class.instances / cells) + sources as u64 / cells;
    }
    if size > LARGEST_CELL {
        problems.push(cannot(&format!("a system of {size} operations; its limit is {LARGEST_CELL}")));
    }
    problems.or(())
}
