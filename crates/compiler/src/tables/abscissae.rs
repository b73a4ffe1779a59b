//! Finds the variables that tables can be made over, and the nodes that vary with one of them alone.

use blastema_kernel::BinaryOp;
use blastema_model::{Class, Role};
use rustc_hash::FxHashMap;

use super::axis::Axis;
use crate::equations::ClassEquations;
use crate::equations::graph::{Id, Op, Varies};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depends {
    /// An invariant that all instances share.
    OnNothing,
    On(Id),
    OnMore,
}

pub struct Abscissae {
    depends: Vec<Depends>,
    axes: FxHashMap<Id, Axis>,
}

impl Abscissae {
    /// `at_start` has, by node, the values at time 0 that all instances share.
    pub fn find(equations: &ClassEquations, class: &Class, at_start: &[Option<f64>]) -> Self {
        let (g, mut ranges) = (&equations.graph, FxHashMap::default());
        for (variable, &value) in class.variables.iter().zip(&equations.values) {
            // An algebraic concentration is often a difference, which may be negative.
            let concentration = || Axis::for_concentration(&variable.unit).filter(|_| variable.role == Role::State);
            ranges.extend(Axis::for_voltage(&variable.unit).or_else(concentration).map(|axis| (value, axis)));
        }
        let range = |id: Id| {
            let difference = g.as_binary(id, BinaryOp::Subtract).and_then(|(a, b)| {
                ranges.get(&a).filter(|&axis| ranges.get(&b) == Some(axis)).and_then(|axis| axis.for_difference())
            });
            let axis = difference.or(ranges.get(&id).copied())?;
            let starts_inside = at_start[id.index()].is_none_or(|value| axis.contains(value));
            (g.varies(id) == Varies::WithState && starts_inside).then_some(axis)
        };
        let mut found = Self { depends: Vec::with_capacity(g.size()), axes: FxHashMap::default() };
        for id in g.ids() {
            let mut depends = match g.op(id) {
                _ if g.is_invariant(id) && at_start[id.index()].is_some() => Depends::OnNothing,
                _ if g.is_invariant(id) => Depends::OnMore,
                Op::Leaf(_) | Op::Delay(_) | Op::Series(_) | Op::Random(_) => Depends::OnMore,
                _ => g.operands(id).iter().map(|a| found.depends[a.index()]).fold(Depends::OnNothing, Depends::and),
            };
            if let Some(axis) = range(id).filter(|_| depends == Depends::OnMore) {
                found.axes.insert(id, axis);
                depends = Depends::On(id);
            }
            found.depends.push(depends);
        }
        found
    }

    /// The abscissa that a node varies with, if there is nothing else. An abscissa varies with itself.
    pub fn of(&self, id: Id) -> Option<Id> {
        if let Depends::On(abscissa) = self.depends[id.index()] { Some(abscissa) } else { None }
    }

    pub fn axis(&self, abscissa: Id) -> Axis {
        self.axes[&abscissa]
    }
}

impl Depends {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::OnNothing, only) | (only, Self::OnNothing) => only,
            _ if self == other => self,
            _ => Self::OnMore,
        }
    }
}
