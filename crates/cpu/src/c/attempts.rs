//! Decides what is speculated.

use blastema_codegen::speculate;
use blastema_kernel::{Block, Body, Statement};

use super::size;

/// In statements. A larger kernel is not speculated, which would inline its calls and then compile it twice.
const LARGEST_SPECULATED: usize = 12_000;

/// In statements. A shorter trip does not pay for a test of its own.
const SHORTEST_ATTEMPTED_TRIP: usize = 50;

/// The same body, with each attempt as straight code and a fallback.
pub fn lower(body: &Body) -> Body {
    let mut body = body.clone();
    if size(&body.block) > LARGEST_SPECULATED {
        return body;
    }
    body.block = body.block.into_iter().flat_map(by_trip).collect();
    speculate(&body, |_, _| false).body
}

/// An attempt that is mostly one loop becomes a loop of attempts. A rare event then costs its vector one trip over
/// again, and not all of them.
fn by_trip(statement: Statement) -> Block {
    let Statement::Attempt(mut block) = statement else { return vec![statement] };
    let shortest = SHORTEST_ATTEMPTED_TRIP.max(size(&block) / 2);
    for inner in &mut block {
        if let Statement::For { body, .. } = inner
            && size(body) > shortest
        {
            *body = vec![Statement::Attempt(std::mem::take(body))];
            return block;
        }
    }
    vec![Statement::Attempt(block)]
}
