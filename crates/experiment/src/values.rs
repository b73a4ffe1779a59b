//! Numbers that a caller gives to constants and initial states, and may change without compiling again.
//!
//! Numbers that may change become a column, as a population's do, even if there is only one cell. A member of a
//! population has the bits of the single run with its values, so this changes no result.

use blastema_diagnostics::Problem;
use blastema_model::{ClassId, ColumnId, Expr, Precision, Unit};

use crate::data::Datum;
use crate::draft::Draft;
use crate::lower::BUILT_IN;
use crate::{Amount, Equation, Experiment, Field, Formula, Given, Layout, Origin, Study, Timing};

/// For more cells than this, reading a column at every step costs more than compiling a shared number again.
const MOST_CELLS_WITH_OPEN_NUMBERS: u64 = 1 << 16;

/// A number for a constant or an initial state, or one for each cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    /// The variable, by any of its names.
    pub name: String,
    /// Empty for one number that all cells share. Otherwise `[cells]` or, in a tissue, `[z, y, x]`.
    pub shape: Vec<u64>,
    /// With the last index running fastest.
    pub numbers: Vec<f64>,
    /// The model's own if absent.
    pub unit: Option<String>,
}

/// The columns that hold some [`Values`].
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    unit: Unit,
    columns: Vec<(ClassId, ColumnId)>,
}

impl Values {
    /// The same number in all cells.
    pub fn shared(name: impl Into<String>, amount: impl Into<Amount>) -> Self {
        let Amount { number, unit } = amount.into();
        Self { name: name.into(), shape: vec![], numbers: vec![number], unit }
    }

    /// A number for each cell, in the model's unit.
    pub fn by_cell(name: impl Into<String>, numbers: Vec<f64>) -> Self {
        Self { name: name.into(), shape: vec![numbers.len() as u64], numbers, unit: None }
    }

    /// How messages refer to them.
    pub fn origin(&self) -> Origin {
        Origin { location: None, label: format!("--set {}", self.name) }
    }

    fn check_numbers(&self) -> Result<(), Problem> {
        let count = self.shape.iter().fold(1, |count: u64, size| count.saturating_mul(*size));
        Err(self.origin().problem(match self.numbers.iter().position(|number| !number.is_finite()) {
            _ if count != self.numbers.len() as u64 => format!("the numbers do not fill the shape {:?}", self.shape),
            _ if count == 0 => "the array is empty".into(),
            Some(_) if self.shape.is_empty() => "the number is not finite".into(),
            Some(cell) => format!("it is not finite in cell {cell}"),
            None => return Ok(()),
        }))
    }

    fn in_unit(&self, unit: &Unit) -> Result<Vec<f64>, Problem> {
        let convert = |&number| Amount { number, unit: self.unit.clone() }.in_unit(unit);
        let converted = self.numbers.iter().map(convert).collect::<Result<_, _>>();
        converted.map_err(|problem| self.origin().blame(problem))
    }
}

fn datum_name(position: usize) -> String {
    format!("row.value {position}")
}

impl Experiment {
    /// Whether applying it may compute something from the model's constants, which would not follow a change.
    fn reads_constants(&self) -> bool {
        let windows = self.measures.iter().flat_map(|it| [&it.from, &it.to, &it.period]).flatten();
        let mut formulas: Vec<&Formula> = windows.map(|given| &given.value).collect();
        if let Layout::Tissue(tissue) = &self.layout {
            let lists = tissue.diffusivity.iter().chain(&tissue.fibres).flat_map(|given| &given.value);
            let fields = lists.chain(tissue.mask.iter().map(|mask| &mask.value));
            formulas.extend(fields.filter_map(|field| if let Field::Formula(it) = field { Some(it) } else { None }));
        }
        let is_data = |name: &str| name.starts_with("row.") || name.starts_with("field.");
        let is_plain = |(name, quoted): (&str, bool)| is_data(name) || !quoted && BUILT_IN.contains(&name);
        !formulas.into_iter().flat_map(Formula::names).all(is_plain)
    }

