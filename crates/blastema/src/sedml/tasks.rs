//! Tasks. Each simulation is an ordinary job. To go on from where one ended, its last values become the first ones
//! of a copy of the model.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use blastema_diagnostics::{Problem, Problems};
use blastema_experiment::{
    Column, Equation, Experiment, FINEST_TOLERANCE, Given, Interval, Options, Origin, Purpose, Record, Recorded,
};
use blastema_formats::sedml::{Algorithm, Change, Course, Description, Formula, Range, Repetition, Task, Term, Work};
use blastema_model::{ClassId, Expr, Model, Operator, Probe, Role, Variable, VariableId};

use crate::{DeviceRequest, Error, Event, Job, Listener, Summary};

/// Results are kept in memory until the outputs are computed from them.
const MAX_NUMBERS: u64 = 1 << 28;

/// The rows of one simulation.
pub struct Run {
    pub model: usize,
    pub times: Vec<f64>,
    pub columns: BTreeMap<String, Vec<f64>>,
}

/// For each task that an output reads.
pub type Results = BTreeMap<usize, Vec<Run>>;

/// A model as it stands, and the time that it has reached.
#[derive(Clone)]
struct Present {
    model: Model,
    time: f64,
}

pub struct Runner<'a> {
    description: &'a Description,
    options: &'a Options,
    device: DeviceRequest,
    listener: &'a mut dyn Listener,
    /// By model, for the task at hand. One that is absent is as it was loaded.
    presents: BTreeMap<usize, Present>,
    titles: BTreeMap<usize, BTreeSet<String>>,
    numbers: u64,
    pub summaries: Vec<Summary>,
}

/// A stretch of a simulation, in the model's time.
#[derive(Clone, Copy)]
struct Span {
    start: f64,
    first_row: f64,
    end: f64,
    intervals: u64,
}

impl Span {
    /// With a row at each end.
    fn plain(start: f64, end: f64) -> Self {
        Self { start, first_row: start, end, intervals: 1 }
    }

    fn interval(&self) -> f64 {
        if self.intervals == 0 { self.end - self.start } else { (self.end - self.first_row) / self.intervals as f64 }
    }

    /// Whether rows counted from the start fall on the first one.
    fn is_aligned(&self) -> bool {
        let lead = (self.first_row - self.start) / self.interval();
        self.first_row == self.start || (lead - lead.round()).abs() <= 1e-12 * lead
    }
}

impl<'a> Runner<'a> {
    pub fn new(
        description: &'a Description,
        options: &'a Options,
        device: DeviceRequest,
        listener: &'a mut dyn Listener,
    ) -> Self {
        let (presents, titles, numbers, summaries) = Default::default();
        Self { description, options, device, listener, presents, titles, numbers, summaries }
    }

    pub fn run_all(&mut self) -> Result<Results, Error> {
        let mut wanted = BTreeMap::<usize, BTreeMap<usize, BTreeSet<String>>>::new();
        let formulas = self.description.outputs.iter().flat_map(|output| &output.columns);
        for term in formulas.flat_map(|(_, formula)| &formula.terms) {
            let Term::Rows { task, titles } = term else { continue };
            for (&model, title) in titles {
                wanted.entry(*task).or_default().entry(model).or_default().extend(title.clone());
            }
        }
        let mut results = Results::new();
        for (task, titles) in wanted {
            (self.titles, self.presents) = (titles, BTreeMap::new());
            self.run(&self.description.tasks[task], false, results.entry(task).or_default())?;
        }
        Ok(results)
    }

    /// `goes_on` says that something follows which starts from where this ends.
    fn run(&mut self, task: &Task, goes_on: bool, runs: &mut Vec<Run>) -> Result<(), Error> {
        match &task.work {
            Work::Repeat(repetition) => self.repeat(task, repetition, goes_on, runs),
            &Work::Simulate { model, course: Course::OneStep(length), ref algorithm } => {
                let start = self.present(model).time;
                let span = Span { start, first_row: start + length, end: start + length, intervals: 0 };
                self.simulate(task, model, algorithm, span, goes_on).map(|run| runs.push(run))
            }
            &Work::Simulate { model, course: Course::Uniform { start, first_row, end, intervals }, ref algorithm } => {
                let mut span = Span { start, first_row, end, intervals };
                if !span.is_aligned() {
                    self.simulate(task, model, algorithm, Span::plain(start, first_row), true)?;
                    span.start = first_row;
                }
                self.simulate(task, model, algorithm, span, goes_on).map(|run| runs.push(run))
            }
        }
    }

