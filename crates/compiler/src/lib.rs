//! From a model to a plan of kernels and buffers.
//!
//! | Stage | Module | Decides |
//! |---|---|---|
//! | Equations | `equations` | what a step computes: order, staleness, singularities, gates, the integrator |
//! | Rewrites | `tables`, `optimise`, `single` | every approximation and rounding |
//! | Schedule | `schedule` | which launches make a step, and what crosses between them |
//! | Kernels | `kernels`, `layout`, `uniform` | where values live and the code that moves them |
//! | Shares | `share` | what one of several ranks holds, and what it exchanges when |
//!
//! Only the first two can affect a bit of the result.

pub mod continuous;
mod curve;
mod equations;
mod kernels;
mod layout;
mod optimise;
mod plan;
mod schedule;
mod share;
mod signals;
mod single;
mod tables;
mod uniform;

use blastema_diagnostics::{Problem, Problems};
use blastema_kernel::Type;
use blastema_model::{Arithmetic, ClassId, Method, Model, Precision, Probe, VariableId};
pub use curve::Curve;
use equations::Equations;
pub use plan::{
    Action, Arguments, Call, ClassPlan, Exchange, Exchanges, FailureCode, Message, Persistent, Plan, PlannedBuffer,
    Readout, Resident, Window,
};
pub use share::{Ahead, GPU_WIDTH, Numbering, Share, Slots};

/// What to compile a model for.
#[derive(Clone, Debug)]
pub struct Request {
    /// One of the fixed-step methods.
    pub method: Method,
    pub step: f64,
    /// The columns of a recorded row.
    pub probes: Vec<Probe>,
    /// Variables to be readable over all instances.
    pub summaries: Vec<(ClassId, VariableId)>,
    /// Off, every operation is done as written, which is slower and rounds differently.
    pub optimise: bool,
    pub arithmetic: Arithmetic,
}

impl Request {
    fn outputs(&self) -> impl Iterator<Item = (ClassId, VariableId)> {
        self.probes.iter().map(|probe| (probe.class, probe.variable)).chain(self.summaries.iter().copied())
    }
}

pub fn compile(model: &Model, request: &Request) -> Result<Plan, Problems> {
    kernels::generate(&prepare(model, request)?, request)
}

/// The plan for one of several ranks, which together compute the bits of [`compile`]'s.
pub fn compile_share(model: &Model, request: &Request, share: Share) -> Result<Plan, Problems> {
    kernels::generate_share(&prepare(model, request)?, request, share)
}

/// The equation level as text, for people. Its form is not stable.
pub fn equations(model: &Model, request: &Request) -> Result<String, Problems> {
    Ok(prepare(model, request)?.to_string())
}

fn prepare<'m>(model: &'m Model, request: &Request) -> Result<Equations<'m>, Problems> {
    if request.method == Method::Adaptive {
        let problem = Problem::new(format!("the method `{}` is not available", request.method.name()));
        return Err(problem.help("choose `euler`, `rk4` or `rush-larsen`").into());
    }
    if !(request.step.is_finite() && request.step > 0.0) {
        return Err(Problem::new(format!("the step must be a positive number, not {}", request.step)).into());
    }
    equations::refuse_adaptive_constructs(model, request.method)?;
    equations::refuse_white_noise(model, request.method)?;
    let Arithmetic { tables, precision } = request.arithmetic;
    let mut equations = Equations::new(model, request.method, precision)?;
    if tables {
        tables::tabulate(
            &mut equations,
            request.step,
            if precision == Precision::Single { Type::F32 } else { Type::F64 },
        );
    }
    if request.optimise {
        let delicate = optimise::optimise(&mut equations);
        if precision == Precision::Double {
            optimise::merge_divisions(&mut equations, &delicate);
        }
    }
    if precision == Precision::Single {
        single::narrow(&mut equations);
    }
    equations.add_observers(request.method);
    equations.keep_held(request.outputs());
    equations.classes.iter().try_for_each(|class| class.graph.verify()).map_err(internal_error)?;
    Ok(equations)
}

fn internal_error(cause: impl std::fmt::Display) -> Problem {
    Problem::new(format!("internal compiler error: {cause}")).help("this is a fault in Blastema, not in the model")
}

/// Runs one level of a recursion over a model's expressions, whose depth the model decides.
fn deep<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}
