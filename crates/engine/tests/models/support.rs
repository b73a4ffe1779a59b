//! Building small models and running them.

use blastema_compiler::{Plan, Request, compile};
use blastema_cpu::Cpu;
use blastema_cuda::{Estimate, Gpu};
use blastema_device::Device;
use blastema_engine::{Observer, RunError, Schedule, Simulation};
use blastema_interpreter::Interpreter;
use blastema_model::*;

pub fn class(instances: u64) -> Class {
    Class { name: "cell".into(), instances, ..Class::default() }
}

pub fn model(classes: impl Into<Vec<Class>>) -> Model {
    Model { classes: classes.into(), ..Model::default() }
}

pub fn number(value: f64) -> Expr {
    Expr::Number(value)
}

pub fn exp(exponent: Expr) -> Expr {
    Operator::Call(Function::Exp).of([exponent])
}

pub trait Build {
    fn constant(&mut self, value: impl Into<Expr>) -> VariableId;
    fn algebraic(&mut self, value: Expr) -> VariableId;
    /// A state that stands still until it is given a rate.
    fn state(&mut self, initial: impl Into<Expr>) -> VariableId;
    fn rate(&mut self, state: VariableId, rate: Expr);
    fn column(&mut self, values: &[f64]) -> Expr;
    fn link(&mut self, reduction: Reduction, feeds: Vec<Feed>) -> Expr;
}

impl Build for Class {
    fn constant(&mut self, value: impl Into<Expr>) -> VariableId {
        self.add(Variable::new(format!("c{}", self.variables.len()), Role::Constant, value.into()))
    }

    fn algebraic(&mut self, value: Expr) -> VariableId {
        self.add(Variable::new(format!("a{}", self.variables.len()), Role::Algebraic, value))
    }

    fn state(&mut self, initial: impl Into<Expr>) -> VariableId {
        self.add(Variable::state(format!("s{}", self.variables.len()), initial.into(), number(0.0)))
    }

    fn rate(&mut self, state: VariableId, rate: Expr) {
        self.variables[state.index()].value = rate;
    }

    fn column(&mut self, values: &[f64]) -> Expr {
        self.columns.push(values.to_vec());
        Expr::Column(ColumnId(self.columns.len() as u32 - 1))
    }

    fn link(&mut self, reduction: Reduction, feeds: Vec<Feed>) -> Expr {
        self.links.push(Link { reduction, feeds });
        Expr::Link(LinkId(self.links.len() as u32 - 1))
    }
}

pub fn of(variable: VariableId) -> Expr {
    variable.into()
}

pub fn feed(class: u32, variable: VariableId, lists: impl IntoIterator<Item = Vec<u32>>) -> Feed {
    let mut feed = Feed { class: ClassId(class), variable, starts: vec![0], sources: vec![] };
    for list in lists {
        feed.sources.extend(list);
        feed.starts.push(feed.sources.len() as u32);
    }
    feed
}

/// Every instance of the given variables of the first class, variable by variable.
pub fn probes(model: &Model, variables: &[VariableId]) -> Vec<Probe> {
    let all = |&variable| {
        (0..model.classes[0].instances).map(move |instance| Probe { class: ClassId(0), variable, instance })
    };
    variables.iter().flat_map(all).collect()
}

pub fn request(method: Method, step: f64, probes: Vec<Probe>) -> Request {
    Request { method, step, probes, summaries: vec![], optimise: true, arithmetic: Arithmetic::default() }
}

pub fn every_step(steps: u64) -> Schedule {
    Schedule { steps, row_every: Some(1), ..Schedule::default() }
}

#[derive(Debug, Default)]
pub struct Trace {
    pub times: Vec<f64>,
    pub rows: Vec<Vec<f64>>,
    pub digest: String,
}

impl Observer for Trace {
    fn row(&mut self, time: f64, values: &[f64]) -> std::io::Result<()> {
        self.times.push(time);
        self.rows.push(values.to_vec());
        Ok(())
    }

    fn progress(&mut self, _: u64) -> std::io::Result<()> {
        Ok(())
    }
}

impl Trace {
    pub fn last(&self) -> &[f64] {
        self.rows.last().unwrap()
    }

    pub fn bits(&self) -> Vec<u64> {
        self.rows.iter().flatten().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
    }
}

pub fn run_on(device: &mut dyn Device, plan: &Plan, schedule: &Schedule) -> (Trace, Result<(), RunError>) {
    let (mut simulation, mut trace) = (Simulation::new(plan, device).unwrap(), Trace::default());
    let outcome = simulation.run(schedule, &mut trace);
    trace.digest = simulation.digest().unwrap();
    (trace, outcome)
}

pub fn run(model: &Model, request: &Request, steps: u64) -> Trace {
    let (trace, outcome) = run_on(&mut Interpreter::new(), &compile(model, request).unwrap(), &every_step(steps));
    outcome.unwrap();
    trace
}

/// The values of algebraic variables at time 0, for every instance.
pub fn evaluate(class: Class, variables: &[VariableId]) -> Vec<f64> {
    let model = model([class]);
    run(&model, &request(Method::Euler, 1.0, probes(&model, variables)), 0).rows.remove(0)
}

pub fn assert_same_bits_everywhere(plan: &Plan, schedule: &Schedule, context: &str) {
    let (oracle, outcome) = run_on(&mut Interpreter::new(), plan, schedule);
    let mut devices: Vec<Box<dyn Device>> = vec![Box::new(Cpu::new(Some(3)).unwrap())];
    devices.push(Box::new(Gpu::emulated(Estimate::Truncated).unwrap()));
    devices.extend(Gpu::is_present().then(|| Box::new(Gpu::new(0).unwrap()) as Box<dyn Device>));
    for mut device in devices {
        let (trace, theirs) = run_on(device.as_mut(), plan, schedule);
        assert_eq!(format!("{theirs:?}"), format!("{outcome:?}"), "{context} on {}", device.info());
        assert!(trace.bits() == oracle.bits(), "{context}: the rows differ on {}", device.info());
        assert!(
            outcome.is_err() || trace.digest == oracle.digest,
            "{context}: the digest differs on {}",
            device.info()
        );
    }
}

#[track_caller]
pub fn assert_near(got: f64, expected: f64, relative: f64) {
    assert!((got - expected).abs() <= relative * expected.abs(), "{got:e} is not {expected:e}");
}
