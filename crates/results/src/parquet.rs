//! Parquet, with a column for each of CSV's.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::contained::contained;
use crate::layout::distinct;
use crate::notes::Notes;
use crate::{Column, Heading, Table};

pub(crate) const MAGIC: &[u8] = b"PAR1";

/// Under this key, pandas shows the notes as a frame's `attrs` and keeps them when it saves the frame.
const NOTES_KEY: &str = "PANDAS_ATTRS";

/// A group of rows is held in memory, and has about this many values.
const GROUP_VALUES: usize = 1 << 23;
const GROUP_ROWS: usize = 1 << 20;

type Writer = SerializedFileWriter<Box<dyn Write + Send>>;

#[derive(Clone, Copy)]
enum Kind {
    Number,
    /// A number that may be empty.
    Measure,
    Count,
    Text,
}

fn begin(output: Box<dyn Write + Send>, headings: &[Heading], kinds: &[Kind], notes: &Notes) -> Result<Writer> {
    let field = |(name, kind): (&String, &Kind)| {
        let (physical, repetition, logical) = match kind {
            Kind::Number => (Physical::DOUBLE, Repetition::REQUIRED, None),
            Kind::Measure => (Physical::DOUBLE, Repetition::OPTIONAL, None),
            Kind::Count => (Physical::INT64, Repetition::REQUIRED, None),
            Kind::Text => (Physical::BYTE_ARRAY, Repetition::OPTIONAL, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(name, physical).with_repetition(repetition);
        field.with_logical_type(logical).build().map(Arc::new)
    };
    let names = distinct(headings.iter().map(|heading| heading.name.clone()), &[]);
    let fields = names.iter().zip(kinds).map(field).collect::<Result<_>>()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![KeyValue::new(NOTES_KEY.into(), notes.to_value().to_string())]));
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    Writer::new(output, schema.into(), properties.build().into())
}

fn write_group(
    writer: &mut Writer,
    mut write: impl FnMut(usize, &mut SerializedColumnWriter) -> Result<usize>,
) -> Result<()> {
    let (mut group, mut position) = (writer.next_row_group()?, 0);
    while let Some(mut column) = group.next_column()? {
        write(position, &mut column)?;
        column.close()?;
        position += 1;
    }
    group.close().map(drop)
}

fn end(writer: Writer) -> io::Result<()> {
    writer.into_inner().map_err(plain)?.flush()
}

fn plain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        error => io::Error::other(error),
    }
}

pub(crate) struct ParquetRows {
    writer: Writer,
    /// The group so far, from the time on.
    columns: Vec<Vec<f64>>,
}

impl ParquetRows {
    pub fn new(output: Box<dyn Write + Send>, headings: &[Heading], notes: &Notes) -> io::Result<Self> {
        let writer = begin(output, headings, &vec![Kind::Number; headings.len()], notes).map_err(plain)?;
        Ok(Self { writer, columns: vec![vec![]; headings.len()] })
    }

    pub fn push(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        self.columns.iter_mut().zip([time].iter().chain(values)).for_each(|(column, &value)| column.push(value));
        let is_full = self.columns[0].len() >= GROUP_ROWS.min(GROUP_VALUES / self.columns.len());
        if is_full { self.write_group() } else { Ok(()) }
    }

    fn write_group(&mut self) -> io::Result<()> {
        let written = write_group(&mut self.writer, |position, column| {
            column.typed::<DoubleType>().write_batch(&self.columns[position], None, None)
        });
        self.columns.iter_mut().for_each(Vec::clear);
        written.map_err(plain)
    }

    pub fn finish(mut self) -> io::Result<()> {
        if !self.columns[0].is_empty() {
            self.write_group()?;
        }
        end(self.writer)
    }
}

pub(crate) fn write_table(output: Box<dyn Write + Send>, table: &Table) -> io::Result<()> {
    let kind = |column: &Column| match column.texts {
        Some(_) => Kind::Text,
        None if column.counts() => Kind::Count,
        None => Kind::Measure,
    };
    let (headings, kinds): (_, Vec<_>) = (table.headings(), table.columns.iter().map(kind).collect());
    let mut writer = begin(output, &headings, &kinds, &Notes::new(&headings, &table.about)).map_err(plain)?;
    for first in (0..table.rows()).step_by(GROUP_ROWS) {
        let rows = first..table.rows().min(first + GROUP_ROWS);
        let written = write_group(&mut writer, |position, output| {
            let (column, values) = (&table.columns[position], &table.columns[position].values[rows.clone()]);
            let present: Vec<i16> = values.iter().map(|value| i16::from(!value.is_nan())).collect();
            match kinds[position] {
                Kind::Count => {
                    let counts: Vec<i64> = values.iter().map(|&value| value as i64).collect();
                    output.typed::<Int64Type>().write_batch(&counts, None, None)
                }
                Kind::Text => {
                    let texts: Vec<ByteArray> =
                        rows.clone().filter_map(|row| column.text(row)).map(Into::into).collect();
                    output.typed::<ByteArrayType>().write_batch(&texts, Some(&present), None)
                }
                Kind::Number | Kind::Measure => {
                    let numbers: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
                    output.typed::<DoubleType>().write_batch(&numbers, Some(&present), None)
                }
            }
        });
        written.map_err(plain)?;
    }
    end(writer)
}

