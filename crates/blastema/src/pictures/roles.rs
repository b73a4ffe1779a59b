//! What the columns of a table are: which were measured, and which say what was varied.

use blastema_formats::table::title_with_unit;
use blastema_results::{Column, Table};
use rustc_hash::FxHashMap;

/// As many as a legend can name.
pub(super) const MOST_GROUPS: usize = 32;

/// Places among the columns.
pub(super) struct Roles {
    pub index: Option<usize>,
    pub beat: Option<usize>,
    pub measures: Vec<usize>,
    /// Numbers that were varied over a grid, the fastest first.
    pub parameters: Vec<usize>,
    /// Text, such as the names of drugs.
    pub names: Vec<usize>,
}

impl Roles {
    /// Going by `rows`, so that a column of which the options keep one value was not varied.
    pub fn of(table: &Table, rows: &[usize]) -> Self {
        let name = |place: usize| table.columns[place].heading.name.as_str();
        let all = || 0..table.columns.len();
        let [index, beat] = ["index", "beat"].map(|wanted| all().find(|place| name(*place) == wanted));
        let others: Vec<_> = all().filter(|place| !["index", "beat", "status"].contains(&name(*place))).collect();
        let is_text = |place: usize| table.columns[place].texts.is_some();
        let every_row: Vec<_> = (0..table.rows()).collect();
        let axes = table.about.run.get("axes").and_then(|names| names.as_array());
        let is_grid = |place: usize| {
            let Column { heading, .. } = &table.columns[place];
            let title = title_with_unit(&heading.name, &heading.unit);
            let is_listed = axes.is_some_and(|axes| axes.iter().any(|axis| *axis == title));
            index.is_some() && !is_text(place) && (is_listed || is_grid_axis(&table.columns[place], &every_row))
        };

        let listed = table.about.run.get("measures").and_then(|names| names.as_array());
        let mut measures: Vec<_> = match listed {
            Some(listed) => others.iter().copied().filter(|place| listed.iter().any(|it| it == name(*place))).collect(),
            // Measures come first, and there is at least one.
            None if index.is_some() => {
                let is_label =
                    |position: usize| position > 0 && (is_text(others[position]) || is_grid(others[position]));
                (0..others.len()).take_while(|position| !is_label(*position)).map(|position| others[position]).collect()
            }
            None => others.iter().copied().filter(|place| *place > 0 || others.len() == 1).collect(),
        };
        measures.retain(|place| !is_text(*place));
        let is_varied = |place: &usize| !measures.contains(place) && groups(&table.columns[*place], rows).len() > 1;
        let parameters = others.iter().rev().copied().filter(|place| is_grid(*place)).filter(is_varied).collect();
        let names = others.iter().copied().filter(|place| is_text(*place)).filter(is_varied).collect();
        Self { index, beat, measures, parameters, names }
    }
}

/// Each value with its rows, in the order in which the values first appear. Empty values are left out.
pub(super) fn groups(column: &Column, rows: &[usize]) -> Vec<(f64, Vec<usize>)> {
    let (mut groups, mut places) = (Vec::<(f64, Vec<usize>)>::new(), FxHashMap::default());
    for &row in rows.iter().filter(|row| !column.values[**row].is_nan()) {
        let value = column.values[row] + 0.0;
        let place = *places.entry(value.to_bits()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((value, Vec::new()));
        }
        groups[place].1.push(row);
    }
    groups
}

/// A grid's values are equally frequent, and begin and end with numbers that somebody typed, which draws never do.
/// Those of a table's column are seldom in order.
fn is_grid_axis(column: &Column, rows: &[usize]) -> bool {
    let is_typed = |value: f64| format!("{value:.7e}").parse() == Ok(value);
    if ![column.values.first(), column.values.last()].into_iter().flatten().all(|value| is_typed(*value)) {
        return false;
    }
    let groups = groups(column, rows);
    let is_ordered = groups.is_sorted_by(|a, b| a.0 < b.0) || groups.is_sorted_by(|a, b| a.0 > b.0);
    groups.len() > 1 && is_ordered && groups.iter().all(|(_, own)| own.len() * groups.len() == rows.len())
}
