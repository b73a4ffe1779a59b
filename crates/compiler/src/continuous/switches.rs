//! Finds where the equations jump.
//!
//! A *switch* is a comparison, or a rounding to a whole number, of something that changes continuously. The rates
//! and triggers read a held *mode* in its place, so they stay smooth while the solver steps, and the solver looks
//! for the first instant at which a switch's true result leaves its mode. That result is itself computed from held
//! modes. So in `time - period·floor(time/period) < width` both switches have operands that are straight lines,
//! and no pulse can hide between two samples.

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};

use super::{Input, Inputs, Node, System};
use crate::equations::graph::{Graph, Op};
use crate::equations::translate::as_number;

/// A smooth pulse such as `exp(-(time - 500)²)` is 0 to a solver that is far from it. So an exponent that depends on
/// time alone gets a switch that nothing reads, and the solver starts afresh, with small steps, on the pulse's flanks:
/// where the exponent passes ±4, ±12, ±20 and ±28.
const FLANK_SPACING: f64 = 8.0;
const FLANKS_EACH_WAY: f64 = 4.0;

pub struct Switch {
    /// What the mode should be.
    pub result: Node,
    /// A continuous function that is 0 wherever the result changes, or between the flanks of a pulse.
    pub guard: Node,
    pub reads_states: bool,
    pub feeds_trigger: bool,
    /// An equality is held as `a ≤ b` and `b ≤ a`. Each of the two names the other.
    pub partner: Option<usize>,
}

/// How a node changes while modes are held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    Level,
    StraightInTime,
    CurvedInTime,
    WithStates,
}

/// Makes the rates, the triggers and the times of queries read modes.
pub fn hold(system: &mut System, g: &mut Graph) {
    let unknowns = system.unknowns();
    let in_triggers = g.reachable(system.events.iter().map(|event| event.trigger));
    let mut inputs = std::mem::take(&mut system.inputs);
    let [roots, _] = system.roots();
    let (reached, ids) = (g.reachable(roots.iter().map(|root| **root)), g.ids());
    let (released, zero) = (inputs.add(g, Input::Released), g.number(0.0));
    let released = g.apply(Op::Compare(Comparison::NotEqual), &[released, zero]);
    let mut holder =
        Holder { g, inputs: &mut inputs, released, switches: vec![], reads_states: false, feeds_trigger: false };

    let mut held: Vec<(Node, Course)> = Vec::new();
    for id in ids {
        let node = holder.g.node(id);
        let (x, courses): (Vec<_>, Vec<_>) = node.operands().iter().map(|operand| held[operand.index()]).unzip();
        let course = match holder.inputs.by_leaf.get(&id) {
            Some(Input::Time) => Course::StraightInTime,
            Some(&Input::Value(value)) if value >= unknowns => Course::Level,
            Some(_) => Course::WithStates,
            None => course(node.op, &courses),
        };
        (holder.reads_states, holder.feeds_trigger) = (course == Course::WithStates, in_triggers[id.index()]);
        held.push(match course {
            _ if !reached[id.index()] => (id, course),
            Course::Level => (holder.g.apply(node.op, &x), course),
            _ => holder.operation(node.op, &x, &courses, course),
        });
    }
    roots.into_iter().for_each(|root| *root = held[root.index()].0);
    system.switches = holder.switches;
    system.inputs = inputs;
}

fn course(op: Op, operands: &[Course]) -> Course {
    let straight = match (op, operands) {
        (Op::Unary(UnaryOp::Negate) | Op::Binary(BinaryOp::Add | BinaryOp::Subtract) | Op::Select, _) => true,
        (Op::Binary(BinaryOp::Multiply), _) => operands.contains(&Course::Level),
        (Op::Binary(BinaryOp::Divide) | Op::Call(Elementary::Fmod), [_, Course::Level]) => true,
        _ => false,
    };
    match operands.iter().copied().max().unwrap_or(Course::Level) {
        Course::StraightInTime if !straight => Course::CurvedInTime,
        course => course,
    }
}

struct Holder<'a> {
    g: &'a mut Graph,
    inputs: &'a mut Inputs,
    released: Node,
    switches: Vec<Switch>,
    /// Of the node at hand.
    reads_states: bool,
    feeds_trigger: bool,
}

