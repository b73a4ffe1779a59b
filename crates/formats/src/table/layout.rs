//! From bytes to headings and rows: the encoding, the separator, and what stands above and below the table.

use std::collections::BTreeMap;
use std::io::Read;

use blastema_diagnostics::Problem;

use super::notation::{is_gap, looks_numeric};
use super::{Heading, Row};

/// A comma comes late, since it may be a decimal mark between the others. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
const TIME_UNITS: [&str; 11] = ["s", "sec", "second", "seconds", "ms", "msec", "us", "µs", "min", "h", "d"];
const NO_UNIT: &str = "-";

/// Short rows are filled with empty cells, which take memory but no room in the file.
const MOST_CELLS_PER_BYTE: usize = 4;
const FREE_CELLS: usize = 1 << 20;

/// A line, or 0 for the whole file, and what is wrong on it.
pub type Fault = (u32, Problem);

/// The headings, the rows and the separator.
pub fn split(bytes: &[u8]) -> Result<(Vec<Heading>, Vec<Row>, u8), Fault> {
    let text = decode(bytes)?;
    let divides = |(_, rows): &(u8, Vec<Row>)| {
        let content = || rows.iter().filter(|row| !is_comment(row));
        let with_numbers = || content().filter(|row| has_number(row));
        let wide = |row: &&Row| row.cells.len() > 1;
        match with_numbers().count() {
            0 => 2 * content().filter(wide).count() > content().count(),
            count => 2 * with_numbers().filter(wide).count() > count,
        }
    };
    let mut attempts = SEPARATORS.into_iter().filter(|&separator| text.as_bytes().contains(&separator));
    let found = attempts.find_map(|separator| Some((separator, records(&text, separator))).filter(divides));
    let (separator, mut rows) = found.unwrap_or_else(|| (b',', records(&text, b',')));

    if let Some(row) = rows.last().filter(|_| ends_within_quotes(&text, separator)) {
        return Err((row.line, Problem::new("a quote in this row is never closed")));
    }

    let headings = take_header(&mut rows)?;
    if headings.len() > 1 {
        rows.truncate(start_of_notes(&rows)?);
    }
    rows.retain(|row| !is_comment(row));
    if rows.len().saturating_mul(headings.len()) > MOST_CELLS_PER_BYTE * text.len() + FREE_CELLS {
        return Err((
            0,
            Problem::new(format!("the header has {} columns, but most rows have far fewer", headings.len())),
        ));
    }
    for row in &mut rows {
        if row.cells.len() > headings.len() {
            let (cells, columns) = (row.cells.len(), headings.len());
            let problem = Problem::new(format!("the row has {cells} cells, but the header has {columns}"));
            let help = "if its numbers have decimal commas, separate the cells with semicolons or quote them";
            return Err((row.line, if separator == b',' { problem.help(help) } else { problem }));
        }
        row.cells.resize(headings.len(), String::new());
    }
    let headings = drop_filler_columns(headings, &mut rows);
    if headings.is_empty() {
        return Err((0, Problem::new("the table has no columns")));
    }
    Ok((headings, rows, separator))
}

pub fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let foreign = |_| (0, Problem::new("the file is neither text nor ISD").help("save the table as CSV, in UTF-8"));
    let text = crate::file::decode(bytes).map_err(foreign)?;
    // East Asian keyboards have wide forms of digits and brackets.
    let narrow = |c: char| if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c };
    Ok(if text.is_ascii() { text } else { text.chars().map(narrow).collect() })
}

/// The records that are not blank, without their trailing empty cells.
fn records(text: &str, separator: u8) -> Vec<Row> {
    let row = |line: u64, cells: &mut dyn Iterator<Item = &str>| {
        let unquoted = |cell: &str| {
            let cell = cell.trim();
            cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).trim().to_owned()
        };
        let mut last_line = line;
        let cells = cells.inspect(|cell| last_line += cell.matches('\n').count() as u64);
        let mut cells: Vec<String> = cells.map(unquoted).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let is_directive = cells.len() == 1 && cells[0].to_lowercase().starts_with("sep=");
        (!cells.is_empty() && !is_directive).then_some(Row { line: line as u32, cells, last_line: last_line as u32 })
    };
    if separator == b' ' {
        return (1..)
            .zip(text.lines())
            .filter_map(|(line, text)| row(line, &mut words(text).iter().map(|w| &**w)))
            .collect();
    }
    // The text is valid and in memory, so reading cannot fail.
    let rows = reader(text.as_bytes(), separator).into_records().flatten().filter_map(|record| {
        let start = record.position()?;
        let blank_lines = text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        row(start.line() + blank_lines as u64, &mut record.iter())
    });
    rows.collect()
}

