//! Values at time 0 that all instances of a class share.
//!
//! They are computed here, by the same operations that a kernel would use, and reach kernels as parameters. So
//! whether a constant is shared changes no bit, and a new value for it changes no code.

use std::cell::RefCell;

use blastema_kernel::Type;
use blastema_model::ClassId;
use rustc_hash::FxHashMap;

use crate::deep;
use crate::equations::Equations;
use crate::equations::graph::{Id, Leaf, Op};

pub struct Uniforms<'a> {
    equations: &'a Equations<'a>,
    step: f64,
    known: RefCell<FxHashMap<(ClassId, Id), Option<f64>>>,
}

impl<'a> Uniforms<'a> {
    pub fn new(equations: &'a Equations<'a>, step: f64) -> Self {
        Self { equations, step, known: RefCell::default() }
    }

    /// `None` if instances may differ. A condition gives 1 or 0.
    pub fn at_start(&self, class: ClassId, id: Id) -> Option<f64> {
        if let Some(&known) = self.known.borrow().get(&(class, id)) {
            return known;
        }
        let value = deep(|| self.compute(class, id));
        self.known.borrow_mut().insert((class, id), value);
        value
    }

    fn compute(&self, class: ClassId, id: Id) -> Option<f64> {
        let (equations, described) = (self.equations.class(class), self.equations.model.class(class));
        if let Some(variable) = equations.graph.op(id).variable_read() {
            return self.at_start(class, equations.starts[variable.index()]);
        }
        match (equations.graph.op(id), equations.graph.operands(id)) {
            (Op::Literal(value), _) => Some(value.to_f64()),
            (Op::Leaf(Leaf::Time | Leaf::Elapsed), _) => Some(0.0),
            (Op::Leaf(Leaf::Step), _) => Some(self.step),
            (Op::Leaf(Leaf::Earlier(_)), _) => Some(f64::NAN),
            (Op::Leaf(Leaf::Instance), _) => (described.instances == 1).then_some(0.0),
            (Op::Leaf(Leaf::Data(column)), _) => {
                let is_settled = described.instances == 1 && !described.open_columns.contains(&column);
                is_settled.then(|| described.columns[column.index()][0])
            }
            (Op::Select | Op::Guarded, &[condition, then, otherwise]) => {
                self.at_start(class, if self.at_start(class, condition)? != 0.0 { then } else { otherwise })
            }
            // Arithmetic in float32 is left to the kernels.
            (_, operands) if operands.iter().any(|&operand| equations.graph.type_of(operand) == Type::F32) => None,
            (op, operands) => {
                let operands: Option<Vec<f64>> =
                    operands.iter().map(|&operand| self.at_start(class, operand)).collect();
                op.evaluate(&operands?)
            }
        }
    }
}
