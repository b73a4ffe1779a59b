//! Tables of results in any of their formats, and the conversion between them.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use blastema_diagnostics::{Problem, Problems};
use blastema_formats::isd;
use blastema_formats::table::{Heading, Numbers};

use crate::csv::CsvWriter;
use crate::files::Destination;
use crate::outputs::check_distinct;
use crate::{Error, Output};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Csv,
    Isd,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self, Problem> {
        match path.extension() {
            None => Ok(Self::Csv),
            Some(extension) if extension.eq_ignore_ascii_case("csv") => Ok(Self::Csv),
            Some(extension) if extension.eq_ignore_ascii_case("isd") => Ok(Self::Isd),
            Some(extension) => {
                Err(Problem::new(format!("`.{}` is not a supported output format", extension.display()))
                    .help(format!("write CSV or ISD, as in `{}`", path.with_extension("csv").display())))
            }
        }
    }
}

pub(crate) enum RowWriter {
    Csv(CsvWriter),
    Isd(BufWriter<Box<dyn Write>>),
}

impl RowWriter {
    /// CSV leaves out the units.
    pub fn new(format: Format, output: Box<dyn Write>, headings: &[Heading]) -> io::Result<Self> {
        if format == Format::Csv {
            return CsvWriter::new(output, headings.iter().map(|heading| heading.name.as_str())).map(Self::Csv);
        }
        let mut output = BufWriter::with_capacity(1 << 16, output);
        isd::write_header(&mut output, headings)?;
        Ok(Self::Isd(output))
    }

    pub fn row(&mut self, first: f64, rest: &[f64]) -> io::Result<()> {
        match self {
            Self::Csv(writer) => writer.row(first, rest),
            Self::Isd(output) => {
                [first].iter().chain(rest).try_for_each(|value| output.write_all(&value.to_le_bytes()))
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Csv(writer) => writer.flush(),
            Self::Isd(output) => output.flush(),
        }
    }
}

/// A table that is yet to be written, with its file checked.
pub(crate) struct TableOutput {
    /// Standard output if absent.
    pub destination: Option<Destination>,
    pub format: Format,
}

impl TableOutput {
    pub fn new(output: &Output) -> Result<Self, Problem> {
        Ok(match output {
            Output::Standard => Self { destination: None, format: Format::Csv },
            Output::File(path) => Self { format: Format::of(path)?, destination: Some(Destination::new(path)?) },
        })
    }

    pub fn write(
        &self,
        headings: &[Heading],
        fill: impl FnOnce(&mut RowWriter) -> io::Result<()>,
    ) -> Result<(), Error> {
        let write = |output| {
            let mut writer = RowWriter::new(self.format, output, headings)?;
            fill(&mut writer).and_then(|()| writer.flush())
        };
        let Some(destination) = &self.destination else {
            return write(Box::new(io::stdout().lock())).map_err(Error::Listener);
        };
        let written = destination.create().and_then(|file| write(Box::new(file))).and_then(|()| destination.finish());
        Ok(written.map_err(|error| crate::files::cannot_write(&destination.shown, &error))?)
    }
}

/// Writes a table of numbers in the format of the output's extension, with the same bits. CSV gets `name (unit)`.
pub fn convert(input: &Path, output: &Output, with_units: bool) -> Result<(), Error> {
    let mut problems = Problems::default();
    let (table, output) = (problems.note(Numbers::read(input)), problems.note(TableOutput::new(output)));
    let Some((mut table, output)) = table.zip(output) else { return Err(problems.into()) };
    check_distinct(&[input.to_owned()], output.destination.iter(), &mut problems);
    problems.or(())?;
    for Heading { name, unit } in &mut table.headings {
        if !with_units {
            unit.clear();
        } else if output.format == Format::Csv && !unit.is_empty() {
            *name = format!("{name} ({unit})");
        }
    }
    output.write(&table.headings, |writer| table.rows().try_for_each(|row| writer.row(row[0], &row[1..])))
}
