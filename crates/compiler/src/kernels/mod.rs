//! The kernel level: code for the scheduled launches, and the plan that holds it.

mod ahead;
mod branches;
mod cases;
mod delays;
mod divide;
mod evaluate;
mod exchange;
mod failures;
mod halo;
mod links;
mod readout;
mod resident;
mod signals;
mod start;
mod step;
mod tables;
mod writer;

use blastema_device::{BufferId, BufferRole, BufferSpec, KernelId, Place};
use blastema_diagnostics::{Problem, Problems};
use blastema_kernel::{Builder, Kernel, Type};
use blastema_model::{ClassId, Expr, LinkId, NonFinite, Role, SeriesId, VariableId};
use divide::Division;
use rustc_hash::FxHashMap;
use writer::Writer;

use crate::equations::graph::Column;
use crate::equations::{Equations, Lifetime, Pass};
use crate::layout::{Field, Layout, Region};
use crate::plan::{Action, Call, ClassPlan, Exchanges, FailureCode, Persistent, Plan, Resident};
use crate::schedule::{Phase, Schedule, Scheduler, View};
use crate::share::{Footprint, Share, Slots};
use crate::uniform::Uniforms;
use crate::{Request, internal_error};

/// What all the kernels of a plan share.
struct Generator<'a> {
    equations: &'a Equations<'a>,
    scheduler: &'a Scheduler<'a>,
    uniforms: Uniforms<'a>,
    layout: Layout<'a>,
    step: f64,
    /// Whether the plan is one of several ranks', so that a launch may start at any slot.
    divided: bool,
    ahead: ahead::Hoisted,
    kernels: Vec<Kernel>,
    /// By kernel.
    footprints: Vec<Footprint>,
    tables: FxHashMap<(ClassId, LinkId, usize), links::SourceTable>,
    series: FxHashMap<SeriesId, Place>,
    lookup_tables: FxHashMap<(ClassId, u32), Place>,
    /// The first constant that a kernel needs in float32 and that has no such value.
    beyond_single: Option<f64>,
    failure_count: BufferId,
}

struct Launches {
    start: Vec<Action>,
    step: Vec<Action>,
    loops: bool,
    resident: Option<Resident>,
    outputs: readout::Outputs,
    /// By class, for one instance.
    operations: Vec<f64>,
}

pub fn generate(equations: &Equations, request: &Request) -> Result<Plan, Problems> {
    let scheduler = Scheduler::new(equations, request.method, true);
    let schedule = scheduler.schedule();
    let mut generator = Generator::new(equations, &scheduler, &schedule, request, None)?;
    let launches = generator.launches(&schedule, request);
    generator.finish(launches, None)
}

pub fn generate_share(equations: &Equations, request: &Request, share: Share) -> Result<Plan, Problems> {
    let scheduler = Scheduler::new(equations, request.method, share.recompute);
    let schedule = scheduler.schedule();
    let token_slots = vec![Slots::whole(1); equations.model.classes.len()];
    let mut survey = Generator::new(equations, &scheduler, &schedule, request, Some(token_slots))?;
    let step = survey.launches(&schedule, request).step;
    let division = Division::new(share, &survey, &step)?;

    let mut generator = Generator::new(equations, &scheduler, &schedule, request, Some(division.slots.clone()))?;
    generator.plan_ahead(share, &survey);
    let mut launches = generator.launches(&schedule, request);
    let exchanges = division.add_exchanges(&mut generator, &mut launches);
    generator.finish(launches, Some(exchanges))
}

impl<'a> Generator<'a> {
    /// For the whole model, unless `slots` are given.
    fn new(
        equations: &'a Equations<'a>,
        scheduler: &'a Scheduler<'a>,
        schedule: &'a Schedule,
        request: &Request,
        slots: Option<Vec<Slots>>,
    ) -> Result<Self, Problems> {
        let (model, divided) = (equations.model, slots.is_some());
        let slots = slots.unwrap_or_else(|| model.classes.iter().map(|class| Slots::whole(class.instances)).collect());
        let mut layout = Layout::new(equations, &schedule.shared, request.step, slots);
        let counter = BufferSpec { element: Type::I64, length: 1, role: BufferRole::State };
        let failure_count = layout.add_buffer("failure count".into(), counter);
        let generator = Self {
            equations,
            scheduler,
            uniforms: Uniforms::new(equations, request.step),
            layout,
            step: request.step,
            divided,
            ahead: ahead::Hoisted::default(),
            kernels: vec![],
            footprints: vec![],
            tables: FxHashMap::default(),
            series: FxHashMap::default(),
            lookup_tables: FxHashMap::default(),
            beyond_single: None,
            failure_count,
        };
        generator.check().map(|()| generator)
    }

