//! Pictures of tables with a row for each cell.

use blastema_diagnostics::{Problem, Problems};
use blastema_picture::{Chart, Extent, Gradient, Scale, number};
use blastema_results::{Column, Table};

use super::labels::{axis, is_time, is_voltage, titled};
use super::plane::Plane;
use super::relations::{Series, relation};
use super::roles::{MOST_GROUPS, Roles, groups};
use super::statistics::histogram;
use super::{Kind, Log, MOST_CHARTS, Plot, find, maps, shown};

/// Fewer cells are shown one by one.
const FEWEST_FOR_A_HISTOGRAM: usize = 30;

pub(super) fn draw(table: &Table, plot: &Plot, warnings: &mut Problems) -> Result<Vec<Chart>, Problem> {
    let names: Vec<_> = table.columns.iter().map(|column| column.heading.name.as_str()).collect();
    let mut rows = kept_rows(table, plot, &names)?;
    let roles = Roles::of(table, &rows);
    let named = |name: &Option<String>| name.as_ref().map(|name| find(name, &names)).transpose();
    let (against, by) = (named(&plot.against)?, named(&plot.by)?);

    let beats = roles.beat.map(|beat| groups(&table.columns[beat], &rows)).unwrap_or_default();
    let varied = roles.parameters.iter().chain(&roles.names).copied().chain(roles.beat.filter(|_| beats.len() > 1));
    let usual_x = varied.chain(roles.index.is_none().then_some(0)).find(|place| Some(*place) != by);
    let kind = plot.kind.unwrap_or(match () {
        _ if against.is_some() => Kind::Scatter,
        _ if by.is_none() && plot.grid(table.about.grid.as_ref()).is_some() => Kind::Map,
        _ if names.len() > 1 && (usual_x.is_some() || rows.len() < FEWEST_FOR_A_HISTOGRAM) => Kind::Scatter,
        _ => Kind::Histogram,
    });
    if !matches!(kind, Kind::Map | Kind::Activation | Kind::Histogram | Kind::Scatter) {
        return Err(Problem::new(format!("a `{}` picture needs traces, and this is a table", kind.name()))
            .help("a table makes a scatter, histogram, map or activation picture"));
    }
    plot.check_suits(kind, true)?;
    let x = against.or(usual_x).or(roles.index).or(Some(0)).filter(|_| kind == Kind::Scatter);
    let is_apart =
        |place: &usize| x.is_some_and(|x| x != *place) && groups(&table.columns[*place], &rows).len() <= MOST_GROUPS;
    let by = by.or_else(|| roles.names.iter().chain(&roles.parameters).copied().find(is_apart));

    let mut title = String::new();
    let last_beat = beats.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| beats.len() > 1);
    if let Some((beat, own)) = last_beat.filter(|_| x != roles.beat && by != roles.beat) {
        (title, rows) = (format!("beat {beat}"), own.clone());
    }
    let usual = roles.measures.iter().copied().filter(|place| Some(*place) != x && Some(*place) != by).collect();
    let series = series(by.map(|by| &table.columns[by]), &rows)?;
    let mut charts = Vec::new();
    for column in shown(plot, &names, usual, MOST_CHARTS, warnings)?.into_iter().map(|place| &table.columns[place]) {
        if column.texts.is_some() {
            return Err(Problem::new(format!("`{}` holds text, which cannot be drawn", column.heading.name)));
        }
        let missing = rows.iter().filter(|row| !column.values[**row].is_finite()).count();
        let chart = match (kind, x) {
            (Kind::Map | Kind::Activation, _) => {
                charts.push(map(table, plot, roles.index, &rows, column, &title)?);
                continue;
            }
            (_, Some(x)) => relation(&table.columns[x], column, &series, &rows)?,
            _ => {
                let values = |it: &Series| (it.name.clone(), it.rows.iter().map(|row| column.values[*row]).collect());
                let counted = if roles.index.is_some() { "cells" } else { "rows" };
                let values: Vec<_> = series.iter().map(values).collect();
                histogram(axis(&column.heading), counted, &values, plot.log.contains(&Log::X))
            }
        };
        if missing > 0 {
            warnings.push(Problem::new(format!("{missing} of {} rows have no `{}`", rows.len(), column.heading.name)));
        }
        let legend = by.map(|by| titled(&table.columns[by].heading)).unwrap_or_default();
        charts.push(Chart { title: title.clone(), legend, ..chart });
    }
    Ok(charts)
}

