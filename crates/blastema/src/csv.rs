//! Rows as CSV, with numbers that read back to the same bits.

use std::io::{self, BufWriter, Write};

pub(crate) struct CsvWriter(BufWriter<Box<dyn Write>>);

impl CsvWriter {
    pub fn new<'a>(output: Box<dyn Write>, titles: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        writeln!(output, "{}", titles.map(field).collect::<Vec<_>>().join(","))?;
        Ok(Self(output))
    }

    pub fn row(&mut self, time: f64, values: &[f64]) -> io::Result<()> {
        let mut digits = ryu::Buffer::new();
        self.0.write_all(digits.format(time).as_bytes())?;
        for value in values {
            self.0.write_all(b",")?;
            self.0.write_all(digits.format(*value).as_bytes())?;
        }
        self.0.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A title comes from a model, and a spreadsheet must not take it for a formula.
pub(crate) fn field(title: &str) -> String {
    let guard = if title.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if title.contains([',', ';', '"', '\t', '\n', '\r']) {
        format!("\"{guard}{}\"", title.replace('"', "\"\""))
    } else {
        format!("{guard}{title}")
    }
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn titles_stay_one_field_of_text() {
        assert_eq!(field("membrane.V#3"), "membrane.V#3");
        assert_eq!(field("a,\"b\""), "\"a,\"\"b\"\"\"");
        assert_eq!(field("=SUM(1,2)"), "\"'=SUM(1,2)\"");
    }
}
