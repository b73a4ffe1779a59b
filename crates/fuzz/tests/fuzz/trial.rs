//! What is done with a mutated file: the commands that a user would give it, or the files that name it, to.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use blastema::cli::Launcher;
use fastrand::Rng;

use crate::messages;
use crate::seeds::{Seed, extension};

const PICTURES: [&str; 8] = ["lines", "bands", "stack", "raster", "map", "activation", "histogram", "scatter"];
const METHODS: [&str; 4] = ["adaptive", "rush-larsen", "rk4", "euler"];

pub enum Trial {
    Command(Vec<String>),
    Frame(PathBuf),
    Conduit(PathBuf),
}

/// Whether the command succeeds.
pub fn call<'a>(words: impl IntoIterator<Item = &'a str>) -> bool {
    blastema::cli::main(words, &Launcher { program: "false".into(), arguments: vec![] }) == 0
}

/// The run of one of the seeds `runs/*.toml` with checkpoints.
pub fn resuming(name: &str) -> String {
    let command = if name == "atoms" { "remd" } else { "run" };
    format!(
        "{command} {name}.toml --device interpreter -o - --checkpoint {name}.checkpoints --checkpoint-every 2 --resume"
    )
}

impl Trial {
    /// In the current folder, while the seed is still sound.
    pub fn of(seed: &Seed, outputs: &Path, rng: &mut Rng) -> io::Result<Self> {
        match seed.kind.as_str() {
            "frame" => return Ok(Self::Frame(seed.file.clone())),
            "command" => return Ok(Self::Conduit(seed.file.clone())),
            _ => fs::create_dir_all(outputs)?,
        }
        let is_only_data = ["npy", "vti", "vtk", "xyz"].contains(&seed.kind.as_str());
        let users = siblings(|text| text.contains(&*seed.whole.to_string_lossy()))?;
        let user = rng.choice(users).filter(|_| is_only_data || rng.bool());
        let file = user.as_ref().unwrap_or(&seed.whole);
        let (name, stem) = (file.to_string_lossy().into_owned(), file.with_extension("").display().to_string());
        let result = match extension(file) {
            "csv" | "isd" | "parquet" | "zarr" | "pvd" => name,
            "json" => name.replace("-metadata.json", ""),
            "frames" => stem + ".pvd",
            "checkpoints" => return Ok(Self::Command(resuming(&stem).split(' ').map(Into::into).collect())),
            _ => return Self::of_model(name, rng),
        };
        let output = |extension: &str| outputs.join("result").with_extension(extension).display().to_string();
        Ok(Self::Command(match rng.u8(..3) {
            0 => vec!["convert".into(), result, output(["csv", "isd", "parquet", "zarr", "pvd"][rng.usize(..5)])],
            1 => vec!["plot".into(), result, "-o".into(), output("svg")],
            _ => {
                vec!["plot".into(), result, "-o".into(), output("svg"), format!("--kind={}", PICTURES[rng.usize(..8)])]
            }
        }))
    }

    fn of_model(name: String, rng: &mut Rng) -> io::Result<Self> {
        let first = |mark: &str| siblings(|text| text.contains(mark)).map(|files| files.into_iter().next());
        if let Some((sweep, tasks)) = first("<phsp")?.zip(first("<sedML")?) {
            let options = ["--length=0".into(), "--device=interpreter".into(), "--task=1".into()];
            let files = [sweep.display().to_string(), format!("--sedml={}", tasks.display())];
            return Ok(Self::Command(["run".into()].into_iter().chain(files).chain(options).collect()));
        }
        let method = rng.bool().then(|| format!("--method={}", METHODS[rng.usize(..METHODS.len())]));
        Ok(Self::Command(["check".into(), name].into_iter().chain(method).collect()))
    }

    /// Whether the input is accepted.
    pub fn run(&self) -> bool {
        match self {
            Self::Command(words) => {
                eprintln!("blastema {}", words.join(" "));
                call(words.iter().map(String::as_str))
            }
            Self::Frame(file) => fs::read(file).is_ok_and(|bytes| messages::decode_frame(&bytes)),
            Self::Conduit(file) => fs::read(file).is_ok_and(|bytes| messages::decode_command(&bytes)),
        }
    }
}

/// The files of the current folder that can name others, and whose text passes a test.
fn siblings(test: impl Fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
    let names = fs::read_dir(".")?.map(|entry| entry.map(|entry| PathBuf::from(entry.file_name())));
    let mut files = names.collect::<io::Result<Vec<_>>>()?;
    let can_name = |file: &Path| ["toml", "cellml", "phml", "xml", "sedml", "phsp"].contains(&extension(file));
    files.retain(|file| can_name(file) && fs::read_to_string(file).is_ok_and(|text| test(&text)));
    files.sort();
    Ok(files)
}
