//! From graph nodes to kernel operations, one for one.

use blastema_kernel::{BinaryOp, Term, Type, UnaryOp};
use blastema_model::{ClassId, Grid, VariableId};

use super::writer::{Site, Writer};
use crate::equations::graph::{Column, Id, Leaf, Op, Side, StageFact};
use crate::layout::Field;
use crate::schedule::View;
use crate::share::{Hop, Numbering};
use crate::{deep, single};

impl<'b> Writer<'_, 'b> {
    pub fn variable(&mut self, site: &mut Site<'b>, variable: VariableId) -> Term<'b> {
        self.value(site, self.generator.equations.value(site.class, variable))
    }

    pub fn value(&mut self, site: &mut Site<'b>, id: Id) -> Term<'b> {
        site.known(id).unwrap_or_else(|| {
            let term = deep(|| self.compute(site, id));
            site.learn(id, term);
            term
        })
    }

    /// The node's value if it is the same for all instances for as long as this kernel is used.
    fn uniform(&self, class: ClassId, id: Id) -> Option<f64> {
        let fixed = self.now.view == View::Start || self.generator.equations.class(class).graph.is_invariant(id);
        fixed.then(|| self.generator.uniforms.at_start(class, id)).flatten()
    }

    /// Whether a condition holds, if that is known for every instance that will run this code.
    pub fn settled(&self, site: &Site<'b>, condition: Id) -> Option<bool> {
        self.uniform(site.class, condition).or_else(|| self.assumed(site, condition)).map(|holds| holds != 0.0)
    }

    fn compute(&mut self, site: &mut Site<'b>, id: Id) -> Term<'b> {
        let (b, class) = (self.b, site.class);
        let graph = &self.generator.equations.class(class).graph;
        let (op, operands) = (graph.op(id), graph.operands(id));
        match (op, self.uniform(class, id)) {
            (Op::Literal(value), _) => return b.constant(value),
            (_, Some(value)) if graph.is_condition(id) => return b.constant(value != 0.0),
            (Op::Convert(Type::F32), Some(_)) => return self.single_parameter(class, id),
            (_, Some(value)) if graph.type_of(id) == Type::F64 => {
                return *self.parameters.entry((class, id)).or_insert_with(|| b.parameter(value));
            }
            (_, None) if self.now.view != View::Start && graph.is_invariant(id) && !self.is_cheap(class, id) => {
                return self.stored_invariant(site, id);
            }
            _ => {}
        }
        match (op, operands) {
            (Op::Leaf(_) | Op::Delay(_), _) if self.now.view == View::Start => self.leaf_at_start(site, op),
            (Op::Leaf(leaf), _) => self.leaf(site, leaf),
            // A column that is kept in float32 need not pass through float64.
            (Op::Convert(Type::F32), &[stored])
                if let Op::Leaf(Leaf::Stored(column)) = graph.op(stored)
                    && self.now.view != View::Start
                    && self.generator.layout.width(class, column) == Type::F32 =>
            {
                self.column(site, column)
            }
            (Op::Select | Op::Guarded, &[condition, then, otherwise]) => {
                if let Some(holds) = self.settled(site, condition) {
                    return self.value(site, if holds { then } else { otherwise });
                }
                if let Some(branch) = site.branches.get(&id).cloned() {
                    return self.branch(site, id, &branch);
                }
                let (condition, then) = (self.value(site, condition), self.value(site, then));
                if op == Op::Select {
                    return condition.select(then, self.value(site, otherwise));
                }
                let result = b.local_from(then);
                b.rarely(!condition, || b.set(result, site.scoped(|site| self.value(site, otherwise))));
                b.get(result)
            }
            _ => {
                let x: Vec<Term> = operands.iter().map(|&operand| self.value(site, operand)).collect();
                match op {
                    Op::Lookup(lookup) => self.lookup(site, lookup, &x),
                    Op::Accumulate => single::accumulate(x[0], x[1], self.now.step),
                    Op::Delay(variable) => self.delayed(site, variable, x[0]),
                    Op::Series(series) => self.series(site, series, x[0]),
                    Op::Random(law) => self.random(site, law, &x),
                    _ => op.write(b, &x).expect("leaves are matched above"),
                }
            }
        }
    }

    /// A conversion to float32 of a value that all instances share.
    fn single_parameter(&mut self, class: ClassId, id: Id) -> Term<'b> {
        let operand = self.generator.equations.class(class).graph.operands(id)[0];
        let (b, value) = (self.b, self.uniform(class, operand).unwrap_or(f64::NAN));
        if value.is_normal() && !(value as f32).is_normal() && self.now.view != View::Start {
            self.generator.beyond_single.get_or_insert(value);
        }
        *self.parameters.entry((class, id)).or_insert_with(|| b.parameter(value as f32))
    }

    /// Whether an invariant is better recomputed from one that is stored anyway than given a column of its own.
    fn is_cheap(&self, class: ClassId, id: Id) -> bool {
        let graph = &self.generator.equations.class(class).graph;
        let differing = graph.operands(id).iter().filter(|&&operand| self.uniform(class, operand).is_none()).count();
        match graph.op(id) {
            Op::Leaf(Leaf::Data(_)) | Op::Convert(_) => true,
            Op::Unary(UnaryOp::Negate) | Op::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply) => {
                differing == 1
            }
            _ => false,
        }
    }

    fn stored_invariant(&mut self, site: &Site<'b>, id: Id) -> Term<'b> {
        if !self.generator.equations.class(site.class).graph.is_condition(id) {
            return self.load(site, Field::Invariant(id));
        }
        let (word, bit) = self.generator.layout.flag(site.class, id);
        (self.load(site, word) & (1_i64 << bit)).differs(0)
    }

    pub fn column(&mut self, site: &Site<'b>, column: Column) -> Term<'b> {
        match site.locals.get(&column) {
            Some(&local) => self.b.get(local),
            None => self.load(site, Field::Column(column)),
        }
    }

    fn leaf(&mut self, site: &mut Site<'b>, leaf: Leaf) -> Term<'b> {
        let (b, stage) = (self.b, self.now.stage);
        match leaf {
            Leaf::Time => self.now.time,
            Leaf::Elapsed | Leaf::Step => self.step_size,
            Leaf::Stage(StageFact::IsFirst) => stage.equals(0),
            Leaf::Stage(StageFact::IsLast) => stage.equals(3),
            Leaf::Stage(StageFact::Weight) => (stage.equals(0) | stage.equals(3)).select(b.constant(1.0), 2.0),
            Leaf::Stage(StageFact::NextFraction) => stage.equals(2).select(b.constant(1.0), 0.5),
            Leaf::Instance => self.global_id(site).convert(Type::F64),
            Leaf::Data(column) => self.load(site, Field::Data(column)),
            Leaf::HasNeighbour(side) => self.has_neighbour(site, side),
            Leaf::Stored(column) => self.column(site, column).convert(Type::F64),
            Leaf::Earlier(held) => self.column(site, Column::Value(held)),
            Leaf::Held(held) => self.held(site, held),
            Leaf::NeighbourState(state, side) => {
                let next =
                    self.site_beyond(site, Hop::Shift(self.distance(site, side)), site.class, self.beside(site, side));
                self.column(&next, Column::Value(state))
            }
            Leaf::Link(link) => self.link(site, link),
            Leaf::Constant(_) | Leaf::NeighbourConstant(..) => unreachable!("a parameter or a stored invariant"),
        }
    }

    fn leaf_at_start(&mut self, site: &mut Site<'b>, op: Op) -> Term<'b> {
        let starts = &self.generator.equations.class(site.class).starts;
        match (op, op.variable_read()) {
            (Op::Leaf(Leaf::NeighbourConstant(_, side) | Leaf::NeighbourState(_, side)), Some(variable)) => {
                let mut index = self.has_neighbour(site, side).select(self.beside(site, side), site.index);
                if self.generator.divided {
                    // Slot 0, standing in for a missing source, may have no neighbour on this rank.
                    index = index.max(0).min(self.size(self.generator.layout.slots(site.class).count - 1));
                }
                let mut next = self.site_beyond(site, Hop::Around(self.distance(site, side)), site.class, index);
                self.value(&mut next, starts[variable.index()])
            }
            (_, Some(variable)) => self.value(site, starts[variable.index()]),
            (Op::Leaf(leaf), None) => self.leaf(site, leaf),
            _ => unreachable!("a delay reads a variable"),
        }
    }

    fn held(&mut self, site: &mut Site<'b>, held: VariableId) -> Term<'b> {
        if self.now.view == View::Stored {
            return self.column(site, Column::Value(held));
        }
        let fresh = self.value(site, self.generator.equations.class(site.class).definitions[held.index()]);
        // One that is not kept is read only inside others that are, where the first stage discards it.
        if self.now.view == View::Staged && self.generator.scheduler.is_kept(site.class, held) {
            self.now.stage.equals(0).select(self.column(site, Column::Value(held)), fresh)
        } else {
            fresh
        }
    }

    /// The distance to the next cell along an axis and the number of cells on it.
    fn axis(&self, site: &Site<'b>, side: Side) -> (u64, u64) {
        let grid = self.generator.equations.model.class(site.class).grid.unwrap_or(Grid { shape: [1; 3] });
        (grid.stride(side.axis.into()), grid.shape[usize::from(side.axis)])
    }

    /// From a cell's id to its neighbour's.
    fn distance(&self, site: &Site<'b>, side: Side) -> i64 {
        match self.axis(site, side) {
            (_, 1) => 0,
            (stride, _) if side.forward => stride as i64,
            (stride, _) => -(stride as i64),
        }
    }

    fn beside(&self, site: &Site<'b>, side: Side) -> Term<'b> {
        match self.distance(site, side) {
            0 => site.index,
            distance => site.index + self.b.parameter(distance),
        }
    }

    fn has_neighbour(&mut self, site: &Site<'b>, side: Side) -> Term<'b> {
        let (stride, cells) = self.axis(site, side);
        let position = self.global_id(site) / self.size(stride) % self.size(cells);
        position.differs(self.size(if side.forward { cells - 1 } else { 0 }))
    }

    pub fn global_id(&mut self, site: &Site<'b>) -> Term<'b> {
        match self.generator.layout.slots(site.class).numbering {
            _ if !self.generator.divided => site.index,
            Numbering::Shifted(shift) => site.index + self.b.parameter(shift),
            Numbering::Listed(..) => self.load(site, Field::Id).convert(Type::I64),
        }
    }
}
