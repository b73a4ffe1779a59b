//! Building a cell and running it.

use std::io;

use blastema_adaptive::{
    Backend, Batch, BatchRun, Collection, Crew, Error, Observer, Outcome, PARTS, Rows, Settings, Single, Solved,
};
use blastema_cluster::Communicator;
use blastema_compiler::continuous::System;
use blastema_device::Device;
use blastema_interpreter::Interpreter;
use blastema_model::{
    Class, ClassId, Event, EventAssignment, Expr, Gauge, MeasureKind, Model, NonFinite, Operator, Probe, Role,
    Variable, VariableId,
};

pub fn number(value: f64) -> Expr {
    value.into()
}

pub fn less(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    Operator::Less.of([a.into(), b.into()])
}

pub fn from(time: f64) -> Expr {
    Operator::GreaterOrEqual.of([Expr::Time, time.into()])
}

/// The variable at this position.
pub fn v(position: u32) -> Expr {
    VariableId(position).into()
}

pub fn event(trigger: Expr, target: u32, value: impl Into<Expr>) -> Event {
    Event { assignments: vec![EventAssignment::new(VariableId(target), value.into())], ..Event::new("event", trigger) }
}

/// A cell whose variables are all recorded.
#[derive(Clone)]
pub struct Case {
    pub class: Class,
    pub non_finite: NonFinite,
    pub settings: Settings,
    pub gauges: Vec<Gauge>,
}

pub struct Results {
    /// For each row, the variables of cell 0.
    pub rows: Vec<Vec<f64>>,
    pub outcome: Outcome,
    cells: usize,
}

impl Results {
    pub fn last(&self, variable: usize, cell: usize) -> f64 {
        self.outcome.finals[variable * self.cells + cell]
    }
}

struct Collector(Vec<Vec<f64>>);

impl Observer for Collector {
    fn row(&mut self, _: f64, values: &[f64]) -> io::Result<()> {
        self.0.push(values.to_vec());
        Ok(())
    }

    fn progress(&mut self, _: f64) -> io::Result<()> {
        Ok(())
    }
}

impl Case {
    pub fn lasting(length: f64) -> Self {
        let rows = Some(Rows::Regular { from: 0.0, every: length });
        let settings = Settings {
            cells: 1,
            length,
            relative_tolerance: 1e-9,
            absolute_tolerance: None,
            seed: 1,
            rows,
            columns: vec![],
        };
        Self { class: Class::default(), non_finite: NonFinite::default(), settings, gauges: vec![] }
    }

    pub fn every(mut self, every: f64) -> Self {
        self.settings.rows = Some(Rows::Regular { from: 0.0, every });
        self
    }

    pub fn cells(mut self, cells: u64) -> Self {
        self.settings.cells = cells;
        self
    }

    pub fn with(mut self, variable: Variable) -> Self {
        self.settings.columns.push((0, self.class.add(variable).index()));
        self
    }

    pub fn state(self, initial: impl Into<Expr>, rate: impl Into<Expr>) -> Self {
        self.with(Variable::state("state", initial.into(), rate.into()))
    }

    pub fn constant(self, value: impl Into<Expr>) -> Self {
        self.with(Variable::new("constant", Role::Constant, value.into()))
    }

    pub fn algebraic(self, value: Expr) -> Self {
        self.with(Variable::new("algebraic", Role::Algebraic, value))
    }

    pub fn implicit(self, guess: f64, residual: Expr) -> Self {
        self.with(Variable::implicit("implicit", guess.into(), residual))
    }

    pub fn on(mut self, event: Event) -> Self {
        self.class.events.push(event);
        self
    }

    /// Measures a variable. The results follow all variables, of which the frame adds four.
    pub fn measuring(mut self, kind: MeasureKind, variable: u32, frame: [f64; 4], windows: usize) -> Self {
        let probe = |variable| Probe { class: ClassId(0), variable, instance: 0 };
        let frame = frame.map(|value| probe(self.class.add(Variable::new("frame", Role::Constant, value.into()))));
        self.gauges.push(Gauge { kind, signal: probe(VariableId(variable)), frame, windows });
        self
    }

    pub fn model(&self) -> Model {
        let class = Class { instances: self.settings.cells, ..self.class.clone() };
        Model { classes: vec![class], non_finite: self.non_finite, ..Model::default() }
    }

    pub fn system(&self) -> System {
        let probe = |variable| Probe { class: ClassId(0), variable, instance: 0 };
        let probes: Vec<_> = self.class.variable_ids().map(probe).collect();
        System::new(&self.model(), self.settings.cells, &probes, &self.gauges).unwrap()
    }

    pub fn single(&self) -> Results {
        self.single_on(Backend::Interpreter, 1)
    }

    pub fn single_on(&self, backend: Backend, threads: usize) -> Results {
        let (system, mut rows) = (self.system(), Collector(vec![]));
        let (solver, settings) = (Single::new(&system), &self.settings);
        let outcome = if settings.cells == 1 {
            solver.run(&system, settings, backend, &mut rows, |_, _| Ok::<_, Error>(())).unwrap().0
        } else {
            let mut collection = Collection::new(&system, settings).unwrap();
            let mut crew = Crew::new(&solver, &system, settings, backend, threads).unwrap();
            let receive = |cell: Option<Solved>| {
                cell.iter().for_each(|cell| collection.add(cell));
                Ok::<_, Error>(())
            };
            crew.solve(0..settings.cells, &Communicator::default(), receive).unwrap();
            collection.finish(&mut rows).unwrap()
        };
        Results { rows: rows.0, outcome, cells: self.settings.cells as usize }
    }

    pub fn batch_on(&self, device: &mut dyn Device) -> Results {
        let (system, mut rows) = (self.system(), Collector(vec![]));
        let (batch, alone) = (Batch::new(&system).unwrap(), Communicator::default());
        let mut run = BatchRun::start(&batch, &system, &self.settings, &alone, device).unwrap();
        run.run_to(PARTS, &mut rows).unwrap();
        let outcome = run.finish().unwrap();
        Results { rows: rows.0, outcome, cells: self.settings.cells as usize }
    }

    pub fn both(&self) -> [Results; 2] {
        [self.single(), self.batch_on(&mut Interpreter::new())]
    }

    /// Holds both solvers to a variable's final value.
    #[track_caller]
    pub fn ends_with(&self, variable: usize, expected: f64, tolerance: f64) {
        for results in self.both() {
            assert_eq!(results.outcome.failures, []);
            near(results.last(variable, 0), expected, tolerance);
        }
    }
}

#[track_caller]
pub fn near(got: f64, expected: f64, tolerance: f64) {
    assert!((got - expected).abs() <= tolerance * expected.abs(), "{got:e} is not {expected:e}");
}
