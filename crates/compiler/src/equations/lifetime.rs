//! How long each variable's value lasts, which decides where it lives.

use blastema_model::{ClassId, Expr, Model, Operator, Role, VariableId};

use super::order::direct_reads;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Computed once.
    Constant,
    /// In memory, and changed only by the integrator or by assignments.
    Stored,
    /// Computed at the end of a step and kept until the next, because computing it again then would give another
    /// value: an assignment or a new history sample has come between, it draws a random number, or its first
    /// value was overridden.
    Held,
    /// Computed wherever it is needed.
    Transient,
}

/// By class and variable. `order` has each definition after those that it needs.
pub fn lifetimes(model: &Model, order: &[(ClassId, VariableId)]) -> Vec<Vec<Lifetime>> {
    let by_role = |variable: &blastema_model::Variable| match variable.role {
        Role::Constant if variable.assignments.is_empty() => Lifetime::Constant,
        Role::Constant | Role::State | Role::Implicit => Lifetime::Stored,
        Role::Algebraic | Role::Input => Lifetime::Transient,
    };
    let mut lifetimes: Vec<Vec<Lifetime>> =
        model.classes.iter().map(|class| class.variables.iter().map(by_role).collect()).collect();
    // Inputs that change along with an assignment.
    let mut refreshed: Vec<Vec<bool>> = lifetimes.iter().map(|class| vec![false; class.len()]).collect();

    for &(class_id, id) in order {
        let (class, (c, v)) = (model.class(class_id), (class_id.index(), id.index()));
        let variable = class.variable(id);
        if lifetimes[c][v] != Lifetime::Transient || variable.observes {
            continue;
        }
        let mut held = variable.initial.is_some() || !variable.assignments.is_empty();
        let (mut varies, mut reads_assigned, mut reads_refreshed) = (false, false, false);
        variable.value.visit(&mut |part| {
            held |= matches!(part, Expr::Delay { .. } | Expr::Held | Expr::Step | Expr::Apply(Operator::Random(_), _));
            varies |= matches!(part, Expr::Time | Expr::Rate(_));
            for (class, read) in direct_reads(class_id, class, part) {
                varies |= lifetimes[class.index()][read.index()] != Lifetime::Constant;
                reads_assigned |= !model.class(class).variable(read).assignments.is_empty();
                reads_refreshed |= refreshed[class.index()][read.index()];
            }
        });
        refreshed[c][v] = variable.role == Role::Input && reads_assigned && !held;
        if held || (reads_assigned || reads_refreshed) && !refreshed[c][v] {
            lifetimes[c][v] = Lifetime::Held;
        } else if !varies {
            lifetimes[c][v] = Lifetime::Constant;
        }
    }
    lifetimes
}