impl Holder<'_> {
    fn operation(&mut self, op: Op, x: &[Node], courses: &[Course], course: Course) -> (Node, Course) {
        let plain = self.g.apply(op, x);
        let held = match op {
            Op::Compare(comparison @ (Comparison::Less | Comparison::LessOrEqual)) => {
                self.comparison(comparison, x[0], x[1], None)
            }
            // An instant has no weight in an integral, so only a trigger needs to see an equality.
            Op::Compare(_) if !self.feeds_trigger => return (plain, Course::Level),
            Op::Compare(comparison) => {
                let first = self.switches.len();
                let below = self.comparison(Comparison::LessOrEqual, x[0], x[1], Some(first + 1));
                let above = self.comparison(Comparison::LessOrEqual, x[1], x[0], Some(first));
                let equal = self.g.and(below, above);
                if comparison == Comparison::Equal { equal } else { self.g.unary(UnaryOp::Not, equal) }
            }
            Op::Unary(rounding @ (UnaryOp::Floor | UnaryOp::Ceiling | UnaryOp::Truncate)) => {
                self.whole_number(rounding, x[0], plain)
            }
            Op::Call(Elementary::Fmod) => return (self.remainder(x[0], x[1], plain), course),
            Op::Call(function) if !self.reads_states => {
                if let Some(exponent) = self.exponent(function, x, courses) {
                    self.flanks(exponent);
                }
                return (plain, course);
            }
            // A kink in time may be the edge of a ramp or a triangular pulse. In states the error control sees it.
            Op::Unary(UnaryOp::Abs) if !self.reads_states => {
                let (zero, negated) = (self.g.number(0.0), self.g.negate(x[0]));
                let negative = self.comparison(Comparison::Less, x[0], zero, None);
                return (self.g.select(negative, negated, x[0]), course);
            }
            Op::Binary(extreme @ (BinaryOp::Min | BinaryOp::Max)) if !self.reads_states => {
                let [low, high] = if extreme == BinaryOp::Min { [x[0], x[1]] } else { [x[1], x[0]] };
                let first = self.comparison(Comparison::Less, low, high, None);
                return (self.g.select(first, x[0], x[1]), course);
            }
            _ => return (plain, course),
        };
        (held, Course::Level)
    }

    /// Roughly the exponent behind a function that can make a pulse or a steep edge.
    fn exponent(&mut self, function: Elementary, x: &[Node], courses: &[Course]) -> Option<Node> {
        let g = &mut *self.g;
        match (function, courses) {
            (Elementary::Exp | Elementary::Expm1, _) => Some(x[0]),
            (Elementary::Tanh | Elementary::Cosh, _) => Some(g.add(x[0], x[0])),
            (Elementary::Pow, [Course::Level, _]) => {
                let logarithm = g.apply(Op::Call(Elementary::Log), &x[..1]);
                Some(g.multiply(x[1], logarithm))
            }
            // Unlike the logarithm, this has no pole for the watch to close in on.
            (Elementary::Pow, _) => {
                let (size, one) = (g.abs(x[0]), g.number(1.0));
                let near_logarithm = g.subtract(size, one);
                Some(g.multiply(x[1], near_logarithm))
            }
            _ => None,
        }
    }

    fn flanks(&mut self, exponent: Node) {
        self.next_mode();
        let g = &mut *self.g;
        let [per_flank, half, lowest, highest] =
            [1.0 / FLANK_SPACING, 0.5, -FLANKS_EACH_WAY, FLANKS_EACH_WAY].map(|number| g.number(number));
        let position = g.fma(exponent, per_flank, half);
        let raised = g.apply(Op::Binary(BinaryOp::Max), &[position, lowest]);
        let bounded = g.apply(Op::Binary(BinaryOp::Min), &[raised, highest]);
        let result = g.unary(UnaryOp::Floor, bounded);
        self.push(result, position, None);
    }

    fn comparison(&mut self, comparison: Comparison, a: Node, b: Node, partner: Option<usize>) -> Node {
        let holds = self.g.apply(Op::Compare(comparison), &[a, b]);
        let (mode, zero) = (self.next_mode(), self.g.number(0.0));
        let (result, guard) = (as_number(self.g, holds), self.g.subtract(a, b));
        self.push(result, guard, partner);
        let held = self.g.apply(Op::Compare(Comparison::NotEqual), &[mode, zero]);
        self.g.select(self.released, holds, held)
    }

    fn whole_number(&mut self, rounding: UnaryOp, operand: Node, result: Node) -> Node {
        let mode = self.next_mode();
        let g = &mut *self.g;
        let (zero, one) = (g.number(0.0), g.number(1.0));
        let [down, up] = match rounding {
            UnaryOp::Floor => [zero, one],
            UnaryOp::Ceiling => [one, zero],
            _ => [g.at_most(mode, zero), g.at_most(zero, mode)].map(|reaches| as_number(g, reaches)),
        };
        let fraction = g.subtract(operand, mode);
        let (above_lower, below_upper) = (g.add(fraction, down), g.subtract(up, fraction));
        let guard = g.multiply(above_lower, below_upper);
        self.push(result, guard, None);
        self.g.select(self.released, result, mode)
    }

    /// The quotient is taken from the exact remainder, so the held remainder equals it until the mode changes.
    fn remainder(&mut self, dividend: Node, divisor: Node, exact: Node) -> Node {
        let g = &mut *self.g;
        let (ratio, multiple) = (g.divide(dividend, divisor), g.subtract(dividend, exact));
        let quotient = g.divide(multiple, divisor);
        let quotient = g.unary(UnaryOp::Round, quotient);
        let held = self.whole_number(UnaryOp::Truncate, ratio, quotient);
        let negated = self.g.negate(held);
        self.g.fma(negated, divisor, dividend)
    }

    fn next_mode(&mut self) -> Node {
        self.inputs.add(self.g, Input::Mode(self.switches.len()))
    }

    fn push(&mut self, result: Node, guard: Node, partner: Option<usize>) {
        let (reads_states, feeds_trigger) = (self.reads_states, self.feeds_trigger);
        self.switches.push(Switch { result, guard, reads_states, feeds_trigger, partner });
    }
}
