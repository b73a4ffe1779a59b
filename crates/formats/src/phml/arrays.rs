//! Vectors and matrices, as one scalar expression for each element, row by row.
//!
//! A vector is a column. Files do not keep rows and columns apart, so a vector turns over wherever only that fits.

use std::fmt;

use blastema_diagnostics::Problem;
use blastema_model::{Expr, Operator};

/// Products copy their operands' elements, so nested ones multiply in size.
const MOST_TERMS: usize = 1 << 22;
/// Over all arrays of a model, and the steps to each.
const MOST_TERMS_IN_ALL: usize = 1 << 24;
/// What the variable of an element counts as, going by its memory.
const TERMS_PER_VARIABLE: usize = 16;
/// Each operand of a sum or product of arrays makes its elements one level deeper.
const MOST_OPERANDS: usize = 256;
/// A determinant is written out, in n! terms.
const LARGEST_DETERMINANT: usize = 7;

pub const OPERATORS: [&str; 6] =
    ["selector", "transpose", "determinant", "scalarproduct", "vectorproduct", "outerproduct"];

/// Counts what a model's arrays expand to, since a line of a file can stand for millions of terms.
#[derive(Default)]
pub struct Expansion(usize);

impl Expansion {
    pub fn add_variables(&mut self, count: usize) -> Result<(), Problem> {
        self.add_terms(count * TERMS_PER_VARIABLE)
    }

    pub fn add(&mut self, array: &Array) -> Result<(), Problem> {
        self.add_terms(array.terms())
    }

    /// For terms that are about to be copied into every element.
    pub fn add_copies(&mut self, terms: usize, size: Size) -> Result<(), Problem> {
        if size == Size::SCALAR { Ok(()) } else { self.add_terms(terms.saturating_mul(size.count())) }
    }

    pub fn is_over(&self) -> bool {
        self.0 > MOST_TERMS_IN_ALL
    }

