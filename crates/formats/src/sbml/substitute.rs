//! Initial expressions in which some variables are replaced, even where they are read through other variables.

use std::collections::hash_map::Entry;

use blastema_model::{Class, Expr, Role, Variable, VariableId};
use rustc_hash::FxHashMap;

pub struct Substitution {
    /// `None` for a variable that is not affected.
    known: FxHashMap<VariableId, Option<Expr>>,
    /// The variables to look into. One that is affected is copied.
    through: fn(Role) -> bool,
}

impl Substitution {
    pub fn new(replacements: impl IntoIterator<Item = (VariableId, Expr)>, through: fn(Role) -> bool) -> Self {
        Self { known: replacements.into_iter().map(|(id, value)| (id, Some(value))).collect(), through }
    }

    pub fn apply_to_start(&mut self, class: &mut Class, id: VariableId) {
        self.known.entry(id).or_default();
        let start = self.apply(class, class.variable(id).at_start().clone());
        *class.variables[id.index()].at_start_mut() = start;
    }

    pub fn apply(&mut self, class: &mut Class, expr: Expr) -> Expr {
        // With a stack of its own, because chains of definitions may be long.
        let mut pending: Vec<(VariableId, bool)> = expr.variables().map(|id| (id, false)).collect();
        while let Some((id, is_ready)) = pending.pop() {
            let variable = class.variable(id);
            if is_ready && variable.at_start().variables().any(|read| self.known[&read].is_some()) {
                let copy = Variable::new(&variable.name, Role::Constant, self.replace(variable.at_start().clone()));
                let location = variable.location.clone();
                self.known.insert(id, Some(class.add(Variable { location, ..copy }).into()));
            } else if let Entry::Vacant(entry) = self.known.entry(id) {
                entry.insert(None);
                if (self.through)(variable.role) {
                    pending.push((id, true));
                    pending.extend(variable.at_start().variables().map(|read| (read, false)));
                }
            }
        }
        self.replace(expr)
    }

    fn replace(&self, mut expr: Expr) -> Expr {
        expr.edit(&mut |part| {
            if let Expr::Variable(id) = part
                && let Some(Some(replacement)) = self.known.get(id)
            {
                *part = replacement.clone();
            }
        });
        expr
    }
}
