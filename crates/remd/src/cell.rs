//! Periodic cells.

use std::array::from_fn;

pub type Vector = [f64; 3];

pub fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Three edges, the first along x and the second in the xy plane.
///
/// Positions are kept in the *brick* that the edges' diagonal spans, which tiles space as the cell does. A separation
/// shorter than half the brick's least side is found by reducing along the third edge, the second, then the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub edges: [Vector; 3],
}

impl Cell {
    pub fn rectangular(sides: Vector) -> Self {
        Self { edges: from_fn(|edge| from_fn(|axis| if edge == axis { sides[axis] } else { 0.0 })) }
    }

    /// Turns any three edges into a cell, and the positions with them. `None` if they span no volume.
    pub fn upright(edges: [Vector; 3], positions: &mut [Vector]) -> Option<Self> {
        let mut basis = edges;
        for edge in 0..3 {
            for earlier in 0..edge {
                let along = dot(basis[edge], basis[earlier]);
                basis[edge] = from_fn(|axis| basis[edge][axis] - along * basis[earlier][axis]);
            }
            let length = dot(basis[edge], basis[edge]).sqrt();
            (length.is_normal() && length > 1e-9 * dot(edges[edge], edges[edge]).sqrt()).then_some(())?;
            basis[edge] = basis[edge].map(|component| component / length);
        }
        positions.iter_mut().for_each(|position| *position = basis.map(|unit| dot(*position, unit)));
        Some(Self { edges: from_fn(|edge| from_fn(|k| if k <= edge { dot(edges[edge], basis[k]) } else { 0.0 })) })
    }

    pub fn sides(&self) -> Vector {
        from_fn(|axis| self.edges[axis][axis])
    }

    pub fn least_side(&self) -> f64 {
        self.sides().into_iter().fold(f64::INFINITY, f64::min)
    }

    pub fn volume(&self) -> f64 {
        self.sides().iter().product()
    }

    pub fn is_tilted(&self) -> bool {
        *self != Self::rectangular(self.sides())
    }

    /// The image in the brick, rounded as kernels round it: an atom on a face must come out on the same side for both.
    pub fn wrap(&self, position: Vector) -> Vector {
        (0..3).rev().fold(position, |vector, edge| {
            let count = (vector[edge] * (1.0 / self.edges[edge][edge])).floor();
            from_fn(|axis| count.mul_add(-self.edges[edge][axis], vector[axis]))
        })
    }

    /// With one edge halved, so that it tiles this one.
    pub(crate) fn halved(mut self, edge: usize) -> Self {
        self.edges[edge] = self.edges[edge].map(|component| component / 2.0);
        self
    }

    pub fn nearest_image(&self, separation: Vector) -> Vector {
        (0..3).rev().fold(separation, |vector, edge| {
            let count = (vector[edge] / self.edges[edge][edge]).round_ties_even();
            from_fn(|axis| vector[axis] - count * self.edges[edge][axis])
        })
    }
}

/// The square of the distance between two atoms.
pub fn distance_squared(cell: Option<&Cell>, a: Vector, b: Vector) -> f64 {
    let separation = from_fn(|axis| a[axis] - b[axis]);
    let separation = cell.map_or(separation, |cell| cell.nearest_image(separation));
    dot(separation, separation)
}

/// As on every device, unlike the system's `powf`.
pub fn power(base: f64, exponent: f64) -> f64 {
    blastema_kernel::Elementary::Pow.evaluate(&[base, exponent])
}
