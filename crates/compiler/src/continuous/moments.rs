//! Expressions at other times than the present.
//!
//! A delayed expression is rewritten in terms of delayed *values*, so only those need a history, and conditions
//! inside it become ordinary conditions on `time - lag`.

use blastema_diagnostics::Problem;
use blastema_model::{Role, VariableId};
use rustc_hash::FxHashMap;

use super::flatten::Cell;
use super::{Input, Inputs, Node, Query};
use crate::deep;
use crate::equations::ClassEquations;
use crate::equations::graph::{Column, Leaf, Op};

/// Delays of delays can double the equations with each level.
const MOST_REWRITES: usize = 8_000_000;

/// When a node is wanted. The operand is the time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Moment {
    Now,
    /// At any earlier time.
    Earlier(Node),
    /// Before time 0, as the stepping sees it.
    Prehistory(Node),
    /// Up to time 0, from nothing but numbers, the cell's data and the implicit unknowns.
    Start(Node),
}

pub struct Moments<'a> {
    pub queries: Vec<Query>,
    /// Whether there is only cell 0.
    pub is_alone: bool,
    cell: &'a Cell<'a>,
    equations: &'a mut ClassEquations,
    inputs: &'a mut Inputs,
    done: FxHashMap<(Node, Moment), Node>,
    answers: FxHashMap<(VariableId, Node), Node>,
    /// The delayed variables that are being expanded.
    open: Vec<VariableId>,
}

impl<'a> Moments<'a> {
    pub fn new(cell: &'a Cell<'a>, equations: &'a mut ClassEquations, inputs: &'a mut Inputs) -> Self {
        let (done, answers) = Default::default();
        Self { queries: vec![], is_alone: false, cell, equations, inputs, done, answers, open: vec![] }
    }

    pub fn resolve(&mut self, node: Node, moment: Moment) -> Result<Node, Problem> {
        if let Some(&done) = self.done.get(&(node, moment)) {
            return Ok(done);
        }
        if self.done.len() > MOST_REWRITES {
            return Err(Problem::new("the delays are nested too deeply"));
        }
        let result = deep(|| self.rewrite(node, moment))?;
        self.done.insert((node, moment), result);
        Ok(result)
    }

    fn rewrite(&mut self, id: Node, moment: Moment) -> Result<Node, Problem> {
        let node = self.equations.graph.node(id);
        let operands = node.operands().iter().map(|&operand| self.resolve(operand, moment));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let g = &mut self.equations.graph;
        let time = match moment {
            Moment::Now => g.leaf(Leaf::Time),
            Moment::Earlier(time) | Moment::Prehistory(time) | Moment::Start(time) => time,
        };
        match (node.op, moment) {
            (Op::Leaf(Leaf::Time), _) => Ok(time),
            (Op::Leaf(Leaf::Instance), Moment::Start(_)) if self.is_alone => Ok(g.number(0.0)),
            (Op::Delay(variable), _) => {
                let then = g.subtract(time, operands[0]);
                self.delayed(variable, then, moment)
            }
            (Op::Leaf(Leaf::Held(variable)), Moment::Now | Moment::Earlier(_)) => {
                self.resolve(self.equations.definitions[variable.index()], moment)
            }
            (Op::Leaf(Leaf::Held(variable)), _) => self.resolve(self.equations.starts[variable.index()], moment),
            (Op::Leaf(_), Moment::Now) => Ok(id),
            (Op::Leaf(Leaf::Constant(variable) | Leaf::Stored(Column::Value(variable))), _) => {
                self.variable(id, variable, time, moment)
            }
            (op, _) => Ok(g.apply(op, &operands)),
        }
    }

    fn delayed(&mut self, variable: VariableId, then: Node, moment: Moment) -> Result<Node, Problem> {
        if self.open.contains(&variable) {
            let own = self.cell.model.classes[0].variable(variable);
            let problem = Problem::new(format!("`{}` is computed from its own past, but is not a state", own.name));
            return Err(problem.at(own.location.clone()).help("the method `adaptive` cannot run that"));
        }
        let moment = match moment {
            Moment::Now | Moment::Earlier(_) => Moment::Earlier(then),
            Moment::Prehistory(_) => Moment::Prehistory(then),
            Moment::Start(_) => Moment::Start(then),
        };
        self.open.push(variable);
        let result = self.resolve(self.equations.values[variable.index()], moment);
        self.open.pop();
        result
    }

    /// A constant or a carried value, read through `leaf`, at another time.
    fn variable(&mut self, leaf: Node, variable: VariableId, time: Node, moment: Moment) -> Result<Node, Problem> {
        let start = self.equations.starts[variable.index()];
        match (self.cell.model.classes[0].variable(variable).role, moment) {
            (Role::Implicit, Moment::Start(_)) => return Ok(leaf),
            (Role::Implicit, _) => return Ok(self.answer(variable, time)),
            (_, Moment::Start(_)) => return self.resolve(start, moment),
            _ => {}
        }
        let before = self.resolve(start, Moment::Prehistory(time))?;
        let is_constant = self.equations.graph.is_invariant(leaf);
        if is_constant && self.equations.graph.is_invariant(before) {
            return Ok(leaf);
        }
        if moment == Moment::Prehistory(time) {
            return Ok(before);
        }
        let after = if is_constant { leaf } else { self.answer(variable, time) };
        let g = &mut self.equations.graph;
        let zero = g.number(0.0);
        let is_before = g.less(time, zero);
        Ok(g.select(is_before, before, after))
    }

    fn answer(&mut self, variable: VariableId, time: Node) -> Node {
        *self.answers.entry((variable, time)).or_insert_with(|| {
            self.queries.push(Query { value: self.cell.position[&variable], time });
            self.inputs.add(&mut self.equations.graph, Input::Answer(self.queries.len() - 1))
        })
    }
}