    fn repeat(
        &mut self,
        task: &Task,
        repetition: &Repetition,
        goes_on: bool,
        runs: &mut Vec<Run>,
    ) -> Result<(), Error> {
        // What an outer task has set outlasts the resets of an inner one.
        let on_entry = repetition.resets.then(|| self.presents.clone());
        for iteration in 0..repetition.count {
            if let Some(presents) = &on_entry {
                self.presents.clone_from(presents);
            }
            let mut ranges = BTreeMap::new();
            for (id, range) in &repetition.ranges {
                let value = match range {
                    Range::Values(values) => values[iteration],
                    Range::Computed(formula) => self.evaluate(task, formula, &ranges)?,
                };
                ranges.insert(id.as_str(), value);
            }
            self.change(task, &repetition.changes, &ranges)?;
            let next_goes_on = if iteration + 1 == repetition.count { goes_on } else { !repetition.resets };
            for (position, (changes, subtask)) in (1..).zip(&repetition.subtasks) {
                self.change(task, changes, &ranges)?;
                self.run(
                    &self.description.tasks[*subtask],
                    next_goes_on || position < repetition.subtasks.len(),
                    runs,
                )?;
            }
        }
        Ok(())
    }

    fn present(&mut self, model: usize) -> &mut Present {
        self.presents
            .entry(model)
            .or_insert_with(|| Present { model: self.description.models[model].clone(), time: 0.0 })
    }

    fn change(&mut self, task: &Task, changes: &[Change], ranges: &BTreeMap<&str, f64>) -> Result<(), Problems> {
        for Change { model, title, value } in changes {
            let formula = given(task, self.evaluate(task, value, ranges)?.into());
            let model = &mut self.present(*model).model;
            *model = with_values(std::mem::take(model), vec![Equation { name: title.clone(), formula }])?;
        }
        Ok(())
    }

    fn evaluate(&mut self, task: &Task, formula: &Formula, ranges: &BTreeMap<&str, f64>) -> Result<f64, Problem> {
        let terms = formula.terms.iter().map(|term| match term {
            Term::Range(id) => Ok(ranges.get(id.as_str()).copied()),
            Term::Value { model, title } => {
                let Present { model, time } = self.present(*model);
                shifted(model.clone(), *time).start_of(title).map(Some)
            }
            Term::Rows { .. } | Term::Folded(..) => Ok(None),
        });
        let terms = terms.collect::<Result<Vec<_>, Problem>>().map_err(|problem| origin(task).blame(problem))?;
        let value =
            formula.expr.evaluate(&mut |leaf| if let Expr::Variable(term) = leaf { terms[term.index()] } else { None });
        value.filter(|value| value.is_finite()).ok_or_else(|| origin(task).problem("a computed value is not finite"))
    }

    fn simulate(
        &mut self,
        task: &Task,
        index: usize,
        algorithm: &Algorithm,
        span: Span,
        goes_on: bool,
    ) -> Result<Run, Error> {
        let titles: Vec<String> = self.titles.get(&index).into_iter().flatten().cloned().collect();
        self.numbers += (span.intervals + 1) * (titles.len() as u64 + 1);
        if self.numbers > MAX_NUMBERS {
            return Err(origin(task).problem(format!("the results would be more than {MAX_NUMBERS} numbers")).into());
        }
        let model = self.present(index).model.clone();
        let carried =
            if goes_on { carried(&model).map_err(|problem| origin(task).blame(problem))? } else { Vec::new() };
        let options = options(task, algorithm, span, &titles).overridden_by(self.options.clone());
        let job = job(shifted(model, span.start), options, &carried)?;

        let announces = self.summaries.is_empty();
        let mut rows = Rows {
            listener: self.listener,
            announces,
            columns: vec![Vec::new(); titles.len()],
            last: Vec::new(),
            count: 0,
        };
        let summary = job.run(self.device.clone(), &mut rows)?;
        let Rows { columns, last, count, .. } = rows;
        self.summaries.push(summary);
        if count != span.intervals + 1 {
            return Err(origin(task).problem("the output times are not whole numbers of steps").into());
        }
        let present = self.present(index);
        present.time = span.end;
        for (carried, &value) in carried.iter().zip(&last[titles.len()..]) {
            *present.model.classes[0].variables[carried.to.index()].at_start_mut() = value.into();
        }
        // A trigger that holds now has had its turn.
        present.model.classes[0].events.iter_mut().for_each(|event| event.initially_true |= goes_on);

        let time = |row| match row == span.intervals {
            true => span.end,
            false => span.first_row + (span.end - span.first_row) * row as f64 / span.intervals as f64,
        };
        Ok(Run {
            model: index,
            times: (0..count).map(time).collect(),
            columns: titles.into_iter().zip(columns).collect(),
        })
    }
}

