//! The kernel level: code for the scheduled launches, and the plan that holds it.

mod delays;
mod evaluate;
mod failures;
mod links;
mod readout;
mod start;
mod step;
mod writer;

use blastema_device::{BufferId, BufferRole, BufferSpec, KernelId, Place, Span};
use blastema_diagnostics::{Problem, Problems};
use blastema_kernel::{Builder, Kernel, Type};
use blastema_model::{ClassId, Expr, LinkId, NonFinite, Role, VariableId};
use rustc_hash::FxHashMap;
use writer::Writer;

use crate::equations::graph::Column;
use crate::equations::{Equations, Lifetime, Pass};
use crate::layout::{Field, Layout, Region};
use crate::plan::{Action, Call, ClassPlan, FailureCode, Plan};
use crate::schedule::{Phase, Scheduler, View};
use crate::uniform::Uniforms;
use crate::{Request, internal_error};

/// What all the kernels of a plan share.
struct Generator<'a> {
    equations: &'a Equations<'a>,
    scheduler: &'a Scheduler<'a>,
    uniforms: Uniforms<'a>,
    layout: Layout<'a>,
    step: f64,
    kernels: Vec<Kernel>,
    tables: FxHashMap<(ClassId, LinkId, usize), links::SourceTable>,
    failure_count: BufferId,
}

pub fn generate(equations: &Equations, request: &Request) -> Result<Plan, Problems> {
    let (model, scheduler) = (equations.model, Scheduler::new(equations, request.method));
    let schedule = scheduler.schedule();
    let mut layout = Layout::new(model, &schedule.shared, request.step);
    let counter = BufferSpec { element: Type::I64, length: 1, role: BufferRole::State };
    let failure_count = layout.add_buffer("failure count".into(), counter);
    let mut generator = Generator {
        equations,
        scheduler: &scheduler,
        uniforms: Uniforms::new(equations, request.step),
        layout,
        step: request.step,
        kernels: vec![],
        tables: FxHashMap::default(),
        failure_count,
    };
    generator.check()?;

    let (step, operations_per_step) = generator.step(&schedule);
    let outputs = generator.readouts(request);
    // Last, because the other kernels decide which invariants it stores.
    let start = generator.start();
    generator.kernels.iter().try_for_each(blastema_kernel::verify).map_err(internal_error)?;

    let classes: Vec<ClassPlan> = model.class_ids().map(|class| generator.describe(class)).collect();
    let mut persistent = vec![generator.layout.span(failure_count.at(0), 1)];
    model.class_ids().for_each(|class| persistent.extend(generator.persistent(class)));
    Ok(Plan {
        first_state: generator.first_state(),
        kernels: generator.kernels,
        buffers: generator.layout.buffers,
        clock: model.clock,
        step_size: request.step,
        non_finite: model.non_finite,
        start,
        step,
        loops: schedule.loops,
        publish: outputs.publish,
        readouts: outputs.readouts,
        probes: outputs.probes,
        row_length: outputs.row_length,
        outputs: outputs.buffer,
        failure_count,
        classes,
        persistent,
        operations_per_step,
    })
}

impl<'a> Generator<'a> {
    /// Refuses what is past the limits of the kernels' encodings, and constants that cannot be used.
    fn check(&self) -> Result<(), Problems> {
        let (model, mut problems) = (self.equations.model, Problems::default());
        for (id, class) in model.class_ids().zip(&model.classes) {
            let mut feeds = class.links.iter().flat_map(|link| &link.feeds);
            let too_linked =
                feeds.any(|feed| (feed.sources.len() as u64).max(model.class(feed.class).instances) >> 31 > 0);
            if too_linked || class.variables.len() >> FailureCode::VARIABLE_BITS > 0 {
                problems.push(Problem::new(format!("`{}` has too many variables or links", class.name)));
            }
            let equations = self.equations.class(id);
            for (k, variable) in class.variables.iter().enumerate() {
                let checked = model.non_finite == NonFinite::Fails && equations.lifetimes[k] == Lifetime::Constant;
                let value = checked.then(|| self.uniforms.at_start(id, equations.starts[k])).flatten();
                if let Some(value) = value.filter(|value| !value.is_finite()) {
                    let problem = Problem::new(format!("`{}` is {value} from the start", variable.name));
                    problems.push(problem.at(variable.location.clone()));
                }
            }
        }
        problems.or(())
    }

