//! Tables without a time, above all the measures.

use std::io::{self, BufWriter, Write};

use rustc_hash::FxHashMap;

use crate::notes::Notes;
use crate::{About, Cells, Format, Heading, Layout, Medium, RowWriter, Store};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// All of one length.
    pub columns: Vec<Column>,
    pub about: About,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub heading: Heading,
    /// NaN for an empty value.
    pub values: Vec<f64>,
    /// In a column of text, the values are positions in this.
    pub texts: Option<Vec<String>>,
}

impl Column {
    pub fn new(heading: Heading, values: Vec<f64>) -> Self {
        Self { heading, values, texts: None }
    }

    pub fn of_texts<'a>(heading: Heading, entries: impl Iterator<Item = &'a str>) -> Self {
        let (mut texts, mut codes) = (Vec::new(), FxHashMap::default());
        let code = |text: &'a str| match text {
            "" => f64::NAN,
            _ => *codes.entry(text).or_insert_with(|| {
                texts.push(text.to_owned());
                (texts.len() - 1) as f64
            }),
        };
        Self { heading, values: entries.map(code).collect(), texts: Some(texts) }
    }

    pub fn text(&self, row: usize) -> Option<&str> {
        let code = Some(self.values[row]).filter(|code| !code.is_nan())?;
        self.texts.as_ref()?.get(code as usize).map(String::as_str)
    }

    /// Makes it a column of numbers, if all its texts are numbers.
    pub fn read_texts_as_numbers(&mut self) {
        let numbers = self.texts.as_ref().and_then(|texts| texts.iter().map(|text| text.parse().ok()).collect());
        let Some::<Vec<f64>>(numbers) = numbers else { return };
        self.values.iter_mut().filter(|code| !code.is_nan()).for_each(|code| *code = numbers[*code as usize]);
        self.texts = None;
    }

    /// Whether it numbers the cells or the beats.
    pub(crate) fn counts(&self) -> bool {
        let is_whole = |value: &f64| (*value as u32 as f64).to_bits() == value.to_bits();
        [Table::INDEX, Table::BEAT].contains(&self.heading.name.as_str())
            && self.texts.is_none()
            && self.values.iter().all(is_whole)
    }
}

impl Table {
    pub const INDEX: &str = "index";
    pub const BEAT: &str = "beat";

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.values.len())
    }

    pub fn headings(&self) -> Vec<Heading> {
        self.columns.iter().map(|column| column.heading.clone()).collect()
    }

    /// The columns that begin a table of measures: a row for each cell, or for each of its beats.
    pub fn keys(cells: u64, beats: Option<usize>) -> Vec<Column> {
        let each = beats.unwrap_or(1) as u64;
        let column = |name: &str, value: &dyn Fn(u64) -> u64| {
            let heading = Heading { name: name.into(), unit: String::new() };
            Column::new(heading, (0..cells * each).map(|row| value(row) as f64).collect())
        };
        let beat = beats.map(|_| column(Self::BEAT, &|row| row % each));
        [column(Self::INDEX, &|row| row / each)].into_iter().chain(beat).collect()
    }

    pub(crate) fn is_by_cell(&self) -> bool {
        self.columns.iter().any(|column| Self::is_index(&column.heading))
    }

    pub(crate) fn is_index(heading: &Heading) -> bool {
        heading.name.eq_ignore_ascii_case(Self::INDEX)
    }

    /// The cells and beats, if the table begins with their [keys](Self::keys).
    fn extent(&self) -> Option<(u64, Option<usize>)> {
        let index = &self.columns.first()?.values;
        let beats = self.columns.get(1).filter(|column| column.heading.name == Self::BEAT);
        let beats = beats.map(|_| index.iter().take_while(|&&cell| cell == 0.0).count());
        let cells = self.rows().checked_div(beats.unwrap_or(1)).filter(|&cells| cells > 0)? as u64;
        self.columns.starts_with(&Self::keys(cells, beats)).then_some((cells, beats))
    }

    /// For the formats that have only numbers.
    fn notes(&self) -> Notes {
        let mut notes = Notes::new(&self.headings(), &self.about);
        let texts = |column: &Column| Some((column.heading.name.clone(), column.texts.clone()?));
        notes.texts = self.columns.iter().filter_map(texts).collect();
        notes
    }

    /// In a folder, measures become arrays over the cells, and over the beats if they have any.
    pub fn write(&self, format: Format, medium: Medium) -> io::Result<()> {
        match (format, medium, self.extent()) {
            (Format::Csv, Medium::Stream { output, titled_units }, _) => {
                let mut output = BufWriter::with_capacity(1 << 16, output);
                crate::csv::write_table(&mut output, self, titled_units).and_then(|()| output.flush())
            }
            (Format::Parquet, Medium::Stream { output, .. }, _) => crate::parquet::write_table(output, self),
            (_, Medium::Folder(root), Some((cells, beats))) => {
                let (keys, measures) = self.columns.split_at(1 + usize::from(beats.is_some()));
                let layout = Layout {
                    time: keys.get(1).map(|beat| beat.heading.clone()).unwrap_or_default(),
                    variables: measures.iter().map(|column| column.heading.clone()).collect(),
                    cells: Cells::All(cells),
                    about: self.about.clone(),
                };
                let mut writer = RowWriter::into_store(Store::with_notes(root, format, layout, self.notes(), true))?;
                for beat in 0..beats.unwrap_or(1) {
                    let values = measures.iter().flat_map(|it| it.values[beat..].iter().step_by(beats.unwrap_or(1)));
                    writer.row(beat as f64, &values.copied().collect::<Vec<_>>())?;
                }
                writer.finish()
            }
            (_, medium, _) => {
                let layout = Layout::of_columns(self.headings(), self.about.clone());
                let mut writer = RowWriter::with_notes(format, medium, layout, self.notes())?;
                for row in 0..self.rows() {
                    let values: Vec<f64> = self.columns.iter().map(|column| column.values[row]).collect();
                    writer.row(values[0], &values[1..])?;
                }
                writer.finish()
            }
        }
    }
}
