//! Writing a row at a time, in any format.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use blastema_formats::isd;

use crate::notes::Notes;
use crate::parquet::ParquetRows;
use crate::store::StoreRows;
use crate::{Format, Layout, Store, csv};

/// What a format is written to: a folder if it [is one](Format::is_folder), which must be empty.
pub enum Medium {
    Stream {
        output: Box<dyn Write + Send>,
        /// Whether CSV's titles are `name (unit)`.
        titled_units: bool,
    },
    Folder(PathBuf),
}

type Stream = BufWriter<Box<dyn Write + Send>>;

/// The bytes do not depend on when it is flushed.
pub struct RowWriter(Encoder);

enum Encoder {
    Csv(Stream),
    Isd(Stream),
    Parquet(Box<ParquetRows>),
    Store(Box<StoreRows>),
}

impl RowWriter {
    pub fn new(format: Format, medium: Medium, layout: Layout) -> io::Result<Self> {
        let notes = Notes::of_layout(&layout);
        Self::with_notes(format, medium, layout, notes)
    }

    pub(crate) fn with_notes(format: Format, medium: Medium, layout: Layout, notes: Notes) -> io::Result<Self> {
        format.check_room(&layout).map_err(io::Error::other)?;
        let (mut output, titled_units) = match medium {
            Medium::Folder(root) => return Self::into_store(Store::with_notes(root, format, layout, notes, false)),
            Medium::Stream { output, titled_units } => (BufWriter::with_capacity(1 << 16, output), titled_units),
        };
        let headings = layout.columns();
        Ok(Self(match format {
            Format::Csv => {
                csv::write_header(&mut output, &headings, titled_units)?;
                Encoder::Csv(output)
            }
            Format::Isd => {
                let has_news = layout.about != Default::default() || !notes.texts.is_empty();
                let comment = if has_news { notes.to_value().to_string() } else { String::new() };
                isd::write_header(&mut output, &headings, &comment)?;
                Encoder::Isd(output)
            }
            Format::Parquet => Encoder::Parquet(ParquetRows::new(Box::new(output), &headings, &notes)?.into()),
            Format::Zarr | Format::Vtk => return Err(io::Error::other("this format is a folder")),
        }))
    }

    pub(crate) fn into_store(store: Store) -> io::Result<Self> {
        Ok(Self(Encoder::Store(StoreRows::new(store)?.into())))
    }

    /// `values` has the layout's width.
    pub fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Csv(output) => csv::write_row(output, time, values),
            Encoder::Isd(output) => {
                [time].iter().chain(values).try_for_each(|value| output.write_all(&value.to_le_bytes()))
            }
            Encoder::Parquet(rows) => rows.push(time, values),
            Encoder::Store(rows) => rows.push(time, values),
        }
    }

    /// Lets others read the rows so far, if the format can be read before its end.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Csv(output) | Encoder::Isd(output) => output.flush(),
            Encoder::Parquet(_) => Ok(()),
            Encoder::Store(rows) => rows.show(),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Encoder::Csv(mut output) | Encoder::Isd(mut output) => output.flush(),
            Encoder::Parquet(rows) => rows.finish(),
            Encoder::Store(mut rows) => rows.finish(),
        }
    }
}
