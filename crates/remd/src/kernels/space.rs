//! Vectors and periodic images in kernels.

use std::array::from_fn;

use blastema_kernel::{Builder, Term};

use crate::cell::Cell;

/// Adding this rounds to a whole number, which on a GPU is quicker than the instruction for it.
const ROUNDER: f64 = (3_u64 << 51) as f64;

pub type Triple<'b> = [Term<'b>; 3];

pub fn dot<'b>(a: Triple<'b>, b: Triple<'b>) -> Term<'b> {
    a[2].fma(b[2], a[1].fma(b[1], a[0] * b[0]))
}

pub fn minus<'b>(a: Triple<'b>, b: Triple<'b>) -> Triple<'b> {
    from_fn(|axis| a[axis] - b[axis])
}

/// `vector·factor + addend`
pub fn scale_add<'b>(vector: Triple<'b>, factor: Term<'b>, addend: Triple<'b>) -> Triple<'b> {
    from_fn(|axis| vector[axis].fma(factor, addend[axis]))
}

/// A [`Cell`] as parameters.
#[derive(Clone, Copy)]
pub struct Frame<'b> {
    /// The edges, negated, without the components that are zero.
    backwards: [[Option<Term<'b>>; 3]; 3],
    inverses: Triple<'b>,
}

impl<'b> Frame<'b> {
    pub fn new(b: &'b Builder, cell: &Cell) -> Self {
        let matters = |edge, axis| axis == edge || axis < edge && cell.is_tilted();
        Self {
            backwards: from_fn(|edge| from_fn(|k| matters(edge, k).then(|| b.parameter(-cell.edges[edge][k])))),
            inverses: cell.sides().map(|side| b.parameter(1.0 / side)),
        }
    }

    /// `vector` less `count` times an edge.
    pub fn back(&self, vector: Triple<'b>, edge: usize, count: Term<'b>) -> Triple<'b> {
        from_fn(|axis| self.backwards[edge][axis].map_or(vector[axis], |part| count.fma(part, vector[axis])))
    }

    pub fn wrap(&self, position: Triple<'b>) -> Triple<'b> {
        (0..3).rev().fold(position, |position, edge| self.wrap_along(position, edge))
    }

    pub fn wrap_along(&self, position: Triple<'b>, edge: usize) -> Triple<'b> {
        self.back(position, edge, (position[edge] * self.inverses[edge]).floor())
    }

    pub fn nearest_image(&self, separation: Triple<'b>) -> Triple<'b> {
        (0..3).rev().fold(separation, |v, edge| self.back(v, edge, v[edge].fma(self.inverses[edge], ROUNDER) - ROUNDER))
    }
}
