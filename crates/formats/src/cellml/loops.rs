//! Algebraic loops, as implicit equations.

use blastema_model::{Expr, Role, Variable, VariableId};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Ahead,
    OnPath,
    Done,
}

/// Makes one algebraic variable of each loop an unknown, so that the others follow from it in order.
pub fn tear(variables: &mut [Variable]) {
    let needs = |variable: &Variable| {
        let mut needs = Vec::new();
        variable.value.visit(&mut |part| match *part {
            Expr::Variable(read) if variables[read.index()].role == Role::Algebraic => needs.push(read.index()),
            Expr::Rate(state) => needs.push(state.index()),
            _ => {}
        });
        needs
    };
    let mut needs: Vec<Vec<usize>> = variables.iter().map(needs).collect();
    let mut visits = vec![Visit::Ahead; variables.len()];
    for root in 0..variables.len() {
        let mut path = vec![root];
        while let Some(&last) = path.last() {
            visits[last] = Visit::OnPath;
            match needs[last].pop().map(|next| (next, visits[next])) {
                Some((next, Visit::Ahead)) => path.push(next),
                Some((next, Visit::OnPath)) if variables[next].role == Role::Algebraic => {
                    let unknown = &mut variables[next];
                    let residual = Expr::from(VariableId(next as u32)) - unknown.value.clone();
                    (unknown.role, unknown.value, unknown.initial) = (Role::Implicit, residual, Some(0.0.into()));
                }
                Some(_) => {}
                None => {
                    visits[last] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
}
