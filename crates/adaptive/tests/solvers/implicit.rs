//! Equations that have to be solved.

use blastema_adaptive::Cause;
use blastema_model::Expr;

use crate::support::*;

#[test]
fn robertsons_reactions_with_a_conservation_law() {
    let (slow, back) = (v(0) * 0.04, v(1) * v(2) * 1e4);
    let case = Case::lasting(40.0).state(1.0, back.clone() - slow.clone()).state(0.0, slow - back - v(1) * v(1) * 3e7);
    near(case.implicit(0.5, v(0) + v(1) + v(2) - 1.0).single().last(2, 0), 0.284_163_745_7, 1e-7);
}

#[test]
fn a_mass_matrix_with_zeros_on_its_diagonal() {
    let case = Case::lasting(2.0).state(0.0, v(2)).state(1.0, v(3));
    let results = case.implicit(0.0, v(3) * 2.0 + v(0) * 2.0).implicit(0.0, v(2) * 3.0 - v(1) * 3.0).single();
    near(results.last(0, 0), 2.0_f64.sin(), 1e-7);
}

#[test]
fn unknowns_hold_at_time_zero_and_after_an_event() {
    let case = Case::lasting(2.0).every(1.0).implicit(0.0, v(0) * v(0) - v(1) - Expr::Time).constant(4.0);
    let rows = case.constant(v(0) * 10.0).on(event(from(1.0), 1, 8.0)).single().rows;
    rows.iter().zip([2.0, 3.0, 10.0_f64.sqrt()]).for_each(|(row, root)| near(row[0], root, 1e-8));
    near(rows[2][2], 20.0, 1e-8);
}

#[test]
fn equations_without_a_solution_or_of_index_two_are_a_failure() {
    for residual in [v(1) * v(1) + 1.0, v(0) - Expr::Time] {
        let failures = Case::lasting(1.0).state(0.0, v(1)).implicit(0.0, residual).single().outcome.failures;
        assert_eq!(failures[0].cause, Cause::Unsolved(1));
    }
}
