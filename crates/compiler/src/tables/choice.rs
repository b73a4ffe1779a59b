//! Chooses the functions to tabulate: the largest that are worth it, less what is linear at their top.
//!
//! Interpolation errors are far larger than roundings. If α, 3α and α + β each had a table, a Markov scheme would
//! lose its sum. So constant factors and sums without cancellation are computed from tables of their parts.

use std::collections::BTreeMap;

use blastema_kernel::{BinaryOp, Type, UnaryOp};
use rustc_hash::FxHashMap;

use super::abscissae::Abscissae;
use super::function::Function;
use super::{Axis, MOST_SWITCHES, Table, Tabulated, entry, fit};
use crate::deep;
use crate::equations::ClassEquations;
use crate::equations::graph::{Graph, Id, Lookup, Op, Varies};

/// A graph can be exponentially smaller than the product that it stands for.
const MOST_FACTORS: usize = 64;

/// What is known of a class's nodes as written.
pub struct Facts<'a> {
    pub abscissae: Abscissae,
    pub dynamic: &'a [bool],
    pub pinned: &'a [bool],
    pub at_start: &'a [Option<f64>],
}

/// `room` is how many more functions may be tabulated.
pub fn tabulate_class(class: &mut ClassEquations, facts: Facts, width: Type, room: &mut usize) {
    let uses = class.graph.uses(facts.dynamic);
    let ends = class.graph.ids().filter(|id| facts.dynamic[id.index()] && uses[id.index()] == 0);
    let roots: Vec<Id> = class.writes.iter().map(|write| write.value).chain(ends).collect();
    let (g, tables, (done, lookups)) = (&mut class.graph, &mut class.tables, Default::default());
    let mut chooser = Chooser { g, tables, facts, uses, width, room, done, lookups };
    for root in roots {
        chooser.rewrite(root);
    }
    let done = chooser.done;
    class.approximate_roots(|_, root| done.get(&root).copied().unwrap_or(root));
}

struct Chooser<'a> {
    g: &'a mut Graph,
    tables: &'a mut Vec<Table>,
    facts: Facts<'a>,
    uses: Vec<u32>,
    width: Type,
    room: &'a mut usize,
    done: FxHashMap<Id, Id>,
    /// By function, with `None` for those that were tried in vain.
    lookups: FxHashMap<Id, Option<Id>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Factor {
    below: bool,
    id: Id,
}