    /// Makes a kernel with one item for each instance of a class.
    fn kernel(&mut self, class: ClassId, purpose: &str, write: impl for<'b> FnOnce(&mut Writer<'a, 'b>)) -> Call {
        let described = self.equations.model.class(class);
        let builder = Builder::new(format!("{} {purpose}", described.name));
        let mut writer = Writer::new(self, &builder);
        write(&mut writer);
        let buffers = writer.into_buffers();
        self.kernels.push(builder.finish());
        Call { kernel: KernelId(self.kernels.len() as u32 - 1), items: described.instances, buffers, stage: 0 }
    }

    /// The launches that publish linked values for a pass, or between steps if there is none.
    fn publish(&mut self, view: View, pass: Option<Pass>, phases: &[Phase]) -> Vec<Action> {
        let launch = |(&class, variables): (&ClassId, &Vec<_>)| {
            Action::Run(self.kernel(class, "publish", |w| {
                w.enter(view, pass, w.arguments.step, w.arguments.reading, w.arguments.stage);
                let mut site = w.own_site(class);
                let values: Vec<_> = variables.iter().map(|&variable| w.variable(&mut site, variable)).collect();
                for (&variable, value) in variables.iter().zip(values) {
                    w.store(&site, Field::Column(Column::Published(variable)), value);
                }
            }))
        };
        phases.iter().flatten().map(launch).collect()
    }

    /// The variables whose values are in memory between steps.
    fn stored_variables(&self, class: ClassId) -> Vec<VariableId> {
        let lifetimes = &self.equations.class(class).lifetimes;
        let variables = self.equations.model.class(class).variable_ids();
        variables.filter(|&id| lifetimes[id.index()] == Lifetime::Stored || self.scheduler.is_kept(class, id)).collect()
    }

    fn describe(&mut self, id: ClassId) -> ClassPlan {
        let class = self.equations.model.class(id);
        let can_fail = !self.stored_variables(id).is_empty();
        let is_delayed = |&variable: &_| {
            let mut delayed = false;
            for expression in class.variable(variable).expressions() {
                expression.visit(&mut |part| delayed |= matches!(part, Expr::Delay { .. }));
            }
            delayed
        };
        ClassPlan {
            instances: class.instances,
            states: class
                .states()
                .map(|state| (state, self.layout.place(id, Field::Column(Column::Value(state)))))
                .collect(),
            failures: can_fail.then(|| self.layout.place(id, Field::Failure)),
            delayed: class.variable_ids().filter(is_delayed).collect(),
        }
    }

    fn persistent(&mut self, class: ClassId) -> Vec<Span> {
        let instances = self.equations.model.class(class).instances;
        let mut fields: Vec<Field> =
            self.stored_variables(class).into_iter().map(|v| Field::Column(Column::Value(v))).collect();
        fields.extend((!fields.is_empty()).then_some(Field::Failure));
        let places: Vec<Place> = fields.into_iter().map(|field| self.layout.place(class, field)).collect();
        let mut spans: Vec<Span> = places.into_iter().map(|place| self.layout.span(place, instances)).collect();
        let remembered: Vec<_> =
            self.equations.class(class).writes_in(Pass::Remember).map(|write| write.column).collect();
        let samples = remembered.iter().filter_map(|column| match column {
            Column::Value(variable) => Some(Some(*variable)),
            _ => None,
        });
        for variable in samples.chain(remembered.first().map(|_| None)) {
            let place = self.layout.place(class, Field::History(variable));
            spans.push(self.layout.span(place, self.layout.history_length(class)));
        }
        spans
    }

    fn first_state(&mut self) -> Vec<Place> {
        let model = self.equations.model;
        let is_state =
            |class, column| matches!(column, Column::Value(v) if model.class(class).variable(v).role == Role::State);
        let grids = model.class_ids().filter(|&class| model.class(class).grid.is_some());
        let voltages = grids.flat_map(|class| self.layout.shared_columns(class).map(move |column| (class, column)));
        let states =
            model.class_ids().flat_map(|class| model.class(class).states().map(move |v| (class, Column::Value(v))));
        let Some((class, column)) = voltages.chain(states).find(|&(class, column)| is_state(class, column)) else {
            return vec![];
        };
        let mut places = vec![self.layout.place(class, Field::Column(column))];
        if self.layout.shared_columns(class).any(|shared| shared == column) {
            places.push(self.layout.region(class, Region::Back).at(places[0].element));
        }
        places
    }
}