/// Finds what is wrong with a plain task's model and algorithm, without running it.
pub fn compile(description: &Description, task: &Task, overrides: &Options) -> Result<(), Problems> {
    let Work::Simulate { model, algorithm, course } = &task.work else { return Ok(()) };
    let span = match *course {
        Course::Uniform { first_row, end, intervals, .. } => Span { intervals, ..Span::plain(first_row, end) },
        Course::OneStep(length) => Span::plain(0.0, length),
    };
    let options = options(task, algorithm, span, &[]).overridden_by(overrides.clone());
    job(description.models[*model].clone(), options, &[]).map(drop)
}

pub fn with_values(model: Model, set: Vec<Equation>) -> Result<Model, Problems> {
    let experiment = Experiment { options: Options { set, ..Options::default() }, ..Experiment::default() };
    Ok(experiment.apply(model, Purpose::Inspection, None)?.model)
}

/// Its columns are the recorded variables, then the carried ones.
fn job(model: Model, options: Options, carried: &[Carried]) -> Result<Job, Problems> {
    let recorded = options.record.variables.len();
    let mut study = Experiment { options, ..Experiment::default() }.apply(model, Purpose::Traces, None)?;
    study.columns.truncate(recorded);
    for carried in carried {
        let probe = Probe { class: ClassId(0), variable: carried.from, instance: 0 };
        let title = study.model.classes[0].variable(carried.from).name.clone();
        if study.recorded.iter().all(|recorded| recorded.probes != [probe]) {
            study.recorded.push(Recorded { name: title.clone(), probes: vec![probe] });
        }
        study.columns.push(Column { title, probe });
    }
    Job::of_study(study, Purpose::Traces)
}

fn options(task: &Task, algorithm: &Algorithm, span: Span, titles: &[String]) -> Options {
    let amount = |value: f64| given(task, value.into());
    let interval = if span.end > span.start { span.interval() } else { 1.0 };
    Options {
        length: Some(amount(span.end - span.start)),
        step: algorithm.step.filter(|_| algorithm.method != blastema_model::Method::Adaptive).map(amount),
        method: Some(given(task, algorithm.method)),
        relative_tolerance: algorithm.rtol.map(|rtol| amount(rtol.max(FINEST_TOLERANCE))),
        absolute_tolerance: algorithm.atol.map(amount),
        seed: algorithm.seed,
        record: Record {
            variables: titles.iter().map(|title| given(task, title.clone())).collect(),
            interval: Some(Interval::Time(amount(interval))),
            from: Some(amount(span.first_row - span.start)),
            ..Record::default()
        },
        ..Options::default()
    }
}

fn origin(task: &Task) -> Origin {
    Origin { location: task.location.clone(), label: format!("the task `{}`", task.id) }
}

fn given<T>(task: &Task, value: T) -> Given<T> {
    Given { value, origin: origin(task) }
}

/// A model whose clock reads `start` when a run begins.
fn shifted(mut model: Model, start: f64) -> Model {
    for expr in model.classes[0].expressions_mut().filter(|_| start != 0.0) {
        expr.edit(&mut |part| {
            if *part == Expr::Time {
                *part = Expr::Time + start;
            }
        });
    }
    model
}

/// The last value of one variable becomes the first of another, which is mostly itself.
struct Carried {
    from: VariableId,
    to: VariableId,
}

/// The variables that say where a model stands.
fn carried(model: &Model) -> Result<Vec<Carried>, Problem> {
    let class = &model.classes[0];
    let looks_back = class.expressions().any(|expr| expr.applies(|operator| operator == Operator::Past));
    if looks_back || class.events.iter().any(|event| event.delay.is_some()) {
        return Err(Problem::new("a model with delays cannot go on from where a simulation ended")
            .help("reset the model, and let `outputStartTime` be a whole number of output intervals after the start"));
    }
    let stored = class.variable_ids().filter(|&id| class.variable(id).role != Role::Algebraic);
    // What fast reactions have moved must stay moved, even if a value is then set.
    let totals = class.variable_ids().filter_map(|from| match class.variable(from) {
        Variable { restates: true, value: Expr::Apply(Operator::Add, terms), .. } => match terms[0] {
            Expr::Variable(to) => Some(Carried { from, to }),
            _ => None,
        },
        _ => None,
    });
    Ok(stored.map(|id| Carried { from: id, to: id }).chain(totals).collect())
}

struct Rows<'a> {
    listener: &'a mut dyn Listener,
    /// Of many short runs, only the first tells of its device and progress.
    announces: bool,
    columns: Vec<Vec<f64>>,
    last: Vec<f64>,
    count: u64,
}

impl Listener for Rows<'_> {
    fn row(&mut self, _time: f64, values: &[f64]) -> io::Result<()> {
        self.columns.iter_mut().zip(values).for_each(|(column, &value)| column.push(value));
        values.clone_into(&mut self.last);
        self.count += 1;
        Ok(())
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        if self.announces || matches!(event, Event::Warning(_)) { self.listener.event(event) } else { Ok(()) }
    }
}