/// Reads columns of numbers and of text, whatever wrote them.
pub(crate) fn read(file: File) -> std::result::Result<(Vec<Column>, Option<Notes>), String> {
    contained(|| read_columns(file)).unwrap_or_else(|| Err("cannot read it as Parquet: it is damaged".into()))
}

fn read_columns(file: File) -> std::result::Result<(Vec<Column>, Option<Notes>), String> {
    let explain = |error| match error {
        ParquetError::General(cause) | ParquetError::NYI(cause) | ParquetError::EOF(cause) => {
            format!("cannot read it as Parquet: {cause}")
        }
        error => format!("cannot read it as Parquet: {error}"),
    };
    let reader = SerializedFileReader::new(file).map_err(explain)?;
    let metadata = reader.metadata().file_metadata();
    let notes = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == NOTES_KEY);
    let notes = Notes::parse(notes.and_then(|entry| entry.value.as_deref()).unwrap_or_default().as_bytes())?;
    let chunks = || reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    // The library asserts this.
    if chunks()
        .any(|it| it.dictionary_page_offset().unwrap_or(0).min(it.data_page_offset()).min(it.compressed_size()) < 0)
    {
        return Err("cannot read it as Parquet: a column lies outside the file".into());
    }
    if chunks().any(|chunk| !matches!(chunk.compression(), Compression::SNAPPY | Compression::UNCOMPRESSED)) {
        return Err("only Snappy compression can be read; save the table with that or with none".into());
    }
    // The row labels of a frame that pandas has filtered are no data.
    let fields = metadata.schema_descr().columns().iter().enumerate();
    let fields = fields.filter(|(_, field)| !field.name().starts_with("__index_level_"));
    let columns = fields.map(|(position, field)| read_column(&reader, position, field));
    Ok((columns.collect::<Result<_>>().map_err(explain)?, notes))
}

fn read_column(reader: &SerializedFileReader<File>, position: usize, field: &ColumnDescriptor) -> Result<Column> {
    let refusal =
        || ParquetError::General(format!("the column `{}` has neither numbers nor text", field.path().string()));
    let is_plain = match field.logical_type_ref() {
        Some(logical) => matches!(logical, LogicalType::String | LogicalType::Integer(_)),
        None => matches!(field.converted_type(), ConvertedType::NONE | ConvertedType::UTF8 | ConvertedType::INT_64),
    };
    if !is_plain || field.path().parts().len() > 1 || field.max_rep_level() > 0 {
        return Err(refusal());
    }
    let is_unsigned = matches!(field.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
    let (mut numbers, mut texts) = (Vec::new(), Vec::new());
    for group in 0..reader.num_row_groups() {
        match reader.get_row_group(group)?.get_column_reader(position)? {
            ColumnReader::DoubleColumnReader(column) => gather(column, &mut numbers, f64::NAN, |x| x),
            ColumnReader::FloatColumnReader(column) => gather(column, &mut numbers, f64::NAN, f64::from),
            ColumnReader::Int32ColumnReader(column) => {
                gather(column, &mut numbers, f64::NAN, |x| if is_unsigned { x as u32 as f64 } else { x.into() })
            }
            ColumnReader::Int64ColumnReader(column) => {
                gather(column, &mut numbers, f64::NAN, |x| if is_unsigned { x as u64 as f64 } else { x as f64 })
            }
            ColumnReader::BoolColumnReader(column) => gather(column, &mut numbers, f64::NAN, f64::from),
            ColumnReader::ByteArrayColumnReader(column) => {
                gather(column, &mut texts, String::new(), |text| String::from_utf8_lossy(text.data()).into())
            }
            _ => Err(refusal()),
        }?;
    }
    let heading = Heading { name: field.name().into(), unit: String::new() };
    Ok(match field.physical_type() {
        Physical::BYTE_ARRAY => Column::of_texts(heading, texts.iter().map(String::as_str)),
        _ => Column::new(heading, numbers),
    })
}

fn gather<T: DataType, U: Clone>(
    mut column: ColumnReaderImpl<T>,
    all: &mut Vec<U>,
    empty: U,
    convert: impl Fn(T::T) -> U,
) -> Result<()> {
    loop {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (rows, ..) = column.read_records(1 << 16, Some(&mut levels), None, &mut values)?;
        if rows == 0 {
            return Ok(());
        }
        // A column that is never empty has no levels.
        levels.resize(rows, 1);
        let mut values = values.into_iter().map(&convert);
        all.extend(levels.iter().map(|&level| (level > 0).then(|| values.next()).flatten().unwrap_or(empty.clone())));
    }
}
