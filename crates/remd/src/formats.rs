//! The bytes of the output files: extended XYZ, DCD and NPY, and the columns of the table of energies.
//!
//! Every header is final before the first step.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;

use crate::cell::{Vector, dot};
use crate::layout::{OBSERVABLES, Observable};
use crate::report::Minimum;
use crate::setup::Setup;
use crate::simulation::Batch;
use crate::units::Units;

/// CHARMM's unit of time, in ps.
const AKMA_TIME: f64 = 0.048_888_21;

const NPY_HEADER_BYTES: u64 = 128;

const COLUMNS: [(&str, Observable); 5] = [
    ("energy", Observable::Energy),
    ("sampled", Observable::Sampled),
    ("virial", Observable::Virial),
    ("kinetic", Observable::Kinetic),
    ("walker", Observable::Walker),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Xyz,
    Dcd,
    Npy,
}

impl Format {
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Xyz => &["xyz", "extxyz"],
            Self::Dcd => &["dcd"],
            Self::Npy => &["npy"],
        }
    }

    fn matches(self, path: &Path) -> bool {
        path.extension().is_some_and(|own| self.extensions().iter().any(|known| own.eq_ignore_ascii_case(known)))
    }

    pub fn among(path: &Path, formats: &[Self]) -> Result<Self, Problem> {
        formats.iter().copied().find(|format| format.matches(path)).ok_or_else(|| {
            let endings: Vec<_> = formats.iter().map(|format| format.extensions()[0]).collect();
            Problem::new(format!("the file's name must end in .{}", endings.join(" or .")))
        })
    }
}

/// One output file.
#[derive(Clone, Debug)]
pub struct Stream {
    pub path: PathBuf,
    content: Content,
}

#[derive(Clone, Copy, Debug)]
enum Content {
    /// `index` is a walker or a rung.
    Trajectory {
        ladder: usize,
        index: usize,
        by_walker: bool,
    },
    /// The first frame, which names the atoms of a DCD file.
    Topology,
    ReducedPotentials,
    SampleCounts,
    Minimum,
}

/// Bytes, and where in a file they go if not at its end.
pub type Piece = (Option<u64>, Vec<u8>);

/// Turns the batches of all ladders into rows and into the contents of files.
pub struct Encoder<'a> {
    setup: &'a Setup,
}

fn renamed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

