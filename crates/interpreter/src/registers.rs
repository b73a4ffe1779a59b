//! Gives registers whose lives do not overlap the same storage, which keeps a block's work in the cache.

use crate::program::{Action, Instruction};

#[derive(Clone, Copy, PartialEq)]
pub enum Register {
    None,
    /// The same for all lanes throughout a launch. It takes one chunk.
    Uniform(u32),
    /// Takes as many chunks as a block has.
    Varying(u32),
}

/// Replaces each register by the index of its first chunk, and gives the number of chunks in all.
pub fn assign_slots(
    code: &[Instruction<Register>],
    uniforms: usize,
    varying: u32,
    block_chunks: usize,
) -> (Vec<Instruction<u32>>, usize) {
    let mut dying = vec![vec![]; code.len()];
    for (register, last) in last_uses(code, varying).into_iter().enumerate() {
        dying[last].push(register);
    }
    let (mut slots, mut free, mut end) = (vec![None; varying as usize], vec![], uniforms);
    let mut placed = Vec::with_capacity(code.len());
    for (instruction, dying) in code.iter().zip(dying) {
        let mut place = |register| match register {
            Register::None => 0,
            Register::Uniform(index) => index,
            Register::Varying(index) => *slots[index as usize].get_or_insert_with(|| {
                free.pop().unwrap_or_else(|| {
                    end += block_chunks;
                    (end - block_chunks) as u32
                })
            }),
        };
        let (operands, result) = (instruction.operands.map(&mut place), place(instruction.result));
        placed.push(Instruction { action: instruction.action, result, operands });
        free.extend(dying.into_iter().filter_map(|register| slots[register]));
    }
    (placed, end)
}

/// The last instruction that needs each varying register. One that a loop takes from outside lasts to the loop's end.
fn last_uses(code: &[Instruction<Register>], varying: u32) -> Vec<usize> {
    let mut loop_ends = vec![None; code.len()];
    for (position, instruction) in code.iter().enumerate() {
        if let Action::Repeat(start) = instruction.action {
            loop_ends[start as usize] = Some(position);
        }
    }
    let (mut first, mut last) = (vec![usize::MAX; varying as usize], vec![0; varying as usize]);
    let mut open_loops = vec![];
    for (position, instruction) in code.iter().enumerate() {
        open_loops.extend(loop_ends[position].map(|end| position..end));
        for register in instruction.operands.into_iter().chain([instruction.result]) {
            let Register::Varying(index) = register else { continue };
            let index = index as usize;
            first[index] = first[index].min(position);
            let outermost = open_loops.iter().find(|open| open.start > first[index]);
            last[index] = outermost.map_or(position, |open| open.end);
        }
        open_loops.pop_if(|open| open.end == position);
    }
    last
}
