//! CSV, with numbers that read back to the same bits and text that stays text.
//!
//! A header has room for nothing but titles, so the rest lies beside the file, as the W3C's "CSV on the Web" has it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use blastema_diagnostics::Problems;
use blastema_formats::table::{Text, title_with_unit};
use serde_json::json;

use crate::notes::{Notes, read_json};
use crate::{About, Column, Heading, Table};

/// Spreadsheets take the wide forms for the narrow ones.
fn starts_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Text comes from a model, and a spreadsheet must not take it for a formula.
pub fn csv_field(text: &str) -> String {
    let guard = if starts_formula(text.trim_start_matches('\'')) { "'" } else { "" };
    if text.contains([',', ';', '"', '\t', '\n', '\r']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

pub(crate) fn unguarded(field: &str) -> &str {
    field.strip_prefix('\'').filter(|text| starts_formula(text.trim_start_matches('\''))).unwrap_or(field)
}

pub(crate) fn write_header<'a>(
    output: &mut impl Write,
    headings: impl IntoIterator<Item = &'a Heading>,
    with_units: bool,
) -> io::Result<()> {
    let title =
        |Heading { name, unit }: &Heading| csv_field(&title_with_unit(name, if with_units { unit } else { "" }));
    writeln!(output, "{}", headings.into_iter().map(title).collect::<Vec<_>>().join(","))
}

pub(crate) fn write_row(output: &mut impl Write, time: f64, values: &[f64]) -> io::Result<()> {
    let mut digits = ryu::Buffer::new();
    output.write_all(digits.format(time).as_bytes())?;
    for value in values {
        output.write_all(b",")?;
        output.write_all(digits.format(*value).as_bytes())?;
    }
    output.write_all(b"\n")
}

pub(crate) fn write_table(output: &mut impl Write, table: &Table, with_units: bool) -> io::Result<()> {
    write_header(output, table.columns.iter().map(|column| &column.heading), with_units)?;
    let (mut digits, has_blanks) = (ryu::Buffer::new(), table.is_by_cell());
    let counts: Vec<bool> = table.columns.iter().map(Column::counts).collect();
    for row in 0..table.rows() {
        for (position, column) in table.columns.iter().enumerate() {
            output.write_all(if position > 0 { b"," } else { b"" })?;
            match (column.text(row), column.values[row]) {
                (Some(text), _) if text.parse::<f64>().is_ok_and(f64::is_finite) => output.write_all(text.as_bytes()),
                (Some(text), _) => output.write_all(csv_field(text).as_bytes()),
                (None, value) if value.is_nan() && (has_blanks || column.texts.is_some()) => Ok(()),
                (None, value) if counts[position] => write!(output, "{}", value as i64),
                (None, value) => output.write_all(digits.format(value).as_bytes()),
            }?;
        }
        output.write_all(b"\n")?;
    }
    Ok(())
}

/// Only measures may have text and empty values. Anywhere else they are mistakes.
pub(crate) fn read(path: &Path, bytes: &[u8]) -> Result<Vec<Column>, Problems> {
    let text = Text::parse(path, bytes)?;
    let is_by_cell = text.headings.iter().any(Table::is_index);
    let column = |(position, heading): (usize, &Heading)| {
        let heading = Heading { name: unguarded(&heading.name).into(), unit: heading.unit.clone() };
        let (cells, is_free) =
            (|| text.rows.iter().map(|row| row.cells[position].as_str()), is_by_cell && !Table::is_index(&heading));
        // A number whose marks are ambiguous is refused, not taken for text.
        let is_text = |(row, cell): (_, &str)| {
            !cell.is_empty() && text.number(row, position).is_err() && cell.replace(',', "").parse::<f64>().is_err()
        };
        if is_free && text.rows.iter().zip(cells()).any(is_text) {
            return Ok(Column::of_texts(heading, cells().map(unguarded)));
        }
        let numbers = text.rows.iter().zip(cells()).map(|(row, cell)| match cell {
            "" if is_free => Ok(f64::NAN),
            _ => text.number(row, position),
        });
        numbers.collect::<Result<_, _>>().map(|values| Column::new(heading, values))
    };
    let mut problems = Problems::default();
    let columns = text.headings.iter().enumerate().map(column).map_while(|column| problems.note(column)).collect();
    problems.or(columns)
}

pub fn sidecar_path(csv: &Path) -> PathBuf {
    let mut path = csv.as_os_str().to_owned();
    path.push("-metadata.json");
    path.into()
}

/// For a CSV file of so many `bytes`. `None` if there is nothing to say.
pub fn sidecar_text(csv: &Path, bytes: u64, headings: &[Heading], about: &About) -> Option<String> {
    let url = csv.file_name().filter(|_| *about != About::default())?.to_string_lossy();
    let notes = json!([Notes::new(headings, about).to_value(), { "bytes": bytes }]);
    Some(format!("{:#}\n", json!({ "@context": "http://www.w3.org/ns/csvw", "url": url, "notes": notes })))
}

/// Other programs write such files too.
pub fn is_own_sidecar(sidecar: &Path) -> bool {
    Notes::of_value(read_json(sidecar)["notes"][0].clone()).is_ok_and(|notes| notes.is_some())
}

/// A sidecar is passed over once its file has changed.
pub(crate) fn read_sidecar(csv: &Path, bytes: usize) -> Result<Option<Notes>, String> {
    let sidecar = read_json(&sidecar_path(csv));
    if sidecar["notes"][1]["bytes"] == bytes { Notes::of_value(sidecar["notes"][0].clone()) } else { Ok(None) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_field_of_text() {
        assert_eq!(csv_field("membrane.V#3"), "membrane.V#3");
        assert_eq!(csv_field("a,\"b\""), "\"a,\"\"b\"\"\"");
        assert_eq!(csv_field("=SUM(1,2)"), "\"'=SUM(1,2)\"");
        for text in ["-x", "@a", " +1+1", "＝A1", "'=quoted", "'plain"] {
            assert!(!starts_formula(&csv_field(text)));
            assert_eq!(unguarded(&csv_field(text)), text);
        }
    }
}
