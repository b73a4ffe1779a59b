//! The sum of squared differences between a job and a table of target data.

use std::path::Path;

use blastema_diagnostics::{Location, Problem, Problems};
use blastema_formats::table::{Numbers, time_column};
use rustc_hash::FxHashMap;

use super::columns::FlintColumn;

/// The share of a run's length by which rounding may move the time of a row.
const DRIFT: f64 = 1e-9;

pub struct Comparison {
    times: Vec<f64>,
    /// The model's name for each column, and the target's values.
    pub columns: Vec<(String, Vec<f64>)>,
    file: Location,
}

impl Comparison {
    pub fn read(path: &Path, known: &[FlintColumn], warnings: &mut Problems) -> Result<Self, Problems> {
        let (table, file) = (Numbers::read(path)?, Location::whole_file(path));
        let mut columns: Vec<(String, Vec<f64>)> = Vec::new();
        let mut by_title = FxHashMap::<String, Vec<usize>>::default();
        for (place, column) in known.iter().enumerate().rev() {
            for title in [column.name.clone(), column.title.clone(), column.title.clone() + &column.element] {
                by_title.entry(title).or_default().push(place);
            }
        }
        let (time, mut is_taken) = (time_column(&table.headings), vec![false; known.len()]);
        for (index, heading) in table.headings.iter().enumerate().filter(|(index, _)| *index != time) {
            // The elements of an array share a title, and come in order.
            let mut places = std::iter::from_fn(|| by_title.get_mut(&heading.name)?.pop());
            match places.find(|&place| !std::mem::replace(&mut is_taken[place], true)).map(|place| &known[place]) {
                Some(column) => columns.push((column.name.clone(), table.finite_column(path, index)?)),
                None => warnings.push(
                    Problem::new(format!("ignored: the model has no column `{}`", heading.name)).at(file.clone()),
                ),
            }
        }
        if columns.is_empty() {
            let problem = Problem::new("no column of the target data is one of the model's").at(file);
            return Err(problem.help("title them `module-id:name`, or `module.name`").into());
        }
        Ok(Self { times: table.times(path)?, columns, file })
    }

    /// Drops the targets that lie outside the rows of the run.
    pub fn confine(&mut self, times: &[f64]) -> Result<Option<Problem>, Problem> {
        let (first, last) = times.first().zip(times.last()).map_or((f64::NAN, f64::NAN), |(&a, &b)| (a, b));
        let from = self.times.partition_point(|&time| time < first - DRIFT * last);
        let to = self.times.partition_point(|&time| time <= last + DRIFT * last);
        let dropped = self.times.len() - to.saturating_sub(from);
        let problem =
            Problem::new(format!("{dropped} rows of the target data lie outside the output, {first} to {last}"));
        if to <= from {
            return Err(problem.at(self.file.clone()));
        }
        for values in self.columns.iter_mut().map(|(_, values)| values).chain([&mut self.times]) {
            *values = values[from..to].to_vec();
        }
        Ok((dropped > 0).then(|| problem.at(self.file.clone()).help("they are left out of the comparison")))
    }

    /// `value` gives the job's, by row and by this comparison's column. Between rows it is interpolated.
    pub fn sum_of_squares(&self, times: &[f64], value: impl Fn(usize, usize) -> f64) -> f64 {
        let (mut sum, slack) = (0.0, DRIFT * times[times.len() - 1]);
        for (target, &time) in self.times.iter().enumerate() {
            let row = times.partition_point(|&own| own < time - slack).min(times.len() - 1);
            let is_between = row > 0 && times[row] > time + slack;
            for (column, (_, targets)) in self.columns.iter().enumerate() {
                let mut own = value(row, column);
                if is_between {
                    own += (value(row - 1, column) - own) * (times[row] - time) / (times[row] - times[row - 1]);
                }
                sum += (own - targets[target]) * (own - targets[target]);
            }
        }
        sum
    }
}
