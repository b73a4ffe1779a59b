//! Reads extended XYZ, also as a spreadsheet saves it.

use std::path::Path;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::file;
use blastema_formats::table::Notation;

use crate::cell::{Cell, Vector};

const MOST_PROBLEMS: usize = 20;

pub(crate) struct Configuration {
    pub names: Vec<String>,
    pub positions: Vec<Vector>,
    pub cell: Option<Cell>,
    /// The line of the first atom.
    pub first_line: u32,
}

/// Where the names and the positions are in a line, and how many columns it has if that is stated.
struct Columns {
    name: usize,
    position: usize,
    count: Option<usize>,
}

pub(crate) fn read(path: &Path) -> Result<String, Problem> {
    let text = blastema_experiment::read_data(path).and_then(|bytes| file::decode(&bytes));
    text.map_err(|error| Problem::new(format!("cannot read `{}`: {error}", path.display())))
}

/// What a spreadsheet puts around a cell, and in the place of empty ones.
fn is_filler(c: char) -> bool {
    c.is_whitespace() || ",;\"".contains(c)
}

/// The last frame, so that a run can start where a trajectory ends.
pub(crate) fn parse(file: &Path, text: &str) -> Result<Configuration, Problems> {
    let mut lines: Vec<&str> = text.lines().collect();
    let is_blank = |line: &str| line.chars().all(is_filler);
    while lines.pop_if(|line| is_blank(line)).is_some() {}
    if lines.is_empty() {
        return Err(Problem::new("the file is empty").at(Location::whole_file(file)).into());
    }
    let at = |index: usize, problem: Problem| problem.at(Location { file: file.into(), line: index as u32 + 1 });
    let mut start = 0;
    loop {
        start += lines[start..].iter().take_while(|line| is_blank(line)).count();
        let line = lines.get(start).map_or("", |line| line.trim_matches(is_filler));
        let Ok(count) = line.parse::<usize>() else {
            let problem = Problem::new(format!("expected the number of atoms, not `{line:.40}`"));
            let too_small = "the count at the top of the frame before may be too small";
            return Err(at(start, if start > 0 { problem.help(too_small) } else { problem }).into());
        };
        let end = count.saturating_add(start + 2);
        if end > lines.len() {
            let found = lines.len().saturating_sub(start + 2);
            return Err(at(start, Problem::new(format!("the file ends after {found} of {count} atoms"))).into());
        }
        if end == lines.len() {
            break;
        }
        start = end;
    }
    let separator = separator(lines[lines.len() - 1]);
    let (columns, edges) = header(&comment(lines[start + 1], separator)).map_err(|problem| at(start + 1, problem))?;
    let coordinates = (start + 2..lines.len()).flat_map(|index| {
        words(lines[index], separator).skip(columns.position).take(3).map(move |word| (index as u32, word))
    });
    let notation =
        Notation::of(coordinates, separator as u8).map_err(|(index, problem)| at(index as usize, problem))?;
    let mut problems = Problems::default();
    let atoms = (start + 2..lines.len()).filter_map(|index| {
        let words: Vec<&str> = words(lines[index], separator).collect();
        problems.note(atom(&words, &columns, notation).map_err(|problem| at(index, problem)))
    });
    let (names, mut positions): (Vec<_>, Vec<_>) = atoms.unzip();
    let flat = || at(start + 1, Problem::new("the `Lattice` spans no volume"));
    let cell = edges.and_then(|edges| problems.note(Cell::upright(edges, &mut positions).ok_or_else(flat)));
    problems.0.truncate(MOST_PROBLEMS);
    problems.or(Configuration { names, positions, cell, first_line: start as u32 + 3 })
}

/// Of an atom's line. A space stands for any run of blanks.
fn separator(line: &str) -> char {
    let is_divided_by = |separator| words(line, separator).count() >= 4;
    [';', ' ', ','].into_iter().find(|&separator| is_divided_by(separator)).unwrap_or(' ')
}

fn words(line: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let divides = move |c: char| {
        is_quoted ^= c == '"';
        if separator == ' ' { c.is_whitespace() } else { c == separator && !is_quoted }
    };
    // An empty cell between two separators counts, so that the columns after it keep their places.
    let cells = line.trim_end_matches(is_filler).split(divides).map(|word| word.trim_matches(is_filler));
    cells.filter(move |word| separator != ' ' || !word.is_empty())
}

