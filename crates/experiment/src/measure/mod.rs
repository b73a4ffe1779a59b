//! `[measure]`: a few numbers for each cell, accumulated on the device by [observing](Variable::observes) variables.
//!
//! Observers take a sample before each step, so at the end of a run they lack the last. A result is therefore an
//! algebraic variable that takes that sample too, unless they looked ahead. Beats share one set of observers,
//! which start afresh at each edge between windows, and cost one more variable each. The adaptive method has no
//! observers; see [`continuous`].

mod continuous;
mod file;
mod recipes;

use blastema_diagnostics::Problem;
pub use blastema_model::MeasureKind as Kind;
use blastema_model::{
    Assignment, ClassId, Expr, Gauge, Method, Moment, Operator, Probe, Role, Unit, Variable, VariableId,
};
pub(crate) use file::measures;
use recipes::{Recipe, Watch};

use crate::amount::per;
use crate::draft::{Draft, Part, Subject};
use crate::lower::Scope;
use crate::{Amount, Formula, Given, Timing};

/// Each beat keeps a value in every cell, which each step passes on.
const MOST_BEATS: u64 = 200;

#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub variable: Given<String>,
    pub kind: Kind,
    pub threshold: Option<Given<Formula>>,
    pub from: Option<Given<Formula>>,
    pub to: Option<Given<Formula>>,
    /// Makes it one for each beat.
    pub period: Option<Given<Formula>>,
    /// As many as fit, if absent.
    pub beats: Option<u64>,
}

/// Where a measure's results are at the end of a run. They are NaN in a cell that never qualified.
#[derive(Clone, Debug)]
pub struct Measured {
    pub title: String,
    pub per_beat: bool,
    /// In cell 0: one, or one for each beat.
    pub probes: Vec<Probe>,
    /// For the adaptive method. The probes then only name the results, which the solver gives.
    pub gauge: Option<Gauge>,
}

/// The steps at which windows begin and end. A single edge opens a window that lasts to the end of the run.
type Edges = Vec<Expr>;

fn unit_of(kind: Kind, signal: &Unit, time: &Unit) -> Unit {
    match kind {
        Kind::Crossing { .. } | Kind::Duration { .. } => time.clone(),
        Kind::Peak | Kind::Minimum | Kind::Mean | Kind::Final => signal.clone(),
        Kind::MaxSlope => per(signal, time),
        Kind::Integral if !signal.name.is_empty() && !time.name.is_empty() => {
            Unit { name: format!("{}*{}", signal.name, time.name), scale: None }
        }
        Kind::Integral | Kind::Spikes => Unit::default(),
    }
}

