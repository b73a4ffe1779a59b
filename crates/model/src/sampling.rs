//! Past values for the fixed-step methods, which keep one sample for each step instead of an interpolated history.

use rustc_hash::FxHashSet;

use crate::{Class, Expr, Operator, Role, Variable, VariableId};

impl Class {
    /// Turns [`Operator::Past`] into [`Expr::Delay`] where the lag is one number for the whole run and all instances,
    /// and the value stands still before time 0. Any other is left for the compiler to refuse.
    pub fn sample_past_values(&mut self) {
        for id in self.variable_ids() {
            if !self.variable(id).value.applies(|operator| operator == Operator::Past) {
                continue;
            }
            let mut value = self.variable(id).value.clone();
            value.edit(&mut |part| {
                if let Expr::Apply(Operator::Past, operands) = part
                    && let Some(sampled) = self.sampled(id, &operands[0], &operands[1])
                {
                    *part = sampled;
                }
            });
            self.variables[id.index()].value = value;
        }
    }

    fn sampled(&mut self, owner: VariableId, value: &Expr, lag: &Expr) -> Option<Expr> {
        let reach = self.at_start(lag).filter(|reach| reach.is_finite() && *reach >= 0.0)?;
        if self.changes(lag, false) || self.changes(value, true) {
            return None;
        }
        let Variable { name, location, .. } = self.variable(owner).clone();
        let mut add = |role, max_delay| {
            let variable = Variable::new(format!("the delayed part of {name}"), role, value.clone());
            self.add(Variable { location: location.clone(), max_delay, ..variable })
        };
        let (first, variable) = (add(Role::Constant, None), add(Role::Algebraic, Some(reach)));
        let is_before_start = Operator::Less.of([Expr::Time, lag.clone()]);
        Some(Expr::select(is_before_start, first.into(), Expr::Delay { variable, lag: lag.clone().into() }))
    }

    /// Whether an expression changes during the run, or else before it, when initial expressions hold.
    fn changes(&self, expr: &Expr, before_start: bool) -> bool {
        let (mut pending, mut seen, mut changes) = (vec![expr], FxHashSet::default(), false);
        while let Some(expr) = pending.pop() {
            expr.visit(&mut |part| match *part {
                Expr::Number(_) | Expr::Apply(..) => {}
                Expr::Variable(id) => match self.variable(id).role {
                    Role::Constant if !before_start => {}
                    Role::State if !before_start => changes = true,
                    _ => pending.extend(seen.insert(id).then(|| self.variable(id).at_start())),
                },
                Expr::Instance | Expr::Column(_) if before_start => {}
                _ => changes = true,
            });
        }
        changes
    }
}
