//! VTK's XML images with raw cell data, and the collection that gives them their times.
//!
//! A frame of one chunk is a `.vti`. A larger one is a `.pvti` that lists a `.vti` for each chunk.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use blastema_formats::xml::escaped;
use serde_json::Value;

use super::{Spot, Store};

pub(super) const DESCRIPTION: &str = "blastema.json";
/// Within the folder, so that an unfinished run can be looked at.
pub(super) const SERIES: &str = "series.pvd";
const FOOTER: &str = "\n</AppendedData>\n</VTKFile>\n";

/// Where the frames of a `.pvd` file lie.
pub fn frames_folder(series: &Path) -> PathBuf {
    series.with_extension("frames")
}

pub(super) fn owns(name: &str) -> bool {
    let number = name.strip_suffix(".vti").or_else(|| name.strip_suffix(".pvti"));
    let is_frame = number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_'));
    is_frame || [DESCRIPTION, SERIES].contains(&name)
}

pub(super) fn frame_name(store: &Store, row: u64) -> String {
    format!("{row:06}.{}", if store.chunks.count() > 1 { "pvti" } else { "vti" })
}

fn piece_name(store: &Store, row: u64, chunk: usize) -> String {
    if store.chunks.count() > 1 { format!("{row:06}_{chunk}.vti") } else { frame_name(store, row) }
}

fn opening(kind: &str) -> String {
    let version = r#"version="1.0" byte_order="LittleEndian" header_type="UInt64""#;
    format!("<?xml version=\"1.0\"?>\n<VTKFile type=\"{kind}\" {version}>\n")
}

/// The points around some cells, x first. Cells that are no grid lie in a line.
fn extent(mut axes: Vec<Range<u64>>) -> String {
    axes.reverse();
    let along = |axis: usize| axes.get(axis).cloned().unwrap_or(0..u64::from(axis == 0));
    [0, 1, 2].map(|axis| format!("{} {}", along(axis).start, along(axis).end)).join(" ")
}

fn geometry(store: &Store, extent: &str) -> String {
    let spacing = store.layout.field().map_or(1.0, |grid| grid.spacing);
    format!(r#"WholeExtent="{extent}" Origin="0 0 0" Spacing="{spacing} {spacing} {spacing}""#)
}

fn scalars(store: &Store) -> String {
    store.names.get(1).map(|name| format!(r#" Scalars="{}""#, escaped(name))).unwrap_or_default()
}

fn field_data(store: &Store) -> String {
    let (notes, mut text) = (store.notes.to_value(), String::from("<FieldData>\n"));
    for key in ["units", "texts", "model_sha256", "settings"] {
        let value = match &notes[key] {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let codes: String = value.bytes().map(|byte| format!("{} ", byte as i8)).collect();
        text +=
            &format!("<Array type=\"String\" Name=\"{key}\" NumberOfTuples=\"1\" format=\"ascii\">{codes}0</Array>\n");
    }
    text + "</FieldData>\n"
}

/// With its length in front.
fn array_bytes(store: &Store, chunk: usize) -> u64 {
    let cells = store.chunks.cells(chunk);
    8 + 8 * (cells.end - cells.start)
}

fn header(store: &Store, chunk: usize) -> String {
    let (extent, mut text) = (extent(store.chunks.extent(chunk)), opening("ImageData"));
    text += &format!("<ImageData {}>\n{}", geometry(store, &extent), field_data(store));
    text += &format!("<Piece Extent=\"{extent}\">\n<CellData{}>\n", scalars(store));
    for (position, name) in (0..).zip(&store.names[1..]) {
        let (name, offset) = (escaped(name), position * array_bytes(store, chunk));
        text += &format!("<DataArray type=\"Float64\" Name=\"{name}\" format=\"appended\" offset=\"{offset}\"/>\n");
    }
    text + "</CellData>\n</Piece>\n</ImageData>\n<AppendedData encoding=\"raw\">\n_"
}

fn list_of_pieces(store: &Store, row: u64) -> String {
    let whole = extent(store.chunks.shape.iter().map(|&size| 0..size).collect());
    let mut text = opening("PImageData");
    text += &format!("<PImageData {} GhostLevel=\"0\">\n{}", geometry(store, &whole), field_data(store));
    text += &format!("<PCellData{}>\n", scalars(store));
    for name in &store.names[1..] {
        text += &format!("<PDataArray type=\"Float64\" Name=\"{}\"/>\n", escaped(name));
    }
    text += "</PCellData>\n";
    for chunk in 0..store.chunks.count() {
        let (extent, name) = (extent(store.chunks.extent(chunk)), piece_name(store, row, chunk));
        text += &format!("<Piece Extent=\"{extent}\" Source=\"{name}\"/>\n");
    }
    text + "</PImageData>\n</VTKFile>\n"
}

pub(super) fn spot(store: &Store, variable: usize, row: u64, chunk: usize) -> Spot {
    let of_each_chunk = || (0..store.chunks.count()).map(|chunk| header(store, chunk).len() as u64).collect();
    let (header, each) = (store.header_bytes.get_or_init(of_each_chunk)[chunk], array_bytes(store, chunk));
    Spot {
        path: store.root.join(piece_name(store, row, chunk)),
        offset: header + variable as u64 * each + 8,
        file_bytes: header + store.layout.variables.len() as u64 * each + FOOTER.len() as u64,
    }
}

pub(super) fn write(store: &Store, row: u64, chunk: usize, variables: &[&[f64]]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(store.root.join(piece_name(store, row, chunk)))?);
    file.write_all(header(store, chunk).as_bytes())?;
    for values in variables {
        file.write_all(&(size_of_val(*values) as u64).to_le_bytes())?;
        file.write_all(bytemuck::cast_slice(values))?;
    }
    file.write_all(FOOTER.as_bytes()).and_then(|()| file.flush())?;
    if chunk == 0 && store.chunks.count() > 1 {
        fs::write(store.root.join(frame_name(store, row)), list_of_pieces(store, row))?;
    }
    Ok(())
}

/// `folder` is empty, or ends in a slash.
pub(super) fn series(store: &Store, folder: &str, times: &[f64]) -> String {
    let (folder, mut text) = (escaped(folder), opening("Collection") + "<Collection>\n");
    for (row, time) in (0..).zip(times) {
        text += &format!("<DataSet timestep=\"{time:?}\" part=\"0\" file=\"{folder}{}\"/>\n", frame_name(store, row));
    }
    text + "</Collection>\n</VTKFile>\n"
}
