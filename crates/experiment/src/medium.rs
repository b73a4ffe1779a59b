//! A tissue that is not the same everywhere: masks, fields of diffusivity and fibres.

use blastema_diagnostics::Problem;
use blastema_model::{ClassId, Expr, Feed, Link, LinkId, Reduction, Role, Unit, Variable};

use crate::cells::Lattice;
use crate::data::Datum;
use crate::draft::{Draft, Part};
use crate::lower::Scope;
use crate::network::one_each;
use crate::stencil::{Stencil, Tensors};
use crate::tissue::check_stability;
use crate::{ArrayFile, Field, Formula, Given, Timing, Tissue};

impl Lattice {
    /// As an array has them.
    fn sizes(&self) -> Vec<u64> {
        self.grid.shape[..self.axes].iter().rev().copied().collect()
    }
}

impl Draft<'_> {
    pub fn load_field(&mut self, name: &str, file: &Given<ArrayFile>) {
        let values = file.read(&self.cells.lattice.map_or(vec![self.cells.count], |lattice| lattice.sizes()), &[1]);
        let values = Ok(self.problems.note(values).unwrap_or(vec![0.0]));
        self.data.push(Datum { name: format!("field.{name}"), unit: String::new(), values, stride: 1 });
    }

    /// The diffusion term of the voltage, which is `part`. `unit` is a diffusivity's.
    pub fn uneven_diffusion(&mut self, tissue: &Tissue, part: &Part, unit: &Unit, timing: &Timing) -> Option<Expr> {
        let ((class, voltage), lattice, given) = (part.slot, self.cells.lattice?, tissue.diffusivity.as_ref()?);
        let mask = tissue.mask.as_ref().map(|mask| self.field(mask, part, None, &[1]));
        let fibres = tissue.fibres.as_ref().map(|fibres| self.fibres(fibres, part));
        let values: Vec<_> = (given.value.iter())
            .map(|field| {
                self.field(&Given { value: field.clone(), origin: given.origin.clone() }, part, Some(unit), &[1])
            })
            .collect();
        let mut values: Vec<Vec<f64>> = values.into_iter().collect::<Option<_>>()?;
        if let Some(cell) = values.iter().find_map(|values| values.iter().position(|value| *value < 0.0)) {
            self.problems.push(given.origin.problem(format!("it cannot be negative, as it is in cell {cell}")));
            return None;
        }
        values.iter_mut().flatten().for_each(|value| *value /= lattice.spacing * lattice.spacing);
        if let Some(mask) = mask {
            let mask = mask?;
            for values in &mut values {
                values.iter_mut().zip(&mask).filter(|(_, inside)| **inside == 0.0).for_each(|(value, _)| *value = 0.0);
            }
            self.data.push(Datum { name: MASK.into(), unit: String::new(), values: Ok(mask), stride: 1 });
        }
        let tensors = match fibres {
            Some(fibres) => Tensors::of_fibres(&values[0], &values[1], &fibres?),
            None => Tensors { diagonal: [0, 1, 2].map(|axis| values[axis % values.len()].clone()), mixed: vec![] },
        };
        let stencil = Stencil::new(lattice.grid, &tensors);
        let stability = check_stability(stencil.fastest_rate(lattice.grid) / 4.0, timing);
        self.note(timing.step_origin.as_ref().unwrap_or(&given.origin), stability);

        let mut terms = Vec::new();
        for (axis, weights) in
            (0..3u8).zip(stencil.forward).filter(|(axis, _)| lattice.grid.shape[usize::from(*axis)] > 1)
        {
            let column = self.column(class, weights);
            let weight = self.add(class, Variable::new(format!("tissue.coupling{axis}"), Role::Constant, column));
            let difference = |forward| Expr::Neighbour { variable: voltage, axis, forward } - voltage;
            terms.push(Expr::Neighbour { variable: weight, axis, forward: false } * difference(false));
            terms.push(difference(true) * weight);
        }
        for diagonal in stencil.diagonals {
            let difference = self.link(class, one_each(class, voltage, diagonal.cells)) - voltage;
            terms.push(self.column(class, diagonal.weights) * difference);
        }
        terms.into_iter().reduce(|sum, term| sum + term)
    }

    pub fn link(&mut self, class: ClassId, feed: Feed) -> Expr {
        let links = &mut self.classes[class.index()].links;
        links.push(Link { reduction: Reduction::Sum, feeds: vec![feed] });
        Expr::Link(LinkId(links.len() as u32 - 1))
    }

    /// Whether a cell is tissue, if there is a mask.
    pub fn inside(&mut self, class: ClassId) -> Option<Expr> {
        self.datum(class, MASK, None).ok()
    }

    fn fibres(&mut self, given: &Given<Vec<Field>>, part: &Part) -> Option<Vec<[f64; 3]>> {
        let (axes, count) = (self.cells.lattice?.axes, self.cells.count as usize);
        let each = |field: &Field| Given { value: field.clone(), origin: given.origin.clone() };
        let mut fibres = vec![[0.0; 3]; count];
        if let [array @ Field::Array(_)] = &given.value[..] {
            let values = self.field(&each(array), part, None, &[axes as u64, 3])?;
            let width = values.len() / count;
            fibres.iter_mut().zip(values.chunks(width)).for_each(|(fibre, own)| fibre[..width].copy_from_slice(own));
            return Some(fibres);
        }
        if !(axes..=3).contains(&given.value.len()) {
            let message = format!("expected a direction of {axes} values, or one file of them all");
            self.problems.push(given.origin.problem(message));
            return None;
        }
        for (axis, field) in given.value.iter().enumerate() {
            let values = self.field(&each(field), part, None, &[1])?;
            fibres.iter_mut().zip(values).for_each(|(fibre, value)| fibre[axis] = value);
        }
        Some(fibres)
    }

    /// Finite numbers, as many for each cell as one of `widths`.
    fn field(&mut self, field: &Given<Field>, part: &Part, unit: Option<&Unit>, widths: &[u64]) -> Option<Vec<f64>> {
        let origin = field.origin.clone();
        let values = match &field.value {
            Field::Array(file) => {
                self.problems.note(Given { value: file.clone(), origin }.read(&self.cells.lattice?.sizes(), widths))?
            }
            Field::Formula(formula) => {
                let formula: Given<Formula> = Given { value: formula.clone(), origin };
                let expr = self.lower(&formula, Scope { part, unit, default: None, in_time: false })?;
                let values = self.in_each_cell(part.slot.0, &expr);
                self.note(&field.origin, values)?
            }
        };
        let width = values.len() as u64 / self.cells.count;
        let wrong = values.iter().position(|value| !value.is_finite());
        let problem = |position: usize| Problem::new(format!("it is not finite in cell {}", position as u64 / width));
        self.note(&field.origin, wrong.map_or(Ok(values), |position| Err(problem(position))))
    }
}

const MASK: &str = "tissue.mask";
