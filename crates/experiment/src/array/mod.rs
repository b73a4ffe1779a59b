//! Files with numbers for each cell: NumPy arrays and VTK images.

mod element;
mod image;
mod legacy;
mod npy;
mod vti;

use std::path::{Path, PathBuf};

use blastema_diagnostics::Problem;

use crate::Given;
use crate::data::read_bytes;
use crate::document::beside;

const EXTENSIONS: [&str; 3] = [".npy", ".vti", ".vtk"];

#[derive(Clone, Debug)]
pub struct ArrayFile {
    pub path: PathBuf,
    /// Of one of an image's arrays. It may be left out if there is only one.
    pub name: Option<String>,
}

impl ArrayFile {
    /// `FILE` or `FILE:ARRAY`, if the file has one of the known extensions.
    pub(crate) fn named(text: &str, folder: &Path) -> Option<Self> {
        let is_known = |path: &str| EXTENSIONS.iter().any(|known| path.to_lowercase().ends_with(known));
        let splits = text.match_indices(':').map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
        let (path, name) = splits.chain([(text, None)]).find(|(path, _)| is_known(path))?;
        Some(Self { path: beside(folder, path), name: name.map(str::to_owned) })
    }
}

impl Given<ArrayFile> {
    /// The values, cell by cell. `shape` is `[z, y, x]`, and each cell has one of the numbers of `components`.
    pub(crate) fn read(&self, shape: &[u64], components: &[u64]) -> Result<Vec<f64>, Problem> {
        let bytes = read_bytes(&self.clone().map(|file| file.path))?;
        parse(&bytes, self.value.name.as_deref(), shape, components).map_err(|problem| {
            let message = format!("`{}` {}", self.value.path.display(), problem.message);
            self.origin.blame(Problem { message, ..problem })
        })
    }
}

fn parse(bytes: &[u8], name: Option<&str>, shape: &[u64], components: &[u64]) -> Result<Vec<f64>, Problem> {
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start() {
        [0x93, ..] if name.is_none() => npy::parse(bytes, shape, components),
        [0x93, ..] => Err(Problem::new("is an NPY file, whose one array has no name")),
        text @ [b'<', ..] => vti::parse(text, &image::Wanted { name, shape, components }),
        text @ [b'#', ..] => legacy::parse(text, &image::Wanted { name, shape, components }),
        _ => Err(Problem::new("is neither an NPY array nor a VTK image").help("write it with `numpy.save`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is the same image, as VTK 9.7 writes it.
    fn samples() -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/array/samples");
        folder.read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect()
    }

    #[test]
    fn reads_an_image_in_every_encoding() {
        let fibres: Vec<f64> = (-4..14).map(|k| f64::from(k) / 4.0).collect();
        let heights: Vec<f64> = (0..12).map(|k| f64::from(k) / 2.0).collect();
        assert_eq!(samples().len(), 8);
        for bytes in samples() {
            assert_eq!(parse(&bytes, Some("wall"), &[2, 3], &[1]).unwrap(), [1.0, 0.0, 2.0, 200.0, 1.0, 1.0]);
            assert_eq!(parse(&bytes, Some("label"), &[1, 2, 3], &[1]).unwrap(), [-1.0, 2.0, 3.0, 4.0, 5.0, -6.0]);
            assert_eq!(parse(&bytes, Some("fibre direction"), &[2, 3], &[2, 3]).unwrap(), fibres);
            assert_eq!(parse(&bytes, Some("height"), &[3, 4], &[1]).unwrap(), heights);
            let transposed = parse(&bytes, Some("wall"), &[3, 2], &[1]).unwrap_err();
            assert_eq!(transposed.message, "has `wall` on [3, 2, 1] cells, not [2, 3]");
        }
    }

    #[test]
    fn a_damaged_image_is_refused_or_has_the_right_size() {
        for bytes in samples() {
            for at in 0..bytes.len() {
                let changed = [&bytes[..at], b"9", &bytes[at + 1..]].concat();
                for damaged in [&bytes[..at], &changed] {
                    assert!(parse(damaged, Some("label"), &[2, 3], &[1]).ok().is_none_or(|values| values.len() == 6));
                }
            }
        }
    }
}