impl Draft<'_> {
    pub fn measure(&mut self, measure: &Measure, timing: &Timing) -> Vec<Measured> {
        let origin = &measure.variable.origin;
        let subject = self.subject(&measure.variable.value);
        let Some(subject) = self.note(origin, subject) else { return vec![] };
        let mut measured = Vec::new();
        for part in subject.parts() {
            let observed = match timing.method {
                Method::Adaptive => self.gauge(measure, &subject, &part, timing).map(|(own, gauge)| (own, Some(gauge))),
                _ => self.observe(measure, &subject, &part, timing).map(|results| (results, None)),
            };
            let Some((results, gauge)) = observed else { break };
            for &result in &results {
                self.variable_mut((part.slot.0, result)).unit = unit_of(measure.kind, &subject.unit, self.time_unit);
            }
            measured.extend(part.places.iter().map(|place| Measured {
                title: if subject.places.len() > 1 {
                    place.member.qualify(&measure.name)
                } else {
                    measure.name.clone()
                },
                per_beat: measure.period.is_some(),
                probes: results.iter().map(|&variable| Probe { variable, ..place.probe }).collect(),
                gauge: gauge.map(|gauge| continuous::moved(gauge, place.probe.instance)),
            }));
        }
        measured
    }

    /// Returns the result of each window.
    fn observe(
        &mut self,
        measure: &Measure,
        subject: &Subject,
        part: &Part,
        timing: &Timing,
    ) -> Option<Vec<VariableId>> {
        let (class, step, name) = (part.slot.0, timing.step.unwrap_or(1.0), &measure.name);
        let (threshold, edges) = (self.threshold(measure, subject, part), self.edges(measure, part, timing));
        let (threshold, edges) =
            (self.observer(class, format!("{name}.threshold"), Role::Constant, threshold?), edges?);
        let step_size = self.observer(class, format!("{name}.step"), Role::Constant, step.into());
        let now = Operator::Floor.of([Expr::Time * (Expr::Number(1.0) / step_size) + 0.5]);
        let is_at = |edge: &Expr| Operator::Equal.of([now.clone(), edge.clone()]);

        let opens = Operator::Or.of(edges[..1.max(edges.len() - 1)].iter().map(is_at).collect::<Vec<_>>());
        let signal: Expr = part.slot.1.into();
        let before = self
            .is_known_a_step_ahead(part, timing.method)
            .then(|| self.observer(class, format!("{name}.before"), Role::Algebraic, signal.clone()).into());

        let first = self.classes[class.index()].variables.len() as u32;
        let watch = Watch { signal, threshold: threshold.into(), step: step_size.into(), opens, first, before };
        let Recipe { memories, moment, mut result } = watch.recipe(measure.kind);
        for (number, value) in memories.into_iter().enumerate() {
            self.memory(class, format!("{name}.memory{number}"), moment, |_| value);
        }
        if let Some(inside) = self.inside(class) {
            result = Expr::select(inside, result, f64::NAN.into());
        }
        let result: Expr = self.observer(class, format!("{name}.so_far"), Role::Algebraic, result).into();

        let mut results = Vec::new();
        if let [opening] = &edges[..] {
            let begun = Operator::Greater.of([now.clone(), opening.clone()]);
            results.push(Expr::select(begun, result.clone(), f64::NAN.into()));
        }
        for (beat, window) in edges.windows(2).enumerate() {
            let closing = Expr::select(Operator::Less.of(window), window[1].clone(), (-1.0).into());
            let keep = |kept: VariableId| Expr::select(is_at(&closing), result.clone(), kept.into());
            results.push(keep(self.memory(class, format!("{name}.window{beat}"), Moment::BeforeStep, keep)));
        }
        Some(results.into_iter().map(|result| self.observer(class, name.clone(), Role::Algebraic, result)).collect())
    }

    /// Whether the launch that takes a step has the next sample too.
    fn is_known_a_step_ahead(&self, part: &Part, method: Method) -> bool {
        let (signal, mut all) = (self.variable(part.slot), self.classes.iter().flat_map(|class| &class.variables));
        let is_plain_state = signal.role == Role::State && signal.only_in.is_none();
        is_plain_state && method != Method::Rk4 && all.all(|it| it.observes || it.assignments.is_empty())
    }

    fn threshold(&mut self, measure: &Measure, subject: &Subject, part: &Part) -> Option<Expr> {
        if let Some(given) = &measure.threshold {
            return self.once(given, part, &subject.unit);
        }
        if !matches!(measure.kind, Kind::Duration { .. }) {
            return Some(0.0.into());
        }
        let usual = Amount { number: -20.0, unit: Some("mV".into()) }.in_unit(&subject.unit);
        let problem = |_| Problem::new(format!("`{}` is not known to be a voltage", subject.title));
        let usual = usual.map_err(problem).map_err(|problem| problem.help("give the `threshold` of its upstroke"));
        self.note(&measure.variable.origin, usual).map(Expr::from)
    }

    /// The times at which windows begin and end, and the period if there is one.
    fn windows(&mut self, measure: &Measure, part: &Part, timing: &Timing) -> Option<(Vec<Expr>, Option<Expr>)> {
        let (class, unit) = (part.slot.0, self.time_unit);
        // By this much a window may outlast the run.
        let slack = match timing.method {
            Method::Adaptive => timing.length.unwrap_or(0.0) * 1e-13,
            _ => timing.step.unwrap_or(1.0) / 2.0,
        };
        let mut lower = |given: &Option<Given<Formula>>| given.as_ref().map(|given| self.once(given, part, unit));
        let [from, to, period] = [&measure.from, &measure.to, &measure.period].map(&mut lower);
        let stated = |lowered: Option<Option<Expr>>| lowered.map_or(Some(None), |expr| expr.map(Some));
        let (from, to, period) = (stated(from)?.unwrap_or(0.0.into()), stated(to)?, stated(period)?);

        let known = |expr: &Expr| self.classes[class.index()].at_start(expr);
        let times = match &period {
            None => Ok([from].into_iter().chain(to).collect()),
            Some(period) => {
                let end = to.as_ref().map_or(timing.length, known);
                let fitting = || Some((end? - known(&from)? + slack) / known(period)?);
                match measure.beats.or_else(|| fitting().map(|beats| beats as u64)) {
                    _ if known(period).is_some_and(|period| period <= 0.0) => Err("`period` must be positive".into()),
                    None if timing.length.is_none() => Ok(vec![from]),
                    None => Err("the window differs between cells, so give the number of `beats`".into()),
                    Some(0) => Err("the window is shorter than one beat".into()),
                    Some(beats @ 1..=MOST_BEATS) => {
                        Ok((0..=beats).map(|beat| from.clone() + period.clone() * beat as f64).collect())
                    }
                    Some(_) => Err(format!("a measure has at most {MOST_BEATS} beats; begin later with `from`")),
                }
            }
        };
        let origin = &measure.variable.origin;
        let times: Vec<Expr> = times.map_err(|cause: String| self.problems.push(origin.problem(cause))).ok()?;
        let (first, last) = (known(&times[0]), times.last().and_then(known));
        if first.is_some_and(|first| first < 0.0 || times.len() > 1 && last.is_some_and(|last| last <= first)) {
            self.problems.push(origin.problem("the window needs 0 ≤ `from` < `to`"));
        } else if last.zip(timing.length).is_some_and(|(last, length)| last > length + slack) {
            self.warnings.push(origin.problem("the window is not over when the run ends, so its value will be empty"));
        }
        Some((times, period))
    }

    fn edges(&mut self, measure: &Measure, part: &Part, timing: &Timing) -> Option<Edges> {
        let (class, step, (times, _)) = (part.slot.0, timing.step.unwrap_or(1.0), self.windows(measure, part, timing)?);
        let edge = |(number, time): (usize, Expr)| {
            let nearest = Operator::Max.of([Operator::Floor.of([time / step + 0.5]), 0.0.into()]);
            self.observer(class, format!("{}.edge{number}", measure.name), Role::Constant, nearest).into()
        };
        Some(times.into_iter().enumerate().map(edge).collect())
    }

    pub fn once(&mut self, formula: &Given<Formula>, part: &Part, unit: &Unit) -> Option<Expr> {
        self.lower(formula, Scope { part, unit: Some(unit), default: None, in_time: false })
    }

    fn observer(&mut self, class: ClassId, name: String, role: Role, value: Expr) -> VariableId {
        self.add(class, Variable { observes: true, ..Variable::new(name, role, value) })
    }

    /// An observer that begins as NaN and is given a new value, which may depend on itself, with each sample.
    fn memory(
        &mut self,
        class: ClassId,
        name: String,
        moment: Moment,
        next: impl FnOnce(VariableId) -> Expr,
    ) -> VariableId {
        let id = self.observer(class, name, Role::Constant, f64::NAN.into());
        self.variable_mut((class, id)).assignments.push(Assignment { moment, value: next(id) });
        id
    }
}