/// An open quote takes in all that follows it, and so would hide the remaining rows.
fn ends_within_quotes(text: &str, separator: u8) -> bool {
    if separator == b' ' || !text.contains('"') {
        return false;
    }
    let last = reader(text.as_bytes().chain(&b"\n\0"[..]), separator).into_byte_records().flatten().last();
    last.is_some_and(|record| record.as_slice() != b"\0")
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// Splits at blanks, but keeps a unit with the name before it and `#` with the name after it.
fn words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match words.last_mut() {
            Some(last) if last == "#" || word.starts_with(['(', '[']) => *last += &format!(" {word}"),
            _ => words.push(word.into()),
        }
    }
    words
}

/// A row that starts with a spreadsheet's `#N/A`, `#DIV/0!` or `####` is damaged data, and no comment.
fn is_comment(row: &Row) -> bool {
    let Some(rest) = row.cells[0].strip_prefix('#') else { return false };
    let is_error = !rest.starts_with(|c: char| c.is_ascii_digit() || " -+.".contains(c)) && !rest.contains(' ');
    !(is_error && row.cells.len() > 1 && row.cells[1..].iter().any(|cell| cell.starts_with('#') || looks_numeric(cell)))
}

fn is_text(cell: &str) -> bool {
    !is_gap(cell) && !looks_numeric(cell)
}

fn has_number(row: &Row) -> bool {
    row.cells.iter().any(|cell| looks_numeric(cell))
}

/// Removes the header and all above it. Of the rows of text as wide as the table that stand above the numbers, the
/// last is the header, unless it gives the units of the one before.
fn take_header(rows: &mut Vec<Row>) -> Result<Vec<Heading>, Fault> {
    let mut widths = BTreeMap::<usize, usize>::new();
    rows.iter().for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
    let commonest = widths.into_iter().max_by_key(|&(_, count)| count);
    let width = commonest.ok_or_else(|| (0, Problem::new("the file is empty")))?.0;
    let has_gap = |row: &Row| row.cells.iter().any(|cell| !cell.is_empty() && is_gap(cell));
    let is_data = |row: &Row| !is_comment(row) && (has_number(row) || has_gap(row));
    let is_header = |row: &Row| row.cells.len() >= width && !row.cells.iter().take(2).all(|cell| looks_numeric(cell));
    let is_bracketed = |cell: &String| cell.is_empty() || cell.starts_with(['(', '[']) && cell.ends_with([')', ']']);
    let is_units = |row: &Row, above: &Row| {
        let starts_without = matches!(&*row.cells[0], "" | NO_UNIT)
            && is_header(above)
            && !is_comment(above)
            && above.line + 1 == row.line;
        starts_without || row.cells.iter().all(is_bracketed) || TIME_UNITS.contains(&row.cells[0].as_str())
    };

    let starts_table = |row: &Row| is_header(row) || row.cells.len() >= width.min(2) && looks_numeric(&row.cells[0]);
    let first = rows.iter().position(starts_table).unwrap_or(0);
    if !is_header(&rows[first]) {
        // With a header that is too short, the rows say so themselves.
        let above = first.checked_sub(1).filter(|&above| rows[above].cells.len() > 1);
        let problem = Problem::new("the table has no header").help("name the columns in a row above the numbers");
        let header = above.ok_or((rows[first].line, problem))?;
        return Ok(rows.drain(..=header).next_back().map(|row| headings_of(&row)).unwrap_or_default());
    }
    let text_rows = rows[first + 1..].iter().position(is_data).unwrap_or(0);
    let above_numbers = &rows[first..=first + text_rows];
    let has_units = text_rows > 0 && is_units(&above_numbers[text_rows], &above_numbers[text_rows - 1]);
    let candidates = &above_numbers[..above_numbers.len() - usize::from(has_units)];
    let plain = candidates.iter().rposition(|row| is_header(row) && !is_comment(row));
    let header = plain.or_else(|| candidates.iter().rposition(is_header)).unwrap_or(0);
    // Where the data have text too, the row taken for the header may be the first of them.
    let has_text = |row: &Row| row.cells.iter().any(|cell| is_text(cell));
    if let [.., above, taken] = &above_numbers[..=header]
        && above.line + 1 == taken.line
        && is_header(above)
        && !is_comment(above)
        && rows.get(first + text_rows + 1).is_some_and(has_text)
    {
        let problem = Problem::new(format!("this row and line {} could both be the header", taken.line));
        return Err((
            above.line,
            problem.help("put `#` before a title, or begin the data with a row that has a number"),
        ));
    }
    let mut headings = headings_of(&above_numbers[header]);
    for (heading, unit) in headings.iter_mut().zip(&above_numbers[text_rows].cells).filter(|_| has_units) {
        let unit = if is_bracketed(unit) && !unit.is_empty() { &unit[1..unit.len() - 1] } else { unit };
        heading.unit = if unit == NO_UNIT { "" } else { unit }.into();
    }
    rows.drain(..=first + if has_units { text_rows } else { header });
    Ok(headings)
}

