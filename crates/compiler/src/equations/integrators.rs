//! The fixed-step methods, as updates of each state.

use blastema_kernel::Elementary;
use blastema_model::{Class, Method, Precision, VariableId};

use super::gates::{self, Gate};
use super::graph::{Column, Graph, Id, Leaf, Op, StageFact};
use super::singularities::bernoulli;
use super::{ClassEquations, Pass, Write};

/// `published` are the variables that other instances' rates depend on.
pub fn write_updates(
    equations: &mut ClassEquations,
    class: &Class,
    method: Method,
    precision: Precision,
    published: &[VariableId],
) {
    let states: Vec<VariableId> = class.states().collect();
    let wants_gates = method == Method::RushLarsen || method == Method::Euler && precision == Precision::Single;
    let gates = if wants_gates { gates::find(equations, &states, published) } else { Default::default() };
    equations.gates = gates.keys().copied().collect();
    for state in states {
        let (y, rate) = (equations.values[state.index()], equations.definitions[state.index()]);
        let g = &mut equations.graph;
        let step = g.leaf(Leaf::Step);
        let change = g.multiply(step, rate);
        let updates = match gates.get(&state).filter(|_| method == Method::RushLarsen) {
            Some(gate) => vec![(Column::Value(state), relax(g, y, change, gate, precision))],
            None if method == Method::Rk4 => rk4_stage(g, state, y, change).to_vec(),
            None => vec![(Column::Value(state), g.add(y, change))],
        };
        equations.writes.extend(updates.into_iter().map(|(column, value)| Write {
            pass: Pass::Integrate,
            column,
            value,
        }));
    }
}

/// The exact step of a linear equation. Neither form divides by the slope, which may be 0.
fn relax(g: &mut Graph, x: Id, euler_change: Id, gate: &Gate, precision: Precision) -> Id {
    let step = g.leaf(Leaf::Step);
    let exponent = g.multiply(step, gate.slope);
    let (one, remaining) = (g.number(1.0), g.exp(exponent));
    // In float32, the difference would keep only two digits for a slow gate.
    let direct = (precision == Precision::Single).then(|| g.apply(Op::Call(Elementary::Expm1), &[exponent]));
    let change = if let Some(gap) = gate.gap {
        let closed = if let Some(difference) = direct { g.negate(difference) } else { g.subtract(one, remaining) };
        g.multiply(gap, closed)
    } else {
        let difference = direct.unwrap_or_else(|| g.subtract(remaining, one));
        let [numerator, denominator] = bernoulli(g, exponent, one, difference);
        // A closed gate's change becomes subnormal, and dividing that is slow.
        let damping = g.divide(denominator, numerator);
        g.multiply(euler_change, damping)
    };
    g.add(x, change)
}

/// One stage, written so that all four are the same code. The state's own column holds the stage's value, which is
/// what equations and neighbours read.
fn rk4_stage(g: &mut Graph, state: VariableId, y: Id, change: Id) -> [(Column, Id); 3] {
    let [first, last, weight, fraction] =
        [StageFact::IsFirst, StageFact::IsLast, StageFact::Weight, StageFact::NextFraction]
            .map(|f| g.leaf(Leaf::Stage(f)));
    let [start, slopes] = [Column::StepStart(state), Column::Slopes(state)].map(|column| g.leaf(Leaf::Stored(column)));
    let [zero, minus_six, sixth] = [0.0, -6.0, 1.0 / 6.0].map(|number| g.number(number));

    let (start, slopes) = (g.select(first, y, start), g.select(first, zero, slopes));
    let slopes = g.fma(weight, change, slopes);
    // A product and one correction give the rounded quotient by 6, so a constant slope takes exactly Euler's step.
    let estimate = g.multiply(slopes, sixth);
    let residual = g.fma(estimate, minus_six, slopes);
    let mean = g.fma(residual, sixth, estimate);
    let (end, next_stage) = (g.add(start, mean), g.fma(fraction, change, start));
    let value = g.select(last, end, next_stage);
    [(Column::Value(state), value), (Column::StepStart(state), start), (Column::Slopes(state), slopes)]
}
