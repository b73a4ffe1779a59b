//! Interleaves independent chains of operations.
//!
//! A model is written one long dependent chain after another, and a processor looks ahead too little to overlap
//! enough of them. So each straight run of statements is put in the order in which an in-order machine would issue
//! it, always taking the earliest statement whose operands are ready. That mixes in only as many later chains as it
//! takes to fill the waits, and so adds few live values.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use blastema_kernel::{BinaryOp, Block, Local, Op, Statement, UnaryOp, Value};
use rustc_hash::FxHashMap;

use super::statement::is_leaf;

/// No statement moves up by more places than this.
const LOOKAHEAD: usize = 1000;

/// `width` is the number of statements that the imagined machine issues in a cycle.
pub fn schedule(block: &mut Block, width: usize) {
    let is_straight = |statement: &Statement| matches!(statement, Statement::Let(..) | Statement::Set(..));
    for run in block.chunk_by_mut(|a, b| is_straight(a) && is_straight(b)) {
        match &mut run[0] {
            Statement::If { then: first, otherwise: second, .. }
            | Statement::While { test: first, body: second, .. } => {
                schedule(first, width);
                schedule(second, width);
            }
            Statement::For { body: inner, .. } | Statement::Attempt(inner) => schedule(inner, width),
            Statement::Let(..) | Statement::Set(..) => {
                let ordered: Vec<_> = issue_order(run, width).into_iter().map(|index| run[index].clone()).collect();
                run.clone_from_slice(&ordered);
            }
            _ => {}
        }
    }
}

/// In cycles, roughly.
fn latency(statement: &Statement) -> usize {
    use BinaryOp::{Add, And, Divide, Or, ShiftLeft, Subtract};
    let Statement::Let(_, op) = statement else { return 0 };
    match op {
        _ if is_leaf(op) => 0,
        Op::Get(_) | Op::Bitcast(..) | Op::Call(..) => 0,
        Op::Binary(And | Or | ShiftLeft, ..) | Op::Select { .. } => 1,
        Op::Unary(UnaryOp::Not | UnaryOp::Abs | UnaryOp::Negate, _) => 1,
        Op::Binary(Add | Subtract, ..) => 3,
        Op::Binary(Divide, ..) | Op::Unary(UnaryOp::Sqrt, _) => 16,
        _ => 4,
    }
}

/// For each statement, those that must come before it.
fn dependencies(run: &[Statement]) -> Vec<Vec<usize>> {
    let mut defined: FxHashMap<Value, usize> = FxHashMap::default();
    let mut last_access: FxHashMap<Local, usize> = FxHashMap::default();
    let before = |(index, statement): (usize, &Statement)| {
        let (operands, local) = match *statement {
            Statement::Let(_, Op::Get(local)) => (vec![], Some(local)),
            Statement::Let(_, ref op) => (op.operands(), None),
            Statement::Set(local, value) => (vec![value], Some(local)),
            _ => unreachable!("the run is straight"),
        };
        if let Statement::Let(value, _) = *statement {
            defined.insert(value, index);
        }
        let previous = local.and_then(|local| last_access.insert(local, index));
        operands.iter().filter_map(|operand| defined.get(operand).copied()).chain(previous).collect()
    };
    run.iter().enumerate().map(before).collect()
}

fn issue_order(run: &[Statement], width: usize) -> Vec<usize> {
    let (mut users, mut missing) = (vec![Vec::new(); run.len()], Vec::new());
    for (index, before) in dependencies(run).into_iter().enumerate() {
        missing.push(before.len());
        before.into_iter().for_each(|earlier| users[earlier].push(index));
    }
    let mut ready_at = vec![0; run.len()];
    let mut waiting: BinaryHeap<_> = (0..run.len()).filter(|&i| missing[i] == 0).map(|i| Reverse((0, i))).collect();
    let mut ready = BinaryHeap::new();
    let (mut order, mut now) = (Vec::new(), 0);
    while order.len() < run.len() {
        while let Some(&Reverse((_, index))) = waiting.peek().filter(|Reverse((time, _))| *time <= now) {
            waiting.pop();
            ready.push(Reverse(index));
        }
        let Some(&Reverse(index)) = ready.peek().filter(|Reverse(index)| *index <= order.len() + LOOKAHEAD) else {
            now += 1;
            continue;
        };
        ready.pop();
        order.push(index);
        let latency = latency(&run[index]) * width;
        for &user in &users[index] {
            ready_at[user] = ready_at[user].max(now + latency);
            missing[user] -= 1;
            if missing[user] == 0 {
                waiting.push(Reverse((ready_at[user], user)));
            }
        }
        now += usize::from(latency > 0);
    }
    order
}
