//! The formats, and what each has room for.

use std::path::Path;

use blastema_diagnostics::Problem;

use crate::{Cells, Layout};

/// Parquet describes each column again for every group of rows, and Zarr gives each variable a folder.
const MOST_NAMES: u64 = 10_000;
const MOST_COLUMNS: u64 = 5_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Csv,
    Isd,
    Parquet,
    Zarr,
    Vtk,
}

impl Format {
    /// By the extension; CSV if there is none.
    pub fn of(path: &Path) -> Result<Self, Problem> {
        let Some(extension) = path.extension() else { return Ok(Self::Csv) };
        match extension.to_string_lossy().to_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "isd" => Ok(Self::Isd),
            "parquet" => Ok(Self::Parquet),
            "zarr" => Ok(Self::Zarr),
            "pvd" => Ok(Self::Vtk),
            other => Err(Problem::new(format!("`.{other}` is not a supported output format"))
                .help("end the name in .csv, .parquet, .zarr, .pvd (for ParaView) or .isd")),
        }
    }

    /// Whether it is a folder of arrays, as opposed to one file of columns.
    pub fn is_folder(self) -> bool {
        matches!(self, Self::Zarr | Self::Vtk)
    }

    pub fn check_room(self, layout: &Layout) -> Result<(), Problem> {
        let variables = layout.variables.len() as u64;
        let by_cell = layout.variables.iter().filter(|variable| crate::layout::split(&variable.name).1.is_some());
        if self.is_folder() && layout.cells == Cells::Single && by_cell.count() > 1 {
            return Err(Problem::new("Zarr and VTK need all variables in the same cells")
                .help("give the others a [[record]] of their own, or write CSV or Parquet"));
        }
        let (count, what, most, help) = match self {
            Self::Csv | Self::Isd => (layout.width(), "columns", MOST_COLUMNS, "write .zarr or .pvd"),
            Self::Parquet => (layout.width(), "columns", MOST_NAMES, "write .zarr, which has an array for all cells"),
            Self::Zarr | Self::Vtk => (variables, "arrays", MOST_NAMES, "record fewer variables, or write .isd"),
        };
        if count > most {
            return Err(Problem::new(format!("{count} {what} are more than this format's {most}")).help(help));
        }
        Ok(())
    }
}
