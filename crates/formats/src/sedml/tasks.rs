//! Tasks, and repeated tasks with their ranges and changes.

use super::formulas::Setting;
use super::{Change, Range, Reader, Repetition, Task, Work, every, listed};
use crate::xml::{self, Node, parse_real};

/// Repeated tasks of repeated tasks multiply.
const MAX_RUNS: u64 = 1_000_000;
/// Over all uniform ranges of a file.
const MAX_RANGE_VALUES: u64 = 1 << 24;

impl<'a> Reader<'a, '_> {
    pub(super) fn task_of(&mut self, node: Node, attribute: &str) -> Option<usize> {
        let task = self.referenced(node, attribute, "listOfTasks")?;
        if !self.tasks.contains_key(&task) {
            let index = self.within(task, |this| this.task(task));
            self.tasks.insert(task, index);
        }
        self.tasks[&task]
    }

    fn task(&mut self, node: Node<'a, 'a>) -> Option<usize> {
        let (work, runs, models) = match xml::tag(node) {
            "task" => {
                let model = self.model_of(node);
                let simulation = self.referenced(node, "simulationReference", "listOfSimulations")?;
                let (course, algorithm) = (self.course(simulation)?, self.algorithm(simulation)?);
                let model = model?.index;
                (Work::Simulate { model, course, algorithm }, 1, vec![model])
            }
            "repeatedTask" => {
                let repetition = self.repetition(node)?;
                let subtasks = || repetition.subtasks.iter().map(|&(_, task)| &self.description.tasks[task]);
                let runs = subtasks().map(|task| task.runs).sum::<u64>().saturating_mul(repetition.count as u64);
                let models: std::collections::BTreeSet<usize> =
                    subtasks().flat_map(|task| task.models.clone()).collect();
                (Work::Repeat(repetition), runs, models.into_iter().collect())
            }
            _ => return self.unsupported(node),
        };
        if !(1..=MAX_RUNS).contains(&runs) {
            return self.fail(node, format!("the task comes to {runs} simulations; from 1 to {MAX_RUNS} are allowed"));
        }
        let (id, location) = (xml::attribute(node, "id")?.to_owned(), Some(self.file.location(node)));
        self.description.tasks.push(Task { id, location, work, runs, models });
        Some(self.description.tasks.len() - 1)
    }

    fn repetition(&mut self, node: Node<'a, 'a>) -> Option<Repetition> {
        let mut members: Vec<Node> = listed(node, "listOfRanges").collect();
        members.sort_by_key(|&range| xml::tag(range) == "functionalRange");
        let ids = every(members.iter().map(|&range| self.problems.note(self.file.required(range, "id"))))?;
        let ranges = every(members.iter().enumerate().map(|(index, &range)| self.range(range, &ids[..index])));
        let changes = self.changes(node, &ids);

        let mut subtasks: Vec<Node> = listed(node, "listOfSubTasks").collect();
        let order = |subtask: &Node| xml::attribute(*subtask, "order").and_then(parse_real).unwrap_or(f64::INFINITY);
        subtasks.sort_by(|a, b| order(a).total_cmp(&order(b)));
        let subtasks =
            every(subtasks.into_iter().map(|subtask| self.changes(subtask, &ids).zip(self.task_of(subtask, "task"))));
        let resets = self.problems.note(self.file.required(node, "resetModel"))?;
        let resets = xml::parse_flag(resets).or_else(|| self.fail(node, "`resetModel` must be `true` or `false`"))?;

        let ranges = ranges?;
        let mut master = node;
        let count = (0..=ids.len()).find_map(|_| {
            let index = ids.iter().position(|&id| Some(id) == xml::attribute(master, "range"))?;
            master = members[index];
            if let Range::Values(values) = &ranges[index] { Some(values.len()) } else { None }
        });
        let count =
            count.or_else(|| self.fail(node, "`range` must lead to one of the task's uniform or vector ranges"))?;
        let is_short = |range: &Range| matches!(range, Range::Values(values) if values.len() < count);
        if let Some(index) = ranges.iter().position(is_short) {
            return self.fail(members[index], format!("the range has fewer values than the task's {count} iterations"));
        }
        let ranges = ids.into_iter().map(str::to_owned).zip(ranges).collect();
        Some(Repetition { count, ranges, resets, changes: changes?, subtasks: subtasks? })
    }

    fn range(&mut self, node: Node<'a, 'a>, earlier: &[&'a str]) -> Option<Range> {
        match xml::tag(node) {
            "uniformRange" => self.uniform_range(node).map(Range::Values),
            "vectorRange" => {
                let values = xml::children(node, "value").map(|value| {
                    let text = xml::text(value);
                    parse_real(&text).or_else(|| self.fail(value, format!("`{text}` is not a finite number")))
                });
                every(values).map(Range::Values)
            }
            "functionalRange" => self.formula(node, Setting::Repeating(earlier)).map(Range::Computed),
            _ => self.unsupported(node),
        }
    }

    fn uniform_range(&mut self, node: Node) -> Option<Vec<f64>> {
        let (start, end, intervals) = (self.number(node, "start"), self.number(node, "end"), self.intervals(node)?);
        let (start, end) = (start?, end?);
        if intervals >= MAX_RUNS {
            return self.fail(node, format!("the range has more than {MAX_RUNS} values"));
        }
        self.range_values += intervals + 1;
        if self.range_values > MAX_RANGE_VALUES {
            return self.fail(node, format!("the ranges have more than {MAX_RANGE_VALUES} values in all"));
        }
        let is_logarithmic = match xml::attribute(node, "type").unwrap_or("linear") {
            "linear" => false,
            "log" if start > 0.0 && end > 0.0 => true,
            "log" => return self.fail(node, "both ends of a logarithmic range must be greater than 0"),
            other => return self.fail(node, format!("a range is `linear` or `log`, not `{other}`")),
        };
        let between = |a: f64, b: f64, index: u64| a + (b - a) * index as f64 / intervals as f64;
        let value = |index| match index {
            0 => start,
            _ if index == intervals => end,
            _ if is_logarithmic => libm::pow(10.0, between(libm::log10(start), libm::log10(end), index)),
            _ => between(start, end, index),
        };
        Some((0..=intervals).map(value).collect())
    }

    fn changes(&mut self, node: Node<'a, 'a>, ranges: &[&'a str]) -> Option<Vec<Change>> {
        every(listed(node, "listOfChanges").map(|change| {
            if xml::tag(change) != "setValue" {
                return self.unsupported(change);
            }
            let value = self.formula(change, Setting::Repeating(ranges));
            let (model, title) = self.pointed_to(change)?;
            Some(Change { model, title, value: value? })
        }))
    }
}
