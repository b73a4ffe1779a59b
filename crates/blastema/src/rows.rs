//! A result's place and format, from the check before a run to the renaming after it.

use std::fs;
use std::io::{self, Write};

use blastema_diagnostics::Problem;
pub(crate) use blastema_results::Format;
use blastema_results::{
    About, Heading, Layout, Medium, RowWriter, Store, Table, frames_folder, is_own_sidecar, sidecar_path, sidecar_text,
};

use crate::files::{Destination, cannot_write, named_error, output_error};
use crate::{Error, Output};

/// A result that is yet to be written, with its files checked.
pub(crate) struct TableOutput {
    /// Standard output if absent. CSV's companion has its units, and that of VTK's frames is the `.pvd`.
    pub destination: Option<Destination>,
    pub format: Format,
    /// Whether CSV's titles are `name (unit)`.
    pub titled_units: bool,
}

impl TableOutput {
    pub fn new(output: &Output) -> Result<Self, Problem> {
        Self::in_format(output, output.path().map_or(Ok(Format::Csv), Format::of)?)
    }

    pub fn in_format(output: &Output, format: Format) -> Result<Self, Problem> {
        let Some(path) = output.path() else { return Ok(Self { destination: None, format, titled_units: false }) };
        let destination = match format {
            Format::Zarr => Destination::folder(path)?,
            Format::Vtk => {
                let series = Destination::new(path)?;
                let mut folder = Destination::folder(&frames_folder(&series.complete))?;
                folder.shown = path.into();
                folder.with_companion(Some(series))
            }
            Format::Csv => {
                let file = Destination::new(path)?;
                let sidecar = file.partial.as_ref().map(|_| Destination::new(&sidecar_path(&file.complete)));
                file.with_companion(sidecar.transpose()?)
            }
            Format::Isd | Format::Parquet => Destination::new(path)?,
        };
        Ok(Self { destination: Some(destination), format, titled_units: false })
    }

    /// Another program's description of a CSV file must not give way to ours.
    pub fn check_sidecar(&self, about: &About) -> Result<(), Problem> {
        let is_written = self.format == Format::Csv && *about != About::default();
        let sidecar = self.destination.as_ref().and_then(|file| file.companion.as_deref()).filter(|_| is_written);
        match sidecar.filter(|it| it.complete.is_file() && !is_own_sidecar(&it.complete)) {
            Some(foreign) => Err(cannot_write(&foreign.shown, &io::Error::other("it is another program's file"))
                .help("move it, or choose another name for the output")),
            None => Ok(()),
        }
    }

    pub fn check_room(&self, layout: &Layout) -> Result<(), Problem> {
        self.check_sidecar(&layout.about)?;
        self.format.check_room(layout).map_err(|problem| match &self.destination {
            Some(file) => Problem { message: format!("`{}`: {}", file.shown.display(), problem.message), ..problem },
            None => problem,
        })
    }

    /// Puts the file's name into an error.
    pub fn blame(&self, error: io::Error) -> io::Error {
        match &self.destination {
            Some(destination) => named_error(&destination.shown, &error),
            None => error,
        }
    }

    /// Begins the `.partial` afresh.
    pub fn open(&self) -> io::Result<Medium> {
        let output: Box<dyn Write + Send> = match &self.destination {
            Some(folder) if self.format.is_folder() => {
                return folder.clear_folder().map(|()| Medium::Folder(folder.growing().into()));
            }
            Some(file) => Box::new(file.create()?),
            None => Box::new(io::stdout()),
        };
        Ok(Medium::Stream { output, titled_units: self.titled_units })
    }

    /// Gives it its name. `headings` need only have each variable once.
    pub fn finish(&self, headings: &[Heading], about: &About) -> Result<(), Error> {
        let Some(destination) = &self.destination else { return Ok(()) };
        let (path, companion) = (&destination.complete, destination.companion.as_ref());
        let finish = || {
            if self.format.is_folder() {
                destination.finish_folder()?;
                return companion.map(|_| Store::series(path)).transpose();
            }
            let bytes = companion.map(|_| fs::metadata(destination.growing())).transpose()?.map(|file| file.len());
            let sidecar = bytes.and_then(|bytes| sidecar_text(path, bytes, headings, about));
            // An earlier one must never describe the new rows.
            companion.filter(|it| is_own_sidecar(&it.complete)).map_or(Ok(()), |earlier| earlier.remove())?;
            destination.finish().map(|()| sidecar)
        };
        match companion.zip(finish().map_err(|error| output_error(self.blame(error)))?) {
            Some((companion, text)) => Ok(companion.write_whole(|mut file| file.write_all(text.as_bytes()))?),
            None => Ok(()),
        }
    }

    pub fn write(
        &self,
        headings: &[Heading],
        fill: impl FnOnce(&mut RowWriter) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.write_rows(&Layout::of_columns(headings.into(), About::default()), fill)
    }

    pub fn write_rows(
        &self,
        layout: &Layout,
        fill: impl FnOnce(&mut RowWriter) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.check_room(layout)?;
        let write = || {
            let mut writer = RowWriter::new(self.format, self.open()?, layout.clone())?;
            fill(&mut writer).and_then(|()| writer.finish())
        };
        write().map_err(|error| output_error(self.blame(error)))?;
        self.finish(&layout.headings(), &layout.about)
    }

    pub fn write_table(&self, table: &Table) -> Result<(), Error> {
        self.check_sidecar(&table.about)?;
        self.open().and_then(|medium| table.write(self.format, medium)).map_err(|it| output_error(self.blame(it)))?;
        self.finish(&table.headings(), &table.about)
    }
}
