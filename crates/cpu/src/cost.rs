//! A rough count of the operations of one item, to decide how many threads a launch is worth.

use blastema_device::Launch;
use blastema_kernel::{Kernel, Op, Statement, Value};
use rustc_hash::FxHashMap;

const CALL_OPERATIONS: u64 = 20;
const MEMORY_OPERATIONS: u64 = 4;
/// For a loop whose bounds are not known at the launch, unless the launch covers more steps.
const ASSUMED_TRIPS: u64 = 16;

#[derive(Default)]
pub struct Cost {
    straight: u64,
    loops: Vec<(Option<(Bound, Bound)>, Cost)>,
}

#[derive(Clone, Copy)]
enum Bound {
    Fixed(i64),
    Argument(usize),
}

impl Cost {
    pub fn of(kernel: &Kernel) -> Self {
        let mut cost = Self::default();
        cost.add(kernel, &kernel.body.block, &mut FxHashMap::default());
        cost
    }

    fn add(&mut self, kernel: &Kernel, block: &[Statement], bounds: &mut FxHashMap<Value, Bound>) {
        for statement in block {
            match *statement {
                Statement::Let(value, Op::Constant(scalar)) => _ = bounds.insert(value, Bound::Fixed(scalar.to_i64())),
                Statement::Let(value, Op::Parameter(index)) => {
                    bounds.insert(value, Bound::Fixed(kernel.parameters[index as usize].to_i64()));
                }
                Statement::Let(value, Op::Argument(index)) => _ = bounds.insert(value, Bound::Argument(index as usize)),
                Statement::Let(_, Op::Call(..)) | Statement::Atomic { .. } => self.straight += CALL_OPERATIONS,
                Statement::Let(_, Op::Load { .. }) | Statement::Store { .. } => self.straight += MEMORY_OPERATIONS,
                Statement::For { .. } | Statement::While { .. } => {
                    let range = match statement {
                        Statement::For { start, end, .. } => bounds.get(start).copied().zip(bounds.get(end).copied()),
                        _ => None,
                    };
                    let mut trip = Self { straight: 1, loops: Vec::new() };
                    statement.blocks().into_iter().for_each(|inner| trip.add(kernel, inner, bounds));
                    self.loops.push((range, trip));
                }
                Statement::If { .. } | Statement::Attempt(_) => {
                    statement.blocks().into_iter().for_each(|inner| self.add(kernel, inner, bounds));
                }
                Statement::Let(..) | Statement::Set(..) | Statement::Rarely { .. } | Statement::Barrier => {
                    self.straight += 1;
                }
            }
        }
    }

    /// The launch must have been checked against the kernel.
    pub fn operations(&self, launch: &Launch) -> u64 {
        self.count(launch, launch.steps.end.saturating_sub(launch.steps.start).max(ASSUMED_TRIPS)).max(1)
    }

    fn count(&self, launch: &Launch, assumed_trips: u64) -> u64 {
        let evaluate = |bound| match bound {
            Bound::Fixed(value) => value,
            Bound::Argument(index) => launch.arguments[index].to_i64(),
        };
        self.loops.iter().fold(self.straight, |total, (range, trip)| {
            let known = range.map(|(start, end)| evaluate(end).saturating_sub(evaluate(start)).max(0) as u64);
            total.saturating_add(known.unwrap_or(assumed_trips).saturating_mul(trip.count(launch, ASSUMED_TRIPS)))
        })
    }
}