impl Chooser<'_> {
    fn rewrite(&mut self, id: Id) -> Id {
        if self.g.varies(id) != Varies::WithState || self.facts.pinned[id.index()] {
            return id;
        }
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let done = deep(|| {
            let abscissa = self.facts.abscissae.of(id).filter(|&abscissa| abscissa != id && !self.g.is_condition(id));
            let tabulated = match abscissa {
                _ if is_product(self.g.op(id)) => self.product(id),
                Some(abscissa) if !self.is_plain_sum(id, abscissa) => self.lookup(id, abscissa),
                _ => None,
            };
            tabulated.unwrap_or_else(|| {
                let node = self.g.node(id);
                let operands: Vec<Id> = node.operands().iter().map(|&operand| self.rewrite(operand)).collect();
                self.g.apply(node.op, &operands)
            })
        });
        self.done.insert(id, done);
        done
    }

    /// The product with each abscissa's factors gathered into one lookup, if there is any.
    fn product(&mut self, id: Id) -> Option<Id> {
        let mixed = |factor: Id| {
            let is_private = self.uses[factor.index()] == 1 && !self.facts.pinned[factor.index()];
            factor == id || is_private && self.facts.abscissae.of(factor).is_none()
        };
        let mut groups: BTreeMap<Option<Id>, Vec<Factor>> = BTreeMap::new();
        for factor in factors(self.g, vec![Factor { below: false, id }], mixed) {
            groups.entry(self.facts.abscissae.of(factor.id)).or_default().push(factor);
        }
        let (mut gathered, mut rest) = (Vec::new(), Vec::new());
        for (abscissa, group) in groups {
            match abscissa.and_then(|abscissa| self.gather(group.clone(), abscissa)) {
                Some(factors) => gathered.extend(factors),
                None => rest.extend(group),
            }
        }
        (!gathered.is_empty()).then(|| {
            gathered.extend(rest.into_iter().map(|factor| Factor { id: self.rewrite(factor.id), ..factor }));
            multiply(self.g, &gathered)
        })
    }

    /// Factors of one abscissa as constants and a lookup.
    fn gather(&mut self, group: Vec<Factor>, abscissa: Id) -> Option<Vec<Factor>> {
        let parts = factors(self.g, group, |factor| factor != abscissa);
        let (mut constants, mut varying): (Vec<_>, Vec<_>) = parts.iter().partition(|it| self.g.is_invariant(it.id));
        varying.sort_unstable();
        let id = match varying[..] {
            [Factor { below: false, id }] if !is_product(self.g.op(id)) => {
                Some(self.rewrite(id)).filter(|&rewritten| rewritten != id && id != abscissa)?
            }
            _ => {
                let function = multiply(self.g, &varying);
                self.lookup(function, abscissa)?
            }
        };
        constants.push(Factor { below: false, id });
        Some(constants)
    }

    /// Whether a node adds two terms that never have opposite signs.
    fn is_plain_sum(&self, id: Id, abscissa: Id) -> bool {
        let (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract)), &[a, b]) = (self.g.op(id), self.g.operands(id))
        else {
            return false;
        };
        let axis = self.facts.abscissae.axis(abscissa);
        let points: Vec<f64> = (0..axis.rows()).step_by(32).map(|row| axis.abscissa(row, 0.3)).collect();
        let [a, b] = [a, b].map(|term| Function::new(self.g, self.facts.at_start, abscissa, term).sample(&points, &[]));
        let sign = if op == BinaryOp::Add { 1.0 } else { -1.0 };
        a.into_iter().zip(b).all(|(a, b)| sign * a * b >= 0.0)
    }

    fn lookup(&mut self, function: Id, abscissa: Id) -> Option<Id> {
        if let Some(&known) = self.lookups.get(&function) {
            return known;
        }
        let lookup = self.add_to_table(function, abscissa).map(|lookup| {
            let mut operands = [self.g.apply(Op::Literal(false.into()), &[]); 1 + MOST_SWITCHES];
            let written = [vec![abscissa], self.tables[lookup.table as usize].switches.clone()].concat();
            operands.iter_mut().zip(written).for_each(|(operand, written)| *operand = self.rewrite(written));
            let value = self.g.apply(Op::Lookup(lookup), &operands);
            self.g.convert(value, Type::F64)
        });
        self.lookups.insert(function, lookup);
        lookup
    }

    fn add_to_table(&mut self, written: Id, abscissa: Id) -> Option<Lookup> {
        let (function, axis) =
            (Function::new(self.g, self.facts.at_start, abscissa, written), self.facts.abscissae.axis(abscissa));
        // A concentration has few functions to share the work of finding its row.
        let least_cost = if matches!(axis, Axis::Linear { .. }) { 8 } else { 14 };
        let switches = function.switches();
        if function.cost() < least_cost || switches.len() > MOST_SWITCHES || *self.room == 0 {
            return None;
        }
        *self.room -= 1;
        let entries = fit::fit(&function, &switches, axis, self.width)?;

        let known = self.tables.iter().position(|table| table.abscissa == abscissa && table.switches == switches);
        let table = known.unwrap_or_else(|| {
            self.tables.push(Table { axis, abscissa, switches, functions: vec![] });
            self.tables.len() - 1
        });
        let functions = &mut self.tables[table].functions;
        functions.push(Tabulated { written, complete: !entries.contains(&entry::MISSING), entries });
        Some(Lookup { table: table as u32, function: functions.len() as u32 - 1, width: self.width })
    }
}

fn is_product(op: Op) -> bool {
    matches!(op, Op::Unary(UnaryOp::Negate) | Op::Binary(BinaryOp::Multiply | BinaryOp::Divide))
}

/// Takes apart the varying products that `opens` accepts. A negation leaves a factor of −1.
fn factors(g: &mut Graph, mut pending: Vec<Factor>, opens: impl Fn(Id) -> bool) -> Vec<Factor> {
    let mut factors = Vec::new();
    while let Some(factor @ Factor { below, id }) = pending.pop() {
        let node = g.node(id);
        if !is_product(node.op) || g.is_invariant(id) || !opens(id) || factors.len() + pending.len() > MOST_FACTORS {
            factors.push(factor);
            continue;
        }
        let second = node.operands().get(1).copied().unwrap_or_else(|| g.number(-1.0));
        pending.push(Factor { below: below != (node.op == Op::Binary(BinaryOp::Divide)), id: second });
        pending.push(Factor { below, id: node.operands()[0] });
    }
    factors
}

fn multiply(g: &mut Graph, factors: &[Factor]) -> Id {
    let one = g.number(1.0);
    let above = factors.iter().filter(|it| !it.below).fold(one, |product, factor| g.multiply(product, factor.id));
    factors.iter().filter(|it| it.below).fold(above, |product, factor| g.divide(product, factor.id))
}
