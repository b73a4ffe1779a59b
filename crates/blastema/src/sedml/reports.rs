//! Data generators, and the table of an output. The runs of a repeated task follow one another down the columns.

use std::io::{self, BufWriter, Write};

use blastema_formats::sedml::{Formula, Output, Term};
use blastema_model::Expr;

use super::tasks::{Results, Run};
use blastema_results::csv_field as field;

/// A column, or one number for all rows.
enum Values {
    Rows(Vec<f64>),
    Single(f64),
}

impl Values {
    fn all(&self) -> &[f64] {
        match self {
            Self::Rows(rows) => rows,
            Self::Single(value) => std::slice::from_ref(value),
        }
    }
}

pub fn write(output: &Output, results: &Results, sink: Box<dyn Write>) -> io::Result<()> {
    let mut columns: Vec<(String, Values)> =
        output.columns.iter().map(|(title, formula)| (field(title), generate(formula, results))).collect();
    if let Some(numbers) = run_numbers(output, results) {
        columns.insert(0, ("run".to_owned(), Values::Rows(numbers)));
    }
    let (mut sink, mut digits) = (BufWriter::new(sink), ryu::Buffer::new());
    writeln!(sink, "{}", columns.iter().map(|(title, _)| title.as_str()).collect::<Vec<_>>().join(","))?;
    for row in 0..columns.iter().map(|(_, values)| values.all().len()).max().unwrap_or(0) {
        for (position, (_, values)) in columns.iter().enumerate() {
            let text = values.all().get(row).map_or("", |&value| digits.format(value));
            write!(sink, "{}{text}", if position == 0 { "" } else { "," })?;
        }
        writeln!(sink)?;
    }
    sink.flush()
}

/// Which run each row is from, if the output has columns of rows from a repeated task and they agree on that.
fn run_numbers(output: &Output, results: &Results) -> Option<Vec<f64>> {
    let formulas = output.columns.iter().map(|(_, formula)| formula);
    let terms = formulas.flat_map(|formula| {
        let mut read = Vec::new();
        formula.expr.visit(&mut |part| read.extend(term_index(part).map(|index| &formula.terms[index])));
        read
    });
    let lengths = terms.map(|term| runs_of(term, results).map(|(run, _)| run.times.len()).collect::<Vec<_>>());
    let mut repeated = lengths.filter(|lengths| lengths.len() > 1);
    let first = repeated.next().filter(|first| repeated.all(|other| other == *first))?;
    Some(first.into_iter().enumerate().flat_map(|(run, rows)| std::iter::repeat_n(run as f64, rows)).collect())
}

fn runs_of<'a>(term: &'a Term, results: &'a Results) -> impl Iterator<Item = (&'a Run, &'a Option<String>)> {
    let rows = if let Term::Rows { task, titles } = term { Some((&results[task], titles)) } else { None };
    rows.into_iter().flat_map(|(runs, titles)| runs.iter().filter_map(|run| Some((run, titles.get(&run.model)?))))
}

fn generate(formula: &Formula, results: &Results) -> Values {
    let mut terms = Vec::new();
    for term in &formula.terms {
        terms.push(if let Term::Folded(operator, operand) = term {
            let numbers: Vec<Expr> = compute(operand, &terms).all().iter().map(|&value| value.into()).collect();
            compute(&operator.of(numbers), &[])
        } else {
            let columns =
                runs_of(term, results).map(|(run, title)| title.as_ref().map_or(&run.times, |t| &run.columns[t]));
            Values::Rows(columns.flatten().copied().collect())
        });
    }
    compute(&formula.expr, &terms)
}

/// Row by row. Where one column is shorter than another, the result is NaN.
fn compute(expr: &Expr, terms: &[Values]) -> Values {
    let at = |row: usize| {
        let value = expr.evaluate(&mut |leaf| match &terms[term_index(leaf)?] {
            Values::Rows(rows) => rows.get(row).copied(),
            Values::Single(value) => Some(*value),
        });
        value.unwrap_or(f64::NAN)
    };
    let mut length = None;
    expr.visit(&mut |part| {
        if let Some(Values::Rows(rows)) = term_index(part).map(|index| &terms[index]) {
            length = length.max(Some(rows.len()));
        }
    });
    length.map_or_else(|| Values::Single(at(0)), |length| Values::Rows((0..length).map(at).collect()))
}

fn term_index(part: &Expr) -> Option<usize> {
    if let Expr::Variable(term) = part { Some(term.index()) } else { None }
}
