//! The one reader of result files.

use std::fs::File;
use std::io;
use std::path::Path;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::Numbers;
use blastema_formats::{file, isd};

use crate::store::frames_folder;
use crate::{Column, Layout, Store, Table, csv, parquet};

pub enum Results {
    Traces(Traces),
    /// Measures, or any other table whose first column is not `time`.
    Table(Table),
}

/// Rows over time. Those of a folder are read when they are asked for.
pub struct Traces {
    pub layout: Layout,
    pub times: Vec<f64>,
    values: Values,
}

enum Values {
    /// Row by row.
    Memory(Vec<f64>),
    Stored(Box<Store>),
}

/// The content tells the format, so the `.partial` of an unfinished run can be read too.
pub fn open(path: &Path) -> Result<Results, Problems> {
    let fault = |cause: String| Problem::new(cause).at(Location::whole_file(path));
    let unreadable = |error| file::unreadable(path, error);
    if path.is_dir() {
        return open_store(path);
    }
    let bytes = file::read_up_to(path, u64::MAX).map_err(unreadable)?;
    let (mut columns, notes) = if bytes.starts_with(parquet::MAGIC) {
        drop(bytes);
        parquet::read(File::open(path).map_err(unreadable)?).map_err(fault)?
    } else if isd::recognises(&bytes) {
        let numbers = Numbers::parse(path, &bytes)?;
        let columns = numbers.headings.iter().enumerate().map(|(k, it)| Column::new(it.clone(), numbers.column(k)));
        (columns.collect(), crate::notes::Notes::parse(isd::comment(&bytes).unwrap_or_default()).map_err(fault)?)
    } else if bytes[..bytes.len().min(200)].windows(8).any(|tag| tag == b"<VTKFile") {
        let folder = frames_folder(&path.canonicalize().map_err(unreadable)?);
        if !folder.is_dir() {
            let problem = fault(format!("there is no folder `{}` with its frames", folder.display()));
            return Err(problem.help("of VTK files, only a .pvd that Blastema wrote can be read").into());
        }
        return open_store(&folder);
    } else {
        (csv::read(path, &bytes)?, csv::read_sidecar(path, bytes.len()).map_err(fault)?)
    };
    if columns.is_empty() || columns.iter().any(|column| column.values.len() != columns[0].values.len()) {
        return Err(fault("it has no columns, or columns of different lengths".into()).into());
    }
    let notes = notes.unwrap_or_default();
    columns.iter_mut().try_for_each(|column| notes.complete(column)).map_err(fault)?;
    Ok(Table { columns, about: notes.about() }.into())
}

fn open_store(root: &Path) -> Result<Results, Problems> {
    let (store, rows) = Store::open(root).map_err(|cause| Problem::new(cause).at(Location::whole_file(root)))?;
    let times = store.times(rows).map_err(|error| store.damaged(&error))?;
    let (layout, notes, is_by_cell) = (store.layout().clone(), store.notes().clone(), store.is_by_cell());
    let traces = Traces { layout, times, values: Values::Stored(store.into()) };
    let Traces { layout, times, .. } = &traces;
    if layout.time.name.eq_ignore_ascii_case("time") && notes.texts.is_empty() {
        return Ok(Results::Traces(traces));
    }

    let (mut values, width) = (Vec::new(), layout.width() as usize);
    traces.each_row(|_, row| {
        values.extend_from_slice(row);
        Ok::<_, Problem>(())
    })?;
    let over_rows = |position: usize| values.iter().skip(position).step_by(width.max(1)).copied();
    let mut columns = Vec::new();
    if is_by_cell {
        let cells = layout.cells.count() as usize;
        columns = Table::keys(cells as u64, (!layout.time.name.is_empty()).then_some(times.len()));
        for (variable, heading) in layout.variables.iter().enumerate() {
            let values = (variable * cells..).take(cells).flat_map(over_rows);
            columns.push(Column::new(heading.clone(), values.collect()));
        }
    } else {
        let values = std::iter::once(times.clone()).chain((0..width).map(|position| over_rows(position).collect()));
        columns.extend(layout.columns().into_iter().zip(values).map(|(heading, values)| Column::new(heading, values)));
    }
    let completed = columns.iter_mut().try_for_each(|column| notes.complete(column));
    completed.map_err(|cause| Problem::new(cause).at(Location::whole_file(root)))?;
    Ok(Results::Table(Table { columns, about: layout.about.clone() }))
}

impl From<Table> for Results {
    fn from(table: Table) -> Self {
        let begins_with_time = table.columns.first().is_some_and(|it| it.heading.name.eq_ignore_ascii_case("time"));
        if !begins_with_time || table.columns.iter().any(|column| column.texts.is_some()) {
            return Self::Table(table);
        }
        let values = (0..table.rows()).flat_map(|row| table.columns[1..].iter().map(move |column| column.values[row]));
        let layout = Layout::of_columns(table.headings(), table.about.clone());
        Self::Traces(Traces::in_memory(layout, table.columns[0].values.clone(), values.collect()))
    }
}

impl Traces {
    /// `values` has a row of the layout's width for each time.
    pub fn in_memory(layout: Layout, times: Vec<f64>, values: Vec<f64>) -> Self {
        Self { layout, times, values: Values::Memory(values) }
    }

    /// A variable's value in each cell.
    pub fn frame(&self, variable: usize, row: usize) -> Result<Vec<f64>, Problem> {
        let cells = self.layout.cells.count() as usize;
        match &self.values {
            Values::Memory(values) => {
                Ok(values[row * self.layout.width() as usize + variable * cells..][..cells].into())
            }
            Values::Stored(store) => store.read(variable, row as u64, 1).map_err(|error| store.damaged(&error)),
        }
    }

    /// Hands over each time with its row, holding few of them in memory.
    pub fn each_row<E: From<Problem>>(&self, mut visit: impl FnMut(f64, &[f64]) -> Result<(), E>) -> Result<(), E> {
        let (width, cells) = (self.layout.width() as usize, self.layout.cells.count() as usize);
        let store = match &self.values {
            Values::Stored(store) => store,
            Values::Memory(values) => {
                return (0..)
                    .zip(&self.times)
                    .try_for_each(|(row, &time)| visit(time, &values[row * width..][..width]));
            }
        };
        let (depth, mut row) = (store.chunks().depth as usize, Vec::new());
        for (first, times) in (0..).step_by(depth).zip(self.times.chunks(depth)) {
            let blocks =
                (0..self.layout.variables.len()).map(|variable| store.read(variable, first, times.len() as u64));
            let blocks = blocks.collect::<io::Result<Vec<_>>>().map_err(|error| store.damaged(&error))?;
            for (offset, &time) in times.iter().enumerate() {
                row.clear();
                blocks.iter().for_each(|block| row.extend_from_slice(&block[offset * cells..][..cells]));
                visit(time, &row)?;
            }
        }
        Ok(())
    }
}