impl<'a> Encoder<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self { setup }
    }

    fn columns(&self) -> impl Iterator<Item = (&'static str, Observable)> {
        let jumps = self.setup.potential.truncation.jumps();
        COLUMNS.into_iter().filter(move |(_, observable)| jumps || *observable != Observable::Sampled)
    }

    /// Those after the time.
    pub fn titles(&self) -> Vec<String> {
        let (rungs, ladders) = (self.setup.rungs(), self.setup.exchange.ladders as usize);
        let title = |name: &str, replica: usize| match ladders {
            1 => format!("{name}[{replica}]"),
            _ => format!("{name}[{}]#{}", replica % rungs, replica / rungs),
        };
        self.columns().flat_map(|(name, _)| (0..rungs * ladders).map(move |replica| title(name, replica))).collect()
    }

    fn samples<'b>(&self, batch: &'b Batch) -> std::slice::Chunks<'b, [f64; OBSERVABLES as usize]> {
        batch.samples.chunks(self.setup.replicas() as usize)
    }

    /// The time and the values of each sample.
    pub fn rows(&self, batch: &Batch) -> impl Iterator<Item = (f64, Vec<f64>)> {
        batch.steps.iter().zip(self.samples(batch)).map(|(&step, sample)| {
            let values = self.columns().flat_map(|(_, column)| sample.iter().map(move |rung| rung[column as usize]));
            (self.setup.time_at(step), values.collect())
        })
    }

    pub fn streams(&self) -> Vec<Stream> {
        let (output, ladders, mut streams) = (&self.setup.output, self.setup.framed_ladders() as usize, Vec::new());
        let mut add = |path: PathBuf, content| streams.push(Stream { path, content });
        for (path, by_walker) in [(&output.by_temperature, false), (&output.by_walker, true)] {
            let Some(path) = path else { continue };
            for (ladder, index) in (0..ladders).flat_map(|ladder| (0..self.setup.rungs()).map(move |k| (ladder, k))) {
                let suffix = if ladders > 1 { format!("-{ladder}-{index}") } else { format!("-{index}") };
                add(renamed(path, &suffix), Content::Trajectory { ladder, index, by_walker });
            }
            if Format::Dcd.matches(path) {
                add(renamed(path, "-topology").with_extension("xyz"), Content::Topology);
            }
        }
        if let Some(path) = &output.reduced_potentials {
            add(path.clone(), Content::ReducedPotentials);
            add(renamed(path, "-counts"), Content::SampleCounts);
        }
        output.minimum.iter().for_each(|path| add(path.clone(), Content::Minimum));
        streams
    }

    pub fn header(&self, stream: &Stream) -> Vec<u8> {
        let (rungs, samples) = (self.setup.rungs() as u64, self.setup.samples() * self.setup.exchange.ladders);
        match stream.content {
            Content::Trajectory { .. } if Format::Dcd.matches(&stream.path) => self.dcd_header(),
            Content::ReducedPotentials => npy_header("<f8", &format!("({rungs}, {})", rungs * samples)),
            Content::SampleCounts => {
                [npy_header("<i8", &format!("({rungs},)")), samples.to_le_bytes().repeat(rungs as usize)].concat()
            }
            _ => vec![],
        }
    }

    pub fn pieces(&self, stream: &Stream, batch: &Batch) -> Vec<Piece> {
        match stream.content {
            Content::ReducedPotentials => self.reduced_potentials(batch),
            _ => vec![(None, self.frame(stream, batch))],
        }
    }

    /// pymbar wants each temperature's samples together.
    fn reduced_potentials(&self, batch: &Batch) -> Vec<Piece> {
        let (setup, uncounted) = (self.setup, self.setup.dynamics.equilibration);
        let Some(first) = batch.steps.iter().position(|&step| step > uncounted) else { return vec![] };
        let earlier = (batch.steps[first] - uncounted) / setup.exchange.every - 1;
        let piece = |rung: usize| {
            let samples = self.samples(batch).skip(first).flatten().skip(rung).step_by(setup.rungs());
            let reduced = |energy: f64| setup.exchange.temperatures.iter().map(move |&t| setup.beta(t) * energy);
            let values = samples.flat_map(|sample| reduced(sample[Observable::Sampled as usize]));
            let offset = NPY_HEADER_BYTES + 8 * setup.replicas() * (rung as u64 * setup.samples() + earlier);
            (Some(offset), values.flat_map(f64::to_le_bytes).collect())
        };
        (0..setup.rungs()).map(piece).collect()
    }

    fn frame(&self, stream: &Stream, batch: &Batch) -> Vec<u8> {
        let (setup, equilibration) = (self.setup, self.setup.dynamics.equilibration);
        let last = batch.steps.last().zip(self.samples(batch).next_back()).filter(|_| !batch.frame.is_empty());
        match (stream.content, last) {
            (Content::Trajectory { ladder, index, by_walker }, Some((&step, sample))) => {
                let sample = &sample[ladder * setup.rungs()..][..setup.rungs()];
                let walker_at = |rung: usize| sample[rung][Observable::Walker as usize] as usize;
                let rung = (0..sample.len()).find(|&rung| by_walker && walker_at(rung) == index).unwrap_or(index);
                let positions =
                    &batch.frame[(ladder * setup.rungs() + walker_at(rung)) * setup.atoms()..][..setup.atoms()];
                if Format::Dcd.matches(&stream.path) {
                    return self.dcd_frame(positions);
                }
                let (time, temperature) = (setup.time_at(step), setup.exchange.temperatures[rung]);
                let energy = sample[rung][Observable::Energy as usize];
                let facts = format!("time={time:?} temperature={temperature:?} walker={} ", walker_at(rung));
                self.xyz_frame(positions, &format!("{facts}potential_energy={energy:?} "))
            }
            (Content::Topology, Some((&step, _))) if step == equilibration => {
                self.xyz_frame(&batch.frame[..setup.atoms()], "")
            }
            _ => vec![],
        }
    }

    pub fn trailer(&self, stream: &Stream, minimum: Option<&Minimum>) -> Vec<u8> {
        let minimum = minimum.filter(|_| matches!(stream.content, Content::Minimum));
        minimum
            .map_or(vec![], |found| self.xyz_frame(&found.positions, &format!("potential_energy={:?} ", found.energy)))
    }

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

    fn xyz_frame(&self, positions: &[Vector], facts: &str) -> Vec<u8> {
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

    fn dcd_header(&self) -> Vec<u8> {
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

    fn dcd_frame(&self, positions: &[Vector]) -> Vec<u8> {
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

/// In column order, so that a sample is consecutive bytes.
fn npy_header(element: &str, shape: &str) -> Vec<u8> {
    let fields = format!("{{'descr': '{element}', 'fortran_order': True, 'shape': {shape}, }}");
    let text = format!("{fields:width$}\n", width = NPY_HEADER_BYTES as usize - 11);
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}
