//! How each value differs across the lanes of a vector.

use blastema_kernel::{BinaryOp, Body, Local, Op, Statement, Value, walk};
use rustc_hash::FxHashSet;

use super::MOST_LANES;

/// Locals that still change shape after this many passes are all taken as varying, which keeps the time linear.
const PATIENCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same in every lane, and held as a scalar.
    Uniform,
    /// An `I64` that goes up by one from lane to lane, held as the first lane's scalar.
    Consecutive,
    Varying,
}

pub struct Shapes {
    values: Vec<Shape>,
    varying_locals: Vec<bool>,
    arguments: Shape,
    /// Item indices, whose first lane is a multiple of the lane count.
    aligned: FxHashSet<Value>,
    /// Constant counts of a right shift that drops all the bits in which those lanes differ.
    long_shifts: FxHashSet<Value>,
    changed: bool,
}

impl Shapes {
    pub fn of(body: &Body, arguments: Shape) -> Self {
        let (values, varying_locals) = (vec![Shape::Uniform; body.values.len()], vec![false; body.locals.len()]);
        let (mut aligned, mut long_shifts) = (FxHashSet::default(), FxHashSet::default());
        walk(&body.block, &mut |statement| match *statement {
            Statement::Let(value, Op::Item | Op::IndexInGroup) => _ = aligned.insert(value),
            Statement::Let(value, Op::Constant(count)) if count.bits % 64 >= MOST_LANES.ilog2().into() => {
                long_shifts.insert(value);
            }
            _ => {}
        });
        let mut shapes = Self { values, varying_locals, arguments, aligned, long_shifts, changed: true };
        let mut passes = 0;
        while std::mem::take(&mut shapes.changed) {
            passes += 1;
            if passes == PATIENCE {
                shapes.varying_locals.fill(true);
            }
            shapes.block(&body.block, false);
        }
        shapes
    }

    pub fn value(&self, value: Value) -> Shape {
        self.values[value.index()]
    }

    pub fn local(&self, local: Local) -> Shape {
        if self.varying_locals[local.index()] { Shape::Varying } else { Shape::Uniform }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.value(value) == Shape::Uniform
    }

    /// Whether lanes may take different ways through a statement.
    pub fn diverges(&self, statement: &Statement) -> bool {
        match *statement {
            Statement::If { condition, .. } | Statement::Rarely { condition, .. } => !self.is_uniform(condition),
            Statement::While { condition, .. } => !self.is_uniform(condition),
            Statement::For { start, end, .. } => !self.is_uniform(start) || !self.is_uniform(end),
            _ => false,
        }
    }

    fn block(&mut self, block: &[Statement], divergent: bool) {
        for statement in block {
            match *statement {
                Statement::Let(value, ref op) => self.values[value.index()] = self.result(op),
                Statement::For { counter, start, .. } => self.values[counter.index()] = self.value(start),
                Statement::Set(local, value) if divergent || !self.is_uniform(value) => {
                    self.changed |= !std::mem::replace(&mut self.varying_locals[local.index()], true);
                }
                _ => {}
            }
            let diverged = self.diverges(statement);
            statement.blocks().into_iter().for_each(|inner| self.block(inner, divergent || diverged));
            // A `While` defines its own condition.
            self.changed |= diverged != self.diverges(statement);
        }
    }

    fn result(&self, op: &Op) -> Shape {
        use Shape::{Consecutive, Uniform, Varying};
        match *op {
            Op::Item | Op::IndexInGroup => Consecutive,
            Op::Argument(_) => self.arguments,
            Op::Get(local) => self.local(local),
            Op::Binary(BinaryOp::ShiftRight, a, b) if self.aligned.contains(&a) && self.long_shifts.contains(&b) => {
                Uniform
            }
            Op::Binary(op, a, b) => match (op, self.value(a), self.value(b)) {
                (_, Uniform, Uniform) => Uniform,
                (BinaryOp::Add | BinaryOp::Subtract, Consecutive, Uniform) => Consecutive,
                (BinaryOp::Add, Uniform, Consecutive) => Consecutive,
                _ => Varying,
            },
            Op::Select { condition, then, otherwise }
                if self.is_uniform(condition) && self.value(then) == self.value(otherwise) =>
            {
                self.value(then)
            }
            Op::Lookup { index, .. } if self.is_uniform(index) => Uniform,
            Op::Lookup { .. } => Varying,
            _ if op.operands().into_iter().all(|operand| self.is_uniform(operand)) => Uniform,
            _ => Varying,
        }
    }
}