/// The comment line as it was before a spreadsheet divided and quoted it.
fn comment(line: &str, separator: char) -> String {
    let line = line.replace([separator, '\t'], " ");
    if !line.contains("=\"\"") || !line.split(' ').any(|cell| cell.starts_with('"')) {
        return line;
    }
    line.split("\"\"").map(|part| part.replace('"', "")).collect::<Vec<_>>().join("\"")
}

/// Also with Fortran's `D` before the exponent.
fn number(word: &str) -> Result<f64, Problem> {
    let parsed = word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse::<f64>());
    parsed.ok().filter(|x| x.is_finite()).ok_or_else(|| Problem::new(format!("`{word:.40}` is not a finite number")))
}

fn atom(words: &[&str], columns: &Columns, notation: Notation) -> Result<(String, Vector), Problem> {
    let wanted = columns.count.unwrap_or(words.len().max(4));
    if words.len() != wanted {
        let problem = Problem::new(format!("expected {wanted} columns, not {}", words.len()));
        return Err(problem.help("an atom's line has its name, x, y and z, and whatever else `Properties` lists"));
    }
    let coordinate = |word: &str| match notation.read(word) {
        Ok(value) if value.is_finite() => Ok(value),
        Err(ambiguous) if ambiguous.help.is_some() => Err(ambiguous),
        _ => number(word),
    };
    let [x, y, z] = [0, 1, 2].map(|axis| coordinate(words[columns.position + axis]));
    Ok((words[columns.name].to_owned(), [x?, y?, z?]))
}

/// The value of `key=value` or `key="value"` in a comment line.
fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let mut rest = line;
    loop {
        let (before, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let (value, remainder) = match after.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split_once(&after[..1]).unwrap_or((quoted, "")),
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        if before.split_whitespace().next_back().is_some_and(|name| name.eq_ignore_ascii_case(key)) {
            return Some(value);
        }
        rest = remainder;
    }
}

fn header(line: &str) -> Result<(Columns, Option<[Vector; 3]>), Problem> {
    let columns = value(line, "Properties").map_or(Ok(Columns { name: 0, position: 1, count: None }), properties)?;
    let lattice = value(line, "Lattice");
    let flag = |word: &str| match word.to_ascii_lowercase().as_str() {
        "t" | "true" | "1" => Some(true),
        "f" | "false" | "0" => Some(false),
        _ => None,
    };
    let flags = value(line, "pbc").map(|flags| flags.split_whitespace().map(flag).collect::<Option<Vec<_>>>());
    let periodic = match flags.as_ref().map(Option::as_deref) {
        None => lattice.is_some(),
        Some(Some(&[x, y, z])) if x == y && y == z => x,
        Some(Some([_, _, _])) => {
            return Err(Problem::new("a box that is periodic along only some axes is not supported"));
        }
        Some(_) => return Err(Problem::new("`pbc` must be \"T T T\" or \"F F F\"")),
    };
    if !periodic {
        return Ok((columns, None));
    }
    let lattice = lattice.ok_or_else(|| Problem::new("`pbc` says periodic, but there is no `Lattice`"))?;
    let numbers = lattice.split_whitespace().map(number).collect::<Result<Vec<_>, _>>()?;
    match numbers.as_chunks() {
        (&[a, b, c], []) => Ok((columns, Some([a, b, c]))),
        _ => Err(Problem::new(format!("`Lattice` needs 9 numbers, not {}", numbers.len()))),
    }
}

fn properties(text: &str) -> Result<Columns, Problem> {
    let wrong = || Problem::new("`Properties` must list name:type:count triples, with species:S:1 and pos:R:3");
    let words: Vec<&str> = text.split(':').collect();
    let (triples, []) = words.as_chunks() else { return Err(wrong()) };
    let (mut name, mut position, mut count) = (None, None, 0);
    for triple in triples {
        match triple {
            ["species", "S", "1"] => name = Some(count),
            ["pos", "R", "3"] => position = Some(count),
            _ => {}
        }
        count += usize::from(triple[2].parse::<u16>().map_err(|_| wrong())?);
    }
    name.zip(position).map(|(name, position)| Columns { name, position, count: Some(count) }).ok_or_else(wrong)
}
