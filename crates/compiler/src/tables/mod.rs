//! Replaces costly functions of one voltage or concentration by straight lines from tables.
//!
//! Like the rewrites, this looks only at the dynamics, so what is recorded changes nothing. Unlike them, it needs
//! the values of the constants inside a function, and so stops short of one that differs between instances.
//! Constant factors stay outside, so cells that differ in their conductances have the tables of a single cell.

mod abscissae;
mod axis;
mod choice;
pub mod entry;
mod fit;
mod function;

pub use axis::Axis;
use blastema_kernel::Type;

use crate::equations::Equations;
use crate::equations::graph::Id;
use crate::optimise::Caution;
use crate::uniform::Uniforms;

/// A lookup has room for its abscissa and this many switches.
pub const MOST_SWITCHES: usize = 2;

/// Each takes 64 KiB or more, and milliseconds to fill.
const MOST_FUNCTIONS: usize = 1024;

/// The functions of one abscissa that jump at the same conditions. Each combination of those has rows of its own,
/// in which the functions are smooth; the conditions themselves are evaluated as usual.
pub struct Table {
    pub axis: Axis,
    /// As written, like the functions.
    pub abscissa: Id,
    pub switches: Vec<Id>,
    pub functions: Vec<Tabulated>,
}

pub struct Tabulated {
    /// To evaluate outside the range, and where an entry is missing.
    pub written: Id,
    pub entries: Vec<u64>,
    /// Whether no entry is missing.
    pub complete: bool,
}

impl Table {
    /// The entries in a row. Pairs are aligned, so that a GPU loads two at once.
    pub fn row_length(&self) -> usize {
        if self.functions.len() == 1 { 1 } else { self.functions.len().next_multiple_of(2) }
    }

    /// Row by row, so that a cell reads few cache lines.
    pub fn entries(&self) -> Vec<u64> {
        let row = |row: usize| (0..self.row_length()).map(move |k| self.functions.get(k).map_or(0, |f| f.entries[row]));
        (0..(self.axis.rows() as usize) << self.switches.len()).flat_map(row).collect()
    }
}

/// Lookups give floats of the given width.
pub fn tabulate(equations: &mut Equations, step: f64, width: Type) {
    let dynamic = equations.closure(equations.written(), true);
    let pinned = Caution::of(equations, &dynamic).pinned;
    let (model, uniforms) = (equations.model, Uniforms::new(equations, step));
    let at_start = |class| equations.class(class).graph.ids().map(|id| uniforms.at_start(class, id)).collect();
    let at_start: Vec<Vec<Option<f64>>> = model.class_ids().map(at_start).collect();

    let mut room = MOST_FUNCTIONS;
    for (k, class) in equations.classes.iter_mut().enumerate() {
        let abscissae = abscissae::Abscissae::find(class, &model.classes[k], &at_start[k]);
        let facts = choice::Facts { abscissae, dynamic: &dynamic[k], pinned: &pinned[k], at_start: &at_start[k] };
        choice::tabulate_class(class, facts, width, &mut room);
    }
}
