//! Positions as extended XYZ and as DCD.

use std::fmt::Write;

use super::Encoder;
use crate::cell::{Vector, dot};
use crate::units::Units;

/// CHARMM's unit of time, in ps.
const AKMA_TIME: f64 = 0.048_888_21;

impl Encoder<'_> {
    /// A cluster is shown about its centre of mass, which wanders.
    fn centred(&self, positions: &[Vector]) -> Vec<Vector> {
        let system = &self.setup.system;
        let masses = || system.kinds.iter().map(|&kind| system.species[kind].mass);
        let mean = |axis: usize| {
            masses().zip(positions).map(|(mass, at)| mass * at[axis]).sum::<f64>() / masses().sum::<f64>()
        };
        let centre = if system.cell.is_some() { [0.0; 3] } else { [0, 1, 2].map(mean) };
        positions.iter().map(|position| [0, 1, 2].map(|axis| position[axis] - centre[axis])).collect()
    }

    pub(super) fn xyz_frame(&self, positions: &[Vector], facts: &str) -> Vec<u8> {
        let system = &self.setup.system;
        let boundary = system.cell.map_or("pbc=\"F F F\"".to_owned(), |cell| {
            let numbers: Vec<_> = cell.edges.as_flattened().iter().map(|number| format!("{number:?}")).collect();
            format!("Lattice=\"{}\" pbc=\"T T T\"", numbers.join(" "))
        });
        let mut text = format!("{}\nProperties=species:S:1:pos:R:3 {facts}{boundary}\n", positions.len());
        for ([x, y, z], &kind) in self.centred(positions).into_iter().zip(&system.kinds) {
            let _ = writeln!(text, "{} {x:?} {y:?} {z:?}", system.species[kind].name);
        }
        text.into_bytes()
    }

    pub(super) fn dcd_header(&self) -> Vec<u8> {
        let setup = self.setup;
        let whole = |number: u64| number.min(i32::MAX as u64) as u32;
        let step = setup.dynamics.step / if setup.units == Units::Physical { AKMA_TIME } else { 1.0 };
        let mut control = [0_u32; 21];
        control[..4].copy_from_slice(&[
            u32::from_le_bytes(*b"CORD"),
            whole(setup.frames()),
            0,
            whole(setup.output.frame_every),
        ]);
        control[4] = whole(setup.dynamics.steps);
        control[10..12].copy_from_slice(&[(step as f32).to_bits(), setup.system.cell.is_some().into()]);
        // The version of CHARMM whose format this is.
        control[20] = 24;
        let title = [&1_u32.to_le_bytes(), format!("{:80}", "REMARKS Written by Blastema").as_bytes()].concat();
        let records = [control.map(u32::to_le_bytes).concat(), title, whole(setup.atoms() as u64).to_le_bytes().into()];
        records.map(fortran_record).concat()
    }

    pub(super) fn dcd_frame(&self, positions: &[Vector]) -> Vec<u8> {
        let cell = self.setup.system.cell.map(|cell| {
            let ([a, b, c], length) = (cell.edges, |edge| dot(edge, edge).sqrt());
            let cosine = |first, second| dot(first, second) / length(first) / length(second);
            [length(a), cosine(a, b), length(b), cosine(a, c), cosine(b, c), length(c)].map(f64::to_le_bytes).concat()
        });
        let positions = self.centred(positions);
        let axes = (0..3).map(|axis| positions.iter().flat_map(|at| (at[axis] as f32).to_le_bytes()).collect());
        cell.into_iter().chain(axes).flat_map(fortran_record).collect()
    }
}

fn fortran_record(bytes: Vec<u8>) -> Vec<u8> {
    let length = (bytes.len() as u32).to_le_bytes();
    [&length, bytes.as_slice(), &length].concat()
}
