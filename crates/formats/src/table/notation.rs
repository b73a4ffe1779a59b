//! Decimal points and decimal commas. A table has one notation, which any cell that can be read in only one way shows.

use std::borrow::Cow;

use blastema_diagnostics::Problem;

use super::layout::Fault;

/// Besides the mark that is not the decimal one.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy)]
pub struct Notation {
    /// Absent if nothing shows it.
    decimal_mark: Option<char>,
    /// Whether `1.234` is plain: semicolons suggest decimal commas, and with them points between thousands.
    expects_point: bool,
}

impl Notation {
    /// Each cell comes with its line, and so does the error.
    pub fn of<'a>(cells: impl Iterator<Item = (u32, &'a str)>, separator: u8) -> Result<Self, Fault> {
        let marked = cells.filter(|(_, cell)| cell.contains(['.', ',']));
        let mut evidence = marked.filter_map(|(line, cell)| match (parse(cell, '.'), parse(cell, ',')) {
            (Some(_), None) => Some((line, cell, '.')),
            (None, Some(_)) => Some((line, cell, ',')),
            _ => None,
        });
        let first = evidence.next();
        if let Some((first_line, first, mark)) = first
            && let Some((line, other, _)) = evidence.find(|&(.., other)| other != mark)
        {
            let message = format!("`{other}` and `{first}` (line {first_line}) have different decimal marks");
            return Err((line, Problem::new(message).help("use points throughout, or commas")));
        }
        Ok(Self { decimal_mark: first.map(|(.., mark)| mark), expects_point: separator != b';' })
    }

    pub fn read(self, cell: &str) -> Result<f64, Problem> {
        let is_plain = !cell.contains(',') && (self.expects_point || !cell.contains('.'));
        match parse(cell, self.decimal_mark.unwrap_or('.')) {
            None if cell.is_empty() => Err(Problem::new("the value is missing")),
            None => Err(Problem::new(format!("`{cell}` is not a number"))),
            Some(number) if is_plain || self.decimal_mark.is_some() => Ok(number),
            Some(_) => Err(Problem::new(format!("`{cell}` is ambiguous: its mark may be decimal or divide thousands"))
                .help("leave out marks between thousands, or write one decimal with a fourth digit, such as 1,2340")),
        }
    }
}

/// Whether a cell says that it has no value.
pub fn is_gap(cell: &str) -> bool {
    ["", "na", "n/a", "#n/a", "nan"].iter().any(|gap| cell.eq_ignore_ascii_case(gap))
}

pub fn looks_numeric(cell: &str) -> bool {
    parse(cell, '.').or_else(|| parse(cell, ',')).is_some()
}

fn parse(cell: &str, decimal_mark: char) -> Option<f64> {
    let other_mark = if decimal_mark == '.' { ',' } else { '.' };
    if let Some(number) = cell.parse().ok().filter(|_| !cell.contains(other_mark)) {
        return Some(number);
    }
    let cell: Cow<str> = if cell.is_ascii() { cell.into() } else { cell.replace(['−', '–'], "-").into() };
    let unsigned = cell.strip_prefix(['-', '+']).unwrap_or(&cell);
    let (whole, rest) = unsigned.split_at(unsigned.find([decimal_mark, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<&str> = whole.split(|c| c == other_mark || GROUP_MARKS.contains(&c)).collect();
    let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    let is_grouped = leads && groups[1..].iter().all(|group| group.len() == 3) && !rest.contains(['e', 'E']);
    if groups.len() > 1 && !is_grouped || rest.contains(other_mark) {
        return None;
    }
    [&cell[..cell.len() - unsigned.len()], &groups.concat(), &rest.replace(decimal_mark, ".")].concat().parse().ok()
}