    pub fn add_terms(&mut self, terms: usize) -> Result<(), Problem> {
        self.0 = self.0.saturating_add(terms);
        if self.is_over() {
            return Err(Problem::new(format!("the model's arrays expand to over {MOST_TERMS_IN_ALL} terms"))
                .help("make many like things instances of a template"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}

impl Size {
    pub const SCALAR: Self = Self::vector(1);

    pub const fn vector(length: usize) -> Self {
        Self { rows: length, columns: 1 }
    }

    pub fn count(self) -> usize {
        self.rows * self.columns
    }

    pub fn require_scalar(self) -> Result<(), Problem> {
        match self {
            Self::SCALAR => Ok(()),
            size => Err(Problem::new(format!("this is {size}, where a scalar is needed"))
                .help("`selector` picks an element, counting from 1")),
        }
    }

    pub fn is_vector(self) -> bool {
        self.rows.min(self.columns) == 1
    }

    /// Of the element with these indices, which count from 1.
    pub fn position(self, indices: &[f64]) -> Option<usize> {
        let within = |index: f64, size: usize| {
            (index.fract() == 0.0 && (1.0..=size as f64).contains(&index)).then(|| index as usize - 1)
        };
        match *indices {
            [index] if self.is_vector() => within(index, self.count()),
            [row, column] => Some(within(row, self.rows)? * self.columns + within(column, self.columns)?),
            _ => None,
        }
    }

    pub fn fits(self, other: Self) -> bool {
        self == other || self.is_vector() && other.is_vector() && self.count() == other.count()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.count() {
            1 => f.write_str("a scalar"),
            length if self.is_vector() => write!(f, "a vector of {length}"),
            _ => write!(f, "a {}×{} matrix", self.rows, self.columns),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Array {
    pub size: Size,
    pub elements: Vec<Expr>,
}

impl From<Expr> for Array {
    fn from(scalar: Expr) -> Self {
        Self { size: Size::SCALAR, elements: vec![scalar] }
    }
}

impl Array {
    pub fn from_fn(size: Size, mut element: impl FnMut(usize, usize) -> Expr) -> Self {
        Self { size, elements: (0..size.count()).map(|k| element(k / size.columns, k % size.columns)).collect() }
    }

    pub fn scalar(mut self) -> Result<Expr, Problem> {
        self.size.require_scalar().map(|()| self.elements.remove(0))
    }

    fn at(&self, row: usize, column: usize) -> Expr {
        self.elements[row * self.size.columns + column].clone()
    }

    fn transposed(&self) -> Self {
        Self::from_fn(Size { rows: self.size.columns, columns: self.size.rows }, |row, column| self.at(column, row))
    }

    pub fn terms(&self) -> usize {
        self.elements.iter().map(Expr::terms).sum()
    }

    /// Refuses to make so many copies of each element.
    pub fn afford(&self, copies: usize) -> Result<(), Problem> {
        if self.terms().saturating_mul(copies) <= MOST_TERMS {
            return Ok(());
        }
        Err(Problem::new(format!("this expands to over {MOST_TERMS} terms"))
            .help("give its parts physical quantities of their own"))
    }

    pub fn map(self, change: impl FnMut(Expr) -> Expr) -> Self {
        Self { size: self.size, elements: self.elements.into_iter().map(change).collect() }
    }

    fn zip(self, other: Self, name: &str, operator: Operator) -> Result<Self, Problem> {
        if !self.size.fits(other.size) {
            return Err(mismatch(name, &[self, other]));
        }
        let elements = self.elements.into_iter().zip(other.elements).map(|(a, b)| operator.of([a, b])).collect();
        Ok(Self { size: self.size, elements })
    }

    pub fn times(mut self, mut other: Self) -> Result<Self, Problem> {
        if self.size == Size::SCALAR || other.size == Size::SCALAR {
            let (factor, array) = if self.size == Size::SCALAR { (self, other) } else { (other, self) };
            factor.afford(array.size.count())?;
            return Ok(array.map(|element| factor.at(0, 0) * element));
        }
        if self.size.columns != other.size.rows {
            if self.size == Size::vector(other.size.rows) {
                self = self.transposed();
            } else if other.size.fits(Size::vector(self.size.columns)) {
                other = other.transposed();
            } else {
                return Err(mismatch("times", &[self, other]));
            }
        }
        self.afford(other.size.columns).and(other.afford(self.size.rows))?;
        Ok(Self::from_fn(Size { rows: self.size.rows, columns: other.size.columns }, |row, column| {
            Expr::Apply(Operator::Add, (0..self.size.columns).map(|k| self.at(row, k) * other.at(k, column)).collect())
        }))
    }

    /// Of the last rows, in these columns.
    fn minor(&self, columns: &[usize]) -> Expr {
        let row = self.size.rows - columns.len();
        let term = |k: usize| {
            let rest = [&columns[..k], &columns[k + 1..]].concat();
            let term = self.at(row, columns[k]);
            let term = if rest.is_empty() { term } else { term * self.minor(&rest) };
            if k.is_multiple_of(2) { term } else { -term }
        };
        Expr::Apply(Operator::Add, (0..columns.len()).map(term).collect())
    }

    /// A row of a matrix or an element of a vector. An index that is computed and out of range gives NaN.
    fn select(&self, index: &Self) -> Result<Self, Problem> {
        let (choices, width) =
            if self.size.is_vector() { (self.size.count(), 1) } else { (self.size.rows, self.size.columns) };
        let element = |choice: usize, k: usize| self.elements[choice * width + k].clone();
        match index.clone().scalar()? {
            Expr::Number(index) => match Size::vector(choices).position(&[index]) {
                Some(choice) => Ok(Self::from_fn(Size::vector(width), |k, _| element(choice, k))),
                None => Err(Problem::new(format!("`selector` counts from 1 to {choices} here, not {index}"))),
            },
            computed => {
                index.afford(self.size.count())?;
                let is = |choice: usize| Operator::Equal.of([computed.clone(), (choice as f64 + 1.0).into()]);
                Ok(Self::from_fn(Size::vector(width), |k, _| {
                    let pieces = (0..choices).flat_map(|choice| [is(choice), element(choice, k)]);
                    Expr::Apply(Operator::Piecewise, pieces.chain([f64::NAN.into()]).collect())
                }))
            }
        }
    }
}

pub fn apply(name: &str, mut operands: Vec<Array>) -> Result<Array, Problem> {
    let are_vectors = operands.iter().all(|operand| operand.size.is_vector());
    let oriented = |vector: &Array, size: Size| Array { size, elements: vector.elements.clone() };
    let column = |vector: &Array| oriented(vector, Size::vector(vector.size.count()));
    let row = |vector: &Array| oriented(vector, Size { rows: 1, columns: vector.size.count() });
    match (name, &operands[..]) {
        ("plus" | "times", all) if all.len() > MOST_OPERANDS && all.iter().all(|it| it.size == Size::SCALAR) => {
            let operator = if name == "plus" { Operator::Add } else { Operator::Multiply };
            Ok(operator.of(operands.into_iter().rev().flat_map(|it| it.elements).collect::<Vec<_>>()).into())
        }
        (_, all) if all.len() > MOST_OPERANDS => {
            Err(Problem::new(format!("`{name}` of arrays takes at most {MOST_OPERANDS} operands")))
        }
        ("plus" | "times", [_, ..]) => {
            let last = operands.remove(operands.len() - 1);
            operands.into_iter().try_rfold(last, |right, left| match name {
                "plus" => left.zip(right, name, Operator::Add),
                _ => left.times(right),
            })
        }
        ("minus", [_]) => Ok(operands.remove(0).map(|element| -element)),
        ("minus", [_, _]) => operands.remove(0).zip(operands.remove(0), name, Operator::Subtract),
        ("divide", [array, divisor]) if divisor.size == Size::SCALAR => {
            divisor.afford(array.size.count())?;
            Ok(array.clone().map(|element| element / divisor.at(0, 0)))
        }
        ("transpose", [array]) => Ok(array.transposed()),
        ("selector", [array, index]) => array.select(index),
        ("selector", [array, row, column]) => {
            let index_of_one = |index: &Array| *index == Expr::Number(1.0).into();
            match array.size {
                Size { rows: 1, .. } if index_of_one(row) => array.select(column),
                _ => array.select(row)?.select(column),
            }
        }
        ("determinant", [matrix]) if matrix.size.rows == matrix.size.columns => {
            let order = matrix.size.rows;
            if order > LARGEST_DETERMINANT {
                let largest = Size { rows: LARGEST_DETERMINANT, columns: LARGEST_DETERMINANT };
                return Err(Problem::new(format!("the determinant of more than {largest} is not supported")));
            }
            matrix.afford((1..order).product())?;
            Ok(matrix.minor(&(0..order).collect::<Vec<_>>()).into())
        }
        ("scalarproduct", [a, b]) if are_vectors && a.size.fits(b.size) => row(a).times(column(b)),
        ("outerproduct", [a, b]) if are_vectors => column(a).times(row(b)),
        ("vectorproduct", [a, b]) if a.size.fits(Size::vector(3)) && a.size.fits(b.size) => {
            a.afford(2).and(b.afford(2))?;
            let product = |i: usize, j: usize| a.elements[i % 3].clone() * b.elements[j % 3].clone();
            Ok(Array::from_fn(Size::vector(3), |k, _| product(k + 1, k + 2) - product(k + 2, k + 1)))
        }
        _ => Err(mismatch(name, &operands)),
    }
}

fn mismatch(name: &str, operands: &[Array]) -> Problem {
    let sizes: Vec<String> = operands.iter().map(|operand| operand.size.to_string()).collect();
    Problem::new(format!(
        "`{name}` does not apply to {}",
        if sizes.is_empty() { "nothing".into() } else { sizes.join(" and ") }
    ))
}

/// Element by element, the value of the first condition that holds.
pub fn piecewise(pieces: Vec<(Expr, Array)>, otherwise: Array, expansion: &mut Expansion) -> Result<Array, Problem> {
    if pieces.is_empty() {
        return Ok(otherwise);
    }
    let conditions: usize = pieces.iter().map(|(condition, _)| condition.terms()).sum();
    expansion.add_copies(conditions, otherwise.size)?;
    let mut operands = vec![Vec::new(); otherwise.size.count()];
    for (condition, value) in pieces {
        if !value.size.fits(otherwise.size) {
            return Err(Problem::new(format!("one case gives {}, and another {}", value.size, otherwise.size)));
        }
        Array::from(condition.clone()).afford(operands.len())?;
        operands.iter_mut().zip(value.elements).for_each(|(all, value)| all.extend([condition.clone(), value]));
    }
    let mut operands = operands.into_iter();
    Ok(otherwise
        .map(|last| Expr::Apply(Operator::Piecewise, operands.next().into_iter().flatten().chain([last]).collect())))
}
