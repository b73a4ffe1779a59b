//! Which files a run writes and what goes where in them, and the columns of the table of energies.
//!
//! Every header is final before the first step.

mod frames;

use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;

use crate::layout::{OBSERVABLES, Observable};
use crate::report::Minimum;
use crate::setup::Setup;
use crate::simulation::Batch;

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

    /// What a row has for each replica.
    pub fn observables(&self) -> impl Iterator<Item = &'static str> {
        self.columns().map(|(name, _)| name)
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
}

/// In column order, so that a sample is consecutive bytes.
fn npy_header(element: &str, shape: &str) -> Vec<u8> {
    let fields = format!("{{'descr': '{element}', 'fortran_order': True, 'shape': {shape}, }}");
    let text = format!("{fields:width$}\n", width = NPY_HEADER_BYTES as usize - 11);
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}
