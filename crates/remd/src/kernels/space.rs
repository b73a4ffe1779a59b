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

#[cfg(test)]
mod tests {
    use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue};
    use blastema_interpreter::Interpreter;
    use blastema_kernel::Type;

    use super::*;
    use crate::cell::Vector;

    fn wrapped_by_a_kernel(cell: &Cell, position: Vector) -> Vector {
        let (b, id, mut device) = (Builder::new("wrap"), BufferId(0), Interpreter::new());
        let (result, wrapped) = (b.buffer(Type::F64), Frame::new(&b, cell).wrap(position.map(|x| b.parameter(x))));
        (0..3).for_each(|axis| b.store(result, axis as i64, wrapped[axis]));
        device.load(KernelId(0), &[b.finish()]).unwrap();
        device.allocate(id, BufferSpec { element: Type::F64, length: 3, role: BufferRole::State }).unwrap();
        let launch = Launch { kernel: KernelId(0), items: 1, buffers: vec![id], arguments: vec![], steps: 0..0 };
        device.launch(Queue::MAIN, &launch).unwrap();
        let mut wrapped = [0.0; 3];
        device.read(Queue::MAIN, id.at(0), bytemuck::cast_slice_mut(&mut wrapped)).unwrap();
        wrapped
    }

    /// 12.25 · (1 / 12.25) is less than 1, so a division would put that face on the other side.
    #[test]
    fn the_host_wraps_as_kernels_do() {
        let tilted = Cell { edges: [[12.25, 0.0, 0.0], [1.1, 7.3, 0.0], [-2.3, 0.7, 12.25]] };
        let places = [-1e-17, 0.0, 7.3, 12.25, -36.75, 1000.1];
        for cell in [Cell::rectangular([12.25, 7.3, 12.25]), tilted] {
            for position in (0..216).map(|k| [k % 6, k / 6 % 6, k / 36].map(|place| places[place])) {
                assert_eq!(cell.wrap(position), wrapped_by_a_kernel(&cell, position), "{position:?}");
            }
        }
    }
}