    fn opens(&self, values: &Values, cells: u64, timing: &Timing) -> bool {
        // Tables hold a function's values, and single precision checks its factors, only where all cells share them.
        let is_exact = !timing.arithmetic.tables && timing.arithmetic.precision == Precision::Double;
        let is_worth_it = !values.shape.is_empty() || is_exact && cells <= MOST_CELLS_WITH_OPEN_NUMBERS;
        self.options.open_values && is_worth_it && !self.reads_constants()
    }
}

impl Draft<'_> {
    /// The equations that give the options' values.
    pub fn equations_for_values(&mut self, experiment: &Experiment, timing: &Timing) -> Vec<Equation> {
        let mut equations = Vec::new();
        for (position, values) in experiment.options.values.iter().enumerate() {
            let needs_column = !values.shape.is_empty() || experiment.opens(values, self.cells.count, timing);
            let formula = self.formula_for(values, needs_column.then(|| datum_name(position)));
            equations.extend(self.problems.note(formula).map(|value| Equation {
                name: values.name.clone(),
                formula: Given { value, origin: values.origin() },
            }));
        }
        equations
    }

    fn formula_for(&mut self, values: &Values, datum: Option<String>) -> Result<Formula, Problem> {
        values.check_numbers()?;
        self.check_shape(&values.shape).map_err(|problem| values.origin().blame(problem))?;
        let subject = self.target(&values.name).map_err(|problem| values.origin().blame(problem))?;
        let numbers = values.in_unit(&subject.unit)?;
        let Some(name) = datum else { return Ok(numbers[0].into()) };
        self.data.push(Datum { name: name.clone(), unit: String::new(), values: Ok(numbers), stride: 1 });
        Ok(Formula::Name { text: name, quoted: true })
    }

    fn check_shape(&self, shape: &[u64]) -> Result<(), Problem> {
        let flat = vec![self.cells.count];
        let sizes = self.cells.lattice.map(|it| it.grid.shape[..it.axes].iter().rev().copied().collect::<Vec<_>>());
        let trimmed = |shape: &[u64]| shape.iter().copied().skip_while(|size| *size == 1).collect::<Vec<_>>();
        if shape.is_empty() || sizes.iter().chain([&flat]).any(|wanted| trimmed(wanted) == trimmed(shape)) {
            return Ok(());
        }
        let help = if sizes.is_some() { "arrays are [z, y, x]" } else { "give one number for each cell" };
        Err(Problem::new(format!("the array has the shape {shape:?}, not {:?}", sizes.unwrap_or(flat))).help(help))
    }

    /// For each of the options' values, once they are set: where they are, if they may change.
    pub fn open_values(&mut self, experiment: &Experiment, timing: &Timing) -> Vec<Option<Opening>> {
        let open = |(position, values): (usize, &Values)| {
            experiment.opens(values, self.cells.count, timing).then_some(())?;
            let (unit, mut columns) = (self.target(&values.name).ok()?.unit, Vec::new());
            for (id, class) in (0..).map(ClassId).zip(self.classes.iter_mut()) {
                let holder = self.geometry.get(&(id, datum_name(position))).map(|&variable| class.variable(variable));
                if let Some(&Expr::Column(column)) = holder.map(|variable| &variable.value) {
                    class.open_columns.push(column);
                    columns.push((id, column));
                }
            }
            Some(Opening { unit, columns })
        };
        experiment.options.values.iter().enumerate().map(open).collect()
    }
}

impl Study {
    /// Whether the options' values at this position can be [changed](Self::change_values).
    pub fn is_open(&self, position: usize) -> bool {
        self.openings.get(position).is_some_and(Option::is_some)
    }

    /// Puts other numbers into the model's open columns. `values` have the names and shapes of the options' own.
    pub fn change_values(&mut self, values: &[Values]) -> Result<(), Problem> {
        for (values, opening) in values.iter().zip(&self.openings) {
            let Some(Opening { unit, columns }) = opening else { continue };
            let numbers = values.check_numbers().and_then(|()| values.in_unit(unit))?;
            for &(class, column) in columns {
                let column = &mut self.model.classes[class.index()].columns[column.index()];
                let alike = column.len() / numbers.len();
                column.chunks_mut(alike).zip(&numbers).for_each(|(entries, number)| entries.fill(*number));
            }
        }
        Ok(())
    }
}
