//! Results as a folder of arrays: Zarr, or the frames of a VTK series.
//!
//! Chunks are not compressed, so every value has a fixed place. Writing one twice changes nothing, and a run can resume
//! from any row. Each chunk has one writer, and only the description says how many rows count.

mod chunks;
mod rows;
mod vtk;
mod zarr;

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use blastema_diagnostics::{Location, Problem};
pub use chunks::Chunks;
use chunks::MOST_DEPTH;
pub use rows::Pace;
pub(crate) use rows::StoreRows;
use serde::{Deserialize, Serialize};
pub use vtk::frames_folder;

use crate::layout::distinct;
use crate::notes::{Notes, read_json};
use crate::{Cells, Format, Layout};

const _: () = assert!(cfg!(target_endian = "little"), "chunks are written as they lie in memory");

/// An array's name is a file's, and those are short.
const LONGEST_NAME: usize = 200;

/// Without a row, no file vouches for the number of values in one.
const MOST_UNWRITTEN: u64 = 1 << 20;

/// What a reader needs to find the values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrangement {
    /// What the rows run over. It is empty for measures without beats, whose one row has no axis.
    axis: String,
    variables: Vec<String>,
    cells: Cells,
    rows: u64,
    measures: bool,
}

pub struct Store {
    root: PathBuf,
    format: Format,
    layout: Layout,
    notes: Notes,
    is_by_cell: bool,
    chunks: Chunks,
    /// Of the arrays: the rows' axis, and then the variables.
    names: Vec<String>,
    /// Of each chunk's VTK files. A header lists every variable, so it is not made again for each.
    header_bytes: OnceLock<Vec<u64>>,
}

/// Where some values lie.
struct Spot {
    path: PathBuf,
    offset: u64,
    file_bytes: u64,
}

impl Store {
    /// Touches no file.
    pub fn new(root: PathBuf, format: Format, layout: Layout) -> Self {
        let notes = Notes::of_layout(&layout);
        Self::with_notes(root, format, layout, notes, false)
    }

    pub(crate) fn with_notes(root: PathBuf, format: Format, layout: Layout, notes: Notes, is_by_cell: bool) -> Self {
        let shape = match (layout.field(), &layout.cells) {
            (Some(grid), _) => grid.shape.iter().rev().copied().collect(),
            (None, Cells::Single) => vec![],
            (None, cells) => vec![cells.count()],
        };
        let chunks = Chunks::new(shape, format == Format::Zarr && !is_by_cell);
        let titles = [&layout.time].into_iter().chain(&layout.variables).map(|heading| array_name(&heading.name));
        let names = distinct(titles, if format == Format::Zarr { zarr::dimensions(&layout) } else { &[] });
        Self { root, format, layout, notes, is_by_cell, chunks, names, header_bytes: OnceLock::new() }
    }

    /// With the number of its rows.
    pub(crate) fn open(root: &Path) -> Result<(Self, u64), String> {
        let (store, rows) = Self::described(root)?;
        if store.format == Format::Zarr && !zarr::is_as_written(&store, rows) {
            return Err("another program has rewritten its arrays, and only Blastema's own can be read".into());
        }
        if rows == 0 && store.layout.width() > MOST_UNWRITTEN {
            return Err("it has no rows".into());
        }
        // This also bounds what a frame can make a reader allocate.
        store.verify(rows.min(1)).map_err(|error| store.damaged(&error).message)?;
        Ok((store, rows))
    }

    fn described(root: &Path) -> Result<(Self, u64), String> {
        let descriptions = [(Format::Zarr, zarr::DESCRIPTION), (Format::Vtk, vtk::DESCRIPTION)];
        let found = descriptions.into_iter().find(|(_, name)| root.join(name).is_file());
        let foreign = || "it is not a Zarr or VTK result of Blastema's".to_owned();
        let (format, name) = found.ok_or_else(foreign)?;
        let mut notes = Notes::of_value(read_json(&root.join(name)))?.ok_or_else(foreign)?;
        let Arrangement { axis, variables, cells, rows, measures } = notes.layout.take().ok_or_else(foreign)?;
        let variables = variables.iter().map(|name| notes.heading(name)).collect();
        let layout = Layout { time: notes.heading(&axis), variables, cells, about: notes.about() };
        let lacks_axis = axis.is_empty() && measures;
        let is_bounded = layout.cells == Cells::Single || layout.width() > 0 && (rows > 0 || !measures);
        if !is_bounded || layout.width() >= 1 << 48 || rows >= 1 << 48 || lacks_axis && rows > 1 {
            return Err("its description is damaged".into());
        }
        Ok((Self::with_notes(root.into(), format, layout, notes, measures), rows))
    }

