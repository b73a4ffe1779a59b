//! Notices each instance's first non-finite value, at the cost of one operation for each value written.

use blastema_kernel::{AtomicOp, Local, Term, Type};
use blastema_model::VariableId;

use super::writer::{Site, Writer};
use crate::layout::Field;
use crate::plan::FailureCode;

impl<'b> Writer<'_, 'b> {
    /// Sets `failure` to the code of the first non-finite value, unless it holds a code already.
    pub fn watch(&self, site: &Site<'b>, failure: Local, steps_done: Term<'b>, values: &[(VariableId, Term<'b>)]) {
        let (b, class) = (self.b, self.generator.equations.model.class(site.class));
        let values: Vec<_> = values.iter().copied().filter(|&(id, _)| !class.variable(id).observes).collect();
        // Zero times anything is zero, but for a NaN or an infinity.
        let any_of = |width: Type| {
            let mut of_width = values.iter().map(|&(_, value)| value).filter(|value| value.ty == width).peekable();
            let zero = of_width.peek()?.like(0.0);
            Some(of_width.fold(zero, |zero, value| value.fma(0.0, zero)).differs(0.0))
        };
        let Some(any) = [Type::F64, Type::F32].into_iter().filter_map(any_of).reduce(|a, b| a | b) else { return };
        b.rarely(any, || {
            let first = values.iter().rev().fold(b.constant(0_i64), |later, &(variable, value)| {
                value.abs().lt(f64::INFINITY).select(later, i64::from(variable.0))
            });
            let code = ((steps_done << i64::from(FailureCode::VARIABLE_BITS)) | first) + 1;
            b.set(failure, b.get(failure).equals(0).select(code, b.get(failure)));
        });
    }

    /// Records `failure`, if it holds a code and the instance has not failed before.
    pub fn report(&mut self, site: &Site<'b>, failure: Local) {
        let (b, code) = (self.b, self.b.get(failure));
        b.rarely(code.differs(0), || {
            let (count, at) = self.address(self.generator.failure_count.at(0), b.constant(0_i64));
            if self.generator.layout.shares_failures(site.class) {
                let words = self.generator.layout.place(site.class, Field::Failure);
                let (words, word) = self.address(words, site.index >> i64::from(FailureCode::GROUP_BITS));
                let member = site.index & ((1_i64 << FailureCode::GROUP_BITS) - 1);
                let code = code + (member << i64::from(FailureCode::SHARED_VARIABLE_BITS));
                b.atomic(AtomicOp::Max, words, word, b.constant(i64::MAX) - code);
                return b.atomic(AtomicOp::Add, count, at, 1);
            }
            b.when(self.load(site, Field::Failure).equals(0), || {
                self.store(site, Field::Failure, code);
                b.atomic(AtomicOp::Add, count, at, 1);
            });
        });
    }
}