    fn launches(&mut self, schedule: &Schedule, request: &Request) -> Launches {
        let (step, operations) = self.step(schedule);
        let resident = if self.divided { None } else { self.resident(schedule) };
        let outputs = self.readouts(request);
        // Last, because the other kernels decide which invariants it stores.
        Launches { start: self.start(), step, loops: schedule.loops, resident, outputs, operations }
    }

    fn finish(mut self, launches: Launches, exchanges: Option<Exchanges>) -> Result<Plan, Problems> {
        let (Launches { start, step, loops, mut resident, outputs, operations }, model) =
            (launches, self.equations.model);
        let mut kernels = self.kernels.iter().chain(resident.as_ref().map(|resident| &resident.kernel));
        kernels.try_for_each(blastema_kernel::verify).map_err(internal_error)?;
        if let Some(resident) = &mut resident {
            resident.call.kernel = KernelId(self.kernels.len() as u32);
        }
        if let Some(value) = self.beyond_single {
            let problem =
                Problem::new(format!("the model's constants give a factor of {value:e}, which f32 cannot hold"));
            return Err(problem.help("use --precision f64").into());
        }
        let tables = self.equations.classes.iter().flat_map(|class| &class.tables);
        Ok(Plan {
            tabulated: tables.map(|table| table.functions.len()).sum(),
            classes: model.class_ids().zip(operations).map(|(class, each)| self.describe(class, each)).collect(),
            persistent: model.class_ids().flat_map(|class| self.persistent(class)).collect(),
            first_state: self.first_state(),
            kernels: self.kernels,
            buffers: self.layout.buffers,
            clock: model.clock,
            step_size: self.step,
            non_finite: model.non_finite,
            start,
            step,
            loops,
            resident,
            publish: outputs.publish,
            readouts: outputs.readouts,
            probes: outputs.probes,
            row_length: outputs.row_length,
            outputs: outputs.buffer,
            failure_count: self.failure_count,
            exchanges,
        })
    }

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
                if let Some(value) = value.filter(|value| !value.is_finite() && !variable.observes) {
                    let problem = Problem::new(format!("`{}` is {value} from the start", variable.name));
                    problems.push(problem.at(variable.location.clone()));
                }
            }
        }
        problems.or(())
    }

    /// Makes a kernel with one item for each owned instance of a class.
    fn kernel(&mut self, class: ClassId, purpose: &str, write: impl for<'b> FnOnce(&mut Writer<'a, 'b>)) -> Call {
        let described = self.equations.model.class(class);
        let builder = Builder::new(format!("{} {purpose}", described.name));
        let mut writer = Writer::new(self, &builder, class);
        write(&mut writer);
        let (buffers, footprint) = writer.finish();
        self.kernels.push(builder.finish());
        self.footprints.push(footprint);
        let (kernel, slots) = (KernelId(self.kernels.len() as u32 - 1), self.layout.slots(class));
        Call { kernel, first: slots.owned.start, items: slots.owned_count(), buffers, stage: 0 }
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

    fn describe(&mut self, id: ClassId, operations: f64) -> ClassPlan {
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
            slots: self.layout.slots(id).clone(),
            operations,
            states: class
                .states()
                .map(|state| (state, self.layout.place(id, Field::Column(Column::Value(state)))))
                .collect(),
            failures: can_fail.then(|| self.layout.place(id, Field::Failure)),
            shares_failures: self.layout.shares_failures(id),
            patchy: class.variable_ids().filter(|&variable| class.variable(variable).only_in.is_some()).collect(),
            delayed: class.variable_ids().filter(is_delayed).collect(),
        }
    }

    fn persistent(&mut self, class: ClassId) -> Vec<Persistent> {
        let mut fields: Vec<Field> =
            self.stored_variables(class).into_iter().map(|v| Field::Column(Column::Value(v))).collect();
        fields.extend((!fields.is_empty() && !self.layout.shares_failures(class)).then_some(Field::Failure));
        let remembered: Vec<_> =
            self.equations.class(class).writes_in(Pass::Remember).map(|write| write.column).collect();
        let samples = remembered.iter().filter_map(|column| match column {
            Column::Value(variable) => Some(Some(*variable)),
            _ => None,
        });
        fields.extend(
            samples.chain(remembered.first().filter(|_| self.layout.keeps_times()).map(|_| None)).map(Field::History),
        );
        let describe = |field| {
            let rows = if matches!(field, Field::History(_)) { self.layout.history_samples(class) } else { 1 };
            Persistent { class, from: self.layout.place(class, field), rows }
        };
        fields.into_iter().map(describe).collect()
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
        let Some(slot) = self.layout.slots(class).owned_slot(0) else { return vec![] };
        let column_start = self.layout.place(class, Field::Column(column));
        let mut places = vec![column_start.buffer.at(column_start.element + slot)];
        if self.layout.shared_columns(class).any(|shared| shared == column) {
            places.push(self.layout.region(class, Region::Back).at(places[0].element));
        }
        places
    }
}