    /// Whether a folder holds nothing but a result, so that it may be replaced.
    pub fn is_replaceable(root: &Path) -> bool {
        let store = Self::described(root).ok().map(|(store, _)| store);
        let is_own = |name: &str| {
            let whole = name.strip_suffix(".partial").unwrap_or(name);
            let is_array = |store: &Self| match store.format {
                Format::Zarr => store.names.iter().any(|own| own == name) || zarr::owns(&store.layout, whole),
                _ => name == store.names[0] || vtk::owns(whole),
            };
            store.as_ref().is_some_and(is_array)
        };
        holds_only(root, |name| {
            is_own(name) && (!root.join(name).is_dir() || holds_only(&root.join(name), is_of_array))
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn chunks(&self) -> &Chunks {
        &self.chunks
    }

    pub(crate) fn notes(&self) -> &Notes {
        &self.notes
    }

    pub(crate) fn is_by_cell(&self) -> bool {
        self.is_by_cell
    }

    fn has_axis(&self) -> bool {
        !(self.is_by_cell && self.layout.time.name.is_empty())
    }

    /// Begins in an empty folder, with no rows.
    pub fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        self.write_description(0)?;
        self.continue_from(0)
    }

    /// Writes again all but the rows, since only those were [secured](Self::secure).
    pub fn continue_from(&self, rows: u64) -> io::Result<()> {
        if self.has_axis() {
            fs::create_dir_all(self.root.join(&self.names[0]))?;
        }
        if self.format == Format::Zarr {
            zarr::create(self)?;
        }
        self.describe(rows)
    }

    /// Tells readers that there are so many rows.
    pub fn describe(&self, rows: u64) -> io::Result<()> {
        match self.format {
            Format::Zarr => zarr::describe(self, rows)?,
            _ => replace(&self.root.join(vtk::SERIES), &vtk::series(self, "", &self.times(rows)?))?,
        }
        self.write_description(rows)
    }

    fn description(&self, rows: u64) -> serde_json::Value {
        let mut notes = self.notes.clone();
        notes.layout = Some(Arrangement {
            axis: self.layout.time.name.clone(),
            variables: self.layout.variables.iter().map(|variable| variable.name.clone()).collect(),
            cells: self.layout.cells.clone(),
            rows,
            measures: self.is_by_cell,
        });
        notes.to_value()
    }

    fn description_path(&self) -> PathBuf {
        self.root.join(if self.format == Format::Zarr { zarr::DESCRIPTION } else { vtk::DESCRIPTION })
    }

    fn write_description(&self, rows: u64) -> io::Result<()> {
        replace(&self.description_path(), &format!("{:#}\n", self.description(rows)))
    }

    /// The `.pvd` file for the frames in `root`, to lie beside that folder.
    pub fn series(root: &Path) -> io::Result<String> {
        let (store, rows) = Self::described(root).map_err(io::Error::other)?;
        let folder = format!("{}/", root.file_name().unwrap_or_default().display());
        Ok(vtk::series(&store, &folder, &store.times(rows)?))
    }

    pub fn write_times(&self, first_row: u64, times: &[f64]) -> io::Result<()> {
        let (mut row, mut times) = (first_row, if self.has_axis() { times } else { &[] });
        while !times.is_empty() {
            let (now, later) = times.split_at(times.len().min((MOST_DEPTH - row % MOST_DEPTH) as usize));
            self.time_spot(row).write(now)?;
            (row, times) = (row + now.len() as u64, later);
        }
        Ok(())
    }

    /// Each of `variables` has the chunk's cells in `first_row`, and perhaps in further rows of the same chunk.
    pub fn write(&self, first_row: u64, chunk: usize, variables: &[&[f64]]) -> io::Result<()> {
        if self.format != Format::Zarr {
            return vtk::write(self, first_row, chunk, variables);
        }
        (0..).zip(variables).try_for_each(|(variable, values)| self.spot(variable, first_row, chunk).write(values))
    }

    fn spot(&self, variable: usize, row: u64, chunk: usize) -> Spot {
        if self.format == Format::Zarr {
            zarr::spot(self, variable, row, chunk)
        } else {
            vtk::spot(self, variable, row, chunk)
        }
    }

    fn time_spot(&self, row: u64) -> Spot {
        let path = self.root.join(&self.names[0]).join((row / MOST_DEPTH).to_string());
        Spot { path, offset: 8 * (row % MOST_DEPTH), file_bytes: 8 * MOST_DEPTH }
    }

    /// One in each file that holds a part of these rows. The times go with chunk 0.
    fn spots(&self, rows: Range<u64>, chunks: Range<usize>) -> impl Iterator<Item = Spot> {
        let starts = move |depth: u64| (rows.start / depth * depth..rows.end).step_by(depth as usize);
        let has_times = self.has_axis() && chunks.contains(&0);
        let times = starts(MOST_DEPTH).filter(move |_| has_times).map(|row| self.time_spot(row));
        let files = self.layout.variables.len().min(if self.format == Format::Zarr { usize::MAX } else { 1 });
        let places = starts(self.chunks.depth).flat_map(move |row| chunks.clone().map(move |chunk| (row, chunk)));
        times.chain(places.flat_map(move |(row, chunk)| (0..files).map(move |file| self.spot(file, row, chunk))))
    }

    /// Puts these chunks of these rows on the disk, and with chunk 0 the description too.
    pub fn secure(&self, rows: Range<u64>, chunks: Range<usize>) -> io::Result<()> {
        let mut paths: Vec<PathBuf> = self.spots(rows.clone(), chunks.clone()).map(|spot| spot.path).collect();
        if chunks.contains(&0) {
            paths.push(self.description_path());
            if self.format != Format::Zarr {
                paths.extend(rows.map(|row| self.root.join(vtk::frame_name(self, row))));
            }
        }
        let folders: std::collections::BTreeSet<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
        paths.iter().map(PathBuf::as_path).chain(folders).try_for_each(|path| File::open(path)?.sync_all())
    }

    /// Checks that every file of the first `rows` is there and whole.
    pub fn verify(&self, rows: u64) -> io::Result<()> {
        self.spots(0..rows, 0..self.chunks.count()).try_for_each(|spot| spot.open().map(drop))
    }

    /// Whether the folder at `root` has the first `rows` of this very result, from whichever release.
    pub fn is_begun_at(&self, root: &Path, rows: u64) -> bool {
        let essence = |mut description: serde_json::Value| {
            description.as_object_mut()?.remove("release");
            Some(description.to_string())
        };
        Self::described(root).is_ok_and(|(found, written)| {
            // Both go through text, which may round a number's last digit.
            let own = serde_json::from_str(&self.description(written).to_string()).unwrap_or_default();
            let is_same = essence(own) == essence(read_json(&found.description_path()));
            is_same && found.format == self.format && written >= rows && found.verify(rows).is_ok()
        })
    }

    pub(crate) fn times(&self, rows: u64) -> io::Result<Vec<f64>> {
        let mut times = vec![0.0; if self.has_axis() { 0 } else { rows as usize }];
        while (times.len() as u64) < rows {
            let row = times.len();
            times.resize(rows.min(row as u64 + MOST_DEPTH) as usize, 0.0);
            self.time_spot(row as u64).read(&mut times[row..])?;
        }
        Ok(times)
    }

    /// All cells in some rows of one chunk's depth.
    pub(crate) fn read(&self, variable: usize, first_row: u64, rows: u64) -> io::Result<Vec<f64>> {
        let mut values = vec![0.0; (rows * self.layout.cells.count()) as usize];
        for chunk in 0..self.chunks.count() {
            let cells = self.chunks.cells(chunk);
            let part = &mut values[cells.start as usize..][..(rows * (cells.end - cells.start)) as usize];
            self.spot(variable, first_row, chunk).read(part)?;
        }
        Ok(values)
    }

    pub(crate) fn damaged(&self, error: &io::Error) -> Problem {
        Problem::new(format!("a part of it is missing: {error}")).at(Location::whole_file(&self.root))
    }
}

impl Spot {
    fn open(&self) -> io::Result<File> {
        let named = |cause: &dyn std::fmt::Display| io::Error::other(format!("`{}`: {cause}", self.path.display()));
        let file = File::open(&self.path).map_err(|error| named(&error))?;
        if file.metadata()?.len() == self.file_bytes { Ok(file) } else { Err(named(&"it has the wrong size")) }
    }

    fn read(&self, values: &mut [f64]) -> io::Result<()> {
        self.open()?.read_exact_at(bytemuck::cast_slice_mut(values), self.offset)
    }

    /// The file gets its full size last, which it keeps whatever is written again.
    fn write(&self, values: &[f64]) -> io::Result<()> {
        let file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        file.write_all_at(bytemuck::cast_slice(values), self.offset)?;
        if size_of_val(values) as u64 == self.file_bytes { Ok(()) } else { file.set_len(self.file_bytes) }
    }
}

fn holds_only(folder: &Path, is_own: impl Fn(&str) -> bool) -> bool {
    let is_own = |entry: io::Result<fs::DirEntry>| entry.is_ok_and(|it| it.file_name().to_str().is_some_and(&is_own));
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_own))
}

/// Whether a file in an array's folder is a chunk or a description.
fn is_of_array(name: &str) -> bool {
    let whole = name.strip_suffix(".partial").unwrap_or(name);
    [".zarray", ".zattrs"].contains(&whole) || name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// A reader finds the old text or the new, never a part.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    fs::write(&partial, text).and_then(|()| fs::rename(&partial, path))
}

/// A name from a model must be one visible file of the folder, whatever it holds.
fn array_name(title: &str) -> String {
    let safe = title.replace(|c: char| c.is_control() || "/\\\u{fffe}\u{ffff}".contains(c), "_");
    let guard = if safe.is_empty() || safe.starts_with('.') || safe == "zarr.json" { "_" } else { "" };
    format!("{guard}{}", &safe[..safe.floor_char_boundary(LONGEST_NAME)])
}