fn kept_rows(table: &Table, plot: &Plot, names: &[&str]) -> Result<Vec<usize>, Problem> {
    let mut rows: Vec<_> = (0..table.rows()).collect();
    if rows.is_empty() {
        return Err(Problem::new("the result has no rows"));
    }
    if !plot.cells.is_empty() {
        let index = &table.columns[find("index", names)?];
        rows.retain(|row| plot.keeps_cell(index.values[*row] as u64));
    }
    for (name, wanted) in &plot.conditions {
        let column = &table.columns[find(name, names)?];
        let number = wanted.parse().unwrap_or(f64::NAN);
        rows.retain(|row| match (column.values[*row], &column.texts) {
            (value, Some(_)) => text(column, value) == *wanted,
            // A grid from 0 to 1 may hold 0.30000000000000004.
            (value, None) => value == number || (value / number - 1.0).abs() < 1e-6,
        });
    }
    if rows.is_empty() { Err(Problem::new("no row meets --where and --cells")) } else { Ok(rows) }
}

/// One of the column's values, for people to read.
pub(super) fn text(column: &Column, value: f64) -> String {
    match &column.texts {
        Some(texts) => texts.get(value as usize).filter(|_| !value.is_nan()).cloned().unwrap_or_default(),
        None => number(value, 7),
    }
}

fn series(by: Option<&Column>, rows: &[usize]) -> Result<Vec<Series>, Problem> {
    let Some(by) = by else { return Ok(vec![Series { name: String::new(), rows: rows.into() }]) };
    let mut groups = groups(by, rows);
    if groups.len() > MOST_GROUPS {
        return Err(Problem::new(format!(
            "`{}` has {} values, too many for a colour each",
            by.heading.name,
            groups.len()
        ))
        .help(format!("there is room for {MOST_GROUPS}; choose some with --where or --cells")));
    }
    groups.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut series: Vec<_> = groups.into_iter().map(|(value, rows)| Series { name: text(by, value), rows }).collect();
    let without: Vec<_> = rows.iter().copied().filter(|row| by.values[*row].is_nan()).collect();
    series.extend((!without.is_empty()).then(|| Series { name: "(empty)".into(), rows: without }));
    Ok(series)
}

fn map(
    table: &Table,
    plot: &Plot,
    index: Option<usize>,
    rows: &[usize],
    column: &Column,
    title: &str,
) -> Result<Chart, Problem> {
    let is_index = |index: &&Column| {
        index.texts.is_none() && rows.iter().all(|row| index.values[*row] >= 0.0 && index.values[*row].fract() == 0.0)
    };
    let index = index.map(|index| &table.columns[index]).filter(is_index);
    let index = &index.ok_or_else(|| Problem::new("a map needs a column `index` of whole numbers"))?.values;
    let last_cell = Extent::of(rows.iter().map(|row| index[*row])).0.unwrap_or_default()[1] as u64;
    let plane = Plane::new(plot.grid(table.about.grid.as_ref()), plot.slice, last_cell)?;
    let values = plane.sample(rows.iter().map(|row| (index[*row] as u64, column.values[*row])));
    let mut colours = axis(&column.heading);
    if plot.contours.is_some() || plot.kind.map_or(is_time(&column.heading.unit), |kind| kind == Kind::Activation) {
        return Ok(maps::with_contours(&plane, title, values, colours, plot.contours));
    }
    if values.iter().all(|value| value.is_nan() || value.fract() == 0.0) {
        colours.scale = Scale::Whole;
    }
    let gradient = if is_voltage(&column.heading.unit) { Gradient::Magma } else { Gradient::Viridis };
    Ok(plane.chart(title, values, colours, gradient, None))
}