/// Where the notes under a table of numbers begin. A name alone may also be a row whose other values are missing. A
/// note has two signs: a blank row above it, and more words than any name. Under a first column of numbers, one is
/// enough.
fn start_of_notes(rows: &[Row]) -> Result<usize, Fault> {
    let has_names = rows.iter().any(|row| row.cells.len() > 1 && !is_comment(row) && is_text(&row.cells[0]));
    // A damaged number must stay, to be reported.
    let starts_number = |cell: &str| cell.starts_with(|c: char| c.is_numeric() || "+-.,".contains(c));
    let is_sentence = |cell: &str| cell.split(' ').filter(|word| word.starts_with(char::is_alphabetic)).count() > 1;
    let is_words = |cell: &str| is_text(cell) && (!starts_number(cell) || is_sentence(cell));
    let could_be_note = |row: &Row| matches!(&row.cells[..], [cell] if has_names || is_words(cell));
    let end = rows.iter().rposition(|row| !could_be_note(row) && !is_comment(row)).map_or(0, |last| last + 1);
    let data = || rows[..end].iter().filter(|row| !is_comment(row));
    if !data().any(has_number) {
        return Ok(rows.len());
    }
    let words = |row: &Row| row.cells[0].split_whitespace().count();
    let most_words = data().filter(|row| is_text(&row.cells[0])).map(words).max().unwrap_or(1);
    let mut is_apart = false;
    for (k, row) in rows.iter().enumerate().skip(end) {
        is_apart |= row.line > rows[k - 1].last_line + 1;
        match (is_apart, words(row) > most_words) {
            _ if is_comment(row) => {}
            // Markdown's fence ends a table that was pasted from there.
            _ if row.cells[0] == "```" => return Ok(k),
            (false, false) if has_names => {}
            (true, true) => return Ok(k),
            (true, _) | (_, true) if !has_names => return Ok(k),
            _ => {
                let problem = Problem::new("this could be a note, or a row whose values are all missing");
                return Err((row.line, problem.help("put `#` before a note, or `NA` in the second cell of a row")));
            }
        }
    }
    Ok(rows.len())
}

fn headings_of(row: &Row) -> Vec<Heading> {
    row.cells.iter().map(|title| Heading::parse(title.trim_start_matches('#').trim())).collect()
}

/// Drops the untitled columns that are empty, or that count the rows as a data frame's index does.
fn drop_filler_columns(headings: Vec<Heading>, rows: &mut [Row]) -> Vec<Heading> {
    let is_filler = |(column, heading): (usize, &Heading)| {
        let counts_from = |first: usize| (first..).zip(&*rows).all(|(n, row)| row.cells[column] == n.to_string());
        let is_empty = || rows.iter().all(|row| row.cells[column].is_empty());
        heading.name.is_empty() && (is_empty() || column == 0 && (counts_from(0) || counts_from(1)))
    };
    let filler: Vec<bool> = headings.iter().enumerate().map(is_filler).collect();
    for row in rows {
        let mut filler = filler.iter();
        row.cells.retain(|_| filler.next() == Some(&false));
    }
    headings.into_iter().zip(filler).filter(|(_, filler)| !filler).map(|(heading, _)| heading).collect()
}
