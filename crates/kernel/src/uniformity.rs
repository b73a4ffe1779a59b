//! Proves that the items of a group agree on the way to each barrier.
//!
//! Values, locals and blocks are the nodes of a graph whose edges say "if this differs between items, so may that".
//! Whatever the item's own index cannot reach is the same for the whole group. That includes a load at such an
//! index, because no item may be writing the element at the time.

use crate::ir::{Body, Local, Op, Statement};

/// The body must have passed all other checks.
pub(crate) fn barriers_are_uniform(body: &Body) -> bool {
    let edges = vec![vec![]; body.values.len() + body.locals.len()];
    let mut graph = Graph { first_local: body.values.len(), edges, sources: vec![], barriers: vec![] };
    let outermost = graph.node(&[]);
    graph.block(&body.block, outermost);

    let mut differs = vec![false; graph.edges.len()];
    while let Some(node) = graph.sources.pop() {
        if !std::mem::replace(&mut differs[node], true) {
            graph.sources.extend(&graph.edges[node]);
        }
    }
    !graph.barriers.iter().any(|&block| differs[block])
}

struct Graph {
    first_local: usize,
    edges: Vec<Vec<usize>>,
    sources: Vec<usize>,
    /// The blocks that hold a barrier.
    barriers: Vec<usize>,
}

impl Graph {
    fn node(&mut self, causes: &[usize]) -> usize {
        self.edges.push(vec![]);
        self.link(causes, self.edges.len() - 1);
        self.edges.len() - 1
    }

    fn link(&mut self, causes: &[usize], effect: usize) {
        causes.iter().for_each(|&cause| self.edges[cause].push(effect));
    }

    fn local(&self, local: Local) -> usize {
        self.first_local + local.index()
    }

    fn block(&mut self, block: &[Statement], control: usize) {
        for statement in block {
            let mut inner = control;
            match statement {
                Statement::Let(value, Op::Item | Op::IndexInGroup) => self.sources.push(value.index()),
                Statement::Let(value, Op::Get(local)) => self.link(&[self.local(*local)], value.index()),
                Statement::Let(value, op) => {
                    op.operands().iter().for_each(|operand| self.link(&[operand.index()], value.index()));
                }
                Statement::Set(local, value) => self.link(&[value.index(), control], self.local(*local)),
                Statement::If { condition, .. }
                | Statement::Rarely { condition, .. }
                | Statement::While { condition, .. } => inner = self.node(&[control, condition.index()]),
                Statement::For { counter, start, end, .. } => {
                    self.link(&[start.index()], counter.index());
                    inner = self.node(&[control, start.index(), end.index()]);
                }
                Statement::Barrier => self.barriers.push(control),
                Statement::Store { .. } | Statement::Atomic { .. } | Statement::Attempt(_) => {}
            }
            statement.blocks().into_iter().for_each(|block| self.block(block, inner));
        }
    }
}
