//! A function of one variable: what it costs, where it jumps, and its values on the host.

use blastema_kernel::{BinaryOp, Comparison, Elementary, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::equations::graph::{Graph, Id, Op};
use crate::optimise::LARGEST_EXPANDED_POWER;

/// Abscissae are taken so many at a time, so that the intermediate values stay in cache.
const BATCH: usize = 256;

pub struct Function<'a> {
    graph: &'a Graph,
    /// By node, the invariants that all instances share.
    constants: &'a [Option<f64>],
    abscissa: Id,
    /// The nodes in between, operands first.
    nodes: Vec<Id>,
    root: Id,
}

impl<'a> Function<'a> {
    /// `root` varies with `abscissa` alone.
    pub fn new(graph: &'a Graph, constants: &'a [Option<f64>], abscissa: Id, root: Id) -> Self {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![root]);
        while let Some(id) = pending.pop() {
            if id != abscissa && !graph.is_invariant(id) && seen.insert(id) {
                pending.extend(graph.operands(id));
            }
        }
        let mut nodes: Vec<Id> = seen.into_iter().collect();
        nodes.sort_unstable();
        Self { graph, constants, abscissa, nodes, root }
    }

    /// Another function of the same variable.
    pub fn sibling(&self, root: Id) -> Self {
        Self::new(self.graph, self.constants, self.abscissa, root)
    }

    /// In multiplications, roughly.
    pub fn cost(&self) -> u32 {
        let cost = |&id: &Id| match (self.graph.op(id), self.graph.operands(id)) {
            (Op::Call(Elementary::Pow), &[_, power]) if self.graph.literal(power).is_some_and(is_small_whole) => 2,
            (Op::Binary(BinaryOp::Divide), &[_, divisor]) if self.graph.is_invariant(divisor) => 1,
            (op, _) => op.cost(),
        };
        self.nodes.iter().map(cost).sum()
    }

    /// The conditions at which it may jump.
    pub fn switches(&self) -> Vec<Id> {
        let g = self.graph;
        let selects = self.nodes.iter().filter(|&&id| g.op(id) == Op::Select);
        let mut switches: Vec<Id> = selects.map(|&id| g.operands(id)[0]).collect();
        switches.retain(|&condition| !g.is_invariant(condition) && !guards_a_point(g, condition));
        switches.sort_unstable();
        switches.dedup();
        switches
    }

    /// Its values, with 1 and 0 for a condition, if the `forced` conditions were as given.
    pub fn sample(&self, abscissae: &[f64], forced: &[(Id, bool)]) -> Vec<f64> {
        let operands = self.nodes.iter().flat_map(|&id| self.graph.operands(id));
        let (mut places, mut values) = (FxHashMap::default(), Vec::new());
        for &id in [self.abscissa, self.root].iter().chain(operands) {
            places.entry(id).or_insert_with(|| {
                let given = forced.iter().find(|(condition, _)| *condition == id).map(|&(_, holds)| holds.into());
                let constant = self.constants.get(id.index()).copied().flatten().or(self.graph.literal(id));
                values.push([given.or(constant).unwrap_or(f64::NAN); BATCH]);
                values.len() - 1
            });
        }
        let mut results = Vec::with_capacity(abscissae.len());
        for batch in abscissae.chunks(BATCH) {
            values[0][..batch.len()].copy_from_slice(batch);
            for &id in self.nodes.iter().filter(|&&id| forced.iter().all(|(condition, _)| *condition != id)) {
                let operands: Vec<_> = self.graph.operands(id).iter().map(|id| &values[places[id]]).collect();
                values[places[&id]] = apply(self.graph.op(id), &operands);
            }
            results.extend(&values[places[&self.root]][..batch.len()]);
        }
        results
    }
}

fn is_small_whole(power: f64) -> bool {
    power.fract() == 0.0 && (0.0..=LARGEST_EXPANDED_POWER).contains(&power)
}

/// Whether a condition only steps round a 0/0, and so chooses between two ways to the same value.
fn guards_a_point(g: &Graph, condition: Id) -> bool {
    match (g.op(condition), g.operands(condition)) {
        (Op::Compare(Comparison::Equal | Comparison::NotEqual), _) => true,
        (Op::Compare(_), &[a, b]) => [(a, b), (b, a)].into_iter().any(|(size, bound)| {
            g.op(size) == Op::Unary(UnaryOp::Abs) && g.literal(bound).is_some_and(|bound| bound <= 0.1)
        }),
        _ => false,
    }
}

/// `libm` is plain arithmetic, so every host fills a table alike, and far sooner than by interpreting our functions.
fn apply(op: Op, x: &[&[f64; BATCH]]) -> [f64; BATCH] {
    use std::array::from_fn;
    match op {
        Op::Binary(BinaryOp::Add) => from_fn(|k| x[0][k] + x[1][k]),
        Op::Binary(BinaryOp::Subtract) => from_fn(|k| x[0][k] - x[1][k]),
        Op::Binary(BinaryOp::Multiply) => from_fn(|k| x[0][k] * x[1][k]),
        Op::Binary(BinaryOp::Divide) => from_fn(|k| x[0][k] / x[1][k]),
        Op::Call(Elementary::Exp) => x[0].map(libm::exp),
        Op::Call(Elementary::Expm1) => x[0].map(libm::expm1),
        Op::Call(Elementary::Log) => x[0].map(libm::log),
        Op::Call(Elementary::Log10) => x[0].map(libm::log10),
        Op::Call(Elementary::Tanh) => x[0].map(libm::tanh),
        Op::Call(Elementary::Cosh) => x[0].map(libm::cosh),
        Op::Call(Elementary::Pow) => from_fn(|k| libm::pow(x[0][k], x[1][k])),
        _ => from_fn(|k| {
            let operands: [f64; 3] = from_fn(|position| x.get(position).map_or(0.0, |operand| operand[k]));
            op.evaluate(&operands[..x.len()]).unwrap_or(f64::NAN)
        }),
    }
}
