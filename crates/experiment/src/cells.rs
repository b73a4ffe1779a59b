//! How many copies of the model there are, and where each lies.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{ClassId, Expr, Grid, Operator, Role, Variable};

use crate::amount::millimetres;
use crate::draft::Draft;
use crate::{Given, Layout, Site};

pub(crate) struct Cells {
    /// Saturates, for a shape whose product overflows.
    pub count: u64,
    pub lattice: Option<Lattice>,
}

#[derive(Clone, Copy)]
pub(crate) struct Lattice {
    pub grid: Grid,
    /// How many sizes the author gave.
    pub axes: usize,
    /// In millimetres.
    pub spacing: f64,
}

impl Cells {
    /// Anything that is wrong gets a harmless stand-in, so that the other checks can go on.
    pub fn of(layout: &Layout, members: u64, problems: &mut Problems) -> Self {
        let tissue = match layout {
            Layout::Single => return Self { count: 1, lattice: None },
            Layout::Population(_) => return Self { count: members.max(1), lattice: None },
            Layout::Tissue(tissue) => tissue,
        };
        let sizes = tissue.shape.as_ref().map_or(&[][..], |shape| &shape.value);
        let shape = std::array::from_fn(|axis| sizes.get(axis).map_or(1, |size| 1.max(*size)));
        let spacing = tissue.spacing.as_ref().and_then(|spacing| problems.note(spacing.positive(&millimetres(1))));
        let lattice = Lattice { grid: Grid { shape }, axes: sizes.len(), spacing: spacing.unwrap_or(f64::INFINITY) };
        Self { count: shape.into_iter().fold(1, u64::saturating_mul), lattice: Some(lattice) }
    }

    pub fn index_of(&self, site: &Given<Site>) -> Result<u64, Problem> {
        let point = match &site.value {
            Site::Cell(index) if *index < self.count => return Ok(*index),
            Site::Cell(index) => {
                return Err(site.origin.problem(format!("there is no cell {index}; the last is {}", self.count - 1)));
            }
            Site::Point(point) => point,
        };
        let lattice = self.lattice.ok_or_else(|| site.origin.problem("only a [tissue] has points"))?;
        if point.len() != lattice.axes {
            return Err(site.origin.problem(format!("a point needs {} coordinates, like the shape", lattice.axes)));
        }
        point.iter().zip(lattice.grid.shape).rev().try_fold(0u64, |index, (coordinate, size)| {
            let position = coordinate.in_unit(&millimetres(1)).map_err(|problem| site.origin.blame(problem))?;
            // A point on a face belongs to the upper cell, however the division rounds.
            let cells = position / lattice.spacing + 1e-9;
            if !(0.0..=size as f64 + 2e-9).contains(&cells) {
                let extent = (size as f64 * lattice.spacing) as f32;
                return Err(site.origin.problem(format!("{position} mm is outside the tissue, 0 to {extent} mm")));
            }
            Ok(index.saturating_mul(size).saturating_add((cells as u64).min(size - 1)))
        })
    }
}

impl Draft<'_> {
    pub fn cell_index(&mut self, class: ClassId) -> Expr {
        match self.classes[class.index()].instances {
            1 => Expr::Instance,
            per_cell => self.shared(class, "cell.index", Operator::Floor.of([Expr::Instance / per_cell as f64])),
        }
    }

    pub fn cell_count(&mut self, class: ClassId) -> Expr {
        self.shared(class, "cell.count", (self.cells.count as f64).into())
    }

    /// The centre of the cell along an axis, in millimetres.
    pub fn cell_position(&mut self, class: ClassId, axis: usize) -> Result<Expr, Problem> {
        let letters = ["x", "y", "z"];
        let name = format!("cell.{}", letters[axis]);
        let lattice = self.cells.lattice.ok_or_else(|| Problem::new(format!("`{name}` exists only in a [tissue]")))?;
        let mut index = self.cell_index(class);
        for (inner, letter) in letters.iter().enumerate().take(axis + 1) {
            let size = self.shared(class, &format!("tissue.n{letter}"), (lattice.grid.shape[inner] as f64).into());
            index =
                if inner < axis { Operator::Floor.of([index / size]) } else { Operator::Remainder.of([index, size]) };
        }
        let spacing = self.shared(class, "tissue.spacing", lattice.spacing.into());
        Ok(self.shared(class, &name, (index + 0.5) * spacing))
    }

    pub fn shared(&mut self, class: ClassId, name: &str, value: Expr) -> Expr {
        let key = (class, name.to_owned());
        if let Some(variable) = self.geometry.get(&key) {
            return (*variable).into();
        }
        let variable = self.add(class, Variable::new(name, Role::Constant, value));
        self.geometry.insert(key, variable);
        variable.into()
    }
}
